"""A model file as it is written, in terms that both formats share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from nnconform.graph.errors import InputError
from nnconform.graph.limits import MAX_MODEL_BYTES
from nnconform.graph.model import Attrs, Quant, Shape


@dataclass(frozen=True)
class Step:
    """One node of the file. An operand that is left out has the empty name."""

    op: str
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attrs: Attrs = field(default_factory=dict)


@dataclass(frozen=True)
class Slot:
    """One input of the model."""

    names: tuple[str, ...]
    """Its own name, and then any other that the file gives it."""
    tensor: str
    dtype: np.dtype[Any]
    sizes: tuple[int | str, ...] | None
    """A dynamic size is given by its name. This is None if the file does not even fix the rank."""
    defaults: Shape | None = None


@dataclass(frozen=True)
class Source:
    steps: Sequence[Step]
    """Each step comes after those that it reads."""
    inputs: Sequence[Slot]
    outputs: Mapping[str, str]
    """The name of each tensor that the model gives."""
    weights: Mapping[str, Shape]
    """The tensors whose values are in the file."""
    quants: Mapping[str, Quant | None] = field(default_factory=dict)
    """A tensor maps to None if our types cannot hold its quantization."""
    opset: int = 0

    @property
    def is_random(self) -> bool:
        return any(step.op.lower().startswith(("random", "multinomial", "bernoulli")) for step in self.steps)


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise InputError(f"is past the limit of {MAX_MODEL_BYTES >> 20} MiB")
        if not path.is_file():
            raise InputError("is not a regular file")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
