"""Carrying a TFLite operator as it stands."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nnconform.graph.errors import InputError
from nnconform.graph.formats.tflite import reader
from nnconform.graph.formats.tflite.encoding import Operator, Tensor, schema, serialize
from nnconform.graph.model import Array, TensorType
from nnconform.graph.ops.opaque import Carried, op_named, positions_in

STAND_IN = "NEG"
"""The writer emits this operator for an opaque node, and `spliced` then replaces it."""
_LONGEST_LIST = 12


def packed(model: Any) -> bytes:
    import flatbuffers

    class Aligning(flatbuffers.Builder):  # type: ignore[misc]
        def CreateNumpyVector(self, array: Array) -> Any:
            self.Prep(16, array.nbytes)  # Kernels expect aligned constants.
            return super().CreateNumpyVector(array)

    builder = Aligning()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _renumber(operator: Any, numbers: Mapping[int, int]) -> None:
    for key in ("inputs", "outputs", "intermediates"):
        if (listed := getattr(operator, key)) is not None:
            setattr(operator, key, [numbers.get(int(index), -1) for index in listed])


def carry(model: Any, graph: Any, operator: Any, operands: Sequence[int]) -> Carried:
    """The tensors that are not `operands` or results are the operator's state, which starts at zero."""
    outputs = list(reader.listed(operator.outputs))
    every = (*operands, *outputs, *reader.listed(operator.inputs), *reader.listed(operator.intermediates))
    numbers = {index: at for at, index in enumerate(dict.fromkeys(index for index in every if index >= 0))}
    alone, part, operator = schema().ModelT(), schema().SubGraphT(), copy.copy(operator)
    part.tensors = [copy.copy(graph.tensors[index]) for index in numbers]
    for index, tensor in zip(numbers, part.tensors, strict=True):
        tensor.name, tensor.buffer, tensor.shapeSignature = None, 0, None
        if index in operands and reader.dtype_name(tensor.type) in ("int8", "uint8") and reader.quant_of(tensor):
            tensor.quantization = None  # The operand's own type holds it.
    _renumber(operator, numbers)
    alone.version, alone.buffers, alone.subgraphs = 3, [schema().BufferT()], [part]
    alone.operatorCodes, operator.opcodeIndex = [model.operatorCodes[operator.opcodeIndex]], 0
    part.operators, part.inputs, part.outputs = [operator], list(range(len(operands))), [numbers[i] for i in outputs]
    return described(packed(alone))


def described(file: bytes) -> Carried:
    """Raises `InputError`."""
    model, source = reader.load(file)
    if len(source.steps) != 1 or source.steps[0].bodies:
        raise InputError("is not a TFLite model of one operator")
    (step,), tensors = source.steps, model.subgraphs[0].tensors
    counts = [len(t.quantization.scale) for t in tensors if t.quantization and t.quantization.scale is not None]
    settings = [(key, _shown(value)) for key, value in step.attrs.items() if value is not None]
    settings += [("scales", "")] * (max(counts, default=0) > 1)
    settings += [("options", "")] * bool(reader.listed(model.subgraphs[0].operators[0].customOptions))
    ends = len(source.inputs), len(source.outputs)
    reads = positions_in([slot.tensor for slot in source.inputs], step.inputs)
    return Carried(op_named("tflite", step.op), file, ends, reads, tuple(settings), any(counts))


def _shown(value: Any) -> str:
    if isinstance(value, int | float):
        return str(np.float32(value) if isinstance(value, float) else value).lower()
    is_short = isinstance(value, np.ndarray) and value.dtype.kind == "i" and value.size <= _LONGEST_LIST
    return f"[{','.join(map(str, value))}]" if is_short else ""


def alone(carried: Carried, operands: Sequence[tuple[TensorType, Array]]) -> bytes:
    """The operator as a model whose operands are constants, since some kernels take no others."""
    part = schema().ModelT.InitFromPackedBuf(carried.file).subgraphs[0]
    inputs = [Tensor(f"c{at}", type_, value) for at, (type_, value) in enumerate(operands)]
    outputs = [Tensor(f"y{index}", TensorType("float32", ())) for index in part.outputs]
    file = serialize([Operator(STAND_IN, inputs, outputs, {})], [], outputs, "nnconform")
    return spliced(file, {0: carried}, keeps_results=False)


def spliced(file: bytes, carried: Mapping[int, Carried], keeps_results: bool = True) -> bytes:
    """Put operators in the place of those at these positions. Their results get the carried types unless kept."""
    model = schema().ModelT.InitFromPackedBuf(file)
    graph = model.subgraphs[0]
    codes = [model.operatorCodes[operator.opcodeIndex] for operator in graph.operators]
    for position, one in carried.items():
        whole, old = schema().ModelT.InitFromPackedBuf(one.file), graph.operators[position]
        part = whole.subgraphs[0]
        ends = zip(
            (*reader.listed(part.inputs), *part.outputs), (*reader.listed(old.inputs), *old.outputs), strict=True
        )
        numbers = {int(theirs): int(ours) for theirs, ours in ends}
        for index, tensor in enumerate(part.tensors):
            if index not in numbers:
                numbers[index] = len(graph.tensors)
                graph.tensors.append(tensor)
            elif index in part.outputs and not keeps_results:
                graph.tensors[numbers[index]] = tensor
            ours = graph.tensors[numbers[index]]
            ours.quantization = ours.quantization or tensor.quantization
        _renumber(part.operators[0], numbers)
        graph.operators[position], codes[position] = part.operators[0], whole.operatorCodes[0]
    model.operatorCodes = list(dict.fromkeys(codes))
    for operator, code in zip(graph.operators, codes, strict=True):
        operator.opcodeIndex = model.operatorCodes.index(code)
    return packed(model)
