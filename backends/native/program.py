"""A native worker with the files that it needs, and the commands that start it."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from nnconform.backends.native.sysroot import Architecture
from nnconform.backends.target import Launch
from nnconform.graph.model import Graph

REPRO = "repro"
"""The name of the program that is built from a finding's `repro.cpp`."""
START = "start"
"""The name of the script that starts a copy of the worker on another machine. It lies beside that copy."""

_ENV = {
    # New heap memory holds a fixed pattern, so a result that is read from unwritten memory is wrong in the same way
    # every time. The allocator's caches are off, as they would bypass the pattern.
    "GLIBC_TUNABLES": "glibc.malloc.perturb=132:glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0",
    "LD_PRELOAD": "",  # It would name a library built for another C library or processor.
}


@dataclass(frozen=True)
class Program:
    architecture: Architecture
    worker: Path
    libraries: tuple[Path, ...]
    """The folders of its libraries, in the order in which they are searched."""
    plugins: Path | None
    """The folder of any libraries that the runtime loads by itself."""
    loader: Path | None
    """The dynamic loader of a sysroot. It is None if the worker runs on the machine's own C library."""
    build: str
    """The shell command that builds `REPRO` as the worker was built."""
    emulator: Path | None = None
    cpu: str = ""
    env: Mapping[str, str] = field(default_factory=_ENV.copy)
    via: tuple[str, ...] = ()
    """The command prefix that reaches another machine, if these files are a copy on that machine."""

    def launch(self, encode: Callable[[Graph], bytes], *arguments: str) -> Launch:
        command = self._command(self.worker, *arguments)
        if self.via:
            return Launch((*self.via, "sh", str(self.worker.with_name(START)), *command), encode, remote=True)
        return Launch(command, encode, env=self._environment())

    def repro_command(self, *arguments: str | Path) -> str:
        """The shell command that runs `REPRO`, from the working folder, in the same way as the worker."""
        folder = str(self.worker.parent) if self.via else "."
        settings = (f"{key}={value}" for key, value in self._environment().items())
        run = shlex.join([*self.via, "env", *settings, *self._command(f"{folder}/{REPRO}", *arguments)])
        unpack = shlex.join([*self.via, "tar", "-xf", "-", "-C", folder])
        return f"tar -cf - {REPRO} | {unpack} &&\n{run}" if self.via else run

    def _command(self, *words: str | Path) -> tuple[str, ...]:
        emulator = [self.emulator, "-cpu", self.cpu] if self.emulator else []
        loader = [self.loader, "--library-path", self._search()] if self.loader else []
        return tuple(map(str, (*emulator, *loader, *words)))

    def _environment(self) -> Mapping[str, str]:
        return self.env if self.loader else {**self.env, "LD_LIBRARY_PATH": self._search()}

    def _search(self) -> str:
        return ":".join(map(str, self.libraries))
