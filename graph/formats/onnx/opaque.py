"""Carrying ONNX nodes as they stand. This imports `onnx`, which is slow, so only graphs that need it import this.

A sequence, a string or another type that NumPy lacks can only lie inside an opaque node. So a node that reads one is
carried together with the nodes that make it.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper

from nnconform.graph.errors import InputError
from nnconform.graph.formats.onnx import encoding
from nnconform.graph.model import DEFAULT_OPSET, Array
from nnconform.graph.ops.opaque import Carried, op_named, positions_in

DEFAULT_DOMAINS = ("", "ai.onnx")
_LONGEST_LIST = 12
"""A list of integers up to this length is taken for sizes or axes, and is shown."""
_SCALING = ("Quantize", "QLinear", "QGemm", "QAttention", "QOrdered")


def bodies_of(node: onnx.NodeProto) -> list[tuple[str, onnx.GraphProto]]:
    return [(attr.name, g) for attr in node.attribute for g in [*[attr.g] * attr.HasField("g"), *attr.graphs]]


def with_inner(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for _, body in bodies_of(node):
            yield from with_inner(body.node)


def tensors_in(message: Any) -> Iterator[onnx.TensorProto]:
    """Find the tensors in subgraphs, attributes and functions too. A runtime would open the file of any we miss."""
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from tensors_in(child)


def rename(graph: onnx.GraphProto, fresh: Callable[[str], str], outer: Mapping[str, str]) -> None:
    """Give a fresh name to every tensor that the graph or a graph inside it defines."""
    stored = [*graph.initializer, *(sparse.values for sparse in graph.sparse_initializer)]
    defined = [*(entry.name for entry in (*graph.input, *stored)), *(name for n in graph.node for name in n.output)]
    names = {**outer, **{name: fresh(name) for name in dict.fromkeys(defined) if name}}
    for entry in (*graph.input, *graph.output, *graph.value_info, *stored):
        entry.name = names.get(entry.name, entry.name)
    for node in graph.node:
        for listed in (node.input, node.output):
            listed[:] = [names.get(name, name) for name in listed]
        for _, body in bodies_of(node):
            rename(body, fresh, names)


def carry(
    model: onnx.ModelProto, nodes: Sequence[onnx.NodeProto], stored: Sequence[onnx.TensorProto], operands: Sequence[str]
) -> Carried:
    """The last node is the operator. Any others, and the `stored` tensors, give it what our types cannot hold."""
    inputs, outputs = ([onnx.ValueInfoProto(name=n) for n in names if n] for names in (operands, nodes[-1].output))
    domains = {node.domain for node in with_inner(nodes)} | set(DEFAULT_DOMAINS)
    alone = helper.make_model(
        helper.make_graph(nodes, "carried", inputs, outputs, stored),
        ir_version=max(model.ir_version, 4),
        opset_imports=[entry for entry in model.opset_import if entry.domain in domains],
    )
    serials = count()
    rename(alone.graph, lambda name: f"t{next(serials)}", {})
    for node in with_inner(alone.graph.node):  # The user's own words must not reach a report.
        for field in ("name", "doc_string", "metadata_props"):
            node.ClearField(field)
        for key, body in bodies_of(node):
            body.name = key
            body.ClearField("doc_string")
    return described(alone.SerializeToString())


def described(file: bytes) -> Carried:
    """Raises `InputError`."""
    try:
        model = onnx.ModelProto.FromString(file)
        *before, last = model.graph.node
    except Exception:  # Each implementation of protocol buffers has its own errors.
        raise InputError("is not an ONNX model with a node") from None
    if any(tensor.data_location == onnx.TensorProto.EXTERNAL for tensor in tensors_in(model)):
        raise InputError("must not have external data")
    settings = [(attr.name, _shown(attr)) for attr in last.attribute]
    settings += [(f"{node.op_type}.{attr.name}", _shown(attr)) for node in before for attr in node.attribute]
    settings += [("after", "+".join(node.op_type for node in before))] * bool(before)
    settings += [("constants", "")] * bool(model.graph.initializer)
    if last.domain == "ai.onnx.ml":  # These ops keep their weights in plain attributes.
        settings = [(key, "") for key, _ in settings]
    op = last.op_type if last.domain in DEFAULT_DOMAINS else f"{last.domain}.{last.op_type}"
    is_scaled = any(word in node.op_type for node in with_inner(model.graph.node) for word in _SCALING)
    counts = len(model.graph.input), len(model.graph.output)
    reads = positions_in([entry.name for entry in model.graph.input], last.input)
    return Carried(op_named("onnx", op), file, counts, reads, tuple(settings), is_scaled, _opsets(model))


def _shown(attr: onnx.AttributeProto) -> str:
    if attr.type in (attr.INT, attr.FLOAT):
        return str(attr.i if attr.type == attr.INT else np.float32(attr.f))
    if attr.type == attr.INTS and len(attr.ints) <= _LONGEST_LIST and not attr.name.startswith("pool"):
        return f"[{','.join(map(str, attr.ints))}]"
    if attr.type == attr.STRING or attr.name == "activations":
        text = b",".join([attr.s] if attr.type == attr.STRING else attr.strings).decode(errors="replace")
        return (text or '""') * (len(text) <= 64)
    if attr.type == attr.GRAPH:
        inner = list(with_inner(attr.g.node))
        is_public = not any(tensors_in(attr.g)) and all(_shown(a) for node in inner for a in node.attribute)
        is_public &= all(node.op_type != "Constant" and node.domain != "ai.onnx.ml" for node in inner)
        return f"{{{' '.join(node.op_type for node in inner)}}}" * is_public
    return ""


def _opsets(model: onnx.ModelProto) -> range:
    own = next((entry.version for entry in model.opset_import if entry.domain in DEFAULT_DOMAINS), 1)
    every = range(1, max(own, onnx.defs.onnx_opset_version()) + 1)
    ops = {node.op_type for node in with_inner(model.graph.node) if node.domain in DEFAULT_DOMAINS}
    alike = [opset for opset in every if all(_versions(op).get(opset) == _versions(op).get(own) for op in ops)]
    return range(min(alike, default=own), max(alike, default=own) + 1)


@lru_cache(maxsize=512)
def _versions(op: str) -> dict[int, int]:
    """The version of the op that each opset has."""
    versions = {}
    for opset in range(1, onnx.defs.onnx_opset_version() + 1):
        with suppress(onnx.defs.SchemaError):
            versions[opset] = onnx.defs.get_schema(op, opset).since_version
    return versions


def alone(carried: Carried, operands: Sequence[Array]) -> tuple[bytes, dict[str, Array]]:
    """The operator as a model that takes these operands, and its inputs by name."""
    model = onnx.ModelProto.FromString(carried.file)
    # A reference may not read the file's own versions, so it gets older ones in which the operator means the same.
    for imported in (entry for entry in model.opset_import if entry.domain in DEFAULT_DOMAINS):
        imported.version = min(imported.version, max(carried.opsets.start, DEFAULT_OPSET))
    with suppress(ValueError):
        model.ir_version = max(helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True), 8)
    for entry, array in zip(model.graph.input, operands, strict=True):
        entry.type.CopyFrom(helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape))
    return model.SerializeToString(), {e.name: array for e, array in zip(model.graph.input, operands, strict=True)}


def spliced(file: bytes, nodes: Iterable[encoding.Node], carried: Mapping[str, Carried]) -> bytes:
    """Put operators in the place of the nodes that stand for them. `carried` has each by its node's first result."""
    model = onnx.ModelProto.FromString(file)
    written, domains = list(model.graph.node), dict[str, Any]()
    del model.graph.node[:]
    for node, plain in zip(nodes, written, strict=True):
        if node.outputs[0] not in carried:
            model.graph.node.append(plain)
            continue
        part = onnx.ModelProto.FromString(carried[node.outputs[0]].file)
        _wire(part.graph, node)
        model.graph.node.extend(part.graph.node)
        model.graph.initializer.extend(part.graph.initializer)
        domains |= {entry.domain: entry for entry in part.opset_import if entry.domain not in DEFAULT_DOMAINS}
    model.opset_import.extend(domains.values())
    return bytes(model.SerializeToString())


def _wire(graph: onnx.GraphProto, node: encoding.Node) -> None:
    ends = zip((*graph.input, *graph.output), (*node.inputs, *node.outputs), strict=True)
    names = {entry.name: name for entry, name in ends}
    rename(graph, lambda name: names.get(name, f"{node.name}/{name}"), {})


def without_each_attribute(carried: Carried) -> Iterator[Carried]:
    for position in range(len(onnx.ModelProto.FromString(carried.file).graph.node[-1].attribute)):
        model = onnx.ModelProto.FromString(carried.file)
        del model.graph.node[-1].attribute[position]
        yield described(model.SerializeToString())
