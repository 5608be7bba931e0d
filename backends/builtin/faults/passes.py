"""Wrong passes."""

from dataclasses import replace
from functools import partial

from nnconform.backends.builtin import passes
from nnconform.backends.builtin.network import BROADCASTING, REDUCTIONS, Layer, Network, rewritten


def _add_bias_in_device_order(network: Network, layer: Layer) -> None:
    data, bias = passes.split_bias(network, layer)
    if bias is None:
        return
    if any(earlier.output == data and earlier.op == "FullyConnected" for earlier in network.layers):
        # This shape is in the device's axis order. The launch reverses the axes again, which makes it wrong.
        bias = passes.reshaped(network, bias, (network.types[bias].size, 1))
    network.layers.append(Layer("Add", (data, bias), layer.output))


def _pad_on_the_right(network: Network, layer: Layer) -> None:
    rank = network.types[layer.output].rank
    shapes = [operand.shape + (1,) * (rank - operand.rank) for operand in network.operands(layer)]
    inputs = map(partial(passes.reshaped, network), layer.inputs, shapes)
    network.layers.append(replace(layer, inputs=tuple(inputs)))


def _reduce_first_axis(network: Network, layer: Layer) -> None:
    passes.append_chain(network, layer, passes.reduced_axes(network, layer)[:1])


def _reduce_as_if_sorted(network: Network, layer: Layer) -> None:
    axes = passes.reduced_axes(network, layer)
    if not layer.attrs["keepdims"]:
        axes = [axis - step for step, axis in enumerate(axes)]
    passes.append_chain(network, layer, axes)


lay_out_biases_in_device_order = partial(rewritten, ops=passes.BIAS_POSITION, rewrite=_add_bias_in_device_order)
equalise_on_the_right = partial(rewritten, ops=BROADCASTING, rewrite=_pad_on_the_right)
reduce_first_axis = partial(rewritten, ops=REDUCTIONS, rewrite=_reduce_first_axis)
chain_as_if_sorted = partial(rewritten, ops=REDUCTIONS, rewrite=_reduce_as_if_sorted)


def equalise_all_but(forgotten: frozenset[str]) -> passes.Pass:
    return partial(rewritten, ops=BROADCASTING - forgotten, rewrite=passes.widen_operands)


def fuse_without_counting(network: Network) -> Network:
    return passes.fused(network, lambda name: True)
