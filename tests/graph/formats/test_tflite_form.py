"""The TFLite form, read back with the schema's own classes."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from cases import counting, f32, i32, lone

from nnconform.graph.builder import Builder
from nnconform.graph.formats.tflite.writer import INVALID, Inexpressible, to_tflite
from nnconform.graph.model import Quant, TensorType
from nnconform.graph.ops.table import OPS

CODES = {number: name for name, number in vars(schema.BuiltinOperator).items() if name.isupper()}


def read(case):
    return schema.ModelT.InitFromPackedBuf(to_tflite(case.graph))


def spelling(case):
    model = read(case)
    return " ".join(CODES[model.operatorCodes[op.opcodeIndex].builtinCode] for op in model.subgraphs[0].operators)


def fully_connected(weights, quant, dtype="int8"):
    builder = Builder()
    x = builder.input(counting(1, 2, dtype=dtype), quant=Quant((0.5,), 3))
    weights, bias = builder.constant(np.array(weights, dtype), quant), builder.constant(i32([5, 6]))
    return builder.case(builder.node("FullyConnected", x, weights, bias, quant=Quant((2.0,), 1)))


@pytest.mark.parametrize(
    ("pads", "layout", "operators"),
    [
        ((0, 0, 0, 0), "NHWC", "MAX_POOL_2D"),
        ((0, 0, 1, 1), "NHWC", "MAX_POOL_2D"),
        ((1, 1, 0, 0), "NHWC", "PADV2 MAX_POOL_2D"),
        ((0, 0, 0, 0), "NCHW", "TRANSPOSE MAX_POOL_2D TRANSPOSE"),
    ],
)
def test_a_window_needs_more_operators_only_where_tflite_cannot_say_it(pads, layout, operators):
    case = lone("MaxPool", counting(1, 3, 3, 3), kernel=(2, 2), strides=(1, 1), pads=pads, layout=layout)
    assert spelling(case) == operators


def test_operands_are_expanded_where_the_kernel_does_not_broadcast_so_many_axes():
    assert spelling(lone("Less", counting(2, 1, 1, 1), counting(2))) == "LESS"
    assert spelling(lone("Less", counting(2, 1, 1, 1, 1), counting(2))) == "BROADCAST_TO BROADCAST_TO LESS"


def with_constants(op, x, *others, **attrs):
    builder = Builder()
    return builder.case(builder.node(op, builder.input(x), *map(builder.constant, others), **attrs))


BYTES, PLACES = np.int8([[1, -2], [3, 100]]), np.int64([[1], [0]])


@pytest.mark.parametrize(
    ("case", "operators"),
    [
        (lone("Atan", f32([-3, 0, 2])), "ATAN2"),
        (lone("IsInf", f32([1, -np.inf, np.nan])), "ABS EQUAL"),
        (lone("Softplus", f32([-12, 0, 200])), "ABS NEG EXP RELU ADD LOG ADD"),
        (with_constants("ScatterND", counting(3), PLACES, f32([7, 8])), "CAST SCATTER_ND SCATTER_ND SELECT_V2"),
        (with_constants("ScatterND", counting(3), PLACES * 0, f32([7, 8]), reduction="add"), "CAST SCATTER_ND ADD"),
        (with_constants("QuantizeLinear", f32([-3, 900]), f32(0.5), np.int8(3), to="int8"), "QUANTIZE CAST"),
        (with_constants("DequantizeLinear", BYTES, f32([0.5, 2])), "CAST DEQUANTIZE"),
        (
            with_constants("DequantizeLinear", BYTES, f32([0.5, 2]), np.int8([0, 1])),
            "CAST CAST RESHAPE SUB RESHAPE MUL",
        ),
        (with_constants("MatMulInteger", BYTES, BYTES), "BATCH_MATMUL"),
    ],
)
def test_an_op_gets_the_operators_that_say_it(runner_for, case, operators):
    assert (spelling(case), runner_for("litert").examine(case).status) == (operators, "passed")


def test_a_quantized_node_is_one_operator_whose_bias_has_a_scale_for_each_channel():
    model = read(fully_connected([[1, 2], [3, 4]], Quant((0.25, 4.0), axis=0)))
    (operator,), tensors = model.subgraphs[0].operators, model.subgraphs[0].tensors
    x, weights, bias = (tensors[index] for index in operator.inputs)
    assert (x.type, x.quantization.zeroPoint.tolist()) == (schema.TensorType.INT8, [3])
    assert (weights.quantization.scale.tolist(), bias.quantization.scale.tolist()) == ([0.25, 4], [0.125, 2])
    assert model.buffers[bias.buffer].data.view("<i4").tolist() == [5, 6]


@pytest.mark.parametrize(
    ("case", "why"),
    [
        (fully_connected([[1, 2], [3, -128]], Quant()), r"\[-127, 127\]"),
        (fully_connected([[1, 2], [3, 4]], Quant(zero_point=1)), "zero point of 0"),
        (fully_connected([[1, 2], [3, 4]], Quant((1.0, 2.0), axis=0), "uint8"), "per-channel"),
        (lone("Sigmoid", counting(2, dtype="int8")), "fixes the scale"),
        (lone("Erf", f32([1])), "no operator"),
        (with_constants("ScatterND", counting(3), PLACES, f32([7, 8]), reduction="max"), "this form of ScatterND"),
        (with_constants("MatMulInteger", BYTES, BYTES, np.int8(1)), "without zero points"),
        (lone("Softmax", f32([1]), axis=3), "invalid Softmax"),
        (lone("MatMul", counting(1, 1, 1, 1, 2, 2), counting(2, 2)), "at most 5 axes"),
    ],
)
def test_what_the_format_or_its_documentation_excludes_is_not_written(case, why):
    with pytest.raises(Inexpressible, match=why):
        to_tflite(case.graph)


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_weights_whose_channels_change_are_not_written(op):
    builder = Builder()
    x, weights = builder.input(counting(1, 1, 1, 1)), builder.input(counting(2, 1, 1, 1), counting(1, 1, 1, 1))
    case = builder.case(builder.node(op, x, weights, **OPS[op].with_defaults({"layout": "NHWC"})))
    with pytest.raises(Inexpressible, match="weights have none"):
        to_tflite(case.graph)


def test_a_dynamic_input_has_a_signature():
    builder = Builder()
    x = builder.input(counting(2, 3), counting(4, 3))
    graph = read(builder.case(builder.node("Add", x, builder.input(counting(3))))).subgraphs[0]
    dynamic, fixed = (graph.tensors[index] for index in graph.inputs)
    assert (dynamic.shape.tolist(), dynamic.shapeSignature.tolist(), fixed.shapeSignature) == ([2, 3], [-1, 3], None)


def test_an_invalid_graph_is_written_as_it_is_and_says_so():
    builder = Builder()
    model = read(builder.case(builder.node("Neg", builder.input(counting(2)), declared=TensorType("float32", (5,)))))
    assert [tensor.shape.tolist() for tensor in model.subgraphs[0].tensors] == [[2], [5]]
    assert model.description.decode() == INVALID
