"""How much a finding matters, and whose rule it breaks."""

from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from nnconform.backends.registry import runtime_of
from nnconform.backends.runtime import Intent
from nnconform.graph.model import Array, Case
from nnconform.graph.ops.opaque import form_needed
from nnconform.graph.validity import defects
from nnconform.oracles.expectation import bounds_of
from nnconform.oracles.rules.elementwise import Undefined

if TYPE_CHECKING:
    from nnconform.conformance.findings.finding import Evidence, Finding

Severity = Literal["high", "medium", "low"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
"""The worst comes first."""

HUGE = 2.0**24
"""A value of moderate size is at most this large, and unless it is 0, at least `VANISHING`."""
VANISHING = 1e-20
_EXTRAORDINARY = frozenset(("an empty tensor", "NaN", "an infinity", "a float16 infinity", "an integer above 2^24"))


def severity_of(finding: "Finding") -> Severity:
    kind = finding.fingerprint.kind
    if kind == "accepted-invalid" or finding.intent or not _is_ordinary(finding):
        return "low"
    return "medium" if kind == "rejected-valid" or defects(finding.case.graph) else "high"


def reaches(severity: Severity, threshold: Severity) -> bool:
    return SEVERITIES.index(severity) <= SEVERITIES.index(threshold)


def _is_ordinary(finding: "Finding") -> bool:
    """The reducer has replaced every value that it could, so what is left in a reduced case is needed."""
    case, evidence = finding.case, finding.evidence
    if not finding.reduced or finding.fingerprint.pattern.is_for_any_op:
        return not finding.reduced or _EXTRAORDINARY.isdisjoint(finding.fingerprint.pattern.needs)
    values = [array for run in range(len(case.runs)) for array in case.operand_values(run).values()]
    if finding.fingerprint.kind == "wrong-value" and evidence.expected is not None:
        values.append(evidence.expected.ravel()[evidence.first_wrong :][:1])
    is_filled = all(type_.size for type_ in case.graph.types.values())
    return is_filled and _EXTRAORDINARY.isdisjoint(finding.fingerprint.pattern.needs) and all(map(is_moderate, values))


def is_moderate(array: Array) -> bool:
    sizes = np.abs(array[array != 0].astype(np.float64))
    return bool(((sizes >= VANISHING) & (sizes <= HUGE)).all())


def intent_of(finding: "Finding") -> Intent | None:
    """What the runtime's makers say of this behaviour, if it is on purpose or is only in a debug build."""
    case, expected, actual = finding.case, finding.evidence.expected, finding.evidence.actual
    if not finding.reduced or expected is None or defects(case.graph):
        return None
    for intent in runtime_of(finding.target_name).intents:
        if (
            intent.kind == finding.fingerprint.kind
            and intent.target in ("", finding.target_name)
            and (not intent.ops or all(node.op in intent.ops for node in case.graph.nodes))
            and intent.holds(case)
            and intent.message in finding.message
            and intent.shows(expected, np.empty(0) if actual is None else actual)
            and (not intent.as_if or _is_right_for(intent.as_if(case), finding.evidence))
        ):
            return intent
    return None


def _is_right_for(case: Case, evidence: "Evidence") -> bool:
    try:
        bound = bounds_of(case)[evidence.run][evidence.output]
    except Undefined:
        return False
    return evidence.actual is not None and bool((bound.accepts(evidence.actual) & ~bound.unconstrained).all())


def rule_of(finding: "Finding") -> str:
    """Whose rule the finding breaks. It is empty if the runtime simply departs from the op's definition."""
    if intent := finding.intent:
        return f"{intent.why} ({intent.source})"
    if form_needed(finding.case.graph.nodes):
        return "the references': nnconform has no rule for an opaque node, so this was judged more coarsely"
    if defects(finding.case.graph):
        return "nnconform's: an invalid graph must be refused with an error, as the oracles refuse it"
    if finding.fingerprint.kind == "wrong-value" and "NaN" in finding.fingerprint.pattern.needs:
        return "nnconform's: NaN must propagate, as it does in the oracles. Not every runtime promises that"
    return ""
