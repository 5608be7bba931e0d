"""Naming the part of a runtime that is at fault."""

from dataclasses import dataclass
from typing import Literal

Side = Literal["optimizer", "kernel", "backend", "frontend", "unknown"]
"""`backend` is one backend's kernels or its own rewrites. `frontend` is what comes before the optimizer."""


@dataclass(frozen=True)
class Culprit:
    """Which part of the target is at fault, as far as experiments showed."""

    text: str
    """One line. It may quote the target, so it is text and no markup."""
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    """The graph in the target's own terms, a line for each node, without and with the rewrite. Both may be empty."""
    part: Side = "unknown"
    names: tuple[str, ...] = ()
    """The passes at fault, as the target calls them."""
