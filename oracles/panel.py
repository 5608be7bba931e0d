"""Putting a case to both oracles."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain
from types import ModuleType

from nnconform.graph.memo import while_it_lives
from nnconform.graph.model import Array, Case
from nnconform.graph.validity import defect_name, defects
from nnconform.oracles import ort_oracle, tensorflow_oracle
from nnconform.oracles.accuracy import may_be_undefined

ORACLES = {"TensorFlow": tensorflow_oracle, "ONNX Runtime": ort_oracle}
_SMALL_ELEMENTS = 100_000

Runs = Sequence[Sequence[Array]]


def oracle_versions() -> dict[str, str]:
    return {name: oracle.version() for name, oracle in ORACLES.items()}


def consult(case: Case) -> dict[str, Runs | None]:
    """Each oracle's result, or None where it refused. One that has no kernel for the graph is left out."""
    return {name: runs for name, answer in _ANSWERS.items() if (runs := answer(case)) != ()}


def consult_ahead(cases: Iterable[Case]) -> None:
    """Each oracle takes a fifth less time if it runs case after case, and keeps the processor's caches to itself."""
    ready = [
        case
        for case in cases
        if defect_name(case.graph) != "declared-shape"
        and not may_be_undefined(case.graph)
        and sum(type_.size for type_ in case.graph.types.values()) < _SMALL_ELEMENTS
    ]
    for answer in _ANSWERS.values():
        for case in ready:
            answer(case)


@while_it_lives
def unanimous(case: Case) -> Runs:
    """A valid case's result if both oracles give the very same bits, and otherwise nothing.

    Most cases have one. A target that gives those bits too is right, and no bound has to be worked out.
    """
    if defects(case.graph) or may_be_undefined(case.graph):
        return ()
    first, second = (answer(case) for answer in _ANSWERS.values())
    return first if first and second and identical(first, second) else ()


def identical(ours: Runs, theirs: Runs) -> bool:
    if list(map(len, ours)) != list(map(len, theirs)):
        return False
    return all(map(same_bits, chain.from_iterable(ours), chain.from_iterable(theirs)))


def same_bits(a: Array, b: Array) -> bool:
    return a.dtype == b.dtype and a.shape == b.shape and a.tobytes() == b.tobytes()


def _answer(oracle: ModuleType, case: Case) -> Runs | None:
    """No runs if it has no kernel."""
    try:
        runs: Runs = oracle.run(case)
    except ImportError:
        raise
    except NotImplementedError:
        return ()
    except Exception:  # Neither framework has one base class for its errors.
        return None
    return runs


_ANSWERS = {name: while_it_lives(partial(_answer, oracle)) for name, oracle in ORACLES.items()}
