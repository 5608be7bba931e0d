"""Recognizing a model that nnconform wrote for a finding, and giving a case other inputs."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nnconform.conformance.models.inputs import read_inputs
from nnconform.graph.casefile import load_case
from nnconform.graph.errors import InputError
from nnconform.graph.formats.onnx.writer import to_onnx
from nnconform.graph.formats.source import Slot, read_bytes
from nnconform.graph.formats.tflite.writer import Inexpressible, to_tflite
from nnconform.graph.model import STORAGE, Case
from nnconform.graph.validity import resizing_fault


def case_behind(path: Path) -> Case | None:
    """The case.json beside a model, if the model is its export byte for byte.

    The case is then the exact import. It holds what a model cannot: a second run, a graph that is invalid on purpose,
    and an op that the format writes as several.
    """
    with suppress(InputError, Inexpressible):
        case = load_case(path.with_name("case.json"))
        export = to_onnx if path.suffix.lower() == ".onnx" else to_tflite
        return case if export(case.graph) == read_bytes(path) else None
    return None


def with_inputs(case: Case, path: Path) -> Case:
    """Give the case the inputs in a file. They are marked as private, unless one of its runs already has them."""
    graph = case.graph
    slots = [
        Slot((name,), name, STORAGE[t.dtype], (f"{name}.0", *t.shape[1:]) if name in graph.dynamic else t.shape)
        for name, t in graph.inputs.items()
    ]
    given = Case(graph, (read_inputs(path, slots, {}),))
    if any(Case(graph, (run,)).digest == given.digest for run in case.runs):
        return case
    runs = (case.runs[0], *given.runs) if graph.dynamic else given.runs
    changed = Case(replace(graph, private=graph.private.union(graph.inputs)), runs)
    if fault := resizing_fault(changed):
        raise InputError(f"{path}: {fault}")
    return changed
