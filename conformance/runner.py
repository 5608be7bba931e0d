"""A runner is a started target. It runs cases and has the replies judged."""

import math
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from nnconform.backends.native.qemu import CPUS, on_each_cpu
from nnconform.backends.registry import TARGETS, kind_of, options_of, set_up
from nnconform.backends.target import PRECISIONS, Launch, Reply
from nnconform.backends.worker import ANSWERED, Worker
from nnconform.conformance.findings.finding import OVERRUNNING, Entry
from nnconform.conformance.findings.messages import signature
from nnconform.conformance.judge import UNCHANGED, Verdict, judge
from nnconform.conformance.optimized import executed, is_unchanged
from nnconform.conformance.precision import hidden_precision, rounding_note
from nnconform.conformance.slowness import TOO_SLOW, is_only_slow
from nnconform.conformance.without import is_left_out
from nnconform.graph.limits import work_of
from nnconform.graph.model import Case
from nnconform.graph.ops.opaque import form_needed
from nnconform.graph.ops.slack import Slack
from nnconform.graph.validity import defects
from nnconform.oracles.expectation import Expectation, expect
from nnconform.oracles.panel import identical, unanimous
from nnconform.oracles.service import ORACLES

OLD = " (old)"
"""This is added to the text of the target of `--against` if a target under test has the same text."""
BOTH_ORACLES_EVERY = 16
"""One case in 16 gets both oracles even if the target has the bits of one, so that their disputes are seen."""
FLAKY_ATTEMPTS = 200
_FLAKY_SECONDS = 3
_DEAD = ("hung", "crashed")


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
    passes: tuple[str, ...] = ()
    kernels: tuple[str, ...] = ()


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
        about = (launch.slack, launch.precision, launch.facts, self.timeout, launch.passes, launch.kernels)
        return TargetInfo(self.name, self.version, self.options, *about)

    def excuse_from(self, case: Case) -> Verdict | None:
        """The verdict on a case that the target is not to be given."""
        if is_left_out(case, self.without):
            return Verdict("skipped", message="left out by --without")
        if self.launch.only_optimizes and defects(case.graph):
            return Verdict("skipped", message="an optimizer gets no invalid graphs")
        if (form := form_needed(case.graph.nodes)) and form != kind_of(self.name).form:
            return Verdict("unsupported", message=f"an opaque node needs a target that reads {form} files")
        opsets = () if case.graph.from_model and self.launch.assumes_opset else self.launch.opsets
        if case.graph.opset > (newest := max(opsets, default=case.graph.opset)):
            return Verdict("unsupported", message=f"it reads no opset after {newest}")
        return None

    def witnesses(self, case: Case) -> Collection[str]:
        """The oracles to ask first. But for a sample of the cases, that is one which shares no code with the target."""
        if case.digest[-1] % BOTH_ORACLES_EVERY == 0:
            return ORACLES
        return ("ONNX Runtime",) if kind_of(self.name).form == "tflite" else ("TensorFlow",)


class Runner:
    """A wait for the target ends when `stopping` is true. In an experiment, it also ends when `overdue` is true."""

    def __init__(
        self, target: Target, stopping: Callable[[], bool] = lambda: False, overdue: Callable[[], bool] = lambda: False
    ) -> None:
        self.target, self._is_first = target, False
        self._stopping = lambda: stopping() or (overdue() and not self._is_first)
        self.workers = {cpu: Worker(launch, self._stopping) for cpu, launch in on_each_cpu(target.launch).items()}
        self.cpu = next(iter(self.workers))
        """The processor that runs the cases for now. A failure's experiments thus stay on the one that it showed on."""
        self.may_be_damaged = False
        """The target has failed in a way that can write past the end of a tensor."""
        self.crashes: dict[str, tuple[Case, Verdict]] = {}
        """The first crash of each signature since this was last cleared. Experiments can crash too."""
        self.reached: dict[object, tuple[int, int]] = {}
        """The rewrites and kernels that passing cases have reached so far, each with the size of the smallest."""
        self._variants: dict[str, Runner] = {}
        self._rival: Runner | None = None

    @property
    def worker(self) -> Worker:
        return self.workers[self.cpu]

    def turn_to(self, cpu: str) -> None:
        """A target that lacks this processor stays as it is."""
        self.cpu = cpu if cpu in self.workers else self.cpu

    @contextmanager
    def turned_to(self, cpu: str) -> Iterator[None]:
        before, self.cpu = self.cpu, cpu
        try:
            yield
        finally:
            self.cpu = before

    def take_entered(self) -> set[str]:
        """The functions of an emulated target's kernel library that have run since the last call."""
        entered = set[str]().union(*(worker.entered for worker in self.workers.values()))
        for worker in self.workers.values():
            worker.entered.clear()
        return entered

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
        oracles passes without its bound being worked out. If the case is also a `first` one, and not an experiment,
        the bits of the target's `witnesses` are enough. A `timeout` makes the verdict a guess, in which a slow case
        counts as a hang.
        """
        if excuse := self.target.excuse_from(case):
            return excuse
        if case.after:
            return self._examine_after_others(case)
        self._is_first = first

        def ask() -> Reply:
            if fresh:
                self.worker.refresh()
            seconds = (timeout or self.target.timeout) + work_of(case) / self.target.launch.pace
            reply = self.worker.run(case, seconds, apart and self.worker.runs_apart, **settings or {})
            if reply.status == "hung" and not timeout and is_only_slow(case, seconds, clock):
                return Reply("undecided", TOO_SLOW)
            return reply

        def clock(smaller: Case, seconds: float) -> float | None:
            self.worker.start()
            began = time.monotonic()
            status = self.worker.run(smaller, seconds, self.worker.runs_apart, **settings or {}).status
            return time.monotonic() - began if status in ANSWERED else math.inf if status in _DEAD else None

        witnesses = () if not quick else self.target.witnesses(case) if first else ORACLES
        reply, verdict = self._judged(case, ask, witnesses)
        if verdict.kind == "wrong-value" and self._is_only_rounding(case, reply):
            verdict = replace(verdict, message=rounding_note(self._precision))
        if not verdict.kind:
            # An experiment only asks whether the failure is still there, so the reducer may drop the idle part's ops.
            return Verdict("unsupported", message=reply.message) if first and reply.is_idle else verdict
        self.may_be_damaged |= verdict.kind in OVERRUNNING
        if self._rival and self._rival.examine(case, fresh=fresh, apart=apart, quick=quick, timeout=timeout).kind:
            return Verdict("undecided", message="the other target fails too")
        verdict = replace(verdict, after=reply.after, cpu=self.cpu)
        if verdict.kind == "crash" and not settings:
            self.crashes.setdefault(signature(verdict.message), (case, verdict))
        return verdict

    def examine_on_each(self, case: Case, **how: Any) -> Verdict:
        """Examine the case on one processor after another, until it fails."""
        verdicts = []
        for cpu in self.workers:
            with self.turned_to(cpu):
                verdicts.append(self.examine(case, **how))
            if verdicts[-1].kind:
                return verdicts[-1]
        return next((verdict for verdict in verdicts if verdict.status == "passed"), verdicts[0])

    def _judged(self, case: Case, ask: Callable[[], Reply], witnesses: Collection[str] = ()) -> tuple[Reply, Verdict]:
        if self.target.launch.only_optimizes:
            return self._of_optimizer(case, ask)
        agreed = unanimous(case, witnesses)
        if not agreed and (expected := self.expected(case)).doubt:
            return Reply("undecided"), Verdict("undecided", message=expected.doubt)
        reply = ask()
        if agreed and reply.status == "unsupported":
            return reply, Verdict("unsupported", message=reply.message)
        if agreed and identical(reply.runs, agreed):
            return reply, Verdict("passed", message=reply.message)
        return reply, judge(self.expected(case) if agreed else expected, reply, self.target.launch.kin)

    def _of_optimizer(self, case: Case, ask: Callable[[], Reply]) -> tuple[Reply, Verdict]:
        """The oracles are asked last, because a graph that stays as it is does not need them."""
        if (reply := ask()).status == "optimized" and is_unchanged(case, reply.model):
            return reply, UNCHANGED
        expected = self.expected(case)
        if reply.status == "optimized" and not expected.doubt:
            reply = replace(executed(case, reply.model, expected), after=reply.after)
        return reply, judge(expected, reply)

    def _is_only_rounding(self, case: Case, reply: Reply) -> bool:
        """Whether a wrong value is right in a coarser type, in which the target turns out to compute."""
        return self._is_right_in(PRECISIONS[-1], case, reply) and self._is_right_in(self._precision, case, reply)

    def _is_right_in(self, precision: str, case: Case, reply: Reply) -> bool:
        if not precision:
            return False
        coarse = expect(case).loosened(self.target.launch.slack, precision)
        return not (coarse.doubt or coarse.mismatch(reply.runs))

    @cached_property
    def _precision(self) -> str:
        replies: dict[Case, Reply] = {}

        def is_wrong(case: Case) -> bool:
            replies[case], verdict = self._judged(case, partial(self.worker.run, case, self.target.timeout))
            return verdict.kind == "wrong-value"

        return hidden_precision(is_wrong, lambda case, name: self._is_right_in(name, case, replies[case]))

    def _examine_after_others(self, case: Case) -> Verdict:
        """Run the cases that came before a flaky case, and then give it many chances to fail."""
        self.worker.refresh()
        alone = replace(case, after=())
        for earlier in case.after:
            if (reply := self.worker.run(earlier, self.target.timeout)).status == "crashed":
                return replace(judge(self.expected(alone), reply), cpu=self.cpu)
        give_up = time.monotonic() + _FLAKY_SECONDS
        for _ in range(FLAKY_ATTEMPTS):
            if (verdict := self.examine(alone)).status != "passed" or time.monotonic() > give_up:
                break
        return verdict

    def on_every_cpu(self) -> "Runner":
        """Return a new runner of this emulated target, as if it had `cpu=all`. The caller must close it."""
        return Runner(replace(self.target, launch=replace(self.target.launch, cpus=tuple(CPUS))), self._stopping)

    def variant(self, name: str, changes: Mapping[str, str]) -> "Runner":
        """Return a runner of another target, which inherits the options that it shares. An empty value drops one."""
        kind = TARGETS[name]
        shared = {key: value for key, value in self.target.options.items() if key in options_of(kind)}
        options = {key: value for key, value in {**shared, **changes}.items() if value}
        text = ",".join([name, *map("=".join, options.items())])
        if text not in self._variants:
            launch = set_up(kind, options, lambda line: None)
            self._variants[text] = Runner(Target(text, name, options, "", launch, self.target.timeout), self._stopping)
        return self._variants[text]

    def close(self) -> None:
        for variant in self._variants.values():
            variant.close()
        for worker in self.workers.values():
            worker.close()
