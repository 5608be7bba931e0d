"""The op table. A row holds what is true of an op. Each generator, oracle and writer has rows by the same names."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from nnconform.graph.model import BOOLS, DTYPES, FLOATS, INTEGERS, NARROW, NUMBERS, QUANTIZED, Quant
from nnconform.graph.ops import images, indexing, refits, scaling, sequences, shapes
from nnconform.graph.ops.opaque import Table
from nnconform.graph.ops.row import Attr, Op

_PRODUCT = Quant((0.375,), -7)
_SUM_OF_PRODUCTS = Quant((1.25,), -7)
_PROBABILITY = Quant((1 / 256,), -128)


def _rare(**defaults: Any) -> dict[str, Attr]:
    """Each value is the default. If it is a list of words, those are the choices and the first is the default."""
    return {
        key: Attr(tuple(value), value[0], is_rare=True)
        if isinstance(value, list)
        else Attr(type(value), value, isinstance(value, float), is_rare=True)
        for key, value in defaults.items()
    }


def _always(operand: object) -> bool:
    return True


def _float32(default: float) -> Attr:
    return Attr(float, float(np.float32(default)), is_float32=True)


def _axis(default: int | None = None) -> dict[str, Attr]:
    return {"axis": Attr(int, default)}


def _lists(*keys: str) -> dict[str, Attr]:
    return dict.fromkeys(keys, Attr(tuple))


_REALS = FLOATS + QUANTIZED
_ORDERED = NUMBERS + QUANTIZED
_ALL_ORDERED = _ORDERED + NARROW
_BYTES, _SIGNED = ("int8", "uint8"), ("int8", "int16")
_PLAIN = NUMBERS + BOOLS + NARROW
_SINGLE_OR_HALF = ("float32", "float16")
"""ONNX lets some ops compute in float32 whatever their type, so those have no float64."""
_INDICES = {1: ("int64",)}
_BAD_INDEX = "an index that is out of range"
_BAD_SCALE = "a scale that is not positive and finite"
_OVERFLOW = "integer overflow"
_NOT_FINITE = "an operand that is not finite"
_BY_ZERO = f"integer division by zero; {_OVERFLOW}"

# The defaults are those of ONNX, where it has the attribute.
_KEEPDIMS = {"keepdims": Attr(bool, True)}
_LAYOUT = {"layout": Attr(images.LAYOUTS, "NHWC")}
_AUTO_PAD = _rare(auto_pad=["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"])
_WINDOW = {"strides": Attr(tuple, (1, 1)), "pads": Attr(tuple, (0, 0, 0, 0)), **_LAYOUT, **_AUTO_PAD}
_DILATED = {**_WINDOW, "dilations": Attr(tuple, (1, 1))}
_CONV = {**_DILATED, "groups": Attr(int, 1)}
_POOL = {**_lists("kernel"), **_WINDOW, **_rare(dilations=(1,), ceil_mode=False)}
_EPSILON = {"epsilon": _float32(1e-5)}
_RESPONSE = {"alpha": _float32(1e-4), "beta": _float32(0.75), "bias": _float32(1)}
_SCATTER = _rare(reduction=["none", "add", "mul", "max", "min"])
_DIRECTION = _rare(direction=["forward", "reverse", "bidirectional"])
_BLOCKS = {"block": Attr(int), **_LAYOUT}
_GEMM = {"alpha": _float32(1), "beta": _float32(1), "transA": Attr(bool, False), "transB": Attr(bool, False)}
_RESIZE = {
    "sizes": Attr(tuple), "mode": Attr(("nearest", "linear"), "nearest"),
    "coordinates": Attr(images.COORDINATES, "half_pixel"), **_LAYOUT,
    **_rare(rounding=["usual", "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"], by_scales=False),
    **_rare(cubic=False, cubic_coeff_a=-0.75, exclude_outside=False, antialias=False, single_at_zero=False),
}  # fmt: skip

_binary = partial(Op, shape=shapes.broadcast, arity=(2,))
_arithmetic = partial(_binary, family="arithmetic", steps=2)
_SINCE_14 = dict.fromkeys(NARROW, 14)
_division = partial(_arithmetic, domains={1: "divisor"}, may_trap=lambda operand: operand.dtype not in FLOATS)
_comparison = partial(_binary, dtypes=_ALL_ORDERED, family="comparison", result_dtype="bool")
_logical = partial(_binary, dtypes=BOOLS, family="logical")
_unary = partial(Op, family="unary")
_activation = partial(Op, family="activation")
_curve = partial(_activation, dtypes=FLOATS, unspecified=_NOT_FINITE, finite_only=True)
_reduction = partial(
    Op, attrs={**_lists("axes"), **_KEEPDIMS}, family="reduction", shape=shapes.reduce, steps=2, result_sign="kept"
)
_extreme = partial(
    _reduction, dtypes=_ORDERED + _BYTES, keeps_quant=True, steps=1, unspecified="NaN; an empty axis",
    may_trap=lambda operand: not operand.size,
)  # fmt: skip
_norm = partial(_reduction, dtypes=FLOATS, family="norm", shape=shapes.reduce_some, result_sign="positive")
_search = partial(
    Op, dtypes=_ALL_ORDERED, attrs={**_axis(0), **_KEEPDIMS, **_rare(select_last_index=False)}, family="search",
    shape=shapes.arg_reduce, result_dtype="int64", unspecified="NaN", finite_only=True,
)  # fmt: skip
_linear = partial(Op, family="linear", arity=(2,), sums_products=True, usual_quant=_SUM_OF_PRODUCTS)
_convolution = partial(
    Op, family="convolution", arity=(2, 3), channel_axis=0, sums_products=True, usual_quant=_SUM_OF_PRODUCTS,
    unspecified=_NOT_FINITE, finite_only=True, refit=refits.padding,
)  # fmt: skip
_pooling = partial(Op, family="pooling", shape=images.pool, keeps_quant=True, result_sign="kept", refit=refits.pool)
_global = partial(Op, dtypes=FLOATS, family="global pooling", shape=images.global_pool, result_sign="kept")
_indexing = partial(
    Op, dtypes=_PLAIN, family="indexing", arity=(2,), fixed_dtypes=_INDICES, domains={1: "index"}, steps=0,
    unspecified=_BAD_INDEX, may_trap=_always,
)  # fmt: skip
_scatter = partial(
    _indexing, dtypes=NUMBERS + NARROW, arity=(3,), later_opsets={"reduction": 16, "max": 18, "min": 18},
    unspecified=f"{_BAD_INDEX}; a repeated index without a reduction; NaN in a maximum or minimum; {_OVERFLOW}",
)  # fmt: skip
_sequence = partial(
    Op, family="sequence", unspecified=_NOT_FINITE, finite_only=True, saturates=True, multiplies_freely=True
)
# In float16, the bounds of even one step of a recurrent op accept anything.
_recurrent = partial(_sequence, dtypes=("float32",), domains=dict.fromkeys(range(1, 6), "small"))
_integer = partial(Op, family="quantization")
_on_integers = partial(
    _integer, dtypes=_BYTES, arity=(2, 3, 4), fixed_dtypes={1: _BYTES, 3: _BYTES},
    check_types=scaling.zero_points_match, domains={1: "divisor", 2: "zero point", 3: "zero point"},
    result_dtype="int32",
)  # fmt: skip
_qlinear = partial(_integer, dtypes=QUANTIZED, sums_products=True, usual_quant=_SUM_OF_PRODUCTS)
_sized = partial(Op, dtypes=_PLAIN, family="shape arithmetic", steps=0, result_sign="kept", arity=(1, 2))
_SIZES = {**_lists("target", "copied"), **_rare(by_slices=False)}
_normalization = partial(Op, family="normalization", steps=2, unspecified=_NOT_FINITE, finite_only=True)
_scaled_norm = partial(_normalization, multiplies_freely=True)
_conversion = partial(Op, family="conversion")
_layout = partial(Op, family="layout", keeps_quant=True, steps=0, result_sign="kept")

_TABLE = (
    _arithmetic("Add", _ALL_ORDERED, later_opsets=_SINCE_14, unspecified=_OVERFLOW),
    _arithmetic("Sub", _ALL_ORDERED, later_opsets=_SINCE_14, unspecified=_OVERFLOW),
    _arithmetic("Mul", _ALL_ORDERED, later_opsets=_SINCE_14, usual_quant=_PRODUCT, unspecified=_OVERFLOW),
    _division("Div", NUMBERS + NARROW, later_opsets=_SINCE_14, unspecified=_BY_ZERO),
    _arithmetic("Max", _ALL_ORDERED, keeps_quant=True, steps=1),
    _arithmetic("Min", _ALL_ORDERED, keeps_quant=True, steps=1),
    _arithmetic(
        "Pow", FLOATS, unspecified=f"{_NOT_FINITE}; 0 to a negative power", domains={0: "positive", 1: "exponent"},
        finite_only=True, saturates=True,
    ),
    _arithmetic("SquaredDifference", _ORDERED, usual_quant=_PRODUCT, unspecified=_OVERFLOW, result_sign="positive"),
    _arithmetic("PRelu", _REALS, shape=shapes.broadcast_to_first, unspecified="a slope that is not finite"),
    _division("FloorDiv", NUMBERS, unspecified=f"{_BY_ZERO}; {_NOT_FINITE}"),
    # The result of Mod has the divisor's sign, or with `fmod` the dividend's.
    _division("Mod", INTEGERS + NARROW, _rare(fmod=False), unspecified=_BY_ZERO),
    *map(_comparison, ("Equal", "NotEqual", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")),
    *map(_logical, ("And", "Or", "Xor")),
    Op("Where", _PLAIN, {}, shapes.broadcast, "selection", arity=(3,), fixed_dtypes={0: BOOLS}),
    _reduction("ReduceSum", _ORDERED, usual_quant=_PRODUCT, unspecified=_OVERFLOW),
    _reduction("ReduceMean", _REALS, unspecified="an empty axis"),
    *map(_extreme, ("ReduceMax", "ReduceMin")),
    _reduction("ReduceProd", NUMBERS, unspecified=_OVERFLOW, domains={0: "factor"}),
    _reduction("ReduceAll", BOOLS, domains={0: "mostly true"}),
    _reduction("ReduceAny", BOOLS, domains={0: "mostly false"}),
    *map(_search, ("ArgMax", "ArgMin")),
    _linear("FullyConnected", _REALS, shape=shapes.fully_connected, arity=(2, 3), channel_axis=0),
    _linear("BiasAdd", NUMBERS, shape=shapes.bias_add, sums_products=False, unspecified=_OVERFLOW),
    _linear("MatMul", _ORDERED, shape=shapes.matmul, unspecified=_OVERFLOW),
    _linear("Gemm", FLOATS, _GEMM, shapes.gemm, arity=(2, 3), multiplies_freely=True),
    _convolution("Conv", _REALS, _CONV, images.conv, refit=refits.conv),
    _convolution(
        "DepthwiseConv", _REALS, _DILATED, images.depthwise_conv, channel_axis=3, weights_layout="NHWC",
        refit=partial(refits.padding, weights_layout="NHWC"), fixed_sizes=images.channels,
    ),
    _convolution(
        "ConvTranspose", _REALS, {**_WINDOW, **_rare(dilations=(1,), groups=1, output_padding=(0,))},
        images.conv_transpose,
    ),
    _pooling("MaxPool", _REALS + _BYTES, _POOL, steps=0, unspecified="NaN; a window of only -inf"),
    _pooling("AveragePool", _REALS, {**_POOL, **_rare(count_include_pad=False)}, later_opsets={"dilations": 19}),
    _normalization(
        "BatchNormalization", FLOATS, {**_EPSILON, **_LAYOUT}, images.batch_normalization, arity=(5,),
        domains={4: "positive"}, multiplies_freely=True,
    ),
    _normalization(
        "Softmax", _REALS, _axis(-1), shapes.along_axis, fixes_quant=True, usual_quant=_PROBABILITY, saturates=True,
        result_sign="positive",
    ),
    _normalization("LogSoftmax", FLOATS, _axis(-1), shapes.along_axis),
    _normalization(
        "LayerNormalization", FLOATS, {**_axis(-1), **_EPSILON}, shapes.layer_normalization, arity=(2, 3),
        first_opset=17, multiplies_freely=True,
    ),
    # L2Normalization gives x / sqrt(max(sum of squares, epsilon)).
    _normalization("L2Normalization", FLOATS, {**_lists("axes"), "epsilon": _float32(1e-12)}, shapes.along_axes),
    _activation("Relu", _REALS + INTEGERS + _SIGNED, later_opsets=dict.fromkeys(INTEGERS + _SIGNED, 14)),
    _activation("Relu6", _REALS),
    _activation("Sigmoid", _REALS, fixes_quant=True, usual_quant=_PROBABILITY, saturates=True, result_sign="positive"),
    _activation("Tanh", _REALS, fixes_quant=True, usual_quant=Quant((1 / 128,))),
    _activation("Clip", _ORDERED + _SIGNED, {"min": Attr(float), "max": Attr(float)}, shapes.clip),
    _activation("LeakyRelu", _REALS, {"alpha": _float32(0.01)}, unspecified="an infinity"),
    _activation("Elu", FLOATS, {"alpha": _float32(1)}),
    _activation("HardSwish", _REALS, steps=2, unspecified=_NOT_FINITE, finite_only=True, first_opset=14),
    # Before opset 20, ONNX has no Gelu, so it is spelled out with Erf.
    _curve("Gelu", attrs=_rare(approximate=["none", "tanh"]), saturates=True, later_opsets={"tanh": 20}),
    _unary("Not", BOOLS),
    _unary("Abs", _ALL_ORDERED, unspecified=_OVERFLOW, result_sign="positive"),
    _unary("Neg", NUMBERS + _SIGNED, unspecified=_OVERFLOW),
    _unary("Sign", NUMBERS + NARROW, unspecified="NaN"),
    _unary("Exp", FLOATS, unspecified="overflow", saturates=True, result_sign="positive"),
    _unary("Log", FLOATS, unspecified="an operand of 0 or less", domains={0: "positive"}),
    _unary("Rsqrt", FLOATS, unspecified="an operand of 0 or less", domains={0: "positive"}, result_sign="positive"),
    _unary("Sqrt", FLOATS, unspecified="a negative operand", domains={0: "positive"}, result_sign="positive"),
    *(_unary(name, FLOATS, unspecified="an operand beyond 100") for name in ("Sin", "Cos")),
    _unary("Erf", FLOATS),
    _unary("Reciprocal", FLOATS, domains={0: "divisor"}),
    *(_unary(name, FLOATS) for name in ("Floor", "Ceil", "Round")),  # Round takes a half to the even neighbour.
    _conversion("Cast", _PLAIN, {"to": Attr(_PLAIN)}, unspecified="a value that the new type cannot hold"),
    _conversion(
        "Quantize", ("float32",), {"to": Attr(QUANTIZED)}, usual_quant=Quant((0.046875,), 4),
        unspecified="NaN, or a value beyond 2^30 steps",
    ),
    _conversion("Dequantize", QUANTIZED, result_dtype="float32"),
    _layout("Identity", DTYPES),
    # Before opset 14, ONNX reads a size of 0 as "the operand's size".
    _layout("Reshape", DTYPES, _lists("shape"), shapes.reshape, refit=refits.reshape, first_opset=14),
    _layout("Transpose", DTYPES, _lists("perm"), shapes.transpose),
    _layout("Concat", DTYPES, _axis(), shapes.concat, arity=(1, 2, 3, 4)),
    _layout("Expand", DTYPES, _lists("shape"), shapes.expand),
    _layout("Tile", DTYPES, _lists("repeats"), shapes.tile),
    _layout("Squeeze", DTYPES, _lists("axes"), shapes.squeeze),
    _layout("Unsqueeze", DTYPES, _lists("axes"), shapes.unsqueeze, axes_of_result=True),
    _layout("Slice", DTYPES, _lists("starts", "ends", "steps"), shapes.slice_, refit=refits.slice_),
    _layout(
        "Split", DTYPES, {**_axis(0), **_lists("sizes")}, shapes.split, refit=refits.split,
        result_count=lambda attrs: len(attrs["sizes"]),
    ),
    _layout("DepthToSpace", DTYPES, {**_BLOCKS, **_rare(order=["DCR", "CRD"])}, images.depth_to_space),
    _layout("SpaceToDepth", DTYPES, _BLOCKS, images.space_to_depth),
    # A quantized tensor is padded with the integer that stands for `value`.
    _layout(
        "Pad", _ORDERED + _SIGNED,
        {**_lists("before", "after"), "value": Attr(float, 0.0), **_rare(fill=["constant", "reflect", "edge", "wrap"])},
        shapes.pad, result_sign="any", later_opsets={"wrap": 19},
    ),
    # With `from_end`, an index may be negative, as it always may in ONNX and never in TFLite.
    _layout(
        "Gather", DTYPES, {**_axis(0), **_rare(from_end=False)}, shapes.gather, arity=(2,), fixed_dtypes={1: INTEGERS},
        domains={1: "index"}, unspecified=_BAD_INDEX, may_trap=_always,
    ),
    Op(
        "Resize", ("float32", *QUANTIZED), _RESIZE, images.resize, "resampling", keeps_quant=True,
        unspecified=f"{_NOT_FINITE}; the nearest of two equally near", finite_only=True,
        fixed_sizes=lambda shape, attrs: shape, later_opsets={"antialias": 18},
    ),
    Op(
        "GridSample", _SINGLE_OR_HALF,
        _rare(sampling=["linear", "nearest"], padding_mode=["zeros", "border", "reflection"], align_corners=False),
        images.grid_sample, "sampling", first_opset=16, arity=(2,), domains={1: "small"}, unspecified=_NOT_FINITE,
        finite_only=True,
    ),
    *(_arithmetic(name, FLOATS, family="variadic", arity=(1, 2, 3, 4)) for name in ("Sum", "Mean")),
    *map(_norm, ("ReduceL1", "ReduceL2", "ReduceSumSquare")),
    _norm("ReduceLogSumExp", result_sign="any", unspecified=_NOT_FINITE, finite_only=True),
    _global("GlobalAveragePool"),
    _global("GlobalMaxPool", unspecified="NaN; an image of only -inf"),
    _activation("HardSigmoid", FLOATS, {"alpha": _float32(0.2), "beta": _float32(0.5)}, result_sign="positive"),
    _curve("Softplus", result_sign="positive"),
    _curve("Softsign"),
    _curve("Mish", first_opset=18, saturates=True),
    _curve("Swish", attrs={"alpha": _float32(1)}, first_opset=24, saturates=True),
    _curve("Selu", attrs={"alpha": _float32(1.6732632), "gamma": _float32(1.050701)}),
    _curve("Celu", dtypes=("float32",), attrs={"alpha": _float32(1)}, unspecified=f"{_NOT_FINITE}; alpha <= 0"),
    _curve("ThresholdedRelu", attrs={"alpha": _float32(1)}),
    _unary("Atan", FLOATS),
    Op("IsNaN", FLOATS, family="test", result_dtype="bool"),
    Op("IsInf", FLOATS, family="test", result_dtype="bool", later_opsets={"float16": 20}),
    # The channels of these three are on the second axis.
    _scaled_norm("InstanceNormalization", FLOATS, _EPSILON, images.channel_normalization, arity=(3,)),
    _scaled_norm(
        "GroupNormalization", _SINGLE_OR_HALF, {"num_groups": Attr(int), **_EPSILON}, images.channel_normalization,
        arity=(3,), first_opset=21,
    ),
    _scaled_norm(
        "LRN", _SINGLE_OR_HALF, {"size": Attr(int), **_RESPONSE}, images.local_response,
    ),
    _scaled_norm(
        "RMSNormalization", _SINGLE_OR_HALF, {**_axis(-1), **_EPSILON}, shapes.layer_normalization, arity=(2,),
        first_opset=23,
    ),
    Op(
        "CumSum", NUMBERS, {**_axis(), **_rare(exclusive=False, reverse=False)}, shapes.along_axis, "scan",
        later_opsets={"float16": 14}, unspecified=_OVERFLOW,
    ),
    # Of equal elements, TopK gives the earlier one first.
    Op(
        "TopK", NUMBERS, {"k": Attr(int), **_axis(-1), **_rare(smallest=False)}, indexing.top_k, "search",
        result_count=lambda attrs: 2, further_dtypes=("int64",), unspecified=_NOT_FINITE, finite_only=True, steps=0,
    ),
    Op(
        "Einsum", NUMBERS, {"equation": Attr(str)}, sequences.einsum, "contraction", arity=(1, 2, 3),
        unspecified=f"{_NOT_FINITE}; {_OVERFLOW}", finite_only=True, multiplies_freely=True,
    ),
    Op("Trilu", _PLAIN, _rare(lower=False, k=0), indexing.trilu, "indexing", first_opset=14, steps=0),
    Op("Flatten", _PLAIN, _axis(1), indexing.flatten, "indexing", steps=0, result_sign="kept"),
    _indexing("GatherElements", attrs=_axis(0), shape=indexing.gather_elements, fixed_dtypes={1: INTEGERS}),
    _indexing("GatherND", attrs=_rare(batch_dims=0), shape=indexing.gather_nd),
    _scatter("ScatterElements", attrs={**_axis(0), **_SCATTER}, shape=indexing.scatter_elements),
    _scatter("ScatterND", attrs={**_SCATTER, **_rare(from_end=False)}, shape=indexing.scatter_nd),
    Op(
        "OneHot", INTEGERS, {"depth": Attr(int), **_axis(-1), "to": Attr(NUMBERS, "float32")}, indexing.one_hot,
        "indexing", domains={0: "small"}, result_sign="positive",
    ),
    _sequence(
        "Attention", FLOATS, _rare(is_causal=False, scale=0.0, softcap=0.0, q_num_heads=0, kv_num_heads=0),
        sequences.attention, first_opset=23, arity=(3, 4), fixed_dtypes={3: FLOATS + BOOLS},
        check_types=sequences.mask_matches, domains={0: "small", 1: "small", 3: "mostly true"},
        unspecified=f"{_NOT_FINITE}; a query that sees no key",
    ),
    _sequence(
        "RotaryEmbedding", _SINGLE_OR_HALF, _rare(interleaved=False, rotary_embedding_dim=0, num_heads=0),
        sequences.rotary_embedding, first_opset=23, arity=(3, 4), fixed_dtypes={3: ("int64",)},
        domains={1: "small", 2: "small", 3: "index"}, unspecified=f"{_NOT_FINITE}; {_BAD_INDEX}", may_trap=_always,
    ),
    _recurrent(
        "LSTM", attrs=_DIRECTION, shape=partial(sequences.recurrent, 4, 2), arity=(3, 4, 5, 6),
        result_count=lambda attrs: 3,
    ),
    _recurrent(
        "GRU", attrs={**_DIRECTION, **_rare(linear_before_reset=False)}, shape=partial(sequences.recurrent, 3, 1),
        arity=(3, 4, 5), result_count=lambda attrs: 2,
    ),
    # In these, the scale and the zero point are operands, and the integers are plain ones.
    _integer(
        "QuantizeLinear", ("float32",), {"to": Attr(NARROW, "uint8"), **_rare(axis=1)}, scaling.linear, arity=(2, 3),
        fixed_dtypes={2: NARROW}, check_types=scaling.result_matches, domains={1: "scale", 2: "zero point"},
        later_opsets={"int16": 21}, unspecified=f"{_BAD_SCALE}; NaN, or a value beyond 2^30 steps", may_trap=_always,
    ),
    _integer(
        "DequantizeLinear", (*NARROW, "int32"), _rare(axis=1), scaling.linear, arity=(2, 3),
        fixed_dtypes={1: ("float32",)}, domains={1: "scale", 2: "zero point"}, result_dtype="float32",
        later_opsets={"int16": 21}, unspecified=f"{_BAD_SCALE}; a zero point on int32", may_trap=_always,
    ),
    _integer(
        "DynamicQuantizeLinear", ("float32",), {}, scaling.dynamic, result_count=lambda attrs: 3, result_dtype="uint8",
        further_dtypes=("float32", "uint8"), unspecified=f"{_NOT_FINITE}; only zeros", finite_only=True,
    ),
    _on_integers("MatMulInteger", shape=scaling.integer_matmul),
    _on_integers("ConvInteger", attrs=_CONV, shape=scaling.integer_conv, refit=refits.conv),
    # These mean what a quantized MatMul or Conv means, but ONNX writes each as one node.
    _qlinear("QLinearMatMul", shape=shapes.matmul, arity=(2,)),
    _qlinear("QLinearConv", attrs=_CONV, shape=images.conv, arity=(2, 3), channel_axis=0, refit=refits.conv),
    Op("Shape", _PLAIN, {}, lambda shapes, attrs: (len(shapes[0]),), "shape arithmetic", result_dtype="int64"),
    # `indexing.computed_sizes` describes these two. They are written as exporters write a size that may be dynamic.
    _sized("DynamicReshape", attrs=_SIZES, shape=indexing.dynamic_reshape),
    _sized("DynamicExpand", attrs=_SIZES, shape=indexing.dynamic_expand),
)  # fmt: skip

OPS: Mapping[str, Op] = Table((op.name, op) for op in _TABLE)


def family(name: str) -> tuple[str, ...]:
    """The names of the ops in a family."""
    return tuple(op.name for op in OPS.values() if op.family == name)
