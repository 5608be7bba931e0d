"""Spending a slow target's time on the combinations that it has met least."""

from collections import Counter
from collections.abc import Sequence

from nnconform.conformance.traits import TRAITS, Part
from nnconform.graph.model import Case
from nnconform.graph.validity import working_dtype

CANDIDATES = 4
"""One case in so many is run. Weighing them takes longer than a fast target takes to run them all."""

Combination = tuple[str, str]
"""An op, and a type or a trait that it had."""


def combinations_in(case: Case) -> set[Combination]:
    found = set()
    for node in case.graph.nodes:
        part = Part(case, (node,))
        traits = [name for name, trait in TRAITS.items() if trait.holds(part)]
        found |= {(node.op, name) for name in (working_dtype(case.graph, node), *traits)}
    return found


def least_tried(cases: Sequence[Case], tried: Counter[Combination]) -> list[Case]:
    """Of each few cases, the one with the most that is new. It is then counted as `tried`."""
    chosen = []
    for start in range(0, len(cases), CANDIDATES):
        candidates = {case: sorted(combinations_in(case)) for case in cases[start : start + CANDIDATES]}
        chosen.append(max(candidates, key=lambda case: sum(1 / (1 + tried[pair]) for pair in candidates[case])))
        tried.update(candidates[chosen[-1]])
    return chosen
