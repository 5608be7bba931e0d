"""Which findings are new, fixed and unchanged between two runs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from nnconform.conformance.findings.covers import covers, is_twin
from nnconform.conformance.findings.finding import Failure
from nnconform.conformance.judge import Status
from nnconform.conformance.results.run import Reported, Run
from nnconform.conformance.results.tally import Remark, Tally
from nnconform.conformance.runner import TargetInfo
from nnconform.graph.errors import InputError
from nnconform.graph.prose import plural


@dataclass(frozen=True)
class Difference:
    new: list[Reported]
    fixed: list[Reported]
    """A finding is fixed if a case that showed it in the old run passes in the new one."""
    unchanged: list[Reported]
    unsupported: list[Reported]
    not_retested: list[Reported]
    failed: list[Remark]
    """The checks that only the new run fails, with a remark for each target whose support has shrunk."""
    unpaired: list[str]
    """These targets are in only one of the two runs."""
    same_cases: bool


def compare(old: Run, new: Run) -> Difference:
    old, new = (replace(run, targets=_under_test(run)) for run in (old, new))
    pairs = list(_pairs(old, new))
    if not pairs:
        raise InputError("the two runs have no target in common")
    appeared, unchanged, losses = [], [], []
    gone: dict[Status | None, list[Reported]] = {"passed": [], "unsupported": [], None: []}
    for old_text, new_text in pairs:
        before, after = _on(old, old_text), _on(new, new_text)
        ended = {status: new.tallies[new_text].ended(status) for status in gone if status}
        endings = {
            entry: next((status for status in ended if ended[status] & _victims(old, entry)), None) for entry in before
        }
        alike = [(a, b) for a in before for b in after if _is_still(old, a, new, b, endings[a] == "passed")]
        # A defect has widened if it now shows in a case that passed.
        once_passed = old.tallies[old_text].ended("passed")
        narrow = [b for _, b in alike if b.finding.fingerprint.kind == "flaky" or not once_passed & _victims(new, b)]
        unchanged += [entry for entry in after if entry in narrow]
        appeared += [entry for entry in after if entry not in unchanged]
        for entry in (entry for entry in before if not any(entry is a for a, _ in alike)):
            gone[endings[entry]].append(entry)
        if lost := _lost(old.tallies[old_text], new.tallies[new_text]):
            losses.append(Remark(new_text, f"support has shrunk by {plural(lost, 'case')}", fails=True))
    unpaired = [
        text for side, run in enumerate((old, new)) for text in run.targets if text not in [p[side] for p in pairs]
    ]
    first, second = ({replace(r.whole(), targets=()) for r in run.requests} for run in (old, new))
    same_cases = first == second and not any(request.seconds for request in first)
    groups = (appeared, gone["passed"], unchanged, gone["unsupported"], gone[None])
    for entries in groups:
        entries.sort(key=lambda entry: entry.urgency)
    failed = [remark for remark in new.remarks if remark.fails and remark not in old.remarks] + losses
    return Difference(*groups, failed, unpaired, same_cases)


def _under_test(run: Run) -> dict[str, TargetInfo]:
    return {text: target for text, target in run.targets.items() if text not in run.against}


def _lost(old: Tally, new: Tally) -> int:
    """How many cases the old run judged and the new one declined. The suite knows its cases by their numbers."""
    if old.tests and new.tests:
        judged = (test for test, status in old.tests.items() if status in ("passed", "failed"))
        return sum(new.tests.get(test) == "unsupported" for test in judged)
    return len((old.ended("passed") | old.ended("failed")) & new.ended("unsupported"))


def _pairs(old: Run, new: Run) -> Iterator[tuple[str, str]]:
    """Pair each target with one of the same text, or else of the same name. Runs of one target each always pair."""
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
    return [entry for entry in run.reported() if entry.finding.fingerprint.target == target]


def _victims(run: Run, entry: Reported) -> set[str]:
    return {mark for member in entry.members for mark in run.victims.get(member.fingerprint, ())}


def _is_still(old: Run, before: Reported, new: Run, after: Reported, has_passed: bool) -> bool:
    """Whether a finding of the new run is the same defect as one of the old run, by the rules for a baseline's entry.

    If one case showed both, the message may have changed. If a case of the old finding now passes, the two must need
    exactly the same things.
    """
    is_reworded = bool(_victims(old, before) & _victims(new, after))
    for earlier, later in product(before.members, after.members):
        known = (
            replace(earlier.fingerprint, signature=later.fingerprint.signature) if is_reworded else earlier.fingerprint
        )
        its_case = Failure.of(earlier.case, known, earlier.needless)
        if is_twin(known, its_case, later.failure) if has_passed else covers(known, later.failure) == "same":
            return True
    return False
