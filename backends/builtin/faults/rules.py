"""Wrong shape rules and checks."""

from collections.abc import Sequence

from nnconform.backends.builtin import inference
from nnconform.graph.model import Attrs, Shape, TensorType


def accept_anything(*arguments: object) -> None:
    """This replaces a check, as if the check had never been written."""


def trust_declared(declared: TensorType, inferred: TensorType) -> TensorType:
    return declared


def broadcast_by_maximum(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    return tuple(map(max, inference.aligned_sizes(shapes)))


def reduce_without_negative_axes(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    for axis in attrs["axes"]:
        if axis not in range(len(shapes[0])):
            raise ValueError(f"a tensor of rank {len(shapes[0])} has no axis {axis}")
    return inference.reduce(shapes, attrs)
