"""The `onert` and `onert-neon` targets: their options, their support, their switches and their repro script."""

import importlib.util
from dataclasses import replace

from nnconform.backends.culprit import ON_ONE_THREAD, Switch, cannot_tell
from nnconform.backends.native.arm64_wheels import Arm64Wheel, on_x86
from nnconform.backends.op_support import BLOCKS, COMPARISONS, PLAIN_FORMS, RESHAPES, Support
from nnconform.backends.runtime import Kind, Runtime
from nnconform.backends.target import Launch, Options, Say
from nnconform.backends.tflite import SCATTERS, SPELLED_OUT, TFLITE, encode
from nnconform.backends.wheels import WHEEL_OPTIONS, Needs, Wheel

ONERT = Support(
    lacks={
        "float32": "PRelu ReduceMin ConvTranspose HardSwish Sign Erf Ceil",
        "int32": "Relu Div Max SquaredDifference Mod Where ReduceMin MatMul Clip Abs Sign Tile SpaceToDepth Pad",
        "quint8": """SquaredDifference PRelu ReduceMax ReduceMin MatMul ConvTranspose Relu Relu6 LeakyRelu HardSwish Abs
            Expand Tile Slice""",
        "bool": f"Where Transpose Concat Expand Tile Slice Split Gather DynamicExpand {BLOCKS}",
    },
    only={
        "float16": "",
        "float64": "",
        "int64": f"{COMPARISONS} {RESHAPES} Add Sub Mul Mod BiasAdd Neg Cast Concat Slice Split DepthToSpace",
        "qint8": f"""{RESHAPES} Add Sub Mul ArgMax ArgMin Conv DepthwiseConv AveragePool Clip Dequantize Concat
            DepthToSpace Pad Resize""",
        "int8": f"{RESHAPES} Concat DepthToSpace",
        "uint8": f"{RESHAPES} Concat Split DepthToSpace",
        "int16": "",
    },
    never=f"{TFLITE.never} {SPELLED_OUT} {SCATTERS} Atan IsInf Softplus LRN CumSum TopK GatherND OneHot Attention",
    traits=PLAIN_FORMS,
)
_IS_INSTALLED = importlib.util.find_spec("onert") is not None
WHEEL = Wheel("onert", [Needs("<=0.1.0", python=">=3.10,<3.13")], usual="" if _IS_INSTALLED else "0.1.0")
"""The package is an extra, as the newest Pythons have no wheel of it."""
_NEON = Arm64Wheel(WHEEL, "onert", encode)

_ON_CPU = Switch(
    "on the cpu backend", "the backend", "backend", {"backend": "cpu"}, "onert",
    applies=lambda options: options.get("backend", "cpu") != "cpu",
)  # fmt: skip


def _completed(launch: Launch, options: Options) -> Launch:
    return replace(launch, has=ONERT)


def _set_up(options: Options, say: Say) -> Launch:
    return _completed(WHEEL.launch("onert", encode, options, say), options)


_OPTIONS = {"backend": None, "threads": None, **WHEEL_OPTIONS}
_ONERT = Kind("Samsung ONE", _set_up, _OPTIONS, "tflite", [ON_ONE_THREAD, _ON_CPU], WHEEL.pending)

RUNTIME = Runtime(
    {"onert": _ONERT, "onert-neon": _NEON.kind(_ONERT, _completed, [on_x86("onert"), ON_ONE_THREAD])},
    templates=["onert/repro.py.jinja"],
    blame=lambda trial: cannot_tell("onert has no switch for its optimizer"),
)
