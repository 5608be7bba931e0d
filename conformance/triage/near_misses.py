"""Cases that hold a finding's trigger and pass all the same.

A fingerprint is always wider than its defect. A baseline keeps these cases, so that it notices when the defect grows
to fill the fingerprint.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from nnconform.conformance.findings.pattern import Pattern
from nnconform.conformance.findings.traits import Part, traits_of
from nnconform.conformance.runner import Runner
from nnconform.conformance.triage.edits.table import VARYING, neighbours
from nnconform.conformance.triage.experiments import only
from nnconform.conformance.triage.probe import Probe
from nnconform.graph.bulk import needs_a_file
from nnconform.graph.limits import USUAL
from nnconform.graph.model import Array, Case
from nnconform.graph.validity import defect_name, working_dtype
from nnconform.oracles.panel import identical

MOST = 4
_MOST_FROM_THE_RUN = 16
_SMALL_VALUES = 48
"""A case with more values than this is kept only if the failing case is about as large."""
_MOST_VALUES = 1024
"""If no small case passes, one may have this many, and may include the nodes that feed the trigger."""


def near_misses(runner: Runner, probe: Probe, pattern: Pattern, failing: Case, run: Sequence[Case]) -> tuple[Case, ...]:
    """They come from changed copies of the failing case, and from the cases of the `run`."""
    if _reads_stray_memory(runner, probe, failing):
        return ()
    trigger, room = replace(pattern.trigger, dtypes=()), max(_SMALL_VALUES, 2 * _values(failing))

    def fits(case: Case, room: int = room, more_nodes: int = 0) -> bool:
        is_small = len(case.graph.nodes) <= len(failing.graph.nodes) + more_nodes and _values(case) <= room
        is_as_valid = defect_name(case.graph) == defect_name(failing.graph)
        is_kept_whole = is_small and USUAL.admit(case.graph) and not any(map(needs_a_file, _arrays(case)))
        return is_kept_whole and is_as_valid and not case.graph.private and trigger.matches(Part.whole(case))

    def passes(case: Case) -> bool:
        return probe.examine(case, apart=True).status == "passed"

    pieces = islice(filter(fits, _pieces(trigger, run, room)), _MOST_FROM_THE_RUN)
    nearby = (case for edit in reversed(VARYING) for case in islice(filter(fits, neighbours(failing, edit)), 2))
    candidates = [*filter(passes, chain(pieces, nearby)), *filter(fits, probe.passed)]
    # The last case may have a type that the fingerprint lacks, because the defect may spread to that type.
    matching = [case for case in candidates if pattern.trigger.matches(Part.whole(case))]
    if not matching:
        larger = (case for case in _pieces(pattern.trigger, run, _MOST_VALUES, True) if fits(case, _MOST_VALUES, 2))
        matching = [*islice(filter(passes, sorted(larger, key=_values)[: 4 * _MOST_FROM_THE_RUN]), 1)]
    covered = varied(matching, [failing], MOST - 1) or matching[:1]
    chosen = (*covered, *varied(candidates, [failing, *covered], MOST - len(covered)))
    if chosen:
        runner.worker.refresh()
    # A baseline serves every processor, so what it keeps must pass on them all.
    verdicts = {case: runner.examine_on_each(case, apart=True, timeout=probe.timeout) for case in chosen}
    return tuple(case for case in chosen if verdicts[case].status == "passed")


def _reads_stray_memory(runner: Runner, probe: Probe, failing: Case) -> bool:
    """Whether the wrong values change with the process. A similar case then passes only by luck.

    A restart is slow, so only a case with an empty tensor is asked. Any read of such a tensor is out of bounds.
    """
    before = probe.verdict(failing)
    if before.kind != "wrong-value" or all(type_.size for type_ in failing.graph.types.values()):
        return False
    runner.worker.close()
    return not identical(before.runs, runner.examine(failing).runs)


def varied(candidates: Sequence[Case], beside: Sequence[Case], count: int) -> list[Case]:
    """Up to `count` cases, each of which differs the most from those before it."""
    seen = {feature for case in beside for feature in _features(case)}
    features, chosen = {case: _features(case) for case in sorted(candidates, key=_values)}, list[Case]()
    while features and len(chosen) < count:
        best = max(features, key=lambda case: len(features[case] - seen))
        if not features[best] - seen:
            break
        chosen.append(best)
        seen |= features.pop(best)
    return chosen


def _pieces(trigger: Pattern, cases: Iterable[Case], room: int, with_sources: bool = False) -> Iterator[Case]:
    for case in cases:
        nodes = next(trigger.placements(Part.whole(case)), ())
        sources = (node for node in case.graph.nodes if with_sources and any(placed.reads(node) for placed in nodes))
        nodes = [*nodes, *sources]
        may_fit = sum(case.graph.types[name].size for name in Part(case, nodes).operands) <= room
        if may_fit and (piece := only(case, nodes)):
            yield piece


def _arrays(case: Case) -> list[Array]:
    return [array for tensors in (case.graph.constants, *case.runs) for array in tensors.values()]


def _values(case: Case) -> int:
    return sum(array.size for array in _arrays(case))


def _features(case: Case) -> set[object]:
    graph = case.graph
    of_nodes = [(n.op, working_dtype(graph, n), *((n.op, *pair) for pair in n.attrs.items())) for n in graph.nodes]
    signs = {(name, bool((array < 0).any()), bool((array > 0).any())) for name, array in case.operand_values().items()}
    return {*traits_of(case), *signs, *(feature for features in of_nodes for feature in features)}
