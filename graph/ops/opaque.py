"""The opaque node, which carries an operator of a user's model as it stands.

Its op is the operator's name after that of its format, as in `onnx.Hardmax` or `tflite.REVERSE_V2`. The op table
makes up a row for such a name when it is asked, but never lists one.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile

from nnconform.graph.errors import Defect
from nnconform.graph.model import DTYPES, OPSETS, Attrs, Node, TensorType
from nnconform.graph.ops.row import Attr, Op

NAME = re.compile(r"(onnx|tflite)\.[\w.]{1,60}", re.ASCII)
_NEVER = 1 << 30

Signature = tuple[tuple[TensorType, ...], tuple[TensorType, ...]]
"""The types of the operands, and then those of the results."""


@dataclass(frozen=True)
class Carried:
    """This is the one attribute of an opaque node."""

    op: str
    file: bytes
    """A model that holds only the operator. Its inputs are the node's operands, and its outputs are the results."""
    counts: tuple[int, int]
    """How many operands and results it has."""
    reads: tuple[int, ...]
    """The operator's own inputs, as positions among the operands. The list ends at the first input that is not one."""
    settings: tuple[tuple[str, str], ...] = ()
    """The operator's attributes as text. That of one which may hold the user's weights is empty."""
    is_scaled: bool = False
    """Its narrow integers may stand for real values, and so may be rounded another way."""
    opsets: range = OPSETS
    """The ONNX opsets in which the operator means the same."""
    signatures: tuple[Signature, ...] = ()
    """We have no shape rule for it, so the types are those that a reference gave. There is one for each run's sizes."""

    @property
    def form(self) -> str:
        return self.op.partition(".")[0]

    @property
    def is_private(self) -> bool:
        return not all(text for _, text in self.settings)

    def results_for(self, operands: Sequence[TensorType]) -> list[TensorType]:
        for given, results in self.signatures:
            if given == tuple(operands):
                return list(results)
        raise Defect("malformed", "has no recorded types for these operands")


def op_named(form: str, operator: str) -> str:
    return f"{form}.{re.sub(r'[^A-Za-z0-9_.]', '_', operator)[:60] or '_'}"


def positions_in(operands: Sequence[str], inputs: Iterable[str]) -> tuple[int, ...]:
    return tuple(map(operands.index, takewhile(operands.__contains__, inputs)))


def carried_in(attrs: Attrs) -> Carried | None:
    return attrs.get("carried")


def all_carried(nodes: Iterable[Node]) -> list[Carried]:
    return [carried for node in nodes if (carried := carried_in(node.attrs))]


def form_needed(nodes: Iterable[Node]) -> str:
    """The only format in which the nodes can be written. It is empty if none of them is opaque."""
    return next((carried.form for carried in all_carried(nodes)), "")


def private_results(nodes: Iterable[Node]) -> frozenset[str]:
    """The results of the nodes whose attributes hold the user's own values."""
    return frozenset(name for n in nodes if (c := carried_in(n.attrs)) and c.is_private for name in n.outputs)


class Table(dict[str, Op]):
    def __missing__(self, name: str) -> Op:
        if not NAME.fullmatch(name):
            raise KeyError(name)
        return _row(name)


@lru_cache(maxsize=1024)
def _row(name: str) -> Op:
    """No count of operands is listed as usual, so the reducer never drops one or blames their number."""
    return Op(
        name, DTYPES, {"carried": Attr(Carried)}, family="opaque", arity=(_NEVER,), may_trap=lambda operand: True,
        result_count=lambda attrs: attrs["carried"].counts[1],
    )  # fmt: skip
