"""Which part of a target is at fault. One thing after another is switched off, until the case passes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from nnconform.backends.armnn import culprit as armnn
from nnconform.backends.builtin import culprit as builtin
from nnconform.backends.culprit import Culprit, Side
from nnconform.backends.litert.adapter import uses_xnnpack
from nnconform.backends.ort import culprit as ort
from nnconform.backends.target import Options, Unavailable
from nnconform.conformance.judge import Verdict
from nnconform.conformance.runner import Runner
from nnconform.conformance.triage.blame.trial import Trial, cannot_tell
from nnconform.graph.model import Case
from nnconform.graph.prose import listed

FLAKY = cannot_tell("a case that fails only sometimes proves nothing by passing")
_CPU = "CPUExecutionProvider"


@dataclass(frozen=True)
class Switch:
    words: str
    """They complete "it passes ..."."""
    suspect: str
    """Who is at fault if it does."""
    part: Side
    settings: dict[str, str] = field(default_factory=dict)
    """For one request to the target's own worker, or else the options of `variant`."""
    variant: str = ""
    """The name of another target to ask. It must need no download that the first did not."""
    applies: Callable[[Options], bool] = lambda options: True
    narrow: Callable[[Trial, Trial, Culprit], Culprit] = lambda failing, passing, vague: vague


def _kernels(trial: Trial) -> Culprit:
    return Culprit(trial.kernels(), part="kernel")


def _with_rewrites(failing: Trial, passing: Trial, vague: Culprit) -> Culprit:
    names = failing.shown()
    return replace(vague, text=vague.text.replace(": ", f" ({', '.join(names)}): ", 1)) if names else vague


def _plain_kernel(failing: Trial, passing: Trial, vague: Culprit) -> Culprit:
    return replace(vague, text=f"{failing.kernels()}: it passes with the reference kernels")


def _is_on(option: str) -> Callable[[Options], bool]:
    return lambda options: options.get(option) == "on"


_PLAIN_LITERT = {"xnnpack": "off", "delegate": ""}
_ORT = (
    Switch(
        "with optimizations off", "the optimizer", "optimizer", {"level": "none"},
        narrow=lambda failing, _, vague: ort.optimizers(failing, vague),
    ),
    Switch(
        "on the CPU provider", "the execution provider", "backend", {"level": "none", "provider": _CPU},
        applies=lambda options: options.get("provider", _CPU) != _CPU,
    ),
)  # fmt: skip
_LITERT = (
    Switch(
        "with XNNPACK off", "the XNNPACK delegate", "backend", {"xnnpack": "off"}, "litert",
        applies=uses_xnnpack, narrow=_with_rewrites,
    ),
    Switch(
        "without the delegate", "the delegate", "backend", _PLAIN_LITERT, "litert",
        applies=lambda options: "delegate" in options, narrow=_with_rewrites,
    ),
    Switch(
        "with the reference kernels", "an optimized kernel", "kernel", {**_PLAIN_LITERT, "kernels": "reference"},
        "litert", narrow=_plain_kernel,
    ),
)  # fmt: skip
_CONVERTER = Switch(
    "on a model written node by node", "the converter, or a kernel that only its model uses", "optimizer",
    _PLAIN_LITERT, "litert", narrow=_with_rewrites,
)  # fmt: skip
_ONERT = Switch(
    "on the cpu backend", "the backend", "backend", {"backend": "cpu"}, "onert",
    applies=lambda options: options.get("backend", "cpu") != "cpu",
)  # fmt: skip
_ARMNN = (
    Switch("with fastmath off", "the fast-math kernels", "backend", {"fastmath": "off"}, applies=_is_on("fastmath")),
    Switch(
        "with fp16 off", "the conversion to float16, or a float16 kernel", "unknown", {"fp16": "off"},
        applies=_is_on("fp16"),
    ),
)  # fmt: skip
_CPU_REF = Switch("on CpuRef", "the backend", "backend", armnn.REFERENCE, narrow=armnn.within_backend)

INQUIRIES: Mapping[str, tuple[Sequence[Switch], Callable[[Trial], Culprit]]] = {
    # By the target's name: the switches to try, and what to ask if it still fails with each.
    "ort": (_ORT, _kernels),
    "litert": (_LITERT, _kernels),
    "tflite-converter": ([_CONVERTER], lambda trial: Culprit(f"in LiteRT, {trial.kernels()}", part="kernel")),
    "onert": ([_ONERT], lambda trial: cannot_tell("onert has no switch for its optimizer")),
    "armnn-ref": (_ARMNN, armnn.on_reference),
    "armnn-neon": ([*_ARMNN, _CPU_REF], armnn.on_reference),
    "armnn-opencl": ([*_ARMNN, replace(_CPU_REF, settings={}, variant="armnn-ref")], armnn.on_reference),
    "builtin-neon": ([], builtin.passes),
    "builtin-opencl": ([], builtin.passes),
}


def find_culprit(runner: Runner, case: Case, failure: Verdict) -> Culprit:
    if runner.target.name not in INQUIRIES:
        return cannot_tell("a plug-in has nothing to switch off")
    (switches, otherwise), trial = INQUIRIES[runner.target.name], Trial(runner, case, failure)
    cleared: list[str] = []
    for switch in (switch for switch in switches if switch.applies(runner.target.options)):
        try:
            other = trial.on(switch.variant, switch.settings) if switch.variant else trial
            verdict = other.verdict(**({} if switch.variant else switch.settings))
        except Unavailable:
            verdict = Verdict("skipped")
        if verdict.status == "passed":
            vague = Culprit(f"{switch.suspect}: it passes {switch.words}", part=switch.part)
            return _noting(switch.narrow(trial, other, vague), cleared)
        if not trial.is_alike(verdict):
            what = f"fails in another way ({verdict.kind})" if verdict.kind else "could not run"
            return _noting(cannot_tell(f"{switch.words} it {what}"), cleared)
        cleared.append(switch.words)
    return _noting(otherwise(trial), cleared)


def _noting(culprit: Culprit, cleared: Sequence[str]) -> Culprit:
    joint = ";" if ": " in culprit.text else ":"
    return replace(culprit, text=f"{culprit.text}{joint} it also fails {listed(cleared)}") if cleared else culprit
