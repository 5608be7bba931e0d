"""Rewriting a graph as a runtime's own front end would, for a runtime that has each op in its plain form only."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from nnconform.graph.errors import Defect
from nnconform.graph.model import Attrs, Graph, Node, Shape
from nnconform.graph.ops.lowering.table import is_lowered, lowered
from nnconform.graph.ops.lowering.term import Machine
from nnconform.graph.validity import defects, infer

_RESHAPES = ("Reshape", "Squeeze", "Unsqueeze")


class _Nodes(Machine):
    """Collects the nodes to which one node is lowered. A tensor is its name."""

    def __init__(self, graph: Graph, node: Node) -> None:
        self._types, self._node = dict(graph.types), node
        self.nodes: list[Node] = []

    def run(self, op: str, operands: Sequence[str], attrs: Attrs) -> list[str]:
        if results := lowered(self, op, operands, attrs):
            return results
        name = f"{self._node.output}.{len(self.nodes)}"
        self._types[name], *_ = infer(op, [self._types[x] for x in operands], attrs, self._node.type.quant)
        self.nodes.append(Node(op, tuple(operands), name, self._types[name], attrs))
        return [name]

    def shape(self, tensor: str) -> Shape:
        return self._types[tensor].shape

    def dtype(self, tensor: str) -> str:
        return self._types[tensor].dtype

    def constant(self, value: Any, dtype: str) -> str:
        raise Defect("malformed", "the node is more than one plain op")


def _rewritten(graph: Graph, node: Node) -> list[Node]:
    machine = _Nodes(graph, node)
    with suppress(Defect):
        machine.run(node.op, node.inputs, node.attrs)
        *earlier, last = machine.nodes
        if sum(step.op not in _RESHAPES for step in machine.nodes) <= 1:
            return [*earlier, replace(last, output=node.output, type=node.type)]
    return [node]


def in_plain_ops(graph: Graph, wanted: Callable[[Graph, Node], bool] = is_lowered) -> Graph:
    """Each `wanted` node that is just one plain op between reshapes is replaced by those. Any other node stays."""
    if defects(graph) or not any(wanted(graph, node) for node in graph.nodes):
        return graph
    nodes = (_rewritten(graph, node) if wanted(graph, node) else [node] for node in graph.nodes)
    return replace(graph, nodes=tuple(step for steps in nodes for step in steps))
