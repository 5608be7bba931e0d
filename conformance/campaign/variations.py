"""Random changes to a case that has reached something new. Defects lie just outside what a rewrite or a kernel assumed.

A change need not give a valid graph. `varied` drops those that do not.

A variation changes up to three things, such as a rank, a size, a value, an attribute, the type, an op, or which
operands are constants. It may also add a second reader, make an intermediate an output, or drop nodes.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

import numpy as np

from nnconform.conformance.triage.edits.shapes import with_size
from nnconform.conformance.triage.edits.table import with_attrs_refitted
from nnconform.conformance.triage.edits.types import recast
from nnconform.conformance.triage.edits.wiring import subgraph
from nnconform.conformance.without import is_left_out
from nnconform.generators.choices import Seeded
from nnconform.generators.draft import Draft
from nnconform.generators.recipes.table import NOT_FINITE, RECIPES, takes
from nnconform.generators.space import Space, draw_swarm, space_of
from nnconform.graph import limits
from nnconform.graph.editing import Sketch
from nnconform.graph.limits import work_of
from nnconform.graph.model import NUMBERS, Array, Case, Node
from nnconform.graph.ops.opaque import form_needed
from nnconform.graph.ops.table import OPS, family
from nnconform.graph.validity import defects, resizing_fault, working_dtype

Change = Callable[[Case, Sketch, Random], Sketch]

_EVERYTHING = space_of()
_TRIES_PER_CASE = 4
_FLOATS = (-5.0, -1.0, 0.0, 0.5, 1.0, 2.0, 6.0)
_MOST_GROWTH = 3
"""A varied case may take this many times the work of the first, or else cases would grow without end."""


def _plain_operand(case: Case, random: Random) -> list[str]:
    """One operand whose values are free to change, if there is any."""
    graph = case.graph
    bound = {name for node in graph.nodes for at, name in enumerate(node.inputs) if OPS[node.op].domain(at) != "any"}
    names = [name for name, type_ in graph.operands.items() if type_.dtype in NUMBERS and name not in bound]
    return random.sample(names, min(len(names), 1))


def _rank(case: Case, sketch: Sketch, random: Random) -> Sketch:
    def one_element(rank: int, array: Array) -> Array:
        return np.resize(array, (1,) * rank)

    changes: list[Callable[[Array], Array]]
    changes = [lambda a: a[None], lambda a: a[..., None], partial(one_element, random.randrange(5))]
    return sketch.with_values(random.choice(changes), [random.choice(list(sketch.values))])


def _size(case: Case, sketch: Sketch, random: Random) -> Sketch:
    sizes = sorted({size for type_ in case.graph.operands.values() for size in type_.shape}) or [1]
    old = random.choice(sizes)
    return with_size(
        sketch, old, random.choice((1, max(old - 1, 1), old + 1, 2 * old, max(old // 2, 1), old + -old % 8))
    )


def _constness(case: Case, sketch: Sketch, random: Random) -> Sketch:
    name = random.choice(list(sketch.values))
    is_fixed = name in case.graph.dynamic or case.graph.types[name].dtype not in NUMBERS
    return sketch if is_fixed else replace(sketch, constants=sketch.constants ^ {name})


def _values(case: Case, sketch: Sketch, random: Random) -> Sketch:
    number = random.choice(_FLOATS)
    changes = (np.negative, np.abs, lambda array: np.full(array.shape, number).astype(array.dtype))
    return sketch.with_values(random.choice(changes), _plain_operand(case, random))


def _attribute(case: Case, sketch: Sketch, random: Random) -> Sketch:
    node = random.choice(case.graph.nodes)
    keys = [key for key in node.attrs if key not in ("epsilon", "to", "layout", "equation")]
    chosen = random.sample(keys, min(len(keys), random.choice((1, 2))))
    others = {key: _other_value(node.attrs[key], OPS[node.op].attrs[key].kind, random) for key in chosen}
    return sketch.with_node(node, replace(node, attrs={**node.attrs, **others}))


def _other_value(value: Any, kind: type | tuple[str, ...], random: Random) -> Any:
    if isinstance(kind, tuple):
        return random.choice(kind)
    if kind is tuple:
        at = random.randrange(len(value) or 1)
        stepped = tuple(entry + random.choice((-1, 1)) * (place == at) for place, entry in enumerate(value))
        return stepped if random.random() < 0.7 else tuple(random.sample(value, len(value)))
    return random.choice(_FLOATS) if kind is float else not value if kind is bool else value + random.choice((-1, 1))


def _dtype(case: Case, sketch: Sketch, random: Random) -> Sketch:
    old = working_dtype(case.graph, random.choice(case.graph.nodes))
    return recast(case, old, random.choice(NUMBERS)) if old in NUMBERS else sketch


def _op(case: Case, sketch: Sketch, random: Random) -> Sketch:
    node = random.choice(case.graph.nodes)
    row = OPS[node.op]
    alike = [
        op.name for op in OPS.values() if (op.family, op.attrs, op.domains) == (row.family, row.attrs, row.domains)
    ]
    peers = [name for name in alike if name != node.op and not node.type.quant]
    return sketch.with_node(node, replace(node, op=random.choice(peers))) if peers else sketch


def _last_node(case: Case, sketch: Sketch, random: Random) -> Sketch:
    """Let the generator draw the last node anew, so that its op, attributes and other operands all change together."""
    *earlier, last = case.graph.nodes
    choose = Seeded(str(random.random()))
    traits = draw_swarm(choose, _EVERYTHING).traits - {"NCHW", "extreme values", *NOT_FINITE}
    draft = Draft(choose, _EVERYTHING, traits | {last.attrs.get("layout", "")})
    draft.types, draft.nodes, draft.constants = dict(case.graph.types), earlier, dict(case.graph.constants)
    draft.inputs = {name: values for name, values in sketch.values.items() if name not in sketch.constants}
    for name in last.outputs:
        del draft.types[name]
    main = next((name for name in last.inputs if name not in sketch.values), last.inputs[0])
    op = random.choice((last.op, random.choice(family(OPS[last.op].family))))
    if not takes(draft, op, main):
        return sketch
    outputs = [name for name in sketch.outputs if name not in last.outputs] + [RECIPES[op].add(draft, op, main)]
    return Sketch.of(draft.case(*outputs, declares_shapes=sketch.declares_shapes))


def _order(case: Case, sketch: Sketch, random: Random) -> Sketch:
    node = random.choice(case.graph.nodes)
    is_free = not (OPS[node.op].domains or node.type.quant)
    return sketch.with_node(node, replace(node, inputs=node.inputs[::-1])) if is_free else sketch


def _output(case: Case, sketch: Sketch, random: Random) -> Sketch:
    return replace(sketch, outputs=[*sketch.outputs, random.choice(case.graph.nodes).output])


def _second_reader(case: Case, sketch: Sketch, random: Random) -> Sketch:
    name = random.choice(random.choice(case.graph.nodes).inputs)
    reader = Node(random.choice(("Abs", "Neg", "Identity")), (name,), "reader", case.graph.types[name])
    return replace(sketch, nodes=[*sketch.nodes, reader], outputs=[*sketch.outputs, "reader"])


def _fewer_nodes(case: Case, sketch: Sketch, random: Random) -> Sketch:
    """If the smaller case still reaches the same, it takes its parent's place in the corpus."""
    nodes = case.graph.nodes
    length = random.randint(1, max(len(nodes) - 1, 1))
    start = random.randint(0, len(nodes) - length)
    return subgraph(case, sketch, nodes[start : start + length])


_CHANGES: Sequence[Change] = (
    _rank, _rank, _size, _size, _constness, _values, _attribute, _attribute, _dtype, _op, _order, _output,
    _second_reader, _fewer_nodes, _fewer_nodes, *[_last_node] * 6,
)  # fmt: skip


def varied(parents: Sequence[Case], space: Space, seed: str) -> list[Case]:
    """Up to one new valid case of the space for each parent. Each differs from its parent by one to three changes."""
    random, cases = Random(seed), {parent.digest: parent for parent in parents}
    # No space holds an opaque node, and no change knows its attributes.
    plain = [parent for parent in parents if not form_needed(parent.graph.nodes)]
    # Building a case again numbers its tensors without gaps, as a draft needs.
    renumbered = {parent: Sketch.of(parent).build() or parent for parent in set(plain)}
    for parent in plain:
        attempts = (_changed(renumbered[parent], random) for _ in range(_TRIES_PER_CASE))
        fitting = (case for case in attempts if case.digest not in cases and _is_in(case, space))
        if case := next(fitting, None):
            cases[case.digest] = case
    return [case for case in cases.values() if case not in parents]


def _changed(case: Case, random: Random) -> Case:
    most_work = _MOST_GROWTH * max(work_of(case), 1000)
    for change in random.choices(_CHANGES, k=random.choice((1, 1, 2, 3))):
        with np.errstate(all="ignore"):
            changed = change(case, sketch := Sketch.of(case), random)
            built = None if changed is sketch else changed.build()
        built = with_attrs_refitted(built) if built and defects(built.graph) else built
        if built and not (defects(built.graph) or resizing_fault(built)) and work_of(built) <= most_work:
            case = built
    return case


def _is_in(case: Case, space: Space) -> bool:
    graph = case.graph
    has_ops = all(working_dtype(graph, node) in space.dtypes_of(node.op) for node in graph.nodes)
    if (
        not has_ops
        or graph.opset not in space.opsets
        or not space.nodes[0] <= len(graph.nodes) <= space.nodes[1] * (1 + space.stretches)
    ):
        return False
    return limits.USUAL.admit(graph) and not is_left_out(case, space.without)
