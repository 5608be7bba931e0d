"""Asking whether variants of a case fail as it does."""

from nnconform.conformance.judge import Verdict
from nnconform.conformance.runner import Runner
from nnconform.graph.model import Case

_SHORTEST_HANG_SECONDS = 0.3


def guessing_timeout(runner: Runner, kind: str | None) -> float | None:
    """Each variant that hangs would cost a whole timeout, so a guess about a hang gets a short one."""
    if kind != "hang" or runner.target.slow:
        return None
    return max(runner.target.timeout / 50, _SHORTEST_HANG_SECONDS)


class Probe:
    """It asks about each variant only once. A `careful` probe uses a fresh worker and the full timeout each time."""

    def __init__(self, runner: Runner, like: Verdict, by_message: bool, careful: bool) -> None:
        self._runner, self._like, self._by_message, self._careful = runner, like, by_message, careful
        self._verdicts: dict[bytes, Verdict] = {}
        self.timeout = None if careful else guessing_timeout(runner, like.kind)
        self.passed: list[Case] = []

    def examine(self, case: Case, *, fresh: bool = False, apart: bool = False) -> Verdict:
        """Once a variant of another kind of failure has hung, more may. So the later ones are only guesses."""
        verdict = self._runner.examine(case, fresh=fresh, apart=apart, timeout=self.timeout)
        if verdict.kind == "hang" != self._like.kind:
            self.timeout = guessing_timeout(self._runner, verdict.kind)
        return verdict

    def verdict(self, case: Case) -> Verdict:
        if case.digest not in self._verdicts:
            self._verdicts[case.digest] = self.examine(case, fresh=self._careful)
            if self._verdicts[case.digest].status == "passed":
                self.passed.append(case)
        return self._verdicts[case.digest]

    def is_alike(self, verdict: Verdict) -> bool:
        return verdict.symptom == self._like.symptom if self._by_message else verdict.kind == self._like.kind

    def fails(self, case: Case) -> bool:
        return self.is_alike(self.verdict(case))

    def fails_in_kind(self, case: Case) -> bool:
        return self.verdict(case).kind == self._like.kind

    def trial(self, case: Case) -> bool | None:
        """None if the target could not be judged on the case."""
        return self.fails(case) if self.verdict(case).status in ("passed", "failed") else None
