"""A model's scalars reach Arm NN as its own parser and delegate give them, with the shape [1]."""

import pytest
from cases import counting, f32
from filed import defect, filed

from nnconform.conformance.models.opening import open_here
from nnconform.conformance.models.windows import stages
from nnconform.conformance.triage.reducer import reductions
from nnconform.graph.builder import Builder
from nnconform.graph.casefile import format_case, load_case
from nnconform.graph.formats.tflite.writer import to_tflite

SCALARS = {
    "constant": lambda builder: builder.constant(f32(0.5)),
    "input": lambda builder: builder.input(f32(0.5)),
    "computed": lambda builder: builder.node("ReduceMax", builder.input(counting(3)), axes=(0,), keepdims=False),
}


def windows(folder, scalar):
    builder = Builder()
    case = builder.case(builder.node("Mul", builder.input(counting(2, 3)), SCALARS[scalar](builder)))
    (folder / "model.tflite").write_bytes(to_tflite(case.graph))
    model = open_here(folder / "model.tflite", None, {}).imported
    return [window.case(model) for stage in stages(model) for window in stage]


@pytest.mark.parametrize("target", ["armnn-ref", "armnn-neon"])
@pytest.mark.parametrize("scalar", SCALARS)
def test_every_window_with_a_scalar_passes(runner_for, tmp_path, target, scalar):
    runner = runner_for(target)
    assert {runner.examine(case).status for case in windows(tmp_path, scalar)} == {"passed"}


def test_a_reduced_case_file_is_still_a_models_and_any_other_meets_the_scalars_of_the_api(runner_for, tmp_path):
    runner = runner_for("armnn-neon")
    *_, reduced = reductions(
        windows(tmp_path, "constant")[0], lambda case: any(not t.shape for t in case.graph.operands.values())
    )
    (tmp_path / "case.json").write_text(format_case(reduced))
    stored, regression = load_case(tmp_path / "case.json"), defect("armnn-scalar-operand")
    assert [runner.examine(case).kind for case in (stored, regression)] == [None, "rejected-valid"]
    programs = [filed(runner, case)["repro.cpp"] for case in (stored, regression)]
    assert ["TensorShape(Dimensionality::Scalar)" in program for program in programs] == [False, True]
