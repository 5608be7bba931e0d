"""Placing a failure within Arm NN, whose optimizer cannot be turned off."""

from nnconform.backends.culprit import Culprit, Side
from nnconform.conformance.triage.blame.trial import Trial, cannot_tell, with_graphs

REFERENCE = {"backend": "CpuRef", "fastmath": "off"}  # It aborts on any option that is addressed to it.
_STEPS: dict[str, tuple[str, Side]] = {
    "build": ("the code that builds the network", "frontend"),
    "optimize": ("Optimize, which also infers shapes and asks for support", "optimizer"),
    "load": ("LoadNetwork, which makes the workloads of the layers that Optimize left", "unknown"),
}


def within_backend(trial: Trial, reference: Trial, vague: Culprit) -> Culprit:
    """For a case that CpuRef gets right."""
    backend, after = trial.runner.target.launch.facts["backend"], trial.shown(show="after")
    if step := _early_step(trial):
        found = Culprit(f"{backend}'s part of {step[0]}: it fails there, and passes on CpuRef", part="backend")
    elif after and after == reference.shown(show="after", **REFERENCE):
        proof = "it passes on CpuRef, and Optimize gives both the same layers"
        found = Culprit(f"on {backend}, {trial.kernels()}: {proof}", part="kernel")
    else:
        found = Culprit(f"{backend}'s own rewrites or its kernels: it passes on CpuRef", part=vague.part)
    return with_graphs(found, trial.shown(show="before"), after)


def on_reference(trial: Trial) -> Culprit:
    """For a case that CpuRef gets wrong."""
    before, after = trial.shown(show="before"), trial.shown(show="after")
    if step := _early_step(trial):
        found = Culprit(f"{step[0]}: it fails there, before any kernel runs", part=step[1])
    elif after and before == after:
        found = Culprit(f"{trial.kernels()}: Optimize leaves the layers as they are", part="kernel")
    else:
        found = cannot_tell("Optimize changes the layers or their shapes, and it cannot be turned off")
    return with_graphs(found, before, after)


def _early_step(trial: Trial) -> tuple[str, Side] | None:
    """The step that fails, if it comes before the first run."""
    ends_early = trial.failure.kind in ("crash", "hang", "rejected-valid")
    return next((step for until, step in _STEPS.items() if ends_early and trial.fails(until=until)), None)
