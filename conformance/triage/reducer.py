"""Shrinking a case while a predicate holds."""

from collections.abc import Callable, Iterator

import numpy as np

from nnconform.conformance.findings.severity import is_moderate
from nnconform.conformance.findings.traits import UNUSUAL, traits_of
from nnconform.conformance.triage.edits.attributes import weight
from nnconform.conformance.triage.edits.opaque import fewer_attributes
from nnconform.conformance.triage.edits.table import SIMPLIFYING, neighbours
from nnconform.conformance.triage.edits.wiring import subgraphs
from nnconform.graph.bulk import MOST_LISTED, needs_a_file
from nnconform.graph.editing import Sketch
from nnconform.graph.model import DEFAULT_OPSET, STORAGE, Array, Case, Quant

MAX_ATTEMPTS = 600


def complexity(case: Case) -> tuple[float, ...]:
    """The one definition of simpler. Every step of the reducer lowers it, so the reducer ends."""
    graph = case.graph
    values = [array for arrays in Sketch.of(case).values.values() for array in arrays]
    return (
        len(graph.nodes),
        len(traits_of(case, UNUSUAL)),
        len(graph.private),
        len(graph.outputs) + len(graph.constants) + sum(len(node.inputs) for node in graph.nodes),
        sum(type_.size for type_ in graph.operands.values()),
        sum(type_.rank + sum(type_.shape) for type_ in graph.types.values()),
        sum(list(STORAGE).index(type_.dtype) for type_ in graph.operands.values()),
        sum(map(weight, graph.nodes)) + abs(graph.opset - DEFAULT_OPSET),
        sum(len(repr(type_.quant)) + (type_.quant != Quant()) for type_ in graph.types.values() if type_.quant),
        sum(map(needs_a_file, values)),
        sum(not is_moderate(array) for array in values),
        sum(map(_irregularity, values)),
    )


def _irregularity(array: Array) -> float:
    """The values 1, 2, 3 and so on score lowest, and values that take longer to read score higher."""
    flat = array.ravel()[:MOST_LISTED].astype(np.float64)
    if array.dtype.kind == "b":
        return 0
    flat = np.where(np.isfinite(flat), flat, 1e39)
    digits = (flat != np.rint(flat)) * 2 + (np.abs(flat * 10 - np.rint(flat * 10)) > 1e-4) * 4
    awkward = digits + (flat < 0) + (np.abs(flat) > max(16, flat.size + 8)) * 3
    return float(awkward.sum() + (np.diff(flat) != 1).sum() + np.minimum(np.abs(flat[:1]), 16).sum() / 32)


def reductions(
    case: Case, fails: Callable[[Case], bool], is_known: Callable[[Case], bool] = lambda case: False
) -> Iterator[Case]:
    """Ever simpler cases for which `fails` holds. A caller that is cut short keeps the last it got.

    Only removing a node may bring in an unusual trait. Only cutting out a piece as it stands, or dropping an opaque
    node's attribute, may lead to a failure that `is_known`. Otherwise shrinking, say to a scalar, would lead away
    from this defect and to another.
    """
    tried = {case.digest}
    position = 0
    stale = 0  # How many edits in a row have found nothing.
    while stale < len(SIMPLIFYING):
        best, traits = complexity(case), traits_of(case, UNUSUAL)
        for candidate in neighbours(case, SIMPLIFYING[position]):
            if candidate.digest in tried or complexity(candidate) >= best:
                continue
            if len(candidate.graph.nodes) == len(case.graph.nodes) and not traits_of(candidate, UNUSUAL) <= traits:
                continue
            if len(tried) > MAX_ATTEMPTS:
                return
            tried.add(candidate.digest)
            if fails(candidate) and (SIMPLIFYING[position] in (subgraphs, fewer_attributes) or not is_known(candidate)):
                case, stale = candidate, 0
                yield case
                break
        else:
            position, stale = (position + 1) % len(SIMPLIFYING), stale + 1
