"""Building the worker against an Arm NN, and the command that starts it."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from nnconform.backends.armnn.downloads import ARMNN, Architecture
from nnconform.backends.armnn.model_text import decode, encode
from nnconform.backends.armnn.prefix import Prefix
from nnconform.backends.native.compiler import Compiler, Steps, compiled, own_compiler, own_program_steps, run_steps
from nnconform.backends.target import Launch, Say

SOURCES = Path(__file__).with_name("worker")
REPRO = "repro"
"""The program that a finding's `repro.cpp` becomes."""

_ENV = {
    # New heap memory holds a fixed pattern (the per-thread cache would bypass it), so a result that Arm NN
    # reads from memory it never wrote is wrong in the same way every time.
    "GLIBC_TUNABLES": "glibc.malloc.perturb=132:glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0",
    "LD_PRELOAD": "",  # It would name a library built for another C library or processor.
}


@dataclass(frozen=True)
class Program:
    """A worker, and every file that it needs."""

    architecture: Architecture
    worker: Path
    libraries: tuple[Path, ...]
    """Folders, in the order in which they are searched."""
    plugins: Path | None
    """The folder of dynamic backends."""
    loader: Path | None
    """A sysroot's, if the worker does not run on the machine's own C library."""
    build: str
    """The shell command that makes `REPRO` as the worker was made."""
    emulator: Path | None = None
    cpu: str = ""
    settings: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=_ENV.copy)

    def launch(self) -> Launch:
        command = self._command(self.worker, f"plugins={self.plugins or ''}", *self.settings)
        facts = {"build": self.build, "run": shlex.join(self.repro_command(f"./{REPRO}"))}
        return Launch(command, encode, decode, self._environment(), facts=facts)

    def repro_command(self, program: str) -> tuple[str, ...]:
        settings = (f"{key}={value}" for key, value in self._environment().items())
        return ("env", *settings, *self._command(program, *filter(None, [self.plugins])))

    def _command(self, *words: str | Path) -> tuple[str, ...]:
        emulator = [self.emulator, "-cpu", self.cpu] if self.emulator else []
        loader = [self.loader, "--library-path", self._search()] if self.loader else []
        return tuple(map(str, (*emulator, *loader, *words)))

    def _environment(self) -> Mapping[str, str]:
        return self.env if self.loader else {**self.env, "LD_LIBRARY_PATH": self._search()}

    def _search(self) -> str:
        return ":".join(map(str, self.libraries))


def of_debian(architecture: Architecture, say: Say) -> Program:
    root, libraries = ARMNN[architecture].folder(say), ARMNN[architecture].libraries(say)
    steps = partial(Compiler(root, architecture).program_steps, flags=[], needs=[libraries / "libarmnn.so.33"])
    worker, loader = _worker(architecture, steps, [root.name], say), libraries / architecture.loader
    return Program(architecture, worker, (libraries,), libraries / "armnn33", loader, _repro_build(steps, root))


def of_prefix(prefix: Prefix, backend: str, say: Say, *, portable: bool) -> Program:
    """A `portable` worker, or one that this machine's compiler cannot build, takes its C and C++ from Debian."""
    architecture, flags, plugins = prefix.architecture, [f"-I{prefix.headers}"], prefix.plugins(backend)
    if not portable and prefix.suits_own_compiler():
        steps = partial(own_program_steps, flags=flags, needs=[prefix.library])
        worker = _worker(architecture, steps, [prefix.stamp(), *own_compiler()], say)
        return Program(architecture, worker, (prefix.library.parent,), plugins, None, _repro_build(steps))
    root, libraries = ARMNN[architecture].folder(say), ARMNN[architecture].libraries(say)
    steps = partial(Compiler(root, architecture).program_steps, flags=flags, needs=[prefix.library])
    worker, loader = _worker(architecture, steps, [prefix.stamp(), root.name], say), libraries / architecture.loader
    return Program(architecture, worker, (prefix.library.parent, libraries), plugins, loader, _repro_build(steps, root))


def _worker(
    architecture: Architecture, steps: Callable[[Path, Path], Steps], depends_on: Sequence[str], say: Say
) -> Path:
    def build(folder: Path) -> None:
        say(f"compiling the Arm NN worker for {architecture.name}")
        run_steps(steps(SOURCES / "main.cpp", folder / "worker"), folder)

    sources = [*SOURCES.glob("*.cpp"), *SOURCES.glob("*.h")]
    return compiled(f"armnn-worker-{architecture.name}", sources, depends_on, build, say) / "worker"


def _repro_build(steps: Callable[[Path, Path], Steps], root: Path | None = None) -> str:
    command = " &&\n".join(shlex.join(map(str, step)) for step in steps(Path(f"{REPRO}.cpp"), Path(REPRO)))
    # A variable makes it half as long, but would not be expanded inside quotes.
    return f"ROOT={root} &&\n{command.replace(f'{root}/', '$ROOT/')}" if root and "'" not in command else command
