"""A user's optimizer as a target. Only the optimizer is blamed, and the pass at fault is named."""

import subprocess
import sys
from urllib.parse import quote

import numpy as np
import onnx
import pytest
from cases import SUPPORT, chain, counting, f32, lone, optimizer
from faulty_optimizer import PASSES
from filed import filed, status_of

from nnconform.conformance.campaign.plan import Request
from nnconform.conformance.results.state import format_state, load_run
from nnconform.graph.builder import Builder
from nnconform.oracles import service
from nnconform.reports.files import run_files
from nnconform.reports.terminal import report

RELU = chain(f32([-2, 3]), ("Neg",), ("Identity",), ("Relu",))
SUB = lone("Sub", counting(2), counting(2))


def dynamic():
    builder = Builder()
    return builder.case(builder.node("Neg", builder.input(counting(2), counting(3))))


@pytest.mark.parametrize(
    ("name", "case", "kind", "message"),
    [
        ("drop relu", RELU, "wrong-value", ""),
        ("invent op", RELU, "rejected-valid", "fails onnx.checker: No Op registered for FastRelu"),
        ("annotate wrongly", RELU, "rejected-valid", "fails onnx.checker"),
        ("rename output", SUB, "wrong-shape", "outputs are renamed, and not y0"),
        ("swap inputs", SUB, "wrong-shape", "inputs are x1, x0, and not x0, x1"),
        ("freeze batch", dynamic(), "wrong-shape", "input x0 is [2], and was [?]"),
        ("widen output", SUB, "wrong-dtype", "gives its output y0 another type"),
        ("crash", RELU, "crash", "SIGABRT"),
    ],
)
def test_each_kind_of_wrong_rewrite_fails(runner_for, name, case, kind, message):
    without = ",".join(quote(other) for other in PASSES if other != name)
    verdict = runner_for(optimizer("+".join(PASSES).replace(" ", "_"))).examine(case, settings={"without": without})
    assert verdict.kind == kind
    assert message in verdict.message


def test_a_finding_names_the_pass_shows_both_graphs_and_its_script_shows_the_defect(run_on, tmp_path):
    run = run_on([RELU], optimizer("double_negation+drop_relu"))
    (entry,) = run.reported()
    assert (entry.finding.culprit.names, len(entry.finding.case.graph.nodes)) == (("drop relu",), 1)
    files = {path.rpartition("/")[2]: data for path, data in run_files(run).items()}
    assert [node.op_type for node in onnx.load_from_string(files["optimized.onnx"]).graph.node] == ["Identity"]
    both = "y0 = Relu(x0) | y0 = Identity(x0)"
    assert both in files["issue.md"].decode()
    assert any(both in line.plain for line in report(run, tmp_path))
    (folder := tmp_path / "findings/one").mkdir(parents=True)
    (tmp_path / "run.json").write_bytes(format_state(run))
    assert load_run(tmp_path).reported()[0].finding.culprit == entry.finding.culprit
    (folder / "repro.py").write_bytes(files["repro.py"])
    done = subprocess.run([sys.executable, folder / "repro.py"], capture_output=True, text=True)
    assert (done.returncode, "element 0 is" in done.stdout) == (1, True), done.stdout + done.stderr


@pytest.mark.parametrize(("name", "case"), [("swap_inputs", SUB), ("freeze_batch", dynamic())])
def test_a_script_shows_a_changed_interface(runner_for, tmp_path, capfd, monkeypatch, name, case):
    monkeypatch.setenv("NNCONFORM_PLUGIN", str(SUPPORT / "faulty_optimizer.py"))
    assert status_of(filed(runner_for(optimizer(name)), case), tmp_path) == 1
    assert "changed." in capfd.readouterr().out


def test_the_run_counts_the_passes_that_fired_and_lists_those_that_did_not(run_on):
    run = run_on([RELU, RELU, SUB], target := optimizer("double_negation"))
    assert (run.counts(target)["passed"], run.counts(target)["skipped"]) == (2, 1)
    assert run.tallies[target].rewrites["double negation"] == 2
    assert len(run.idle_passes(target)) == len(PASSES) - 1


@pytest.mark.parametrize("only", ["", "annotate"])
def test_a_graph_that_stays_as_it_is_asks_no_oracle_and_tests_nothing(run_on, monkeypatch, only):
    monkeypatch.delattr(service, "answers")
    run = run_on([chain(counting(2), ("Neg",), ("Abs",))], optimizer(only))
    assert (run.reported(), run.exit_code()) == ([], 3)
    run.requests, run.finished = [Request("replay")], True  # But a finding whose graph is now left alone is fixed.
    assert run.exit_code() == 0


def test_an_optimizer_gets_no_invalid_graph(runner_for):
    runner = runner_for(optimizer("crash"))
    assert runner.examine(chain(counting(2), ("Add", counting(3)), ("Relu",))).status == "skipped"


@pytest.mark.parametrize("last", ["Abs", "ReduceSum"])
def test_a_defect_of_the_executor_is_not_the_optimizers(runner_for, last):
    """ONNX Runtime sums int64 inexactly: in the optimized graph only, or in the original too."""
    builder, attrs = Builder(), {"axes": (1,), "keepdims": True} if last == "ReduceSum" else {}
    data = builder.node("Identity", builder.input(np.array([[2**53 + 1], [2**55 + 3]])))
    case = builder.case(builder.node(last, data, **attrs))
    assert runner_for("ort,level=none").examine(lone("ReduceSum", case.runs[0]["x0"], axes=(1,))).kind == "wrong-value"
    verdict = runner_for(optimizer("double_negation+through_sum")).examine(case)
    assert (verdict.status, verdict.message) == ("passed", "")


def test_declining_is_unsupported_and_other_bytes_are_a_finding(runner_for):
    assert runner_for(optimizer("decline")).examine(SUB).status == "unsupported"
    garbled = runner_for(f"optimizer:{SUPPORT / 'faulty_optimizer.py'}:garble").examine(SUB)
    assert (garbled.kind, "not an ONNX model" in garbled.message) == ("rejected-valid", True)
