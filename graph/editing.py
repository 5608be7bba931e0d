"""Making a new case from an old one, with the result types inferred again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

from nnconform.graph.builder import Builder
from nnconform.graph.errors import Defect
from nnconform.graph.model import Array, Case, Graph, Node, Quant, Shape
from nnconform.graph.validity import defects, infer

Values = tuple[Array, ...]
"""An operand's value in each run. A constant has one."""


@dataclass(frozen=True)
class Sketch:
    """A case taken apart. Its node types may be stale, and parts of it unused."""

    values: Mapping[str, Values]
    constants: frozenset[str]
    nodes: Sequence[Node]
    outputs: Sequence[str]
    declares_shapes: bool
    quants: Mapping[str, Quant | None]
    """Of the operands, and of any result that may become one."""
    misdeclared: frozenset[str]
    """Results whose declared type is wrong on purpose, and so is kept."""
    from_model: bool
    private: frozenset[str]
    """An operand stays here however it is cropped, rounded or cast, until all of it is replaced."""
    opset: int

    @staticmethod
    def of(case: Case) -> "Sketch":
        graph = case.graph
        values = {
            name: (graph.constants[name],) if name in graph.constants else tuple(run[name] for run in case.runs)
            for name in graph.operands
        }
        wrong = frozenset(node.output for node, defect in defects(graph) if defect.name == "declared-shape")
        quants = {name: type_.quant for name, type_ in graph.types.items()}
        constants, origin = frozenset(graph.constants), (graph.from_model, graph.private, graph.opset)
        return Sketch(values, constants, graph.nodes, graph.outputs, graph.declares_shapes, quants, wrong, *origin)

    def with_values(self, change: Callable[[Array], Array], names: Sequence[str] | None = None) -> "Sketch":
        changed = {name: tuple(map(change, self.values[name])) for name in (self.values if names is None else names)}
        return replace(self, values={**self.values, **changed})

    def with_node(self, old: Node, new: Node) -> "Sketch":
        return replace(self, nodes=[new if node is old else node for node in self.nodes])

    def with_declared(self, change: Callable[[Shape], Shape]) -> "Sketch":
        """Change the declared shapes, which only matters where they cannot be inferred."""
        nodes = [replace(node, type=replace(node.type, shape=change(node.type.shape))) for node in self.nodes]
        return replace(self, nodes=nodes)

    def build(self) -> Case | None:
        """The case, with what is unused dropped and the tensors renamed in order; None if it has no node."""
        nodes = [node for node in self.nodes if node.output not in self.values]
        outputs = [name for name in dict.fromkeys(self.outputs) if name not in self.values]
        builder, names = Builder(), {}
        for node in Graph({}, {}, tuple(nodes), ()).nodes_behind(outputs):
            for name in node.inputs:
                if name not in names:
                    names[name] = self._add_operand(builder, name)
            inputs = [names[name] for name in node.inputs]
            try:
                type_ = infer(node.op, [builder.types[name] for name in inputs], node.attrs, node.type.quant)
            except Defect:
                type_ = node.type
            declared = replace(type_, shape=node.type.shape) if node.output in self.misdeclared else type_
            names[node.output] = builder.node(node.op, *inputs, declared=declared, **node.attrs)
        if not outputs:
            return None
        return builder.case(
            *(names[name] for name in outputs),
            declares_shapes=self.declares_shapes,
            from_model=self.from_model,
            private=(names[name] for name in self.private & names.keys()),
            opset=self.opset,
        )

    def _add_operand(self, builder: Builder, name: str) -> str:
        values, quant = self.values[name], self.quants.get(name)
        if quant and quant.axis is not None and quant.axis < values[0].ndim:  # Its axis may have been resized.
            quant = replace(quant, scales=tuple(islice(cycle(quant.scales), values[0].shape[quant.axis])))
        return builder.constant(values[0], quant) if name in self.constants else builder.input(*values, quant=quant)
