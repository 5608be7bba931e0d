"""What Arm NN and Compute Library do on purpose, and the harmless assertions that only a debug build has.

Most assertions are not listed, because they guard real defects. A release build would read out of bounds or give wrong
values there.

What a release build does was read from the source, and has not been run. At the assertions that are left out, it would:

- go on with a wrong shape or axis, where shapes cannot broadcast or an axis is out of range;
- convert a value that is out of range, at `numeric_cast` to int32 in `SquaredDifference`;
- convert NaN to an integer in `Quantize`, which C++ leaves undefined;
- treat another layer as a constant, at the downcast in the fusion of `Conv` and `BatchNormalization`;
- give a quantized result its operand's scale, at the last tensor in `ChainReduceLayers`.
"""

import numpy as np

from nnconform.backends.runtime import Intent
from nnconform.graph.model import Array

_LARGEST_FLOAT16 = float(np.finfo(np.float16).max)
_LARGEST_EXP = 0.999 * np.exp(88.37)
"""This leaves room for the error of the logarithm, through which Compute Library computes `Pow`."""


def _differs_only(where: Array, instead: Array | float, expected: Array, actual: Array, relative: float) -> bool:
    """Whether the result is `instead` at some of the places in `where`, and is otherwise right."""
    changed = where & (actual == instead) & (actual != expected)
    return bool(changed.any() and (changed | np.isclose(actual, expected, relative, 0, equal_nan=True)).all())


def _is_clamped(expected: Array, actual: Array) -> bool:
    overflows = np.abs(expected) > _LARGEST_FLOAT16
    return _differs_only(overflows, np.copysign(_LARGEST_FLOAT16, expected), expected, actual, 2.0**-9)


def _overflows_early(expected: Array, actual: Array) -> bool:
    return _differs_only(expected.astype(np.float64) > _LARGEST_EXP, np.inf, expected, actual, 1e-3)


INTENTS = (
    Intent(
        "by design: Arm NN turns a float16 infinity into the largest finite value",
        "Arm NN's src/armnnUtils/FloatingPointConverter.cpp",
        shows=_is_clamped,
    ),
    Intent(
        "by design: Compute Library's exponential is infinite above 88.37, although float32 has room up to 88.72",
        "Compute Library's src/core/NEON/NEMath.inl",
        target="armnn-neon",
        ops=("Exp", "Pow"),
        shows=_overflows_early,
    ),
    Intent(
        "only in a debug build: `numeric_cast` aborts on an infinite result, which a release build returns",
        "Arm NN's include/armnn/utility/NumericCast.hpp",
        kind="crash",
        ops=("Pow", "SquaredDifference"),
        message="numeric_cast failed casting floating point type",
        # A cast to an integer aborts with the same message, but there a release build gives a wrong value.
        shows=lambda expected, actual: bool(np.isinf(expected).any()),
    ),
    Intent(
        "only in a debug build: an assertion rejects the null pointer of an empty result, which is never written",
        "Arm NN's src/armnn/optimizations/ConvertConstDequantisationLayersToConstLayers.hpp",
        kind="crash",
        ops=("Dequantize",),
        message="dstFloat32Buffer != nullptr",
        shows=lambda expected, actual: not expected.size,
    ),
)
