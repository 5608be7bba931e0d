"""The model, the inputs and the expected values as a script writes them.

A script's calls are read back from the file that the target was given, and only the names of ONNX nodes differ. A few
functions at its end write the protobuf or the flatbuffer, so it needs neither `onnx` nor TFLite's schema.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nnconform.backends.literals import Withheld, bracketed, literal, number, numbers, tensor
from nnconform.graph.model import Tensors
from nnconform.reports.repro.answers import Answer

MOST_NODES = 50
"""A model with more is packed, as nobody would read it."""


@dataclass(frozen=True)
class Source:
    call: str
    """The call of the script's own `make_model`."""
    operators: str = ""
    """This and the rest are what a TFLite script must know beside the call. The two texts are Python."""
    description: str = ""
    has_metadata: bool = False


class Unreadable(Exception):
    """The model is too large, or holds something that `make_model` cannot write."""


def require(condition: object) -> None:
    if not condition:
        raise Unreadable


def real(value: float) -> str:
    """A float32 that Python reads as a float even if it is whole, since the script tells a field's type by that."""
    return repr(float(number(np.float32(value))))


def inputs_source(runs: Sequence[Tensors], withheld: Withheld) -> str:
    return _by_run([{name: tensor(array, withheld) for name, array in inputs.items()} for inputs in runs])


def expected_source(runs: Sequence[Sequence[Answer]], withheld: Withheld) -> str:
    def expected(answer: Answer) -> str:
        values, tolerance = (numbers(array, withheld) for array in (answer.values, answer.tolerance))
        return bracketed("dict(", [f'dtype="{answer.dtype}"', f"values={values}", f"tolerance={tolerance}"], ")")

    return _by_run([{answer.name: expected(answer) for answer in answers} for answers in runs])


def _by_run(runs: Sequence[Mapping[str, str]]) -> str:
    """A dictionary, or a list of them if the model is run more than once."""
    each = [bracketed("{", (f"{literal(name)}: {text}" for name, text in run.items()), "}") for run in runs]
    return bracketed("[", each, "]", tall=True) if each[1:] else each[0]
