"""Running cases on a target. Whatever its process does becomes a `Reply`."""

import contextlib
import re
import signal
import time
from collections.abc import Callable
from typing import Self

from nnconform.backends.process import Interrupted, Process
from nnconform.backends.target import FAREWELL, Launch, Reply, Status, Unavailable, Unsupported, tuned
from nnconform.backends.workers.serve import ProtocolError, decode_runs, encode_runs
from nnconform.graph.model import Case

START_SECONDS = 120
RECONNECT_PAUSES = (1.0, 2.0, 4.0, 8.0)
_PRINTS_LAG_SECONDS = 0.1
_LOST = Reply("undecided", "the connection to the worker was lost")
_EXPLAINED: dict[bytes, Status] = {
    b"unsupported": "unsupported",
    b"undecided": "undecided",
    b"refused": "refused",
    b"garbage": "garbage",
}


class Worker:
    """Starts the target on first use, and again after it dies. `stopping` is polled while waiting."""

    def __init__(self, launch: Launch, stopping: Callable[[], bool] = lambda: False) -> None:
        self.launch, self._stopping = launch, stopping
        self.version = ""
        self._process: Process | None = None
        self.forks = self.runs_apart = self._shows_rewrites = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def start(self) -> Process:
        if self._process:
            return self._process
        # Only a connection that has worked before is worth waiting for.
        for pause in RECONNECT_PAUSES if self.launch.remote and self.version else ():
            with contextlib.suppress(Unavailable):
                return self._greeted()
            time.sleep(pause)
            if self._stopping():
                raise Interrupted
        return self._greeted()

    def _greeted(self) -> Process:
        try:
            process = self._process = Process(self.launch.command, self.launch.env, self._stopping)
        except OSError as error:
            raise Unavailable(f"cannot run {self.launch.command[0]}: {error.strerror}") from error
        try:
            status, text, *features = process.exchange([], START_SECONDS)
            if status == b"ready":
                self.version, self.forks = text.decode(errors="replace"), b"forks" in features
                self.runs_apart, self._shows_rewrites = b"apart" in features, b"rewrites" in features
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

    def run(self, case: Case, timeout: float, apart: bool = False, **settings: str) -> Reply:
        """`apart` keeps whatever the case does to the process from later cases. It needs a worker that `runs_apart`."""
        try:
            model = tuned(self.launch.encode(case.graph), settings)
        except Unsupported as error:
            return Reply("unsupported", str(error))
        request = [*[b"apart"] * apart, b"run", model, *encode_runs(case.runs)]
        reply = self._ask(case, request, timeout)
        # A connection that goes silent looks like a hang, so a hang must show on a new connection too.
        if reply.status == "hung" and self.launch.remote and self._ask(case, request, timeout).status != "hung":
            return _LOST
        return reply

    def _ask(self, case: Case, request: list[bytes], timeout: float) -> Reply:
        process = self.start()
        try:
            status, *body = process.exchange(request, timeout) or [b""]
            if status == b"ok":
                runs = decode_runs(iter(body))
                return Reply("ok", runs=[self.launch.decode(case.graph, list(run.values())) for run in runs])
            if status == b"crashed" and body and body[0].isdigit():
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
            status = 128 - int(farewell[1]) if int(farewell[1]) > 128 else int(farewell[1])  # A shell's way.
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
        return [name.decode(errors="replace") for name in reply[1:]] if reply[:1] == [b"ok"] else []

    def refresh(self) -> None:
        """Make the next case run in a process that no earlier case has touched."""
        if self._process and self.forks:
            with contextlib.suppress(EOFError, TimeoutError, ProtocolError):
                if self._process.exchange([b"reset"], START_SECONDS)[:1] == [b"ready"]:
                    return
        self.close()

    def close(self) -> None:
        if self._process:
            self._process.close()
            self._process = None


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
