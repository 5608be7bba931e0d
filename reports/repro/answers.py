"""The results that a script expects. They are the judge's bounds, as plain numbers."""

from dataclasses import dataclass

import numpy as np

from nnconform.conformance.runner import TargetInfo
from nnconform.graph.model import STORAGE, Array, Case
from nnconform.graph.validity import defect_name, with_true_shapes
from nnconform.oracles.bound import Bound
from nnconform.oracles.expectation import bounds_of


@dataclass(frozen=True)
class Answer:
    name: str
    dtype: str
    """NumPy's name for the type of the output."""
    values: Array
    tolerance: Array
    """This is one number, or one for each element. It is infinite where any value is right."""

    @property
    def has_specials(self) -> bool:
        return not (np.isfinite(self.values).all() and np.isfinite(self.tolerance).all())


def answers(case: Case, target: TargetInfo) -> list[list[Answer]]:
    """Return an answer for each run and output, or nothing if the graph must be refused."""
    defect = defect_name(case.graph)
    if defect not in (None, "declared-shape"):
        return []
    graph = with_true_shapes(case.graph) if defect else case.graph
    return [
        [_answer(name, STORAGE[graph.types[name].dtype].name, bounds[name]) for name in graph.outputs]
        for bounds in bounds_of(Case(graph, case.runs), target.slack, target.precision)
    ]


def _answer(name: str, dtype: str, bound: Bound) -> Answer:
    exact = np.where(bound.unconstrained, 0, bound.value)
    is_whole = dtype == "int64" and bool((exact == np.rint(exact)).all())
    values = exact.astype(np.int64 if is_whole else np.float64)
    with np.errstate(invalid="ignore"):
        # The exact value of a float64 result is held in a wider type, so writing it as float64 rounds it.
        radius = np.where(np.isfinite(exact), bound.radius + np.abs(exact - values), 0)
    tolerance = np.where(bound.unconstrained, np.inf, radius).astype(np.float64)
    distinct = np.unique(tolerance)
    return Answer(name, dtype, values, tolerance if distinct.size > 1 else np.asarray(distinct.sum()))
