"""How much a finding matters, and whose rule it breaks."""

import re
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from nnconform.backends.registry import runtime_of
from nnconform.backends.runtime import Intent
from nnconform.graph.model import Array
from nnconform.graph.validity import defects

if TYPE_CHECKING:
    from nnconform.conformance.findings.finding import Finding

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
    fingerprint, ops = finding.fingerprint, {node.op for node in finding.case.graph.nodes}
    for intent in runtime_of(finding.target_name).intents:
        if (
            fingerprint.kind in intent.kinds
            and (not intent.ops or ops.intersection(intent.ops))
            and intent.needs in ("", *fingerprint.pattern.needs)
            and intent.culprit in ("", *fingerprint.passes)
            and re.search(intent.message, finding.message)
            and intent.shows(finding.case, finding.evidence.expected, finding.evidence.actual)
        ):
            return intent
    return None


def rule_of(finding: "Finding") -> str:
    """Whose rule the finding breaks. It is empty if the runtime simply departs from the op's definition."""
    if intent := finding.intent:
        return f"{intent.why} ({intent.source})"
    if defects(finding.case.graph):
        return "nnconform's: an invalid graph must be refused with an error, as the oracles refuse it"
    if finding.fingerprint.kind == "wrong-value" and "NaN" in finding.fingerprint.pattern.needs:
        return "nnconform's: NaN must propagate, as it does in the oracles. Not every runtime promises that"
    return ""
