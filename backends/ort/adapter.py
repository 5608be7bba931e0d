"""The adapter of ONNX Runtime.

One request may set `level`, `provider`, and `without`, the names of optimizers to leave out. With `show=nodes` or
`show=transformers`, `rewrites` gives the optimized graph or the name of every transformer that was tried.
"""

from __future__ import annotations

import os
import re
import struct
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any, Callable, Iterator, NamedTuple

from ..workers.adapting import printed_by, split_settings

LEVELS = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}
_FIRST_LIST_TYPE = 6
_VERBOSE, _INFO, _FATAL = 0, 1, 4
CPU = "CPUExecutionProvider"


class _Node(NamedTuple):
    op: str
    inputs: list[str]
    outputs: list[str]
    attrs: list[str]

    def __str__(self) -> str:
        return f"{', '.join(self.outputs)} = {self.op}({', '.join(self.inputs + self.attrs)})"


def _fields(message: bytes, wanted: int) -> Iterator[Any]:
    """Yield the integers or bytes in one field of a protocol buffer. This interpreter need not have `onnx`."""
    position = 0

    def varint() -> int:
        nonlocal position
        start = position
        while message[position] & 0x80:
            position += 1
        position += 1
        return sum((byte & 0x7F) << 7 * index for index, byte in enumerate(message[start:position]))

    while position < len(message):
        number, kind = divmod(varint(), 8)
        value = varint() if kind in (0, 2) else 0
        length = {0: 0, 1: 8, 2: value, 5: 4}[kind]
        if number == wanted:
            yield message[position : position + length] if kind else (value + 2**63) % 2**64 - 2**63
        position += length


def _texts(message: bytes, wanted: int) -> list[str]:
    return [text.decode(errors="replace") for text in _fields(message, wanted)]


def _attribute(message: bytes) -> str:
    reals = [f"{struct.unpack('<f', data)[0]:g}" for field in (2, 7) for data in _fields(message, field)]
    values = [*reals, *map(str, [*_fields(message, 3), *_fields(message, 8)]), *_texts(message, 4), *_texts(message, 9)]
    name, listed = _texts(message, 1)[0], ",".join(values)
    return f"{name}=[{listed}]" if next(_fields(message, 20), 0) >= _FIRST_LIST_TYPE else f"{name}={listed}"


def _nodes(model: bytes) -> list[_Node]:
    return [
        _Node(_texts(node, 4)[0], _texts(node, 1), _texts(node, 2), sorted(map(_attribute, _fields(node, 5))))
        for node in _fields(next(_fields(model, 7)), 1)
    ]


def _differences(before: list[_Node], after: list[_Node]) -> set[str]:
    counts_before, counts_after = (Counter(node.op for node in nodes) for nodes in (before, after))
    removed, added = set(counts_before - counts_after), set(counts_after - counts_before)
    names, explained = set(), set()
    wirings = [node[:3] for node in before]
    for new in (node for node in after if node.op in added and node[:3] not in wirings):
        # A fused node stands for those that lay between its outputs and its inputs.
        needed, replaced = set(new.outputs), []
        for old in reversed(before):
            if old.op in removed and needed.intersection(old.outputs):
                replaced.append(old.op)
                needed |= set(old.inputs) - set(new.inputs)
        explained.update(replaced)
        names.add(f"{'+'.join(dict.fromkeys(reversed(replaced)))} -> {new.op}" if replaced else f"added {new.op}")
    return names | {f"removed {op}" for op in removed - explained}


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
        settings.intra_op_num_threads = settings.inter_op_num_threads = 1
        settings.log_severity_level = severity
        # Without this entry int8 becomes uint8, whose products saturate by design on x86 without VNNI.
        settings.add_session_config_entry("session.qdqisint8allowed", "1")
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

    def optimized(model: bytes, chosen: dict[str, str]) -> list[_Node]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "optimized.onnx")
            load(model, chosen, str(path))
            return _nodes(path.read_bytes())

    def rewrites(request: bytes) -> list[str]:
        model, chosen = split_settings(request, options)
        if chosen.get("show") == "nodes":
            return list(map(str, optimized(model, chosen)))
        if chosen.get("show") == "transformers":
            log, _ = printed_by(lambda: load(model, chosen, severity=_INFO))
            return list(dict.fromkeys(re.findall(r"GraphTransformer (\S+) modified", log)))
        # Each level is compared with the one below, so that two rewrites of neighbouring nodes get a name each.
        levels = list(LEVELS)[: list(LEVELS).index(chosen.get("level", "all")) + 1]
        graphs = [optimized(model, {**chosen, "level": level}) for level in levels]
        return sorted({name for pair in zip(graphs, graphs[1:]) for name in _differences(*pair)})

    vars(compile_model).update(rewrites=rewrites, forks=provider == CPU)
    return ort.__version__, compile_model
