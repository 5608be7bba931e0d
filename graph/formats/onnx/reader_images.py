"""Importing ONNX's ops on images. An op with a single spatial axis is applied to an image of height 1."""

import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from nnconform.graph.formats.onnx.writer import NEAREST_MODES
from nnconform.graph.formats.spelling import Lacking, Row, Spelling, ignoring, need, reach_of, same_pads
from nnconform.graph.model import Shape
from nnconform.graph.ops.images import COORDINATES

_HALF = Fraction(1, 2)
_POSITIONS: Mapping[str, Callable[[int, int, int], Fraction]] = {
    "asymmetric": lambda index, old, new: Fraction(index * old, new),
    "align_corners": lambda index, old, new: Fraction(index * (old - 1), max(new - 1, 1)),
    "half_pixel": lambda index, old, new: (index + _HALF) * old / new - _HALF,
    "pytorch_half_pixel": lambda index, old, new: ((index + _HALF) * old / new - _HALF) * (new > 1),
    "tf_half_pixel_for_nn": lambda index, old, new: (index + _HALF) * old / new,
}
"""Each function says where an element of a Resize's result lies along an axis of the input."""
_ROUNDINGS: Mapping[str, Callable[[Fraction], Fraction | int]] = {
    "linear": lambda position: position,
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda position: math.ceil(position - _HALF),
    "round_prefer_ceil": lambda position: math.floor(position + _HALF),
}


def _as_2d(sizes: Shape, fill: int = 1) -> Shape:
    return (fill,) * (2 - len(sizes)) + sizes


def _image_shape(shape: Shape) -> Shape:
    need(len(shape) in (3, 4), f"this op on {len(shape) - 2} spatial axes")
    return (*shape[:2], *_as_2d(shape[2:]))


def _pads(given: Shape) -> Shape:
    return _as_2d(given[: len(given) // 2], 0) + _as_2d(given[len(given) // 2 :], 0)


def _sliding(out: Spelling, x: str, reach: Shape, strides: Shape, pads: Shape, auto_pad: str = "") -> dict[str, Any]:
    image, result, strides = _image_shape(out.shape(x))[2:], _image_shape(out.result_shape)[2:], _as_2d(strides)
    if auto_pad.startswith("SAME"):
        pads = same_pads(image, result, reach, strides, lower=auto_pad == "SAME_LOWER")
    pads = _pads(pads)
    # With `ceil_mode` the last window hangs over the end.
    over = [(result[axis] - 1) * strides[axis] + reach[axis] - image[axis] - pads[axis] for axis in (0, 1)]
    return {"strides": strides, "pads": (*pads[:2], *map(max, pads[2:], over)), "layout": "NCHW"}


def _on_image(out: Spelling, op: str, x: str, *others: str, **attrs: Any) -> str:
    return out.reshaped(out.emit(op, out.reshaped(x, _image_shape(out.shape(x))), *others, **attrs), out.result_shape)


def _conv(
    out: Spelling, x: str, weights: str, *bias: str, group: int = 1, dilations: Shape = (), strides: Shape = (),
    pads: Shape = (), auto_pad: str = "",
) -> str:  # fmt: skip
    shape, dilations = _image_shape(out.shape(weights)), _as_2d(dilations)
    window = {**_sliding(out, x, reach_of(shape[2:], dilations), strides, pads, auto_pad), "dilations": dilations}
    if group == out.shape(x)[1] > 1:
        return _on_image(out, "DepthwiseConv", x, out.rearranged(weights, shape, (1, 2, 3, 0)), *bias, **window)
    if shape != out.shape(weights):
        weights = out.rearranged(weights, shape, (0, 1, 2, 3))
    return _on_image(out, "Conv", x, weights, *bias, groups=group, **window)


def _conv_transpose(
    out: Spelling, x: str, weights: str, *bias: str, group: int = 1, dilations: Shape = (), strides: Shape = (),
    pads: Shape = (), auto_pad: str = "", output_shape: Shape = (), output_padding: Shape = (),
) -> str:  # fmt: skip
    need(group == 1 and set(dilations) <= {1}, "groups and dilation in this op")
    shape, strides = _image_shape(out.shape(weights)), _as_2d(strides)
    image, result = _image_shape(out.shape(x))[2:], _image_shape(out.result_shape)[2:]
    if auto_pad.startswith("SAME") or output_shape:
        reach = tuple(size + more for size, more in zip(shape[2:], _as_2d(output_padding, 0), strict=True))
        pads = same_pads(result, image, reach, strides, lower=auto_pad != "SAME_UPPER")
    first = _pads(pads)[:2]
    last = [(image[axis] - 1) * strides[axis] + shape[2 + axis] - result[axis] - first[axis] for axis in (0, 1)]
    weights = out.rearranged(weights, shape, (1, 0, 2, 3))
    return _on_image(out, "ConvTranspose", x, weights, *bias, strides=strides, pads=(*first, *last), layout="NCHW")


def _pool(
    op: str, out: Spelling, x: str, *, kernel_shape: Shape, strides: Shape = (), pads: Shape = (), auto_pad: str = "",
    dilations: Shape = (), count_include_pad: int = 0,
) -> str:  # fmt: skip
    need(set(dilations) <= {1}, "dilation in a pool")
    if auto_pad.startswith("SAME"):
        strides = strides or (1,) * len(kernel_shape)
        pads = same_pads(out.shape(x)[2:], out.result_shape[2:], kernel_shape, strides, auto_pad == "SAME_LOWER")
    if count_include_pad and any(pads):
        x = out.emit("Pad", x, before=(0, 0, *pads[: len(pads) // 2]), after=(0, 0, *pads[len(pads) // 2 :]), value=0.0)
        pads = ()
    kernel = _as_2d(kernel_shape)
    return _on_image(out, op, x, kernel=kernel, **_sliding(out, x, kernel, strides, pads))


def _global_pool(op: str, out: Spelling, x: str) -> str:
    return out.emit(op, x, axes=tuple(range(2, len(out.shape(x)))), keepdims=True)


def _batch_normalization(
    out: Spelling, x: str, *parameters: str, epsilon: float = 1e-5, training_mode: int = 0, spatial: int = 1
) -> str:
    need(not (training_mode or any(out.step.outputs[1:])), "training_mode")  # In old opsets more outputs mean that.
    need(spatial, "spatial=0")
    shape = out.shape(x)
    image = x if len(shape) == 4 else out.reshaped(x, (*shape[:2], 1, math.prod(shape[2:])))
    return out.reshaped(out.emit("BatchNormalization", image, *parameters, epsilon=epsilon, layout="NCHW"), shape)


def _resize(
    out: Spelling, x: str, *operands: str, mode: str = "nearest", coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor", scales: tuple[float, ...] = (), axes: Shape = (), antialias: int = 0,
    keep_aspect_ratio_policy: str = "stretch",
) -> str:  # fmt: skip
    """Our Resize has fewer choices, so this looks for coordinates with which ours reads the same places as theirs."""
    need(mode in ("nearest", "linear"), f"mode={mode}")
    need(not antialias, "antialias")
    need(keep_aspect_ratio_policy == "stretch", f"keep_aspect_ratio_policy={keep_aspect_ratio_policy}")
    old, new = _image_shape(out.shape(x)), _image_shape(out.result_shape)
    need(old[:2] == new[:2], "resizing the batch or the channels")
    coordinates = coordinate_transformation_mode.removesuffix("_symmetric")  # With exact scales the two are alike.
    if out.source.opset <= 10:
        need(mode == "linear" or min(np.subtract(new, old)) >= 0, "a rule for shrinking in this opset")
        coordinates, nearest_mode, operands = "asymmetric", "floor", ("", *operands)
    need(coordinates in _POSITIONS, f"{coordinates} coordinates")
    given = out.value(operands[1]).tolist() if any(operands[1:2]) else scales
    for axis, scale in zip(axes or range(len(given)), given, strict=False):
        is_exact = math.isclose(out.shape(x)[axis] * scale, out.result_shape[axis], rel_tol=1e-6)
        need(is_exact, "a scale that does not give a whole size")

    def places(coordinates: str, nearest_mode: str) -> list[Fraction | int]:
        position, rounded = _POSITIONS[coordinates], _ROUNDINGS[nearest_mode if mode == "nearest" else mode]
        sizes = zip(old[2:], new[2:], strict=True)
        return [min(max(rounded(position(index, a, b)), 0), a - 1) for a, b in sizes for index in range(b)]

    theirs = places(coordinates, nearest_mode)
    for ours in sorted(COORDINATES, key=lambda ours: not coordinates.endswith(ours)):
        if places(ours, NEAREST_MODES[ours]) == theirs:
            return _on_image(out, "Resize", x, sizes=new[2:], mode=mode, coordinates=ours, layout="NCHW")
    raise Lacking(f"{coordinates} coordinates" + f" with nearest_mode={nearest_mode}" * (mode == "nearest"))


def _blocks(op: str, out: Spelling, x: str, blocksize: int, mode: str = "DCR") -> str:
    need(mode == "DCR", f"mode={mode}")
    return out.emit(op, x, block=blocksize, layout="NCHW")


ROWS: Mapping[str, Row] = {
    **{op: ignoring(partial(_pool, op), "ceil_mode", "storage_order") for op in ("MaxPool", "AveragePool")},
    **{op: partial(_blocks, op) for op in ("DepthToSpace", "SpaceToDepth")},
    # These matter only to cubic interpolation and to cropping.
    "Resize": ignoring(_resize, "cubic_coeff_a", "exclude_outside", "extrapolation_value"),
    "Upsample": _resize,
    "Conv": ignoring(_conv, "kernel_shape"),
    "ConvTranspose": ignoring(_conv_transpose, "kernel_shape"),
    "GlobalAveragePool": partial(_global_pool, "ReduceMean"),
    "GlobalMaxPool": partial(_global_pool, "ReduceMax"),
    "BatchNormalization": ignoring(_batch_normalization, "momentum"),
}
