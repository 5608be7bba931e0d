"""Every ordered subset of the axes up to rank 4, for each reduction."""

from collections.abc import Iterator
from itertools import permutations, product

from nnconform.generators.suite.outline import Outline, step

_SUBSETS = [(rank, axes) for count in range(5) for rank in range(5) for axes in permutations(range(rank), count)]
_UNEQUAL, _EQUAL = (2, 3, 4, 5), (2, 2, 2, 2)
_ROWS = (
    *((op, "float32", _UNEQUAL, False) for op in ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd")),
    *((op, "bool", (2, 3, 2, 3), False) for op in ("ReduceAll", "ReduceAny")),
    # With equal sizes a wrong axis gives the right shape, so no check of the runtime's own can catch it.
    ("ReduceSum", "float32", _EQUAL, False),
    ("ReduceSum", "float32", _UNEQUAL, True),
    ("ReduceMax", "float32", _EQUAL, True),
)
"""If the last column is True, every second axis is written as a negative number."""


def reductions() -> Iterator[Outline]:
    for (op, dtype, sizes, negative), keepdims in product(_ROWS, (False, True)):
        for turn, (rank, axes) in enumerate(_SUBSETS):
            spelled = tuple(axis - rank * (negative and place % 2 == 0) for place, axis in enumerate(axes))
            yield Outline((step(op, sizes[:rank], axes=spelled, keepdims=keepdims),), dtype, inferred=turn % 2 == 1)
