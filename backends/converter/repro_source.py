"""The calls of `tf.raw_ops` in `repro.py`. They are recorded while the graph is traced, as the worker traces it."""

import contextlib
import functools
import os
from types import SimpleNamespace
from typing import Any

import numpy as np

from nnconform.backends import literals
from nnconform.graph.formats.tensorflow.writer import apply
from nnconform.graph.model import STORAGE, Graph


def traced_source(graph: Graph, withheld: literals.Withheld) -> dict[str, Any]:
    """Return each input's shape and type, and the lines of a function. Its x0, x1, ... are the inputs in name order."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    import tensorflow as tf  # The import takes seconds, so only a finding of the converter pays for it.

    types = {name: graph.types[name] for name in sorted(graph.inputs)}
    signature = [
        ([None, *type_.shape[1:]] if name in graph.dynamic else list(type_.shape), STORAGE[type_.dtype].name)
        for name, type_ in types.items()
    ]
    lines: list[str] = []
    names: dict[int, tuple[str, Any]] = {}  # Holding each tensor stops Python from reusing its id.

    def source(value: Any) -> str:
        if id(value) in names:
            return names[id(value)][0]
        if isinstance(value, np.ndarray):
            return literals.tensor(value, withheld)
        if isinstance(value, list):
            return f"[{', '.join(map(source, value))}]"
        return f"tf.{value.name}" if isinstance(value, np.dtype) else repr(value)

    def recorded(path: str, function: Any) -> Any:
        @functools.wraps(function)
        def call(*operands: Any, **named: Any) -> Any:
            name, listed = f"t{len(lines)}", [*map(source, operands), *(f"{k}={source(v)}" for k, v in named.items())]
            lines.append(f"{name} = tf.{path}({', '.join(listed)})")
            result = function(*operands, **named)
            for index, piece in enumerate(result if isinstance(result, list) else ()):
                names[id(piece)] = f"{name}[{index}]", piece
            names[id(result)] = name, result
            return result

        return call

    class RawOps:
        def __getattr__(self, name: str) -> Any:
            return recorded(f"raw_ops.{name}", getattr(tf.raw_ops, name))

    def trace(*tensors: Any) -> None:
        names.update({id(tensor): (f"x{index}", tensor) for index, tensor in enumerate(tensors)})
        recorder = SimpleNamespace(raw_ops=RawOps(), constant=recorded("constant", tf.constant))
        lines.append(f"return {source(apply(recorder, graph, dict(zip(types, tensors, strict=True))))}")

    with contextlib.suppress(ValueError, TypeError):  # If tracing refuses a call, the script ends with that call.
        tf.function(trace, autograph=False).get_concrete_function(*(tf.TensorSpec(*entry) for entry in signature))
    return {"signature": signature, "lines": lines}
