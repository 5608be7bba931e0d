"""The accuracy rule of each op that is not lowered to others."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from nnconform.graph.memo import while_it_lives
from nnconform.graph.model import Array, Graph
from nnconform.graph.ops.table import OPS
from nnconform.oracles import bound
from nnconform.oracles.bound import Bound, opened, rearranged
from nnconform.oracles.rules import elementwise, images, indexing, reducing
from nnconform.oracles.rules.elementwise import Rule, comparison, extreme, finite_only, logical, monotone
from nnconform.oracles.rules.images import in_nhwc
from nnconform.oracles.rules.reducing import extreme_of, reduction


def _moved(move: Callable[..., Array]) -> Rule:
    return lambda *parts, **attrs: rearranged(partial(move, **attrs), *parts)


RULES: Mapping[str, Callable[..., Bound | list[Bound]]] = {
    "Add": bound.add,
    "Sub": bound.subtract,
    "Mul": bound.multiply,
    "Div": elementwise.divide,
    "Max": extreme(np.maximum),
    "Min": extreme(np.minimum),
    "Pow": elementwise.power,
    "SquaredDifference": lambda a, b: elementwise.square(bound.subtract(a, b)),
    "PRelu": elementwise.prelu,
    "FloorDiv": elementwise.floor_divide,
    "Mod": elementwise.modulo,
    "Equal": comparison(np.equal),
    "NotEqual": comparison(np.not_equal),
    "Greater": comparison(np.greater),
    "GreaterOrEqual": comparison(np.greater_equal),
    "Less": comparison(np.less),
    "LessOrEqual": comparison(np.less_equal),
    "And": logical(np.logical_and),
    "Or": logical(np.logical_or),
    "Xor": logical(np.logical_xor),
    "Not": logical(np.logical_not),
    "Where": elementwise.where,
    "ReduceSum": reduction(bound.total),
    "ReduceMean": reduction(bound.mean),
    "ReduceMax": reduction(extreme_of(np.max)),
    "ReduceMin": reduction(extreme_of(np.min)),
    "ReduceProd": reduction(bound.total_product),
    "ReduceAll": reducing.logical_of(np.all),
    "ReduceAny": reducing.logical_of(np.any),
    "ArgMax": reducing.position_of(1),
    "ArgMin": reducing.position_of(-1),
    "FullyConnected": reducing.fully_connected,
    "BiasAdd": bound.add,
    "MatMul": reducing.matmul,
    "Gemm": reducing.gemm,
    "Conv": finite_only(in_nhwc(images.conv, laid_out=2)),
    "DepthwiseConv": finite_only(in_nhwc(images.depthwise_conv)),
    "ConvTranspose": finite_only(in_nhwc(images.conv_transpose, laid_out=2)),
    "MaxPool": in_nhwc(images.max_pool),
    "AveragePool": in_nhwc(images.average_pool),
    "BatchNormalization": finite_only(in_nhwc(reducing.normalized)),
    "Softmax": finite_only(reducing.softmax),
    "LogSoftmax": finite_only(reducing.log_softmax),
    "LayerNormalization": finite_only(reducing.layer_normalization),
    "L2Normalization": finite_only(reducing.l2_normalization),
    "Relu": monotone(lambda x: np.maximum(x, 0)),
    "Relu6": monotone(lambda x: np.clip(x, 0, 6)),
    "Sigmoid": elementwise.sigmoid,
    "Tanh": elementwise.tanh,
    "Clip": elementwise.clip,
    "LeakyRelu": elementwise.leaky_relu,
    "Elu": elementwise.elu,
    "HardSwish": elementwise.hard_swish,
    "Gelu": elementwise.gelu,
    "Abs": elementwise.absolute,
    "Neg": bound.negate,
    "Sign": lambda a: opened(monotone(np.sign)(a), np.isnan(a.value)),
    "Exp": elementwise.exp,
    "Log": elementwise.log,
    "Sqrt": elementwise.sqrt,
    "Rsqrt": elementwise.rsqrt,
    "Reciprocal": bound.reciprocal,
    "Sin": elementwise.wave(np.sin),
    "Cos": elementwise.wave(np.cos),
    "Erf": elementwise.erf,
    "Floor": elementwise.floor,
    "Ceil": monotone(np.ceil),
    "Round": monotone(np.rint),
    "Cast": elementwise.cast,
    "Quantize": elementwise.quantize,
    "Dequantize": elementwise.dequantize,
    "Identity": _moved(lambda x: x),
    "Reshape": _moved(lambda x, shape: x.reshape(shape)),
    "Transpose": _moved(lambda x, perm: x.transpose(perm)),
    "Concat": _moved(lambda *parts, axis: np.concatenate(parts, axis)),
    "Expand": _moved(np.broadcast_to),
    "Tile": _moved(lambda x, repeats: np.tile(x, repeats)),
    "Squeeze": _moved(lambda x, axes: x.squeeze(axes)),
    "Unsqueeze": _moved(lambda x, axes: np.expand_dims(x, axes)),
    "Slice": _moved(lambda x, starts, ends, steps: x[tuple(map(slice, starts, ends, steps))]),
    "Split": indexing.split,
    "Pad": indexing.pad,
    "Gather": indexing.gather,
    "ScatterND": indexing.scatter,
    "TopK": indexing.top_k,
    "CumSum": bound.running_total,
    "Shape": lambda a: bound.stored(np.array(a.value.shape, np.int64)),
    "Softplus": finite_only(elementwise.softplus),
    "Atan": elementwise.atan,
    "IsNaN": elementwise.test(np.isnan),
    "IsInf": elementwise.test(np.isinf),
    "DepthToSpace": in_nhwc(_moved(images.depth_to_space)),
    "SpaceToDepth": in_nhwc(_moved(images.space_to_depth)),
    "Resize": finite_only(in_nhwc(images.resize)),
}


@while_it_lives
def may_be_undefined(graph: Graph) -> bool:
    """Whether a rule may raise `Undefined`. If none may, the graph is safe to run before its bounds are known."""
    return any(
        graph.dynamic or may_trap(graph.types[node.inputs[0]])
        for node in graph.nodes
        if (may_trap := OPS[node.op].may_trap)
    )
