"""The Arm NN rows of the table of targets."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from nnconform.backends.armnn import opencl
from nnconform.backends.armnn.downloads import ARM64, ARMNN, QEMU, Architecture, Download, host
from nnconform.backends.armnn.launch import Program, of_debian, of_prefix
from nnconform.backends.armnn.prefix import find_prefix
from nnconform.backends.armnn.support import SLACK, support_of
from nnconform.backends.cache import is_built
from nnconform.backends.native.mirror import find_mirror
from nnconform.backends.native.remote import reach
from nnconform.backends.target import EMULATED_PACE, Kind, Launch, Options, Say, Unavailable

DEFAULT_CPU = "cortex-a76"
_SWITCH = ("on", "off")
_OPTIONS = {"fp16": _SWITCH, "prefix": None, "via": None}


def _set_up(backend: str, options: Options, say: Say) -> Launch:
    remote = reach(options["via"]) if "via" in options else None
    machine = remote.architecture if remote else host()
    program = _program(backend, machine, options, say)
    settings = (f"backend={backend}", *(f"{key}={options.get(key, 'off')}" for key in ("fastmath", "fp16")))
    program = replace(program, settings=settings)
    if program.architecture != machine or "cpu" in options:
        if program.architecture != ARM64 or backend == "GpuAcc":
            raise Unavailable(f"{backend} built for {program.architecture.name} cannot be emulated on {machine.name}")
        emulator = QEMU[machine].folder(say) / QEMU[machine].keep
        program = replace(program, emulator=emulator, cpu=options.get("cpu", DEFAULT_CPU))
    if backend == "GpuAcc" and not remote:
        program = opencl.with_driver(program, say)
    launch = remote.launch(program, say) if remote else program.launch()
    return replace(
        launch,
        facts={**launch.facts, "backend": backend},
        slack=SLACK.get(backend, ()),
        has=support_of(backend, has_float16="POCL_CACHE_DIR" not in program.env),
        pace=EMULATED_PACE,
        precision="float16" if options.get("fp16") == "on" else "float32",
    )


def _program(backend: str, machine: Architecture, options: Options, say: Say) -> Program:
    if "prefix" in options:
        # PoCL is Debian's too, and needs Debian's C library.
        portable = "via" in options or "cpu" in options or backend == "GpuAcc"
        return of_prefix(find_prefix(options["prefix"]), backend, say, portable=portable)
    program = of_debian(ARM64 if backend == "CpuAcc" else machine, say)
    return opencl.with_backend(program, say) if backend == "GpuAcc" else program


def _pending(*needed: Download) -> str:
    missing = [download for download in needed if not is_built(download.name)]
    if not missing:
        return ""
    find_mirror()
    titles = ", ".join(download.title for download in missing)
    return f"{titles} ({sum(download.megabytes for download in missing)} MB from Debian)"


KINDS: Mapping[str, Kind] = {
    "armnn-ref": Kind(
        "Arm NN's optimizer with its reference backend, CpuRef",
        partial(_set_up, "CpuRef"),
        _OPTIONS,
        pending=lambda: _pending(ARMNN[host()]),
    ),
    "armnn-neon": Kind(
        "Arm NN's optimizer with its NEON backend, CpuAcc (under QEMU, except on arm64)",
        partial(_set_up, "CpuAcc"),
        {**_OPTIONS, "fastmath": _SWITCH, "cpu": None},
        pending=lambda: _pending(ARMNN[ARM64], *([] if host() == ARM64 else [QEMU[host()]])),
    ),
    "armnn-opencl": Kind(
        "Arm NN's optimizer with its OpenCL backend, GpuAcc (on PoCL, unless there is a GPU)",
        partial(_set_up, "GpuAcc"),
        {**_OPTIONS, "fastmath": _SWITCH},
        pending=lambda: _pending(*opencl.downloads()),
        slow=True,
    ),
}
