"""When two findings of one run are the same defect."""

from collections.abc import Iterable, Iterator

from nnconform.conformance.findings.finding import UNRULY, Finding, Fingerprint
from nnconform.conformance.findings.messages import are_alike, is_specific
from nnconform.conformance.findings.traits import TRAITS, Part
from nnconform.graph.validity import defect_name


def _same_defect(first: Finding, second: Finding) -> bool:
    a, b = first.fingerprint, second.fingerprint
    if a.target != b.target:
        return False
    if first.known or second.known:
        return first.known == second.known
    shared_op = any(set(x) & set(y) for x in a.pattern.ops for y in b.pattern.ops)
    defect = defect_name(first.case.graph)
    if defect and defect == defect_name(second.case.graph) and shared_op and {a.kind, b.kind} <= UNRULY:
        return True  # An invalid graph that is not refused damages memory.
    if a.kind != b.kind:
        return False
    if first.id == second.id or (a.kind == "flaky" and a.signature == b.signature):
        return True
    need = a.pattern.needs[0] if a.pattern.needs and a.pattern.needs[:1] == b.pattern.needs[:1] else None
    if a.signature == b.signature:
        covered = a.pattern.matches(Part.whole(second.case)) or b.pattern.matches(Part.whole(first.case))
        same_message = is_specific(a.signature) and (shared_op or a.signature.startswith("SIGABRT"))
        if covered or same_message:
            return True
    return bool(need) and are_alike(a.signature, b.signature)  # One check, copied into the code of several ops.


def systemic_groups(fingerprints: Iterable[Fingerprint]) -> Iterator[tuple[str, list[Fingerprint]]]:
    """Each trait that so many like failures need that the op cannot be the cause, with those failures."""
    alike: dict[tuple[str, ...], list[Fingerprint]] = {}
    for fingerprint in sorted(set(fingerprints)):
        if need := next((name for name in fingerprint.pattern.needs if TRAITS[name].systemic_from), None):
            alike.setdefault((need, fingerprint.target, fingerprint.kind, fingerprint.signature), []).append(
                fingerprint
            )
    return ((need, group) for (need, *_), group in alike.items() if len(group) >= TRAITS[need].systemic_from)


def group_duplicates(findings: Iterable[Finding]) -> list[list[Finding]]:
    """One group per defect, its best telling first. The order of the input does not matter."""
    groups: list[list[Finding]] = []
    ranked = sorted(findings, key=lambda finding: (finding.rank, finding.fingerprint))
    fresh = [finding for finding in ranked if finding.reduced and not finding.known]
    kin = {
        fingerprint: fingerprints
        for _, fingerprints in systemic_groups(f.fingerprint for f in fresh)
        for fingerprint in fingerprints
    }
    for finding in ranked:
        if same := kin.get(finding.fingerprint):  # One that also fits another pattern must not take all its kin along.
            related = [group for group in groups if any(member.fingerprint in same for member in group)]
        else:
            related = [group for group in groups if any(_same_defect(member, finding) for member in group)]
        # Its own id comes first, so that no two groups of a target are led by the same one.
        related.sort(key=lambda group: group[0].id != finding.id)
        if related:
            related[0].append(finding)
        else:
            groups.append([finding])
    return groups
