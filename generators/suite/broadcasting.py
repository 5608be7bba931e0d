"""Every pair of shapes up to rank 3 over sizes 0 to 3, for each family of ops that broadcasts."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

from nnconform.generators.suite.outline import HOLDINGS, Outline, step
from nnconform.graph.model import Shape

Pair = tuple[Shape, Shape]

_SHAPES = [shape for rank in range(4) for shape in product((2, 3, 1, 0), repeat=rank)]
_PAIRS = list(product(_SHAPES, _SHAPES))
_FAMILIES = (
    # Each pair goes to only one op of a family, so we list only ops that nearly every runtime has.
    # The digits say which shape of the pair each operand gets.
    ("float32", "plain", [(op, "01") for op in ("Add", "Sub", "Mul", "Div", "Max", "Min")]),
    (
        "float32",
        "small",
        [(op, "01") for op in ("Equal", "NotEqual", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")],
    ),
    ("bool", "plain", [("And", "01"), ("Or", "01")]),
    ("float32", "plain", [("Where", "011"), ("Where", "001"), ("Where", "010")]),
)


def compatible() -> Iterator[Outline]:
    return _for_each_family([pair for pair in _PAIRS if not _clashes(pair)])


def incompatible() -> Iterator[Outline]:
    """One pair stands for each class of pairs that do not broadcast.

    The pairs of a class agree in their ranks, in the last axis that clashes, in its two sizes, and in whether the
    two shapes have equally many elements.
    """
    classes: dict[object, Pair] = {}
    for a, b in _PAIRS:
        if clashes := _clashes((a, b)):
            classes.setdefault((len(a), len(b), clashes[0], math.prod(a) == math.prod(b) > 0), (a, b))
    return _for_each_family(list(classes.values()))


def _clashes(pair: Pair) -> list[tuple[int, int, int]]:
    aligned = enumerate(zip(pair[0][::-1], pair[1][::-1], strict=False))
    return [(axis, a, b) for axis, (a, b) in aligned if a != b and 1 not in (a, b)]


def _for_each_family(pairs: Sequence[Pair]) -> Iterator[Outline]:
    """The pairs take turns among the ops, the ways to hold operands, and declared or inferred shapes.

    They are sorted so that a feature that a runtime may lack, such as empty tensors, fills consecutive cases.
    """
    ordered = sorted(pairs, key=lambda pair: (0 in pair[0] + pair[1], () in pair, len(pair[0]) != len(pair[1])))
    for dtype, data, members in _FAMILIES:
        for position, (op, places) in enumerate(members):
            for turn, pair in enumerate(ordered[position :: len(members)]):
                node = step(op, *(pair[int(place)] for place in places))
                yield Outline((node,), dtype, HOLDINGS[turn % 3], data, inferred=turn % 2 == 1)
