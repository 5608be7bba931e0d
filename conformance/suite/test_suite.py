"""The test of the fixed suite. Run it with `pytest --pyargs nnconform.conformance --nnconform-target T -n auto`."""

import pytest

from nnconform.conformance.findings.finding import Finding
from nnconform.conformance.findings.severity import reaches
from nnconform.conformance.suite.proctor import PROCTOR
from nnconform.generators.suite.groups import SuiteCase, fixed_cases
from nnconform.graph.text import case_lines


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    proctor = metafunc.config.stash.get(PROCTOR, None)
    if not proctor and not metafunc.config.option.collectonly:
        pytest.fail("name what to test with --nnconform-target", pytrace=False)
    cases = proctor.selection.cases if proctor else list(fixed_cases())
    metafunc.parametrize("case", cases, ids=[case.id for case in cases])


def test_conforms(case: SuiteCase, pytestconfig: pytest.Config) -> None:
    proctor = pytestconfig.stash[PROCTOR]
    result, hit = proctor.judge(case)
    tallies = result.outcome.tallies
    if new := [finding for finding in hit if not finding.known and reaches(finding.severity, proctor.fail_on)]:
        headline = "; ".join(map(_headline, new))
        pytest.fail("\n".join([headline, "", "reduced:", *case_lines(new[0].case)]), pytrace=False)
    if result.losses:
        pytest.fail(f"{', '.join(loss.target for loss in result.losses)}: support has shrunk", pytrace=False)
    if hit:
        pytest.xfail("; ".join(map(_headline, hit)))
    if not any(tally.statuses["passed"] for tally in tallies.values()):
        reasons = [f"{status}: {reason}" for tally in tallies.values() for status, reason, _ in tally.listed_reasons()]
        pytest.skip(repr("; ".join(reasons) or "not judged")[1:-1])  # A target's words must not move the cursor.


def _headline(finding: Finding) -> str:
    return f"{finding.fingerprint.kind} on {finding.fingerprint.target}: {finding.title}"
