"""What a case must give, and which oracles stand behind that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import takewhile
from typing import Literal

import numpy as np

from nnconform.graph.model import STORAGE, Array, Case
from nnconform.graph.slack import Slack
from nnconform.graph.validity import defect_name, defects, with_true_shapes
from nnconform.oracles.accuracy import carry_bounds, may_be_undefined
from nnconform.oracles.bound import Bound
from nnconform.oracles.elementwise import Undefined
from nnconform.oracles.panel import Runs, consult, same_bits


@dataclass(frozen=True)
class Mismatch:
    kind: Literal["wrong-value", "wrong-shape", "wrong-dtype"]
    run: int
    output: int


@dataclass(frozen=True)
class Expectation:
    case: Case
    """The case itself, but with true shapes where a wrong one was declared."""
    defect: str | None
    bounds: Sequence[Mapping[str, Bound]] = ()
    """For each run, of every tensor. Empty if the graph must be refused."""
    confirmed_by: tuple[str, ...] = ()
    result: Runs = ()
    """From the first confirming oracle. Empty if the graph must be refused."""
    disputes: Mapping[str, str] = field(default_factory=dict)
    """What each other oracle did instead."""
    doubt: str = ""
    """Why nothing can be asked of a target, if so."""

    def mismatch(self, runs: Runs) -> Mismatch | None:
        """The first output that is wrong."""
        graph = self.case.graph
        for run, bounds in enumerate(self.bounds):
            if run >= len(runs) or len(runs[run]) != len(graph.outputs):
                return Mismatch("wrong-shape", run, 0)
            for output, (name, actual) in enumerate(zip(graph.outputs, runs[run], strict=True)):
                if self.result and same_bits(actual, self.result[run][output]):
                    continue
                if actual.shape != bounds[name].value.shape:
                    return Mismatch("wrong-shape", run, output)
                if actual.dtype != STORAGE[graph.types[name].dtype]:
                    return Mismatch("wrong-dtype", run, output)
                if not bounds[name].accepts(actual).all():
                    return Mismatch("wrong-value", run, output)
        return None

    def constrains_nothing(self) -> bool:
        outputs = [bounds[name] for bounds in self.bounds for name in self.case.graph.outputs]
        filled = [bound for bound in outputs if bound.value.size]
        return bool(filled) and all(not bound.tame and bound.unconstrained.all() for bound in filled)

    def loosened(self, slack: Sequence[Slack], precision: str) -> "Expectation":
        ops = {node.op for node in self.case.graph.nodes}
        if self.doubt or (precision == "float32" and not any(entry.op in ops for entry in slack)):
            return self
        try:
            return replace(self, bounds=bounds_of(self.case, slack, precision))
        except Undefined as error:
            return replace(self, doubt=str(error))


@lru_cache(maxsize=4)  # Every target of a run asks about the same case.
def expect(case: Case) -> Expectation:
    defect = defect_name(case.graph)
    if defect == "declared-shape":
        case = Case(with_true_shapes(case.graph), case.runs)
    has_result = defect in (None, "declared-shape")
    try:
        bounds = _plain_bounds(case) if has_result or may_be_undefined(case.graph) else ()
    except Undefined as error:
        return Expectation(case, defect, doubt=str(error))
    return _confirm_result(Expectation(case, defect, bounds)) if has_result else _confirm_refusal(case, defect)


@lru_cache(maxsize=4)
def model_values(case: Case) -> list[dict[str, Array]]:
    """For each run, a right value for every tensor that has one."""
    try:
        runs, types = _plain_bounds(case), case.graph.types
    except Undefined:
        return [case.operand_values(run) for run in range(len(case.runs))]
    with np.errstate(all="ignore"):
        return [{n: run[n].value.astype(STORAGE[types[n].dtype]) for n in types if n in run} for run in runs]


def bounds_of(case: Case, slack: Sequence[Slack] = (), precision: str = "float32") -> list[dict[str, Bound]]:
    """For each run, of every tensor before the defect. Loads no oracle, and may raise `Undefined`."""
    invalid = {node.output for node, _ in defects(case.graph)}
    nodes = list(takewhile(lambda node: node.output not in invalid, case.graph.nodes))
    return [
        carry_bounds(case.graph, nodes, case.operand_values(run), slack, precision) for run in range(len(case.runs))
    ]


_plain_bounds = lru_cache(maxsize=4)(bounds_of)


def _confirm_result(expectation: Expectation) -> Expectation:
    agreed, disputes = [], {}
    for name, runs in consult(expectation.case).items():
        if runs is None:
            disputes[name] = "refuses a valid graph"
        elif mismatch := expectation.mismatch(runs):
            disputes[name] = f"gives a {mismatch.kind.replace('-', ' ')}"
        else:
            agreed.append(name)
            expectation = expectation if expectation.result else replace(expectation, result=runs)
    doubt = "" if agreed else "no oracle confirms the result"
    return replace(expectation, confirmed_by=tuple(agreed), disputes=disputes, doubt=doubt)


def _confirm_refusal(case: Case, defect: str | None) -> Expectation:
    """What even one framework accepts cannot be held against a target."""
    answers = consult(case)
    disputes = {name: "accepts an invalid graph" for name, runs in answers.items() if runs is not None}
    refusers = tuple(name for name in answers if name not in disputes)
    doubt = "" if refusers and not disputes else "an oracle accepts the invalid graph, or none can judge it"
    return Expectation(case, defect, confirmed_by=refusers, disputes=disputes, doubt=doubt)
