"""TensorFlow's eager C API, from the library inside its wheel.

These are the kernels that eager `tf.raw_ops` would run, but this way is faster. In CPU time, the library loads in
0.26 s, where `import tensorflow` takes 3.2 s. A small graph also runs twice as fast as in `tf.raw_ops`.
"""

import ctypes
import os
import struct
import threading
from ctypes import byref, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from enum import IntEnum
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from nnconform.graph.formats.protobuf import integers, nested, texts
from nnconform.graph.model import Array, Shape
from nnconform.oracles.refusal import Refused

_LIBRARIES = ("libtensorflow_cc.so.2", "libtensorflow_cc.2.dylib")
# This ConfigProto asks for no GPU, one thread within an op, and one thread between ops.
_ONE_CPU_THREAD = nested(1, texts(1, "GPU") + integers(2, 0)) + integers(2, 1) + integers(5, 1)
_NO_KERNEL = (5, 12)  # NOT_FOUND and UNIMPLEMENTED
_NO_SUCH_TYPE = "is not in the list of allowed values"
_MOST_LITERALS = 1000
_RESULT_COUNTS = {"TopKV2": 2}


class DType(IntEnum):
    float32, float64, int32, uint8, int16, int8, int64, bool, float16 = 1, 2, 3, 4, 5, 6, 9, 10, 19


_BY_STORAGE = {np.dtype(dtype.name): dtype for dtype in DType}
_BY_CODE = {dtype.value: dtype for dtype in DType}


class _Pointer(c_void_p):
    """ctypes would turn a plain pointer into an integer, and pass that on in 32 bits."""


class Tensor(c_void_p):
    """A TFE_TensorHandle."""

    @property
    def dtype(self) -> DType:
        return _BY_CODE[load().api.TFE_TensorHandleDataType(self)]

    @property
    def shape(self) -> Shape:
        api, status = load().api, load().status
        rank = api.TFE_TensorHandleNumDims(self, status)
        return tuple([api.TFE_TensorHandleDim(self, axis, status) for axis in range(rank)])


_RESULTS = {
    "TF_AllocateTensor": _Pointer,
    "TF_Message": c_char_p,
    "TF_NewStatus": _Pointer,
    "TF_TensorByteSize": c_size_t,
    "TF_TensorData": c_void_p,
    "TF_Version": c_char_p,
    "TFE_NewContext": _Pointer,
    "TFE_NewContextOptions": _Pointer,
    "TFE_NewOp": _Pointer,
    "TFE_NewTensorHandle": Tensor,
    "TFE_TensorHandleDim": c_int64,
    "TFE_TensorHandleResolve": _Pointer,
}


class Eager:
    """Raises `NotImplementedError` where TensorFlow has no kernel, and `Refused` where it refuses."""

    def __init__(self, api: ctypes.CDLL) -> None:
        for function, result in _RESULTS.items():
            getattr(api, function).restype = result
        self.api, self.status, self.version = api, api.TF_NewStatus(), str(api.TF_Version().decode())
        options = api.TFE_NewContextOptions()
        api.TFE_ContextOptionsSetConfig(options, _ONE_CPU_THREAD, c_size_t(len(_ONE_CPU_THREAD)), self.status)
        self._context = self._checked(api.TFE_NewContext(options, self.status))
        self._op = self._checked(api.TFE_NewOp(self._context, b"NoOp", self.status))
        self._lock = threading.Lock()
        self._live: list[Tensor] = []
        self._literals: dict[tuple[object, ...], Tensor] = {}
        """Tensors of axes, sizes and numbers are kept, because the same ones come in case after case."""

    def __enter__(self) -> "Eager":
        """Only one thread at a time may be inside the block. Every tensor lives until the block ends."""
        self._lock.acquire()
        return self

    def __exit__(self, *exception: object) -> None:
        if len(self._literals) > _MOST_LITERALS:
            self._live += self._literals.values()
            self._literals.clear()
        for tensor in self._live:
            self.api.TFE_DeleteTensorHandle(tensor)
        self._live.clear()
        self._lock.release()

    def tensor(self, array: Array) -> Tensor:
        self._live.append(self._new_tensor(array))
        return self._live[-1]

    def array(self, tensor: Tensor) -> Array:
        api = self.api
        buffer = self._checked(api.TFE_TensorHandleResolve(tensor, self.status))
        data = ctypes.string_at(api.TF_TensorData(buffer), api.TF_TensorByteSize(buffer))
        api.TF_DeleteTensor(buffer)
        return np.frombuffer(data, tensor.dtype.name).reshape(tensor.shape)

    def execute(self, name: str, *operands: Any, **attrs: Any) -> Any:
        """Run one raw op. This is an `Execute`, which graph/formats/tensorflow/writer.py describes."""
        api, status, op = self.api, self.status, self._op
        api.TFE_OpReset(op, name.encode(), None, status)
        for operand in operands:
            if isinstance(operand, list):
                parts = (Tensor * len(operand))(*map(self._operand, operand))
                api.TFE_OpAddInputList(op, parts, len(parts), status)
            else:
                api.TFE_OpAddInput(op, self._operand(operand), status)
        for key, value in attrs.items():
            self._set(op, key.encode(), value)
        count = attrs.get("num_split", _RESULT_COUNTS.get(name, 1))
        slots = (Tensor * count)()
        self._checked(api.TFE_Execute(op, slots, byref(c_int(count)), status))
        results = slots[:]
        self._live += results
        return results if "num_split" in attrs or count > 1 else results[0]

    def _operand(self, operand: Tensor | Array) -> Tensor:
        if isinstance(operand, Tensor):
            return operand
        if (key := (operand.dtype, operand.shape, operand.tobytes())) not in self._literals:
            self._literals[key] = self._new_tensor(operand)
        return self._literals[key]

    def _new_tensor(self, array: Array) -> Tensor:
        api, data, sizes = self.api, array.tobytes(), struct.pack(f"{array.ndim}q", *array.shape)
        buffer = api.TF_AllocateTensor(_BY_STORAGE[array.dtype], sizes, array.ndim, c_size_t(len(data)))
        ctypes.memmove(api.TF_TensorData(buffer), data, len(data))
        tensor: Tensor = api.TFE_NewTensorHandle(buffer, self.status)
        api.TF_DeleteTensor(buffer)
        return tensor

    def _set(self, op: _Pointer, key: bytes, value: object) -> None:
        match value:
            case bool():
                self.api.TFE_OpSetAttrBool(op, key, value)
            case int():
                self.api.TFE_OpSetAttrInt(op, key, c_int64(value))
            case float():
                self.api.TFE_OpSetAttrFloat(op, key, c_float(value))
            case str():
                self.api.TFE_OpSetAttrString(op, key, value.encode(), c_size_t(len(value)))
            case list():
                self.api.TFE_OpSetAttrIntList(op, key, (c_int64 * len(value))(*value), len(value))
            case np.dtype():
                self.api.TFE_OpSetAttrType(op, key, _BY_STORAGE[value])
            case _:
                raise TypeError(f"attribute {key.decode()} is a {type(value).__name__}")

    def _checked(self, result: Any) -> Any:
        if code := self.api.TF_GetCode(self.status):
            message = self.api.TF_Message(self.status).decode(errors="replace")
            raise (NotImplementedError if code in _NO_KERNEL or _NO_SUCH_TYPE in message else Refused)(message)
        return result


@cache
def load() -> Eager:
    package = find_spec("tensorflow")
    folders = (package and package.submodule_search_locations) or ()
    found = [path for folder in folders for name in _LIBRARIES if (path := Path(folder, name)).exists()]
    if not found:
        raise ImportError(f"TensorFlow is not installed, or has no {_LIBRARIES[0]}")
    os.environ.update(TF_ENABLE_ONEDNN_OPTS="0", TF_CPP_MIN_LOG_LEVEL="3")
    try:
        return Eager(ctypes.PyDLL(str(found[0]), os.RTLD_LAZY))
    except OSError as error:
        raise ImportError(f"TensorFlow's library does not load: {error}") from error
