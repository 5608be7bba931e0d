"""What all runtimes that read TFLite models share."""

from nnconform.backends.op_support import BLOCKS, COMPARISONS, RESHAPES, Support
from nnconform.backends.target import Unsupported
from nnconform.graph.formats.tflite.writer import Inexpressible, to_tflite
from nnconform.graph.model import Graph

# This is what LiteRT's plain kernels accept. A TFLite plug-in is assumed to accept the same.
TFLITE = Support(
    lacks={
        "float32": "Erf",
        "int32": "MatMul",
        "int64": "Div SquaredDifference FloorDiv ArgMax ArgMin MatMul Abs Sign",
        "quint8": "SquaredDifference MatMul Abs",
        "bool": f"Split {BLOCKS}",
    },
    only={
        "float16": f"""{COMPARISONS} {RESHAPES} Add Mul Max Min Where BiasAdd Softmax Sigmoid Tanh Clip Gelu Neg Sin
            Cos Floor Round Cast Transpose Concat Expand Tile Slice Pad Gather""",
        "float64": f"{RESHAPES} Where Sign Cast Transpose Expand Tile Slice",
    },
)


def encode(graph: Graph) -> bytes:
    try:
        return to_tflite(graph)
    except Inexpressible as error:
        raise Unsupported(str(error)) from error
