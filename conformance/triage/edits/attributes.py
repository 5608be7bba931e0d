"""Simplifying a node's attributes, and keeping them in step with its operands."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

from nnconform.graph.model import Attrs, Node, Shape, TensorType
from nnconform.graph.ops.images import as_nhwc
from nnconform.graph.ops.table import OPS

_ONE_PER_AXIS = ("starts", "ends", "steps", "repeats", "before", "after")


def weight(node: Node) -> float:
    """How much there is to read in a node's attributes."""

    def of(key: str, value: Any) -> float:
        if isinstance(value, tuple):
            return sum(1 + of(key, entry) for entry in value)
        if isinstance(choices := OPS[node.op].attrs[key], tuple):
            return choices.index(value)
        return float(abs(value - (key in ("alpha", "beta"))) + 8 * (value < 0))

    return sum(of(key, value) for key, value in node.attrs.items())


def plainer(node: Node, operand: TensorType) -> Iterator[Attrs]:
    for key, value in node.attrs.items():
        if key == "epsilon":  # It guards a division, so 0 is not plainer.
            continue
        others = [*_by_meaning(key, value, operand), *_by_kind(OPS[node.op].attrs[key], value)]
        yield from ({**node.attrs, key: other} for other in dict.fromkeys(others) if other != value)
    if "steps" in node.attrs:
        yield {"starts": (0,) * operand.rank, "ends": operand.shape, "steps": (1,) * operand.rank}
    if "transA" in node.attrs:
        yield {**node.attrs, "transA": False, "transB": False}


def _by_meaning(key: str, value: Any, operand: TensorType) -> list[Any]:
    rank = operand.rank
    if key == "axes":
        axes = tuple(axis + rank if -rank <= axis < 0 else axis for axis in value)
        return [axes, tuple(sorted(axes)), (0,), (rank,), (rank - 1,), *combinations(value, max(1, len(axes) - 1))]
    if key == "starts":
        return [tuple(start % max(size, 1) for start, size in zip(value, operand.shape, strict=False))]
    if key == "shape":
        return [(operand.size,), (1, operand.size), value[1:], operand.shape]
    if key == "perm":
        return [tuple(range(rank)), tuple(range(rank))[::-1]]
    return [value + rank, rank, rank - 1] if key == "axis" else []


def _by_kind(kind: type | tuple[str, ...], value: Any) -> list[Any]:
    if isinstance(kind, tuple):
        return list(kind[: kind.index(value)])
    if kind is not tuple:
        return [kind(0), kind(1)]
    one_changed = [
        (*value[:at], new, *value[at + 1 :])
        for at, old in enumerate(value)
        for new in (0, 1, old - 1)
        if 0 <= new < abs(old)
    ]
    return [(0,) * len(value), (1,) * len(value), *one_changed]


def without_axis(position: int, node: Node, rank: int) -> Attrs:
    """The attributes once the operand, of this rank, has lost the axis at `position` from the right."""
    if rank + position < 0:
        return node.attrs
    gone = (node.type.rank if node.op == "Unsqueeze" else rank) + position

    def renumbered(axis: int) -> int:
        return axis - (axis > gone) if axis >= 0 else axis + (axis < position)

    def changed(key: str, value: Any) -> Any:
        if key in ("axes", "perm"):
            return tuple(renumbered(axis) for axis in value if axis not in (gone, position))
        if key in _ONE_PER_AXIS:
            return value[:gone] + value[gone + 1 :]
        return renumbered(value) if key == "axis" else value

    return {key: changed(key, value) for key, value in node.attrs.items()}


def _reshape(attrs: Attrs, shapes: Sequence[Shape]) -> Attrs:
    """The largest axis takes up the difference."""
    size, shape = math.prod(shapes[0]), list(attrs["shape"]) or [1]
    largest = shape.index(max(shape))
    shape[largest] = 1
    if not math.prod(shape) or size % math.prod(shape):
        shape = [1] * len(shape)
    shape[largest] = size // math.prod(shape)
    return {"shape": tuple(shape)}


def _split(attrs: Attrs, shapes: Sequence[Shape]) -> Attrs:
    if not -len(shapes[0]) <= attrs["axis"] < len(shapes[0]):
        return {}
    size = shapes[0][attrs["axis"]]
    pieces = max(min(size, len(attrs["sizes"])), 1)
    return {"sizes": (size - pieces + 1, *[1] * (pieces - 1)), "take": min(attrs["take"], pieces - 1)}


def _slice(attrs: Attrs, shapes: Sequence[Shape]) -> Attrs:
    starts = zip(attrs["starts"], shapes[0], strict=False)
    return {"starts": tuple(max(-size, min(start, size - 1)) if size else 0 for start, size in starts)}


def _window(attrs: Attrs, shapes: Sequence[Shape]) -> Attrs:
    """Less padding, for a kernel that has shrunk."""
    if any(len(shape) != 4 or 0 in shape for shape in shapes[:2]):
        return {}
    depthwise = "dilations" in attrs and "groups" not in attrs
    kernel = as_nhwc(shapes[1], "NHWC" if depthwise else attrs["layout"])[1:3]
    return {"pads": tuple(min(pad, size - 1) for pad, size in zip(attrs["pads"], kernel * 2, strict=True))}


_REFITS: Mapping[str, Callable[[Attrs, Sequence[Shape]], Attrs]] = {
    "Reshape": _reshape,
    "Split": _split,
    "Slice": _slice,
    **dict.fromkeys(("Conv", "DepthwiseConv", "ConvTranspose"), _window),
}


def refitted(node: Node, shapes: Sequence[Shape]) -> Attrs:
    """Attributes that are likelier to fit operands whose sizes have changed."""
    return {**node.attrs, **_REFITS[node.op](node.attrs, shapes)} if node.op in _REFITS else node.attrs
