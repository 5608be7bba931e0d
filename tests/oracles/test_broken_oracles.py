"""An oracle that breaks takes only its case with it, and a fault of our own is never blamed on an oracle."""

import json
import subprocess
import sys

import pytest
from cases import counting, in_numpy, lone

from nnconform import load_case
from nnconform.oracles import panel

TARGET = in_numpy("float64_inside")
ON_TANH = """
import os, sys, time
if any(word.startswith("nnconform.") for word in sys.orig_argv):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    real = onnxruntime.InferenceSession
    onnxruntime.InferenceSession = lambda model, *more, **keys: {} if b"Tanh" in model else real(model, *more, **keys)
"""
BROKEN_ROW = "from nnconform.graph.formats.{}.writer import ROWS\nROWS['Tanh'] = lambda *_: [][0]\n"


@pytest.fixture
def start_up_code(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    panel.SERVICE.close()
    yield (tmp_path / "sitecustomize.py").write_text
    panel.SERVICE.close()


def fuzz(folder):
    command = ["fuzz", "--target", TARGET, "--ops", "Tanh,Neg,Add", "--nodes", "1", "--cases", "12", "--seed", "1"]
    done = subprocess.run([sys.executable, "-m", "nnconform", *command], cwd=folder, capture_output=True, timeout=200)
    return done.returncode, json.loads((folder / "nnconform-out/summary.json").read_text())


def test_a_case_that_crashes_an_oracle_is_undecided_and_saved(start_up_code, tmp_path):
    start_up_code(ON_TANH.format("os.abort()"))
    status, summary = fuzz(tmp_path)
    saved = [load_case(path) for path in tmp_path.glob("nnconform-out/oracle-failures/*/case.json")]
    assert (status, summary["cases"], {case.graph.nodes[0].op for case in saved}) == (0, 12, {"Tanh"})
    assert summary["targets"][TARGET]["reasons"] == [
        {"status": "undecided", "reason": "the oracle ONNX Runtime crashes", "count": len(saved)}
    ]


def test_a_case_that_hangs_an_oracle_is_undecided_and_the_run_goes_on(start_up_code, run_on, monkeypatch):
    start_up_code(ON_TANH.format("time.sleep(600)"))
    monkeypatch.setattr(panel, "PATIENCE_SECONDS", 2)
    run = run_on([lone("Tanh", counting(2)), lone("Neg", counting(2))], TARGET)
    assert run.tallies[TARGET].listed_reasons() == [("undecided", "the oracle ONNX Runtime hangs", 1)]
    assert (run.counts(TARGET)["passed"], len(run.oracle_failures)) == (1, 1)


@pytest.mark.parametrize("exporter", ["onnx", "tensorflow"])
def test_an_error_in_an_exporter_is_our_own(start_up_code, tmp_path, exporter):
    start_up_code(BROKEN_ROW.format(exporter))
    status, summary = fuzz(tmp_path)
    assert (status, summary["disputes"]) == (3, {})
    assert "IndexError" in summary["could_not_test"][0]
