"""The flags that several commands share, and how their values are read."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

MAX_JOBS = 256
MAX_SHARDS = 10_000
PATH = click.Path(path_type=Path, readable=False)
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600}


def duration(text: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?([smh]?)", text.strip().lower())
    if not match or not 0 < float(match[1]) < math.inf:
        raise ValueError(f"{text!r} is not a duration such as 30s, 5m or 2h")
    return float(match[1]) * _SECONDS[match[2]]


def node_range(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)(?:-(\d+))?", text.strip())):
        raise ValueError(f"{text!r} is neither a count such as 5 nor a range such as 1-6")
    return int(match[1]), int(match[2] or match[1])


def names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())


def _kinds(text: str) -> tuple[str, ...]:
    from nnconform.conformance.without import kinds_named  # `--help` must not wait for NumPy.

    return kinds_named(names(text))


def share(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= MAX_SHARDS:
        raise ValueError(f"{text!r} is not I/N, where I counts from 1 to N and N is at most {MAX_SHARDS:,}")
    return int(match[1]), int(match[2])


def _named_size(text: str) -> tuple[str, int]:
    if not (match := re.fullmatch(r"(.+)=\s*(\d+)\s*", text)):
        raise ValueError(f"{text!r} is not a name and a size, such as batch=1")
    return match[1].strip(), int(match[2])


def _together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


out = click.option("--out", type=PATH, metavar="DIR", default="nnconform-out", help="Default: nnconform-out.")
reporting = _together(
    click.option(
        "--fail-on", type=click.Choice(("high", "medium", "low"), case_sensitive=False), metavar="high|medium|low",
        help="The lowest severity of a new finding that gives exit 1. Default: low.",
    ),
    click.option("--verbose", is_flag=True, help="Print every finding in full."),
)  # fmt: skip
without = click.option(
    "--without", type=_kinds, metavar="KIND,...", default="", help="Leave out: nan, infinity, huge, empty, invalid."
)
judging = _together(
    click.option(
        "--target", "targets", metavar="T", multiple=True,
        help="NAME[,key=value]... or onnx:FILE.py:FUNC. Repeatable. Default: every fast target that is ready.",
    ),
    click.option("--against", metavar="T", help="An older target. A failure that it shares is known."),
    click.option("--baseline", type=PATH, metavar="FILE", help="Known defects, which do not fail the run."),
    click.option("--timeout", type=duration, metavar="SECONDS", help="For one case. Default: 10, or 120 if slow."),
    click.option(
        "--min-judged", type=click.IntRange(min=0), metavar="N",
        help="Valid cases that each target must pass or fail for the run to count. Default: 1.",
    ),
    reporting,
    out,
)  # fmt: skip
sharing = _together(
    click.option("--jobs", type=click.IntRange(1, MAX_JOBS), metavar="N", help="Default: one for each core."),
    click.option("--shard", type=share, metavar="I/N", help="Run part I of N; `nnconform report` merges the parts."),
)
models = _together(
    click.option("--inputs", type=PATH, metavar="FILE.npz", help="A model's inputs, by name. Default: generated."),
    click.option("--dim", "dims", type=_named_size, metavar="NAME=N", multiple=True, help="A dynamic size."),
)
