"""Running one batch of cases on every target.

Unless a batch is `adaptive`, its outcome depends on nothing but the batch. So batches can run anywhere, and their
outcomes can be added up in any order.
"""

import contextlib
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from nnconform.backends.process import Interrupted
from nnconform.conformance.campaign.corpus import Reached
from nnconform.conformance.campaign.desk import SAMPLE, Desk
from nnconform.conformance.findings.finding import Fingerprint
from nnconform.conformance.findings.traits import traits_of
from nnconform.conformance.judge import UNCHANGED, Verdict
from nnconform.conformance.results.tally import Outcome, Remark, mark_of
from nnconform.conformance.runner import Runner, Target
from nnconform.graph.model import Case
from nnconform.graph.validity import defects
from nnconform.oracles.expectation import expect
from nnconform.oracles.panel import consult_ahead, consulted, unanimous
from nnconform.oracles.service import ORACLES

AHEAD = 50
"""The oracles are asked about this many cases at a time."""

Cases = Callable[[], Sequence[Case]]
"""This function makes a batch's cases. It is pickled and sent to the job that runs them."""


@dataclass(frozen=True)
class Batch:
    cases: Cases
    targets: tuple[Target, ...]
    start: int = 0
    fingerprints: tuple[Fingerprint, ...] = ()
    """These describe the findings so far. A failure that repeats one is counted, and is not reduced again."""
    adaptive: bool = False
    quick: bool = False
    """A result that has the very bits of an independent oracle passes without its bounds being worked out.

    With `cpu=all`, a case also runs on only one of the processors.
    """
    steers: bool = False
    """Each target is asked what each case has reached in it."""
    is_fresh: bool = False
    """The cases are straight from the generator, and not stored cases or variations."""
    slice_seconds: float = 1.5
    """The job reports back this often, and is then sent the rest of the batch."""


@dataclass(frozen=True)
class Slice:
    """What a job sends back."""

    outcome: Outcome
    rest: Batch | None
    reached: Sequence[Reached] = ()


def run_slice(batch: Batch, runners: Sequence[Runner], winding_down: Callable[[], bool]) -> Slice:
    """Run the batch from its `start` until it ends or it is time to report back."""
    outcome = Outcome()
    cases, position = batch.cases(), batch.start
    desks = [Desk(runner, runners, batch, cases, outcome) for runner in runners]
    runtimes = [runner.target for runner in runners if not runner.target.launch.only_optimizes]

    def oracles_for(case: Case) -> Collection[str]:
        return {oracle for target in runtimes for oracle in target.witnesses(case)} if batch.quick else ORACLES

    with contextlib.suppress(Interrupted):
        for desk in desks:
            with desk.noting_errors():
                desk.tell_standing()
        report_at = time.monotonic() + batch.slice_seconds
        # Even a run that is shorter than its start-up judges one case.
        while position < len(cases) and not (winding_down() and position > batch.start):
            if (position - batch.start) % AHEAD == 0 and runtimes:
                consult_ahead(cases[position : position + AHEAD], oracles_for)
            if not (verdicts := _run_case(cases[position], position, desks, outcome)):
                break
            if any(verdict is not UNCHANGED and verdict.status != "skipped" for verdict in verdicts):
                _note_oracles(cases[position], batch.quick, outcome)
            if position % SAMPLE == 0:
                outcome.traits.update(traits_of(cases[position]))
                outcome.sampled += 1
            position += 1
            if time.monotonic() > report_at or (batch.adaptive and any(desk.triage.findings for desk in desks)):
                break
    for desk in desks:
        desk.count_entered()
    found = [finding for desk in desks for finding in desk.triage.findings]
    outcome.findings += found
    outcome.errors += [error for desk in desks for error in desk.triage.errors]
    fingerprints = tuple(dict.fromkeys((*batch.fingerprints, *(finding.fingerprint for finding in found))))
    rest = replace(batch, start=position, fingerprints=fingerprints) if position < len(cases) else None
    return Slice(outcome, rest, [desk.reached for desk in desks])


def _run_case(case: Case, index: int, desks: Sequence[Desk], outcome: Outcome) -> list[Verdict]:
    """The verdicts of the targets that are left. The case is counted for all targets or, if interrupted, for none."""
    verdicts, results = {}, []
    for desk in (desk for desk in desks if not desk.tally.error):
        with desk.noting_errors():
            verdicts[desk] = desk.examine(case, index, [other for other in desks if desk.is_held_against(other)])
    if any(desk.is_old for desk in desks if desk not in verdicts):
        return []  # Without the old target, every known failure would look new.
    for desk, verdict in verdicts.items():
        with desk.noting_errors():
            rivals = {other: verdicts[other] for other in verdicts if desk.is_held_against(other)}
            results.append((desk.tally, *desk.settle(case, verdict, rivals)))
    is_valid = not defects(case.graph)
    for tally, verdict, cause in results:
        tally.count(verdict, is_valid)
        if is_valid and verdict is not UNCHANGED:
            tally.cover(case, verdict.status)
        if is_valid or verdict.status == "passed":  # To decline an invalid graph is no loss of support.
            tally.remember(verdict.status, mark_of(case))
        if cause:
            outcome.hits[cause] += 1
            outcome.victims.setdefault(cause, []).append(mark_of(case))
    return [verdict for _, verdict, _ in results]


def _note_oracles(case: Case, quick: bool, outcome: Outcome) -> None:
    if not (quick and unanimous(case, consulted(case))):
        expected = expect(case)
        outcome.disputes.update(f"{oracle} {dispute}" for oracle, dispute in expected.disputes.items())
        if expected.broke_an_oracle:
            outcome.oracle_failures[mark_of(case)] = case
            outcome.remarks.append(Remark("", "the cases on which an oracle broke are in oracle-failures/"))
