"""What ONNX Runtime does on purpose."""

from dataclasses import replace

import numpy as np

from nnconform.backends.runtime import Intent
from nnconform.graph.model import Array, Case, Graph

_WITH_WEIGHTS = ("Conv", "DepthwiseConv", "ConvTranspose", "FullyConnected", "Gemm")
_PRODUCTS = (*_WITH_WEIGHTS, "MatMul", "MatMulInteger", "ConvInteger", "QLinearMatMul", "QLinearConv")
_CONVERSIONS = ("Dequantize", "DequantizeLinear", "Quantize", "QuantizeLinear")


def _through_int8(weights: Array) -> tuple[Array, Array]:
    """The weights rounded through int8, and their scale. The 255 steps span the weights' range and 0."""
    low, high = weights.min(initial=0), weights.max(initial=0)
    scale = (high - low) / np.float32(255) or np.float32(1)
    zero = np.rint(-128 - low / scale)
    return (np.clip(np.rint(weights / scale) + zero, -128, 127) - zero) * scale, np.array([scale])


def _is_only_quantized(graph: Graph, result: str) -> bool:
    """Whether the result reaches the outputs only through a `Quantize`. The pass should change no other product."""
    unquantized = {result}
    for node in graph.nodes:
        if node.op not in ("Quantize", "QuantizeLinear") and unquantized.intersection(node.inputs):
            unquantized.update(node.outputs)
    return unquantized.isdisjoint(graph.outputs)


def _dequantized(case: Case) -> dict[str, Array]:
    """The scales of each tensor that has just been dequantized."""
    scales, values = {}, case.operand_values()
    for node in case.graph.nodes:
        if node.op == "Dequantize" and (quant := case.graph.types[node.inputs[0]].quant):
            scales[node.output] = np.array(quant.scales, np.float32)
        elif node.op == "DequantizeLinear" and node.inputs[1] in values:
            scales[node.output] = values[node.inputs[1]].ravel()
    return scales


def _with_quantized_constants(case: Case) -> Case:
    """Round the constant weights and bias of each product between `Dequantize` and `Quantize`, as the pass does."""
    graph, constants = case.graph, dict(case.graph.constants)
    known = _dequantized(case)
    for node in graph.nodes:
        if node.op not in _WITH_WEIGHTS or node.inputs[0] not in known or not _is_only_quantized(graph, node.output):
            continue
        _, weights, *bias = node.inputs
        if weights in known:
            scales = known[weights]
        elif weights in constants:
            constants[weights], scales = _through_int8(graph.constants[weights])
        else:
            continue
        step = known[node.inputs[0]][0] * scales
        for name in bias:
            if name in constants and constants[name].ndim == 1 and step.size in (1, constants[name].size):
                constants[name] = np.rint(graph.constants[name] / step) * step
    return Case(replace(graph, constants=constants), case.runs)


def _may_saturate(case: Case) -> bool:
    """Whether two products of a uint8 and an int8 operand can add up to more than 16 bits hold."""
    arrays = [array for tensors in (case.graph.constants, *case.runs) for array in tensors.values() if array.size > 1]
    unsigned, signed = (
        max((int(np.abs(array.astype(int)).max()) for array in arrays if array.dtype == storage), default=0)
        for storage in (np.uint8, np.int8)
    )
    return 2 * unsigned * signed > np.iinfo(np.int16).max and any(node.op in _PRODUCTS for node in case.graph.nodes)


INTENTS = (
    Intent(
        "by design: `WeightBiasQuantization` quantizes the weights and the bias between `Dequantize` and `Quantize`",
        "ONNX Runtime's onnxruntime/core/optimizer/qdq_transformer/weight_bias_quantization.h",
        as_if=_with_quantized_constants,
    ),
    Intent(
        "by design: on x86 without VNNI, each two products of uint8 and int8 are added in 16 bits, and saturate",
        "ONNX Runtime's include/onnxruntime/core/session/onnxruntime_session_options_config_keys.h",
        target="ort",
        ops=(*_PRODUCTS, *_CONVERSIONS),
        holds=_may_saturate,
    ),
)
