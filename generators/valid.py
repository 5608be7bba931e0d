"""A valid graph grows by one node or one motif at a time.

A chain of nodes ends before rounding has made its bounds too wide to judge, which happens soonest on float16.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from nnconform.generators.choices import Choices
from nnconform.generators.draft import ROOMY_ELEMENTS, Draft
from nnconform.generators.motifs.steps import Step, draw_motifs, needs_finite, node_count, ops_of
from nnconform.generators.motifs.weaving import Weaver
from nnconform.generators.recipes.table import NOT_FINITE, RECIPES, first_operand, takes
from nnconform.generators.space import Space, Swarm, draw_swarm
from nnconform.graph.model import DEFAULT_OPSET, STORAGE, Array, Case, Node, TensorType
from nnconform.graph.ops.table import OPS
from nnconform.graph.validity import least_opset, resizing_fault

_SHORT = 2
"""A graph of at most this many nodes tests kernels, so it gets large tensors. A longer one tests the optimizer."""


def grow(choose: Choices, space: Space) -> Draft:
    swarm = draw_swarm(choose, space)
    motifs = choose.part(partial(draw_motifs, choose, space, swarm.traits))
    swarm = choose.part(partial(_adjusted, choose, space, swarm, motifs))
    draft = Draft(choose, space, swarm.traits, ROOMY_ELEMENTS if swarm.nodes <= _SHORT else ROOMY_ELEMENTS // 4)
    draft.aimed_dtype = swarm.dtype
    if motifs:
        motif_nodes = node_count(motifs)
        before = choose.part(partial(choose.between, 0, swarm.nodes - motif_nodes))
        _extend(draft, swarm.ops, before, 0, space.nodes[1] - motif_nodes)
    for motif in motifs:
        choose.part(partial(_weave, draft, motif))
    _extend(draft, swarm.ops, swarm.nodes, space.nodes[0], max(space.nodes[1], swarm.nodes))
    if draft.dropped:
        _drop_nodes(draft)
    return draft


def _adjusted(choose: Choices, space: Space, swarm: Swarm, motifs: list[Step]) -> Swarm:
    """The swarm, with its count of nodes and its traits changed to suit its ops and the motifs."""
    nodes, traits = max(swarm.nodes, node_count(motifs)), swarm.traits
    if motifs and choose.chance(0.5):  # When motifs stand alone, no other node can get them declined or mask them.
        nodes = max(space.nodes[0], node_count(motifs))
    if motifs and choose.chance(0.5):  # Most rewrites apply only to constants.
        traits |= {"only constants beside"}
    if nodes > 1 or any(OPS[op].multiplies_freely for op in swarm.ops):  # A legal rewrite may overflow on such values.
        traits -= {"extreme values"}
    if any(OPS[op].finite_only for op in swarm.ops) or any(map(needs_finite, motifs)):
        traits -= NOT_FINITE
    if any(OPS[op].saturates for op in set(swarm.ops).union(*map(ops_of, motifs))) and choose.chance(0.75):
        traits |= {"mild values"}
    if nodes <= _SHORT and not motifs and choose.chance(0.4):
        traits |= {choose.pick(("vector lengths", "vector lengths", "long axes"))}
    return replace(swarm, nodes=nodes, traits=traits)


def _weave(draft: Draft, motif: Step) -> None:
    if draft.choose.usually(True):
        Weaver(draft, motif).weave()


def _extend(draft: Draft, ops: tuple[str, ...], wanted: int, least: int, most: int) -> None:
    """Adds nodes until there are as many as wanted. A source that shrinks may stop anywhere within the limits."""
    for _ in range(most + 1):  # A turn may add no node, so the count of nodes alone would not end the loop.
        count = len(draft.nodes)
        goes_on = draft.choose.usually(count < wanted) and count < most
        if not goes_on and count >= least:
            break
        draft.choose.part(partial(_add_node, draft, ops, is_needed=count < least))


def _add_node(draft: Draft, ops: tuple[str, ...], is_needed: bool) -> None:
    if draft.choose.usually(True) or is_needed:
        earlier, takers = draft.choose.part(partial(_continuation, draft, ops))
        op = draft.choose.pick_among(ops, takers)
        main = draft.choose.part(lambda: earlier or first_operand(draft, op))
        draft.step(partial(RECIPES[op].add, draft, op, main))


def _continuation(draft: Draft, ops: tuple[str, ...]) -> tuple[str | None, tuple[str, ...]]:
    """The tensor that the next node reads, if any will do, and the ops that take it. It is usually the latest."""
    names = [draft.choose.pick(node.outputs) for node in reversed(draft.nodes)]
    if names and draft.wants("shared tensors", 0.3):
        names = draft.choose.shuffled(names)
    for name in [*names, *list(draft.inputs)[:1]]:
        if takers := tuple(op for op in ops if takes(draft, op, name) and draft.bears(name, op)):
            return name, takers
    return None, ops


def _drop_nodes(draft: Draft) -> None:
    """Replaces the result of each dropped node with an input of its type, while more than the fewest nodes remain.

    This comes last, so dropping one node changes no other. That is how a motif shrinks.
    """
    nodes, draft.nodes = draft.nodes, []
    spare, names = len(nodes) - draft.space.nodes[0], dict[str, str]()
    samples = draft.constants | {name: runs[0] for name, runs in draft.inputs.items()}
    for node in nodes:
        operands = [samples[name] for name in node.inputs if draft.keeps_samples]
        samples |= {name: _sample(operands, type_) for name, type_ in node.results.items()}
        if node.output in draft.dropped and spare > 0:
            spare -= 1
            for name, type_ in node.results.items():
                values = abs(samples[name]) if name in draft.positive else samples[name]
                names[name] = draft.input(values, values, quant=type_.quant)
        else:
            inputs = [names.get(name, name) for name in node.inputs]
            kept = draft.append(node.op, inputs, node.attrs, node.results.values())
            names.update(zip(node.outputs, kept.outputs, strict=True))


def _sample(operands: list[Array], result: TensorType) -> Array:
    """Values to replace a result. They come from an operand that is not all ones, as a failure may need its values."""
    storage = STORAGE[result.dtype]
    telling = (values for values in operands if values.dtype == storage and (values != 1).any())
    return np.resize(next(telling, np.ones(1, storage)), result.shape)


def finish(draft: Draft, valid: bool = True, declares_shapes: bool = False) -> Case:
    """`declares_shapes` overrides the trait "inferred shapes"."""
    read = {name for node in draft.nodes for name in node.inputs}
    outputs = draft.choose.shuffled([name for node in draft.nodes for name in _outputs(draft, node, read, valid)])
    opset = _opset(draft)
    case = draft.case(*outputs, declares_shapes=declares_shapes or "inferred shapes" not in draft.traits, opset=opset)
    reads_sizes = any(OPS[node.op].family == "shape arithmetic" for node in draft.nodes)
    if valid and ("any dynamic axis" in draft.traits or (reads_sizes and draft.choose.chance(0.6))):
        _resize_any_axis(draft)
    elif valid and "dynamic batch" in draft.traits:
        _resize_batch(draft)
    else:
        return case
    resized = draft.case(*outputs, opset=opset)
    return case if resizing_fault(resized) or not resized.graph.dynamic else resized  # A constant may fix the size.


def _opset(draft: Draft) -> int:
    least = least_opset(draft.types, draft.nodes)
    opsets = [opset for opset in draft.space.opsets if opset >= least]
    usual = min(opsets, key=lambda opset: abs(opset - DEFAULT_OPSET))
    return draft.choose.pick(opsets) if "another opset" in draft.traits else usual


def _outputs(draft: Draft, node: Node, read: set[str], may_drop: bool) -> list[str]:
    """A result that no node reads is an output. Only a node with several results may leave one of them unused."""
    names = [name for name in node.outputs if name not in read or draft.wants("escaping intermediates")]
    if may_drop and node.rest and names and draft.choose.chance(0.3):
        names.remove(draft.choose.pick(names))
    return names


def _resize_batch(draft: Draft) -> None:
    """Changes the first axis in the second run.

    It either grows, for the first input and any of the same rank and batch size, or it becomes 1 for a single input,
    which must then broadcast.
    """
    shapes = {name: draft.types[name].shape for name in draft.inputs if draft.types[name].size}
    first, extra = next(filter(None, shapes.values()), None), draft.choose.between(1, 3)
    sizes = {name: s[0] + extra for name, s in shapes.items() if first and (len(s), s[:1]) == (len(first), first[:1])}
    if (longer := [name for name, shape in shapes.items() if shape[:1] > (1,)]) and draft.choose.chance(0.35):
        sizes = {draft.choose.pick(longer): 1}
    for name, size in sizes.items():
        one, other = draft.inputs[name]
        draft.inputs[name] = (one, np.concatenate([other, one]).take(range(size), 0, mode="wrap"))


def _resize_any_axis(draft: Draft) -> None:
    """One size changes in the second run, on every axis of every input that has it."""
    sizes = sorted({size for name in draft.inputs for size in draft.types[name].shape} - {0, 1})
    old = draft.choose.pick(sizes or [0])
    new = draft.choose.pick((old + 1, 2 * old, old - 1, 1))
    for name, (first, second) in draft.inputs.items():
        for axis in (axis for axis, size in enumerate(first.shape) if size == old > 0):
            second = second.take(range(new), axis, mode="wrap")
        draft.inputs[name] = (first, second)
