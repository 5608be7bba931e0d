"""A graph as a TFLite model, in the operators that TensorFlow's converter would choose, with nothing fused.

An op takes TFLite's own operator if there is one, and otherwise the plain ops to which it is lowered. NCHW, or a
Softmax along another axis than the last, gets a TRANSPOSE before and after. Padding that is neither SAME nor VALID
becomes a PAD before the window, or a STRIDED_SLICE after TRANSPOSE_CONV. A broadcast of more axes than the kernel takes
gets a BROADCAST_TO. A quantized Clip, and a quantized AveragePool after a PAD, are computed in float32.

QuantizeLinear and DequantizeLinear become QUANTIZE and DEQUANTIZE, with a CAST to or from the plain integers, if a
tensor can have their scale. An LSTM or a GRU is written step by step, because TFLite's own LSTM keeps its state from
one run to the next.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from nnconform.graph.errors import Defect
from nnconform.graph.formats.tflite import writer_images
from nnconform.graph.formats.tflite.emitter import Row, Writer, shaped
from nnconform.graph.formats.tflite.encoding import Operator, Tensor, serialize, type_code
from nnconform.graph.formats.tflite.limits import Inexpressible, check_quantization, check_sizes
from nnconform.graph.formats.tflite.opaque import STAND_IN, spliced
from nnconform.graph.formats.tflite.writer_native import NATIVE, NoSuchForm
from nnconform.graph.model import NARROW, Attrs, Graph, Node, Shape, TensorType, each_result
from nnconform.graph.ops import shapes
from nnconform.graph.ops.lowering.table import lowered
from nnconform.graph.ops.lowering.term import Machine
from nnconform.graph.ops.opaque import Carried, carried_in, form_needed
from nnconform.graph.ops.quantized import operand_quants
from nnconform.graph.ops.table import family
from nnconform.graph.validity import defects, infer, infer_or_guess

__all__ = ["INVALID", "PLAIN", "REDUCTIONS", "ROWS", "Inexpressible", "to_tflite"]

INVALID = "nnconform: invalid on purpose"
"""The description of a model that a runtime ought to refuse."""

_ON_PLAIN_BYTES = {*family("layout"), *family("indexing"), *family("shape arithmetic"), *family("quantization"), "Cast"}
_OF_ONE_QUANTIZED_STEP = {*family("layout"), *family("convolution"), *family("pooling"), "MatMul"}
"""A quantized op is written only if it is lowered to these, as any other would round what lies in between."""


def _as(code: str) -> Row:
    """The attributes, if there are any, become constant operands."""
    return lambda out, *inputs, **attrs: out.emit(code, *inputs, *map(out.indices, attrs.values()))


def _reduce(code: str, out: Writer, x: Tensor, axes: Shape, keepdims: bool) -> Tensor:
    if axes and not x.type.rank:
        raise Inexpressible("TFLite reduces a scalar along any axis, so this reduction is valid there")
    return out.emit(code, x, out.indices(axes), keepDims=keepdims)


def _reduce_on_the_way(code: str, out: Writer, x: Tensor, axes: Sequence[int]) -> Tensor:
    kept = [1 if index in axes or index - x.type.rank in axes else size for index, size in enumerate(x.type.shape)]
    return out.emit(code, x, out.indices(axes), gives=shaped(x.type, kept), keepDims=True)


def _search(code: str, out: Writer, x: Tensor, axis: int, keepdims: bool) -> Tensor:
    kept = [size for index, size in enumerate(x.type.shape) if axis not in (index, index - x.type.rank)]
    found = out.emit(code, x, out.indices(axis), gives=shaped(out.result, kept), outputType=type_code("int64"))
    return out.expanded(found, axis) if keepdims else found


def _fully_connected(out: Writer, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    # Without `keepNumDims` the input is cut into rows of any length that the weights ask for.
    return out.emit("FULLY_CONNECTED", x, weights, bias, keepNumDims=x.type.shape[1] != weights.type.shape[1])


def _matmul(out: Writer, a: Tensor, b: Tensor) -> Tensor:
    added = [axis for axis, operand in ((-2, a), (-1, b)) if operand.type.rank == 1]
    if not added:
        return out.emit("BATCH_MATMUL", a, b)
    a, b = (out.expanded(a, 0) if -2 in added else a), (out.expanded(b, 1) if -1 in added else b)
    shape = (*max(a.type.shape[:-2], b.type.shape[:-2], key=len), a.type.shape[-2], b.type.shape[-1])
    product = out.emit("BATCH_MATMUL", a, b, gives=shaped(out.result, shape))
    return _squeeze(out, product, [len(shape) + axis for axis in added])


def _gemm(
    out: Writer, a: Tensor, b: Tensor, *addend: Tensor, alpha: float, beta: float, transA: bool, transB: bool
) -> Tensor:
    def scaled(x: Tensor, factor: float) -> Tensor:
        return x if factor == 1 else out.elementwise("MUL", x, out.number(factor))

    gives = shaped(out.result, (a.type.shape[transA], b.type.shape[not transB]))
    product = scaled(out.emit("BATCH_MATMUL", a, b, gives=gives, adjX=transA, adjY=transB), alpha)
    return out.emit("ADD", product, scaled(addend[0], beta)) if addend else product


def _along_last(code: str, options: Mapping[str, float], out: Writer, x: Tensor, axis: int) -> Tensor:
    perm = list(range(x.type.rank))
    axis = shapes.resolve_axis(axis, len(perm))
    perm[axis], perm[-1] = perm[-1], perm[axis]
    moved = x if perm == sorted(perm) else out.transposed(x, perm)
    result = out.emit(code, moved, gives=shaped(out.result, moved.type.shape), **options)
    return result if moved is x else out.transposed(result, perm)


def _layer_normalization(out: Writer, x: Tensor, scale: Tensor, bias: Tensor, axis: int, epsilon: float) -> Tensor:
    step, axes = out.elementwise, range(shapes.resolve_axis(axis, x.type.rank), x.type.rank)
    centred = step("SUB", x, _reduce_on_the_way("MEAN", out, x, axes))
    variance = _reduce_on_the_way("MEAN", out, step("MUL", centred, centred), axes)
    normalized = step("MUL", centred, step("RSQRT", step("ADD", variance, out.number(epsilon))))
    return step("ADD", step("MUL", normalized, scale), bias)


def _l2_normalization(out: Writer, x: Tensor, axes: Shape, epsilon: float) -> Tensor:
    # The kernel has its axis and its epsilon built in.
    if axes in ((-1,), (x.type.rank - 1,)) and 0 < x.type.rank <= 4 and np.float32(epsilon) == np.float32(1e-12):
        return out.emit("L2_NORMALIZATION", x)
    step = out.elementwise
    squares = _reduce_on_the_way("SUM", out, step("SQUARE", x), axes)
    return step("MUL", x, step("RSQRT", step("MAXIMUM", squares, out.number(epsilon))))


def _clip(out: Writer, x: Tensor, min: float, max: float) -> Tensor:
    return out.in_floats(x, lambda x: out.emit("MAXIMUM", out.emit("MINIMUM", x, out.number(max)), out.number(min)))


def _elu(out: Writer, x: Tensor, alpha: float) -> Tensor:
    plain = out.emit("ELU", x)
    if alpha == 1:
        return plain
    negative = out.emit("LESS", x, out.number(0), gives=TensorType("bool", x.type.shape))
    return out.emit("SELECT_V2", negative, out.emit("MUL", plain, out.number(alpha)), x)


def _squeeze(out: Writer, x: Tensor, axes: Sequence[int]) -> Tensor:
    return out.emit("SQUEEZE", x, squeezeDims=np.array(axes, "<i4"))


def _identity(out: Writer, x: Tensor) -> Tensor:
    return _squeeze(out, out.expanded(x, 0), [0]) if x.open_axes else out.emit("RESHAPE", x, out.indices(x.type.shape))


def _unsqueeze(out: Writer, x: Tensor, axes: Shape) -> Tensor:
    rank = x.type.rank + len(axes)
    for axis in sorted(shapes.resolve_axis(axis, rank) for axis in axes) if axes[1:] else axes:
        x = out.expanded(x, axis)
    return x


def _slice(out: Writer, x: Tensor, starts: Shape, ends: Shape, steps: Shape) -> Tensor:
    return out.emit("STRIDED_SLICE", x, *map(out.indices, (starts, ends, steps)))


def _split(out: Writer, x: Tensor, axis: int, sizes: Shape) -> list[Tensor]:
    pieces = [shaped(x.type, shape) for shape in shapes.pieces(x.type.shape, axis, sizes)]
    return out.emit_several("SPLIT_V", (x, out.indices(sizes), out.indices(axis)), pieces, numSplits=len(sizes))


def _pad(out: Writer, x: Tensor, before: Shape, after: Shape, value: float) -> Tensor:
    amounts = out.indices(np.transpose([before, after]))
    return out.emit("PADV2", x, amounts, out.number(value)) if value else out.emit("PAD", x, amounts)


def _erf(out: Writer, x: Tensor) -> Tensor:
    raise Inexpressible("TFLite has no operator for Erf")


def _softplus(out: Writer, x: Tensor) -> Tensor:
    """The converter's log(exp(x) + 1) would overflow where the result does not."""
    small = out.emit("EXP", out.emit("NEG", out.emit("ABS", x)))
    return out.emit("ADD", out.emit("RELU", x), out.emit("LOG", out.emit("ADD", small, out.number(1))))


def _atan(out: Writer, x: Tensor) -> Tensor:
    """ATAN2 does not broadcast."""
    ones = out.emit("ADD", out.emit("ZEROS_LIKE", x), out.number(1)) if x.open_axes else None
    return out.emit("ATAN2", x, ones or out.number(np.ones(x.type.shape)))


def _scatter_nd(out: Writer, data: Tensor, indices: Tensor, updates: Tensor, reduction: str = "none") -> Tensor:
    """SCATTER_ND adds the updates to zeros."""
    is_sum = reduction == "add" and data.type.dtype not in NARROW
    if not (is_sum or reduction == "none") or any(x.open_axes for x in (data, indices, updates)):
        raise Inexpressible("TFLite has no operator for this form of ScatterND")
    if indices.type.rank == 1:
        indices, updates = out.expanded(indices, 0), out.expanded(updates, 0)
    places = out.cast(indices, "int32")

    def scattered(x: Tensor) -> Tensor:
        return out.emit("SCATTER_ND", places, x, out.indices(data.type.shape), gives=shaped(x.type, data.type.shape))

    if is_sum:
        return out.emit("ADD", data, scattered(updates))
    is_written = scattered(out.constant(np.ones(updates.type.shape), TensorType("bool", ())))
    return out.emit("SELECT_V2", is_written, scattered(updates), data)


def _top_k(out: Writer, x: Tensor, k: int, axis: int, smallest: bool = False) -> list[Tensor]:
    perm = list(range(x.type.rank))
    axis = shapes.resolve_axis(axis, len(perm))
    perm[axis], perm[-1] = perm[-1], perm[axis]

    def swapped(y: Tensor) -> Tensor:
        return y if perm == sorted(perm) else out.transposed(y, perm)

    def signed(y: Tensor) -> Tensor:
        return out.elementwise("NEG", y) if smallest else y

    rows = signed(swapped(x))
    shape = (*rows.type.shape[:-1], k)
    values, indices = out.emit_several(
        "TOPK_V2", (rows, out.indices(k)), [shaped(x.type, shape), TensorType("int32", shape)]
    )
    return [swapped(signed(values)), out.cast(swapped(indices), "int64")]


_SAME_NAME = """Add Sub Mul Div Pow PRelu Equal Greater Less Relu Relu6 Tanh Abs Neg Sign Exp Log Sqrt Rsqrt Sin Cos
    Floor Ceil Round"""
PLAIN = {
    **{op: op.upper() for op in _SAME_NAME.split()},
    "Max": "MAXIMUM", "Min": "MINIMUM", "SquaredDifference": "SQUARED_DIFFERENCE", "FloorDiv": "FLOOR_DIV",
    "Mod": "FLOOR_MOD", "NotEqual": "NOT_EQUAL", "GreaterOrEqual": "GREATER_EQUAL", "LessOrEqual": "LESS_EQUAL",
    "And": "LOGICAL_AND", "Or": "LOGICAL_OR", "Not": "LOGICAL_NOT", "Where": "SELECT_V2", "Sigmoid": "LOGISTIC",
    "HardSwish": "HARD_SWISH",
}  # fmt: skip
"""Each of these ops is one operator with no options. The importer inverts this table and `REDUCTIONS`."""
REDUCTIONS = {
    **{f"Reduce{op}": op.upper() for op in ("Sum", "Mean")},
    **{f"Reduce{op}": f"REDUCE_{op.upper()}" for op in ("Max", "Min", "Prod", "All", "Any")},
}

ROWS: Mapping[str, Callable[..., Tensor | list[Tensor]]] = {
    **writer_images.ROWS,
    **{op: _as(code) for op, code in PLAIN.items()},
    **{op: _as(op.upper()) for op in ("Gelu", "Dequantize", "Reshape", "Transpose", "Tile")},
    **{op: partial(_reduce, code) for op, code in REDUCTIONS.items()},
    **{f"Arg{op}": partial(_search, f"ARG_{op.upper()}") for op in ("Max", "Min")},
    "Xor": _as("NOT_EQUAL"),
    "BiasAdd": _as("ADD"),
    "Expand": _as("BROADCAST_TO"),
    "FullyConnected": _fully_connected,
    "MatMul": _matmul,
    "Gemm": _gemm,
    "Softmax": partial(_along_last, "SOFTMAX", {"beta": 1.0}),
    "LogSoftmax": partial(_along_last, "LOG_SOFTMAX", {}),
    "LayerNormalization": _layer_normalization,
    "L2Normalization": _l2_normalization,
    "Clip": _clip,
    "LeakyRelu": lambda out, x, alpha: out.emit("LEAKY_RELU", x, alpha=float(alpha)),
    "Elu": _elu,
    "Erf": _erf,
    "Softplus": _softplus,
    "Atan": _atan,
    "ScatterND": _scatter_nd,
    "IsInf": lambda out, x: out.emit("EQUAL", out.elementwise("ABS", x), out.constant(np.inf, x.type)),
    "IsNaN": lambda out, x: out.emit("NOT_EQUAL", x, x),
    "TopK": _top_k,
    "CumSum": lambda out, x, axis, **ways: out.emit("CUMSUM", x, out.indices(axis), **ways),
    "Shape": lambda out, x: out.emit("SHAPE", x, outType=type_code("int64")),
    "Reciprocal": lambda out, x: out.emit("DIV", out.number(1), x),
    "Cast": Writer.cast,
    "Quantize": lambda out, x, to: out.emit("QUANTIZE", x),
    "Identity": _identity,
    "Concat": lambda out, *parts, axis: out.emit("CONCATENATION", *parts, axis=axis),
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
    "Slice": _slice,
    "Split": _split,
    "Pad": _pad,
    "Gather": lambda out, x, indices, axis: out.emit("GATHER", x, indices, axis=axis),
}


class _TFLite(Machine):
    """Writes one node, by its row or else as the plain ops to which it is lowered."""

    def __init__(self, out: Writer) -> None:
        self._out, self._quant = out, out.result.quant

    def write(self, op: str, operands: Sequence[Tensor], attrs: Attrs) -> Tensor | list[Tensor]:
        if any(operand.type.dtype in NARROW for operand in operands) and op not in _ON_PLAIN_BYTES:
            raise Inexpressible("to TFLite's arithmetic, 8-bit and 16-bit integers are quantized values")
        if native := NATIVE.get(op):
            with suppress(NoSuchForm):
                return native(self._out, *operands, **attrs)
        return lowered(self, op, operands, attrs) or ROWS[op](self._out, *operands, **attrs)

    def run(self, op: str, operands: Sequence[Tensor], attrs: Attrs) -> Tensor | list[Tensor]:
        if self._quant and op not in _OF_ONE_QUANTIZED_STEP:
            raise Inexpressible("TFLite has no quantized operator for this form of the op")
        # A bias has a scale in the file, but none in our own types.
        types = [replace(x.type, quant=None) if x.type.dtype == "int32" else x.type for x in operands]
        self._out.result, *_ = infer(op, types, attrs, self._quant)
        return self.write(op, operands, attrs)

    def shape(self, tensor: Tensor) -> Shape:
        return tensor.type.shape

    def dtype(self, tensor: Tensor) -> str:
        return tensor.type.dtype

    def constant(self, value: Any, dtype: str) -> Tensor:
        return self._out.constant(value, TensorType(dtype, ()))


@lru_cache(maxsize=4)  # The targets share one export.
def to_tflite(graph: Graph) -> bytes:
    """The model's inputs are in the order of their names. Raises `Inexpressible`."""
    check_sizes(graph)
    if form_needed(graph.nodes) == "onnx":
        raise Inexpressible("TFLite cannot hold an operator of ONNX")
    tensors = {
        name: Tensor(name, type_, graph.constants.get(name), open_axes=int(name in graph.dynamic))
        for name, type_ in graph.operands.items()
    }
    operators: list[Operator] = []
    carried: dict[int, Carried] = {}
    invalid = {node.output for node, _ in defects(graph)}
    for node in graph.nodes:
        if one := carried_in(node.attrs):
            tensors |= {name: Tensor(name, type_) for name, type_ in node.results.items()}
            carried[len(operators)] = one
            operators.append(
                Operator(STAND_IN, [tensors[n] for n in node.inputs], [tensors[n] for n in node.outputs], {})
            )
            continue
        check_quantization(graph, node)
        operands, type_ = _operands(graph, node, tensors), node.type
        try:
            if node.output in invalid:  # A wrong declared shape must not spread to the intermediate tensors.
                type_, *_ = infer_or_guess(node.op, [graph.types[n] for n in node.inputs], node.attrs, type_.quant)
            given = _TFLite(Writer(operators, node.output, type_)).write(node.op, operands, node.attrs)
        except Defect as defect:
            raise Inexpressible(f"TFLite cannot hold this {'invalid ' * (node.output in invalid)}{node.op}") from defect
        for result, (name, declared) in zip(each_result(given), node.results.items(), strict=True):
            result.name, result.type, result.open_axes = name, declared, min(result.open_axes, declared.rank)
            tensors[name] = result
    inputs, outputs = ([tensors[name] for name in names] for names in (sorted(graph.inputs), graph.outputs))
    file = serialize(operators, inputs, outputs, INVALID if invalid else "nnconform")
    return spliced(file, carried) if carried else file


def _operands(graph: Graph, node: Node, tensors: Mapping[str, Tensor]) -> list[Tensor]:
    """In TFLite a quantized bias carries its own scales."""
    operands = [tensors[name] for name in node.inputs]
    if node.type.quant and (quant := operand_quants(graph, node)[-1]) != (bias := operands[-1]).type.quant:
        if bias.value is not None:
            bias = operands[-1] = replace(bias, name=f"{node.output}/bias")
        elif bias.name not in graph.inputs or Counter(n for other in graph.nodes for n in other.inputs)[bias.name] > 1:
            raise Inexpressible("a quantized bias cannot also be a plain int32 in TFLite")
        bias.type = replace(bias.type, quant=quant)
    return operands
