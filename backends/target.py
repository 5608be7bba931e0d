"""How a target is started, and what it can answer."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from nnconform.backends.native.reach import Library
from nnconform.graph.model import Array, Case, Graph
from nnconform.graph.ops.slack import Slack

Options = Mapping[str, str]
Say = Callable[[str], None]
"""A function that shows the user one line of set-up progress."""

Status = Literal["ok", "optimized", "unsupported", "undecided", "refused", "garbage", "misshapen", "crashed", "hung"]
PRECISIONS = ("float32", "float16", "bfloat16")
"""The values of `precision=`. Each has fewer bits than the one before."""

BACKENDS = Path(__file__).parent
NATIVE_PACE, EMULATED_PACE = 5e7, 1e6
"""These are in multiplications a second. The emulated pace also suits kernels that were never meant to be fast."""
MOST_THREADS = 64
FAREWELL = "nnconform: the worker ended with status "


class Unavailable(Exception):
    """The target cannot run here. The message says why, and what to do."""


class Unsupported(Exception):
    """The target's API or documentation has no way to express the graph."""


@dataclass(frozen=True)
class Reply:
    status: Status
    message: str = ""
    """This says why there are no outputs, or else which ops the named provider or delegate left to other kernels."""
    runs: Sequence[Sequence[Array]] = ()
    """The outputs of each run."""
    after: tuple[Case, ...] = field(default=(), compare=False, repr=False)
    """The cases that the same process ran before this one, oldest first."""
    model: bytes = b""
    """What an optimizer made of the graph."""
    is_idle: bool = False
    """The part under test left every op to other kernels. A wrong result still counts, as its user would get it."""


def _unchanged(graph: Graph, outputs: Sequence[Array]) -> Sequence[Array]:
    return outputs


def _everything(op: str, dtype: str) -> bool:
    return True


def _no_settings(case: Case) -> Options:
    return {}


@dataclass(frozen=True)
class Launch:
    """How to start a target that has been set up, and how to talk to it. It can be pickled."""

    command: tuple[str, ...]
    encode: Callable[[Graph], bytes]
    """This writes the graph in the worker's own format. It may raise `Unsupported`."""
    decode: Callable[[Graph, Sequence[Array]], Sequence[Array]] = _unchanged
    """This undoes the runtime's documented conventions in one run's outputs."""
    as_given: Callable[[Graph], Graph] | None = None
    """If `encode` writes several ops alike, this gives the graph with one name for those. It is encoded the same."""
    settings: Callable[[Case], Options] = _no_settings
    """This gives the settings of a case's request, which an experiment may replace."""
    env: Mapping[str, str] = field(default_factory=dict)
    slack: tuple[Slack, ...] = ()
    """How much error the runtime's makers allow beyond our usual bounds."""
    kin: str = ""
    """The name of an oracle that shares the runtime's code. Agreeing with that oracle proves nothing."""
    has: Callable[[str, str], bool] = _everything
    """Whether the target is known to have an op on a type. This only steers generation, and excuses no failure."""
    opsets: Sequence[int] = ()
    """The opsets that a target of ONNX models reads, once it has been seen to start. Any other target has none."""
    assumes_opset: bool = False
    """The target names no opsets. It is given the user's model whatever its opset, and so also any part of it."""
    precision: str = "float64"
    """Tensors of a more exact float type may be computed in this one."""
    only_optimizes: bool = False
    """The target is an optimizer. It answers with a model, which we run."""
    lists_passes: bool = False
    """The worker answers `show=passes`, as `culprit.bisected` describes."""
    passes: tuple[str, ...] = ()
    """That answer, once the target has been seen to start."""
    library: Library | None = None
    """The command runs QEMU on this machine, and a run counts the functions of this library that it enters."""
    kernels: tuple[str, ...] = ()
    """The names of that library's kernels, once the target has been seen to start."""
    cpus: tuple[str, ...] = ()
    """The emulated processors over which the cases are spread, if there are several. The command names the first."""
    pace: float = NATIVE_PACE
    """This is in multiplications a second. On a large graph, only a slower target counts as hanging."""
    facts: Mapping[str, str] = field(default_factory=dict)
    """What a script needs to know to reach the runtime without nnconform."""
    remote: bool = False
    """The command reaches the worker over a connection, and prints `FAREWELL` and its exit status when it ends."""
    warm_up: tuple[bytes, ...] = ()
    """A request that each new process serves before any case, because its first call is slow."""
    is_untried: bool = False
    """The target ran none of the small graphs that it was tried on, so its first real case may still be slow."""
    refusal: str = ""
    """The message of the first refusal among those graphs, if the target ran none of them."""


def tuned(model: bytes, settings: Options) -> bytes:
    """Put a line of settings before a model. They replace the worker's options for one request.

    Not every worker reads that line, so settings come only from its own runtime's `Launch` and switches.
    """
    words = [f"{key}={value}" for key, value in settings.items()]
    return " ".join(["with", *words]).encode() + b"\n" + model if words else model


def python_worker(folder: str, options: Options) -> tuple[str, ...]:
    """The command that serves the `adapter.py` of a runtime's folder, in the interpreter that `python=` names."""
    return (options.get("python", sys.executable), *worker_arguments(folder, options))


def worker_arguments(folder: str, options: Options, backends: Path = BACKENDS) -> tuple[str, ...]:
    arguments = [f"{key}={value}" for key, value in options.items() if key not in ("python", "version")]
    return (str(backends / "workers/serve.py"), folder, *arguments)
