"""How each op fared on each type, on one target."""

from collections.abc import Iterator
from dataclasses import dataclass

from nnconform.conformance.findings.finding import Finding
from nnconform.conformance.results.run import Reported, Run
from nnconform.graph.model import DTYPES
from nnconform.graph.ops.table import OPS
from nnconform.graph.validity import working_dtype

STATES = {"pass": "✓", "fail": "✕", "known": "!", "unsupported": "∅", "untested": "·"}
"""Each state has a mark, so that a reader can tell them apart without colour."""

Pair = tuple[str, str]
"""An op and a type."""


@dataclass(frozen=True)
class Cell:
    state: str
    passed: int
    finding: Reported | None


def matrix(run: Run, target: str) -> dict[Pair, Cell]:
    """The result has an entry for each op on every type that the op is defined on."""
    counts = run.tallies[target].ops
    passing = {(op, dtype) for op, dtype, status in counts if status == "passed"}
    blamed: dict[Pair, Reported] = {}
    for entry in (*run.new(), *run.known()):
        if entry.finding.fingerprint.target == target:
            for pair in (pair for member in entry.members for pair in _blamed(member, passing)):
                blamed.setdefault(pair, entry)

    def standing(op: str, dtype: str) -> Cell:
        passed, entry = counts[op, dtype, "passed"], blamed.get((op, dtype))
        if entry:
            return Cell("known" if entry.finding.known else "fail", passed, entry)
        is_lacking = counts[op, dtype, "unsupported"] or counts[op, dtype, "skipped"]
        return Cell("pass" if passed else "unsupported" if is_lacking else "untested", passed, None)

    return {(op.name, dtype): standing(op.name, dtype) for op in OPS.values() for dtype in op.dtypes}


def _blamed(finding: Finding, passing: set[Pair]) -> Iterator[Pair]:
    """The pairs that were seen to fail, and the others that the pattern covers and the target is known to run."""
    graph, pattern = finding.case.graph, finding.fingerprint.pattern
    yield from ((node.op, working_dtype(graph, node)) for node in graph.nodes)
    for node, ops in zip(graph.nodes, pattern.ops, strict=False):
        own = working_dtype(graph, node)
        yield from ((op, own if own in OPS[op].dtypes else OPS[op].dtypes[0]) for op in ops if op in OPS)
    yield from ((graph.nodes[0].op, dtype) for dtype in pattern.dtypes)
    yield from passing & {(op, dtype) for op in pattern.ops[0] for dtype in pattern.dtypes or DTYPES}
