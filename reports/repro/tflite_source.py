"""Reading a TFLite file back as calls of the functions in `make_tflite.py.jinja`."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np

from nnconform.backends.literals import Withheld, bracketed, literal, numbers
from nnconform.graph.formats.tflite.encoding import schema
from nnconform.graph.model import STORAGE, Array
from nnconform.reports.repro.source import MOST_NODES, Source, real, require

_NARROW = {f"Prepend{kind}Slot" for kind in ("Bool", "Int8", "Uint8", "Int32", "Float32", "UOffsetTRelative")}
"""The builder's methods for the options that the script can write. It gives each field four bytes."""


def tflite_source(file: bytes, withheld: Withheld) -> Source:
    """Raises `Unreadable`."""
    model = schema().ModelT.InitFromPackedBuf(file)
    (graph,) = model.subgraphs
    require(len(graph.operators) <= MOST_NODES and all(tensor.name for tensor in graph.tensors))
    names = [literal(tensor.name.decode()) for tensor in graph.tensors]
    require(len(set(names)) == len(names))

    def named(indices: Iterable[int]) -> str:
        return bracketed("[", (names[index] if index >= 0 else "None" for index in indices), "]")

    operators, rows = [], dict[str, str]()
    for operator in graph.operators:
        _require_only(operator, "opcodeIndex inputs outputs builtinOptionsType builtinOptions")
        op, row = _row(model.operatorCodes[operator.opcodeIndex], operator)
        require(rows.setdefault(op, row) == row)
        arguments = [op, named(operator.inputs), named(operator.outputs), *_options(operator.builtinOptions)]
        operators.append(bracketed("operator(", arguments, ")"))
    for tensor in graph.tensors:  # All are checked first, as writing one may already put its values into a file.
        _check_tensor(tensor)
    tensors = [
        bracketed(f"{name}: tensor(", _tensor(tensor, model.buffers[tensor.buffer].data, withheld), ")")
        for name, tensor in zip(names, graph.tensors, strict=True)
    ]
    metadata = [f"{literal(e.name.decode())}: {bytes(model.buffers[e.buffer].data)!r}" for e in model.metadata or ()]
    arguments = [
        bracketed("tensors={", tensors, "}", tall=True),
        bracketed("operators=[", operators, "]", tall=True),
        f"inputs={named(graph.inputs)}",
        f"outputs={named(graph.outputs)}",
        *[bracketed("metadata={", metadata, "}")] * bool(metadata),
    ]
    table = bracketed("{", (f"{op}: {row}" for op, row in rows.items()), "}", tall=True)
    call = bracketed("make_model(", arguments, ")", tall=True)
    return Source(call, table, literal(model.description.decode()), bool(metadata))


@cache
def _names(enum: str) -> dict[int, str]:
    return {code: name for name, code in vars(getattr(schema(), enum)).items() if not name.startswith("_")}


@cache
def _dtypes() -> dict[int, str]:
    ours = {dtype.name for dtype in STORAGE.values()}
    return {code: name.lower() for code, name in _names("TensorType").items() if name.lower() in ours}


def _changed(table: Any) -> dict[str, Any]:
    """The fields that do not have their default."""
    defaults = vars(type(table)())
    return {key: value for key, value in vars(table).items() if not np.array_equal(value, defaults[key])}


def _require_only(table: Any, written: str) -> None:
    require(_changed(table).keys() <= set(written.split()))


def _check_tensor(tensor: Any) -> None:
    _require_only(tensor, "shape type buffer name quantization shapeSignature hasRank")
    require(tensor.type in _dtypes() and tensor.hasRank)
    if quant := tensor.quantization:
        _require_only(quant, "scale zeroPoint quantizedDimension")
        require(quant.scale is not None and quant.zeroPoint is not None)


def _tensor(tensor: Any, data: Array | None, withheld: Withheld) -> Iterator[str]:
    dtype, shape = _dtypes()[tensor.type], tensor.shape.tolist()
    yield f'"{dtype}", {shape}'
    if tensor.shapeSignature is not None:
        yield f"signature={tensor.shapeSignature.tolist()}"
    if quant := tensor.quantization:
        yield f"scales={numbers(quant.scale, withheld)}"
        yield f"zero_points={numbers(quant.zeroPoint, withheld)}"
        if quant.quantizedDimension:
            yield f"axis={quant.quantizedDimension}"
    if data is not None:
        yield f"values={numbers(np.frombuffer(data.tobytes(), dtype).reshape(shape), withheld)}"


def _row(code: Any, operator: Any) -> tuple[str, str]:
    """The operator's name, and its row in the script's `OPERATORS`."""
    _require_only(code, "deprecatedBuiltinCode builtinCode version")
    number, kind = max(code.builtinCode, code.deprecatedBuiltinCode), operator.builtinOptionsType
    require(number in _names("BuiltinOperator") and bool(kind) == bool(operator.builtinOptions))
    options = " ".join(_slots(_names("BuiltinOptions")[kind])) if kind else ""
    return f'"{_names("BuiltinOperator")[number]}"', f'({number}, {code.version}, {kind}, "{options}")'


def _slots(table: str) -> list[str]:
    """The table's fields in their places, which we learn by watching the schema's code add each to a builder."""
    places = {}

    class Builder:
        def __getattr__(self, method: str) -> Any:
            require(method in _NARROW)
            return lambda place, value, default: places.update({place: field})

    for field in vars(getattr(schema(), f"{table}T")()):
        getattr(schema(), f"{table}Add{field[0].upper()}{field[1:]}")(Builder(), 0)
    return [places.get(place, "retired") for place in range(max(places, default=-1) + 1)]


def _options(options: Any) -> list[str]:
    return [f"{key}={_option(value)}" for key, value in _changed(options).items()] if options else []


def _option(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.dtype == np.int32:
        return f"np.int32({value.tolist()})"
    require(isinstance(value, int | float))
    return real(value) if isinstance(value, float) else str(value)
