"""Compiling a graph into a function, by checking, inferring shapes, optimizing, planning and allocating.

A new op needs a shape rule in `inference.RULES`, a plan in `launches.PLANS`, and a kernel named `OP_TYPE` in
`neon/kernels.c` and `opencl/kernels.cl`. For an elementwise op or a reduction, its name in a family in `network.py`
supplies the first two. Unless it takes only float32, `support.py` must list its types. `passes.BIAS_POSITION` lists the
ops whose bias becomes an `Add`, and `passes.TAKES_ACTIVATION` those with a fused activation.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from nnconform.backends.builtin import inference, launches, passes, support
from nnconform.backends.builtin.device import Device
from nnconform.backends.builtin.network import Layer, LayerError, Network
from nnconform.graph.model import Array, Graph, Tensors, TensorType

POISON = 0xCD
"""This byte fills each new buffer, so that an element that no kernel writes is wrong in the same way every time."""


@dataclass(frozen=True)
class Runtime:
    """The parts of the runtime that do not depend on the device."""

    checks: Mapping[str, support.Check]
    rules: Mapping[str, inference.Rule]
    reconcile: Callable[[TensorType, TensorType], TensorType]
    passes: Mapping[str, passes.Pass]
    plans: Mapping[str, launches.Plan]
    bind: Callable[[Network, Tensors], Tensors]


def bind(network: Network, inputs: Tensors) -> Tensors:
    """What to write before a run: each input, in every shape that the passes asked for."""
    return {name: inputs[source].reshape(network.types[name].shape) for name, source in network.bindings.items()}


STANDARD = Runtime(support.CHECKS, inference.RULES, inference.reconcile, passes.PASSES, launches.PLANS, bind)


def load(runtime: Runtime, device: Device, graph: Graph) -> Network:
    """The graph with every result's type inferred, if it is valid and the device supports it."""
    support.require_known(graph)
    bindings = {name: name for name in graph.inputs}
    network = Network(dict(graph.operands), dict(graph.constants), bindings, [], graph.outputs)
    for node in graph.nodes:
        layer = Layer(node.op, node.inputs, node.output, node.attrs)
        operands = network.operands(layer)
        try:
            for check in runtime.checks.values():
                check(layer, operands)
            support.require_kernel(device, layer, operands)
            result = inference.result_type(runtime.rules[layer.op], layer, operands)
            if graph.declares_shapes:
                result = runtime.reconcile(node.type, result)
        except ValueError as error:
            raise LayerError(layer, operands, error) from error
        network.types[layer.output] = result
        network.layers.append(layer)
    for type_ in network.types.values():
        support.require_room(device, type_)
    return network


def plan(runtime: Runtime, network: Network) -> list[launches.Launch]:
    planned = []
    for layer in network.layers:
        operands = network.operands(layer)
        try:
            planned += runtime.plans[layer.op](layer, operands, network.types[layer.output])
        except ValueError as error:
            raise LayerError(layer, operands, error) from error
    return [launch for launch in planned if launch.elements]


def compile_graph(runtime: Runtime, device: Device, graph: Graph) -> Callable[[Tensors], list[Array]]:
    network = load(runtime, device, graph)
    for optimize in runtime.passes.values():
        network = optimize(network)
    planned = plan(runtime, network)
    used = dict.fromkeys([*(name for launch in planned for name in launch.tensors), *network.outputs])
    buffers = {name: device.allocate(_initial_contents(network, name)) for name in used}

    def read(name: str) -> Array:
        type_ = network.types[name]
        return device.read(buffers[name], _size_in_bytes(type_)).view(type_.dtype).reshape(type_.shape)

    def run(inputs: Tensors) -> list[Array]:
        _check_inputs(graph, inputs)
        for name, value in runtime.bind(network, inputs).items():
            if name in buffers:
                device.write(buffers[name], _as_bytes(value))
        for kernel, tensors, arguments, elements in planned:
            device.launch(kernel, arguments, [buffers[name] for name in tensors], elements)
        return [read(name) for name in network.outputs]

    return run


def rewrites(runtime: Runtime, device: Device, graph: Graph) -> list[str]:
    """The passes that change the graph's layers, and for fusion each pair that it joins."""
    network, names = load(runtime, device, graph), []
    for name, optimize in runtime.passes.items():
        # Attributes are left out, as renumbering a negative axis is no rewrite.
        before = {(layer.op, layer.inputs, layer.output) for layer in network.layers}
        network = optimize(network)
        for layer in network.layers:
            if (layer.op, layer.inputs, layer.output) not in before:
                names.append(f"{name}: {layer.op}+{layer.activation}" if layer.activation else name)
    return list(dict.fromkeys(names))


def _check_inputs(graph: Graph, inputs: Tensors) -> None:
    for name, type_ in graph.inputs.items():
        if name not in inputs or inputs[name].dtype != type_.dtype or inputs[name].shape != type_.shape:
            raise ValueError(f"input {name} must be {type_}")


def _initial_contents(network: Network, name: str) -> Array:
    if name in network.constants:
        return _as_bytes(network.constants[name])
    return np.full(_size_in_bytes(network.types[name]), POISON, np.uint8)


def _size_in_bytes(type_: TensorType) -> int:
    return type_.size * np.dtype(type_.dtype).itemsize


def _as_bytes(value: Array) -> Array:
    return value.ravel().view(np.uint8)
