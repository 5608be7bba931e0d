"""Any OpenCL device, driven only by what the specification promises."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyopencl as cl

from nnconform.graph.model import Array

_GROUP_SIZE = 64
"""A device's own limit may lower this. With one size for every launch, a driver need not compile for others."""

_POCL_SETTINGS = {
    "POCL_WORK_GROUP_SPECIALIZATION": "0",  # Run the binary as it is, with no compiler or linker.
    "POCL_SIGFPE_HANDLER": "0",  # A kernel that traps must crash, not be skipped over.
    "POCL_DEVICES": "basic",  # One thread: handing a small kernel to another takes longer than running it.
}


def describe(device: cl.Device) -> str:
    return f"{device.name.strip()}, {device.platform.name} {device.driver_version}"


def all_devices() -> list[cl.Device]:
    """GPUs and accelerators first, and PoCL's CPU last."""
    for name, value in _POCL_SETTINGS.items():
        os.environ.setdefault(name, value)
    try:
        platforms = cl.get_platforms()
    except cl.LogicError:  # This is how the loader says that no driver is installed.
        platforms = []
    return sorted(
        (device for platform in platforms for device in platform.get_devices()),
        key=lambda device: (bool(device.type & cl.device_type.CPU), "Portable" in device.platform.name),
    )


def find_device(wanted: str) -> cl.Device:
    """The device with that number, or the first with that text in its description."""
    devices = all_devices()
    if not devices:
        raise LookupError("no OpenCL device; install a driver, such as your system's PoCL package")
    for number, device in enumerate(devices):
        if wanted == str(number) if wanted.isdigit() else wanted.lower() in describe(device).lower():
            return device
    listing = "; ".join(f"{number}: {describe(device)}" for number, device in enumerate(devices))
    raise LookupError(f"no OpenCL device {wanted!r}; the devices are {listing}")


class OpenCLDevice:
    """A kernel in a later binary replaces its namesake in an earlier one."""

    def __init__(self, wanted: str, binaries: Sequence[Path]) -> None:
        device = find_device(wanted)
        self.name = describe(device)
        self.max_buffer_bytes = device.max_mem_alloc_size
        self._context = cl.Context([device])
        self._queue = cl.CommandQueue(self._context, device)
        self.kernels: dict[str, tuple[cl.Kernel, int]] = {}
        for path in binaries:
            for kernel in cl.Program(self._context, [device], [path.read_bytes()]).build().all_kernels():
                limit = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device)
                group = min(_GROUP_SIZE, limit, device.max_work_item_sizes[0])
                self.kernels[kernel.function_name] = kernel, group

    def allocate(self, contents: Array) -> cl.Buffer:
        # A buffer cannot be empty, yet an empty tensor can be an argument, as to a sum.
        initial = contents if contents.size else np.zeros(1, np.int32)
        return cl.Buffer(self._context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=initial)

    def write(self, buffer: cl.Buffer, contents: Array) -> None:
        if contents.size:
            cl.enqueue_copy(self._queue, buffer, contents)

    def read(self, buffer: cl.Buffer, size: int) -> Array:
        contents = np.empty(size, np.uint8)
        if size:
            cl.enqueue_copy(self._queue, contents, buffer)
        return contents

    def launch(self, kernel: str, arguments: bytes, buffers: Sequence[cl.Buffer], elements: int) -> None:
        function, group = self.kernels[kernel]
        function.set_arg(0, arguments)
        for index, buffer in enumerate(buffers, 1):
            function.set_arg(index, buffer)
        cl.enqueue_nd_range_kernel(self._queue, function, (elements + -elements % group,), (group,))
