"""The experiment that shows whether a known defect is all that is wrong with a failing case."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from nnconform.conformance.findings.covers import covers
from nnconform.conformance.findings.finding import DAMAGING, OVERRUNNING, Failure, Fingerprint
from nnconform.conformance.findings.pattern import Pattern
from nnconform.conformance.findings.thresholds import parsed
from nnconform.conformance.findings.traits import UNUSUAL, Part, trait_named, traits_of
from nnconform.conformance.judge import Verdict
from nnconform.conformance.runner import Runner
from nnconform.conformance.triage.edits.long_axes import below
from nnconform.conformance.triage.edits.table import VARYING, neighbours
from nnconform.conformance.triage.edits.wiring import plainer_wiring, subgraph
from nnconform.conformance.triage.probe import guessing_timeout
from nnconform.graph.editing import Sketch
from nnconform.graph.model import Case, Node

_MOST_PLACEMENTS, _MOST_TRIES = 16, 3
_GENTLEST_FIRST = (plainer_wiring, *reversed(VARYING))
"""An edit that shrinks the case could also remove what another defect needs, so those come last."""

Leftover = tuple[Case, Verdict]


@dataclass(frozen=True)
class Experiment:
    leftover: Leftover | None
    """A piece of the case that fails without the trigger, or in another way than the known defect does."""


def without_trigger(runner: Runner, known: Fingerprint, case: Case, verdict: Verdict) -> Experiment | None:
    """Split the case into the nodes that hold the trigger and the rest, and take the trait out of those nodes.

    There is no result if those nodes do not fail by themselves, because the known defect then explains nothing.
    """

    def examine(piece: Case) -> Verdict:
        apart = runner.worker.runs_apart and verdict.kind in DAMAGING
        result = runner.examine(piece, apart=apart, quick=True, timeout=guessing_timeout(runner, verdict.kind))
        if result.kind in OVERRUNNING and runner.worker.forks and not apart:
            runner.worker.refresh()
        return result

    trigger, nodes, otherwise = known.pattern.trigger, case.graph.nodes, None
    if trigger.is_for_any_op and trigger.links:
        # An intermediate output is spoiled by whichever nodes come later, so no few nodes fail by themselves.
        pieces = (replace(Sketch.of(case), outputs=[name]).build() for name in case.graph.outputs)
        results = ((piece, examine(piece)) for piece in pieces if piece)
        return Experiment(next((result for result in results if result[1].kind), None))
    for placed in islice(trigger.placements(Part.whole(case)), _MOST_PLACEMENTS):
        alone = only(case, placed) if len(placed) < len(nodes) else case
        if not alone or not (own := verdict if alone is case else examine(alone)).symptom:
            continue
        if covers(known, Failure(alone, *own.symptom)) == "different":
            otherwise = otherwise or Experiment((alone, own))
            continue
        blamed = placed[:-1] if trigger.is_for_any_reader else placed
        rest = only(case, [node for node in nodes if node not in blamed])
        for tries in ([rest] if rest else [], islice(_without_trait(alone, trigger), _MOST_TRIES)):
            for piece in tries:
                if (result := examine(piece)).kind == verdict.kind:
                    return Experiment((piece, result))
                if result.status == "passed":
                    break
        return Experiment(None)
    return otherwise


def only(case: Case, nodes: Sequence[Node]) -> Case | None:
    """These nodes as a case of their own, fed with the values that they had."""
    keep = [node for node in case.graph.nodes if node in nodes]
    return subgraph(case, Sketch.of(case), keep).build() if keep else None


def _without_trait(case: Case, trigger: Pattern) -> Iterator[Case]:
    if not trigger.needs or trigger.invalidity:
        return
    trait, unusual = trait_named(trigger.needs[0]), traits_of(case, UNUSUAL)
    edits = [partial(below, *threshold)] if (threshold := parsed(trigger.needs[0])) else _GENTLEST_FIRST
    for variant in (variant for edit in edits for variant in neighbours(case, edit)):
        is_without = len(variant.graph.nodes) == len(case.graph.nodes) and not trait.holds(Part.whole(variant))
        if is_without and traits_of(variant, UNUSUAL) <= unusual:
            yield variant
