"""What all judging commands share: loading the baseline, starting the targets, signals, saving and reporting."""

import os
import signal
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from nnconform.backends import registry
from nnconform.backends.registry import Spec
from nnconform.commands.console import say, stderr, stdout
from nnconform.conformance.baseline.file import load_baseline
from nnconform.conformance.baseline.standing import Baseline
from nnconform.conformance.findings.severity import Severity
from nnconform.conformance.readiness import enlist
from nnconform.conformance.results.run import Run
from nnconform.conformance.results.tally import Remark
from nnconform.conformance.runner import OLD, Target
from nnconform.graph.ops.slack import Slack
from nnconform.reports.directory import PAGES, RunDirectory
from nnconform.reports.files import run_files
from nnconform.reports.progress import Progress
from nnconform.reports.terminal import report

SAVE_EVERY_SECONDS = 3
_SAVING_SHARE = 0.01
"""A large run saves its progress less often, so that saving takes only this share of a core."""


@dataclass(frozen=True)
class Options:
    """The flags and settings that these commands share."""

    out: Path
    targets: tuple[str, ...] = ()
    timeout: float | None = None
    min_judged: int | None = None
    baseline: Path | None = None
    against: str | None = None
    fail_on: Severity | None = None
    without: tuple[str, ...] = ()
    verbose: bool = False
    loosen: tuple[tuple[str, Slack], ...] = ()
    """Each rule has the name of its target, or an empty name if it is for all targets."""

    def sparing(self, paths: Sequence[Path]) -> "Options":
        """The options with `out` moved to a subfolder, if one of these paths is a finding of the run in `out`.

        Otherwise replaying a finding would replace the run that it came from.
        """
        out = self.out
        while any(_holds_findings_of(path.resolve(), out.resolve()) for path in paths):
            out /= "replay"
        return replace(self, out=out)


def _holds_findings_of(path: Path, out: Path) -> bool:
    return path.is_relative_to(out) and "findings" in path.relative_to(out).parts


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Session:
    """Call `enlist`, then `on_progress` whenever the run may have grown, and then `finish`."""

    def __init__(self, run: Run, options: Options, resumed: bool = False) -> None:
        self.run, self._options, self._resumed = run, options, resumed
        run.min_judged = run.min_judged if options.min_judged is None else options.min_judged
        self._specs = [registry.parse(text) for text in dict.fromkeys(options.targets)]
        run.fail_on = options.fail_on or run.fail_on
        self._old = registry.parse(options.against) if options.against else None
        path, names = options.baseline, [spec.name for spec in self._specs]
        self.baseline = load_baseline(path).spelled_as(names, path.parent) if path else Baseline()
        self._progress = Progress(stderr, run)
        # A shell that execs this command hands on the time of its own earlier children.
        self._earlier_cpu_seconds = run.cpu_seconds - sum(os.times()[2:4])
        self._saved_findings, self._save_at = 0, 0.0
        self._closing, self._live = ExitStack(), ExitStack()

    def __enter__(self) -> Self:
        self._directory = self._closing.enter_context(open_directory(self._options.out, self._resumed))
        self._closing.enter_context(self._live)
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.close()

    def enlist(self) -> list[Target]:
        """Start the targets, and return those that are ready. After this, a signal only marks the run interrupted."""
        started = enlist(self.run, self._specs, say, self._options.timeout)
        targets = [self.baseline.applied_to(self._configured(target)) for target in started]
        if self._old and targets:
            old = self._enlist_old(self._old, [*self._options.targets, *(target.text for target in targets)])
            targets = targets + old if old else []
        for target in targets:
            self.run.admit(target)
        named = {entry.target for entry in self.baseline.entries} | self.baseline.supported.keys()
        remark = Remark("", f"the baseline names none of these targets, only {', '.join(sorted(named))}")
        if named and named.isdisjoint(target.name for target in targets) and remark not in self.run.remarks:
            self.run.remarks.append(remark)
        for number in (signal.SIGINT, signal.SIGTERM):
            self._closing.callback(signal.signal, number, signal.signal(number, self._interrupt))
        self._live.enter_context(self._progress)
        return targets

    def _enlist_old(self, spec: Spec, taken: Sequence[str]) -> list[Target]:
        run, text = self.run, spec.text + OLD * (spec.text in taken)
        run.requests = [replace(request, against=text) for request in run.requests]
        was_named, started = run.named_targets, enlist(run, [replace(spec, text=text)], say, self._options.timeout)
        run.named_targets = was_named
        return [replace(self._configured(target), is_old=True) for target in started]

    def _configured(self, target: Target) -> Target:
        extra = tuple(slack for name, slack in self._options.loosen if name in ("", target.name))
        launch = replace(target.launch, slack=target.launch.slack + extra)
        return replace(target, launch=launch, without=self._options.without)

    def _interrupt(self, *_: object) -> None:
        self.run.interrupted = True

    def on_progress(self) -> None:
        run = self.run
        if run.cases and (len(run.findings) != self._saved_findings or time.monotonic() > self._save_at):
            began = time.process_time()
            self._count_cpu()
            self._directory.sync(run_files(run, pages=False), thorough=False)
            pause = max(SAVE_EVERY_SECONDS, (time.process_time() - began) / _SAVING_SHARE)
            self._saved_findings, self._save_at = len(run.findings), time.monotonic() + pause
        self._progress.update()

    def finish(self) -> int:
        """Write the reports and return the exit code. Children's CPU time counts only if they have ended by now."""
        self._live.close()
        self._count_cpu()
        self.run.finished = True
        return publish(self.run, self._directory, self._options.verbose)

    def _count_cpu(self) -> None:
        self.run.cpu_seconds = self._earlier_cpu_seconds + sum(os.times()[:4])


def open_directory(out: Path, goes_on: bool) -> RunDirectory:
    directory = RunDirectory(out, goes_on)
    if directory.moved_to:
        say(f"the earlier run in {out} was moved to {directory.moved_to}")
    return directory


def publish(run: Run, directory: RunDirectory, verbose: bool) -> int:
    try:
        directory.sync(run_files(run))
    except OSError as error:
        directory.remove(PAGES)  # A page that was written before the error would still say "passed".
        run.errors.append(f"cannot write {error.filename}: {error.strerror}")
    for line in report(run, directory.path, verbose):
        stdout.print(line)
    return run.exit_code()
