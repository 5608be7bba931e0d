"""What each backend's support query usually accepts, and how accurate the backend says that it is."""

from collections.abc import Mapping

from nnconform.backends.armnn.rows import ROWS
from nnconform.backends.op_support import PLAIN_FORMS, Support
from nnconform.graph.model import DTYPES
from nnconform.graph.ops.slack import Slack

_EVERY_OP = " ".join([*ROWS, "Flatten QLinearConv QLinearMatMul DequantizeLinear"])
"""The front end makes plain ops of those that have no row."""
_EVERYWHERE = {
    "float64": _EVERY_OP,
    "int64": _EVERY_OP,  # Some layers can move int64 data, but few can produce it or compute on it.
    "int32": "Clip MatMul Relu DequantizeLinear",
}
# Compute Library casts between a few pairs of types only.
_ACCELERATED = {
    **dict.fromkeys(("float32", "float16"), "Ceil Cast Shape"),
    **dict.fromkeys(("int32", "bool"), "Concat Cast Shape"),
}
_LACKS: Mapping[str, Mapping[str, str]] = {
    "CpuRef": {
        "int32": "DepthToSpace SpaceToDepth Split Slice Pad",
        "bool": "Cast Tile DepthToSpace SpaceToDepth Gather GatherND Transpose Concat Split Slice",
    },
    "CpuAcc": _ACCELERATED,
    "GpuAcc": _ACCELERATED,
}

_SMALL_ERRORS = "Compute Library's tests/validation/Validation.h passes any error up to 1e-5"


def _winograd(tests: str) -> tuple[Slack, ...]:
    """A transposed convolution is an ordinary one on a spread-out image, so it reaches the same kernels."""
    reason = f"Compute Library uses Winograd's method, and its tests/validation/{tests} allows it"
    return tuple(Slack(op, reason, of_peak=1e-5) for op in ("Conv", "ConvTranspose"))


# Compute Library's tests allow more than this, such as 5% on Tanh. We allow only as much as its kernels need.
SLACK: Mapping[str, tuple[Slack, ...]] = {
    "CpuAcc": (
        Slack("Tanh", "Compute Library's tests/validation/NEON/ActivationLayer.cpp allows it", absolute=1e-5),
        Slack("Pow", "Compute Library's tests/validation/NEON/ElementwisePower.cpp allows it", relative=1e-3),
        Slack("Exp", "Compute Library's src/core/NEON/NEMath.inl gives 0 below about 2^-125", absolute=2.4e-38),
        Slack("Sin", "Compute Library's tests/validation/NEON/ElementwiseSin.cpp allows it", absolute=4e-6),
        *(Slack(op, _SMALL_ERRORS, absolute=8e-6) for op in ("Log", "LogSoftmax", "Softplus")),
        *_winograd("NEON/ConvolutionLayer.cpp"),
    ),
    "GpuAcc": _winograd("CL/Winograd.cpp"),
}


def support_of(backend: str, has_float16: bool) -> Support:
    lacks = {dtype: f"{_EVERYWHERE.get(dtype, '')} {_LACKS[backend].get(dtype, '')}" for dtype in DTYPES}
    only = dict.fromkeys(DTYPES, _EVERY_OP) | dict.fromkeys(("int8", "uint8"), "DequantizeLinear")
    only |= dict.fromkeys(("int16",) if has_float16 else ("int16", "float16"), "")
    return Support(
        lacks, only, traits=PLAIN_FORMS | {"dynamic batch": 0.01, "rank-1 factors": 0.02}
    )  # It declines both.
