import hashlib
import random
import subprocess
import sys
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from hypothesis import Phase, find, given, settings

from nnconform import InputError, invalid_cases, valid_cases
from nnconform.backends.converter.targets import CONVERTER
from nnconform.conformance.findings.traits import TRAITS, traits_of
from nnconform.generators.choices import Seeded
from nnconform.generators.draft import Draft
from nnconform.generators.invalid import DEFECTS
from nnconform.generators.motifs.steps import motifs_of
from nnconform.generators.motifs.weaving import Weaver
from nnconform.generators.space import GENERATOR, draw_swarm, space_of
from nnconform.generators.strategies import draw_batch, drawn_cases, seeded_cases
from nnconform.generators.triples import triples_in
from nnconform.generators.valid import finish
from nnconform.graph.model import DTYPES
from nnconform.graph.ops.table import OPS
from nnconform.graph.text import case_lines
from nnconform.graph.validity import defect_name, defects, working_dtype

SMALL_TRAITS = TRAITS.keys() - {"signed weights"}


@pytest.fixture(scope="module")
def drawn():
    return [case for index in range(40) for case in draw_batch(space_of(), 1, index, 250)]


@settings(max_examples=500)
@given(valid_cases(nodes=(1, 8)))
def test_valid_cases_are_valid_and_every_node_counts(case):
    assert not defects(case.graph)
    assert case.graph.nodes_behind(case.graph.outputs) == case.graph.nodes


@settings(max_examples=500)
@given(invalid_cases(nodes=(1, 8)))
def test_invalid_cases_have_exactly_one_defect(case):
    assert defect_name(case.graph) in DEFECTS
    assert case.graph.nodes_behind(case.graph.outputs) == case.graph.nodes


@pytest.mark.parametrize("op", OPS)
def test_each_op_can_stand_alone_in_exactly_five_nodes(op):
    for case in draw_batch(space_of([op], nodes=(5, 5)), 1, 0, 30):
        assert [node.op for node in case.graph.nodes] == [op] * 5
        assert defect_name(case.graph) != "malformed"


@pytest.mark.parametrize("dtype", DTYPES)
def test_only_the_named_type_is_used(dtype):
    for case in draw_batch(space_of(dtypes=[dtype.upper()]), 1, 0, 100):
        if not defects(case.graph):
            assert {working_dtype(case.graph, node) for node in case.graph.nodes} == {dtype}


def test_every_op_type_defect_and_trait_comes_up(drawn):
    seen = {(node.op, working_dtype(case.graph, node)) for case in drawn for node in case.graph.nodes}
    assert seen >= {(op.name, op.dtypes[0]) for op in OPS.values()}
    assert len(seen) > 0.97 * sum(len(op.dtypes) for op in OPS.values())
    assert {trait for case in drawn for trait in traits_of(case)} == SMALL_TRAITS
    assert {type_.rank for case in drawn for type_ in case.graph.operands.values()} == set(range(6))
    counts = Counter(defect_name(case.graph) for case in drawn)
    assert counts.keys() == {None, *DEFECTS}
    assert 1 - counts[None] / len(drawn) == pytest.approx(1 / 8, abs=0.02)


def test_graphs_hardly_ever_repeat(drawn):
    assert len({case.graph.digest for case in drawn}) > 0.99 * len(drawn)


def test_a_batch_depends_on_its_arguments_alone(drawn):
    def digests(seed, index):
        draw_batch.cache_clear()
        return [case.digest for case in draw_batch(space_of(reversed(list(OPS))), seed, index, 250)]

    assert digests(1, 1) == [case.digest for case in drawn[250:500]]
    assert not set(digests(2, 1)) & set(digests(1, 1))


def test_what_a_target_lacks_is_avoided_unless_nothing_else_was_asked_for():
    def has(op, dtype):
        return op != "Add" and dtype != "int32"

    cases = draw_batch(space_of(["Add", "Mul"]).within(has), 1, 0, 50)
    assert {(n.op, working_dtype(c.graph, n)) for c in cases if not defects(c.graph) for n in c.graph.nodes} == {
        ("Mul", dtype) for dtype in OPS["Mul"].dtypes if dtype != "int32"
    }
    assert space_of(["Add"]).within(has) == space_of(["Add"])


def test_a_target_that_is_an_optimizer_gets_longer_float32_graphs_with_constant_operands(drawn):
    def shares(cases):
        nodes = [(case.graph, node) for case in cases for node in case.graph.nodes]
        products = [(graph, node) for graph, node in nodes if node.op in ("Gemm", "FullyConnected")]
        return (
            len(nodes) / len(cases),
            sum(working_dtype(graph, node) == "float32" for graph, node in nodes) / len(nodes),
            sum(node.inputs[1] in graph.constants for graph, node in products) / len(products),
        )

    leaning = shares(draw_batch(space_of().within(CONVERTER), 1, 0, 1000))
    assert all(share > 1.1 * usual for share, usual in zip(leaning, shares(drawn), strict=True))


def test_several_motifs_stay_within_a_count_of_nodes_that_was_asked_for():
    space = space_of(nodes=(5, 5)).within(CONVERTER)
    assert {len(case.graph.nodes) for case in draw_batch(space, 1, 0, 250)} == {5}


def test_hypothesis_alone_reaches_every_family_and_defect_and_nearly_every_op(drawn):
    """`drawn` as a whole has every op and trait. These are the 640 of its cases that Hypothesis drew."""
    cases = [case for start in range(0, len(drawn), 250) for case in drawn[start : start + 250 : 16]]
    ops = {node.op for case in cases for node in case.graph.nodes}
    assert {OPS[op].family for op in ops} == {op.family for op in OPS.values()}
    assert len(ops) > 0.9 * len(OPS)
    assert {defect_name(case.graph) for case in cases} == {None, *DEFECTS}


def test_rare_triples_come_up_as_often_as_common_ones(drawn):
    met = set()
    for case in (case for case in drawn if not defects(case.graph)):
        met.update(list(triples_in(case, met)))
    assert len(met) > 0.7 * len(space_of().triples)


def test_a_case_has_only_what_its_opsets_can_say():
    for opsets in ([13], [17], [19, 23]):
        cases = list(islice(seeded_cases(space_of().reading(opsets), "1"), 300))
        assert {case.graph.opset for case in cases} == set(opsets)
        assert "malformed" not in {defect_name(case.graph) for case in cases}
    with pytest.raises(InputError, match="Attention needs a later opset than 17"):
        space_of(["Attention"]).reading([17])


def test_hypothesis_draws_one_case_in_sixteen_of_a_batch(drawn):
    expected = islice(drawn_cases(space_of(), "1/0"), 16)
    assert [case.digest for case in drawn[:250:16]] == [case.digest for case in expected]


def test_a_batch_does_not_depend_on_the_constants_in_local_source_files(drawn, tmp_path):
    (tmp_path / "constants.py").write_text(f"VALUES = {[*range(-300, 1000), b'abc', 0.25]}")
    script = """
import constants
from nnconform.generators.space import space_of
from nnconform.generators.strategies import draw_batch
print(*(case.digest.hex() for case in draw_batch(space_of(), 1, 0, 250)))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.split() == [case.digest.hex() for case in drawn[:250]]


def test_a_seed_gives_other_cases_only_under_a_new_generator_number():
    """If this fails, raise GENERATOR and pin the new digest."""
    state = hashlib.sha256()
    for seed in ("1/0", "1/1", "2/0"):
        for case in islice(seeded_cases(space_of(), seed), 250):
            graph = case.graph
            nodes = [(node.op, node.inputs, sorted(node.attrs.items())) for node in graph.nodes]
            types = [(str(type_), type_.quant and type_.quant.zero_point) for type_ in graph.types.values()]
            state.update(repr((nodes, types, graph.outputs, graph.declares_shapes)).encode())
            for tensors in (graph.constants, *case.runs):  # The last bit of a float64 may depend on the processor.
                state.update(b"".join(array.astype(np.float32).tobytes() for array in tensors.values()))
    assert (GENERATOR, state.hexdigest()[:16]) == (5, "0f65d5481f4aebe3")


def smallest(strategy, condition):
    phases = [Phase.generate, Phase.shrink]
    return find(strategy, condition, random=random.Random(0), settings=settings(max_examples=2000, phases=phases))


def holds(op):
    return lambda case: any(node.op == op for node in case.graph.nodes)


@pytest.mark.parametrize(
    ("cases", "op"), [*((valid_cases, op) for op in ("Sub", "ReduceMean", "Conv", "Split")), (invalid_cases, "Mul")]
)
def test_a_failure_shrinks_to_one_node_on_tiny_operands(cases, op):
    case = smallest(cases(), holds(op))
    largest = 3 if defect_name(case.graph) == "broadcast" else 2  # No smaller pair than 2 and 3 has values and clashes.
    assert [node.op for node in case.graph.nodes] == [op]
    assert max(type_.size for type_ in case.graph.operands.values()) <= largest


def test_a_motif_shrinks_to_one_of_its_nodes():
    """The first failure must be a long motif, as the space has no other way to hold more than six nodes."""
    has_failed = False

    def fails(case):
        nonlocal has_failed
        has_failed |= holds("Sqrt")(case) and len(case.graph.nodes) > 6
        return has_failed and holds("Sqrt")(case)

    case = smallest(valid_cases(), fails)
    assert [node.op for node in case.graph.nodes] == ["Sqrt"]
    assert [values.tolist() for values in case.operand_values().values()] == [[1]]


def test_values_shrink_to_simple_ones():
    def has_a_negative(case):
        return any((values < 0).any() for values in case.operand_values().values())

    case = smallest(valid_cases(ops=["Relu"], dtypes=["float32"]), has_a_negative)
    (values,) = case.operand_values().values()
    assert values.size <= 2
    assert (values == np.rint(values)).all()


def test_a_failing_property_shows_the_graph_as_text():
    seen = []

    @settings(phases=[Phase.generate])
    @given(valid_cases(ops=["Sub"]))
    def always_fails(case):
        seen.append(case)
        raise AssertionError

    with pytest.raises(AssertionError) as failure:
        always_fails()
    shown = "\n".join(failure.value.__notes__)
    assert all(line in shown and line in repr(seen[-1]) for line in case_lines(seen[-1]))
    assert "Graph(" not in shown


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"ops": ["Addd"]}, "did you mean 'Add'"),
        ({"ops": []}, "at least one"),
        ({"ops": ["Add", "And"], "dtypes": ["float32"]}, "And is defined on bool"),
        ({"nodes": (3, 2)}, "rising range"),
        ({"nodes": (1, 65)}, "limit of 1 to 64"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(InputError, match=cause):
        valid_cases(**arguments)


@pytest.mark.parametrize(
    "motif", motifs_of(space_of()), ids=lambda motif: "-".join(s.choices[0] for s in motif.steps())
)
def test_every_motif_is_often_built_whole_and_always_valid(motif):
    choose, whole = Seeded("1"), 0
    for _ in range(40):
        draft = Draft(choose, space_of(), draw_swarm(choose, space_of()).traits)
        Weaver(draft, motif).weave()
        assert not draft.nodes or not defects(finish(draft).graph)
        whole += len(draft.nodes) == len(motif.steps())
    assert whole >= 10


def test_the_first_case_of_a_seed_is_usually_valid():
    assert sum(not defects(next(drawn_cases(space_of(), f"{seed}/0")).graph) for seed in range(8)) > 4
