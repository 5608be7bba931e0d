"""The adapter of OpenCV's dnn module.

With `opencl=on`, the variable `OPENCV_OPENCL_RUNTIME` must name the library that is built from `watcher.c`.
One request may set `threads`, and turn off `opencl`, `fusion`, `winograd` or `simd`.
"""

from __future__ import annotations

import ctypes
import os
import re
from typing import Any, Callable

import numpy as np

from ..workers.adapting import split_settings
from ..workers.onnx_graphs import declarations

_LACKS = re.compile(
    r"""
    \(-213:                                     # the code StsNotImplemented
    | unsupported | not\ supported | only\ .*\ supported | supports\ only
    | Can't\ create\ layer
    | not\ found\ in\ const\ blobs              # an operand that the importer of 4.x takes only as a constant
    """,
    re.IGNORECASE | re.VERBOSE,
)
_CHECKS_A_TYPE = re.compile(r"== CV_(\d+[USF]|Bool)")
"""Many layers say by such an assertion which types they have. On a float32 model it would be a defect."""
_COPIES = {b"set", b"convertTo"}
"""These kernels also fill and convert the buffers of layers that run on the CPU, so they prove nothing."""


class _Launches:
    """The names of the OpenCL kernels that the driver has accepted."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._callback = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(self._note)
        pointer = ctypes.c_void_p.in_dll(ctypes.CDLL(os.environ["OPENCV_OPENCL_RUNTIME"]), "nnconform_launched")
        pointer.value = ctypes.cast(self._callback, ctypes.c_void_p).value

    def _note(self, name: bytes) -> None:
        if name not in _COPIES:
            self.names.append(name.decode())


def start(options: dict[str, str]) -> tuple[str, Callable[[bytes], Any]]:
    launches = _Launches() if options.get("opencl") == "on" else None
    if not launches:
        os.environ["OPENCV_OPENCL_RUNTIME"] = "disabled"
    import cv2

    version, has_types = cv2.__version__, int(cv2.__version__.split(".")[0]) >= 5
    if launches:
        if not cv2.ocl.useOpenCL():
            raise ValueError(f"OpenCV finds no OpenCL device that matches {os.environ['OPENCV_OPENCL_DEVICE']!r}")
        device = cv2.ocl.Device.getDefault()
        version += f" on {device.name()}, driver {device.driverVersion()}"

    def load(model: bytes, chosen: dict[str, str]) -> Any:
        cv2.setNumThreads(int(chosen.get("threads", 1)))
        cv2.setUseOptimized(chosen.get("simd") != "off")
        net = cv2.dnn.readNetFromONNX(np.frombuffer(model, np.uint8))
        if launches and chosen.get("opencl") != "off":
            cv2.ocl.setUseOpenCL(True)  # `setUseOptimized` sets this too.
            net.setPreferableTarget(cv2.dnn.DNN_TARGET_OPENCL)
        for part, enable in (("fusion", "enableFusion"), ("winograd", "enableWinograd")):
            if chosen.get(part) == "off":
                getattr(net, enable)(False)
        return net

    def compile_model(request: bytes) -> Any:
        model, chosen = split_settings(request, options)
        inputs, outputs = declarations(model)
        is_float32 = all(dtype == "float32" for _, dtype, _ in inputs + outputs)
        if not (has_types or (is_float32 and all(rank >= 2 for _, _, rank in inputs + outputs))):
            raise NotImplementedError("before OpenCV 5, a network takes and gives only float32 of rank 2 or more")
        nets: list[Any] = []

        def infer(tensors: dict[str, Any]) -> list[Any]:
            try:
                if not nets:
                    nets.append(load(model, chosen))
                for name, tensor in tensors.items():
                    # A plain array of rank 3 would be taken for an image with channels.
                    nets[0].setInput(cv2.Mat(tensor, wrap_channels=False), name)
                return list(nets[0].forward([name for name, _, _ in outputs]))
            except cv2.error as error:
                why = " ".join(str(error).replace("\n>", " ").split())
                why = re.sub(r"OpenCV\(\S+\) \S*/([\w.]+):\d+: error:", r"\1:", why)
                is_lack = _LACKS.search(why) or (not is_float32 and _CHECKS_A_TYPE.search(why))
                raise (NotImplementedError if is_lack else RuntimeError)(why) from error

        def run(tensors: dict[str, Any]) -> list[Any]:
            if not launches or chosen.get("opencl") == "off":
                return infer(tensors)
            launches.names.clear()
            try:
                results = infer(tensors)
            except RuntimeError as error:
                if launches.names or not refuses_on_cpu(request, tensors):
                    raise
                raise NotImplementedError("it is refused on the CPU too, before any OpenCL kernel") from error
            if not launches.names:
                vars(run).update(idle=["OpenCV launched no OpenCL kernel"])
            return results

        return run

    def refuses_on_cpu(request: bytes, tensors: dict[str, Any]) -> bool:
        try:
            compile_model(b"with opencl=off\n" + split_settings(request, options)[0])(tensors)
        except RuntimeError:
            return True
        return False

    vars(compile_model).update(forks="device" not in options)
    return version, compile_model
