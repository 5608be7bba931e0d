"""Plug-ins that are slow to start or cannot run anything, and what a worker remembers."""

import subprocess
import sys
import time

import pytest
from cases import counting, lone

from nnconform.backends import worker
from nnconform.backends.target import Unavailable
from nnconform.conformance import readiness
from nnconform.generators.suite.groups import regression_path

TIMEOUT = 0.6
NEG, ABORTS, HANGS = (lone(op, counting(3, 11)) for op in ("Neg", "Tanh", "Sin"))
INVALID = lone("Add", counting(2), counting(3))
SLOW = """
import os, pathlib, threading, time
from concurrent.futures import ThreadPoolExecutor
FORK_SAFE = {forks}
pools = []
def run(model, inputs):
    if {declines}:
        raise NotImplementedError
    if not pools:
        with open(pathlib.Path(__file__).with_name("loads"), "a") as loads:
            loads.write("x")
        time.sleep(1)
        pools.append(ThreadPoolExecutor(1))
    if b"Tanh" in model:
        os.abort()
    if b"Sin" in model:
        time.sleep(600)
    return [pools[0].submit(lambda: -inputs["x0"]).result() if {threads} else -inputs["x0"]]
"""


@pytest.fixture
def plugin(tmp_path):
    def write(source):
        (tmp_path / "mine.py").write_text(source)
        return f"onnx:{tmp_path}/mine.py:run"

    return write


@pytest.fixture
def slow(plugin, runner_for):
    def start(forks=False, declines=False, threads=False):
        return runner_for(plugin(SLOW.format(forks=forks, declines=declines, threads=threads)), TIMEOUT)

    return start


def body(*lines):
    return "def run(model, inputs):\n" + "".join(f"    {line}\n" for line in lines)


def outcomes(runner, *cases, **how):
    return [verdict.kind or verdict.status for verdict in (runner.examine(case, **how) for case in cases)]


@pytest.mark.parametrize(
    "traits",
    [
        {},
        {"forks": True, "threads": True},
        {"declines": "b'Neg' not in model and b'Tanh' not in model and b'Sin' not in model"},
        {"declines": "'x0' not in inputs or inputs['x0'].shape != (3, 11)"},
    ],
    ids=["plain", "threads in a forked child", "few ops", "one shape"],
)
def test_warming_up_is_never_a_hang(slow, traits):
    runner = slow(**traits)
    assert outcomes(runner, NEG, ABORTS, NEG, HANGS, NEG) == ["passed", "crash", "passed", "hang", "passed"]
    assert outcomes(runner, NEG, fresh=True) == ["passed"]
    assert list(runner.worker.history) == [NEG]


def test_a_fork_saves_warming_up_again(slow, tmp_path):
    runner = slow(forks=True)
    assert outcomes(runner, NEG) == ["passed"]
    loads = (tmp_path / "loads").read_text()
    assert outcomes(runner, ABORTS, NEG, HANGS, NEG, fresh=True) == ["crash", "passed", "hang", "passed"]
    assert (tmp_path / "loads").read_text() == loads


def test_a_hang_costs_a_forking_worker_no_restart(plugin, runner_for):
    source = "FORK_SAFE = True\n" + body("while b'Sin' in model: pass", "return [-inputs['x0']]")
    runner = runner_for(plugin(source), TIMEOUT)
    process = runner.worker.start()
    assert outcomes(runner, NEG, HANGS, NEG) == ["passed", "hang", "passed"]
    assert runner.worker.start() is process


@pytest.mark.parametrize("declines", ["False", "'x0' not in inputs or inputs['x0'].shape != (3, 11)"])
def test_a_target_that_always_hangs_is_waited_for_once(plugin, runner_for, monkeypatch, declines):
    for module in (worker, readiness):
        monkeypatch.setattr(module, "WARM_UP_SECONDS", 4)
    runner = runner_for(plugin(body(f"if {declines}: raise NotImplementedError", "while True: pass")), 0.1)
    assert outcomes(runner, NEG) == ["hang"]
    began = time.monotonic()
    assert outcomes(runner, NEG) == ["hang"]
    assert time.monotonic() - began < 4


def test_a_quick_plug_in_s_first_call_is_a_case(plugin, runner_for):
    source = body("run.calls = getattr(run, 'calls', 0) + 1", "return [-inputs['x0'] + (run.calls == 1)]")
    assert outcomes(runner_for(plugin(source)), NEG, NEG) == ["wrong-value", "passed"]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["import no_such_runtime"], "no_such_runtime"),
        (["if b'Neg' in model: import no_such_runtime", "return []"], "no_such_runtime"),
        (["import broken_runtime"], "ZeroDivisionError"),
        (["import ctypes", "ctypes.CDLL('libnothing.so')"], "libnothing"),
        (["import ctypes", "ctypes.CDLL(__file__.replace('mine', 'broken_runtime'))"], "broken_runtime"),
        (["raise RuntimeError('libgpu.so.1: cannot open shared object file')"], "libgpu"),
        (["try: import no_such_runtime", "except ImportError as e: raise ValueError('oh') from e"], "no_such_runtime"),
    ],
)
def test_a_runtime_that_does_not_load_is_unavailable(plugin, runner_for, tmp_path, lines, cause):
    (tmp_path / "broken_runtime.py").write_text("1 / 0\n")
    with pytest.raises(Unavailable, match=cause):
        runner_for(plugin(body(*lines))).examine(NEG)


@pytest.mark.parametrize(
    "source",
    [
        body("return runtime.run(model)"),
        "def run(model): pass",
        body("raise ValueError(hash(model))"),
        body("if b'Add' not in model: raise NotImplementedError", "return runtime.run(model)"),
    ],
)
def test_a_target_that_refuses_everything_does_not_pass_an_invalid_graph(plugin, runner_for, source):
    valid = lone("Add", counting(2), counting(2))
    assert outcomes(runner_for(plugin(source)), INVALID, valid) == ["undecided", "rejected-valid"]


def test_a_refusal_counts_once_the_target_has_run_something(plugin, runner_for):
    source = body("if inputs['x0'].shape != (3, 11): raise ValueError('no')", "return [-inputs['x0']]")
    assert outcomes(runner_for(plugin(source)), INVALID, NEG, INVALID) == ["undecided", "passed", "passed"]


def test_a_missing_optional_module_does_not_excuse_a_refusal(plugin, runner_for):
    source = body("try: import no_such_runtime", "except ImportError: raise ValueError('no')")
    assert outcomes(runner_for(plugin(source)), NEG) == ["rejected-valid"]


@pytest.mark.parametrize(("line", "cause"), [("import no_such_runtime", "no_such_runtime"), ("oops", "NameError")])
def test_a_replay_on_a_broken_plug_in_exits_3(plugin, tmp_path, line, cause):
    arguments = ["replay", regression_path("armnn-incompatible-shapes"), "--target", plugin(body(line))]
    done = subprocess.run([sys.executable, "-m", "nnconform", *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 3
    assert cause in done.stdout + done.stderr


@pytest.mark.parametrize("forks", [False, True])
def test_a_reply_has_the_cases_that_its_process_ran_before(plugin, runner_for, forks):
    source = f"import os\nFORK_SAFE = {forks}\n" + body("return os.abort() if b'Tanh' in model else []")
    runner = runner_for(plugin(source)).worker
    afters = [runner.run(case, 10).after for case in (NEG, HANGS, ABORTS, NEG)]
    assert afters == [(), (NEG,), (NEG, HANGS), ()]
    runner.refresh()
    assert not runner.history
    for case in [HANGS, *[NEG] * 500]:
        runner.run(case, 10)
    assert list(runner.history) == [NEG] * 500


def test_a_case_that_ran_apart_is_not_in_the_history(runner_for):
    runner = runner_for("armnn-ref").worker
    runner.run(NEG, 10)
    assert runner.run(INVALID, 10, apart=True).after == (NEG,)
    assert list(runner.history) == [NEG]
