"""Live progress: one moving line on a terminal, and plain lines anywhere else."""

from collections import defaultdict
from statistics import median
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.text import Text

from nnconform.conformance.findings.finding import Finding
from nnconform.conformance.results.run import Run
from nnconform.graph.prose import one_line, plural

PLAIN_EVERY_SECONDS = (10, 300)
"""The interval between plain lines grows from the first value to the second. CI may end a job that stays silent."""
MOST_ANNOUNCED = 4
"""This many findings of each severity get a line when they are found."""


class Progress:
    def __init__(self, console: Console, run: Run) -> None:
        self._console, self._run = console, run
        self._live = Live(console=console, transient=True, auto_refresh=False, redirect_stdout=False)
        self._announced: defaultdict[str, set[str]] = defaultdict(set)
        self._fingerprints = self._findings = 0
        self._next_line = float(min(PLAIN_EVERY_SECONDS))

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._live.stop()

    def update(self) -> None:
        run = self._run
        if len(run.findings) != self._fingerprints:
            reported = run.new()
            self._fingerprints, self._findings = len(run.findings), len(reported)
            for entry in reported:
                self._announce(entry.finding)
        rate = run.cases / max(run.seconds, 1)
        line = f"{run.seconds:4.0f} s  {plural(run.cases, 'case')}  {rate:.0f}/s  {plural(self._findings, 'finding')}"
        if self._console.is_terminal:
            self._live.update(Text(line if run.oracles else "loading the oracles"), refresh=True)
        elif run.seconds >= self._next_line:
            self._next_line = run.seconds + median((*PLAIN_EVERY_SECONDS, run.seconds / 4))
            self._console.print(Text(line))

    def _announce(self, finding: Finding) -> None:
        line = f"found  {finding.severity:8}{one_line(f'{finding.fingerprint.target}: {finding.title}')}"
        if line not in (earlier := self._announced[finding.severity]) and len(earlier) < MOST_ANNOUNCED:
            earlier.add(line)
            self._console.print(Text(line))
