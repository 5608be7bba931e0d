"""Every row, on real Arm NN, against ONNX Runtime. Attributes are uneven, so that two swapped fields show."""

import numpy as np
import onnxruntime
import pytest

from nnconform.backends.armnn.rows import ROWS
from nnconform.backends.target import Unavailable
from nnconform.backends.worker import Worker
from nnconform.generators.space import space_of
from nnconform.generators.strategies import draw_batch
from nnconform.graph.builder import Builder
from nnconform.graph.formats.onnx.writer import to_onnx
from nnconform.graph.model import Quant, TensorType
from nnconform.graph.ops.table import OPS, family


def values(*shape, dtype="float32"):
    numbers = np.random.default_rng(shape).uniform(-7, 7, shape)
    return np.asarray(numbers + 7 * (dtype == "uint8")).astype(dtype)


def node(op, *operands, fixed=(), quants=(), declares=True, **attrs):
    """`fixed` are constants that follow the operands, and `quants` has one for each of both that needs one."""
    build = Builder()
    adders = [build.input] * len(operands) + [build.constant] * len(fixed)
    quants = [*quants, *[Quant()] * len(adders)]
    names = [add(value, quant=quant) for add, value, quant in zip(adders, [*operands, *fixed], quants, strict=False)]
    return build.case(build.node(op, *names, **attrs), declares_shapes=declares)


A, CUBE, IMAGE = values(2, 3), values(2, 3, 4), values(2, 4, 6, 4)
B = np.where([[True, False, False]], A, A[::-1])
WINDOW = {"strides": (1, 2), "pads": (1, 2, 0, 1)}
SPREAD = {**WINDOW, "dilations": (2, 1)}
NHWC = {"layout": "NHWC"}
HALVES, QUARTERS = Quant((0.5,), 3), Quant((0.25,), -2)
BYTES = values(2, 4, 6, 4, dtype="int8")
BIAS = np.int32([40, -90, 7, 0])


def image_examples(layout):
    weights = values(5, 2, 3, 4) if layout == "NHWC" else values(5, 4, 2, 3)
    return [
        ("Conv", [IMAGE], {"fixed": [weights, values(5)], "groups": 1, **SPREAD}),
        ("DepthwiseConv", [IMAGE], {"fixed": [values(1, 2, 3, 8), values(8)], **SPREAD}),
        ("ConvTranspose", [IMAGE], {"fixed": [weights, values(5)], **WINDOW}),
        *((op, [IMAGE], {"kernel": (2, 3), **WINDOW}) for op in family("pooling")),
        ("BatchNormalization", [IMAGE], {"fixed": abs(values(4, 4)), "epsilon": 0.5}),
        *((op, [IMAGE], {"block": 2}) for op in ("DepthToSpace", "SpaceToDepth")),
        ("Resize", [IMAGE], {"sizes": (7, 5), "mode": "nearest", "coordinates": "asymmetric"}),
        ("Resize", [IMAGE], {"sizes": (7, 5), "mode": "linear", "coordinates": "half_pixel"}),
        ("Resize", [IMAGE], {"sizes": (7, 5), "mode": "linear", "coordinates": "align_corners"}),
    ]


def per_channel(axis):
    return {"quants": [HALVES, Quant((0.5, 0.25, 1.0, 0.125), 0, axis)], "quant": Quant((2.0,), -5), **NHWC}


EXAMPLES = [
    *((op, [A, B], {}) for op in ("Add", "Sub", "Mul", "Div", "Max", "Min", "SquaredDifference")),
    *((op, [A, B], {}) for op in family("comparison")),
    *((op, [A, B[0]], {}) for op in ("PRelu", "BiasAdd")),
    *((op, [A > 0, B > 1], {}) for op in ("And", "Or")),
    *((op, [CUBE], {}) for op in ("Relu", "Relu6", "Sigmoid", "Tanh", "HardSwish", "Softplus")),
    *((op, [CUBE], {}) for op in ("Abs", "Neg", "Exp", "Sin", "Floor", "Ceil", "Identity")),
    *((op, [abs(A)], {}) for op in ("Log", "Sqrt", "Rsqrt")),
    *((op, [A], {"alpha": 0.25}) for op in ("LeakyRelu", "Elu")),
    *((f"Reduce{op}", [CUBE], {"axes": (-2,), "keepdims": False}) for op in ("Sum", "Mean", "Max", "Min", "Prod")),
    *((op, [CUBE], {"axis": -2, "keepdims": False}) for op in ("ArgMax", "ArgMin")),
    *((op, [CUBE], {"axis": axis}) for op in ("Softmax", "LogSoftmax") for axis in (1, -1)),
    *((op, [IMAGE], {**attrs, "layout": way}) for way in ("NHWC", "NCHW") for op, _, attrs in image_examples(way)),
    *(("L2Normalization", [IMAGE], {"axes": (axis,), "epsilon": 30.0}) for axis in (1, -1)),
    *((op, [IMAGE], {}) for op in family("global pooling")),
    ("InstanceNormalization", [IMAGE], {"fixed": np.float32([[3] * 4, [-2] * 4]), "epsilon": 0.5}),
    ("LRN", [IMAGE], {"size": 3, "alpha": 0.25, "beta": 0.75, "bias": 2.0}),
    ("GatherND", [A], {"fixed": [np.int64([[1], [0], [1]])]}),
    ("Shape", [CUBE], {}),
    ("Pow", [abs(A), B], {}),
    ("Not", [A > 0], {}),
    ("Clip", [CUBE], {"min": -1.0, "max": 2.5}),
    ("ReduceMax", [CUBE], {"axes": (0, 2), "keepdims": True}),
    ("FullyConnected", [A, values(4, 3)], {}),
    ("MatMul", [CUBE, values(2, 4, 5)], {}),
    ("Gemm", [A, values(2, 4)], {"alpha": 1.0, "beta": 0.5, "transA": True, "transB": False}),
    ("Gemm", [A], {"fixed": [values(3, 4), values(4)], "alpha": 1.0, "beta": 1.0, "transA": False, "transB": False}),
    ("Cast", [A], {"to": "int32"}),
    ("Quantize", [A], {"to": "quint8", "quant": Quant((0.125,), 100)}),
    ("Dequantize", [BYTES], {"quants": [HALVES]}),
    ("Reshape", [A], {"shape": (3, 1, 2)}),
    ("Squeeze", [A[:, None]], {"axes": (-2,)}),
    ("Unsqueeze", [A], {"axes": (0, -1)}),
    ("Transpose", [CUBE], {"perm": (1, 2, 0)}),
    ("Concat", [A, B[:, :2], B], {"axis": -1}),
    ("Tile", [A], {"repeats": (3, 2)}),
    ("Slice", [CUBE], {"starts": (1, 0, -1), "ends": (2**40, 3, -5), "steps": (1, 2, -1)}),
    ("Split", [CUBE], {"axis": -1, "sizes": (1, 2, 1)}),
    ("Pad", [A], {"before": (1, 0), "after": (2, 3), "value": 1.5}),
    ("Gather", [CUBE, np.int32([2, 0])], {"axis": -2}),
    ("Add", [A.astype("float16"), B.astype("float16")], {}),
    ("Sub", [values(2, 3, dtype="int32"), values(3, dtype="int32")], {}),
    ("Add", [BYTES, BYTES[::-1]], {"quants": [HALVES, QUARTERS], "quant": Quant((0.125,), 9)}),
    ("Pad", [BYTES], {"quants": [HALVES], "before": (0, 1, 0, 0), "after": (0, 0, 2, 0), "value": 4.0}),
    ("Softmax", [values(2, 3, dtype="uint8")], {"quants": [HALVES], "quant": Quant((1 / 256,)), "axis": -1}),
    ("FullyConnected", [BYTES[0, 0]], {"fixed": [BYTES[1, 1, :4], BIAS], "quants": [HALVES, QUARTERS]}),
    ("Conv", [BYTES], {"fixed": [values(4, 2, 3, 4, dtype="int8"), BIAS], "groups": 1, **SPREAD, **per_channel(0)}),
    ("DepthwiseConv", [BYTES], {"fixed": [values(1, 2, 3, 4, dtype="int8"), BIAS], **SPREAD, **per_channel(3)}),
    ("ConvTranspose", [BYTES], {"fixed": [values(4, 2, 3, 4, dtype="int8"), BIAS], **WINDOW, **per_channel(0)}),
]
NEON_DECLINES = {"Ceil", "Shape"}


def assert_right(reply, case, tolerance=2e-5):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    (expected,) = onnxruntime.InferenceSession(to_onnx(case.graph), options).run(None, dict(case.runs[0]))
    assert reply.status == "ok", reply.message
    ((output,),) = reply.runs
    assert TensorType.of(output) == TensorType.of(expected)
    allowed = 1 if TensorType.of(output, Quant()).quant else tolerance * max(1, abs(expected.astype(float)).max())
    np.testing.assert_allclose(output.astype(float), expected.astype(float), rtol=0, atol=allowed)


def test_every_row_has_an_example():
    assert set(ROWS) == {op for op, _, _ in EXAMPLES} <= set(OPS)


@pytest.mark.parametrize("target", ["armnn-ref", "armnn-neon"])
@pytest.mark.parametrize("declares", [True, False], ids=["declared", "inferred"])
@pytest.mark.parametrize(("op", "operands", "attrs"), EXAMPLES, ids=[op for op, _, _ in EXAMPLES])
def test_layer(run, target, declares, op, operands, attrs):
    case = node(op, *operands, declares=declares, **attrs)
    reply = run(target, case)
    if target == "armnn-neon" and op in NEON_DECLINES:
        assert reply.status == "unsupported"
    else:
        assert_right(reply, case)


@pytest.mark.parametrize("wanted", ["Add", "Tanh", "ReduceSum", "Conv", "MaxPool"])
def test_gpu_acc(run, wanted):
    case = next(node(op, *operands, **attrs) for op, operands, attrs in EXAMPLES if op == wanted)
    assert_right(run("armnn-opencl", case), case)


def test_neon_ignores_the_scale_of_a_quantized_sum(run):
    case = node("ReduceSum", np.uint8([2, 4]), quant=Quant((2.0,)), axes=(0,), keepdims=True)
    assert [run(target, case).runs[0][0].tolist() for target in ("armnn-ref", "armnn-neon")] == [[3], [6]]


@pytest.mark.parametrize("target", ["armnn-ref", "armnn-neon"])
def test_most_generated_cases_are_supported(launch, run, target):
    space = space_of().within(launch(target).has)
    statuses = [run(target, case).status for index in range(4) for case in draw_batch(space, 1, index, 50)]
    assert "undecided" not in statuses  # That would be a mistake of the worker's.
    assert statuses.count("unsupported") < len(statuses) / 3


def shared_bias():
    build = Builder()
    x, bias = build.input(BYTES[0, 0, :4], quant=HALVES), build.constant(BIAS)
    return build.case(build.node("FullyConnected", x, x, bias), build.node("Neg", bias))


def growing():
    build = Builder()
    return build.case(build.node("Neg", build.input(A[:1], A)))


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (growing(), "sizes are fixed"),
        (shared_bias(), "a quantized bias has a scale"),
        (node("Neg", A.astype("float64")), "there is no float64"),
        (node("Conv", IMAGE, values(4, 2, 3, 2), groups=2, **SPREAD, **NHWC), "has no groups"),
        (node("BatchNormalization", IMAGE, *values(4, 4), epsilon=0.5, **NHWC), "must be constants"),
        (node("ArgMax", A, axis=0, keepdims=True), "always drops its axis"),
        (node("MatMul", A, A[0]), "rank 2 at least"),
        (node("Softmax", values(3, dtype="uint8"), axis=0), "has scale 1/256"),
        (node("L2Normalization", CUBE, axes=(1,), epsilon=0.5), "along the channels only"),
        (node("InstanceNormalization", IMAGE, fixed=values(2, 4), epsilon=0.5), "one scale and one bias"),
        (node("GatherND", A, fixed=[np.int64([[-1]])]), "no negative indices"),
        (node("GatherND", A, fixed=[np.int64([[1], [0]])], batch_dims=1), "no batch axes"),
        (node("Squeeze", A, axes=(0,)), "the caller's to check"),
        (node("Split", A, axis=5, sizes=(1, 1)), "the caller's to check"),
    ],
)
def test_what_the_api_cannot_say(run, case, reason):
    reply = run("armnn-ref", case)
    assert reply.status == "unsupported"
    assert reason in reply.message


def test_fp16_is_not_silently_ignored(launch):
    with pytest.raises(Unavailable, match="would ignore fp16=on"):
        Worker(launch("armnn-neon", fp16="on", cpu="cortex-a53")).start()


def test_fp16_computes_float32_in_half_precision(launch, run):
    target = "armnn-ref"
    case, halved = node("Mul", A, B), launch(target, fp16="on")
    with Worker(halved) as worker:
        reply = worker.run(case, 60)
    assert (halved.precision, launch(target).precision) == ("float16", "float64")
    assert_right(reply, case, tolerance=2e-3)
    assert not np.array_equal(reply.runs[0][0], run(target, case).runs[0][0])


def test_rewrites_are_named(launch):
    build = Builder()
    padded = build.node("Pad", build.input(IMAGE), before=(0, 1, 1, 0), after=(0, 1, 1, 0), value=0.0)
    convolved = build.node("Conv", padded, build.constant(values(5, 2, 3, 4)), groups=1, **SPREAD, **NHWC)
    with Worker(launch("armnn-neon")) as worker:
        worker.start()
        assert worker.rewrites(node("Neg", A), 60) == []
        assert worker.rewrites(build.case(build.node("Relu", convolved)), 60) == [
            "fused Relu into folded Pad into Conv",
            "removed Activation",
            "removed Pad",
        ]
        assert worker.rewrites(node("Add", A, B[0]), 60) == ["added Reshape"]


def test_float16_on_a_device_without_it_is_unsupported(launch, run):
    if launch("armnn-opencl").has("Relu", "float16"):
        pytest.skip("this machine has a GPU")
    assert run("armnn-opencl", node("Relu", np.float16([1]))).status == "unsupported"
