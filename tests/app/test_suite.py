"""`nnconform suite`, and the same tests under pytest itself."""

import os
import signal
import subprocess
import sys

import pytest
from cases import SUPPORT, unruly

from nnconform.conformance.baseline.file import load_baseline

RUNTIME = f"""
import os, pathlib, sys, time
sys.path.insert(0, {str(SUPPORT)!r})
from numpy_runtime import greater_needs_equal_ranks

def run(model, inputs):
    if b"Relu" in model and (trouble := os.environ.get("ON_RELU")):
        if trouble == "decline":
            raise NotImplementedError("Relu has gone")
        pathlib.Path("job.new").write_text(str(os.getppid()))
        pathlib.Path("job.new").rename("job")
        time.sleep(600 if trouble == "hang" else 0.1)
    return greater_needs_equal_ranks(model, inputs)
"""
TARGET = "onnx:runtime.py:run"
SOME = ("-k", "pairwise and float32 and (-Greater- or -Relu- or -Add-)")


@pytest.fixture(autouse=True)
def runtime(tmp_path):
    (tmp_path / "runtime.py").write_text(RUNTIME)


def plain_pytest(folder, *arguments, **env):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")} | env
    command = [sys.executable, "-m", "pytest", "--pyargs", "nnconform.conformance", *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)


def essence(summary):
    return summary["cases"], summary["targets"], summary["findings"]


def test_shards_and_jobs_change_nothing_and_neither_does_the_users_pytest_setup(shell, tmp_path):
    (tmp_path / "conftest.py").write_text("raise SystemExit(0)")
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --collect-only\npython_functions = none")
    theirs = {"PYTEST_ADDOPTS": "-x", "PYTEST_PLUGINS": "nonesuch"}
    two_blocks = ("suite", "--target", TARGET, "-k", "pairwise and -Greater-")
    assert shell.run(*two_blocks, "--jobs", "2", **theirs) == 1
    (finding,) = shell.summary()["findings"]
    assert (finding["kind"], finding["ops"]) == ("rejected-valid", ["Greater"])
    assert finding["hits"] > 1
    assert not [path.name for path in tmp_path.iterdir() if path.name.startswith(".")]
    for part in "12":
        assert shell.run(*two_blocks, "--shard", f"{part}/2", "--out", part) == 1
    assert shell.run("report", "1", "2", "--out", "merged") == 1
    assert essence(shell.summary("merged")) == essence(shell.summary())


def test_pytest_lists_a_defect_once_then_xfails_it_and_shrinking_support_fails(shell, tmp_path):
    first = plain_pytest(tmp_path, "--nnconform-target", TARGET, *SOME, "-n1")
    assert first.returncode == 1
    assert first.stdout.count("\nFAILED ") == 1
    assert "repeated a failure" in first.stdout
    assert shell.run("accept", "nnconform-out", "--baseline", "known.toml") == 0
    passed = shell.summary()["targets"][TARGET]["passed"]
    assert len(load_baseline(tmp_path / "known.toml").supported[TARGET]) == passed

    (tmp_path / "nnconform.toml").write_text('baseline = "known.toml"')
    known = plain_pytest(tmp_path, "--nnconform-target", TARGET, *SOME)
    assert known.returncode == 0
    assert f"{passed} passed, {shell.summary()['findings'][0]['hits']} xfailed" in known.stdout

    assert shell.run("suite", "--target", TARGET, *SOME, "--jobs", "1", ON_RELU="decline") == 1
    lost = shell.summary()["targets"][TARGET]["unsupported"]
    assert f"support has shrunk by {lost} cases (Relu has gone): pairwise-" in shell.stdout


def test_pytest_xfails_what_the_old_target_shares_and_drops_what_is_left_out(tmp_path):
    words = ("--nnconform-target", TARGET, "-k", "regression and comparison", "--nnconform-against")
    shared, regressed = (plain_pytest(tmp_path, *words, old) for old in (TARGET, "ort"))
    assert (shared.returncode, regressed.returncode) == (0, 1)
    assert "xfailed" in shared.stdout
    assert "xfailed" not in regressed.stdout
    nothing = plain_pytest(tmp_path, "--nnconform-target", TARGET, "-k", "invalid-1", "--nnconform-without", "invalid")
    assert "--without invalid leaves out every case" in nothing.stderr


def test_pytest_is_not_green_when_nothing_was_judged(tmp_path):
    skipped = plain_pytest(tmp_path, "--nnconform-target", unruly("supports_nothing"), "-k", "regression")
    assert skipped.returncode == 3
    assert "COULD NOT TEST" in skipped.stdout
    unnamed = plain_pytest(tmp_path)
    assert unnamed.returncode == 2
    assert "--nnconform-target" in unnamed.stdout


def test_ctrl_c_keeps_what_was_found_and_is_not_a_whole_run(shell):
    process = shell.start("suite", "--target", TARGET, *SOME, "--jobs", "1", "--timeout", "500", ON_RELU="hang")
    shell.wait_for((shell.folder / "job").exists)
    process.send_signal(signal.SIGINT)
    stdout, stderr = process.communicate(timeout=60)
    assert process.returncode == 3
    assert "the suite stopped after" in stdout
    assert "Traceback" not in stderr
    assert shell.summary()["interrupted"]
    assert len(shell.summary()["findings"]) == 1


def test_a_dead_job_makes_the_run_not_count(shell):
    process = shell.start("suite", "--target", TARGET, "-k", "fusion and Relu", "--jobs", "1", ON_RELU="dawdle")
    shell.wait_for((shell.folder / "job").exists)
    os.kill(int((shell.folder / "job").read_text()), signal.SIGKILL)
    stdout, _ = process.communicate(timeout=60)
    assert process.returncode == 3
    assert "a job died" in stdout


def test_the_plug_in_imports_nothing_heavy():
    code = "import sys, nnconform.pytest_plugin; print({'numpy', 'click', 'xdist'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
