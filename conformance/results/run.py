"""Everything that a run has learned so far. Reports read this and nothing else."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import product

from nnconform.conformance.campaign.plan import Bookmark, Request
from nnconform.conformance.findings.covers import covers
from nnconform.conformance.findings.finding import Accepted, Finding, Fingerprint
from nnconform.conformance.findings.grouping import group_duplicates
from nnconform.conformance.findings.messages import gist
from nnconform.conformance.findings.relevance import remoteness
from nnconform.conformance.findings.severity import SEVERITIES, Severity, reaches
from nnconform.conformance.judge import UNCHANGED, Status
from nnconform.conformance.results.tally import Outcome, Remark, Tally
from nnconform.conformance.runner import Target, TargetInfo
from nnconform.generators.space import space_of
from nnconform.graph.errors import Exit, InputError
from nnconform.graph.model import Case
from nnconform.graph.prose import plural

STATUSES: tuple[Status, ...] = ("passed", "failed", "unsupported", "undecided", "skipped")
MOST_VICTIMS = 16
MOST_SAVED = 20


@dataclass(frozen=True, eq=False)
class Reported:
    """One defect, with its duplicates merged."""

    id: str
    finding: Finding
    hits: int
    duplicates: tuple[Finding, ...]

    @property
    def members(self) -> tuple[Finding, ...]:
        return (self.finding, *self.duplicates)

    @property
    def urgency(self) -> tuple[object, ...]:
        """Reports sort by this. Among findings of one severity, those that real models meet come first."""
        finding = self.finding
        return (bool(finding.known), SEVERITIES.index(finding.severity), remoteness(finding), -self.hits, self.id)

    @property
    def case_path(self) -> str:
        return f"findings/{self.id}/case.json"


@dataclass
class Run:
    """`schema.py` says how it is stored."""

    requests: list[Request] = field(default_factory=list)
    merged: bool = False
    min_judged: int = 1
    fail_on: Severity = "low"
    named_targets: bool = True
    targets: dict[str, TargetInfo] = field(default_factory=dict)
    """The targets that started, keyed by the text that named them."""
    tallies: dict[str, Tally] = field(default_factory=dict)
    findings: dict[Fingerprint, Finding] = field(default_factory=dict)
    hits: Counter[Fingerprint] = field(default_factory=Counter)
    victims: dict[Fingerprint, list[str]] = field(default_factory=dict)
    """The marks of a few cases that showed each finding. `diff` looks for those cases in a later run."""
    oracle_failures: dict[str, Case] = field(default_factory=dict)
    """A few of the cases on which an oracle crashed or hung, keyed by their marks."""
    cleared: list[tuple[str, Accepted]] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)
    disputes: Counter[str] = field(default_factory=Counter)
    traits: Counter[str] = field(default_factory=Counter)
    """How many of the `sampled` cases had each trait."""
    sampled: int = 0
    oracles: dict[str, str] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    """What went wrong in nnconform itself."""
    bookmarks: dict[str, Bookmark] = field(default_factory=dict)
    finished: bool = False
    interrupted: bool = False
    seconds: float = 0.0
    cpu_seconds: float = 0.0

    def admit(self, target: Target) -> None:
        self.include(target.text, target.info())

    def include(self, text: str, info: TargetInfo) -> None:
        if (earlier := self.targets.setdefault(text, info)).version != info.version:
            raise InputError(f"one run cannot hold both {earlier.version} and {info.version} of {text}")
        self.tallies.setdefault(text, Tally())

    def add(self, outcome: Outcome) -> None:
        for target, tally in outcome.tallies.items():
            self.tallies.setdefault(target, Tally()).add(tally)
        for finding in outcome.findings:
            rivals = (finding, self.findings.get(finding.fingerprint, finding))
            self.findings[finding.fingerprint] = min(rivals, key=lambda rival: (bool(rival.known), rival.rank))
        self._share_flaky_findings()
        self.cleared += [entry for entry in outcome.cleared if entry not in self.cleared]
        self.remarks += [remark for remark in outcome.remarks if remark not in self.remarks]
        self.hits.update(outcome.hits)
        for fingerprint, marks in outcome.victims.items():
            self.victims[fingerprint] = sorted({*self.victims.get(fingerprint, ()), *marks})[:MOST_VICTIMS]
        self.oracle_failures = dict(sorted((self.oracle_failures | outcome.oracle_failures).items())[:MOST_SAVED])
        self.disputes.update(outcome.disputes)
        self.traits.update(outcome.traits)
        self.sampled += outcome.sampled
        self.errors += [error for error in dict.fromkeys(outcome.errors) if error not in self.errors]

    def _share_flaky_findings(self) -> None:
        """A rare failure may show on the two sides of `--against` in different cases, and is then no regression."""
        flaky, against = [key for key in self.findings if key.kind == "flaky"], self.against
        for old, new in product(flaky, flaky):
            finding, is_pair = self.findings[new], old.target in against and new.target not in against
            if is_pair and not finding.known and covers(old, finding.failure) == "same":
                known = Accepted(finding.id, finding.title, f"it comes and goes on {old.target} too")
                self.findings[new] = replace(finding, known=known)

    @property
    def seed(self) -> int | None:
        seeds = {request.seed for request in self.requests} - {None}
        return seeds.pop() if len(seeds) == 1 else None

    @property
    def replayed(self) -> bool:
        """Whether this is a replay. The user then chose the cases, so invalid ones count towards `min_judged` too."""
        return {request.command for request in self.requests} == {"replay"}

    @property
    def cases(self) -> int:
        return max((tally.statuses.total() for tally in self.tallies.values()), default=0)

    def counts(self, target: str) -> dict[str, int]:
        """The cases that never reached a target count as skipped."""
        statuses = self.tallies[target].statuses
        counts: dict[str, int] = {status: statuses[status] for status in STATUSES}
        counts["skipped"] += self.cases - statuses.total()
        return counts

    @property
    def against(self) -> set[str]:
        """The targets of `--against`. A failure that only they have is reported as fixed, and is not a finding."""
        return {request.against for request in self.requests if request.against}

    def reported(self) -> list[Reported]:
        """New findings come before known ones, and within each the worst come first."""
        entries = [entry for text in self.targets if text not in self.against for entry in self._on(text)]
        return sorted(_with_unique_ids(entries), key=lambda entry: entry.urgency)

    def _on(self, target: str) -> list[Reported]:
        groups = _grouped(frozenset(finding for key, finding in self.findings.items() if key.target == target))
        return [
            Reported(lead.id, lead, sum(self.hits[one.fingerprint] for one in (lead, *others)), tuple(others))
            for lead, *others in groups
        ]

    def idle_passes(self, target: str) -> list[str]:
        """The passes of the target that were never seen to fire. The run has not tested them."""
        passes = self.targets[target].passes if target in self.targets else ()
        return [name for name in passes if not self.tallies[target].rewrites[name]]

    def kernels(self, target: str) -> tuple[list[str], list[str]]:
        """The kernels of an emulated target that the run has entered, and those that it has not tested."""
        kernels, entered = self.targets[target].kernels if target in self.targets else (), self.tallies[target].entered
        return [name for name in kernels if name in entered], [name for name in kernels if name not in entered]

    def triples(self, target: str) -> tuple[int, int]:
        """How many triples of an op, a type and a kind of value the run has met, and how many it could have met."""
        tally = self.tallies[target]
        spaces = [replace(space_of(request.ops, request.dtypes), without=request.without) for request in self.requests]
        asked_for = {triple for space in spaces or [space_of()] for triple in space.triples}
        supported = {(op, dtype, kind) for op, dtype, kind in asked_for if not tally.ops[op, dtype, "skipped"]}
        return len(tally.triples & supported), len(supported)

    def failing(self) -> list[Reported]:
        """The new findings that are severe enough to fail the run."""
        return [entry for entry in self.new() if reaches(entry.finding.severity, self.fail_on)]

    def all_remarks(self) -> list[Remark]:
        """The stored remarks, and one for each target whose support has shrunk since the target of `--against`."""
        losses = []
        for text, tally in (pair for pair in self.tallies.items() if pair[1].lost):
            commonest = tally.examples[max(sorted(tally.lost), key=tally.lost.__getitem__)]
            count = plural(tally.lost.total(), "case")
            losses.append(Remark(text, f"support has shrunk by {count}, such as: {commonest}", fails=True))
        return self.remarks + losses

    def new(self) -> list[Reported]:
        return [entry for entry in self.reported() if not entry.finding.known]

    def known(self) -> list[Reported]:
        return [entry for entry in self.reported() if entry.finding.known]

    def fixed(self) -> list[tuple[str, Accepted]]:
        """The baseline's entries and the old target's defects that no longer show, each with its target."""
        shown, tested = (
            {(fingerprint.target, finding.known) for fingerprint, finding in self.findings.items()},
            self.tested(),
        )
        only_old = [entry.finding for text in self.against for entry in self._on(text) if not entry.finding.known]
        since = {
            (text, Accepted(old.id, old.title, f"it fails only on {old.fingerprint.target}"))
            for old in only_old
            for text in old.passes_on
        }
        fixed = (entry for entry in (set(self.cleared) - shown) | since if entry[0] in tested)
        return sorted(fixed, key=lambda entry: (entry[0], entry[1].id))

    def tested(self) -> list[str]:
        """The targets about which this run can be trusted."""
        sound = [text for text in self.targets if not self.tallies[text].error]
        is_trusted = not self._own_faults() and self.against <= set(sound)
        enough = (text for text in sound if self._judged(text) >= max(self.min_judged, 1))
        return [text for text in enough if is_trusted and text not in self.against]

    def shortfalls(self) -> list[str]:
        """Why this run cannot count as a test, if it cannot."""
        problems = [*(f"{text}: {t.error}" for text, t in self.tallies.items() if t.error), *self._own_faults()]
        noun = "cases" if self.replayed else "valid cases"
        short = [
            f"{text}: judged {self._judged(text)} {noun}, fewer than the {self.min_judged} required"
            for text in self.targets
            if self._judged(text) < self.min_judged and not self.tallies[text].error and text not in self.against
        ]
        # If a replay names no target, it is enough that one of the ready targets judges the cases.
        if self.replayed and not self.named_targets and len(short) < len(self.targets.keys() - self.against):
            short = []
        nothing = [] if any(map(self._judged, self.targets.keys() - self.against)) else ["nothing was judged"]
        return list(dict.fromkeys(problems + short)) or nothing

    def _own_faults(self) -> list[str]:
        """The shortfalls that concern every target."""
        cut_off = ["it stopped before its last case"] * self._is_cut_off()
        return self.errors + (self._missing_shards() if self.merged else cut_off)

    def _is_cut_off(self) -> bool:
        """Whether the run stopped too early to count. Only an unsharded `fuzz` run still counts if it stops early."""
        if any(request.shard[1] > 1 for request in self.requests):
            return self.interrupted or not self.finished
        return not self.finished and any(request.command != "fuzz" for request in self.requests)

    def _missing_shards(self) -> list[str]:
        """One shard counts as a test by itself, but a merged run must hold all of them."""
        wanted = (replace(r, shard=(n + 1, r.shard[1])) for r in self.requests for n in range(r.shard[1]))
        missing = [request for request in dict.fromkeys(wanted) if request not in self.requests]
        return [f"shard {request.shard[0]}/{request.shard[1]} is missing" for request in missing]

    def _judged(self, target: str) -> int:
        tally = self.tallies[target]
        if not self.replayed:
            return tally.valid_judged
        # If an optimizer now leaves a finding's graph alone, that defect is fixed.
        return tally.statuses["passed"] + tally.statuses["failed"] + tally.reasons["skipped", gist(UNCHANGED.message)]

    def exit_code(self) -> Exit:
        if self.shortfalls():
            return Exit.COULD_NOT_TEST
        return Exit.FOUND if self.failing() or any(remark.fails for remark in self.all_remarks()) else Exit.CLEAN


@lru_cache(maxsize=32)  # Every report asks, and the work grows with the square of the findings.
def _grouped(findings: frozenset[Finding]) -> list[list[Finding]]:
    return group_duplicates(findings)


def _with_unique_ids(reported: list[Reported]) -> list[Reported]:
    """An id names a folder. Variants of one target share their ids, so each repeat gets a number."""
    seen: Counter[str] = Counter()
    unique = []
    for entry in reported:
        seen[entry.id] += 1
        unique.append(replace(entry, id=f"{entry.id}-{seen[entry.id]}") if seen[entry.id] > 1 else entry)
    return unique
