"""A runner is a started target. It runs cases and has the replies judged."""

import time
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, replace

from nnconform.backends.registry import TARGETS
from nnconform.backends.target import Launch, Reply
from nnconform.backends.worker import Worker
from nnconform.conformance.findings.finding import OVERRUNNING, Entry
from nnconform.conformance.findings.messages import signature
from nnconform.conformance.judge import Verdict, judge
from nnconform.conformance.without import is_left_out
from nnconform.graph.model import Case
from nnconform.graph.ops.slack import Slack
from nnconform.oracles.expectation import Expectation, expect
from nnconform.oracles.panel import identical, unanimous

OLD = " (old)"
"""This is added to the text of the target of `--against` if a target under test has the same text."""
FLAKY_ATTEMPTS = 200
_FLAKY_SECONDS = 3


@dataclass(frozen=True)
class TargetInfo:
    """What a run keeps of a target, for reports that may be made on another machine."""

    name: str
    version: str
    options: Mapping[str, str]
    slack: tuple[Slack, ...]
    precision: str
    facts: Mapping[str, str]
    timeout: float = 10.0


@dataclass(frozen=True)
class Target:
    """A target that is set up and has been seen to start."""

    text: str
    """The name and the options, exactly as the user typed them."""
    name: str
    options: Mapping[str, str]
    version: str
    launch: Launch
    timeout: float
    slow: bool = False
    known: tuple[Entry, ...] = ()
    is_old: bool = False
    """`--against` named it, so the other targets are held against it."""
    without: tuple[str, ...] = ()
    """The words of `--without`. A case that has one of these is skipped, even in an experiment or from a baseline."""

    def info(self) -> TargetInfo:
        launch = self.launch
        return TargetInfo(
            self.name, self.version, self.options, launch.slack, launch.precision, launch.facts, self.timeout
        )


class Runner:
    """A wait for the target ends when `stopping` is true. In an experiment, it also ends when `overdue` is true."""

    def __init__(
        self, target: Target, stopping: Callable[[], bool] = lambda: False, overdue: Callable[[], bool] = lambda: False
    ) -> None:
        self.target, self._is_first = target, False
        self._stopping = lambda: stopping() or (overdue() and not self._is_first)
        self.worker = Worker(target.launch, self._stopping)
        self.may_be_damaged = False
        """The target has failed in a way that can write past the end of a tensor."""
        self.crashes: dict[str, tuple[Case, Verdict]] = {}
        """The first crash of each signature since this was last cleared. Experiments can crash too."""
        self._variants: dict[str, Runner] = {}
        self._rival: Runner | None = None

    def unlike(self, rival: "Runner") -> "Runner":
        """Return a copy of this runner that calls a case undecided if the rival fails it too."""
        narrower = copy(self)
        narrower._rival = rival
        return narrower

    def expected(self, case: Case) -> Expectation:
        return expect(case).loosened(self.target.launch.slack, self.target.launch.precision)

    def examine(
        self,
        case: Case,
        *,
        first: bool = False,
        fresh: bool = False,
        apart: bool = False,
        quick: bool = False,
        timeout: float | None = None,
        settings: Mapping[str, str] | None = None,
    ) -> Verdict:
        """`fresh` asks for a worker that no earlier case has touched. `apart` uses a throwaway copy of one.

        `settings` replace the worker's options for this case. With `quick`, a result that has the very bits of both
        oracles passes without its bound being worked out.
        """
        if is_left_out(case, self.target.without):
            return Verdict("skipped", message="left out by --without")
        if case.after:
            return self._examine_after_others(case)
        agreed, self._is_first = unanimous(case) if quick else (), first
        expected = None if agreed else self.expected(case)
        if expected and expected.doubt:
            return judge(expected, Reply("undecided"))
        if fresh:
            self.worker.refresh()
        reply = self.worker.run(
            case, timeout or self.target.timeout, apart and self.worker.runs_apart, **settings or {}
        )
        if agreed and reply.status == "unsupported":
            return Verdict("unsupported", message=reply.message)
        if agreed and identical(reply.runs, agreed):
            return Verdict("passed", message=reply.message)
        verdict = judge(expected or self.expected(case), reply, self.target.launch.kin)
        if not verdict.kind:
            return verdict
        self.may_be_damaged |= verdict.kind in OVERRUNNING
        if self._rival and self._rival.examine(case, fresh=fresh, apart=apart, quick=quick, timeout=timeout).kind:
            return Verdict("undecided", message="the other target fails too")
        verdict = replace(verdict, after=reply.after)
        if verdict.kind == "crash" and not settings:
            self.crashes.setdefault(signature(verdict.message), (case, verdict))
        return verdict

    def _examine_after_others(self, case: Case) -> Verdict:
        """Run the cases that came before a flaky case, and then give it many chances to fail."""
        self.worker.refresh()
        alone = replace(case, after=())
        for earlier in case.after:
            if (reply := self.worker.run(earlier, self.target.timeout)).status == "crashed":
                return judge(self.expected(alone), reply)
        give_up = time.monotonic() + _FLAKY_SECONDS
        for _ in range(FLAKY_ATTEMPTS):
            if (verdict := self.examine(alone)).status != "passed" or time.monotonic() > give_up:
                break
        return verdict

    def variant(self, name: str, changes: Mapping[str, str]) -> "Runner":
        """Return a runner of another target, which inherits the options that it shares. An empty value drops one."""
        kind = TARGETS[name]
        shared = {key: value for key, value in self.target.options.items() if key in kind.options}
        options = {key: value for key, value in {**shared, **changes}.items() if value}
        text = ",".join([name, *map("=".join, options.items())])
        if text not in self._variants:
            launch = kind.set_up(options, lambda line: None)
            self._variants[text] = Runner(Target(text, name, options, "", launch, self.target.timeout), self._stopping)
        return self._variants[text]

    def close(self) -> None:
        for variant in self._variants.values():
            variant.close()
        self.worker.close()
