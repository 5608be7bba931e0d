"""Running one batch of cases on every target.

Unless a batch is `adaptive`, its outcome depends on nothing but the batch. So batches can run anywhere, and their
outcomes can be added up in any order.
"""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from nnconform.backends.process import Interrupted
from nnconform.backends.target import Unavailable
from nnconform.conformance.baseline.standing import standing_of
from nnconform.conformance.findings.finding import DAMAGING, OVERRUNNING, Entry, Fingerprint
from nnconform.conformance.findings.pattern import Patterns
from nnconform.conformance.findings.traits import Part, traits_of
from nnconform.conformance.judge import Verdict
from nnconform.conformance.results.tally import Outcome, Remark, Tally, mark_of
from nnconform.conformance.runner import Runner, Target
from nnconform.conformance.triage.attribution import Attribution
from nnconform.graph.model import Case
from nnconform.graph.validity import defects
from nnconform.oracles.expectation import expect
from nnconform.oracles.panel import consult_ahead, unanimous

SAMPLE = 25
"""The traits of one case in so many are counted. On a quarter of those, a target is asked what its optimizer did."""
AHEAD = 50
"""The oracles are given so many cases at a time."""
COSTLY_REPEAT_SHARE = 16
"""An adaptive batch runs one in so many of the cases that are known to hang or to cost a restart."""

Cases = Callable[[], Sequence[Case]]
"""It makes a batch's cases, in the job that runs them. It must pickle."""


@dataclass(frozen=True)
class Batch:
    cases: Cases
    targets: tuple[Target, ...]
    start: int = 0
    fingerprints: tuple[Fingerprint, ...] = ()
    """Those of the findings so far. A failure that repeats one is counted, and is not reduced again."""
    adaptive: bool = False
    quick: bool = False
    """A result that has the very bits of both oracles passes without its bounds being worked out."""
    slice_seconds: float = 1.5
    """The job reports back this often, and is then sent the rest of the batch."""


@dataclass(frozen=True)
class Slice:
    """What a job sends back."""

    outcome: Outcome
    rest: Batch | None


def run_slice(batch: Batch, runners: Sequence[Runner], winding_down: Callable[[], bool]) -> Slice:
    """Run the batch from its `start` until it ends or it is time to report back."""
    outcome = Outcome()
    desks = [_Desk(batch, runner, runners, outcome) for runner in runners]
    cases, position = batch.cases(), batch.start
    with contextlib.suppress(Interrupted):
        for desk in desks:
            with desk.noting_errors():
                desk.tell_standing()
        report_at = time.monotonic() + batch.slice_seconds
        # Even a run that is shorter than its start-up judges one case.
        while position < len(cases) and not (winding_down() and position > batch.start):
            if (position - batch.start) % AHEAD == 0:
                consult_ahead(cases[position : position + AHEAD])
            if not _run_case(cases[position], position, desks, outcome):
                break
            _note_case(cases[position], position, batch.quick, outcome)
            position += 1
            if time.monotonic() > report_at or (batch.adaptive and any(desk.triage.findings for desk in desks)):
                break
    found = [finding for desk in desks for finding in desk.triage.findings]
    outcome.findings += found
    outcome.errors += [error for desk in desks for error in desk.triage.errors]
    fingerprints = tuple(dict.fromkeys((*batch.fingerprints, *(finding.fingerprint for finding in found))))
    return Slice(outcome, replace(batch, start=position, fingerprints=fingerprints) if position < len(cases) else None)


def _run_case(case: Case, index: int, desks: Sequence["_Desk"], outcome: Outcome) -> bool:
    """Whether any target was left to run the case. It is counted for all targets or, if interrupted, for none."""
    results = []
    for desk in (desk for desk in desks if not desk.tally.error):
        with desk.noting_errors():
            results.append((desk.tally, *desk.settle(case, index)))
    is_valid = not defects(case.graph)
    for tally, verdict, cause in results:
        tally.count(verdict, is_valid)
        if is_valid:
            tally.cover(case.graph, verdict.status)
        if is_valid or verdict.status == "passed":  # To decline an invalid graph is no loss of support.
            tally.remember(verdict.status, mark_of(case))
        if cause:
            outcome.hits[cause] += 1
            outcome.victims.setdefault(cause, []).append(mark_of(case))
    return bool(results)


def _note_case(case: Case, index: int, quick: bool, outcome: Outcome) -> None:
    if not (quick and unanimous(case)):
        expected = expect(case)
        outcome.disputes.update(f"{oracle} {dispute}" for oracle, dispute in expected.disputes.items())
        if expected.broke_an_oracle:
            outcome.oracle_failures[mark_of(case)] = case
            outcome.remarks.append(Remark("", "the cases on which an oracle broke are in oracle-failures/"))
    if index % SAMPLE == 0:
        outcome.traits.update(traits_of(case))
        outcome.sampled += 1


class _Desk:
    """One target's part of a slice."""

    def __init__(self, batch: Batch, runner: Runner, runners: Sequence[Runner], outcome: Outcome) -> None:
        self._batch, self._runner, self._outcome, text = batch, runner, outcome, runner.target.text
        self.tally = outcome.tallies[text] = Tally()
        own = [fingerprint for fingerprint in batch.fingerprints if fingerprint.target == text]
        self.triage = Attribution(runner, [other for other in runners if other is not runner], own)
        self._patterns: dict[tuple[frozenset[str], int], Patterns] = {}

    @contextlib.contextmanager
    def noting_errors(self) -> Iterator[None]:
        try:
            yield
        except Unavailable as error:
            self.tally.error = str(error)

    def tell_standing(self) -> None:
        standing, outcome, text = standing_of(self._runner), self._outcome, self._runner.target.text
        if standing.is_told:
            return
        standing.is_told = True
        outcome.findings += standing.failing.values()
        outcome.victims |= {finding.fingerprint: [mark_of(finding.case)] for finding in standing.failing.values()}
        outcome.cleared += [(text, entry.accepted) for entry in standing.fixed]
        outcome.remarks += [_declined(text, entry) for entry in standing.declined]
        self.tally.remember("passed", "".join(mark_of(entry.case) for entry in standing.fixed))
        self.tally.remember("unsupported", "".join(mark_of(entry.case) for entry in standing.declined))
        # Every job replays the baseline, so what that finds must not make this batch differ from another job's.
        aside = replace(self.triage, fingerprints=[], findings=outcome.findings)
        for entry in standing.changed:
            if (verdict := self._runner.examine(entry.case)).kind:
                aside.cause_of(entry.case, verdict)

    def settle(self, case: Case, index: int) -> tuple[Verdict, Fingerprint | None]:
        """Judge a case, and put a failure down to a finding."""
        runner, worker, is_valid = self._runner, self._runner.worker, not defects(case.graph)
        costly = frozenset({"hang"} if worker.forks else {"hang", "crash"})
        if self._batch.adaptive and index % COSTLY_REPEAT_SHARE and self._may_repeat(case, costly):
            return Verdict("skipped", message="would repeat a known crash or hang"), None
        apart = worker.runs_apart and (not is_valid or self._may_repeat(case, DAMAGING))
        verdict = runner.examine(case, first=True, apart=apart, quick=self._batch.quick)
        if index % (4 * SAMPLE) == 0 and verdict.status == "passed" and is_valid:
            self.tally.rewrites.update(set(worker.rewrites(case, runner.target.timeout)))
        if not verdict.kind:
            return verdict, None
        cause = self.triage.cause_of(case, verdict)
        if verdict.kind in OVERRUNNING and worker.forks and not apart:
            with contextlib.suppress(Interrupted):
                worker.refresh()
        return (verdict, cause) if cause else (Verdict("undecided", message="it timed out once, but never again"), None)

    def _may_repeat(self, case: Case, kinds: frozenset[str]) -> bool:
        """Whether the case holds the trigger of a known failure of one of these kinds."""
        if (key := (kinds, len(self.triage.fingerprints))) not in self._patterns:
            self._patterns[key] = Patterns(known.pattern for known in self.triage.known() if known.kind in kinds)
        return self._patterns[key].any_matches(Part.whole(case))


def _declined(target: str, entry: Entry) -> Remark:
    name = f"{entry.accepted.title} ({entry.accepted.id})"
    if defects(entry.case.graph):
        return Remark(target, f"the invalid graph of the baseline's entry {name} is now unsupported")
    advice = "if that is intended, remove the entry"
    return Remark(target, f"support has shrunk: the baseline's entry {name} is now unsupported; {advice}", fails=True)
