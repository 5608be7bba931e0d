"""A lowering serves the bounds and TensorFlow alike, so each is held against values worked out apart from both."""

import numpy as np
import pytest
from cases import counting, f32, in_numpy, lone

from nnconform.generators.suite.pairwise import pairwise
from nnconform.graph.builder import Builder
from nnconform.graph.ops.lowering.plain import in_plain_ops
from nnconform.graph.ops.lowering.table import is_lowered
from nnconform.graph.ops.table import OPS
from nnconform.oracles.expectation import expect

ROW = counting(1, 1, 5)
ALONG = {"strides": (1,), "pads": (0, 0), "layout": "NCHW"}


def plain(op, *operands, **attrs):
    builder = Builder()
    builder.node(op, *map(builder.input, operands), **attrs)
    return builder.case(*builder.nodes[0].outputs)


def i64(values):
    return np.array(values, np.int64)


RIGHT = [
    (plain("MaxPool", ROW, kernel=(2,), **ALONG | {"strides": (2,)}, ceil_mode=True), [2, 4, 5]),
    (plain("MaxPool", ROW, kernel=(3,), strides=(3,), pads=(1, 1), layout="NCHW", ceil_mode=True), [2, 5]),
    (plain("MaxPool", ROW, kernel=(2,), **ALONG, dilations=(3,)), [4, 5]),
    (plain("AveragePool", ROW, kernel=(2,), **ALONG, auto_pad="SAME_LOWER"), [1, 1.5, 2.5, 3.5, 4.5]),
    (
        plain("AveragePool", ROW, kernel=(2,), **ALONG, auto_pad="SAME_UPPER", count_include_pad=True),
        [1.5, 2.5, 3.5, 4.5, 2.5],
    ),
    (plain("Conv", ROW, f32([[[1, 10]]]), **ALONG, dilations=(2,), auto_pad="SAME_UPPER"), [20, 31, 42, 53, 4]),
    (
        plain("ConvTranspose", f32([[[1, 2]]]), f32([[[1, 10]]]), **ALONG | {"strides": (3,)}, output_padding=(1,)),
        [1, 10, 0, 2, 20, 0],
    ),
    (plain("Pad", counting(3), before=(2,), after=(1,), fill="reflect"), [3, 2, 1, 2, 3, 2]),
    (plain("DepthToSpace", counting(1, 1, 1, 8), block=2, order="CRD"), [1, 5, 2, 6, 3, 7, 4, 8]),
    (plain("ArgMax", f32([3, 1, 3, 2]), select_last_index=True), [2]),
    (plain("Mod", i64([-7, 7]), i64([3, -3]), fmod=True), [-1, 1]),
    (plain("CumSum", counting(4), axis=0, exclusive=True, reverse=True), [9, 7, 4, 0]),
    (plain("TopK", f32([2, 1, 5, 1]), k=3, smallest=True), [1, 1, 2]),
    (plain("Trilu", counting(2, 3), k=1), [0, 2, 3, 0, 0, 6]),
    (plain("GatherElements", counting(2, 3), i64([[-1], [0]]), axis=1), [3, 4]),
    (plain("ScatterND", counting(3), i64([[1], [1]]), f32([10, 20]), reduction="mul"), [1, 400, 3]),
    (plain("Einsum", counting(2, 2), counting(2), equation="ij,i->j"), [7, 10]),
    (plain("Attention", *[counting(1, 1, count, 1) for count in (1, 3, 3)], is_causal=True), [1]),
    (plain("DequantizeLinear", np.int8([-3, 5]), f32([2, 0.5]), np.int8([1, 1]), axis=0), [-8, 2]),
    (plain("QuantizeLinear", f32([-1, 2.6, 999]), f32(1)), [0, 3, 255]),
    (plain("MatMulInteger", np.uint8([[5, 6]]), np.int8([[1], [-2]]), np.uint8(4)), [-3]),
    (plain("DynamicReshape", counting(2, 3), target=(0, -1), copied=(1,)), [1, 2, 3, 4, 5, 6]),
]


@pytest.mark.parametrize(("case", "right"), RIGHT, ids=[case.graph.nodes[0].op for case, _ in RIGHT])
def test_the_bounds_hold_the_right_values_and_no_others(case, right):
    bound = expect(case).bounds[0][case.graph.outputs[0]]
    right = np.reshape(right, bound.value.shape)
    assert bound.accepts(right).all()
    assert not bound.accepts(right + 1).any()


def test_a_runtime_that_shares_no_code_with_the_lowerings_passes_every_lowered_case_of_the_suite(runner_for):
    runner, firsts = runner_for(in_numpy("reordered")), {}
    for outline in pairwise():
        firsts.setdefault((outline.steps[0].op, *outline.steps[0].attrs.items()), outline)
    cases = [case for outline in firsts.values() if is_lowered((case := outline.case("")).graph, case.graph.nodes[0])]
    assert len(cases) > 150
    assert [case.graph.nodes for case in cases if runner.examine(case).kind or expect(case).doubt] == []


@pytest.mark.parametrize(
    ("case", "why"),
    [
        (plain("GatherElements", counting(2, 3), i64([[3], [0]]), axis=1), "out of range"),
        (plain("GatherND", counting(2, 3), i64([[0, -4]])), "out of range"),
        (plain("ScatterND", counting(3), i64([[1], [1]]), f32([10, 20])), "repeated"),
        (plain("QuantizeLinear", f32([1]), f32(0)), "scale"),
        (plain("DequantizeLinear", np.int32([1]), f32(1), np.int32(2)), "zero point"),
    ],
)
def test_nothing_is_asked_of_a_runtime_where_onnx_leaves_a_node_undefined(case, why):
    assert why in expect(case).doubt


@pytest.mark.parametrize(
    "case",
    [
        plain("Sub", np.uint8([1]), np.uint8([2])),
        plain("Add", np.int8([100]), np.int8([100])),
        plain("Attention", *[counting(1, 1, 1, 1)] * 3, np.zeros((1, 1), bool)),
    ],
)
def test_an_overflow_and_a_query_that_sees_no_key_are_left_open(case):
    assert expect(case).bounds[0][case.graph.outputs[0]].unconstrained.all()


def test_a_row_of_equal_elements_may_not_normalize_to_nan():
    case = plain("LayerNormalization", np.full((1, 256), 1234.567, "float32"), np.ones(256, "float32"))
    bound = expect(case).bounds[0]["y0"]
    assert bound.accepts(np.zeros((1, 256))).all()
    assert not bound.accepts(np.full((1, 256), np.nan)).any()


def test_only_a_node_that_is_one_plain_op_is_rewritten_for_a_runtime_without_rare_forms():
    pool = lone("AveragePool", ROW, kernel=(2,), **ALONG, auto_pad="SAME_LOWER")
    nodes = in_plain_ops(pool.graph).nodes
    assert ([node.op for node in nodes], nodes[1].attrs["pads"]) == (
        ["Unsqueeze", "AveragePool", "Squeeze"],
        (0, 1, 0, 0),
    )
    assert [node.op for node in in_plain_ops(lone("Softsign", ROW).graph).nodes] == ["Softsign"]


@pytest.mark.parametrize("value", [-5.0, 0.0, 2.0])
def test_onnx_runtime_agrees_on_a_real_attribute_beyond_the_usual_range(value):
    """A timed run varies these attributes freely, and a lowering that is wrong there would be a false alarm."""
    unary = [op for op in OPS.values() if op.family == "activation" and 1 in op.arity]
    varied = [
        (op.name, key) for op in unary for key, attr in op.attrs.items() if attr.kind is float and op.name != "Clip"
    ]
    cases = {(op, key): plain(op, f32([-9, -1, 0, 1, 9]), **{key: value}) for op, key in varied}
    assert ("Celu", "alpha") in cases
    assert {name: expect(case).disputes for name, case in cases.items() if expect(case).disputes} == {}
