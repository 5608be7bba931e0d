"""The oracles run in a process of their own, so that a crash or a hang in one of them costs only one case."""

import contextlib
import ctypes
import gc
import os
import pickle
import resource
import signal
import socket
import subprocess
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from nnconform.graph.model import Array, Case
from nnconform.oracles import ort_oracle, tensorflow_oracle
from nnconform.oracles.refusal import Refused

ORACLES = {"TensorFlow": tensorflow_oracle, "ONNX Runtime": ort_oracle}
START_SECONDS = 120
_WARY_CALLS = 100
_PR_SET_PDEATHSIG = 1

T = TypeVar("T")
Runs = Sequence[Sequence[Array]]


@dataclass(frozen=True)
class Broke:
    how: str


Answer = Runs | Broke | None
"""An answer is None if the oracle refuses the graph, and is empty if the oracle has no kernel for it."""


class Service:
    """Starts the process on first use, and again after it dies."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._versions: dict[str, str] = {}
        self._wary_calls = 0

    def versions(self) -> dict[str, str]:
        if not self._child:
            ours, theirs = socket.socketpair()
            with theirs:
                # The process gets its own session, so that Ctrl-C does not look like a crash.
                self._child = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            self._connection = Connection(ours.detach())
            if isinstance(greeting := self._receive(START_SECONDS), Broke):
                raise RuntimeError(f"the oracles do not load: their process {greeting.how}")
            self._versions = greeting
        return self._versions

    def call(self, timeout: float, function: Callable[..., T], *arguments: Any) -> T | Broke:
        """Call a function of this package in the oracles' process."""
        self.versions()
        with contextlib.suppress(ConnectionError):  # If it has died, the receive says so.
            self._connection.send((function, arguments))
        result: T | Broke = self._receive(timeout)
        return result

    def call_warily(self, timeout: float, function: Callable[..., T], *arguments: Any) -> T | Broke:
        """For a while after a crash, calls run in a forked child. Reducing a crash would restart us at each step."""
        result = (
            self.call(timeout, forked, function, *arguments)
            if self._wary_calls
            else self.call(timeout, function, *arguments)
        )
        self._wary_calls = _WARY_CALLS if isinstance(result, Broke) else max(self._wary_calls - 1, 0)
        return result

    def _receive(self, timeout: float) -> Any:
        try:
            message = self._connection.recv() if self._connection.poll(timeout) else Broke("hangs")
        except (EOFError, ConnectionError):
            message = Broke("crashes")
        if isinstance(message, Broke | Exception):
            self.close()
        if isinstance(message, Exception):
            raise message
        return message

    def close(self) -> None:
        if self._child:
            self._child.kill()
            self._child.wait()
            self._connection.close()
            self._child = None


def answers(questions: Sequence[tuple[str, Case]]) -> list[Answer]:
    """The answer of each named oracle about its case."""
    return [_answer(oracle, case) for oracle, case in questions]


def _answer(oracle: str, case: Case) -> Answer:
    try:
        runs: Runs = ORACLES[oracle].run(case)
    except NotImplementedError:
        return ()
    except Refused:
        return None
    return runs


def _die_with_parent() -> None:
    with contextlib.suppress(AttributeError):  # Linux only. A hung oracle would not notice that its parent has gone.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def forked(function: Callable[..., T], *arguments: Any) -> T | Broke:
    """Call a function in a copy of this process, which alone dies if the function crashes."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            _die_with_parent()
            try:
                outcome: tuple[Any, Exception | None] = function(*arguments), None
            except Exception as error:
                outcome = None, RuntimeError(repr(error))
            with os.fdopen(writing, "wb") as stream:
                pickle.dump(outcome, stream)
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        data = pipe.read()
    if os.waitpid(child, 0)[1] or not data:
        return Broke("crashes")
    result: T
    result, fault = pickle.loads(data)
    if fault:
        raise fault
    return result


def serve(connection: Connection) -> None:
    _die_with_parent()
    try:
        connection.send({name: oracle.version() for name, oracle in ORACLES.items()})
        gc.freeze()  # Otherwise every full collection would walk all that was imported.
        while True:
            function, arguments = connection.recv()
            connection.send(function(*arguments))
    except (EOFError, ConnectionError):
        pass  # The parent has closed its end.
    except Exception as error:  # This is our own fault, and must not pass for an oracle's refusal or crash.
        traceback.print_exc()
        connection.send(RuntimeError(f"while asking an oracle: {error!r}"))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
    os._exit(0)  # Tearing TensorFlow down takes a second.
