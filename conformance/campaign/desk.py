"""One target's part in running a batch."""

import contextlib
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, get_args

from nnconform.backends.process import Interrupted
from nnconform.backends.target import Unavailable
from nnconform.conformance.baseline.standing import standing_of
from nnconform.conformance.campaign.corpus import Reached, features_of, size_of
from nnconform.conformance.campaign.hindsight import hindsight_of, signs_of
from nnconform.conformance.findings.finding import DAMAGING, OVERRUNNING, Entry, Fingerprint
from nnconform.conformance.findings.messages import gist
from nnconform.conformance.findings.pattern import Patterns
from nnconform.conformance.findings.traits import Part
from nnconform.conformance.judge import UNCHANGED, Kind, Verdict
from nnconform.conformance.results.tally import Outcome, Remark, Tally, mark_of
from nnconform.conformance.runner import Runner
from nnconform.conformance.triage.attribution import Attribution
from nnconform.conformance.triage.flaky import explains
from nnconform.graph.memo import while_it_lives
from nnconform.graph.model import Case
from nnconform.graph.validity import defects

if TYPE_CHECKING:
    from nnconform.conformance.campaign.batch import Batch

SAMPLE = 25
"""We count the traits of every 25th case. On every 100th at least, we ask what the target's optimizer did."""
FOLLOWED_EVERY = 5
"""A run that steers asks a runtime about the rewrites of only every 5th fresh case, as that costs three plain loads.

An even number would always meet the cases of real size, or always miss them.
"""
CHECKED_EVERY = 16
"""An adaptive batch runs only one in 16 of the cases that it expects to teach nothing."""
_EVERY_KIND = frozenset(get_args(Kind))


class Desk:
    """A desk runs one slice of a batch on one target, and adds what it learns to the slice's outcome."""

    def __init__(
        self, runner: Runner, runners: Sequence[Runner], batch: "Batch", cases: Sequence[Case], outcome: Outcome
    ) -> None:
        self._batch, self._runner, self._outcome, text = batch, runner, outcome, runner.target.text
        self.is_old = runner.target.is_old
        self.tally = outcome.tallies[text] = Tally()
        own = [fingerprint for fingerprint in batch.fingerprints if fingerprint.target == text]
        self.triage = Attribution(runner, [other for other in runners if other is not runner], own, cases)
        self.reached = Reached()
        self._patterns: dict[tuple[frozenset[str], int], Patterns] = {}
        self._signs = while_it_lives(self._signs_of)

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
        for finding in (*standing.failing.values(), *standing.regressed):
            outcome.victims.setdefault(finding.fingerprint, []).append(mark_of(finding.case))
        outcome.cleared += [(text, entry.accepted) for entry in standing.fixed]
        outcome.remarks += [_declined(text, entry) for entry in standing.declined]
        self.tally.remember("passed", "".join(mark_of(entry.case) for entry in standing.fixed))
        self.tally.remember("unsupported", "".join(mark_of(entry.case) for entry in standing.declined))
        # A job replays the baseline in its first batch only, so that batch must not learn from these findings.
        aside = replace(self.triage, fingerprints=[], findings=outcome.findings)
        for entry in standing.changed:
            if (verdict := self._runner.examine_on_each(entry.case)).kind:
                with self._runner.turned_to(verdict.cpu):
                    aside.cause_of(entry.case, verdict)
        for finding in standing.regressed:  # It needs a finding of its own only if no new defect explains it.
            verdict = self._runner.examine(finding.case)
            cause = verdict.kind and aside.cause_of(finding.case, verdict)
            if not any(other.fingerprint == cause and not other.known for other in outcome.findings):
                outcome.findings.append(finding)

    def is_held_against(self, other: "Desk") -> bool:
        return self.is_old != other.is_old

    def examine(self, case: Case, index: int, rivals: Sequence["Desk"]) -> Verdict:
        """Both sides of `--against` take the same precautions, so that their workers meet the same cases."""
        runner, is_valid, cpus = self._runner, not defects(case.graph), list(self._runner.workers)
        runner.turn_to(cpus[int.from_bytes(case.digest[:4]) % len(cpus)])
        worker = runner.worker

        def may_repeat(kinds: frozenset[str]) -> bool:
            return any(desk._may_repeat(case, kinds) for desk in (self, *rivals))

        costly = frozenset({"hang"} if worker.forks else {"hang", "crash"})
        if self._batch.adaptive and index % CHECKED_EVERY:
            if may_repeat(costly):
                return Verdict("skipped", message="would repeat a known crash or hang")
            if all(hindsight_of(desk._runner).foresees_waste(desk._signs(case)) for desk in (self, *rivals)):
                return Verdict("skipped", message="such cases were unsupported, or repeated a known defect")
        apart = worker.runs_apart and (not is_valid or may_repeat(DAMAGING))
        self.count_entered()  # Earlier cases and experiments have entered these, so they must not steer.
        examine = runner.examine if self._batch.quick else runner.examine_on_each
        verdict = examine(case, first=True, apart=apart, quick=self._batch.quick)
        runner.turn_to(verdict.cpu)
        if is_valid:
            self._note_reach(case, verdict, index)
        if verdict.kind in OVERRUNNING and worker.forks and not apart:
            with contextlib.suppress(Interrupted):
                runner.worker.refresh()
        return verdict

    def count_entered(self) -> set[str]:
        """Count the functions that an emulated target has entered since the last call, and return them."""
        entered = self._runner.take_entered()
        self.tally.entered |= entered
        return entered

    def _note_reach(self, case: Case, verdict: Verdict, index: int) -> None:
        """Ask the target which rewrites and code the case set off, and keep the case if any are new."""
        runner, launch = self._runner, self._runner.target.launch
        is_due = self._batch.steers and (not self._batch.is_fresh or index % FOLLOWED_EVERY == 0)
        # Asking loads the model a second time, which is too slow on an emulated target.
        is_followed = launch.only_optimizes or (launch.lists_passes and is_due and not launch.library)
        is_asked = is_followed or index % (4 * SAMPLE) == 0
        has_run = verdict is not UNCHANGED and (verdict.status == "passed" or verdict.kind == "wrong-value")
        names = set(runner.worker.rewrites(case, runner.target.timeout)) if is_asked and has_run else set()
        self.tally.rewrites.update(names)
        entered = self.count_entered()
        if self._batch.steers and verdict.status == "passed":
            text, size = runner.target.text, size_of(case)
            rewrites = features_of(text, launch.passes, names, case)
            # Only these are varied. Fresh cases enter more new code than variations do, in the same time.
            self.reached.hits.update(rewrites if is_followed else ())
            for feature in (*rewrites, *features_of(text, (), entered, case)):
                if size <= runner.reached.get(feature, size):
                    runner.reached[feature] = size
                    self.reached.cases.append((feature, case))

    def settle(
        self, case: Case, verdict: Verdict, rivals: Mapping["Desk", Verdict]
    ) -> tuple[Verdict, Fingerprint | None]:
        """Name the finding that explains a failure. The old target gets a finding only if the new one passes."""
        if verdict.status != "skipped":
            hindsight_of(self._runner).learn(self._signs(case), verdict.status in ("failed", "unsupported"))
        passing = [desk for desk, theirs in rivals.items() if theirs.status == "passed"]
        if passing and verdict.status == "unsupported" and not self.is_old and not defects(case.graph):
            self.tally.lost[gist(verdict.message)] += 1
        if not verdict.kind or (self.is_old and not passing):
            return verdict, None
        rival, crashes = next(iter(passing or rivals), None), self._runner.crashes
        crashes.clear()
        for desk in (self, *rivals):
            desk._runner.turn_to(verdict.cpu)
        cause = self._triage_beside(rival, rivals[rival] if rival else None).cause_of(case, verdict)
        # If an experiment crashed and does not crash again, no later case may ever show that defect.
        for other, crash in list(crashes.values()) if verdict.kind not in DAMAGING and not self.is_old else ():
            if not explains(self._runner.examine(other, fresh=True), crash):
                self._triage_beside(rival, rival._runner.examine(other) if rival else None).cause_of(other, crash)
        return (verdict, cause) if cause else (Verdict("undecided", message="it timed out once, but never again"), None)

    def _triage_beside(self, rival: "Desk | None", theirs: Verdict | None) -> Attribution:
        if not (rival and theirs):
            return self.triage
        return replace(self.triage, rival=rival._runner, is_unshared=not theirs.kind)

    def _may_repeat(self, case: Case, kinds: frozenset[str]) -> bool:
        """Whether the case holds the trigger of a known failure of one of these kinds."""
        return any(self._known_patterns(kinds).matching(Part.whole(case)))

    def _signs_of(self, case: Case) -> set[Hashable]:
        """Only a fresh case of a run that steers has any. All others were chosen for a reason."""
        is_optional = self._batch.steers and self._batch.is_fresh
        return signs_of(case, self._known_patterns(_EVERY_KIND)) if is_optional else set()

    def _known_patterns(self, kinds: frozenset[str]) -> Patterns:
        if (key := (kinds, len(self.triage.fingerprints))) not in self._patterns:
            self._patterns[key] = Patterns(known.pattern for known in self.triage.known() if known.kind in kinds)
        return self._patterns[key]


def _declined(target: str, entry: Entry) -> Remark:
    name = f"{entry.accepted.title} ({entry.accepted.id})"
    if defects(entry.case.graph):
        return Remark(target, f"the invalid graph of the baseline's entry {name} is now unsupported")
    advice = "if that is intended, remove the entry"
    return Remark(target, f"support has shrunk: the baseline's entry {name} is now unsupported; {advice}", fails=True)
