"""The corpus, and the variations that a timed run makes of it."""

from collections import Counter
from dataclasses import replace

import pytest
from cases import ROOT, chain, counting, lone, optimizer

from nnconform import InputError, format_case, load_case
from nnconform.conformance.campaign.batch import Batch, run_slice
from nnconform.conformance.campaign.corpus import Corpus, Reached
from nnconform.conformance.campaign.plan import Request, fuzzing
from nnconform.conformance.campaign.variations import varied
from nnconform.conformance.findings.traits import traits_of
from nnconform.conformance.without import is_left_out
from nnconform.generators.space import space_of
from nnconform.generators.strategies import draw_batch
from nnconform.graph.validity import defects

SHORT, LONG = lone("Identity", counting(2)), chain(counting(2), ("Neg",), ("Identity",))
RARE, COMMON = ("target", "rare", ""), ("target", "common", "")


def test_variations_are_new_valid_cases_of_the_space_that_a_file_can_hold(tmp_path):
    space = replace(space_of(dtypes=["float32", "int32", "qint8"], nodes=(2, 4)), without=("nan", "invalid"))
    parents = draw_batch(space, 1, 0, 150, is_left_out)
    cases = varied(parents, space, "seed")
    assert len({case.digest for case in cases} - {case.digest for case in parents}) == len(cases) > 120
    for case in cases:
        assert (defects(case.graph), is_left_out(case, ["nan"]), 2 <= len(case.graph.nodes) <= 4) == ((), False, True)
        (tmp_path / "case.json").write_text(format_case(case))
        assert format_case(load_case(tmp_path / "case.json")) == format_case(case)
    assert [case.digest for case in varied(parents, space, "seed")] == [case.digest for case in cases]


def test_variations_go_beyond_what_a_rewrite_may_assume():
    cases = varied([chain(counting(2, 3), ("Mul", counting(3)), ("Neg",))] * 1000, space_of(), "seed")
    wanted = {"a constant", "a scalar", "rank 3 or more", "one tensor used twice", "an intermediate that is an output"}
    assert wanted <= {trait for case in cases for trait in traits_of(case)}
    assert {"int64", "float16"} <= {case.graph.nodes[0].type.dtype for case in cases}


def test_a_stored_case_with_an_opaque_node_is_not_varied():
    opaque = load_case(ROOT / "tests/samples/case-format-3.json")
    cases = varied([opaque] * 20 + [LONG], space_of(), "seed")
    assert [case.graph.from_model for case in cases] == [False]


def test_a_job_reports_a_rewrite_unless_a_smaller_case_has_reached_it(runner_for):
    runner = runner_for(optimizer("double_negation"))

    def reached(*cases):
        (done,) = run_slice(
            Batch(lambda: cases, (runner.target,), steers=True, slice_seconds=60), [runner], bool
        ).reached
        return dict(done.cases).get((runner.target.text, "double negation", "float32"))

    assert [reached(LONG), reached(SHORT, LONG), reached(LONG)] == [LONG, SHORT, None]


def test_what_is_seldom_reached_is_varied_most():
    corpus = Corpus()
    corpus.add(Reached(Counter({RARE: 1, COMMON: 5}), {RARE: SHORT, COMMON: LONG}.items()))
    assert [set(corpus.parents(1)) for _ in range(3)] == [{SHORT}, {LONG}, {SHORT}]


def test_a_folder_gains_only_the_smallest_case_for_what_it_did_not_reach(tmp_path):
    first = Corpus.load(tmp_path / "corpus")
    first.add(Reached(cases={COMMON: LONG}.items()))
    assert first.save() == 1
    second = Corpus.load(tmp_path / "corpus")
    second.add(Reached(cases={COMMON: SHORT}.items()), Reached(cases={COMMON: second.stored[0]}.items()))
    assert second.save() == 0
    third = Corpus.load(tmp_path / "corpus")
    third.add(
        Reached(cases={RARE: chain(counting(3), ("Abs",), ("Abs",))}.items()), Reached(cases={RARE: SHORT}.items())
    )
    assert third.save() == 1
    assert {case.digest for case in Corpus.load(tmp_path / "corpus").stored} == {SHORT.digest, LONG.digest}


def test_a_damaged_corpus_is_refused_by_name(tmp_path):
    (tmp_path / "bad.json").write_text("{")
    with pytest.raises(InputError, match=r"bad\.json"):
        Corpus.load(tmp_path)
    with pytest.raises(InputError, match="cannot be read"):
        Corpus.load(tmp_path / "bad.json")


def test_a_shorter_run_is_the_start_of_a_longer_one(runner_for):
    plans = (fuzzing(Request("fuzz", seed=1, cases=count), Corpus()) for count in (7, 60))
    short, long = ([c.digest for cases in plan.batches([runner_for("ort").target]) for c in cases()] for plan in plans)
    assert (short, len(long)) == (long[:7], 60)


def test_a_counted_run_replays_the_corpus_first_and_does_not_steer(runner_for):
    plan = fuzzing(Request("fuzz", seed=1, cases=3, size="small"), Corpus(stored=[SHORT]))
    batches = [cases() for cases in plan.batches([runner_for("ort").target])]
    assert (batches[0], len(batches[1]), len(batches), plan.corpus) == ([SHORT], 3, 2, None)
