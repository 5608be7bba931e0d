"""Finding the pass after which the graph is wrong. Most passes cannot be switched off, as the kernels rely on them."""

import pickle
from itertools import pairwise
from typing import TYPE_CHECKING

from nnconform.backends.culprit import Culprit, Trial, cannot_tell, with_graphs

if TYPE_CHECKING:  # That module loads our op table, which the runtime itself must not use.
    from nnconform.backends.builtin.stages import Stage


def blame_passes(trial: Trial) -> Culprit:
    if not (shown := trial.shown(show="stages")):
        return cannot_tell("the runtime did not show its passes")
    stages: list[Stage] = pickle.loads(bytes.fromhex(shown[0]))
    if not (stages[0].graph and trial.means_the_same(stages[0].graph)):
        return Culprit("its checks or its shape inference: it goes wrong before the first pass", part="frontend")
    for before, after in pairwise(stages):
        if not (after.graph and trial.means_the_same(after.graph)):
            text = f"the optimizer's {after.name}: the graph is right before that pass and wrong after it"
            return with_graphs(Culprit(text, part="optimizer", names=(after.name,)), before.lines, after.lines)
    active = (after.name for before, after in pairwise(stages) if before.lines != after.lines)
    cure = next((f", though it passes without {name}" for name in active if trial.passes(without=name)), "")
    proof = f"the graph is still right after every pass{cure}"
    if trial.kind == "rejected-valid":
        found = cannot_tell(f"{proof}, so either a pass missed a layer or the backend refuses too much")
    else:
        found = Culprit(f"{trial.kernels()}: {proof}", part="kernel")
    return with_graphs(found, stages[0].lines, stages[-1].lines)
