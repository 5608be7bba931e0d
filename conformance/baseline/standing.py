"""Known defects: telling them from new ones, and seeing whether they are still there.

An entry speaks for a failure only as far as its own case bears it out today. That keeps it true through an upgrade
that rewords a message, and keeps an entry that has been fixed from hiding the next defect in the same op.
"""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from functools import lru_cache

from nnconform.conformance.findings.finding import Accepted, Entry, Finding, Fingerprint
from nnconform.conformance.findings.matching import covers, kinds_agree, unchecked
from nnconform.conformance.judge import Verdict
from nnconform.conformance.runner import Runner, Target
from nnconform.conformance.triage.investigation import FLAKY_REPEATS, as_it_stands


@dataclass(frozen=True)
class Baseline:
    entries: tuple[Entry, ...] = ()
    supported: Mapping[str, Set[tuple[str, int]]] = field(default_factory=dict)
    """By a target's name, the cases of the fixed suite that it passed: each a group and a number."""

    def applied_to(self, target: Target) -> Target:
        return replace(
            target, known=tuple(entry for entry in self.entries if entry.fingerprints[0].target == target.name)
        )


@dataclass(frozen=True)
class Standing:
    """What a target's entries do today."""

    failing: dict[Entry, Finding] = field(default_factory=dict)
    fingerprints: dict[Fingerprint, Fingerprint] = field(default_factory=dict)
    """From each fingerprint of a failing entry to that of its finding."""
    fixed: list[Entry] = field(default_factory=list)
    declined: list[Entry] = field(default_factory=list)
    changed: list[Entry] = field(default_factory=list)
    """They fail, but in another way."""


@lru_cache(maxsize=64)
def standing_of(runner: Runner) -> Standing:
    """Replays every entry, once in the life of a job."""
    standing = Standing()
    for entry in runner.target.known:
        (verdict, fails_as_before), lead = _replay(runner, entry), entry.fingerprints[0]
        if fails_as_before:
            found = as_it_stands(runner, entry.case, verdict)
            today = replace(found.fingerprint, kind=lead.kind, pattern=lead.pattern)
            standing.failing[entry] = replace(found, fingerprint=today, reduced=True, known=entry.accepted)
            for fingerprint in (*entry.fingerprints, *unchecked(*entry.fingerprints)):
                reworded = {today.signature} if fingerprint.kind == lead.kind else set()
                for signature in sorted({fingerprint.signature} | reworded):
                    standing.fingerprints.setdefault(
                        replace(fingerprint, target=today.target, signature=signature), today
                    )
        elif verdict.kind:
            standing.changed.append(entry)
        elif verdict.status == "passed":
            standing.fixed.append(entry)
        elif verdict.status == "unsupported":
            standing.declined.append(entry)
    return standing


def _replay(runner: Runner, entry: Entry) -> tuple[Verdict, bool]:
    """With whether its case fails as it did. A flaky one must then also be seen to pass, unless the kinds agree."""
    lead, failure, has_passed = entry.fingerprints[0], None, False
    is_flaky = lead.kind == "flaky"
    for attempt in range(1 + (FLAKY_REPEATS if is_flaky else 1)):
        verdict = runner.examine(replace(entry.case, after=()) if attempt else entry.case, fresh=attempt == 1)
        failure, has_passed = verdict if verdict.kind else failure, has_passed or verdict.status == "passed"
        if failure and failure.symptom and (kinds_agree(lead, failure.symptom) or (is_flaky and has_passed)):
            return failure, True
    return verdict, False


def accepted_as(runner: Runner, finding: Finding) -> Accepted | None:
    """The entry that a reduced failure belongs to, if any."""
    failing = standing_of(runner).failing
    for entry in runner.target.known:
        today = failing.get(entry)
        for fingerprint in entry.fingerprints:
            signatures = {fingerprint.signature, today.fingerprint.signature} if today else set()
            if covers(fingerprint, finding, signatures, still_fails=bool(today)):
                return entry.accepted
    return None
