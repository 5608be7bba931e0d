"""The runtime's own form of a graph, which the passes rewrite."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field, replace

from nnconform.graph.model import Array, Attrs, TensorType

ARITHMETIC = frozenset({"Add", "Sub", "Mul", "Div", "Max", "Min", "Pow", "SquaredDifference", "PRelu"})
COMPARISONS = frozenset({"Equal", "NotEqual", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"})
LOGICAL = frozenset({"And", "Or", "Xor"})
BROADCASTING = ARITHMETIC | COMPARISONS | LOGICAL | {"Where"}
REDUCTIONS = frozenset({"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd"})
CONVOLUTIONS = frozenset({"Conv", "DepthwiseConv"})
ACTIVATIONS = ("Relu", "Relu6", "Sigmoid", "Tanh")
"""These are in the order of their codes in arguments.h."""
UNARY = frozenset({*ACTIVATIONS, "Abs", "Neg", "Exp", "Not"})


@dataclass(frozen=True, slots=True)
class Layer:
    op: str
    inputs: tuple[str, ...]
    output: str
    attrs: Attrs = field(default_factory=dict)
    activation: str | None = None
    """The kernel applies this to each result before storing it."""


class LayerError(ValueError):
    """A layer that cannot run. A rule raises a bare `ValueError`, and its caller names the layer with this."""

    def __init__(self, layer: Layer, operands: Sequence[TensorType], why: object) -> None:
        super().__init__(f"{layer.output} = {layer.op}({', '.join(map(str, operands))}): {why}")


@dataclass(eq=False)
class Network:
    types: dict[str, TensorType]
    constants: dict[str, Array]
    bindings: dict[str, str]
    """The run-time input that fills each of these tensors. One input can fill several, of different ranks."""
    layers: list[Layer]
    outputs: tuple[str, ...]

    def operands(self, layer: Layer) -> list[TensorType]:
        return [self.types[name] for name in layer.inputs]

    def new_tensor(self, stem: str, type_: TensorType) -> str:
        name = stem
        while name in self.types:
            name += "'"
        self.types[name] = type_
        return name


Rewrite = Callable[[Network, Layer], None]
"""Appends to the network whatever takes the layer's place."""


def rewritten(network: Network, ops: Container[str], rewrite: Rewrite) -> Network:
    """A copy of the network, with `rewrite` applied to every layer of those ops."""
    result = replace(
        network,
        types=dict(network.types),
        constants=dict(network.constants),
        bindings=dict(network.bindings),
        layers=[],
    )
    for layer in network.layers:
        if layer.op in ops:
            rewrite(result, layer)
        else:
            result.layers.append(layer)
    return result
