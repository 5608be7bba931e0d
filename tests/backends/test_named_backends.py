"""A case counts only if the provider, delegate or backend that the user named took part in it."""

import subprocess
import sys

import pytest
from cases import SUPPORT, chain, counting, lone

from nnconform import load_case
from nnconform.backends.ort import adapter as ort_adapter
from nnconform.backends.registry import parse
from nnconform.backends.target import Unavailable
from nnconform.conformance.readiness import prepare
from nnconform.generators.suite.groups import regression_path

AZURE = "ort,provider=AzureExecutionProvider"
ADD, NEG, SIGN = lone("Add", counting(2), counting(2)), lone("Neg", counting(3)), lone("Sign", counting(3))
BROKEN_PROVIDER = """
import onnxruntime
create = onnxruntime.InferenceSession._create_inference_session
def create_or_fail(session, providers, *rest):
    if "AzureExecutionProvider" in providers:
        {}
    create(session, providers, *rest)
onnxruntime.InferenceSession._create_inference_session = create_or_fail
"""


@pytest.fixture(params=["new", "old"])
def azure(request):
    return AZURE if request.param == "new" else f"{AZURE},version=1.18.1"


@pytest.fixture
def break_provider(tmp_path, monkeypatch):
    """The wheel's only provider besides the CPU's cannot fail, so the worker's interpreter is made to patch it."""

    def write(statement):
        (tmp_path / "sitecustomize.py").write_text(BROKEN_PROVIDER.format(statement))
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
        monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")

    return write


@pytest.fixture(scope="module")
def delegate(tmp_path_factory):
    library = tmp_path_factory.mktemp("delegate") / "neg.so"
    flags = ["-shared", "-fPIC", "-nostdlib", "-O1", "-fno-sanitize=all", "-o", library]
    subprocess.run([sys.executable, "-m", "ziglang", "cc", *flags, SUPPORT / "neg_delegate.c"], check=True)
    return library


def said(runner, case):
    reply = runner.worker.run(case, 10)
    return reply.status, reply.message


def test_a_provider_that_takes_no_node_passes_nothing(runner_for, azure):
    runner = runner_for(azure)
    assert said(runner, ADD) == ("unsupported", "AzureExecutionProvider took none of the nodes")
    assert runner.examine(ADD, settings={"provider": "CPUExecutionProvider"}).status == "passed"


def test_a_provider_is_not_blamed_for_the_cpu_s_refusal(runner_for):
    case = load_case(regression_path("ort-float64-relu-clip"))
    assert [said(runner_for(target), case)[0] for target in ("ort", AZURE)] == ["refused", "unsupported"]


def test_a_run_on_an_idle_provider_exits_3(tmp_path):
    command = [sys.executable, "-m", "nnconform", "fuzz", "--target", AZURE, "--cases", "40", "--jobs", "1"]
    assert subprocess.run([*command, "--seed", "1"], cwd=tmp_path, capture_output=True).returncode == 3


def test_a_provider_s_error_is_not_retried_on_the_cpu(runner_for, azure, break_provider):
    break_provider("raise RuntimeError('cannot compile')")
    assert said(runner_for(azure, timeout=11), ADD) == ("refused", "RuntimeError: cannot compile")


def test_a_provider_that_is_left_out_of_the_session_is_unavailable(break_provider):
    break_provider("providers = ['CPUExecutionProvider']")
    with pytest.raises(Unavailable, match="AzureExecutionProvider, but could not load it"):
        prepare(parse(AZURE), print)


def test_the_ops_of_each_provider_are_read_from_the_log():
    lines = [
        "Node placements",
        " Node(s) placed on [CUDAExecutionProvider]. Number of nodes: 1",
        "  Conv (y0)",
        " Node(s) placed on [CPUExecutionProvider]. Number of nodes: 2",
        "  Sign ()",
        "  Mod (y2)",
    ]
    log = "".join(f"[V:onnxruntime:, session_state.cc:1 VerifyEachNodeIsAssignedToAnEp] {line}\n" for line in lines)
    assert ort_adapter.placement(log) == {"CUDAExecutionProvider": ["Conv"], "CPUExecutionProvider": ["Sign", "Mod"]}


def test_xnnpack_must_take_part_only_if_it_is_named(runner_for):
    cases = [ADD, SIGN, chain(counting(3), ("Sign",), ("Abs",))]
    assert [said(runner_for("litert"), case) for case in cases] == [("ok", "")] * 3
    named = runner_for("litert,xnnpack=on")
    assert [said(named, case) for case in cases] == [
        ("ok", ""),
        ("unsupported", "XNNPACK took none of the nodes"),
        ("ok", "partly run by XNNPACK: SIGN fell back"),
    ]
    assert said(named, lone("Add", counting(2), counting(3)))[0] == "refused"


@pytest.mark.parametrize("more", ["", ",xnnpack=on"])
def test_an_external_delegate_must_take_part(runner_for, delegate, more):
    runner, mixed = runner_for(f"litert,delegate={delegate}{more}"), chain(counting(3), ("Abs",), ("Neg",))
    assert [said(runner, case) for case in (NEG, ADD, mixed)] == [
        ("ok", ""),
        ("unsupported", "the delegate took none of the nodes"),
        ("ok", "partly run by the delegate: ABS fell back"),
    ]
    assert [runner.examine(case).status for case in (NEG, mixed)] == ["passed"] * 2


@pytest.mark.parametrize("backend", ["missing", "missing;cpu"])
def test_an_onert_backend_that_does_not_load_is_unavailable(backend):
    with pytest.raises(Unavailable, match="cannot load the backend 'missing'"):
        prepare(parse(f"onert,backend={backend}"), print)


def test_an_onert_backend_leaves_nothing_to_the_cpu(runner_for):
    runner = runner_for("onert,backend=ruy")
    cases = [lone("FullyConnected", counting(2, 3), counting(2, 3)), ADD, lone("Identity", counting(2))]
    assert [runner.examine(case).status for case in cases] == ["passed", "unsupported", "unsupported"]
