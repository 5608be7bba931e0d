"""Where the commands print."""

import os

from rich.console import Console
from rich.text import Text

from nnconform.graph.prose import one_line


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """If the reader closes the pipe, as `| head` does, the files and the exit code must stay the same."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


stdout, stderr = _Console(soft_wrap=True), _Console(stderr=True, soft_wrap=True)


def say(line: str) -> None:
    stderr.print(Text(one_line(line, 800)))
