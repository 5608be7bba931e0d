"""`nnconform suite`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import pytest

from nnconform.commands.console import say
from nnconform.commands.session import Options, Session, cores
from nnconform.commands.suite_controller import Controller
from nnconform.conformance.campaign.plan import Request
from nnconform.conformance.results.run import Run
from nnconform.conformance.suite.selection import select

_TESTS = Path(str(files("nnconform.conformance.suite")))
# These flags keep pytest from reading the user's configuration, from printing, and from writing files.
_ON_ITS_OWN = (
    *("-c", os.devnull, f"--rootdir={_TESTS}", "--noconftest", "--import-mode=importlib", "--assert=plain", "-s"),
    *("-p", "xdist.plugin", "-p", "nnconform.pytest_plugin"),
    *(f"-pno:{name}" for name in ("terminal", "cacheprovider", "tmpdir", "logging", "warnings", "faulthandler")),
)


def suite(
    options: Options,
    *,
    jobs: int | None,
    shard: tuple[int, int] | None,
    quick: bool,
    keyword: str | None,
    case_dirs: Sequence[Path],
) -> int:
    selection = select(quick, keyword, case_dirs, shard or (1, 1), options.without)
    with open_session(options.sparing(case_dirs), selection.words, shard) as session:
        controller = Controller(session, selection, session.on_progress)
        if targets := controller.assignment.targets:
            say(f"running {len(selection.cases):,} cases on {', '.join(target.text for target in targets)}")
            _run_pytest(controller, min(jobs or cores(), len(selection.blocks)))
        return controller.finish()


def open_session(options: Options, words: tuple[str, ...], shard: tuple[int, int] | None) -> Session:
    baseline = str(options.baseline) if options.baseline else None
    request = Request("suite", options.targets, selection=words, shard=shard or (1, 1), baseline=baseline)
    return Session(Run([replace(request, without=options.without)]), options)


def _run_pytest(controller: Controller, jobs: int) -> None:
    """pytest's exit status is ignored, because only the run knows how many cases were judged."""
    for name in [name for name in os.environ if name.startswith("PYTEST_")]:
        del os.environ[name]
    os.environ.update(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", OPENBLAS_NUM_THREADS="1")
    pytest.main([*_ON_ITS_OWN, f"-n{jobs}", str(_TESTS)], [controller])
