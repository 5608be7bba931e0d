"""Varying a reduced case one thing at a time, to learn what the failure needs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from nnconform.conformance.findings.pattern import ANY_OP, Pattern, label_of, links_of, op_in
from nnconform.conformance.findings.traits import TRAITS, UNUSUAL, Part, trait_named, traits_of
from nnconform.conformance.triage.edits.table import VARYING, neighbours
from nnconform.conformance.triage.edits.types import recast
from nnconform.conformance.triage.edits.wiring import subgraph
from nnconform.conformance.triage.reducer import complexity
from nnconform.conformance.triage.sizing import thresholds_of
from nnconform.graph.builder import Builder
from nnconform.graph.editing import Sketch
from nnconform.graph.model import DTYPES, NUMBERS, STORAGE, Attrs, Case, Node, TensorType
from nnconform.graph.ops.row import Op
from nnconform.graph.ops.table import OPS
from nnconform.graph.prose import listed
from nnconform.graph.validity import defect_name, resizing_fault, working_dtype

Trial = Callable[[Case], bool | None]
"""Whether a case fails the same way; None if the target could not be judged on it."""

VARIANTS_PER_TRAIT = 6
_TWO_NODES = "an intermediate that is an output"
_RUNTIME_WIDE = {
    _TWO_NODES: ([1, 2],),
    "a second run": ([1, 2], [3, 5]),
    "a float16 infinity": ([np.inf, 1],),
    "an integer above 2^24": ([2**40 + 2**24 + 1, 2],),  # An int32 keeps only the lower bits.
}
"""A runtime can get these traits wrong in how it holds every tensor. Each has the inputs of a case that shows it."""
_BYSTANDERS: Mapping[str, Attrs] = {
    "Neg": {}, "Add": {}, "ReduceSum": {"axes": (0,), "keepdims": True}, "Tile": {"repeats": (2,)},
}  # fmt: skip


@dataclass(frozen=True)
class Explanation:
    pattern: Pattern
    subjects: tuple[str, ...]
    """For each node, its ops in words."""
    needless: tuple[str, ...] = ()
    """The traits that the case has, and fails without."""


def any_op(need: str = "") -> Explanation:
    nodes = 1 + (need == _TWO_NODES)
    return Explanation(Pattern((ANY_OP,) * nodes, ((0, 1),) * (nodes - 1), (need,) * bool(need)), ("any op",))


def fails_in_any_op(fails: Callable[[Case], object], need: str = "", dtype: str = "float32") -> bool:
    """Whether two unrelated ops fail on a case that has the trait and nothing else."""
    runs = [np.array(values).astype(STORAGE[dtype]) for values in _RUNTIME_WIDE.get(need, ([1, 2],))]

    def bystander(op: str) -> Case:
        builder = Builder()
        sides = [builder.input(np.full(2, 2, STORAGE[dtype])) for _ in range(OPS[op].arity[0] - 1)]
        result = builder.node(op, builder.input(*runs), *sides, **_BYSTANDERS[op])
        if need != _TWO_NODES:
            return builder.case(result)
        # A runtime may give the result's memory to another tensor, so two more nodes follow, with other values.
        step = builder.input(np.ones(1, STORAGE[dtype]))
        return builder.case(result, builder.node("Add", builder.node("Add", result, step), step))

    return len(list(islice(filter(fails, map(bystander, _BYSTANDERS)), 2))) == 2


def unexplained(case: Case) -> Explanation:
    """The narrowest pattern, for a case that could not be varied."""
    graph, present = case.graph, traits_of(case, UNUSUAL)
    ops = tuple(node.op for node in graph.nodes)
    needs = tuple(name for name in TRAITS if name in present)
    dtypes = (working_dtype(graph, graph.nodes[0]),)
    return Explanation(Pattern(tuple((label_of(node),) for node in graph.nodes), links_of(graph), needs, dtypes), ops)


def explain(case: Case, trial: Trial) -> Explanation:
    graph = case.graph
    own_dtype = working_dtype(graph, graph.nodes[0])
    by_dtype = {dtype: _try(case, recast(case, own_dtype, dtype), trial) for dtype in DTYPES if dtype != own_dtype}
    by_op = [_other_ops(case, node, trial) for node in graph.nodes]
    spared = [dtype for dtype, fails in by_dtype.items() if fails is False]
    thresholds = thresholds_of(case, trial)
    needs, needless = _necessary_traits(case, trial, thresholds)
    pattern = Pattern(
        ops=tuple(tuple(op for op, fails in results.items() if fails) for results in by_op),
        links=links_of(graph),
        needs=(*thresholds, *needs),
        dtypes=tuple(dtype for dtype in DTYPES if by_dtype.get(dtype, True)) if spared else (),
    )
    for need in (need for need in needs if need in _RUNTIME_WIDE):
        dtype = "float16" if need == "a float16 infinity" else own_dtype if own_dtype in NUMBERS else "float32"
        if fails_in_any_op(trial, need, dtype):
            return any_op(need)
    return Explanation(pattern, tuple(map(_in_words, by_op)), needless)


def _try(case: Case, sketch: Sketch, trial: Trial) -> bool | None:
    """A variant is not tried if it brings in something unusual, such as an overflow, that could fail by itself."""
    variant = sketch.build()
    if not variant or defect_name(variant.graph) != defect_name(case.graph) or resizing_fault(variant):
        return None
    return trial(variant) if traits_of(variant, UNUSUAL) <= traits_of(case, UNUSUAL) else None


def _other_ops(case: Case, node: Node, trial: Trial) -> dict[str, bool | None]:
    """The result with each op that could stand in the node's place."""
    if node.op not in OPS:
        return {label_of(node): True}
    results: dict[str, bool | None] = {}
    dtype, position = working_dtype(case.graph, node), case.graph.nodes.index(node)
    for op in OPS.values():
        if op.name == node.op:
            results[op.name] = True
        elif len(node.inputs) in op.arity and (attrs := _attrs_in_place_of(node, op)) is not None:
            new_dtype = dtype if dtype in op.dtypes else op.dtypes[0]
            sketch = recast(case, dtype, new_dtype)
            old = sketch.nodes[position]
            type_ = TensorType(op.result_dtype, old.type.shape) if op.result_dtype else old.type
            new = replace(old, op=op.name, type=type_, attrs=attrs)
            fails = partial(_fails_with_others, position, trial)
            results[op.name] = _try(case, sketch.with_node(old, new), fails)
            if results[op.name] is False and op.family == "comparison":  # Half of all wrong answers look right.
                swapped = replace(new, inputs=new.inputs[::-1])
                results[op.name] = _try(case, sketch.with_node(old, swapped), fails) or False
    return results


def _fails_with_others(position: int, trial: Trial, case: Case) -> bool | None:
    fails = trial(case)
    return None if fails and fails_alone(case, position, trial) else fails


def fails_alone(case: Case, position: int, trial: Trial) -> bool:
    """Whether one of several nodes fails by itself. It then has a defect of its own, and says nothing of another."""
    nodes = case.graph.nodes
    alone = subgraph(case, Sketch.of(case), [nodes[position]]).build() if nodes[1:] else None
    return bool(alone and trial(alone))


def _attrs_in_place_of(node: Node, op: Op) -> Attrs | None:
    """None if the op is too unlike the node's own. One activation stands in for another with its defaults."""
    own = OPS[node.op]
    if op.can_replace(own, node.attrs):
        return node.attrs if op.shape is own.shape or op.family == own.family != "linear" else None
    defaults = op.with_defaults({})
    return defaults if op.family == own.family == "activation" and defaults.keys() == op.usual_attrs.keys() else None


def _in_words(results: dict[str, bool | None]) -> str:
    """A family is named when several of its ops fail and none passes."""
    results, words, families = {op_in(label): fails for label, fails in results.items()}, [], []
    for family in dict.fromkeys(OPS[op].family for op, fails in results.items() if fails):
        members = {op: fails for op, fails in results.items() if OPS[op].family == family}
        failing = [op for op, fails in members.items() if fails]
        if len(failing) > 1 and False not in members.values():
            families.append(family)
        else:
            words += failing
    if families:
        words.insert(0, f"any {listed(families, 'or')} op")
    return listed(words if len(words) <= 5 else [*words[:4], f"{len(words) - 4} more ops"], "or")


def _necessary_traits(case: Case, trial: Trial, thresholds: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The traits that the failure needs, and those that it fails without.

    A trait is needed if the nearest cases without it do not fail, and it does not follow from the others. A case
    that falls short of the `thresholds` passes for that reason alone, so it says nothing about a trait.
    """
    present = traits_of(case)
    nearby = {n.digest: n for edit in VARYING for n in neighbours(case, edit)}.values()
    large_enough = (n for n in nearby if all(trait_named(name).holds(Part.whole(n)) for name in thresholds))
    with_traits = [(n, traits_of(n)) for n in large_enough if len(n.graph.nodes) == len(case.graph.nodes)]
    variants = [(variant, traits) for variant, traits in with_traits if traits & UNUSUAL <= present]
    variants.sort(key=lambda entry: (len(present - entry[1]), complexity(entry[0])))

    def still_fails_without(name: str) -> bool:
        return any(map(trial, [variant for variant, traits in variants if name not in traits][:VARIANTS_PER_TRAIT]))

    needless = tuple(name for name in TRAITS if name in present and still_fails_without(name))
    needs = [name for name in TRAITS if name in present and name not in needless]
    for name in reversed(needs.copy()):
        others = set(needs) - {name}
        seen_apart = any(others <= traits and name not in traits for _, traits in variants)
        if any(name in TRAITS[other].implies for other in others) or not (seen_apart or name in UNUSUAL):
            needs.remove(name)
    return tuple(needs), needless
