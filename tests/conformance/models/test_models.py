"""`replay` and `reduce` on model files, from the command to its summary."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from cases import SUPPORT
from huggingface_hub import hf_hub_download
from model_files import noise, onnx_file

from nnconform.commands.replay import reduce, replay
from nnconform.commands.session import Options
from nnconform.conformance.campaign.batch import Batch, run_slice
from nnconform.conformance.campaign.plan import Request
from nnconform.conformance.models.opening import open_here, open_model
from nnconform.conformance.models.survey import Survey
from nnconform.conformance.results.run import Run
from nnconform.conformance.runner import OLD
from nnconform.generators.suite.groups import regression_path
from nnconform.graph.bulk import write_files
from nnconform.graph.casefile import load_case
from nnconform.graph.errors import InputError
from nnconform.reports.files import run_files

SIZES = [("batch_size", 1), ("sequence_length", 8)]


def plug_in(function, form="onnx"):
    return f"{form}:{SUPPORT / 'faulty_models.py'}:{function}"


def outcome(code, folder):
    summary = json.loads((folder / "out/summary.json").read_text())
    return code, summary["findings"], "\n".join(remark["text"] for remark in summary["remarks"])


@pytest.fixture
def command(tmp_path):
    """Runs a command, and gives its exit code, its findings and its remarks."""

    def run(command, path, *targets, inputs=None, dims=(), against=None):
        files = {"files": [path]} if command is replay else {"model": path}
        options = Options(tmp_path / "out", targets, against=against)
        return outcome(command(options, **files, inputs=inputs, dims=dims), tmp_path)

    return run


@pytest.fixture
def check(tmp_path, runner_for):
    """Does what the command does to a model, but in this process, whose oracles and workers have already started."""

    def run(command, path, *texts, dims=(), against=None):
        runners = [runner_for(text) for text in (*texts, *filter(None, [against]))]
        if against:
            against += OLD * (against in texts)
            runners[-1].target = replace(runners[-1].target, text=against, is_old=True)
        targets = tuple(runner.target for runner in runners)
        run = Run([Request("replay", texts, against=against)])
        for target in targets:
            run.admit(target)
        survey = Survey(open_here(path, None, dict(dims)), run, hurried=command is reduce)
        for cases in survey.batches(targets):
            run.add(run_slice(Batch(cases, targets, 0, tuple(run.findings)), runners, lambda: False).outcome)
        survey.conclude(targets)
        run.finished = True
        write_files(tmp_path / "out", run_files(run, pages=False))
        return outcome(run.exit_code(), tmp_path)

    return run


@pytest.fixture(scope="module")
def minilm():
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


@pytest.fixture(scope="module")
def mobile_nets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("converted")
    subprocess.run([sys.executable, SUPPORT / "mobile_net.py", folder], check=True, capture_output=True)
    return folder


def assert_small(folder, finding):
    assert all(type_.size <= 4 for type_ in load_case(folder / "out" / finding["case"]).graph.types.values())


def test_minilm_comes_down_to_a_faulty_op_and_to_a_faulty_fusion(check, minilm, tmp_path):
    code, findings, remarks = check(reduce, minilm, plug_in("erf_is_off"), plug_in("matmul_add_is_off"), dims=SIZES)
    assert (code, [(f["nodes"], f["ops"]) for f in findings]) == (1, [(1, ["Erf"]), (2, ["MatMul", "Add"])])
    assert "comes from Erf '/encoder/layer.0/intermediate/intermediate_act_fn/Erf'" in remarks
    for finding in findings:
        assert_small(tmp_path, finding)


def test_minilm_is_clean_on_a_right_runtime(check, minilm):
    code, findings, remarks = check(replay, minilm, plug_in("right_onnx"), dims=SIZES)
    assert (code, findings) == (0, [])
    # One element of one long sum has too wide a bound, so that node is judged only if the element has an oracle's very
    # bits. The processor decides that, by the order in which its kernel adds.
    assert re.search(r"checked (491 of 491 nodes|490 of 491 nodes .*on this target: 1 MatMul$)", remarks, re.M)
    assert "as it is shows no gross difference" in remarks


def test_an_int8_mobile_net_comes_down_to_a_faulty_op_and_to_a_faulty_fusion(check, mobile_nets, tmp_path):
    targets = [plug_in(name, "tflite") for name in ("depthwise_is_off", "depthwise_pointwise_is_off")]
    code, findings, _ = check(reduce, mobile_nets / "int8.tflite", *targets)
    assert (code, [(f["nodes"], f["ops"]) for f in findings]) == (
        1,
        [(1, ["DepthwiseConv"]), (2, ["DepthwiseConv", "Conv"])],
    )
    for finding in findings:
        assert_small(tmp_path, finding)


def test_an_int8_mobile_net_is_clean_on_a_right_runtime(check, mobile_nets):
    code, findings, remarks = check(replay, mobile_nets / "int8.tflite", "litert")
    assert (code, findings) == (0, [])
    assert "checked 23 of 23 nodes" in remarks
    assert "as it is shows no gross difference" in remarks


@pytest.mark.parametrize("kind", ["float16", "hybrid"])
def test_compressed_weights_become_constants(mobile_nets, kind):
    model = open_here(mobile_nets / f"{kind}.tflite", None, {}).imported
    weights = [node.inputs[1] for node in model.nodes if "Conv" in node.op]
    assert (len(weights), model.boundaries) == (17, {})
    assert all(name in model.constants and model.types[name].dtype == "float32" for name in weights)


def test_a_fault_that_needs_the_nodes_as_they_are_written_comes_back_small(check, tmp_path):
    text = """(float[N, 6] x) => (float[] y) {
        a = Neg(x)    shape = Shape(a)    n = Gather(shape, zero)    new = Concat <axis = 0> (n, rest)
        cube = Reshape(a, new)    y = Abs(cube)
    }"""
    path = onnx_file(tmp_path, text, zero=[0], rest=[2, 3])
    code, (finding,), remarks = check(reduce, path, plug_in("computed_reshape_is_off"), dims=[("N", 2)])
    assert (code, finding["ops"], finding["reduced"]) == (1, ["onnx.Concat", "onnx.Reshape"], True)
    assert "a dynamic size" in finding["patterns"][0]["needs"]
    assert "no window fails" not in remarks


def test_a_fault_in_a_branch_is_one_finding(check, tmp_path):
    text = """(float[3] x) => (float[3] y) {
        y = If(c) <then_branch = t () => (float[3] p) { a = Neg(x)  p = Erf(a) },
                   else_branch = e () => (q) { q = Abs(x) }>
    }"""
    code, findings, remarks = check(replay, onnx_file(tmp_path, text, c=True), plug_in("erf_anywhere_is_off"))
    assert (code, [finding["ops"] for finding in findings]) == (1, [["Erf"]])
    assert "comes from Erf 'p#" in remarks


def test_a_regression_is_found_behind_a_defect_that_the_old_target_shares(command, tmp_path):
    path = onnx_file(tmp_path, "(float[5] x) => (float[5] y) { a = Erf(x) b = Neg(a) c = Abs(b) y = Exp(c) }")
    code, findings, remarks = command(reduce, path, plug_in("erf_and_fusion_are_off"), against=plug_in("erf_is_off"))
    assert (code, [(f["ops"], f["known"]) for f in findings]) == (1, [(["Neg", "Abs", "Exp"], False), (["Erf"], True)])
    assert remarks.count("checked 4 of 4 nodes") == 1


@pytest.mark.parametrize(
    ("new", "old", "code", "known", "remark"),
    [
        ("right_onnx", "erf_and_the_file_are_off", 0, [], "erf_and_the_file_are_off it differs grossly"),
        ("erf_and_the_file_are_off", "erf_and_the_file_are_off", 0, [True], "so this is known"),
        ("erf_and_the_file_are_off", "erf_is_off", 1, [True], "no window fails like that"),
        ("the_file_is_declined", "right_onnx", 1, [], "support has shrunk: the file as it is is unsupported"),
    ],
)
def test_the_file_as_it_is_fails_a_run_only_if_it_has_regressed(check, tmp_path, new, old, code, known, remark):
    path = onnx_file(tmp_path, "(float[5] x) => (float[5] y) { a = Erf(x) y = Softplus(a) }")
    given, findings, remarks = check(reduce, path, plug_in(new), against=plug_in(old))
    assert (given, [finding["known"] for finding in findings]) == (code, known)
    assert remark in remarks


def test_a_model_is_not_tested_if_the_old_target_does_not_start(command, tmp_path):
    path = onnx_file(tmp_path, "(float[5] x) => (float[5] y) { y = Erf(x) }")
    assert command(reduce, path, plug_in("erf_is_off"), against="ort,python=/no/python")[:2] == (3, [])


def test_a_model_that_was_mostly_not_judged_is_no_test(check, tmp_path):
    path = onnx_file(tmp_path, "(float[5] x) => (float[5] y) { a = acme.One(x)  b = acme.Two(a)  y = Neg(b) }")
    code, _, remarks = check(replay, path, "ort")
    (why,) = json.loads((tmp_path / "out/summary.json").read_text())["could_not_test"]
    assert (code, why.partition(" nodes")[0]) == (3, "only 1 of the 3")
    assert "acme.One node 'a' is not checked: no reference can run it" in remarks


def test_the_models_of_a_finding_replay_it_where_they_are_and_elsewhere(command, tmp_path):
    _, (finding,), _ = command(replay, regression_path("ort-transposed-matrix-times-vector"), "ort")
    folder = shutil.copytree((tmp_path / "out" / finding["case"]).parent, tmp_path / "sent")
    for name in ("model.tflite", "model.onnx"):
        code, findings, _ = command(replay, folder / name, "ort", inputs=folder / "inputs.npz")
        assert (code, [found["id"] for found in findings]) == (1, [finding["id"]])
        (folder / "case.json").unlink(missing_ok=True)


def test_damaged_files_and_other_formats_are_refused(command, tmp_path, mobile_nets):
    onnx = onnx_file(tmp_path, "(float[9] x) => (float[9] y) { y = Add(x, w) }", w=noise(9)).read_bytes()
    tflite = (mobile_nets / "int8.tflite").read_bytes()
    for name, data, message in (
        ("a.onnx", onnx[:-30], "cut short"),
        ("a.onnx", b"", "not an ONNX model"),
        ("a.onnx", tflite, "not an ONNX model"),
        ("a.tflite", tflite[: len(tflite) // 2], "cut short"),
        ("a.tflite", onnx, "not a TFLite model"),
        ("a.onnx", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "a Git LFS pointer"),
    ):
        (tmp_path / name).write_bytes(data)
        with pytest.raises(InputError, match=f"{name}: is .*{message}"):
            open_here(tmp_path / name, None, {})
    (tmp_path / "a.pt").write_bytes(onnx)
    with pytest.raises(InputError, match=r"must end in \.onnx or \.tflite"):
        command(replay, tmp_path / "a.pt", "ort")
    with pytest.raises(InputError, match="unknown --dim 'batch'"):
        command(replay, tmp_path / "model.onnx", "ort", dims=[("batch", 1)])


def test_a_crash_of_the_reference_runtime_is_one_clear_line(tmp_path, monkeypatch):
    (tmp_path / "onnxruntime.py").write_text(f"import os\nos.kill(os.getpid(), {int(signal.SIGSEGV)})\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(InputError, match=r"model.onnx: its reference runtime crashed on it \(SIGSEGV\)"):
        open_model(onnx_file(tmp_path, "(float[5] x) => (float[5] y) { y = Neg(x) }"), None, {})
