"""The speed benchmarks, cut short. They must run and print their figures, whatever those are."""

import re
import subprocess
import sys

import pytest
from cases import ROOT

FIGURE = r" +\d[\d.]*"


def benchmark(script, *arguments):
    return subprocess.run([sys.executable, ROOT / "benchmarks" / script, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        (
            "throughput.py --rounds 1 --cases 50 --sample 50",
            rf"nnconform{FIGURE} cases.*the floor{FIGURE}.*% are distinct",
        ),
        ("stages.py --target ort --warm-up 10 --cases 50", rf"the oracles +(?!0\.00)\d.*the target{FIGURE}"),
        ("scaling.py --cases 3", rf"30 cases:{FIGURE}.*2 jobs{FIGURE}.*50 nodes:{FIGURE}.*32,000 elements:{FIGURE}"),
    ],
)
def test_short_form(command, shown):
    done = benchmark(*command.split())
    assert done.returncode == 0, done.stderr
    assert re.search(shown, done.stdout, re.DOTALL), done.stdout


def test_latency_times_a_real_reduction():
    done = benchmark(
        "latency.py", "--target", "builtin-neon,fault=vector-tail-dropped", "--repeats", "1", "--failures", "1"
    )
    assert re.search(rf"one case:{FIGURE} s\nreducing and explaining: median{FIGURE}", done.stdout), done.stderr


def test_a_peer_that_checked_nothing_gives_no_figure():
    done = benchmark("peer.py", sys.executable, "--cpu-seconds", "1")  # This interpreter has no NNSmith.
    assert (done.returncode, done.stdout) == (1, "")
    assert "NNSmith checked 0 cases" in done.stderr
