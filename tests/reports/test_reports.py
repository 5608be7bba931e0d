import io
import json
from pathlib import Path

import numpy as np
from cases import ROOT, counting, f32, in_numpy, lone, unruly

from nnconform.conformance.campaign.plan import Request
from nnconform.reports.files import run_files
from nnconform.reports.terminal import report

NAN_CASE = lone("Max", f32([[3, np.nan], [1, 2]]), f32([5, 6]))


def lines(run):
    return [line.plain for line in report(run, Path("out"))]


def test_a_finding_can_be_acted_on_as_printed(run_on):
    target = in_numpy("max_loses_nan")
    run = run_on([NAN_CASE], target, "ort")
    assert [" ".join(line.replace(target, "T").split()) for line in lines(run)[1:15]] == [
        "low wrong-value T Max on floats with NaN gives wrong values 1 hit",
        "",
        "x0: float32[1] = [nan]",
        "x1: float32[1] = [1]",
        "y0 = Max(x0, x1)",
        "",
        "TensorFlow, ONNX Runtime [nan] exact",
        "T [1]",
        "",
        "needs NaN, floats passes on ort",
        "rule nnconform's: NaN must propagate, as it does in the oracles. Not every runtime promises that",
        f"culprit {run.reported()[0].finding.culprit.text}",
        f"replay nnconform replay out/findings/{run.reported()[0].id}/case.json --target T",
        "",
    ]


def test_text_from_a_target_stays_text(run_on):
    printed = lines(run_on([lone("Tanh", counting(1))], unruly("shouts")))
    assert any(r"RuntimeError: \x1b[2J[bold red]<b> No findings" in line for line in printed)
    assert "No findings" not in printed


def test_reasons_and_loosened_rules_are_shown(run_on):
    run = run_on([lone("Xor", np.True_, np.True_)] * 2, "armnn-neon")
    summary = json.loads(run_files(run)["summary.json"])["targets"]["armnn-neon"]
    assert summary["reasons"] == [{"status": "unsupported", "reason": "there is no layer for Xor", "count": 2}]
    assert "Tanh" in [slack["op"] for slack in summary["loosened"]]
    assert any(line.startswith("loosened  Tanh") for line in lines(run))


def outline(value):
    """The keys and types of a document, as paths."""
    if isinstance(value, dict):
        return {f"{key}.{path}" for key, child in value.items() for path in outline(child)}
    return {path for child in value for path in outline(child)} if isinstance(value, list) else {type(value).__name__}


def test_the_summary_keeps_every_field_of_format_1(run_on):
    run = run_on([NAN_CASE], target := in_numpy("max_loses_nan"))
    run.requests = [Request("fuzz", seed=1)]
    files = run_files(run)
    summary = json.loads(files["summary.json"].replace(target.encode(), b"T"))
    assert outline(summary) >= outline(json.loads((ROOT / "tests/samples/summary-format-1.json").read_text()))
    assert "a plug-in has nothing to switch off" in summary["findings"][0]["culprit"]["text"]
    inputs = np.load(io.BytesIO(files[summary["findings"][0]["case"].replace("case.json", "inputs.npz")]))
    assert np.isnan(inputs["x0"]).all()
