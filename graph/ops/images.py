"""Shape rules of the ops on images, which have rank 4 and no empty axis.

`layout` is NHWC or NCHW, and convolution weights follow it: OHWI or OIHW. Depthwise weights are always
[1, H, W, channels * multiplier]. Pairs are (height, width), and `pads` is (top, left, bottom, right).
"""

from collections.abc import Sequence

from nnconform.graph.errors import Defect
from nnconform.graph.model import Attrs, Shape
from nnconform.graph.ops.shapes import bias_add, require

LAYOUTS = ("NHWC", "NCHW")
COORDINATES = ("asymmetric", "half_pixel", "align_corners")
TO_NCHW, TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)


def as_nhwc(shape: Shape, layout: str) -> Shape:
    require(len(shape) == 4 and 0 not in shape, f"{list(shape)} must have four axes, none empty")
    return shape if layout == "NHWC" else tuple(shape[axis] for axis in TO_NHWC)


def from_nhwc(shape: Shape, layout: str) -> Shape:
    return shape if layout == "NHWC" else tuple(shape[axis] for axis in TO_NCHW)


def _check_window(attrs: Attrs) -> None:
    for key in ("kernel", "strides", "dilations", "sizes"):
        require(key not in attrs or (len(attrs[key]) == 2 and min(attrs[key]) > 0), f"{key} must be two counts")
    require("pads" not in attrs or (len(attrs["pads"]) == 4 and min(attrs["pads"]) >= 0), "pads must be four amounts")


def _slid(image: Shape, kernel: Shape, channels: int, bias: Sequence[Shape], attrs: Attrs) -> Shape:
    _check_window(attrs)
    sizes = []
    for axis, (stride, dilation) in enumerate(zip(attrs["strides"], attrs.get("dilations", (1, 1)), strict=True)):
        reach, pads = (kernel[axis] - 1) * dilation + 1, attrs["pads"][axis::2]
        require(max(pads) < reach <= image[1 + axis] + sum(pads), "the window must fit, and always touch the image")
        sizes.append((image[1 + axis] + sum(pads) - reach) // stride + 1)
    return _biased((image[0], *sizes, channels), bias, attrs)


def _biased(result: Shape, bias: Sequence[Shape], attrs: Attrs) -> Shape:
    return from_nhwc(bias_add([result, *bias], attrs) if bias else result, attrs["layout"])


def _check_channels(image: int, weights: int) -> None:
    if image != weights:
        # If the image has a multiple of the weights' channels, TFLite takes the node for a grouped convolution.
        raise Defect("length" if image % weights else "malformed", f"{image} channels meet weights for {weights}")


def conv(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    image, weights = (as_nhwc(shape, attrs["layout"]) for shape in shapes[:2])
    require(attrs["groups"] > 0 and weights[0] % attrs["groups"] == 0, "groups must divide the output channels")
    require(image[3] % attrs["groups"] == 0, "groups must divide the input channels")
    result = _slid(image, weights[1:3], weights[0], shapes[2:], attrs)
    _check_channels(image[3], weights[3] * attrs["groups"])
    return result


def depthwise_conv(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    image, weights = as_nhwc(shapes[0], attrs["layout"]), as_nhwc(shapes[1], "NHWC")
    require(weights[0] == 1 and weights[3] % image[3] == 0, "weights must be [1, H, W, channels * multiplier]")
    return _slid(image, weights[1:3], weights[3], shapes[2:], attrs)


def conv_transpose(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    """Here `pads` is what is cropped from the full result."""
    image, weights = (as_nhwc(shape, attrs["layout"]) for shape in shapes[:2])
    _check_window(attrs)
    sizes = []
    for axis, stride in enumerate(attrs["strides"]):
        kernel, pads = weights[1 + axis], attrs["pads"][axis::2]
        sizes.append((image[1 + axis] - 1) * stride + kernel - sum(pads))
        require(max(pads) < kernel and sizes[-1] > 0, "pads must be smaller than the kernel, and leave something")
    result = _biased((image[0], *sizes, weights[0]), shapes[2:], attrs)
    _check_channels(image[3], weights[3])
    return result


def pool(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    """Padding takes no part in a maximum or an average."""
    image = as_nhwc(shapes[0], attrs["layout"])
    return _slid(image, attrs["kernel"], image[3], (), attrs)


def batch_normalization(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    """The operands are the image, scale, bias, mean and variance."""
    for parameter in shapes[1:]:
        bias_add([as_nhwc(shapes[0], attrs["layout"]), parameter], attrs)
    return shapes[0]


def resize(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    _check_window(attrs)
    batch, _, _, channels = as_nhwc(shapes[0], attrs["layout"])
    return from_nhwc((batch, *attrs["sizes"], channels), attrs["layout"])


def depth_to_space(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    """The channels are ordered (row, column, channel), which ONNX calls DCR."""
    (batch, height, width, channels), block = as_nhwc(shapes[0], attrs["layout"]), attrs["block"]
    require(block > 1, "a block has a side of 2 or more")
    if channels % block**2:
        raise Defect("length", f"{channels} channels do not fill blocks of {block} by {block}")
    return from_nhwc((batch, height * block, width * block, channels // block**2), attrs["layout"])


def space_to_depth(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    (batch, height, width, channels), block = as_nhwc(shapes[0], attrs["layout"]), attrs["block"]
    require(block > 1, "a block has a side of 2 or more")
    if height % block or width % block:
        raise Defect("length", f"{height} by {width} does not divide into blocks of {block}")
    return from_nhwc((batch, height // block, width // block, channels * block**2), attrs["layout"])
