"""Importing TFLite's operators. Options have the names that the schema's Python classes give them."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from nnconform.graph.formats import spelling
from nnconform.graph.formats.spelling import Row, Spelling, as_op, chained, ignoring, need, reach_of, same_pads
from nnconform.graph.formats.tflite.writer import PLAIN, REDUCTIONS
from nnconform.graph.formats.translation import Dialect
from nnconform.graph.model import QUANTIZED, Array, Shape
from nnconform.graph.ops.images import TO_NCHW, TO_NHWC
from nnconform.graph.ops.quantized import scales_for

_SAME, _TANH = 0, 4
_ACTIVATIONS: Mapping[int, Row] = {
    1: as_op("Relu"),
    2: as_op("Clip", min=-1.0, max=1.0),
    3: as_op("Relu6"),
    _TANH: as_op("Tanh"),
}
_HYBRID_TOLERANCE = 0.1
_MASKS = {"beginMask", "endMask", "ellipsisMask", "newAxisMask", "shrinkAxisMask"}
_IDLE = (
    *("depthMultiplier", "keepNumDims", "newShape", "numSplits", "valuesCount"),  # The shapes already tell us these.
    *("inDataType", "outDataType", "outputType", "quantizedBiasType"),  # The types already tell us these.
    "potScaleInt16",  # We lack int16.
    "asymmetricQuantizeInputs",  # We never round a float input that meets quantized weights.
)
"""The importer may ignore these options."""


def _activated(row: Row) -> Row:
    """A fused activation becomes a node of its own, which leaves the target to fuse it."""

    def with_activation(out: Spelling, *inputs: str, fusedActivationFunction: int = 0, **options: Any) -> Any:
        result = row(out, *inputs, **options)
        if fusedActivationFunction:
            result = out.activation = str(_ACTIVATIONS[fusedActivationFunction](out, result))
        return result

    return with_activation


def _select(out: Spelling, condition: str, a: str, b: str) -> str:
    need(out.shape(condition) in ((), out.shape(a)), "a condition along the first axis")
    return out.emit("Where", condition, a, b)


def _weights(out: Spelling, x: str, weights: str) -> str:
    """With a float input, quantized weights are dequantized. The reference rounds the input too, which we do not."""
    quant, value = out.type(weights).quant, out.value(weights)
    if not quant or out.type(x).quant:
        return weights
    out.tolerance = _HYBRID_TOLERANCE
    return out.operand((value.astype(np.float32) - quant.zero_point) * scales_for(quant, value.ndim), weights)


def _sliding(image: Shape, result: Shape, reach: Shape, padding: int, strideH: int, strideW: int) -> dict[str, Any]:
    pads = same_pads(image[1:3], result[1:3], reach, (strideH, strideW)) if padding == _SAME else (0, 0, 0, 0)
    return {"strides": (strideH, strideW), "pads": pads, "layout": "NHWC"}


def _conv(
    op: str, out: Spelling, x: str, weights: str, *bias: str, dilationHFactor: int, dilationWFactor: int,
    padding: int, strideH: int, strideW: int,
) -> str:  # fmt: skip
    dilations, shape = (dilationHFactor, dilationWFactor), out.shape(weights)
    window = _sliding(out.shape(x), out.result_shape, reach_of(shape[1:3], dilations), padding, strideH, strideW)
    groups = out.shape(x)[3] // shape[3]
    return out.emit(op, x, _weights(out, x, weights), *bias, dilations=dilations, groups=groups, **window)


def _conv_transpose(
    out: Spelling, sizes: str, weights: str, x: str, *bias: str, padding: int, strideH: int, strideW: int
) -> str:
    window = _sliding(out.result_shape, out.shape(x), out.shape(weights)[1:3], padding, strideH, strideW)
    return out.emit("ConvTranspose", x, _weights(out, x, weights), *bias, **window)


def _pool(op: str, out: Spelling, x: str, filterHeight: int, filterWidth: int, **options: int) -> str:
    kernel = (filterHeight, filterWidth)
    return out.emit(op, x, kernel=kernel, **_sliding(out.shape(x), out.result_shape, kernel, **options))


def _fully_connected(
    out: Spelling, x: str, weights: str, *bias: str, weightsFormat: int = 0, quantSpec: Any = None
) -> str:
    need(not weightsFormat, "shuffled weights")
    need(quantSpec is None, "quant_spec")
    inner = out.shape(weights)[1]
    rows = out.reshaped(x, (math.prod(out.shape(x)) // inner, inner))
    return out.reshaped(out.emit("FullyConnected", rows, _weights(out, x, weights), *bias), out.result_shape)


def _batch_matmul(out: Spelling, a: str, b: str, adjX: bool = False, adjY: bool = False) -> str:
    def adjoint(x: str) -> str:
        *batch, rows, columns = range(len(out.shape(x)))
        return out.emit("Transpose", x, perm=(*batch, columns, rows))

    b, op = _weights(out, a, b), "MatMulInteger" if out.result_dtype == "int32" else "MatMul"
    return out.emit(op, adjoint(a) if adjX else a, adjoint(b) if adjY else b)


def _softmax(out: Spelling, x: str, beta: float) -> str:
    need(beta == 1, "a beta other than 1")
    return out.emit("Softmax", x, axis=-1)


def _gelu(out: Spelling, x: str, approximate: bool = False) -> str:
    return out.emit("Gelu", x, approximate="tanh" if approximate else "none")


def _mirror_pad(out: Spelling, x: str, amounts: str, mode: int = 0) -> str:
    need(not mode, "symmetric padding")
    return out.emit("Pad", x, before=out.integers(amounts)[::2], after=out.integers(amounts)[1::2], fill="reflect")


def _top_k(out: Spelling, x: str, k: str) -> list[str]:
    values, indices = out.emit_several("TopK", [x], {"k": out.integers(k)[0]})
    return [values, out.emit("Cast", indices, to=out.value(out.step.outputs[1]).dtype.name)]


def _one_hot(out: Spelling, indices: str, depth: str, on: str, off: str, axis: int = 0) -> str:
    need((out.value(on).item(), out.value(off).item()) == (1, 0) and (out.value(indices) >= 0).all(), "these values")
    return out.emit("OneHot", indices, depth=out.integers(depth)[0], axis=axis, to=out.result_dtype)


def _local_response(out: Spelling, x: str, radius: int, alpha: float, **others: Any) -> str:
    size = 2 * radius + 1
    result = out.emit("LRN", out.emit("Transpose", x, perm=TO_NCHW), size=size, alpha=alpha * size, **others)
    return out.emit("Transpose", result, perm=TO_NHWC)


def _atan2(out: Spelling, y: str, x: str) -> str:
    need(x in out.source.weights and (out.value(x) == 1).all(), "a second operand other than 1")
    return out.emit("Atan", y)


def _scatter_nd(out: Spelling, indices: str, updates: str, shape: str) -> str:
    zeros = out.operand(np.zeros(out.result_shape, out.result_dtype))
    return out.emit(
        "ScatterND", zeros, out.operand(out.value(indices).astype(np.int64), indices), updates, reduction="add"
    )


def _lstm(
    out: Spelling, x: str, *parts: str, fusedActivationFunction: int, cellClip: float, projClip: float, timeMajor: bool,
    diagonalRecurrentTensors: bool,
) -> str:  # fmt: skip
    weights, recurrence, peepholes, biases, projection, norms = (
        parts[:4], parts[4:8], parts[8:11], parts[11:15], parts[15:17], parts[19:],
    )  # fmt: skip
    is_plain = not (any((*peepholes, *projection, *norms)) or diagonalRecurrentTensors)
    need(is_plain and fusedActivationFunction == _TANH and out.result_dtype == "float32", "this form of LSTM")
    steps = out.shape(x)[not timeMajor]
    spelling.need_few_steps(steps)
    need(not 0 < cellClip < steps, "cell_clip")  # The cell starts at 0, and a step adds less than 1.

    def joined(gates: Sequence[str]) -> Array:
        need(all(gate in out.source.weights and not out.type(gate).quant for gate in gates), "these weights")
        input_, forget, cell, output = map(out.value, gates)
        return np.concatenate([input_, output, forget, cell])[None]

    def time_first(y: str) -> str:
        return y if timeMajor else out.emit("Transpose", y, perm=(1, 0, 2))

    bias = np.pad(bias := joined(biases), [(0, 0), (0, bias.size)])
    operands = [time_first(x), *map(out.operand, (joined(weights), joined(recurrence), bias))]
    return time_first(out.emit("Squeeze", out.emit("LSTM", *operands), axes=(1,)))


def _reduce(op: str, out: Spelling, x: str, axes: str, keepDims: bool = False) -> str:
    distinct = {axis % max(len(out.shape(x)), 1): axis for axis in out.integers(axes)}
    return out.emit(op, x, axes=tuple(distinct.values()), keepdims=bool(keepDims))


def _search(op: str, out: Spelling, x: str, axis: str) -> str:
    found = out.emit(op, x, axis=out.integers(axis)[0], keepdims=False)
    return found if out.result_dtype == "int64" else spelling.cast(out, found)


def _quantize(out: Spelling, x: str) -> str:
    need((to := f"q{out.result_dtype}") in QUANTIZED, f"quantized {out.result_dtype}")
    return out.emit("Quantize", out.emit("Dequantize", x) if out.type(x).quant else x, to=to)


def _dequantize(out: Spelling, x: str) -> str:
    return out.emit("Dequantize", x) if out.type(x).quant else spelling.cast(out, x)


def _pack(out: Spelling, *parts: str, axis: int) -> str:
    return spelling.concat(out, *(out.emit("Unsqueeze", part, axes=(axis,)) for part in parts), axis=axis)


def _unpack(out: Spelling, x: str, num: int, axis: int) -> list[str]:
    pieces = out.emit_several("Split", [x], {"axis": axis, "sizes": (1,) * num})
    return [out.emit("Squeeze", piece, axes=(axis,)) for piece in pieces]


def _slice(out: Spelling, x: str, begin: str, sizes: str) -> str:
    cuts = (slice(start, start + size) for start, size in zip(out.integers(begin), out.result_shape, strict=True))
    return spelling.sliced(out, x, dict(enumerate(cuts)))


def _strided_slice(out: Spelling, x: str, *bounds: str, offset: bool = False, **masks: int) -> str:
    need(not offset, "ends given as offsets")
    need(masks.keys() <= _MASKS, "an option of this op")
    cuts, axis = {}, 0
    entries = list(zip(*map(out.integers, bounds), strict=True))
    for position, (start, end, step) in enumerate(entries):
        has = {name.removesuffix("Mask") for name, mask in masks.items() if mask >> position & 1}
        if "ellipsis" in has:
            later = len(entries) - position - 1 - (masks["newAxisMask"] >> position + 1).bit_count()
            axis = len(out.shape(x)) - later
        elif "newAxis" not in has:
            whole = slice(None if "begin" in has else start, None if "end" in has else end, step)
            cuts[axis], axis = slice(start, start + 1 or None) if "shrinkAxis" in has else whole, axis + 1
    return out.reshaped(spelling.sliced(out, x, cuts), out.result_shape)


def _pad(out: Spelling, x: str, amounts: str, fill: str = "") -> str:
    value = float(out.value(fill).item()) if fill else 0.0
    if fill and (quant := out.type(fill).quant):
        value = (value - quant.zero_point) * quant.scales[0]
    need(abs(value) < 1e38, f"padding with {value}")
    return out.emit("Pad", x, before=out.integers(amounts)[::2], after=out.integers(amounts)[1::2], value=value)


def _gather(out: Spelling, table: str, indices: str, axis: int = 0, batchDims: int = 0) -> str:
    need(not batchDims, "batch_dims")
    return spelling.gather(out, table, indices, axis)


def _resize(mode: str, out: Spelling, x: str, sizes: str, alignCorners: bool, halfPixelCenters: bool) -> str:
    need(not (alignCorners and halfPixelCenters), "align_corners together with half_pixel_centers")
    coordinates = "align_corners" if alignCorners else "half_pixel" if halfPixelCenters else "asymmetric"
    return out.emit("Resize", x, sizes=out.result_shape[1:3], mode=mode, coordinates=coordinates, layout="NHWC")


_ROWS: Mapping[str, Row] = {
    **{code: as_op(op) for op, code in PLAIN.items()},
    **{code: partial(_reduce, op) for op, code in REDUCTIONS.items()},
    **{f"ARG_{op.upper()}": partial(_search, f"Arg{op}") for op in ("Max", "Min")},
    **dict.fromkeys(("PAD", "PADV2"), _pad),
    "SELECT": _select,
    "ADD_N": chained("Add"),
    "SQUARE": lambda out, x: out.emit("Mul", x, x),
    "CONV_2D": partial(_conv, "Conv"),
    "DEPTHWISE_CONV_2D": partial(_conv, "DepthwiseConv"),
    "TRANSPOSE_CONV": _conv_transpose,
    "MAX_POOL_2D": partial(_pool, "MaxPool"),
    "AVERAGE_POOL_2D": partial(_pool, "AveragePool"),
    "FULLY_CONNECTED": _fully_connected,
    "BATCH_MATMUL": _batch_matmul,
    "SOFTMAX": _softmax,
    "LOG_SOFTMAX": as_op("LogSoftmax", axis=-1),
    "L2_NORMALIZATION": as_op("L2Normalization", axes=(-1,), epsilon=1e-12),
    "RELU_N1_TO_1": _ACTIVATIONS[2],
    "RELU_0_TO_1": as_op("Clip", min=0.0, max=1.0),
    "LEAKY_RELU": as_op("LeakyRelu"),
    "ELU": as_op("Elu", alpha=1.0),
    "GELU": _gelu,
    "MIRROR_PAD": _mirror_pad,
    "TOPK_V2": _top_k,
    "ONE_HOT": _one_hot,
    "LOCAL_RESPONSE_NORMALIZATION": _local_response,
    "CUMSUM": lambda out, x, axis, **ways: out.emit("CumSum", x, axis=out.integers(axis)[0], **ways),
    "GATHER_ND": lambda out, x, at: out.emit("GatherND", x, out.operand(out.value(at).astype(np.int64), at)),
    "SCATTER_ND": _scatter_nd,
    "ATAN2": _atan2,
    "CAST": spelling.cast,
    "QUANTIZE": _quantize,
    "DEQUANTIZE": _dequantize,
    "RESHAPE": spelling.reshape,
    "SQUEEZE": lambda out, x, squeezeDims=None: spelling.squeeze(
        out, x, [] if squeezeDims is None else squeezeDims.tolist()
    ),
    "EXPAND_DIMS": lambda out, x, axis: out.emit("Unsqueeze", x, axes=out.integers(axis)),
    "TRANSPOSE": lambda out, x, perm: out.emit("Transpose", x, perm=out.integers(perm)),
    "CONCATENATION": spelling.concat,
    "PACK": _pack,
    "UNPACK": _unpack,
    "SPLIT": lambda out, axis, x: spelling.split(out, x, *out.integers(axis)),
    "SPLIT_V": lambda out, x, sizes, axis: spelling.split(out, x, *out.integers(axis)),
    "SLICE": _slice,
    "STRIDED_SLICE": _strided_slice,
    "TILE": spelling.tile,
    "BROADCAST_TO": spelling.expand,
    "GATHER": _gather,
    "EMBEDDING_LOOKUP": lambda out, indices, table: spelling.gather(out, table, indices),
    "RESIZE_BILINEAR": partial(_resize, "linear"),
    "RESIZE_NEAREST_NEIGHBOR": partial(_resize, "nearest"),
    "DEPTH_TO_SPACE": lambda out, x, blockSize: out.emit("DepthToSpace", x, block=blockSize, layout="NHWC"),
    "SPACE_TO_DEPTH": lambda out, x, blockSize: out.emit("SpaceToDepth", x, block=blockSize, layout="NHWC"),
}

DIALECT = Dialect(
    {
        **{code: ignoring(_activated(row), *_IDLE) for code, row in _ROWS.items()},
        "UNIDIRECTIONAL_SEQUENCE_LSTM": ignoring(_lstm, *_IDLE),  # Its activation is that of the cell.
    },
    measures=frozenset({"SHAPE", "RANK"}),
    folds=lambda step: not step.op.startswith(("RANDOM", "VAR_HANDLE", "READ_VARIABLE", "CUSTOM")),
    unpacking=frozenset({"DEQUANTIZE", "DENSIFY"}),
)
