"""Reading the graph of an ONNX model, and saying how an optimizer changed it. The interpreter need not have `onnx`.

The numbers in this file are the field numbers of onnx.proto.
"""

from __future__ import annotations

import struct
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np

_FIXED_LENGTHS = {1: 8, 5: 4}
_FIRST_LIST_TYPE = 6
_DTYPES = {
    1: "float32", 2: "uint8", 3: "int8", 5: "int16", 6: "int32", 7: "int64", 9: "bool", 10: "float16", 11: "float64",
}  # fmt: skip
_MOST_SHOWN = 8
NODES, CONSTANTS, INTERFACE, ANNOTATIONS = (1,), (5,), (11, 12), (13,)


class Node(NamedTuple):
    op: str
    inputs: list[str]
    outputs: list[str]
    attrs: list[str]


def _varint(message: bytes, position: int) -> tuple[int, int]:
    """The integer at this position, and the position after it."""
    value = shift = 0
    while (byte := message[position]) & 0x80:
        value, shift, position = value | (byte & 0x7F) << shift, shift + 7, position + 1
    return value | byte << shift, position + 1


def fields_of(message: bytes) -> defaultdict[int, list[Any]]:
    """The integers or bytes in each field of a protocol buffer."""
    fields: defaultdict[int, list[Any]] = defaultdict(list)
    position = 0
    while position < len(message):
        tag, position = _varint(message, position)
        kind = tag & 7
        value, position = _varint(message, position) if kind in (0, 2) else (_FIXED_LENGTHS[kind], position)
        fields[tag >> 3].append(message[position : position + value] if kind else (value + 2**63) % 2**64 - 2**63)
        position += value if kind else 0
    return fields


def _texts(values: list[bytes]) -> list[str]:
    return [text.decode(errors="replace") for text in values]


def _attribute(message: bytes) -> str:
    field = fields_of(message)
    reals = [f"{struct.unpack('<f', data)[0]:g}" for data in field[2] + field[7]]
    name, listed = _texts(field[1])[0], ",".join([*reals, *map(str, field[3] + field[8]), *_texts(field[4] + field[9])])
    return f"{name}=[{listed}]" if sum(field[20]) >= _FIRST_LIST_TYPE else f"{name}={listed}"


def contents(model: bytes, parts: tuple[int, ...]) -> list[list[bytes]]:
    """These parts of the graph, in a form that is equal if they are. The order of the constants does not matter."""
    graph = fields_of(b"".join(fields_of(model)[7]))
    return [sorted(graph[part]) if part in CONSTANTS else graph[part] for part in parts]


def declarations(model: bytes) -> list[list[tuple[str, str, int]]]:
    """The name, type and rank of each input, and of each output."""

    def declared(entry: bytes) -> tuple[str, str, int]:
        field = fields_of(entry)
        tensor = fields_of(fields_of(field[2][0])[1][0])
        return _texts(field[1])[0], _DTYPES.get(tensor[1][0], ""), len(fields_of(b"".join(tensor[2]))[1])

    return [[declared(entry) for entry in part] for part in contents(model, INTERFACE)]


def is_same_graph(original: bytes, optimized: bytes) -> bool:
    """Whether the models differ in nothing but what they say about the shapes of intermediate tensors."""
    try:
        old, new = ((contents(m, NODES + CONSTANTS + INTERFACE), fields_of(m)[8]) for m in (original, optimized))
    except (IndexError, KeyError, TypeError):  # It is no model, which the checker will say better.
        return False
    return old == new


def _nodes(model: bytes) -> list[Node]:
    return [
        Node("".join(_texts(node[4])), _texts(node[1]), _texts(node[2]), sorted(map(_attribute, node[5])))
        for node in map(fields_of, contents(model, NODES)[0])
    ]


def _constant(tensor: defaultdict[int, list[Any]]) -> str:
    """A few values are shown, because they often tell what a rewrite got wrong. More are shown only by their shape."""
    dtype, data = _DTYPES.get(sum(tensor[2]), ""), b"".join(tensor[9])
    shape = [size for size in tensor[1] if isinstance(size, int)]
    if not dtype or not 0 < len(data) <= _MOST_SHOWN * np.dtype(dtype).itemsize:
        return f"constant{shape}".replace(" ", "")
    values = ",".join(f"{value:g}" for value in np.frombuffer(data, dtype))
    return "[" * len(shape) + values + "]" * len(shape)


def listing(model: bytes) -> list[str]:
    """A line for each node."""
    constants = {"".join(_texts(one[8])): _constant(one) for one in map(fields_of, contents(model, CONSTANTS)[0])}
    return [
        f"{', '.join(outputs)} = {op}({', '.join([constants.get(name, name) for name in inputs] + attrs)})"
        for op, inputs, outputs, attrs in _nodes(model)
    ]


def rewrites_between(original: bytes, optimized: bytes) -> set[str]:
    """Name each kind of rewrite by the ops that it took away, put in, or gave other attributes."""
    before, after = _nodes(original), _nodes(optimized)
    counts_before, counts_after = (Counter(node.op for node in nodes) for nodes in (before, after))
    removed, added = set(counts_before - counts_after), set(counts_after - counts_before)
    names, explained = set(), set()
    wirings = [node[:3] for node in before]
    for new in (node for node in after if node.op in added and node[:3] not in wirings):
        # A fused node stands for those that lay between its outputs and its inputs.
        needed, replaced = set(new.outputs), []
        for old in reversed(before):
            if old.op in removed and needed.intersection(old.outputs):
                replaced.append(old.op)
                needed |= set(old.inputs) - set(new.inputs)
        explained.update(replaced)
        names.add(f"{'+'.join(dict.fromkeys(reversed(replaced)))} -> {new.op}" if replaced else f"added {new.op}")
    attrs = {(node.op, *node.outputs): node.attrs for node in before}  # To spell out a default is no change.
    changed = {f"changed {new.op}" for new in after if set(attrs.get((new.op, *new.outputs), ())) - set(new.attrs)}
    return names | changed | {f"removed {op}" for op in removed - explained}
