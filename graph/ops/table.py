"""The op table. Everything that generates, runs or exports an op has its own table keyed by these names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from nnconform.graph.model import BOOLS, DTYPES, FLOATS, INTEGERS, NUMBERS, QUANTIZED, Attrs, Quant, Shape
from nnconform.graph.ops import images, shapes

ShapeRule = Callable[[Sequence[Shape], Attrs], Shape]
AttrKinds = Mapping[str, type | tuple[str, ...]]
Domain = Literal["any", "positive", "divisor", "factor", "exponent", "index", "mostly true", "mostly false"]
"""The values on which an operand gives a result that is defined and that shows something."""

OLDEST_OPSET = 13
_MODEST = Quant((0.125,), -7)


@dataclass(frozen=True)
class Op:
    name: str
    dtypes: tuple[str, ...]
    """The types that it computes on. All operands share one, but for those of a fixed type."""
    attrs: AttrKinds = field(default_factory=dict)
    """Every attribute is required. A `tuple` holds integers, and a tuple of words lists the choices."""
    family: str = ""
    shape: ShapeRule = shapes.same
    arity: tuple[int, ...] = (1,)
    result_dtype: str | None = None
    """If it is not the operands'. An attribute named `to` also sets it."""
    fixed_dtypes: Mapping[int, str] = field(default_factory=dict)
    """Operands, by position, whose type never varies."""
    channel_axis: int | None = None
    """For an op on (input, weights, bias): the axis of the weights that may have a scale for each index."""
    keeps_quant: bool = False
    """A quantized result has its operands' scale and zero point."""
    fixes_quant: bool = False
    """A quantized result must have `usual_quant`, as TFLite specifies. One that is neither kept nor fixed is free."""
    usual_quant: Quant = _MODEST
    """As a qint8, this spans most results when the operands' scales are near 1/16."""
    steps: int = 1
    """How far a quantized result may be from the nearest integer."""
    unspecified: str = ""
    """Where frameworks differ by design, so that any value is accepted."""
    domains: Mapping[int, Domain] = field(default_factory=dict)
    """The operands, by position, that should not hold just any value."""
    finite_only: bool = False
    """The result is unspecified once an operand holds NaN or an infinity."""
    saturates: bool = False
    """On a large operand the result vanishes or overflows."""
    result_sign: Literal["any", "positive", "kept"] = "any"
    """A positive result is never below 0. A kept sign means that positive operands give a positive result."""
    first_opset: int = OLDEST_OPSET
    """The oldest ONNX opset in which we can write the op."""

    def domain(self, position: int = 0) -> Domain:
        return self.domains.get(position, "any")

    def usual_quant_as(self, dtype: str) -> Quant:
        return Quant(self.usual_quant.scales, self.usual_quant.zero_point + 128 * (dtype == "quint8"))

    def fixed_quant(self, dtype: str) -> Quant | None:
        """The only quantization that the result may have, if the op fixes it."""
        return self.usual_quant_as(dtype) if self.fixes_quant else None

    def operands_of_fixed_dtype(self, first_dtype: str) -> Mapping[int, str]:
        # A quantized bias is an int32 in units of the input's scale times the weights'.
        return {2: "int32"} if self.channel_axis is not None and first_dtype in QUANTIZED else self.fixed_dtypes


FLOAT32_ATTRS = ("alpha", "beta", "epsilon")
"""Model formats hold these as float32, whatever type the op computes on."""

_REALS = FLOATS + QUANTIZED
_ORDERED = NUMBERS + QUANTIZED
_OVERFLOW = "integer overflow"
_NOT_FINITE = "an operand that is not finite"
_BY_ZERO = f"integer division by zero; {_OVERFLOW}"

_PRODUCT = Quant((0.375,), -7)
_SUM_OF_PRODUCTS = Quant((1.25,), -7)
_PROBABILITY = Quant((1 / 256,), -128)

_LAYOUT: AttrKinds = {"layout": images.LAYOUTS}
_WINDOW: AttrKinds = {"strides": tuple, "pads": tuple, **_LAYOUT}
_AXIS: AttrKinds = {"axis": int}

_binary = partial(Op, shape=shapes.broadcast, arity=(2,))
_arithmetic = partial(_binary, family="arithmetic", steps=2)
_division = partial(_arithmetic, domains={1: "divisor"})
_comparison = partial(_binary, dtypes=_ORDERED, family="comparison", result_dtype="bool")
_logical = partial(_binary, dtypes=BOOLS, family="logical")
_unary = partial(Op, family="unary")
_activation = partial(Op, family="activation")
_reduction = partial(
    Op, attrs={"axes": tuple, "keepdims": bool}, family="reduction", shape=shapes.reduce, steps=2, result_sign="kept"
)
_search = partial(
    Op, dtypes=_ORDERED, attrs={**_AXIS, "keepdims": bool}, family="search", shape=shapes.arg_reduce,
    result_dtype="int64", unspecified="NaN", finite_only=True,
)  # fmt: skip
_linear = partial(Op, family="linear", arity=(2,), usual_quant=_SUM_OF_PRODUCTS)
_convolution = partial(
    Op, dtypes=_REALS, family="convolution", arity=(2, 3), usual_quant=_SUM_OF_PRODUCTS, unspecified=_NOT_FINITE,
    finite_only=True,
)  # fmt: skip
_pooling = partial(
    Op, dtypes=_REALS, attrs={"kernel": tuple, **_WINDOW}, family="pooling", shape=images.pool, keeps_quant=True,
    result_sign="kept",
)  # fmt: skip
_normalization = partial(Op, family="normalization", steps=2, unspecified=_NOT_FINITE, finite_only=True)
_conversion = partial(Op, family="conversion")


def _layout(name: str, attrs: AttrKinds, shape: ShapeRule, arity: tuple[int, ...] = (1,)) -> Op:
    return Op(name, DTYPES, attrs, "layout", shape, arity, keeps_quant=True, steps=0, result_sign="kept")


_TABLE = (
    _arithmetic("Add", _ORDERED, unspecified=_OVERFLOW),
    _arithmetic("Sub", _ORDERED, unspecified=_OVERFLOW),
    _arithmetic("Mul", _ORDERED, usual_quant=_PRODUCT, unspecified=_OVERFLOW),
    _division("Div", NUMBERS, unspecified=_BY_ZERO),
    _arithmetic("Max", _ORDERED, keeps_quant=True, steps=1),
    _arithmetic("Min", _ORDERED, keeps_quant=True, steps=1),
    _arithmetic(
        "Pow", FLOATS, unspecified=f"{_NOT_FINITE}; 0 to a negative power", domains={0: "positive", 1: "exponent"},
        finite_only=True, saturates=True,
    ),
    _arithmetic("SquaredDifference", _ORDERED, usual_quant=_PRODUCT, unspecified=_OVERFLOW, result_sign="positive"),
    _arithmetic("PRelu", _REALS, shape=shapes.broadcast_to_first, unspecified="a slope that is not finite"),
    _division("FloorDiv", NUMBERS, unspecified=f"{_BY_ZERO}; {_NOT_FINITE}"),
    _division("Mod", INTEGERS, unspecified=_BY_ZERO),  # The result has the divisor's sign.
    *map(_comparison, ("Equal", "NotEqual", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")),
    *map(_logical, ("And", "Or", "Xor")),
    Op("Where", NUMBERS + BOOLS, {}, "selection", shapes.broadcast, (3,), fixed_dtypes={0: "bool"}),
    _reduction("ReduceSum", _ORDERED, usual_quant=_PRODUCT, unspecified=_OVERFLOW),
    _reduction("ReduceMean", _REALS, unspecified="an empty axis"),
    _reduction("ReduceMax", _ORDERED, keeps_quant=True, steps=1, unspecified="NaN; an empty axis"),
    _reduction("ReduceMin", _ORDERED, keeps_quant=True, steps=1, unspecified="NaN; an empty axis"),
    _reduction("ReduceProd", NUMBERS, unspecified=_OVERFLOW, domains={0: "factor"}),
    _reduction("ReduceAll", BOOLS, domains={0: "mostly true"}),
    _reduction("ReduceAny", BOOLS, domains={0: "mostly false"}),
    *map(_search, ("ArgMax", "ArgMin")),
    _linear("FullyConnected", _REALS, shape=shapes.fully_connected, arity=(2, 3), channel_axis=0),
    _linear("BiasAdd", NUMBERS, shape=shapes.bias_add, unspecified=_OVERFLOW),
    _linear("MatMul", _ORDERED, shape=shapes.matmul, unspecified=_OVERFLOW),
    _linear(
        "Gemm", FLOATS, {"alpha": float, "beta": float, "transA": bool, "transB": bool}, shape=shapes.gemm, arity=(2, 3)
    ),
    _convolution("Conv", attrs={**_WINDOW, "dilations": tuple, "groups": int}, shape=images.conv, channel_axis=0),
    _convolution("DepthwiseConv", attrs={**_WINDOW, "dilations": tuple}, shape=images.depthwise_conv, channel_axis=3),
    _convolution("ConvTranspose", attrs=_WINDOW, shape=images.conv_transpose, channel_axis=0),
    _pooling("MaxPool", steps=0, unspecified="NaN; a window of only -inf"),
    _pooling("AveragePool"),
    _normalization(
        "BatchNormalization", FLOATS, {"epsilon": float, **_LAYOUT}, shape=images.batch_normalization, arity=(5,),
        domains={4: "positive"},
    ),
    _normalization(
        "Softmax", _REALS, _AXIS, shape=shapes.along_axis, fixes_quant=True, usual_quant=_PROBABILITY, saturates=True,
        result_sign="positive",
    ),
    _normalization("LogSoftmax", FLOATS, _AXIS, shape=shapes.along_axis),
    _normalization(
        "LayerNormalization", FLOATS, {**_AXIS, "epsilon": float}, shape=shapes.layer_normalization, arity=(3,),
        first_opset=17,
    ),
    # x / sqrt(max(sum of squares, epsilon))
    _normalization("L2Normalization", FLOATS, {"axes": tuple, "epsilon": float}, shape=shapes.along_axes),
    *(_activation(name, _REALS) for name in ("Relu", "Relu6")),
    _activation("Sigmoid", _REALS, fixes_quant=True, usual_quant=_PROBABILITY, saturates=True, result_sign="positive"),
    _activation("Tanh", _REALS, fixes_quant=True, usual_quant=Quant((1 / 128,))),
    _activation("Clip", _ORDERED, {"min": float, "max": float}, shape=shapes.clip),
    _activation("LeakyRelu", _REALS, {"alpha": float}, unspecified="an infinity"),
    _activation("Elu", FLOATS, {"alpha": float}),
    _activation("HardSwish", _REALS, steps=2, unspecified=_NOT_FINITE, finite_only=True, first_opset=14),
    # Gelu uses erf, not the approximation by tanh.
    _activation("Gelu", FLOATS, unspecified=_NOT_FINITE, finite_only=True, saturates=True),
    _unary("Not", BOOLS),
    _unary("Abs", _ORDERED, unspecified=_OVERFLOW, result_sign="positive"),
    _unary("Neg", NUMBERS, unspecified=_OVERFLOW),
    _unary("Sign", NUMBERS, unspecified="NaN"),
    _unary("Exp", FLOATS, unspecified="overflow", saturates=True, result_sign="positive"),
    _unary("Log", FLOATS, unspecified="an operand of 0 or less", domains={0: "positive"}),
    _unary("Rsqrt", FLOATS, unspecified="an operand of 0 or less", domains={0: "positive"}, result_sign="positive"),
    _unary("Sqrt", FLOATS, unspecified="a negative operand", domains={0: "positive"}, result_sign="positive"),
    *(_unary(name, FLOATS, unspecified="an operand beyond 100") for name in ("Sin", "Cos")),
    _unary("Erf", FLOATS),
    _unary("Reciprocal", FLOATS, domains={0: "divisor"}),
    *(_unary(name, FLOATS) for name in ("Floor", "Ceil", "Round")),  # Round takes a half to the even neighbour.
    _conversion("Cast", NUMBERS + BOOLS, {"to": NUMBERS + BOOLS}, unspecified="a value that the new type cannot hold"),
    _conversion(
        "Quantize", ("float32",), {"to": QUANTIZED}, usual_quant=Quant((0.046875,), 4),
        unspecified="NaN, or a value beyond 2^30 steps",
    ),
    _conversion("Dequantize", QUANTIZED, result_dtype="float32"),
    _layout("Identity", {}, shapes.same),
    replace(_layout("Reshape", {"shape": tuple}, shapes.reshape), first_opset=14),  # Before 14, a size cannot be 0.
    _layout("Transpose", {"perm": tuple}, shapes.transpose),
    _layout("Concat", _AXIS, shapes.concat, (1, 2, 3, 4)),
    _layout("Expand", {"shape": tuple}, shapes.expand),
    _layout("Tile", {"repeats": tuple}, shapes.tile),
    _layout("Squeeze", {"axes": tuple}, shapes.squeeze),
    _layout("Unsqueeze", {"axes": tuple}, shapes.unsqueeze),
    _layout("Slice", {"starts": tuple, "ends": tuple, "steps": tuple}, shapes.slice_),
    _layout("Split", {**_AXIS, "sizes": tuple, "take": int}, shapes.split),
    _layout("DepthToSpace", {"block": int, **_LAYOUT}, images.depth_to_space),
    _layout("SpaceToDepth", {"block": int, **_LAYOUT}, images.space_to_depth),
    # A quantized tensor is padded with what stands for `value`.
    replace(
        _layout("Pad", {"before": tuple, "after": tuple, "value": float}, shapes.pad),
        dtypes=_ORDERED, result_sign="any",
    ),
    Op(
        "Gather", DTYPES, _AXIS, "layout", shapes.gather, (2,), fixed_dtypes={1: "int32"}, keeps_quant=True, steps=0,
        unspecified="an index that is negative or too large", domains={1: "index"}, result_sign="kept",
    ),
    Op(
        "Resize", ("float32", *QUANTIZED),
        {"sizes": tuple, "mode": ("nearest", "linear"), "coordinates": images.COORDINATES, **_LAYOUT},
        "resampling", images.resize, keeps_quant=True, unspecified=f"{_NOT_FINITE}; the nearest of two equally near",
        finite_only=True,
    ),
)  # fmt: skip

OPS: Mapping[str, Op] = {op.name: op for op in _TABLE}


def family(name: str) -> tuple[str, ...]:
    """The names of the ops in a family."""
    return tuple(op.name for op in OPS.values() if op.family == name)
