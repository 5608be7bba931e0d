"""Merging several runs into one."""

from collections.abc import Sequence
from dataclasses import fields, replace

from nnconform.conformance.campaign.plan import Request
from nnconform.conformance.findings.severity import SEVERITIES
from nnconform.conformance.results.run import Run
from nnconform.conformance.results.tally import Outcome, Remark
from nnconform.graph.errors import InputError


def merge(runs: Sequence[Run]) -> Run:
    merged = Run(
        requests=[request for run in runs for request in run.requests],
        merged=True,
        min_judged=max(run.min_judged for run in runs),
        fail_on=max((run.fail_on for run in runs), key=SEVERITIES.index),
        named_targets=any(run.named_targets for run in runs),
        errors=[error for run in runs if not run.merged for error in run.shortfalls()],
        finished=all(run.finished for run in runs),
        interrupted=any(run.interrupted for run in runs),
        seconds=sum(run.seconds for run in runs),
        cpu_seconds=sum(run.cpu_seconds for run in runs),
    )
    if len({request.generator for request in merged.requests} - {None}) > 1:
        raise InputError("these runs come from releases whose seeds give different cases, so they cannot be merged")
    if len({request.without for request in merged.requests if request.command != "replay"}) > 1:
        raise InputError("these runs differ in --without, so they cannot be merged")
    if any(merged.against & run.targets.keys() - run.against for run in runs):
        raise InputError("a target that one of these runs names with --against is under test in another")
    _refuse_overlap(merged.requests)
    for run in runs:
        for text, info in run.targets.items():
            merged.include(text, info)
        merged.oracles |= run.oracles
        merged.add(_as_outcome(run))
        if not run.finished:
            merged.remarks.append(Remark("", "a run was cut off, and counts as far as it came"))
    return merged


def _as_outcome(run: Run) -> Outcome:
    shared = {field.name: getattr(run, field.name) for field in fields(Outcome)}
    return replace(Outcome(**shared), findings=list(run.findings.values()))


def _refuse_overlap(requests: Sequence[Request]) -> None:
    for position, request in enumerate(requests):
        for other in requests[:position]:
            are_shards_of_one = request.whole() == other.whole() and request.shard[1] == other.shard[1]
            first, second = (replace(one.whole(), cases=None, seconds=None) for one in (request, other))
            if first == second and not (are_shards_of_one and request.shard != other.shard):
                raise InputError(f"two of these runs hold the same cases of one `{request.command}`; give each once")
