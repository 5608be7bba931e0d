from dataclasses import replace

import pytest
from cases import counting, f32, lone, unruly

from nnconform import InputError
from nnconform.backends.process import Interrupted
from nnconform.conformance.campaign.batch import Batch, run_slice
from nnconform.conformance.campaign.plan import Request
from nnconform.conformance.results.merging import merge
from nnconform.conformance.results.run import Run
from nnconform.conformance.results.state import format_state, load_run
from nnconform.conformance.triage.investigation import as_it_stands

CASE = lone("Tanh", counting(2))
FUZZ = Request("fuzz", ("ort",), seed=1, cases=500)


@pytest.fixture
def run(run_on):
    return replace(run_on([CASE], "ort"), requests=[FUZZ], finished=True)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"min_judged": 2}, "fewer than the 2 required"),
        ({"finished": False, "requests": [Request("suite")]}, "stopped before its last case"),
        ({"interrupted": True, "requests": [replace(FUZZ, seed=2, shard=(1, 2))]}, "stopped before its last case"),
    ],
)
def test_a_good_run_does_not_make_up_for_one_that_could_not_test(run, change, cause):
    other = replace(run, requests=[replace(FUZZ, seed=2)])
    assert merge([run, other]).exit_code() == 0
    assert cause in merge([run, replace(other, **change)]).shortfalls()[0]


def test_a_shorter_run_of_the_same_seed_is_not_counted_again(run):
    with pytest.raises(InputError, match="the same cases"):
        merge([run, replace(run, requests=[replace(FUZZ, cases=100)])])


def test_runs_that_leave_out_different_things_are_not_merged(run):
    with pytest.raises(InputError, match="differ in --without"):
        merge([run, replace(run, requests=[replace(FUZZ, seed=2, without=("nan",))])])


def test_a_case_that_is_interrupted_is_counted_for_no_target_and_comes_again(runner_for, monkeypatch):
    def stop(*arguments, **options):
        raise Interrupted

    runners = [runner_for("ort"), runner_for("ort,level=none")]
    monkeypatch.setattr(runners[1], "examine", stop)
    done = run_slice(Batch(lambda: [CASE], ()), runners, lambda: False)
    assert (done.rest.start, [tally.statuses.total() for tally in done.outcome.tallies.values()]) == (0, [0, 0])


def test_a_finding_past_the_limits_of_a_case_file_is_stored(runner_for, tmp_path):
    runner, case = runner_for(unruly("shouts")), lone("Tanh", counting(*[1] * 7))
    finding = as_it_stands(runner, case, runner.examine(case))
    (tmp_path / "run.json").write_bytes(format_state(Run(findings={finding.fingerprint: finding})))
    assert load_run(tmp_path).findings[finding.fingerprint].case.digest == case.digest


def test_the_triples_that_a_run_could_meet_are_those_that_it_asked_for(run_on):
    run = run_on([lone("Neg", f32([1, 0]))], "ort")
    run.requests = [Request("fuzz", ops=("Neg",), dtypes=("float32",), without=("nan",))]
    assert run.triples("ort") == (2, 4)
