"""The `--nnconform-*` options. Every pytest run loads this module, so it imports the rest only when they are used."""

from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from nnconform.commands.suite_controller import Controller

_FLAGS = {
    "target": ("T", "Run the conformance suite on this target. Repeatable."),
    "baseline": ("FILE", "Known defects, which are xfail."),
    "against": ("T", "An older target. A failure that it shares is xfail."),
    "fail-on": ("SEVERITY", "A new finding of a lower severity is xfail."),
    "without": ("KIND,...", "Leave out: nan, infinity, huge, empty, invalid."),
    "case-dir": ("DIR", "Also run the case files in it. Repeatable."),
    "shard": ("I/N", "Run part I of N."),
    "timeout": ("SECONDS", "For one case."),
    "min-judged": ("N", "Valid cases that each target must pass or fail."),
    "out": ("DIR", "Default: nnconform-out."),
}
"""Each is read as the flag of `nnconform suite` with that name."""


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("nnconform", "nnconform, with --pyargs nnconform.conformance")
    for flag, (metavar, text) in _FLAGS.items():
        group.addoption(f"--nnconform-{flag}", action="append", default=[], metavar=metavar, help=text)
    group.addoption("--nnconform-quick", action="store_true", help="A few hundred cases, for slow targets.")


def pytest_configure(config: pytest.Config) -> None:
    if hasattr(config, "workerinput"):
        if assignment := config.workerinput.get("nnconform_assignment"):
            from nnconform.commands.suite_controller import join_as_worker

            join_as_worker(config, assignment)
    elif config.option.nnconform_target and not (config.option.collectonly or getattr(config.option, "help", False)):
        import click

        from nnconform.graph.errors import InputError

        try:
            controller = _controller(config)
        except InputError as error:
            raise pytest.UsageError(str(error)) from None
        except click.ClickException as error:
            raise pytest.UsageError(error.format_message()) from None
        config.pluginmanager.register(controller)
        config.pluginmanager.register(_Verdict(controller))


def _controller(config: pytest.Config) -> "Controller":
    from nnconform import cli
    from nnconform.arguments import arguments_of
    from nnconform.commands.suite import open_session
    from nnconform.commands.suite_controller import Controller
    from nnconform.conformance.suite.selection import select

    words = [f"--{flag}={value}" for flag in _FLAGS for value in config.getoption(f"--nnconform-{flag}")]
    words += ["--quick"] * config.option.nnconform_quick + ["-k", config.option.keyword] * bool(config.option.keyword)
    given = arguments_of(cli.suite.make_context("suite", words), cli.cli.commands)
    options = given["options"].sparing(given["case_dirs"])
    selection = select(given["quick"], given["keyword"], given["case_dirs"], given["shard"] or (1, 1), options.without)
    named_tests = (argument.partition("::")[2] for argument in config.args if "::" in argument)
    session = open_session(options, (*selection.words, *named_tests), given["shard"]).__enter__()
    config.add_cleanup(session.__exit__)
    return Controller(session, selection)


class _Verdict:
    def __init__(self, controller: "Controller") -> None:
        self._controller = controller

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        """Add the run's own result after pytest's summary, which would be green even if every case was skipped."""
        yield
        status, maxfail = self._controller.finish(), session.config.option.maxfail
        if not maxfail or session.testsfailed < maxfail:  # Otherwise --maxfail has stopped the run on purpose.
            session.exitstatus = max(session.exitstatus, int(status))
