"""Prints docs/ops.md from the op table and from what each target declares. It sets up every target."""

from nnconform.backends.registry import TARGETS
from nnconform.graph.ops.table import OPS

SHORT = {
    "float32": "f32", "float16": "f16", "float64": "f64", "int32": "i32", "int64": "i64",
    "qint8": "q8", "quint8": "qu8", "bool": "b", "int8": "i8", "uint8": "u8", "int16": "i16",
}  # fmt: skip

INTRODUCTION = f"""# Ops, types and targets

`python docs/op_table.py > docs/ops.md` writes this page. The {len(OPS)} ops have ONNX's names where ONNX has them, and
`graph/ops/shapes.py` and `graph/ops/images.py` say how operands and attributes are laid out. The operands of an op have
one type, apart from indices, masks, scales and zero points. A convolution or a matrix product on quint8 may also have
qint8 weights, which TFLite cannot hold. *Steps* is how far a quantized result may be from the nearest integer.

The types are {", ".join(f"{short} ({dtype})" for dtype, short in SHORT.items())}.
A target's column lists those that are generated for it, and *all* means all of the op's. Optimizers and plug-ins for
ONNX get all that [their opsets](targets.md#opsets) allow, and those for TFLite what the format can hold.
"""


def main() -> None:
    has = {name: kind.set_up({}, lambda line: None).has for name, kind in TARGETS.items() if not kind.only_if_named}
    alike: dict[tuple[str, ...], list[str]] = {}
    for op in OPS.values():
        own = " ".join(SHORT[dtype] for dtype in op.dtypes)
        cells = [" ".join(SHORT[dtype] for dtype in op.dtypes if test(op.name, dtype)) for test in has.values()]
        results = op.attrs["to"].kind if "to" in op.attrs else op.dtypes
        steps = str(op.steps) if "qint8" in results and not op.result_dtype else ""
        cells = ["all" if cell == own else cell for cell in cells]
        row = (", ".join(op.attrs), str(op.first_opset), own, steps, *cells, op.unspecified)
        alike.setdefault(row, []).append(op.name)
    rows = [["Ops", "Attributes", "Opset", "Types", "Steps", *has, "Unspecified"], ["---"] * (len(has) + 6)]
    rows += [[", ".join(names), *row] for row, names in alike.items()]
    print(INTRODUCTION, *(f"| {' | '.join(row)} |" for row in rows), sep="\n")


if __name__ == "__main__":
    main()
