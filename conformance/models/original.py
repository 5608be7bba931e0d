"""Running a model's file as it is on a target, beside its reference runtime. Only a gross difference counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from nnconform.backends.registry import kind_of
from nnconform.backends.target import Reply
from nnconform.backends.worker import Worker
from nnconform.backends.workers.serve import MAX_REPLY_BYTES
from nnconform.conformance.runner import Target
from nnconform.graph.model import Array, Case, Graph, Tensors
from nnconform.oracles.executors import execute
from nnconform.oracles.opaque.witnesses import ONNX_REFERENCE, ORT
from nnconform.oracles.panel import PATIENCE_SECONDS, SERVICE
from nnconform.oracles.service import Broke

GROSS, GROSS_IF_COARSE = 0.02, 0.1
"""A difference is gross if it is more than this share of the output's size."""
TIMES_THE_NOISE = 4
QUANTIZED_STEPS = 4

_FAILURES = {"refused": "is refused", "crashed": "crashes", "hung": "hangs", "garbage": "gives no tensors"}
_KINDS = {"is refused": ("rejected-valid",), "crashes": ("crash",), "hangs": ("hang",)}
_NORMS: dict[str, Callable[[Array], float]] = {
    "root mean square": lambda array: float(np.sqrt(np.mean(array**2))),
    "largest element": lambda array: float(np.abs(array).max()),
}

Agreement = Literal["agrees", "fails", "declined", "not compared"]


@dataclass(frozen=True)
class Output:
    name: str
    value: Array
    nudged: Array
    """What the reference gives on inputs that differ only by rounding, which shows how chaotic the model is."""
    zero_point: int = 0


@dataclass(frozen=True)
class Original:
    form: str
    reference: str
    file: bytes
    inputs: Tensors
    outputs: Sequence[Output]
    seconds: float
    """The time that the reference took to load and run the model."""
    is_coarse: bool
    """Whether some of its tensors have 16 bits or fewer."""
    unspecified: str
    """If right runtimes may give other values, this says why."""
    doubt: str
    """If its outputs are not known, this says why."""
    opset: int = 0


def reads(target: Target, original: Original) -> bool:
    return kind_of(target.name).form == original.form


def run_as_it_is(original: Original, target: Target, stopping: Callable[[], bool]) -> tuple[Agreement, str]:
    """Return the standing, and a phrase that follows "the file". This may raise `Unavailable` or `Interrupted`."""
    if original.doubt:
        return "not compared", f"was not run, as {original.doubt}"
    if 4 * sum(output.value.nbytes for output in original.outputs) > MAX_REPLY_BYTES:
        return "not compared", f"was not run, as its outputs are past the limit of {MAX_REPLY_BYTES >> 22} MiB"
    launch = replace(target.launch, encode=lambda graph: original.file, decode=lambda graph, outputs: outputs)
    with Worker(launch, stopping) as worker:
        reply = worker.run(Case(Graph({}, {}, (), ()), (original.inputs,)), target.timeout)
    if reply.status == "optimized":
        runs = SERVICE.call(target.timeout, execute, ORT, reply.model, [original.inputs])
        if isinstance(runs, Broke):
            return "not compared", f"was optimized, but ONNX Runtime {runs.how} on the result"
        reply = Reply("refused", f"once optimized: {runs}") if isinstance(runs, str) else Reply("ok", runs=runs)
    if reply.status == "refused" and _is_too_new(original, target, reply.message):
        reply = replace(reply, status="unsupported")
    standing, how = judge_reply(original, reply)
    if how.startswith("differs") and original.form == "onnx":
        for executor in (ONNX_REFERENCE, ORT):
            if _sides_with(executor, original, reply):
                return "agrees", f"{how}; but on the file as it is, {executor} gives what the target gives"
    return standing, how


def _is_too_new(original: Original, target: Target, message: str) -> bool:
    """A runtime may say which versions of ONNX it reads, so refusing a later one is no defect."""
    is_later = original.opset > max(target.launch.opsets, default=original.opset) and not target.launch.assumes_opset
    return is_later or "Unsupported model IR version" in message


def _sides_with(executor: str, original: Original, reply: Reply) -> bool:
    """The reference may be wrong. It also rounds every float16 intermediate, as it keeps them, and no runtime must."""
    runs = SERVICE.call(PATIENCE_SECONDS, execute, executor, original.file, [original.inputs])
    if not isinstance(runs, list):
        return False
    outputs = [
        replace(output, value=value, nudged=value) for output, value in zip(original.outputs, runs[0], strict=True)
    ]
    return judge_reply(replace(original, outputs=outputs), reply)[0] == "agrees"


def judge_reply(original: Original, reply: Reply) -> tuple[Agreement, str]:
    if reply.status in _FAILURES:
        return "fails", _FAILURES[reply.status] + f" ({reply.message[:300]})" * bool(reply.message)
    if reply.status != "ok":
        return (
            "declined" if reply.status == "unsupported" else "not compared",
            f"is {reply.status} ({reply.message[:300]})",
        )
    if len(reply.runs[0]) != len(original.outputs):
        return "fails", f"gives {len(reply.runs[0])} outputs, not {len(original.outputs)}"
    if original.unspecified:
        return "not compared", f"runs, but {original.unspecified}, so its values are not compared"
    for output, actual in zip(original.outputs, reply.runs[0], strict=True):
        if difference := _gross_difference(output, actual, GROSS_IF_COARSE if original.is_coarse else GROSS):
            return "fails", f"differs grossly from {original.reference}: output {output.name!r} {difference}"
    return "agrees", f"shows no gross difference from {original.reference}"


def kinds_behind(how: str) -> tuple[str, ...]:
    """The kinds of finding that could explain a failure of the file, given the words from `run_as_it_is`."""
    return next(
        (kinds for start, kinds in _KINDS.items() if how.startswith(start)),
        ("wrong-value", "wrong-shape", "wrong-dtype"),
    )


def _gross_difference(output: Output, actual: Array, share: float) -> str:
    right = output.value
    if actual.dtype != right.dtype:
        return f"is {actual.dtype}, not {right.dtype}"
    if output.nudged.shape != right.shape:
        return ""
    if actual.shape != right.shape:
        return f"has the shape {list(actual.shape)}, not {list(right.shape)}"
    steady = np.isfinite(right) & np.isfinite(output.nudged)
    if not np.isfinite(actual[steady]).all():
        return "holds NaN or an infinity where it should be finite"
    if not steady.any():
        return ""
    right, nudged, actual = (array[steady].astype(np.float64) for array in (right, output.nudged, actual))
    floor = QUANTIZED_STEPS if output.value.dtype.kind in "iu" and output.value.itemsize == 1 else 1e-6
    for name, norm in _NORMS.items():
        error, size = norm(actual - right), norm(right - output.zero_point)
        if error > max(share * size, TIMES_THE_NOISE * norm(nudged - right), floor):
            return f"is off by {error:.3g} in its {name}, which is {size:.3g}"
    return ""
