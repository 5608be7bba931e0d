"""Operators that we have no row for, and models that the usual reference cannot run."""

import base64
import json
import os
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from cases import ROOT, SUPPORT, counting, f32, i32
from model_files import noise, onnx_file

from nnconform.backends.target import Reply
from nnconform.commands.stored import accept
from nnconform.conformance.baseline import accepting
from nnconform.conformance.baseline.file import parse_baseline
from nnconform.conformance.findings.finding import Accepted
from nnconform.conformance.judge import judge
from nnconform.conformance.models.opening import open_here, open_model
from nnconform.conformance.models.original import judge_reply, run_as_it_is
from nnconform.conformance.models.windows import stages
from nnconform.conformance.triage.edits.made_up import each_made_up
from nnconform.conformance.triage.edits.table import neighbours
from nnconform.graph.casefile import format_case, load_case
from nnconform.graph.errors import InputError
from nnconform.graph.formats.tflite.encoding import Operator, Tensor, serialize
from nnconform.graph.model import Quant, TensorType
from nnconform.graph.ops.table import OPS
from nnconform.graph.text import case_lines
from nnconform.oracles.expectation import expect
from nnconform.oracles.panel import SERVICE
from nnconform.reports.files import run_files

SAMPLE = ROOT / "tests/samples/case-format-3.json"
CRASHING = """
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime
real = onnxruntime.InferenceSession
onnxruntime.InferenceSession = lambda file, *more, **keys: os.abort() if b"nh" in file else real(file, *more, **keys)
"""


def plug_in(function, form="onnx"):
    return f"{form}:{SUPPORT / 'faulty_models.py'}:{function}"


def whole(model):
    return model.case(model.nodes, model.nodes[-1].outputs)


def case_of(folder, text, opset=17, inputs=None, **weights):
    if inputs:
        np.savez(folder / "inputs.npz", **inputs)
    return whole(open_here(onnx_file(folder, text, opset, **weights), inputs and folder / "inputs.npz", {}).imported)


def verdict(case, *outputs, kin=""):
    found = judge(expect(case), Reply("ok", runs=[outputs]), kin)
    return found.kind or found.status


def only_finding(run, folder):
    """The files of the run's one finding, written into the folder."""
    (entry,) = run.reported()
    for name, data in run_files(run).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return entry.finding, folder / "findings" / entry.id


def repro(folder):
    return subprocess.run([sys.executable, folder / "repro.py"], capture_output=True, timeout=100).returncode


def test_an_opaque_node_is_reduced_filed_and_accepted(run_on, tmp_path):
    text = "(float[4, 30] x) => (y) { a = Mul(x, w)  b = Sinh(a)  y = Abs(b) }"
    case, target = case_of(tmp_path, text, w=noise(30)), plug_in("sinh_is_off")
    finding, folder = only_finding(run_on([case], target), tmp_path)
    assert case_lines(load_case(folder / "case.json")) == ["x0: float32[1] = [1]", "y0 = onnx.Sinh(x0)"]
    assert "judged more coarsely" in (folder / "issue.md").read_text()
    assert repro(folder) == 1
    assert accept([tmp_path], tmp_path / "known.toml", "", "", prune=False) == 0
    again = run_on([case], target, baseline=parse_baseline((tmp_path / "known.toml").read_text()))
    assert ([entry.id for entry in again.known()], again.new()) == ([finding.id], [])
    assert "onnx.Sinh" not in OPS


def test_a_baseline_tells_the_attributes_of_an_opaque_node_apart(run_on, tmp_path):
    def new(function, baseline, *axes):
        cases = [case_of(tmp_path, f"(float[2, 3] x) => (y) {{ y = Hardmax <axis = {axis}> (x) }}") for axis in axes]
        run = run_on(cases, plug_in(function), baseline=parse_baseline(baseline))
        return run, sorted(entry.finding.fingerprint.pattern.ops[0][0] for entry in run.new())

    first, labels = new("any_axis_is_off", "", 0)
    known = accepting.accept("", [first], Accepted("", ""), False)[0]
    assert labels == ["onnx.Hardmax(axis=0)"]
    assert new("any_axis_is_off", known, 0, 1)[1] == ["onnx.Hardmax(axis=1)"]
    # Earlier baselines name only the op.
    assert new("any_axis_is_off", known.replace("(axis=0)", ""), 1)[1] == []
    # An attribute that the failure does not need makes no new finding.
    first, labels = new("hardmax_is_off", "", 0)
    known = accepting.accept("", [first], Accepted("", ""), False)[0]
    assert (labels, new("hardmax_is_off", known, 0, 1)[1]) == (["onnx.Hardmax()"], [])


def test_weights_in_attributes_stay_out_of_what_is_shown(run_on, tmp_path):
    text = """(float[2, 3] x) => (y) {
        y = ai.onnx.ml.Scaler <offset = [0.731, 0.732, 0.733], scale = [4.17, 4.18, 4.19]> (x)
    }"""
    _, folder = only_finding(run_on([case_of(tmp_path, text)], plug_in("scaler_is_off")), tmp_path)
    assert "Scaler(x0, offset=[private], scale=[private])" in (folder / "issue.md").read_text()
    for shown in (path.read_text() for path in (folder / "issue.md", folder / "repro.py", tmp_path / "report.html")):
        packed = b"".join(map(base64.b64decode, re.findall(r'"((?:[\w+/]{4}){8,})', shown)))
        assert not re.search(r"0\.73[123]\b|4\.1[789]\b", shown)
        assert f32(0.732).tobytes() not in packed
    assert load_case(folder / "case.json").graph.private == {"y0"}
    assert repro(folder) == 1


@pytest.mark.parametrize(
    ("body", "shown"), [("p = Neg(x)", "{Neg}"), ("w = Constant <value_float = 0.731> ()  p = Mul(x, w)", "[private]")]
)
def test_a_branch_is_private_if_it_holds_a_value(tmp_path, body, shown):
    text = f"""(float[3] x, bool c) => (y) {{
        y = If(c) <then_branch = t () => (float[3] p) {{ {body} }}, else_branch = e () => (float[3] q) {{ q = Abs(x) }}>
    }}"""
    model = open_here(onnx_file(tmp_path, text), None, {}).imported
    assert f"then_branch={shown}" in case_lines(model.case(model.nodes[-1:], ["y"]))[-1]


def test_the_bounds_are_coarse_but_tell_a_wrong_answer(tmp_path):
    x = noise(50)
    case = case_of(tmp_path, "(float[50] x) => (y) { y = Sinh(x) }", inputs={"x": x})
    right = np.sinh(x)
    answers = (right * f32(1.0005), right * f32(1.005), right[1:], right.astype(float))
    assert [verdict(case, answer) for answer in answers] == ["passed", "wrong-value", "wrong-shape", "wrong-dtype"]
    bits = case_of(tmp_path, "(uint16[2] x) => (y) { y = BitwiseNot(x) }", 18, {"x": np.uint16([1, 2])})
    assert [verdict(bits, np.uint16([65534, last])) for last in (65533, 65532)] == ["passed", "wrong-value"]


def test_a_tie_that_rounding_may_break_is_no_failure(tmp_path):
    x = f32([[1, np.nextafter(f32(1), 2), 0], [1, 2, 3]])
    case = case_of(tmp_path, "(float[2, 3] x) => (y) { a = Tanh(x)  y = Hardmax(a) }", inputs={"x": x})
    assert "wrong-value" not in [verdict(case, f32([first, [0, 0, 1]])) for first in ([1, 0, 0], [0, 1, 0])]
    assert verdict(case, f32([[1, 0, 0], [0, 1, 0]])) == "wrong-value"


@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("(float16[1] x) => (float16[1] y) { m = Mul(x, w)  y = Tan(m) }", [57]),
        ("(float16[1] x) => (float16[4] y) { t = Tan(x)  m = Mul(t, v)  y = Tan(m) }", [3.494]),
        ("(float16[1, 13, 3] x) => (int64[1, 13] y) { s = Sigmoid(x)  y = ArgMax<axis=2, keepdims=0>(s) }",
         np.reshape([*range(1, 34), 6.195, 4.484, 6.2, 1, 2, 3], (1, 13, 3))),
    ],
    ids=["pole", "period", "tie"],
)  # fmt: skip
def test_a_runtime_may_keep_a_float16_operand_in_float32(runner_for, tmp_path, text, x):
    case = case_of(
        tmp_path, text, inputs={"x": np.array(x, np.float16)}, w=np.float16([801]), v=np.float16([807, 2, 809, 810])
    )
    assert any(node.op.startswith("onnx.") for node in case.graph.nodes)
    assert runner_for("ort").examine(case).kind is None


def test_the_file_does_not_fail_for_a_rounding_that_only_the_reference_makes(runner_for, tmp_path):
    text = "(float16[1] x) => (int32[1] y) { c = Cos(x)  y = Cast<to=6>(c) }"
    np.savez(tmp_path / "inputs.npz", x=np.float16([3.14]))
    original = open_here(onnx_file(tmp_path, text, 17), tmp_path / "inputs.npz", {}).original
    standing, how = run_as_it_is(original, runner_for("ort").target, lambda: False)
    assert (standing, how.endswith("ONNX Runtime gives what the target gives")) == ("agrees", True)


def test_where_the_references_disagree_only_a_third_answer_is_wrong(tmp_path):
    text = '(float[2, 1, 3] x) => (y) { y = GRU <hidden_size = 2, activations = ["Sigmoid", "Relu"]> (x, w, r) }'
    case = case_of(tmp_path, text, w=noise(1, 6, 3), r=noise(1, 6, 2))
    ours, theirs = (runs[0][0] for runs in expect(case).confirmations.values())
    assert not np.allclose(ours, theirs, atol=0.01)  # onnx.reference ignores the activations.
    answers = [verdict(case, answer, kin="ONNX Runtime") for answer in (ours, theirs, ours + 9)]
    assert answers == ["undecided", "passed", "wrong-value"]


def test_a_type_that_we_cannot_hold_stays_inside_one_opaque_node(tmp_path):
    text = "(float[4] x) => (y) { pieces = SplitToSequence(x)  one = SequenceAt(pieces, at)  y = Neg(one) }"
    model = open_here(onnx_file(tmp_path, text, at=2), None, {}).imported
    assert ([node.op for node in model.nodes], model.boundaries) == (["onnx.SequenceAt", "Neg"], {})
    assert [origin.op for origin in model.absorbed] == ["SplitToSequence"]
    assert verdict(whole(model), -model.values["x"][2:3]) == "passed"


def test_only_a_target_of_the_format_is_given_an_opaque_node(runner_for):
    assert [runner_for(text).examine(load_case(SAMPLE)).status for text in ("litert", "ort")] == [
        "unsupported",
        "passed",
    ]


def tflite_file(folder, code, operands, result, **options):
    inputs = [tensor for tensor in operands if tensor.value is None]
    (folder / "model.tflite").write_bytes(
        serialize([Operator(code, operands, [result], options)], inputs, [result], "")
    )
    return folder / "model.tflite"


@pytest.mark.parametrize("quant", [None, Quant()])
def test_a_cast_out_of_range_may_give_anything(tmp_path, quant):
    x, y = Tensor("x", TensorType("float32", (3,))), Tensor("y", TensorType("int16", (3,), quant))
    np.savez(tmp_path / "inputs.npz", x=f32([40000, -7.5, -40000]))
    model = open_here(tflite_file(tmp_path, "CAST", [x], y), tmp_path / "inputs.npz", {}, as_written=True)
    saturated, wrong = (np.int16([32767, middle, -32768]) for middle in (-7, 700))
    assert [verdict(whole(model.imported), answer) for answer in (saturated, wrong)] == ["passed", "wrong-value"]
    assert judge_reply(model.original, Reply("ok", runs=[[saturated]]))[0] == "not compared"


def test_made_up_inputs_avoid_an_unspecified_result(tmp_path):
    model = open_here(onnx_file(tmp_path, "(float[50] x) => (y) { y = Cast <to = 4> (x) }"), None, {})
    assert (model.original.unspecified, model.original.inputs["x"].min() >= 0) == ("", True)


def u32(*values):
    return np.uint32(values)


@pytest.mark.parametrize(
    ("nodes", "operands", "is_open"),
    [
        ("y = Cast <to = 4> (a)", [f32([-2, 2, 1e6])], [1, 0, 1]),
        ("y = Cast <to = 4> (a)", [i32([-2, 2])], [0, 0]),
        ("y = Sub(b, a)", [u32(1, 3), u32(2, 2)], [0, 1]),
        ("y = Mul(a, a)", [u32(1 << 16, 3)], [1, 0]),
        ("y = Pow(a, b)", [i32([2, 2, 2]), i32([3, -1, 31])], [0, 1, 1]),
        ("y = ReduceProd(a)", [i32([1 << 16, 1 << 16])], [1]),
        ("y = ReduceProd <axes = [1]> (a)", [np.full((40, 2), 4, "int32")], [0] * 40),
        ('y = BitShift <direction = "LEFT"> (a, b)', [u32(1, 1), u32(31, 32)], [0, 1]),
        ("y = QuantizeLinear(a, b)", [f32([300, 1e12]), f32(1)], [0, 1]),
        ("y = Acos(a)", [f32([0.5, 2])], [0, 1]),
        ("y = ScatterElements(a, b, c)", [f32([1, 2]), i32([1, -1]), f32([3, 4])], [1, 1]),
        ("y = ScatterND(a, b, c)", [f32([1, 2]), np.int64([[1], [1]]), f32([3, 4])], [1, 1]),
        ('y = ScatterND <reduction = "add"> (a, b, c)', [f32([1, 2]), np.int64([[1], [1]]), f32([3, 4])], [0, 0]),
        ("z, y = MaxPool <kernel_shape = [2], strides = [2]> (a)", [f32([[[1, 1, 2, 3]]])], [1, 0]),
        ("z, y = TopK <sorted = 0> (a, b)", [f32([1, 2, 3]), np.int64([2])], [1, 1]),
        ("y = NonMaxSuppression(a, b, c)", [counting(1, 2, 4), f32([[[1, 1]]]), np.int64([1])], [1, 1, 1]),
        ("y = Mod(a, b)", [u32(1), u32(0)], "integer division by zero"),
    ],
)
def test_what_an_operator_leaves_unspecified_is_open(tmp_path, nodes, operands, is_open):
    inputs = dict(zip("abc", operands, strict=False))
    types = (f"{x.dtype.name.replace('float32', 'float')}{list(x.shape) or ''} {name}" for name, x in inputs.items())
    np.savez(tmp_path / "inputs.npz", **inputs)
    path = onnx_file(tmp_path, f"({', '.join(types)}) => (y) {{ {nodes} }}")
    model = open_here(path, tmp_path / "inputs.npz", {}, as_written=True)
    expected = expect(case := whole(model.imported))
    if isinstance(is_open, str):
        assert all(is_open in doubt for doubt in (expected.doubt, model.original.doubt))
    else:
        assert expected.bounds[0][case.graph.outputs[-1]].unconstrained.ravel().tolist() == is_open


def test_no_edit_leads_to_operands_that_the_usual_reference_refuses(tmp_path):
    case = case_of(tmp_path, "(float[2, 3] x) => (y) { y = ReverseSequence(x, w) }", w=np.int64([2, 1, 2]))
    lengths = [one.graph.constants["c0"].max() for one in neighbours(case, each_made_up)]
    assert max(lengths) == 2  # onnx.reference also takes lengths that the sequences do not have.


def test_a_tflite_operator_is_reduced_and_filed(run_on, tmp_path):
    type_, axis = (
        TensorType("qint8", (3, 20), Quant((0.5,), 3)),
        Tensor("axis", TensorType("int32", (1,)), np.int32([-1])),
    )
    path = tflite_file(tmp_path, "REVERSE_V2", [Tensor("x", type_), axis], Tensor("y", type_))
    run = run_on([whole(open_here(path, None, {}).imported)], plug_in("reverse_does_nothing", "tflite"), "litert")
    finding, folder = only_finding(run, tmp_path)
    case = load_case(folder / "case.json")
    assert (finding.passes_on, case.graph.nodes[0].op) == (("litert",), "tflite.REVERSE_V2")
    assert (case.graph.nodes[0].type.size, case.graph.private) == (2, set())
    assert (repro(folder), (folder / "model.onnx").exists()) == (1, False)


@pytest.mark.parametrize(("dtype", "op"), [("qint8", "Add"), ("int16", "tflite.ADD")])
def test_a_model_that_crashes_litert_is_a_finding(runner_for, tmp_path, dtype, op):
    a, b, y = (
        Tensor(n, TensorType(dtype, (4,), Quant((scale,)))) for n, scale in zip("aby", (3, 3, 1e-7), strict=True)
    )
    model = open_model(tflite_file(tmp_path, "ADD", [a, b], y), None, {}).imported
    case = whole(model)
    assert (case.graph.nodes[0].op, runner_for("litert,xnnpack=off").examine(case).kind) == (op, "crash")
    assert judge(expect(case), Reply("ok", runs=[[np.zeros(4, dtype.strip("q"))]])).kind != "accepted-invalid"


def test_a_valid_model_that_onnx_runtime_refuses_is_judged_by_the_others(runner_for, tmp_path):
    text = """(float[1, 1, 5, 5] x) => (float[1, 1, 5, 5] y) {
        c = Conv <auto_pad = "SAME_UPPER", dilations = [2, 2]> (x, w)    y = Neg(c)
    }"""
    np.savez(tmp_path / "inputs.npz", x=counting(1, 1, 5, 5))
    model = open_here(onnx_file(tmp_path, text, w=counting(1, 1, 2, 2)), tmp_path / "inputs.npz", {})
    assert model.imported.values["c"].ravel()[:3].tolist() == [28, 50, 57]
    windows, runner = [window.case(model.imported) for window in stages(model.imported)[0]], runner_for("ort")
    assert [runner.examine(case).kind for case in windows] == ["rejected-valid", None]


def test_a_model_that_crashes_onnx_runtime_is_judged_by_the_others(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(CRASHING)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    SERVICE.close()
    path = onnx_file(tmp_path, "(float[3] x) => (float[3] y) { a = Tanh(x)  y = Sinh(a) }")
    try:
        model = open_model(path, None, {}).imported
        confirmed = [expect(window.case(model)).confirmed_by for window in stages(model)[0]]
    finally:
        SERVICE.close()
    np.testing.assert_allclose(model.values["y"], np.sinh(np.tanh(model.values["x"])), 1e-6)
    assert confirmed == [("TensorFlow",), ("onnx.reference",)]


def test_a_type_that_litert_lacks_is_not_a_malformed_file(tmp_path):
    x, y = (Tensor(name, TensorType("float64", (3,))) for name in "xy")
    model = open_here(tflite_file(tmp_path, "TANH", [x], y), None, {}).imported
    assert verdict(whole(model), np.tanh(model.values["0"])) == "passed"


def test_only_a_malformed_file_or_bad_inputs_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"is malformed: onnx\.checker says"):
        open_here(onnx_file(tmp_path, "(float[2] x) => (float[2] y) { y = Add(x, w) }", w=noise(3)), None, {})
    np.savez(tmp_path / "inputs.npz", at=np.int64([9]))
    with pytest.raises(InputError, match=r"neither ONNX Runtime .* nor onnx\.reference can run it"):
        open_here(
            onnx_file(tmp_path, "(int64[1] at) => (y) { y = Gather(w, at) }", w=noise(3)), tmp_path / "inputs.npz", {}
        )


def test_the_file_does_not_fail_a_target_that_onnx_reference_sides_with(runner_for, tmp_path):
    original = open_here(onnx_file(tmp_path, "(float[5] x) => (float[5] y) { y = Neg(x) }"), None, {}).original
    mistaken = replace(
        original, outputs=[replace(one, value=-one.value, nudged=-one.value) for one in original.outputs]
    )
    standing, how = run_as_it_is(mistaken, runner_for("ort").target, lambda: False)
    assert (standing, how.endswith("onnx.reference gives what the target gives")) == ("agrees", True)


def test_format_3_opens_and_is_written_back():
    case = load_case(SAMPLE)
    assert (case_lines(case)[-1], format_case(case)) == ("y1 = onnx.Hardmax(y0, axis=0)", SAMPLE.read_text())
    assert verdict(case, f32([[1, 0], [0, 1]])) == "passed"


def with_external_data(node):
    model = onnx.ModelProto.FromString(base64.b64decode(node["carried"]))
    model.graph.initializer.add(name="w", data_location=onnx.TensorProto.EXTERNAL)
    return {"carried": base64.b64encode(model.SerializeToString()).decode()}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda node: {"carried": "?"}, "base64"),
        (lambda node: {"carried": "AAAA"}, "not an ONNX model"),
        (lambda node: {"op": "tflite.ADD"}, "not a TFLite model"),
        (lambda node: {"op": "onnx.Sinh"}, "the node carries onnx.Hardmax"),
        (lambda node: {"inputs": ["y0", "y0"]}, "has 1 operand and 1 result"),
        (lambda node: {"types": []}, "no recorded types"),
        (with_external_data, "must not have external data"),
    ],
)
def test_a_damaged_opaque_node_is_refused(tmp_path, change, message):
    document = json.loads(SAMPLE.read_text())
    document["nodes"][1] |= change(document["nodes"][1])
    (tmp_path / "case.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=f"node 2: .*{message}"):
        load_case(tmp_path / "case.json")


def test_onnx_node_tests_are_checked_whole():
    modules = [f"--module={name}" for name in ("clip", "hardmax", "layernormalization", "loop", "rnn")]
    command = [sys.executable, ROOT / "benchmarks/models/node_tests.py", *modules, "--at-least=40"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
