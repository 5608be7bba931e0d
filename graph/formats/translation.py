"""Going through a file node by node. Each is imported, folded into a constant, or left as a boundary."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nnconform.graph import limits
from nnconform.graph.errors import Defect
from nnconform.graph.formats.imported import Imported, Origin
from nnconform.graph.formats.source import Source, Step
from nnconform.graph.formats.spelling import Lacking, Row, Spelling, need
from nnconform.graph.model import Array, Case, Node, Tensors, each_result

Evaluate = Callable[[Case], Iterable[Sequence[Array]]]
"""Gives a case's outputs from each runtime that may confirm an import."""

_QUANTIZED_STEPS = 3


@dataclass(frozen=True)
class Dialect:
    rows: Mapping[str, Row]
    measures: frozenset[str]
    """Ops that read only the shape of their operand."""
    folds: Callable[[Step], bool] = lambda step: True
    """Whether a node that we lack becomes a constant if its operands are."""
    groups: Callable[[Source], Mapping[str, tuple[Step, Row]]] = lambda source: {}
    """Finds each node, by its first output, that may form one op with its neighbours. That form is tried first."""


def translate(source: Source, dialect: Dialect, values: Tensors, evaluate: Evaluate) -> Imported:
    """`values` holds the weights, the inputs and every result of the reference runtime."""
    model = Imported(dict(values), set(source.weights))
    groups, from_shapes, done = dialect.groups(source), set[str](), set[str]()
    entries: list[tuple[Step, Spelling | str]] = []
    for step in source.steps:
        if not step.outputs or step.outputs[0] in done:
            continue
        operands = set(step.inputs) - {""}
        is_known = all(name in values for name in step.outputs if name)
        is_constant = is_known and operands <= model.constants and dialect.folds(step)
        if step.op in dialect.measures or (is_constant and operands & from_shapes):
            from_shapes.update(step.outputs)
            model.constants.update(step.outputs)
            continue
        attempts = [*filter(None, [groups.get(step.outputs[0])]), (step, dialect.rows.get(step.op))]
        for attempt, row in attempts:
            outcome = _spelled(model, source, attempt, row, evaluate)
            if isinstance(outcome, Spelling):
                break
        if is_constant:
            model.constants.update(attempt.outputs)
        if isinstance(outcome, Spelling) or not is_constant:
            entries.append((attempt, outcome))
            done.update(attempt.outputs)
    _collect(model, source, entries)
    return model


def _spelled(model: Imported, source: Source, step: Step, row: Row | None, evaluate: Evaluate) -> Spelling | str:
    """Spell a step in our ops, and add their types and values to the model. If that fails, return the reason."""
    if not row:
        return "nnconform has no such op"
    out, inputs = Spelling(source, step, model.values, model.types), list(step.inputs)
    while inputs and not inputs[-1]:
        inputs.pop()
    try:
        _name_results(out, each_result(row(out, *inputs, **step.attrs)))
    except Lacking as error:
        return f"nnconform lacks {error}"
    except Defect as defect:
        return f"nnconform lacks this form: {defect}"
    except (TypeError, ValueError, LookupError, ArithmeticError):  # The row does not take these operands or attributes.
        return "nnconform lacks this form"
    if why := limits.past_model_limits(out.nodes, out.types):
        return why
    constants = {name for name, original in out.derived.items() if not original or original in model.constants}
    read = {name for node in out.nodes for name in node.inputs if name in out.values}
    alone = Imported({name: out.values[name] for name in read}, read & model.constants | constants)
    alone.types = {name: out.types[name] for name in read}
    names = [name for node in out.nodes for name in node.outputs]
    why = "the reference runtime cannot run it"
    for outputs in evaluate(alone.case(out.nodes, names)):
        why = "its import does not give the reference runtime's values"
        ours = dict(zip(names, outputs, strict=True))
        if all(_agree(ours[name], model.values[name], out.tolerance) for name in step.outputs if name in ours):
            model.values |= {name: ours[name] for name in names if name not in model.values}
            model.values |= out.values.maps[0]
            model.types |= out.types.maps[0]
            model.constants |= constants
            return out
    return why


def _name_results(out: Spelling, results: Sequence[str]) -> None:
    """Give the last nodes the names that the file has for their results."""
    renamed = {ours: theirs for ours, theirs in zip(results, out.step.outputs, strict=False) if theirs}
    for ours, theirs in renamed.items():
        out.value(theirs)
        type_ = out.types[theirs] = out.types[ours]
        need(type_.quant in (None, out.source.quants.get(theirs, type_.quant)), "a change of scale in this op")
    for at, node in enumerate(out.nodes):
        types = {renamed.get(name, name): type_ for name, type_ in node.results.items()}
        out.nodes[at] = Node.of(node.op, [renamed.get(name, name) for name in node.inputs], types, node.attrs)
    out.activation = renamed.get(out.activation, out.activation)


def _agree(ours: Array, theirs: Array, tolerance: float) -> bool:
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return False
    if np.array_equal(ours, theirs):
        return True
    if ours.dtype.kind != "f":
        is_quantized = ours.dtype.kind in "iu" and ours.itemsize == 1
        return is_quantized and bool(np.abs(ours.astype(np.int16) - theirs).max() <= _QUANTIZED_STEPS)
    peak = float(np.abs(theirs[np.isfinite(theirs)]).max(initial=0))
    with np.errstate(all="ignore"):
        return np.allclose(ours, theirs, 0, peak * max(tolerance, 8 * float(np.finfo(ours.dtype).eps)), equal_nan=True)


def _collect(model: Imported, source: Source, entries: Sequence[tuple[Step, Spelling | str]]) -> None:
    """Keep what the outputs depend on. A quantized op has taken the place of the nodes that dequantized for it."""
    needed, kept = set(source.outputs), []
    for step, outcome in reversed(entries):
        if needed & set(step.outputs):
            needed.update(step.inputs)
            kept.append((step, outcome))
    model.exposed, model.folded = set(source.outputs), len(source.steps) - len(kept)
    for step, outcome in reversed(kept):
        origin = Origin(step.op, step.name)
        if isinstance(outcome, str):
            model.boundaries[origin] = outcome
            model.exposed.update(step.inputs)
        else:
            model.nodes += outcome.nodes
            model.origins |= {node.output: origin for node in outcome.nodes}
            model.activations |= {outcome.activation} - {""}
    used = {name for node in model.nodes for name in (*node.inputs, *node.outputs)}
    model.values = {name: value for name, value in model.values.items() if name in used}
