import numpy as np
import pytest
from cases import changing, counting, f32, i32, in_numpy, lone, unruly
from filed import defect

from nnconform.conformance.findings.severity import rule_of
from nnconform.graph.model import TensorType


@pytest.mark.parametrize(
    ("target", "case", "severity"),
    [
        (changing("ranks"), lone("Sub", f32([[np.nan, 1e30, 1]]), f32([1, np.inf, 2])), "high"),
        (changing("ranks_abort"), lone("Sub", f32([1]), f32(1)), "high"),
        (unruly("wrong_every_seventh_call"), lone("Neg", f32([np.nan, 1])), "high"),
        (changing("above_1000"), lone("Neg", f32([1e10])), "high"),
        ("armnn-neon", defect("armnn-quantized-sum"), "high"),
        ("ort", defect("ort-float64-relu-clip"), "medium"),
        (in_numpy("add_aborts_on_bad_shapes"), lone("Add", counting(3), counting(2)), "medium"),
        (in_numpy("max_loses_nan"), lone("Max", f32([np.nan]), f32([1])), "low"),
        (in_numpy("two_faults_in_sub"), lone("Sub", i32([2**25 + 2]), i32([1])), "low"),
        (in_numpy("neg_wrong_when_huge"), lone("Neg", f32([1e30])), "low"),
        ("armnn-ref", defect("armnn-empty-against-one"), "low"),
        (
            "armnn-ref",
            lone("FullyConnected", counting(1, 2), counting(1, 1), declared=TensorType("float32", (1, 1))),
            "low",
        ),
    ],
)
def test_severity_follows_from_what_the_reduced_case_needs(run_on, target, case, severity):
    run = run_on([case] * (7 if "seventh" in target else 1), target)
    assert [entry.finding.severity for entry in run.reported()] == [severity]


def test_the_worst_finding_comes_first_and_a_rule_of_our_own_is_named(run_on):
    nan, ranks = lone("Max", f32([np.nan]), f32([1])), lone("Sub", counting(2, 3), counting(3))
    findings = [entry.finding for entry in run_on([nan, nan, ranks], changing("five")).reported()]
    assert [(found.severity, rule_of(found).partition(":")[0]) for found in findings] == [
        ("high", ""),
        ("low", "nnconform's"),
    ]
