"""How much of a timed run goes into cases that can teach something: those that are supported, and new.

The time of a case includes its triage. Drawing a batch and asking the oracles ahead are shared evenly among all cases,
so even a skipped one costs something. The script reads the wall clock, so give it an idle core.
"""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from unittest import mock

from harness.clocks import examining
from harness.loop import advance, timed_run
from harness.runs import ROOT

from nnconform.conformance.baseline.file import load_baseline
from nnconform.conformance.campaign import batch
from nnconform.conformance.campaign.desk import Desk
from nnconform.conformance.campaign.plan import Request
from nnconform.conformance.judge import Verdict
from nnconform.conformance.results.tally import Outcome
from nnconform.graph.model import Case

USEFUL = ("passed", "a new finding")


def shares(options: argparse.Namespace, seed: int) -> dict[str, tuple[float, float]]:
    """For each way in which a case can end, its share of the cases and of the time."""
    counts, seconds, run_case = Counter[str](), Counter[str](), batch._run_case

    def timed(case: Case, index: int, desks: Sequence[Desk], outcome: Outcome) -> list[Verdict]:
        findings, start = len(desks[0].triage.findings), time.perf_counter()
        (verdict,) = run_case(case, index, desks, outcome)
        is_new = any(not finding.known for finding in desks[0].triage.findings[findings:])
        ending = "a new finding" if is_new else "a known defect" if verdict.kind else verdict.status
        counts[ending] += 1
        seconds[ending] += time.perf_counter() - start
        return [verdict]

    with examining(options.target) as runner:
        runner.target = load_baseline(options.baseline).applied_to(runner.target)
        run = timed_run(runner, Request("fuzz", seed=seed, size=options.size))
        advance(run, options.warm_up)
        start = time.perf_counter()
        with mock.patch.object(batch, "_run_case", timed):
            advance(run, options.cases)
        whole = time.perf_counter() - start
    shared = (whole - seconds.total()) / counts.total()
    return {end: (count / counts.total(), (seconds[end] + count * shared) / whole) for end, count in counts.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="armnn-neon")
    parser.add_argument("--baseline", type=Path, default=ROOT / "baselines/armnn-23.08.toml")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--size", default="mixed")
    parser.add_argument("--warm-up", type=int, default=1000, help="cases in which the run learns what to skip")
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--least", type=float, default=0.7, help="fail if a smaller share of the time is useful")
    options = parser.parse_args()
    useful = []
    for seed in options.seeds:
        endings = shares(options, seed)
        useful.append(sum(share for end, (_, share) in endings.items() if end in USEFUL))
        print(f"seed {seed}: {useful[-1]:.0%} of the time went into new, supported cases")
        for end, (of_cases, of_time) in sorted(endings.items()):
            print(f"  {end:16}{of_cases:5.0%} of the cases{of_time:5.0%} of the time", flush=True)
    return min(useful) < options.least


if __name__ == "__main__":
    sys.exit(main())
