"""How many unfiltered cases it takes to find each fault of the built-in runtime.

This fails if a fault is not found within the limit, or is not reduced to three nodes or fewer. The cases are those of
`nnconform fuzz --seed N`, run in this process so that the oracles load only once.
"""

import argparse
import sys
from functools import cache

from nnconform.backends.builtin.neon.device import IS_NATIVE
from nnconform.backends.registry import TARGETS, parse
from nnconform.conformance.campaign.plan import Request, fuzzing
from nnconform.conformance.readiness import prepare
from nnconform.conformance.runner import Runner
from nnconform.conformance.triage.investigation import triage
from nnconform.graph.model import Case


@cache  # Every fault sees the same cases, and the oracles run each once.
def cases_of(backend: str, seed: int, limit: int) -> list[Case]:
    batches = fuzzing(Request("fuzz", seed=seed, cases=limit)).batches([prepare(parse(backend), print)])
    return [case for batch in batches for case in batch()]


def detect(runner: Runner, cases: list[Case]) -> tuple[int, int] | None:
    """The number of the first case that fails in a fresh worker too, and the nodes that it reduces to."""
    for number, case in enumerate(cases, start=1):
        if runner.examine(case, quick=True).kind and (confirmed := runner.examine(case, fresh=True)).kind:
            return number, len(triage(runner, case, confirmed).case.graph.nodes)
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", action="append", choices=("builtin-neon", "builtin-opencl"))
    parser.add_argument("--fault", action="append", help="default: all")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--limit", type=int, default=3000)
    options = parser.parse_args()
    sound = True
    for backend in options.backend or ("builtin-neon", "builtin-opencl"):
        print(f"{backend:32}" + "".join(f"{f'seed {seed}':>10}" for seed in options.seeds) + "   most nodes")
        for fault in options.fault or TARGETS[backend].options["fault"] or ():
            if IS_NATIVE and fault == "vector-tail-overread":  # Only the emulator guards a tensor's ends.
                continue
            runner = Runner(prepare(parse(f"{backend},fault={fault}"), print))
            with runner.worker:
                results = [detect(runner, cases_of(backend, seed, options.limit)) for seed in options.seeds]
            nodes = max((result[1] for result in results if result), default=0)
            numbers = "".join(f"{result[0] if result else 'MISSED':>10}" for result in results)
            print(f"{fault:32}{numbers}{nodes:>13}", flush=True)
            sound &= all(results) and nodes <= 3
    return not sound


if __name__ == "__main__":
    sys.exit(main())
