"""Writing protocol buffers. A message is its fields, one after another, and a repeated field simply repeats.

With this, an ONNX model is encoded two to four times as fast as with the library. onnx/encoding.py has the figures.
"""

import struct
from ctypes import c_float
from functools import lru_cache

_VARINT, _SIZED, _FLOAT = 0, 2, 5


@lru_cache(maxsize=4096)
def _tagged(field: int, kind: int, value: int) -> bytes:
    return _varint(field << 3 | kind) + _varint(int(value) % 2**64)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def integers(field: int, *values: int) -> bytes:
    return b"".join([_tagged(field, _VARINT, value) for value in values])


def real(field: int, value: float) -> bytes:
    return _varint(field << 3 | _FLOAT) + struct.pack("<f", c_float(value).value)


def nested(field: int, data: bytes) -> bytes:
    """A field that holds another message, or plain bytes."""
    return _tagged(field, _SIZED, len(data)) + data


@lru_cache(maxsize=4096)
def texts(field: int, *values: str) -> bytes:
    return b"".join([nested(field, value.encode()) for value in values])
