"""The `builtin-neon` and `builtin-opencl` targets: their options, and how each is set up."""

import json
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path

from nnconform.backends.builtin import build
from nnconform.backends.builtin.culprit import blame_passes
from nnconform.backends.builtin.faults.table import chosen_faults, fault_names
from nnconform.backends.builtin.passes import PASSES
from nnconform.backends.builtin.support import has
from nnconform.backends.runtime import Kind, Runtime
from nnconform.backends.target import EMULATED_PACE, Launch, Options, Say, python_worker


def _sources(backend: str, kernels: str, options: Options) -> list[Path]:
    replacements = (fault.kernels[backend] for fault in chosen_faults(options) if fault.kernels)
    return [build.HERE / backend / kernels, *replacements]


def _options(backend: str) -> Mapping[str, Sequence[str]]:
    return {"fault": fault_names(backend), "also": fault_names(backend), "without": tuple(PASSES)}


def _worker(backend: str, binaries: Sequence[Path], options: Options) -> tuple[str, ...]:
    settings = {**options, "backend": backend, "binaries": json.dumps([str(path) for path in binaries])}
    return python_worker("builtin", settings)


def _neon(options: Options, say: Say) -> Launch:
    libraries = [build.neon_library(source, say) for source in _sources("neon", "kernels.c", options)]
    return Launch(_worker("neon", libraries, options), pickle.dumps, has=has, pace=EMULATED_PACE)


def _opencl(options: Options, say: Say) -> Launch:
    binaries = build.opencl_binaries(options.get("device", ""), _sources("opencl", "kernels.cl", options), say)
    command = _worker("opencl", binaries, options)
    return Launch(command, pickle.dumps, env=build.opencl_environment(), has=has, pace=EMULATED_PACE)


KINDS: Mapping[str, Kind] = {
    "builtin-neon": Kind("this project's optimizer and NEON kernels", _neon, _options("neon")),
    "builtin-opencl": Kind(
        "this project's optimizer and OpenCL kernels", _opencl, {**_options("opencl"), "device": None}
    ),
}

RUNTIME = Runtime(KINDS, templates=["builtin/repro.py.jinja"], blame=blame_passes)
