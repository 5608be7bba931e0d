"""The public optimizers, at the releases that nnconform installs, on defects that were confirmed without it."""

import numpy as np
import pytest
from cases import counting, f32

from nnconform.graph.builder import Builder


def relu_of_negative_clip(graph):
    return graph.node("Relu", graph.node("Clip", graph.input(f32([2])), min=-5.0, max=-1.0))


def clamp_by_a_higher_rank(graph):
    lower = graph.node("Max", graph.input(f32([2])), graph.constant(f32([[1]])))
    return graph.node("Min", lower, graph.constant(f32(3)))


def dynamic_size_that_broadcasts(graph):
    return graph.node("Add", graph.input(counting(2)), graph.input(counting(2), counting(1)))


def zeros_into_max_pool(graph):
    image = graph.input(-np.ones((1, 1, 2, 2), np.float32))
    padded = graph.node("Pad", image, before=(0, 0, 1, 1), after=(0, 0, 1, 1))
    return graph.node("MaxPool", padded, kernel=(2, 2), layout="NCHW")


def zeros_into_padded_average_pool(graph):
    padded = graph.node("Pad", graph.input(np.ones((1, 1, 2, 2), np.float32)), before=(0, 0, 1, 0), after=(0,) * 4)
    return graph.node("AveragePool", padded, kernel=(2, 2), pads=(0, 0, 1, 1), layout="NCHW")


def dilated_conv_with_same_padding(graph):
    """ONNX Runtime refuses the original, and both executors get a wrong result from the optimized graph."""
    image, weights = graph.input(counting(1, 1, 1, 5)), graph.constant(counting(1, 1, 1, 3))
    return graph.node("Conv", image, weights, auto_pad="SAME_UPPER", dilations=(1, 2), layout="NCHW")


DEFECTS = {
    "onnxscript": [
        (relu_of_negative_clip, "wrong-value", "FuseSuccessiveReluClip"),
        (clamp_by_a_higher_rank, "wrong-shape", "FuseMaxMinToClip"),
        (dilated_conv_with_same_padding, "wrong-shape", "NormalizePadFormatConv"),
    ],
    "onnxslim": [(dynamic_size_that_broadcasts, "wrong-shape", "shape_inference")],
    "onnxoptimizer": [
        (zeros_into_max_pool, "wrong-value", "fuse_pad_into_pool"),
        (zeros_into_padded_average_pool, "wrong-value", "fuse_pad_into_pool"),
    ],
}


def test_a_graph_that_only_onnx_reference_runs_gives_no_finding(runner_for):
    """The fusion is right. ONNX Runtime has no float64 kernel, and onnx.reference gives each group the first bias."""
    graph = Builder()
    image, weights = graph.input(np.ones((1, 4, 1, 1))), graph.constant(np.ones((4, 1, 1, 1)))
    spread = graph.node("ConvTranspose", image, weights, groups=4, layout="NCHW")
    statistics = [graph.constant(np.arange(start, start + 4.0)) for start in (1, 2, 3, 4)]
    case = graph.case(graph.node("BatchNormalization", spread, *statistics, layout="NCHW"))
    verdict = runner_for("onnxscript").examine(case)
    assert (verdict.status, verdict.message) == ("undecided", "ONNX Runtime fails the original graph too")


@pytest.mark.parametrize("target", DEFECTS)
def test_each_defect_is_one_finding_that_names_its_pass(run_on, target):
    cases = [graph.case(build(graph)) for build, *_ in DEFECTS[target] for graph in [Builder()]]
    found = sorted((e.finding.fingerprint.kind, e.finding.culprit.names[-1]) for e in run_on(cases, target).reported())
    assert found == sorted((kind, name) for _, kind, name in DEFECTS[target])
