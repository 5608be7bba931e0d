"""Shape rules of the ops on images. A layout is a word with one letter for each axis, so axes are found by name."""

from collections.abc import Mapping, Sequence

from nnconform.graph.model import Attrs, Shape

DEPTHWISE_LAYOUT = "CHWN"
"""In weights, N is the output channel and C is the input channel within a group. Here each group has one input."""


def by_letter(shape: Shape, layout: str) -> dict[str, int]:
    if len(shape) != len(layout) or 0 in shape:
        raise ValueError("an image or its weights must have four axes, none empty")
    return dict(zip(layout, shape, strict=True))


def conv(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    image, weights = (by_letter(shape, attrs["layout"]) for shape in shapes[:2])
    return _convolved(image, weights, attrs["groups"], shapes[2:], attrs)


def depthwise_conv(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    image = by_letter(shapes[0], attrs["layout"])
    return _convolved(image, by_letter(shapes[1], DEPTHWISE_LAYOUT), image["C"], shapes[2:], attrs)


def _convolved(
    image: Mapping[str, int], weights: Mapping[str, int], groups: int, biases: Sequence[Shape], attrs: Attrs
) -> Shape:
    if image["C"] != groups * weights["C"]:
        raise ValueError(f"the weights take {groups * weights['C']} channels, but the image has {image['C']}")
    if weights["N"] % groups:
        raise ValueError(f"{weights['N']} filters do not divide into {groups} groups")
    if any(bias != (weights["N"],) for bias in biases):
        raise ValueError("the bias needs one element for each filter")
    if min(*attrs["strides"], *attrs["dilations"]) < 1 or min(attrs["pads"]) < 0:
        raise ValueError("strides and dilations must be positive, and pads not negative")
    top, left, bottom, right = attrs["pads"]
    result = {"N": image["N"], "C": weights["N"]}
    slides = zip("HW", attrs["strides"], attrs["dilations"], (top + bottom, left + right), strict=True)
    for axis, stride, dilation, padding in slides:
        result[axis] = len(range(dilation * (weights[axis] - 1), image[axis] + padding, stride))
        if not result[axis]:
            raise ValueError("the window is larger than the padded image")
    return tuple(result[axis] for axis in attrs["layout"])


def batch_normalization(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    image, *parameters = shapes
    if set(parameters) != {(by_letter(image, attrs["layout"])["C"],)}:
        raise ValueError("scale, bias, mean and variance need one element for each channel")
    return image
