"""A job's own loop in this process, so that a benchmark can time its parts."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from nnconform.conformance.campaign.batch import Batch, run_slice
from nnconform.conformance.campaign.corpus import Corpus
from nnconform.conformance.campaign.plan import Fresh, Request, fuzzing
from nnconform.conformance.findings.finding import Fingerprint
from nnconform.conformance.runner import Runner


def timed_run(runner: Runner, request: Request) -> Iterator[Counter[str]]:
    """Run what `fuzz --time` would, without end. After each slice of a batch, yield the counts of its verdicts."""
    corpus, fingerprints = Corpus(), tuple[Fingerprint, ...]()
    for cases in fuzzing(request, corpus).batches([runner.target]):
        is_fresh = isinstance(cases, Fresh)
        rest: Batch | None = Batch(cases, (runner.target,), adaptive=True, quick=True, steers=True, is_fresh=is_fresh)
        while rest:
            done = run_slice(replace(rest, fingerprints=fingerprints), [runner], lambda: False)
            corpus.add(*done.reached)
            rest, fingerprints = done.rest, (*fingerprints, *(found.fingerprint for found in done.outcome.findings))
            yield done.outcome.tallies[runner.target.text].statuses


def advance(run: Iterator[Counter[str]], cases: int) -> Counter[str]:
    """Go on for at least so many cases, and return the counts of their verdicts."""
    verdicts = Counter[str]()
    while verdicts.total() < cases:
        verdicts += next(run)
    return verdicts
