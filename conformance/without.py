"""What `--without` leaves out, and whether a case has it."""

from collections.abc import Callable, Collection, Iterable, Mapping

import numpy as np

from nnconform.conformance.findings.severity import is_moderate
from nnconform.graph.errors import InputError
from nnconform.graph.model import Array, Case
from nnconform.graph.validity import defect_name, defects, with_true_shapes
from nnconform.oracles.expectation import model_values


def _any_tensor(test: Callable[[Array], object]) -> Callable[[Case], bool]:
    """The test is applied to the operands, the intermediate values and the results of every run."""
    return lambda case: any(test(array) for run in model_values(case) for array in run.values())


_TESTS: Mapping[str, Callable[[Case], bool]] = {
    "nan": _any_tensor(lambda array: np.isnan(array).any()),
    "infinity": _any_tensor(lambda array: np.isinf(array).any()),
    "huge": _any_tensor(lambda array: not is_moderate(array[np.isfinite(array)])),
    "empty": lambda case: not all(type_.size for type_ in case.graph.types.values()),
    "invalid": lambda case: bool(defects(case.graph)),
}


def kinds_named(words: Iterable[str]) -> tuple[str, ...]:
    """The words in their usual order and spelling, so that equal settings compare equal."""
    typed = {word.lower(): word for word in words}
    if unknown := [word for key, word in typed.items() if key not in _TESTS]:
        raise InputError(f"unknown word {unknown[0]!r}; choose from {', '.join(_TESTS)}")
    return tuple(kind for kind in _TESTS if kind in typed)


def is_left_out(case: Case, without: Collection[str]) -> bool:
    """Whether the case has any of these kinds. The last kinds are tested first, because values take the longest."""
    if any(_TESTS[kind](case) for kind in reversed(list(_TESTS)) if kind in without):
        return True
    # If only a declared shape is wrong, a target may compute the true result.
    has_result = bool(without) and defect_name(case.graph) == "declared-shape"
    return has_result and is_left_out(Case(with_true_shapes(case.graph), case.runs), without)
