"""Running the model that an optimizer has made, in such a way that only the optimizer can be blamed."""

from typing import TypeGuard

from nnconform.backends.target import Reply
from nnconform.backends.workers.onnx_graphs import ANNOTATIONS, contents, is_same_graph
from nnconform.graph.formats.onnx.writer import to_onnx
from nnconform.graph.model import Case
from nnconform.oracles.executors import changed_interface, complaint_about, execute
from nnconform.oracles.expectation import Expectation
from nnconform.oracles.opaque.witnesses import ONNX_REFERENCE, ORT
from nnconform.oracles.panel import SERVICE, patience_for
from nnconform.oracles.service import Broke, Runs

Outputs = Runs | str | Broke


def is_unchanged(case: Case, optimized: bytes) -> bool:
    """A graph that was only annotated with shapes counts as unchanged if the checker agrees with those."""
    if not is_same_graph(to_onnx(case.graph), optimized):
        return False
    return not any(contents(optimized, ANNOTATIONS)) or not _complaint(case, optimized)


def executed(case: Case, optimized: bytes, expected: Expectation) -> Reply:
    """The reply that a runtime would give if it were the optimizer and a flawless executor.

    A wrong result is told before the checker's complaint, because users who never call the checker would meet it.
    """
    shapes = {name: {inputs[name].shape for inputs in case.runs} for name in case.graph.inputs}
    shapes |= {name: {run[at].shape for run in expected.result} for at, name in enumerate(case.graph.outputs)}
    if fault := SERVICE.call(patience_for([case]), changed_interface, optimized, to_onnx(case.graph), shapes):
        return Reply("undecided", f"onnx {fault.how}") if isinstance(fault, Broke) else Reply(*fault)
    reply = _run(case, optimized, expected)
    is_wrong = reply.status == "ok" and expected.mismatch(reply.runs)
    complaint = "" if is_wrong else _complaint(case, optimized)
    return Reply("refused", complaint) if complaint else reply


def _complaint(case: Case, optimized: bytes) -> str:
    complaint = SERVICE.call(patience_for([case]), complaint_about, optimized, to_onnx(case.graph))
    return "" if isinstance(complaint, Broke) else complaint


def _run(case: Case, optimized: bytes, expected: Expectation) -> Reply:
    def outputs(executor: str, model: bytes) -> Outputs:
        return SERVICE.call(patience_for([case]), execute, executor, model, case.runs)

    def is_right(result: Outputs) -> TypeGuard[Runs]:
        return isinstance(result, list) and not expected.mismatch(result)

    result = outputs(ORT, optimized)
    if is_right(result):
        return Reply("ok", runs=result)
    original = to_onnx(case.graph)
    before = expected.confirmations.get(ORT) or outputs(ORT, original)
    if is_right(before) and isinstance(result, str):
        return Reply("refused", f"the optimized model does not run on {ORT}: {result}")
    # ONNX Runtime may be wrong on an op that only the optimized graph has.
    if is_right(second := outputs(ONNX_REFERENCE, optimized)):
        return Reply("ok", runs=second)
    if isinstance(result, Broke):
        return Reply("undecided", f"{ORT} {result.how} on the optimized graph")
    # onnx.reference is wrong on too many forms to be believed alone, such as a grouped ConvTranspose with a bias.
    needs_reference = isinstance(before, str) and isinstance(second, list)
    are_both_wrong = needs_reference and is_right(outputs(ONNX_REFERENCE, original))
    if isinstance(result, list) and (is_right(before) or are_both_wrong):
        return Reply("ok", runs=result)
    return Reply("undecided", f"{ORT} fails the original graph too")
