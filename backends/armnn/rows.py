"""For each op that Arm NN has a layer for, the fields of that layer. `worker/layers.h` has the matching rows.

A row translates and nothing more. It raises `Unsupported` for what the layer's descriptor cannot say.

A new op needs a row here, one in `kRows` of `worker/layers.h`, one in `repro_layers.py`, and an example in
`tests/backends/armnn/test_layers.py`.

The graph is translated by these conventions:

- Declared shapes use `ValidateOnly`, and open ones `InferAndValidate`.
- A result of rank 0 has the shape [1], unless a unary layer or an activation keeps its operand's `Scalar`.
- A negative axis is counted from the front, and one that is out of range stays so. Any byte but 0 is true.
- qint8 is `QAsymmS8`, quint8 is `QAsymmU8`, and per-channel weights are `QSymmS8`.
- A quantized bias is `Signed32`, with the input's scale times the weights'.
- A quantized `Pad`'s value is the stored integer, as the delegate passes it.
- The unused pieces of a `Splitter` become outputs that are not read.

The API cannot express these:

- `Xor`, `Where`, `FloorDiv`, `Mod`, `ReduceAll`, `ReduceAny`, `LayerNormalization`, `Gelu`, `Sign`, `Cos`, `Erf`,
  `Reciprocal`, `Round` and `Expand`, which have no layer
- float64, unsigned per-channel weights, and sizes that change between runs
- a rank above 5, or above 4 into a reduction, `Slice` or `L2Normalization`; rank 1 into `MatMul`
- a reduction over no axes, as an empty list means every axis; `ArgMax` or `ArgMin` that keeps its axis
- `Conv` with groups; parameters of `ConvTranspose` or `BatchNormalization` that are not constants
- `Gemm` with a factor, or with an addend that is no bias; `L2Normalization` along anything but the channels
- `InstanceNormalization` whose channels differ in scale or bias; a `Shape` that another node reads
- `GatherND` with batch axes, or with indices that are negative or not constants
- `QuantizeLinear`, which rounds halves to even where Arm NN's `Quantize` rounds them away from zero
- `DequantizeLinear` of a computed tensor, or without one constant scale
- a `quint8` `Softmax` whose result is not in steps of 1/256 from 0
- a quantized bias that is computed, or also read with another scale
- `Transpose` of rank 0, `Concat` of one operand, and `Gather` with an index of rank 0 that is computed or is a model's
- an invalid graph whose mistake Arm NN cannot see: `[1]` declared for `[]` or the reverse, an invalid node that no
  output needs, or bad axes or sizes for a layer that is given only shapes
"""

from collections.abc import Callable, Mapping

import numpy as np

from nnconform.backends.target import Unsupported
from nnconform.graph.errors import Defect
from nnconform.graph.model import STORAGE, Attrs, Graph, Node, Quant, Shape
from nnconform.graph.validity import true_types

Row = Callable[[Graph, Node], Attrs]

_SOFTMAX_QUINT8 = Quant((1 / 256,), 0)


def at_least_rank_1(shape: Shape) -> Shape:
    return shape or (1,)


def _needs(condition: bool, reason: str) -> None:
    if not condition:
        raise Unsupported(reason)


def _shapes(graph: Graph, node: Node) -> list[Shape]:
    return [graph.types[name].shape for name in node.inputs]


def _unsigned(axis: int, rank: int) -> int:
    if -rank <= axis < rank:
        return axis % rank
    return max(axis, ~axis, 1)  # It stays out of range even for a scalar, which has one axis in Arm NN.


def _true_shape(graph: Graph, node: Node) -> Shape:
    """The shape of the result. A bad axis is unsupported, as these layers take shapes and would never see it."""
    try:
        return true_types(graph.types, node)[0].shape
    except Defect as defect:
        raise Unsupported(f"the axes of {node.op} are the caller's to check") from defect


def _plain(graph: Graph, node: Node) -> Attrs:
    return node.attrs


def _without_attributes(graph: Graph, node: Node) -> Attrs:
    return {}


def _with_constant_parameters(graph: Graph, node: Node) -> Attrs:
    _needs(set(node.inputs[1:]) <= set(graph.constants), f"the parameters of {node.op} must be constants")
    return node.attrs


def _reduce(graph: Graph, node: Node) -> Attrs:
    rank = len(_shapes(graph, node)[0])
    _needs(bool(node.attrs["axes"]), "an empty list of axes means every axis")
    _needs(rank <= 4, "a reduction takes rank 4 at most")
    return {**node.attrs, "axes": tuple(_unsigned(axis, rank) for axis in node.attrs["axes"])}


def _search(graph: Graph, node: Node) -> Attrs:
    _needs(not node.attrs["keepdims"] or len(_shapes(graph, node)[0]) == 1, "ArgMinMax always drops its axis")
    return {"axis": node.attrs["axis"]}


def _matmul(graph: Graph, node: Node) -> Attrs:
    _needs(min(map(len, _shapes(graph, node))) >= 2, "BatchMatMul takes rank 2 at least")
    return {"transA": False, "transB": False}


def _gemm(graph: Graph, node: Node) -> Attrs:
    """A Gemm becomes BatchMatMul, or FullyConnected if it has an addend."""
    (_, b, *addend), attrs = _shapes(graph, node), node.attrs
    _needs(attrs["alpha"] == 1 and (not addend or attrs["beta"] == 1), "no layer scales a matrix product")
    is_bias = addend == [(b[0 if attrs["transB"] else 1],)] and not attrs["transA"]
    _needs(not addend or is_bias, "only FullyConnected adds to a matrix product")
    return {"transA": attrs["transA"], "transB": attrs["transB"]}


def _conv(graph: Graph, node: Node) -> Attrs:
    _needs(node.attrs["groups"] == 1, "Convolution2d has no groups")
    return node.attrs


def _global_pool(graph: Graph, node: Node) -> Attrs:
    """Strides of 0 ask for one window over the whole image."""
    _true_shape(graph, node)
    return {"kernel": _shapes(graph, node)[0][2:], "strides": (0, 0), "pads": (0, 0, 0, 0), "layout": "NCHW"}


def _instance_normalization(graph: Graph, node: Node) -> Attrs:
    _needs(len(_true_shape(graph, node)) == 4, "InstanceNormalization takes rank 4")
    attrs = _with_constant_parameters(graph, node)
    scales, biases = (np.unique(graph.constants[name]).tolist() for name in node.inputs[1:])
    _needs(len(scales) == len(biases) == 1, "InstanceNormalization has one scale and one bias for all channels")
    return {**attrs, "gamma": scales[0], "beta": biases[0], "layout": "NCHW"}


def _local_response(graph: Graph, node: Node) -> Attrs:
    """ONNX divides `alpha` by the size of the window, and Arm NN does not."""
    return {**node.attrs, "alpha": node.attrs["alpha"] / node.attrs["size"], "layout": "NCHW"}


def _gather_nd(graph: Graph, node: Node) -> Attrs:
    _needs(not _with_constant_parameters(graph, node), "GatherNd has no batch axes")
    _needs(bool((graph.constants[node.inputs[1]] >= 0).all()), "GatherNd has no negative indices")
    return {}


def _shape(graph: Graph, node: Node) -> Attrs:
    _needs(bool(_shapes(graph, node)[0]), "a scalar has one axis, so there is no empty shape")
    return {}


def _softmax(graph: Graph, node: Node) -> Attrs:
    # Optimize replaces any other quantization, and warns that it was incorrect.
    _needs(node.type.dtype != "quint8" or node.type.quant == _SOFTMAX_QUINT8, "a quint8 Softmax has scale 1/256")
    return node.attrs


def _l2_normalization(graph: Graph, node: Node) -> Attrs:
    rank = len(_true_shape(graph, node))
    axes = [axis % rank for axis in node.attrs["axes"]]
    _needs(rank <= 4, "L2Normalization takes rank 4 at most")
    _needs(axes == [rank - 1] or (axes, rank) == ([1], 4), "L2Normalization works along the channels only")
    return {"epsilon": node.attrs["epsilon"], "layout": "NHWC" if axes == [rank - 1] else "NCHW"}


def _as_reshape(graph: Graph, node: Node) -> Attrs:
    return {"to": at_least_rank_1(_true_shape(graph, node))}


def _transpose(graph: Graph, node: Node) -> Attrs:
    _needs(bool(node.attrs["perm"]), "a scalar has one axis, so there is no empty permutation")
    return node.attrs


def _concat(graph: Graph, node: Node) -> Attrs:
    shapes = _shapes(graph, node)
    _needs(len(shapes) > 1, "Concat takes two operands or more")
    # The descriptor holds where each operand starts, so it needs their shapes even under inference.
    views = {f"view{position}": shape for position, shape in enumerate(shapes)}
    return {"axis": _unsigned(node.attrs["axis"], len(shapes[0])), **views}


def _split(graph: Graph, node: Node) -> Attrs:
    rank = len(_true_shape(graph, node))
    return {**node.attrs, "axis": node.attrs["axis"] % rank, "whole": _shapes(graph, node)[0]}


def _slice(graph: Graph, node: Node) -> Attrs:
    _needs(len(_shapes(graph, node)[0]) <= 4, "StridedSlice takes rank 4 at most")
    return node.attrs


def _pad(graph: Graph, node: Node) -> Attrs:
    if not (quant := node.type.quant):
        return node.attrs
    # The backends take the stored integer, not what it stands for.
    limits = np.iinfo(STORAGE[node.type.dtype])
    stored = np.clip(np.rint(node.attrs["value"] / quant.scales[0]) + quant.zero_point, limits.min, limits.max)
    return {**node.attrs, "value": float(stored)}


_PLAIN = """Add Sub Mul Div Max Min Pow SquaredDifference PRelu Equal NotEqual Greater GreaterOrEqual Less LessOrEqual
    And Or Not BiasAdd DepthwiseConv MaxPool AveragePool LogSoftmax Relu Relu6 Sigmoid Tanh Clip LeakyRelu Elu
    HardSwish Softplus Abs Neg Exp Log Sqrt Rsqrt Sin Floor Ceil Tile DepthToSpace SpaceToDepth Gather Resize"""

ROWS: Mapping[str, Row] = {
    **dict.fromkeys(_PLAIN.split(), _plain),
    **dict.fromkeys(("Cast", "Quantize", "Dequantize"), _without_attributes),
    **dict.fromkeys(("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd"), _reduce),
    **dict.fromkeys(("ArgMax", "ArgMin"), _search),
    **dict.fromkeys(("ConvTranspose", "BatchNormalization"), _with_constant_parameters),
    **dict.fromkeys(("Identity", "Squeeze", "Unsqueeze"), _as_reshape),
    "FullyConnected": lambda graph, node: {"transB": True},  # The weights are [units, inner].
    "MatMul": _matmul,
    "Gemm": _gemm,
    "Conv": _conv,
    **dict.fromkeys(("GlobalAveragePool", "GlobalMaxPool"), _global_pool),
    "InstanceNormalization": _instance_normalization,
    "LRN": _local_response,
    "GatherND": _gather_nd,
    "Shape": _shape,
    "Softmax": _softmax,
    "L2Normalization": _l2_normalization,
    "Reshape": lambda graph, node: {"to": at_least_rank_1(node.attrs["shape"])},
    "Transpose": _transpose,
    "Concat": _concat,
    "Split": _split,
    "Slice": _slice,
    "Pad": _pad,
}
