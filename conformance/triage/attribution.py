"""Putting each failure of a target down to a finding: one that is known already, or a new one."""

import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from nnconform.backends.process import Interrupted
from nnconform.backends.target import Unavailable
from nnconform.conformance.baseline.standing import standing_of
from nnconform.conformance.findings.covers import covers
from nnconform.conformance.findings.finding import Accepted, Failure, Finding, Fingerprint
from nnconform.conformance.findings.pattern import Patterns
from nnconform.conformance.findings.traits import UNUSUAL, Part
from nnconform.conformance.judge import Verdict
from nnconform.conformance.runner import Runner
from nnconform.conformance.triage import flaky
from nnconform.conformance.triage.experiments import without_trigger
from nnconform.conformance.triage.investigation import describe, reduce
from nnconform.conformance.triage.near_misses import near_misses
from nnconform.conformance.triage.progress import Progress
from nnconform.conformance.triage.regression import why_shared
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
        if repeated := self._recognised(case, verdict):
            return repeated
        cause = self._investigated(case, verdict)
        if any(finding.known and finding.fingerprint == cause for finding in self.findings[-1:]):
            # On its way to a known defect, the reducer may have passed over a new one.
            return self._recognised(case, verdict) or cause
        return cause

    def _recognised(self, case: Case, verdict: Verdict, tried: Sequence[Fingerprint] = ()) -> Fingerprint | None:
        assert verdict.symptom
        failure = Failure(case, *verdict.symptom)
        for known, counted_as in self.known().items():
            if known in tried or covers(known, failure) != "unknown":
                continue
            if not (experiment := without_trigger(self._asked, known, case, verdict)):
                continue
            results = {known.pattern.trigger: bool(experiment.leftover)}
            if covers(known, replace(failure, fails_without=results)) == "same":
                return counted_as
            assert experiment.leftover
            leftover, its_verdict = experiment.leftover
            # A smaller piece may hold the same defect a second time.
            is_smaller = len(leftover.graph.nodes) < len(case.graph.nodes)
            if repeated := self._recognised(leftover, its_verdict, () if is_smaller else (*tried, known)):
                return repeated
            is_real = self._asked.examine(leftover, fresh=True).kind
            return (is_real and self._investigated(leftover, its_verdict)) or counted_as
        return None

    def _investigated(self, case: Case, seen: Verdict) -> Fingerprint | None:
        """Whatever ends an investigation early, the failure is real, and is reported as far as it got."""
        progress, runner = Progress(case, seen), self._asked
        why = f"it also fails on {self.rival.target.text}" if self.rival and not self.is_unshared else ""
        try:
            # Memory that an earlier case damaged can make an innocent one fail, so a fresh worker is asked first.
            # A hang is slow to repeat, so only its reduced case is confirmed.
            confirmed = seen if seen.kind == "hang" else runner.examine(case, fresh=True)
            if flaky.explains(confirmed, seen):
                progress.verdict = confirmed
                reduce(runner, progress, self._near_triggers(case, confirmed))
            if progress.probe:
                may_be_known = self._may_be_known(case, seen, progress.verdict)
                if may_be_known and (repeated := self._recognised(progress.case, progress.verdict)):
                    return repeated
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

    def _near_triggers(self, case: Case, verdict: Verdict) -> Patterns:
        """The known triggers that the case lacks, but that shrinking could bring in and so lead to the wrong defect."""
        triggers = (replace(known.pattern.trigger, dtypes=()) for known in self.known() if known.kind == verdict.kind)
        ordinary = (trigger for trigger in triggers if trigger.needs and UNUSUAL.isdisjoint(trigger.needs))
        return Patterns(trigger for trigger in ordinary if not trigger.matches(Part.whole(case)))

    def _may_be_known(self, case: Case, seen: Verdict, reduced: Verdict) -> bool:
        """Whether the reduced case may be a known defect. If not, it is explained in full, as a defect may widen."""
        assert seen.symptom
        was_unknown = any(covers(known, Failure(case, *seen.symptom)) == "unknown" for known in self.known())
        return was_unknown or reduced.symptom != seen.symptom

    def _covering(self, finding: Finding) -> Fingerprint | None:
        known = self.known()
        return next((known[other] for other in known if covers(other, finding.failure) == "same"), None)
