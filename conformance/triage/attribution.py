"""Putting each failure of a target down to a finding: one that is known already, or a new one.

A failure goes through these steps, until it turns out to be known or flaky:

1. If the case holds the trigger of a known finding, experiments show whether it is the same defect.
2. The case runs again in a fresh worker, because an earlier case may have damaged the old one.
3. The reducer shrinks it, large cuts first. It brings in no unusual trait, and takes no step that a known defect
   explains, as either could lead to another defect. If a piece of the result fails by itself, and not by a wrong
   value, that piece is the cause and is reduced instead.
4. The explainer tries it without each trait, with other ops and with other types. That gives the fingerprint.
5. Parts of the target are switched off, one after another, to find the culprit.
6. A few similar cases that pass are kept for the baseline.
"""

import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from nnconform.backends.process import Interrupted
from nnconform.backends.target import Unavailable
from nnconform.conformance.baseline.standing import standing_of
from nnconform.conformance.findings.covers import covers
from nnconform.conformance.findings.finding import Accepted, Failure, Finding, Fingerprint
from nnconform.conformance.judge import Verdict
from nnconform.conformance.runner import Runner
from nnconform.conformance.triage import flaky
from nnconform.conformance.triage.experiments import Leftover, without_trigger
from nnconform.conformance.triage.investigation import describe, reduce
from nnconform.conformance.triage.near_misses import near_misses
from nnconform.conformance.triage.probe import guessing_timeout
from nnconform.conformance.triage.progress import Progress
from nnconform.conformance.triage.regression import why_shared
from nnconform.graph.editing import Sketch
from nnconform.graph.model import Case


@dataclass
class Attribution:
    runner: Runner
    others: Sequence[Runner]
    fingerprints: list[Fingerprint]
    """These describe the target's earlier findings, apart from the baseline's. Each new finding is added."""
    cases: Sequence[Case] = ()
    """The batch's cases, among which a finding's near misses are sought."""
    findings: list[Finding] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    rival: Runner | None = None
    """With `--against`, the target on the other side."""
    is_unshared: bool = False
    """The rival did not fail the case in hand, so the case is reduced only as far as that stays so."""

    @cached_property
    def _asked(self) -> Runner:
        return self.runner.unlike(self.rival) if self.rival and self.is_unshared else self.runner

    def known(self) -> dict[Fingerprint, Fingerprint]:
        """Every fingerprint that a failure may repeat, each with the one under which its hits are counted."""
        own = {one: one for one in self.fingerprints if not (self.is_unshared and one.circumstance == "shared")}
        return own | standing_of(self.runner).fingerprints

    def cause_of(self, case: Case, verdict: Verdict) -> Fingerprint | None:
        """Return the fingerprint that explains the failure. A hang that never repeats has none: it may be load."""
        if case.after:
            case, verdict = replace(case, after=()), replace(verdict, after=case.after)
        return self._recognised(case, verdict) or self._investigated(case, verdict)

    def _as_given(self, case: Case, verdict: Verdict) -> Leftover | None:
        """The failure in the ops that the target is given, if those are others. One defect then has one spelling."""
        rewrite = self.runner.target.launch.as_given
        if not rewrite or (graph := rewrite(case.graph)).nodes == case.graph.nodes:
            return None
        if not (given := Sketch.of(replace(case, graph=graph)).build()):
            return None
        again = self._asked.examine(given, apart=True, timeout=guessing_timeout(self.runner, verdict.kind))
        return (given, replace(again, after=verdict.after)) if again.symptom == verdict.symptom else None

    def _traced(
        self, case: Case, verdict: Verdict, tried: Sequence[Fingerprint] = ()
    ) -> tuple[Fingerprint | None, Leftover | None]:
        """A known defect that shows in the case, if any does, and the piece that no known defect explains."""
        assert verdict.symptom
        failure = Failure(case, *verdict.symptom)
        for known, counted_as in self.known().items():
            if known in tried or (answer := covers(known, failure)) == "different":
                continue
            if answer == "same":
                return counted_as, None
            if not (experiment := without_trigger(self._asked, known, case, verdict)):
                continue
            results = {known.pattern.trigger: bool(experiment.leftover)}
            if covers(known, replace(failure, fails_without=results)) == "same":
                return counted_as, None
            assert experiment.leftover
            # A smaller piece may hold the same defect a second time.
            is_smaller = len(experiment.leftover[0].graph.nodes) < len(case.graph.nodes)
            other, leftover = self._traced(*experiment.leftover, () if is_smaller else (*tried, known))
            return other or counted_as, leftover
        return None, (case, verdict)

    def _recognised(self, case: Case, verdict: Verdict) -> Fingerprint | None:
        """If a known defect shows but is not all that is wrong, the rest is investigated."""
        known, leftover = self._traced(case, verdict)
        if known and leftover and self._asked.examine(leftover[0], fresh=True).kind:
            return self._investigated(*leftover) or known
        return known

    def _is_explained(self, case: Case, verdict: Verdict) -> bool:
        return not self._traced(case, verdict)[1]

    def _investigated(self, case: Case, seen: Verdict) -> Fingerprint | None:
        """Whatever ends an investigation early, the failure is real, and is reported as far as it got."""
        progress, runner = Progress(case, seen), self._asked
        why = f"it also fails on {self.rival.target.text}" if self.rival and not self.is_unshared else ""
        try:
            if given := self._as_given(case, seen):
                return self._recognised(*given) or self._investigated(*given)
            # Memory that an earlier case damaged can make an innocent one fail, so a fresh worker is asked first.
            # A hang is slow to repeat, so only its reduced case is confirmed.
            confirmed = seen if seen.kind == "hang" else runner.examine(case, fresh=True)
            if flaky.explains(confirmed, seen):
                progress.verdict = confirmed
                reduce(runner, progress, self._is_explained)
            if progress.probe:
                known, leftover = self._traced(progress.case, progress.verdict)
                if not leftover:  # Taking nodes away has uncovered a known defect.
                    return known
                describe(runner, progress, self.others)
                pattern = progress.finding(runner).fingerprint.pattern
                progress.passing = near_misses(runner, progress.probe, pattern, progress.case, self.cases)
            else:
                progress.case, progress.verdict = case, seen
                flaky.classify(self.runner, progress)
                if seen.kind == "hang" and progress.case.after and not self.runner.examine(progress.case).kind:
                    return None
                if repeated := self._covering(progress.finding(runner)):
                    return repeated
                flaky.shrink(self.runner, progress)
            why = why_shared(self.runner, self.rival, progress) if self.rival else ""
        except (Interrupted, Unavailable):
            pass
        except Exception as error:
            traceback.print_exc()
            self.errors.append(f"nnconform itself failed while reducing a case: {error!r}")
        return self._record(progress, why)

    def _record(self, progress: Progress, why_shared: str) -> Fingerprint:
        finding = progress.finding(self.runner)
        known = standing_of(self.runner).entry_for(finding.failure)
        if why_shared and not known:
            finding = replace(progress, circumstance="shared").finding(self.runner)
            known = Accepted(finding.id, finding.title, why_shared)
        self.findings.append(replace(finding, known=known))
        self.fingerprints.append(finding.fingerprint)
        return finding.fingerprint

    def _covering(self, finding: Finding) -> Fingerprint | None:
        known = self.known()
        return next((known[other] for other in known if covers(other, finding.failure) == "same"), None)
