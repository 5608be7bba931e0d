"""The `ort` and `ort-neon` targets: their options, their support and their repro script."""

from dataclasses import replace

from nnconform.backends.native.arm64_wheels import Arm64Wheel
from nnconform.backends.native.reach import Library
from nnconform.backends.op_support import BLOCKS, Support
from nnconform.backends.ort.adapter import EXACTING, FAST_MATH, LEVELS
from nnconform.backends.ort.culprit import NEON_SWITCHES, SWITCHES
from nnconform.backends.ort.intents import INTENTS
from nnconform.backends.runtime import Kind, Runtime
from nnconform.backends.target import Launch, Options, Say
from nnconform.backends.wheels import WHEEL_OPTIONS, Needs, Wheel
from nnconform.graph.formats.onnx.writer import to_onnx

ORT = Support(
    lacks={
        "float64": """Conv DepthwiseConv ConvTranspose AveragePool Elu HardSwish Gelu Erf Mean GlobalAveragePool
            GlobalMaxPool HardSigmoid Softplus Softsign Selu ThresholdedRelu Atan InstanceNormalization""",
        "int32": f"{BLOCKS} OneHot",
        "int64": f"{BLOCKS} Relu",
        "int16": f"{BLOCKS} Max Min Where ArgMax ArgMin Relu Clip Pad Trilu",
        "int8": "Trilu",
        "uint8": "Trilu",
        "bool": f"Where {BLOCKS}",
    },
    traits={"NCHW": 0.75},  # ONNX has no other layout, so an NHWC op is hidden between two transposes.
)
WHEEL = Wheel(
    "onnxruntime",
    [
        Needs("<1.12", python=">=3.8,<3.10", packages=["numpy<2"]),
        Needs("<1.15", python=">=3.8,<3.11", packages=["numpy<2"]),
        Needs("<1.17", python=">=3.8,<3.12", packages=["numpy<2"]),
        Needs("<1.19", python=">=3.8,<3.13", packages=["numpy<2"]),
        Needs("<1.20", python=">=3.8,<3.13"),
        Needs("<1.24", python=">=3.10,<3.14"),
    ],
)
_NEON = Arm64Wheel(WHEEL, "ort", to_onnx, Library("onnxruntime_pybind11_state"), {"fastmath": "bfloat16"})


def _completed(launch: Launch) -> Launch:
    return replace(launch, kin="ONNX Runtime", has=ORT, lists_passes=True)


def _set_up(options: Options, say: Say) -> Launch:
    return _completed(WHEEL.launch("ort", to_onnx, options, say))


_OPTIONS = {"level": tuple(LEVELS), "provider": None, "threads": None, **WHEEL_OPTIONS}
_ORT = Kind("ONNX Runtime with all optimizations", _set_up, _OPTIONS, form="onnx", switches=SWITCHES)
_KINDS = {"ort": _ORT, "ort-neon": _NEON.kind(_ORT, lambda launch, _: _completed(launch), NEON_SWITCHES)}

RUNTIME = Runtime(
    _KINDS,
    templates=["ort/repro.py.jinja"],
    helpers={"LEVELS": LEVELS, "FAST_MATH": FAST_MATH, "EXACTING": EXACTING},
    intents=INTENTS,
)
