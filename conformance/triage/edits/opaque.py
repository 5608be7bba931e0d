"""Keeping opaque nodes in step with an edit, and dropping their attributes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from nnconform.graph.editing import Sketch
from nnconform.graph.limits import past_model_limits
from nnconform.graph.model import Case, Graph, Node, Tensors, TensorType
from nnconform.graph.ops.opaque import Carried, Signature, carried_in
from nnconform.graph.validity import defects
from nnconform.oracles.expectation import model_values
from nnconform.oracles.opaque.coarse import is_run_as_usual, result_types, trusted
from nnconform.oracles.opaque.witnesses import Operands
from nnconform.oracles.rules.elementwise import Undefined


def with_types_asked(case: Case, parent: Case) -> Case | None:
    """Ask the references for the types of each opaque node, which any new shape or value may have changed.

    If the usual reference ran an operator in the `parent` and now does not, the edit has probably made it invalid.
    """
    for position in range(len(case.graph.nodes)):
        if carried := carried_in((node := case.graph.nodes[position]).attrs):
            before = Case(replace(case.graph, nodes=case.graph.nodes[:position]), case.runs)
            if defects(before.graph) or not (signatures := _signatures(before, node, carried, parent)):
                return None
            new = replace(node, attrs={"carried": replace(carried, signatures=signatures)})
            if signatures != carried.signatures:
                case = Sketch.of(case).with_node(node, new).build() or case
    return None if past_model_limits(case.graph.nodes, case.graph.types) else case


def _operands(graph: Graph, node: Node, values: Tensors) -> Operands:
    return [(TensorType.of(values[name], graph.types[name].quant), values[name]) for name in node.inputs]


@lru_cache(maxsize=4)
def _troubled_ops(case: Case) -> set[str]:
    """The ops of the opaque nodes that the usual reference does not run."""
    return {
        node.op
        for values in model_values(case)
        for node in case.graph.nodes
        if (carried := carried_in(node.attrs))
        and not (values.keys() >= set(node.inputs) and is_run_as_usual(carried, _operands(case.graph, node, values)))
    }


def _signatures(before: Case, node: Node, carried: Carried, parent: Case) -> tuple[Signature, ...]:
    signatures = []
    for values in model_values(before):
        if not values.keys() >= set(node.inputs):
            return ()
        operands = _operands(before.graph, node, values)
        types = tuple(type_ for type_, _ in operands)
        # TFLite's kernels check few types, and read another type's bytes as their own.
        if carried.form == "tflite" and [t.dtype for t in types] != [t.dtype for t in carried.signatures[0][0]]:
            return ()
        if not (is_run_as_usual(carried, operands) or node.op in _troubled_ops(parent)):
            return ()
        try:
            answer = trusted(carried, operands)
        except Undefined:
            return ()
        if not answer:
            return carried.signatures
        signatures.append((types, result_types(node, answer.results)))
    return tuple(dict.fromkeys(signatures))


def fewer_attributes(case: Case, sketch: Sketch) -> Iterator[Sketch]:
    for node in sketch.nodes:
        if (carried := carried_in(node.attrs)) and carried.form == "onnx":
            from nnconform.graph.formats.onnx.opaque import without_each_attribute

            for plainer in without_each_attribute(carried):
                new = replace(node, attrs={"carried": replace(plainer, signatures=carried.signatures)})
                yield sketch.with_node(node, new)
