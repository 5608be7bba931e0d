"""The operands on which right runtimes give different results for an operator. A reference then only shows a habit."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from nnconform.graph.model import Array, Attrs, Quant
from nnconform.oracles.rules.elementwise import Undefined

_MOST_STEPS = 2**30


class Call(NamedTuple):
    """One run of an operator. It lists the operands in the operator's own order, up to the first that is missing."""

    op: str
    attrs: Attrs
    operands: Sequence[Array]
    results: Sequence[Array]
    quant: Quant | None
    """The scale of the first result."""


Rule = Callable[[Call], Any]
"""A rule says which elements of the last result are unspecified. If it gives one bool, that is for every result."""


def _cannot_hold(result: Array, exact: Callable[..., Any], operands: Sequence[Array]) -> Any:
    if result.dtype.kind not in "iu":
        return False
    value, limits = exact(*(x.astype(np.float64) for x in operands)), np.iinfo(result.dtype)
    return ~((value >= float(limits.min)) & (value <= float(limits.max)))


def _cast(call: Call) -> Any:
    """ONNX says that an integer wraps around. TFLite says nothing."""
    wraps = call.op.startswith("onnx.") and call.operands[0].dtype.kind != "f"
    return not wraps and _cannot_hold(call.results[0], np.trunc, call.operands[:1])


def _overflowing(exact: Callable[..., Any]) -> Rule:
    def rule(call: Call) -> Any:
        saturates = call.quant and call.op.startswith("tflite.")
        return not saturates and _cannot_hold(call.results[0], exact, call.operands)

    return rule


def _reduction(combine: Callable[[Array], Any]) -> Rule:
    """Whatever the axes are, no result is larger than that of the largest elements."""

    def rule(call: Call) -> Any:
        count = call.operands[0].size // max(call.results[0].size, 1)
        return _overflowing(lambda x, *axes: combine(np.sort(np.abs(x), None)[x.size - count :]))(call)

    return rule


def _division(call: Call) -> bool:
    if np.any(_overflowing(np.divide)(call)):
        raise Undefined("integer division by zero, or one that overflows")
    return False


def _shift(call: Call) -> Array:
    x, bits = call.operands
    return np.asarray((bits < 0) | (bits >= 8 * x.itemsize))


def _quantizing(call: Call) -> Array:
    x, *parameters = call.operands
    scales = parameters[0] if parameters else call.quant.scales if call.quant else 1
    return np.asarray((x.dtype.kind == "f") & ~(np.abs(x, dtype=np.float64) / np.min(np.abs(scales)) < _MOST_STEPS))


def _from_front(indices: Array, sizes: Any) -> Array:
    if ((indices < np.negative(sizes)) | (indices >= sizes)).any():
        raise Undefined("an index that is out of range")
    return np.asarray(indices % sizes)


def _along_axis(call: Call) -> Array:
    data, indices, *_ = call.operands
    return _from_front(indices, data.shape[int(call.attrs.get("axis", 0))])


def _gathering(call: Call) -> bool:
    _along_axis(call)
    return False


def _writes_twice(call: Call, places: Array) -> bool:
    """`places` has one place in each row."""
    return call.attrs.get("reduction", "none") == "none" and len(np.unique(places, axis=0)) < len(places)


def _scatter_elements(call: Call) -> bool:
    places = np.indices(call.operands[1].shape)
    places[int(call.attrs.get("axis", 0))] = _along_axis(call)
    return _writes_twice(call, places.reshape(len(places), -1).T)


def _scatter_nd(call: Call) -> bool:
    data, indices, _ = call.operands
    depth = indices.shape[-1]
    return _writes_twice(call, _from_front(indices, data.shape[:depth]).reshape(-1, depth))


def _is_tied(chosen: Array, among: Array) -> Array:
    values, counts = np.unique(among, return_counts=True)
    return np.isin(chosen, values[counts > 1])


def _suppression(call: Call) -> Any:
    """Of two boxes with one score, either may be kept."""
    scores, chosen = call.operands[1], call.results[0]
    return _is_tied(scores[tuple(np.atleast_2d(chosen.T))], scores).any()


_BY_NAMES: Mapping[str, Rule] = {
    "onnx.Cast onnx.CastLike tflite.CAST": _cast,
    "onnx.Add tflite.ADD tflite.ADD_N": _overflowing(lambda *parts: sum(parts)),
    "onnx.Sub tflite.SUB": _overflowing(np.subtract),
    "onnx.Mul tflite.MUL": _overflowing(np.multiply),
    "onnx.Neg tflite.NEG": _overflowing(np.negative),
    "onnx.Abs tflite.ABS": _overflowing(np.abs),
    "onnx.Pow tflite.POW": _overflowing(lambda x, y: np.where(y < 0, np.nan, x**y)),
    "tflite.SQUARE tflite.SQUARED_DIFFERENCE": _overflowing(lambda a, b=0: (a - b) ** 2),
    "onnx.MatMul": _overflowing(lambda a, b: np.abs(a) @ np.abs(b)),
    "onnx.CumSum tflite.CUMSUM": _overflowing(lambda x, axis: np.abs(x).sum(int(axis.item()), keepdims=True)),
    "onnx.ReduceSum onnx.ReduceMean onnx.ReduceL1 tflite.SUM tflite.MEAN": _reduction(np.sum),
    "onnx.ReduceSumSquare onnx.ReduceL2": _reduction(lambda x: x @ x),
    "onnx.ReduceProd tflite.REDUCE_PROD": _reduction(np.prod),
    "onnx.Div onnx.Mod tflite.DIV tflite.FLOOR_DIV tflite.FLOOR_MOD": _division,
    "onnx.BitShift tflite.RIGHT_SHIFT": _shift,
    "onnx.QuantizeLinear onnx.com.microsoft.QuantizeLinear tflite.QUANTIZE": _quantizing,
    "onnx.Gather onnx.GatherElements": _gathering,
    "onnx.Scatter onnx.ScatterElements": _scatter_elements,
    "onnx.ScatterND": _scatter_nd,
    "tflite.SPARSE_TO_DENSE": lambda call: _writes_twice(call, np.atleast_1d(call.operands[0])),
    "onnx.MaxPool": lambda call: len(call.results) > 1 and _is_tied(call.results[0], call.operands[0]),
    "onnx.TopK": lambda call: not int(call.attrs.get("sorted", 1)) and call.operands[1].item() > 1,
    "onnx.NonMaxSuppression tflite.NON_MAX_SUPPRESSION_V4 tflite.NON_MAX_SUPPRESSION_V5": _suppression,
}
_RULES = {op: rule for names, rule in _BY_NAMES.items() for op in names.split()}


def unspecified(call: Call) -> list[Array]:
    """For each result, the elements that may have any value. Raises `Undefined` if a runtime may trap or refuse."""
    masks = [np.zeros(result.shape, bool) for result in call.results]
    # A rule does not apply if its operands are missing or do not fit together.
    with np.errstate(all="ignore"), suppress(TypeError, ValueError, IndexError):
        found = _RULES[call.op](call) if call.op in _RULES else False
        for mask in masks[-1:] if np.ndim(found) else masks:
            mask |= found
    return masks
