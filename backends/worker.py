"""Running cases on a target. Whatever its process does becomes a `Reply`."""

import contextlib
import os
import re
import signal
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Self

from nnconform.backends.native.reach import Reach
from nnconform.backends.process import Interrupted, Process
from nnconform.backends.target import FAREWELL, Launch, Options, Reply, Status, Unavailable, Unsupported, tuned
from nnconform.backends.workers.serve import ProtocolError, decode_runs, encode_runs
from nnconform.graph.limits import work_of
from nnconform.graph.model import OPSETS, Case
from nnconform.graph.validity import defects

SEVERAL_THREADS = 3
"""Few sizes are a multiple of three, so the threads get unequal shares."""
THREADED_FROM = 4096
"""A case of this many multiplications and operand elements runs on several threads. Real layers are far larger, which
leaves the reducer room to find the size that a defect needs.
"""
START_SECONDS = 120
WARM_UP_SECONDS = 60
_HISTORY_CASES, _HISTORY_ELEMENTS = 500, 1_000_000
RECONNECT_PAUSES = (1.0, 2.0, 4.0, 8.0)
_PRINTS_LAG_SECONDS = 0.1
_ALARM_LAG_SECONDS = 1
ANSWERED = ("ok", "optimized")
_LOST = Reply("undecided", "the connection to the worker was lost")
_EXPLAINED: dict[bytes, Status] = {
    b"unsupported": "unsupported",
    b"undecided": "undecided",
    b"refused": "refused",
    b"garbage": "garbage",
}


def thread_settings(options: Options, case: Case) -> Options:
    """A worker uses one thread unless a request says otherwise. A case's script asks this too, so it does the same."""
    is_large = work_of(case) + _elements(case) >= THREADED_FROM
    threads = int(options.get("threads", SEVERAL_THREADS if is_large else 1))
    return {"threads": str(threads)} if threads > 1 else {}


def request_for(launch: Launch, case: Case, **settings: str) -> tuple[bytes, ...]:
    """This raises `Unsupported` if the worker's format cannot express the graph."""
    return (b"run", tuned(launch.encode(case.graph), {**launch.settings(case), **settings}), *encode_runs(case.runs))


class Worker:
    """This starts the target on first use, and again after it dies. `stopping` is polled while waiting."""

    def __init__(self, launch: Launch, stopping: Callable[[], bool] = lambda: False) -> None:
        self.launch, self._stopping = launch, stopping
        self.version = ""
        self.opsets: list[int] = []
        self._process: Process | None = None
        self.forks = self.runs_apart = self._shows_rewrites = self._may_keep = False
        self.history: deque[Case] = deque(maxlen=_HISTORY_CASES)
        """The last cases that have run in the present process or forked child, oldest first."""
        self.entered: set[str] = set()
        """The functions of the launch's `library` that have run since a caller last emptied this."""
        self._reach: Reach | None = None
        self._warm_up, self._is_patient, self._refusal = launch.warm_up, launch.is_untried, launch.refusal
        self._is_warm = self._forks_warm = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def start(self) -> Process:
        if self._process:
            return self._process
        # A connection is tried again only if it has worked before.
        for pause in RECONNECT_PAUSES if self.launch.remote and self.version else ():
            with contextlib.suppress(Unavailable):
                return self._greeted()
            time.sleep(pause)
            if self._stopping():
                raise Interrupted
        return self._greeted()

    def _greeted(self) -> Process:
        try:
            self._reach = Reach(self.launch.library) if self.launch.library else None
            env = {**self.launch.env, **(self._reach.env if self._reach else {})}
            process = self._process = Process(self.launch.command, env, self._stopping)
        except OSError as error:
            self.close()
            raise Unavailable(f"cannot run {self.launch.command[0]}: {error.strerror}") from error
        try:
            status, text, *features = process.exchange([], START_SECONDS)
            if status == b"ready":
                self.version, self.forks = text.decode(errors="replace"), b"forks" in features
                self.runs_apart, self._shows_rewrites = b"apart" in features, b"rewrites" in features
                self._may_keep = b"keep" in features
                self.opsets = [opset for opset in OPSETS if b"opset=%d" % opset in features]
                if self._reach:
                    self._reach.locate(os.fsdecode(process.exchange([b"maps"], START_SECONDS)[-1]))
                return process
            why = text.decode(errors="replace")
        except EOFError:
            status_code = process.exit_status()
            lost = self.launch.remote and FAREWELL not in process.log()
            ending = "its machine did not answer" if lost else "its worker died at start"
            why = f"{ending}: {_last_words(process, status_code)}"
        except TimeoutError:
            why = f"its worker did not start in {START_SECONDS} s"
        except (ProtocolError, ValueError):
            why = "its worker does not speak the protocol"
        self.close()
        raise Unavailable(why)

    @property
    def kernels(self) -> tuple[str, ...]:
        """The names of all kernels in the launch's `library`. Only a worker that is running knows them."""
        return tuple(sorted(set(self._reach.functions.kernels.values()))) if self._reach else ()

    def run(self, case: Case, timeout: float, apart: bool = False, **settings: str) -> Reply:
        """With `apart`, the case cannot damage the process for later cases. That needs a worker that `runs_apart`.

        This raises `Unavailable` if the target does not start, or cannot load its runtime.
        """
        after = tuple(self.history)
        try:
            request = request_for(self.launch, case, **settings)
        except Unsupported as error:
            return Reply("unsupported", str(error), after=after)
        reply = self._attempt(case, request, timeout, apart)
        # A connection that goes silent looks like a hang, so a hang must show on a new connection too.
        is_doubtful = reply.status == "hung" and self.launch.remote
        if is_doubtful and self._attempt(case, request, timeout, apart).status != "hung":
            reply = _LOST
        self._note_reach()
        if reply.status in ANSWERED:
            self._refusal = ""
        elif reply.status == "refused" and self._refusal and defects(case.graph):
            reply = Reply("undecided", f"it refuses valid graphs too, and has run none: {self._refusal}")
        return replace(reply, runs=[self.launch.decode(case.graph, run) for run in reply.runs], after=after)

    def _attempt(self, case: Case, request: tuple[bytes, ...], timeout: float, apart: bool) -> Reply:
        self.start()
        if self._warm_up and not self._is_warm and (death := self._warm()):
            return death
        if not apart:
            self._remember(case)
        began = time.monotonic()
        reply = self._ask((*[b"apart"] * apart, *request), timeout + WARM_UP_SECONDS * self._is_patient, apart)
        if self._is_patient and reply.status in (*ANSWERED, "hung"):
            self._is_patient = False
            if reply.status != "hung" and is_slow(time.monotonic() - began, timeout):
                self._warm_up, self._is_warm = request, True
        return reply

    def _remember(self, case: Case) -> None:
        """Large cases push old ones out early. Hundreds of them on each processor would take a gigabyte."""
        self.history.append(case)
        if _elements(case) * _HISTORY_CASES > _HISTORY_ELEMENTS:
            totals = accumulate(map(_elements, reversed(self.history)))
            for _ in range(min(sum(total > _HISTORY_ELEMENTS for total in totals), len(self.history) - 1)):
                self.history.popleft()

    def _warm(self) -> Reply | None:
        """Serve the warm-up request. If the process does not survive it, return the reply, so that it is reported."""
        reply = self._ask(self._warm_up, WARM_UP_SECONDS)
        if not self._process or reply.status in ("crashed", "hung"):
            return reply
        self._is_warm = True
        self._forks_warm = self._may_keep and self._ask([b"keep"], START_SECONDS).status == "ok"
        return None

    def _ask(self, request: Sequence[bytes], timeout: float, apart: bool = False) -> Reply:
        process = self.start()
        if self._may_keep and request[0] == b"run":  # An alarm then ends a child that hangs, and its parent survives.
            request, timeout = [b"within", b"%f" % timeout, *request], timeout + _ALARM_LAG_SECONDS
        try:
            status, *body = process.exchange(request, timeout) or [b""]
            if status in (b"ok", b"partly", b"idle") and body:
                message = body.pop(0).decode(errors="replace") if status != b"ok" else ""
                runs = [list(run.values()) for run in decode_runs(iter(body))]
                return Reply("ok", message, runs, is_idle=status == b"idle")
            if status == b"optimized" and body:
                return Reply("optimized", model=body[0])
            if status == b"unavailable" and body:
                self.close()
                raise Unavailable(body[0].decode(errors="replace"))
            if status == b"crashed" and body and body[0].isdigit():
                if not apart:
                    self._forget()
                if self._may_keep and int(body[0]) == signal.SIGALRM:
                    return Reply("hung")
                if self.launch.remote:
                    time.sleep(_PRINTS_LAG_SECONDS)  # A reply can overtake what was printed before it.
                return Reply("crashed", _last_words(process, -int(body[0])))
            if status in _EXPLAINED and body:
                return Reply(_EXPLAINED[status], body[0].decode(errors="replace").strip())
            raise ProtocolError("an unknown reply")
        except EOFError:
            reply = self._death(process)
        except TimeoutError:
            reply = Reply("hung")
        except ProtocolError as error:
            reply = Reply("crashed", f"the worker sent {error}")
        self.close()
        return reply

    def _death(self, process: Process) -> Reply:
        status = process.exit_status()
        if self.launch.remote:
            if not (farewell := re.search(rf"{FAREWELL}(\d+)", process.log())):
                return _LOST
            # A shell reports a signal as 128 plus its number.
            status = 128 - int(farewell[1]) if int(farewell[1]) > 128 else int(farewell[1])
        return Reply("crashed", _last_words(process, status))

    def rewrites(self, case: Case, timeout: float, **settings: str) -> list[str]:
        """What the optimizer does to a case, if the worker is running and can say."""
        if not (self._process and self._shows_rewrites):
            return []
        try:
            reply = self._process.exchange([b"rewrites", tuned(self.launch.encode(case.graph), settings)], timeout)
        except (EOFError, TimeoutError, ProtocolError):
            self.close()
            return []
        if reply[:1] == [b"crashed"]:
            self._forget()
        return [name.decode(errors="replace") for name in reply[1:]] if reply[:1] == [b"ok"] else []

    def refresh(self) -> None:
        """Make the next case run in a process that no earlier case has touched."""
        if self._process and self.forks:
            with contextlib.suppress(EOFError, TimeoutError, ProtocolError):
                if self._process.exchange([b"reset"], START_SECONDS)[:1] == [b"ready"]:
                    self._forget()
                    return
        self.close()

    def close(self) -> None:
        if self._process:
            self._process.close()
            self._process = None
        if self._reach:
            self._note_reach()
            self._reach.close()
            self._reach = None
        self._forks_warm = False
        self._forget()

    def _note_reach(self) -> None:
        if self._reach:
            self.entered |= self._reach.entered()

    def _forget(self) -> None:
        """Call this when the process that ran the cases is gone."""
        self.history.clear()
        self._is_warm = self._forks_warm


def _elements(case: Case) -> int:
    return sum(type_.size for type_ in case.graph.operands.values())


def is_slow(seconds: float, timeout: float) -> bool:
    """Whether a first call was slow enough to need a warm-up: it could time out, or is too costly to repeat."""
    return seconds > min(0.5, timeout / 4)


def _last_words(process: Process, status: int | None) -> str:
    if status is None:
        ending = "closed its pipe"
    elif status >= 0:
        ending = f"exit status {status}"
    else:
        ending = signal.Signals(-status).name if -status in set(signal.Signals) else f"signal {-status}"
    printed = process.log().splitlines()
    lines = [line.strip() for line in printed if line.strip() and not line.startswith(("qemu:", FAREWELL))]
    return ": ".join([ending, " ".join(lines[-2:])[-600:]]) if lines else ending
