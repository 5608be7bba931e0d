"""The adapter of ONNX Runtime.

One request may set `level`, `provider`, `threads`, `fastmath`, and `without`, the names of optimizers to leave out.
It may also set `show`, as `culprit.bisected` describes.
"""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from pathlib import Path
from typing import Any, Callable

from ..workers.adapting import printed_by, split_settings
from ..workers.onnx_graphs import listing, rewrites_between

LEVELS = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}
_VERBOSE, _INFO, _FATAL = 0, 1, 4
CPU = "CPUExecutionProvider"
FAST_MATH = "mlas.enable_gemm_fastmath_arm64_bfloat16"
EXACTING = {
    # Without this entry int8 becomes uint8, whose products saturate by design on x86 without VNNI.
    "session.qdqisint8allowed": "1",
    # Without this one, a MatMul with quantized weights rounds its float input to 8 bits by design.
    "session.qdq_matmulnbits_accuracy_level": "1",
}
_BEYOND_ANY_OPSET = 32
_NEGATION = (
    b'\x08\x07:)\n\x0b\n\x01x\x12\x01y"\x03NegZ\x0b\n\x01x\x12\x06\n\x04\x08\x01\x12\x00'
    b"b\x0b\n\x01y\x12\x06\n\x04\x08\x01\x12\x00\x12\x00B\x02\x10"
)
"""This is the model y = Neg(x), all but its last byte, which is the opset."""


def placement(log: str) -> dict[str, list[str]]:
    """Read from a verbose log which providers got nodes. The log lists their ops only if several providers did."""
    parts = re.split(r"placed on \[(\w+)\]", log)
    ops = (re.findall(r"VerifyEachNodeIsAssignedToAnEp\] +(\w+) \(", part) for part in parts[2::2])
    return dict(zip(parts[1::2], ops))


def start(options: dict[str, str]) -> tuple[str, Callable[[bytes], Any]]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort
    from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

    provider = options.get("provider", CPU)
    if provider not in ort.get_available_providers():
        raise ValueError(f"no provider {provider!r}; this build has {', '.join(ort.get_available_providers())}")

    # A session's constructor turns the fallback on, and retries on the CPU before `disable_fallback` can be called.
    never = property(lambda session: False, lambda session, value: None)
    strict_session = type("StrictSession", (ort.InferenceSession,), {"_enable_fallback": never})

    def load(model: bytes, chosen: dict[str, str], save_as: str = "", severity: int = _FATAL) -> Any:
        settings = ort.SessionOptions()
        settings.graph_optimization_level = getattr(ort.GraphOptimizationLevel, LEVELS[chosen.get("level", "all")])
        settings.intra_op_num_threads, settings.inter_op_num_threads = int(chosen.get("threads", 1)), 1
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        settings.log_severity_level = severity
        for key, value in EXACTING.items():
            settings.add_session_config_entry(key, value)
        if chosen.get("fastmath") == "on":
            settings.add_session_config_entry(FAST_MATH, "1")
        settings.optimized_model_filepath = save_as
        without = chosen["without"].split(",") if "without" in chosen else None
        providers = [chosen.get("provider", provider)]
        session = strict_session(model, settings, providers=providers, disabled_optimizers=without)
        if providers[0] not in session.get_providers():  # Missing libraries cause only a warning.
            raise ImportError(f"ONNX Runtime has {providers[0]}, but could not load it")
        return session

    def placed(model: bytes, chosen: dict[str, str]) -> dict[str, list[str]]:
        """Which providers get nodes. This uses a second load, as capturing the log loses a crash's last words."""
        log, _ = printed_by(lambda: load(model, chosen, severity=_VERBOSE))
        return placement(log)

    def supported(model: bytes, chosen: dict[str, str]) -> Any:
        try:
            return load(model, chosen)
        except NoKernel:
            try:
                load(model, {**chosen, "level": "none"})
            except NoKernel as error:
                raise NotImplementedError(str(error)) from error
            raise  # The kernel is missing only for what the optimizer made of the graph.

    def compile_model(request: bytes) -> Any:
        model, chosen = split_settings(request, options)
        named = chosen.get("provider", provider)
        idle = f"{named} took none of the nodes"
        try:
            session = supported(model, chosen)
        except (ImportError, NotImplementedError):
            raise
        except Exception as error:
            # A failure in the optimizer comes before any node is placed.
            ops = {} if named == CPU else placed(model, chosen) or placed(model, {**chosen, "level": "none"})
            if ops and named not in ops:
                raise NotImplementedError(idle) from error
            raise

        def run(inputs: dict[str, Any]) -> Any:
            return session.run(None, inputs)

        if named != CPU:
            ops = placed(model, chosen)
            if ops.pop(named, None) is None:
                raise NotImplementedError(idle)
            if left := sorted({op for listed in ops.values() for op in listed}):
                vars(run).update(partly=[f"partly run by {named}: {', '.join(left)} fell back"])
        return run

    def rewrites(request: bytes) -> list[str]:
        model, chosen = split_settings(request, options)
        with tempfile.TemporaryDirectory() as folder:  # To overwrite a file would make ext4 flush it to the disk.
            saved = Path(folder, "optimized.onnx")
            log, is_refused = printed_by(lambda: load(model, chosen, str(saved), _INFO))
            if is_refused:
                return []
            optimized = saved.read_bytes()
        if chosen.get("show") == "passes":
            return list(dict.fromkeys(re.findall(r"GraphTransformer (\S+) modified", log)))
        if "show" in chosen:
            return listing(optimized) if chosen["show"] == "nodes" else [optimized.hex()]
        fired = set(re.findall(r"GraphTransformer (\S+) modified: 1", log))
        return sorted(fired | rewrites_between(model, optimized))

    def reads(opset: int) -> bool:
        with contextlib.suppress(Exception):
            return bool(load(_NEGATION + bytes([opset]), {"provider": CPU, "level": "none"}))
        return False

    newest = next(filter(reads, range(_BEYOND_ANY_OPSET, 0, -1)), 0)
    vars(compile_model).update(rewrites=rewrites, forks=provider == CPU, opsets=range(newest + 1))
    return ort.__version__, compile_model
