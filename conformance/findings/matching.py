"""When a finding is a defect that was seen before: in a baseline, or in an earlier run."""

from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass, replace
from functools import cached_property

from nnconform.conformance.findings.finding import UNRULY, Finding, Fingerprint
from nnconform.conformance.findings.messages import are_alike
from nnconform.conformance.findings.traits import INVALIDITIES, TRAITS, UNUSUAL, Part
from nnconform.conformance.judge import Symptom

_FROM_DAMAGE = UNRULY | {"wrong-value", "wrong-shape", "accepted-invalid"}
"""How a stray read or write can show. A refusal says what it is."""


def kinds_agree(old: Fingerprint, symptom: Symptom, still_fails: bool = False) -> bool:
    """A defect that damages memory is flaky in one run and repeats in the next, but so may a new one beside it.

    So something else must tie the two: the message, a trait that sets it off, or an old case that fails as it did.
    """
    kind, signature = symptom
    if kind == old.kind or "flaky" not in (kind, old.kind):
        return kind == old.kind
    is_tied = still_fails or bool(old.pattern.needs)
    return signature == old.signature != "" or (is_tied and {kind, old.kind} <= _FROM_DAMAGE)


def unchecked(*fingerprints: Fingerprint) -> Iterator[Fingerprint]:
    """Once an op lets an invalid graph through, what decides the outcome is only what lies in memory."""
    for fingerprint in fingerprints:
        if fingerprint.pattern.needs and fingerprint.pattern.needs[0] in INVALIDITIES:
            broad = replace(
                fingerprint, pattern=replace(fingerprint.pattern, needs=fingerprint.pattern.needs[:1], dtypes=())
            )
            yield broad
            if fingerprint.kind in UNRULY:
                yield replace(broad, kind="hang", signature="")
                yield replace(broad, kind="crash", signature="SIGSEGV")


@dataclass(frozen=True)
class _Pair:
    old: Fingerprint
    new: Fingerprint
    part: Part
    signatures: Set[str]
    still_fails: bool

    def fails_like(self, old: Fingerprint) -> bool:
        return kinds_agree(old, (self.new.kind, self.new.signature), self.still_fails)

    @cached_property
    def is_no_worse(self) -> bool:
        """As `fails_like`, but a flaky defect does not stand for one that repeats."""
        return self.new.kind in (self.old.kind, "flaky") and self.fails_like(self.old)

    @cached_property
    def has_pattern(self) -> bool:
        return self.old.pattern.matches(self.part)


def _needs_no_more(pair: _Pair) -> bool:
    old, new = pair.old.pattern, pair.new.pattern
    is_tied_to_types = new.dtypes and not old.dtypes and pair.new.kind != "flaky"  # That was tried on one type only.
    return len(new.ops) <= len(old.ops) and set(new.needs) <= set(old.needs) and not is_tied_to_types


def _same_message(pair: _Pair) -> bool:
    return pair.new.signature in pair.signatures


def _same_rare_traits(pair: _Pair) -> bool:
    old, new = (UNUSUAL.intersection(fingerprint.pattern.needs) for fingerprint in (pair.old, pair.new))
    return len(old) > 1 and old == new


def _same_check(pair: _Pair) -> bool:
    has_need = any(TRAITS[need].holds(pair.part) for need in pair.old.pattern.needs[:1])
    return has_need and any(are_alike(pair.new.signature, signature) for signature in pair.signatures)


def _same_invalidity(pair: _Pair) -> bool:
    return any(pair.fails_like(broad) and broad.pattern.matches(pair.part) for broad in unchecked(pair.old))


RULES: Mapping[str, Callable[[_Pair], bool]] = {
    "it reduces to the pattern": lambda p: p.fails_like(p.old) and p.has_pattern and _needs_no_more(p),
    "it holds the pattern, and says the same": lambda p: p.is_no_worse and p.has_pattern and _same_message(p),
    "one mistake, copied into another op": (
        lambda p: p.is_no_worse and not p.has_pattern and _same_rare_traits(p) and _same_message(p)
    ),
    "one check, copied into another op": lambda p: p.is_no_worse and not p.has_pattern and _same_check(p),
    "the same op lets the same invalid graph through": lambda p: p.still_fails and _same_invalidity(p),
}
"""Any one is enough. docs/ci.md has this table in words."""


def covers(old: Fingerprint, finding: Finding, signatures: Set[str], still_fails: bool = False) -> bool:
    """Whether a finding is the defect that `old` describes. `signatures` are the messages that still stand for it."""
    pair = _Pair(old, finding.fingerprint, Part.whole(finding.case), signatures, still_fails)
    return any(rule(pair) for rule in RULES.values())
