"""Cases of real sizes."""

import hashlib
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from cases import in_numpy

from nnconform import InputError
from nnconform.conformance.campaign.corpus import Corpus
from nnconform.conformance.campaign.plan import Request, fuzzing
from nnconform.conformance.findings.thresholds import measured
from nnconform.conformance.findings.traits import traits_of
from nnconform.conformance.without import is_left_out
from nnconform.generators.layers.blocks import real_cases
from nnconform.generators.space import GENERATOR, space_of
from nnconform.generators.strategies import REAL_EVERY, draw_batch
from nnconform.graph.bulk import needs_a_file
from nnconform.graph.limits import USUAL, work_of
from nnconform.graph.model import Case
from nnconform.graph.validity import defects, working_dtype
from nnconform.oracles.expectation import bounds_of


def real(count, *space):
    return list(islice(real_cases(space_of(*space), "1"), count))


@pytest.fixture(scope="module")
def drawn():
    return real(600)


def test_they_are_valid_modest_and_small_in_a_file(drawn):
    assert not any(defects(case.graph) for case in drawn)
    assert all(USUAL.admit(case.graph) for case in drawn)
    assert sum(any(map(needs_a_file, case.operand_values().values())) for case in drawn) < 6
    assert 1e6 < np.mean(list(map(work_of, drawn))) < 3e6
    assert not any(is_left_out(case, ("nan", "infinity", "huge", "empty")) for case in drawn[:60])


def test_they_reach_the_sizes_and_forms_of_real_networks(drawn):
    def sizes(measure):
        return {measured(measure, case.graph) for case in drawn}

    assert sizes("at least # channels") >= {3, 31, 32, 33, 512}
    assert max(sizes("a width of at least #")) >= 112
    assert max(sizes("an inner size of at least #")) >= 4096
    assert 1 in sizes("at least # rows")
    assert any(case.graph.nodes[0].op == "Add" and case.graph.nodes[0].type.size > 65536 for case in drawn)
    nodes = [(case.graph, node) for case in drawn for node in case.graph.nodes]
    windows = {
        (node.op, graph.types[node.inputs[1]].shape[1:3], node.attrs["strides"])
        for graph, node in nodes
        if node.op in ("Conv", "DepthwiseConv") and node.attrs["layout"] == "NHWC"
    }
    assert windows >= {("Conv", (7, 7), (2, 2)), ("Conv", (1, 1), (1, 1)), ("DepthwiseConv", (5, 5), (2, 2))}
    for op in ("Conv", "DepthwiseConv", "FullyConnected", "MatMul", "MaxPool"):
        dtypes = {working_dtype(graph, node) for graph, node in nodes if node.op == op}
        assert dtypes == {"float32", "float16", "qint8", "quint8"}
    wanted = frozenset(("signed weights", "per-channel scales"))
    assert {traits_of(case, wanted) for case in drawn} > {wanted, frozenset(["signed weights"])}


def test_requantizing_shifts_both_ways():
    products = [
        [type_.quant.scales[0] for type_ in case.graph.types.values()] for case in real(40, ["MatMul"], ["qint8"])
    ]
    multipliers = [left * right / result for left, right, result in products]
    assert min(multipliers) < 0.01
    assert max(multipliers) > 1


@pytest.mark.parametrize(("dtype", "least"), [("float32", 9), ("float16", 9), ("qint8", 7), ("quint8", 7)])
def test_one_dropped_term_of_thousands_shows(dtype, least):
    def shows(case):
        quant, runs = case.graph.types["x0"].quant, [{**run, "x0": run["x0"].copy()} for run in case.runs]
        for run in runs:
            run["x0"][:, 2000] = quant.zero_point if quant else 0
        pairs = zip(bounds_of(case), bounds_of(Case(case.graph, tuple(runs))), strict=True)
        return not all(right["y0"].accepts(dropped["y0"].value).all() for right, dropped in pairs)

    cases = real_cases(space_of(["FullyConnected"], [dtype], (1, 1)), "1")
    assert sum(map(shows, islice((case for case in cases if case.graph.types["x0"].shape[1] > 3000), 10))) >= least


def test_a_runtime_that_reorders_its_sums_passes(drawn, run_on):
    target = in_numpy("reordered")
    counts = run_on(drawn[:40], target).counts(target)
    assert counts["passed"] >= 39
    assert not counts["failed"]


def test_they_stay_within_the_space_and_what_the_target_has():
    space = space_of(["Conv", "Relu", "Add", "Softmax"], ["float32", "qint8"], (2, 4))
    cases = list(islice(real_cases(space.within(lambda op, dtype: (op, dtype) != ("Conv", "qint8")), "1"), 100))
    used = {(node.op, working_dtype(case.graph, node)) for case in cases for node in case.graph.nodes}
    assert used == {("Conv", "float32"), *((op, dtype) for op in ("Relu", "Add") for dtype in space.dtypes)}
    assert {len(case.graph.nodes) for case in cases} <= {2, 3, 4}


def test_mixed_has_a_fixed_share_of_them_or_none_if_none_fits():
    def digests(space, size):
        return [case.digest for case in draw_batch(replace(space, size=size), 1, 0, 24)]

    assert digests(space_of(), "mixed")[REAL_EVERY - 1 :: REAL_EVERY] == digests(space_of(), "real")[: 24 // REAL_EVERY]
    assert digests(space_of(["ReduceProd"]), "mixed") == digests(space_of(["ReduceProd"]), "small")
    with pytest.raises(InputError, match="--size real has no layer or block with these ops"):
        fuzzing(Request("fuzz", seed=1, cases=10, ops=("ReduceProd",), size="real"), Corpus())


def test_a_seed_gives_other_layers_only_under_a_new_generator_number(drawn):
    """If this fails, raise GENERATOR and pin the new digest."""
    outlines = [[(node.op, str(node.type), sorted(node.attrs.items())) for node in case.graph.nodes] for case in drawn]
    assert (GENERATOR, hashlib.sha256(repr(outlines).encode()).hexdigest()[:16]) == (5, "c02b76c685132169")
