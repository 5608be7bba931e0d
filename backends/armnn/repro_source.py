"""The statements of `repro.cpp` that build a network. They follow the model text that the worker is given."""

import re
from dataclasses import replace

import numpy as np

from nnconform.backends.armnn.front_end import as_given
from nnconform.backends.armnn.model_text import dtypes_of, encode
from nnconform.backends.armnn.repro_layers import ROWS, Line, real, shape, spelled
from nnconform.backends.literals import Withheld, cpp_numbers
from nnconform.graph.model import STORAGE, Array, Graph, Tensors

OWN_BUILD = (
    '${CXX:-c++} -std=c++17 repro.cpp -I"$ARMNN/include" -L"$ARMNN/lib" -Wl,-rpath,"$ARMNN/lib" -larmnn -pthread'
    " -o repro && $EMULATOR ./repro $BACKENDS"
)
TYPES = {
    "float32": ("float", "Float32"),
    "float16": ("Half", "Float16"),
    "int32": ("int32_t", "Signed32"),
    "int64": ("int64_t", "Signed64"),
    "int8": ("int8_t", "QAsymmS8"),
    "uint8": ("uint8_t", "QAsymmU8"),
    "bool": ("uint8_t", "Boolean"),
}
"""For each of NumPy's type names, this gives the type of an element in C++ and Arm NN's `DataType`."""


class Network:
    """`paragraphs` holds the statements, layer by layer. Inputs and outputs are bound in order, from 0."""

    def __init__(self, graph: Graph, withheld: Withheld) -> None:
        graph = as_given(graph)
        self._graph, self._tensors, self._withheld = graph, list(graph.types), withheld
        is_plain = all(re.fullmatch(r"[a-z][\d_]+", name) for name in self._tensors)
        self._names = self._tensors if is_plain else [f"t{position}" for position in range(len(self._tensors))]
        self._lines = [self._parsed(text) for text in encode(graph).decode().split("\n")[1:]]
        self._added: set[int] = set()
        self.paragraphs: list[list[str]] = [[]]
        self.outputs = 0
        dtypes = dtypes_of(graph)
        self.output_types = [TYPES[STORAGE[dtypes[name]].name] for name in graph.outputs]
        for position, line in enumerate(self._lines):
            if line.op == "Input":
                binding = list(graph.inputs).index(self._tensors[position])
                self._wire(self._names[position], f"network->AddInputLayer({binding})", [], line)
            elif line.op == "Slot":
                owner = self._names[int(line.fields["of"])]
                self._wire(self._names[position], f"&{owner}->GetOwningIConnectableLayer()", [], line)
            elif line.op in ("Output", "Discard"):
                self._output(line)
            elif line.op != "Constant":
                self._layer(self._names[position], line)

    def inputs(self, values: Tensors) -> list[str]:
        """The optimizer removes an input that no output needs, and then it is an error to supply one."""
        graph = self._graph
        needed = {*graph.outputs, *(name for node in graph.nodes_behind(graph.outputs) for name in node.inputs)}
        bound = [(binding, name) for binding, name in enumerate(graph.inputs) if name in needed]
        return [f"{{{binding}, {self._data(self._tensors.index(name), values[name])}}}" for binding, name in bound]

    def _parsed(self, text: str) -> Line:
        op, *words = text.split(" ")
        line = Line(op, dict(word.split("=", 1) for word in words))
        sources = line.numbers("in") if "in" in line.fields else []
        return replace(line, constant=[self._tensors[source] in self._graph.constants for source in sources])

    def _layer(self, name: str, line: Line) -> None:
        call, sources, descriptor = ROWS[line.op](line), line.numbers("in"), f"{name}Descriptor"
        self.paragraphs.append([])
        operands = [self._operand(source) for source in (sources if call.parameters is None else sources[:1])]
        statements = [f"{call.layer}Descriptor @"] if call.members else list(call.statements)
        statements += [f"@.m_{member} = {spelled(value)}" for member, value in call.members.items()]
        for member, at in call.uniform.items():
            value = self._graph.constants[self._tensors[sources[at]]][:1]
            statements.append(f"@.m_{member} = Numbers({cpp_numbers(value, self._withheld)})[0]")
        self.paragraphs[-1] += [statement.replace("@", descriptor) for statement in statements]
        held = ["EmptyOptional()" if at is None else self._constant(sources[at]) for at in call.parameters or ()]
        arguments = ", ".join([*[descriptor] * bool(statements), *held, f'"{name}"'])
        self._wire(name, f"network->Add{call.layer}Layer({arguments})", operands, line)

    def _output(self, line: Line) -> None:
        (source,) = line.numbers("in")
        self.paragraphs += [] if self.outputs else [[]]
        name = self._operand(source)
        self.paragraphs[-1].append(f"{name}->Connect(network->AddOutputLayer({self.outputs})->GetInputSlot(0))")
        self.outputs += 1

    def _operand(self, position: int) -> str:
        """A constant becomes a layer when a slot first reads it."""
        name, line = self._names[position], self._lines[position]
        if line.op == "Constant" and position not in self._added:
            self._added.add(position)
            self.paragraphs[-1].append(f"const ConstTensor {name}Data = {self._constant(position)}")
            layer = f"network->AddConstantLayer({name}Data)"
            self.paragraphs[-1].append(f"auto* {name} = Wire({layer}, {{}}, {name}Data.GetInfo())")
        return name

    def _wire(self, name: str, layer: str, operands: list[str], line: Line) -> None:
        arguments = [layer, spelled(operands), _info(line, self._withheld), *filter(None, [line.fields.get("slot")])]
        self.paragraphs[-1].append(f"auto* {name} = Wire({', '.join(arguments)})")

    def _constant(self, position: int) -> str:
        return self._data(position, self._graph.constants[self._tensors[position]])

    def _data(self, position: int, values: Array) -> str:
        line, numbers = self._lines[position], cpp_numbers(values, self._withheld)
        return f"Data<{TYPES[line.fields['type']][0]}>({_info(line, self._withheld)}, {numbers})"


def _info(line: Line, withheld: Withheld) -> str:
    sizes = shape(line.numbers("shape")) if "shape" in line.fields else "TensorShape(Dimensionality::NotSpecified)"
    dtype, quantization = TYPES[line.fields["type"]][1], []
    if "scales" in line.fields:
        scales = line.fields["scales"].split(",")
        quantization = [real(scales[0]), line.fields["zero"]]
        if "channels" in line.fields:
            dtype = dtype.replace("QAsymm", "QSymm")
            quantization = [f"Scales({cpp_numbers(np.array(scales, np.float32), withheld)})", line.fields["channels"]]
    return f"TensorInfo({', '.join([sizes.replace('TensorShape{', '{'), f'DataType::{dtype}', *quantization])})"


HELPERS = {"Network": Network, "spelled": spelled, "OWN_BUILD": OWN_BUILD}
"""The names that the two templates in this folder use."""
