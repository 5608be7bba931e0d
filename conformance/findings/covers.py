"""The one rule for whether a failure is a defect that is already known.

Duplicates, baselines, `accept`, `diff` and merging all ask `covers`. It runs nothing: it reads fingerprints and the
results of experiments, so a live run and a merge of stored runs give one answer. docs/baselines.md has the outline.

Findings in different ops are one defect if both trip the same assertion, or if the makers intend both for the same
reason. They also are if both need the same unusual trait, and have nearly the same message or blame the same pass. So
are two that blame one pass for ops which a model file writes alike, such as `Add` and `BiasAdd`. Even then, a failure
is another defect if its op passed the experiments on the known finding.

Damaged memory shows in different ways, so the kinds need not match in two situations. If an invalid graph is known to
crash or hang the runtime, it is the same defect when the runtime accepts that graph. If a defect needs an unusual
trait, a flaky failure with that trait is the same defect as a crash, a hang or a wrong result with it.
"""

from dataclasses import replace
from typing import Literal

from nnconform.conformance.findings.finding import UNRULY, Failure, Fingerprint
from nnconform.conformance.findings.messages import are_alike
from nnconform.conformance.findings.pattern import Pattern
from nnconform.conformance.findings.traits import UNUSUAL, Part
from nnconform.graph.model import DTYPES

Answer = Literal["same", "different", "unknown"]

_FROM_STRAY_MEMORY = UNRULY | {"wrong-value", "wrong-shape", "accepted-invalid"}
_IN_A_FILE = {"BiasAdd": "Add", "FullyConnected": "Gemm", "Relu6": "Clip", "DepthwiseConv": "Conv"}


def covers(known: Fingerprint, failure: Failure) -> Answer:
    """A live run answers "unknown" by making the missing experiment. What stays unknown is reported."""
    if not _kinds_agree(known, failure):
        return "different"
    if known.is_only_rounding:
        return "same" if known.signature == failure.signature else "different"
    if failure.fingerprint:
        return _compared(known, failure.fingerprint, failure)
    if not _holds_trigger(known, failure):
        return "different"
    if (still_fails := failure.fails_without.get(known.pattern.trigger)) is None:
        return "unknown"
    return "different" if still_fails else "same"


def is_twin(known: Fingerprint, its_case: Failure, failure: Failure) -> bool:
    """Whether the known defect and the failure each cover the other. A fixed entry excuses no other failure."""
    own = failure.fingerprint
    return bool(own and covers(known, failure) == covers(own, its_case) == "same")


def _kinds_agree(known: Fingerprint, failure: Failure) -> bool:
    """When a defect damages memory, what happens next is chance. So its kind may differ from one run to the next."""
    kinds = {known.kind, failure.kind}
    if len(kinds) == 1 or not kinds <= _FROM_STRAY_MEMORY:
        return len(kinds) == 1
    if known.pattern.invalidity and known.kind in UNRULY:
        return True
    return "flaky" in kinds and not UNUSUAL.isdisjoint(known.pattern.needs)


def _holds_trigger(known: Fingerprint, failure: Failure) -> bool:
    """Whether the case has what the known defect needs, and the message does not tell them apart."""
    if not known.pattern.trigger.matches(Part.whole(failure.case)):
        return False
    if known.kind != failure.kind or known.pattern.invalidity or known.pattern.is_for_any_reader:
        return True  # The message is then a matter of chance.
    return known.signature == failure.signature or are_alike(known.signature, failure.signature)


def _compared(known: Fingerprint, own: Fingerprint, failure: Failure) -> Answer:
    """For a reduced failure, whose experiments have shown what it needs."""
    theirs, ours = known.pattern.trigger, own.pattern.trigger
    if known.intended and known.intended == own.intended:
        return "same"
    if known.passes and own.passes and set(known.passes).isdisjoint(own.passes):
        return "different"
    if theirs.is_for_any_op != ours.is_for_any_op or not set(theirs.needs).isdisjoint(failure.needless):
        return "different"
    if _spares(known, own) or _spares(own, known):
        return "different"
    if _have_one_cause(known, own):
        return "same"
    if ours.thresholds and not (theirs.thresholds or any(name.startswith("an axis of") for name in theirs.needs)):
        return "different"  # The known defect needs no size, and this case passes when it is smaller.
    # Which types a pattern lists depends on which could be tried, so it is enough that the two share one. A narrow
    # type may also have passed only because a long sum saturated, so the very same thresholds are enough too.
    if set(theirs.dtypes) & set(ours.dtypes or DTYPES) or () != theirs.thresholds == ours.thresholds:
        known = replace(known, pattern=replace(theirs, dtypes=()))
    if not _holds_trigger(known, failure):
        return "different"
    # If the reduced failure needs more nodes than the known defect has, the known nodes alone do not explain it.
    is_telling = known.signature or not UNUSUAL.isdisjoint(theirs.needs)
    return "unknown" if len(ours.ops) > len(theirs.ops) and not is_telling else "same"


def _spares(first: Fingerprint, second: Fingerprint) -> bool:
    """Whether every op that the second fails in had passed the experiments on the first."""
    return len(second.pattern.ops) == 1 and set(second.pattern.ops[0]) <= set(first.spares)


def _have_one_cause(first: Fingerprint, second: Fingerprint) -> bool:
    """Whether the runtime itself points to one place in its code, whichever ops led there."""
    if first.signature == second.signature and first.is_an_assertion:
        return True
    one, other = (tuple(name for name in f.pattern.needs if name in UNUSUAL) for f in (first, second))
    same_check = one[:1] == other[:1] and are_alike(first.signature, second.signature)
    fewer, more = sorted((set(first.passes), set(second.passes)), key=len)
    same_pass = one == other and set() < fewer <= more and first.signature == second.signature
    return (same_check or same_pass) if one else same_pass and _have_like_ops(first.pattern, second.pattern)


def _have_like_ops(first: Pattern, second: Pattern) -> bool:
    """Whether the patterns are one once they are written in a model file, where some of our ops have one name."""
    ours, theirs = ([{_IN_A_FILE.get(op, op) for op in ops} for ops in p.ops] for p in (first, second))
    return first.links == second.links and len(ours) == len(theirs) and all(map(set.intersection, ours, theirs))
