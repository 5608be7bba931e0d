"""Each long campaign in benchmarks/, cut short. A script exits 0 only if what it checks holds."""

import re
import subprocess
import sys

import pytest
from cases import ROOT

KERNEL_FAULTS = "--fault int32-through-float --fault nan-lost --fault reduce-starts-at-zero"


def benchmark(command, folder):
    script, *arguments = command.split()
    done = subprocess.run(
        [sys.executable, ROOT / "benchmarks" / script, *arguments], capture_output=True, text=True, cwd=folder
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("faults.py --seeds 1 --backend builtin-neon --size small", "fc-bias-shape"),
        (
            "faults.py --seeds 1 --backend builtin-neon --size real --limit 50 --fault partial-tile-dropped",
            "DepthwiseConv with a width of at least 33",
        ),
        (
            "false_alarms.py --cases 750 --size small --target builtin-neon --target builtin-opencl --unconstrained",
            "750 cases, 0 failed",
        ),
        # The two backends share every fault but those in their kernels.
        (f"faults.py --seeds 1 --limit 1000 --size small --backend builtin-opencl {KERNEL_FAULTS}", "nan-lost"),
        (
            "gate.py --target builtin-neon,fault=rank-padded-on-right --size small --cases 50 --seeds 1",
            "known, 0 alarms",
        ),
        ("steering.py --target ort --cpu-seconds 1 --seeds 1 --size small --ops Neg,Identity", "seed 1, unsteered"),
        (
            "hiding.py --cases 250 --fault reduce-chain-unsorted --fault reduce-starts-at-zero",
            "pairs: 2 shown, 0 hidden",
        ),
    ],
)
def test_short_form(command, shown, tmp_path):
    assert shown in benchmark(command, tmp_path)


def test_kernels_of_arm_nn_are_reached(runner_for, tmp_path):
    runner_for("armnn-neon")
    flags = "--size real --ops MaxPool --dtypes float32 --cases 20"
    assert "2 of 133 kernels" in benchmark(f"steering.py --target armnn-neon --kernels 2 {flags}", tmp_path)


def test_the_time_of_a_run_is_told_by_how_its_cases_end(runner_for, tmp_path):
    runner_for("armnn-ref")
    shown = benchmark("waste.py --target armnn-ref --size small --seeds 1 --warm-up 1 --cases 200 --least 0", tmp_path)
    shares = dict(re.findall(r"^  (\D+?) +\d+% of the cases +(\d+)% of the time", shown, re.M))
    assert {"passed", "a known defect", "unsupported"} <= set(shares)
    assert sum(map(int, shares.values())) == pytest.approx(100, abs=3)


def test_arm_nn_defects_are_found_unaided(runner_for, tmp_path):
    runner_for("armnn-ref")
    frequent = ("comparison-ranks", "logical-ranks", "incompatible-shapes", "scalar-operand")
    defects = " ".join(f"--defect armnn-{name}" for name in frequent)
    assert "MISSED" not in benchmark(f"known_defects.py --target armnn-ref --size small --seeds 1 {defects}", tmp_path)


def test_a_baseline_of_arm_nn_keeps_another_seed_green(runner_for, tmp_path):
    runner_for("armnn-ref")
    shown = benchmark("gate.py --target armnn-ref --ops And,Or --baseline-cases 250 --cases 100 --seeds 2", tmp_path)
    assert "known, 0 alarms" in shown
    assert ": 0 known" not in shown
