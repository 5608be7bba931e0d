"""Which findings are new, fixed and unchanged between two runs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from nnconform.conformance.matching import covers
from nnconform.conformance.run import Reported, Run
from nnconform.graph.errors import InputError


@dataclass(frozen=True)
class Difference:
    new: list[Reported]
    fixed: list[Reported]
    unchanged: list[Reported]
    unpaired: list[str]
    """Targets of one run only."""
    same_cases: bool


def compare(old: Run, new: Run) -> Difference:
    pairs = list(_pairs(old, new))
    if not pairs:
        raise InputError("the two runs have no target in common")
    appeared, gone, unchanged = [], [], []
    for old_text, new_text in pairs:
        before, after = _on(old, old_text), _on(new, new_text)
        unchanged += [entry for entry in after if any(_are_one(entry, other) for other in before)]
        appeared += [entry for entry in after if entry not in unchanged]
        gone += [entry for entry in before if not any(_are_one(entry, other) for other in after)]
    unpaired = [
        text for side, run in enumerate((old, new)) for text in run.targets if text not in [p[side] for p in pairs]
    ]
    first, second = ({replace(r.whole(), targets=()) for r in run.requests} for run in (old, new))
    return Difference(appeared, gone, unchanged, unpaired, first == second and not any(r.seconds for r in first))


def _pairs(old: Run, new: Run) -> Iterator[tuple[str, str]]:
    """By their text, or else by their name. Two runs of one target each compare whatever they are."""
    if len(old.targets) == len(new.targets) == 1:
        yield from zip(old.targets, new.targets, strict=True)
        return
    spare = [text for text in old.targets if text not in new.targets]
    for text, target in new.targets.items():
        if text in old.targets:
            yield text, text
        elif namesake := next((other for other in spare if old.targets[other].name == target.name), None):
            spare.remove(namesake)
            yield namesake, text


def _on(run: Run, target: str) -> list[Reported]:
    return [entry for entry in run.reported() if entry.finding.clue.target == target]


def _are_one(first: Reported, second: Reported) -> bool:
    return first.finding.id == second.finding.id or any(
        covers(a.clue, b, {a.clue.signature} - {""}) or covers(b.clue, a, {b.clue.signature} - {""})
        for a in (first.finding, *first.duplicates)
        for b in (second.finding, *second.duplicates)
    )
