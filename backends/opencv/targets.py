"""The `opencv` and `opencv-opencl` targets: their options, their releases and their repro script."""

import json
from dataclasses import replace

from nnconform.backends.opencv import opencl
from nnconform.backends.opencv.culprit import OPENCL_SWITCHES, SWITCHES, blame, is_opencv_4
from nnconform.backends.runtime import Kind, Runtime
from nnconform.backends.target import Launch, Options, Say
from nnconform.backends.wheels import WHEEL_OPTIONS, Needs, Wheel
from nnconform.graph.formats.onnx.writer import to_onnx
from nnconform.graph.ops.slack import Slack

WHEEL = Wheel("opencv-python-headless", [Needs("<4.10.0.84", ">=3.8,<3.13", ["numpy<2"])], usual="5.1.0.95")
WITH_OPENCL = replace(WHEEL, usual="4.14.0.94")
"""The dnn module of OpenCV 5 runs only on the CPU."""
_ITS_TESTS = "OpenCV's modules/dnn/test/test_common.hpp allows 1e-5 on average"
# Its vector code is off by up to 1.8e-7 in Tanh, 5.7e-7 in Erf and 4.6e-7 in Gelu.
_ERRORS = {"Tanh": 4e-7, "Erf": 1e-6, "Gelu": 1e-6}
_SLACK = tuple(Slack(op, _ITS_TESTS, absolute=error) for op, error in _ERRORS.items())
# Two neighbours can differ by twice the peak, on each of two axes.
_RESIZE_SLACK = Slack("Resize", "OpenCV's resize2_layer.cpp stops 1e-6 short of the last pixel", of_peak=4e-6)


def _only_float32(op: str, dtype: str) -> bool:
    return dtype == "float32"


def _set_up(options: Options, say: Say) -> Launch:
    launch = WHEEL.launch("opencv", to_onnx, options, say)
    if is_opencv_4(options):
        return replace(launch, has=_only_float32, slack=_SLACK)
    return replace(launch, slack=(*_SLACK, _RESIZE_SLACK))


def _set_up_opencl(options: Options, say: Say) -> Launch:
    env = opencl.driver(options, say)
    launch = WITH_OPENCL.launch("opencv", to_onnx, {**options, "opencl": "on"}, say)
    facts = {**launch.facts, "environment": json.dumps(env)}
    return replace(launch, env=env, has=_only_float32, slack=_SLACK, facts=facts)


_OPTIONS = {"threads": None, **WHEEL_OPTIONS}
_KINDS = {
    "opencv": Kind(
        "OpenCV's dnn module", _set_up, _OPTIONS, "onnx", SWITCHES, pending=WHEEL.pending, only_if_named=True
    ),
    "opencv-opencl": Kind(
        "OpenCV's dnn module with its OpenCL kernels (on PoCL, unless device= names another)",
        _set_up_opencl,
        {**_OPTIONS, "device": None},
        "onnx",
        OPENCL_SWITCHES,
        pending=lambda: WITH_OPENCL.pending() or opencl.pending(),
        slow=True,
        only_if_named=True,
    ),
}

RUNTIME = Runtime(_KINDS, templates=["opencv/repro.py.jinja"], blame=blame)
