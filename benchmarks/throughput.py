"""Five-node graphs judged per CPU-second on `ort`, beside the floor and beside NNSmith, and how varied they are.

Our rate is that of the command itself with one job. Its children are included, and so is reducing what it finds.
The floor is the same graphs through both oracles and the target, in one process and with nothing else.
"""

import argparse
import contextlib
import statistics
import time

from clocks import working_seconds
from peer import nnsmith
from runs import fuzz

from nnconform.backends.workers import ort_adapter
from nnconform.conformance.plan import BATCH_SIZE
from nnconform.conformance.traits import TRAITS, traits_of
from nnconform.generators.space import space_of
from nnconform.generators.strategies import draw_batch
from nnconform.graph.model import Case
from nnconform.graph.onnx_form import to_onnx
from nnconform.graph.ops import OPS
from nnconform.graph.validity import defects, working_dtype
from nnconform.oracles.elementwise import Undefined
from nnconform.oracles.expectation import bounds_of
from nnconform.oracles.panel import ORACLES, oracle_versions


def our_rate(*length: object, seed: int) -> float:
    summary = fuzz("--target", "ort", "--nodes", 5, "--jobs", 1, "--seed", seed, *length)
    counts = summary["targets"]["ort"]
    return (counts["passed"] + counts["failed"]) / working_seconds(summary)


def may_trap(case: Case) -> bool:
    try:
        bounds_of(case)
    except Undefined:
        return True
    return False


def floor_rate(cases: list[Case]) -> float:
    oracle_versions()
    _, compile_model = ort_adapter.start({})

    def on_target(case: Case) -> object:
        run = compile_model(to_onnx(case.graph))
        return [run(inputs) for inputs in case.runs]

    cases, seconds = [case for case in cases if not may_trap(case)], 0.0
    for case in cases:
        to_onnx(case.graph)
        start = time.process_time()
        for run in (*(oracle.run for oracle in ORACLES.values()), on_target):
            with contextlib.suppress(Exception):  # An invalid graph is refused.
                run(case)
        seconds += time.process_time() - start
    return len(cases) / seconds


def variety(cases: list[Case]) -> str:
    """Graphs that differ only in values, scales or attributes count as one."""
    outlines = {tuple((n.op, n.inputs, str(n.type)) for n in case.graph.nodes) for case in cases}
    traits = {trait for case in cases for trait in traits_of(case)}
    valid = [case.graph for case in cases if not defects(case.graph)]
    pairs = {(node.op, working_dtype(graph, node)) for graph in valid for node in graph.nodes}
    return (
        f"of {len(cases):,} graphs {len(outlines) / len(cases):.1%} are distinct; they have {len(traits)} of "
        f"{len(TRAITS)} traits, and {len(pairs)} of {sum(len(op.dtypes) for op in OPS.values())} pairs of op and type"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--time", default="2m", help="of our run")
    parser.add_argument("--cases", type=int, help="in place of --time")
    parser.add_argument("--sample", type=int, default=5000, help="cases for the floor and the variety")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--nnsmith", metavar="PYTHON", help="its interpreter; peer.py says how to set it up")
    parser.add_argument("--nnsmith-seconds", type=float, default=120)
    options = parser.parse_args()
    length = ("--cases", options.cases) if options.cases else ("--time", options.time)
    ours = our_rate(*length, seed=options.seed)
    print(f"nnconform {ours:7.1f} cases per CPU-second", flush=True)
    if options.nnsmith:
        theirs = 1 / statistics.mean(nnsmith(options.nnsmith, options.nnsmith_seconds, options.seed).seconds)
        print(f"NNSmith   {theirs:7.1f}: nnconform is {ours / theirs:.1f} times as fast", flush=True)
    space, batches = space_of(nodes=(5, 5)), range(-(-options.sample // BATCH_SIZE))
    cases = [case for index in batches for case in draw_batch(space, options.seed, index, BATCH_SIZE)][: options.sample]
    print(f"the floor {floor_rate(cases):7.1f}")
    print(variety(cases))


if __name__ == "__main__":
    main()
