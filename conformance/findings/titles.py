"""A finding's title, which must be short enough for a bug tracker and in the words of the field."""

import ast
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from nnconform.conformance.judge import Kind
from nnconform.graph.model import Graph, Node
from nnconform.graph.ops import opaque
from nnconform.graph.ops.table import OPS
from nnconform.graph.prose import plural

if TYPE_CHECKING:
    from nnconform.conformance.findings.finding import Finding

LONGEST_TITLE = 80
"""A title drops its types, and then its needs, until it is this short."""
_LONGEST_SUBJECT = 28

_OUTCOMES: Mapping[Kind, str] = {
    "wrong-value": "gives wrong values",
    "wrong-shape": "gives a wrong shape",
    "wrong-dtype": "gives a wrong type",
    "crash": "crashes",
    "hang": "hangs",
    "rejected-valid": "is refused",
    "accepted-invalid": "is accepted",
    "flaky": "fails only sometimes",
}

_TRAIT_WORDS = {
    "shapes that cannot broadcast": "incompatible shapes",
    "lengths that do not fit": "mismatched sizes",
    "a dynamic size": "a dynamic shape",
    "a rank-1 factor": "a 1-D operand",
    "a transposed factor": "a transposed operand",
    "a scaled product": "alpha or beta",
    "an intermediate that is an output": "an intermediate output",
    "one tensor used twice": "a shared input",
    "a constant": "a constant input",
    "a first operand that expands": "a broadcast first operand",
    "a last operand that expands": "a broadcast last operand",
}
"""The names of traits are stored, so those that the field has other words for are reworded here."""
_OPTIONAL_OPERANDS = {"Attention": "a mask", "RotaryEmbedding": "position ids", "LSTM": "a bias", "GRU": "a bias"}

_LAYER_NORM = "Div(Sub(x, ReduceMean(x)), Sqrt(Add(ReduceMean(Pow(Sub(x, ReduceMean(x)), _)), _)))"
_RMS_NORM = "Div(x, Sqrt(Add(ReduceMean(Pow(x, _)), _)))"
_COMPOSITES = {
    "LayerNorm": (f"Add(Mul({_LAYER_NORM}, _), _)", f"Mul({_LAYER_NORM}, _)", _LAYER_NORM),
    "RMSNorm": (f"Mul({_RMS_NORM}, _)", _RMS_NORM),
    "spelled-out L2Normalization": ("Mul(x, Rsqrt(Add(ReduceSum(Mul(x, x)), _)))",),
    "spelled-out Gelu": ("Mul(Mul(x, Add(Erf(Div(x, _)), _)), _)",),
    "QuickGelu": ("Mul(x, Sigmoid(Mul(x, _)))",),
    "SiLU": ("Mul(x, Sigmoid(x))",),
    "spelled-out HardSwish": ("Div(Mul(x, Relu6(Add(x, _))), _)",),
    "spelled-out LeakyRelu": ("Max(x, Mul(x, _))",),
    "spelled-out PRelu": ("Add(Relu(x), Mul(Relu(Neg(x)), _))",),
    "spelled-out Sigmoid": ("Div(_, Add(Exp(Neg(x)), _))",),
    "spelled-out Softmax": ("Div(Exp(x), ReduceSum(Exp(x)))",),
}
"""The motifs that have a name, the longest form first. `x` is one and the same tensor, and `_` is any tensor."""
_IN_ANY_COMPOSITE = ("one tensor used twice", "a constant")
_COMMUTATIVE = ("Add", "Mul", "Max")


def title_of(finding: "Finding") -> str:
    fingerprint, graph = finding.fingerprint, finding.case.graph
    if fingerprint.is_only_rounding:
        return finding.message.capitalize()
    trigger, steps = fingerprint.pattern.trigger, _steps(graph)
    implied = _IN_ANY_COMPOSITE if len(steps) < len(graph.nodes) else ()
    needs = in_words([name for name in trigger.needs if name not in implied and finding.reduced], graph)
    on = f" on {trigger.dtypes_in_words()}" if trigger.dtypes and finding.reduced else ""
    with_two, with_one = (f" with {' and '.join(needs[:count])}" if needs else "" for count in (2, 1))
    outcome = _OUTCOMES[fingerprint.kind] + " on a case that used to pass" * (fingerprint.circumstance == "once passed")
    titles = [f"{_subject(finding, steps)}{detail} {outcome}" for detail in (on + with_two, with_two, with_one, "")]
    title = next((title for title in titles if len(title) <= LONGEST_TITLE), titles[-1])
    return title if opaque.NAME.match(title) else title[0].upper() + title[1:]


def in_words(traits: Sequence[str], graph: Graph) -> list[str]:
    """The traits as a reader would name them."""
    thirds = {_third_operand(node) for node in graph.nodes if len(node.inputs) > max(2, min(OPS[node.op].arity))}
    words = _TRAIT_WORDS | ({"three operands or more": " or ".join(sorted(thirds))} if thirds else {})
    return [words.get(name, name) for name in traits]


def _third_operand(node: Node) -> str:
    if OPS[node.op].domain(2) == "zero point":
        return "a zero point"
    if OPS[node.op].sums_products or OPS[node.op].family == "normalization":
        return "a bias"
    return _OPTIONAL_OPERANDS.get(node.op, "three operands or more")


def _subject(finding: "Finding", steps: Sequence[str]) -> str:
    """In a graph of several nodes, each op of the reduced case stands for all that fail in its place."""
    if len(finding.subjects) == 1:
        (subject,), others = finding.subjects, len(finding.fingerprint.pattern.ops[0]) - 1
        return subject if len(subject) <= _LONGEST_SUBJECT else f"{steps[0]} (and {plural(others, 'other op')})"
    return " + ".join(steps) if len(steps) <= 3 else f"a subgraph from {steps[0]} to {steps[-1]}"


def _steps(graph: Graph) -> list[str]:
    """The graph's ops in order, with one name in place of the nodes of each composite."""
    producers = {node.output: node for node in graph.nodes}
    forms = [(name, ast.parse(text, mode="eval").body) for name, texts in _COMPOSITES.items() for text in texts]
    steps: list[str] = []
    for node in reversed(graph.nodes):
        if node.output in producers:
            found = ((name, way) for name, form in forms for way in _ways(form, node.output, producers))
            name, (_, inner) = next(found, (node.op, (set(), {node.output})))
            producers = {output: other for output, other in producers.items() if output not in inner}
            steps.insert(0, name)
    return steps


def _ways(form: ast.expr, tensor: str, producers: Mapping[str, Node]) -> list[tuple[set[str], set[str]]]:
    """Each way in which the tensor has the form: the tensor that `x` stands for, if any, and the results inside."""
    if not isinstance(form, ast.Call):
        return [({tensor} if ast.unparse(form) == "x" else set(), set())]
    node = producers.get(tensor)
    if not node or (node.op, len(node.inputs)) != (ast.unparse(form.func), len(form.args)):
        return []
    found = []
    for operands in (node.inputs, node.inputs[::-1]) if node.op in _COMMUTATIVE else (node.inputs,):
        ways: list[tuple[set[str], set[str]]] = [(set(), {tensor})]
        for part, operand in zip(form.args, operands, strict=True):
            below = _ways(part, operand, producers)
            ways = [(x | y, inner | more) for x, inner in ways for y, more in below if len(x | y) < 2]
        found += ways
    return found
