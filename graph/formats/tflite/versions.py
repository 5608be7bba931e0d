"""The version that TensorFlow's converter gives an operator. A runtime may decline one, or choose a kernel by it.

The rules are those of its `tools/versioning/op_version.cc`, for the operators, types and options that we write.
"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from nnconform.graph.model import TensorType

if TYPE_CHECKING:
    from nnconform.graph.formats.tflite.encoding import Operator

Condition = Callable[["Operator"], bool]


def _types(op: "Operator") -> list[TensorType]:
    return [tensor.type for tensor in op.inputs if tensor]


def _on(*dtypes: str, operand: int = 0) -> Condition:
    return lambda op: _types(op)[operand].dtype in dtypes


def _above_rank(rank: int) -> Condition:
    return lambda op: _types(op)[0].rank > rank


def _with(*options: str) -> Condition:
    return lambda op: any(map(op.options.get, options))


def _is_grouped(op: "Operator") -> bool:
    image, weights, *_ = _types(op)
    return image.shape[3] != weights.shape[3]


def _is_dilated(op: "Operator") -> bool:
    return any(op.options.get(key, 1) != 1 for key in ("dilationHFactor", "dilationWFactor"))


def _broadcasts_many_axes(op: "Operator") -> bool:
    a, b = _types(op)
    return a.shape != b.shape and max(a.rank, b.rank) > 4


def _scales_up(op: "Operator") -> bool:
    scales = [np.float32(type_.quant.scales[0]) for type_ in (*_types(op), op.outputs[0].type) if type_.quant]
    return len(scales) == 3 and bool(scales[0] * scales[1] / scales[2] >= 1)


def _has_channel_scales(op: "Operator") -> bool:
    return any(type_.quant and type_.quant.axis is not None for type_ in (*_types(op), op.outputs[0].type))


def _casts(*dtypes: str) -> Condition:
    return lambda op: _types(op)[0].dtype in dtypes or op.outputs[0].type.dtype in dtypes


_INT8, _BYTES, _BOOL, _HALF = _on("qint8", "int8"), _on("qint8", "quint8"), _on("bool"), _on("float16")
_INT16 = _on("int16")
_SECOND_FOR_INT8 = """ARG_MAX ARG_MIN AVERAGE_POOL_2D BATCH_MATMUL DEPTH_TO_SPACE EQUAL GREATER
    GREATER_EQUAL LESS LESS_EQUAL LOGISTIC MAX_POOL_2D MEAN MIRROR_PAD NOT_EQUAL REDUCE_MAX REDUCE_MIN RELU6
    SPACE_TO_DEPTH SPLIT_V SQUARED_DIFFERENCE SUM TANH"""

_VERSIONS: Mapping[str, Mapping[int, Condition]] = {
    **{code: {2: _INT8} for code in _SECOND_FOR_INT8.split()},
    **{code: {3: _broadcasts_many_axes, 2: _INT8} for code in ("MAXIMUM", "MINIMUM")},
    **{code: {4: _above_rank(4), 3: _INT16, 2: _INT8} for code in ("PAD", "PADV2")},
    **{code: {2: _HALF} for code in ("SIN", "COS")},
    "ABS": {5: _on("int32"), 2: _BYTES},
    "ADD": {6: _HALF, 4: _on("int64"), 2: _INT8},
    "BROADCAST_TO": {3: _on("qint8", "int8", "int16"), 2: lambda op: True},  # Its first version was withdrawn.
    "CAST": {5: _casts("float16", "float64"), 3: _casts("int8")},
    "CONCATENATION": {6: _HALF, 3: _INT16, 2: _INT8},
    "CONV_2D": {6: _is_grouped, 3: _INT8},
    "DEPTHWISE_CONV_2D": {3: _INT8, 2: _is_dilated},
    "DEQUANTIZE": {5: _has_channel_scales, 3: _INT16, 2: _INT8},
    "DIV": {2: _broadcasts_many_axes},
    "FLOOR_DIV": {2: _on("float32")},
    "FULLY_CONNECTED": {5: _with("keepNumDims"), 4: _INT8},
    "GATHER": {4: _INT16, 3: _BOOL, 2: _INT8},
    "GATHER_ND": {5: _BOOL, 3: _INT16},
    "GELU": {3: _HALF},
    "MUL": {8: _HALF, 5: _on("int64"), 3: _scales_up, 2: _INT8},
    "QUANTIZE": {3: _has_channel_scales, 2: _casts("int16")},
    "RELU": {2: _BYTES},
    "RESIZE_BILINEAR": {3: _with("halfPixelCenters"), 2: _INT8},
    "RESIZE_NEAREST_NEIGHBOR": {3: _with("halfPixelCenters", "alignCorners"), 2: _INT8},
    "SIGN": {2: _on("int32")},
    "SOFTMAX": {4: _HALF, 2: _INT8},
    "STRIDED_SLICE": {4: _above_rank(4), 3: _BOOL, 2: _INT8},
    "SUB": {4: _on("int64"), 3: _broadcasts_many_axes, 2: _INT8},
    "TILE": {3: _INT8},
    "TRANSPOSE": {9: _HALF, 6: _above_rank(5), 5: _INT16, 4: _above_rank(4), 3: _BOOL, 2: _INT8},
    "TRANSPOSE_CONV": {3: lambda op: len(_types(op)) == 4, 2: _on("qint8", operand=1)},
}
"""An operator has the first version whose condition holds, or else version 1."""


def version_of(op: "Operator") -> int:
    return next((version for version, holds in _VERSIONS.get(op.code, {}).items() if holds(op)), 1)
