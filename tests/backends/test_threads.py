"""Large cases run on several threads, and `threads=` says how many."""

import importlib
from dataclasses import replace
from pathlib import Path

import pytest
from cases import counting, lone
from filed import filed

from nnconform.backends.registry import parse, set_up
from nnconform.backends.worker import request_for
from nnconform.conformance.triage.culprit import find_culprit
from nnconform.graph.builder import Builder
from nnconform.graph.errors import InputError
from nnconform.oracles.expectation import expect


def layer():
    builder = Builder()
    image, weights = builder.input(counting(1, 32, 32, 32) % 5), builder.constant(counting(1, 3, 3, 32) % 3)
    return builder.case(builder.node("DepthwiseConv", image, weights))


SMALL, LARGE = lone("Neg", counting(2)), layer()


def threads():
    return set(Path("/proc/self/task").iterdir())


@pytest.mark.parametrize("name", ["ort", "litert", "onert"])
def test_a_large_case_starts_threads_unless_it_is_given_only_one(name):
    if name == "onert":  # It has no wheel for Python 3.13 or later, and this test needs it in its own process.
        pytest.importorskip("onert")
    _, compile_model = importlib.import_module(f"nnconform.backends.{name}.adapter").start({})
    started = {}
    for option in (",threads=1", ""):
        spec, before = parse(name + option), threads()
        run = compile_model(request_for(set_up(spec.kind, spec.options, print), LARGE)[1])
        assert not expect(LARGE).mismatch([run(dict(LARGE.runs[0]))])
        started[option] = len(threads() - before)
    assert started[",threads=1"] == 0 < started[""]


def test_a_script_uses_the_threads_that_its_case_had(runner_for):
    runner = runner_for("ort")
    assert "intra_op_num_threads = 3" in filed(runner, LARGE)["repro.py"]
    assert "intra_op_num_threads = 1" in filed(runner, SMALL)["repro.py"]
    assert "num_threads=5" in filed(runner_for("litert,threads=5"), SMALL)["repro.py"]


def test_the_threads_are_blamed_only_where_there_were_several(runner_for):
    runner = runner_for("ort")
    failure = replace(runner.examine(SMALL), status="failed", kind="wrong-value")
    assert find_culprit(runner, LARGE, failure).text == "the sharing of work among threads: it passes on one thread"
    assert "thread" not in find_culprit(runner, SMALL, failure).text


@pytest.mark.parametrize("count", ["0", "65", "many", "-1"])
def test_a_number_of_threads_is_checked(count):
    with pytest.raises(InputError, match="threads= takes a number from 1 to 64"):
        parse(f"ort,threads={count}")
