"""Where the CPU time of a case goes, in a timed run of small five-node graphs.

A warm-up comes first. Its findings and the entries of `--baseline` are then known, so they are not reduced again.
"""

import argparse
import contextlib
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from harness.clocks import children_seconds, examining
from harness.loop import advance, timed_run
from harness.runs import ROOT

from nnconform.backends.worker import Worker
from nnconform.conformance import runner as runners
from nnconform.conformance.baseline.file import load_baseline
from nnconform.conformance.baseline.standing import Baseline
from nnconform.conformance.campaign import batch, plan
from nnconform.conformance.campaign.desk import Desk
from nnconform.conformance.campaign.plan import Request
from nnconform.conformance.triage.attribution import Attribution
from nnconform.generators import strategies
from nnconform.oracles import expectation, panel

STAGES = {
    "generating": [(strategies, "draw_batch"), (plan, "varied")],
    "bounds": [(expectation, "carry_bounds")],
    "the oracles": [(panel.SERVICE, "call")],
    "asking": [(Worker, "run")],
    "comparing": [(expectation.Expectation, "mismatch"), (panel, "identical"), (runners, "identical")],
    "recognising": [(Attribution, "_recognised"), (Desk, "_may_repeat")],
    "steering": [(batch, "traits_of"), (Worker, "rewrites")],
    "triage": [(Attribution, "_investigated")],
}
"""The functions that are timed for each stage. A call inside another stage counts towards the outer one."""
WITH_CHILDREN = ("the oracles", "recognising", "steering", "triage")
"""These stages include the CPU time of the child processes. All other time of the children counts as the target's."""


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: Counter[str] = Counter(dict.fromkeys(STAGES, 0))
        self._running = False

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with contextlib.ExitStack() as patches:
            for stage, places in STAGES.items():
                for owner, name in places:
                    patches.enter_context(mock.patch.object(owner, name, self._timed(stage, getattr(owner, name))))
            self.seconds["the target"] -= children_seconds()
            self.seconds["the rest"] -= time.process_time()
            yield
            self.seconds["the rest"] += time.process_time()
            self.seconds["the target"] += children_seconds()

    def _timed(self, stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any, **options: Any) -> Any:
            if self._running:
                return function(*arguments, **options)
            self._running, entered = True, time.process_time()
            children = children_seconds if stage in WITH_CHILDREN else float
            theirs, ours = children(), time.process_time()
            try:
                return function(*arguments, **options)
            finally:
                ours, theirs = time.process_time() - ours, children() - theirs
                self.seconds.update({stage: ours + theirs, "the target": -theirs})
                self.seconds["the rest"] -= time.process_time() - entered
                self._running = False

        return timed


def milliseconds_a_case(target: str, baseline: Baseline, warm_up: int, cases: int) -> dict[str, float]:
    stopwatch = Stopwatch()
    with examining(target) as runner:
        runner.target = baseline.applied_to(runner.target)
        run = timed_run(runner, Request("fuzz", seed=101, nodes=(5, 5), size="small"))
        advance(run, warm_up)
        with stopwatch.watching():
            count = advance(run, cases).total()
    return {stage: 1000 * seconds / count for stage, seconds in stopwatch.seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", action="append", help="default: ort, armnn-ref, armnn-neon and builtin-opencl")
    parser.add_argument("--warm-up", type=int, default=3000)
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--baseline", type=Path, default=ROOT / "baselines/armnn-23.08.toml")
    options = parser.parse_args()
    for target in options.target or ["ort", "armnn-ref", "armnn-neon", "builtin-opencl"]:
        times = milliseconds_a_case(target, load_baseline(options.baseline), options.warm_up, options.cases)
        total = sum(times.values())
        print(f"{target}: {total:.2f} ms a case")
        for stage, milliseconds in times.items():
            print(f"  {stage:14}{milliseconds:8.2f}{milliseconds / total:6.0%}", flush=True)


if __name__ == "__main__":
    main()
