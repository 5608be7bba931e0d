"""Growing a valid graph, one node or one motif after another."""

import numpy as np

from nnconform.generators.choices import Choices
from nnconform.generators.draft import ROOMY_ELEMENTS, Draft
from nnconform.generators.motifs.steps import draw_motifs, needs_finite, node_count, ops_of
from nnconform.generators.motifs.weaving import Weaver
from nnconform.generators.recipes import NOT_FINITE, RECIPES, first_operand, takes
from nnconform.generators.space import Space, draw_swarm
from nnconform.graph.model import Case
from nnconform.graph.ops.table import OPS
from nnconform.graph.validity import resizing_fault


def grow(choose: Choices, space: Space) -> Draft:
    swarm = draw_swarm(choose, space)
    motifs = draw_motifs(choose, space, swarm.traits)
    motif_nodes = node_count(motifs)
    nodes, traits = max(swarm.nodes, motif_nodes), swarm.traits
    if motifs and choose.chance(0.5):  # Alone, it is less likely to be declined or masked for another node's sake.
        nodes = max(space.nodes[0], motif_nodes)
    if motifs and choose.chance(0.5):  # Most rewrites apply only to constants.
        traits |= {"only constants beside"}
    if nodes > 1 or any(RECIPES[op].composite for op in swarm.ops):  # A legal rewrite may overflow on such values.
        traits -= {"extreme values"}
    if any(OPS[op].finite_only for op in swarm.ops) or any(map(needs_finite, motifs)):
        traits -= NOT_FINITE
    if any(OPS[op].saturates for op in set(swarm.ops).union(*map(ops_of, motifs))) and choose.chance(0.75):
        traits |= {"mild values"}
    # A short graph tests kernels, which need large tensors. A longer one tests the optimizer, which does not.
    is_short = nodes < 3
    if is_short and not motifs and choose.chance(0.4):
        traits |= {choose.pick(("vector lengths", "vector lengths", "long axes"))}
    draft = Draft(choose, space, traits, ROOMY_ELEMENTS if is_short else ROOMY_ELEMENTS // 4)
    if motifs:
        _extend(draft, swarm.ops, choose.below(nodes - motif_nodes + 1))
    for motif in motifs:
        Weaver(draft, motif).weave()
    _extend(draft, swarm.ops, nodes)
    return draft


def finish(draft: Draft, valid: bool = True, declares_shapes: bool = False) -> Case:
    """Every result that nothing reads becomes an output. `declares_shapes` overrides the draft's own choice."""
    read = {name for node in draft.nodes for name in node.inputs}
    outputs = [n.output for n in draft.nodes if n.output not in read or draft.wants("escaping intermediates")]
    outputs = draft.choose.shuffled(outputs)
    case = draft.case(*outputs, declares_shapes=declares_shapes or "inferred shapes" not in draft.traits)
    if valid and "dynamic batch" in draft.traits:
        _grow_batch(draft)
        if not resizing_fault(resized := draft.case(*outputs)):  # A Reshape or a constant may fix the size.
            return resized
    return case


def _grow_batch(draft: Draft) -> None:
    """Lengthen the first axis for the second run, in the first input and those that line up with it."""
    shapes = {name: draft.types[name].shape for name in draft.inputs if draft.types[name].size}
    first, extra = next(filter(None, shapes.values()), None), draft.choose.between(1, 3)
    for name, shape in shapes.items():
        if first and (len(shape), shape[:1]) == (len(first), first[:1]):
            one, other = draft.inputs[name]
            draft.inputs[name] = (one, np.concatenate([other, one]).take(range(shape[0] + extra), 0, mode="wrap"))


def _extend(draft: Draft, ops: tuple[str, ...], nodes: int) -> None:
    while len(draft.nodes) < nodes:
        op, main = _continuation(draft, ops) or (op := draft.choose.pick(ops), first_operand(draft, op))
        RECIPES[op].add(draft, op, main)


def _continuation(draft: Draft, ops: tuple[str, ...]) -> tuple[str, str] | None:
    """An op and an existing tensor for it: the latest that any op takes, or sometimes a branch off another."""
    names = [node.output for node in reversed(draft.nodes) if not draft.is_worn(node.output)]
    if names and draft.wants("shared tensors", 0.3):
        names = draft.choose.shuffled(names)
    for name in [*names, *list(draft.inputs)[:1]]:
        if takers := [op for op in ops if takes(draft, op, name)]:
            return draft.choose.pick(takers), name
    return None
