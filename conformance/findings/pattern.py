"""What a graph must contain to show a defect. With the kind, this is a finding's identity."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from nnconform.conformance.findings.traits import TRAITS, Part
from nnconform.graph.model import FLOATS, INTEGERS, QUANTIZED, Graph, Node
from nnconform.graph.ops.table import OPS
from nnconform.graph.validity import working_dtype

_GROUPS = {"floats": FLOATS, "integers": INTEGERS, "quantized types": QUANTIZED}


@dataclass(frozen=True, order=True)
class Pattern:
    ops: tuple[tuple[str, ...], ...]
    """For each node, the ops that fail in its place."""
    links: tuple[tuple[int, int], ...] = ()
    """Pairs of nodes in which the second reads the first."""
    needs: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    """The types that the first node fails on. Empty if the type is irrelevant."""

    def matches(self, part: Part) -> bool:
        for nodes in self._placements(part.graph, part.nodes, ()):
            placed = Part(part.case, nodes)
            if all(TRAITS[name].holds(placed) for name in self.needs):
                return True
        return False

    def _placements(self, graph: Graph, nodes: Sequence[Node], placed: tuple[Node, ...]) -> Iterator[Sequence[Node]]:
        slot = len(placed)
        if slot == len(self.ops):
            yield placed
            return
        sources = [placed[source].output for source, reader in self.links if reader == slot]
        for node in nodes:
            fits = node.op in self.ops[slot] and node not in placed and all(s in node.inputs for s in sources)
            if fits and (slot or not self.dtypes or working_dtype(graph, node) in self.dtypes):
                yield from self._placements(graph, nodes, (*placed, node))

    def dtypes_in_words(self) -> str:
        names = [
            next((name for name, group in _GROUPS.items() if dtype in group and set(group) <= set(self.dtypes)), dtype)
            for dtype in self.dtypes
        ]
        return " or ".join(dict.fromkeys(names))

    def outline(self) -> tuple[str, ...]:
        """For each node its op, or the family where there are several. Steadier than the exact list."""
        return tuple(ops[0] if len(ops) == 1 else OPS[ops[0]].family for ops in self.ops)


class Patterns:
    """Filed by their first op, as every case is held against them all."""

    def __init__(self, patterns: Iterable[Pattern]) -> None:
        self._by_op: dict[str, list[Pattern]] = {}
        for pattern in set(patterns):
            for op in pattern.ops[0]:
                self._by_op.setdefault(op, []).append(pattern)

    def any_matches(self, part: Part) -> bool:
        ops = {node.op for node in part.nodes}
        return any(pattern.matches(part) for op in ops for pattern in self._by_op.get(op, ()))


def links_of(graph: Graph) -> tuple[tuple[int, int], ...]:
    nodes = list(enumerate(graph.nodes))
    return tuple((i, j) for j, reader in nodes for i, source in nodes if source.output in reader.inputs)
