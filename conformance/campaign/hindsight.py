"""Learning which cases teach nothing about a target, because it declines them or fails them in a known way."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, field

from nnconform.conformance.findings.pattern import Patterns
from nnconform.conformance.findings.traits import Part
from nnconform.conformance.runner import Runner
from nnconform.graph.memo import while_it_lives
from nnconform.graph.model import Case
from nnconform.graph.validity import defects

_LEAST_WASTED = 8
_WASTED_SHARE = 0.9


@dataclass
class Hindsight:
    """A pattern is wider than its defect, so a sign is trusted only as far as the cases that had it bear it out."""

    _tried: Counter[Hashable] = field(default_factory=Counter)
    _wasted: Counter[Hashable] = field(default_factory=Counter)

    def learn(self, signs: Collection[Hashable], was_wasted: bool) -> None:
        self._tried.update(signs)
        self._wasted.update(signs if was_wasted else ())

    def foresees_waste(self, signs: Collection[Hashable]) -> bool:
        suspects = (sign for sign in signs if self._wasted.get(sign, 0) >= _LEAST_WASTED)
        return any(self._wasted[sign] >= _WASTED_SHARE * self._tried[sign] for sign in suspects)


@while_it_lives
def hindsight_of(runner: Runner) -> Hindsight:
    return Hindsight()


def signs_of(case: Case, known: Patterns) -> set[Hashable]:
    """The known patterns that the case holds. A valid case also has the signs by which runtimes decline a node."""
    return {*known.matching(Part.whole(case)), *(() if defects(case.graph) else _forms(case))}


def _forms(case: Case) -> Iterator[Hashable]:
    graph = case.graph
    yield from ["a dynamic size"] * bool(graph.dynamic)
    for node in graph.nodes:
        yield from ((node.op, key, value) for key, value in node.attrs.items() if isinstance(value, int | str))
        for position, name in enumerate(node.inputs):
            type_, is_constant = graph.types[name], name in graph.constants
            yield from ((node.op, position, fact) for fact in (type_.rank, type_.dtype, f"constant={is_constant}"))
            yield type_.dtype, is_constant
