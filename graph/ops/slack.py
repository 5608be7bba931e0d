"""Error that a target is allowed beyond the published accuracy of an op."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Slack:
    op: str
    reason: str
    """Where the target documents it. Every report repeats this."""
    relative: float = 0.0
    absolute: float = 0.0
    of_peak: float = 0.0
    """Relative to the largest sum of absolute terms in the result, for an algorithm that mixes neighbours."""
