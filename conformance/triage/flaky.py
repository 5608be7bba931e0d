"""Investigating a failure that does not happen every time."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate

from nnconform.conformance.findings.finding import DAMAGING
from nnconform.conformance.judge import Verdict
from nnconform.conformance.runner import Runner
from nnconform.conformance.triage.explainer import any_op, fails_in_any_op, unexplained
from nnconform.conformance.triage.progress import Progress
from nnconform.conformance.triage.reducer import reductions
from nnconform.graph.model import Case

REPEATS = 16
"""How often a failure that did not repeat gets another chance."""
_SECONDS = 10
_HISTORY_ELEMENTS = 500_000


def explains(verdict: Verdict, seen: Verdict) -> bool:
    """Whether a later failure can be the one that was seen. A wrong value or a refusal does not explain a crash."""
    return verdict.kind in DAMAGING if seen.kind == "crash" else bool(verdict.kind)


def classify(runner: Runner, progress: Progress) -> None:
    """Learn whether the case fails by itself, and if so whether any other op does too."""
    case, seen = progress.case, progress.verdict
    progress.flaky, progress.explanation = True, any_op()
    progress.case = replace(case, after=_recent(seen.after) or (case,))
    if (verdict := _fails_sometimes(runner, case)) and explains(verdict, seen):
        progress.case, progress.verdict = case, verdict
        if not fails_in_any_op(partial(_fails_sometimes, runner)):
            progress.explanation = unexplained(case)


def shrink(runner: Runner, progress: Progress) -> None:
    """Reduce a flaky case. One pass proves nothing about it, so no experiment asks what it needs."""
    give_up = time.monotonic() + _SECONDS

    def fails(case: Case) -> bool:
        if time.monotonic() < give_up:
            verdict = runner.examine(case) if case.after else _fails_sometimes(runner, case)
            if verdict and verdict.kind == progress.verdict.kind:
                progress.case, progress.verdict = case, verdict
        return progress.case is case

    while middle := len(after := progress.case.after) // 2:
        if not any(fails(replace(progress.case, after=half)) for half in (after[middle:], after[:middle])):
            break

    def fails_again(case: Case) -> bool:
        return fails(replace(case, after=after))

    if after:
        # An earlier case that damages memory can crash any later one. A wrong value may be the later case's own
        # fault, as when it reads memory that it never wrote.
        if progress.verdict.kind in DAMAGING or not fails_again(progress.case):
            return
        if not fails_in_any_op(lambda other: runner.examine(replace(other, after=after)).kind):
            progress.explanation = unexplained(progress.case)
    for _ in reductions(replace(progress.case, after=()), fails_again):
        pass
    if progress.explanation != any_op():
        progress.explanation = unexplained(progress.case)


def _fails_sometimes(runner: Runner, case: Case) -> Verdict | None:
    verdicts = (runner.examine(case) for _ in range(2 if runner.target.slow else REPEATS))
    return next((verdict for verdict in verdicts if verdict.kind), None)


def _recent(history: Sequence[Case]) -> tuple[Case, ...]:
    """As many of the last cases as a case file has room for."""
    totals = accumulate(sum(type_.size for type_ in case.graph.operands.values()) for case in reversed(history))
    return tuple(history[len(history) - sum(total <= _HISTORY_ELEMENTS for total in totals) :])
