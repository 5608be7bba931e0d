"""Helpers with which the rows of an importer spell a node of the file in our ops."""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nnconform.graph import limits
from nnconform.graph.formats.source import Source, Step
from nnconform.graph.model import DTYPES, NARROW, Array, Attrs, Node, Quant, Shape, TensorType
from nnconform.graph.ops.table import OPS
from nnconform.graph.validity import infer

_MOST_STEPS = 4


class Lacking(Exception):
    """Our ops cannot say what a node of the file does. The message names what nnconform lacks."""


def need(condition: object, lacking: str) -> None:
    if not condition:
        raise Lacking(lacking)


def need_few_steps(steps: int) -> None:
    need(steps <= _MOST_STEPS, f"more than {_MOST_STEPS} steps, over which bounds grow useless")


class Spelling:
    """Collects our nodes for one node of the file. Every size is known, since the reference has given every value."""

    def __init__(self, source: Source, step: Step, values: dict[str, Array], types: dict[str, TensorType]) -> None:
        self.source, self.step = source, step
        self.nodes: list[Node] = []
        self.values, self.types = ChainMap({}, values), ChainMap({}, types)
        self.derived: dict[str, str | None] = {}
        """Maps each operand that was made here to the tensor of the file that it stands for, if any."""
        self.activation = ""
        """The result of an activation that the file has fused into this node."""
        self.tolerance = 1e-3
        """How far our result may be from the reference's, relative to its largest element."""

    def value(self, name: str) -> Array:
        need(name in self.values, "a value from the reference runtime for one of its tensors")
        return self.values[name]

    def integers(self, name: str) -> Shape:
        return tuple(int(entry) for entry in self.value(name).ravel())

    def shape(self, name: str) -> Shape:
        return self.types[name].shape if name in self.types else self.value(name).shape

    @property
    def result_shape(self) -> Shape:
        return self.value(self.step.outputs[0]).shape

    @property
    def result_dtype(self) -> str:
        return self.value(self.step.outputs[0]).dtype.name

    def type(self, name: str) -> TensorType:
        if name not in self.types:
            self.types[name] = TensorType.of(self.value(name), self.source.quants.get(name))
        need(self.types[name].dtype in DTYPES, f"the type {self.types[name].dtype}")
        need(name not in self.source.quants or self.types[name].dtype not in NARROW, "this quantization")
        return self.types[name]

    def emit(self, op: str, *inputs: str, quant: Quant | None = None, **attrs: Any) -> str:
        return self.emit_several(op, inputs, attrs, quant)[0]

    def emit_several(self, op: str, inputs: Sequence[str], attrs: Attrs, quant: Quant | None = None) -> list[str]:
        """A quantized result has the scale of the file's node, unless the op keeps its operand's."""
        quant = quant or self.source.quants.get(self.step.outputs[0])
        known = OPS[op].attrs
        attrs = {key: bool(value) if known[key].kind is bool else value for key, value in attrs.items() if key in known}
        attrs = OPS[op].with_defaults(attrs)
        results = {}
        for type_ in infer(op, [self.type(name) for name in inputs], attrs, quant):
            name = self._new_name()
            results[name] = self.types[name] = type_
        self.nodes.append(Node.of(op, inputs, results, attrs))
        return list(results)

    def operand(self, value: Array, stands_for: str | None = None, quant: Quant | None = None) -> str:
        """Add a new constant, or a changed copy of the tensor `stands_for`. A copy is constant if its original is."""
        name = self._new_name()
        self.values[name], self.derived[name] = np.asarray(value, order="C"), stands_for
        self.types[name] = TensorType.of(self.values[name], quant)
        return name

    def plain(self, name: str) -> str:
        """The tensor without its scale, for an op that takes the scale as an operand or needs none."""
        return self.operand(self.value(name), name) if self.type(name).quant else name

    def reshaped(self, x: str, shape: Sequence[int]) -> str:
        return x if self.shape(x) == tuple(shape) else self.emit("Reshape", x, shape=tuple(shape))

    def rearranged(self, weights: str, shape: Shape, perm: Shape) -> str:
        """Reshape and transpose the weights now, as a converter would, so that no node has to."""
        quant = self.type(weights).quant
        if quant and quant.axis is not None:
            quant = replace(quant, axis=perm.index(quant.axis))
        return self.operand(self.value(weights).reshape(shape).transpose(perm), weights, quant)

    def _new_name(self) -> str:
        return f"{self.step.results[0]}\0{len(self.types.maps[0])}"


Row = Callable[..., str | list[str]]
"""A row takes the spelling, the operands' names and the attributes by name, and returns the names of the results.

Its parameters name every attribute that it understands, so a node with any other attribute becomes an opaque node.
"""


def as_op(op: str, **defaults: Any) -> Row:
    def row(out: Spelling, *inputs: str, **attrs: Any) -> Any:
        for key, value in attrs.items():
            need(key in OPS[op].attrs, key)
            need(not isinstance(words := OPS[op].attrs[key].kind, tuple) or value in words, f"{key}={value}")
        need(all(inputs), "an operand left out before another")
        results = out.emit_several(op, inputs, {**defaults, **attrs})
        return results if results[1:] else results[0]

    return row


def ignoring(row: Row, *idle: str) -> Row:
    """Drop attributes that change nothing, or that change only types and shapes, which the reference has given."""
    return lambda out, *inputs, **attrs: row(out, *inputs, **{key: attrs[key] for key in attrs if key not in idle})


def chained(op: str) -> Row:
    """Spell an op that takes any number of operands as a chain of binary ops."""

    def row(out: Spelling, first: str, *others: str) -> str:
        for other in others:
            first = out.emit(op, first, other)
        return first if others else out.emit("Identity", first)

    return row


def cast(out: Spelling, x: str, *_: str) -> str:
    need(out.result_dtype in OPS["Cast"].dtypes, f"a cast to {out.result_dtype}")
    return out.emit("Cast", out.plain(x), to=out.result_dtype)


def reshape(out: Spelling, x: str, *_: str) -> str:
    return out.emit("Reshape", x, shape=out.result_shape)


def expand(out: Spelling, x: str, shape: str) -> str:
    return out.emit("Expand", x, shape=out.result_shape)


def tile(out: Spelling, x: str, repeats: str) -> str:
    return out.emit("Tile", x, repeats=out.integers(repeats))


def squeeze(out: Spelling, x: str, axes: Sequence[int]) -> str:
    axes = axes or [axis for axis, size in enumerate(out.shape(x)) if size == 1]
    return out.emit("Squeeze", x, axes=tuple(axes)) if axes else out.emit("Identity", x)


def concat(out: Spelling, *parts: str, axis: int) -> str:
    most = max(OPS["Concat"].arity)
    while len(parts) > most:
        parts = tuple(out.emit("Concat", *parts[at : at + most], axis=axis) for at in range(0, len(parts), most))
    return out.emit("Concat", *parts, axis=axis)


def split(out: Spelling, x: str, axis: int) -> list[str]:
    sizes = tuple(out.shape(name)[axis] for name in out.step.outputs)
    return out.emit_several("Split", [x], {"axis": axis, "sizes": sizes})


def sliced(out: Spelling, x: str, cuts: Mapping[int, slice]) -> str:
    """`cuts` maps an axis to its slice, which is clamped as in Python."""
    shape = out.shape(x)
    by_axis = {axis % len(shape): cut for axis, cut in cuts.items()}
    picks = [range(size)[by_axis.get(axis, slice(None))] or range(0) for axis, size in enumerate(shape)]
    ends = [pick.stop if pick.stop >= 0 else -size - 1 for pick, size in zip(picks, shape, strict=True)]
    starts, steps = zip(*((pick.start, pick.step) for pick in picks), strict=True)
    return out.emit("Slice", x, starts=starts, ends=tuple(ends), steps=steps)


def gather(out: Spelling, table: str, indices: str, axis: int = 0) -> str:
    """Our indices are int32 and never negative. Of a huge table only the rows that are read are kept."""
    given = out.value(indices)
    rows = given % out.shape(table)[axis]
    if out.value(table).size > limits.USUAL.elements and table in out.source.weights:
        used, rows = np.unique(rows, return_inverse=True)
        table = out.operand(out.value(table).take(used, axis), table, out.type(table).quant)
    if given.dtype != np.int32 or not np.array_equal(given, rows):
        indices = out.operand(np.reshape(rows, given.shape).astype(np.int32), indices)
    return out.emit("Gather", table, indices, axis=axis)


def same_pads(image: Shape, result: Shape, reach: Shape, strides: Shape, lower: bool = False) -> Shape:
    """The even padding that gives a result of this size. An odd pixel goes at the end, or at the start if `lower`."""
    totals = [max((new - 1) * s + r - old, 0) for old, new, r, s in zip(image, result, reach, strides, strict=True)]
    less, more = tuple(total // 2 for total in totals), tuple(total - total // 2 for total in totals)
    return more + less if lower else less + more


def reach_of(kernel: Sequence[int], dilations: Sequence[int]) -> Shape:
    return tuple((size - 1) * step + 1 for size, step in zip(kernel, dilations, strict=True))
