"""The worker protocol, and the Python worker that speaks it.

A message is the magic word, a count, and that many byte strings, each behind its length. Counts and
lengths are little-endian uint32. A tensor is two strings: "DTYPE D0,D1,... NAME" and its row-major data.

    worker   ready VERSION  |  unavailable WHY          once, at start
    client   run MODEL COUNT (N TENSOR*N)*COUNT         compile MODEL, then run it on COUNT sets of inputs
    worker   ok COUNT (N TENSOR*N)*COUNT  |  unsupported WHY  |  refused WHY  |  garbage WHY
             |  undecided WHY                           something other than the runtime failed
             |  partly WHY COUNT (N TENSOR*N)*COUNT     as `ok`, but some ops fell back from the named backend
             |  idle WHY COUNT (N TENSOR*N)*COUNT       as `ok`, but all ops fell back, so a right result proves nothing
             |  unavailable WHY                         the runtime could not be loaded
             |  optimized MODEL                         the target is an optimizer, and leaves the running to us

    client   rewrites MODEL                             only to a worker that greeted with the word `rewrites`
    worker   ok NAME*                                   what its optimizer does to MODEL; nothing if it cannot say

    client   maps                                       only to a worker under an emulator
    worker   ok TEXT                                    its `/proc/self/maps`, which says where its libraries lie

Numbers inside a message are decimal text, and MODEL may begin with a line of settings (see `target.tuned`).

A worker may add these words to its greeting, after VERSION:

    forks    It serves from a forked child, which makes a crash cheap. It answers `crashed SIGNAL` when the child
             dies, and it answers the request `reset` with `ready` once it has a new child.
    opset=N  It reads ONNX models of this opset. A worker that names none gets opset 17.
    apart    The client may put this word before `run`. A copy of the child then serves the request, and is thrown away.
    keep     The client may send this word as a request. The child then becomes the parent of all later children, so
             that they start as warm as it is. It answers `ok 0`, or `unsupported WHY` if that is not safe. Such a
             worker also takes `within SECONDS` before `run`, which makes the child die of SIGALRM when the time is up.

`serve.py FOLDER [KEY=VALUE]...` serves the file `adapter.py` in that folder of `backends/`. The adapter defines
`start(options)`, which returns the runtime's version and a function that compiles a model. That function returns
another, from inputs to outputs. An optimizer's returns the new model instead.
`NotImplementedError` means unsupported, a failure to load code means unavailable, and any other exception is a
refusal. The two functions may have these attributes:

    rewrites   On the compiling function, this is a function from a model to a list of names.
    forks      On the compiling function, this says that the runtime has started no thread and opened no device.
    opsets     On the compiling function, this lists the ONNX opsets that the runtime reads.
    partly     On the compiled function, this is a list whose last entry says which ops fell back.
    idle       On the compiled function, this is a list whose last entry says why all of them did.
"""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import os
import re
import resource
import signal
import struct
import sys
import threading
import traceback
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any, Callable, Iterator, Mapping, Sequence

import numpy as np

MAGIC = b"NNC1"
MAX_REPLY_BYTES = 1 << 28
MAX_REQUEST_BYTES = 1 << 32
_PR_SET_PDEATHSIG = 1
_RESET_STATUS = 86
_PACKAGE = "_nnconform_backends"
# A runtime repeats these words of the dynamic loader in an exception of its own.
_LOADER_FAILED = re.compile(
    r"cannot open shared object file|error while loading shared libraries|: undefined symbol: |invalid ELF header"
    r"|wrong ELF class|\.so[.\d]*: file too short|version `[\w.]+' not found"
)


class ProtocolError(Exception):
    """What arrived is not a message."""


class _Garbage(Exception):
    """The runtime returned something other than a list of tensors."""


def pack(parts: Sequence[bytes]) -> bytes:
    return b"".join([MAGIC, struct.pack("<I", len(parts)), *(struct.pack("<I", len(p)) + p for p in parts)])


def unpack(read: Callable[[int], bytes], limit: int = MAX_REPLY_BYTES) -> list[bytes]:
    """Read one message. `read(n)` returns exactly n bytes or raises."""
    if read(4) != MAGIC:
        raise ProtocolError("bytes that are not a message")
    parts, total = [], 0
    for _ in range(struct.unpack("<I", read(4))[0]):
        (length,) = struct.unpack("<I", read(4))
        total += 4 + length
        if total > limit:
            raise ProtocolError(f"a message of more than {limit >> 20} MiB")
        parts.append(read(length))
    return parts


@lru_cache(maxsize=None)
def _name_of(dtype: Any) -> str:
    """NumPy builds the name anew each time, which takes longer than encoding the tensor."""
    return str(dtype.name)


def encode_runs(runs: Sequence[Mapping[str, Any]]) -> list[bytes]:
    parts = [b"%d" % len(runs)]
    for tensors in runs:
        parts.append(b"%d" % len(tensors))
        for name, array in tensors.items():
            parts += [f"{_name_of(array.dtype)} {','.join(map(str, array.shape))} {name}".encode(), array.tobytes()]
    return parts


def decode_runs(parts: Iterator[bytes]) -> list[dict[str, Any]]:
    def tensor() -> tuple[str, Any]:
        dtype, sizes, name = next(parts).decode().split(" ", 2)
        # To a C++ runtime any non-zero byte is true.
        flat = np.frombuffer(next(parts), np.uint8 if dtype == "bool" else dtype).astype(dtype)
        return name, flat.reshape([int(size) for size in sizes.split(",") if size])

    try:
        return [dict([tensor() for _ in range(int(next(parts)))]) for _ in range(int(next(parts)))]
    except (StopIteration, TypeError, ValueError) as error:
        raise ProtocolError(f"a malformed tensor ({error})") from error


def _snapshot(outputs: Any) -> dict[str, Any]:
    """Copy the outputs, as the next run may reuse their buffers."""
    if not isinstance(outputs, (list, tuple)):
        raise _Garbage(f"returned {type(outputs).__name__}, not a list of arrays")
    for output in outputs:
        if not isinstance(output, (np.ndarray, np.generic)) or output.dtype.kind not in "biufc":
            raise _Garbage(f"returned {getattr(output, 'dtype', type(output).__name__)}, not an array of numbers")
        if output.nbytes > MAX_REPLY_BYTES // 4:
            raise _Garbage(f"returned an array of {output.nbytes} bytes")
    return {str(index): np.array(output, _name_of(output.dtype)) for index, output in enumerate(outputs)}


def _describe(error: BaseException) -> bytes:
    text = str(error) if type(error) is NotImplementedError else f"{type(error).__name__}: {error}"
    return text[:4000].encode(errors="replace")


def _failure_to_load(error: BaseException | None) -> BaseException | None:
    """The error, or the cause behind it, that came from importing a module or loading a library."""
    while error:
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        # Code that a runtime generates and runs with `exec` has no `__spec__`.
        in_import = any(frame.f_code.co_name == "<module>" and frame.f_globals.get("__spec__") for frame in frames)
        in_ctypes = isinstance(error, OSError) and frames and frames[-1].f_globals is vars(ctypes)
        is_said = isinstance(error, ImportError) or _LOADER_FAILED.search(str(error))
        if is_said or in_import or in_ctypes:
            return error
        error = error.__cause__
    return None


def _answer(compile_model: Any, request: list[bytes]) -> list[bytes]:
    if request[0] == b"maps":
        return [b"ok", Path("/proc/self/maps").read_bytes()]
    if request[0] == b"rewrites":
        with contextlib.suppress(Exception):
            return [b"ok", *(name.encode() for name in compile_model.rewrites(request[1]))]
        return [b"ok"]
    runs = decode_runs(iter(request[2:]))
    try:
        run = compile_model(request[1])
        if isinstance(run, bytes):
            return [b"optimized", run]
        outputs = encode_runs([_snapshot(run(inputs)) for inputs in runs])
        for word in ("idle", "partly"):
            if getattr(run, word, None):
                return [word.encode(), getattr(run, word)[-1].encode(), *outputs]
        return [b"ok", *outputs]
    except _Garbage as error:
        return [b"garbage", str(error).encode()]
    except NotImplementedError as error:
        return [b"unsupported", _describe(error)]
    except Exception as error:
        if cause := _failure_to_load(error):
            return [b"unavailable", _describe(cause)]
        return [b"refused", _describe(error)]


def _unshareable() -> set[Path] | None:
    """List the threads, devices, pipes and sockets that a fork would lose or share, or return None if unknown."""
    try:
        threads = {path for path in Path("/proc/self/task").iterdir() if path.name != str(os.getpid())}
        descriptors = list(Path("/proc/self/fd").iterdir())  # This includes the listing's own, which is closed by now.
        return threads | {path for path in descriptors if path.exists() and not path.is_file()}
    except OSError:
        return None


def _die_with_parent() -> None:
    with contextlib.suppress(AttributeError, OSError):  # Only Linux has this. A hung worker would live on without it.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _become_child(send: Callable[[list[bytes]], None]) -> None:
    """This returns only in a forked child. The parent stays here, and replaces each child that dies or is reset."""
    while True:
        child = os.fork()
        if not child:
            return _die_with_parent()
        status = os.waitpid(child, 0)[1]
        if os.WIFSIGNALED(status):
            send([b"crashed", b"%d" % os.WTERMSIG(status)])
        elif os.WEXITSTATUS(status) == _RESET_STATUS:
            send([b"ready"])
        else:
            os._exit(os.WEXITSTATUS(status))


def _import_adapter(folder: str) -> ModuleType:
    """This interpreter may lack nnconform. So `backends/` gets a name of its own, for adapters' relative imports."""
    package = sys.modules[_PACKAGE] = ModuleType(_PACKAGE)
    package.__path__ = [str(Path(__file__).absolute().parents[1])]
    return importlib.import_module(f"{_PACKAGE}.{folder}.adapter")


def main(folder: str, *options: str) -> None:
    # Keep the two pipes to ourselves, so that the runtime can neither print into one nor read the other.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Crashes are routine here.
    _die_with_parent()
    # QEMU throws away all that it has translated when a process starts its first thread. That is cheapest now.
    threading.Thread().start()

    def read(count: int) -> bytes:
        data = requests.read(count)
        if len(data) < count:
            os._exit(0)  # The client has gone. A plain exit would wait for the runtime's threads.
        return data

    def send(parts: list[bytes]) -> None:
        replies.write(pack(parts))
        replies.flush()

    try:
        start = _import_adapter(folder).start
        version, compile_model = start(dict(option.split("=", 1) for option in options))
    except Exception as error:
        send([b"unavailable", _describe(error)])
        return
    features = [name for name in ("rewrites", "forks") if getattr(compile_model, name, None)]
    features += [f"opset={opset}" for opset in getattr(compile_model, "opsets", ())]
    send([b"ready", version.encode(), *map(str.encode, features), *[b"keep"] * ("forks" in features)])
    if "forks" in features:
        _become_child(send)
    at_start = _unshareable()  # QEMU has a thread of its own, which gets another id in each child.
    while (request := unpack(read, MAX_REQUEST_BYTES)) != [b"reset"]:
        if request[0] == b"within":
            signal.setitimer(signal.ITIMER_REAL, float(request[1]))
            reply = _answer(compile_model, request[2:])
            signal.setitimer(signal.ITIMER_REAL, 0)
            send(reply)
        elif request != [b"keep"]:
            send(_answer(compile_model, request))
        elif at_start is not None and (_unshareable() or set()) <= at_start:
            send([b"ok", b"0"])
            _become_child(send)
        else:
            send([b"unsupported", b"a call has started a thread or opened a device"])
    os._exit(_RESET_STATUS)


if __name__ == "__main__":
    main(*sys.argv[1:])
