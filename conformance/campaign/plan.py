"""Which cases a run is to judge, and how far it has come."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count, islice
from typing import Literal

from nnconform.conformance.campaign.batch import Cases
from nnconform.conformance.campaign.corpus import Corpus
from nnconform.conformance.campaign.variations import varied
from nnconform.conformance.findings.finding import Fingerprint
from nnconform.conformance.runner import Target
from nnconform.conformance.without import is_left_out
from nnconform.generators.layers.blocks import blocks_of
from nnconform.generators.space import Size, Space, space_of
from nnconform.graph.errors import InputError
from nnconform.graph.model import DEFAULT_OPSET, OPSETS, Case

BATCH_SIZE = 250
_SMALL_BATCH_SIZE = 50
"""A run of fewer than four batches uses smaller ones, so that a few machines can still share it."""


@dataclass(frozen=True)
class Request:
    """What the user asked for, as far as it decides the cases and the verdict."""

    command: Literal["fuzz", "suite", "replay"]
    targets: tuple[str, ...] = ()
    seed: int | None = None
    cases: int | None = None
    seconds: float | None = None
    nodes: tuple[int, int] | None = None
    ops: tuple[str, ...] | None = None
    dtypes: tuple[str, ...] | None = None
    selection: tuple[str, ...] = ()
    """The flags or files that chose the cases of a suite or of a replay."""
    shard: tuple[int, int] = (1, 1)
    baseline: str | None = field(default=None, compare=False)
    """The baseline's path. It may differ between the machines of two shards, so it is not compared."""
    timeout: float | None = field(default=None, compare=False)
    generator: int | None = None
    """For `fuzz`, the number of the generator, which decides what cases a seed gives."""
    against: str | None = None
    """The old target, by the text under which the run counts it."""
    without: tuple[str, ...] = ()
    """The words of `--without`, in their usual order."""
    size: Size | None = None
    corpus: str | None = field(default=None, compare=False)

    def whole(self) -> "Request":
        """The run that this is a shard of."""
        return replace(self, shard=(1, 1))


@dataclass
class Bookmark:
    """How far a run has come. Every batch before `drawn` has been counted, unless it is `unfinished`."""

    drawn: int = 0
    unfinished: dict[int, tuple[int, tuple[Fingerprint, ...]]] = field(default_factory=dict)
    """For each such batch, the position of its next case and the fingerprints that it has found."""


@dataclass(frozen=True)
class Plan:
    batches: Callable[[Sequence[Target]], Iterator[Cases]]
    most_jobs: int | None = None
    """How many jobs it can keep busy."""
    seconds: float | None = None
    adaptive: bool = False
    """Each batch is told what the others have found."""
    quick: bool = False
    corpus: Corpus | None = None
    """If the run steers, this gathers the cases that reach something new."""


def fuzzing(request: Request, corpus: Corpus) -> Plan:
    """A shorter run's cases are the start of a longer one's. The targets take turns to have `BATCH_SIZE` cases
    made of what they support. In a timed run, each such batch is followed by half as many variations on the corpus.
    """
    space = replace(space_of(request.ops, request.dtypes, request.nodes), size=request.size or "mixed")
    _check_size(space)
    total, (shard, shards), seed = request.cases, request.shard, request.seed or 0
    size = BATCH_SIZE if total is None or total >= 4 * BATCH_SIZE else _small_size(total)
    if total and shards > -(-total // size):
        raise InputError(f"--cases {total} is {-(-total // size)} batches of {size}, too few for {shards} shards")

    def space_for(target: Target, opsets: Sequence[int]) -> Space:
        without = (*request.without, "invalid") if target.launch.only_optimizes else request.without
        supported = replace(space, without=without).reading(opsets).within(target.launch.has)
        _check_size(supported, f" on {target.text}")
        return supported

    def batches(targets: Sequence[Target]) -> Iterator[Cases]:
        opsets = shared_opsets(targets)
        spaces = [space_for(target, opsets) for target in targets if not target.is_old]
        for start in range((shard - 1) * size, len(corpus.stored), shards * size):
            yield partial(list, corpus.stored[start : start + size])
        for start in islice(count(0, size) if total is None else range(0, total, size), shard - 1, None, shards):
            index, first = divmod(start, BATCH_SIZE)
            length, turn = size if total is None else min(size, total - start), spaces[index % len(spaces)]
            needed = BATCH_SIZE if total is None else min(BATCH_SIZE, total - index * BATCH_SIZE)
            yield Fresh(turn, seed, index, needed, slice(first, first + length))
            if total is None:
                yield _Variations(corpus.parents(BATCH_SIZE // 2), turn, f"{seed}/{index}")

    if total is None:
        return Plan(batches, seconds=request.seconds, adaptive=True, quick=True, corpus=corpus)
    return Plan(batches, most_jobs=-(-(total + len(corpus.stored)) // (BATCH_SIZE * shards)), quick=True)


def shared_opsets(targets: Sequence[Target]) -> Sequence[int]:
    """Every target gets every case, so a case has an opset that they all read."""
    shared = [opset for opset in OPSETS if all(opset in (target.launch.opsets or OPSETS) for target in targets)]
    return shared or [DEFAULT_OPSET]


def _check_size(space: Space, where: str = "") -> None:
    if space.size == "real" and not blocks_of(space):
        raise InputError(f"--size real has no layer or block with these ops, types and count of nodes{where}")


@dataclass
class _Variations:
    """A long batch is run in several slices, so the job sends the cases back with the rest of the batch."""

    cases: Sequence[Case]
    space: Space
    seed: str
    is_varied: bool = False

    def __call__(self) -> Sequence[Case]:
        if not self.is_varied:
            self.cases, self.is_varied = varied(self.cases, self.space, self.seed), True
        return self.cases


def _small_size(total: int) -> int:
    return BATCH_SIZE // 2 if total >= 2 * BATCH_SIZE else _SMALL_BATCH_SIZE


@dataclass(frozen=True)
class Fresh:
    """A part of a batch that the generator draws."""

    space: Space
    seed: int
    index: int
    needed: int
    part: slice

    def __call__(self) -> Sequence[Case]:
        from nnconform.generators.strategies import draw_batch  # Only a job needs Hypothesis.

        draw = partial(draw_batch, self.space, self.seed, self.index, is_left_out=is_left_out)
        # A shorter draw is the start of a longer one, but in a small space it can fall short of a whole one.
        return (cases if len(cases := draw(self.needed)) == self.needed else draw(BATCH_SIZE))[self.part]
