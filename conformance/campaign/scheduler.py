"""Handing batches to jobs until the cases or the time run out."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from multiprocessing.connection import wait
from typing import Self

from nnconform.conformance.campaign.batch import Batch, Slice
from nnconform.conformance.campaign.local_job import GRACE_SECONDS, STOP, WIND_DOWN, Job
from nnconform.conformance.campaign.plan import Bookmark, Fresh, Plan
from nnconform.conformance.results.run import Run
from nnconform.conformance.runner import Target

_STOP_SECONDS = 3
_TICK_SECONDS = 0.2


class _Lane:
    """A lane is a set of targets that get the same cases at the same time."""

    def __init__(self, plan: Plan, run: Run, targets: Sequence[Target]) -> None:
        self.targets = tuple(targets)
        self._bookmark = run.bookmarks.setdefault(" ".join(target.text for target in targets), Bookmark())
        self.batches = self._remaining(plan)

    def _remaining(self, plan: Plan) -> Iterator[tuple[int, Batch]]:
        bookmark = self._bookmark
        for number, cases in enumerate(plan.batches(self.targets)):
            if number >= bookmark.drawn:
                bookmark.drawn, bookmark.unfinished[number] = number + 1, (0, ())
            if number in bookmark.unfinished:
                manner = (plan.adaptive, plan.quick, plan.corpus is not None, isinstance(cases, Fresh))
                yield number, Batch(cases, self.targets, *bookmark.unfinished[number], *manner)

    def mark(self, number: int, rest: Batch | None) -> None:
        if rest:
            self._bookmark.unfinished[number] = (rest.start, () if rest.adaptive else rest.fingerprints)
        else:
            del self._bookmark.unfinished[number]


class Campaign:
    """A campaign starts its jobs at once, so that they load the oracles while the targets are being set up."""

    def __init__(self, plan: Plan, run: Run, jobs: int, hire: Callable[[], Job]) -> None:
        self._plan, self._run, self._hire = plan, run, hire
        self._jobs = [hire() for _ in range(jobs if plan.most_jobs is None else min(jobs, plan.most_jobs))]
        self._lanes: dict[Job, _Lane] = {}
        self._working_on: dict[Job, int] = {}
        self._started: float | None = None  # The clock starts when the oracles have loaded.
        self._ending = False
        self._stopped_at: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for job in self._jobs.copy():
            self._dismiss(job)

    def conduct(self, targets: Sequence[Target], on_progress: Callable[[], None] = lambda: None) -> None:
        """Fill in the run. Setting its `interrupted`, as a signal handler may, ends it within seconds."""
        self._assign(targets)
        longest_case = sum(target.timeout for target in targets)
        while targets and self._jobs:
            ready = wait([job.connection for job in self._jobs], _TICK_SECONDS)
            for job in [job for job in self._jobs if job.connection in ready]:
                try:
                    message = job.connection.recv()
                except (EOFError, OSError):
                    self._bury(job)
                else:
                    self._receive(job, message)
            if self._stopped_at and time.monotonic() > self._stopped_at + _STOP_SECONDS:
                return
            self._watch_the_clock(longest_case)
            on_progress()

    def _assign(self, targets: Sequence[Target]) -> None:
        """In a timed run a slow target gets one more job, for itself, so that the others never wait for it."""
        may_part = self._plan.seconds and not any(target.is_old for target in targets)
        fast = [target for target in targets if not (target.slow and may_part)] or targets
        self._lanes = dict.fromkeys(self._jobs, _Lane(self._plan, self._run, fast))
        for target in targets:
            if target not in fast:
                self._add_job(_Lane(self._plan, self._run, [target]))

    def _add_job(self, lane: _Lane) -> None:
        self._jobs.append(job := self._hire())
        self._lanes[job] = lane

    def _dismiss(self, job: Job) -> None:
        self._jobs.remove(job)
        self._lanes.pop(job, None)
        self._working_on.pop(job, None)
        job.close()

    def _receive(self, job: Job, message: Slice | dict[str, str] | str) -> None:
        run, lane, batch = self._run, self._lanes[job], None
        if isinstance(message, Slice):
            run.add(message.outcome)
            if self._plan.corpus:
                self._plan.corpus.add(*message.reached)
            lane.mark(self._working_on[job], batch := message.rest)
        elif isinstance(message, str):
            run.errors += [message] * (message not in run.errors)
            self._stop()
        else:
            run.oracles = message
            self._started = self._started or time.monotonic() - run.seconds
        targets = tuple(target for target in lane.targets if not run.tallies[target.text].error)
        if len({target.is_old for target in targets}) < len({target.is_old for target in lane.targets}):
            targets = ()  # One side of --against is lost, so there is nothing to compare.
        if not batch and targets and not self._ending:
            self._working_on[job], batch = next(lane.batches, (0, None))
        if batch and targets and not self._ending:
            job.send(
                replace(
                    batch, targets=targets, fingerprints=tuple(run.findings) if batch.adaptive else batch.fingerprints
                )
            )
        else:
            self._dismiss(job)

    def _bury(self, job: Job) -> None:
        lane, was_ready = self._lanes[job], job in self._working_on
        self._dismiss(job)
        if not (self._stopped_at or (self._ending and not was_ready)):
            when = "before it finished its batch" if was_ready else "while loading the oracles"
            self._run.errors.append(f"a job died {when}")
            if was_ready and not self._ending:
                self._add_job(lane)

    def _watch_the_clock(self, longest_case: float) -> None:
        if self._started:
            self._run.seconds = time.monotonic() - self._started
        overtime = self._run.seconds - self._plan.seconds if self._plan.seconds else -1
        if self._run.interrupted or overtime > GRACE_SECONDS + longest_case:
            self._stop()
        elif not self._ending and overtime >= 0:
            self._ending = True
            self._signal(WIND_DOWN)

    def _stop(self) -> None:
        if not self._stopped_at:
            self._ending, self._stopped_at = True, time.monotonic()
            self._signal(STOP)

    def _signal(self, number: int) -> None:
        for job in self._jobs:
            job.signal(number)
