"""A timed run leaves out most of the fresh cases that it has learned to teach nothing."""

from collections import Counter

import pytest
from cases import changing, counting, lone

from nnconform.conformance.campaign.batch import Batch, run_slice
from nnconform.conformance.campaign.hindsight import Hindsight

MIXED_RANKS = [lone("Sub", counting(2, 2) + shift, counting(2)) for shift in range(96)]
EQUAL_RANKS = [lone("Sub", counting(2, 2) + shift, counting(2, 2)) for shift in range(96)]
BOTH = [case for pair in zip(MIXED_RANKS, EQUAL_RANKS, strict=True) for case in pair]


@pytest.fixture
def statuses(runner_for):
    def of_a_timed_run(release, cases, is_fresh=True):
        runner, counts = runner_for(changing(release)), Counter()
        batch = Batch(lambda: cases, (runner.target,), adaptive=True, quick=True, steers=True, is_fresh=is_fresh)
        while batch:
            done = run_slice(batch, [runner], bool)
            counts, batch = counts + done.outcome.tallies[runner.target.text].statuses, done.rest
        return counts

    return of_a_timed_run


@pytest.mark.parametrize(("release", "wasted"), [("ranks", "failed"), ("declines_ranks", "unsupported")])
def test_what_teaches_nothing_is_only_sampled_and_all_else_runs(statuses, release, wasted):
    counts = statuses(release, BOTH)
    assert (counts["passed"], counts[wasted] + counts["skipped"]) == (96, 96)
    assert 16 < counts[wasted] < 24


def test_stored_cases_and_variations_all_run(statuses):
    assert statuses("declines_ranks", MIXED_RANKS[:20], is_fresh=False) == {"unsupported": 20}


def test_a_sign_that_often_passes_foresees_nothing():
    hindsight = Hindsight()
    for turn in range(100):
        hindsight.learn(["wide", "narrow"] if turn % 4 else ["wide"], was_wasted=bool(turn % 4))
    assert [hindsight.foresees_waste([sign]) for sign in ("wide", "narrow", "new")] == [False, True, False]
