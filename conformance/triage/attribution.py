"""Putting each failure of a target down to a finding: one that is known already, or a new one."""

import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from nnconform.backends.process import Interrupted
from nnconform.backends.target import Unavailable
from nnconform.conformance.baseline.standing import standing_of
from nnconform.conformance.findings.covers import covers
from nnconform.conformance.findings.finding import Failure, Finding, Fingerprint
from nnconform.conformance.judge import Verdict
from nnconform.conformance.runner import Runner
from nnconform.conformance.triage import flaky
from nnconform.conformance.triage.experiments import without_trigger
from nnconform.conformance.triage.investigation import describe, reduce
from nnconform.conformance.triage.progress import Progress
from nnconform.graph.model import Case


@dataclass
class Attribution:
    runner: Runner
    others: Sequence[Runner]
    fingerprints: list[Fingerprint]
    """Those of this target's earlier findings, apart from the baseline's. Each new finding adds its own."""
    findings: list[Finding] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def known(self) -> dict[Fingerprint, Fingerprint]:
        """Every fingerprint that a failure may repeat, each with the one under which its hits are counted."""
        return {fingerprint: fingerprint for fingerprint in self.fingerprints} | standing_of(self.runner).fingerprints

    def cause_of(self, case: Case, verdict: Verdict) -> Fingerprint | None:
        """None for a hang that never comes back, because the machine may only have been busy."""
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
            if not (experiment := without_trigger(self.runner, known, case, verdict)):
                continue
            results = {known.pattern.trigger: bool(experiment.leftover)}
            if covers(known, replace(failure, fails_without=results)) == "same":
                return counted_as
            assert experiment.leftover
            leftover, its_verdict = experiment.leftover
            if repeated := self._recognised(leftover, its_verdict, (*tried, known)):
                return repeated
            is_real = self.runner.examine(leftover, fresh=True).kind
            return (is_real and self._investigated(leftover, its_verdict)) or counted_as
        return None

    def _investigated(self, case: Case, seen: Verdict) -> Fingerprint | None:
        """Whatever ends an investigation early, the failure is real, and is reported as far as it got."""
        progress = Progress(case, seen)
        try:
            # Memory that an earlier case damaged can make an innocent one fail, so a fresh worker is asked first.
            if (confirmed := self.runner.examine(case, fresh=True)).kind:
                progress.verdict = confirmed
                reduce(self.runner, progress)
                if self._may_be_known(case, seen, progress) and (
                    repeated := self._recognised(progress.case, progress.verdict)
                ):
                    return repeated
                describe(self.runner, progress, self.others)
            else:
                flaky.classify(self.runner, progress)
                if seen.kind == "hang" and progress.case.after and not self.runner.examine(progress.case).kind:
                    return None
                if repeated := self._covering(progress.finding(self.runner)):
                    return repeated
                flaky.shrink(self.runner, progress)
        except (Interrupted, Unavailable):
            pass
        except Exception as error:
            traceback.print_exc()
            self.errors.append(f"nnconform itself failed while reducing a case: {error!r}")
        finding = progress.finding(self.runner)
        self.findings.append(replace(finding, known=standing_of(self.runner).entry_for(finding.failure)))
        self.fingerprints.append(finding.fingerprint)
        return finding.fingerprint

    def _may_be_known(self, case: Case, seen: Verdict, reduced: Progress) -> bool:
        """Any other reduced failure is explained in full, because it may show that a known defect has widened."""
        assert seen.symptom
        was_unknown = any(covers(known, Failure(case, *seen.symptom)) == "unknown" for known in self.known())
        return bool(reduced.trial) and (was_unknown or reduced.verdict.symptom != seen.symptom)

    def _covering(self, finding: Finding) -> Fingerprint | None:
        known = self.known()
        return next((known[other] for other in known if covers(other, finding.failure) == "same"), None)
