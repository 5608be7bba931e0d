"""The NEON kernels as AArch64 code under Unicorn, where touching one byte outside a tensor is a crash.

Memory is protected by the page, so only one end of a tensor can border on unmapped memory. Each kernel
therefore runs twice: on copies of its tensors at the very start of their windows, then at the very end.
"""

import ctypes
import mmap
import os
import struct
import sys
from collections.abc import Sequence
from pathlib import Path

import unicorn
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection
from unicorn import Uc, UcError, __version__, arm64_const  # type: ignore[attr-defined]

from nnconform.backends.builtin.launches import MAX_TENSORS
from nnconform.backends.builtin.neon.device import HostMemory
from nnconform.graph.model import Array

_REGION = 1 << 20
_RETURN, _STACK, _CALL, _LIBRARIES = (index * _REGION for index in (2, 4, 6, 8))
_WINDOW = 1 << 28
_WINDOWS = [(index + 1) << 36 for index in range(MAX_TENSORS)]
"""The windows lie so far apart that no int32 index reaches from one to another."""
_ADDRESSES = struct.Struct(f"<{1 + 2 * MAX_TENSORS}Q")
_ACCESSES = {unicorn.UC_ERR_READ_UNMAPPED: "read", unicorn.UC_ERR_WRITE_UNMAPPED: "write"}


class EmulatedDevice(HostMemory):
    """A kernel in a later library replaces its namesake in an earlier one."""

    name = f"NEON, emulated by Unicorn {__version__}"
    max_buffer_bytes = _WINDOW // 2

    def __init__(self, libraries: Sequence[Path]) -> None:
        self._cpu = Uc(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM)
        self._cpu.mem_map(_RETURN, _REGION, unicorn.UC_PROT_EXEC)
        self._cpu.mem_map(_STACK, _REGION, unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE)
        self._cpu.reg_write(arm64_const.UC_ARM64_REG_SP, _STACK + _REGION)
        self._cpu.reg_write(arm64_const.UC_ARM64_REG_LR, _RETURN)  # Every return restores these two.
        self._call = self._share(_CALL, _REGION)
        self._windows = [self._share(address, _WINDOW) for address in _WINDOWS]
        self.kernels: dict[str, int] = {}
        for index, path in enumerate(libraries):
            self._load(path, _LIBRARIES + index * _REGION)

    def launch(self, kernel: str, arguments: bytes, buffers: Sequence[Array], elements: int) -> None:
        at_end = list(_WINDOWS)
        for index, buffer in enumerate(buffers):
            window, last = self._windows[index], _WINDOW - buffer.size
            window[: buffer.size] = window[last:] = buffer.data
            at_end[index] += last
        call = _ADDRESSES.pack(self.kernels[kernel], *_WINDOWS, *at_end) + arguments
        self._call[: len(call)] = call
        self._cpu.reg_write(arm64_const.UC_ARM64_REG_X0, _CALL)
        try:
            self._cpu.emu_start(self.kernels["call_in_both_placements"], _RETURN)
        except UcError as error:
            what = f"{_ACCESSES[error.errno]} outside a tensor" if error.errno in _ACCESSES else error
            print(f"NEON kernel: {what}", file=sys.stderr, flush=True)
            os.abort()
        buffers[0].data[:] = self._windows[0][: buffers[0].size]

    def _share(self, address: int, size: int) -> mmap.mmap:
        """Map memory that both the host and the emulator see. Pages that are never touched cost nothing."""
        memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        pointer = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        self._cpu.mem_map_ptr(address, size, unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE, pointer)
        return memory

    def _load(self, path: Path, base: int) -> None:
        """The library must be self-contained: it imports nothing and needs no relocation."""
        self._cpu.mem_map(base, _REGION, unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        with path.open("rb") as file:
            for section in ELFFile(file).iter_sections():
                if section["sh_type"] == "SHT_RELA":
                    raise ValueError("the library needs relocation: a kernel calls or points to an exported symbol")
                if section["sh_type"] == "SHT_PROGBITS" and section["sh_flags"] & SH_FLAGS.SHF_ALLOC:
                    self._cpu.mem_write(base + section["sh_addr"], section.data())
                elif section["sh_type"] == "SHT_DYNSYM" and isinstance(section, SymbolTableSection):
                    functions = (symbol for symbol in section.iter_symbols() if symbol["st_info"]["type"] == "STT_FUNC")
                    self.kernels.update((function.name, base + function["st_value"]) for function in functions)
