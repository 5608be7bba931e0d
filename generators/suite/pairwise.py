"""Each op runs alone. Its cases cover every pair of a type, a form, a way to hold operands and a kind of data.

A form gives the shapes of the operands, and the attributes that go with those shapes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from functools import partial
from itertools import product
from typing import Any

from nnconform.generators.suite.covering import all_pairs
from nnconform.generators.suite.outline import HOLDINGS, Outline, Step, step
from nnconform.graph.ops.images import from_nhwc

_form = partial(step, "")
_SETTINGS = {field.name for field in fields(Outline)}

# These are spelled out, since the op table's own lists may grow.
_FLOATS = ("float32", "float16", "float64")
_INTEGERS = ("int32", "int64")
_QUANTIZED = ("qint8", "quint8")
_NUMBERS, _REALS = _FLOATS + _INTEGERS, _FLOATS + _QUANTIZED
_ORDERED = _NUMBERS + _QUANTIZED
_ALL = (*_ORDERED, "bool")
_BOTH, _FINITE, _ANY_DATA = (False, True), ("plain", "small"), ("plain", "small", "extreme")
_WEIGHTS: dict[str, Any] = {"held": HOLDINGS[1::-1], "data": _FINITE}
_LAYOUTS = ("NHWC", "NCHW")
_EPSILONS = (2**-7, 0.5)  # Formats hold a float attribute as a float32, even for float64 tensors.

_UNARY = [_form(shape) for shape in ((67,), (3, 5), (2, 1, 3, 16), (1, 2, 1, 2, 3), (), (2, 0))]
_ONTO_FIRST = [_form((33,), (33,)), _form((2, 3, 4, 5), (1, 3, 1, 5)), _form((3, 7), (7,)), _form((17,), ())]
_BINARY = [*_ONTO_FIRST, _form((4, 1), (2, 1, 9)), _form((2, 1, 2, 1, 3), (1, 2, 1, 2, 3)), _form((0, 3), (1, 3))]
_REDUCE = [
    _form((67,), axes=(0,)), _form((5, 9), axes=(0,)), _form((3, 17), axes=(-1,)), _form((2, 3, 4, 3), axes=(1, 2)),
    _form((2, 1, 3), axes=(1,)), _form((0, 3), axes=(1,)),
]  # fmt: skip
_LONG_OR_EMPTY = [_form((2, 1000), axes=(1,)), _form((3, 0), axes=(1,))]
_ALONG = [_form((33,), axis=0), _form((3, 5), axis=-1), _form((4, 3), axis=0), _form((2, 3, 2, 4), axis=1)]
_DENSE = [_form((1, 7), (5, 7)), _form((4, 4), (4, 4), (4,)), _form((3, 33), (9, 33), (9,)), _form((2, 1), (1, 1))]
_MATMUL = [
    _form((3, 17), (17, 5)), _form((4, 4), (4, 4)), _form((2, 3, 4), (2, 4, 5)), _form((2, 1, 3, 4), (3, 4, 2)),
    _form((3, 4), (4,)), _form((4,), (2, 4, 3)), _form((2, 0), (0, 3)),
]  # fmt: skip
_GEMM = [_form((3, 3), (3, 3), *addend) for addend in ((), [(3,)], [(3, 1)], [(3, 3)], [()])]
_WINDOWS: dict[str, Any] = {
    "layout": _LAYOUTS, "strides": ((1, 1), (2, 1), (1, 2)), "pads": ((0, 0, 0, 0), (1, 1, 1, 1), (1, 0, 0, 1)),
}  # fmt: skip
_DILATED: dict[str, Any] = {**_WINDOWS, "dilations": ((1, 1), (2, 1))}
_CONV = [
    _form((1, 5, 6, 3), (4, 3, 3, 3), (4,), groups=1), _form((2, 5, 4, 1), (5, 2, 3, 1), groups=1),
    _form((1, 5, 4, 4), (6, 3, 2, 2), (6,), groups=2),
]  # fmt: skip
_DEPTHWISE = [_form((1, 5, 6, 5), (1, 3, 3, 5), (5,)), _form((2, 5, 4, 2), (1, 2, 3, 4))]
_TRANSPOSED = [_form((1, 3, 4, 3), (4, 3, 3, 3), (4,)), _form((2, 3, 2, 1), (2, 2, 3, 1))]
_POOL = [_form((1, 5, 6, 5), kernel=(3, 3)), _form((2, 4, 5, 2), kernel=(2, 3)), _form((1, 4, 4, 3), kernel=(4, 4))]


def _each(ops: str, dtypes: Sequence[str], forms: Sequence[Step], **factors: Sequence[Any]) -> Iterator[Outline]:
    """The cases of these ops that cover all pairs of factors. A factor is a field of `Outline`, or an attribute."""
    # The factors that a runtime may lack come first, so the cases that it declines are consecutive.
    leading = {"dtype": dtypes, "held": factors.pop("held", HOLDINGS[:1]), "form": forms}
    for op, row in product(ops.split(), list(all_pairs(**leading, **factors, inferred=_BOTH))):
        form = row["form"]
        attrs = {**form.attrs, **{key: row[key] for key in factors if key not in _SETTINGS}}
        images = 1 if op == "DepthwiseConv" else 2  # Forms are written in NHWC.
        shapes = [
            from_nhwc(shape, attrs.get("layout", "NHWC")) if len(shape) == 4 and place < images else shape
            for place, shape in enumerate(form.operands)
        ]
        yield Outline((step(op, *shapes, **attrs),), **{key: row[key] for key in row if key in _SETTINGS})


def _elementwise() -> Iterator[Outline]:
    binary = partial(_each, forms=_BINARY, held=HOLDINGS)
    yield from binary("Add Sub Mul Max Min SquaredDifference", _ORDERED, data=_ANY_DATA)
    yield from binary("Div FloorDiv", _NUMBERS, data=_FINITE)
    yield from binary("Pow", _FLOATS)
    yield from binary("Mod", _INTEGERS, data=_ANY_DATA)
    yield from binary("PRelu", _REALS, forms=_ONTO_FIRST)
    yield from binary("Equal NotEqual Greater GreaterOrEqual Less LessOrEqual", _ORDERED, data=_ANY_DATA[1:])
    yield from binary("And Or Xor", ["bool"])
    choices = [_form((33,), (33,), (33,)), _form((2, 1, 1), (3, 1), (5,)), _form((), (2, 3, 2, 2), (2,))]
    yield from binary("Where", (*_NUMBERS, "bool"), forms=choices, data=_ANY_DATA[::2])
    # Such a constant invites an optimizer to drop the node, though it may widen the result.
    neutral = [_form((2, 3), (3,)), _form((3,), (2, 3)), _form((3,), (1, 1))]
    yield from _each("Add Sub Mul Max", ("float32", "int32"), neutral, held=HOLDINGS[1:2], rest_data=("zeros", "ones"))
    unary = partial(_each, forms=_UNARY)
    yield from unary("Relu Relu6 Sigmoid Tanh", _REALS, data=_ANY_DATA)
    yield from unary("Clip", _ORDERED, min=(-2.0, 0.0), max=(0.0, 6.0), data=_ANY_DATA[::2])
    yield from unary("LeakyRelu", _REALS, alpha=(0.125, 1.5))
    yield from unary("Elu", _FLOATS, alpha=(1.0, 0.5))
    yield from unary("HardSwish", _REALS, data=_FINITE)
    yield from unary("Gelu Exp Sin Cos Erf", _FLOATS, data=_FINITE)
    yield from unary("Log Sqrt Rsqrt Reciprocal", _FLOATS)
    yield from unary("Floor Ceil Round", _FLOATS, data=("plain", "halves", "extreme"))
    yield from unary("Abs", _ORDERED, data=_ANY_DATA[::2])
    yield from unary("Neg", _NUMBERS, data=_ANY_DATA[::2])
    yield from unary("Sign", _NUMBERS, data=_FINITE)
    yield from unary("Not", ["bool"])
    yield from unary("Cast", (*_NUMBERS, "bool"), to=(*_NUMBERS, "bool"), data=_FINITE)
    yield from unary("Quantize", ["float32"], to=_QUANTIZED)
    yield from unary("Dequantize", _QUANTIZED)


def _summing() -> Iterator[Outline]:
    yield from _each("ReduceSum", _ORDERED, _REDUCE + _LONG_OR_EMPTY, keepdims=_BOTH, data=_FINITE)
    yield from _each("ReduceMean", _REALS, _REDUCE + _LONG_OR_EMPTY[:1], keepdims=_BOTH, data=_FINITE)
    yield from _each("ReduceMax ReduceMin", _ORDERED, _REDUCE, keepdims=_BOTH)
    yield from _each("ReduceProd", _NUMBERS, _REDUCE[1:] + _LONG_OR_EMPTY[1:], keepdims=_BOTH)
    yield from _each("ReduceAll ReduceAny", ["bool"], _REDUCE + _LONG_OR_EMPTY[1:], keepdims=_BOTH)
    yield from _each("ArgMax ArgMin", _ORDERED, _ALONG, keepdims=_BOTH, data=_FINITE)
    yield from _each("FullyConnected", _REALS, _DENSE, **_WEIGHTS)
    yield from _each("BiasAdd", _NUMBERS, [_form((3, 3), (3,)), _form((2, 3, 2, 9), (9,))], **_WEIGHTS)
    yield from _each("MatMul", _ORDERED, _MATMUL, held=HOLDINGS, data=_FINITE)
    yield from _each("Gemm", _FLOATS, _GEMM, transA=_BOTH, transB=_BOTH, alpha=(1.0, 0.5), beta=(1.0, -2.0), **_WEIGHTS)
    yield from _each("Softmax", _REALS, _ALONG)
    yield from _each("LogSoftmax", _FLOATS, _ALONG)
    layers = [_form((3, 9), (9,), (9,), axis=-1), _form((2, 3, 4), (3, 4), (3, 4), axis=1)]
    yield from _each("LayerNormalization", _FLOATS, layers, held=HOLDINGS[:2], epsilon=_EPSILONS)
    yield from _each("L2Normalization", _FLOATS, _REDUCE[:4], epsilon=(1e-4, 50.0))


def _images() -> Iterator[Outline]:
    yield from _each("Conv", _REALS, _CONV, **_DILATED, **_WEIGHTS)
    yield from _each("DepthwiseConv", _REALS, _DEPTHWISE, **_DILATED, **_WEIGHTS)
    yield from _each("ConvTranspose", _REALS, _TRANSPOSED, **_WINDOWS, **_WEIGHTS)
    per_channel = partial(_each, dtypes=["qint8"], held=HOLDINGS[1:2], per_channel=[True])
    yield from per_channel("FullyConnected", forms=_DENSE)
    yield from per_channel("Conv", forms=_CONV, **_DILATED)
    yield from per_channel("DepthwiseConv", forms=_DEPTHWISE, **_DILATED)
    yield from per_channel("ConvTranspose", forms=_TRANSPOSED, **_WINDOWS)
    yield from _each("MaxPool AveragePool", _REALS, _POOL, **_WINDOWS)
    batches = [_form(shape, *[shape[3:]] * 4) for shape in ((2, 3, 2, 5), (1, 3, 3, 3))]
    yield from _each("BatchNormalization", _FLOATS, batches, layout=_LAYOUTS, epsilon=_EPSILONS, **_WEIGHTS)
    sizes = [_form((1, 3, 4, 2), sizes=(6, 8)), _form((2, 5, 4, 3), sizes=(3, 7)), _form((1, 2, 3, 1), sizes=(1, 3))]
    ways: dict[str, Any] = {"mode": ("nearest", "linear"), "coordinates": ("asymmetric", "half_pixel", "align_corners")}
    yield from _each("Resize", ("float32", *_QUANTIZED), sizes, layout=_LAYOUTS, **ways)
    deep = [_form((1, 2, 3, 8), block=2), _form((2, 1, 2, 9), block=3)]
    yield from _each("DepthToSpace", _ALL, deep, layout=_LAYOUTS)
    wide = [_form((1, 4, 6, 2), block=2), _form((2, 3, 6, 1), block=3)]
    yield from _each("SpaceToDepth", _ALL, wide, layout=_LAYOUTS)


_MOVES = {
    "Identity": [_form((3, 5)), _form(())],
    "Reshape": [_form((2, 3, 4), shape=(4, 6)), _form((1, 1), shape=()), _form((0, 3), shape=(3, 0))],
    "Transpose": [
        _form((5, 9), perm=(1, 0)), _form((3, 3, 3), perm=(1, 2, 0)), _form((2, 3, 4, 5), perm=(0, 3, 1, 2)),
        _form((2, 1, 3, 2, 2), perm=(4, 2, 0, 1, 3)),
    ],
    "Expand": [_form((3, 1), shape=(2, 3, 5)), _form((), shape=(2, 2))],
    "Tile": [_form((2, 3), repeats=(2, 3)), _form((2, 1, 3), repeats=(1, 4, 1))],
    "Squeeze": [_form((1, 3, 1, 2), axes=(2, 0)), _form((1, 3, 1), axes=(-1,))],
    "Unsqueeze": [_form((2, 3), axes=(3, 0)), _form((), axes=(-1,))],
    "Slice": [
        _form((4, 9), starts=(1, 2), ends=(3, 9), steps=(1, 1)),
        _form((3, 4, 5), starts=(0, -3, 1), ends=(9, -1, 5), steps=(2, 1, 3)),
        _form((7,), starts=(5,), ends=(0,), steps=(-2,)),
    ],
    "Split": [_form((6, 2), axis=0, sizes=(2, 2, 2)), _form((2, 3, 7), axis=-1, sizes=(2, 5))],
}  # fmt: skip
_JOINS = [
    _form((2, 3), (1, 3), axis=0), _form((2, 3, 2), (2, 1, 2), (2, 5, 2), axis=1),
    _form((2, 1, 2, 3), (2, 1, 2, 6), axis=-1), _form((2, 0), (2, 3), axis=1),
]  # fmt: skip
_PICKS = [_form((3, 5), (4,), axis=0), _form((2, 3, 4), (2, 2), axis=1), _form((2, 3), (), axis=-1)]
_PADS = [_form((5,), before=(2,), after=(1,)), _form((1, 2, 3, 2), before=(0, 1, 0, 0), after=(0, 0, 2, 1))]


def _moving() -> Iterator[Outline]:
    for op, forms in _MOVES.items():
        yield from _each(op, _ALL, forms, data=_ANY_DATA[::2])
    yield from _each("Concat", _ALL, _JOINS, held=HOLDINGS, data=_ANY_DATA[::2])
    yield from _each("Gather", _ALL, _PICKS, held=HOLDINGS)
    yield from _each("Pad", _ORDERED, _PADS, value=(0.0, -3.0))


def pairwise() -> Iterator[Outline]:
    """A new op or type goes in a new section at the end."""
    for section in (_elementwise, _summing, _images, _moving):
        yield from section()
