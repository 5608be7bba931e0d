"""Cutting a deep model into overlapping windows, each small enough for its error bounds to mean something.

A fault shows best in the smallest window that holds it, so there are several sizes: each node alone, each node with
one that it reads, and each node with what leads up to it.

A window is skipped if it holds a smaller one with a new finding. One that holds a known defect is still run, because a
new defect may need the nodes around that one, unless it would only repeat a hang.
"""

import heapq
from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nnconform.graph import limits
from nnconform.graph.formats.imported import Imported
from nnconform.graph.model import Array, Case, Node
from nnconform.graph.ops.table import OPS

MOST_NODES = 24
DEPTHS = (5, 9)
"""How far back windows reach from their last node. A layer normalization takes 7, and the core of attention 9."""
OVERLAP = 6
"""Every chain of this depth lies whole in some window."""
DEPTH_OF_A_PRODUCT = 3
"""A matrix product or a convolution counts this much, since it widens bounds many times. Other nodes count 1."""
MOST_BYTES = 32 << 20
"""A window of more than two nodes may have this many bytes of tensors."""
_NEAR_OVERFLOW = 1e30


@dataclass(frozen=True)
class Window:
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]

    @property
    def results(self) -> frozenset[str]:
        """The first result of each node, which serves as the node's name."""
        return frozenset(node.output for node in self.nodes)

    def case(self, model: Imported, opsets: Container[int] = ()) -> Case:
        return model.case(self.nodes, self.outputs, opsets)


def stages(model: Imported) -> list[list[Window]]:
    """Small windows come before large ones. One of each structure comes before those that differ only in values."""
    cutter = _Cutter(model)
    alone = [cutter.window([node]) for node in model.nodes]
    pairs = [window for node in model.nodes for window in cutter.pairs(node)]
    leading_up = [cutter.window(cutter.cone(node, depth)) for depth in DEPTHS for node in model.nodes]
    if 0 < len(model.nodes) <= MOST_NODES and cutter.bytes_of(model.nodes) <= MOST_BYTES:
        leading_up.append(cutter.window(model.nodes))
    seen: set[Hashable] = set()
    firsts = [[w for w in stage if _is_new(_structure(model, w), seen)] for stage in (alone, pairs, leading_up)]
    done = {window.results for stage in firsts for window in stage}
    return [*firsts, [window for window in alone if window.results not in done], cutter.cover(done)]


def _is_new(key: Hashable, seen: set[Hashable]) -> bool:
    count = len(seen)
    seen.add(key)
    return len(seen) > count


def _structure(model: Imported, window: Window) -> Hashable:
    numbers: dict[str, int] = {}

    def tensor(name: str) -> Hashable:
        type_ = model.types[name]
        return numbers.setdefault(name, len(numbers)), type_.dtype, type_.shape, name in model.constants

    nodes = tuple((n.op, *map(tensor, (*n.inputs, *n.outputs)), *n.attrs.values()) for n in window.nodes)
    return nodes, *map(tensor, window.outputs)


class _Cutter:
    def __init__(self, model: Imported) -> None:
        self._model = model
        self._producers = {name: node for node in model.nodes for name in node.outputs}
        self._positions = {node.output: position for position, node in enumerate(model.nodes)}
        # Attention masks hold huge values. A result that might overflow has no bound, and nor does any later one.
        self._extreme = {name for name, value in model.values.items() if _is_extreme(value)}
        self._readers = defaultdict(set)
        for node in model.nodes:
            for name in node.inputs:
                self._readers[name].add(node.output)

    def window(self, nodes: Sequence[Node]) -> Window:
        """The window of these nodes. An intermediate is an output only if the model needs it, as that stops fusions."""
        inside, read = {node.output for node in nodes}, {name for node in nodes for name in node.inputs}
        ordered = sorted(nodes, key=lambda node: self._positions[node.output])
        results = [name for node in ordered for name in node.outputs]
        outputs = [n for n in results if n not in read or n in self._model.exposed or self._readers[n] - inside]
        return Window(tuple(ordered), tuple(outputs))

    def _sources(self, node: Node) -> list[Node]:
        producers = (self._producers[name] for name in node.inputs if name in self._producers)
        return list({producer.output: producer for producer in producers}.values())

    def pairs(self, node: Node) -> Iterator[Window]:
        for source in self._sources(node):
            if self.bytes_of([source, node]) > limits.MAX_NODE_BYTES:
                continue
            yield self.window([source, node])
            if source.output in self._model.activations:
                # The file has this activation fused into the op before it, so there the node reads that op.
                (op,) = self._sources(source)
                inputs = tuple(op.output if name == source.output else name for name in node.inputs)
                yield Window((op, replace(node, inputs=inputs)), node.outputs)

    def bytes_of(self, nodes: Sequence[Node]) -> int:
        return sum(limits.node_bytes(node, self._model.types) for node in nodes)

    def cone(self, last: Node, depth: int) -> list[Node]:
        """The node and what it depends on, the nearest first."""
        taken: dict[int, Node] = {}
        room, queue = MOST_BYTES, [(_depth(last), -self._positions[last.output])]
        while queue and len(taken) < MOST_NODES:
            reached, place = heapq.heappop(queue)
            node = self._model.nodes[-place]
            if place not in taken and reached <= depth and (self.bytes_of([node]) <= room or not taken):
                taken[place], room = node, room - self.bytes_of([node])
                for source in (source for source in self._sources(node) if self._extreme.isdisjoint(source.inputs)):
                    heapq.heappush(queue, (reached + _depth(source), -self._positions[source.output]))
        return list(taken.values())

    def cover(self, done: Iterable[frozenset[str]]) -> list[Window]:
        """The windows to add to those that are `done`, so that every chain of depth `OVERLAP` lies whole in one."""
        holding, windows = defaultdict(list), []

        def note(results: frozenset[str]) -> None:
            for name in results:
                holding[name].append(results)

        for results in done:
            note(results)
        for node in reversed(self._model.nodes):
            near = {source.output for source in self.cone(node, OVERLAP)}
            if len(near) > 1 and not any(near <= results for results in holding[node.output]):
                windows.append(self.window(self.cone(node, DEPTHS[-1])))
                note(windows[-1].results)
        return windows[::-1]


def _is_extreme(value: Array) -> bool:
    return value.dtype.kind == "f" and value.size > 0 and not float(np.abs(value).max()) < _NEAR_OVERFLOW


def _depth(node: Node) -> int:
    return DEPTH_OF_A_PRODUCT if OPS[node.op].sums_products else 1
