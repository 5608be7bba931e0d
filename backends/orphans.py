"""Ending the daemons that workers leave behind."""

import contextlib
import ctypes
import os
import signal
from collections.abc import Iterator
from pathlib import Path

_GENERATIONS = 4
_PR_SET_CHILD_SUBREAPER = 36


@contextlib.contextmanager
def ending_orphans() -> Iterator[None]:
    """On Linux, a daemon that outlives its worker becomes a child of this process. All children are ended on exit."""
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    try:
        yield
    finally:
        for _ in range(_GENERATIONS):
            lists = Path("/proc/self/task").glob("*/children")
            with contextlib.suppress(OSError):
                for child in [int(word) for listed in lists for word in listed.read_text().split()]:
                    os.kill(child, signal.SIGKILL)
                    os.waitpid(child, 0)
