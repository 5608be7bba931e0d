"""The target `optimizer:WHERE:FUNCTION`, and the public optimizers, which are plug-ins of that kind."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from nnconform.backends.culprit import Culprit, Trial, bisected, with_graphs
from nnconform.backends.op_support import Support
from nnconform.backends.plugging import facts_of, keywords_of, locate
from nnconform.backends.runtime import Intent, Kind, Runtime
from nnconform.backends.target import Launch, Options, Say, python_worker
from nnconform.backends.wheels import WHEEL_OPTIONS, Needs, Wheel
from nnconform.graph.formats.onnx.writer import to_onnx

PUBLIC: Mapping[str, Wheel] = {
    name: Wheel(name, [Needs(packages=["onnxruntime"])], usual)
    for name, usual in {"onnxscript": "0.7.2", "onnxslim": "0.1.99", "onnxoptimizer": "0.4.2"}.items()
}
"""onnxslim folds constants with ONNX Runtime, and the script of any optimizer's finding runs the new model on it."""
_AIMED = Support(traits={"a motif": 0.85, "dynamic batch": 0.15, "NCHW": 0.75})
"""A graph without a motif is seldom rewritten, and in ONNX an NHWC op is hidden between two transposes."""


def _as_optimizer(launch: Launch) -> Launch:
    env = {"ORT_DISABLE_TELEMETRY": "1"}  # An optimizer may fold constants with ONNX Runtime.
    return replace(launch, env=env, has=_AIMED, only_optimizes=True, lists_passes=True)


def _own(options: Options, say: Say) -> Launch:
    return _as_optimizer(Launch(python_worker("optimizer", options), to_onnx, facts=facts_of(options)))


def _plug_in_of(name: str) -> Path:
    return Path(__file__).with_name("public") / f"for_{name}.py"


def _public(name: str, options: Options, say: Say) -> Launch:
    where = locate("optimizer", f"{_plug_in_of(name)}:optimize")
    return _as_optimizer(PUBLIC[name].launch("optimizer", to_onnx, {**options, **where}, say))


def _blame(trial: Trial) -> Culprit:
    why = "it fails with every pass off" if trial.all_passes else "it lists no PASSES to switch off"
    vague = Culprit(f"the optimizer: {why}", part="optimizer")
    return bisected(
        trial, trial.all_passes, with_graphs(vague, trial.shown(show="original"), trial.shown(show="nodes"))
    )


_KINDS = {
    name: Kind(
        f"the ONNX optimizer {name}", partial(_public, name), WHEEL_OPTIONS, "onnx", pending=wheel.pending,
        only_if_named=True,
    )
    for name, wheel in PUBLIC.items()
}  # fmt: skip
_INTENTS = (
    Intent(
        "by design: onnxslim removes the inputs that the optimized graph does not read",
        "onnxslim's onnxslim/core/optimization/__init__.py",
        kind="wrong-shape",
        target="onnxslim",
        message="the optimized model has lost the input",
    ),
)

RUNTIME = Runtime(
    {**_KINDS, "optimizer": Kind("your own ONNX optimizer", _own, {"python": None}, "onnx", locate=locate)},
    templates=["optimizer/repro.py.jinja"],
    helpers={"keywords_of": keywords_of},
    blame=_blame,
    intents=_INTENTS,
)
