"""Pairs of real failures, each marked as one defect or two (model-labelled). Every way of asking must agree."""

from dataclasses import replace

import numpy as np
import pytest
from cases import SUPPORT, chain, counting, f32, i32, in_numpy, lone, unruly
from filed import defect

from nnconform.conformance.baseline.accepting import accept
from nnconform.conformance.baseline.file import parse_baseline
from nnconform.conformance.campaign.plan import Request
from nnconform.conformance.findings.covers import covers
from nnconform.conformance.findings.finding import Accepted, Failure, Fingerprint
from nnconform.conformance.findings.pattern import ANY_OP, Pattern, Patterns
from nnconform.conformance.findings.traits import Part, traits_of
from nnconform.conformance.results.comparing import compare
from nnconform.conformance.results.merging import merge
from nnconform.graph.builder import Builder

CHANGING = f"onnx:{SUPPORT / 'changing_runtime.py'}:run"
WINDOW = {"strides": (2, 2), "pads": (1, 1, 1, 1), "layout": "NCHW"}
INFINITIES = np.array([np.inf, 1], "float16")


def twice(op, *operands):
    builder = Builder()
    return builder.case(builder.node(op, *(builder.input(operand, operand + 5) for operand in operands)))


def then_negated(case):
    builder, graph = Builder(), case.graph
    names = {name: builder.input(case.operand_values()[name]) for name in graph.operands}
    for node in graph.nodes:
        names[node.output] = builder.node(node.op, *map(names.get, node.inputs), **node.attrs)
    return builder.case(builder.node("Neg", names[graph.outputs[0]]))


def first_of_three_shown(op):
    builder = Builder()
    first = builder.node(op, builder.input(f32([2])))
    return builder.case(first, builder.node("Exp", builder.node("Sqrt", first)))


def pool_and_conv():
    builder = Builder()
    pooled = builder.node("MaxPool", builder.input(counting(1, 1, 6, 6)), kernel=(2, 2), **WINDOW)
    weights = builder.input(counting(1, 1, 2, 2))
    return builder.case(builder.node("Conv", pooled, weights, dilations=(1, 1), groups=1, **WINDOW))


SAME = {
    "a later tensor is given the memory of an output": (
        "onert", first_of_three_shown("Sqrt"), first_of_three_shown("Sigmoid"),
    ),
    "the pass that equalises ranks leaves out every comparison": (
        "armnn-ref", defect("armnn-comparison-ranks"), lone("Less", i32([1, 2]), counting(3, 1, 2, dtype="int32")),
    ),
    "every reduction renumbers its axes as if they were sorted": (
        "armnn-neon", defect("armnn-unsorted-axes"), lone("ReduceMax", counting(2, 3, 3), axes=(2, 1), keepdims=False),
    ),
    "one assertion guards the broadcasting of both families": (
        "armnn-ref", defect("armnn-incompatible-shapes"), lone("Greater", counting(3), counting(2)),
    ),
    "float16 is clamped on its way out of any kernel": (
        "armnn-ref", lone("Add", INFINITIES, INFINITIES), lone("Abs", INFINITIES),
    ),
    "a later node only carries the wrong value on": (
        "ort", defect("ort-transposed-matrix-times-vector"), then_negated(defect("ort-transposed-matrix-times-vector")),
    ),
    "a later node only complains of the wrong shape": (
        unruly("tanh_loses_its_shape"), lone("Tanh", counting(2)), chain(counting(2), ("Tanh",), ("Neg",)),
    ),
    "the first inputs are kept whatever the op is": (
        unruly("bakes_in_its_first_inputs"), twice("Neg", f32([1, 2])), twice("Mul", f32([1, 2]), f32([3, 4])),
    ),
    "every seventh call is wrong whatever the op is": (
        unruly("wrong_every_seventh_call"), lone("Neg", counting(2)), lone("Mul", counting(2), counting(2)),
    ),
}  # fmt: skip
DIFFERENT = {
    "one op refuses different ranks and the other aborts": (
        "armnn-ref", defect("armnn-comparison-ranks"), defect("armnn-logical-ranks"),
    ),
    "one sum has unsorted axes and the other changes its scale": (
        "armnn-neon", defect("armnn-unsorted-axes"), defect("armnn-quantized-sum"),
    ),
    "two passes are at fault": (
        "ort", defect("ort-transposed-matrix-times-vector"), defect("ort-float64-relu-clip"),
    ),
    "one op has two faults": (
        in_numpy("two_faults_in_sub"), lone("Sub", i32(5), i32([1, 2])), lone("Sub", i32([2**25 + 2]), i32([1])),
    ),
    "two kernels need the same traits but share no code": (
        in_numpy("two_faults_in_windows"),
        lone("MaxPool", counting(1, 1, 4, 4), kernel=(2, 2), **WINDOW),
        lone("Conv", counting(1, 1, 4, 4), counting(1, 1, 2, 2), dilations=(1, 1), groups=1, **WINDOW),
    ),
    "two ops are each flaky by themselves": (
        "sometimes, and Add too", lone("Sub", counting(3), counting(3)), lone("Add", counting(3), counting(3)),
    ),
    "the second case still fails without the first one's trigger": (
        "ranks and long", lone("Sub", counting(2, 3), counting(3)), lone("Sub", counting(2, 17), counting(17)),
    ),
    "the second case holds the first, and another failing node": (
        in_numpy("two_faults_in_windows"),
        lone("MaxPool", counting(1, 1, 4, 4), kernel=(2, 2), **WINDOW),
        pool_and_conv(),
    ),
    "one message has two causes": (
        "refuses ranks and long", lone("Sub", counting(2, 3), counting(3)), lone("Sub", counting(20), counting(20)),
    ),
}  # fmt: skip


@pytest.mark.parametrize("reason", [*SAME, *DIFFERENT])
def test_a_run_a_baseline_a_merge_and_a_diff_agree(run_on, monkeypatch, reason):
    target, first, second = (SAME | DIFFERENT)[reason]
    if " " in target:
        monkeypatch.setenv("RELEASE", target)
        target = CHANGING
    repeats = 7 if "flaky" in reason or "seventh" in reason else 1

    def run(*cases, **options):
        done = run_on([case for case in cases for _ in range(repeats)], target, **options)
        return replace(done, requests=[Request("replay", selection=(cases[0].digest.hex(),))], finished=True)

    old, extra = run(first), int(reason in DIFFERENT)
    baseline = parse_baseline(accept("", [old], Accepted("", ""), False)[0])
    assert len(old.new()) == 1
    assert len(run(first, second).new()) == 1 + extra
    assert len(run(second, baseline=baseline).new()) == extra
    if not reason.startswith("the second case"):  # Alone, such a case is reduced to either of its two defects.
        new = run(second)
        assert len(merge([old, new]).new()) == len(merge([new, old]).new()) == 1 + extra
        assert len(compare(old, new).new) == extra


def gathered_after(op):
    builder = Builder()
    operand = builder.input(counting(2, 2))
    operand = builder.node(op, operand) if op else operand
    return builder.case(builder.node("GatherND", operand, builder.constant(np.int64([1]))))


def test_a_pattern_may_name_only_the_reader():
    known = Fingerprint("t", "crash", "SIGSEGV", Pattern((ANY_OP, ("GatherND",)), ((0, 1),), ("a constant",)))
    pair = replace(known, pattern=replace(known.pattern, ops=(("Neg",), ("GatherND",))))
    alone = replace(known, pattern=Pattern((("GatherND",),), (), ("a constant",)))
    assert covers(known, Failure.of(gathered_after("Neg"), pair)) == "same"
    assert covers(known, Failure.of(gathered_after(""), alone)) == "different"
    assert list(Patterns([known.pattern]).matching(Part.whole(gathered_after("Neg")))) == [known.pattern]


def test_the_value_of_an_index_is_no_trait():
    assert {name for name in traits_of(gathered_after("")) if "constant" in name} == {"a constant"}


def test_both_sides_of_same_padding_give_one_finding(run_on):
    window = {"kernel": (2, 2), "strides": (1, 1), "pads": (0,) * 4, "dilations": (2, 2), "layout": "NCHW"}
    sides = ("SAME_LOWER", "SAME_UPPER")
    run = run_on([lone("MaxPool", counting(1, 1, 4, 4), **window, auto_pad=side) for side in sides], "ort")
    assert [(entry.finding.fingerprint.kind, entry.hits) for entry in run.reported()] == [("wrong-shape", 2)]
