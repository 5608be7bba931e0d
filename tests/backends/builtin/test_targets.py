"""Refusals, options and set-up, as the fuzzer sees them."""

import json
import os
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from cases import lone

from nnconform.backends.builtin import build
from nnconform.backends.builtin.launches import kernel_name
from nnconform.backends.builtin.network import Layer
from nnconform.backends.builtin.targets import KINDS
from nnconform.backends.target import Unavailable
from nnconform.backends.worker import Worker
from nnconform.graph.builder import Builder
from nnconform.graph.model import DTYPES, TensorType
from nnconform.graph.ops.table import OPS


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


def two_batch_sizes():
    builder = Builder()
    return builder.case(builder.node("Neg", builder.input(ones(2), ones(3))))


WINDOW = {"strides": (1, 1), "dilations": (1, 1), "pads": (0, 0, 0, 0), "groups": 1, "layout": "NHWC"}
PIXEL = ones(1, 1, 1, 1)
INVALID = {
    "MatMul(float32[2,1,1], float32[3,1,1]): the shapes cannot broadcast": lone("MatMul", ones(2, 1, 1), ones(3, 1, 1)),
    "Conv(float32[1,1,1,3], float32[1,1,1,2]): the weights take 2 channels, but the image has 3": lone(
        "Conv", ones(1, 1, 1, 3), ones(1, 1, 1, 2), **WINDOW
    ),
    "Conv(float32[1,1,1,1], int32[1,1,1,1]): the operands' types do not match": lone(
        "Conv", PIXEL, PIXEL.astype("int32"), **WINDOW
    ),
    "Add(float32[3], float32[2]): the shapes cannot broadcast": lone("Add", ones(3), ones(2)),
    "Less(float32[0], float32[2]): the shapes cannot broadcast": lone("Less", ones(0), ones(2)),
    "Mul(float32[], int32[]): the operands' types do not match": lone("Mul", ones(), ones(dtype="int32")),
    "Where(bool[], int32[], float32[]): the operands' types do not match": lone(
        "Where", ones(dtype="bool"), ones(dtype="int32"), ones()
    ),
    "Concat(float32[2]): a tensor of rank 1 has no axis -2": lone("Concat", ones(2), axis=-2),
    "Neg(float32[2]): the result is float32[2], but is declared float32[1,2]": lone(
        "Neg", ones(2), declared=TensorType("float32", (1, 2))
    ),
}


@pytest.mark.parametrize("message", INVALID)
def test_a_refusal_names_the_layer_and_its_operands(run, target, message):
    reply = run(target, INVALID[message])
    assert (reply.status, reply.message) == ("refused", f"LayerError: y0 = {message}")


def test_undeclared_shapes_are_not_looked_at(run, target):
    reply = run(target, lone("Neg", ones(2), declared=TensorType("float32", (7, 7)), declares_shapes=False))
    assert reply.runs[0][0].tolist() == [-1, -1]


def test_an_input_of_another_shape_is_refused(run, target):
    case = replace(lone("Neg", ones(2, 3)), runs=({"x0": ones(3, 2)},))
    assert run(target, case).message == "ValueError: input x0 must be float32[2,3]"


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (lone("Neg", ones(*[1] * 7)), "a tensor has more than 6 axes"),
        *((lone("Neg", ones(dtype=dtype)), f"no {dtype} tensors") for dtype in ("float16", "float64", "int64")),
        (lone("Conv", *[PIXEL.astype("int8")] * 2, ones(1, dtype="int32"), **WINDOW), "no qint8 tensors"),
        (lone("Gather", ones(2), ones(dtype="int32"), axis=0), "no Gather kernel"),
        (lone("MatMul", *[ones(2, dtype="int32")] * 2), "no MatMul kernel for int32"),
        (two_batch_sizes(), "no dynamic sizes"),
        (
            lone("Conv", PIXEL, PIXEL, **WINDOW | {"strides": (1, 2**31)}),
            "a window reaches further than the kernels can index",
        ),
        (lone("Add", ones(2**16, 1), ones(2**16)), "a tensor is larger than the device's largest buffer"),
    ],
)
def test_what_a_backend_lacks_is_unsupported(run, target, case, message):
    reply = run(target, case)
    assert (reply.status, reply.message) == ("unsupported", message)


@pytest.mark.parametrize(
    ("without", "case", "why"),
    [
        ("equalise-ranks", lone("Add", ones(2, 2), ones(2)), "equal rank"),
        ("widen-matmuls", lone("MatMul", ones(2), ones(2)), "equal rank"),
        ("chain-reduces", lone("ReduceSum", ones(2, 2), axes=(0, 1), keepdims=True), "exactly one axis"),
        ("lay-out-biases", lone("FullyConnected", ones(2, 2), ones(2, 2), ones(2)), "no bias"),
    ],
)
def test_the_kernels_need_the_passes(without, case, why):
    with Worker(KINDS["builtin-neon"].set_up({"without": without}, print)) as worker:
        reply = worker.run(case, timeout=30)
    assert reply.status == "refused"
    assert why in reply.message


def test_has_names_exactly_the_kernels(target):
    launch = pickle.loads(pickle.dumps(KINDS[target].set_up({}, print)))
    options = dict(argument.split("=", 1) for argument in launch.command[3:])
    script = (
        "import json, sys; from nnconform.backends.builtin.adapter import open_device;"
        "kernels = open_device(json.loads(sys.argv[1])).kernels; print(*(k for k in sys.argv[2:] if k in kernels))"
    )
    names = {(op, dtype): kernel_name(Layer(op, (), ""), [TensorType(dtype, ())]) for op in OPS for dtype in DTYPES}
    command = [sys.executable, "-c", script, json.dumps(options), *names.values()]
    kernels = subprocess.check_output(command, env=os.environ | launch.env, text=True).split()
    assert {pair for pair in names if launch.has(*pair)} == {pair for pair in names if names[pair] in kernels}


def test_rewrites_name_the_passes_that_changed_something(target):
    b = Builder()
    x = b.input(PIXEL)
    active = b.node("Relu", b.node("Conv", x, x, b.input(ones(1)), **WINDOW))
    shifted = b.node("Tanh", b.node("Add", active, b.input(ones())))
    case = b.case(b.node("ReduceSum", shifted, axes=(0, 1), keepdims=True))
    with Worker(KINDS[target].set_up({}, print)) as worker:
        worker.start()
        assert worker.rewrites(lone("ReduceSum", ones(2), axes=(-1,), keepdims=True), timeout=30) == []
        assert worker.rewrites(case, timeout=30) == [
            "equalise-ranks",
            "chain-reduces",
            "fuse-activations: Conv+Relu",
            "fuse-activations: Add+Tanh",
        ]


def test_a_wrong_device_lists_the_devices():
    with pytest.raises(Unavailable, match=r"no OpenCL device 'abacus'; the devices are 0: \w"):
        KINDS["builtin-opencl"].set_up({"device": "abacus"}, print)


def test_opencl_compiles_and_runs_with_no_linker_and_an_empty_cache(tmp_path, monkeypatch):
    kernels = tmp_path / "opencl" / "kernels.cl"
    kernels.parent.mkdir()
    kernels.write_text("UNARY(Neg, float32, -a)")  # One kernel takes the same route as all, in less time.
    for name in ("arguments.h", "adapter.py", "opencl/loops.cl"):
        (tmp_path / name).symlink_to(build.HERE / name)
    monkeypatch.setattr(build, "HERE", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("NNCONFORM_CACHE", str(tmp_path / "a cache"))
    said = []
    with Worker(KINDS["builtin-opencl"].set_up({"device": "0"}, said.append)) as worker:
        assert worker.run(lone("Neg", ones(2)), timeout=30).runs[0][0].tolist() == [-1, -1]
    assert said == ["compiling kernels.cl for builtin-opencl"]


def test_a_library_is_rebuilt_only_when_its_source_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("NNCONFORM_CACHE", str(tmp_path))
    source, said, libraries = tmp_path / "kernel.c", [], []
    for name in ("first", "first", "second"):
        source.write_text(f"void {name}(void) {{}}")
        libraries.append(build.neon_library(source, said.append))
    assert libraries[0] == libraries[1] != libraries[2]
    assert len(said) == 2


@pytest.mark.parametrize("module", ["targets", "adapter"])
def test_imports_stay_light_and_independent(module):
    script = f"import sys, nnconform.backends.builtin.{module}; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"unicorn", "pyopencl", "onnx", "tensorflow", "hypothesis", "nnconform.oracles"}
    assert not loaded & {"nnconform.graph.ops.table", "nnconform.graph.ops.shapes", "nnconform.graph.validity"}
