"""The shapes of a node's operands, set one above the other as they broadcast."""

from dataclasses import dataclass

from nnconform.graph.model import Graph, Node, Shape
from nnconform.graph.ops import shapes
from nnconform.graph.ops.table import OPS

MOST_ALIGNMENTS = 4


@dataclass(frozen=True)
class Size:
    size: int | None
    """None for an axis that the operand lacks."""
    result: int | None
    """None if the operands clash on this axis."""

    @property
    def fate(self) -> str:
        if self.size == self.result and self.size is not None:
            return "kept"
        return {None: "added", 1: "stretched"}.get(self.size, "clashes")


@dataclass(frozen=True)
class Alignment:
    node: Node
    operands: list[tuple[str, list[Size]]]
    result: list[int | None]


def alignments(graph: Graph) -> list[Alignment]:
    """Only the first few nodes that broadcast operands of different shapes get a table."""
    broadcasting = (node for node in graph.nodes if OPS[node.op].shape in (shapes.broadcast, shapes.broadcast_to_first))
    unlike = [node for node in broadcasting if len({graph.types[name].shape for name in node.inputs}) > 1]
    return [_aligned(node, [graph.types[name].shape for name in node.inputs]) for node in unlike[:MOST_ALIGNMENTS]]


def _aligned(node: Node, operands: list[Shape]) -> Alignment:
    padded = [(None,) * (max(map(len, operands)) - len(shape)) + shape for shape in operands]
    axes = ([(size,) for size in axis if size is not None] for axis in zip(*padded, strict=True))
    result = [(shapes.broadcast_shape(axis) or (None,))[0] for axis in axes]
    rows = [(name, list(map(Size, shape, result))) for name, shape in zip(node.inputs, padded, strict=True)]
    return Alignment(node, rows, result)
