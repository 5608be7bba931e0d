"""A defect in a target, with its evidence."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from nnconform.backends.culprit import Culprit
from nnconform.conformance.findings.pattern import Pattern
from nnconform.conformance.judge import Kind
from nnconform.conformance.triage.reducer import complexity
from nnconform.graph.model import Array, Case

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


@dataclass(frozen=True, order=True)
class Fingerprint:
    """Enough to recognise another failure as a repeat."""

    target: str
    kind: Kind
    signature: str
    pattern: Pattern


@dataclass(frozen=True)
class Evidence:
    """One output of the reduced case: the first that is wrong, or else the first."""

    output: str
    run: int
    confirmed_by: tuple[str, ...]
    expected: Array | None
    """None if the graph must be refused."""
    actual: Array | None
    first_wrong: int = 0
    radius: float = 0.0
    """The tolerance of that element."""


@dataclass(frozen=True)
class Accepted:
    """What a baseline says of a known defect."""

    id: str
    title: str
    reason: str = ""
    link: str = ""


@dataclass(frozen=True, eq=False)
class Entry:
    """A known defect of a target."""

    accepted: Accepted
    fingerprints: tuple[Fingerprint, ...]
    """They hold the target's name, without options. The first describes the case."""
    case: Case


@dataclass(frozen=True, eq=False)
class Finding:
    fingerprint: Fingerprint
    target_name: str
    subjects: tuple[str, ...]
    case: Case
    message: str
    evidence: Evidence
    passes_on: tuple[str, ...] = ()
    reduced: bool = True
    """False if the run ended before it was reduced and explained."""
    known: Accepted | None = None
    culprit: Culprit | None = None
    """None if it was not looked for: the run ended first, or the case is a baseline's own."""

    @cached_property
    def id(self) -> str:
        """The same for the same defect, whatever the seed, the target's options or its message."""
        if self.known:
            return self.known.id
        kind, pattern = self.fingerprint.kind, self.fingerprint.pattern
        identity = (self.target_name, kind, pattern.outline(), pattern.links, pattern.needs, pattern.dtypes)
        suffix = hashlib.sha256(repr(identity).encode()).hexdigest()[:4]
        return "-".join((kind, *pattern.outline()[:3], suffix)).lower()

    @property
    def title(self) -> str:
        if self.known:
            return self.known.title
        pattern = self.fingerprint.pattern
        subjects = (
            self.subjects
            if len(self.subjects) <= 3
            else (self.subjects[0], f"{len(self.subjects) - 2} more nodes", self.subjects[-1])
        )
        on = f" on {pattern.dtypes_in_words()}" if pattern.dtypes and self.reduced else ""
        with_ = f" with {' and '.join(pattern.needs[:2])}" if pattern.needs and self.reduced else ""
        title = f"{', then '.join(subjects)}{on}{with_} {_OUTCOMES[self.fingerprint.kind]}"
        return title[0].upper() + title[1:]

    @cached_property
    def rank(self) -> tuple[object, ...]:
        """Of two findings of one defect, the lower tells it better."""
        pattern = self.fingerprint.pattern
        breadth = (len(pattern.ops), len(pattern.needs), -sum(map(len, pattern.ops)), bool(pattern.dtypes))
        case = (complexity(self.case), self.case.digest)
        return (not self.reduced, *breadth, self.id, *case, self.message, not self.culprit)


UNRULY = {"crash", "hang", "flaky"}
"""What damaged memory can end in."""
