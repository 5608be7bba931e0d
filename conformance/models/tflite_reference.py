"""A .tflite file on LiteRT's reference kernels, which give every intermediate value."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from nnconform.backends.litert.adapter import invoke
from nnconform.conformance.models.onnx_reference import OnnxReference
from nnconform.graph.formats.tflite import reader, reader_rows
from nnconform.graph.formats.tflite.encoding import schema
from nnconform.graph.formats.tflite.writer import Inexpressible, to_tflite
from nnconform.graph.model import Array, Case, Tensors

_SHIPPED_CUSTOM_OPS = ("CUSTOM TFLite_Detection_PostProcess", "CUSTOM Mfcc", "CUSTOM AudioSpectrogram")


def _interpreter(file: bytes) -> Any:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    return Interpreter(
        model_content=file,
        num_threads=1,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )


class TfliteReference:
    name = "LiteRT's reference kernels"
    dialect = reader_rows.DIALECT

    def __init__(self, data: bytes, path: Path) -> None:
        model, self.source = reader.load(data)
        self.file = reader.with_inputs_by_name(data, self.source)
        foreign = {
            index: step
            for index, step in enumerate(self.source.steps)
            if step.op.startswith(("CUSTOM", "operator")) and step.op not in _SHIPPED_CUSTOM_OPS
        }
        self.without_kernel = [step.op for step in foreign.values()]
        self._made_up = [int(name) for step in foreign.values() for name in step.outputs]
        self._runnable = _without(model, list(foreign), self._made_up) if foreign else data
        self._loaded: Any = None

    def run(self, inputs: Tensors) -> dict[str, Array]:
        interpreter = self._loaded = _interpreter(self._runnable)
        given = {int(name): array for name, array in inputs.items()}
        for details in interpreter.get_input_details():
            if (index := details["index"]) in self._made_up:
                given[index] = np.asarray(np.random.default_rng(0).random(details["shape"]), details["dtype"])
            interpreter.resize_tensor_input(index, given[index].shape)
        interpreter.allocate_tensors()
        for index, array in given.items():
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return self._read([name for step in self.source.steps for name in step.outputs]) | dict(inputs)

    def weights(self) -> dict[str, Array]:
        return self._read(list(self.source.weights))

    def _read(self, names: Sequence[str]) -> dict[str, Array]:
        values = {}
        for name in filter(None, names):
            with suppress(ValueError):  # LiteRT cannot return a resource, nor some empty tensors.
                values[name] = np.asarray(self._loaded.get_tensor(int(name)))
        for details in self._loaded.get_tensor_details() if len(values) < len(names) else ():
            if str(details["index"]) in names and 0 in details["shape"]:
                values[str(details["index"])] = np.empty(details["shape"], details["dtype"])
        return values

    @staticmethod
    def evaluate(case: Case) -> Iterator[Sequence[Array]]:
        """The case's outputs on LiteRT, and then on ONNX Runtime.

        LiteRT comes first, so that a defect in one of its kernels is not blamed on the importer.
        """
        with suppress(Inexpressible, RuntimeError, ValueError):
            yield invoke(_interpreter(to_tflite(case.graph)), dict(case.runs[0]))
        yield from OnnxReference.evaluate(case)


def _without(model: Any, operators: Sequence[int], results: Sequence[int]) -> bytes:
    """The model with inputs in place of the results of some operators."""
    import flatbuffers

    graph = model.subgraphs[0]
    codes = {graph.operators[index].opcodeIndex for index in operators}
    graph.operators = [operator for index, operator in enumerate(graph.operators) if index not in operators]
    graph.inputs = [*graph.inputs, *results]
    for index in codes:  # A runtime resolves every code, used or not.
        model.operatorCodes[index] = schema().OperatorCodeT()
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
