"""Importing ONNX's ops. A row accepts an attribute in every form that some opset has given it."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from nnconform.graph.formats import spelling
from nnconform.graph.formats.onnx import reader_images, reader_quantized
from nnconform.graph.formats.onnx.writer import SAME_NAME
from nnconform.graph.formats.spelling import Row, Spelling, as_op, chained, ignoring, need
from nnconform.graph.formats.translation import Dialect
from nnconform.graph.model import Shape

_LARGEST_ATTRIBUTE = 9e37


def _listed(out: Spelling, given: str | Shape) -> Shape:
    """Read a list that older opsets give as an attribute, and newer ones as an input."""
    return (out.integers(given) if given else ()) if isinstance(given, str) else given


def _number(out: Spelling, given: str | float, default: float) -> float:
    return (float(out.value(given).item()) if given else default) if isinstance(given, str) else given


def _pow(out: Spelling, x: str, exponent: str) -> str:
    if (dtype := out.value(x).dtype) != out.value(exponent).dtype:
        exponent = out.operand(out.value(exponent).astype(dtype), exponent)
    return out.emit("Pow", x, exponent)


def _only(op: str, **allowed: Any) -> Row:
    """The row of an op for which we support only one value of each attribute."""

    def row(out: Spelling, *inputs: str, **attrs: Any) -> str:
        for key, value in attrs.items():
            need(allowed.get(key) == value, f"{key}={value}")
        return out.emit(op, *inputs)

    return row


def _clip(out: Spelling, x: str, min: str | float = "", max: str | float = "") -> str:
    dtype = out.value(x).dtype
    widest = float(np.finfo(dtype).max) if dtype.kind == "f" else float(np.iinfo(dtype).max >> 10 << 10)
    bounds = np.clip([_number(out, min, -widest), _number(out, max, widest)], -widest, widest)
    low, high = bounds.clip(-_LARGEST_ATTRIBUTE, _LARGEST_ATTRIBUTE).tolist()
    return out.emit("Clip", x, min=low, max=high)


def _reduce(
    op: str, out: Spelling, x: str, axes: str | Shape = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> str:
    every = () if noop_with_empty_axes else tuple(range(len(out.shape(x))))
    return out.emit(op, x, axes=_listed(out, axes) or every, keepdims=bool(keepdims))


def _search(op: str, out: Spelling, x: str, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> str:
    need(not select_last_index, "select_last_index")
    return out.emit(op, x, axis=axis, keepdims=bool(keepdims))


def _gemm(out: Spelling, *inputs: str, alpha: float = 1.0, beta: float = 1.0, transA: int = 0, transB: int = 0) -> str:
    is_biased = all(out.shape(bias) == out.result_shape[1:] for bias in inputs[2:])
    if out.type(inputs[0]).quant and (alpha, beta, transA, is_biased) == (1, 1, 0, True):
        weights = inputs[1] if transB else out.rearranged(inputs[1], out.shape(inputs[1]), (1, 0))
        return out.emit("FullyConnected", inputs[0], weights, *inputs[2:])
    return out.emit("Gemm", *inputs, alpha=alpha, beta=beta, transA=bool(transA), transB=bool(transB))


def _matmul(out: Spelling, a: str, b: str) -> str:
    quant = out.type(b).quant
    if not quant or quant.axis is None:
        return out.emit("MatMul", a, b)
    rows = out.reshaped(a, (math.prod(out.shape(a)[:-1]), out.shape(a)[-1]))
    return out.reshaped(out.emit("FullyConnected", rows, out.rearranged(b, out.shape(b), (1, 0))), out.result_shape)


def _softmax(op: str, out: Spelling, x: str, axis: int | None = None) -> str:
    shape, flattens = out.shape(x), out.source.opset < 13
    axis = (1 if flattens else -1) if axis is None else axis
    if not flattens or axis in (-1, len(shape) - 1):
        return out.emit(op, x, axis=axis)
    rows = out.reshaped(x, (math.prod(shape[:axis]), math.prod(shape[axis:])))
    return out.reshaped(out.emit(op, rows, axis=1), shape)


def _layer_normalization(
    out: Spelling, x: str, scale: str, bias: str = "", *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> str:
    need(stash_type == 1, f"stash_type={stash_type}")
    bias = bias or out.operand(np.zeros_like(out.value(scale)))
    return out.emit("LayerNormalization", x, scale, bias, axis=axis, epsilon=epsilon)


def _dropout(out: Spelling, x: str, ratio: str = "", training_mode: str = "") -> str:
    need(not (training_mode and out.value(training_mode).any()), "training_mode")
    return out.emit("Identity", x)


def _transpose(out: Spelling, x: str, perm: Shape = ()) -> str:
    return out.emit("Transpose", x, perm=perm or tuple(reversed(range(len(out.shape(x))))))


def _slice(
    out: Spelling, x: str, starts: str | Shape, ends: str | Shape, axes: str | Shape = (), steps: str = ""
) -> str:
    first = _listed(out, starts)
    cuts = map(slice, first, _listed(out, ends), _listed(out, steps) or [1] * len(first))
    return spelling.sliced(out, x, dict(zip(_listed(out, axes) or range(len(first)), cuts, strict=True)))


def _pad(
    out: Spelling, x: str, pads: str | Shape, value: str | float = "", axes: str = "", *, mode: str = "constant"
) -> str:
    need(mode == "constant", f"mode={mode}")
    amounts = np.zeros((2, len(out.shape(x))), int)
    amounts[:, _listed(out, axes) or slice(None)] = np.reshape(_listed(out, pads), (2, -1))
    fill = _number(out, value, 0.0)
    need(abs(fill) <= _LARGEST_ATTRIBUTE, f"padding with {fill}")
    return out.emit("Pad", x, before=tuple(amounts[0].tolist()), after=tuple(amounts[1].tolist()), value=fill)


ROWS: Mapping[str, Row] = {
    **{op: as_op(op) for op in SAME_NAME},  # A later row takes over where ONNX allows more than our op does.
    **reader_images.ROWS,
    **reader_quantized.ROWS,
    **{f"Reduce{op}": partial(_reduce, f"Reduce{op}") for op in ("Sum", "Mean", "Max", "Min", "Prod")},
    **{op: partial(_search, op) for op in ("ArgMax", "ArgMin")},
    **{op: partial(_softmax, op) for op in ("Softmax", "LogSoftmax")},
    **dict.fromkeys(("Reshape", "Flatten"), ignoring(spelling.reshape, "allowzero", "axis")),
    # Only the 8-bit floats, which we lack, saturate or have a choice of rounding.
    **dict.fromkeys(("Cast", "CastLike"), ignoring(spelling.cast, "to", "saturate", "round_mode")),
    "Max": chained("Max"),
    "Min": chained("Min"),
    "Sum": chained("Add"),
    "Pow": _pow,
    "Mod": _only("Mod", fmod=0),
    "Gelu": _only("Gelu", approximate="none"),
    "com.microsoft.Gelu": _only("Gelu"),
    "Clip": _clip,
    "Gemm": _gemm,
    "MatMul": _matmul,
    "LayerNormalization": _layer_normalization,
    "Dropout": ignoring(_dropout, "ratio", "seed"),
    "Transpose": _transpose,
    "Concat": spelling.concat,
    "Expand": spelling.expand,
    "Tile": spelling.tile,
    "Squeeze": lambda out, x, axes=(): spelling.squeeze(out, x, _listed(out, axes)),
    "Unsqueeze": lambda out, x, axes: out.emit("Unsqueeze", x, axes=_listed(out, axes)),
    "Slice": _slice,
    "Split": ignoring(lambda out, x, *_, axis=0: spelling.split(out, x, axis), "split", "num_outputs"),
    "Pad": _pad,
    "Gather": spelling.gather,
}

DIALECT = Dialect(
    ROWS,
    measures=frozenset({"Shape", "Size"}),
    # ONNX Runtime quantizes float weights that it finds between quantized tensors, so dequantized ones stay inputs.
    folds=lambda step: not step.op.startswith(("Random", "DequantizeLinear")),
    groups=partial(reader_quantized.groups, ROWS),
)
