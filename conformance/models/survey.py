"""Handing a model's windows to a campaign, and saying afterwards what they showed."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from nnconform.backends.process import Interrupted
from nnconform.backends.target import NATIVE_PACE, Unavailable
from nnconform.conformance.campaign.batch import Cases
from nnconform.conformance.findings.finding import Fingerprint
from nnconform.conformance.findings.traits import Part
from nnconform.conformance.models.opening import Model
from nnconform.conformance.models.original import kinds_behind, reads, run_as_it_is
from nnconform.conformance.models.windows import Window, multiplications, stages
from nnconform.conformance.results.run import Run
from nnconform.conformance.results.tally import Remark
from nnconform.conformance.runner import Target
from nnconform.graph.formats.imported import Origin
from nnconform.graph.model import Case

_NAMED = 4
"""How many nodes a remark names."""
_TIMES_THE_REFERENCE = 10


class Survey:
    """Checks one model in a run. If `hurried`, it ends after the first stage of windows that gives a finding."""

    def __init__(self, model: Model, run: Run, hurried: bool = False) -> None:
        self._model, self._run, self._hurried = model, run, hurried
        self._stages = stages(model.imported)
        self._judged: dict[str, set[str]] = defaultdict(set)
        self._failed: dict[Fingerprint, list[Window]] = defaultdict(list)
        self._ended_early = False

    def outline(self) -> str:
        return f"checking {self._model.path} in up to {sum(map(len, self._stages)):,} windows"

    def seconds_for(self, target: Target) -> float:
        """The time that a target needs for the largest window, beyond its usual timeout."""
        work = (multiplications(self._model.imported, window.nodes) for stage in self._stages for window in stage)
        return max(work, default=0) / target.launch.pace

    def batches(self, targets: Sequence[Target]) -> Iterator[Cases]:
        """Each batch is one window. Only one job may read them, so that each is counted before the next is chosen."""
        run, texts = self._run, [target.text for target in targets]
        for stage in self._stages:
            if self._hurried and all(self._has_new_finding(text) for text in texts):
                self._ended_early = True
                return
            for window in stage:
                case = window.case(self._model.imported)
                if all(self._is_explained(text, window, case) for text in texts):
                    continue
                judged, hits = {text: run.tallies[text].valid_judged for text in texts}, run.hits.copy()
                yield partial(list, [case])
                for text in texts:
                    if run.tallies[text].valid_judged > judged[text]:
                        self._judged[text] |= window.results
                for fingerprint in (fingerprint for fingerprint in run.hits - hits if fingerprint.target in texts):
                    self._failed[fingerprint].append(window)

    def _fingerprints(self, target: str) -> list[Fingerprint]:
        return [fingerprint for fingerprint in self._failed if fingerprint.target == target]

    def _has_new_finding(self, target: str) -> bool:
        return any(
            not self._run.findings[fingerprint].known
            for fingerprint in self._fingerprints(target)
            if fingerprint in self._run.findings
        )

    def _is_explained(self, target: str, window: Window, case: Case) -> bool:
        """Whether the window holds a smaller one that has failed, or would only repeat a known hang."""
        return any(
            any(failed.results < window.results for failed in self._failed[fingerprint])
            or (fingerprint.kind == "hang" and fingerprint.pattern.matches(Part.whole(case)))
            for fingerprint in self._fingerprints(target)
        )

    def conclude(self, targets: Sequence[Target], timeout: float | None = None) -> None:
        """Run the file as it is, and add the remarks to the run. `timeout` is the user's, if any."""
        run, model = self._run, self._model
        by_reason = defaultdict(list)
        for origin, why in model.imported.boundaries.items():
            by_reason[origin.op, why].append(origin)
        for (_, why), origins in by_reason.items():
            self._remark("", f"{_named(origins)} not checked: {why}")
        work = multiplications(model.imported, model.imported.nodes)
        patience = work / NATIVE_PACE + _TIMES_THE_REFERENCE * model.original.seconds
        for target in targets:
            self._tell_coverage(target.text)
            self._tell_origins(target.text)
            if reads(target, model.original) and not run.interrupted:
                self._run_original(replace(target, timeout=timeout or target.timeout + patience))
        idle = [target.text for target in targets if not self._judged[target.text]]
        if idle and (run.named_targets or len(idle) == len(targets)):
            run.errors.append(f"no node of {model.path} was judged on {', '.join(idle)}")

    def _remark(self, target: str, text: str, fails: bool = False) -> None:
        self._run.remarks.append(Remark(target, f"{self._model.path}: {text}", fails))

    def _origins(self, results: Collection[str]) -> list[Origin]:
        return list(dict.fromkeys(origin for name, origin in self._model.imported.origins.items() if name in results))

    def _tell_coverage(self, target: str) -> None:
        model = self._model.imported
        imported, left = self._origins(model.origins), self._origins(model.origins.keys() - self._judged[target])
        text = f"checked {len(imported) - len(left):,} of {len(imported) + len(model.boundaries):,} nodes"
        if model.folded:
            text += f" ({model.folded:,} more are constants, shape arithmetic or scales)"
        if self._ended_early:
            text += "; stopped at the finding, and `replay` checks the rest"
        elif left:
            counts = Counter(origin.op for origin in left).most_common()
            text += f"; not judged on this target: {', '.join(f'{count} {op}' for op, count in counts)}"
        self._remark(target, text)

    def _tell_origins(self, target: str) -> None:
        for entry in (entry for entry in self._run.reported() if entry.finding.fingerprint.target == target):
            windows = [
                w for finding in (entry.finding, *entry.duplicates) for w in self._failed.get(finding.fingerprint, ())
            ]
            if windows:
                smallest = min(windows, key=lambda window: len(window.nodes))
                more = f", and shows in {len(windows):,} windows in all" * (len(windows) > 1)
                self._remark(target, f"{entry.id} comes from {_listed(self._origins(smallest.results))}{more}")

    def _run_original(self, target: Target) -> None:
        run = self._run
        try:
            standing, how = run_as_it_is(self._model.original, target, lambda: run.interrupted)
        except Interrupted:
            return
        except Unavailable as error:
            run.tallies[target.text].error = str(error)
            return
        is_alike = any(fingerprint.kind in kinds_behind(how) for fingerprint in self._fingerprints(target.text))
        is_unexplained = standing == "fails" and not (is_alike or self._has_new_finding(target.text))
        after = (
            "; no window fails like that, so look at the nodes that were not checked, or a longer fusion"
            * is_unexplained
        )
        self._remark(target.text, f"the file as it is {how}{after}", fails=is_unexplained)


def _listed(origins: Iterable[Origin]) -> str:
    return ", ".join(f"{origin.op} {origin.name!r}" for origin in origins)


def _named(origins: Sequence[Origin]) -> str:
    names = ", ".join(repr(origin.name) for origin in origins[:_NAMED])
    more = f" and {len(origins) - _NAMED:,} more" * (len(origins) > _NAMED)
    return f"{origins[0].op} nodes {names}{more} are" if origins[1:] else f"{origins[0].op} node {names} is"
