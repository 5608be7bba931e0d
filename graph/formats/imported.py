"""A whole model in our ops, with the reference runtime's value for every tensor."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from nnconform.graph.builder import Builder
from nnconform.graph.model import Array, Case, Node, TensorType


@dataclass(frozen=True)
class Origin:
    """A node of the file."""

    op: str
    name: str


@dataclass
class Imported:
    values: dict[str, Array]
    constants: set[str]
    """The tensors that do not depend on the values of the inputs."""
    nodes: list[Node] = field(default_factory=list)
    types: dict[str, TensorType] = field(default_factory=dict)
    origins: dict[str, Origin] = field(default_factory=dict)
    """The origin of each of our nodes, by the name of its first result."""
    activations: set[str] = field(default_factory=set)
    """The outputs of activations that the file has fused into the node before."""
    exposed: set[str] = field(default_factory=set)
    """The model's outputs, and the tensors that its boundaries read."""
    boundaries: dict[Origin, str] = field(default_factory=dict)
    """The nodes that were not imported, and why."""
    folded: int = 0
    """How many nodes of the file became constants, or part of a quantized op."""

    def case(self, nodes: Sequence[Node], outputs: Sequence[str]) -> Case:
        """Make a case of some nodes. Their operands hold the values that the rest of the model gives them."""
        builder, names = Builder(), {}
        for node in nodes:
            for name in node.inputs:
                if name not in names:
                    add = builder.constant if name in self.constants else builder.input
                    names[name] = add(self.values[name], quant=self.types[name].quant)
            added = builder.append(node.op, [names[name] for name in node.inputs], node.attrs, node.results.values())
            names |= zip(node.outputs, added.outputs, strict=True)
        return builder.case(*map(names.__getitem__, outputs), from_model=True, private=names.values())
