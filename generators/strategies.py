"""The strategies, and the seeded batches that a campaign draws from them."""

import hashlib
from collections.abc import Iterable
from functools import lru_cache, partial

import hypothesis
from hypothesis import strategies as st

from nnconform.generators.choices import Choices
from nnconform.generators.invalid import spoil
from nnconform.generators.space import Space, space_of
from nnconform.generators.valid import finish, grow
from nnconform.graph.model import Case

INVALID_SHARE = 1 / 8
_BYTES_PER_CASE = 96
_BYTES_PER_NODE = 40
_SIBLINGS = 32
"""Cases of a batch that come from one example, as Hypothesis takes longer to draw one than we take to build it."""
_TRIES_PER_CASE = 4


def _choice_strings(space: Space) -> st.SearchStrategy[bytes]:
    size = _BYTES_PER_CASE + _BYTES_PER_NODE * space.nodes[1]
    return st.binary(min_size=size, max_size=size)


def _build(space: Space, invalid_share: float, data: bytes) -> Case:
    choose = Choices(data)
    invalid = choose.chance(invalid_share)
    draft = grow(choose, space)
    return spoil(draft) if invalid else finish(draft)


def _strategy(space: Space, invalid_share: float) -> st.SearchStrategy[Case]:
    return _choice_strings(space).map(partial(_build, space, invalid_share))


def valid_cases(
    *,
    ops: Iterable[str] | None = None,
    dtypes: Iterable[str] | None = None,
    nodes: tuple[int, int] | None = None,
) -> st.SearchStrategy[Case]:
    """Valid graphs with their inputs. `nodes` is the least and the most nodes."""
    return _strategy(space_of(ops, dtypes, nodes), 0)


def invalid_cases(
    *,
    ops: Iterable[str] | None = None,
    dtypes: Iterable[str] | None = None,
    nodes: tuple[int, int] | None = None,
) -> st.SearchStrategy[Case]:
    """Graphs with exactly one defect, which a runtime must refuse."""
    return _strategy(space_of(ops, dtypes, nodes), 1)


@lru_cache(maxsize=1)  # A long batch is run in several slices.
def draw_batch(space: Space, seed: int, index: int, size: int) -> list[Case]:
    """`size` different cases, valid and invalid, that depend on nothing but the arguments.

    Fewer only where the space has so few that they keep repeating.
    """
    cases: list[Case] = []
    by_outline: dict[object, list[Case]] = {}  # Only cases that look alike are worth a digest.
    strings = _examples(_choice_strings(space), f"{seed}/{index}", size // _SIBLINGS + 1)
    for _ in range(_TRIES_PER_CASE * _SIBLINGS):
        for data in strings:
            if len(cases) < size:
                case = _build(space, INVALID_SHARE, data)
                alike = by_outline.setdefault(tuple((node.op, node.type) for node in case.graph.nodes), [])
                if all(case.digest != other.digest for other in alike):
                    alike.append(case)
                    cases.append(case)
        # A sibling shares nothing with its elder, so the batch is as varied as if each had been drawn.
        strings = [hashlib.shake_128(data).digest(len(data)) for data in strings if len(cases) < size]
    return cases


def _examples(strategy: st.SearchStrategy[bytes], seed: str, number: int) -> list[bytes]:
    examples: list[bytes] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),  # Not the profile that CI=true or a conftest selects.
        max_examples=number + 1,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategy)
    def collect(example: bytes) -> None:
        examples.append(example)

    collect()
    return examples[1:]  # The first is always the simplest, whatever the seed.
