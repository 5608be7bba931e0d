"""We cover all pairs with our own code, because a library could choose other rows in its next version."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations, product
from typing import Any


def all_pairs(**factors: Sequence[Any]) -> Iterator[dict[str, Any]]:
    """Rows in which each value of each factor meets each value of every other. The first factor changes slowest."""
    for row in _rows(tuple(map(len, factors.values()))):
        yield {name: values[level] for (name, values), level in zip(factors.items(), row, strict=True)}


@cache
def _rows(sizes: tuple[int, ...]) -> list[list[int]]:
    levels = [[(factor, level) for level in range(size)] for factor, size in enumerate(sizes)]
    unmet = {pair for first, second in combinations(levels, 2) for pair in product(first, second)}
    rows: list[list[int]] = []
    while unmet:
        row = dict(min(unmet))
        for factor, choices in enumerate(levels):
            if factor not in row:
                turn = len(rows) % len(choices)  # This keeps ties from all going to the first level.
                gains = {c: sum(_pair(c, other) in unmet for other in row.items()) for c in choices[turn:] + choices}
                row[factor] = max(gains, key=gains.__getitem__)[1]
        unmet -= set(combinations(sorted(row.items()), 2))
        rows.append([level for _, level in sorted(row.items())])
    return sorted(rows)


def _pair(first: tuple[int, int], second: tuple[int, int]) -> tuple[tuple[int, int], tuple[int, int]]:
    return min(first, second), max(first, second)
