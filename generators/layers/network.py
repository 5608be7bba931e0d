"""A block under construction. It chooses values and scales such that one dropped or doubled term of a long sum shows.

Floats are mostly small whole numbers, whose sums are exact in any order. Where a sum must round, as a quantized one
does, few of its terms are not zero, so that each is larger than the error allowed.

The terms that count are evenly spaced, and lie elsewhere in each output. So the outputs together cover every position,
if there are enough of them. Some float32 blocks get fractions instead, which also show a loss of precision.
"""

import math
from collections.abc import Sequence

import numpy as np

from nnconform.generators.choices import Choices
from nnconform.generators.draft import Draft
from nnconform.generators.layers.data import FRACTIONS, cycle_of, root_mean_square, spacing_for, whole
from nnconform.generators.space import Space
from nnconform.graph.bulk import repeated
from nnconform.graph.model import QUANTIZED, STORAGE, Array, Quant, Shape, TensorType
from nnconform.graph.ops.table import OPS

_WORK, _ELEMENTS = 1 << 21, 1 << 16
"""Every case may have this many multiplications in a layer, and this many elements in a tensor."""
_MOST_GROWTH = 32
"""One case in N may have N times the work, up to this."""

_TRAITS = {
    "NCHW": 0.25, "inferred shapes": 0.2, "negative axes": 0.3, "different ranks": 0.4, "expanding axes": 0.6,
    "constants": 0.7, "strides": 0.4, "mild values": 1, "small integers": 0.15,
    # The small generator has none of the rest.
    "fractions": 0.2, "dense": 0.2, "faint": 0.2, "signed weights": 0.4, "per-channel scales": 0.6,
}  # fmt: skip
"""Quantized weights that are `dense` can overflow a narrow accumulator. `faint` operands give a sum so small that
requantizing it shifts left.
"""

_EXACT_SUM = {"float32": 1 << 15, "float16": 1400}
"""The absolute terms of a sum add up to about this. In float32, the slack of Winograd's method then stays below 1."""
_KEEPING_WHOLE = frozenset(("Relu", "Add", "MaxPool", "ReduceSum"))
_USUAL_SPREAD = 2.5
"""Fractional and quantized results are about this large, which is where activations bend."""


class Network(Draft):
    def __init__(self, choose: Choices, space: Space, dtype: str, ops: Sequence[str]) -> None:
        """`ops` are those of the whole block, since what follows a layer decides which values suit it."""
        growth = _MOST_GROWTH / choose.between(1, _MOST_GROWTH)
        traits = frozenset(trait for trait, share in _TRAITS.items() if choose.chance(share))
        super().__init__(choose, space, traits, int(_ELEMENTS * growth**0.6))
        self.dtype, self.work = dtype, _WORK * growth
        self.is_quantized = dtype in QUANTIZED
        self.spread = 1.0
        """The root mean square of the real values of the latest tensor, roughly."""
        self._needs_small_results = any(op not in _KEEPING_WHOLE and not OPS[op].sums_products for op in ops)
        self._has_fractions = dtype == "float32" and (self._needs_small_results or "fractions" in traits)

    @property
    def first(self) -> str:
        return next(iter(self.inputs))

    @property
    def last(self) -> str:
        return self.nodes[-1].output

    def quant(self, dtype: str, scale: float | None = None) -> Quant:
        """The zero point is in the middle, near it, or at the bottom, as it is after Relu."""
        offset = self.choose.pick((0, -128, *[self.choose.between(-40, 40)] * 2))
        return Quant(self._scales([scale]) if scale else self.filler.scales(1), offset + 128 * (dtype == "quint8"))

    def _scales(self, scales: Sequence[float] | Array) -> tuple[float, ...]:
        rounded = np.exp2(np.rint(np.log2(scales))) if "small integers" in self.traits else np.asarray(scales)
        return tuple(rounded.astype(np.float32).tolist())

    def _result_quant(self, op: str, inputs: Sequence[str], result: TensorType) -> Quant:
        own = self.types[inputs[0]].quant
        if own and self.nodes and OPS[op].family == "activation":  # Only then can it be fused.
            return own
        if OPS[op].sums_products or OPS[op].family == "reduction":
            return self.quant(result.dtype, self.spread / (32 if self.nodes else self.choose.between(32, 64)))
        return super()._result_quant(op, inputs, result)

    def tensor(
        self, type_: TensorType, levels: Array, spacing: int = 1, between: float = 0, is_constant: bool = False
    ) -> str:
        """A new operand. The levels of a quantized one count steps from its zero point."""

        def values() -> Array:
            cycle = cycle_of(self.choose, levels, spacing, between) + (type_.quant.zero_point if type_.quant else 0)
            return repeated(cycle.astype(STORAGE[type_.dtype]), type_.shape)

        if is_constant:
            return self.constant(values(), type_.quant)
        return self.input(values(), values(), quant=type_.quant)

    def operand(self, shape: Shape, terms: int = 1, most: float = 1, is_positive: bool = False) -> str:
        """The block's input. Of the `terms` elements that one result combines, at `most` so many are not zero."""
        quant = self.quant(self.dtype) if self.is_quantized else None
        if quant:
            levels = self._steps(self.dtype, quant, 2 if "faint" in self.traits and terms == 1 else 255)
        else:
            levels = 2 * FRACTIONS if self._has_fractions else whole(-4, 4) if self.dtype == "float32" else whole(-2, 2)
        if is_positive:  # A mean of many zeros must stay far above the float16 values that may be flushed.
            levels = whole(16, 32) if self.dtype == "float16" else levels[2 * levels >= levels[-1]]
        spacing = spacing_for(shape, terms, most)
        self.spread = root_mean_square(levels) * (quant.scales[0] if quant else 1) / math.sqrt(spacing)
        return self.tensor(TensorType(self.dtype, shape, quant), levels, spacing)

    @staticmethod
    def _steps(dtype: str, quant: Quant, most: int) -> Array:
        limits = np.iinfo(STORAGE[dtype])
        return whole(max(limits.min - quant.zero_point, -most), min(limits.max - quant.zero_point, most))

    def most_terms(self, weight: float = 1) -> float:
        """How many terms of a sum of the latest tensor may be other than zero, if each is multiplied by `weight`.

        A later layer gets fewer, as it also adds up the errors that the earlier ones were allowed.
        """
        if self.is_quantized:
            return 4 if self.nodes else 1 << 16 if "dense" in self.traits else 128
        if self._has_fractions:
            return 32 if self.nodes else 256
        return 16 if self._needs_small_results else max(_EXACT_SUM[self.dtype] / (self.spread * weight), 2)

    def weights(self, op: str, shape: Shape, terms: int, is_constant: bool = True) -> str:
        """The second operand of an op that sums `terms` products. Afterwards `spread` is that of the op's result."""
        if self.is_quantized:
            # On x86 without VNNI, ONNX Runtime's products of uint8 and int8 saturate by design. So its quantizer can
            # keep such weights to 7 bits, as we do.
            largest = 63 if self.dtype == "quint8" and "signed weights" in self.traits else 127
            levels = whole(-2, 2) if "faint" in self.traits and not self.nodes else whole(-largest, largest)
        else:
            levels = FRACTIONS if self._has_fractions else whole(-2, 2) if self.dtype == "float32" else whole(-1, 1)
        most = self.most_terms(root_mean_square(levels))
        if (self.is_quantized or self._has_fractions) and not self.nodes:
            # With few outputs, each takes more terms, so that every position still counts in one of them.
            most = max(most, min(1.25 * terms**2 / math.prod(shape), 4 * most))
        if (spacing := spacing_for(shape, terms, most)) > 1:
            levels = levels[2 * np.abs(levels) > levels[-1]]
        self.spread *= root_mean_square(levels) * math.sqrt(terms / spacing)
        type_ = TensorType(self.dtype, shape)
        if self.is_quantized or self._has_fractions:
            scale, self.spread = _USUAL_SPREAD / self.spread, _USUAL_SPREAD
            if self.is_quantized:
                type_ = self._quantized_weights(op, shape, scale, is_constant)
                assert type_.quant
                levels = np.intersect1d(levels, self._steps(type_.dtype, type_.quant, 127))
                levels = levels[np.isin(-levels, levels)]
            else:
                levels = levels * scale
        return self.tensor(type_, levels, spacing, is_constant=is_constant)

    def _quantized_weights(self, op: str, shape: Shape, scale: float, is_constant: bool) -> TensorType:
        """As TFLite's specification says, signed weights have a zero point of 0."""
        dtype = "qint8" if is_constant and "signed weights" in self.traits else self.dtype
        axis = OPS[op].channel_axis
        if dtype == "qint8" and is_constant and axis is not None and "per-channel scales" in self.traits:
            factors = self.choose.values(lambda rng, size: rng.uniform(0.6, 1.4, size), shape[axis])
            return TensorType(dtype, shape, Quant(self._scales(scale * factors), 0, axis))
        is_symmetric = dtype == "qint8" and (is_constant or axis is not None)
        zero_point = 0 if is_symmetric else 128 * (dtype == "quint8") + self.choose.between(-20, 20)
        return TensorType(dtype, shape, Quant(self._scales([scale]), zero_point))

    def weights_and_any_bias(self, op: str, x: str, shape: Shape, terms: int, outputs: int) -> list[str]:
        weights = self.weights(op, shape, terms, is_constant=not self.choose.chance(0.06))
        if self.choose.chance(0.2):
            return [weights]
        if (own := self.types[x].quant) and (theirs := self.types[weights].quant):
            most = self.spread / (own.scales[0] * max(theirs.scales))
            dtype, levels = "int32", np.rint(most * FRACTIONS)
        else:
            dtype, levels = self.dtype, FRACTIONS if self._has_fractions else whole(-5, 5)
        return [weights, self.tensor(TensorType(dtype, (outputs,)), levels, is_constant=True)]
