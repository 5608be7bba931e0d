"""Real defects of real runtimes: each has its right value, and each still shows."""

import numpy as np
import pytest
from cases import in_numpy

from nnconform import load_case
from nnconform.generators.suite.groups import REGRESSIONS, regression_path
from nnconform.oracles.expectation import expect

BOTH = ("armnn-ref", "armnn-neon")
FAULTS = {
    "fc-bias-shape": [[15, 31], [21, 45]],
    "runtime-operand-not-broadcast": [[[[11, 22], [13, 24]]]],
    "reduce-first-axis-only": [10, 26],
    "reduce-chain-unsorted": [4, 8],
    "comparison-not-reshaped": [[False, True], [True, False]],
    "logical-not-reshaped": [[True, True], [True, False]],
    "reshape-refuses-bool": [[False, True], [False, False]],
    "support-ignores-shapes": None,
    "broadcast-zero-takes-max": np.zeros((0, 2)),
    "declared-shape-unchecked": [2, 4, 6],
}
# The right value, or None if the graph must be refused, and where the defect shows.
DEFECTS = {
    "armnn-comparison-ranks": ([[False, True], [True, False]], BOTH),
    "armnn-logical-ranks": ([[True, False], [False, False]], BOTH),
    "armnn-unsorted-axes": ([6, 22], ("armnn-neon",)),
    "armnn-incompatible-shapes": (None, BOTH),
    "armnn-empty-against-one": ([], ("armnn-ref",)),
    "armnn-scalar-operand": ([11, 12], BOTH),
    "armnn-quantized-sum": ([3], ("armnn-neon",)),
    "ort-transposed-matrix-times-vector": ([30, 36, 42], ("ort",)),
    "ort-float64-relu-clip": ([0, 2, 6], ("ort",)),
    "old-ort-scale-loses-an-axis": ([[[44, 56], [98, 128]]], ()),
    "old-ort-identity-transpose": ([[8, 12], [18, 26]], ()),
    "old-ort-empty-times-vector": ([], ()),
    "converter-scalar-plus-constant": ([[41, 60]], ("tflite-converter",)),
    "converter-l2-after-transpose": ([[1 / 3], [2 / 3], [2 / 3]], ("tflite-converter",)),
    **{f"fixed-{fault}": (right, (f"builtin-neon,fault={fault}",)) for fault, right in FAULTS.items()},
}


def load(name):
    return load_case(regression_path(name))


def test_every_file_is_a_regression_case():
    assert {path.stem for path in regression_path("any").parent.iterdir()} == REGRESSIONS.keys()


@pytest.mark.parametrize("name", REGRESSIONS)
def test_both_oracles_give_the_right_value(name):
    expected = expect(load(name))
    assert expected.confirmed_by == ("TensorFlow", "ONNX Runtime")
    if DEFECTS[name][0] is None:
        assert not expected.result
    else:
        np.testing.assert_allclose(expected.result[0][0], np.array(DEFECTS[name][0], float), rtol=1e-6)


@pytest.mark.parametrize(("name", "target"), [(name, t) for name, (_, targets) in DEFECTS.items() for t in targets])
def test_the_defect_still_shows(runner_for, name, target):
    assert runner_for(target).examine(load(name)).kind == REGRESSIONS[name]


def test_a_right_runtime_passes(runner_for):
    runner = runner_for(in_numpy("reordered"))
    assert [name for name in REGRESSIONS if runner.examine(load(name)).status != "passed"] == []


@pytest.mark.parametrize("name", [name for name in DEFECTS if name.startswith("old-ort")])
def test_the_current_onnx_runtime_has_fixed_it(runner_for, name):
    assert runner_for("ort").examine(load(name)).status == "passed"
