import ast

import pytest
from cases import chain, counting, lone

from nnconform.conformance.findings.finding import Evidence, Finding, Fingerprint, id_of
from nnconform.conformance.findings.pattern import Pattern
from nnconform.conformance.findings.titles import LONGEST_TITLE
from nnconform.generators.motifs.steps import op_of
from nnconform.generators.motifs.table import MOTIFS
from nnconform.graph.builder import Builder

SPELLED_OUT = MOTIFS["spelled-out activations and normalizations"]
LAYER_NORM = next(text for text in SPELLED_OUT if "Sub(x, mean(x))" in text)


def title(case, needs=(), dtypes=(), subjects=None, others=()):
    ops = tuple(node.op for node in case.graph.nodes)
    pattern = Pattern(tuple((op, *others) for op in ops), (), needs, dtypes)
    fingerprint = Fingerprint("ort", "wrong-value", "", pattern)
    return Finding(fingerprint, "id", "ort", subjects or ops, case, "", Evidence("y", 0, (), None, None)).title


def built(motif):
    builder = Builder()
    made = {"x": builder.input(counting(2, 3))}

    def build(part):
        if (text := ast.unparse(part)) not in made and isinstance(part, ast.Call):
            op = op_of(part.func.id)
            attrs = {"axes": (1,), "keepdims": True} if op.startswith("Reduce") else {}
            made[text] = builder.node(op, *map(build, part.args), **attrs)
        return made.get(text) or builder.constant(counting(3))

    return builder.case(build(ast.parse(motif, mode="eval").body))


def test_the_motifs_that_have_a_name_are_called_by_it():
    titles = {title(built(text)) for text in SPELLED_OUT if "|" not in text and "NORMALIZATION" not in text}
    spelled_out = ("L2Normalization", "Gelu", "HardSwish", "LeakyRelu", "PRelu", "Sigmoid", "Softmax")
    names = ("LayerNorm", "RMSNorm", "QuickGelu", "SiLU", *(f"Spelled-out {op}" for op in spelled_out))
    assert titles >= {f"{name} gives wrong values" for name in names}


@pytest.mark.parametrize(
    ("motif", "subject"),
    [
        (f"Relu({LAYER_NORM})", "LayerNorm + Relu"),
        (LAYER_NORM.removeprefix("Add(").removesuffix(", channels)"), "LayerNorm"),
        ("Mul(Sigmoid(Abs(x)), Abs(x))", "Abs + SiLU"),
        ("Mul(Sigmoid(x), channels)", "Sigmoid + Mul"),
        ("Neg(Abs(Relu(Exp(x))))", "A subgraph from Exp to Neg"),
    ],
)
def test_a_composite_is_known_by_its_wiring(motif, subject):
    assert title(built(motif)) == f"{subject} gives wrong values"


def test_a_title_leaves_out_what_every_composite_needs():
    needs = ("one tensor used twice", "a constant", "NaN")
    assert title(built(LAYER_NORM), needs) == "LayerNorm with NaN gives wrong values"


def test_a_third_operand_is_a_bias_unless_it_is_concatenated():
    needs = ("three operands or more",)
    biased = lone("FullyConnected", counting(1, 2), counting(2, 2), counting(2))
    assert title(biased, needs) == "FullyConnected with a bias gives wrong values"
    assert "with a mask" in title(lone("Attention", *[counting(1, 1, 2, 2)] * 4), needs)
    assert "three operands or more" in title(lone("Concat", *[counting(2)] * 3, axis=0), needs)


def test_a_long_title_counts_its_other_ops_and_drops_its_types_before_its_needs():
    case, needs = lone("ReduceSum", counting(2, 2), axes=(1, 0), keepdims=False), ("unsorted axes", "keepdims=false")
    subjects, others = ("ReduceSum, ReduceMax, ReduceMin or ReduceProd",), ("ReduceMax", "ReduceMin", "ReduceProd")
    assert title(case, (*needs, "rank 2 or more"), ("float32", "float16", "int32"), subjects, others) == (
        "ReduceSum (and 3 other ops) with unsorted axes gives wrong values"
    )
    wordy = chain(counting(2), *[("SquaredDifference", counting(2))] * 3)
    assert len(title(wordy, ("an intermediate that is an output",))) <= LONGEST_TITLE


def test_an_id_needs_no_quotes_in_a_shell():
    pattern = Pattern((("GlobalAveragePool", "GlobalMaxPool"),))
    found = id_of("ort", Fingerprint("ort", "crash", "", pattern), lone("GlobalMaxPool", counting(1, 1, 2, 2)))
    assert found.startswith("crash-global-pooling-")
