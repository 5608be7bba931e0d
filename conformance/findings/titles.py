"""A finding's title, which must serve in a bug tracker."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from nnconform.conformance.judge import Kind

if TYPE_CHECKING:
    from nnconform.conformance.findings.finding import Finding

_OUTCOMES: Mapping[Kind, str] = {
    "wrong-value": "gives wrong values",
    "wrong-shape": "gives a wrong shape",
    "wrong-dtype": "gives a wrong type",
    "crash": "crashes",
    "hang": "hangs",
    "rejected-valid": "is refused",
    "accepted-invalid": "is accepted",
    "flaky": "fails only sometimes",
}


def title_of(finding: "Finding") -> str:
    fingerprint, subjects = finding.fingerprint, finding.subjects
    pattern, outcome = fingerprint.pattern, _OUTCOMES[fingerprint.kind]
    subjects = subjects if len(subjects) <= 3 else (subjects[0], f"{len(subjects) - 2} more nodes", subjects[-1])
    on = f" on {pattern.dtypes_in_words()}" if pattern.dtypes and finding.reduced else ""
    with_ = f" with {' and '.join(pattern.needs[:2])}" if pattern.needs and finding.reduced else ""
    once = " on a case that used to pass" * (fingerprint.circumstance == "once passed")
    title = f"{', then '.join(subjects)}{on}{with_} {outcome}{once}"
    return title[0].upper() + title[1:]
