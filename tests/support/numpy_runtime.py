"""An ONNX runtime in NumPy that shares no code with nnconform, as plug-ins: two right, and some wrong."""

import math
import os
from functools import partial

import numpy as np
from light_onnx import helper, numpy_helper, onnx
from numpy.lib.array_utils import normalize_axis_index
from numpy_general import GENERAL

FORK_SAFE = True
OPSETS = range(13, 29)


def _reduction(function, **start):
    def reduce(x, axes=None, keepdims=1, noop_with_empty_axes=0):
        extra = {key: value(x.dtype) for key, value in start.items()}
        return function(x, axis=tuple(axes), keepdims=bool(keepdims), **extra).astype(x.dtype)

    return reduce


def _lowest(dtype):
    return -np.inf if dtype.kind == "f" else np.iinfo(dtype).min


def _highest(dtype):
    return np.inf if dtype.kind == "f" else np.iinfo(dtype).max


def _mean(x, axis, keepdims):
    return x.sum(axis, keepdims=keepdims) / math.prod(x.shape[a] for a in axis)


def _matmul(a, b):
    np.matmul(np.zeros(a.shape), np.zeros(b.shape))  # Only for its checks: a BLAS may lose the NaN of 0 * inf.
    rows, columns = a if a.ndim > 1 else a[None], b if b.ndim > 1 else b[:, None]
    product = (rows[..., None] * columns[..., None, :, :]).sum(-2, a.dtype)
    return product.squeeze(tuple(axis for axis, x in ((-2, a), (-1, b)) if x.ndim == 1))


def _gemm(a, b, c=None, alpha=1, beta=1, transA=0, transB=0, matmul=_matmul):
    product = alpha * matmul(a.T if transA else a, b.T if transB else b)
    return product if c is None else product + beta * np.broadcast_to(c, product.shape)


def _divide(a, b):
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _per_channel(parameter, x):
    return parameter.reshape(1, x.shape[1], 1, 1)


def _taps(x, kernel, strides, pads, dilations=(1, 1), fill=0):
    """For each place in the kernel, the pixels that it meets."""
    x = np.pad(x, [(0, 0), (0, 0), pads[::2], pads[1::2]], constant_values=fill)
    spans = [x.shape[2 + axis] - (kernel[axis] - 1) * dilations[axis] for axis in (0, 1)]
    for i, j in np.ndindex(*kernel):
        top, left = i * dilations[0], j * dilations[1]
        yield i, j, x[:, :, top : top + spans[0] : strides[0], left : left + spans[1] : strides[1]]


def _conv(x, w, bias=None, *, group, **window):
    parts = []
    for image, kernels in zip(np.split(x, group, 1), np.split(w, group), strict=True):
        taps = _taps(image, w.shape[2:], **window)
        parts.append(sum(np.tensordot(pixels, kernels[:, :, i, j], (1, 1)) for i, j, pixels in taps))
    result = np.concatenate(parts, 3).transpose(0, 3, 1, 2)
    return result if bias is None else result + _per_channel(bias, result)


def _conv_transpose(x, w, bias=None, *, strides, pads):
    height, width = ((x.shape[2 + axis] - 1) * strides[axis] + w.shape[2 + axis] for axis in (0, 1))
    full = np.zeros((len(x), w.shape[1], height, width), x.dtype)
    for i, j in np.ndindex(*x.shape[2:]):
        top, left = i * strides[0], j * strides[1]
        full[:, :, top : top + w.shape[2], left : left + w.shape[3]] += np.tensordot(x[:, :, i, j], w, 1)
    result = full[:, :, pads[0] : height - pads[2], pads[1] : width - pads[3]]
    return result if bias is None else result + _per_channel(bias, result)


def _average_pool(x, kernel_shape, **window):
    total, count = (sum(tap for *_, tap in _taps(a, kernel_shape, **window)) for a in (x, np.ones_like(x)))
    return total / count


def _batch_normalization(x, *parameters, epsilon):
    scale, bias, mean, variance = (_per_channel(parameter, x) for parameter in parameters)
    return (x - mean) / np.sqrt(variance + epsilon) * scale + bias


def _layer_normalization(x, scale, bias=0, *, axis, epsilon):
    axes = tuple(range(normalize_axis_index(axis, x.ndim), x.ndim))
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon) * scale + bias


def _log_softmax(x, axis):
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def _resize(x, sizes, mode, coordinate_transformation_mode, nearest_mode):
    for axis in (2, 3):
        old, new, index = x.shape[axis], sizes[axis], np.arange(sizes[axis])
        source = {
            b"asymmetric": index * old / new,
            b"half_pixel": (index + 0.5) * old / new - 0.5,
            b"align_corners": index * (old - 1) / max(new - 1, 1),
        }[coordinate_transformation_mode].clip(0, old - 1)
        if mode == b"nearest":
            x = x.take((source + 0.5 * (nearest_mode != b"floor")).astype(int), axis)
        else:
            low, high = (x.take(source.astype(int) + step, axis, mode="clip") for step in (0, 1))
            x = low + (high - low) * (source % 1).astype(x.dtype).reshape([-1] + [1] * (3 - axis))
    return x


def _depth_to_space(x, blocksize):
    n, _, h, w = x.shape
    return (
        x.reshape(n, blocksize, blocksize, -1, h, w)
        .transpose(0, 3, 4, 1, 5, 2)
        .reshape(n, -1, h * blocksize, w * blocksize)
    )


def _space_to_depth(x, blocksize):
    n, c, h, w = (*x.shape[:2], x.shape[2] // blocksize, x.shape[3] // blocksize)
    return x.reshape(n, c, h, blocksize, w, blocksize).transpose(0, 3, 5, 1, 2, 4).reshape(n, -1, h, w)


def _split(x, sizes, axis):
    if sizes.sum() != x.shape[axis]:
        raise ValueError("the sizes do not add up")
    return np.split(x, sizes.cumsum()[:-1], axis)


def _along(parameter, x, axis):
    return parameter.reshape([-1] + [1] * (x.ndim - axis % x.ndim - 1)) if parameter.ndim else parameter


def _quantize(x, scale, zero=np.uint8(0), axis=1):  # noqa: B008
    steps = np.rint(x / _along(scale, x, axis)) + _along(zero, x, axis)
    return steps.clip(np.iinfo(zero.dtype).min, np.iinfo(zero.dtype).max).astype(zero.dtype)


def _dequantize(x, scale, zero=np.uint8(0), axis=1):  # noqa: B008
    return (x.astype(scale.dtype) - _along(zero, x, axis).astype(scale.dtype)) * _along(scale, x, axis)


OPS = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": _divide,
    "Max": np.maximum,
    "Min": np.minimum,
    "Pow": np.power,
    "PRelu": lambda x, slope: np.where(x < 0, x * np.broadcast_to(slope, x.shape), x),
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "And": np.logical_and,
    "Or": np.logical_or,
    "Xor": np.logical_xor,
    "Not": np.logical_not,
    "Where": np.where,
    "ReduceSum": _reduction(np.sum),
    "ReduceMean": _reduction(_mean),
    "ReduceMax": _reduction(np.max, initial=_lowest),
    "ReduceMin": _reduction(np.min, initial=_highest),
    "ReduceProd": _reduction(np.prod),
    "Mod": np.mod,
    "ArgMax": lambda x, axis, keepdims: x.argmax(axis, keepdims=bool(keepdims)),
    "ArgMin": lambda x, axis, keepdims: x.argmin(axis, keepdims=bool(keepdims)),
    "MatMul": _matmul,
    "Gemm": _gemm,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "MaxPool": lambda x, kernel_shape, **window: np.max(
        [t for *_, t in _taps(x, kernel_shape, **window, fill=_lowest(x.dtype))], 0
    ),
    "AveragePool": _average_pool,
    "BatchNormalization": _batch_normalization,
    "LayerNormalization": _layer_normalization,
    "Softmax": lambda x, axis: np.exp(_log_softmax(x, axis)),
    "LogSoftmax": _log_softmax,
    "LeakyRelu": lambda x, alpha: np.where(x < 0, alpha * x, x),
    "Elu": lambda x, alpha: np.where(x < 0, alpha * np.expm1(x), x),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "Erf": lambda x: np.vectorize(math.erf, otypes=[x.dtype])(x),
    "Round": np.rint,
    **{op: getattr(np, op.lower()) for op in ("Sign", "Log", "Sqrt", "Sin", "Cos", "Reciprocal", "Floor", "Ceil")},
    "Cast": lambda x, to: x.astype(helper.tensor_dtype_to_np_dtype(to)),
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _dequantize,
    "Expand": lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape))),
    "Tile": np.tile,
    "Squeeze": lambda x, axes: x.squeeze(tuple(axes)),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes)),
    "Slice": lambda x, starts, ends, axes=(0,), steps=(1,): x[tuple(map(slice, starts, ends, steps))],
    "Split": _split,
    "Pad": lambda x, pads, value: np.pad(x, pads.reshape(2, -1).T, constant_values=value),
    "Gather": lambda x, indices, axis=0: x.take(indices, normalize_axis_index(axis, x.ndim)),
    "Resize": _resize,
    "DepthToSpace": _depth_to_space,
    "SpaceToDepth": _space_to_depth,
    "Relu": lambda x: np.maximum(x, 0),
    "Clip": np.clip,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Tanh": np.tanh,
    "Abs": np.abs,
    "Neg": np.negative,
    "Exp": np.exp,
    "Identity": lambda x: x,
    "Reshape": lambda x, shape, allowzero=0: x.reshape(shape),
    "Transpose": lambda x, perm=(): x.transpose(perm),
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
}


_RARE = {
    *("auto_pad", "ceil_mode", "count_include_pad", "output_padding", "dilations", "group"),
    *("select_last_index", "fmod", "mode"),
}
_ON_IMAGES = ("Conv", "ConvTranspose", "MaxPool", "AveragePool", "BatchNormalization")


def _function_for(ops, node, operands, attrs):
    """`ops` has each op in its plain form only. Without a function, ONNX's reference runs the node."""
    op = node.op_type
    if op == "Resize":
        usual = b"floor" if attrs["coordinate_transformation_mode"] == b"asymmetric" else b"round_prefer_ceil"
        is_plain = attrs["mode"] != b"cubic" and b"pytorch" not in attrs["coordinate_transformation_mode"]
        is_plain &= attrs["nearest_mode"] == usual and len(node.input) == 4 and "antialias" not in attrs
    else:
        rare = attrs.keys() & _RARE - ({"dilations", "group"} if op == "Conv" else set())
        is_plain = not rare and (op not in _ON_IMAGES or operands[0].ndim == 4)
    return ops[op] if is_plain and op in ops else GENERAL.get(op)


def _by_reference(node, opset, values):
    from onnx.reference import ReferenceEvaluator

    graph = helper.make_graph(
        [node],
        "node",
        *(
            [onnx.ValueInfoProto(name=name) for name in dict.fromkeys(names) if name]
            for names in (node.input, node.output)
        ),
    )
    evaluator = ReferenceEvaluator(graph, opsets={"": opset})
    return list(map(np.asarray, evaluator.run(None, {name: values[name] for name in node.input if name})))


def evaluate(model, inputs, ops=OPS, inside=None):
    """`inside` is the type that every float is computed in; by default its own."""

    def widened(x):
        return np.asarray(x, inside if inside and x.dtype.kind == "f" else None)

    proto = onnx.load_from_string(model)
    graph = proto.graph
    declared = [output.type.tensor_type for output in graph.output]
    for type_ in declared:
        type_.ClearField("shape")  # A declared shape is only a hint.
    # Before opset 22, ONNX's inference counts a window that starts past the image, which no runtime computes.
    if any(attr.name == "ceil_mode" for node in graph.node for attr in node.attribute):
        for value in graph.input:
            value.type.tensor_type.ClearField("shape")  # The types are still checked.
    onnx.shape_inference.infer_shapes(proto, check_type=True, strict_mode=True)
    given = {**{tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}, **inputs}
    values = {name: widened(x) for name, x in given.items()}
    with np.errstate(all="ignore"):
        for node in graph.node:
            attrs = {attr.name: helper.get_attribute_value(attr) for attr in node.attribute}
            operands = [values[name] for name in node.input if name]
            if function := _function_for(ops, node, operands, attrs):
                result = function(*operands, **attrs)
            else:
                result = _by_reference(node, proto.opset_import[0].version, values)
            results = result if isinstance(result, list) else [result]
            values.update(zip(node.output, map(widened, results), strict=True))
        dtypes = [helper.tensor_dtype_to_np_dtype(type_.elem_type) for type_ in declared]
        return [values[output.name].astype(dtype) for output, dtype in zip(graph.output, dtypes, strict=True)]


def float64_inside(model, inputs):
    """Right: it rounds once, at the end."""
    return evaluate(model, inputs, inside=np.float64)


def _flushed(function):
    def run(*operands, **attrs):
        result = function(*operands, **attrs)
        if isinstance(result, list) or result.dtype.kind != "f":
            return result
        return np.where(np.abs(result) < np.finfo(result.dtype).tiny, 0, result).astype(result.dtype)

    return run


def _sum_backwards(x, axis, keepdims):
    for one in axis:
        x = np.cumsum(np.flip(x, one), one, x.dtype).take([-1], one) if x.shape[one] else x.sum(one, keepdims=True)
    return x if keepdims else x.squeeze(axis)


def _mean_backwards(x, axis, keepdims):
    return _sum_backwards(x, axis, keepdims) / math.prod(x.shape[a] for a in axis)


def _add_products_backwards(total, rows, columns):
    """One term at a time, so every partial sum is rounded to the tensor's own type."""
    for k in reversed(range(rows.shape[-1])):
        total += rows[..., k, None] * columns[..., k, None, :]
    return total


def _matmul_backwards(a, b):
    total = np.zeros(np.matmul(np.zeros(a.shape), np.zeros(b.shape)).shape, a.dtype)
    rows, columns = a if a.ndim > 1 else a[None], b if b.ndim > 1 else b[:, None]
    added = tuple(axis for axis, x in ((-2, a), (-1, b)) if x.ndim == 1)
    _add_products_backwards(np.expand_dims(total, added), rows, columns)
    return total


def _conv_backwards(x, w, bias=None, *, group, **window):
    """The sum starts from the bias, where the other runtimes add it last."""
    if x.shape[1] != group * w.shape[1]:
        raise ValueError("the channels do not fit")
    taps, kernels = list(_taps(x, w.shape[2:], **window)), w.reshape(group, -1, *w.shape[1:])
    batch, _, height, width = taps[0][2].shape
    total = np.zeros((group, len(w) // group, batch * height * width), x.dtype)
    total += 0 if bias is None else _per_channel(bias, w.swapaxes(0, 1)).reshape(group, -1, 1)
    for i, j, pixels in reversed(taps):
        _add_products_backwards(total, kernels[..., i, j], pixels.swapaxes(0, 1).reshape(group, w.shape[1], -1))
    return total.reshape(len(w), batch, height, width).swapaxes(0, 1)


def _conv_transpose_backwards(x, w, bias=None, *, strides, pads):
    spread = np.zeros((*x.shape[:2], *((x.shape[2 + axis] - 1) * strides[axis] + 1 for axis in (0, 1))), x.dtype)
    spread[:, :, :: strides[0], :: strides[1]] = x
    margins = [size - 1 - pad for size, pad in zip(w.shape[2:] * 2, pads, strict=True)]
    return _conv_backwards(spread, w.swapaxes(0, 1)[:, :, ::-1, ::-1], bias, group=1, strides=(1, 1), pads=margins)


def _softmax_backwards(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers * (1 / _sum_backwards(powers, (axis,), True))


def _layer_normalization_backwards(x, scale, bias=0, *, axis, epsilon):
    axes = tuple(range(normalize_axis_index(axis, x.ndim), x.ndim))
    centred = x - _mean_backwards(x, axes, True)
    return centred * (scale / np.sqrt(_mean_backwards(centred * centred, axes, True) + epsilon)) + bias


_REORDERED = {
    **OPS,
    "Div": lambda a, b: a * (1 / b) if a.dtype.kind == "f" else _divide(a, b),
    "ReduceSum": _reduction(_sum_backwards),
    "ReduceMean": _reduction(_mean_backwards),
    "MatMul": _matmul_backwards,
    "Gemm": partial(_gemm, matmul=_matmul_backwards),
    "Conv": _conv_backwards,
    "ConvTranspose": _conv_transpose_backwards,
    "Softmax": _softmax_backwards,
    "LayerNormalization": _layer_normalization_backwards,
    "Sigmoid": lambda x: 0.5 + 0.5 * np.tanh(0.5 * x),
}


def reordered(model, inputs):
    """Right: in each tensor's own type, but it sums backwards, multiplies by reciprocals and flushes subnormals."""
    return evaluate(model, inputs, {name: _flushed(function) for name, function in _REORDERED.items()})


def _with(**changed):
    return lambda model, inputs: evaluate(model, inputs, {**OPS, **changed})


def _add_32_ulps(a, b):
    total = np.add(a, b)
    return total + 32 * np.nan_to_num(np.spacing(total)) if total.dtype.kind == "f" else total


def _fails_on_ranks(a, b):
    if a.ndim != b.ndim:
        raise ValueError(f"operands of rank {a.ndim} and {b.ndim} cannot be compared here")
    return np.greater(a, b)


add_off_by_32_ulps = _with(Add=_add_32_ulps)
greater_needs_equal_ranks = _with(Greater=_fails_on_ranks)
max_loses_nan = _with(Max=np.fmax)
sum_drops_tail = _with(
    ReduceSum=_reduction(lambda x, **kw: np.sum(x[..., :8] if x.ndim - 1 in kw["axis"] else x, **kw))
)
two_faults_in_sub = _with(
    Sub=lambda a, b: (
        b - a if a.ndim < b.ndim else (a - b).astype(np.float32 if a.dtype == np.int32 else a.dtype).astype(a.dtype)
    )
)


def _off_by_one_with_strides_and_pads(function):
    return lambda *operands, **attrs: function(*operands, **attrs) + (max(attrs["strides"]) > 1 and any(attrs["pads"]))


two_faults_in_windows = _with(**{op: _off_by_one_with_strides_and_pads(OPS[op]) for op in ("Conv", "MaxPool")})
neg_wrong_on_float32 = _with(Neg=lambda x: x if x.dtype == np.float32 else -x)
neg_wrong_on_floats = _with(Neg=lambda x: x if x.dtype.kind == "f" else -x)


def _where_without_bool(condition, a, b):
    if a.dtype == bool:
        raise ValueError("no kernel for this type")
    return np.where(condition, a, b)


where_refuses_bool = _with(Where=_where_without_bool)
comparisons_see_no_difference = _with(
    **{op: lambda a, b, op=op: OPS[op](a * 0, b * 0) for op in ("Less", "LessOrEqual", "Greater", "GreaterOrEqual")}
)
neg_wrong_when_huge = _with(Neg=lambda x: np.where(np.abs(x) > 1e20, x, -x))


def _matmul_in_tiles(a, b):
    """It drops the first term of the second block of 256, and any columns after the last whole tile of 32."""
    product = _matmul(a, b) - (_matmul(a[..., 256:257], b[..., 256:257, :]) if b.ndim > 1 else 0)
    if b.ndim > 1 and b.shape[-1] > 32:
        product[..., b.shape[-1] // 32 * 32 :] = 0
    return product


def _off_by_one_on_many_channels(function):
    return lambda x, *others, **attrs: function(x, *others, **attrs) + (x.shape[1] > 32)


faults_in_large_layers = _with(
    MatMul=_matmul_in_tiles,
    Abs=lambda x: np.abs(x) + (x.size >= 4096),
    **{op: _off_by_one_on_many_channels(OPS[op]) for op in ("Conv", "MaxPool")},
)


def add_aborts_on_bad_shapes(model, inputs):
    try:
        return evaluate(model, inputs)
    except onnx.shape_inference.InferenceError:
        os.abort()
