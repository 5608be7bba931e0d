"""The adapter of the built-in runtime. The model is a pickled `Graph`, as both ends of the pipe are ours.

One request may set `without`. With `show=stages`, `rewrites` gives the graph after each pass, pickled too.
"""

import json
import pickle
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from nnconform.backends.builtin.device import Device
from nnconform.backends.builtin.faults.table import chosen_faults
from nnconform.backends.builtin.neon.device import IS_NATIVE, NativeDevice
from nnconform.backends.builtin.runtime import STANDARD, Runtime, compile_graph, rewrites
from nnconform.backends.workers.adapting import split_settings


def open_device(options: dict[str, str]) -> Device:
    # Unicorn and pyopencl are slow to import, and a worker needs at most one of them.
    binaries = [Path(path) for path in json.loads(options["binaries"])]
    if options["backend"] == "opencl":
        from nnconform.backends.builtin.opencl.device import OpenCLDevice

        return OpenCLDevice(options.get("device", ""), binaries)
    if IS_NATIVE:
        return NativeDevice(binaries)
    from nnconform.backends.builtin.neon.emulator import EmulatedDevice

    return EmulatedDevice(binaries)


def start(options: dict[str, str]) -> tuple[str, Callable[[bytes], Any]]:
    device = open_device(options)
    runtime = STANDARD
    for fault in chosen_faults(options):
        runtime = fault.apply(runtime)

    def configured(chosen: dict[str, str]) -> Runtime:
        left_out = {options.get("without"), chosen.get("without")}
        return replace(runtime, passes={name: run for name, run in runtime.passes.items() if name not in left_out})

    def compile_model(request: bytes) -> Any:
        model, chosen = split_settings(request, options)
        return compile_graph(configured(chosen), device, pickle.loads(model))

    def describe(request: bytes) -> list[str]:
        model, chosen = split_settings(request, options)
        if chosen.get("show") == "stages":
            # This import is late because it loads our op table, which the runtime itself must not use.
            from nnconform.backends.builtin.stages import stages

            return [pickle.dumps(stages(configured(chosen), device, pickle.loads(model))).hex()]
        return rewrites(configured(chosen), device, pickle.loads(model))

    vars(compile_model).update(rewrites=describe, forks=options["backend"] == "neon")
    return f"{version('nnconform')} ({device.name})", compile_model
