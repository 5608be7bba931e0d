"""Recipes of the ops on images."""

from typing import Any

from nnconform.generators.computing import EPSILONS
from nnconform.generators.draft import Draft
from nnconform.graph.model import Shape
from nnconform.graph.ops.images import COORDINATES, as_nhwc, from_nhwc

_MOST_WEIGHTS = 2048


def _nhwc(draft: Draft, main: str) -> Shape:
    return as_nhwc(draft.types[main].shape, draft.layout)


def _strides(draft: Draft, most: int = 3) -> Shape:
    if "strides" not in draft.traits:
        return (1, 1)
    first = draft.choose.between(1, most)
    return (first, draft.choose.between(1, most) if draft.choose.chance(0.4) else first)


def _window(draft: Draft, image: Shape, may_dilate: bool) -> tuple[Shape, dict[str, Any]]:
    """A kernel that fits the padded image, and the attributes that go with it."""
    strides, square = _strides(draft), draft.choose.pick((1, 2, 3, 3, 3, 5))
    same_size = draft.choose.chance(0.5)  # This is TensorFlow's SAME padding, which runtimes treat specially.
    kernel, dilations, pads = [], [], []
    for size, stride in zip(image[1:3], strides, strict=True):
        side = draft.choose.between(1, 4) if draft.choose.chance(0.25) else square
        dilation = draft.choose.between(2, 3) if may_dilate and draft.wants("dilation", 0.7) else 1
        padded = "padding" in draft.traits
        if not padded:
            side = min(side, (size - 1) // dilation + 1)
        reach = (side - 1) * dilation + 1
        if same_size and padded:
            total = max((-(-size // stride) - 1) * stride + reach - size, 0)
            before, after = total // 2, total - total // 2
        else:
            before, after = (draft.choose.below(min(reach, 3)) * padded for _ in range(2))
            after = max(after, reach - size - before)
        kernel.append(side)
        dilations.append(dilation)
        pads.append((before, after))
    attrs = {"strides": strides, "pads": (pads[0][0], pads[1][0], pads[0][1], pads[1][1]), "layout": draft.layout}
    return tuple(kernel), attrs | ({"dilations": tuple(dilations)} if may_dilate else {})


def _out_channels(draft: Draft, image: Shape, weights_each: int) -> int:
    pixels = image[0] * image[1] * image[2]
    return max(draft.size(max(min(draft.room // pixels, _MOST_WEIGHTS // weights_each), 1)), 1)


def conv(draft: Draft, op: str, main: str) -> str:
    image = _nhwc(draft, main)
    kernel, attrs = _window(draft, image, may_dilate=True)
    divisors = [count for count in range(1, 9) if image[3] % count == 0]
    groups = draft.choose.pick(divisors[-2:]) if "groups" in draft.traits else 1
    channels = -(-_out_channels(draft, image, kernel[0] * kernel[1] * image[3]) // groups) * groups
    shape = from_nhwc((channels, *kernel, image[3] // groups), draft.layout)
    return draft.add(op, main, *draft.weights_and_bias(op, main, shape), **attrs, groups=groups)


def depthwise_conv(draft: Draft, op: str, main: str) -> str:
    image = _nhwc(draft, main)
    kernel, attrs = _window(draft, image, may_dilate=True)
    multiplier = draft.choose.pick((1, 1, 2, 3)) if draft.types[main].size <= draft.room // 2 else 1
    return draft.add(op, main, *draft.weights_and_bias(op, main, (1, *kernel, image[3] * multiplier)), **attrs)


def conv_transpose(draft: Draft, op: str, main: str) -> str:
    image, roomy = _nhwc(draft, main), draft.types[main].size <= draft.room // 4
    strides = _strides(draft, 2 if roomy else 1)
    kernel = tuple(draft.choose.between(1, 4 if roomy else 1) for _ in range(2))
    before = [draft.choose.below(side) * ("padding" in draft.traits) for side in kernel]
    full = [(size - 1) * stride + side for size, stride, side in zip(image[1:3], strides, kernel, strict=True)]
    after = [
        draft.choose.below(min(side, size - cropped)) * ("padding" in draft.traits)
        for side, size, cropped in zip(kernel, full, before, strict=True)
    ]
    channels = _out_channels(draft, (image[0], *full), kernel[0] * kernel[1] * image[3])
    operands = draft.weights_and_bias(op, main, from_nhwc((channels, *kernel, image[3]), draft.layout))
    return draft.add(op, main, *operands, strides=strides, pads=(*before, *after), layout=draft.layout)


def pool(draft: Draft, op: str, main: str) -> str:
    kernel, attrs = _window(draft, _nhwc(draft, main), may_dilate=False)
    return draft.add(op, main, kernel=kernel, **attrs)


def batch_normalization(draft: Draft, op: str, main: str) -> str:
    dtype, shape = draft.types[main].dtype, _nhwc(draft, main)[3:]
    scale, bias, mean = (draft.parameter(dtype, shape) for _ in range(3))
    variance = draft.parameter(dtype, shape, "positive")
    return draft.add(op, main, scale, bias, mean, variance, epsilon=draft.choose.pick(EPSILONS), layout=draft.layout)


def resize(draft: Draft, op: str, main: str) -> str:
    image, roomy = _nhwc(draft, main), draft.types[main].size <= draft.room // 2
    if draft.wants("no-op nodes"):
        sizes = image[1:3]
    else:
        doubled = roomy and draft.choose.chance(0.3)
        sizes = tuple(
            2 * size if doubled else draft.choose.between(1, size * (1 + roomy) + roomy) for size in image[1:3]
        )
    mode, coordinates = draft.choose.pick(("nearest", "linear")), draft.choose.pick(COORDINATES)
    return draft.add(op, main, sizes=sizes, mode=mode, coordinates=coordinates, layout=draft.layout)


def blocks(op: str, image: Shape) -> list[int]:
    """The block sizes that suit an NHWC shape."""
    if op == "DepthToSpace":
        return [block for block in (2, 3) if image[3] % block**2 == 0]
    return [block for block in (2, 3) if image[1] % block == image[2] % block == 0]


def reblock(draft: Draft, op: str, main: str) -> str:
    return draft.add(op, main, block=draft.choose.pick(blocks(op, _nhwc(draft, main))), layout=draft.layout)
