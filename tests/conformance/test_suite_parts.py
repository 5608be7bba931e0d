import pickle
import re

import pytest
from cases import counting, in_numpy, lone

from nnconform import InputError, format_case
from nnconform.conformance.suite.proctor import Assignment, Proctor
from nnconform.conformance.suite.selection import select
from nnconform.conformance.suite.support import Loss, remarks_on
from nnconform.generators.suite.groups import fixed_cases

WHOLE = (1, 1)
CASE = format_case(lone("Neg", counting(3)))


@pytest.fixture(scope="module")
def quick_cases():
    return [case.build() for case in fixed_cases(quick=True) if case.group != "regression"]


def test_a_right_runtime_passes_every_quick_case_that_can_be_decided(runner_for, quick_cases):
    runner = runner_for(in_numpy("float64_inside"))
    others = [(case.graph, status) for case in quick_cases if (status := runner.examine(case).status) != "passed"]
    # The 1,000 terms of this mean nearly cancel, so its bound proves nothing about a result that no oracle gives.
    assert [(graph.nodes[0].op, graph.types["x0"].shape, status) for graph, status in others] == [
        ("ReduceMean", (2, 1000), "undecided")
    ]


@pytest.mark.parametrize("fault", ["fc-bias-shape", "reduce-chain-unsorted", "stale-widened-input", "nan-lost"])
def test_the_quick_suite_catches_a_fault_without_its_regression_case(runner_for, quick_cases, fault):
    runner = runner_for(f"builtin-neon,fault={fault}")
    assert any(runner.examine(case).kind for case in quick_cases)


def test_shards_share_out_the_blocks_of_the_whole():
    def blocks(shard):
        return [[case.id for case in block] for block in select(True, None, (), shard).blocks]

    assert sorted(blocks((1, 2)) + blocks((2, 2))) == sorted(blocks(WHOLE))


def test_case_files_are_found_in_any_letter_case_and_folder(tmp_path):
    (tmp_path / "deeper").mkdir()
    for name in ("a.json", "B.JSON", "deeper/c.Json"):
        (tmp_path / name).write_text(CASE)
    for name in ("notes.txt", "._a.json"):
        (tmp_path / name).write_text("no case")
    selection = select(True, "OWN- and not own-9", [tmp_path, tmp_path], WHOLE)
    assert [case.id for case in selection.cases] == ["own-0-B", "own-1-a", "own-2-deeper/c"]
    assert str(tmp_path) not in str(selection.words)  # Another shard's machine may keep them elsewhere.


@pytest.mark.parametrize(
    ("keyword", "folder", "shard", "message"),
    [
        ("Ad d", None, WHOLE, "-k 'Ad d' is not an expression"),
        ("Add(x=1)", None, WHOLE, "a word takes no arguments"),
        ("Nonesuch", None, WHOLE, "matches no case"),
        ("regression", None, (1, 2), "at most 1 shards, not 2"),
        (None, "missing", WHOLE, "missing cannot be read"),
        (None, "empty", WHOLE, "holds no .json file"),
        (None, "bad", WHOLE, "broken.json: is not valid JSON"),
    ],
)
def test_a_bad_selection_is_refused(tmp_path, keyword, folder, shard, message):
    for name in ("empty", "bad"):
        (tmp_path / name).mkdir()
    (tmp_path / "bad/broken.json").write_text(CASE[:40])
    with pytest.raises(InputError, match=re.escape(message)):
        select(True, keyword, [tmp_path / folder] if folder else [], shard)


def test_thousands_of_lost_cases_make_a_few_remarks_in_any_order():
    losses = [Loss("t", ("bias", n), f"bias-{n}", f"no kernel {chr(103 + n % 20) * 5}") for n in range(3000)]
    remarks = list(remarks_on(losses))
    assert remarks == list(remarks_on(losses[::-1]))
    assert remarks[0].text == "support has shrunk by 150 cases (no kernel ggggg): bias-0, bias-20, bias-40, ..."
    assert len(remarks) == 9
    assert "by 1,800 cases (for other reasons)" in remarks[-1].text
    assert all(remark.fails for remark in remarks)


def test_a_case_that_a_signal_came_before_can_still_be_reported(runner_for):
    selection = select(True, "regression", (), WHOLE)
    proctor = Proctor(Assignment(selection, (runner_for("ort").target,), {}, "low"))
    proctor.stop()
    result, hit = proctor.judge(selection.cases[0])
    assert not hit
    assert not pickle.loads(pickle.dumps(result)).outcome.tallies["ort"].statuses
