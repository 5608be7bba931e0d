"""How many small graphs a second each built-in backend's worker takes. Each graph is compiled once and run twice.

Run as `python benchmarks/builtin_speed.py [GRAPHS]`.
"""

import itertools
import os
import sys
import time

import numpy as np

from nnconform.backends.builtin.targets import KINDS
from nnconform.backends.worker import Worker
from nnconform.graph.builder import Builder
from nnconform.graph.model import Array, Case, Shape

RUNS = 2
OPS = ["Add", "Mul", "Div", "Max", "Pow", "Relu", "Tanh", "Exp", "ReduceSum", "Transpose", "Concat", "MatMul"]


def chain(random: np.random.Generator) -> Case:
    """One to six nodes, on a tensor of rank 1 to 4 whose sizes are 1 to 5."""
    builder = Builder()

    def values(shape: Shape) -> list[Array]:
        return [random.normal(size=shape).astype("float32") for _ in range(RUNS)]

    last = builder.input(*values(tuple(random.integers(1, 6, random.integers(1, 5)).tolist())))
    for op in random.choice(OPS, random.integers(1, 7)).tolist():
        shape = builder.types[last].shape
        axes = tuple(random.permutation(len(shape)).tolist())
        if op in ("Relu", "Tanh", "Exp"):
            last = builder.node(op, last)
        elif op == "ReduceSum":
            last = builder.node(op, last, axes=axes[:2], keepdims=True)
        elif op == "Transpose":
            last = builder.node(op, last, perm=axes)
        elif op == "Concat":
            last = builder.node(op, last, last, axis=axes[0])
        elif op == "MatMul":
            last = builder.node(op, last, builder.input(*values((shape[-1], 3))))
        else:
            last = builder.node(op, last, builder.input(*values(shape[axes[0] :])))
    return builder.case(last)


def convolution(random: np.random.Generator) -> Case:
    """A padded 3 by 3 convolution, a normalization and a Relu, on one image whose sizes are 1 to 5."""
    builder = Builder()
    height, width, depth, filters = random.integers(1, 6, 4).tolist()
    image = builder.input(*random.random((RUNS, 1, height, width, depth), "float32"))
    weights = builder.constant(random.random((filters, 3, 3, depth), "float32"))
    last = builder.node(
        "Conv", image, weights, strides=(1, 1), dilations=(1, 1), pads=(1,) * 4, groups=1, layout="NHWC"
    )
    parameters = map(builder.constant, random.random((4, filters), "float32"))
    last = builder.node("BatchNormalization", last, *parameters, epsilon=0.5, layout="NHWC")
    return builder.case(builder.node("Relu", last))


def cpu_seconds() -> float:
    """The CPU time of this process, and of the workers that have ended."""
    return sum(os.times()[:4])


def main(count: int) -> None:
    random = np.random.default_rng(0)
    suites = {make.__name__: [make(random) for _ in range(count)] for make in (chain, convolution)}
    for (name, kind), (suite, cases) in itertools.product(KINDS.items(), suites.items()):
        with Worker(kind.set_up({}, print)) as worker:
            launched, used = time.perf_counter(), cpu_seconds()
            worker.start()
            ready = time.perf_counter()
            for case in cases:
                if (reply := worker.run(case, timeout=10)).status != "ok":
                    sys.exit(f"{name}: {reply.status}: {reply.message}")
            rate = count / (time.perf_counter() - ready)
        print(
            f"{name:15} {suite:12} {rate:5.0f} graphs/s, {count / (cpu_seconds() - used):5.0f} per CPU second with "
            f"the start, which takes {ready - launched:.2f} s  {worker.version}"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 3000)
