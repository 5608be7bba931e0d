import random
from collections import Counter

import pytest
from hypothesis import find, given, settings

from nnconform import InputError, invalid_cases, valid_cases
from nnconform.backends.op_support import CONVERTER
from nnconform.conformance.findings.traits import TRAITS, traits_of
from nnconform.generators.choices import Choices
from nnconform.generators.draft import Draft
from nnconform.generators.invalid import DEFECTS
from nnconform.generators.motifs.steps import motifs_of
from nnconform.generators.motifs.weaving import Weaver
from nnconform.generators.space import draw_swarm, space_of
from nnconform.generators.strategies import draw_batch
from nnconform.generators.valid import finish
from nnconform.graph.model import DTYPES
from nnconform.graph.ops.table import OPS
from nnconform.graph.validity import defect_name, defects, working_dtype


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
    assert {trait for case in drawn for trait in traits_of(case)} == set(TRAITS)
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


def test_hypothesis_can_shrink_a_case():
    case = find(valid_cases(), lambda case: any(node.op == "Tanh" for node in case.graph.nodes))
    assert max(type_.size for type_ in case.graph.types.values()) <= 4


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
    source, whole = random.Random(1), 0
    for _ in range(40):
        choose = Choices(source.randbytes(400))
        draft = Draft(choose, space_of(), draw_swarm(choose, space_of()).traits)
        Weaver(draft, motif).weave()
        assert not draft.nodes or not defects(finish(draft).graph)
        whole += len(draft.nodes) == len(motif.steps())
    assert whole >= 10
