"""From a failing case to a finding: confirm it, reduce it, explain it."""

import contextlib
import time
import traceback
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from nnconform.backends.culprit import Culprit
from nnconform.backends.process import Interrupted
from nnconform.backends.target import Unavailable
from nnconform.conformance.findings.finding import Evidence, Finding, Fingerprint
from nnconform.conformance.findings.grouping import systemic_groups
from nnconform.conformance.findings.traits import TRAITS, Part
from nnconform.conformance.judge import Kind, Verdict
from nnconform.conformance.runner import Runner
from nnconform.conformance.triage.culprit import FLAKY, find_culprit
from nnconform.conformance.triage.edits.table import neighbours
from nnconform.conformance.triage.edits.wiring import subgraphs
from nnconform.conformance.triage.explainer import Explanation, Trial, explain, unexplained
from nnconform.conformance.triage.reducer import reductions
from nnconform.graph.model import Case

FLAKY_REPEATS = 16
"""How often a failure that did not repeat gets another chance."""
_FLAKY_SECONDS = 10
_HISTORY_ELEMENTS = 500_000
_SHORTEST_HANG_SECONDS = 0.3


def recognise(fingerprints: Iterable[Fingerprint], target: str, case: Case, verdict: Verdict) -> Fingerprint | None:
    """The known failure that this one repeats, if any."""
    alike = [
        fingerprint
        for fingerprint in fingerprints
        if fingerprint.target == target and (fingerprint.kind, fingerprint.signature) == verdict.symptom
    ]
    whole = blamed = Part.whole(case)
    if verdict.mismatch:
        blamed = Part(case, case.graph.nodes_behind([case.graph.outputs[verdict.mismatch.output]]))
        if not verdict.mismatch.run:
            alike = [fingerprint for fingerprint in alike if "a second run" not in fingerprint.pattern.needs]
    # A fusion can also go wrong through a reader that lies elsewhere, so only lone nodes are ruled out.
    matching = (
        fingerprint
        for fingerprint in alike
        if fingerprint.pattern.matches(whole if len(fingerprint.pattern.ops) > 1 else blamed)
    )
    systemic = (group[0] for need, group in systemic_groups(alike) if TRAITS[need].holds(blamed))
    return next(matching, None) or next(systemic, None)


@dataclass
class Progress:
    """The best so far, which is reported if the run ends in the middle."""

    case: Case
    verdict: Verdict
    flaky: bool = False
    trial: Trial | None = None
    """How to ask about variants, once the case is reduced and fails reliably."""
    explanation: Explanation | None = None
    culprit: Culprit | None = None


@contextlib.contextmanager
def _cut_short() -> Iterator[None]:
    """Whatever ends a reduction early, the failure is real and is reported as far as it got."""
    try:
        yield
    except (Interrupted, Unavailable):
        pass
    except Exception:
        traceback.print_exc()


def triage(runner: Runner, case: Case, confirmed: Verdict, others: Sequence[Runner] = ()) -> Finding:
    return described(runner, reduced(runner, case, confirmed), others)


def reduced(runner: Runner, case: Case, confirmed: Verdict) -> Progress:
    """`confirmed` is the failure as a fresh worker gave it."""
    progress = Progress(case, confirmed)
    with _cut_short():
        _investigate(runner, progress)
    return progress


def described(runner: Runner, progress: Progress, others: Sequence[Runner]) -> Finding:
    """With what the failure needs, the `others` that it passes on, and its culprit."""
    if not (progress.trial or progress.explanation):  # Its reduction was cut short.
        return _finding(runner, progress, ())
    passes_on: list[str] = []
    with _cut_short():
        if progress.trial:
            progress.explanation = explain(progress.case, progress.trial)
        for other in others:
            with contextlib.suppress(Unavailable):
                if other.examine(progress.case).status == "passed":
                    passes_on.append(other.target.text)
        if not progress.flaky:
            progress.culprit = find_culprit(runner, progress.case, progress.verdict)
    return _finding(runner, progress, tuple(passes_on))


def as_it_stands(runner: Runner, case: Case, verdict: Verdict) -> Finding:
    return _finding(runner, Progress(case, verdict), ())


def triage_flaky(runner: Runner, case: Case, seen: Verdict) -> Finding | None:
    """For a failure that a fresh worker did not repeat. None for a hang that never comes back, as the machine may
    have been busy.
    """
    progress, comes_back = Progress(replace(case, after=_recent(seen.after) or (case,)), seen, flaky=True), True
    with _cut_short():
        if verdict := _fails_sometimes(runner, case):
            progress.case, progress.verdict = case, verdict
            _reduce_flaky(runner, progress)
        elif comes_back := bool(runner.examine(progress.case).kind):
            _shorten_history(runner, progress)
    return _finding(runner, progress, ()) if comes_back or seen.kind != "hang" else None


def _recent(history: Sequence[Case]) -> tuple[Case, ...]:
    """As many of the last cases as a case file has room for."""
    totals = accumulate(sum(type_.size for type_ in case.graph.operands.values()) for case in reversed(history))
    return tuple(history[len(history) - sum(total <= _HISTORY_ELEMENTS for total in totals) :])


def _shorten_history(runner: Runner, progress: Progress) -> None:
    give_up = time.monotonic() + _FLAKY_SECONDS
    while (middle := len(after := progress.case.after) // 2) and time.monotonic() < give_up:
        halves = (replace(progress.case, after=half) for half in (after[middle:], after[:middle]))
        if not (shorter := next((case for case in halves if runner.examine(case).kind), None)):
            return
        progress.case = shorter


class _Probe:
    """Asks whether variants of a case fail as it does, and asks about each only once."""

    def __init__(self, runner: Runner, like: Verdict, by_message: bool, careful: bool) -> None:
        self._runner, self._like, self._by_message, self._careful = runner, like, by_message, careful
        self._verdicts: dict[bytes, Verdict] = {}
        # Each hang costs a whole timeout, so guess with a short one. The result is checked with the full one.
        hurried = like.kind == "hang" and not careful and not runner.target.slow
        self._timeout = max(runner.target.timeout / 20, _SHORTEST_HANG_SECONDS) if hurried else None

    def verdict(self, case: Case) -> Verdict:
        if case.digest not in self._verdicts:
            self._verdicts[case.digest] = self._runner.examine(case, fresh=self._careful, timeout=self._timeout)
        return self._verdicts[case.digest]

    def is_alike(self, verdict: Verdict) -> bool:
        return verdict.symptom == self._like.symptom if self._by_message else verdict.kind == self._like.kind

    def fails(self, case: Case) -> bool:
        return self.is_alike(self.verdict(case))

    def trial(self, case: Case) -> bool | None:
        return self.fails(case) if self.verdict(case).status in ("passed", "failed") else None


def _investigate(runner: Runner, progress: Progress) -> None:
    original, confirmed = progress.case, progress.verdict
    repeats = 0 if confirmed.kind == "hang" else 2
    again = runner.examine(original) if repeats else confirmed
    # Earlier attempts may have damaged the worker. If that misled the reducer, start over with fresh ones.
    for careful in (False, True) if again.kind == confirmed.kind else ():
        # A message that differs from run to run says nothing.
        probe = _Probe(runner, confirmed, by_message=again.symptom == confirmed.symptom, careful=careful)
        for case in reductions(original, probe.fails):
            progress.case, progress.verdict = case, probe.verdict(case)
        if cause := _cause_of_echo(runner, probe, progress):
            progress.case, progress.verdict = cause
            return _investigate(runner, progress)
        verdict = runner.examine(progress.case, fresh=True)
        if probe.is_alike(verdict) and all(probe.is_alike(runner.examine(progress.case)) for _ in range(repeats)):
            progress.verdict, progress.trial = verdict, probe.trial
            return None
        progress.case, progress.verdict = original, confirmed
        if not all(probe.is_alike(runner.examine(original, fresh=True)) for _ in range(2)):
            break
    return _reduce_flaky(runner, progress)


def _cause_of_echo(runner: Runner, probe: _Probe, progress: Progress) -> tuple[Case, Verdict] | None:
    """A piece of the reduced case that fails in another way. A wrong value explains no other kind of failure."""
    for piece in neighbours(progress.case, subgraphs):
        if probe.verdict(piece).kind not in (None, "wrong-value"):
            verdict = runner.examine(piece, fresh=True)
            if verdict.kind:
                return piece, verdict
    return None


def _fails_sometimes(runner: Runner, case: Case) -> Verdict | None:
    verdicts = (runner.examine(case) for _ in range(2 if runner.target.slow else FLAKY_REPEATS))
    return next((verdict for verdict in verdicts if verdict.kind), None)


def _reduce_flaky(runner: Runner, progress: Progress) -> None:
    """Variants of such a case prove nothing by passing, so it is reduced but not explained."""
    progress.flaky = True
    give_up = time.monotonic() + _FLAKY_SECONDS

    def fails(case: Case) -> bool:
        verdict = _fails_sometimes(runner, case) if time.monotonic() < give_up else None
        if verdict and verdict.kind == progress.verdict.kind:
            progress.case, progress.verdict = case, verdict
        return progress.case is case

    for _ in reductions(progress.case, fails):
        pass
    progress.explanation = unexplained(progress.case)


def _finding(runner: Runner, progress: Progress, passes_on: tuple[str, ...]) -> Finding:
    case, verdict, target = progress.case, progress.verdict, runner.target
    assert verdict.symptom
    kind: Kind = "flaky" if progress.flaky else verdict.symptom[0]
    explanation = progress.explanation or unexplained(case)
    fingerprint = Fingerprint(target.text, kind, verdict.symptom[1], explanation.pattern)
    evidence = _evidence(runner, case, verdict)
    is_whole = progress.explanation is not None
    if progress.flaky and not case.after:  # This tells a replay to try it many times.
        case = replace(case, after=(case,))
    found = Finding(
        fingerprint, target.name, explanation.subjects, case, verdict.message, evidence, passes_on, is_whole
    )
    return replace(found, culprit=FLAKY if progress.flaky else progress.culprit)


def _evidence(runner: Runner, case: Case, verdict: Verdict) -> Evidence:
    expected = runner.expected(case)
    run, output = (verdict.mismatch.run, verdict.mismatch.output) if verdict.mismatch else (0, 0)
    name = case.graph.outputs[output]
    right = expected.result[run][output] if expected.result else None
    complete = run < len(verdict.runs) and len(verdict.runs[run]) == len(case.graph.outputs)
    actual = verdict.runs[run][output] if complete else None
    if verdict.kind != "wrong-value" or actual is None:
        return Evidence(name, run, expected.confirmed_by, right, actual)
    bound = expected.bounds[run][name]
    first_wrong = int(np.argmin(bound.accepts(actual)))
    radius = float(np.ravel(bound.radius)[first_wrong]) if np.isfinite(np.ravel(bound.value)[first_wrong]) else 0.0
    return Evidence(name, run, expected.confirmed_by, right, actual, first_wrong, radius)
