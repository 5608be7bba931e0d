"""The model that a script builds means the same as the file that the target was given."""

import struct
from base64 import b64decode
from gzip import decompress
from itertools import islice

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from cases import counting, lone
from model_files import edited_tflite, onnx_file

from nnconform.backends.literals import Withheld
from nnconform.backends.litert.adapter import for_float16
from nnconform.conformance.models.opening import open_here
from nnconform.generators.space import space_of
from nnconform.generators.strategies import seeded_cases
from nnconform.graph.formats.onnx.writer import to_onnx
from nnconform.graph.formats.tflite.encoding import Operator, Tensor, serialize
from nnconform.graph.formats.tflite.writer import Inexpressible, to_tflite
from nnconform.graph.model import DTYPES, TensorType
from nnconform.graph.validity import defects
from nnconform.reports.filing import _render, _source

CASES = 300


def rebuilt(form, file):
    """What the script builds, or None if it packs the file."""
    if not (source := _source(form, file, Withheld())):
        return None
    names = {"np": np, "nan": np.nan, "inf": np.inf, "struct": struct, "b64decode": b64decode, "decompress": decompress}
    exec(_render(f"make_{form}.py.jinja", source=source), names)
    return eval(source.call, names)


def onnx_meaning(file):
    """Only the names of the nodes may differ, and whether the default domain is spelled out."""
    model = onnx.load_from_string(file)
    for node in model.graph.node:
        node.name, node.domain = "", node.domain
    return model.SerializeToString()


def tflite_meaning(file):
    """Packing it again removes any difference of layout."""
    return edited_tflite(file, lambda model: None)


@pytest.mark.parametrize(
    ("form", "write", "meaning"), [("onnx", to_onnx, onnx_meaning), ("tflite", to_tflite, tflite_meaning)]
)
def test_generated_cases(form, write, meaning):
    met, packed = set(), 0
    for case in islice(seeded_cases(space_of(), "repro"), CASES):
        try:
            file = write(case.graph)
        except Inexpressible:
            continue
        if not (again := rebuilt(form, file)):
            packed += 1
            continue
        assert meaning(again) == meaning(file)
        graph, constants = case.graph, case.graph.constants.values()
        met |= {type_.dtype for type_ in graph.types.values()}
        met |= {"invalid"} if defects(graph) else {"dynamic"} if graph.dynamic else set()
        met |= {test.__name__ for test in (np.isnan, np.isinf) if any(test(array).any() for array in constants)}
    assert met == {*DTYPES, "invalid", "dynamic", "isnan", "isinf"}
    assert packed < CASES / 50


def with_opaque_node(folder, text):
    model = open_here(onnx_file(folder, f"(float[2, 3] x) => (y) {{ {text} }}"), None, {}).imported
    return to_onnx(model.case(model.nodes, model.nodes[-1].outputs).graph)


@pytest.mark.parametrize(
    ("text", "is_readable"),
    [
        ("y = Sinh(x)", True),
        ("y = com.microsoft.QuickGelu <alpha = 2.0> (x)", True),
        ("y = ai.onnx.ml.Scaler <offset = [0.5, 1.0, -2.0], scale = [4.0, 4.0, 4.0]> (x)", True),
        ('y = ai.onnx.ml.Normalizer <norm = "L1"> (x)', True),
        (
            "c = Constant <value = bool {1}> ()  y = If <then_branch = a () => (p) { p = Neg(x) },"
            " else_branch = b () => (q) { q = Abs(x) }> (c)",
            False,
        ),
    ],
)
def test_an_opaque_onnx_node(tmp_path, text, is_readable):
    again = rebuilt("onnx", file := with_opaque_node(tmp_path, text))
    assert (again and onnx_meaning(again)) == (onnx_meaning(file) if is_readable else None)


@pytest.mark.parametrize(("name", "is_readable"), [("a=exit(),b", False), ("lambda", False), ("op", True)])
def test_the_words_of_an_attribute_stay_text(name, is_readable):
    model = onnx.load_from_string(to_onnx(lone("Neg", counting(2)).graph))
    model.graph.node[0].attribute.append(onnx.helper.make_attribute(name, ['"); exit() #\n', "é"]))
    again = rebuilt("onnx", file := model.SerializeToString())
    assert (again and onnx_meaning(again)) == (onnx_meaning(file) if is_readable else None)


def with_state(model):
    model.subgraphs[0].tensors[0].isVariable = True


def with_wide_option(model):
    operator = model.subgraphs[0].operators[0]
    operator.builtinOptionsType, operator.builtinOptions = schema.BuiltinOptions.RandomOptions, schema.RandomOptionsT()


def test_a_tflite_operator_is_packed_only_if_it_has_more_than_the_script_can_write():
    x, y = (Tensor(name, TensorType("float32", (3, 2))) for name in "xy")
    axis = Tensor("axis", TensorType("int32", (1,)), np.int32([-1]))
    file = serialize([Operator("REVERSE_V2", [x, axis], [y], {})], [x], [y], "")
    for readable in (file, for_float16(file)):
        assert tflite_meaning(rebuilt("tflite", readable)) == tflite_meaning(readable)
    assert [rebuilt("tflite", edited_tflite(file, edit)) for edit in (with_state, with_wide_option)] == [None, None]
