import gc
import weakref
from collections import Counter

import numpy as np
import pytest
from cases import counting, f32, i32, in_numpy, lone

from nnconform.backends.target import Reply
from nnconform.conformance.findings.messages import are_alike, signature
from nnconform.conformance.judge import judge
from nnconform.generators.space import space_of
from nnconform.generators.strategies import draw_batch
from nnconform.graph.builder import Builder
from nnconform.graph.model import TensorType
from nnconform.graph.ops.slack import Slack
from nnconform.oracles import expectation, panel
from nnconform.oracles.expectation import expect
from nnconform.oracles.panel import consult_ahead, consulted, identical, unanimous
from nnconform.oracles.service import ORACLES

VALID = lone("Add", f32([1, 2]), f32([10, 20]))
INVALID = lone("Add", counting(3), counting(2))
MISDECLARED = lone("Neg", f32([1, 2]), declared=TensorType("float32", (3,)))


def emptied_on_the_second_run():
    builder = Builder()
    return builder.case(
        builder.node("ReduceMax", builder.input(counting(2, 3), counting(0, 3)), axes=(0,), keepdims=True)
    )


@pytest.fixture
def answering(monkeypatch):
    """Makes the named oracles give [0], whatever they are asked."""

    def patch(*oracles, ask=panel._ask_alone):
        monkeypatch.setattr(
            panel, "_ask_alone", lambda name, case: [[f32([0])]] if name in oracles else ask(name, case)
        )

    return patch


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


def test_one_oracle_is_enough_and_the_other_is_disputed(answering):
    answering("TensorFlow")
    expected = expect(lone("Neg", f32([1])))
    assert (expected.confirmed_by, expected.disputes) == (("ONNX Runtime",), {"TensorFlow": "gives a wrong value"})
    assert judge(expected, ok(f32([0]))).kind == "wrong-value"


def test_bits_that_both_oracles_give_pass_without_a_bound(runner_for, monkeypatch):
    monkeypatch.setattr(expectation, "carry_bounds", None)
    assert runner_for("ort").examine(lone("Add", f32([1, 2]), f32([10, 20])), quick=True).status == "passed"


@pytest.mark.parametrize(("target", "independent"), [("ort", "TensorFlow"), ("litert", "ONNX Runtime")])
def test_a_first_case_that_has_an_independent_oracles_bits_asks_the_other_in_a_sample(runner_for, target, independent):
    runner, cases = runner_for(target), [lone("Neg", f32([value])) for value in range(1, 101)]
    assert {runner.examine(case, first=True, quick=True).status for case in cases} == {"passed"}
    asked = Counter(tuple(consulted(case)) for case in cases)
    assert asked.keys() == {(independent,), tuple(ORACLES)}
    assert asked[independent,] > 80


def test_a_first_case_that_differs_from_one_oracle_is_judged_by_both(runner_for, answering):
    answering("TensorFlow")
    runner, cases = runner_for("ort"), [lone("Neg", f32([value])) for value in range(1, 5)]
    assert {runner.examine(case, first=True, quick=True).status for case in cases} == {"passed"}
    assert {expect(case).confirmed_by for case in cases} == {("ONNX Runtime",)}


def test_an_experiment_asks_both_oracles(runner_for):
    runner, cases = runner_for("ort"), [lone("Neg", f32([value])) for value in range(1, 5)]
    assert {runner.examine(case, quick=True).status for case in cases} == {"passed"}
    assert {tuple(consulted(case)) for case in cases} == {tuple(ORACLES)}


def long_float16_conv(then_padded=False):
    builder, rng = Builder(), np.random.default_rng(1)
    x, w = (builder.input(rng.normal(size=shape).astype("float16")) for shape in ((1, 5, 5, 64), (4, 3, 3, 64)))
    y = builder.node("Conv", x, w, strides=(1, 1), pads=(0,) * 4, dilations=(1, 1), groups=1, layout="NHWC")
    return builder.case(builder.node("Pad", y, before=(0, 4, 4, 0), after=(0,) * 4, value=1.0) if then_padded else y)


def long_sum(count):
    return lone("ReduceSum", np.random.default_rng(1).random(count, "float32"), axes=(0,), keepdims=True)


@pytest.mark.parametrize(
    ("case", "spoil"),
    [
        (long_float16_conv(), np.zeros_like),
        (long_float16_conv(then_padded=True), lambda right: right * (right == 1)),
        (long_sum(2**20), lambda right: right * 1.05),
        (long_sum(2**19), lambda right: right * 1.02),
    ],
)
def test_within_a_bound_that_cannot_tell_only_an_independent_oracles_own_values_pass(case, spoil):
    expected = expect(case)
    ((right,),) = expected.confirmations["TensorFlow"]
    verdict = judge(expected, ok(spoil(right)))
    assert (verdict.status, "too wide" in verdict.message) == ("undecided", True)
    assert judge(expected, ok(right), kin="ONNX Runtime").status == "passed"
    assert judge(expected, ok(right), kin="TensorFlow").status == (
        "passed" if identical(*expected.confirmations.values()) else "undecided"
    )


def test_onnx_runtime_is_not_checked_by_agreeing_with_itself(run_on):
    run = run_on([long_sum(2**20)], "ort")
    assert (run.counts("ort")["undecided"], run.exit_code()) == (1, 3)


def test_what_a_target_declares_that_it_may_be_off_by_passes():
    expected = expect(lone("Tanh", f32([0.5]))).loosened([Slack("Tanh", "a table", absolute=0.1)], "float32")
    assert judge(expected, ok(f32([0.5]))).status == "passed"


def test_the_shortcut_changes_no_verdict(runner_for):
    runner, shortcuts, failures = runner_for("builtin-neon,fault=reduce-starts-at-zero"), 0, 0
    for case in draw_batch(space_of(["Max", "Relu", "Exp", "Div", "ReduceMax", "Gather"]), 1, 0, 300):
        expected = expect(case)
        reply = Reply("undecided") if expected.doubt else runner.worker.run(case, 10)
        slow, quick = judge(expected, reply), runner.examine(case, first=True, quick=True)
        assert (quick.status, quick.kind) == (slow.status, slow.kind)
        shortcuts, failures = shortcuts + bool(unanimous(case)), failures + bool(quick.kind)
    assert shortcuts > 50
    assert failures


def test_oracles_that_agree_outside_the_bound_fail_no_target(runner_for, answering):
    answering("TensorFlow", "ONNX Runtime")
    assert runner_for("ort").examine(lone("Neg", f32([1])), quick=True).status == "undecided"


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
    monkeypatch.setattr(panel.SERVICE, "call", lambda *question: asked.append(question))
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


def test_without_an_oracle_the_target_is_never_blamed(answering):
    answering("TensorFlow", "ONNX Runtime")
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
    assert found.finding.fingerprint.kind == "wrong-value"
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
