from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from model_files import edited_tflite, noise

from nnconform.conformance.models.opening import open_here
from nnconform.generators.space import space_of
from nnconform.generators.strategies import draw_batch
from nnconform.graph.errors import InputError
from nnconform.graph.formats.tflite import reader
from nnconform.graph.formats.tflite.encoding import Operator, Tensor, serialize
from nnconform.graph.formats.tflite.writer import Inexpressible, to_tflite
from nnconform.graph.model import Quant, TensorType
from nnconform.graph.validity import defect_name
from nnconform.oracles.expectation import expect


def tensor(name, *shape, dtype="float32", quant=None, open_axes=0):
    return Tensor(name, TensorType(dtype, shape, quant), open_axes=open_axes)


def constant(value, quant=None):
    value = np.asarray(value, np.int32) if isinstance(value, int | list) else value
    return Tensor("constant", TensorType.of(value, quant), value)


def opened(folder, data, inputs=None, **dims):
    (folder / "model.tflite").write_bytes(data)
    return open_here(folder / "model.tflite", inputs, dims)


X = tensor("x", 2, 5, 4, 3)
WINDOW = {"padding": 0, "strideH": 2, "strideW": 2}
KERNEL = (constant(noise(4, 2, 3, 3)), constant(noise(4)))
BYTES = constant((noise(7, 12) * 30).astype(np.int8), Quant((0.02,)))
MASKS = {"shrinkAxisMask": 1, "ellipsisMask": 2, "beginMask": 4, "endMask": 4}
FORMS = [
    ("Conv Relu6", "CONV_2D", [X, *KERNEL], [(2, 3, 2, 4)], {**WINDOW, "fusedActivationFunction": 3}),
    ("AveragePool", "AVERAGE_POOL_2D", [X], [(2, 3, 2, 3)], {**WINDOW, "filterHeight": 3, "filterWidth": 3}),
    ("Add Clip", "ADD", [X, X], [(2, 5, 4, 3)], {"fusedActivationFunction": 2}),
    ("Reshape FullyConnected", "FULLY_CONNECTED", [X, constant(noise(7, 12)), None], [(10, 7)], {}),
    ("Reshape FullyConnected", "FULLY_CONNECTED", [X, BYTES, None], [(10, 7)], {}),
    ("Transpose MatMul", "BATCH_MATMUL", [X, X], [(2, 5, 4, 4)], {"adjY": True}),
    ("Atan", "ATAN2", [X, constant(np.ones((2, 5, 4, 3), "float32"))], [(2, 5, 4, 3)], {}),
    ("ScatterND", "SCATTER_ND", [constant([[2], [2]]), X, constant([3, 5, 4, 3])], [(3, 5, 4, 3)], {}),
    ("ReduceMean", "MEAN", [X, constant([1, -3, 2])], [(2, 3)], {}),
    ("Unsqueeze Unsqueeze Concat", "PACK", [X, X], [(2, 2, 5, 4, 3)], {"axis": 1, "valuesCount": 2}),
    ("Split Squeeze Squeeze", "UNPACK", [X], [(5, 4, 3)] * 2, {"num": 2}),
    ("Split", "SPLIT", [constant(2), X], [(2, 5, 2, 3)] * 2, {"numSplits": 2}),
    ("Slice", "SLICE", [X, constant([1, 0, 1, 0]), constant([1, -1, 2, -1])], [(1, 5, 2, 3)], {}),
    ("Slice Reshape", "STRIDED_SLICE", [X, *map(constant, ([-1, 0, 0], [0, 0, 0], [1, 1, -1]))], [(5, 4, 3)], MASKS),
]  # fmt: skip


@pytest.mark.parametrize(("ours", "code", "inputs", "shapes", "options"), FORMS, ids=[form[1] for form in FORMS])
def test_each_form_of_an_operator_is_imported(tmp_path, ours, code, inputs, shapes, options):
    outputs = [tensor(f"y{index}", *shape) for index, shape in enumerate(shapes)]
    model = opened(tmp_path, serialize([Operator(code, inputs, outputs, options)], [X], outputs, "")).imported
    assert (" ".join(node.op for node in model.nodes), model.boundaries) == (ours, {})
    assert model.activations == ({model.nodes[-1].output} if "fusedActivationFunction" in options else set())


@pytest.mark.parametrize(("ours", "code", "inputs", "shapes", "options"), FORMS, ids=[form[1] for form in FORMS])
def test_an_option_of_a_newer_schema_makes_an_opaque_node(tmp_path, monkeypatch, ours, code, inputs, shapes, options):
    read = reader._step
    monkeypatch.setattr(reader, "_step", lambda *a: replace(step := read(*a), attrs={**step.attrs, "novel": 1}))
    outputs = [tensor(f"y{index}", *shape) for index, shape in enumerate(shapes)]
    model = opened(tmp_path, serialize([Operator(code, inputs, outputs, options)], [X], outputs, "")).imported
    case = model.case(model.nodes, model.nodes[0].outputs)
    assert [node.op for node in model.nodes] == [f"tflite.{code}"]
    assert not expect(case).mismatch([[model.values[name] for name in model.nodes[0].outputs]])
    assert expect(case).confirmed_by


@pytest.mark.parametrize(
    ("why", "code", "operands", "options"),
    [
        ("first axis", "SELECT", lambda x: [constant(np.array([True, False])), x, x], {}),
        (
            "together",
            "RESIZE_NEAREST_NEIGHBOR",
            lambda x: [x, constant([2, 2])],
            {"alignCorners": True, "halfPixelCenters": True},
        ),
    ],
)
def test_another_meaning_is_an_opaque_node_even_where_the_values_agree(tmp_path, why, code, operands, options):
    x, y = tensor("x", 2, 2, 2, 2), tensor("y", 2, 2, 2, 2)
    np.savez(tmp_path / "inputs.npz", x=np.zeros(x.type.shape, np.float32))
    data = serialize([Operator(code, operands(x), [y], options)], [x], [y], "")
    (reason,) = opened(tmp_path, data, tmp_path / "inputs.npz").imported.opaque.values()
    assert why in reason


@pytest.mark.parametrize(
    ("options", "ours"),
    [
        ({"cellClip": 10.0}, "Transpose LSTM Squeeze Transpose"),
        ({"timeMajor": True}, "LSTM Squeeze"),
        ({"cellClip": 2.0}, "tflite.UNIDIRECTIONAL_SEQUENCE_LSTM"),
    ],
)
def test_a_short_lstm_is_imported(tmp_path, options, ours):
    def mark_states(model):
        for one in model.subgraphs[0].tensors:
            one.isVariable = one.name == b"state"

    def gates(*shape):
        return [constant(noise(*shape, seed=seed)) for seed in range(4)]

    x, y, states = tensor("x", 3, 3, 5), tensor("y", 3, 3, 2), [tensor("state", 3, 2) for _ in range(2)]
    inputs = [x, *gates(2, 5), *gates(2, 2), *[None] * 3, *gates(2), None, None, *states, *[None] * 4]
    lstm = Operator("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [y], {"fusedActivationFunction": 4, **options})
    model = opened(tmp_path, edited_tflite(serialize([lstm], [x], [y], ""), mark_states)).imported
    assert " ".join(node.op for node in model.nodes) == ours


def test_a_product_of_plain_bytes_is_imported(tmp_path):
    x, y = tensor("x", 2, 2, dtype="int8"), tensor("y", 2, 2, dtype="int32")
    model = opened(tmp_path, serialize([Operator("BATCH_MATMUL", [x, x], [y], {})], [x], [y], "")).imported
    assert [node.op for node in model.nodes] == ["MatMulInteger"]


def test_our_own_exports_come_back(tmp_path):
    checked = 0
    for case in draw_batch(space_of(None, ["float32", "qint8"], None), 1, 0, 250)[:100]:
        np.savez(tmp_path / "inputs.npz", **case.runs[0])
        # LiteRT's reference kernel reads stray memory when it transposes a scalar, and can crash this very process.
        transposes_a_scalar = any(node.attrs.get("perm") == () for node in case.graph.nodes)
        if defect_name(case.graph) or expect(case).doubt or transposes_a_scalar:
            continue
        try:
            model = opened(tmp_path, to_tflite(case.graph), tmp_path / "inputs.npz")
        except (Inexpressible, InputError):  # LiteRT lacks some ops on some types.
            continue
        reasons = (model.imported.boundaries | model.imported.opaque).values()
        assert not [why for why in reasons if "the same values" in why]
        checked += not reasons
    assert checked > 50


def chain(*codes):
    tensors = [tensor("x", 1, 4, open_axes=1), *(tensor(f"y{index}", 1, 4) for index in range(len(codes)))]
    operators = [Operator(code, [tensors[at]], [tensors[at + 1]], {}) for at, code in enumerate(codes)]
    return serialize(operators, tensors[:1], tensors[-1:], "")


def test_a_custom_operator_is_a_boundary_and_the_rest_is_imported(tmp_path):
    def customise(model):
        code = model.operatorCodes[1]
        code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.CUSTOM
        code.customCode = b"Mystery"

    model = opened(tmp_path, edited_tflite(chain("NEG", "ABS", "TANH"), customise))
    assert [node.op for node in model.imported.nodes] == ["Neg", "Tanh"]
    assert [(origin.op, origin.name) for origin in model.imported.boundaries] == [("CUSTOM Mystery", "#1")]
    assert "Mystery" in model.original.doubt


def test_the_operators_of_a_branch_are_imported(tmp_path):
    def branching(model):
        branch = schema.ModelT.InitFromPackedBuf(chain("NEG", "ABS")).subgraphs[0]
        graph, code, options = model.subgraphs[0], schema.OperatorCodeT(), schema.IfOptionsT()
        code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.IF
        options.thenSubgraphIndex = options.elseSubgraphIndex = 1
        operator, condition = graph.operators[1], schema.TensorT()
        condition.type, condition.shape, condition.name = schema.TensorType.BOOL, [1], b"c"
        operator.opcodeIndex, operator.inputs = 2, [len(graph.tensors), *operator.inputs]
        operator.builtinOptionsType, operator.builtinOptions = schema.BuiltinOptions.IfOptions, options
        graph.inputs = [*graph.inputs, len(graph.tensors)]
        graph.tensors.append(condition)
        model.subgraphs.append(branch)
        model.operatorCodes.append(code)

    model = opened(tmp_path, edited_tflite(chain("NEG", "ABS"), branching)).imported
    assert [(origin.op, origin.name) for origin in model.origins.values()] == [
        ("NEG", "#0"),
        ("NEG", "#1:0"),
        ("ABS", "#1:1"),
    ]
    assert [origin.op for origin in model.boundaries] == ["IF"]


def test_a_dynamic_size_has_the_files_value_unless_it_is_given(tmp_path):
    assert opened(tmp_path, chain("NEG")).imported.nodes[0].type.shape == (1, 4)
    assert opened(tmp_path, chain("NEG"), **{"x.0": 3}).imported.nodes[0].type.shape == (3, 4)
