"""One failing case, to be run again with something changed."""

from dataclasses import dataclass, replace

from nnconform.backends.culprit import Culprit
from nnconform.conformance.findings.messages import are_alike
from nnconform.conformance.judge import Verdict
from nnconform.conformance.runner import Runner
from nnconform.graph.model import Case
from nnconform.graph.prose import listed
from nnconform.graph.validity import defects


@dataclass(frozen=True)
class Trial:
    runner: Runner
    case: Case
    failure: Verdict
    hurried: bool = False
    """For guesses that are checked later. They share a worker, and give a hang a tenth of the timeout."""

    def on(self, name: str, changes: dict[str, str]) -> "Trial":
        return replace(self, runner=self.runner.variant(name, changes))

    def verdict(self, **settings: str) -> Verdict:
        timeout = self.runner.target.timeout / 10 if self.hurried and self.failure.kind == "hang" else None
        fresh = self.runner.worker.forks and not self.hurried  # Only a worker that forks is cheap to renew.
        return self.runner.examine(self.case, fresh=fresh, timeout=timeout, settings=settings)

    def is_alike(self, verdict: Verdict) -> bool:
        if not (verdict.symptom and self.failure.symptom) or verdict.kind != self.failure.kind:
            return False
        return verdict.symptom == self.failure.symptom or are_alike(verdict.symptom[1], self.failure.symptom[1])

    def fails(self, **settings: str) -> bool:
        return self.is_alike(self.verdict(**settings))

    def passes(self, **settings: str) -> bool:
        return self.verdict(**settings).status == "passed"

    def shown(self, **settings: str) -> tuple[str, ...]:
        """What the worker says of the case. Nothing if it cannot, as when its optimizer fails."""
        self.runner.worker.start()
        return tuple(self.runner.worker.rewrites(self.case, self.runner.target.timeout, **settings))

    def kernels(self) -> str:
        """What is left to suspect once every rewrite is ruled out."""
        graph = self.case.graph
        if self.failure.kind != "wrong-value" and (invalid := [node.op for node, _ in defects(graph)]):
            return f"the checks of {invalid[0]}"
        ops = list(dict.fromkeys(node.op for node in graph.nodes))
        named = f"kernels for {len(ops)} ops" if len(ops) > 4 else f"kernel for {listed(ops, 'or')}"
        return f"the {named}, or the code that sets it up"


def cannot_tell(why: str) -> Culprit:
    return Culprit(f"cannot tell: {why}")


def with_graphs(culprit: Culprit, before: tuple[str, ...], after: tuple[str, ...]) -> Culprit:
    return replace(culprit, before=before, after=after) if before and after and before != after else culprit
