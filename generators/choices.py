"""The interface through which a generator makes every choice, and its fast source. `drawn.py` has the other source.

The plainest answer is always zero, False or the first option. Hypothesis shrinks towards those answers, so a
generator must give its smallest result for them.
"""

import random
from collections.abc import Callable, Container, Sequence
from typing import Protocol, TypeVar

import numpy as np

from nnconform.graph.model import Array

T = TypeVar("T")
Fill = Callable[[np.random.Generator, int], Array]
"""A fill makes a flat array of the given length."""

_TRIES = 8


class Choices(Protocol):
    def below(self, count: int) -> int:
        """One of 0 to count - 1."""

    def chance(self, probability: float) -> bool:
        """True with this probability."""

    def usually(self, answer: bool) -> bool:
        """Return `answer`, though a source that shrinks may return the opposite. False must give the smaller case."""

    def part(self, build: Callable[[], T]) -> T:
        """Call `build`. A source that shrinks can make all the choices in it plain, without disturbing any others."""

    def values(self, fill: Fill, size: int) -> Array:
        """The elements of one tensor. A source that shrinks may repeat some, round them away from zero, or use 1."""

    def between(self, low: int, high: int) -> int:
        return low + self.below(high - low + 1)

    def pick(self, options: Sequence[T]) -> T:
        return options[self.below(len(options))]

    def pick_among(self, options: Sequence[T], allowed: Container[T]) -> T:
        """One of the options that are allowed.

        It tries all the options first, so that a choice keeps its meaning when shrinking changes what is allowed.
        """
        for _ in range(_TRIES):
            if (option := self.pick(options)) in allowed:
                return option
        return self.pick([option for option in options if option in allowed])

    def shuffled(self, options: Sequence[T]) -> list[T]:
        rest = list(options)
        return [rest.pop(self.below(len(rest))) for _ in options]

    def rotated(self, options: Sequence[T]) -> list[T]:
        """Every option in order, starting from a chosen one."""
        first = self.below(len(options))
        return [*options[first:], *options[:first]]


class Seeded(Choices):
    """Choices from a random stream. They cost little, but they cannot shrink."""

    def __init__(self, seed: str) -> None:
        stream = random.Random(seed)
        self._uniform, self._rng = stream.random, np.random.default_rng(stream.getrandbits(128))

    def below(self, count: int) -> int:
        return int(self._uniform() * count) if count > 1 else 0

    def chance(self, probability: float) -> bool:
        return self._uniform() < probability

    def usually(self, answer: bool) -> bool:
        return answer

    def part(self, build: Callable[[], T]) -> T:
        return build()

    def values(self, fill: Fill, size: int) -> Array:
        return fill(self._rng, size)
