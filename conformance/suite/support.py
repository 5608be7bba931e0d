"""Cases that passed when the baseline was made, and that the target now declines."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

from nnconform.conformance.findings.messages import gist
from nnconform.conformance.results.tally import Remark
from nnconform.graph.prose import plural

_SHOWN_REASONS, _SHOWN_CASES = 8, 3


@dataclass(frozen=True, order=True)
class Loss:
    target: str
    test: tuple[str, int]
    id: str
    reason: str


def remarks_on(losses: Iterable[Loss]) -> Iterator[Remark]:
    """Each target gets a remark for each of its commonest reasons, and one for all the others."""
    for target, own in groupby(sorted(losses), key=lambda loss: loss.target):
        by_reason: dict[str, list[Loss]] = {}
        for loss in own:
            by_reason.setdefault(gist(loss.reason), []).append(loss)
        groups = sorted(by_reason.values(), key=len, reverse=True)
        for group in groups[:_SHOWN_REASONS]:
            yield _remark(target, group, group[0].reason[:200] or "no reason given")
        if rest := groups[_SHOWN_REASONS:]:
            yield _remark(target, [loss for group in rest for loss in group], "for other reasons")


def _remark(target: str, losses: list[Loss], reason: str) -> Remark:
    ids = ", ".join([loss.id for loss in losses[:_SHOWN_CASES]] + ["..."] * (len(losses) > _SHOWN_CASES))
    return Remark(target, f"support has shrunk by {plural(len(losses), 'case')} ({reason}): {ids}", fails=True)
