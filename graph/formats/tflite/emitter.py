"""Helpers with which the rows of the TFLite writer emit operators."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nnconform.graph.formats.tflite.encoding import Operator, Tensor, type_code
from nnconform.graph.formats.tflite.limits import Inexpressible, cannot_broadcast, check_rank
from nnconform.graph.model import STORAGE, Quant, TensorType
from nnconform.graph.ops.shapes import broadcast_shape


class Writer:
    """Appends operators for one of our nodes. Intermediate tensors are named after the node's first result."""

    def __init__(self, operators: list[Operator], name: str, result: TensorType) -> None:
        self.operators, self.name, self.result = operators, name, result
        self._made = 0

    def emit(self, code: str, *inputs: Tensor | None, gives: TensorType | None = None, **options: Any) -> Tensor:
        """Append an operator. Its result has the node's type, unless `gives` names another."""
        return self.emit_several(code, inputs, [gives or self.result], **options)[0]

    def emit_several(
        self, code: str, inputs: Sequence[Tensor | None], gives: Sequence[TensorType], **options: Any
    ) -> list[Tensor]:
        present = [tensor for tensor in inputs if tensor]
        dynamic = any(tensor.open_axes for tensor in present)
        check_rank(code, present)
        if cannot_broadcast(code, present):
            shape = broadcast_shape([tensor.type.shape for tensor in present])
            if dynamic or shape is None:
                raise Inexpressible(f"TFLite's {code} does not broadcast so many axes")
            inputs = [self.emit("BROADCAST_TO", x, self.indices(shape), gives=shaped(x.type, shape)) for x in present]
        outputs = [Tensor(self._new_name(), type_, open_axes=type_.rank * dynamic) for type_ in gives]
        self.operators.append(Operator(code, inputs, outputs, options))
        return outputs

    def elementwise(self, code: str, *inputs: Tensor) -> Tensor:
        shape = broadcast_shape([tensor.type.shape for tensor in inputs])
        return self.emit(code, *inputs, gives=inputs[0].type if shape is None else shaped(inputs[0].type, shape))

    def constant(self, value: Any, type_: TensorType) -> Tensor:
        array = np.asarray(value).astype(STORAGE[type_.dtype])
        return Tensor(self._new_name(), shaped(type_, array.shape), array)

    def indices(self, value: Any) -> Tensor:
        return self.constant(value, TensorType("int32", ()))

    def number(self, value: Any) -> Tensor:
        """A constant of the node's type that stands for `value`."""
        if quant := self.result.quant:
            limits = np.iinfo(STORAGE[self.result.dtype])
            value = np.clip(np.rint(value / quant.scales[0]) + quant.zero_point, limits.min, limits.max)
        return self.constant(value, self.result)

    def transposed(self, x: Tensor, perm: Sequence[int]) -> Tensor:
        return self.emit("TRANSPOSE", x, self.indices(perm), gives=shaped(x.type, [x.type.shape[i] for i in perm]))

    def expanded(self, x: Tensor, axis: int) -> Tensor:
        shape = list(x.type.shape)
        shape.insert(axis % (x.type.rank + 1), 1)
        return self.emit("EXPAND_DIMS", x, self.indices(axis), gives=shaped(x.type, shape))

    def cast(self, x: Tensor, to: str, quant: Quant | None = None) -> Tensor:
        """A cast to the same type gives the integers a scale, or takes theirs away."""
        gives = TensorType(to, x.type.shape, quant)
        return self.emit("CAST", x, gives=gives, inDataType=type_code(x.type.dtype), outDataType=type_code(to))

    def in_floats(self, x: Tensor, compute: Callable[[Tensor], Tensor]) -> Tensor:
        """Compute between a DEQUANTIZE and a QUANTIZE, where TFLite has no quantized kernel."""
        if not x.type.quant:
            return compute(x)
        quantized, self.result = self.result, TensorType("float32", self.result.shape)
        real = compute(self.emit("DEQUANTIZE", x, gives=TensorType("float32", x.type.shape)))
        self.result = quantized
        return self.emit("QUANTIZE", real)

    def _new_name(self) -> str:
        self._made += 1
        return f"{self.name}/{self._made}"


Row = Callable[..., Tensor]
"""A row takes the writer, the operands and the attributes by name, and returns the result."""


def shaped(type_: TensorType, shape: Sequence[int]) -> TensorType:
    return replace(type_, shape=tuple(shape))
