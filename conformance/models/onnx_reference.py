"""An .onnx file on ONNX Runtime with optimizations off, which gives every intermediate value."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from nnconform.graph.formats.onnx import reader, reader_rows
from nnconform.graph.model import Array, Case, Tensors
from nnconform.oracles import ort_oracle

_NO_KERNEL = re.compile(
    r"Fatal error: (?P<domain>\S*):(?P<custom>\S+)\(-?\d+\) is not a registered"
    r"|No Op registered for (?P<unknown>\S+)"
    r"|Could not find an implementation for (?P<op>\S+)\(\d+\) node with name '(?P<node>.*)'"
)
_NUMPY_TYPES = re.compile(r"tensor\((float|float16|double|bool|u?int(8|16|32|64))\)")


class OnnxReference:
    name = "ONNX Runtime without optimizations"
    dialect = reader_rows.DIALECT

    def __init__(self, data: bytes, path: Path) -> None:
        model = reader.load(data, path)
        self.file: bytes = model.SerializeToString()
        self._model = reader.inlined(model)
        self.source = reader.source_of(self._model)
        graph = self._model.graph
        self._declared = {i.name: i.type.tensor_type for i in (*graph.output, *graph.value_info)}
        self.without_kernel: list[str] = []
        self._session: Any = None
        self._guessed: set[str] = set()

    def run(self, inputs: Tensors) -> dict[str, Array]:
        try:
            return self._run(inputs)
        except Exception:
            if not self._guessed:
                raise
        self._drop_what_was_guessed()
        return self._run(inputs)

    def _run(self, inputs: Tensors) -> dict[str, Array]:
        self._session = self._session or self._loaded()
        names = [output.name for output in self._session.get_outputs() if _NUMPY_TYPES.fullmatch(output.type)]
        return {**inputs, **dict(zip(names, self._session.run(names, inputs), strict=True))}

    def weights(self) -> dict[str, Array]:
        return {tensor.name: numpy_helper.to_array(tensor) for tensor in self._model.graph.initializer}

    @staticmethod
    def evaluate(case: Case) -> Iterator[Sequence[Array]]:
        with suppress(Exception):  # ONNX Runtime has no one base class for its errors.
            yield ort_oracle.run(case)[0]

    def _loaded(self) -> Any:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime as ort

        settings, graph = ort.SessionOptions(), self._model.graph
        settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        settings.intra_op_num_threads, settings.log_severity_level, settings.enable_cpu_mem_arena = 1, 4, False
        del graph.output[:]
        graph.output.extend(onnx.ValueInfoProto(name=name) for node in graph.node for name in node.output if name)
        while True:
            try:
                return ort.InferenceSession(
                    self._model.SerializeToString(), settings, ["CPUExecutionProvider"], enable_fallback=0
                )
            except Exception as error:
                if not self._stand_in(_NO_KERNEL.search(str(error))):
                    raise

    def _stand_in(self, lacking: re.Match[str] | None) -> bool:
        """Replace the nodes that ONNX Runtime has no kernel for, so that those after them still get values.

        A result whose shape is declared gets made-up values. For any other we guess that it equals the first operand.
        """
        if not lacking:
            return False
        graph, op = self._model.graph, lacking["custom"] or lacking["unknown"] or lacking["op"]
        nodes = [n for n in graph.node if n.op_type == op and lacking["node"] in (None, n.name) and op != "Identity"]
        for node in nodes:
            self.without_kernel.append(reader.step_of(node).op)
            graph.node.remove(node)
            for name in filter(None, node.output):
                type_ = self._declared.get(name)
                if type_ and type_.HasField("shape") and all(dim.dim_value > 0 for dim in type_.shape.dim):
                    made_up = np.random.default_rng(0).random([dim.dim_value for dim in type_.shape.dim])
                    value = numpy_helper.from_array(made_up.astype(helper.tensor_dtype_to_np_dtype(type_.elem_type)))
                    graph.node.append(helper.make_node("Constant", [], [name], value=value))
                else:
                    graph.node.append(helper.make_node("Identity", node.input[:1], [name]))
                    self._guessed.add(name)
        return bool(nodes)

    def _drop_what_was_guessed(self) -> None:
        """A guess was wrong, so nothing that depends on one can be run."""
        graph, unknown = self._model.graph, self._guessed
        for step in self.source.steps:
            if unknown.intersection(step.inputs):
                unknown.update(filter(None, step.outputs))
        for position in reversed(range(len(graph.node))):
            if unknown.intersection(graph.node[position].output):
                del graph.node[position]
        self._session, self._guessed = None, set()
