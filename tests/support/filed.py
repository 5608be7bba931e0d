"""The files that make a finding ready to file, and running them."""

import subprocess
import sys

from ruff import find_ruff_bin

from nnconform import load_case
from nnconform.conformance.judge import Verdict
from nnconform.conformance.results.run import Run
from nnconform.conformance.triage.investigation import as_it_stands
from nnconform.generators.suite.groups import regression_path
from nnconform.reports.filing import filing_files


def defect(name):
    return load_case(regression_path(name))


def files_of(run):
    """Of its only finding, by name."""
    (entry,) = run.reported()
    return {path.removeprefix(f"findings/{entry.id}/"): data.decode() for path, data in filing_files(run).items()}


def run_with(runner, finding):
    run = Run(findings={finding.fingerprint: finding})
    run.admit(runner.target)
    return run


def filed(runner, case, verdict=None):
    """As it stands. A case that passes is filed as if it had once been refused."""
    verdict = verdict or runner.examine(case)
    failure = verdict if verdict.kind else Verdict("failed", "rejected-valid")
    return files_of(run_with(runner, as_it_stands(runner, case, failure)))


def status_of(files, folder, python=sys.executable, env=None):
    """The exit status of `repro.py`, away from every other file of its run. It must use all that it imports."""
    folder.mkdir(exist_ok=True)
    for name in files.keys() & {"repro.py", "repro.cpp"}:
        (folder / name).write_text(files[name], "utf-8")
    subprocess.run([find_ruff_bin(), "check", "-qn", "--isolated", "--select=F", folder / "repro.py"], check=True)
    return subprocess.run([python, "-I", folder / "repro.py"], cwd="/", env=env, timeout=600).returncode
