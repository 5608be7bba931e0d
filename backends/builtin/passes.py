"""The optimizer. Each pass returns a new network that computes the same outputs."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from nnconform.backends.builtin import inference
from nnconform.backends.builtin.network import (
    ACTIVATIONS,
    BROADCASTING,
    CONVOLUTIONS,
    REDUCTIONS,
    Layer,
    Network,
    rewritten,
)
from nnconform.graph.model import Shape, TensorType

Pass = Callable[[Network], Network]

BIAS_POSITION = {"BiasAdd": 1, "FullyConnected": 2}
TAKES_ACTIVATION = frozenset({"Add", "Sub", "Mul", "Div", "FullyConnected", "BatchNormalization", *CONVOLUTIONS})


def reshaped(network: Network, name: str, shape: Shape) -> str:
    """A tensor with the same elements in that shape. The original stays, as it may have other readers."""
    if network.types[name].shape == shape:
        return name
    view = network.new_tensor(name, TensorType(network.types[name].dtype, shape))
    if name in network.constants:
        network.constants[view] = network.constants[name].reshape(shape)
    elif name in network.bindings:
        network.bindings[view] = network.bindings[name]
    else:
        network.layers.append(Layer("Reshape", (name,), view, {"shape": shape}))
    return view


def lay_out_biases(network: Network) -> Network:
    """Turn each bias that no kernel takes into an `Add` along the graph's last axis, which is the device's first."""
    return rewritten(network, BIAS_POSITION, add_bias)


def add_bias(network: Network, layer: Layer) -> None:
    data, bias = split_bias(network, layer)
    if bias is not None:
        # FullyConnected gives [batch, units], so its bias is [1, units] here and (units, 1) on the device.
        shape = inference.widened(network.types[bias].shape, network.types[data].rank)
        network.layers.append(Layer("Add", (data, reshaped(network, bias, shape)), layer.output))


def split_bias(network: Network, layer: Layer) -> tuple[str, str | None]:
    """Append what the layer does before its bias. Returns that result, and the bias if there is one."""
    position = BIAS_POSITION[layer.op]
    if len(layer.inputs) == position:
        network.layers.append(layer)
        return layer.output, None
    data = layer.inputs[0]
    if layer.op != "BiasAdd":
        data = network.new_tensor(layer.output, network.types[layer.output])
        network.layers.append(replace(layer, inputs=layer.inputs[:position], output=data))
    return data, layer.inputs[position]


def equalise_ranks(network: Network) -> Network:
    """Give all operands of a broadcasting layer the rank of its result."""
    return rewritten(network, BROADCASTING, widen_operands)


def widen_operands(network: Network, layer: Layer) -> None:
    rank = network.types[layer.output].rank
    inputs = [reshaped(network, name, inference.widened(network.types[name].shape, rank)) for name in layer.inputs]
    network.layers.append(replace(layer, inputs=tuple(inputs)))


def widen_matmuls(network: Network) -> Network:
    """Leave every MatMul with matrices, or batches of them, of one rank."""
    return rewritten(network, {"MatMul"}, multiply_matrices)


def multiply_matrices(network: Network, layer: Layer) -> None:
    shapes = inference.as_matrices(*(operand.shape for operand in network.operands(layer)))
    inputs = tuple(reshaped(network, name, shape) for name, shape in zip(layer.inputs, shapes, strict=True))
    result, shape = network.types[layer.output], inference.matmul(shapes, layer.attrs)
    if shape == result.shape:
        network.layers.append(replace(layer, inputs=inputs))
    else:  # The axis that made a vector a matrix is not part of the result.
        product = network.new_tensor(layer.output, replace(result, shape=shape))
        network.layers.append(replace(layer, inputs=inputs, output=product))
        network.layers.append(Layer("Reshape", (product,), layer.output, {"shape": result.shape}))


def chain_reduces(network: Network) -> Network:
    """Leave every reduction with exactly one axis."""
    return rewritten(network, REDUCTIONS, reduce_axis_by_axis)


def reduce_axis_by_axis(network: Network, layer: Layer) -> None:
    axes = reduced_axes(network, layer)
    if not layer.attrs["keepdims"]:
        # An axis moves down by one for each axis to its left that an earlier step has removed.
        axes = [axis - sum(gone < axis for gone in axes[:step]) for step, axis in enumerate(axes)]
    append_chain(network, layer, axes)


def reduced_axes(network: Network, layer: Layer) -> list[int]:
    rank = network.types[layer.inputs[0]].rank
    return [inference.axis_index(axis, rank) for axis in layer.attrs["axes"]]


def append_chain(network: Network, layer: Layer, axes: Sequence[int]) -> None:
    """Append one reduction for each axis, numbered as in the result of the step before."""
    (source,) = layer.inputs
    if not axes:
        network.layers.append(Layer("Reshape", (source,), layer.output, {"shape": network.types[source].shape}))
    for count, axis in enumerate(axes, 1):
        step = Layer(layer.op, (source,), layer.output, {**layer.attrs, "axes": (axis,)})
        type_ = inference.result_type(inference.reduce, step, [network.types[source]])
        if count < len(axes):
            step = replace(step, output=network.new_tensor(layer.output, type_))
        source = step.output
        network.types[source] = type_
        network.layers.append(step)


def fuse_activations(network: Network) -> Network:
    """Move an activation into the layer before it, unless something else needs that layer's own result."""
    readers = Counter(name for layer in network.layers for name in layer.inputs) + Counter(network.outputs)
    return fused(network, lambda name: readers[name] == 1)


def fused(network: Network, may_vanish: Callable[[str], bool]) -> Network:
    layers: dict[str, Layer] = {}
    for layer in network.layers:
        producer = layers.get(layer.inputs[0]) if layer.op in ACTIVATIONS else None
        has_room = producer and producer.op in TAKES_ACTIVATION and not producer.activation
        if producer and has_room and may_vanish(producer.output):
            del layers[producer.output]
            layer = replace(producer, output=layer.output, activation=layer.op)
        layers[layer.output] = layer
    return replace(network, layers=list(layers.values()))


PASSES: Mapping[str, Pass] = {
    "lay-out-biases": lay_out_biases,  # Before fusion, so that an activation comes after the bias.
    "equalise-ranks": equalise_ranks,
    "widen-matmuls": widen_matmuls,
    "chain-reduces": chain_reduces,
    "fuse-activations": fuse_activations,
}
