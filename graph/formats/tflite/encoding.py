"""Encoding tensors and operators as a TFLite flatbuffer.

We do not use the `flatbuffers` builder, because it is slower. It imports in 3 ms, but then takes 0.75 ms of CPU time
to pack a graph of five nodes from ready-made schema objects. This file takes 0.28 ms for that graph.
"""

import importlib
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from nnconform.graph.formats.tflite.versions import version_of
from nnconform.graph.model import STORAGE, Array, TensorType

_SCHEMA_VERSION = 3
_SHARED_OPTIONS = {
    "Conv2D": "CONV_2D",
    "DepthwiseConv2D": "DEPTHWISE_CONV_2D",
    "Pool2D": "AVERAGE_POOL_2D MAX_POOL_2D",
    "BatchMatMul": "BATCH_MATMUL",
    "L2Norm": "L2_NORMALIZATION",
    "UnidirectionalSequenceLSTM": "UNIDIRECTIONAL_SEQUENCE_LSTM",
    "TopKV2": "TOPK_V2",
    "MaximumMinimum": "MAXIMUM MINIMUM",
    "Reducer": "SUM MEAN REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ALL REDUCE_ANY",
}
_RETIRED_FIELDS = {"RESIZE_BILINEAR": 2}  # So many retired fields still take the first places in the options.


@dataclass(eq=False, slots=True)
class Tensor:
    name: str
    type: TensorType
    value: Array | None = None
    open_axes: int = 0
    """How many of the first axes may change between runs."""


@dataclass(frozen=True, slots=True)
class Operator:
    code: str
    inputs: Sequence[Tensor | None]
    outputs: Sequence[Tensor]
    options: Mapping[str, Any]
    """The keys are the names that the schema's Python classes give the options."""


@cache
def schema() -> Any:
    return importlib.import_module("ai_edge_litert.schema_py_generated")


@cache
def type_code(dtype: str) -> int:
    return int(getattr(schema().TensorType, STORAGE[dtype].name.upper()))


def serialize(operators: Sequence[Operator], inputs: Sequence[Tensor], outputs: Sequence[Tensor], about: str) -> bytes:
    used = [*inputs, *(tensor for op in operators for tensor in (*op.inputs, *op.outputs) if tensor), *outputs]
    tensors = {tensor: index for index, tensor in enumerate(dict.fromkeys(used))}
    versions: dict[str, int] = {}
    for op in operators:  # As the converter does, list each code once, with the highest version that is needed.
        versions[op.code] = max(versions.get(op.code, 1), version_of(op))
    codes = list(versions)
    buffers: list[tuple[Any, ...]] = [()]  # Tensors without a value share this one.

    def indices(group: Sequence[Tensor | None]) -> Array:
        return np.array([tensors[tensor] if tensor else -1 for tensor in group], "<i4")

    subgraph = (
        [_tensor(tensor, buffers) for tensor in tensors],
        indices(inputs),
        indices(outputs),
        [(codes.index(op.code), indices(op.inputs), indices(op.outputs), *_options(op)) for op in operators],
        "main",
    )
    out = bytearray(b"\0\0\0\0TFL3")
    _link(out, 0, (_SCHEMA_VERSION, [_operator_code(*pair) for pair in versions.items()], [subgraph], about, buffers))
    return bytes(out)


def _operator_code(code: str, version: int) -> tuple[Any, ...]:
    number = getattr(schema().BuiltinOperator, code)
    return min(number, 127), None, version, number  # The first is a byte, for old runtimes.


def _tensor(tensor: Tensor, buffers: list[tuple[Any, ...]]) -> tuple[Any, ...]:
    shape, quant = tensor.type.shape, tensor.type.quant
    buffer, quantization, signature = 0, None, None
    if tensor.value is not None:
        buffer = len(buffers)
        buffers.append((np.frombuffer(tensor.value.tobytes(), np.uint8),))
    if quant:
        scales, zero_points = np.array(quant.scales, "<f4"), np.full(len(quant.scales), quant.zero_point, "<i8")
        quantization = (None, None, scales, zero_points, None, None, quant.axis)
    if tensor.open_axes:
        signature = np.array([-1] * tensor.open_axes + list(shape[tensor.open_axes :]), "<i4")
    code = type_code(tensor.type.dtype)
    return np.array(shape, "<i4"), code, buffer, tensor.name, quantization, None, None, signature, True


@cache
def _default_options(code: str) -> tuple[int, Mapping[str, Any]]:
    shared = (name for name, codes in _SHARED_OPTIONS.items() if code in codes.split())
    name = next(shared, code.title().replace("_", "")) + "Options"
    kind = getattr(schema().BuiltinOptions, name, 0)
    return kind, vars(getattr(schema(), name + "T")()) if kind else {}


def _options(op: Operator) -> tuple[Any, ...]:
    kind, defaults = _default_options(op.code)
    assert op.options.keys() <= defaults.keys()
    return (kind, (*[None] * _RETIRED_FIELDS.get(op.code, 0), *{**defaults, **op.options}.values())) if kind else ()


def _link(out: bytearray, slot: int, value: Any) -> None:
    """Append a table (tuple), a vector of tables (list), a string or an array, and point the slot at it."""
    if isinstance(value, tuple):
        start = _append_table(out, value)
    else:
        out += bytes(-(len(out) + 4) % 16)  # Kernels expect aligned constants.
        start = len(out)
        data = value.encode() if isinstance(value, str) else value
        out += struct.pack("<I", len(data))
        if isinstance(data, list):
            out += bytes(4 * len(data))
            for index, item in enumerate(data, 1):
                _link(out, start + 4 * index, item)
        else:
            out += bytes(memoryview(data)) + b"\0"
    struct.pack_into("<I", out, slot, start - slot)


def _append_table(out: bytearray, fields: tuple[Any, ...]) -> int:
    """Every field gets four bytes. A narrower field is still read correctly, because the low bytes come first."""
    out += bytes(-len(out) % 4)
    vtable, count = len(out), len(fields)
    places = [0 if field is None else 4 * index for index, field in enumerate(fields, 1)]
    out += struct.pack(f"<{count + 2}H", 4 + 2 * count, 4 + 4 * count, *places) + bytes(count % 2 * 2)
    start = len(out)
    out += struct.pack("<i", start - vtable) + bytes(4 * count)
    for place, field in zip(places, fields, strict=True):
        if isinstance(field, int | float):
            struct.pack_into("<f" if isinstance(field, float) else "<i", out, start + place, field)
        elif place:
            _link(out, start + place, field)
    return start
