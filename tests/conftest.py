import functools
import os
from dataclasses import replace

import hypothesis
import pytest

from nnconform.backends.registry import parse
from nnconform.backends.target import Unavailable
from nnconform.conformance.baseline.standing import Baseline
from nnconform.conformance.campaign.batch import Batch, run_slice
from nnconform.conformance.campaign.plan import Request
from nnconform.conformance.readiness import prepare
from nnconform.conformance.results.run import Run
from nnconform.conformance.runner import OLD, Runner

hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.load_profile("seeded")


@functools.cache
def prepared(text, timeout, cache_folder):
    return prepare(parse(text), print, timeout)


@pytest.fixture
def runner_for():
    """Starts a real target. Only outside CI may a machine lack Arm NN."""
    runners = []

    def start(text, timeout=None):
        try:
            runners.append(Runner(prepared(text, timeout, os.environ.get("NNCONFORM_CACHE"))))
        except Unavailable as error:
            if os.environ.get("CI") or not text.startswith("armnn"):
                raise
            pytest.skip(str(error))
        return runners[-1]

    yield start
    for runner in runners:
        runner.close()


@pytest.fixture
def run_on(runner_for):
    """Runs cases as a job does, but in this process."""

    def run_cases(cases, *targets, timeout=None, adaptive=False, baseline=None, against=None):
        runners, run = [runner_for(text, timeout) for text in targets], Run()
        for runner in runners:
            runner.target = (baseline or Baseline()).applied_to(runner.target)
        if against:
            runners.append(old := runner_for(against, timeout))
            old.target = replace(old.target, text=against + OLD, is_old=True)
            run.requests.append(Request("fuzz", against=old.target.text))
        for runner in runners:
            run.admit(runner.target)
        batch = Batch(lambda: cases, tuple(runner.target for runner in runners), adaptive=adaptive)
        while batch:
            done = run_slice(batch, runners, lambda: False)
            run.add(done.outcome)
            batch = done.rest
        return run

    return run_cases
