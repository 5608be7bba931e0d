"""What a target is, and what it can answer."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from nnconform.graph.model import Array, Case, Graph
from nnconform.graph.ops.slack import Slack

Options = Mapping[str, str]
Say = Callable[[str], None]
"""Shows the user one line of set-up progress."""

Status = Literal["ok", "unsupported", "undecided", "refused", "garbage", "crashed", "hung"]

WORKERS = Path(__file__).parent / "workers"
NATIVE_PACE, EMULATED_PACE = 5e7, 1e6
"""Multiplications a second. The second also suits kernels that were never meant to be fast."""
FAREWELL = "nnconform: the worker ended with status "


class Unavailable(Exception):
    """The target cannot run here. The message says why, and what to do."""


class Unsupported(Exception):
    """The target's API or documentation has no way to express the graph."""


@dataclass(frozen=True)
class Reply:
    status: Status
    message: str = ""
    """Why there are no outputs. With outputs, which ops the named provider or delegate left to others."""
    runs: Sequence[Sequence[Array]] = ()
    """The outputs of each run."""
    after: tuple[Case, ...] = field(default=(), compare=False, repr=False)
    """The cases that the same process ran before this one, oldest first."""


def _unchanged(graph: Graph, outputs: Sequence[Array]) -> Sequence[Array]:
    return outputs


def _everything(op: str, dtype: str) -> bool:
    return True


@dataclass(frozen=True)
class Launch:
    """How to start a target that has been set up, and how to talk to it. It can be pickled."""

    command: tuple[str, ...]
    encode: Callable[[Graph], bytes]
    """The graph in the worker's own format. May raise `Unsupported`."""
    decode: Callable[[Graph, Sequence[Array]], Sequence[Array]] = _unchanged
    """Undoes the runtime's documented conventions in one run's outputs."""
    env: Mapping[str, str] = field(default_factory=dict)
    slack: tuple[Slack, ...] = ()
    has: Callable[[str, str], bool] = _everything
    """Whether it has an op on a type, as far as is known. This only steers generation; it never excuses a failure."""
    precision: str = "float32"
    """The type in which float32 tensors may be computed."""
    pace: float = NATIVE_PACE
    """On a large graph, it counts as hanging only if it is slower than this."""
    facts: Mapping[str, str] = field(default_factory=dict)
    """What a script needs to know to reach the runtime without nnconform."""
    remote: bool = False
    """The command reaches the worker over a connection, and prints `FAREWELL` and its exit status when it ends."""
    warm_up: tuple[bytes, ...] = ()
    """A request that each new process serves before any case, because its first call is slow."""
    is_untried: bool = False
    """It ran none of the small graphs that it was tried on, so its first real work may still be slow."""
    refusal: str = ""
    """If it ran none of those graphs, what it said to the first that it refused."""


@dataclass(frozen=True)
class Kind:
    """One row of the table of targets."""

    summary: str
    set_up: Callable[[Options, Say], Launch]
    """Downloads and builds what is missing. Raises `Unavailable`."""
    options: Mapping[str, Sequence[str] | None] = field(default_factory=dict)
    """Each option's values, or None if it takes any text."""
    pending: Callable[[], str] = lambda: ""
    """What `set_up` would have to download first, if anything. Raises `Unavailable` if it could not."""
    slow: bool = False
    """Runs only when named, and in a job of its own when a run is timed."""


def tuned(model: bytes, settings: Options) -> bytes:
    """A model behind a line of settings, which replace the worker's options for one request.

    Only the workers of ONNX Runtime, Arm NN and the built-in runtime read that line.
    """
    words = [f"{key}={value}" for key, value in settings.items()]
    return " ".join(["with", *words]).encode() + b"\n" + model if words else model


def python_worker(adapter: Path, options: Options) -> tuple[str, ...]:
    """The command that serves an adapter file, in the interpreter that the `python` option names."""
    arguments = [f"{key}={value}" for key, value in options.items() if key != "python"]
    return (options.get("python", sys.executable), str(WORKERS / "serve.py"), str(adapter), *arguments)
