"""The pytest plug-in of a process that runs cases: an xdist worker, or pytest itself where there is none."""

import gc
import pickle
from collections import defaultdict
from collections.abc import Generator, Mapping, Set
from dataclasses import dataclass

import pytest

from nnconform.conformance.campaign.batch import Batch, run_slice
from nnconform.conformance.campaign.desk import SAMPLE
from nnconform.conformance.findings.finding import Finding, Fingerprint
from nnconform.conformance.findings.severity import Severity
from nnconform.conformance.results.tally import Outcome
from nnconform.conformance.runner import Runner, Target
from nnconform.conformance.suite.selection import OWN, Selection
from nnconform.conformance.suite.support import Loss
from nnconform.generators.suite.groups import SuiteCase
from nnconform.oracles.panel import SERVICE, oracle_versions

RESULT = "nnconform_result"
"""The attribute of a test's report that holds its pickled `Result`."""


@dataclass(frozen=True)
class Assignment:
    selection: Selection
    targets: tuple[Target, ...]
    supported: Mapping[str, Set[tuple[str, int]]]
    fail_on: Severity


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    losses: list[Loss]
    oracles: dict[str, str]


class Proctor:
    def __init__(self, assignment: Assignment) -> None:
        self.selection, self._supported = assignment.selection, assignment.supported
        self.fail_on = assignment.fail_on
        self._runners = [Runner(target, lambda: self._stopping) for target in assignment.targets]
        self._blocks = {case.id: number for number, block in enumerate(self.selection.blocks) for case in block}
        self._fingerprints: dict[int, list[Fingerprint]] = defaultdict(list)
        self._findings: dict[Fingerprint, Finding] = {}
        self._oracles: dict[str, str] = {}
        self._result: Result | None = None
        self._stopping = False

    def stop(self, *_: object) -> None:
        """Stop as soon as possible. This is safe to call from a signal handler."""
        self._stopping = True

    def judge(self, case: SuiteCase) -> tuple[Result, list[Finding]]:
        """Return the result, and the findings that the case is a hit of."""
        if not self._oracles:
            self._oracles = oracle_versions()
            gc.freeze()  # Otherwise every full collection would walk all the tests.
        known, targets = self._fingerprints[self._blocks[case.id]], tuple(runner.target for runner in self._runners)
        place = case.number % SAMPLE  # A case's place in its batch decides whether its traits are counted.
        cases = [case.build()] * (place + 1)
        batch = Batch(lambda: cases, targets, place, tuple(known))
        outcome = run_slice(batch, self._runners, lambda: self._stopping).outcome
        self._findings |= {finding.fingerprint: finding for finding in outcome.findings}
        # A process's first case also brings the baseline's findings. They are left out, so that a block gives the
        # same findings whether or not it runs first.
        known += [finding.fingerprint for finding in outcome.findings if finding.fingerprint in outcome.hits]
        self._result = Result(outcome, self._record(case, outcome), self._oracles)
        for runner in [runner for runner in self._runners if outcome.tallies[runner.target.text].error]:
            self._runners.remove(runner)
            runner.close()
        old = {target.text for target in targets if target.is_old}
        if any(outcome.tallies[text].error for text in old):
            self._stopping = True
        return self._result, [self._findings[cause] for cause in outcome.hits if cause.target not in old]

    def _record(self, case: SuiteCase, outcome: Outcome) -> list[Loss]:
        losses, test = [], (case.group, case.number)
        for target in (runner.target for runner in self._runners if case.group != OWN):
            tally = outcome.tallies[target.text]
            tally.tests.update((test, status) for status in tally.statuses)
            if tally.statuses["unsupported"] and test in self._supported.get(target.name, ()) and not target.is_old:
                losses.append(Loss(target.text, test, case.id, tally.listed_reasons()[0][1]))
        return losses

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self._result:
            setattr(report, RESULT, pickle.dumps(self._result))
        elif report.failed and is_suite_test(item.nodeid):
            item.session.shouldstop = "nnconform itself failed"
        if report.when == "teardown" and (self._stopping or not self._runners):
            item.session.shouldstop = "interrupted" if self._stopping else "no target is left"
        self._result = None
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        for runner in self._runners:
            runner.close()
        SERVICE.close()


PROCTOR = pytest.StashKey[Proctor]()


def is_suite_test(nodeid: str) -> bool:
    return "::test_conforms[" in nodeid
