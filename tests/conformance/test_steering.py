from collections import Counter
from dataclasses import replace

import pytest
from cases import counting, f32, lone

from nnconform.conformance.plan import BATCH_SIZE, Request, fuzzing
from nnconform.conformance.steering import CANDIDATES, combinations_in, least_tried


def test_a_combination_is_of_one_node():
    assert {("Neg", "float32"), ("Neg", "NaN")} <= combinations_in(lone("Neg", f32([float("nan")])))
    assert ("Neg", "NaN") not in combinations_in(lone("Neg", f32([1])))


def test_what_was_tried_gives_way_to_what_was_not():
    cases, tried = [lone(op, counting(2)) for op in ("Neg", "Neg", "Abs", "Exp")], Counter()
    chosen = least_tried(cases * 2, tried) + least_tried(cases, tried)
    assert [case.graph.nodes[0].op for case in chosen] == ["Neg", "Abs", "Exp"]


@pytest.mark.parametrize(
    ("length", "slow", "steered"),
    [({"seconds": 60}, True, True), ({"seconds": 60}, False, False), ({"cases": 1000}, True, False)],
)
def test_only_a_slow_target_in_a_timed_run_is_steered(examiner_for, length, slow, steered):
    target = replace(examiner_for("ort").target, slow=slow)
    batch = next(fuzzing(Request("fuzz", seed=1, **length)).batches([target]))
    assert len(batch()) == (-(-BATCH_SIZE // CANDIDATES) if steered else BATCH_SIZE)
    assert batch() == batch()
