"""The network after each pass, as a graph that can be judged without running a kernel."""

from dataclasses import dataclass

from nnconform.backends.builtin.device import Device
from nnconform.backends.builtin.network import Layer, LayerError, Network
from nnconform.backends.builtin.runtime import Runtime, load
from nnconform.graph.model import Graph, Node
from nnconform.graph.text import format_node


@dataclass(frozen=True)
class Stage:
    name: str
    """The pass that made this stage. The name is empty for the network as it was loaded."""
    lines: tuple[str, ...] = ()
    graph: Graph | None = None
    """This is None if the step raised an error."""


def stages(runtime: Runtime, device: Device, graph: Graph) -> list[Stage]:
    try:
        network = load(runtime, device, graph)
    except LayerError:
        return [Stage("")]
    found = [_stage("", network, graph)]
    for name, optimize in runtime.passes.items():
        try:
            network = optimize(network)
        except Exception:
            return [*found, Stage(name)]
        found.append(_stage(name, network, graph))
    return found


def _stage(name: str, network: Network, original: Graph) -> Stage:
    types = network.types
    views = [(view, source) for view, source in network.bindings.items() if view != source]
    nodes = [Node("Reshape", (source,), view, types[view], {"shape": types[view].shape}) for view, source in views]
    for layer in network.layers:
        plain = f"{layer.output}/plain" if layer.activation else layer.output
        nodes.append(Node(layer.op, layer.inputs, plain, types[layer.output], layer.attrs))
        if layer.activation:
            nodes.append(Node(layer.activation, (plain,), layer.output, types[layer.output]))
    operands = {operand: types[operand] for operand in (*original.inputs, *network.constants)}
    lines = tuple(_line(network, layer) for layer in network.layers)
    return Stage(name, lines, Graph(operands, network.constants, tuple(nodes), network.outputs))


def _line(network: Network, layer: Layer) -> str:
    """The line shows every type, as most passes change little else."""
    op = f"{layer.op}+{layer.activation}" if layer.activation else layer.op
    output, *inputs = (f"{name}: {network.types[name]}" for name in (layer.output, *layer.inputs))
    return format_node(Node(op, tuple(inputs), output, network.types[layer.output], layer.attrs))
