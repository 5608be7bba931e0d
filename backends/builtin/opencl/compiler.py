"""Describes a device or compiles for it, in a process of its own so that a driver cannot harm the fuzzer.

Run with the arguments `DEVICE` to print its description, or `DEVICE BINARY SOURCE...` to write a binary.
"""

import ctypes
import os
import platform
import shlex
import sys
import tempfile
from pathlib import Path

import pyopencl as cl

from nnconform.backends.builtin.build import zig
from nnconform.backends.builtin.opencl.device import describe, find_device

# PoCL links each kernel by running `ld` with the C toolchain's libraries, none of which the kernels use.
_LINKER = """#!/bin/sh
for argument; do
    shift
    case $argument in -lgcc | -lgcc_s | -lc | -lm) ;; *) set -- "$@" "$argument" ;; esac
done
exec {zig} ld.lld "$@"
"""
_POCL_WHEEL = ("Linux", "x86_64", "3.0-rc2")
_CPU_NAME_OFFSET = 640
"""In that wheel's device structure, this is the offset of the pointer to the processor's name."""


def _name_unknown_processor(device: cl.Device) -> None:
    """The PoCL on PyPI calls a processor that is newer than its LLVM "generic", and its compiler refuses that name.

    This release has no setting for the name and no successor on PyPI, so the name is overwritten in memory.
    """
    if (platform.system(), platform.machine(), device.driver_version) == _POCL_WHEEL:
        name = ctypes.c_void_p.from_address(device.int_ptr + _CPU_NAME_OFFSET)
        if ctypes.string_at(name) == b"generic":
            ctypes.memmove(name, b"x86-64\0", 7)


def compile_program(device: cl.Device, binary: Path, source: str) -> None:
    _name_unknown_processor(device)
    with tempfile.TemporaryDirectory(dir=binary.parent) as tools:
        linker = Path(tools, "ld")
        linker.write_text(_LINKER.format(zig=shlex.quote(str(zig()))))
        linker.chmod(0o755)
        os.environ["PATH"] = os.pathsep.join([tools, *os.get_exec_path()])
        program = cl.Program(cl.Context([device]), source).build()
        binary.write_bytes(program.binaries[0])


def main(wanted: str, *files: str) -> None:
    try:
        device = find_device(wanted)
        if files:
            binary, *sources = map(Path, files)
            compile_program(device, binary, "\n".join(source.read_text() for source in sources))
    except (LookupError, cl.Error) as error:
        sys.exit(" ".join(str(error).split()))
    print(describe(device))


if __name__ == "__main__":
    main(*sys.argv[1:])
