"""Importing ONNX's ops. A row accepts an attribute in every form that some opset has given it."""

import math
import string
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
from nnconform.graph.ops.table import OPS, family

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


def _clip(out: Spelling, x: str, min: str | float = "", max: str | float = "") -> str:
    dtype = out.value(x).dtype
    kind = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    least, most = float(kind.min), float(kind.max - 1023 * (dtype == np.int64))  # The largest int64 is no float.
    bounds = np.clip([_number(out, min, least), _number(out, max, most)], least, most)
    low, high = bounds.clip(-_LARGEST_ATTRIBUTE, _LARGEST_ATTRIBUTE).tolist()
    return out.emit("Clip", x, min=low, max=high)


def _reduce(
    op: str, out: Spelling, x: str, axes: str | Shape = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> str:
    every = () if noop_with_empty_axes else tuple(range(len(out.shape(x))))
    return out.emit(op, x, axes=_listed(out, axes) or every, keepdims=bool(keepdims))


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


def _normalization(op: str, out: Spelling, *inputs: str, stash_type: int = 1, **attrs: Any) -> Any:
    need(stash_type == 1, f"stash_type={stash_type}")
    return as_op(op)(out, *inputs, **attrs)


def _einsum(out: Spelling, *inputs: str, equation: str) -> str:
    """An ellipsis becomes letters of its own, and a result that is left out is spelled."""
    left, arrow, result = equation.replace(" ", "").partition("->")
    spare, terms = [letter for letter in string.ascii_letters if letter not in equation], left.split(",")
    counts = [len(out.shape(name)) - len(term.replace("...", "")) for name, term in zip(inputs, terms, strict=True)]
    dots = "".join(spare[: max(counts)])
    terms = [term.replace("...", dots[len(dots) - count :]) for term, count in zip(terms, counts, strict=True)]
    single = "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))
    return out.emit(
        "Einsum", *inputs, equation=f"{','.join(terms)}->{result.replace('...', dots) if arrow else dots + single}"
    )


def _top_k(out: Spelling, x: str, k: str | int, axis: int = -1, largest: int = 1, sorted: int = 1) -> list[str]:
    need(sorted, "results in no order")
    return out.emit_several("TopK", [x], {"k": out.result_shape[axis], "axis": axis, "smallest": not largest})


def _one_hot(out: Spelling, indices: str, depth: str, values: str, axis: int = -1) -> str:
    need(out.value(values).tolist() == [0, 1], "values other than 0 and 1")
    return out.emit("OneHot", indices, depth=out.integers(depth)[0], axis=axis, to=out.result_dtype)


def _scatter_nd(out: Spelling, data: str, indices: str, updates: str, **attrs: Any) -> Any:
    return as_op("ScatterND", from_end=(out.value(indices) < 0).any())(out, data, indices, updates, **attrs)


def _recurrent(
    op: str, out: Spelling, *inputs: str, hidden_size: int = 0, layout: int = 0, input_forget: int = 0, **attrs: Any
) -> Any:
    need(not (layout or input_forget), "layout or input_forget")
    x, weights, recurrence, bias, lengths, *states = (*inputs, "", "")[: max(len(inputs), 5)]
    need(not lengths or set(out.integers(lengths)) == {out.shape(x)[0]}, "sequences of several lengths")
    spelling.need_few_steps(out.shape(x)[0])
    if states and not bias:
        bias = out.operand(np.zeros((out.shape(weights)[0], 2 * out.shape(weights)[1]), out.value(x).dtype))
    return as_op(op)(out, x, weights, recurrence, *[bias] * bool(bias), *states, **attrs)


def _attention(out: Spelling, *inputs: str, qk_matmul_output_mode: int = 0, **attrs: Any) -> Any:
    heads = {} if len(out.shape(inputs[0])) == 3 else dict.fromkeys(("q_num_heads", "kv_num_heads"), 0)
    return as_op("Attention")(out, *inputs, **{**attrs, **heads})


def _flatten(out: Spelling, x: str, axis: int = 1) -> str:
    return spelling.reshape(out, x) if out.type(x).quant else out.emit("Flatten", x, axis=axis)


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
    amounts = np.zeros((2, len(out.shape(x))), int)
    amounts[:, _listed(out, axes) or slice(None)] = np.reshape(_listed(out, pads), (2, -1))
    fill = _number(out, value, 0.0) * (mode == "constant")
    need(abs(fill) <= _LARGEST_ATTRIBUTE, f"padding with {fill}")
    return out.emit(
        "Pad", x, before=tuple(amounts[0].tolist()), after=tuple(amounts[1].tolist()), value=fill, fill=mode
    )


ROWS: Mapping[str, Row] = {
    **{op: as_op(op) for op in SAME_NAME},  # A later row takes over where ONNX allows more than our op does.
    **reader_images.ROWS,
    **reader_quantized.ROWS,
    **{f"Reduce{op}": partial(_reduce, f"Reduce{op}") for op in ("Sum", "Mean", "Max", "Min", "Prod")},
    **{op: partial(_reduce, op) for op in family("norm")},
    **{f"{op}Normalization": partial(_normalization, f"{op}Normalization") for op in ("Layer", "RMS", "Group")},
    **{op: partial(_recurrent, op) for op in ("LSTM", "GRU")},
    **{op: partial(_softmax, op) for op in ("Softmax", "LogSoftmax")},
    "Reshape": ignoring(spelling.reshape, "allowzero"),
    "Flatten": _flatten,
    # Only the 8-bit floats, which we lack, saturate or have a choice of rounding.
    **dict.fromkeys(("Cast", "CastLike"), ignoring(spelling.cast, "to", "saturate", "round_mode")),
    "Max": chained("Max"),
    "Min": chained("Min"),
    "Sum": lambda out, *parts: (as_op("Sum") if len(parts) in OPS["Sum"].arity else chained("Add"))(out, *parts),
    "Pow": _pow,
    "Gelu": as_op("Gelu"),
    "com.microsoft.Gelu": as_op("Gelu"),
    "Einsum": _einsum,
    "TopK": _top_k,
    "OneHot": _one_hot,
    "ScatterND": _scatter_nd,
    "Attention": _attention,
    "CumSum": lambda out, x, axis, **ways: as_op("CumSum", axis=out.integers(axis)[0])(out, x, **ways),
    "Trilu": lambda out, x, k="", upper=1: out.emit("Trilu", x, lower=not upper, k=sum(_listed(out, k))),
    "Clip": _clip,
    "Gemm": _gemm,
    "MatMul": _matmul,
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
