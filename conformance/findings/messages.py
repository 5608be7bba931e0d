"""Reducing a target's error text to what stays the same from one case to the next."""

import re
from difflib import SequenceMatcher
from functools import lru_cache

from nnconform.graph.ops.table import OPS

# Signatures are stored, so this list must not grow with the table of ops.
_MASKED_WORDS = """Add Sub Mul Div Max Min Pow SquaredDifference PRelu FloorDiv Mod Equal NotEqual Greater
    GreaterOrEqual Less LessOrEqual And Or Xor Where ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceAll
    ReduceAny ArgMax ArgMin FullyConnected BiasAdd MatMul Gemm Conv DepthwiseConv ConvTranspose MaxPool AveragePool
    BatchNormalization Softmax LogSoftmax LayerNormalization L2Normalization Relu Relu6 Sigmoid Tanh Clip LeakyRelu Elu
    HardSwish Gelu Not Abs Neg Sign Exp Log Rsqrt Sqrt Sin Cos Erf Reciprocal Floor Ceil Round Cast Quantize Dequantize
    Identity Reshape Transpose Concat Expand Tile Squeeze Unsqueeze Slice Split DepthToSpace SpaceToDepth Pad Gather
    Resize bool boolean float int"""
_VARYING = re.compile(
    "|".join(
        (
            r"[\w./+-]*\d[\w./+-]*",  # numbers, addresses, tensor names, types, versioned paths
            rf"\b(?:{'|'.join(_MASKED_WORDS.split())})\b",
        )
    ),
    re.IGNORECASE,
)
_BRACKETED = re.compile(r"[\[({][#\s,?-]*[\])}]")
_LISTED = re.compile(r"#(?:[\W_]*#)+")
_SIGNAL_WITHOUT_WORDS = re.compile(r"SIG(?!ABRT)[A-Z]+")


@lru_cache(maxsize=1024)
def signature(message: str) -> str:
    # A program says why it aborts. What it printed before any other signal has nothing to do with the crash.
    if signal := _SIGNAL_WITHOUT_WORDS.match(message):
        return signal[0]
    text = _BRACKETED.sub("#", _VARYING.sub("#", message[:1000]))
    return " ".join(_LISTED.sub("#", text).split())[:400]


@lru_cache(maxsize=1024)
def gist(reason: str) -> str:
    """The signature of a reason why a case was not judged. It keeps the names of ops, as each may be missing."""
    return " ".join([signature(reason), *sorted(OPS.keys() & re.findall(r"\w+", reason[:1000]))])


def _is_specific(signature: str) -> bool:
    """Whether two failures with this signature are likely to share a cause."""
    return len(re.findall(r"[A-Za-z]{2,}", signature)) >= 5


@lru_cache(maxsize=4096)
def are_alike(first: str, second: str) -> bool:
    """Whether two signatures differ in only a few words."""
    a, b = (re.findall(r"\w+", signature) for signature in sorted((first, second)))
    same_ending = a[-8:] == b[-8:]  # Different callers put different words before one cause.
    alike = same_ending or SequenceMatcher(None, a, b, autojunk=False).ratio() >= 0.7
    return _is_specific(first) and _is_specific(second) and alike
