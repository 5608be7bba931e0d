"""Building the worker against an Arm NN, and the command that starts it."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from nnconform.backends.armnn.downloads import ARMNN
from nnconform.backends.armnn.front_end import as_given
from nnconform.backends.armnn.model_text import decode, encode
from nnconform.backends.armnn.prefix import Prefix
from nnconform.backends.native.compiler import Compiler, Steps, compiled, own_compiler, own_program_steps, run_steps
from nnconform.backends.native.program import REPRO, Program
from nnconform.backends.native.sysroot import Architecture
from nnconform.backends.target import Launch, Say

SOURCES = Path(__file__).with_name("worker")


def launch_of(program: Program, settings: Sequence[str]) -> Launch:
    """How to start the worker and a finding's program. Both have to be told where the dynamic backends are."""
    facts = {"build": program.build, "run": program.repro_command(*filter(None, [program.plugins]))}
    launch = program.launch(encode, f"plugins={program.plugins or ''}", *settings)
    return replace(launch, decode=decode, as_given=as_given, facts=facts)


def of_debian(architecture: Architecture, say: Say) -> Program:
    root, libraries = ARMNN[architecture].folder(say), ARMNN[architecture].libraries(say)
    steps = partial(Compiler(root, architecture).program_steps, flags=[], needs=[libraries / "libarmnn.so.33"])
    worker, loader = _worker(architecture, steps, [root.name], say), libraries / architecture.loader
    return Program(architecture, worker, (libraries,), libraries / "armnn33", loader, _repro_build(steps, root))


def of_prefix(prefix: Prefix, backend: str, say: Say, *, portable: bool) -> Program:
    """The worker uses Debian's C and C++ libraries if it must be `portable`, or if this machine cannot build it."""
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
    # A variable for the root halves the command's length, but a shell would not expand it inside quotes.
    return f"ROOT={root} &&\n{command.replace(f'{root}/', '$ROOT/')}" if root and "'" not in command else command
