"""How many distinct findings a target shows after so many cases, with and without steering.

One pool of cases is run once. Both ways then draw from it in several orders, so that luck evens out.
"""

import argparse
import random
import statistics
from collections import Counter
from functools import cache, partial
from unittest import mock

from clocks import examining

from nnconform.conformance import steering
from nnconform.conformance.batch import Batch, run_slice
from nnconform.conformance.plan import BATCH_SIZE
from nnconform.conformance.run import Run
from nnconform.generators.space import space_of
from nnconform.generators.strategies import draw_batch
from nnconform.graph.model import Case


def findings_by_case(target: str, count: int, seed: int) -> dict[Case, set[str]]:
    run, hits = Run(), {}
    with examining(target) as examiner:
        run.admit(examiner.target)
        space = space_of().within(examiner.target.launch.has)
        for index, start in enumerate(range(0, count, BATCH_SIZE)):
            for case in draw_batch(space, seed, index, BATCH_SIZE)[: count - start]:
                batch = Batch(partial(list, [case]), (examiner.target,), clues=tuple(run.findings), quick=True)
                run.add(outcome := run_slice(batch, [examiner], lambda: False))
                hits[case] = outcome.hits
    ids = {finding.clue: entry.id for entry in run.reported() for finding in (entry.finding, *entry.duplicates)}
    return {case: {ids[clue] for clue in clues} for case, clues in hits.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="armnn-ref")
    parser.add_argument("--pool", type=int, default=20_000)
    parser.add_argument("--orders", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    shows = findings_by_case(options.target, options.pool, options.seed)
    plain = [random.Random(order).sample(list(shows), len(shows)) for order in range(options.orders)]
    with mock.patch.object(steering, "combinations_in", cache(steering.combinations_in)):
        steered = [steering.least_tried(cases, Counter()) for cases in plain]

    def found(orders: list[list[Case]], count: int) -> float:
        return statistics.mean(len(set().union(*map(shows.get, cases[:count]))) for cases in orders)

    for count in (len(steered[0]) // share for share in (8, 4, 2, 1)):
        figures = f"{found(steered, count):.1f} findings steered, {found(plain, count):.1f} plain"
        longer = range(count, len(shows), count // 20 + 1)
        even = next((n for n in longer if found(plain, n) >= found(steered, count)), 0)
        print(f"{count:,} cases: {figures}" + f"; plain needs {even / count:.2f} times the cases" * bool(even))


if __name__ == "__main__":
    main()
