"""Five-node graphs judged per CPU-second on `ort`, beside the floor and beside NNSmith, and how varied they are.

Our rate is that of the command itself with one job. Its children are included, and so is reducing what it finds.
The floor is the same graphs through both oracles and the target, in one process and with nothing else.
A shared machine changes its pace, so the three take turns, and each figure is the median of the rounds.
"""

import argparse
import contextlib
import statistics
import time
from functools import partial

from harness.clocks import working_seconds
from harness.runs import fuzz
from peer import nnsmith

from nnconform.backends.ort import adapter as ort_adapter
from nnconform.backends.ort.targets import ORT
from nnconform.conformance.campaign.plan import BATCH_SIZE
from nnconform.conformance.findings.traits import TRAITS, traits_of
from nnconform.generators.space import space_of
from nnconform.generators.strategies import draw_batch
from nnconform.graph.formats.onnx.writer import to_onnx
from nnconform.graph.model import Case
from nnconform.graph.ops.table import OPS
from nnconform.graph.validity import defects, working_dtype
from nnconform.oracles.expectation import bounds_of
from nnconform.oracles.rules.elementwise import Undefined
from nnconform.oracles.service import ORACLES

MATCHED_ELEMENTS = 128
"""With this limit on a tensor, NNSmith's cases are about as large as our small ones. The script prints both sizes."""


def our_rate(length: tuple[str, object], seed: int) -> float:
    summary = fuzz("--target", "ort", "--size", "small", "--nodes", 5, "--jobs", 1, "--seed", seed, *length)
    counts = summary["targets"]["ort"]
    return (counts["passed"] + counts["failed"]) / working_seconds(summary)


def their_rate(python: str, seconds: float, seed: int, **manner: int) -> float:
    result = nnsmith(python, seconds, seed, **manner)
    print(f"NNSmith {manner or ''} with seed {seed}: {sizes(result.elements)}", flush=True)
    return 1 / statistics.mean(result.seconds)


def sizes(elements: list[int]) -> str:
    median, mean = statistics.median(elements), statistics.mean(elements)
    return f"a case's inputs and outputs have a median of {median:,.0f} elements, and a mean of {mean:,.0f}"


def elements_of(case: Case) -> int:
    return sum(case.graph.types[name].size for name in (*case.runs[0], *case.graph.outputs))


def sample(seed: int, count: int) -> list[Case]:
    space, batches = space_of(nodes=(5, 5)).within(ORT), range(-(-count // BATCH_SIZE))
    return [case for index in batches for case in draw_batch(space, seed, index, BATCH_SIZE)][:count]


def may_trap(case: Case) -> bool:
    try:
        bounds_of(case)
    except Undefined:
        return True
    return False


def floor_rate(cases: list[Case]) -> float:
    for oracle in ORACLES.values():
        oracle.version()  # This loads the oracle.
    _, compile_model = ort_adapter.start({})

    def on_target(case: Case) -> object:
        run = compile_model(to_onnx(case.graph))
        return [run(inputs) for inputs in case.runs]

    cases = [case for case in cases if not may_trap(case) and to_onnx(case.graph)]
    start = time.process_time()
    for run in (*(oracle.run for oracle in ORACLES.values()), on_target):
        for case in cases:
            with contextlib.suppress(Exception):  # An invalid graph is refused.
                run(case)
    return len(cases) / (time.process_time() - start)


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
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=120, help="of our run in a round")
    parser.add_argument("--cases", type=int, help="of our run, in place of --seconds")
    parser.add_argument("--sample", type=int, default=2000, help="cases for the floor and the variety")
    parser.add_argument("--nnsmith", metavar="PYTHON", help="its interpreter; peer.py says how to set it up")
    options = parser.parse_args()
    length = ("--cases", options.cases) if options.cases else ("--time", f"{options.seconds}s")
    contenders = {
        "nnconform": partial(our_rate, length),
        "the floor": lambda seed: floor_rate(sample(seed, options.sample)),
    }
    if options.nnsmith:
        theirs = partial(their_rate, options.nnsmith, options.seconds / 4)  # Its rate is steady from the start.
        contenders["NNSmith"] = theirs
        contenders["NNSmith, matched"] = partial(theirs, most_elements=MATCHED_ELEMENTS)
        contenders["NNSmith, isolated"] = partial(theirs, isolated=True)
    rounds = [{name: rate(seed) for name, rate in contenders.items()} for seed in range(1, options.rounds + 1)]
    for name in contenders:
        rates, ratios = [each[name] for each in rounds], [each["nnconform"] / each[name] for each in rounds]
        listed = ", ".join(f"{rate:.1f}" for rate in rates)
        against = f"; nnconform is {statistics.median(ratios):.2f} times as fast" * (name != "nnconform")
        print(f"{name:18}{statistics.median(rates):7.1f} cases per CPU-second ({listed}){against}")
    cases = sample(1, options.sample)
    print(variety(cases), sizes([*map(elements_of, cases)]), sep="\n")


if __name__ == "__main__":
    main()
