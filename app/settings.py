"""Settings from `[tool.nnconform]` in pyproject.toml and from nnconform.toml. A key is the name of a flag."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click

from nnconform.backends.registry import target_name
from nnconform.graph.documents import check_format, entries, located, number, parse_toml, read_text, typed
from nnconform.graph.errors import InputError, choose_name
from nnconform.graph.ops.slack import Slack
from nnconform.graph.ops.table import OPS

FORMAT = 1
_ONLY_FLAGS = ("resume", "prune", "setup", "inputs", "dim", "reason", "link")
_ALIASES = {"targets": "target"}
_RIVALS = {"seconds": "cases", "cases": "seconds"}
"""Of `time` and `cases`, the one that is given later replaces the other."""


@dataclass
class Settings:
    by_command: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each command's settings, parsed as its flags would be."""
    loosen: list[tuple[str, Slack]] = field(default_factory=list)


def overlay(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in under.items() if _RIVALS.get(name) not in over} | dict(over)


def load_settings(folder: Path, commands: Mapping[str, click.Command]) -> Settings:
    settings = Settings({name: {} for name in commands})
    flags = {name: _flags(command) for name, command in commands.items()}
    keys = [
        "format",
        "loosen",
        *(name for name in flags if flags[name]),
        *(key for own in flags.values() for key in own),
    ]
    for path, table in _tables(folder):
        with located(path.name):
            spelled = {"format": FORMAT} | _respelled(table)
            check_format("settings", spelled, FORMAT)
            given = entries(spelled, (), keys)
            settings.loosen += [_loosening(entry) for entry in typed("loosen", given.get("loosen", []), list)]
            for name, own in flags.items():
                general = _parsed(own, {key: value for key, value in given.items() if key in own})
                with located(name):
                    particular = _parsed(own, entries(_respelled(given.get(name, {})), (), tuple(own)))
                settings.by_command[name] = overlay(overlay(settings.by_command[name], general), particular)
    return settings


def _tables(folder: Path) -> Iterator[tuple[Path, Any]]:
    """The tables of settings in the folder. A later one overrides an earlier one."""
    for name, way in (("pyproject.toml", ("tool", "nnconform")), ("nnconform.toml", ())):
        for path in sorted(path for path in folder.glob("*.*") if path.name.lower() == name):
            with located(path.name):
                text = read_text(path)
                # A pyproject.toml that never names nnconform is not parsed, so its mistakes cannot stop a run.
                table: Any = parse_toml(text) if not way or "nnconform" in text.lower() else {}
                for step in way:
                    table = next((value for key, value in typed(step, table, dict).items() if key.lower() == step), {})
            yield path, table


def _respelled(table: Any) -> dict[str, Any]:
    spelled: dict[str, Any] = {}
    for key, value in typed("it", table, dict).items():
        plain = key.strip().lower().replace("_", "-")
        if (proper := _ALIASES.get(plain, plain)) in spelled:
            raise InputError(f"key {proper!r} appears twice")
        spelled[proper] = value
    return spelled


def _flags(command: click.Command) -> dict[str, click.Option]:
    options = {param.opts[0].lstrip("-"): param for param in command.params if isinstance(param, click.Option)}
    return {key: option for key, option in options.items() if key not in _ONLY_FLAGS}


def _parsed(flags: Mapping[str, click.Option], given: Mapping[str, Any]) -> dict[str, Any]:
    if {"time", "cases"} <= given.keys():
        raise InputError("give time or cases, not both")
    return {str(flags[key].name): _value(key, flags[key], value) for key, value in given.items()}


def _value(key: str, flag: click.Option, value: Any) -> Any:
    listed = value if isinstance(value, list) and (flag.multiple or str(flag.metavar).endswith(",...")) else [value]
    if any(isinstance(entry, list | dict) or (isinstance(entry, bool) and not flag.is_flag) for entry in listed):
        raise InputError(f"{key} must be {flag.metavar or 'true or false'}, not {str(value)[:40]}")
    words = [str(entry) for entry in listed]
    try:
        return tuple(map(flag.type, words)) if flag.multiple else flag.type(",".join(words))
    except click.BadParameter as error:
        raise InputError(f"{key}: {error.message}") from None


def _loosening(table: Any) -> tuple[str, Slack]:
    with located("loosen"):
        fields = entries(table, ("op", "reason"), ("target", "relative", "absolute"))
        amounts = {key: number(key, fields.get(key, 0)) for key in ("relative", "absolute")}
        if min(amounts.values()) < 0 or not any(amounts.values()):
            raise InputError("give a positive relative or absolute")
        op = choose_name("op", typed("op", fields["op"], str), OPS)
        target = target_name(typed("target", fields["target"], str)) if "target" in fields else ""
        return target, Slack(op, typed("reason", fields["reason"], str), **amounts)
