"""What a graph must contain to show a defect."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from nnconform.conformance.findings.thresholds import parsed
from nnconform.conformance.findings.traits import INVALIDITIES, UNUSUAL, Part, trait_named
from nnconform.graph.model import FLOATS, INTEGERS, NARROW, QUANTIZED, Graph, Node
from nnconform.graph.ops.opaque import carried_in
from nnconform.graph.ops.table import OPS
from nnconform.graph.validity import working_dtype

ANY_OP = ("any",)
_GROUPS = {"floats": FLOATS, "integers": INTEGERS, "quantized types": QUANTIZED}


@dataclass(frozen=True, order=True)
class Pattern:
    ops: tuple[tuple[str, ...], ...]
    """For each node, the ops that fail in its place, or `ANY_OP`. Each is written as `label_of` gives it."""
    links: tuple[tuple[int, int], ...] = ()
    """Pairs of nodes in which the second reads the first."""
    needs: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    """The types that the first node fails on. Empty if the type is irrelevant."""

    @property
    def is_for_any_op(self) -> bool:
        return set(self.ops) == {ANY_OP}

    @property
    def is_for_any_reader(self) -> bool:
        """Whether the last node only brings out what the others have done wrong."""
        return self.ops[-1] == ANY_OP != self.ops[0]

    @property
    def invalidity(self) -> tuple[str, ...]:
        """What makes the graph invalid. It is empty for a valid graph."""
        return tuple(name for name in self.needs if name in INVALIDITIES)

    @property
    def thresholds(self) -> tuple[str, ...]:
        return tuple(filter(parsed, self.needs))

    @cached_property
    def trigger(self) -> "Pattern":
        """The part of the pattern that sets the defect off. The other needs, such as a rank, depend on the seed."""
        if self.invalidity:
            return replace(self, needs=self.invalidity, dtypes=())
        return replace(self, needs=tuple(name for name in self.needs if name in UNUSUAL or parsed(name)) or self.needs)

    def matches(self, part: Part) -> bool:
        return any(self.placements(part))

    def placements(self, part: Part) -> Iterator[Sequence[Node]]:
        """Each choice of nodes that has the pattern."""
        for nodes in self._placements(part.graph, part.nodes, ()):
            placed = Part(part.case, nodes)
            if all(trait_named(name).holds(placed) for name in self.needs):
                yield nodes

    def _placements(self, graph: Graph, nodes: Sequence[Node], placed: tuple[Node, ...]) -> Iterator[Sequence[Node]]:
        slot = len(placed)
        if slot == len(self.ops):
            yield placed
            return
        sources = [placed[source] for source, reader in self.links if reader == slot]
        for node in nodes:
            has_op = self.ops[slot] == ANY_OP or node.op in self.ops[slot] or label_of(node) in self.ops[slot]
            fits = has_op and node not in placed and all(node.reads(source) for source in sources)
            if fits and (slot or not self.dtypes or working_dtype(graph, node) in self.dtypes):
                yield from self._placements(graph, nodes, (*placed, node))

    def dtypes_in_words(self) -> str:
        names = [
            next((name for name, group in _GROUPS.items() if dtype in group and set(group) <= set(self.dtypes)), dtype)
            for dtype in self.dtypes
            if not (dtype in NARROW and set(INTEGERS) <= set(self.dtypes))  # They are among the integers.
        ]
        return " or ".join(dict.fromkeys(names))

    def outline(self) -> tuple[str, ...]:
        """Each node's op, or its family if several ops fail. This varies less from seed to seed than the exact list."""
        return tuple(op_in(ops[0]) if len(ops) == 1 else OPS[ops[0]].family for ops in self.ops)


class Patterns:
    """A set of patterns, indexed by the first op that they name. Patterns for any op are never matched here."""

    def __init__(self, patterns: Iterable[Pattern]) -> None:
        self._by_op: dict[str, list[Pattern]] = {}
        for pattern in set(patterns):
            for op in next((ops for ops in pattern.ops if ops != ANY_OP), ()):
                self._by_op.setdefault(op_in(op), []).append(pattern)

    def matching(self, part: Part) -> Iterator[Pattern]:
        candidates = {pattern for node in part.nodes for pattern in self._by_op.get(node.op, ())}
        return (pattern for pattern in candidates if pattern.matches(part))


def label_of(node: Node) -> str:
    """An opaque node's op comes with its attributes, as no experiment shows that other values fail too.

    One that may hold the user's weights has only its name.
    """
    if not (carried := carried_in(node.attrs)):
        return node.op
    return f"{node.op}({', '.join(f'{key}={text}' if text else key for key, text in sorted(carried.settings))})"


def op_in(label: str) -> str:
    return label.partition("(")[0]


def links_of(graph: Graph) -> tuple[tuple[int, int], ...]:
    nodes = list(enumerate(graph.nodes))
    return tuple((i, j) for j, reader in nodes for i, source in nodes if reader.reads(source))
