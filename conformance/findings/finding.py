"""A defect in a target, with its evidence."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from nnconform.backends.culprit import Culprit
from nnconform.backends.runtime import Intent
from nnconform.conformance.findings.pattern import Pattern, op_in
from nnconform.conformance.findings.severity import SEVERITIES, Severity, intent_of, severity_of
from nnconform.conformance.findings.thresholds import without_number
from nnconform.conformance.findings.titles import title_of
from nnconform.conformance.judge import Kind
from nnconform.conformance.triage.reducer import complexity
from nnconform.graph.model import Array, Case
from nnconform.graph.validity import working_dtype

UNRULY = frozenset({"crash", "hang", "flaky"})
"""Damaged memory can end in any of these."""
OVERRUNNING = frozenset({"accepted-invalid", "wrong-shape"})
"""After these, the target may have written past the end of a tensor."""
DAMAGING = UNRULY | OVERRUNNING


Circumstance = Literal["", "shared", "once passed"]
"""A failure is `shared` if the target of `--against` has it too. It `once passed` if a baseline says that it did."""


@dataclass(frozen=True, order=True)
class Fingerprint:
    """What a reduced failure needs. It is enough to recognise another failure as a repeat."""

    target: str
    kind: Kind
    signature: str
    pattern: Pattern
    passes: tuple[str, ...] = ()
    """The optimizer's passes that are at fault, if they could be named."""
    circumstance: Circumstance = ""
    intended: str = ""
    """If the makers do this on purpose, the source in which they say so."""
    spares: tuple[str, ...] = ()
    """The other ops that passed with the same traits. A failure in one of them is another defect."""

    @property
    def is_only_rounding(self) -> bool:
        """Whether the target computes in a coarser type. Only then does a wrong value have a message."""
        return self.kind == "wrong-value" and bool(self.signature)

    @property
    def is_an_assertion(self) -> bool:
        return self.signature.startswith("SIGABRT") and "assert" in self.signature.lower()


@dataclass(frozen=True, eq=False)
class Failure:
    """A failing case, and the results of the experiments that have been made on it."""

    case: Case
    kind: Kind
    signature: str
    fails_without: Mapping[Pattern, bool] = field(default_factory=dict)
    """For each known trigger that was taken out of the case, whether it still failed."""
    fingerprint: Fingerprint | None = None
    """Only a failure that has been reduced has a fingerprint."""
    needless: tuple[str, ...] = ()
    """The traits that the reduced case has, and fails without."""

    @staticmethod
    def of(case: Case, fingerprint: Fingerprint, needless: tuple[str, ...] = ()) -> "Failure":
        return Failure(case, fingerprint.kind, fingerprint.signature, {}, fingerprint, needless)


def id_of(target_name: str, fingerprint: Fingerprint, reduced: Case) -> str:
    """It is the same for one defect whatever the seed, the target's options, the message and the types tried."""
    pattern, graph = fingerprint.pattern.trigger, reduced.graph
    dtype = "" if pattern.is_for_any_op else working_dtype(graph, graph.nodes[0])
    needs = tuple(map(without_number, pattern.needs))
    labels = (ops[0] for ops in pattern.ops if ops[0] != op_in(ops[0]))
    identity = (target_name, fingerprint.kind, pattern.outline(), pattern.links, needs, dtype, *labels)
    # A case that once passed must not take the id of the entry that keeps it.
    suffix = hashlib.sha256(repr((identity, fingerprint.circumstance == "once passed")).encode()).hexdigest()[:4]
    return re.sub("[. ]", "-", "-".join((fingerprint.kind, *pattern.outline()[:3], suffix)).lower())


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
    """Their `target` is the target's name without options. The first one describes `case`."""
    case: Case
    passing: tuple[Case, ...] = ()
    """Cases that hold the trigger and passed. They must go on passing."""

    @property
    def target(self) -> str:
        return self.fingerprints[0].target


@dataclass(frozen=True, eq=False)
class Finding:
    fingerprint: Fingerprint
    own_id: str
    """The finding has this id unless a baseline knows it by another."""
    target_name: str
    subjects: tuple[str, ...]
    case: Case
    message: str
    evidence: Evidence
    needless: tuple[str, ...] = ()
    passes_on: tuple[str, ...] = ()
    reduced: bool = True
    """False if the run ended before it was reduced and explained."""
    known: Accepted | None = None
    culprit: Culprit | None = None
    """None if it was not looked for: the run ended first, or the case is a baseline's own."""
    passing: tuple[Case, ...] = ()
    """A few varied cases that hold the trigger and pass."""
    cpus: tuple[str, ...] = ()
    """With `cpu=all`, the processors on which the case was seen to fail. Its script uses the first."""

    @property
    def id(self) -> str:
        return self.known.id if self.known else self.own_id

    @cached_property
    def failure(self) -> Failure:
        failure = Failure.of(self.case, self.fingerprint, self.needless)
        return failure if self.reduced else replace(failure, fingerprint=None)

    @cached_property
    def title(self) -> str:
        return self.known.title if self.known else title_of(self)

    @property
    def intent(self) -> Intent | None:
        return intent_of(self)

    @cached_property
    def severity(self) -> Severity:
        return severity_of(self)

    @cached_property
    def rank(self) -> tuple[object, ...]:
        """When two findings are one defect, the one with the lower rank is shown."""
        pattern = self.fingerprint.pattern
        breadth = (len(pattern.ops), len(pattern.needs), -sum(map(len, pattern.ops)), bool(pattern.dtypes))
        case = (complexity(self.case), self.case.digest)
        is_vague = self.fingerprint.kind in ("accepted-invalid", "flaky")
        worth = (not self.reduced, is_vague, SEVERITIES.index(self.severity))
        return (*worth, *breadth, self.id, *case, self.message, not self.culprit)
