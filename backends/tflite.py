"""What all runtimes that read TFLite models share."""

from nnconform.backends.op_support import BLOCKS, COMPARISONS, RESHAPES, Support
from nnconform.backends.target import Unsupported
from nnconform.graph.formats.tflite.writer import Inexpressible, to_tflite
from nnconform.graph.model import NARROW, Graph

_MOVES = f"""{RESHAPES} Cast Transpose Concat Expand Tile Slice Split Gather GatherND GatherElements Flatten Shape
    DynamicReshape DequantizeLinear"""
SCATTERS = "ScatterND ScatterElements"
SPELLED_OUT = """Mean Mish Selu Celu Softsign ThresholdedRelu ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSumExp LSTM GRU
    Einsum Trilu GatherElements QuantizeLinear DequantizeLinear DynamicQuantizeLinear QLinearMatMul QLinearConv"""
"""These are written with the operators of other ops, so a defect may show in both. Some targets leave them out."""

# This is what LiteRT's plain kernels accept. A TFLite plug-in is assumed to accept the same.
TFLITE = Support(
    lacks={
        "float32": "Erf",
        "int32": "MatMul Einsum Relu",
        "int64": "Div SquaredDifference FloorDiv ArgMax ArgMin MatMul Einsum Abs Sign Relu",
        "quint8": "SquaredDifference MatMul QLinearMatMul Abs",
        "bool": f"Split {BLOCKS}",
    },
    only={
        "float16": f"""{COMPARISONS} {RESHAPES} Add Mul Max Min Where BiasAdd Softmax Sigmoid Tanh Clip Gelu Neg Sin
            Cos Floor Round Cast Transpose Concat Expand Tile Slice Pad Gather GatherElements Trilu Atan
            ThresholdedRelu""",
        "float64": f"{RESHAPES} Where Trilu Sign Atan Cast Transpose Expand Tile Slice",
        **dict.fromkeys(NARROW, _MOVES),
        "int8": f"{_MOVES} MatMulInteger",
    },
    never="GridSample ConvInteger",
    traits={"rare attributes": 0.2, "1-D or 3-D images": 0.05, "any dynamic axis": 0.0},
)


def encode(graph: Graph) -> bytes:
    try:
        return to_tflite(graph)
    except Inexpressible as error:
        raise Unsupported(str(error)) from error
