"""Getting targets ready for a run."""

from collections import Counter
from collections.abc import Sequence

from nnconform.backends import registry
from nnconform.backends.registry import Spec
from nnconform.backends.target import Say, Unavailable
from nnconform.backends.worker import Worker
from nnconform.conformance.examiner import Target
from nnconform.conformance.judge import Status
from nnconform.conformance.run import Run
from nnconform.conformance.tally import Tally
from nnconform.graph.ops import OPS

TIMEOUT_SECONDS = 10
SLOW_TIMEOUT_SECONDS = 120


def prepare(spec: Spec, say: Say, timeout: float | None = None, *, download: bool = True) -> Target:
    """Set a target up and see that it starts. Raises `Unavailable`."""
    if not download and (pending := spec.kind.pending()):
        raise Unavailable(f"not set up ({pending}); run `nnconform targets --setup {spec.name}`")
    launch = spec.kind.set_up(spec.options, lambda line: say(f"{spec.name}: {line}"))
    with Worker(launch) as worker:
        worker.start()
    timeout = timeout or (SLOW_TIMEOUT_SECONDS if spec.kind.slow else TIMEOUT_SECONDS)
    return Target(spec.text, spec.name, spec.options, worker.version, launch, timeout, spec.kind.slow)


def enlist(run: Run, named: Sequence[Spec], say: Say, timeout: float | None = None) -> list[Target]:
    """The named targets that start, or without any, every fast one that is ready."""
    run.named_targets, ready = bool(named), []
    for spec in named or [registry.parse(name) for name, kind in registry.TARGETS.items() if not kind.slow]:
        try:
            ready.append(prepare(spec, say, timeout, download=bool(named)))
        except Unavailable as error:
            if named:
                run.tallies.setdefault(spec.text, Tally()).error = f"did not start: {error}"
            say(f"{spec.text} is left out: {error}")
    for target in ready:
        run.tallies.setdefault(target.text, Tally()).ops |= _lacking(target)
    return ready


def _lacking(target: Target) -> Counter[tuple[str, str, Status]]:
    """The fuzzer steers around these, so no case will say that they are unsupported."""
    pairs = ((op.name, dtype) for op in OPS.values() for dtype in op.dtypes)
    return Counter((op, dtype, "skipped") for op, dtype in pairs if not target.launch.has(op, dtype))
