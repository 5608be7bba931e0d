"""The cases that reached something new in a target, such as a rewrite or a kernel. A timed run varies them.

A case that entered a new function under QEMU is kept but not varied, because fresh cases reach more in the same time.
"""

from collections import Counter
from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from nnconform.conformance.results.tally import mark_of
from nnconform.graph.bulk import write_files
from nnconform.graph.casefile import case_files, load_case
from nnconform.graph.errors import InputError
from nnconform.graph.limits import work_of
from nnconform.graph.model import Case
from nnconform.graph.validity import working_dtype

MAX_CASES = 20_000
_SLIGHT_BITS = 12
_TURNS = 12
"""A pass or a kernel gets only so many variations in one batch, as the next batch can start from the best of them."""

Feature = tuple[str, str, str]
"""A feature is a target, the name of something in it that a case can reach, and the way in which it was reached."""


def features_of(target: str, passes: Collection[str], names: Set[str], case: Case) -> list[Feature]:
    """A pass is reached in another way on each type and with each kind of rewrite. Anything else has only one way."""
    if not (fired := names & set(passes)):
        return [(target, name, "") for name in names]
    ways = [working_dtype(case.graph, case.graph.nodes[0]), *(names - fired)]
    return [(target, name, way) for name in fired for way in ways]


@dataclass
class Reached:
    """What some cases reached in one target."""

    hits: Counter[Feature] = field(default_factory=Counter)
    """The case of a feature that is not counted here is kept, but is never varied."""
    cases: list[tuple[Feature, Case]] = field(default_factory=list)
    """No smaller case has reached the same feature in this job."""


@dataclass
class Corpus:
    folder: Path | None = None
    stored: Sequence[Case] = ()
    """The cases that were in the folder when the run began."""
    _reachers: dict[Feature, Case] = field(default_factory=dict)
    _covered: set[Feature] = field(default_factory=set)
    """What the stored cases reach."""
    _attention: Counter[Feature] = field(default_factory=Counter)
    """How many cases have reached each feature, or were made in order to."""

    @staticmethod
    def load(folder: Path | None) -> "Corpus":
        """A folder that does not exist yet holds no case."""
        try:
            paths = sorted(folder.iterdir()) if folder and folder.exists() else []
        except OSError as error:
            raise InputError(f"--corpus {folder} cannot be read: {error.strerror}") from None
        if len(paths) > MAX_CASES:
            raise InputError(f"--corpus {folder} is past the limit of {MAX_CASES:,} files")
        return Corpus(folder, [load_case(path) for path in paths if path.suffix.lower() == ".json"])

    @cached_property
    def _digests(self) -> set[bytes]:
        return {case.digest for case in self.stored}

    def add(self, *reached: Reached) -> None:
        """Keep the smallest case for each feature. Of two alike the newer is kept, so that variations wander on."""
        for one in reached:
            self._attention.update(one.hits)
            for feature, case in one.cases:
                self._covered |= {feature} if case.digest in self._digests else set()
                self._reachers[feature] = min(case, self._reachers.get(feature, case), key=size_of)

    def parents(self, count: int) -> list[Case]:
        """The cases to vary next, a few times each. They reach what has had the least attention, in its rarest ways."""
        ways: dict[tuple[str, str], list[Feature]] = {}
        for feature in self._attention:
            ways.setdefault(feature[:2], []).append(feature)
        neglected = sorted(ways.values(), key=lambda features: sum(map(self._attention.__getitem__, features)))
        chosen = []
        for features in neglected[: -(-count // _TURNS)]:
            for _ in range(_TURNS):
                feature = min(features, key=self._attention.__getitem__)
                self._attention[feature] += 1
                chosen.append(self._reachers[feature])
        return chosen

    def save(self) -> int:
        """Add a case for each feature that the folder did not reach, and return how many. No file is ever removed."""
        if not self.folder:
            return 0
        new = {case.digest: case for feature, case in self._reachers.items() if feature not in self._covered}
        for case in new.values():
            write_files(self.folder, case_files(case, f"{mark_of(case)}.json"))
        return len(new)


def size_of(case: Case) -> tuple[int, int]:
    """Cases are alike in size if they have as many nodes, and their work differs little or is slight."""
    return len(case.graph.nodes), max(work_of(case).bit_length(), _SLIGHT_BITS)
