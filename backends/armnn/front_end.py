"""Rewriting a graph so that ops which are one layer to Arm NN have one name, as its parsers do."""

from dataclasses import replace

import numpy as np

from nnconform.graph.model import Graph, Node, Quant
from nnconform.graph.ops.lowering.plain import in_plain_ops
from nnconform.graph.ops.lowering.table import is_lowered
from nnconform.graph.ops.table import OPS
from nnconform.graph.validity import defects, least_opset

_QUANTIZED = {"int8": "qint8", "uint8": "quint8"}


def needs_lowering(graph: Graph, node: Node) -> bool:
    """Arm NN has layers for a few of the ops that are lowered everywhere else."""
    if OPS[node.op].family == "global pooling":
        return graph.types[node.inputs[0]].rank != 4
    return node.op not in ("InstanceNormalization", "LRN", "GatherND") and is_lowered(graph, node)


def as_given(graph: Graph) -> Graph:
    """An invalid graph stays as it is, because a rewrite could mend it."""
    if defects(graph):
        return graph
    given = in_plain_ops(graph, needs_lowering)
    for node in given.nodes:
        if node.op in ("Identity", "Squeeze", "Unsqueeze"):
            given = _with(given, replace(node, op="Reshape", attrs={"shape": node.type.shape}))
        elif node.op == "DequantizeLinear":
            given = _dequantizing(given, node)
    return graph if given is graph else replace(given, opset=max(given.opset, least_opset(given.types, given.nodes)))


def _with(graph: Graph, new: Node) -> Graph:
    return replace(graph, nodes=tuple(new if node.output == new.output else node for node in graph.nodes))


def _dequantizing(graph: Graph, node: Node) -> Graph:
    """The scale and the zero point become part of the operand's type, so nothing else may use those three."""
    name, *parameters = node.inputs
    type_, values = graph.types[name], [graph.constants[one] for one in parameters if one in graph.constants]
    uses = [*graph.outputs, *(one for reader in graph.nodes for one in reader.inputs)]
    is_apart = all(one in graph.operands and uses.count(one) == 1 for one in node.inputs)
    is_fixed = len(values) == len(parameters) and not values[0].shape and 0 < values[0] < np.inf
    if not (is_apart and is_fixed and type_.dtype in _QUANTIZED):
        return graph
    quantized = replace(type_, dtype=_QUANTIZED[type_.dtype], quant=Quant((float(values[0]),), *map(int, values[1:])))
    operands = {one: quantized if one == name else old for one, old in graph.operands.items() if one not in parameters}
    constants = {one: value for one, value in graph.constants.items() if one in operands}
    new = replace(node, op="Dequantize", inputs=(name,), attrs={})
    return _with(replace(graph, operands=operands, constants=constants), new)
