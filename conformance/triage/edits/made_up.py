"""Edits that put made-up values in place of the user's own, so that a finding can be shown to anyone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from nnconform.conformance.triage.edits.values import ramp
from nnconform.graph.editing import Sketch
from nnconform.graph.model import Array, Case, TensorType

Maker = Callable[[Array, int], Array]
"""A maker takes the array to replace, and a seed that differs for each array."""


def _noise(array: Array, seed: int) -> Array:
    """Random values that reveal only the array's magnitude, to a power of two, and whether any value is negative.

    Unlike the floats of a ramp, these use every bit, which a failure in rounding needs.
    """
    random = np.random.default_rng(seed)
    if array.dtype.kind == "b":
        return np.asarray(random.random(array.shape) < 0.5)
    largest = np.abs(array[np.isfinite(array)].astype(np.float64)).max(initial=0) or 1
    sizes = random.uniform(0.125, 1, array.shape) * 2 ** np.floor(np.log2(largest))
    if array.dtype.kind != "f":
        sizes = np.minimum(np.ceil(sizes), np.iinfo(array.dtype).max)
    return np.asarray(sizes * random.choice([1, -1] if (array < 0).any() else [1], array.shape)).astype(array.dtype)


_MAKERS: Sequence[Maker] = (
    _noise,
    lambda array, seed: ramp(TensorType.of(array), seed),
    lambda array, seed: np.ones_like(array),
    lambda array, seed: np.zeros_like(array),
)
"""Noise comes first, because a long ramp has large values, and those could cause another failure."""


def _made_up(sketch: Sketch, names: frozenset[str], make: Maker) -> Sketch:
    values, quants = dict(sketch.values), dict(sketch.quants)
    for seed, name in enumerate(sketch.values, start=1):
        if name in names:
            values[name] = tuple(make(array, seed + run) for run, array in enumerate(values[name]))
            if (quant := quants[name]) and quant.axis is not None:  # A scale reveals its channel's largest weight.
                quants[name] = replace(quant, scales=tuple(_noise(np.array(quant.scales, np.float32), seed).tolist()))
    return replace(sketch, values=values, quants=quants, private=sketch.private - names)


def all_made_up(case: Case, sketch: Sketch) -> Iterator[Sketch]:
    return (_made_up(sketch, sketch.private, make) for make in _MAKERS if sketch.private)


def each_made_up(case: Case, sketch: Sketch) -> Iterator[Sketch]:
    return (_made_up(sketch, frozenset([name]), make) for name in sorted(sketch.private) for make in _MAKERS)
