"""Reading a model, running it on its reference runtime and importing it.

All of that happens in a child process, since a damaged file can crash a parser or a runtime.
"""

import os
import pickle
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from nnconform.conformance.models.inputs import Dims, dim_names, generated, lengthened, nudged, read_inputs, shapes_of
from nnconform.conformance.models.onnx_reference import OnnxReference
from nnconform.conformance.models.original import Original, Output
from nnconform.conformance.models.reference import Reference, Trace
from nnconform.conformance.models.tflite_reference import TfliteReference
from nnconform.graph.documents import located
from nnconform.graph.errors import InputError
from nnconform.graph.formats.imported import Imported
from nnconform.graph.formats.source import flattened, read_bytes
from nnconform.graph.formats.translation import Observed, translate
from nnconform.graph.limits import MAX_MODEL_MEMORY
from nnconform.graph.model import Tensors
from nnconform.graph.ops.opaque import op_named
from nnconform.graph.prose import listed
from nnconform.oracles.opaque.unspecified import Call, unspecified
from nnconform.oracles.opaque.witnesses import OF_FORM
from nnconform.oracles.refusal import Refused
from nnconform.oracles.rules.elementwise import Undefined

FORMATS: dict[str, Callable[[bytes, Path], Reference]] = {"onnx": OnnxReference, "tflite": TfliteReference}
OPENING_SECONDS = 900

Running = Callable[[Tensors], Trace]


@dataclass(frozen=True)
class Model:
    path: Path
    imported: Imported
    original: Original
    dims: Sequence[str]
    """The names of its dynamic sizes."""
    given: tuple[Path | None, Dims]
    """The user's file of inputs and sizes."""

    def as_written(self) -> Imported:
        """The model with every node carried as it stands, and with its dynamic sizes. Raises `InputError`."""
        return open_model(self.path, *self.given, as_written=True).imported


def format_of(path: Path) -> str | None:
    suffix = path.suffix.lower().removeprefix(".")
    return suffix if suffix in FORMATS else None


def open_model(path: Path, inputs: Path | None, dims: Dims, as_written: bool = False) -> Model:
    """Raises `InputError`."""
    result = _in_a_child(path, inputs, dims, as_written, False)
    result = result if isinstance(result, Model) else _in_a_child(path, inputs, dims, as_written, True)
    if not isinstance(result, Model):
        raise InputError(f"{path}: its reference runtime crashed on it ({result.name})")
    return result


def _in_a_child(path: Path, *arguments: object) -> Model | signal.Signals:
    with tempfile.TemporaryFile() as answer, tempfile.TemporaryFile() as log:
        command = [sys.executable, "-P", "-m", __name__, str(answer.fileno())]
        try:
            status = subprocess.run(
                command, input=pickle.dumps((path, *arguments)), stdout=log, stderr=log,
                pass_fds=[answer.fileno()], timeout=OPENING_SECONDS,
            ).returncode  # fmt: skip
        except subprocess.TimeoutExpired:
            raise InputError(f"{path}: its reference runtime did not finish in {OPENING_SECONDS} s") from None
        if status < 0:
            return signal.Signals(-status)
        if status:
            log.seek(0)
            last_words = log.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise InputError(f"{path}: cannot be imported: {last_words}")
        answer.seek(0)
        result: Model | InputError = pickle.load(answer)
    if isinstance(result, InputError):
        raise result
    return result


def open_here(path: Path, inputs: Path | None, dims: Dims, as_written: bool = False, is_careful: bool = False) -> Model:
    """Do the work of `open_model` in this process. `is_careful` says that an earlier attempt has crashed."""
    with located(str(path)):
        reference = FORMATS[format_of(path) or ""](read_bytes(path), path)
        source, reference.is_careful = reference.source, is_careful
        shapes = {} if inputs else shapes_of(source.inputs, dims)
    choices = [read_inputs(inputs, source.inputs, dims)] if inputs else list(generated(source, shapes))
    started = time.monotonic()
    with located(str(path)):
        running, given, trace = _traced(reference, choices, is_generated=not inputs)
    original = _original(reference, running, given, trace, time.monotonic() - started)
    reference.look_inside(trace)
    later: Tensors = {}
    if as_written and reference.form == "onnx" and not trace.made_up:
        found = _first_that_runs(reference, running, lengthened(source.inputs, given))
        later = {} if isinstance(found, str) else found[1].values
    idle = {step.results for step in trace.idle}
    source = replace(source, steps=[step for step in flattened(source.steps) if step.results not in idle])
    seen = Observed(trace.values, reference.evaluate, reference.carry, trace.made_up, trace.crashed, later)
    imported = translate(source, reference.dialect.as_written() if as_written else reference.dialect, seen)
    imported.idle = sum(bool(step.operands) for step in trace.idle)
    return Model(path, imported, original, dim_names(source.inputs), (inputs, dims))


def _traced(reference: Reference, choices: Sequence[Tensors], is_generated: bool) -> tuple[Running, Tensors, Trace]:
    """The usual runtime may be wrong to refuse the model, so the other references are then asked, node by node."""
    whole = "" if reference.is_careful else _first_that_runs(reference, reference.run, choices)
    if not isinstance(whole, str):
        return reference.run, *whole
    reference.check(whole)
    if not isinstance(by_node := _first_that_runs(reference, reference.run_by_node, choices), str):
        return reference.run_by_node, *by_node
    hint = "; if the generated inputs are the cause, give --inputs" * is_generated
    raise InputError(f"neither {reference.name} nor {OF_FORM[reference.form][1]} can run it: {whole or by_node}{hint}")


def _first_that_runs(reference: Reference, running: Running, choices: Iterable[Tensors]) -> tuple[Tensors, Trace] | str:
    """NaN or an unspecified result hides every later difference, so other inputs are preferred.

    If none run, this says why.
    """
    fallback, errors = None, []
    for inputs in choices:
        try:
            trace = running(inputs)
        except Refused as error:
            errors.append(" ".join(str(error).split())[:400])
            continue
        has_nan = any(np.isnan(trace.values[name]).any() for name in reference.source.outputs if name in trace.values)
        if not (has_nan or any(_unspecified(reference, trace))):
            return inputs, trace
        fallback = fallback or (inputs, trace)
    return fallback or next(iter(errors), "")


def _unspecified(reference: Reference, trace: Trace) -> tuple[str, str]:
    """Why a right runtime may give other values, and why it may not even run the model. Either may be empty."""
    values, why_open = trace.values, ""
    for step in reference.source.steps:
        if step.results and all(name in values and name not in trace.made_up for name in step.results):
            operands = [values[name] for name in takewhile(values.__contains__, step.inputs)]
            results, quant = [values[name] for name in step.results], reference.source.quants.get(step.results[0])
            try:
                masks = unspecified(Call(op_named(reference.form, step.op), step.attrs, operands, results, quant))
            except Undefined as error:
                return "", f"{step.op} meets {error}"
            why_open = why_open or f"the result of {step.op} is unspecified on these inputs" * any(map(np.any, masks))
    return why_open, ""


def _original(reference: Reference, running: Running, inputs: Tensors, trace: Trace, seconds: float) -> Original:
    source, values, again = reference.source, trace.values, trace.values
    is_coarse = any(v.dtype.kind != "b" and v.itemsize <= 2 for v in values.values())
    with suppress(Refused):
        again = values if trace.made_up else running(nudged(inputs, 2.0**-7 if is_coarse else 2.0**-18)).values
    outputs = [
        Output(
            name,
            values[tensor],
            again.get(tensor, values[tensor]),
            quant.zero_point if (quant := source.quants.get(tensor)) else 0,
        )
        for tensor, name in source.outputs.items()
        if tensor in values
    ]
    why_open, doubt = _unspecified(reference, trace)
    if trace.made_up:
        doubt = f"no reference can run {', '.join(dict.fromkeys(step.op for step in trace.made_up.values()))}"
    elif len(outputs) < len(source.outputs):
        doubt = "one of its outputs is not a tensor of numbers"
    named = {slot.names[0]: inputs[slot.tensor] for slot in source.inputs}
    name = listed(sorted(trace.witnesses), "and") if trace.witnesses else reference.name
    about = (seconds, is_coarse, "draws random numbers" if source.is_random else why_open, doubt, source.opset)
    return Original(reference.form, name, reference.file, named, outputs, *about)


if __name__ == "__main__":
    from nnconform.conformance.models import opening  # A model must be pickled under the module's real name.

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if resource.getrlimit(resource.RLIMIT_DATA)[0] == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MODEL_MEMORY, MAX_MODEL_MEMORY))
    try:
        opened: object = opening.open_here(*pickle.load(sys.stdin.buffer))
    except InputError as refusal:
        opened = refusal
    with os.fdopen(int(sys.argv[1]), "wb") as stream:
        pickle.dump(opened, stream, pickle.HIGHEST_PROTOCOL)
