"""Getting targets ready for a run.

A runtime may be slow on its first call, and that must not count as a hang. So a separate worker first tries one-node
graphs. If a call is slow, each later process warms up on the graph that worked. If no graph runs, each case gets the
time of a warm-up beyond its timeout, until one runs or hangs. If a graph hangs, the run starts without warming up, so
that a target which always hangs costs that time only once.
"""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from nnconform.backends import registry
from nnconform.backends.registry import Spec
from nnconform.backends.target import Launch, Say, Unavailable, Unsupported
from nnconform.backends.worker import ANSWERED, WARM_UP_SECONDS, Worker, is_slow, request_for
from nnconform.conformance.judge import Status
from nnconform.conformance.results.run import Run
from nnconform.conformance.results.tally import Tally
from nnconform.conformance.runner import Target
from nnconform.generators.suite.pairwise import pairwise
from nnconform.graph.model import DEFAULT_OPSET, OPSETS, Case
from nnconform.graph.ops.table import OPS

TIMEOUT_SECONDS = 10
SLOW_TIMEOUT_SECONDS = 120
_MOST_CRASHES = 3


def prepare(spec: Spec, say: Say, timeout: float | None = None, *, download: bool = True) -> Target:
    """Set a target up and see how it starts. This raises `Unavailable` if it does not start."""
    if not download and (pending := spec.kind.pending()):
        raise Unavailable(f"not set up ({pending}); run `nnconform targets --setup {spec.name}`")
    launch = registry.set_up(spec.kind, spec.options, lambda line: say(f"{spec.name}: {line}"))
    timeout = timeout or (SLOW_TIMEOUT_SECONDS if spec.kind.slow else TIMEOUT_SECONDS)
    with Worker(launch) as worker:
        worker.start()
        kernels = worker.kernels
        if not spec.kind.slow or timeout < WARM_UP_SECONDS:  # A slow target's timeout leaves room to warm up.
            launch = _tried(worker, timeout, lambda line: say(f"{spec.text}: {line}"))
        if launch.lists_passes:
            worker.start()
            launch = replace(launch, passes=tuple(worker.rewrites(next(_small_cases(launch)), timeout, show="passes")))
    opsets = tuple(worker.opsets or [DEFAULT_OPSET]) if spec.kind.form == "onnx" else ()
    launch = replace(launch, kernels=kernels, opsets=opsets, assumes_opset=not worker.opsets)
    return Target(spec.text, spec.name, spec.options, worker.version, launch, timeout, spec.kind.slow)


def _tried(worker: Worker, timeout: float, say: Say) -> Launch:
    """Try small valid graphs until one runs. That shows whether the target needs to warm up, and can run anything."""
    launch, deadline = worker.launch, time.monotonic() + WARM_UP_SECONDS
    refusal, crashes, longest = "", 0, 0.0
    for case in _small_cases(launch):
        worker.start()
        began = time.monotonic()
        reply = worker.run(case, max(deadline - began, timeout), False)
        longest = max(longest, time.monotonic() - began)
        match reply.status:
            case status if status in ANSWERED:
                return replace(launch, warm_up=request_for(launch, case)) if is_slow(longest, timeout) else launch
            case "hung":
                say(f"it did not answer a first {case.graph.nodes[0].op} in {time.monotonic() - began:.0f} s")
                return replace(launch, refusal=refusal)
            case "crashed":
                say(f"it crashed on a first {case.graph.nodes[0].op} ({reply.message})")
                crashes += 1
            case "refused":
                refusal = refusal or reply.message
        if crashes == _MOST_CRASHES or time.monotonic() > deadline:
            break
    return replace(launch, is_untried=True, refusal=refusal)


def _small_cases(launch: Launch) -> Iterator[Case]:
    """Yield a one-node case for each op and type, as a runtime may have only a few. No two give the same model."""
    seen, models = set(), set()
    for outline in pairwise():
        if (key := (outline.steps[0].op, outline.dtype)) not in seen:
            seen.add(key)
            if (case := outline.case("a first call")).graph.opset != DEFAULT_OPSET:
                continue
            with contextlib.suppress(Unsupported):
                if (model := launch.encode(case.graph)) not in models:
                    models.add(model)
                    yield replace(case, runs=case.runs[:1])


def enlist(run: Run, named: Sequence[Spec], say: Say, timeout: float | None = None) -> list[Target]:
    """Return the named targets that start. If none is named, return every fast target that needs no download."""
    run.named_targets, ready = bool(named), []
    usual = [name for name, kind in registry.TARGETS.items() if not (kind.slow or kind.only_if_named)]
    for spec in named or map(registry.parse, usual):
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
    """Count the ops and types that the target lacks. The fuzzer avoids them, so no case would show the gap."""
    pairs = ((op.name, dtype) for op in OPS.values() for dtype in op.dtypes)
    newest = max(target.launch.opsets or OPSETS)
    lacking = (pair for pair in pairs if not target.launch.has(*pair) or OPS[pair[0]].opset_for(pair[1], {}) > newest)
    return Counter((op, dtype, "skipped") for op, dtype in lacking)
