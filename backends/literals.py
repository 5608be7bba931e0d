"""Writing values and foreign text into a repro script. All text is quoted or escaped, so none of it can run."""

import ast
import base64
import json
import pprint
import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nnconform.graph import bulk
from nnconform.graph.model import Array
from nnconform.graph.prose import printable

WIDTH = 96
MOST_LISTED = 512
"""A tensor with more elements is packed in base64, as nobody would read it."""


@dataclass(frozen=True)
class Withheld:
    """The values that a script only refers to, because they are private or too many."""

    is_private: bool = False
    lines: list[str] = field(default_factory=list)
    """All the values of a private case, for a file of their own."""
    files: bulk.Files = field(default_factory=dict)


def number(value: Any) -> str:
    """The shortest text that gives the same element again when it is read as a double and then converted."""
    if value.dtype.kind != "f":
        return str(int(value))
    text = str(value) if not np.isfinite(value) or value.dtype.type(float(str(value))) == value else repr(float(value))
    return text if text == "-0.0" else text.removesuffix(".0")


def tensor(array: Array, withheld: Withheld) -> str:
    """An expression that gives the array."""
    dtype, shape = f'"{array.dtype.name}"', list(array.shape)
    if not array.size:
        return f"np.empty({shape}, {dtype})"
    if withheld.is_private:
        return _from_bytes(array, withheld)
    if nested := _nested(array):
        return f"np.array({nested}, {dtype})"
    if (cycle := bulk.cycle_in(array)) is not None and cycle.size <= MOST_LISTED:
        return f"np.resize({tensor(cycle, withheld)}, {shape})"
    if array.size > MOST_LISTED:
        return _from_bytes(array, withheld)
    lines = textwrap.wrap(", ".join(map(number, array.ravel())), WIDTH, break_on_hyphens=False)
    return f"np.array([{_indented(lines)}], {dtype})" + f".reshape({shape})" * (array.ndim > 1)


def numbers(array: Array, withheld: Withheld) -> str:
    """Like `tensor`, but a few values are plain lists. This serves where the script states the type beside them."""
    return (not withheld.is_private and _nested(array)) or tensor(array, withheld)


def _nested(array: Array) -> str:
    """The values as lists of lists, or nothing if they are too long for a line."""

    def listed(part: Any) -> str:
        return f"[{', '.join(map(listed, part))}]" if part.ndim else number(part)

    return text if 0 < array.size < WIDTH and len(text := listed(array[()])) < WIDTH * 2 // 3 else ""


def _from_bytes(array: Array, withheld: Withheld) -> str:
    data = packed(array.tobytes(), withheld)
    return f'np.frombuffer({data}, "{array.dtype.name}").reshape({list(array.shape)}).copy()'


def bracketed(start: str, items: Iterable[str], end: str, *, tall: bool = False) -> str:
    """Put the items on one line if they fit there, and else on a line each. With `tall`, only one may stay."""
    items = list(items)
    line = start + ", ".join(items) + end
    if len(line) <= WIDTH and "\n" not in line and not (tall and items[1:]):
        return line
    return start + _indented("".join(f"{item},\n" for item in items).splitlines()) + end


def packed(data: bytes, withheld: Withheld) -> str:
    if len(data) <= bulk.MOST_INLINE_BYTES:
        return _in_base64(data, withheld)
    if len(smaller := bulk.compressed(data)) <= bulk.MOST_INLINE_BYTES or withheld.is_private:
        return f"decompress({_in_base64(smaller, withheld)})"
    return f'decompress(beside("{bulk.filed(data, withheld.files)}"))'


def _in_base64(data: bytes, withheld: Withheld) -> str:
    text = base64.b64encode(data).decode()
    if withheld.is_private:
        return f"b64decode({_referred_to(text, withheld)})"
    lines = [f'"{text[start : start + WIDTH]}"' for start in range(0, len(text), WIDTH)]
    return f"b64decode({_indented(lines)})"


def cpp_numbers(array: Array, withheld: Withheld) -> str:
    """Write the numbers as one string. Unlike a list in braces, a long string compiles quickly and takes no stack."""
    words = [number(value) for value in array.ravel()]
    if withheld.is_private:
        return _referred_to(" ".join(words), withheld)
    if array.size > bulk.MOST_LISTED:
        text = f'"{" ".join(words)}"\n'.encode()
        withheld.files[path := bulk.path_for(text, "inc")] = text
        return _indented([f'#include "{path}"'])
    lines = textwrap.wrap(" ".join(words), WIDTH, break_on_hyphens=False)
    return _indented([f'"{line} "' for line in lines]) if lines[1:] else f'"{" ".join(words)}"'


def literal(text: str) -> str:
    quoted = ascii(str(text))
    return quoted if '"' in quoted else f'"{quoted[1:-1]}"'


def names_in(source: str) -> set[str]:
    """The variables that some Python uses. A word in a string or a comment is not among them."""
    return {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}


def json_as_python(text: str, withheld: Withheld) -> str:
    if withheld.is_private or len(text) > bulk.MOST_INLINE_BYTES:
        return f"json.loads({packed(text.encode(), withheld)})"
    return pprint.pformat(json.loads(text), width=WIDTH, compact=True, sort_dicts=False)


def comment(text: str) -> str:
    """Make text safe for a comment in Python or C++. In C++, a backslash at the end would swallow the next line."""
    return re.sub(r"(\\|\?\?/) *$", r"\1.", printable(text))


def code_block(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return "\n".join([fence + language, *map(printable, text.strip("\n").split("\n")), fence])


def _referred_to(line: str, withheld: Withheld) -> str:
    withheld.lines.append(line)
    return f"PRIVATE[{len(withheld.lines) - 1}]"


def _indented(lines: list[str]) -> str:
    return "".join(f"\n    {line}" for line in lines) + "\n"
