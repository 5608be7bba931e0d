import random
import sys

import numpy as np
import psutil
import pytest
from cases import chain, counting, f32, in_numpy, lone, unruly

from nnconform import format_case, load_case
from nnconform.backends.worker import Worker
from nnconform.conformance.findings.grouping import group_duplicates
from nnconform.conformance.triage import attribution
from nnconform.conformance.triage.explainer import explain, unexplained
from nnconform.conformance.triage.readers import for_any_reader
from nnconform.generators.space import space_of
from nnconform.generators.strategies import draw_batch
from nnconform.graph.builder import Builder
from nnconform.graph.model import Quant
from nnconform.oracles.expectation import expect

INNOCENT = lone("Neg", counting(3))
WITH_TANH = chain(counting(2, 3), ("Add", counting(3)), ("Tanh",), ("Neg",))


def drawn(seed, *ops):
    return draw_batch(space_of(ops, ["float32", "int32", "bool"]), seed, 0, 250)


@pytest.mark.parametrize(
    ("runtime", "kind", "message"),
    [
        ("segfaults", "crash", "SIGSEGV"),
        ("exits", "crash", "exit status 0"),
        ("scribbles", "crash", "the worker sent bytes that are not a message"),
        ("hangs", "hang", ""),
        ("floods_forever", "hang", ""),
        ("returns_none", "wrong-dtype", "returned NoneType, not a list of arrays"),
        ("returns_text", "wrong-dtype", "returned <U1, not an array of numbers"),
        ("returns_objects", "wrong-dtype", "returned object, not an array of numbers"),
        ("returns_nothing", "wrong-shape", ""),
    ],
)
def test_a_misbehaving_target_gives_one_finding_and_the_run_goes_on(run_on, runtime, kind, message):
    run = run_on([INNOCENT, WITH_TANH, INNOCENT, WITH_TANH, INNOCENT], unruly(runtime), timeout=1)
    (entry,) = run.reported()
    assert (entry.finding.fingerprint.kind, entry.finding.message, entry.hits) == (kind, message, 2)
    assert entry.finding.fingerprint.pattern.ops == (("Tanh",),)
    assert run.counts(unruly(runtime))["passed"] == 3


def test_floods_of_output_and_reads_of_input_are_tolerated(run_on):
    assert run_on([WITH_TANH] * 20, unruly("floods")).counts(unruly("floods"))["passed"] == 20


def test_a_hung_worker_is_ended_with_its_children(runner_for):
    before = set(psutil.Process().children(recursive=True))
    runner, seen = runner_for(unruly("hangs"), timeout=2), set()
    runner.worker._stopping = lambda: seen.update(psutil.Process().children(recursive=True))
    assert runner.examine(WITH_TANH).kind == "hang"
    assert len(seen - before) == 2
    _, alive = psutil.wait_procs(seen - before, timeout=5)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


def test_an_innocent_case_is_not_blamed_for_earlier_damage(run_on):
    run = run_on([INNOCENT, WITH_TANH, INNOCENT], target := unruly("damages_the_next_case"))
    (entry,) = run.reported()
    assert (entry.finding.fingerprint.kind, run.counts(target)["failed"]) == ("flaky", 1)
    assert [earlier.digest for earlier in entry.finding.case.after] == [WITH_TANH.digest]


def test_a_wrong_value_that_needs_an_earlier_case_is_put_down_to_its_own_op_unless_any_op_fails(run_on):
    cases = [INNOCENT, WITH_TANH, chain(counting(3), ("Abs",), ("Relu",))]
    (own,) = run_on(cases, unruly("spoils_later_results") + ",of=Abs").reported()
    (any_op,) = run_on(cases, unruly("spoils_later_results")).reported()
    assert own.finding.title == "Abs on float32 fails only sometimes"
    assert [earlier.digest for earlier in own.finding.case.after] == [WITH_TANH.digest]
    assert any_op.finding.title == "Any op fails only sometimes"


@pytest.mark.parametrize("runtime", ["damages_the_next_case", "aborts_every_25th_call", "wrong_every_seventh_call"])
def test_a_flaky_finding_fails_again_when_it_is_replayed(run_on, tmp_path, runtime):
    (entry,) = run_on([WITH_TANH, *[INNOCENT] * 24], unruly(runtime)).reported()
    (tmp_path / "case.json").write_text(format_case(entry.finding.case))
    again = run_on([load_case(tmp_path / "case.json")], unruly(runtime))
    assert (again.exit_code(), [entry.finding.fingerprint.kind for entry in again.new()]) == (1, ["flaky"])
    assert run_on([load_case(tmp_path / "case.json")], "ort").exit_code() == 0


@pytest.mark.parametrize(("runtime", "status"), [("aborts_once", 1), ("is_wrong_once", 1), ("stalls_once", 0)])
def test_only_a_timeout_that_never_comes_back_is_let_go(run_on, tmp_path, monkeypatch, runtime, status):
    monkeypatch.setenv("MARKER", str(tmp_path / "has happened"))
    run = run_on([INNOCENT] * 45, unruly(runtime), timeout=2)
    assert (run.exit_code(), run.counts(unruly(runtime))["failed"]) == (status, status)
    assert [len(entry.finding.case.after) for entry in run.new()] == [39] * status


def test_a_failure_that_comes_and_goes_is_one_flaky_finding(run_on):
    (entry,) = run_on([INNOCENT, WITH_TANH] * 20, unruly("wrong_every_seventh_call")).reported()
    assert entry.finding.fingerprint.kind == "flaky"
    assert entry.hits > 1


def test_inputs_baked_in_at_the_first_run_are_found(run_on):
    builder = Builder()
    case = builder.case(builder.node("Neg", builder.input(f32([1, 2]), f32([3, 4]))))
    (entry,) = run_on([case], unruly("bakes_in_its_first_inputs")).reported()
    assert (entry.finding.fingerprint.pattern.needs, entry.finding.evidence.run) == (("a second run",), 1)


def test_only_an_adaptive_batch_skips_known_crashes(run_on):
    cases, target = [WITH_TANH, INNOCENT, WITH_TANH, WITH_TANH], unruly("segfaults")
    assert run_on(cases, target).counts(target)["skipped"] == 0
    assert run_on(cases, target, adaptive=True).counts(target)["skipped"] == 2


@pytest.mark.parametrize(
    ("runtime", "ops", "title"),
    [
        ("greater_needs_equal_ranks", ("Greater", "Add", "And"), "Greater with different ranks is refused"),
        ("max_loses_nan", ("Max", "Neg"), "Max on floats with NaN gives wrong values"),
        ("sum_drops_tail", ("ReduceSum", "Abs"), "ReduceSum with an axis of 8 or more gives wrong values"),
    ],
)
def test_one_defect_is_one_finding_with_one_id_on_every_seed(run_on, runtime, ops, title):
    found = [run_on(drawn(seed, *ops), in_numpy(runtime), "ort").reported() for seed in (1, 2, 3)]
    assert [[entry.finding.title for entry in entries] for entries in found] == [[title]] * 3
    assert len({entry.id for (entry,) in found}) == 1
    assert all(entry.finding.passes_on == ("ort",) for (entry,) in found)


def test_two_defects_in_one_op_stay_apart_in_any_order(run_on):
    run = run_on(drawn(1, "Sub"), in_numpy("two_faults_in_sub"))
    needs = {entry.finding.fingerprint.pattern.needs[:1] for entry in run.reported()}
    assert needs == {("different ranks",), ("an integer above 2^24",)}
    findings = list(run.findings.values())
    shuffled = random.Random(1).sample(findings, len(findings))
    assert [[f.fingerprint for f in g] for g in group_duplicates(shuffled)] == [
        [f.fingerprint for f in g] for g in group_duplicates(findings)
    ]


def test_variants_of_one_target_get_folders_of_their_own(run_on):
    target = in_numpy("max_loses_nan")
    first, second = run_on(
        [lone("Max", f32([float("nan")]), f32([1]))], target, f"{target},python={sys.executable}"
    ).reported()
    assert second.id == f"{first.id}-2"


def test_invalid_cases_alone_do_not_make_a_run_count(run_on):
    run = run_on([lone("Add", counting(3), counting(2))], "ort")
    assert (run.counts("ort")["passed"], run.exit_code()) == (1, 3)


def test_failures_that_need_a_used_worker_do_not_leave_a_run_green(run_on):
    (entry,) = run_on([INNOCENT] * 50, unruly("aborts_every_25th_call")).reported()
    assert (entry.finding.fingerprint.kind, entry.finding.message) == ("flaky", "SIGABRT")


def test_a_wrong_value_upstream_does_not_hide_a_crash(run_on):
    (entry,) = run_on([chain(counting(1), ("Neg",), ("Tanh",))], unruly("wrong_neg_and_a_crash_after_it")).reported()
    assert (entry.finding.fingerprint.kind, len(entry.finding.case.graph.nodes)) == ("crash", 2)


def test_a_later_nodes_complaint_is_a_hit_of_the_defect_that_caused_it(run_on):
    cases = [lone("Tanh", counting(2)), chain(counting(2), ("Tanh",), ("Neg",))]
    for order in (cases, cases[::-1]):
        (entry,) = run_on(order, unruly("tanh_loses_its_shape")).reported()
        assert (entry.finding.fingerprint.kind, entry.hits, entry.duplicates) == ("wrong-shape", 2, ())


def test_arm_nn_keeps_its_process_through_invalid_graphs_and_known_crashes(run_on, monkeypatch):
    ranks_differ = lone("And", np.ones((2, 2), bool), np.ones(2, bool))
    cases, apart, run = [INNOCENT, lone("Add", counting(3), counting(2)), ranks_differ, ranks_differ], [], Worker.run

    def noting(worker, case, timeout, is_apart, **settings):
        apart.extend([cases.index(case)] if is_apart and case in cases else [])
        return run(worker, case, timeout, is_apart, **settings)

    monkeypatch.setattr(Worker, "run", noting)
    assert run_on([*cases, INNOCENT], "armnn-ref").counts("armnn-ref")["failed"] == 3
    assert apart == [1, 2]


@pytest.fixture
def waits(monkeypatch):
    """The timeout of each case that hung."""
    waits, run = [], Worker.run

    def noting(worker, case, timeout, *more, **settings):
        reply = run(worker, case, timeout, *more, **settings)
        waits.extend([timeout] * (reply.status == "hung"))
        return reply

    monkeypatch.setattr(Worker, "run", noting)
    return waits


def test_a_hang_costs_one_timeout_and_one_confirmation(run_on, waits):
    (entry,) = run_on([WITH_TANH], unruly("hangs"), timeout=2).reported()
    assert (entry.finding.reduced, sum(wait >= 2 for wait in waits)) == (True, 2)


def test_variants_of_a_crash_that_hang_cost_one_timeout(run_on, waits, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import os, time\nFORK_SAFE = True\n"
        "def run(model, inputs):\n"
        "    if b'Neg' in model:\n        return [-inputs['x0']]\n"
        "    if b'Atan' not in model:\n        raise NotImplementedError\n"
        "    os.abort() if inputs['x0'].shape == (2,) else time.sleep(600)\n"
    )
    (entry,) = run_on([lone("Atan", counting(2))], f"onnx:{tmp_path}/mine.py:run", timeout=2).reported()
    assert (entry.finding.fingerprint.kind, sum(wait >= 2 for wait in waits)) == ("crash", 1)
    assert len(waits) > 2


def test_a_fingerprint_names_the_type_of_the_data_and_not_of_the_condition(run_on):
    truths = np.array([True, False])
    (entry,) = run_on([lone("Where", truths, truths, ~truths)], in_numpy("where_refuses_bool")).reported()
    assert entry.finding.fingerprint.pattern.dtypes == ("bool",)


def test_a_defect_of_every_intermediate_output_is_reduced_once_and_hides_no_other(run_on, monkeypatch):
    """onert gives the memory of such an output to a later node. It also takes qint8 values for unsigned in ArgMin."""

    def spoiled(first, x, **attrs):
        builder = Builder()
        result = builder.node(first, builder.input(x, quant=Quant()), **attrs)
        step = builder.input(np.ones(1, builder.types[result].dtype))
        return builder.case(result, builder.node("Add", builder.node("Add", result, step), step))

    reduced, reduce = [], attribution.reduce
    monkeypatch.setattr(attribution, "reduce", lambda *arguments: reduced.append(arguments) or reduce(*arguments))
    cases = [spoiled(op, f32([1, -2])) for op in ("Neg", "Tanh", "Abs")]
    (entry,) = run_on(cases, "onert").reported()
    assert (entry.finding.fingerprint.pattern.is_for_any_op, entry.hits, len(reduced)) == (True, 3, 1)
    with_another = spoiled("ArgMin", np.int8([1, -42]), axis=0, keepdims=True)
    assert len(run_on([cases[0], with_another], "onert").reported()) == 2


@pytest.mark.parametrize(("wrong", "keeps_some"), [("1", True), ("os.getpid()", False)])
def test_no_passing_case_is_kept_for_a_read_of_stray_memory(run_on, tmp_path, wrong, keeps_some):
    (tmp_path / "mine.py").write_text(
        "import os, onnxruntime\n"
        "def run(model, inputs):\n"
        "    outputs = onnxruntime.InferenceSession(model).run(None, inputs)\n"
        f"    return [y + {wrong} * (inputs['x0'].shape == (0, 1)) for y in outputs]\n"
    )
    cases = [lone("ReduceSum", counting(0, width), axes=(0,), keepdims=True) for width in (1, 2)]
    (entry,) = run_on(cases, f"onnx:{tmp_path}/mine.py:run").reported()
    assert bool(entry.finding.passing) == keeps_some


def test_comparisons_that_share_a_defect_are_one_finding(run_on):
    cases = [lone("Less", f32([1]), f32([2])), lone("LessOrEqual", f32([2]), f32([1]))]
    (entry,) = run_on(cases, in_numpy("comparisons_see_no_difference")).reported()
    assert set(entry.finding.fingerprint.pattern.ops[0]) == {"Less", "LessOrEqual", "Greater", "GreaterOrEqual"}


def test_a_node_that_spoils_many_readers_is_one_finding_and_hides_no_reader_of_its_own(run_on):
    spoiled = [chain(f32([1, -2]), ("Identity",), (op,)) for op in ("Tanh", "Exp", "Identity")]
    (entry,) = run_on(spoiled, unruly("identity_spoils_its_reader")).reported()
    assert (entry.finding.fingerprint.pattern.ops, entry.hits) == ((("Identity",), ("any",)), 3)
    both = run_on([*spoiled, chain(f32([1, -2]), ("Identity",), ("Neg",))], unruly("identity_spoils_its_reader"))
    assert {entry.finding.fingerprint.pattern.ops[0] for entry in both.reported()} == {("Identity",), ("Neg",)}


def test_a_node_that_fails_beside_any_other_is_one_finding_and_hides_no_defect_of_the_other(run_on):
    def beside(op, **attrs):
        builder = Builder()
        first, second = builder.input(f32([1, -2])), builder.input(f32([3, 4]))
        return builder.case(builder.node("Identity", first), builder.node(op, second, **attrs))

    cases = [beside("Tanh"), beside("Softmax", axis=0), chain(f32([1, -2]), ("Identity",), ("Exp",))]
    (entry,) = run_on(cases, unruly("identity_spoils_its_reader")).reported()
    pattern = entry.finding.fingerprint.pattern
    assert (pattern.ops, pattern.links, entry.hits) == ((("Identity",), ("any",)), (), 3)
    both = run_on([*cases, beside("Neg")], unruly("identity_spoils_its_reader"))
    assert {entry.finding.fingerprint.pattern.ops[0] for entry in both.reported()} == {("Identity",), ("Neg",)}


def test_activations_with_other_attributes_that_fail_alike_are_one_finding(run_on):
    cases = [lone("Clip", f32([np.nan]), min=0.0, max=1.0), lone("Relu", f32([np.nan]))]
    for order in (cases, cases[::-1]):
        (entry,) = run_on(order, "armnn-ref").reported()
        assert (entry.finding.fingerprint.pattern.ops, entry.hits) == ((("Relu", "Relu6", "Clip"),), 2)


def test_ops_that_the_target_is_given_alike_make_one_finding(run_on):
    column = np.int64([[1], [2]])
    cases = [lone("Flatten", column, axis=0), lone("Squeeze", column, axes=(1,)), lone("Identity", column)]
    (entry,) = run_on(cases, "armnn-neon").reported()
    assert (entry.finding.fingerprint.pattern.ops, entry.hits) == ((("Reshape",),), 3)


def test_what_a_known_defect_leaves_unexplained_is_also_taken_as_the_target_is_given_it(run_on):
    builder, known = Builder(), lone("Relu", f32([np.nan]))
    real = builder.node("DequantizeLinear", builder.constant(np.uint8([3])), builder.constant(np.float32(0.5)))
    both = builder.case(real, builder.node("Relu", builder.input(f32([np.nan]))))
    reported = run_on([known, both], "armnn-ref").reported()
    assert {entry.finding.case.graph.nodes[0].op for entry in reported} == {"Relu", "Dequantize"}


def test_no_op_is_tried_in_a_place_that_it_fits_only_in_the_first_run():
    graph = Builder()
    shrinking, like = graph.input(counting(2), counting(1)), graph.input(counting(2))
    case = graph.case(graph.node("DynamicExpand", shrinking, like, target=(0,), copied=(0,)))
    assert explain(case, lambda variant: bool(expect(variant).result)).pattern.ops == (("DynamicExpand",),)


def test_a_dynamic_case_gets_no_other_reader_whose_operand_has_a_fixed_size():
    graph = Builder()
    growing = graph.input(counting(2, dtype="float16"), counting(3, dtype="float16"))
    case = graph.case(graph.node("Relu", graph.node("Neg", growing)))
    assert for_any_reader(unexplained(case), case, lambda variant: False) == unexplained(case)
