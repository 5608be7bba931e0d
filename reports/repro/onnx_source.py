"""Reading an ONNX file back as calls of the functions in `make_onnx.py.jinja`. The numbers are those of onnx.proto.

The library is not used for this, because its import would add a second to every command that has a finding.
"""

import keyword
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from nnconform.backends.literals import Withheld, bracketed, literal, tensor
from nnconform.backends.workers.onnx_graphs import _fields as fields
from nnconform.graph.formats.onnx.encoding import CODES
from nnconform.graph.model import Array
from nnconform.reports.repro.source import MOST_NODES, Source, real, require

_DTYPES = {code: dtype.name for dtype, code in CODES.items()}
_VALUES: Mapping[int, Callable[[Any], str]] = {
    2: lambda data: real(np.frombuffer(data, "<f4")[0]),
    3: str,
    4: lambda data: literal(data.decode()),
}
"""How the value is written, by the field of an attribute that holds it. A list of such values lies five fields on."""


def onnx_source(model: bytes, withheld: Withheld) -> Source:
    """Raises `Unreadable`."""
    graph = next(fields(model, 7))
    nodes = [_node(node) for node in fields(graph, 1)]
    require(len(nodes) <= MOST_NODES)
    arrays = {_text(entry, 8): _array(entry) for entry in fields(graph, 5)}
    constants = [f"{name}: {tensor(array, withheld)}" for name, array in arrays.items()]
    opsets = [f"{_text(entry, 1)}: {next(fields(entry, 2))}" for entry in fields(model, 8)]
    arguments = [
        bracketed("inputs={", map(_declaration, fields(graph, 11)), "}"),
        *[bracketed("constants={", constants, "}")] * bool(constants),
        bracketed("nodes=[", nodes, "]", tall=True),
        bracketed("outputs={", map(_declaration, fields(graph, 12)), "}"),
        bracketed("opsets={", opsets, f"}}, ir_version={next(fields(model, 1))}"),
    ]
    return Source(bracketed("make_model(", arguments, ")", tall=True))


def _text(message: bytes, field: int) -> str:
    return literal(next(fields(message, field), b"").decode())


def _node(node: bytes) -> str:
    ends = (bracketed("[", (literal(name.decode()) for name in fields(node, field)), "]") for field in (1, 2))
    domain = [f"domain={_text(node, 7)}"] * any(fields(node, 7))
    return bracketed("make_node(", [_text(node, 4), *ends, *domain, *map(_attribute, fields(node, 5))], ")")


def _attribute(attribute: bytes) -> str:
    name, kind = next(fields(attribute, 1), b"").decode(), next(fields(attribute, 20), 0)
    # The name may come from a user's model, and it is written as code.
    require(re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name) and not keyword.iskeyword(name) and name != "domain")
    field, is_list = kind + 1, kind > 5
    require(field - 5 * is_list in _VALUES)
    values = [_VALUES[field - 5 * is_list](value) for value in fields(attribute, field)]
    require(values or kind == 7)  # The script takes an empty list for one of integers.
    return bracketed(f"{name}=[", values, "]") if is_list else f"{name}={values[0]}"


def _array(stored: bytes) -> Array:
    code, data = next(fields(stored, 2)), list(fields(stored, 9))
    require(code in _DTYPES and data)
    return np.frombuffer(data[0], _DTYPES[code]).reshape(list(fields(stored, 1)))


def _declaration(entry: bytes) -> str:
    type_ = next(fields(next(fields(entry, 2)), 1))
    axes = fields(next(fields(type_, 2)), 1)
    sizes = [_text(axis, 2) if any(fields(axis, 2)) else str(next(fields(axis, 1), None)) for axis in axes]
    return f'{_text(entry, 1)}: ("{_DTYPES[next(fields(type_, 1))]}", [{", ".join(sizes)}])'
