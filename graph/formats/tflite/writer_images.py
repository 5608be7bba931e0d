"""Writing the ops on images in TFLite. TFLite has only NHWC, and pads a window only as SAME or VALID."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from nnconform.graph.formats.tflite.emitter import Row, Writer, shaped
from nnconform.graph.formats.tflite.encoding import Tensor, type_code
from nnconform.graph.formats.tflite.limits import Inexpressible
from nnconform.graph.model import STORAGE, Quant, Shape, TensorType
from nnconform.graph.ops.images import TO_NCHW, TO_NHWC

_SAME, _VALID = 0, 1


def _in_nhwc(row: Row, has_weights: bool = False) -> Row:
    def transposed(out: Writer, x: Tensor, *others: Tensor, layout: str, **attrs: Any) -> Tensor:
        if out.result.rank != 4:
            raise Inexpressible("an image has four axes")
        if has_weights and others[0].open_axes:  # The count of channels goes into a bias or a shape that is constant.
            raise Inexpressible("only the batch may be dynamic in the TFLite form, and weights have none")
        if layout == "NHWC":
            return row(out, x, *others, **attrs)
        if has_weights:
            weights, *bias = others
            if weights.value is None:
                others = (out.transposed(weights, TO_NHWC), *bias)
            else:
                others = (out.constant(weights.value.transpose(TO_NHWC), weights.type), *bias)
        out.result = shaped(out.result, [out.result.shape[axis] for axis in TO_NHWC])
        return out.transposed(row(out, out.transposed(x, TO_NHWC), *others, **attrs), TO_NCHW)

    return transposed


def _pads_of_same(image: Shape, reach: Shape, strides: Shape) -> Shape:
    totals = [max(r - (size - 1) % s - 1, 0) for size, r, s in zip(image[1:3], reach, strides, strict=True)]
    return (*(total // 2 for total in totals), *(total - total // 2 for total in totals))


def _padded(
    out: Writer, x: Tensor, reach: Shape, strides: Shape, pads: Shape, value: Tensor | None = None
) -> tuple[Tensor, dict[str, Any]]:
    """The image to slide a window over, and the window's options."""
    options = {"padding": _VALID, "strideH": strides[0], "strideW": strides[1]}
    if not any(pads):
        return x, options
    if pads == _pads_of_same(x.type.shape, reach, strides):
        return x, {**options, "padding": _SAME}
    amounts = [(0, 0), pads[::2], pads[1::2], (0, 0)]
    gives = shaped(x.type, [size + sum(pair) for size, pair in zip(x.type.shape, amounts, strict=True)])
    code, filler = ("PADV2", [value]) if value else ("PAD", [])
    return out.emit(code, x, out.indices(amounts), *filler, gives=gives), options


def _zero_bias(out: Writer, x: Tensor, weights: Tensor, channels: int) -> Tensor:
    if not (x.type.quant and weights.type.quant):
        return out.number(np.zeros(channels))
    scales = np.float32(x.type.quant.scales[0]) * np.array(weights.type.quant.scales, np.float32)
    return out.constant(np.zeros(channels), TensorType("int32", (), Quant(tuple(scales.tolist()))))


def _convolution(
    code: str, out: Writer, x: Tensor, weights: Tensor, bias: Tensor | None = None, *,
    strides: Shape, pads: Shape, dilations: Shape, groups: int = 1,
) -> Tensor:  # fmt: skip
    given, expected = x.type.shape[3], weights.type.shape[3]
    if code == "CONV_2D" and given % expected == 0 and given // expected != groups:
        raise Inexpressible("TFLite works the groups out from the channels, so this Conv is valid there")
    reach = tuple((size - 1) * step + 1 for size, step in zip(weights.type.shape[1:3], dilations, strict=True))
    x, options = _padded(out, x, reach, strides, pads)
    channels = weights.type.shape[0 if code == "CONV_2D" else 3]
    if code == "DEPTHWISE_CONV_2D":
        options["depthMultiplier"] = channels // x.type.shape[3]
    options |= {"dilationHFactor": dilations[0], "dilationWFactor": dilations[1]}
    return out.emit(code, x, weights, bias or _zero_bias(out, x, weights, channels), **options)


def _conv_transpose(out: Writer, x: Tensor, weights: Tensor, *bias: Tensor, strides: Shape, pads: Shape) -> Tensor:
    kernel = weights.type.shape[1:3]
    full = [(size - 1) * s + k for size, s, k in zip(x.type.shape[1:3], strides, kernel, strict=True)]
    same = [size * s for size, s in zip(x.type.shape[1:3], strides, strict=True)]
    is_same = any(pads) and pads == _pads_of_same((1, *same), kernel, strides) and min(np.subtract(full, same)) >= 0
    shape = (x.type.shape[0], *(same if is_same else full), weights.type.shape[0])
    sizes = out.indices(shape)
    if x.open_axes:
        given = out.emit("SHAPE", x, gives=sizes.type, outType=type_code("int32"))
        given.open_axes = 0
        batch_only = out.elementwise("MUL", given, out.indices([1, 0, 0, 0]))
        sizes = out.elementwise("ADD", batch_only, out.indices([0, *shape[1:]]))
    result = out.emit(
        "TRANSPOSE_CONV", sizes, weights, x, *bias, gives=shaped(out.result, shape),
        padding=_SAME if is_same else _VALID, strideH=strides[0], strideW=strides[1],
    )  # fmt: skip
    if is_same or not any(pads):
        return result
    cut = [(0, *pads[:2], 0), (0, full[0] - pads[2], full[1] - pads[3], 0), (1, 1, 1, 1)]
    return out.emit("STRIDED_SLICE", result, *map(out.indices, cut), beginMask=0b1001, endMask=0b1001)


def _pool(code: str, out: Writer, x: Tensor, kernel: Shape, *window: Any) -> Tensor:
    x, options = _padded(out, x, kernel, *window)
    return out.emit(code, x, filterHeight=kernel[0], filterWidth=kernel[1], **options)


def _max_pool(out: Writer, x: Tensor, kernel: Shape, strides: Shape, pads: Shape) -> Tensor:
    lowest = np.iinfo(STORAGE[x.type.dtype]).min if x.type.quant else -np.inf
    return _pool("MAX_POOL_2D", out, x, kernel, strides, pads, out.constant(lowest, x.type))


def _average_pool(out: Writer, x: Tensor, kernel: Shape, strides: Shape, pads: Shape) -> Tensor:
    if not any(pads) or pads == _pads_of_same(x.type.shape, kernel, strides):
        return _pool("AVERAGE_POOL_2D", out, x, kernel, strides, pads)
    # The zeros of a PAD would count in the average, so each window is scaled by how much of it is padding.
    inside = [
        np.convolve(np.pad(np.ones(size), pads[axis::2]), np.ones(kernel[axis]), "valid")[:: strides[axis]]
        for axis, size in enumerate(x.type.shape[1:3])
    ]
    factors = kernel[0] * kernel[1] / np.outer(*inside)[None, :, :, None]
    return out.in_floats(
        x, lambda x: out.emit("MUL", _pool("AVERAGE_POOL_2D", out, x, kernel, strides, pads), out.number(factors))
    )


def _batch_normalization(
    out: Writer, x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, epsilon: float
) -> Tensor:
    step = out.elementwise
    factor = step("MUL", step("RSQRT", step("ADD", variance, out.number(epsilon))), scale)
    return step("ADD", step("MUL", step("SUB", x, mean), factor), bias)


def _resize(out: Writer, x: Tensor, sizes: Shape, mode: str, coordinates: str) -> Tensor:
    return out.emit(
        "RESIZE_BILINEAR" if mode == "linear" else "RESIZE_NEAREST_NEIGHBOR", x, out.indices(sizes),
        alignCorners=coordinates == "align_corners", halfPixelCenters=coordinates == "half_pixel",
    )  # fmt: skip


ROWS: Mapping[str, Row] = {
    "Conv": _in_nhwc(partial(_convolution, "CONV_2D"), has_weights=True),
    "DepthwiseConv": _in_nhwc(partial(_convolution, "DEPTHWISE_CONV_2D")),
    "ConvTranspose": _in_nhwc(_conv_transpose, has_weights=True),
    "MaxPool": _in_nhwc(_max_pool),
    "AveragePool": _in_nhwc(_average_pool),
    "BatchNormalization": _in_nhwc(_batch_normalization),
    "Resize": _in_nhwc(_resize),
    "DepthToSpace": _in_nhwc(lambda out, x, block: out.emit("DEPTH_TO_SPACE", x, blockSize=block)),
    "SpaceToDepth": _in_nhwc(lambda out, x, block: out.emit("SPACE_TO_DEPTH", x, blockSize=block)),
}
