"""Whether the last node of a failing case matters, or only brings out what an earlier node has done wrong.

A node can hand on a view with the wrong strides, or a wrongly inferred shape. It then passes alone, and fails with
many readers. That is one defect, so its fingerprint must not name the reader. The last node need not even read it: a
result that is never written may show only once another node has used the same memory.

The last op of the fingerprint is `any` if a reader from an unrelated family fails too, and no pass is to blame. The
reader of a later failure must then pass alone, or else it holds another defect.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

from nnconform.conformance.findings.pattern import ANY_OP, op_in
from nnconform.conformance.findings.traits import UNUSUAL, Part, trait_named, traits_of
from nnconform.conformance.triage.edits.values import ramp
from nnconform.conformance.triage.explainer import Explanation, fails_alone
from nnconform.graph.editing import Sketch
from nnconform.graph.model import Attrs, Case, Node, Shape
from nnconform.graph.ops.table import OPS
from nnconform.graph.validity import defects

_READERS: Mapping[str, tuple[Attrs, Callable[[Shape], Shape] | None]] = {
    "Abs": ({}, None),
    "Sigmoid": ({}, None),
    "Softmax": ({"axis": 0}, None),
    "ReduceSum": ({"axes": (-1,), "keepdims": True}, None),
    "Sub": ({}, tuple),
    "Concat": ({"axis": 0}, tuple),
    "MatMul": ({}, lambda shape: (*shape[:-2], *shape[-1:], 1)),
}
"""One op of each of several families, with its attributes and the shape of its second operand."""


def for_any_reader(explanation: Explanation, case: Case, fails: Callable[[Case], bool]) -> Explanation:
    """Widen the explanation if the case also fails with a last node of an unrelated family."""
    pattern, last = explanation.pattern, case.graph.nodes[-1]
    if pattern.is_for_any_op or len(pattern.ops) == 1 or defects(case.graph) or case.graph.dynamic:
        return explanation
    own = {OPS[op_in(op)].family for op in pattern.ops[-1]}
    variants = (_read_by(op, case, last) for op in _READERS if OPS[op].family not in own)
    if not (witness := next((v for v in variants if v and fails(v) and not fails_alone(v, -1, fails)), None)):
        return explanation
    needs = tuple(name for name in pattern.needs if trait_named(name).holds(Part.whole(witness)))
    wider = replace(pattern, ops=(*pattern.ops[:-1], ANY_OP), needs=needs)
    return replace(explanation, pattern=wider, subjects=(*explanation.subjects[:-1], "ops of several families"))


def _read_by(op: str, case: Case, last: Node) -> Case | None:
    """The case with another op in place of its last node, if that is valid and brings in nothing unusual."""
    graph, sketch, (attrs, side_shape) = case.graph, Sketch.of(case), _READERS[op]
    source = next((name for name in last.inputs if name not in graph.operands), last.inputs[0])
    type_ = graph.types[source]
    sides = {"side": (ramp(replace(type_, shape=side_shape(type_.shape))),)} if side_shape else {}
    result = replace(type_, quant=type_.quant and (OPS[op].fixed_quant(type_.dtype) or type_.quant))
    sketch = sketch.with_node(last, Node(op, (source, *sides), last.output, result, attrs))
    outputs = [name for name in graph.outputs if name not in last.outputs] + [last.output]
    quants = {**sketch.quants, "side": type_.quant}
    variant = replace(sketch, values={**sketch.values, **sides}, quants=quants, outputs=outputs).build()
    if not variant or defects(variant.graph) or len(variant.graph.nodes) < len(graph.nodes):
        return None
    return variant if traits_of(variant, UNUSUAL) <= traits_of(case, UNUSUAL) else None
