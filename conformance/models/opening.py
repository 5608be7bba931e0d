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
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nnconform.conformance.models.inputs import Dims, dim_names, generated, nudged, read_inputs, shapes_of
from nnconform.conformance.models.onnx_reference import OnnxReference
from nnconform.conformance.models.original import Original, Output
from nnconform.conformance.models.tflite_reference import TfliteReference
from nnconform.graph.documents import located
from nnconform.graph.errors import InputError
from nnconform.graph.formats.imported import Imported
from nnconform.graph.formats.source import read_bytes
from nnconform.graph.formats.translation import translate
from nnconform.graph.limits import MAX_MODEL_MEMORY
from nnconform.graph.model import Array, Tensors

Reference = OnnxReference | TfliteReference
FORMATS: dict[str, type[Reference]] = {"onnx": OnnxReference, "tflite": TfliteReference}
OPENING_SECONDS = 900


@dataclass(frozen=True)
class Model:
    path: Path
    imported: Imported
    original: Original
    dims: Sequence[str]
    """The names of its dynamic sizes."""


def format_of(path: Path) -> str | None:
    suffix = path.suffix.lower().removeprefix(".")
    return suffix if suffix in FORMATS else None


def open_model(path: Path, inputs: Path | None, dims: Dims) -> Model:
    """Raises `InputError`."""
    with tempfile.TemporaryFile() as answer, tempfile.TemporaryFile() as log:
        command = [sys.executable, "-P", "-m", __name__, str(answer.fileno())]
        try:
            status = subprocess.run(
                command, input=pickle.dumps((path, inputs, dims)), stdout=log, stderr=log,
                pass_fds=[answer.fileno()], timeout=OPENING_SECONDS,
            ).returncode  # fmt: skip
        except subprocess.TimeoutExpired:
            raise InputError(f"{path}: its reference runtime did not finish in {OPENING_SECONDS} s") from None
        if status < 0:
            raise InputError(f"{path}: its reference runtime crashed on it ({signal.Signals(-status).name})")
        if status:
            log.seek(0)
            last_words = log.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise InputError(f"{path}: cannot be imported: {last_words}")
        answer.seek(0)
        result: Model | InputError = pickle.load(answer)
    if isinstance(result, InputError):
        raise result
    return result


def open_here(path: Path, inputs: Path | None, dims: Dims) -> Model:
    """Do the work of `open_model` in this process."""
    form = format_of(path)
    assert form
    with located(str(path)):
        reference = FORMATS[form](read_bytes(path), path)
        source = reference.source
        shapes = {} if inputs else shapes_of(source.inputs, dims)
    choices = [read_inputs(inputs, source.inputs, dims)] if inputs else generated(source, shapes)
    started = time.monotonic()
    with located(str(path)):
        given, values = _first_that_runs(reference, choices, is_generated=not inputs)
    values |= reference.weights()
    original = _original(form, reference, given, values, time.monotonic() - started)
    return Model(
        path, translate(source, reference.dialect, values, reference.evaluate), original, dim_names(source.inputs)
    )


def _first_that_runs(
    reference: Reference, choices: Iterable[Tensors], is_generated: bool
) -> tuple[Tensors, dict[str, Array]]:
    """Inputs that give no NaN are preferred, as a NaN hides every later difference."""
    fallback, errors = None, []
    for inputs in choices:
        try:
            values = reference.run(inputs)
        except Exception as error:  # Neither runtime has one base class for its errors.
            errors.append(" ".join(str(error).split())[:400] or type(error).__name__)
            continue
        if not any(np.isnan(values[name]).any() for name in reference.source.outputs if name in values):
            return inputs, values
        fallback = fallback or (inputs, values)
    if fallback:
        return fallback
    hint = "; if the generated inputs are the cause, give --inputs" * is_generated
    raise InputError(f"{reference.name} cannot run it: {errors[0]}{hint}")


def _original(form: str, reference: Reference, inputs: Tensors, values: Tensors, seconds: float) -> Original:
    source = reference.source
    is_coarse = any(v.dtype.kind != "b" and v.itemsize <= 2 for v in values.values())
    try:
        again = reference.run(nudged(inputs, 2.0**-7 if is_coarse else 2.0**-18))
    except Exception:
        again = dict(values)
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
    doubt = ""
    if reference.without_kernel:
        doubt = f"{reference.name} cannot run {', '.join(dict.fromkeys(reference.without_kernel))}"
    elif len(outputs) < len(source.outputs):
        doubt = "one of its outputs is not a tensor of numbers"
    named = {slot.names[0]: inputs[slot.tensor] for slot in source.inputs}
    return Original(form, reference.name, reference.file, named, outputs, seconds, is_coarse, source.is_random, doubt)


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
