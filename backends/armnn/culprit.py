"""Finding the part of Arm NN that is at fault. Its optimizer cannot be turned off."""

from nnconform.backends.culprit import Culprit, Side, Switch, Trial, cannot_tell, with_graphs

_REFERENCE = {"backend": "CpuRef", "fastmath": "off"}  # CpuRef aborts on any option that is addressed to it.
_STEPS: dict[str, tuple[str, Side]] = {
    "build": ("the code that builds the network", "frontend"),
    "optimize": ("Optimize, which also infers shapes and asks for support", "optimizer"),
    "load": ("LoadNetwork, which makes the workloads of the layers that Optimize left", "unknown"),
}


def _within_backend(trial: Trial, reference: Trial, vague: Culprit) -> Culprit:
    """Name the culprit of a case that CpuRef gets right."""
    backend, after = trial.facts["backend"], trial.shown(show="after")
    if step := _early_step(trial):
        found = Culprit(f"{backend}'s part of {step[0]}: it fails there, and passes on CpuRef", part="backend")
    elif after and after == reference.shown(show="after", **_REFERENCE):
        proof = "it passes on CpuRef, and Optimize gives both the same layers"
        found = Culprit(f"on {backend}, {trial.kernels()}: {proof}", part="kernel")
    else:
        found = Culprit(f"{backend}'s own rewrites or its kernels: it passes on CpuRef", part=vague.part)
    return with_graphs(found, trial.shown(show="before"), after)


def on_reference(trial: Trial) -> Culprit:
    """Name the culprit of a case that CpuRef gets wrong."""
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
    ends_early = trial.kind in ("crash", "hang", "rejected-valid")
    return next((step for until, step in _STEPS.items() if ends_early and trial.fails(until=until)), None)


SWITCHES = (
    Switch(
        "with fastmath off", "the fast-math kernels", "backend", {"fastmath": "off"},
        applies=lambda options: options.get("fastmath") == "on",
    ),
    Switch(
        "with fp16 off", "the conversion to float16, or a float16 kernel", "unknown", {"fp16": "off"},
        applies=lambda options: options.get("fp16") == "on",
    ),
)  # fmt: skip
ON_CPU_REF = Switch("on CpuRef", "the backend", "backend", _REFERENCE, narrow=_within_backend)
