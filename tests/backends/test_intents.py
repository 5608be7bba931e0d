"""What the makers do on purpose is marked, and a real defect right beside it is not."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from cases import f32, i32, lone

from nnconform.backends.ort.intents import INTENTS
from nnconform.conformance.baseline.accepting import accept
from nnconform.conformance.baseline.file import parse_baseline
from nnconform.conformance.findings.finding import Accepted
from nnconform.conformance.findings.severity import rule_of
from nnconform.graph.builder import Builder
from nnconform.graph.model import Quant

INF = np.inf


@pytest.fixture
def finding_of(run_on):
    def find(target, case):
        (entry,) = run_on([case], target).reported()
        return entry.finding

    return find


def between_quantizers(op, x, scale, weights, *bias, weight_scale=None, shows_product=False):
    builder = Builder()
    data = builder.node("Dequantize", builder.input(np.int8(x), quant=Quant((scale,))))
    if weight_scale:
        factor = builder.node("Dequantize", builder.constant(np.int8(weights), Quant((weight_scale,))))
    else:
        factor = builder.constant(f32(weights))
    product = builder.node(op, data, factor, *(builder.constant(f32(values)) for values in bias))
    return builder.case(*[product] * shows_product, builder.node("Quantize", product, to="qint8", quant=Quant()))


def dequantized(values):
    builder = Builder()
    return builder.case(builder.node("Dequantize", builder.constant(values, Quant())))


ROUNDED_WEIGHTS = between_quantizers("Conv", [[[[120, 0]]]], 1.0, [[[[0.3, 200]]]])
ROUNDED_BIAS = between_quantizers("FullyConnected", [[0]], 8.0, [[1]], [20], weight_scale=8.0)
OVERFLOWING_BIAS = between_quantizers("FullyConnected", [[1]], 2.0**-12, [[2.0**-12]], [100])
ROUNDED_FLOAT_OUTPUT = between_quantizers("FullyConnected", [[1]], 1.0, [[1], [2]], shows_product=True)
EARLY_OVERFLOW = lone("Exp", f32([88.5] * 4))
CLAMPED = lone("Abs", np.float16([INF]))


@pytest.mark.parametrize(
    ("target", "case", "source"),
    [
        ("ort", ROUNDED_WEIGHTS, "weight_bias_quantization.h"),
        ("ort", ROUNDED_BIAS, "weight_bias_quantization.h"),
        ("armnn-ref", CLAMPED, "FloatingPointConverter.cpp"),
        ("armnn-neon", lone("Mul", np.float16([-INF]), np.float16([2])), "FloatingPointConverter.cpp"),
        ("armnn-neon", EARLY_OVERFLOW, "NEMath.inl"),
        ("armnn-ref", lone("Pow", f32([INF]), f32([2])), "NumericCast.hpp"),
        ("armnn-ref", lone("SquaredDifference", f32([INF]), f32([2])), "NumericCast.hpp"),
        ("armnn-ref", dequantized(np.int8([])), "ConvertConstDequantisationLayersToConstLayers.hpp"),
    ],
)
def test_what_the_makers_intend_is_low_and_names_its_source(finding_of, target, case, source):
    finding = pickle.loads(pickle.dumps(finding_of(target, case)))  # A job sends it to the command in this way.
    assert (finding.severity, rule_of(finding).rpartition("/")[2]) == ("low", f"{source})")


@pytest.mark.parametrize(
    ("target", "case", "kind", "severity"),
    [
        ("armnn-neon", lone("Log", np.float16([INF] * 8)), "wrong-value", "low"),
        ("armnn-ref", lone("ReduceMin", f32([INF]), axes=(0,)), "wrong-value", "low"),
        ("armnn-neon", lone("Pow", f32([-3] * 4), f32([3] * 4)), "wrong-value", "high"),
        ("armnn-ref", lone("SquaredDifference", i32([2**30 + 63]), i32([2**30 + 46402])), "crash", "low"),
        ("armnn-ref", lone("Pow", f32([1, 2]), f32([1, 2, 3])), "crash", "medium"),
        ("armnn-ref", dequantized(np.uint8([3])), "wrong-value", "high"),
    ],
)
def test_a_defect_in_the_same_op_is_not_excused(finding_of, target, case, kind, severity):
    finding = finding_of(target, case)
    assert (finding.intent, finding.fingerprint.kind, finding.severity) == (None, kind, severity)


@pytest.mark.parametrize("case", [OVERFLOWING_BIAS, ROUNDED_FLOAT_OUTPUT])
def test_a_defect_in_the_same_pass_is_not_excused(finding_of, case):
    finding = finding_of("ort", case)
    assert "WeightBiasQuantization" in finding.fingerprint.passes
    assert (finding.intent, finding.severity) == (None, "high")


@pytest.mark.parametrize(
    ("a", "b", "is_intended"),
    [
        (np.uint8([191, 181]), np.int8([-128, -128]), True),
        (np.uint8([255, 255]), np.int8([-64, 64]), False),
        (np.uint8([255, 255]), np.uint8([255, 255]), False),
        (np.uint8([255]), np.int8([-128]), False),
    ],
)
def test_only_a_product_that_can_saturate_is_excused(run_on, a, b, is_intended):
    builder = Builder()
    factors = (builder.node("DequantizeLinear", builder.input(x), builder.input(f32(1))) for x in (a, b))
    case = builder.case(builder.node("MatMul", *factors))
    (saturation,) = (intent for intent in INTENTS if "VNNI" in intent.why)
    assert saturation.holds(case) == is_intended
    # A processor with VNNI gets all of these right.
    assert {entry.finding.severity for entry in run_on([case], "ort").reported()} <= {"low"}


def test_only_a_reduced_finding_of_the_right_target_is_excused(finding_of):
    finding = finding_of("armnn-neon", EARLY_OVERFLOW)
    assert finding.intent
    assert [replace(finding, **change).intent for change in ({"target_name": "armnn-ref"}, {"reduced": False})] == [
        None
    ] * 2


def test_another_wrong_element_is_not_excused(finding_of):
    finding = finding_of("armnn-ref", CLAMPED)

    def with_second(value):
        outputs = {"expected": np.float16([INF, 1]), "actual": np.float16([65504, value])}
        return replace(finding, evidence=replace(finding.evidence, **outputs))

    assert (bool(with_second(1).intent), bool(with_second(2).intent)) == (True, False)


@pytest.mark.parametrize(("other", "new"), [(ROUNDED_BIAS, 0), (OVERFLOWING_BIAS, 1)])
def test_one_intention_is_one_finding_in_any_op(run_on, other, new):
    baseline = parse_baseline(accept("", [run_on([ROUNDED_WEIGHTS], "ort")], Accepted("", ""), False)[0])
    assert len(run_on([ROUNDED_WEIGHTS, other], "ort").new()) == 1 + new
    assert len(run_on([other], "ort", baseline=baseline).new()) == new
