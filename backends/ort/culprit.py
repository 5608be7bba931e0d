"""The switches of ONNX Runtime, and a bisection of its optimizers by name."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from nnconform.backends.culprit import Culprit, Switch, Trial, with_graphs
from nnconform.backends.ort.adapter import CPU
from nnconform.graph.builder import Builder
from nnconform.graph.prose import listed

# The runtime's log names every transformer, but not the rules inside one. A name that a release lacks does no harm.
RULES = """EliminateIdentity EliminateSlice UnsqueezeElimination EliminateDropout ExpandElimination CastElimination
    CastChainElimination PreShapeNodeElimination NoopElimination DivMulFusion FuseReluClip GemmSumFusion
    GemmTransposeFusion NotWhereFusion ConvAddFusion ConvMulFusion ConvBNFusion Pad_Fusion
    MatMul_BatchNormalization_Fusion LabelEncoderFusion ClipQuantRewrite ReluQuantRewrite"""
_HOLDS_RULES = "_RuleBasedTransformer"


def _optimizers(trial: Trial, passing: Trial, vague: Culprit) -> Culprit:
    """Name the optimizers that break a case which passes with optimizations off."""
    names, hurried = _names(trial), trial.hurried()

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


def _names(trial: Trial) -> tuple[str, ...]:
    """The names of all optimizers. They are listed for a harmless graph, as the failing one may stop them early."""
    builder = Builder()
    harmless = builder.case(builder.node("Neg", builder.input(np.ones(1, np.float32))))
    return (*RULES.split(), *trial.shown(harmless, show="transformers"))


def _needed(names: tuple[str, ...], fails_with: Callable[[tuple[str, ...]], bool]) -> tuple[str, ...]:
    """Find a few names that are enough for the failure. Each round bisects the rest for the last one that it needs."""
    needed: tuple[str, ...] = ()

    def fails_up_to(count: int) -> bool:
        return fails_with(names[:count] + needed)

    while names and not fails_with(needed):
        last = bisect_left(range(1, len(names)), True, key=fails_up_to)
        names, needed = names[:last], (names[last], *needed)
    return needed


SWITCHES = (
    Switch("with optimizations off", "the optimizer", "optimizer", {"level": "none"}, narrow=_optimizers),
    Switch(
        "on the CPU provider",
        "the execution provider",
        "backend",
        {"level": "none", "provider": CPU},
        applies=lambda options: options.get("provider", CPU) != CPU,
    ),
)
