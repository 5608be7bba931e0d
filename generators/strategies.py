"""The public Hypothesis strategies, and the batches of cases that a campaign runs.

Hypothesis draws every case of the public strategies, so that it can shrink them. A campaign takes most of its cases
from a faster, seeded source, and has a reducer of its own. Its targets share the same batches, and take turns to have a
batch made of the ops and types that they support.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import count, islice
from typing import Any

import hypothesis
from hypothesis import strategies as st

from nnconform.generators.choices import Choices, Seeded
from nnconform.generators.drawn import Drawn
from nnconform.generators.invalid import spoil
from nnconform.generators.layers.blocks import blocks_of, real_cases
from nnconform.generators.space import Space, space_of
from nnconform.generators.valid import finish, grow
from nnconform.graph.model import DEFAULT_OPSET, Case
from nnconform.graph.ops.table import OPS
from nnconform.graph.text import case_lines

INVALID_SHARE = 1 / 8
DRAWN_EVERY = 16
"""In a batch, Hypothesis draws one case in this many. It takes several times as long as the seeded source."""
REAL_EVERY = 4
"""Under `--size mixed`, one case in this many has real sizes. Those cases then take about a third of the time."""
_EXAMPLES_PER_RUN = 7
"""In a run of ten examples or more, Hypothesis would keep the first tenth of them small."""
_TRIES_PER_CASE = 4
_MOST_DROPPED = 1000
"""A source stops once `--without` has left out this many of its cases in a row."""

IsLeftOut = Callable[[Case, tuple[str, ...]], bool]


class _ShownAsText(Case):
    """Hypothesis and pytest print this case as the terminal does."""

    def __repr__(self) -> str:
        return "\n".join(case_lines(self))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        with printer.indent(4):
            for line in case_lines(self):
                printer.break_()
                printer.text(line)


def _build(choose: Choices, space: Space, invalid_share: float) -> Case:
    invalid = "invalid" not in space.without and choose.chance(invalid_share)
    draft = grow(choose, space)
    return spoil(draft) if invalid else choose.part(partial(finish, draft))


@st.composite
def _case(draw: st.DrawFn, space: Space, invalid_share: float) -> Case:
    case = _build(Drawn(draw), space, invalid_share)
    return _ShownAsText(case.graph, case.runs)


def _cases(space: Space, invalid_share: float) -> st.SearchStrategy[Case]:
    """Each case is drawn as a unique list of one, because Hypothesis does not mutate the elements of such a list.

    Otherwise four examples in five would be near copies of the one before, and a property would never meet some ops.
    """
    return st.lists(_case(space, invalid_share), min_size=1, max_size=1, unique_by=id).map(lambda cases: cases[0])


def _public_space(ops: Iterable[str] | None, dtypes: Iterable[str] | None, nodes: tuple[int, int] | None) -> Space:
    """Its cases have the default opset, unless an op that the caller names needs a later one."""
    space = space_of(ops, dtypes, nodes)
    return space.reading([max([DEFAULT_OPSET, *(OPS[op].first_opset for op in space.ops if ops is not None)])])


def valid_cases(
    *,
    ops: Iterable[str] | None = None,
    dtypes: Iterable[str] | None = None,
    nodes: tuple[int, int] | None = None,
) -> st.SearchStrategy[Case]:
    """Valid graphs with their inputs. `nodes` is the least and the most nodes."""
    return _cases(_public_space(ops, dtypes, nodes), 0)


def invalid_cases(
    *,
    ops: Iterable[str] | None = None,
    dtypes: Iterable[str] | None = None,
    nodes: tuple[int, int] | None = None,
) -> st.SearchStrategy[Case]:
    """Graphs with exactly one defect, which a runtime must refuse."""
    return _cases(_public_space(ops, dtypes, nodes), 1)


@lru_cache(maxsize=1)  # A long batch is run in several slices.
def draw_batch(
    space: Space, seed: int, index: int, size: int, is_left_out: IsLeftOut = lambda case, without: False
) -> list[Case]:
    """`size` different cases, valid and invalid, that depend on nothing but the arguments.

    `is_left_out` says whether a case computes something that the space is `without`. Another case takes its place.
    The batch is shorter only if the space is so small that its cases keep repeating, or keep being left out.
    """
    cases: list[Case] = []
    by_outline: dict[object, list[Case]] = {}  # A digest is slow, so we compare only cases that look alike.
    drawn, seeded = (
        _kept(source(space, f"{seed}/{index}"), space, is_left_out) for source in (drawn_cases, seeded_cases)
    )
    real, real_every = real_cases(space, f"{seed}/{index}"), {"real": 1, "mixed": REAL_EVERY}.get(space.size)
    for position in range(size):
        is_real = real_every and (position + 1) % real_every == 0 and blocks_of(space)
        for case in islice(real if is_real else seeded if position % DRAWN_EVERY else drawn, _TRIES_PER_CASE):
            alike = by_outline.setdefault(tuple((node.op, node.type) for node in case.graph.nodes), [])
            if all(case.digest != other.digest for other in alike):
                alike.append(case)
                cases.append(case)
                break
    return cases


def _kept(cases: Iterator[Case], space: Space, is_left_out: IsLeftOut) -> Iterator[Case]:
    while case := next((case for case in islice(cases, _MOST_DROPPED) if not is_left_out(case, space.without)), None):
        yield case


def seeded_cases(space: Space, seed: str) -> Iterator[Case]:
    """An endless stream of valid and invalid cases from the fast source."""
    choose = Seeded(seed)
    while True:
        yield _build(choose, space, INVALID_SHARE)


def drawn_cases(space: Space, seed: str) -> Iterator[Case]:
    """An endless stream of valid and invalid cases that Hypothesis draws."""
    for run in count():
        for case in _examples(_cases(space, INVALID_SHARE), f"{seed}/{run}"):
            yield Case(case.graph, case.runs)


def _examples(strategy: st.SearchStrategy[Case], seed: str) -> list[Case]:
    examples: list[Case] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),  # CI=true or a conftest may have selected another profile.
        max_examples=_EXAMPLES_PER_RUN + 2,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategy)
    def collect(example: Case) -> None:
        examples.append(example)

    collect()
    # Whatever the seed, the first example is the plainest case, and the second makes the other first choice.
    return examples[2:]
