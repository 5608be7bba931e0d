import gc
import weakref

import numpy as np
import pytest
from cases import counting, f32, i32, in_numpy, lone

from nnconform.backends.target import Reply
from nnconform.conformance.judge import judge
from nnconform.conformance.messages import are_alike, signature
from nnconform.generators.space import space_of
from nnconform.generators.strategies import draw_batch
from nnconform.graph.builder import Builder
from nnconform.graph.model import TensorType
from nnconform.oracles import expectation, ort_oracle, tensorflow_oracle
from nnconform.oracles.expectation import expect
from nnconform.oracles.panel import consult_ahead, identical, unanimous

VALID = lone("Add", f32([1, 2]), f32([10, 20]))
INVALID = lone("Add", counting(3), counting(2))
MISDECLARED = lone("Neg", f32([1, 2]), declared=TensorType("float32", (3,)))


def emptied_on_the_second_run():
    builder = Builder()
    return builder.case(
        builder.node("ReduceMax", builder.input(counting(2, 3), counting(0, 3)), axes=(0,), keepdims=True)
    )


def ok(*outputs):
    return Reply("ok", runs=[outputs])


def outcome(case, reply):
    verdict = judge(expect(case), reply)
    return verdict.kind or verdict.status


@pytest.mark.parametrize(
    ("case", "reply", "expected"),
    [
        (VALID, ok(f32([11, 22])), "passed"),
        (VALID, ok(f32([11, 22.000002])), "wrong-value"),
        (VALID, ok(f32([11, np.nan])), "wrong-value"),
        (VALID, ok(f32([[11, 22]])), "wrong-shape"),
        (VALID, ok(), "wrong-shape"),
        (VALID, ok(f32([11, 22]), f32([11, 22])), "wrong-shape"),
        (VALID, Reply("ok"), "wrong-shape"),
        (VALID, ok(np.array([11.0, 22.0])), "wrong-dtype"),
        (VALID, Reply("garbage"), "wrong-dtype"),
        (VALID, Reply("refused"), "rejected-valid"),
        (VALID, Reply("unsupported"), "unsupported"),
        (VALID, Reply("undecided"), "undecided"),
        (VALID, Reply("crashed"), "crash"),
        (VALID, Reply("hung"), "hang"),
        (INVALID, Reply("refused"), "passed"),
        (INVALID, Reply("crashed"), "crash"),
        (INVALID, ok(counting(3)), "accepted-invalid"),
        (MISDECLARED, Reply("refused"), "passed"),
        (MISDECLARED, ok(f32([-1, -2])), "passed"),
        (MISDECLARED, ok(f32([-1, -2, 0])), "accepted-invalid"),
        (MISDECLARED, ok(f32([1, 2])), "wrong-value"),
        (lone("Exp", f32([100])), ok(f32([0])), "undecided"),
        (lone("Exp", f32([100])), ok(f32([0, 0])), "wrong-shape"),
        (lone("Div", i32(1), i32(0)), Reply("crashed"), "undecided"),
    ],
)
def test_verdicts(case, reply, expected):
    assert outcome(case, reply) == expected


def test_the_second_run_is_judged_too():
    builder = Builder()
    case = builder.case(builder.node("Neg", builder.input(f32([1]), f32([2]))))
    assert outcome(case, Reply("ok", runs=[[f32([-1])], [f32([-2])]])) == "passed"
    assert judge(expect(case), Reply("ok", runs=[[f32([-1])], [f32([-1])]])).mismatch.run == 1


def test_one_oracle_is_enough_and_the_other_is_disputed(monkeypatch):
    monkeypatch.setattr(tensorflow_oracle, "run", lambda case: [[f32([0])]])
    expected = expect(lone("Neg", f32([1])))
    assert (expected.confirmed_by, expected.disputes) == (("ONNX Runtime",), {"TensorFlow": "gives a wrong value"})
    assert judge(expected, ok(f32([0]))).kind == "wrong-value"


def test_bits_that_both_oracles_give_pass_without_a_bound(examiner_for, monkeypatch):
    monkeypatch.setattr(expectation, "carry_bounds", None)
    assert examiner_for("ort").examine(lone("Add", f32([1, 2]), f32([10, 20])), quick=True).status == "passed"


def test_a_chosen_case_that_cannot_fail_is_no_test_even_if_all_agree(run_on):
    overflows = lone("Mul", i32([2**30]), i32([77]))
    assert unanimous(overflows)
    assert run_on([overflows], "ort").exit_code() == 3


def test_the_shortcut_changes_no_verdict_but_to_pass_what_no_bound_constrains(examiner_for):
    examiner, shortcuts, failures = examiner_for("builtin-neon,fault=reduce-starts-at-zero"), 0, 0
    for case in draw_batch(space_of(["Max", "Relu", "Exp", "Div", "ReduceMax", "Gather"]), 1, 0, 300):
        expected = expect(case)
        reply = Reply("undecided") if expected.doubt else examiner.worker.run(case, 10)
        slow, quick = judge(expected, reply), examiner.examine(case, quick=True)
        assert (quick.status, quick.kind) == (slow.status, slow.kind) or expected.constrains_nothing()
        shortcuts, failures = shortcuts + bool(unanimous(case)), failures + bool(quick.kind)
    assert shortcuts > 50
    assert failures


def test_oracles_that_agree_outside_the_bound_fail_no_target(examiner_for, monkeypatch):
    for oracle in (ort_oracle, tensorflow_oracle):
        monkeypatch.setattr(oracle, "run", lambda case: [[f32([0])]])
    assert examiner_for("ort").examine(lone("Neg", f32([1])), quick=True).status == "undecided"


@pytest.mark.parametrize(
    "other", [[], [[]], [[f32([1])], [f32([1])]], [[f32([1]), f32([1])]], [[f32([[1]])]], [[f32([1]).view(np.int32)]]]
)
def test_identical_results_have_the_same_runs_outputs_shapes_and_types(other):
    assert identical([[f32([1])]], [[f32([1])]])
    assert not identical(other, [[f32([1])]])


@pytest.mark.parametrize(
    "case",
    [
        *(lone(op, i32(1), i32(0)) for op in ("Div", "FloorDiv", "Mod")),
        *(lone(op, counting(0), axes=(0,), keepdims=False) for op in ("ReduceMax", "ReduceMin")),
        emptied_on_the_second_run(),
        lone("Gather", counting(2), i32(2), axis=0),
    ],
)
def test_a_graph_that_may_trap_reaches_no_oracle(case, monkeypatch):
    asked = []
    for oracle in (ort_oracle, tensorflow_oracle):
        monkeypatch.setattr(oracle, "run", asked.append)
    consult_ahead([case])
    assert (unanimous(case), bool(expect(case).doubt), asked) == ((), True, [])


def test_what_is_remembered_of_a_case_goes_with_it():
    case = lone("Add", counting(3), counting(2))
    consult_ahead([case])
    graph = weakref.ref(case.graph)
    del case
    gc.collect()
    assert graph() is None


def test_an_oracle_without_a_kernel_abstains():
    expected = expect(lone("Where", *[np.array([True])] * 3))
    assert (expected.confirmed_by, expected.disputes) == (("TensorFlow",), {})


def test_without_an_oracle_the_target_is_never_blamed(monkeypatch):
    for oracle in (tensorflow_oracle, ort_oracle):
        monkeypatch.setattr(oracle, "run", lambda case: [[f32([0])]])
    for reply in (ok(f32([5])), ok(f32([-1])), Reply("crashed")):
        assert outcome(lone("Neg", f32([1])), reply) == "undecided"


def test_an_invalid_graph_that_an_oracle_accepts_is_undecided():
    assert outcome(lone("Pow", f32([2]), i32([2])), ok(f32([4]))) == "undecided"


@pytest.mark.parametrize("runtime", ["float64_inside", "reordered"])
def test_no_false_alarm_on_a_runtime_that_rounds_differently(run_on, runtime):
    run = run_on(draw_batch(space_of(nodes=(1, 8)), 11, 0, 1000), in_numpy(runtime))
    assert not run.findings
    assert run.counts(in_numpy(runtime))["passed"] > 0.98 * run.cases


def test_an_add_that_is_off_by_32_ulps_is_found(run_on):
    (found,) = run_on(draw_batch(space_of(), 3, 0, 250), in_numpy("add_off_by_32_ulps")).reported()[:1]
    assert found.finding.clue.kind == "wrong-value"
    assert [node.op for node in found.finding.case.graph.nodes] in (["Add"], ["BiasAdd"])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Add y0: shapes [2,3] and [4] differ", "Mul y12: shapes [] and [1, 1, 7] differ"),
        ("bad pointer 0x7ffe12 for float32", "bad pointer 0xa1 for int32"),
        ("SIGSEGV: loading 12", "SIGSEGV: other chatter"),
    ],
)
def test_one_message_has_one_signature(first, second):
    assert signature(first) == signature(second)


def test_different_messages_stay_apart():
    ranks, sizes = (signature(f"SIGABRT: Assertion `{check}' failed") for check in ("same rank", "sizes match"))
    assert ranks != sizes
    assert not are_alike("the operands must have one rank", "this layer needs a constant bias")
    assert are_alike(
        "Comparison: set shape does not match the inferred one", "Logical: set shape does not match the inferred one"
    )
