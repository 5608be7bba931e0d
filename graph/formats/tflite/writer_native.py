"""TFLite's own operators for ops that are otherwise lowered. A row raises `NoSuchForm` to fall back on the lowering."""

from collections.abc import Mapping, Sequence

import numpy as np

from nnconform.graph.formats.tflite.emitter import Row, Writer, shaped
from nnconform.graph.formats.tflite.encoding import Tensor
from nnconform.graph.formats.tflite.limits import Inexpressible
from nnconform.graph.model import NARROW, Quant, Shape, TensorType
from nnconform.graph.ops.images import TO_NCHW, TO_NHWC


class NoSuchForm(Exception):
    pass


def _need(condition: object) -> None:
    if not condition:
        raise NoSuchForm


def _is_never_negative(indices: Tensor) -> bool:
    return indices.value is not None and bool((indices.value >= 0).all())


def _pad(out: Writer, x: Tensor, before: Shape, after: Shape, value: float, fill: str = "") -> Tensor:
    _need(fill == "reflect")
    return out.emit("MIRROR_PAD", x, out.indices(np.transpose([before, after])), mode=0)


def _gelu(out: Writer, x: Tensor, approximate: str = "") -> Tensor:
    _need(approximate)
    return out.emit("GELU", x, approximate=True)


def _sum(out: Writer, *parts: Tensor) -> Tensor:
    _need(parts[1:] and len({part.type for part in parts}) == 1)
    return out.emit("ADD_N", *parts)


def _gather_nd(out: Writer, data: Tensor, indices: Tensor, batch_dims: int = 0) -> Tensor:
    _need(not batch_dims and _is_never_negative(indices))
    return out.emit("GATHER_ND", data, indices)


def _one_hot(out: Writer, indices: Tensor, depth: int, axis: int, to: str) -> Tensor:
    _need(_is_never_negative(indices))
    on, off = (out.constant(value, TensorType(to, ())) for value in (1, 0))
    return out.emit("ONE_HOT", indices, out.indices(depth), on, off, axis=axis % out.result.rank)


def _local_response(out: Writer, x: Tensor, size: int, alpha: float, beta: float, bias: float) -> Tensor:
    image = out.transposed(x, TO_NHWC)
    options = {"radius": size // 2, "bias": bias, "alpha": alpha / size, "beta": beta}
    result = out.emit("LOCAL_RESPONSE_NORMALIZATION", image, gives=shaped(x.type, image.type.shape), **options)
    return out.transposed(result, TO_NCHW)


def _scaled(shape: Shape, dtype: str, scale: Tensor, zeros: Sequence[Tensor], axis: int) -> TensorType:
    """In TFLite the scale is part of a tensor's type. Only 8 bits with a single scale may have a zero point."""
    zero = zeros[0].value if zeros else np.zeros(1)
    if scale.value is None or zero is None:
        raise NoSuchForm
    scales = scale.value.ravel()
    _need(dtype in NARROW and ((scales > 0) & (scales < np.inf)).all())
    _need(scales.size == 1 or (dtype == "int8" and shape[axis:][:1] == scales.shape))
    _need(not zero.any() or (scales.size == 1 and dtype != "int16"))
    quant = Quant(tuple(scales.tolist()), int(zero.flat[0]), axis % len(shape) if scales.size > 1 else None)
    return TensorType(dtype if dtype == "int16" else f"q{dtype}", shape, quant)


def _quantize(out: Writer, x: Tensor, scale: Tensor, *zeros: Tensor, to: str, axis: int = 1) -> Tensor:
    return out.cast(out.emit("QUANTIZE", x, gives=_scaled(x.type.shape, to, scale, zeros, axis)), to)


def _dequantize(out: Writer, x: Tensor, scale: Tensor, *zeros: Tensor, axis: int = 1) -> Tensor:
    type_ = _scaled(x.type.shape, x.type.dtype, scale, zeros, axis)
    scaled = out.cast(x, type_.dtype, type_.quant) if x.value is None else out.constant(x.value, type_)
    return out.emit("DEQUANTIZE", scaled)


def _integer_matmul(out: Writer, a: Tensor, b: Tensor, *zeros: Tensor) -> Tensor:
    has_zero_point = any(zero.value is None or zero.value.any() for zero in zeros)
    if has_zero_point or not all(x.type.dtype == "int8" and x.type.rank > 1 for x in (a, b)):
        raise Inexpressible("TFLite sums products in int32 only for int8 matrices without zero points")
    return out.emit("BATCH_MATMUL", a, b)


NATIVE: Mapping[str, Row] = {
    "Pad": _pad,
    "Gelu": _gelu,
    "Sum": _sum,
    "GatherND": _gather_nd,
    "OneHot": _one_hot,
    "LRN": _local_response,
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _dequantize,
    "MatMulInteger": _integer_matmul,
}
