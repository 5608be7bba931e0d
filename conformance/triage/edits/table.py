"""The edits, in the order in which they are tried. The reducer keeps those that simplify a case.

The other edits serve only as experiments.

An edit need not give a valid graph: `neighbours` drops those that bring a new defect.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from nnconform.conformance.triage.edits.attributes import plainer, refitted
from nnconform.conformance.triage.edits.long_axes import halvings, is_large, shortenings
from nnconform.conformance.triage.edits.made_up import all_made_up, each_made_up
from nnconform.conformance.triage.edits.opaque import fewer_attributes, with_types_asked
from nnconform.conformance.triage.edits.shapes import (
    alike_shapes,
    in_nhwc,
    lower_ranks,
    new_axes,
    on_two_axes,
    resizings,
    whole_vectors,
    with_single_scales,
)
from nnconform.conformance.triage.edits.types import plainer_dtypes, plainer_quantization
from nnconform.conformance.triage.edits.values import plainer_values
from nnconform.conformance.triage.edits.wiring import (
    plainer_wiring,
    subgraphs,
    swapped_operands,
    with_zero_points,
    without_a_node,
)
from nnconform.graph.editing import Sketch
from nnconform.graph.limits import total_elements
from nnconform.graph.model import Case
from nnconform.graph.ops.opaque import carried_in, form_needed
from nnconform.graph.validity import defect_name, defects, resizing_fault

Edit = Callable[[Case, Sketch], Iterable[Sketch]]

_ROOMY, _MOST_GROWTH = 1 << 18, 3
"""An edit may give a case this many elements, or this many times those that it has. More would be too slow to judge."""


def _plainer_attrs(case: Case, sketch: Sketch) -> Iterator[Sketch]:
    for node in (node for node in sketch.nodes if not carried_in(node.attrs)):
        for attrs in plainer(node, case.graph.types[node.inputs[0]]):
            yield sketch.with_node(node, replace(node, attrs=attrs))


def _plainer_while_large(case: Case, sketch: Sketch) -> Iterable[Sketch]:
    """Padding or a layout can move a threshold, so they must go before the sizes have settled on it."""
    return chain(in_nhwc(case, sketch), _plainer_attrs(case, sketch)) if is_large(case) else ()


SIMPLIFYING: Sequence[Edit] = (
    all_made_up,
    halvings,
    subgraphs,
    without_a_node,
    fewer_attributes,
    plainer_wiring,
    each_made_up,
    lower_ranks,
    plainer_dtypes,
    _plainer_while_large,
    shortenings,
    partial(resizings, smaller=True),
    in_nhwc,
    on_two_axes,
    _plainer_attrs,
    plainer_quantization,
    with_single_scales,
    plainer_values,
    alike_shapes,
    partial(resizings, smaller=False),
)
"""The user's own values go first, in case the run ends early, and then come the large cuts.

The last two edits add elements, but they can remove a trait.
"""

VARYING: Sequence[Edit] = (
    *(edit for edit in SIMPLIFYING if edit not in (subgraphs, plainer_dtypes, halvings, shortenings)),
    swapped_operands,
    with_zero_points,
    new_axes,
    whole_vectors,
)


def neighbours(case: Case, edit: Edit) -> Iterator[Case]:
    """The cases that an edit makes from this one. Each is either valid, or invalid in the same way as this one."""
    defect, seen = defect_name(case.graph), {case.digest}
    room = max(_MOST_GROWTH * total_elements(case.graph), _ROOMY)
    for sketch in edit(case, Sketch.of(case)):
        built = sketch.build()
        if built and total_elements(built.graph) > room:
            continue
        if built and form_needed(built.graph.nodes):
            built = with_types_asked(built, case)
        for candidate in (built, with_attrs_refitted(built)) if built else ():
            is_new = candidate and candidate.digest not in seen
            if (
                candidate
                and is_new
                and defect_name(candidate.graph) in (None, defect)
                and not resizing_fault(candidate)
            ):
                seen.add(candidate.digest)
                yield candidate


def with_attrs_refitted(case: Case) -> Case | None:
    """Mend the attributes that no longer fit an operand, one node after another."""
    mended = None
    for position in range(len(case.graph.nodes)):
        node = case.graph.nodes[position]
        if any(node is invalid for invalid, _ in defects(case.graph)):
            attrs = refitted(node, [case.graph.types[name].shape for name in node.inputs])
            if attrs == node.attrs:
                return None
            case = mended = Sketch.of(case).with_node(node, replace(node, attrs=attrs)).build() or case
    return mended
