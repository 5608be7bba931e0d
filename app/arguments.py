"""A command's arguments, which come from its flags and, where no flag is given, from the settings."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from nnconform.commands.session import Options
from nnconform.conformance.campaign.plan import Request
from nnconform.conformance.results.state import STATE
from nnconform.settings import load_settings, overlay


def arguments_of(context: click.Context, commands: Mapping[str, click.Command]) -> dict[str, Any]:
    """The arguments of the command. Those that all judging commands share are gathered into one, `options`."""
    settings = load_settings(Path.cwd(), commands)
    typed = {k: v for k, v in context.params.items() if context.get_parameter_source(k) is not ParameterSource.DEFAULT}
    arguments = context.params | overlay(settings.by_command[str(context.command.name)], typed)
    if arguments.get("resume"):
        arguments["resume"] = (arguments["out"] / STATE).exists()
    if arguments.get("resume"):  # A resumed run keeps its stored request, so settings must not change that.
        arguments |= {field.name: context.params[field.name] for field in fields(Request) if field.name in arguments}
    if "targets" in arguments:
        shared = {field.name: arguments.pop(field.name) for field in fields(Options) if field.name in arguments}
        arguments["options"] = Options(**shared, loosen=tuple(settings.loosen))
    return arguments
