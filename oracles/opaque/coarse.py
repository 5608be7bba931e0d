"""The bounds of an opaque node. docs/models.md explains them.

If an operand is not finite, any result is allowed unless two references agree on it. Any value is also allowed where
finite operands give one that is not. Where the references disagree and `onnx.defs` cannot decide, either answer is
allowed, because `onnx.reference` ignores some attributes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate, chain, product
from typing import NamedTuple

import numpy as np

from nnconform.graph.model import STORAGE, Array, Case, Graph, Node, Tensors, TensorType
from nnconform.graph.ops.opaque import Carried, form_needed
from nnconform.oracles import bound
from nnconform.oracles.bound import FORMATS, Bound, Format
from nnconform.oracles.opaque import witnesses
from nnconform.oracles.opaque.unspecified import Call, unspecified
from nnconform.oracles.opaque.witnesses import DEFINITION, OF_FORM, ONNX_REFERENCE, Operands
from nnconform.oracles.panel import PATIENCE_SECONDS, SERVICE, patience_for
from nnconform.oracles.rules.elementwise import Undefined
from nnconform.oracles.service import Answer, Broke

LEAST_SHARE, ROUNDINGS = 2.0**-10, 32
"""A float may be off by this share of its size, or by this many roundings if that is more."""
STEPS = {1: 3, 2: 128}
"""A scaled integer of this many bytes may be off by this many steps."""
UNSTABLE = 4
"""If roundings of its operands move an element by this many times its allowed error, it may be near a pole or a tie."""
_ELEMENTS_A_SECOND = 100_000

Results = list[Array]


def _ask(witness: str, patience: float, file: bytes, runs: Sequence[Tensors]) -> Answer:
    call = SERVICE.call if witness == ONNX_REFERENCE else SERVICE.call_warily
    answer = call(patience, witnesses.testimony, witness, file, runs)
    return () if answer is None else None if isinstance(answer, str) else answer


def answers_on(case: Case) -> dict[str, Answer]:
    """The references stand in for the oracles on a case with an opaque node."""
    names = OF_FORM[form_needed(case.graph.nodes)] if (file := witnesses.file_of(case)) else ()
    answers = {name: _ask(name, patience_for([case]), file, case.runs) for name in names}
    return {name: answer for name, answer in answers.items() if answer != ()}


class _Question:
    """An operator with its operands. Equal questions share their answers, as the reducer asks many again."""

    def __init__(self, carried: Carried, operands: Operands) -> None:
        self.carried, self.operands = carried, operands
        self._key = (carried.file, *((type_, value.tobytes()) for type_, value in operands))

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Question) and self._key == other._key


@lru_cache(maxsize=32)
def _results(witness: str, question: _Question) -> Results | Broke | None:
    patience = PATIENCE_SECONDS + sum(value.size for _, value in question.operands) / _ELEMENTS_A_SECOND
    answer = _ask(witness, patience, *witnesses.alone(question.carried, question.operands))
    if not answer or isinstance(answer, Broke):
        return answer if isinstance(answer, Broke) else None
    is_held = all(isinstance(a, np.ndarray) and TensorType.of(a).dtype in STORAGE for a in answer[0])
    return list(answer[0]) if is_held else None


class Trusted(NamedTuple):
    witness: str
    results: Results
    rivals: Sequence[Results] = ()
    """The results of a witness that disagrees, if nothing says which of the two is right."""
    is_seconded: bool = False


def trusted(carried: Carried, operands: Operands) -> Trusted | None:
    """There is no answer if every witness that has a kernel crashes.

    Raises `Undefined` if no witness runs the operator, or if its types are in doubt.
    """
    question, given, has_crashed = _Question(carried, operands), list[Trusted](), False
    for witness in OF_FORM[carried.form]:
        results = _results(witness, question)
        has_crashed |= results == Broke("crashes")
        if isinstance(results, list):
            given.append(Trusted(witness, results))
            if carried.form == "tflite":  # The reference kernels are what defines a TFLite operator.
                break
    if not given:
        if has_crashed:
            return None
        raise Undefined(f"no reference runs this {carried.op}")
    first, last = given[0], given[-1]
    if first is last or _agree(carried, operands, first.results, last.results):
        return first._replace(is_seconded=first is not last)
    third = _results(DEFINITION, question)
    for one in given:
        if isinstance(third, list) and _agree(carried, operands, one.results, third):
            return one._replace(is_seconded=True)
    if _types(first.results) != _types(last.results):
        raise Undefined(f"{first.witness} and {last.witness} disagree on the types of this {carried.op}")
    return first._replace(rivals=[last.results])


def is_run_as_usual(carried: Carried, operands: Operands) -> bool:
    """Whether the first reference of its format runs the operator."""
    return isinstance(_results(OF_FORM[carried.form][0], _Question(carried, operands)), list)


def _types(results: Results) -> list[TensorType]:
    return list(map(TensorType.of, results))


def _agree(carried: Carried, operands: Operands, ours: Results, theirs: Results) -> bool:
    with np.errstate(all="ignore"):
        bounds = (_around(carried, operands, result, FORMATS["float64"]) for result in ours)
        return _types(ours) == _types(theirs) and all(a.accepts(b).all() for a, b in zip(bounds, theirs, strict=True))


def _mean_size(array: Array) -> float:
    sizes = np.abs(array[np.isfinite(array)].astype(np.float64))
    return float((sizes / max(sizes.size, 1)).sum())


def _around(carried: Carried, operands: Operands, result: Array, precision: Format) -> Bound:
    exact = bound.stored(result)
    if not exact.format.unit:
        steps = STEPS.get(result.itemsize, 0) * (carried.is_scaled and result.dtype.kind != "b")
        return bound.closed(exact.format, exact.value, np.asarray(float(steps)), exact.unconstrained)
    floats = [value for _, value in operands if value.dtype.kind == "f"]
    unit = max(precision.unit, exact.format.unit, *(FORMATS[value.dtype.name].unit for value in floats))
    radius = max(LEAST_SHARE, ROUNDINGS * unit) * (np.abs(exact.value) + _mean_size(result))
    # If the operand's terms cancel, the result is small but their roundings are not.
    cancelled = ROUNDINGS * min(unit, FORMATS["float32"].unit) * _mean_size(floats[0]) if floats else 0
    return bound.closed(exact.format, exact.value, radius + cancelled + exact.format.tiny)


def _stored(a: Bound, shift: Array | float = 0.0) -> Array:
    value, storage = a.value + shift, a.format.storage
    if storage.kind == "b":
        return np.asarray(value >= 0.5)
    if storage.kind != "f":
        value = np.clip(np.rint(value), np.iinfo(storage).min, np.iinfo(storage).max)
    return np.asarray(value).astype(storage)


def _moved(parts: Sequence[Bound]) -> Iterator[list[Array]]:
    """The operands moved within their bounds, in such ways that any near tie is broken in each direction.

    The inexact elements are numbered, and each bit of the numbers says in turn which of them move up. They also all
    move together by parts of their radius, as a periodic function may be the same at both edges.
    """
    sizes = [a.value.size * bool(a.radius.any()) for a in parts]
    starts = accumulate(sizes, initial=0)
    numbers = [start + bound.positions(a) for a, start in zip(parts, starts, strict=False)]
    for bit, sign in product(range((sum(sizes) - 1).bit_length()), (1, -1)):
        yield [_stored(a, sign * (-1) ** (n >> bit & 1) * a.radius) for a, n in zip(parts, numbers, strict=True)]
    for share in (1, -1, 0.62, -0.38):
        yield [_stored(a, share * a.radius) for a in parts]


def coarse_bounds(graph: Graph, node: Node, parts: Sequence[Bound], precision: Format) -> list[Bound]:
    """Raises `Undefined`."""
    carried: Carried = node.attrs["carried"]
    if any(part.unconstrained.any() for part in parts):
        raise Undefined(f"an operand of {carried.op} is unspecified")

    def typed(values: Sequence[Array]) -> Operands:
        return [(replace(graph.types[n], shape=v.shape), v) for n, v in zip(node.inputs, values, strict=True)]

    operands = typed([_stored(part) for part in parts])
    recorded = [results for given, results in carried.signatures if given == tuple(type_ for type_, _ in operands)]
    answer, given = trusted(carried, operands), [operands[at][1] for at in carried.reads]
    results = answer.results if answer else [np.zeros(t.shape, STORAGE[t.dtype]) for t in node.results.values()]
    masks = unspecified(Call(carried.op, dict(carried.settings), given, results, node.type.quant))
    if not answer:
        return [bound.opened(bound.stored(result), True) for result in results]
    witness, _, rivals, is_seconded = answer
    if result_types(node, results) not in recorded:
        raise Undefined(f"{witness} gives other types for this {carried.op} than the case has")
    ways = _moved(parts) if any(part.radius.any() and not part.stored for part in parts) else ()
    bounds = [_around(carried, operands, result, precision) for result in results]
    if all(np.isfinite(value).all() for _, value in operands):
        # Such a result lies outside the operator's domain, or has overflowed.
        masks = [mask | ~np.isfinite(result) for mask, result in zip(masks, results, strict=True)]
    elif not is_seconded:  # Few operators say what NaN or an infinity gives, so one witness may only show a habit.
        masks = list(map(np.ones_like, masks))
    changes = [np.where(mask, np.inf, 0.0) for mask in masks]
    moved = (_results(witness, _Question(carried, typed(values))) for values in ways)
    for number, others in enumerate(chain(rivals, moved)):
        if not isinstance(others, list) or _types(others) != _types(results):
            raise Undefined(f"a rounding of its operands may change the shapes of this {carried.op}")
        for at, (near, other) in enumerate(zip(bounds, others, strict=True)):
            is_same = (other == near.value) | (np.isnan(other) & np.isnan(near.value))
            change = np.where(is_same, 0, np.abs(other - near.value))
            is_unstable = (change > UNSTABLE * near.radius) & (number >= len(rivals))  # A rival is not a rounding.
            changes[at] = np.maximum(changes[at], np.where(is_unstable, np.inf, change))
    return [
        bound.closed(near.format, near.value, near.radius + change, near.unconstrained | ~np.isfinite(change))
        for near, change in zip(bounds, changes, strict=True)
    ]


def result_types(node: Node, results: Sequence[Array]) -> tuple[TensorType, ...]:
    return tuple(TensorType.of(a, type_.quant) for a, type_ in zip(results, node.results.values(), strict=False))
