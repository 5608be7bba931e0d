"""A space holds the cases that a user asks for. A swarm is the few ops and traits of it that one case uses."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from nnconform.generators.choices import Choices
from nnconform.generators.triples import Triple, triples_of
from nnconform.graph.errors import InputError, choose_name
from nnconform.graph.model import DTYPES, OPSETS, Attrs
from nnconform.graph.ops.table import OPS

GENERATOR = 5
"""The version of the generator. Raise it with any change that makes a seed give other cases."""
Size = Literal["small", "real", "mixed"]
MAX_NODES = 64
DEFAULT_NODES = (1, 6)

TRAITS = {
    # Shapes
    "different ranks": 0.45,
    "expanding axes": 0.6,
    "scalars": 0.15,
    "empty tensors": 0.1,
    "rank 5": 0.12,
    "equal sizes": 0.3,
    "vector lengths": 0.3,
    "rank-1 factors": 0.25,
    "long axes": 0.05,
    "inferred shapes": 0.35,
    "dynamic batch": 0.06,
    "NCHW": 0.35,
    "strides": 0.4,
    "dilation": 0.25,
    "padding": 0.5,
    "groups": 0.2,
    "1-D or 3-D images": 0.2,
    "rare attributes": 0.4,
    "another opset": 0.6,
    "any dynamic axis": 0.05,
    # Wiring
    "a motif": 0.4,
    "several motifs": 0.3,
    "constants": 0.5,
    "only constants beside": 0.1,
    "one-element constants": 0.15,
    "uniform constants": 0.15,
    "no-op nodes": 0.15,
    "shared tensors": 0.35,
    "escaping intermediates": 0.3,
    "negative axes": 0.35,
    "unsorted axes": 0.5,
    # Values
    "any type": 0.6,
    "small integers": 0.35,
    "mild values": 0.1,
    "ties": 0.2,
    "zero points": 0.7,
    "per-channel scales": 0.5,
    "zeros": 0.1,
    "NaN": 0.07,
    "infinities": 0.07,
    "large integers": 0.25,
    "extreme values": 0.2,
    "any domain": 0.08,
    "one triple": 0.35,
}
"""Each trait is on in this share of cases. Most are off in any one case, so no frequent defect masks the rest."""

_SOURCES = {
    "NaN": "nan",
    "any domain": "nan",
    "infinities": "infinity",
    "large integers": "huge",
    "empty tensors": "empty",
}
"""Each of these traits is turned off by a word of `--without`."""

_WEIGHTS = {
    "linear": 5, "convolution": 4, "reduction": 4, "arithmetic": 3, "pooling": 3, "selection": 3,
    "conversion": 2, "layout": 2, "logical": 2, "normalization": 2, "resampling": 4, "shape arithmetic": 2,
    "sequence": 2,
}  # fmt: skip
"""An op comes up more often if its family has more to vary. A family that is not listed has a weight of 1."""


@dataclass(frozen=True)
class Space:
    ops: tuple[str, ...]
    dtypes: tuple[str, ...]
    nodes: tuple[int, int]
    stretches: bool = False
    """Whether motifs may exceed `nodes`. They may if the user did not ask for a count."""
    avoided: frozenset[tuple[str, str]] = frozenset()
    """The target lacks these pairs of an op and a type."""
    shares: tuple[tuple[str, float], ...] = tuple(TRAITS.items())
    without: tuple[str, ...] = ()
    """The words of `--without`. The generator avoids these things, but an op can still compute one."""
    size: Size = "small"
    opsets: Sequence[int] = OPSETS

    def reading(self, opsets: Sequence[int]) -> "Space":
        """The part of this space that can be written in these opsets."""
        narrower = replace(self, opsets=tuple(opsets))
        if not (ops := tuple(op for op in self.ops if narrower.dtypes_of(op))):
            raise InputError(f"{self.ops[0]} needs a later opset than {max(opsets)}, the last that every target reads")
        return replace(narrower, ops=ops)

    def within(self, has: Callable[[str, str], bool]) -> "Space":
        """The part of this space that a target supports, or the whole space if it supports none of it.

        If `has` has an attribute `traits`, its shares replace the usual ones.
        """
        lacking = frozenset((op, dtype) for op in self.ops for dtype in self.dtypes_of(op) if not has(op, dtype))
        narrower = replace(self, avoided=lacking, shares=tuple((TRAITS | getattr(has, "traits", {})).items()))
        ops = tuple(op for op in self.ops if narrower.dtypes_of(op))
        return replace(narrower, ops=ops) if ops else self

    @cached_property
    def weighted_ops(self) -> tuple[str, ...]:
        return tuple(name for name in self.ops for _ in range(_WEIGHTS.get(OPS[name].family, 1)))

    @cached_property
    def triples(self) -> list[Triple]:
        every = (triple for op in self.ops for dtype in self.dtypes_of(op) for triple in triples_of(op, dtype))
        return [(op, dtype, kind) for op, dtype, kind in every if _SOURCES.get(kind) not in self.without]

    @cached_property
    def _dtypes_by_op(self) -> dict[str, list[str]]:
        def has(op: str, dtype: str) -> bool:
            return dtype in self.dtypes and (op, dtype) not in self.avoided and self.can_write(op, dtype, {})

        return {op: [dtype for dtype in OPS[op].dtypes if has(op, dtype)] for op in self.ops}

    def can_write(self, op: str, dtype: str, attrs: Attrs) -> bool:
        return OPS[op].opset_for(dtype, attrs) <= self.opsets[-1]

    def dtypes_of(self, op: str) -> list[str]:
        """The types on which the op may run. An op outside this space has none."""
        return self._dtypes_by_op.get(op, [])


def space_of(
    ops: Iterable[str] | None = None,
    dtypes: Iterable[str] | None = None,
    nodes: tuple[int, int] | None = None,
) -> Space:
    """The space that a user names. An unknown name is an error, and the order of the names does not matter."""
    named_dtypes = set(DTYPES) if dtypes is None else {choose_name("dtype", name, DTYPES) for name in dtypes}
    allowed = tuple(dtype for dtype in DTYPES if dtype in named_dtypes)
    usable = {name for name, op in OPS.items() if named_dtypes.intersection(op.dtypes)}
    named_ops = usable if ops is None else {choose_name("op", name, OPS) for name in ops}
    if not named_ops or not allowed:
        raise InputError("at least one op and one dtype are needed")
    if stranded := sorted(named_ops - usable):
        op = OPS[stranded[0]]
        raise InputError(f"{op.name} is defined on {', '.join(op.dtypes)}, not on {', '.join(allowed)}")
    if nodes and not 1 <= nodes[0] <= nodes[1] <= MAX_NODES:
        raise InputError(f"nodes must be a count or a rising range within the limit of 1 to {MAX_NODES}")
    return Space(tuple(name for name in OPS if name in named_ops), allowed, nodes or DEFAULT_NODES, stretches=not nodes)


@dataclass(frozen=True)
class Swarm:
    ops: tuple[str, ...]
    traits: frozenset[str]
    nodes: int
    dtype: str = ""
    """The type of the first operand, if the case aims at one."""


def draw_swarm(choose: Choices, space: Space) -> Swarm:
    nodes = choose.between(*space.nodes)
    # With fewer ops than nodes, an op repeats. That gives chains that optimizers fold, such as two Transposes.
    ops = tuple(choose.pick(space.weighted_ops) for _ in range(choose.between(min(nodes, 2), nodes + 2)))
    traits = choose.part(lambda: [trait for trait, share in space.shares if choose.chance(share)])
    swarm = Swarm(ops, frozenset(trait for trait in traits if _SOURCES.get(trait) not in space.without), nodes)
    if "one triple" not in traits or "a motif" in traits or space.nodes[0] > 1:
        return swarm
    # Drawn apart, a rare op, a rare type and a rare kind of value would hardly ever come together.
    op, dtype, kind = choose.part(lambda: choose.pick(space.triples))
    return Swarm((op,), swarm.traits - {"mild values", "empty tensors"} | {kind}, 1, dtype)
