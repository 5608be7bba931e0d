"""Choices that Hypothesis draws, so that it can shrink them."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from hypothesis import strategies as st
from hypothesis.lowlevel import weighted_booleans

from nnconform.generators.choices import Choices, Fill, T
from nnconform.graph.model import Array

_MOST_OPTIONS = 99
"""Hypothesis mixes the integers that it finds in local source files into its draws, but only those of 100 or more.

We draw nothing but smaller integers and booleans, so a seed gives the same cases whatever has been imported.
"""
_OVERRULED_SHARE = 0.02
_LEAST_POOL = 16


@cache
def _integers(count: int) -> st.SearchStrategy[int]:
    """The integers from 1 up. Hypothesis takes a small range that starts at 0 for a `one_of`, and shrinks it slowly."""
    return st.integers(1, count)


@cache
def _booleans(probability: float) -> st.SearchStrategy[bool]:
    return weighted_booleans(p=probability)


class Drawn(Choices):
    """Each part is a span of draws that starts with a flag. If the flag is False, the part draws nothing more.

    Hypothesis prefers fewer draws, so it makes a part plain whenever the failure allows that. A plain part stays one
    draw long however the graph around it changes, so the draws after it keep their meaning.
    """

    def __init__(self, draw: st.DrawFn) -> None:
        self._draw, self._is_plain = draw, False
        self._build: Callable[[], Any]
        self._span = st.none().map(self._run_part)  # One strategy serves all parts, as making one is slow.

    def below(self, count: int) -> int:
        if count <= 1 or self._is_plain:
            return 0
        if count > _MOST_OPTIONS:
            return (self.below(-(-count // 10)) * 10 + self.below(10)) % count
        return self._draw(_integers(count)) - 1

    def chance(self, probability: float) -> bool:
        return not self._is_plain and self._draw(_booleans(probability))

    def usually(self, answer: bool) -> bool:
        return self.chance(1 - _OVERRULED_SHARE if answer else _OVERRULED_SHARE)

    def part(self, build: Callable[[], T]) -> T:
        self._build = build
        return build() if self._is_plain else self._draw(self._span)

    def _run_part(self, _: None) -> Any:
        self._is_plain = not self.usually(True)
        result = self._build()
        self._is_plain = False
        return result

    def values(self, fill: Fill, size: int) -> Array:
        """The first two elements are drawn, and the rest come from a drawn seed.

        A draw for every element would be slow, and would overflow the 8 KiB that Hypothesis allows an example.
        A tensor shrinks to its least and greatest values, then to the two drawn elements, and then to ones.
        """
        return self.part(lambda: self._values(fill, size))

    def _values(self, fill: Fill, size: int) -> Array:
        pool = fill(np.random.default_rng(self.below(_MOST_OPTIONS)), max(size, _LEAST_POOL))
        by_magnitude = pool[np.argsort(np.abs(pool), kind="stable")]
        picks = [self.below(_MOST_OPTIONS) for _ in range(2)]
        elements = np.array(
            [by_magnitude[pick * pool.size // _MOST_OPTIONS] if pick else 1 for pick in picks], pool.dtype
        )
        if self.usually(True):
            elements = (
                np.concatenate([elements, pool[2:]]) if self.usually(True) else np.array([pool.min(), pool.max()])
            )
        if not self.usually(True) and pool.dtype.kind == "f":
            elements = np.copysign(np.ceil(np.abs(elements)), elements)
        return np.resize(elements, size)
