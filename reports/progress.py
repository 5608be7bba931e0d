"""Live progress: one moving line on a terminal, and plain lines anywhere else."""

from typing import Self

from rich.console import Console
from rich.live import Live
from rich.text import Text

from nnconform.conformance.results.run import Run
from nnconform.graph.prose import one_line, plural

PLAIN_EVERY_SECONDS = 10


class Progress:
    def __init__(self, console: Console, run: Run) -> None:
        self._console, self._run = console, run
        self._live = Live(console=console, transient=True, auto_refresh=False, redirect_stdout=False)
        self._announced: set[str] = set()
        self._fingerprints = self._findings = 0
        self._next_line = float(PLAIN_EVERY_SECONDS)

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
                if entry.id not in self._announced:
                    self._announced.add(entry.id)
                    fingerprint = entry.finding.fingerprint
                    self._console.print(
                        Text(one_line(f"found {fingerprint.kind} on {fingerprint.target}: {entry.finding.title}"))
                    )
        rate = run.cases / max(run.seconds, 1)
        line = f"{run.seconds:4.0f} s  {plural(run.cases, 'case')}  {rate:.0f}/s  {plural(self._findings, 'finding')}"
        if self._console.is_terminal:
            self._live.update(Text(line if run.oracles else "loading the oracles"), refresh=True)
        elif run.seconds >= self._next_line:
            self._next_line = run.seconds + PLAIN_EVERY_SECONDS
            self._console.print(Text(line))
