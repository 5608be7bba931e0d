"""The built-in runtime's rows in the table of targets."""

import json
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path

from nnconform.backends.builtin import build
from nnconform.backends.builtin.faults.table import FAULTS, fault_names
from nnconform.backends.builtin.passes import PASSES
from nnconform.backends.builtin.support import has
from nnconform.backends.target import EMULATED_PACE, Kind, Launch, Options, Say, python_worker


def _sources(backend: str, kernels: str, options: Options) -> list[Path]:
    replacements = FAULTS[options["fault"]].kernels if "fault" in options else {}
    return [build.HERE / backend / kernels, *([replacements[backend]] if replacements else [])]


def _worker(backend: str, binaries: Sequence[Path], options: Options) -> tuple[str, ...]:
    settings = {**options, "backend": backend, "binaries": json.dumps([str(path) for path in binaries])}
    return python_worker(build.HERE / "adapter.py", settings)


def _neon(options: Options, say: Say) -> Launch:
    libraries = [build.neon_library(source, say) for source in _sources("neon", "kernels.c", options)]
    return Launch(_worker("neon", libraries, options), pickle.dumps, has=has, pace=EMULATED_PACE)


def _opencl(options: Options, say: Say) -> Launch:
    binaries = build.opencl_binaries(options.get("device", ""), _sources("opencl", "kernels.cl", options), say)
    command = _worker("opencl", binaries, options)
    return Launch(command, pickle.dumps, env=build.opencl_environment(), has=has, pace=EMULATED_PACE)


KINDS: Mapping[str, Kind] = {
    "builtin-neon": Kind(
        "this project's optimizer and NEON kernels",
        _neon,
        {"fault": fault_names("neon"), "without": tuple(PASSES)},
    ),
    "builtin-opencl": Kind(
        "this project's optimizer and OpenCL kernels",
        _opencl,
        {"fault": fault_names("opencl"), "without": tuple(PASSES), "device": None},
    ),
}
