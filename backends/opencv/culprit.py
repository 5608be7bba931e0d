"""The switches of OpenCV.

No switch turns off the importer's rewrites, or any fusion of OpenCV 5, so those stay among the suspects.
"""

from dataclasses import replace

from nnconform.backends.culprit import ON_ONE_THREAD, Culprit, Switch, Trial
from nnconform.backends.target import Options


def is_opencv_4(options: Options) -> bool:
    return options.get("version", "").startswith("4.")


SWITCHES = (
    ON_ONE_THREAD,
    # In OpenCV 5, `enableFusion` leaves a network that has lost its inputs.
    Switch("with fusion off", "the fusion of layers", "optimizer", {"fusion": "off"}, applies=is_opencv_4),
    Switch("with Winograd off", "the Winograd kernels", "kernel", {"winograd": "off"}),
    Switch("with setUseOptimized(False)", "the SIMD kernels", "kernel", {"simd": "off"}),
)


def blame(trial: Trial) -> Culprit:
    """No switch turns off the patterns that the importer fuses, such as Gelu."""
    return Culprit(f"{trial.kernels()}, or the importer's rewrites")


def _or_its_fusion(failing: Trial, passing: Trial, vague: Culprit) -> Culprit:
    is_cured = failing.passes(fusion="off")
    return replace(vague, text=f"{vague.text}, and on OpenCL with fusion off") if is_cured else vague


OPENCL_SWITCHES = (
    Switch("on the CPU", "its code for OpenCL", "backend", {"opencl": "off"}, narrow=_or_its_fusion),
    Switch("there with fusion off", "the fusion of layers", "optimizer", {"opencl": "off", "fusion": "off"}),
)
