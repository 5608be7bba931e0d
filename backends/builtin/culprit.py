"""Finding the built-in pass after which the graph is wrong. Most cannot be left out, as the kernels rely on them."""

import pickle
from itertools import pairwise

import numpy as np

from nnconform.backends.builtin.stages import Stage
from nnconform.backends.culprit import Culprit
from nnconform.conformance.triage.blame.trial import Trial, cannot_tell, with_graphs
from nnconform.graph.model import Case, Graph
from nnconform.graph.validity import defects
from nnconform.oracles.bound import Bound
from nnconform.oracles.expectation import bounds_of


def passes(trial: Trial) -> Culprit:
    if not (shown := trial.shown(show="stages")):
        return cannot_tell("the runtime did not show its passes")
    stages: list[Stage] = pickle.loads(bytes.fromhex(shown[0]))
    if not _is_right(trial, stages[0].graph):
        return Culprit("its checks or its shape inference: it goes wrong before the first pass", part="frontend")
    for before, after in pairwise(stages):
        if not _is_right(trial, after.graph):
            text = f"the optimizer's {after.name}: the graph is right before that pass and wrong after it"
            return with_graphs(Culprit(text, part="optimizer", names=(after.name,)), before.lines, after.lines)
    active = (after.name for before, after in pairwise(stages) if before.lines != after.lines)
    cure = next((f", though it passes without {name}" for name in active if trial.passes(without=name)), "")
    proof = f"the graph is still right after every pass{cure}"
    if trial.failure.kind == "rejected-valid":
        found = cannot_tell(f"{proof}, so either a pass missed a layer or the backend refuses too much")
    else:
        found = Culprit(f"{trial.kernels()}: {proof}", part="kernel")
    return with_graphs(found, stages[0].lines, stages[-1].lines)


def _is_right(trial: Trial, graph: Graph | None) -> bool:
    """By the model that bounds every result, so that no kernel has a say."""
    if not graph or not {*graph.outputs, *(name for node in graph.nodes for name in node.inputs)} <= set(graph.types):
        return False
    if defects(graph):
        return False
    runs = zip(trial.runner.expected(trial.case).bounds, bounds_of(Case(graph, trial.case.runs)), strict=True)
    return all(_overlap(right[name], staged[name]) for right, staged in runs for name in graph.outputs)


def _overlap(a: Bound, b: Bound) -> bool:
    if a.value.shape != b.value.shape:
        return False
    with np.errstate(invalid="ignore"):
        return bool((a.accepts(b.value) | b.unconstrained | (abs(a.value - b.value) <= a.radius + b.radius)).all())
