"""Running one batch of cases on every target.

Unless it is `adaptive`, the outcome depends on nothing but the batch, so batches can run anywhere and merge in
any order.
"""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from nnconform.backends.process import Interrupted
from nnconform.backends.target import Unavailable
from nnconform.conformance.baseline.standing import accepted_as, standing_of
from nnconform.conformance.findings.finding import UNRULY, Accepted, Entry, Finding, Fingerprint
from nnconform.conformance.findings.messages import signature
from nnconform.conformance.findings.pattern import Patterns
from nnconform.conformance.findings.traits import Part, traits_of
from nnconform.conformance.judge import Verdict
from nnconform.conformance.results.tally import Remark, Tally, mark_of
from nnconform.conformance.runner import Runner, Target
from nnconform.conformance.triage.investigation import as_it_stands, described, recognise, reduced, triage_flaky
from nnconform.graph.model import Case
from nnconform.graph.validity import defects
from nnconform.oracles.expectation import expect
from nnconform.oracles.panel import consult_ahead, unanimous

SAMPLE = 25
"""For one case in so many, its traits are counted. For a quarter of those, a target is asked what its optimizer did."""
AHEAD = 50
"""The oracles are given so many cases at a time."""
COSTLY_REPEAT_SHARE = 16
"""An adaptive batch runs one in so many of the cases that are known to hang or to cost a restart."""
_OVERRUNNING = {"accepted-invalid", "wrong-shape"}
"""After these, the target may have written past the end of a tensor."""
_DAMAGING, _HANGING = frozenset(UNRULY | _OVERRUNNING), frozenset({"hang"})

Cases = Callable[[], Sequence[Case]]
"""A batch's cases, made in the job that runs them. It must pickle."""


@dataclass(frozen=True)
class Batch:
    cases: Cases
    targets: tuple[Target, ...]
    start: int = 0
    fingerprints: tuple[Fingerprint, ...] = ()
    adaptive: bool = False
    quick: bool = False
    """Its cases are generated, so it does not matter if one in some hundreds passes that could not have failed."""
    slice_seconds: float = 1.5
    """It reports back this often, and is then resumed."""


@dataclass
class Outcome:
    tallies: dict[str, Tally]
    findings: list[Finding] = field(default_factory=list)
    hits: Counter[Fingerprint] = field(default_factory=Counter)
    victims: dict[Fingerprint, list[str]] = field(default_factory=dict)
    oracle_failures: dict[str, Case] = field(default_factory=dict)
    remarks: list[Remark] = field(default_factory=list)
    cleared: list[tuple[str, Accepted]] = field(default_factory=list)
    """Entries of the baseline whose case passes, each with its target."""
    disputes: Counter[str] = field(default_factory=Counter)
    traits: Counter[str] = field(default_factory=Counter)
    sampled: int = 0
    """The cases whose traits were counted."""
    rest: Batch | None = None


def run_slice(batch: Batch, runners: Sequence[Runner], winding_down: Callable[[], bool]) -> Outcome:
    """Run the batch from its `start` until it ends or it is time to report back."""
    work = _Slice(batch, runners)
    cases, position = batch.cases(), batch.start
    with contextlib.suppress(Interrupted):
        work.replay_baseline()
        report_at = time.monotonic() + batch.slice_seconds
        # Even a run that is shorter than its start-up judges one case.
        while position < len(cases) and not (winding_down() and position > batch.start):
            if (position - batch.start) % AHEAD == 0:
                consult_ahead(cases[position : position + AHEAD])
            if not work.run(cases[position], position):
                break
            position += 1
            if time.monotonic() > report_at or (batch.adaptive and work.fingerprints[len(batch.fingerprints) :]):
                break
    if position < len(cases):
        work.outcome.rest = replace(batch, start=position, fingerprints=tuple(work.fingerprints))
    return work.outcome


class _Slice:
    def __init__(self, batch: Batch, runners: Sequence[Runner]) -> None:
        self._runners, self._adaptive, self._quick = runners, batch.adaptive, batch.quick
        self.fingerprints = list(batch.fingerprints)
        self._patterns: dict[object, Patterns] = {}
        self.outcome = Outcome({runner.target.text: Tally() for runner in runners})

    def replay_baseline(self) -> None:
        for runner, tally in self._available():
            with _noting_errors(tally):
                standing = standing_of(runner)
                if not runner.has_told_standing:
                    runner.has_told_standing = True
                    self.outcome.findings += standing.failing.values()
                    self.outcome.cleared += [(runner.target.text, entry.accepted) for entry in standing.fixed]
                    self.outcome.remarks += [_declined(runner.target.text, entry) for entry in standing.declined]
                    tally.remember("passed", "".join(mark_of(entry.case) for entry in standing.fixed))
                    tally.remember("unsupported", "".join(mark_of(entry.case) for entry in standing.declined))
                    for finding in standing.failing.values():
                        self.outcome.victims.setdefault(finding.fingerprint, []).append(mark_of(finding.case))
                    for entry in standing.changed:
                        self._follow_up(runner, entry.case, runner.examine(entry.case))

    def run(self, case: Case, index: int) -> bool:
        """Whether any target was left to run it. It is counted for all or, if interrupted, for none."""
        is_valid, verdicts = not defects(case.graph), []
        for runner, tally in self._available():
            with _noting_errors(tally):
                if self._adaptive and index % COSTLY_REPEAT_SHARE and self._is_costly(runner, case):
                    verdict = Verdict("skipped", message="would repeat a known crash or hang")
                else:
                    verdict = self._settle(runner, case)
                verdicts.append((tally, verdict))
                if index % (4 * SAMPLE) == 0 and verdict.status == "passed" and is_valid:
                    tally.rewrites.update(set(runner.worker.rewrites(case, runner.target.timeout)))
        for tally, verdict in verdicts:
            tally.count(verdict, is_valid)
            if is_valid:
                tally.cover(case.graph, verdict.status)
            if is_valid or verdict.status == "passed":  # To decline an invalid graph is no loss of support.
                tally.remember(verdict.status, mark_of(case))
        if not (self._quick and unanimous(case)):
            self._note_oracles(case)
        if index % SAMPLE == 0:
            self.outcome.traits.update(traits_of(case))
            self.outcome.sampled += 1
        return bool(verdicts)

    def _note_oracles(self, case: Case) -> None:
        expected = expect(case)
        self.outcome.disputes.update(f"{oracle} {dispute}" for oracle, dispute in expected.disputes.items())
        if expected.broke_an_oracle:
            self.outcome.oracle_failures[mark_of(case)] = case
            self.outcome.remarks.append(Remark("", "the cases on which an oracle broke are in oracle-failures/"))

    def _available(self) -> list[tuple[Runner, Tally]]:
        pairs = ((runner, self.outcome.tallies[runner.target.text]) for runner in self._runners)
        return [(runner, tally) for runner, tally in pairs if not tally.error]

    def _is_costly(self, runner: Runner, case: Case) -> bool:
        return self._may_repeat(runner, case, _HANGING if runner.worker.forks else _HANGING | {"crash"})

    def _may_repeat(self, runner: Runner, case: Case, kinds: frozenset[str]) -> bool:
        if (key := (runner, kinds, len(self.fingerprints))) not in self._patterns:
            fingerprints = (
                fingerprint
                for fingerprint in (*self.fingerprints, *standing_of(runner).fingerprints)
                if fingerprint.kind in kinds
            )
            self._patterns[key] = Patterns(
                fingerprint.pattern for fingerprint in fingerprints if fingerprint.target == runner.target.text
            )
        return self._patterns[key].any_matches(Part.whole(case))

    def _settle(self, runner: Runner, case: Case) -> Verdict:
        """Judge a case, and put a failure down to a finding, old or new."""
        worker = runner.worker
        apart = worker.runs_apart and (bool(defects(case.graph)) or self._may_repeat(runner, case, _DAMAGING))
        verdict = runner.examine(case, first=True, apart=apart, quick=self._quick)
        if not verdict.kind:
            return verdict
        if verdict.kind in _OVERRUNNING and worker.forks and not apart:
            with contextlib.suppress(Interrupted):
                worker.refresh()
        if fingerprint := self._recognise(runner, case, verdict) or self._follow_up(runner, case, verdict):
            self.outcome.hits[fingerprint] += 1
            self.outcome.victims.setdefault(fingerprint, []).append(mark_of(case))
            return verdict
        return Verdict("undecided", message="it timed out once, but never again")

    def _recognise(self, runner: Runner, case: Case, verdict: Verdict) -> Fingerprint | None:
        known = standing_of(runner).fingerprints
        fingerprint = recognise((*known, *self.fingerprints), runner.target.text, case, verdict)
        return fingerprint and known.get(fingerprint, fingerprint)

    def _follow_up(self, runner: Runner, case: Case, verdict: Verdict) -> Fingerprint | None:
        """Memory that an earlier case damaged can make an innocent one fail, so ask a fresh worker first."""
        if case.after:
            case, verdict = replace(case, after=()), replace(verdict, after=case.after)
        try:
            confirmed = runner.examine(case, fresh=True)
        except Interrupted:  # A hang takes that long to repeat. It must not leave the run green.
            return self._record(runner, as_it_stands(runner, case, verdict))
        if not confirmed.kind:
            return self._flaky(runner, case, verdict)
        if repeated := self._recognise(runner, case, confirmed):
            return repeated
        # An old defect often shows first as a later node's complaint, and is known only once that is cut away.
        small = reduced(runner, case, confirmed)
        was_an_echo = small.trial and small.verdict.symptom != confirmed.symptom
        if was_an_echo and (repeated := self._recognise(runner, small.case, small.verdict)):
            return repeated
        others = [other for other in self._runners if other is not runner]
        return self._record(runner, described(runner, small, others))

    def _flaky(self, runner: Runner, case: Case, verdict: Verdict) -> Fingerprint | None:
        """Any case can be a flaky defect's victim. But a baseline must not excuse one that also fails by itself."""
        flaky = (runner.target.text, "flaky", signature(verdict.message))
        alike = [
            fingerprint
            for fingerprint in self.fingerprints
            if (fingerprint.target, fingerprint.kind, fingerprint.signature) == flaky
        ]
        repeated = next((c for c in alike if not runner.target.known or c.pattern.matches(Part.whole(case))), None)
        return repeated or self._record(runner, triage_flaky(runner, case, verdict)) or next(iter(alike), None)

    def _record(self, runner: Runner, finding: Finding | None) -> Fingerprint | None:
        if not finding:
            return None
        self.outcome.findings.append(_held_to_baseline(runner, finding))
        self.fingerprints.append(finding.fingerprint)
        return finding.fingerprint


def _declined(target: str, entry: Entry) -> Remark:
    name = f"{entry.accepted.title} ({entry.accepted.id})"
    if defects(entry.case.graph):
        return Remark(target, f"the invalid graph of the baseline's entry {name} is now unsupported")
    advice = "if that is intended, remove the entry"
    return Remark(target, f"support has shrunk: the baseline's entry {name} is now unsupported; {advice}", fails=True)


def _held_to_baseline(runner: Runner, finding: Finding) -> Finding:
    return replace(finding, known=accepted_as(runner, finding))


@contextlib.contextmanager
def _noting_errors(tally: Tally) -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        tally.error = str(error)
