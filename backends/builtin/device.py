"""What the runtime needs from a backend."""

from collections.abc import Container, Sequence
from typing import Any, Protocol

from nnconform.graph.model import Array

Buffer = Any
"""A buffer is device memory. Only the device that made it knows what it is."""


class Device(Protocol):
    """Data crosses this interface as flat arrays of bytes."""

    @property
    def name(self) -> str: ...

    @property
    def kernels(self) -> Container[str]: ...

    @property
    def max_buffer_bytes(self) -> int: ...

    def allocate(self, contents: Array) -> Buffer: ...

    def write(self, buffer: Buffer, contents: Array) -> None: ...

    def read(self, buffer: Buffer, size: int) -> Array: ...

    def launch(self, kernel: str, arguments: bytes, buffers: Sequence[Buffer], elements: int) -> None:
        """Run a kernel that writes at least one element into the first buffer."""
