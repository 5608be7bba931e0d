"""The worker's parent and child: crashes, resets, and leaving nothing behind."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

import numpy as np
import pytest

from nnconform.backends.target import Unavailable
from nnconform.backends.worker import Worker
from nnconform.graph.builder import Builder


def addition(left, right):
    build = Builder()
    return build.case(build.node("Add", *(build.input(np.ones(size, "float32")) for size in (left, right))))


FINE, ABORTS = addition(2, 2), addition(3, 2)


def running(mark):
    """The live processes with `mark` in their command line, each with its parent."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if mark.encode() in (process / "cmdline").read_bytes():
                found[int(process.name)] = int((process / "stat").read_text().rpartition(")")[2].split()[1])
    return found


def soon(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def parent_and_child(mark):
    assert soon(lambda: len(running(mark)) == 2)
    processes = running(mark)
    return next((parent, child) for child, parent in processes.items() if parent in processes)


@pytest.fixture
def mark():
    return f"mark={uuid4().hex}"


@pytest.fixture(params=["armnn-ref", "armnn-neon"])
def marked(launch, request, mark):
    plain = launch(request.param)
    return replace(plain, command=(*plain.command, mark))


def test_a_crash_or_a_reset_replaces_only_the_child(marked, mark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Worker(marked) as worker:
        worker.start()
        assert worker.version == "23.08"
        seen = [parent_and_child(mark)]
        crash = worker.run(ABORTS, 60)
        assert crash.status == "crashed"
        assert crash.message.startswith("SIGABRT")
        assert "Dimensions should either match" in crash.message
        assert worker.run(FINE, 60).runs[0][0].tolist() == [2, 2]
        seen.append(parent_and_child(mark))
        worker.refresh()
        assert worker.run(FINE, 60).runs[0][0].tolist() == [2, 2]
        seen.append(parent_and_child(mark))
        assert worker.run(ABORTS, 60) == crash
    assert [len(set(ids)) for ids in zip(*seen, strict=True)] == [1, 3]
    assert not running(mark)
    assert not list(tmp_path.iterdir())  # No core dump.


def test_a_case_that_is_run_apart_replaces_nothing(marked, mark):
    with Worker(marked) as worker:
        crash = worker.run(ABORTS, 60)
        before = parent_and_child(mark)
        assert worker.runs_apart
        assert worker.run(ABORTS, 60, apart=True) == crash
        assert worker.run(FINE, 60, apart=True).runs[0][0].tolist() == [2, 2]
        assert parent_and_child(mark) == before
    assert not running(mark)


def test_replies_stay_in_step_when_the_child_dies_between_cases(marked, mark):
    with Worker(marked) as worker:
        worker.start()
        os.kill(parent_and_child(mark)[1], signal.SIGKILL)
        assert worker.run(FINE, 60).message == "SIGKILL"
        assert worker.run(addition(3, 3), 60).runs[0][0].shape == (3,)


def test_a_stuck_worker_dies_with_its_client(marked, mark):
    client = "import os, subprocess, sys; subprocess.run(sys.stdin.read().split('\\0'), stdin=os.pipe()[0])"
    with subprocess.Popen([sys.executable, "-c", client], stdin=subprocess.PIPE, text=True) as process:
        try:
            process.stdin.write("\0".join(marked.command))
            process.stdin.close()
            for stuck in parent_and_child(mark):
                os.kill(stuck, signal.SIGSTOP)  # So neither can notice that its pipe has closed.
        finally:
            process.kill()
    assert soon(lambda: not running(mark))


def test_an_unknown_cpu_is_unavailable(launch):
    with pytest.raises(Unavailable, match="unable to find CPU model"):
        Worker(launch("armnn-neon", cpu="abacus")).start()


def test_gpu_acc_without_a_device_is_unavailable(launch, tmp_path):
    working = launch("armnn-opencl")
    with pytest.raises(Unavailable):
        Worker(replace(working, env={**working.env, "OCL_ICD_VENDORS": str(tmp_path)})).start()
