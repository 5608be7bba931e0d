"""Making sure that a failure is one target's own, and that the target it is held against does not share it."""

from dataclasses import replace

from nnconform.conformance.runner import Runner
from nnconform.conformance.triage.flaky import explains
from nnconform.conformance.triage.progress import Progress
from nnconform.graph.model import Case

_RESTARTS = 2


def why_shared(runner: Runner, rival: Runner, progress: Progress) -> str:
    """The reason why the failure is no regression. It is empty if it is one."""
    case, seen, name = progress.case, progress.verdict, rival.target.text
    many_times = case if case.after else replace(case, after=(case,))

    def fails(side: Runner, case: Case) -> bool:
        verdict = side.examine(case)
        return explains(verdict, seen) if progress.flaky else bool(verdict.kind)

    if fails(rival, case):
        return f"it also fails on {name}"
    # A defect that reads stray memory may depend on where a process was loaded, so a mere fork is not enough.
    is_steady = True
    for _ in range(_RESTARTS):
        for side in (runner, rival):
            side.worker.close()
        if fails(rival, many_times):
            return f"it comes and goes on {name} too"
        is_steady &= seen.kind == "hang" or fails(runner, many_times if progress.flaky else case)
    return "" if is_steady or not rival.may_be_damaged else f"it cannot be repeated, and {name} damages its memory too"
