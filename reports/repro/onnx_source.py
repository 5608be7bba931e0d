"""Reading an ONNX file back as calls of the functions in `make_onnx.py.jinja`. The numbers are those of onnx.proto.

The library is not used for this, because its import would add a second to every command that has a finding.
"""

import keyword
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from nnconform.backends.literals import Withheld, bracketed, literal, tensor
from nnconform.backends.workers.onnx_graphs import fields_of
from nnconform.graph.formats.onnx.encoding import CODES
from nnconform.graph.model import Array
from nnconform.reports.repro.source import MOST_NODES, Source, real, require

Message = Mapping[int, list[Any]]

_DTYPES = {code: dtype.name for dtype, code in CODES.items()}
_VALUES: Mapping[int, Callable[[Any], str]] = {
    1: lambda data: real(np.frombuffer(data, "<f4")[0]),
    2: str,
    3: lambda data: literal(data.decode()),
}
"""How a value is written, by the type of its attribute. The field that holds it is one more than the type."""
_LISTS, _INTS = 5, 7
"""The type of a list is five more than that of its values."""


def onnx_source(file: bytes, withheld: Withheld) -> Source:
    """Raises `Unreadable`."""
    model = fields_of(file)
    graph = fields_of(model[7][0])
    require(len(graph[1]) <= MOST_NODES)
    nodes = [_node(fields_of(node)) for node in graph[1]]
    arrays = {_text(stored[8]): _array(stored) for stored in map(fields_of, graph[5])}
    constants = [f"{name}: {tensor(array, withheld)}" for name, array in arrays.items()]
    opsets = [f"{_text(entry[1])}: {entry[2][0]}" for entry in map(fields_of, model[8])]
    arguments = [
        bracketed("inputs={", map(_declaration, map(fields_of, graph[11])), "}"),
        *[bracketed("constants={", constants, "}")] * bool(constants),
        bracketed("nodes=[", nodes, "]", tall=True),
        bracketed("outputs={", map(_declaration, map(fields_of, graph[12])), "}"),
        bracketed("opsets={", opsets, f"}}, ir_version={model[1][0]}"),
    ]
    return Source(bracketed("make_model(", arguments, ")", tall=True))


def _text(field: list[bytes]) -> str:
    return literal(b"".join(field).decode())


def _node(node: Message) -> str:
    ends = (bracketed("[", (literal(name.decode()) for name in names), "]") for names in (node[1], node[2]))
    domain = [f"domain={_text(node[7])}"] * any(node[7])
    return bracketed("make_node(", [_text(node[4]), *ends, *domain, *map(_attribute, map(fields_of, node[5]))], ")")


def _attribute(attribute: Message) -> str:
    name, kind = b"".join(attribute[1]).decode(), sum(attribute[20])
    # The name may come from a user's model, and it is written as code.
    require(re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name) and not keyword.iskeyword(name) and name != "domain")
    is_list = kind > _LISTS
    require((single := kind - _LISTS * is_list) in _VALUES)
    values = [_VALUES[single](value) for value in attribute[kind + 1]]
    require(values or kind == _INTS)  # The script takes an empty list for one of integers.
    return bracketed(f"{name}=[", values, "]") if is_list else f"{name}={values[0]}"


def _array(stored: Message) -> Array:
    require(stored[2][0] in _DTYPES and stored[9])
    return np.frombuffer(bytes(stored[9][0]), _DTYPES[stored[2][0]]).reshape(stored[1])


def _declaration(entry: Message) -> str:
    type_ = fields_of(fields_of(entry[2][0])[1][0])
    axes = map(fields_of, fields_of(type_[2][0])[1])
    sizes = [str(axis[1][0]) if axis[1] else _text(axis[2]) if axis[2] else "None" for axis in axes]
    return f'{_text(entry[1])}: ("{_DTYPES[type_[1][0]]}", [{", ".join(sizes)}])'
