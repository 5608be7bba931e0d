"""What real Arm NN answers, through the adapter."""

from dataclasses import replace

import numpy as np
import pytest

from nnconform.backends.armnn.model_text import decode, encode
from nnconform.backends.worker import Worker
from nnconform.graph.builder import Builder
from nnconform.graph.model import TensorType
from nnconform.graph.ops.table import OPS

on_cpus = pytest.mark.parametrize("target", ["armnn-ref", "armnn-neon"])
both_ways = pytest.mark.parametrize("declares", [True, False], ids=["declared", "inferred"])

A = np.float32([[1.5, -2, 7], [0.25, 3, -4.5]])
B = np.float32([[2, -2, 0.5], [-1, 8, 1.25]])
P, Q = A > 0, B > 0
CUBE = np.arange(1, 25, dtype="float32").reshape(2, 3, 4) / 4
MIDDLE = {"axes": (-2,), "keepdims": False}


def one_node(op, *operands, declares=True, **attrs):
    build = Builder()
    return build.case(build.node(op, *map(build.input, operands), **attrs), declares_shapes=declares)


def assert_gives(reply, *runs):
    assert reply.status == "ok", reply.message
    for outputs, expected in zip(reply.runs, runs, strict=True):
        for output, value in zip(outputs, expected, strict=True):
            assert TensorType.of(output) == TensorType.of(np.asarray(value))
            np.testing.assert_allclose(output, value, rtol=2e-5)


@on_cpus
@both_ways
def test_several_outputs_and_runs(run, target, declares):
    build = Builder()
    x = build.input(A, B)
    square = build.node("Mul", x, x)
    dense = build.node("FullyConnected", square, build.constant(B), build.constant(A[:, 0]))
    case = build.case(dense, square, x, square, declares_shapes=declares)
    assert_gives(run(target, case), *([v * v @ B.T + A[:, 0], v * v, v, v * v] for v in (A, B)))


@on_cpus
def test_integers(run, target):
    x = np.int32([[7, -3], [100, 0]])
    assert_gives(run(target, one_node("Sub", x, x[0])), [x - x[0]])


@on_cpus
def test_no_inputs(run, target):
    build = Builder()
    assert_gives(run(target, build.case(build.node("Sub", build.constant(A), build.constant(B)))), [A - B])


@on_cpus
def test_an_input_that_no_output_needs(run, target):
    build = Builder()
    build.input(A)
    build.node("Abs", build.input(A))
    assert_gives(run(target, build.case(build.node("Neg", build.input(B)))), [-B])


@on_cpus
def test_input_names_are_free_text(run, target):
    case = one_node("Neg", A)
    name, (node,) = "my é\n=input", case.graph.nodes
    graph = replace(case.graph, operands={name: TensorType.of(A)}, nodes=(replace(node, inputs=(name,)),))
    assert_gives(run(target, replace(case, graph=graph, runs=({name: A},))), [-A])


def test_an_empty_tensor(run):
    assert_gives(run("armnn-ref", one_node("Relu", A[:0])), [A[:0]])


@on_cpus
@both_ways
def test_results_of_rank_0(run, target, declares):
    build = Builder()
    total = build.node("ReduceSum", build.input(A[0]), axes=(0,), keepdims=False)
    outputs = [
        total,
        build.node("Neg", total),
        build.node("Mul", total, total),
        build.node("Add", total, build.input(B)),
        build.node("Reshape", build.input(A[:1, :1]), shape=()),
        build.node("Relu", build.node("Neg", build.input(A[0, 1]))),
    ]
    s = A[0].sum()
    assert_gives(run(target, build.case(*outputs, declares_shapes=declares)), [s, -s, s * s, s + B, A[0, 0], -A[0, 1]])


def test_decode_leaves_wrong_outputs_alone():
    to_scalar = one_node("ReduceSum", A[0], axes=(0,), keepdims=False).graph
    for shapes in ([], [(1, 1)], [(2,)], [(0,)], [(), (1,)]):
        assert [output.shape for output in decode(to_scalar, [np.zeros(shape) for shape in shapes])] == shapes
    assert decode(one_node("Neg", A[0, :1]).graph, [np.zeros(1)])[0].shape == (1,)


def test_inferred_shapes_are_not_passed_on():
    lines = encode(one_node("Add", A, B, declares=False).graph).decode().splitlines()
    assert "Add in=0,1 type=float32" in lines


@pytest.mark.parametrize(
    ("operand", "axes", "sent"),
    [
        (CUBE, (-1, 0), "2,0"),
        (CUBE, (3,), "3"),
        (CUBE, (-4,), "3"),
        (A[0, 0], (0,), "1"),
        (A[0, 0], (-1,), "1"),
    ],
)
def test_axes_keep_their_order_and_stay_out_of_range(operand, axes, sent):
    assert f"axes={sent}".encode() in encode(one_node("ReduceSum", operand, axes=axes, keepdims=True).graph).split()


@on_cpus
@pytest.mark.parametrize(
    ("case", "words"),
    [
        (one_node("Neg", A, declared=TensorType("float32", (3, 2))), "does not match the inferred shape"),
        (one_node("Concat", A, B[:, :2], axis=0), "must be the same size"),
        (one_node("Concat", A, B, axis=-3), "concatenationDimension"),
    ],
)
def test_arm_nn_refuses_in_its_own_words(run, target, case, words):
    reply = run(target, case)
    assert reply.status == "refused"
    assert words in reply.message


def boolean_constant():
    build = Builder()
    return build.case(build.node("And", build.input(P), build.constant(Q)))


@pytest.mark.parametrize(
    ("target", "case", "reason"),
    [
        ("armnn-ref", one_node("Xor", P, Q), "there is no layer for Xor"),
        ("armnn-ref", one_node("Neg", A.reshape(1, 1, 1, 1, 2, 3)), "a tensor has rank 5 at most"),
        ("armnn-ref", one_node("ReduceSum", CUBE[None, None], **MIDDLE), "a reduction takes rank 4 at most"),
        (
            "armnn-ref",
            one_node("ReduceSum", A, axes=(), keepdims=True),
            "an empty list of axes means every axis",
        ),
        ("armnn-ref", one_node("Concat", A, axis=0), "Concat takes two operands or more"),
        (
            "armnn-ref",
            one_node("Neg", A[0, :1], declared=TensorType("float32", ())),
            "a result of rank 0 is declared as [1]",
        ),
        ("armnn-neon", boolean_constant(), "Constant on Boolean: Unsupported DataType"),
        (
            "armnn-neon",
            one_node("Transpose", CUBE[None, None], perm=(4, 3, 2, 1, 0)),
            "Transpose on Float32: PermutationVector not supported.",
        ),
    ],
)
def test_unsupported(run, target, case, reason):
    reply = run(target, case)
    assert (reply.status, reply.message) == ("unsupported", reason)


def test_a_mistake_of_ours_is_not_a_refusal(launch):
    with Worker(replace(launch("armnn-ref"), encode=lambda graph: b"Network infer=0\nNoSuchLayer")) as worker:
        assert worker.run(one_node("Neg", A), 60).status == "undecided"


def test_options(launch):
    with Worker(launch("armnn-neon", fastmath="on", cpu="cortex-a53")) as worker:
        assert_gives(worker.run(one_node("FullyConnected", A, B), 60), [A @ B.T])


def test_gpu_acc_fails_to_load_a_comparison_of_different_ranks(run):
    reply = run("armnn-opencl", one_node("Greater", A, B[0]))
    assert reply.status == "refused"
    assert "must have the same number of dimensions" in reply.message


def test_gpu_acc_sums_the_wrong_axes_when_they_are_unsorted(run):
    x = np.arange(8, dtype="float32").reshape(2, 2, 2)
    reply = run("armnn-opencl", one_node("ReduceSum", x, axes=(2, 1), keepdims=False))
    assert_gives(reply, [x.sum((0, 2))])  # Right would be x.sum((2, 1)).


def test_a_kernel_that_pocl_cannot_build_is_undecided(launch):
    on_pocl = launch("armnn-opencl")
    if "POCL_CACHE_DIR" not in on_pocl.env:
        pytest.skip("this machine has a GPU")
    # This spoils the activation kernel alone, so the worker still starts.
    env = {**on_pocl.env, "POCL_EXTRA_BUILD_FLAGS": "-Dactivation_layer=1"}
    with Worker(replace(on_pocl, env=env)) as worker:
        replies = [worker.run(one_node(op, *[A] * OPS[op].arity[0]), 120) for op in ("Relu", "Relu", "Add")]
    assert [reply.status for reply in replies] == ["undecided", "undecided", "ok"]


def dequantized(x, scale, *others):
    build = Builder()
    operand = build.input(x)
    real = build.node("DequantizeLinear", operand, build.constant(np.float32(scale)), build.constant(x.dtype.type(3)))
    return build.case(real, *(build.node(op, operand) for op in others))


@on_cpus
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_constant_parameters_of_dequantize_linear_become_its_operands_type(run, target, dtype):
    x = np.array([1, 3, 100], dtype)
    assert_gives(run(target, dequantized(x, 0.5)), [np.float32([-1, 0, 48.5])])
    assert run(target, dequantized(x, 0.5, "Abs")).status == "unsupported"


def test_a_shape_that_is_read_is_unsupported(run):
    build = Builder()
    reply = run("armnn-ref", build.case(build.node("Neg", build.node("Shape", build.input(A)))))
    assert (reply.status, reply.message) == ("unsupported", "shapes and the indices of GatherNd are int32")
