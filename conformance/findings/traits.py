"""The traits that a failure may depend on. Their names are stored in patterns, so they never change."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from nnconform.conformance.findings.thresholds import measured, parsed
from nnconform.graph.model import DEFAULT_OPSET, Array, Case, Graph, Node, Quant, Shape
from nnconform.graph.ops import shapes
from nnconform.graph.ops.table import OPS
from nnconform.graph.validity import defects, has_signed_weights, usual_opset
from nnconform.oracles.expectation import model_values

VECTOR = 16
"""A last axis that is a multiple of this leaves no tail for vector code, whatever the type."""
_BROADCASTING = (shapes.broadcast, shapes.broadcast_to_first)


@dataclass(frozen=True)
class Part:
    """Some nodes of a case, seen as a graph of their own."""

    case: Case
    nodes: Sequence[Node]

    @staticmethod
    def whole(case: Case) -> "Part":
        return Part(case, case.graph.nodes)

    @property
    def graph(self) -> Graph:
        return self.case.graph

    @cached_property
    def reads(self) -> list[str]:
        """Scales and zero points are left out, or every node with one would seem to need a scalar or a zero."""
        operands = ((OPS[node.op].domain(at), name) for node in self.nodes for at, name in enumerate(node.inputs))
        return [name for domain, name in operands if domain not in ("scale", "zero point")]

    @cached_property
    def results(self) -> list[str]:
        return [name for node in self.nodes for name in node.outputs]

    @cached_property
    def operands(self) -> list[str]:
        return [name for name in dict.fromkeys(self.reads) if name not in self.results]

    @cached_property
    def shapes(self) -> list[Shape]:
        return [self.graph.types[name].shape for name in self.operands + self.results]

    @cached_property
    def quants(self) -> list[Quant]:
        return [quant for name in self.operands + self.results if (quant := self.graph.types[name].quant)]

    @cached_property
    def indices(self) -> set[str]:
        """Their values only say where to look, so they have none of the traits of values."""
        return {name for n in self.nodes for at, name in enumerate(n.inputs) if OPS[n.op].domain(at) == "index"}

    def values(self, kinds: str, with_results: bool = False) -> Iterator[Array]:
        """`kinds` lists the beginnings of the names of the wanted types, such as "float int"."""
        for name in self.operands + self.results * with_results:
            if name not in self.indices and self.graph.types[name].dtype.startswith(tuple(kinds.split())):
                given = name in self.graph.operands
                runs = map(self.case.operand_values, range(len(self.case.runs))) if given else model_values(self.case)
                yield from (run[name] for run in runs if name in run)


Test = Callable[[Part], bool]


@dataclass(frozen=True)
class Trait:
    holds: Test
    ordinary: bool = False
    """The reducer may introduce an ordinary trait. An unusual one could lead it to another defect."""
    implies: tuple[str, ...] = ()


def _invalid(name: str) -> Test:
    return lambda part: any(d.name == name and node in part.nodes for node, d in defects(part.graph))


def _any_node(test: Callable[[Node, list[Shape]], object]) -> Test:
    return lambda part: any(test(n, [part.graph.types[name].shape for name in n.inputs]) for n in part.nodes)


def _any_attr(keys: Sequence[str], test: Callable[[Any], object]) -> Test:
    return lambda part: any(test(node.attrs[key]) for node in part.nodes for key in keys if key in node.attrs)


def _any_broadcast(test: Callable[[list[Shape]], object]) -> Test:
    return _any_node(lambda node, operands: OPS[node.op].shape in _BROADCASTING and test(operands))


def _any_shape(test: Callable[[Shape], object]) -> Test:
    return lambda part: any(map(test, part.shapes))


def _any_value(kinds: str, test: Callable[[Array], Array], with_results: bool = False) -> Test:
    return lambda part: any(test(array).any() for array in part.values(kinds, with_results))


def _uniform_constant(value: int) -> Test:
    def holds(part: Part) -> bool:
        names = (name for name in part.operands if name in part.graph.constants and name not in part.indices)
        constants = map(part.graph.constants.__getitem__, names)
        return any(array.size and array.dtype.kind != "b" and (array == value).all() for array in constants)

    return holds


def _has_negative_index(part: Part) -> bool:
    runs = map(part.case.operand_values, range(len(part.case.runs)) if part.indices else ())
    return any((run[name] < 0).any() for run in runs for name in part.indices & run.keys())


def _expands(operand: Shape, others: Sequence[Shape]) -> bool:
    padded = (1,) * max(map(len, others)) + operand
    return any(padded[axis] == 1 != other[axis] for other in others for axis in range(-len(other), 0))


def _ranks_differ(node: Node, operands: list[Shape]) -> bool:
    return OPS[node.op].shape in (*_BROADCASTING, shapes.matmul) and len(set(map(len, operands))) > 1


def _axes(node: Node) -> tuple[int, ...]:
    return (node.attrs["axis"],) if "axis" in node.attrs else node.attrs.get("axes", ())


def _unsorted(node: Node, operands: list[Shape]) -> bool:
    axes = [axis + len(operands[0]) if axis < 0 else axis for axis in _axes(node)]
    return axes != sorted(axes)


def _does_nothing(node: Node, operands: list[Shape]) -> bool:
    if "perm" in node.attrs:
        return list(node.attrs["perm"]) == sorted(node.attrs["perm"])
    return OPS[node.op].family in ("layout", "reduction") and operands == [node.type.shape]


def _at_least(measure: Callable[[Shape], int], least: int) -> Trait:
    return Trait(_any_shape(lambda shape: measure(shape) >= least), ordinary=True)


def _magnitudes(array: Array) -> Array:
    return np.asarray(np.fabs(array[np.isfinite(array) & (array != 0)], dtype=np.float64))


def _rare_forms() -> dict[str, tuple[str, str]]:
    """Each rare attribute is a trait, or one for each of its words. This gives the attribute and the word by name."""
    rare = {key: attr for op in OPS.values() for key, attr in op.attrs.items() if attr.is_rare}
    return {
        f"{key}={word}" if word else key: (key, word)
        for key, attr in rare.items()
        for word in (map(_stem, attr.kind[1:]) if isinstance(attr.kind, tuple) else [""])
        if key not in ("dilations", "groups", "axis", "k")
    }


def _stem(word: str) -> str:
    """The two sides of SAME padding share their code in a runtime, so one defect would give two findings."""
    return "SAME" if word.startswith("SAME_") else word


def _with_rare(key: str, word: str) -> Test:
    return lambda part: any(key in node.attrs and word in ("", _stem(str(node.attrs[key]))) for node in part.nodes)


INVALIDITIES = {
    "shapes that cannot broadcast": "broadcast",
    "an axis out of range": "axis",
    "lengths that do not fit": "length",
    "a wrong declared shape": "declared-shape",
    "mixed types": "mixed-types",
}

TRAITS: Mapping[str, Trait] = {
    **{name: Trait(_invalid(defect)) for name, defect in INVALIDITIES.items()},
    "an empty tensor": Trait(_any_shape(lambda shape: 0 in shape)),
    "a dynamic size": Trait(lambda part: bool(part.graph.dynamic), implies=("inferred shapes", "a second run")),
    "a scalar": Trait(lambda part: any(not part.graph.types[name].shape for name in part.reads)),
    "different ranks": Trait(_any_node(_ranks_differ)),
    "unsorted axes": Trait(_any_node(_unsorted), implies=("several axes",)),
    "a negative axis": Trait(_any_node(lambda node, _: min(_axes(node), default=0) < 0)),
    "several axes": Trait(_any_node(lambda node, _: len(_axes(node)) > 1)),
    "keepdims=false": Trait(_any_node(lambda node, _: node.attrs.get("keepdims") is False)),
    "keepdims=true": Trait(_any_node(lambda node, _: node.attrs.get("keepdims")), ordinary=True),
    "a rank-1 factor": Trait(
        _any_node(lambda node, shapes: node.op == "MatMul" and 1 in map(len, shapes)), implies=("different ranks",)
    ),
    "a transposed factor": Trait(_any_attr(("transA", "transB"), bool)),
    "a scaled product": Trait(_any_node(lambda n, _: n.op == "Gemm" and (n.attrs["alpha"], n.attrs["beta"]) != (1, 1))),
    "groups": Trait(_any_attr(("groups",), lambda groups: groups > 1)),
    "dilation": Trait(_any_attr(("dilations",), lambda dilations: max(dilations) > 1)),
    "a negative step": Trait(_any_attr(("steps",), lambda steps: min(steps) < 0), implies=("strides",)),
    "strides": Trait(_any_attr(("strides", "steps"), lambda strides: set(strides) != {1})),
    "padding": Trait(_any_attr(("pads",), any)),
    "a pad value other than 0": Trait(_any_attr(("value",), bool)),
    "linear interpolation": Trait(_any_attr(("mode",), "linear".__eq__)),
    "half-pixel coordinates": Trait(_any_attr(("coordinates",), "half_pixel".__eq__)),
    "aligned corners": Trait(_any_attr(("coordinates",), "align_corners".__eq__)),
    **{name: Trait(_with_rare(key, word)) for name, (key, word) in _rare_forms().items()},
    "1-D or 3-D images": Trait(_any_node(lambda node, shapes: "layout" in node.attrs and len(shapes[0]) != 4)),
    "a later opset": Trait(lambda part: part.graph.opset > usual_opset(part.graph.types, part.nodes)),
    "an earlier opset": Trait(lambda part: part.graph.opset < DEFAULT_OPSET),
    "NCHW": Trait(_any_attr(("layout",), "NCHW".__eq__)),
    "signed weights": Trait(
        lambda part: any(has_signed_weights(n.op, [part.graph.types[name] for name in n.inputs]) for n in part.nodes)
    ),
    "per-channel scales": Trait(lambda part: any(quant.axis is not None for quant in part.quants)),
    "different scales": Trait(lambda part: len({quant.scales for quant in part.quants}) > 1),
    "a zero point": Trait(lambda part: any(quant.zero_point for quant in part.quants)),
    "no zero point": Trait(
        _any_node(lambda n, shapes: OPS[n.op].domain(1) == "scale" and not shapes[2:]), ordinary=True
    ),
    "a scale for each index": Trait(_any_node(lambda n, shapes: OPS[n.op].domain(1) == "scale" and shapes[1])),
    "inferred shapes": Trait(lambda part: not part.graph.declares_shapes),
    "one tensor used twice": Trait(lambda part: len(set(part.reads)) < len(part.reads)),
    "an intermediate that is an output": Trait(
        lambda part: any(name in part.graph.outputs and name in part.results for name in part.reads)
    ),
    "a constant of all 0": Trait(_uniform_constant(0), implies=("a constant", "a zero")),
    "a constant of all 1": Trait(_uniform_constant(1), ordinary=True, implies=("a constant",)),
    "a constant": Trait(lambda part: any(name in part.graph.constants for name in part.operands)),
    "a second run": Trait(lambda part: len(part.case.runs) > 1),
    "NaN": Trait(_any_value("float", np.isnan)),
    "a float16 infinity": Trait(_any_value("float16", np.isinf, with_results=True), implies=("an infinity",)),
    "an infinity": Trait(_any_value("float", np.isinf)),
    "an integer above 2^24": Trait(_any_value("int", lambda array: _magnitudes(array) > 2**24, with_results=True)),
    "a large value": Trait(_any_value("float", lambda array: _magnitudes(array) > 16), ordinary=True),
    "a tiny value": Trait(_any_value("float", lambda array: _magnitudes(array) < 1e-4)),
    "a negative value": Trait(_any_value("float int", lambda array: array < 0)),
    "a negative index": Trait(_has_negative_index),
    "a zero": Trait(_any_value("float int uint", lambda array: array == 0)),
    "a no-op node": Trait(_any_node(_does_nothing), ordinary=True),
    "three operands or more": Trait(_any_node(lambda node, operands: len(operands) > max(2, min(OPS[node.op].arity)))),
    "a first operand that expands": Trait(_any_broadcast(lambda s: _expands(s[0], s)), ordinary=True),
    "a last operand that expands": Trait(_any_broadcast(lambda s: _expands(s[-1], s)), ordinary=True),
    "broadcasting": Trait(_any_broadcast(lambda s: any(_expands(shape, s) for shape in s)), ordinary=True),
    "a one-element operand": Trait(
        lambda part: any(part.graph.types[n].size == 1 for n in part.operands), ordinary=True
    ),
    "a partial vector": Trait(_any_shape(lambda shape: not shape or shape[-1] % VECTOR), ordinary=True),
    **{f"an axis of {n} or more": _at_least(lambda s: max(s, default=0), n) for n in (256, 64, 32, 16, 8, 4)},
    **{f"rank {n} or more": _at_least(len, n) for n in (5, 4, 3, 2)},
}
"""The more telling traits come first. A pattern leaves out a trait that follows from earlier ones."""

UNUSUAL = frozenset(name for name, trait in TRAITS.items() if not trait.ordinary)


@lru_cache(maxsize=1024)
def trait_named(name: str) -> Trait:
    """A pattern needs traits of the table, and thresholds."""
    if not (threshold := parsed(name)):
        return TRAITS[name]
    return Trait(lambda part: measured(threshold[0], part.graph, part.nodes) >= threshold[1], ordinary=True)


def traits_of(case: Case, among: frozenset[str] = frozenset(TRAITS)) -> frozenset[str]:
    part = Part.whole(case)
    return frozenset(name for name in among if TRAITS[name].holds(part))
