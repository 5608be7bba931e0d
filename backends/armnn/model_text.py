"""Writing a graph as the text that the worker reads, and giving Arm NN's outputs the graph's shapes.

The first line holds settings. Each other line is one layer, as a name and `key=value` words; `in` lists the
lines that it reads, counted from 0. A layer without `shape` has its shape inferred. If a layer has several results, a
`Slot` line stands for each result after the first.

    Network infer=0
    Input type=int8 scales=0.5 zero=3 shape=2,3 name=78
    Constant type=int8 scales=0.25 zero=0 shape= data=04
    Add in=0,1 type=int8 scales=1.0 zero=0 shape=2,3
    Output in=2
"""

from collections.abc import Sequence
from typing import Any

from nnconform.backends.armnn.front_end import as_given, needs_lowering
from nnconform.backends.armnn.rows import ROWS, at_least_rank_1
from nnconform.backends.target import Unsupported
from nnconform.graph.model import NARROW, STORAGE, Array, Attrs, Graph, Quant
from nnconform.graph.ops.quantized import operand_quants
from nnconform.graph.ops.table import family
from nnconform.graph.validity import defects, true_types

MAX_RANK = 5

_KEEP_SCALARS = {*family("unary"), *family("activation"), *family("conversion")}
"""These ops copy their operand's shape, so a scalar stays a scalar."""


def encode(graph: Graph) -> bytes:
    _check_expressible(graph := as_given(graph))
    lines = [_line("Network", infer=not graph.declares_shapes)]
    position = {name: index for index, name in enumerate(graph.types)}
    quants, scalars, dtypes = _quants(graph), _scalars(graph), dtypes_of(graph)
    for name, type_ in graph.operands.items():
        shape = type_.shape if name in scalars else at_least_rank_1(type_.shape)
        fields = {**_element(dtypes[name], quants[name]), "shape": shape}
        if name in graph.constants:
            lines.append(_line("Constant", **fields, data=graph.constants[name].astype(fields["type"]).tobytes()))
        else:
            lines.append(_line("Input", **fields, name=name.encode()))
    for node in graph.nodes:
        first, *rest = (_result(graph, name, dtypes[name], scalars) for name in node.outputs)
        sources = {"in": tuple(position[name] for name in node.inputs)}
        lines.append(_line(node.op, **sources, **first, **ROWS[node.op](graph, node)))
        lines += [_line("Slot", of=position[node.output], slot=at, **fields) for at, fields in enumerate(rest, 1)]
    lines += [_line("Output", **{"in": position[name]}) for name in graph.outputs]
    # Every result of a layer must go somewhere, so a spare one becomes an output that nobody reads.
    lines += [_line("Discard", **{"in": position[name]}) for name in graph.types if name in graph.spare]
    return "\n".join(lines).encode()


def decode(graph: Graph, outputs: Sequence[Array]) -> Sequence[Array]:
    """Arm NN gives [1] for a result of rank 0, and int32 for a shape. Anything else is left for the judge to see."""
    rank_0 = {index for index, name in enumerate(graph.outputs) if not graph.types[name].shape}
    sizes = {graph.outputs.index(n.output) for n in graph.nodes if n.op == "Shape" and n.output in graph.outputs}
    wide = (output.astype("int64") if index in sizes else output for index, output in enumerate(outputs))
    return [one.reshape(()) if index in rank_0 and one.shape == (1,) else one for index, one in enumerate(wide)]


def dtypes_of(graph: Graph) -> dict[str, str]:
    """Each tensor's type. A shape and the indices of GatherND are int32 in Arm NN, where ours are int64."""
    indices = {node.inputs[1] for node in graph.nodes if node.op == "GatherND"}
    narrow = indices | {node.output for node in graph.nodes if node.op == "Shape"}
    if any(narrow.intersection(node.inputs[:1] if node.op == "GatherND" else node.inputs) for node in graph.nodes):
        raise Unsupported("shapes and the indices of GatherNd are int32")
    return {name: "int32" if name in narrow else type_.dtype for name, type_ in graph.types.items()}


def _check_expressible(graph: Graph) -> None:
    for node in graph.nodes:
        if node.op not in ROWS or needs_lowering(graph, node):
            raise Unsupported(f"there is no layer for {'this form of ' * (node.op in ROWS)}{node.op}")
    if graph.dynamic:
        raise Unsupported("sizes are fixed once a network is loaded")
    if any(type_.rank > MAX_RANK for type_ in graph.types.values()):
        raise Unsupported(f"a tensor has rank {MAX_RANK} at most")
    # Arm NN is right to accept an invalid graph whose defect it cannot see.
    for node, defect in defects(graph):
        if node not in graph.nodes_behind(graph.outputs):
            raise Unsupported("a layer that no output needs is dropped unchecked")
        declared = at_least_rank_1(node.type.shape)
        if defect.name == "declared-shape" and declared == at_least_rank_1(true_types(graph.types, node)[0].shape):
            raise Unsupported("a result of rank 0 is declared as [1]")


def _scalars(graph: Graph) -> set[str]:
    """The tensors that are `Dimensionality::Scalar`. Any other of rank 0 has shape [1].

    A graph from a user's model has none, because Arm NN's parser and delegate give every scalar the shape [1].
    """
    scalars = {name for name, type_ in graph.operands.items() if not (type_.shape or graph.from_model)}
    for node in graph.nodes:
        if node.op in {*_KEEP_SCALARS, "Gather"} and node.inputs[-1] in scalars:
            scalars.add(node.output)
        elif node.op == "Gather" and not graph.types[node.inputs[1]].shape and node.type.shape:
            raise Unsupported("an imported or computed index of rank 0 has shape [1]")
    return scalars


def _quants(graph: Graph) -> dict[str, Quant | None]:
    """Each tensor's quantization. Arm NN stores a bias's scale in the tensor, while our graph derives it."""
    results = (name for node in graph.nodes for name in node.outputs)
    quants = {name: graph.types[name].quant for name in (*graph.outputs, *results)}
    for node in graph.nodes:
        for name, quant in zip(node.inputs, operand_quants(graph, node), strict=True):
            if quants.setdefault(name, quant) != quant:
                raise Unsupported("a quantized bias has a scale, so it is no plain int32")
    return {name: quants.get(name, type_.quant) for name, type_ in graph.types.items()}


def _result(graph: Graph, name: str, dtype: str, scalars: set[str]) -> Attrs:
    type_ = graph.types[name]
    shape = {"shape": type_.shape if name in scalars else at_least_rank_1(type_.shape)} if graph.declares_shapes else {}
    return {**_element(dtype, type_.quant), **shape}


def _element(dtype: str, quant: Quant | None) -> Attrs:
    if dtype == "float64" or dtype in NARROW:
        raise Unsupported(f"there is no {dtype}" + " without a scale" * (dtype in NARROW))
    fields: dict[str, Any] = {"type": STORAGE[dtype].name}
    if quant:
        fields |= {"scales": quant.scales, "zero": quant.zero_point}
        if len(quant.scales) > 1:  # To Arm NN's parser and delegate, one scale is always the whole tensor's.
            if dtype == "quint8":
                raise Unsupported("per-channel weights are signed")
            fields["channels"] = quant.axis
    return fields


def _line(layer: str, /, **fields: Any) -> str:
    return " ".join([layer, *(f"{key}={_word(value)}" for key, value in fields.items())])


def _word(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(_word, value))
    if isinstance(value, bytes):
        return value.hex()
    return str(int(value) if isinstance(value, bool) else value)
