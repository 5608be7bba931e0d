"""A whole model in our ops and opaque nodes, with the reference runtime's value for every tensor.

Constants, TFLite's dequantizing of weights, and the scales around a quantized op are folded. So an op between
DequantizeLinear and QuantizeLinear becomes one quantized op. A fused TFLite activation becomes a node of its own. A
Gather gets int32 indices, and of a table with more than 2^20 elements it keeps only the rows that it reads. Shape
arithmetic is checked like any other node, and the nodes after it get its results as constants.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field

import numpy as np

from nnconform.graph.builder import Builder
from nnconform.graph.model import INTEGERS, Array, Case, Node, TensorType
from nnconform.graph.ops.opaque import carried_in
from nnconform.graph.validity import opsets_for, resizing_fault

_MOST_SIZES = 12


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
    opaque: dict[Origin, str] = field(default_factory=dict)
    """The nodes that are carried as they stand, and why."""
    absorbed: dict[Origin, str] = field(default_factory=dict)
    """The nodes whose results we cannot hold, each with the opaque node that carries it along."""
    inside: dict[str, set[Origin]] = field(default_factory=dict)
    """The nodes in the branches or the loop that an opaque node carries."""
    folded: int = 0
    """How many nodes of the file became constants or part of a quantized op, or only hold other nodes."""
    idle: int = 0
    """How many nodes lie in branches that are not taken and cannot be run."""
    opset: int = 0
    """A TFLite model has none."""
    later: dict[str, Array] = field(default_factory=dict)
    """The values in a second run with other dynamic sizes, if there was one."""

    def case(self, nodes: Sequence[Node], outputs: Sequence[str], opsets: Container[int] = ()) -> Case:
        """Make a case of some nodes. Their operands hold the values that the rest of the model gives them.

        Its opset is the nearest to the model's that the nodes allow, and one of `opsets` if they allow any of those.
        """
        allowed = opsets_for(self.types, nodes) if self.opset else ()
        opset = min(allowed, key=lambda opset: (opset not in opsets, abs(opset - self.opset)), default=None)
        if self.later.keys() >= {name for node in nodes for name in node.inputs}:
            case = self._case(nodes, outputs, opset, [self.values, self.later])
            if case.graph.dynamic and not resizing_fault(case):
                return case
        return self._case(nodes, outputs, opset, [self.values])

    def _case(
        self, nodes: Sequence[Node], outputs: Sequence[str], opset: int | None, runs: Sequence[dict[str, Array]]
    ) -> Case:
        builder, names, public = Builder(), dict[str, str](), set[str]()
        for node in nodes:
            for name in (name for name in node.inputs if name not in names):
                first, *others = (run[name] for run in runs)
                if name in self.constants and all(np.array_equal(first, other) for other in others):
                    names[name] = builder.constant(first, self.types[name].quant)
                    public.update([name] * self._holds_sizes(name, node))
                else:
                    names[name] = builder.input(first, *others, quant=self.types[name].quant)
            added = builder.append(node.op, [names[name] for name in node.inputs], node.attrs, node.results.values())
            names |= zip(node.outputs, added.outputs, strict=True)
        private = (ours for name, ours in names.items() if name not in public)
        return builder.case(*map(names.__getitem__, outputs), from_model=True, private=private, opset=opset)

    def _holds_sizes(self, name: str, node: Node) -> bool:
        """A few integers beside data of another type are sizes or axes. Our own ops show those as attributes."""
        type_, carried = self.types[name], carried_in(node.attrs)
        is_few = type_.dtype in INTEGERS and type_.size <= _MOST_SIZES
        is_few &= type_.dtype not in (node.type.dtype, self.types[node.inputs[0]].dtype)
        return bool(is_few and carried and not carried.is_scaled)  # A scaled op's integers may be its bias.
