"""The pytest plug-in of the process that owns a run of the suite. It hands out the blocks and gathers the results."""

import contextlib
import os
import pickle
import re
import signal
import time
from collections.abc import Callable
from typing import Any

import pytest
from xdist.scheduler import LoadScopeScheduling  # type: ignore[import-untyped]

from nnconform.commands.session import Session
from nnconform.conformance.suite.proctor import PROCTOR, RESULT, Assignment, Proctor, Result, is_suite_test
from nnconform.conformance.suite.selection import Selection
from nnconform.conformance.suite.support import Loss, remarks_on

ASSIGNMENT = "nnconform_assignment"
"""An xdist worker finds its assignment under this key."""
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_TICK_SECONDS = 0.2
_TEST = re.compile(r"::test_conforms\[(\w+)-(\d+)-")


class _ByBlock(LoadScopeScheduling):  # type: ignore[misc]
    def __init__(self, config: pytest.Config, log: Any, selection: Selection) -> None:
        super().__init__(config, log)
        self._blocks = {(c.group, str(c.number)): str(n) for n, block in enumerate(selection.blocks) for c in block}

    def _split_scope(self, nodeid: str) -> str:
        return self._blocks[match[1], match[2]] if (match := _TEST.search(nodeid)) else nodeid


class Controller:
    """Creating a controller starts the targets. Call `finish` when pytest has ended."""

    def __init__(self, session: Session, selection: Selection, on_progress: Callable[[], None] = lambda: None) -> None:
        self._session, self._run, self._on_progress = session, session.run, on_progress
        self.assignment = Assignment(
            selection, tuple(session.enlist()), session.baseline.supported, session.run.fail_on
        )
        self._proctor: Proctor | None = None
        self._worker_pids: dict[str, int] = {}
        self._losses: list[Loss] = []
        self._headlines: set[str] = set()
        self._expected, self._done = len(selection.cases), 0
        self._started = self._next_tick = time.monotonic()
        for number in _SIGNALS:  # The session restores the original handlers when it closes.
            signal.signal(number, self._interrupt)

    def _interrupt(self, *_: object) -> None:
        self._run.interrupted = True
        if self._proctor:
            self._proctor.stop()
        for pid in self._worker_pids.values():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)

    def pytest_configure(self, config: pytest.Config) -> None:
        config.option.maxworkerrestart = "0"  # A run that has lost a job cannot pass, so none is restarted.

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        if not session.config.pluginmanager.has_plugin("dsession"):
            self._proctor = _install(session.config, self.assignment)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._expected = sum(is_suite_test(item.nodeid) for item in session.items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self._expected = sum(map(is_suite_test, ids))

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        if gateway.spec.popen and not gateway.spec.via:
            self._worker_pids[gateway.id] = gateway.remote_exec("import os; channel.send(os.getpid())").receive()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[ASSIGNMENT] = pickle.dumps(self.assignment)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        if self._run.interrupted:  # Workers that started after the signal must stop too.
            self._interrupt()
        return _ByBlock(config, log, self.assignment.selection)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        self._worker_pids.pop(node.gateway.id, None)
        if error and not self._run.interrupted:
            self._note_error("a job died before it finished its cases")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if pickled := vars(report).pop(RESULT, None):
            self._add(pickle.loads(pickled))
            if report.failed:
                headline = report.longreprtext.partition("\n")[0]
                vars(report)["repeats_a_failure"] = headline in self._headlines
                self._headlines.add(headline)
        elif report.failed and report.when in ("setup", "call") and is_suite_test(report.nodeid):
            crash = getattr(report.longrepr, "reprcrash", report.longrepr)
            self._note_error(f"nnconform failed on {report.nodeid.partition('[')[2][:-1]}: {crash}")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._note_error(f"pytest could not collect {report.nodeid}: {report.longreprtext[-400:]}")

    @pytest.hookimpl(tryfirst=True, optionalhook=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        """A repeated failure gets a category of its own, which pytest counts but does not list."""
        return ("repeated a failure", "f", "REPEATED") if vars(report).get("repeats_a_failure") else None

    def _add(self, result: Result) -> None:
        self._run.add(result.outcome)
        self._run.oracles = result.oracles
        self._losses += result.losses
        self._done += all(tally.statuses or tally.error for tally in result.outcome.tallies.values())
        if (now := time.monotonic()) > self._next_tick:
            self._run.seconds, self._next_tick = now - self._started, now + _TICK_SECONDS
            self._on_progress()

    def _note_error(self, text: str) -> None:
        if text not in self._run.errors:
            self._run.errors.append(text)

    def finish(self) -> int:
        self._run.seconds = time.monotonic() - self._started
        self._run.remarks += remarks_on(self._losses)
        if self._done < self._expected and self.assignment.targets:
            self._note_error(f"the suite stopped after {self._done:,} of {self._expected:,} cases")
        return self._session.finish()


def join_as_worker(config: pytest.Config, pickled_assignment: bytes) -> None:
    proctor = _install(config, pickle.loads(pickled_assignment))
    for number in _SIGNALS:
        signal.signal(number, proctor.stop)


def _install(config: pytest.Config, assignment: Assignment) -> Proctor:
    config.stash[PROCTOR] = proctor = Proctor(assignment)
    config.pluginmanager.register(proctor)
    return proctor
