"""Writing a graph as an ONNX model. It uses only the default domain and IR version 8, so old runtimes load it."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from nnconform.graph.formats.onnx import encoding
from nnconform.graph.limits import check_opset
from nnconform.graph.memo import while_it_lives
from nnconform.graph.model import FLOATS, STORAGE, Graph, Node, each_result
from nnconform.graph.ops.images import TO_NCHW, TO_NHWC, as_nhwc
from nnconform.graph.ops.quantized import in_floats
from nnconform.graph.ops.table import OPS

IR_VERSION = 8
NEAREST_MODES = {"asymmetric": "floor", "half_pixel": "round_prefer_ceil", "align_corners": "round_prefer_ceil"}
"""How our Resize rounds with each kind of coordinates."""


class _Writer:
    """Writes our nodes as ONNX nodes, one at a time. Intermediate tensors are named after our node's first result."""

    node: Node

    def __init__(self, graph: Graph) -> None:
        self.types, self.constants = dict(graph.operands), dict(graph.constants)
        self.nodes: list[encoding.Node] = []

    def write(self, node: Node) -> None:
        self.node = node
        given = each_result(ROWS[node.op](self, *node.inputs, **node.attrs))
        outputs = self.nodes[-1].outputs
        for result, (name, type_) in zip(given, node.results.items(), strict=True):
            outputs[outputs.index(result)], self.types[name] = name, type_

    def emit(self, op: str, *inputs: str, **attrs: Any) -> str:
        output = f"{self.node.output}/{len(self.nodes)}"
        self.nodes.append(encoding.Node(op, output, inputs, [output], attrs))
        return output

    def constant(self, value: Any, dtype: Any = "int64") -> str:
        name = f"{self.node.output}/const{len(self.constants)}"
        self.constants[name] = np.asarray(value).astype(dtype)
        return name

    def number(self, value: float) -> str:
        return self.constant(value, self.node.type.dtype)

    def nchw(self, name: str) -> str:
        return self.emit("Transpose", name, perm=TO_NCHW) if self.node.attrs["layout"] == "NHWC" else name


Row = Callable[..., Any]
"""A row takes the writer, the operands' names and the attributes by name.

It returns the name of the result, or a list of names. The last node that it emits must give them.
"""


def _as(op: str, **extra: Any) -> Row:
    return lambda out, *inputs, **attrs: out.emit(op, *inputs, **attrs, **extra)


def _with_inputs(op: str, **extra: Any) -> Row:
    """The row of an op whose attributes are inputs in ONNX."""
    return lambda out, x, **attrs: out.emit(op, x, *map(out.constant, attrs.values()), **extra)


def _on_images(row: Row) -> Row:
    """ONNX has only NCHW, so an NHWC image is transposed before the op and after it."""

    def transposed(out: _Writer, x: str, *others: str, layout: str, **attrs: Any) -> str:
        result: str = row(out, out.nchw(x), *others, **attrs)
        return out.emit("Transpose", result, perm=TO_NHWC) if layout == "NHWC" else result

    return transposed


def _code(dtype: str) -> int:
    return encoding.CODES[STORAGE[dtype]]


def _squared(out: _Writer, x: str) -> str:
    return out.emit("Mul", x, x)


def _floor_div(out: _Writer, a: str, b: str) -> str:
    if out.node.type.dtype in FLOATS:
        return out.emit("Floor", out.emit("Div", a, b))
    return out.emit("Div", out.emit("Sub", a, out.emit("Mod", a, b)), b)


def _reduce_sum(out: _Writer, x: str, axes: tuple[int, ...], keepdims: bool) -> str:
    return out.emit("ReduceSum", x, out.constant(axes), keepdims=keepdims, noop_with_empty_axes=1)


def _reduce(op: str, out: _Writer, x: str, axes: tuple[int, ...], keepdims: bool) -> str:
    # In these opsets an empty list means every axis, but to us it means none.
    return out.emit(op, x, axes=axes, keepdims=keepdims) if axes else out.emit("Identity", x)


def _reduce_any(out: _Writer, x: str, **attrs: Any) -> str:
    return out.emit("Cast", _reduce_sum(out, out.emit("Cast", x, to=_code("float32")), **attrs), to=_code("bool"))


def _conv(out: _Writer, x: str, weights: str, *bias: str, groups: int, **window: Any) -> str:
    return out.emit("Conv", x, out.nchw(weights), *bias, group=groups, **window)


def _depthwise_conv(out: _Writer, x: str, weights: str, *bias: str, **window: Any) -> str:
    channels = as_nhwc(out.types[out.node.inputs[0]].shape, out.node.attrs["layout"])[3]
    return out.emit("Conv", x, out.emit("Transpose", weights, perm=(3, 0, 1, 2)), *bias, group=channels, **window)


def _conv_transpose(out: _Writer, x: str, weights: str, *bias: str, **window: Any) -> str:
    perm = (3, 0, 1, 2) if out.node.attrs["layout"] == "NHWC" else (1, 0, 2, 3)
    return out.emit("ConvTranspose", x, out.emit("Transpose", weights, perm=perm), *bias, **window)


def _pool(op: str) -> Row:
    return _on_images(lambda out, x, kernel, **window: out.emit(op, x, kernel_shape=kernel, **window))


def _resize(out: _Writer, x: str, sizes: tuple[int, int], mode: str, coordinates: str) -> str:
    batch, _, _, channels = as_nhwc(out.types[out.node.inputs[0]].shape, out.node.attrs["layout"])
    attrs = {"mode": mode, "coordinate_transformation_mode": coordinates, "nearest_mode": NEAREST_MODES[coordinates]}
    return out.emit("Resize", x, "", "", out.constant((batch, channels, *sizes)), **attrs)


def _l2_normalization(out: _Writer, x: str, axes: tuple[int, ...], epsilon: float) -> str:
    squares = out.emit("Max", _reduce_sum(out, _squared(out, x), axes, True), out.number(epsilon))
    return out.emit("Div", x, out.emit("Sqrt", squares))


def _gelu(out: _Writer, x: str) -> str:
    erf = out.emit("Erf", out.emit("Div", x, out.number(2**0.5)))
    return out.emit("Mul", out.emit("Mul", x, out.emit("Add", erf, out.number(1))), out.number(0.5))


def _slice(out: _Writer, x: str, starts: tuple[int, ...], ends: tuple[int, ...], steps: tuple[int, ...]) -> str:
    return out.emit("Slice", x, *map(out.constant, (starts, ends, range(len(starts)), steps)))


def _split(out: _Writer, x: str, axis: int, sizes: tuple[int, ...]) -> list[str]:
    first = out.emit("Split", x, out.constant(sizes), axis=axis)
    out.nodes[-1].outputs.extend(f"{first}/{piece}" for piece in range(1, len(sizes)))
    return list(out.nodes[-1].outputs)


def _quantization(op: str, out: _Writer, x: str, quant: Any, **_: Any) -> str:
    stored = STORAGE[(out.node.type if op == "QuantizeLinear" else out.types[x]).dtype]
    if quant.axis is None:
        return out.emit(op, x, out.constant(quant.scales[0], "float32"), out.constant(quant.zero_point, stored))
    zeros = [0] * len(quant.scales)
    return out.emit(op, x, out.constant(quant.scales, "float32"), out.constant(zeros, stored), axis=quant.axis)


_SPELLED: Mapping[str, Row] = {
    **{op: partial(_reduce, op) for op in ("ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd")},
    **{op: _with_inputs(op) for op in ("Expand", "Tile", "Squeeze", "Unsqueeze")},
    "SquaredDifference": lambda out, a, b: _squared(out, out.emit("Sub", a, b)),
    "FloorDiv": _floor_div,
    "NotEqual": lambda out, a, b: out.emit("Not", out.emit("Equal", a, b)),
    "ReduceSum": _reduce_sum,
    "ReduceAny": _reduce_any,
    "ReduceAll": lambda out, x, **attrs: out.emit("Not", _reduce_any(out, out.emit("Not", x), **attrs)),
    "FullyConnected": _as("Gemm", transB=1),
    "BiasAdd": _as("Add"),
    "Conv": _on_images(_conv),
    "DepthwiseConv": _on_images(_depthwise_conv),
    "ConvTranspose": _on_images(_conv_transpose),
    "MaxPool": _pool("MaxPool"),
    "AveragePool": _pool("AveragePool"),
    "BatchNormalization": _on_images(_as("BatchNormalization")),
    "L2Normalization": _l2_normalization,
    "Relu6": lambda out, x: out.emit("Clip", x, out.number(0), out.number(6)),
    "Clip": lambda out, x, min, max: out.emit("Clip", x, out.number(min), out.number(max)),
    "Gelu": _gelu,
    "Rsqrt": lambda out, x: out.emit("Reciprocal", out.emit("Sqrt", x)),
    "Cast": lambda out, x, to: out.emit("Cast", x, to=_code(to)),
    "Quantize": partial(_quantization, "QuantizeLinear"),
    "Dequantize": partial(_quantization, "DequantizeLinear"),
    "Reshape": _with_inputs("Reshape", allowzero=1),
    "Transpose": lambda out, x, perm: out.emit("Transpose", x, **({"perm": perm} if perm else {})),
    "Slice": _slice,
    "Split": _split,
    "Pad": lambda out, x, before, after, value: out.emit("Pad", x, out.constant(before + after), out.number(value)),
    "DepthToSpace": _on_images(lambda out, x, block: out.emit("DepthToSpace", x, blocksize=block)),
    "SpaceToDepth": _on_images(lambda out, x, block: out.emit("SpaceToDepth", x, blocksize=block)),
    "Resize": _on_images(_resize),
}
SAME_NAME = tuple(op for op in OPS if op not in _SPELLED)
"""An op without a row above is the ONNX op of its name, with the same attributes. The importer relies on this too."""
ROWS: Mapping[str, Row] = {**{op: _as(op) for op in SAME_NAME}, **_SPELLED}


@while_it_lives  # The oracle and the targets share one export.
def to_onnx(graph: Graph) -> bytes:
    """A quantized op is spelled with DequantizeLinear and QuantizeLinear around it."""
    check_opset(graph.opset)
    out = _Writer(graph)
    for node in in_floats(graph):
        out.write(node)
    inputs = [(name, type_, int(name in graph.dynamic)) for name, type_ in graph.inputs.items()]
    outputs = [(name, out.types[name], 0 if graph.declares_shapes else out.types[name].rank) for name in graph.outputs]
    return encoding.model(IR_VERSION, graph.opset, out.nodes, out.constants, inputs, outputs)
