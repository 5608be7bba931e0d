"""`opencv` and `opencv-opencl`: what is unsupported, the proof that a kernel ran, the switches and the scripts."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cases import ROOT, counting, f32, lone
from filed import filed, status_of

from nnconform.backends.registry import parse
from nnconform.backends.target import Unavailable
from nnconform.conformance.readiness import prepare
from nnconform.conformance.triage.culprit import find_culprit
from nnconform.graph.builder import Builder

TRANSPOSE = lone("Transpose", counting(2, 3, 4), perm=(2, 0, 1))


def test_only_what_opencv_says_it_lacks_is_unsupported(runner_for):
    runner = runner_for("opencv")
    for case in (TRANSPOSE, lone("Neg", f32(2)), lone("Add", *[counting(3, dtype="int64")] * 2)):
        assert runner.examine(case).status == "passed"
    lacking = runner.examine(lone("Softmax", counting(2, 3, dtype="float64"), axis=1))
    assert (lacking.status, "CV_32F" in lacking.message) == ("unsupported", True)
    # This one fails an assertion about an index, which says nothing of support.
    refused = runner.examine(lone("MatMul", counting(2, dtype="float64"), counting(2, 2, dtype="float64")))
    assert refused.kind == "rejected-valid"
    assert "/" not in refused.message


def test_a_short_campaign_finds_a_real_defect_that_its_script_confirms(tmp_path):
    """OpenCV 5.1 adds quantized operands that it should subtract."""
    flags = "--target opencv --ops Sub --dtypes qint8 --nodes 1 --size small --without empty,invalid --cases 5 --seed 1"
    fuzz = [sys.executable, "-m", "nnconform", "fuzz", *flags.split(), "--jobs", "1", "--out", tmp_path]
    assert subprocess.run(fuzz).returncode == 1
    confirm = [sys.executable, ROOT / "benchmarks/targets/confirm.py", tmp_path]
    assert "shows opencv wrong-value" in subprocess.check_output(confirm, text=True)
    for script in tmp_path.glob("findings/*/repro.py"):
        script.write_text("")
    assert subprocess.run(confirm).returncode == 1


def test_a_script_shows_an_output_that_is_none(runner_for, tmp_path):
    runner, builder = runner_for("opencv"), Builder()
    gate = builder.node("Sigmoid", x := builder.input(counting(2)))
    files = filed(runner, builder.case(gate, builder.node("Mul", x, gate)))
    assert status_of(files, tmp_path, runner.target.launch.command[0]) == 1


def test_a_case_passes_on_opencl_only_if_a_kernel_was_launched(runner_for, tmp_path):
    runner = runner_for("opencv-opencl")
    verdict = runner.examine(TRANSPOSE, first=True)
    assert verdict.status == "passed"
    # OpenCV has no OpenCL kernel for Add, and says nothing when it runs one on the CPU.
    on_cpu = lone("Add", counting(2, 3), counting(2, 3))
    idle = runner.examine(on_cpu, first=True)
    assert (idle.status, idle.message) == ("unsupported", "OpenCV launched no OpenCL kernel")
    assert runner.examine(on_cpu, settings={"opencl": "off"}).status == "passed"
    assert "only float32 of rank 2 or more" in runner.examine(lone("Neg", counting(3))).message

    # A case that passes everywhere stands in for one that fails only on OpenCL.
    culprit = find_culprit(runner, TRANSPOSE, replace(verdict, status="failed", kind="wrong-value"))
    assert culprit.text.startswith("its code for OpenCL: it passes on the CPU")

    files, launch = filed(runner, TRANSPOSE), runner.target.launch
    driver = {**os.environ, **json.loads(launch.facts["environment"])}
    assert status_of(files, tmp_path, launch.command[0], driver) == 0
    assert status_of(files, tmp_path, launch.command[0], {**driver, "OPENCV_OPENCL_DEVICE": "::abacus"}) == 125


def test_a_finding_on_opencl_keeps_no_node_that_only_launches_a_kernel(run_on):
    """Softplus overflows on the CPU, whatever comes before it."""
    builder = Builder()
    moved = builder.node("Transpose", builder.input(f32([[100, 1], [2, 3]])), perm=(1, 0))
    behind = builder.case(builder.node("Softplus", moved))
    run = run_on([behind, lone("Softplus", f32([[100]])), lone("Softplus", f32([[1]]))], "opencv-opencl")
    (found,) = run.reported()
    assert ([node.op for node in found.finding.case.graph.nodes], found.hits) == (["Softplus"], 2)
    assert run.counts("opencv-opencl")["unsupported"] == 1


@pytest.mark.parametrize("target", ["opencv", "opencv-opencl"])
@pytest.mark.parametrize("op", ["Tanh", "Erf", "Gelu", "Mish"])
def test_the_error_of_its_vector_code_passes(runner_for, target, op):
    values = np.concatenate([np.linspace(-6, 6, 2000), np.geomspace(1e-6, 1, 2000)]).astype(np.float32)
    assert not runner_for(target).examine(lone(op, values.reshape(1, 2, -1))).kind


def test_pocl_gets_no_kernel_that_is_written_for_the_subgroups_of_intel(runner_for):
    """Such a kernel gives 0 for this on PoCL."""
    assert runner_for("opencv-opencl").examine(lone("Softmax", f32([[1]]), axis=0)).status == "passed"


def test_device_chooses_among_the_machines_own(runner_for, monkeypatch):
    on_pocl = runner_for("opencv-opencl").target.launch.env
    # PoCL stands in for the machine's own driver.
    monkeypatch.setenv("OCL_ICD_VENDORS", on_pocl["OCL_ICD_VENDORS"])
    monkeypatch.setenv("LD_LIBRARY_PATH", str(Path(on_pocl["OCL_ICD_VENDORS"]).parent))
    assert " on cpu" in prepare(parse("opencv-opencl,device=:CPU:0"), print).version
    with pytest.raises(Unavailable, match="no OpenCL device that matches '::abacus'"):
        prepare(parse("opencv-opencl,device=abacus"), print)


def test_the_margin_that_its_resize_keeps_on_purpose_passes(runner_for):
    case = lone("Resize", f32([[[[1]], [[0]]]]), sizes=(3, 1), mode="linear", coordinates="asymmetric", layout="NHWC")
    assert runner_for("opencv").examine(case).status == "passed"


def test_a_finding_says_that_it_needs_a_negative_index(run_on):
    (found,) = run_on([lone("GatherND", f32([[1, 2], [3, 4]]), np.array([[0, -1], [1, -1]]))], "opencv").reported()
    assert "a negative index" in found.finding.fingerprint.pattern.needs
