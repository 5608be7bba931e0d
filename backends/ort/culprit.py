"""Bisecting ONNX Runtime's optimizers by name."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache

import numpy as np

from nnconform.backends.culprit import Culprit
from nnconform.conformance.runner import Runner
from nnconform.conformance.triage.blame.trial import Trial, with_graphs
from nnconform.graph.builder import Builder
from nnconform.graph.prose import listed

# Its log names every transformer, but not the rules inside one. A name that a release lacks does no harm.
RULES = """EliminateIdentity EliminateSlice UnsqueezeElimination EliminateDropout ExpandElimination CastElimination
    CastChainElimination PreShapeNodeElimination NoopElimination DivMulFusion FuseReluClip GemmSumFusion
    GemmTransposeFusion NotWhereFusion ConvAddFusion ConvMulFusion ConvBNFusion Pad_Fusion
    MatMul_BatchNormalization_Fusion LabelEncoderFusion ClipQuantRewrite ReluQuantRewrite"""
_HOLDS_RULES = "_RuleBasedTransformer"


def optimizers(trial: Trial, vague: Culprit) -> Culprit:
    """For a case that passes with optimizations off."""
    names, hurried = _names(trial.runner), replace(trial, hurried=True)

    def others(kept: Sequence[str]) -> str:
        return ",".join(name for name in names if name not in kept)

    needed = _needed(names, cache(lambda kept: hurried.fails(without=others(kept))))
    if not needed or not trial.fails(without=others(needed)):
        return with_graphs(vague, trial.shown(show="nodes", level="none"), trial.shown(show="nodes"))
    rules = set(needed) & set(RULES.split())
    guilty = [name for name in needed if not (rules and name.endswith(_HOLDS_RULES))]
    cures = [name for name in guilty if trial.passes(without=name)]
    subject, those = (guilty[0], "that") if len(guilty) == 1 else (f"{listed(guilty)} together", "those")
    cure = f", and passes with only {listed(cures, 'or') if guilty[1:] else 'that'} off" if cures else ""
    text = f"the optimizer's {subject}: it fails with only {those} on{cure}"
    before, after = (trial.shown(show="nodes", without=others(kept)) for kept in ((), needed))
    return with_graphs(replace(vague, text=text, names=tuple(guilty)), before, after)


@lru_cache(maxsize=16)
def _names(runner: Runner) -> tuple[str, ...]:
    """Asked of a harmless graph, as the failing one may end the optimizer early."""
    builder = Builder()
    harmless = builder.case(builder.node("Neg", builder.input(np.ones(1, np.float32))))
    runner.worker.start()
    return (*RULES.split(), *runner.worker.rewrites(harmless, runner.target.timeout, show="transformers"))


def _needed(names: tuple[str, ...], fails_with: Callable[[tuple[str, ...]], bool]) -> tuple[str, ...]:
    """A few names with which it fails, in order. Each round finds the last that is needed among those left."""
    needed: tuple[str, ...] = ()

    def fails_up_to(count: int) -> bool:
        return fails_with(names[:count] + needed)

    while names and not fails_with(needed):
        last = bisect_left(range(1, len(names)), True, key=fails_up_to)
        names, needed = names[:last], (names[last], *needed)
    return needed
