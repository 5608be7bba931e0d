"""What is written to be shown to others holds none of the user's values, and no absolute path."""

import base64
import html
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cases import counting, lone
from filed import defect, run_with
from model_files import noise, onnx_file
from report_runs import plain

from nnconform.backends.cache import cache_root
from nnconform.backends.culprit import Culprit
from nnconform.commands.replay import reduce, replay
from nnconform.commands.session import Options
from nnconform.commands.stored import report
from nnconform.conformance.judge import Verdict
from nnconform.conformance.results.tally import Remark
from nnconform.conformance.triage.investigation import as_it_stands
from nnconform.conformance.triage.reducer import reductions
from nnconform.graph.builder import Builder
from nnconform.graph.casefile import format_case
from nnconform.graph.formats.imported import Imported
from nnconform.graph.model import Quant
from nnconform.reports.files import run_files
from nnconform.reports.html.page import page_files

PRIVATE = "private-values.txt"
PUBLISHED = ("issue.md", "repro.py", "repro.cpp", "report.html", "summary.md", "junit.xml")
MULTIPLIES = """import numpy as np, onnx
def run(model, inputs):
    graph = onnx.load_from_string(model).graph
    values = {**inputs, **{w.name: onnx.numpy_helper.to_array(w) for w in graph.initializer}}
    if [node.op_type for node in graph.node] != ["MatMul"]:
        raise NotImplementedError
    x, w = (values[name] for name in graph.node[0].input)
    %s
    return [np.asarray(x @ w)]
"""


@pytest.fixture
def work(tmp_path, monkeypatch):
    (tmp_path / "my work").mkdir()
    monkeypatch.chdir(tmp_path / "my work")
    return Path.cwd()


def published(out):
    """All of it, without the escapes of any format."""
    text = "\n".join(path.read_text() for path in out.rglob("*") if path.name in PUBLISHED)
    return html.unescape(text).replace("\\", "")


def leaked(values, text):
    """Those that the text has in digits, or in base64."""
    blocks = re.findall(r'"([A-Za-z0-9+/]+=*)"', text)
    data = b"".join(base64.b64decode(block) for block in blocks if len(block) % 4 == 0)
    numbers = {f"{float(word):.6g}" for word in re.findall(r"\d+\.\d{4,}(?:e-?\d+)?", text)}
    return [value for value in np.ravel(values) if value.tobytes() in data or f"{abs(value):.6g}" in numbers]


def status(script, cwd="/", **env):
    return subprocess.run([sys.executable, "-I", script], cwd=cwd, env=os.environ | env, timeout=600).returncode


def only_finding(out):
    (folder,) = (out / "findings").iterdir()
    return folder


def written(run, out):
    for name, data in run_files(run).items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_bytes(data)
    return only_finding(out)


def filed_in(out, runner, case, **changes):
    """A case that passes is filed as if it had once been refused."""
    verdict = runner.examine(case)
    finding = as_it_stands(runner, case, verdict if verdict.kind else Verdict("failed", "rejected-valid"))
    return written(run_with(runner, replace(finding, **changes)), out)


def reduced_product(work, weights, fault):
    (work / "mine.py").write_text(MULTIPLIES % fault)
    model = onnx_file(work, f"(float[1,{len(weights)}] x) => (float[1,N] y) {{ y = MatMul(x, w) }}", w=weights)
    assert reduce(Options(work / "out", ("onnx:mine.py:run",)), model=model, inputs=None, dims=()) == 1
    return only_finding(work / "out")


def as_a_window(case):
    graph = case.graph
    model = Imported(case.operand_values(), set(graph.constants), types=dict(graph.types))
    return model.case(graph.nodes, graph.outputs)


def test_made_up_weights_are_tried_first(work):
    weights = noise(64, 64)
    folder = reduced_product(work, weights, "w = w.astype('f2').astype('f4') if w.size >= 1024 else w")
    assert len(leaked(weights, published(work / "out"))) < 4  # Among so many numbers, one may match by chance.
    assert not (folder / PRIVATE).exists()
    assert status(folder / "repro.py") == 1


def test_weights_that_the_failure_needs_go_into_one_file_and_stay_private(work):
    weights = noise(6, 6)
    secret = weights[2, 3]
    folder = reduced_product(work, weights, f"x = x * (2 if (w == np.float32({secret})).any() else 1)")
    assert replay(Options(work / "again", ("onnx:mine.py:run",)), files=[folder / "case.json"], inputs=None, dims=())
    assert report([work / "out"], work / "stored", fail_on=None, verbose=False) == 1
    for out in (work / "out", work / "again", work / "stored"):
        assert not leaked(weights, published(out))
        assert PRIVATE in (only_finding(out) / "issue.md").read_text()
    assert secret in leaked(weights, (folder / PRIVATE).read_text())
    assert status(folder / "repro.py") == 1
    (folder / PRIVATE).unlink()
    assert status(folder / "repro.py") == 125


def test_given_inputs_are_private_and_so_is_a_message_that_quotes_them(work):
    inputs = noise(1, 2)
    fault = f"assert np.float32({inputs[0, 1]}) not in x, f'bad input {{x.tolist()}}'"
    (work / "mine.py").write_text(MULTIPLIES % fault)
    (work / "case.json").write_text(format_case(lone("MatMul", counting(1, 2), counting(2, 2))))
    np.savez(work / "inputs.npz", x0=inputs, x1=counting(2, 2))
    options = Options(work / "out", ("onnx:mine.py:run",))
    assert replay(options, files=[work / "case.json"], inputs=work / "inputs.npz", dims=()) == 1
    assert not leaked(inputs, published(work / "out"))
    assert "bad input" in published(work / "out")


def test_what_is_computed_or_copied_from_private_values_is_private():
    builder, values = Builder(), noise(4)
    negated = builder.node("Neg", builder.input(values))
    case = as_a_window(builder.case(builder.node("Mul", builder.node("Add", negated, negated), negated)))

    def fails(case):
        holds = any(np.isin(np.abs(array), np.abs(values)).any() for array in case.runs[0].values())
        return holds and any(node.op == "Add" for node in case.graph.nodes)

    steps = list(reductions(case, fails))
    assert [node.op for node in steps[-1].graph.nodes] == ["Add"]
    for step in steps:
        assert not leaked(
            values, json.dumps({n: a.tolist() for n, a in step.runs[0].items() if n not in step.graph.private})
        )
    assert len(steps[-1].graph.private) == 1


SCALES = np.abs(noise(3)) / 64


def per_channel():
    builder, quant = Builder(), Quant((0.5,), 0)
    x = builder.input(np.int8([[[[1, -7]]]]), quant=quant)
    w = builder.constant(
        np.int8([[101, -93], [87, 79], [-71, 67]]).reshape(3, 1, 1, 2), Quant(tuple(SCALES.tolist()), 0, 0)
    )
    attrs = {"strides": (1, 1), "pads": (0, 0, 0, 0), "dilations": (1, 1), "groups": 1, "layout": "NHWC"}
    return as_a_window(builder.case(builder.node("Conv", x, w, quant=quant, **attrs)))


def test_per_channel_scales_are_made_up_with_their_weights():
    first = next(reductions(per_channel(), lambda case: True))
    assert not leaked(SCALES, format_case(first))
    assert len(first.graph.types["c0"].quant.scales) == 3


@pytest.mark.parametrize("target", ["ort", "litert", "onert", "tflite-converter", "builtin-neon", "armnn-ref"])
def test_no_script_holds_private_values(runner_for, tmp_path, target):
    if target == "onert":
        pytest.importorskip("onert")
    builder, x, w = Builder(), noise(2, 3), noise(3)
    case = as_a_window(builder.case(builder.node("Mul", builder.input(x), builder.constant(w))))
    culprit = Culprit("a rewrite", ("y = Mul(x, w)",), (f"y = Scale(x, alpha={w[0]})",))
    folder = filed_in(tmp_path, runner_for(target), case, culprit=culprit)
    assert not leaked([*x.flat, *w, *(x * w).flat], published(tmp_path))
    assert status(folder / "repro.py") == 0
    (folder / PRIVATE).unlink()
    assert status(folder / "repro.py") == 125


def test_no_script_holds_private_scales(runner_for, tmp_path):
    folder = filed_in(tmp_path, runner_for("armnn-ref"), per_channel())
    assert not leaked(SCALES, published(tmp_path))
    assert "101" not in (folder / "issue.md").read_text()
    assert status(folder / "repro.py") == 0


def test_no_script_holds_a_private_value_that_a_descriptor_takes(runner_for, tmp_path):
    builder = Builder()
    parameters = [builder.constant(np.float32([value, value])) for value in SCALES[:2]]
    result = builder.node("InstanceNormalization", builder.input(counting(1, 2, 2, 2)), *parameters)
    folder = filed_in(tmp_path, runner_for("armnn-ref"), builder.case(result, private=parameters))
    assert "m_Gamma" in (folder / "repro.cpp").read_text()
    assert not leaked(SCALES, published(tmp_path))


@pytest.mark.parametrize("place", ["my work/plug ins", "beside"])
def test_no_absolute_path_is_published_and_the_script_finds_its_plug_in(work, tmp_path, place, capfd):
    plugin = tmp_path / place / "my_runtime.py"
    plugin.parent.mkdir()
    plugin.write_text(
        "import os\ndef run(model, inputs):\n    raise ValueError(f'{__file__} in {os.getcwd()} fails')\n"
    )
    (work / "case.json").write_text(format_case(lone("Neg", counting(2))))
    (work / "known.toml").write_text("format = 1\n")
    target = f"onnx:{plugin}:run,python={sys.executable}"
    options = Options(work / "out", (target,), baseline=work / "known.toml")
    assert replay(options, files=[work / "case.json"], inputs=None, dims=()) == 1
    assert target in capfd.readouterr().out
    text, folder = published(work / "out"), only_finding(work / "out")
    assert [part for part in (tmp_path.name, sys.prefix) if part in text] == []
    assert "my_runtime.py in . fails" in text
    alone = shutil.copy(folder / "repro.py", tmp_path)
    assert [status(folder / "repro.py"), status(alone, cwd=work)] == [1, 1]
    moved = plugin.rename(tmp_path / "moved.py")
    assert [status(alone), status(alone, NNCONFORM_PLUGIN=str(moved))] == [125, 1]


def test_a_plug_in_far_from_the_run_is_found_from_the_run_directory(runner_for, tmp_path, monkeypatch):
    monkeypatch.chdir("/")
    (tmp_path / "far").mkdir()
    (tmp_path / "far/mine.py").write_text("def run(model, inputs):\n    raise ValueError\n")
    folder = filed_in(tmp_path / "out", runner_for(f"onnx:{tmp_path}/far/mine.py:run"), lone("Neg", counting(2)))
    assert tmp_path.name not in published(tmp_path / "out")
    assert status(folder / "repro.py") == 1


def test_a_delegate_is_found_without_its_path(runner_for, work, capfd):
    runner, case = runner_for("litert"), lone("Neg", counting(2))
    (work / "libmine.so").touch()
    runner.target = replace(runner.target, text=f"litert,delegate={work}/libmine.so")
    runner.target = replace(runner.target, options={"delegate": f"{work}/libmine.so"})
    folder = filed_in(work / "out", runner, case)
    assert work.parent.name not in published(work / "out")
    assert status(folder / "repro.py") == 125
    assert f"Using {work}/libmine.so" in capfd.readouterr().out


def test_arm_nn_runs_where_the_worker_ran_without_naming_its_paths(runner_for, tmp_path):
    runner = runner_for(f"armnn-ref,via=env NNCONFORM_CACHE={tmp_path}/far")
    folder = filed_in(tmp_path / "out", runner, defect("armnn-unsorted-axes"))
    text = published(tmp_path / "out")
    assert [part for part in (tmp_path, cache_root(), sys.prefix) if str(part) in text] == []
    assert status(folder / "repro.py") == 0
    assert list(tmp_path.glob("far/*/repro"))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ('File "/Users/secret name/lib/ops.py", line 3', 'File ".../ops.py", line 3'),
        ("[E]/opt/secret/kernel.cc:12 failed", "[E].../kernel.cc:12 failed"),
        ("c++ -I/srv/secret/include -L/srv/secret/lib", "c++ -I.../include -L.../lib"),
        ("file:///srv/secret/a.so and /srv/secret/b/a.so.", "file://.../a.so and ...2/a.so."),
        ("see https://example.org/a/b?in=/c/d, or y0/1 and/or 1 / 2", None),
    ],
)
def test_a_path_in_foreign_text_keeps_only_its_name(text, shown):
    pages = page_files(replace(plain(), errors=[text]))
    assert not [name for name, page in pages.items() if b"secret" in page]
    assert (shown or text) in html.unescape(pages["report.html"].decode())


def test_the_name_of_a_node_is_no_path():
    run = plain()
    run.remarks = [Remark("", "/srv/secret/model.onnx: it comes from Erf '/encoder/layer.0/Erf'")]
    assert ".../model.onnx: it comes from Erf '/encoder/layer.0/Erf'" in page_files(run)["summary.md"].decode()
