"""Graphs and cases: immutable values that know nothing of how they are run."""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]
Attrs = Mapping[str, Any]
Tensors = Mapping[str, Array]
T = TypeVar("T")

FLOATS = ("float32", "float16", "float64")
INTEGERS = ("int32", "int64")
NUMBERS = FLOATS + INTEGERS
QUANTIZED = ("qint8", "quint8")
BOOLS = ("bool",)
NARROW = ("int8", "uint8", "int16")
"""These are plain integers. They have no scale, though two are stored as the quantized types are."""
DTYPES = NUMBERS + QUANTIZED + BOOLS + NARROW

ONLY_CARRIED = ("uint16", "uint32", "uint64")
"""No op of ours has these types, but an opaque node may."""

STORAGE = {dtype: np.dtype(dtype.removeprefix("q")) for dtype in DTYPES + ONLY_CARRIED}
"""The NumPy type that holds each of ours."""
_PLAIN = {STORAGE[dtype]: dtype for dtype in STORAGE if dtype not in QUANTIZED}
_WITH_SCALES = {STORAGE[dtype]: dtype for dtype in QUANTIZED}

OPSETS = range(13, 29)
"""The ONNX opsets that we can write."""
DEFAULT_OPSET = 17
"""A stored case that names no opset has this one, so it never changes."""


@dataclass(frozen=True)
class Quant:
    """The stored integer q stands for (q - zero_point) * scale."""

    scales: tuple[float, ...] = (1.0,)
    """Each scale is a value that a float32 holds exactly."""
    zero_point: int = 0
    axis: int | None = None
    """Weights may have a scale for each index along one axis. Their zero point is then 0."""


@dataclass(frozen=True)
class TensorType:
    dtype: str
    shape: Shape
    quant: Quant | None = None
    """A quantized type always has this, and no other type does."""

    @staticmethod
    def of(array: Array, quant: Quant | None = None) -> "TensorType":
        if quant and array.dtype in _WITH_SCALES:
            return TensorType(_WITH_SCALES[array.dtype], array.shape, quant)
        return TensorType(_PLAIN.get(array.dtype) or array.dtype.name, array.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"


@dataclass(frozen=True)
class Node:
    """`output` and `type` describe the first result, which for most ops is the only one."""

    op: str
    inputs: tuple[str, ...]
    output: str
    type: TensorType
    """The type that the graph declares for the result. It can be untrue only in an invalid graph."""
    attrs: Attrs = field(default_factory=dict)
    rest: tuple[tuple[str, TensorType], ...] = ()
    """The name and the type of each further result."""

    @staticmethod
    def of(op: str, inputs: Sequence[str], results: Mapping[str, TensorType], attrs: Attrs) -> "Node":
        first, *rest = results.items()
        return Node(op, tuple(inputs), *first, attrs, tuple(rest))

    @property
    def results(self) -> dict[str, TensorType]:
        return dict(((self.output, self.type), *self.rest))

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(self.results) if self.rest else (self.output,)

    def reads(self, source: "Node") -> bool:
        return any(name in self.inputs for name in source.outputs)

    def with_types(self, types: Iterable[TensorType]) -> "Node":
        """The node with another type for each result."""
        return Node.of(self.op, self.inputs, dict(zip(self.outputs, types, strict=True)), self.attrs)


def each_result(given: T | list[T]) -> list[T]:
    """The row of an op with several results returns a list, and any other row returns its one result bare."""
    return given if isinstance(given, list) else [given]


@dataclass(frozen=True, eq=False)
class Graph:
    operands: Mapping[str, TensorType]
    """Every tensor that no node computes: run-time inputs and constants."""
    constants: Tensors
    nodes: tuple[Node, ...]
    """Each node comes after those that it reads."""
    outputs: tuple[str, ...]
    declares_shapes: bool = True
    """Whether the runtime is told the shapes of results, or has to infer them."""
    dynamic: Mapping[str, Shape] = field(default_factory=dict)
    """The shape in the second run of each input whose sizes change. Types give the sizes of the first run."""
    from_model: bool = False
    """The graph was cut from a model file, so a runtime gets it as the runtime's own front end would build it."""
    private: frozenset[str] = frozenset()
    """Operands whose values and per-channel scales are the user's own, or were computed from those.

    This also holds the results of each opaque node that has such values in its attributes.
    """
    opset: int = DEFAULT_OPSET
    """The version of ONNX in which the graph is written. It does not change what an op means."""

    @cached_property
    def inputs(self) -> Mapping[str, TensorType]:
        return {name: type_ for name, type_ in self.operands.items() if name not in self.constants}

    @cached_property
    def types(self) -> Mapping[str, TensorType]:
        types = dict(self.operands)
        for node in self.nodes:
            types[node.output] = node.type
            types.update(node.rest)
        return types

    @cached_property
    def spare(self) -> frozenset[str]:
        """The results that no node reads and that are not outputs, though another result of their node is used."""
        several = [node.outputs for node in self.nodes if node.rest]
        used = {*self.outputs, *(name for node in self.nodes for name in node.inputs)} if several else set()
        return frozenset(name for names in several if used.intersection(names) for name in names) - used

    @cached_property
    def digest(self) -> bytes:
        structure = repr((dict(self.operands), self.nodes, self.outputs, self.declares_shapes, sorted(self.dynamic)))
        origin = "from a model" * self.from_model + ",".join(sorted(self.private))
        return _digest(f"{structure}{origin} {self.opset}".encode(), [self.constants])

    def open_axes(self, name: str) -> tuple[int, ...]:
        """The axes of an input whose size changes between runs, and so is not declared."""
        first = self.operands[name].shape
        return tuple(axis for axis, size in enumerate(self.dynamic.get(name, ())) if size != first[axis])

    @property
    def changes_inner_sizes(self) -> bool:
        return any(any(self.open_axes(name)) for name in self.dynamic)

    def nodes_behind(self, names: Iterable[str]) -> tuple[Node, ...]:
        """The nodes that the named tensors depend on, in order."""
        needed = set(names)
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.outputs):
                needed.update(node.inputs)
        return tuple(node for node in self.nodes if not needed.isdisjoint(node.outputs))


@dataclass(frozen=True, eq=False)
class Case:
    graph: Graph
    runs: tuple[Tensors, ...]
    """The inputs of each run. The graph is compiled once and then run on each in turn."""
    after: tuple["Case", ...] = ()
    """A failure that comes and goes may need these cases to run before it in a fresh worker."""

    @cached_property
    def digest(self) -> bytes:
        return _digest(self.graph.digest + bytes([len(self.runs), bool(self.after)]), self.runs)

    def operand_values(self, run: int = 0) -> dict[str, Array]:
        return {**self.graph.constants, **self.runs[run]}


def _digest(prefix: bytes, groups: Iterable[Tensors]) -> bytes:
    digest = hashlib.blake2b(prefix, digest_size=12)
    for tensors in groups:
        for name in sorted(tensors):
            digest.update(f"{name}{np.shape(tensors[name])}".encode() + np.asarray(tensors[name]).tobytes())
    return digest.digest()
