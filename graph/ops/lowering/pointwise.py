"""Lowerings of activations, norms and normalizations."""

import math
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from nnconform.graph.model import Shape
from nnconform.graph.ops.images import channels
from nnconform.graph.ops.lowering.term import Lowering, Term


def _single(x: Term, value: float) -> Term:
    """ONNX's definitions hold their numbers as float32, whatever the type."""
    return x.constant(value).widened(lambda: x.constant(value * 2.0**30 * (x.dtype == "float64")))


def _gelu(x: Term, approximate: str) -> Term:
    inner = (x + x * x * x * _single(x, 0.044715)) * _single(x, math.sqrt(2 / math.pi))
    return x * (inner("Tanh") + 1) * 0.5


def _celu(x: Term, alpha: float) -> Term:
    """ONNX gives both a formula and a function body, and they agree only if alpha is positive."""
    return x.where(x("Greater", 0), (x / alpha)("Elu") * alpha).unspecified(lambda: x.constant(alpha <= 0, "bool"))


def _sum(*parts: Term) -> Term:
    return reduce(Term.__add__, parts) if parts[1:] else parts[0]("Identity")


def _log_sum_exp(x: Term, axes: Shape, keepdims: bool) -> Term:
    # A runtime need not subtract the largest element, and the error of exp then grows with the elements themselves.
    shifted = (x - x.reduced("ReduceMax", *axes)).widened(lambda: x * 4)
    total = shifted("Exp")("ReduceSum", axes=axes, keepdims=keepdims)
    return total("Log") + x("ReduceMax", axes=axes, keepdims=keepdims)


def _global_max_pool(x: Term) -> Term:
    largest = x.reduced("ReduceMax", *range(2, x.rank))
    return largest.unspecified(lambda: largest("Equal", -np.inf))


def _layer_normalization(x: Term, scale: Term, **attrs: Any) -> Term:
    return x("LayerNormalization", scale, np.zeros(scale.shape), **attrs)


def _group_normalization(x: Term, scale: Term, bias: Term, epsilon: float, num_groups: int = 0) -> Term:
    """Without `num_groups`, each channel is a group."""
    batch, groups = x.shape[0], num_groups or x.shape[1]
    size = math.prod(x.shape[1:]) // groups
    rows = x.reshaped(batch, groups, size)("LayerNormalization", np.ones(size), np.zeros(size), epsilon=epsilon)
    return rows.reshaped(*x.shape) * scale.along(1, x.rank) + bias.along(1, x.rank)


def _batch_normalization(x: Term, *parameters: Term, epsilon: float, layout: str) -> Term:
    depth = channels(x.shape, {"layout": layout})
    rest = math.prod(x.shape[1:]) // depth
    image = x.reshaped(x.shape[0], *((1, rest, depth) if layout == "NHWC" else (depth, 1, rest)))
    return image("BatchNormalization", *parameters, epsilon=epsilon, layout=layout).reshaped(*x.shape)


def _rms_normalization(x: Term, scale: Term, axis: int, epsilon: float) -> Term:
    return x * ((x * x).reduced("ReduceMean", *range(axis % x.rank, x.rank)) + epsilon)("Rsqrt") * scale


def _local_response(x: Term, size: int, alpha: float, beta: float, bias: float) -> Term:
    margin = (0, size // 2, 0, 0)
    windows = (x * x)("Pad", before=margin, after=margin).taken(np.add.outer(range(x.shape[1]), range(size)), 1)
    # A runtime may keep a running sum over the channels, from which it subtracts each square that leaves the window.
    squares = windows("ReduceSum", axes=(2,), keepdims=False).widened(lambda: (x * x)("CumSum", axis=1) * 2 * size)
    return x * (squares * alpha / size + bias)("Pow", -beta)


def _last_position(op: str) -> Lowering:
    def lowering(x: Term, axis: int, keepdims: bool, select_last_index: bool) -> Term:
        last = x.shape[axis] - 1
        found = x.taken(range(last, -1, -1), axis)(op, axis=axis, keepdims=keepdims)
        return found.constant(last) - found

    return lowering


COMPOSITES: Mapping[str, Lowering] = {
    "HardSigmoid": lambda x, alpha, beta: (x * alpha + beta)("Clip", min=0.0, max=1.0),
    "Softsign": lambda x: x / (x("Abs") + 1),
    "Mish": lambda x: x * x("Softplus")("Tanh"),
    "Swish": lambda x, alpha: x * (x * alpha)("Sigmoid"),
    "Selu": lambda x, alpha, gamma: x("Elu", alpha=alpha) * gamma,
    "Celu": _celu,
    "ThresholdedRelu": lambda x, alpha: x.where(x("Greater", alpha), 0),
    "Sum": _sum,
    "Mean": lambda *parts: _sum(*parts) / len(parts),
    "ReduceL1": lambda x, **attrs: x("Abs")("ReduceSum", **attrs),
    "ReduceSumSquare": lambda x, **attrs: (x * x)("ReduceSum", **attrs),
    "ReduceL2": lambda x, **attrs: x("ReduceSumSquare", **attrs)("Sqrt"),
    "ReduceLogSumExp": _log_sum_exp,
    "GlobalAveragePool": lambda x: x.reduced("ReduceMean", *range(2, x.rank)),
    "GlobalMaxPool": _global_max_pool,
    "InstanceNormalization": _group_normalization,
    "GroupNormalization": _group_normalization,
    "RMSNormalization": _rms_normalization,
    "LRN": _local_response,
}
RARE_FORMS: Mapping[str, Lowering] = {
    **{op: _last_position(op) for op in ("ArgMax", "ArgMin")},
    "Mod": lambda a, b, fmod: a - a / b * b,
    "Gelu": _gelu,
    "LayerNormalization": _layer_normalization,
    "BatchNormalization": _batch_normalization,
}
