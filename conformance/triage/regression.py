"""Making sure that a failure is one target's own, and that the target it is held against does not share it."""

from dataclasses import replace

from nnconform.conformance.findings.finding import Finding
from nnconform.conformance.runner import Runner

_RESTARTS = 2


def why_shared(runner: Runner, rival: Runner, finding: Finding) -> str:
    """The reason why the finding is no regression. It is empty if it is one."""
    case, kind, name = finding.case, finding.fingerprint.kind, rival.target.text
    if rival.examine(case).kind:
        return f"it also fails on {name}"
    # A defect that reads stray memory may depend on where a process was loaded, so a mere fork is not enough.
    is_steady = True
    for _ in range(_RESTARTS):
        for side in (runner, rival):
            side.worker.close()
        if rival.examine(case if case.after else replace(case, after=(case,))).kind:
            return f"it comes and goes on {name} too"
        is_steady &= kind == "hang" or bool(runner.examine(case).kind)
    return "" if is_steady or not rival.may_be_damaged else f"it cannot be repeated, and {name} damages its memory too"
