"""Building C++ against a sysroot, with the Clang and LLD inside the `ziglang` package.

`zig c++` will not do: it links its own C++ library, and Debian's libraries are built on GCC's.
"""

import os
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

from nnconform.backends.cache import built, cache_name
from nnconform.backends.native.command import run_step
from nnconform.backends.native.sysroot import Architecture
from nnconform.backends.target import Say

_ZIGLANG = distribution("ziglang")
ZIG = Path(str(_ZIGLANG.locate_file("ziglang/zig")))
GCC = "14"

Steps = Sequence[Sequence[str | Path]]
"""Commands to run in turn."""


@dataclass(frozen=True)
class Compiler:
    root: Path
    architecture: Architecture

    def program_steps(self, source: Path, output: Path, flags: Sequence[str], needs: Sequence[Path]) -> Steps:
        start = ["-pie", "-dynamic-linker", f"/lib/{self.architecture.loader}", str(*self._libraries("Scrt1.o"))]
        return self._steps(source, output, flags, [*start, *needs])

    def library(self, source: Path, output: Path, flags: Sequence[str], needs: Sequence[Path]) -> None:
        run_steps(self._steps(source, output, flags, ["-shared", "-soname", output.name, *needs]), output.parent)

    def _libraries(self, *names: str) -> list[Path]:
        return [self.root / "usr/lib" / self.architecture.triplet / name for name in names]

    def _steps(self, source: Path, output: Path, flags: Sequence[str], linking: Sequence[str | Path]) -> Steps:
        triplet, headers = self.architecture.triplet, self.root / "usr/include"
        includes = [
            headers / "c++" / GCC,
            headers / triplet / "c++" / GCC,
            ZIG.parent / "lib/include",
            headers / triplet,
            headers,
        ]
        object_file = output.with_name(f"{output.name}.o")
        compile_: list[str | Path] = [
            ZIG, "clang", f"--target={triplet}", "-x", "c++", "-std=c++17", "-O1", "-fPIC", "-nostdinc",
            *(f"-isystem{folder}" for folder in includes), *flags, "-c", source, "-o", object_file,
        ]  # fmt: skip
        gcc = self.root / "usr/lib/gcc" / triplet / GCC
        link: list[str | Path] = [
            ZIG, "ld.lld", "--eh-frame-hdr", "--allow-shlib-undefined", "-o", output,
            *self._libraries("crti.o"), gcc / "crtbeginS.o", object_file, *linking,
            *self._libraries("libstdc++.so.6", "libm.so.6", "libgcc_s.so.1"), gcc / "libgcc.a",
            *self._libraries("libc.so.6", "libc_nonshared.a"), gcc / "crtendS.o", *self._libraries("crtn.o"),
        ]  # fmt: skip
        return [compile_, link, ["rm", object_file]]


def own_program_steps(source: Path, output: Path, flags: Sequence[str], needs: Sequence[Path]) -> Steps:
    """This is like `Compiler.program_steps`, but it uses the machine's own compiler and C++ library."""
    linking = ["-pthread", "-Wl,--no-as-needed,--allow-shlib-undefined", *map(str, needs), "-ldl"]
    return [[*own_compiler(), "-std=c++17", "-w", *flags, source, "-o", output, *linking]]


def run_steps(steps: Steps, folder: Path) -> None:
    for step in steps:
        run_step(*step, cwd=folder)


def own_compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX") or "c++")


def compiled(
    label: str, sources: Sequence[Path], others: Sequence[str], build: Callable[[Path], None], say: Say
) -> Path:
    """The cache folder that `build` fills from these source files. `others` name all else that it depends on."""
    files = [file.read_bytes() for file in (Path(__file__), *sorted(sources))]
    names = [name.encode() for name in (_ZIGLANG.version, *others)]
    return built(cache_name(label, files + names), build, say)
