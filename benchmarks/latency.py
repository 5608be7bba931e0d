"""How long a user waits: for `--help`, for the first verdict, and for a failure to be reduced and explained."""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from harness.clocks import examining
from harness.runs import COMMAND, fuzz

from nnconform.conformance.campaign.plan import BATCH_SIZE
from nnconform.conformance.triage.investigation import triage
from nnconform.generators.space import space_of
from nnconform.generators.strategies import draw_batch

MOST_BATCHES = 200


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def triage_seconds(target: str) -> Iterator[float]:
    """The time to reduce and explain each failing case that the fuzzer draws, even one that repeats an earlier one."""
    with examining(target) as runner:
        space = space_of().within(runner.target.launch.has)
        for case in (case for index in range(MOST_BATCHES) for case in draw_batch(space, 1, index, BATCH_SIZE)):
            if runner.examine(case).kind and (confirmed := runner.examine(case, fresh=True)).kind:
                yield seconds(partial(triage, runner, case, confirmed))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="ort")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--failures", type=int, default=21)
    options = parser.parse_args()
    commands = {
        "--help": partial(subprocess.run, [*COMMAND, "--help"], check=True, capture_output=True),
        "a run of one case": partial(fuzz, "--target", options.target, "--cases", 1, "--seed", 1),
    }
    for name, command in commands.items():
        print(f"{name}: {statistics.median(seconds(command) for _ in range(options.repeats)):.2f} s", flush=True)
    if not (times := list(islice(triage_seconds(options.target), options.failures))):
        sys.exit(f"{options.target} failed no case, so there was nothing to reduce")
    print(f"reducing and explaining: median {statistics.median(times):.2f} s, worst {max(times):.2f} s of {len(times)}")


if __name__ == "__main__":
    main()
