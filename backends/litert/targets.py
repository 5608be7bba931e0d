"""The `litert` and `litert-neon` targets: their options, support, accuracy and repro script."""

from dataclasses import replace

from nnconform.backends.litert.adapter import for_float16, uses_xnnpack
from nnconform.backends.litert.culprit import NEON_SWITCHES, SWITCHES
from nnconform.backends.native.arm64_wheels import Arm64Wheel
from nnconform.backends.native.reach import Library
from nnconform.backends.runtime import Kind, Runtime
from nnconform.backends.target import Launch, Options, Say
from nnconform.backends.tflite import SCATTERS, TFLITE, encode
from nnconform.backends.wheels import WHEEL_OPTIONS, Needs, Wheel
from nnconform.graph.ops.slack import Slack

XNNPACK = replace(
    TFLITE,
    lacks={
        **TFLITE.lacks,
        "float16": f"""Pow PRelu FloorDiv ReduceProd ArgMax ArgMin ConvTranspose MaxPool LogSoftmax Sign Erf Split
            SpaceToDepth LRN CumSum TopK {SCATTERS}""",
    },
    only={dtype: ops for dtype, ops in TFLITE.only.items() if dtype != "float16"},
)
_LOG_SLACK = Slack("Log", "XNNPACK's own tests allow it (test/unary-ops.h)", absolute=2 * 2.0**-23)
_XNNPACK_SLACK = (_LOG_SLACK, replace(_LOG_SLACK, op="Softplus", reason="its TFLite form holds a LOG"))
WHEEL = Wheel(
    "ai-edge-litert",
    [
        Needs("<2.1", python=">=3.9,<3.13"),
        Needs("<2.1.6", python=">=3.10,<3.14"),
    ],
)
_LIBRARY = Library(
    "libpywrap_litert_common|_pywrap_(litert|tensorflow)_interpreter_wrapper",
    r"^xnn_(?!\w+_get_)\w+_ukernel\w+|^kai_run_\w+",
)
_NEON = Arm64Wheel(WHEEL, "litert", encode, _LIBRARY, {"fp16": "float16"})


def _completed(launch: Launch, options: Options) -> Launch:
    if uses_xnnpack(options):
        return replace(launch, slack=_XNNPACK_SLACK, has=XNNPACK)
    return replace(launch, has=TFLITE)


def _set_up(options: Options, say: Say) -> Launch:
    return _completed(WHEEL.launch("litert", encode, options, say), options)


_OPTIONS = {"xnnpack": ("on", "off"), "delegate": None, "threads": None, **WHEEL_OPTIONS}
_LITERT = Kind("LiteRT with XNNPACK", _set_up, _OPTIONS, form="tflite", switches=SWITCHES)
_KINDS = {"litert": _LITERT, "litert-neon": _NEON.kind(_LITERT, _completed, NEON_SWITCHES)}

RUNTIME = Runtime(
    _KINDS,
    templates=["litert/repro.py.jinja"],
    helpers={"uses_xnnpack": uses_xnnpack, "for_float16": for_float16},
)
