import pytest

from nnconform.backends.builtin.inference import RULES
from nnconform.backends.builtin.launches import PLANS
from nnconform.graph.ops.table import OPS

WINDOW = {"strides": (1, 1), "dilations": (1, 1), "pads": (0, 0, 0, 0), "groups": 1, "layout": "NHWC"}
UNEVEN = {"strides": (2, 1), "dilations": (1, 2), "pads": (1, 0, 0, 2), "groups": 2, "layout": "NCHW"}


def test_every_op_has_a_rule_and_a_plan():
    assert RULES.keys() == PLANS.keys() <= OPS.keys()


@pytest.mark.parametrize(
    ("op", "shapes", "attrs", "result"),
    [
        ("Add", [(2, 1, 3), (4, 1)], {}, (2, 4, 3)),
        ("Add", [(), ()], {}, ()),
        ("Max", [(0,), (1,)], {}, (0,)),
        ("Pow", [(1, 1, 2), (0, 1, 2)], {}, (0, 1, 2)),
        ("Where", [(3,), (2, 1), (4, 1, 1)], {}, (4, 2, 3)),
        ("PRelu", [(2, 3), (3,)], {}, (2, 3)),
        ("ReduceSum", [(2, 3, 4)], {"axes": (-1, 0), "keepdims": False}, (3,)),
        ("ReduceSum", [(2, 3, 4)], {"axes": (0, 2), "keepdims": True}, (1, 3, 1)),
        ("ReduceSum", [(2, 3)], {"axes": (), "keepdims": False}, (2, 3)),
        ("FullyConnected", [(2, 0), (5, 0), (5,)], {}, (2, 5)),
        ("BiasAdd", [(2, 4, 3), (3,)], {}, (2, 4, 3)),
        ("MatMul", [(3,), (3,)], {}, ()),
        ("MatMul", [(3,), (2, 3, 4)], {}, (2, 4)),
        ("MatMul", [(2, 4, 3), (3,)], {}, (2, 4)),
        ("MatMul", [(5, 1, 2, 0), (0, 0, 4)], {}, (5, 0, 2, 4)),
        ("Conv", [(2, 4, 5, 7), (6, 2, 2, 3), (6,)], UNEVEN, (2, 6, 3, 5)),
        ("DepthwiseConv", [(2, 4, 5, 7), (1, 2, 3, 8)], UNEVEN, (2, 8, 3, 5)),
        ("BatchNormalization", [(1, 2, 3, 4), *[(2,)] * 4], UNEVEN, (1, 2, 3, 4)),
        ("Reshape", [(0, 3)], {"shape": (5, 0)}, (5, 0)),
        ("Transpose", [(2, 3, 4)], {"perm": (1, 2, 0)}, (3, 4, 2)),
        ("Concat", [(2, 3), (2, 0), (2, 1)], {"axis": -1}, (2, 4)),
    ],
)
def test_result_shape(op, shapes, attrs, result):
    assert RULES[op](shapes, attrs) == result


@pytest.mark.parametrize(
    ("op", "shapes", "attrs", "why"),
    [
        ("PRelu", [(3,), (1, 3)], {}, "wider"),
        ("ReduceSum", [(2, 3)], {"axes": (2,), "keepdims": True}, "no axis 2"),
        ("ReduceSum", [(2, 3)], {"axes": (-3,), "keepdims": True}, "no axis -3"),
        ("ReduceSum", [(2, 3)], {"axes": (1, -1), "keepdims": True}, "repeated"),
        ("FullyConnected", [(2, 3), (5, 4)], {}, "one length"),
        ("FullyConnected", [(2, 3), (5, 3), (3,)], {}, "each unit"),
        ("BiasAdd", [(2, 3), (2,)], {}, "each channel"),
        ("MatMul", [(2, 3), (1, 4)], {}, "inner sizes"),
        ("MatMul", [(), (1,)], {}, "scalar"),
        ("Conv", [(3, 3, 2), (1, 1, 1, 2)], WINDOW, "four axes"),
        ("Conv", [(1, 3, 3, 4), (1, 1, 1, 2)], WINDOW, "take 2 channels"),
        ("Conv", [(1, 3, 3, 4), (3, 1, 1, 2)], WINDOW | {"groups": 2}, "3 filters"),
        ("Conv", [(1, 3, 3, 2), (3, 1, 1, 2), (2,)], WINDOW, "each filter"),
        ("Conv", [(1, 3, 3, 2), (3, 1, 4, 2)], WINDOW, "larger than the padded"),
        ("Conv", [(1, 3, 3, 2), (3, 1, 1, 2)], WINDOW | {"strides": (1, 0)}, "positive"),
        ("DepthwiseConv", [(1, 3, 3, 2), (1, 1, 1, 3)], WINDOW, "3 filters"),
        ("BatchNormalization", [(1, 2, 3, 4), (4,), (4,), (2,), (4,)], WINDOW, "each channel"),
        ("Reshape", [(2, 3)], {"shape": (5,)}, "do not fill"),
        ("Reshape", [(2, 3)], {"shape": (-2, -3)}, "do not fill"),
        ("Transpose", [(2, 3)], {"perm": (0, 2)}, "not an order"),
        ("Concat", [(2, 3), (1, 3)], {"axis": 1}, "only on axis 1"),
        ("Concat", [(1, 3), (3,)], {"axis": 1}, "ranks differ"),
        ("Concat", [(2,), (2,)], {"axis": 1}, "no axis 1"),
    ],
)
def test_refusal(op, shapes, attrs, why):
    with pytest.raises(ValueError, match=why):
        RULES[op](shapes, attrs)
