"""Filling tensors. Values are distinct and lopsided, so that a swapped axis or operand shows."""

from collections.abc import Callable, Mapping, Set
from typing import Any, Literal

import numpy as np
from numpy.random import Generator

from nnconform.graph.model import QUANTIZED, STORAGE, Array, Shape, TensorType
from nnconform.graph.ops import table

Domain = table.Domain | Literal["uneven divisor", "whole exponent"]

_SPECIAL_FLOATS = {
    "zeros": (0.0, 0.0, -0.0),
    "NaN": (np.nan,),
    "infinities": (np.inf, -np.inf),
}
_EXTREMES = (1e-40, 1e-30, 1e-6, 1e-3, 17.0, 50.0, 87.0, 100.0, 1e4, 1e10, 1e30, 3e38)
_FLOODED_SHARE = 0.12
"""Of the tensors that get special values, so many hold nothing but one. That shows what a loop starts from."""


def _signs(rng: Generator, size: int) -> Array:
    return np.where(rng.random(size) < 0.4, -1, 1)


def _whole(rng: Generator, size: int) -> Array:
    span = min(max(size, 9), 40)
    distinct = rng.permutation(max(size, span))[:size] % span
    return (distinct + 1) * _signs(rng, size)


def _whole_factors(rng: Generator, size: int) -> Array:
    # Few enough above 1 that even the product of all of them is exact.
    return np.where(rng.permutation(size) < 8, rng.integers(2, 6, size), 1) * _signs(rng, size)


_WHOLE: Mapping[Domain, Callable[[Generator, int], Array]] = {
    "any": _whole,
    "positive": lambda rng, size: rng.integers(1, 7, size),
    "divisor": lambda rng, size: rng.integers(1, 8, size) * _signs(rng, size),
    "uneven divisor": lambda rng, size: (rng.integers(0, 4, size) + 0.7183) * _signs(rng, size),
    "factor": _whole_factors,
    "exponent": lambda rng, size: rng.integers(-2, 4, size),
    "whole exponent": lambda rng, size: rng.integers(0, 4, size),
}

_REAL: Mapping[Domain, Callable[[Generator, int], Array]] = {
    "any": lambda rng, size: (rng.random(size) - 0.4) * (2, 6, 16)[int(rng.random() * 3)],
    "positive": lambda rng, size: 0.2 + 3 * rng.random(size),
    "divisor": lambda rng, size: (0.25 + 4 * rng.random(size)) * _signs(rng, size),
    "uneven divisor": _WHOLE["uneven divisor"],
    "factor": lambda rng, size: np.exp(rng.normal(0, min(0.7, 30 / (size + 1)), size)) * _signs(rng, size),
    "exponent": lambda rng, size: 5 * rng.random(size) - 2,
    "whole exponent": _WHOLE["whole exponent"],
}


class Filler:
    """Fills the tensors of one case."""

    def __init__(self, seed: int, traits: Set[str]) -> None:
        self._rng, self._traits = np.random.default_rng(seed), traits
        # Shared by all operands, so that comparisons meet values that are equal or differ in the last bits.
        self._large = int(2 ** self._rng.uniform(24, 27))
        self._tied = self._rng.integers(1, 7, 2)

    def fill(self, type_: TensorType, domain: Domain) -> Array:
        rng, size, storage = self._rng, type_.size, STORAGE[type_.dtype]
        if storage.kind == "b":
            return (rng.random(size) < 0.5).reshape(type_.shape)
        if type_.dtype in QUANTIZED:  # Not -128, which TFLite forbids in weights.
            limits = np.iinfo(storage)
            return rng.integers(max(limits.min, -127), limits.max + 1, size).astype(storage).reshape(type_.shape)
        # In float16 a sum of reals soon has a bound that accepts anything.
        whole = storage.kind == "i" or "small integers" in self._traits or (storage.itemsize == 2 and size > 32)
        values = (_WHOLE if whole else _REAL)[domain](rng, size).astype(np.int64 if storage.kind == "i" else np.float64)
        if "any domain" in self._traits and (storage.kind, domain) != ("i", "divisor"):  # That would trap.
            strays = rng.random(size) < 0.2
            values[strays] = (_WHOLE if whole else _REAL)["any"](rng, size)[strays]
        is_mild = storage.kind == "f" and "mild values" in self._traits
        if whole and (is_mild or storage.itemsize == 2):
            values = np.sign(values) * ((np.abs(values) - 1) % 5 + 1)
        elif is_mild:
            values = np.fmod(values, 4.5)
        if domain == "any" and size:
            for specials in self._specials(storage):
                if rng.random() < _FLOODED_SHARE:
                    values[:] = rng.choice(specials)
                else:
                    chosen = rng.random(size) < (0.1 if size > 16 else 0.3)
                    values[chosen] = rng.choice(specials, int(chosen.sum()))
        return values.astype(storage).reshape(type_.shape)

    def integers(self, shape: Shape, low: int, high: int) -> Array:
        return np.asarray(self._rng.integers(low, high, shape, np.int32))

    def scales(self, count: int) -> tuple[float, ...]:
        exponents = self._rng.uniform(-7, -2, count)
        exact = "small integers" in self._traits
        return tuple(np.exp2(np.rint(exponents) if exact else exponents).astype(np.float32).tolist())

    def _specials(self, storage: np.dtype[Any]) -> list[Array]:
        specials = {"ties": self._tied, "zeros": np.zeros(1)}
        if storage.kind == "f":
            specials |= {trait: np.array(values) for trait, values in _SPECIAL_FLOATS.items()}
            if "extreme values" in self._traits:
                extremes = [value for value in _EXTREMES if value < float(np.finfo(storage).max)]
                specials["extreme values"] = np.outer(extremes, (1, -1)).ravel()
        else:  # Past what a float32 holds exactly, or for int64 past an int32 or a float64.
            large = self._large << (0 if storage.itemsize == 4 else (8, 30)[self._large % 2])
            specials["large integers"] = (large + np.arange(4)) * np.array([1, 1, 1, -1])
        return [values for trait, values in specials.items() if trait in self._traits]
