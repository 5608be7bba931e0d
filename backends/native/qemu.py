"""Running an arm64 program under QEMU's user-mode emulator."""

from dataclasses import replace

from nnconform.backends.native.program import Program
from nnconform.backends.native.sysroot import BY_MACHINE, Architecture, Sysroot
from nnconform.backends.target import Say

DEFAULT_CPU = "cortex-a76"
QEMU = {
    machine: Sysroot("qemu", "QEMU", 81, machine, "qemu-user", keep="usr/bin/qemu-aarch64")
    for machine in BY_MACHINE.values()
}
"""The keys are the architectures that the emulator itself runs on."""


def emulated(program: Program, machine: Architecture, cpu: str, say: Say) -> Program:
    return replace(program, emulator=QEMU[machine].folder(say) / QEMU[machine].keep, cpu=cpu)
