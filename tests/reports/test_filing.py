"""`repro.py` and `issue.md`. Every script is run, alone in a folder of its own."""

import ast
from base64 import b64decode
from dataclasses import replace

import numpy as np
import pytest
from cases import counting, f32, lone
from environments import OLD_ORT, old_ort_python, python_with
from filed import defect, filed, files_of, run_with, status_of
from markdown_it import MarkdownIt
from report_runs import HOSTILE

from nnconform.backends import literals
from nnconform.backends.culprit import Culprit
from nnconform.conformance.findings.finding import Accepted
from nnconform.conformance.results.state import STATE, load_run
from nnconform.conformance.triage.culprit import find_culprit
from nnconform.conformance.triage.investigation import as_it_stands
from nnconform.graph.builder import Builder
from nnconform.graph.model import Quant, TensorType
from nnconform.reports.files import run_files

TANH = lone("Tanh", counting(2))


@pytest.fixture(scope="module")
def bare_ort(tmp_path_factory):
    return python_with(tmp_path_factory.mktemp("ort"), "numpy", "onnxruntime")


@pytest.fixture
def plugin(tmp_path):
    """Writes `run` from the lines of its body, or writes it anew. `y` starts as the Tanh of the first input."""

    def write(*body):
        head = "import os, time, numpy\ndef run(model, inputs):\n    y = numpy.tanh(inputs['x0'])\n"
        (tmp_path / "mine.py").write_text(head + "".join(f"    {line}\n" for line in body))
        return f"onnx:{tmp_path}/mine.py:run"

    return write


def test_a_stored_run_gives_a_script_that_needs_only_onnx_runtime(run_on, bare_ort, tmp_path):
    run = run_on([defect("ort-transposed-matrix-times-vector")], "ort")
    (tmp_path / STATE).write_bytes(run_files(run, pages=False)[STATE])
    files = files_of(load_run(tmp_path))
    assert files == files_of(run)
    assert [status_of(files, tmp_path, python) for python in (bare_ort, old_ort_python())] == [1, 1]
    assert status_of(files, tmp_path, python_with(tmp_path / "numpy", "numpy")) == 125
    assert status_of(files, tmp_path, python_with(tmp_path / "nothing")) == 125
    ast.parse(files["repro.py"], feature_version=(3, 8))
    assert len(files["repro.py"].splitlines()) < 120
    for part in (files["repro.py"], "y1 = MatMul(y0, x1)", "MatmulTransposeFusion", "FusedMatMul", "a 1-D operand"):
        assert part in files["issue.md"]


@pytest.mark.parametrize(
    ("target", "old", "new"), [("ort", '"Neg"', '"Abs"'), ("litert", "values=[1, 2]", "values=[1, 3]")]
)
def test_a_small_graph_is_spelled_out_and_can_be_edited(runner_for, tmp_path, target, old, new):
    builder = Builder()
    total = builder.node("Add", builder.input(counting(2)), builder.constant(f32([1, 2])))
    script = filed(runner_for(target), builder.case(builder.node("Neg", total)))["repro.py"]
    assert "base64" not in script
    assert "def matches" in "".join(script.splitlines()[:60])
    assert [status_of({"repro.py": text}, tmp_path) for text in (script, script.replace(old, new))] == [0, 1]


def test_a_script_tells_the_old_release_from_the_one_that_fixed_it(run_on, bare_ort, tmp_path):
    files = files_of(run_on([defect("old-ort-scale-loses-an-axis")], OLD_ORT))
    install = "pip install onnxruntime==1.18.1 'numpy<2'  # On Python >=3.8,<3.13"
    assert install in files["repro.py"]
    assert f"```sh\n{install}\n```" in files["issue.md"]
    assert [status_of(files, tmp_path, python) for python in (old_ort_python(), bare_ort)] == [1, 0]


def with_two_runs(second):
    builder = Builder()
    return builder.case(builder.node("Tanh", builder.input(counting(2, 2), second)))


def wrongly_declared():
    builder = Builder()
    return builder.case(builder.node("Tanh", builder.input(counting(3)), declared=TensorType("float32", (2,))))


FAULTS = {
    "wrong-value": (TANH, "return [y * 1.00001]"),
    "wrong-shape": (TANH, "return [y[None]]"),
    "wrong-dtype": (TANH, "return None"),
    "crash": (TANH, "os._exit(0)"),
    "hang": (TANH, "time.sleep(600)"),
    "rejected-valid": (TANH, "raise ValueError"),
    "accepted-invalid": (wrongly_declared(), "return [y[:2]]"),
    "wrong-value later": (with_two_runs(-counting(2, 2)), "return [abs(y)]"),
    "wrong-shape later": (with_two_runs(counting(3, 2)), "return [y[:2]]"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_every_kind_shows_until_it_is_fixed(runner_for, plugin, tmp_path, monkeypatch, name):
    case, fault = FAULTS[name]
    monkeypatch.setattr("nnconform.conformance.readiness.WARM_UP_SECONDS", 3)
    runner = runner_for(plugin(fault), 2 if name == "hang" else None)
    verdict = runner.examine(case)
    assert verdict.kind == name.split()[0]
    files = filed(runner, case, verdict)
    assert status_of(files, tmp_path / "alone") == 1
    plugin("return [y]")
    assert status_of(files, tmp_path / "alone") == 0


def test_an_invalid_graph_must_be_refused(runner_for, plugin, tmp_path):
    files = filed(runner_for(plugin("return [y]")), defect("armnn-incompatible-shapes"))
    for body, status in [("return [y]", 1), ("raise ValueError", 0), ("raise NotImplementedError", 125)]:
        plugin(body)
        assert status_of(files, tmp_path) == status
    (tmp_path / "mine.py").write_text("import os\nos._exit(0)\n")
    assert status_of(files, tmp_path) == 125


def test_a_crash_counts_even_in_the_script_of_a_wrong_value(runner_for, plugin, tmp_path):
    files = filed(runner_for(plugin("return [-y]")), TANH)
    plugin("os.kill(os.getpid(), 9)")
    assert status_of(files, tmp_path) == 1


def test_a_flaky_case_is_repeated(run_on, plugin, tmp_path):
    target = plugin("run.calls = getattr(run, 'calls', 0) + 1", "return [y + (run.calls % 7 == 0)]")
    run = run_on([lone("Tanh", counting(2) * n) for n in range(8)], target)
    assert run.reported()[0].finding.culprit.text.startswith("cannot tell: a case that fails only sometimes")
    assert status_of(files_of(run), tmp_path) == 1


def test_each_element_has_its_own_tolerance(runner_for, plugin, tmp_path):
    case = lone("Div", f32([1e6, 1e-6, np.nan, np.inf, *range(600)]), f32([3]))
    files = filed(runner_for(plugin("return [inputs['x0'] / 3]")), case)
    for change, status in [("[0] += 0.03", 0), ("[1] += 1e-12", 1), ("[2] = 0", 1), ("[3] = 1e38", 1)]:
        plugin("y = inputs['x0'] / 3", f"y{change}", "return [y]")
        assert status_of(files, tmp_path) == status


def quantized_and_growing():
    builder = Builder()
    x = builder.input(np.int8([[1, -7]]), np.int8([[3, 100], [5, 6]]), quant=Quant((0.5,), 3))
    return builder.case(builder.node("Tanh", builder.node("Dequantize", x)))


@pytest.mark.parametrize("target", ["litert", "litert,xnnpack=off", "onert", "ort,level=none"])
def test_a_runtime_that_is_right_passes_its_script(runner_for, tmp_path, target):
    if target == "onert":
        pytest.importorskip("onert")
    case = with_two_runs(counting(3, 2)) if target == "onert" else quantized_and_growing()
    assert status_of(filed(runner_for(target), case), tmp_path) == 0


def test_litert_crashes_in_the_plain_kernel_that_is_tried_after_a_refusal(runner_for, tmp_path):
    builder = Builder()
    operands = builder.input(counting(2, 2)), builder.constant(counting(0, 2)), builder.constant(f32(-5))
    product = builder.node("Gemm", *operands, alpha=1.0, beta=1.0, transA=False, transB=True)
    quotient = builder.node("Div", product, builder.constant(f32(2)))
    runner, case = runner_for("litert"), builder.case(builder.node("BiasAdd", quotient, builder.constant(f32([]))))
    verdict = runner.examine(case)
    assert (verdict.kind, find_culprit(runner, case, verdict).part) == ("crash", "kernel")
    assert status_of(filed(runner, case, verdict), tmp_path) == 1


def test_the_built_in_runtime(runner_for, tmp_path):
    files = filed(runner_for("builtin-neon,fault=vector-tail-dropped"), lone("Neg", counting(5)))
    assert status_of(files, tmp_path) == 1
    assert status_of({"repro.py": files["repro.py"].replace(",fault=vector-tail-dropped", "")}, tmp_path) == 0


def test_the_converters_script_builds_the_function_with_tensorflow(runner_for, tmp_path):
    runner, case = runner_for("tflite-converter"), defect("converter-l2-after-transpose")
    verdict = runner.examine(case)
    assert find_culprit(runner, case, verdict).part == "optimizer"
    files = filed(runner, case, verdict)
    assert "tf.raw_ops.Transpose(x=x0, perm=" in files["repro.py"]
    assert status_of(files, tmp_path) == 1


@pytest.mark.parametrize("target", ["ort", "armnn-ref"])
def test_foreign_text_stays_text(runner_for, target):
    runner = runner_for(target)
    case = defect("ort-float64-relu-clip" if target == "ort" else "armnn-comparison-ranks")
    plain = as_it_stands(runner, case, runner.examine(case))
    text = f"coding: utf-7 {HOSTILE}"
    hostile = replace(plain, message=text, passes_on=(text,), culprit=Culprit(text, (text,), (text,)))
    hostile = replace(hostile, known=Accepted(plain.id, text))
    before = files_of(run_with(runner, plain))
    runner.target = replace(runner.target, version=text)
    after = files_of(run_with(runner, hostile))
    assert ast.dump(ast.parse(after["repro.py"].encode())) == ast.dump(ast.parse(before["repro.py"]))
    changed = set(after.get("repro.cpp", "").splitlines()) - set(before.get("repro.cpp", "").splitlines())
    assert all(line.startswith("// ") and not line.endswith("\\") for line in changed)
    blocks = MarkdownIt().enable(["table", "strikethrough"]).parse(after["issue.md"])
    assert [block.type for block in blocks].count("heading_open") == 6
    inline = {token.type for block in blocks for token in block.children or ()}
    assert inline | {block.type for block in blocks if "html" in block.type} == {"text", "code_inline"}


def test_a_script_that_cannot_be_written_says_so(runner_for, plugin, tmp_path):
    runner = runner_for(plugin("raise ValueError"))
    run = run_with(runner, as_it_stands(runner, TANH, runner.examine(TANH)))
    run.targets = {text: replace(target, facts={}) for text, target in run.targets.items()}
    files = files_of(run)
    assert "could not write this script" in files["issue.md"]
    assert status_of(files, tmp_path) == 125


def test_a_tensor_that_repeats_itself_is_written_as_its_cycle():
    array = np.resize(f32([1, 2, 3]), (50, 100))
    assert literals.tensor(array, literals.Withheld()) == 'np.resize(np.array([1, 2, 3], "float32"), [50, 100])'


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int64", "bool"])
@pytest.mark.parametrize("size", [0, 8, 400, 600])
def test_a_tensor_is_written_down_exactly(dtype, size):
    array = np.random.default_rng(0).integers(0, 2 if dtype == "bool" else 256, size * np.dtype(dtype).itemsize, "u1")
    array = array.view(dtype).reshape(2, size // 2)
    if array.size and array.dtype.kind == "f":
        array[np.isnan(array)], array[0, :4] = 1, (np.nan, -0.0, -np.inf, 7.038531e-26)
    names = {"np": np, "nan": np.nan, "inf": np.inf, "b64decode": b64decode}
    again = eval(literals.tensor(array, literals.Withheld()), names)
    assert (again.shape, again.tobytes()) == (array.shape, array.tobytes())
