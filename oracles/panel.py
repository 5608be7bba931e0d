"""Asking both oracles what a case gives."""

import atexit
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import chain
from weakref import WeakKeyDictionary

from nnconform.graph.model import Array, Case
from nnconform.graph.validity import defect_name, defects
from nnconform.oracles import service
from nnconform.oracles.rules.table import may_be_undefined
from nnconform.oracles.service import ORACLES, Answer, Broke, Runs, Service

PATIENCE_SECONDS = 20
"""An oracle counts as hanging after this long, plus one second for every `_SMALL_ELEMENTS` in the graph."""
_SMALL_ELEMENTS = 100_000

SERVICE = Service()
atexit.register(SERVICE.close)
_answers: WeakKeyDictionary[Case, dict[str, Answer]] = WeakKeyDictionary()


def oracle_versions() -> dict[str, str]:
    return SERVICE.versions()


def consult(case: Case, oracles: Collection[str] = ORACLES) -> dict[str, Answer]:
    """The answer of each of these oracles. One that has no kernel for the graph is left out."""
    answers = _answers.setdefault(case, {})
    answers |= {oracle: _ask_alone(oracle, case) for oracle in oracles if oracle not in answers}
    return {oracle: answers[oracle] for oracle in oracles if answers[oracle] != ()}


def consulted(case: Case) -> Sequence[str]:
    """The oracles that have been asked about the case so far."""
    return list(_answers.get(case, ()))


def consult_ahead(cases: Iterable[Case], oracles_for: Callable[[Case], Collection[str]] = lambda case: ORACLES) -> None:
    """Ask about many cases at once, and keep the answers for `consult`.

    An oracle takes a fifth less time when it runs case after case, because it keeps the processor's caches to itself.
    """
    ready = {
        case: ORACLES if defects(case.graph) else oracles_for(case)
        for case in cases
        if case not in _answers
        and defect_name(case.graph) != "declared-shape"
        and not may_be_undefined(case.graph)
        and _elements(case) < _SMALL_ELEMENTS
    }
    questions = [(oracle, case) for oracle in ORACLES for case in ready if oracle in ready[case]]
    # If an oracle breaks, asking about one case at a time shows which is to blame.
    if questions and not isinstance(answers := SERVICE.call(patience_for(ready), service.answers, questions), Broke):
        for (oracle, case), answer in zip(questions, answers, strict=True):
            _answers.setdefault(case, {})[oracle] = answer


def _elements(case: Case) -> int:
    return sum(type_.size for type_ in case.graph.types.values())


def patience_for(cases: Iterable[Case]) -> float:
    return PATIENCE_SECONDS + sum(map(_elements, cases)) / _SMALL_ELEMENTS


def _ask_alone(oracle: str, case: Case) -> Answer:
    call = SERVICE.call_warily if case.graph.from_model and oracle == "ONNX Runtime" else SERVICE.call
    answers = call(patience_for([case]), service.answers, [(oracle, case)])
    return answers if isinstance(answers, Broke) else answers[0]


def unanimous(case: Case, oracles: Collection[str] = ORACLES) -> Runs:
    """A valid case's result if these oracles all give the very same bits, and otherwise nothing.

    Most cases have one. A target that gives those bits too is right, and no bound has to be worked out.
    """
    if not oracles or defects(case.graph) or may_be_undefined(case.graph):
        return ()
    results = [answer for answer in consult(case, oracles).values() if isinstance(answer, list)]
    is_agreed = len(results) == len(oracles) and all(identical(results[0], other) for other in results[1:])
    return results[0] if is_agreed else ()


def identical(ours: Runs, theirs: Runs) -> bool:
    if list(map(len, ours)) != list(map(len, theirs)):
        return False
    return all(map(same_bits, chain.from_iterable(ours), chain.from_iterable(theirs)))


def same_bits(a: Array, b: Array) -> bool:
    return a.dtype == b.dtype and a.shape == b.shape and a.tobytes() == b.tobytes()
