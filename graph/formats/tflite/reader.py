"""Reading a .tflite file. Only its first subgraph is read, and a tensor is named by its index."""

import struct
from functools import cache
from typing import Any

import numpy as np

from nnconform.graph.errors import InputError
from nnconform.graph.formats.source import Slot, Source, Step
from nnconform.graph.formats.tflite.encoding import schema
from nnconform.graph.model import Quant


@cache
def _names(enumeration: str) -> dict[int, str]:
    return {number: name for name, number in vars(getattr(schema(), enumeration)).items() if name.isupper()}


def dtype_name(code: int) -> str:
    return _names("TensorType").get(code, "unknown").lower()


def load(data: bytes) -> tuple[Any, Source]:
    """The model as the schema's objects, with all its data inside it."""
    if data[4:8] != b"TFL3":
        raise InputError("is not a TFLite model")
    try:
        model = schema().ModelT.InitFromPackedBuf(data)
        for buffer in model.buffers:
            if buffer.offset > 1:  # Its data follows the flatbuffer.
                buffer.data = np.frombuffer(data, np.uint8, buffer.size, buffer.offset)
                buffer.offset = buffer.size = 0
        return model, _source_of(model)
    except InputError:
        raise
    except (struct.error, ValueError, TypeError, LookupError, AttributeError, OverflowError):
        raise InputError("is a TFLite model that is cut short or damaged") from None


def _listed(vector: Any) -> tuple[int, ...]:
    return () if vector is None else tuple(int(entry) for entry in vector)


def _text(name: bytes | None) -> str:
    return (name or b"").decode(errors="replace")


def _source_of(model: Any) -> Source:
    graph = model.subgraphs[0]
    tensors = {str(index): tensor for index, tensor in enumerate(graph.tensors)}
    steps = [_step(index, operator, model) for index, operator in enumerate(graph.operators or ())]
    inputs, outputs = (list(map(str, _listed(indices))) for indices in (graph.inputs, graph.outputs))
    given = {*inputs, *(name for step in steps for name in step.outputs)}
    weights = {name: _listed(t.shape) for name, t in tensors.items() if name not in given and not t.isVariable}
    signatures = [signature for signature in model.signatureDefs or () if signature.subgraphIndex == 0]
    aliases = {str(entry.tensorIndex): _text(entry.name) for s in signatures for entry in s.inputs or ()}
    slots = [_slot(name, tensors[name], aliases.get(name)) for name in inputs]
    scaled = {name: t for name, t in tensors.items() if t.quantization and t.quantization.scale is not None}
    quants = {name: _quant(t.quantization) for name, t in scaled.items() if len(t.quantization.scale)}
    return Source(steps, slots, {name: _text(tensors[name].name) or name for name in outputs}, weights, quants)


def _step(index: int, operator: Any, model: Any) -> Step:
    code = model.operatorCodes[operator.opcodeIndex]
    number = max(code.builtinCode, code.deprecatedBuiltinCode)
    op = _names("BuiltinOperator").get(number, f"operator {number}")
    inputs, outputs = (
        tuple(str(tensor) if tensor >= 0 else "" for tensor in _listed(indices))
        for indices in (operator.inputs, operator.outputs)
    )
    options = vars(operator.builtinOptions) if operator.builtinOptions else {}
    return Step(f"CUSTOM {_text(code.customCode)}" if op == "CUSTOM" else op, f"#{index}", inputs, outputs, options)


def _slot(index: str, tensor: Any, alias: str | None) -> Slot:
    name, shape, dtype = _text(tensor.name) or f"input{index}", _listed(tensor.shape), dtype_name(tensor.type)
    if dtype not in np.sctypeDict or np.dtype(dtype).kind not in "biuf":
        raise InputError(f"input {name!r} is not a tensor of numbers that NumPy holds")
    signature = _listed(tensor.shapeSignature) or shape
    sizes = tuple(size if size >= 0 else f"{alias or name}.{axis}" for axis, size in enumerate(signature))
    return Slot((name, alias) if alias else (name,), index, np.dtype(dtype), sizes, shape)


def _quant(parameters: Any) -> Quant | None:
    scales, zeros = tuple(map(float, parameters.scale)), _listed(parameters.zeroPoint) or (0,)
    if not all(1e-30 <= scale < np.inf for scale in scales):
        return None
    if len(scales) == 1:
        return Quant(scales, zeros[0])
    return None if any(zeros) else Quant(scales, 0, int(parameters.quantizedDimension))


def with_inputs_by_name(data: bytes, source: Source) -> bytes:
    """The file with its inputs listed in the order of their names, which is how TFLite targets are given them."""
    ordered = sorted(source.inputs, key=lambda slot: slot.names[0])
    if ordered == list(source.inputs):
        return data
    patched = bytearray(data)
    schema().Model.GetRootAs(patched).Subgraphs(0).InputsAsNumpy()[:] = [int(slot.tensor) for slot in ordered]
    return bytes(patched)
