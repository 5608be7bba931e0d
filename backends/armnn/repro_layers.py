"""For each op, the calls of Arm NN's API that make its layer. `worker/layers.h` has the same rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np

from nnconform.backends.literals import number

_LARGEST = 2**31 - 1


@dataclass(frozen=True)
class Line:
    """One layer of the worker's model text, with each field as the worker reads it."""

    op: str
    fields: Mapping[str, str]
    constant: Sequence[bool] = ()
    """This says for each operand whether it is a constant."""

    def integers(self, key: str) -> list[int]:
        return [max(-_LARGEST, min(int(word), _LARGEST)) for word in self.fields[key].split(",") if word]

    def numbers(self, key: str) -> list[int]:
        return [value % 2**32 for value in self.integers(key)]

    def flag(self, key: str) -> bool:
        return bool(self.integers(key)[0])

    def real(self, key: str) -> str:
        return real(self.fields[key])

    @property
    def has_bias(self) -> bool:
        return len(self.constant) == 3


@dataclass(frozen=True)
class Call:
    layer: str
    """The middle of `Add...Layer`."""
    members: Mapping[str, object] = field(default_factory=dict)
    """The members of the descriptor, named without their `m_`."""
    statements: Sequence[str] = ()
    """These fill a descriptor that cannot be filled member by member. `@` stands for its name."""
    parameters: Sequence[int | None] | None = None
    """If given, the layer reads only its first operand, and holds these itself. None is a bias that is left out."""
    uniform: Mapping[str, int] = field(default_factory=dict)
    """The members that hold the one value of a constant operand, which may be private."""


Row = Callable[[Line], Call]


def real(text: str) -> str:
    with np.errstate(over="ignore"):
        word = number(np.float32(float(text)))
    special = {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}
    return special.get(word) or (f"{word}.0f" if word.lstrip("-").isdigit() else f"{word}f")


def spelled(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"{{{', '.join(map(spelled, value))}}}"
    return str(value).lower() if isinstance(value, bool) else str(value)


def shape(sizes: Sequence[int]) -> str:
    return f"TensorShape{spelled(sizes)}" if sizes else "TensorShape(Dimensionality::Scalar)"


def _pairs(words: str) -> list[tuple[str, str]]:
    """Each word is our name for an op, then `=` and Arm NN's where that differs."""
    return [(word.partition("=")[0], word.rpartition("=")[2]) for word in words.split()]


def _operations(layer: str, enum: str, words: str) -> dict[str, Row]:
    def row(name: str) -> Row:
        return lambda line: Call(layer, {"Operation": f"{enum}::{name}"})

    return {ours: row(theirs) for ours, theirs in _pairs(words)}


def _activation(function: str, **constants: object) -> Call:
    return Call("Activation", {"Function": f"ActivationFunction::{function}", **constants})


def _reduce(line: Line) -> Call:
    operation = f"ReduceOperation::{line.op.removeprefix('Reduce')}"
    members = {"ReduceOperation": operation, "vAxis": line.numbers("axes"), "KeepDims": line.flag("keepdims")}
    return Call("Reduce", members)


def _search(line: Line) -> Call:
    return Call("ArgMinMax", {"Function": f"ArgMinMaxFunction::{line.op[3:]}", "Axis": line.integers("axis")[0]})


def _fully_connected(line: Line) -> Call:
    members = {"TransposeWeightMatrix": line.flag("transB"), "BiasEnabled": line.has_bias}
    return Call("FullyConnected", {**members, "ConstantWeights": all(line.constant[1:])})


def _matmul(line: Line) -> Call:
    return Call("BatchMatMul", {"TransposeX": line.flag("transA"), "TransposeY": line.flag("transB")})


_UNPACKED = {
    "strides": "StrideY StrideX",
    "pads": "PadTop PadLeft PadBottom PadRight",
    "dilations": "DilationY DilationX",
    "kernel": "PoolHeight PoolWidth",
    "sizes": "TargetHeight TargetWidth",
    "block": "BlockSize",
}


def _image(line: Line, **others: object) -> dict[str, object]:
    members: dict[str, object] = {"DataLayout": f"DataLayout::{line.fields['layout']}"}
    for key in (key for key in _UNPACKED if key in line.fields):
        members |= zip(_UNPACKED[key].split(), line.numbers(key), strict=True)
    return members | others


def _conv_transpose(line: Line) -> Call:
    members = _image(line, BiasEnabled=line.has_bias)
    return Call("TransposeConvolution2d", members, parameters=(1, 2 if line.has_bias else None))


def _pool(line: Line) -> Call:
    members = _image(line, PoolType=f"PoolingAlgorithm::{line.op.removeprefix('Global').removesuffix('Pool')}")
    rules = {"PaddingMethod": "PaddingMethod::Exclude", "OutputShapeRounding": "OutputShapeRounding::Floor"}
    return Call("Pooling2d", members | rules)


def _instance_normalization(line: Line) -> Call:
    return Call(line.op, _image(line, Eps=line.real("epsilon")), parameters=(), uniform={"Gamma": 1, "Beta": 2})


def _local_response(line: Line) -> Call:
    reals = {"Alpha": line.real("alpha"), "Beta": line.real("beta"), "K": line.real("bias")}
    return Call("Normalization", _image(line, NormSize=line.numbers("size")[0], **reals))


def _resize(line: Line) -> Call:
    method, coordinates = (
        "Bilinear" if line.fields["mode"] == "linear" else "NearestNeighbor",
        line.fields["coordinates"],
    )
    corners = {"AlignCorners": coordinates == "align_corners", "HalfPixelCenters": coordinates == "half_pixel"}
    return Call("Resize", _image(line, Method=f"ResizeMethod::{method}", **corners))


def _concat(line: Line) -> Call:
    views = [shape(line.numbers(f"view{position}")) for position in range(len(line.constant))]
    create = f"CreateDescriptorForConcatenation(@Views.begin(), @Views.end(), {line.numbers('axis')[0]})"
    return Call(
        "Concat", statements=[f"const std::vector<TensorShape> @Views = {spelled(views)}", f"auto @ = {create}"]
    )


def _split(line: Line) -> Call:
    whole, (axis,) = line.numbers("whole"), line.numbers("axis")
    pieces = [[*whole[:axis], size, *whole[axis + 1 :]] for size in line.numbers("sizes")]
    statements = [f"ViewsDescriptor @({len(pieces)}, {len(pieces[0])})", f"@.SetAxis({axis})"]
    for view, (sizes, origin) in enumerate(zip(pieces, accumulate([0, *line.numbers("sizes")]), strict=False)):
        statements += [f"@.SetViewSize({view}, {index}, {size})" for index, size in enumerate(sizes)]
        statements.append(f"@.SetViewOriginCoord({view}, {axis}, {origin})")
    return Call("Splitter", statements=statements)


def _slice(line: Line) -> Call:
    members = {"Begin": line.integers("starts"), "End": line.integers("ends"), "Stride": line.integers("steps")}
    return Call("StridedSlice", {**members, "DataLayout": "DataLayout::NHWC"})


def _pad(line: Line) -> Call:
    amounts = list(zip(line.numbers("before"), line.numbers("after"), strict=True))
    return Call("Pad", {"PadList": amounts, "PadValue": line.real("value")})


_BINARY = "Add BiasAdd=Add Sub Mul Div Max=Maximum Min=Minimum Pow=Power SquaredDifference=SqDiff"

ROWS: Mapping[str, Row] = {
    **_operations("ElementwiseBinary", "BinaryOperation", _BINARY),
    **_operations("ElementwiseUnary", "UnaryOperation", "Abs Neg Exp Log Sqrt Rsqrt Sin Ceil Not=LogicalNot"),
    **_operations("Comparison", "ComparisonOperation", "Equal NotEqual Greater GreaterOrEqual Less LessOrEqual"),
    **_operations("LogicalBinary", "LogicalBinaryOperation", "And=LogicalAnd Or=LogicalOr"),
    **dict.fromkeys(("Floor", "Cast", "Quantize", "Dequantize", "Shape"), lambda line: Call(line.op)),
    **dict.fromkeys(("Sigmoid", "HardSwish"), lambda line: _activation(line.op)),
    **dict.fromkeys(("ReduceSum", "ReduceMax", "ReduceMin", "ReduceProd"), _reduce),
    **dict.fromkeys(("ArgMax", "ArgMin"), _search),
    **dict.fromkeys(("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"), _pool),
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth"), lambda line: Call(line.op, _image(line))),
    **dict.fromkeys(
        ("Softmax", "LogSoftmax", "Gather"), lambda line: Call(line.op, {"Axis": line.integers("axis")[0]})
    ),
    **dict.fromkeys(
        ("Identity", "Reshape", "Squeeze", "Unsqueeze"),
        lambda line: Call("Reshape", {"TargetShape": shape(line.numbers("to"))}),
    ),
    "PRelu": lambda line: Call("Prelu"),
    "GatherND": lambda line: Call("GatherNd"),
    "Softplus": lambda line: _activation("SoftReLu"),
    "Relu": lambda line: _activation("ReLu"),
    "Relu6": lambda line: _activation("BoundedReLu", A=6, B=0),
    "Tanh": lambda line: _activation("TanH", A=1, B=1),
    "Clip": lambda line: _activation("BoundedReLu", A=line.real("max"), B=line.real("min")),
    "LeakyRelu": lambda line: _activation("LeakyReLu", A=line.real("alpha")),
    "Elu": lambda line: _activation("Elu", A=line.real("alpha")),
    "ReduceMean": lambda line: Call("Mean", {"Axis": line.numbers("axes"), "KeepDims": line.flag("keepdims")}),
    "FullyConnected": _fully_connected,
    "MatMul": _matmul,
    "Gemm": lambda line: _fully_connected(line) if line.has_bias else _matmul(line),
    "Conv": lambda line: Call("Convolution2d", _image(line, BiasEnabled=line.has_bias)),
    "DepthwiseConv": lambda line: Call("DepthwiseConvolution2d", _image(line, BiasEnabled=line.has_bias)),
    "ConvTranspose": _conv_transpose,
    "BatchNormalization": lambda line: Call(line.op, _image(line, Eps=line.real("epsilon")), parameters=(3, 4, 2, 1)),
    "L2Normalization": lambda line: Call(line.op, _image(line, Eps=line.real("epsilon"))),
    "InstanceNormalization": _instance_normalization,
    "LRN": _local_response,
    "Resize": _resize,
    "Transpose": lambda line: Call("Transpose", {"DimMappings": f"PermutationVector{spelled(line.numbers('perm'))}"}),
    "Concat": _concat,
    "Tile": lambda line: Call("Tile", {"Multiples": line.numbers("repeats")}),
    "Slice": _slice,
    "Split": _split,
    "Pad": _pad,
}
