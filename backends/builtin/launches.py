"""Turning a layer into kernel launches, whose arguments are the structs of arguments.h.

Like Compute Library's, the kernels take only operands of equal rank and one axis to reduce.
"""

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from nnconform.backends.builtin.images import DEPTHWISE_LAYOUT
from nnconform.backends.builtin.inference import axis_index
from nnconform.backends.builtin.network import ACTIVATIONS, BROADCASTING, CONVOLUTIONS, REDUCTIONS, UNARY, Layer
from nnconform.graph.model import Shape, TensorType

MAX_RANK = 6
MAX_TENSORS = 6
WALK_TENSORS = 4
MAX_ELEMENTS = 1 << 30
"""The limit leaves room in an int32, with which kernels index and in which they round their counts up."""

_KERNEL_OF = {"BiasAdd": "Add", "Reshape": "Copy", "Transpose": "Copy", "Concat": "Copy"}
_ACTIVATION_CODES = {name: code for code, name in enumerate([None, *ACTIVATIONS])}


class Launch(NamedTuple):
    kernel: str
    tensors: tuple[str, ...]
    """The result, then the operands."""
    arguments: bytes
    elements: int
    """The number of elements that the launch writes."""


Plan = Callable[[Layer, Sequence[TensorType], TensorType], list[Launch]]


def kernel_name(layer: Layer, operands: Sequence[TensorType]) -> str:
    return f"{_KERNEL_OF.get(layer.op, layer.op)}_{operands[-1].dtype}"


def strides(shape: Shape) -> list[int]:
    """Row-major steps in elements. An axis of size 1 has step 0, which is all that broadcasting takes."""
    return [0 if size == 1 else math.prod(shape[axis + 1 :]) for axis, size in enumerate(shape)]


def device_axes(shape: Shape, steps: Sequence[Sequence[int]]) -> list[tuple[int, ...]]:
    """Each axis as (size, each tensor's step), in the device's order, which is the reverse of the graph's.

    Neighbouring axes that are contiguous in every tensor are merged, so that rows are as long as possible.
    """
    axes: list[tuple[int, ...]] = []
    for size, *outer in reversed(list(zip(shape, *steps, strict=True))):
        if size == 1:
            continue
        if axes and outer == [step * axes[-1][0] for step in axes[-1][1:]]:
            axes[-1] = (size * axes[-1][0], *axes[-1][1:])
        else:
            axes.append((size, *outer))
    return axes or [(1, *[0] * len(steps))]


def walk(
    layer: Layer, operands: Sequence[TensorType], shape: Shape, steps: Sequence[Sequence[int]], start: int = 0
) -> Launch:
    """Visit each position of `shape`. `steps` has the result's strides, then each operand's."""
    axes, count = device_axes(shape, steps), math.prod(shape)
    fields = [count, len(axes), start, _ACTIVATION_CODES[layer.activation]]
    for axis in axes:
        fields += [*axis, *[0] * (WALK_TENSORS - len(steps))]
    arguments = _ints(*fields) + bytes(4 * (1 + WALK_TENSORS) * (MAX_RANK - len(axes)))
    return Launch(kernel_name(layer, operands), (layer.output, *layer.inputs), arguments, count)


def elementwise(layer: Layer, operands: Sequence[TensorType], result: TensorType) -> list[Launch]:
    if any(operand.rank != result.rank for operand in operands):
        raise ValueError("the kernel takes only operands of equal rank")
    return [walk(layer, operands, result.shape, [strides(type_.shape) for type_ in (result, *operands)])]


def reshape(layer: Layer, operands: Sequence[TensorType], result: TensorType) -> list[Launch]:
    return [walk(layer, operands, (result.size,), [[1], [1]])]


def transpose(layer: Layer, operands: Sequence[TensorType], result: TensorType) -> list[Launch]:
    source = strides(operands[0].shape)
    steps = [strides(result.shape), [source[axis] for axis in layer.attrs["perm"]]]
    return [walk(layer, operands, result.shape, steps)]


def concat(layer: Layer, operands: Sequence[TensorType], result: TensorType) -> list[Launch]:
    axis = axis_index(layer.attrs["axis"], result.rank)
    launches, start = [], 0
    for name, part in zip(layer.inputs, operands, strict=True):
        copy = Layer(layer.op, (name,), layer.output)
        launches.append(walk(copy, [part], part.shape, [strides(result.shape), strides(part.shape)], start))
        start += math.prod(part.shape[axis:])
    return launches


def reduce(layer: Layer, operands: Sequence[TensorType], result: TensorType) -> list[Launch]:
    if len(layer.attrs["axes"]) != 1:
        raise ValueError("the kernel reduces exactly one axis")
    shape = operands[0].shape
    axis = axis_index(layer.attrs["axes"][0], len(shape))
    arguments = _ints(math.prod(shape[axis + 1 :]), shape[axis], math.prod(shape[:axis]))
    return [Launch(kernel_name(layer, operands), (layer.output, *layer.inputs), arguments, result.size)]


def fully_connected(layer: Layer, operands: Sequence[TensorType], result: TensorType) -> list[Launch]:
    if len(operands) != 2:
        raise ValueError("the kernel takes no bias")
    (batch, length), (units, _) = (operand.shape for operand in operands)
    arguments = _ints(length, units, batch, _ACTIVATION_CODES[layer.activation])
    return [Launch(kernel_name(layer, operands), (layer.output, *layer.inputs), arguments, result.size)]


def matmul(layer: Layer, operands: Sequence[TensorType], result: TensorType) -> list[Launch]:
    if not operands[0].rank == operands[1].rank == result.rank:
        raise ValueError("the kernel takes only matrices of equal rank")
    *left_batch, row, left_step = strides(operands[0].shape)
    *right_batch, right_step, column = strides(operands[1].shape)
    steps = [strides(result.shape), [*left_batch, row, 0], [*right_batch, 0, column]]
    launch = walk(layer, operands, result.shape, steps)
    return [launch._replace(arguments=_ints(operands[0].shape[-1], left_step, right_step) + launch.arguments)]


def convolution(layer: Layer, operands: Sequence[TensorType], result: TensorType) -> list[Launch]:
    attrs, layout = layer.attrs, layer.attrs["layout"]
    image, weights, *biases = operands
    if max(*attrs["strides"], *attrs["dilations"], max(image.shape) + sum(attrs["pads"])) > MAX_ELEMENTS:
        raise NotImplementedError("a window reaches further than the kernels can index")
    fields = [*_image(result, layout), *_image(image, layout)]
    fields += _image(weights, DEPTHWISE_LAYOUT if layer.op == "DepthwiseConv" else layout)
    for axis in (1, 0):
        fields += [attrs[key][axis] for key in ("strides", "dilations", "pads")]
    arguments = _ints(*fields, len(biases), _ACTIVATION_CODES[layer.activation])
    # OpenCL wants every argument set, so the weights stand in for a bias that is never read.
    tensors = (layer.output, *layer.inputs[:2], layer.inputs[-1])
    return [Launch(kernel_name(layer, operands), tensors, arguments, result.size)]


def batch_normalization(layer: Layer, operands: Sequence[TensorType], result: TensorType) -> list[Launch]:
    channels, *inner = result.shape[layer.attrs["layout"].index("C") :]
    arguments = _ints(result.size, math.prod(inner), channels, _ACTIVATION_CODES[layer.activation])
    arguments += struct.pack("<f", layer.attrs["epsilon"])
    return [Launch(kernel_name(layer, operands), (layer.output, *layer.inputs), arguments, result.size)]


def _image(type_: TensorType, layout: str) -> list[int]:
    return [values[layout.index(axis)] for values in (type_.shape, strides(type_.shape)) for axis in "CWHN"]


def _ints(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)


PLANS: Mapping[str, Plan] = {
    **dict.fromkeys(UNARY | BROADCASTING | {"BiasAdd"}, elementwise),
    **dict.fromkeys(REDUCTIONS, reduce),
    **dict.fromkeys(CONVOLUTIONS, convolution),
    "BatchNormalization": batch_normalization,
    "FullyConnected": fully_connected,
    "MatMul": matmul,
    "Reshape": reshape,
    "Transpose": transpose,
    "Concat": concat,
}
