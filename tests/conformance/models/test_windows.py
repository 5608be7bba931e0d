import numpy as np
import pytest
from cases import f32
from model_files import noise, onnx_file

from nnconform.backends.target import Reply
from nnconform.conformance.models.opening import open_here
from nnconform.conformance.models.original import Original, Output, judge_reply
from nnconform.conformance.models.windows import MOST_NODES, stages
from nnconform.conformance.triage.reducer import reductions
from nnconform.graph.builder import Builder
from nnconform.graph.errors import InputError


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    """Twelve blocks, written breadth first, so that neighbours in the graph are far apart in the file."""
    lines = [f"b{n} = Neg(c{n})" for n in range(12)]
    for n in range(12):
        lines += [
            f"m{n} = MatMul(x{n}, w)",
            f"t{n} = Tanh(m{n})",
            f"u{n} = Mul(t{n}, b{n})",
            f"x{n + 1} = Add(u{n}, x{n})",
        ]
    inputs = ", ".join(f"float[2, 4] {name}" for name in ("x0", *(f"c{n}" for n in range(12))))
    text = f"({inputs}) => (float[2, 4] x12) {{ {' '.join(lines)} }}"
    return open_here(onnx_file(tmp_path_factory.mktemp("deep"), text, w=noise(4, 4)), None, {}).imported


def test_every_node_is_alone_in_a_window_and_every_short_chain_is_whole_in_one(deep):
    windows = [window.results for stage in stages(deep) for window in stage]
    chains = [(node.output,) for node in deep.nodes]
    assert all(set(chain) in windows for chain in chains)
    for _ in range(3):
        chains = [(*chain, node.output) for chain in chains for node in deep.nodes if chain[-1] in node.inputs]
        short = [chain for chain in chains if len(chain) + 2 * sum(name.startswith("m") for name in chain) <= 6]
        assert short
        assert all(any(set(chain) <= window for window in windows) for chain in short)
    assert max(map(len, windows)) <= MOST_NODES
    assert len(windows) == len(set(windows)) < 2 * len(deep.nodes)


def test_a_split_is_one_node_that_gives_the_pieces_which_the_rest_of_the_model_needs(tmp_path):
    text = "(float[6] x) => (float[3] y) { a, b = Split(x) c = Neg(b) y = Sub(a, c) }"
    model = open_here(onnx_file(tmp_path, text), None, {}).imported
    windows = {tuple(node.op for node in window.nodes): window for stage in stages(model) for window in stage}
    assert windows["Split",].outputs == ("a", "b")
    assert windows["Split", "Neg"].outputs == ("a", "c")
    assert windows["Split", "Neg"].case(model).graph.nodes[1].inputs == ("y0_1",)
    assert windows["Split", "Neg", "Sub"].outputs == ("y",)


def test_an_intermediate_is_an_output_only_if_the_model_needs_it(deep):
    pairs = {window.results: window for window in stages(deep)[1]}
    assert pairs[frozenset({"m0", "t0"})].outputs == ("t0",)
    assert pairs[frozenset({"x1", "m1"})].outputs == ("x1", "m1")
    case = pairs[frozenset({"x1", "m1"})].case(deep)
    assert [value.tolist() for value in case.runs[0].values()] == [deep.values[n].tolist() for n in ("u0", "x0")]
    assert len(case.graph.constants) == 1


def test_real_weights_are_cut_at_once_and_a_threshold_is_found_by_bisection():
    builder, asked = Builder(), []
    product = builder.node("MatMul", builder.input(noise(1, 40, 1536)), builder.constant(noise(1536, 96)))
    case = builder.case(builder.node("Relu", builder.node("Add", product, builder.constant(noise(96)))))

    def fails(case):
        asked.append(sum(type_.size for type_ in case.graph.operands.values()))
        return any(n.op == "MatMul" and case.graph.types[n.inputs[0]].shape[-1] > 1100 for n in case.graph.nodes)

    steps = list(reductions(case, fails))
    assert [type_.size for type_ in steps[-1].graph.operands.values()] == [1101, 1101]
    assert sum(size > 50_000 for size in asked) <= 3


def standing(right, actual, nudged=None, **fields):
    outputs = [Output("y", right, right if nudged is None else nudged)]
    original = Original(
        "onnx", "the reference", b"", {}, outputs, 0, **{"is_coarse": False, "unspecified": "", "doubt": "", **fields}
    )
    return judge_reply(original, Reply("ok", runs=[[actual]]))[0]


def test_only_a_gross_difference_fails_the_file_as_it_is():
    right = noise(10_000)
    one_wrong = np.where(np.arange(right.size) == 7, right + 1, right)
    assert standing(right, right * 1.01) == standing(right, right * 1.05, is_coarse=True) == "agrees"
    for wrong in (right * 1.05, one_wrong, right[1:], right.astype(float), np.where(right > 3, np.nan, right)):
        assert standing(right, wrong) == "fails"
    assert standing(right, right * 1.05, nudged=right * 0.98) == "agrees"
    assert standing(right, -right, unspecified="draws random numbers") == "not compared"
    assert standing(np.int8([0, 1, 2]), np.int8([3, 1, 0])) == "agrees"
    assert standing(np.int8([0, 1, 2]), np.int8([9, 1, 0])) == "fails"


def test_generated_inputs_are_valid(tmp_path):
    text = """(int64[B, 50] ids, int64[B, 50] attention_mask, float[B] x) => (float[] y, int64[] kept, float[] log) {
        flat = Flatten(ids)    narrow = Cast <to = 6> (flat)
        a = Gather(wide, ids)    b = Gather <axis = 1> (short, narrow)    y = Sum(a, b)
        kept = Mul(ids, attention_mask)    log = Log(x)
    }"""
    inputs = open_here(onnx_file(tmp_path, text, wide=noise(900), short=noise(1, 7)), None, {"B": 20}).original.inputs
    assert set(inputs["ids"].ravel()) == set(range(7))
    assert (inputs["attention_mask"] == 1).all()
    assert (inputs["x"] > 0).all()


@pytest.mark.parametrize(
    ("arrays", "dims", "message"),
    [
        (None, {}, r"\(x is float32\[N, 2\]\); give --dim N=N, or --inputs"),
        (None, {"N": 1 << 30}, "past the limit"),
        ({"z": f32([[1, 2]])}, {}, "no input 'z'; it has 'x'"),
        ({}, {}, "input 'x' is missing"),
        ({"x": np.ones((1, 2))}, {}, "must be float32, not float64"),
        ({"x": f32([[1, 2, 3]])}, {}, r"must have the shape \[N, 2\], not \[1, 3\]"),
        ({"x": f32([[1, 2]])}, {"N": 5}, r"must have the shape \[5, 2\]"),
        ({"x": np.array([{}])}, {}, "not an .npz file of plain arrays"),
    ],
)
def test_bad_inputs_are_refused(tmp_path, arrays, dims, message):
    path = onnx_file(tmp_path, "(float[N, 2] x) => (float[N, 2] y) { y = Neg(x) }")
    np.savez(tmp_path / "inputs.npz", **arrays or {})
    with pytest.raises(InputError, match=message):
        open_here(path, None if arrays is None else tmp_path / "inputs.npz", dims)


def test_any_dynamic_axis_can_be_set_on_its_own(tmp_path):
    path = onnx_file(tmp_path, '(float[N, 3, "?", "?"] x, float[N] z) => (float[] y) { y = Neg(x) }')
    with pytest.raises(InputError, match=r"x is float32\[2, 3, \?, \?\]; z is .* give --dim x.2=N --dim x.3=N, or"):
        open_here(path, None, {"N": 2})
    model = open_here(path, None, {"N": 2, "z.0": 7, "x.2": 4, "x.3": 5})
    assert [array.shape for array in model.original.inputs.values()] == [(2, 3, 4, 5), (7,)]
    assert {"x.2", "N"} < set(model.dims) - {"x.1"} == set(model.dims)


@pytest.mark.parametrize(
    ("opset", "op", "read", "chosen"),
    [(20, "Neg", range(13, 29), 20), (20, "Neg", [13, 18], 18), (11, "HardSigmoid", range(13, 29), 13),
     (20, "Mish", [17], 20), (11, "Hardmax", range(13, 29), 11), (21, "Hardmax", [17], 17)],
)  # fmt: skip
def test_a_window_has_the_nearest_opset_that_is_read_and_allowed(tmp_path, opset, op, read, chosen):
    model = open_here(onnx_file(tmp_path, f"(float[2, 3] x) => (y) {{ y = {op}(x) }}", opset), None, {}).imported
    assert stages(model)[0][0].case(model, read).graph.opset == chosen
