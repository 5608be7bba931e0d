"""What a runtime's folder exports: one `Runtime`, with a `Kind` for each of its target names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from nnconform.backends.culprit import Culprit, Switch, Trial, blame_kernels
from nnconform.backends.target import Launch, Options, Say
from nnconform.graph.model import Array, Case


@dataclass(frozen=True)
class Kind:
    """What one target name means, before the user chooses its options."""

    summary: str
    set_up: Callable[[Options, Say], Launch]
    """This downloads and builds what is missing. It raises `Unavailable` if it cannot."""
    options: Mapping[str, Sequence[str] | None] = field(default_factory=dict)
    """The values that each option takes, or None if it takes any text."""
    form: str = ""
    """The format of the model files that the worker reads, `onnx` or `tflite`. It is empty for any other format."""
    switches: Sequence[Switch] = ()
    """The search for a culprit tries these in order, until the case passes."""
    pending: Callable[[], str] = lambda: ""
    """This says what `set_up` would have to download first. It raises `Unavailable` if that download cannot work."""
    slow: bool = False
    """A slow target runs only when it is named, and a timed run gives it a job of its own."""
    only_if_named: bool = False
    """A run that names no target leaves this one out, though it is not slow."""
    locate: Callable[[str, str], Options] | None = None
    """A target written `NAME:WHERE` has this. It turns NAME and WHERE into further options for `set_up`."""


@dataclass(frozen=True)
class Intent:
    """Something that looks like a defect, but that the makers do on purpose or that only a debug build does.

    A reduced finding of a valid graph matches if it meets every condition that is given. It then says so, and its
    severity is low.
    """

    why: str
    source: str
    """The file or page in which the makers say so."""
    kind: str = "wrong-value"
    target: str = ""
    """If only one of the runtime's targets does this on purpose, this is its name."""
    ops: tuple[str, ...] = ()
    """The reduced case has no op but these."""
    holds: Callable[[Case], bool] = lambda case: True
    """Whether the reduced case has what sets this behaviour off."""
    message: str = ""
    """A part of the finding's message."""
    shows: Callable[[Array, Array], bool] = lambda expected, actual: True
    """This compares the first wrong output with the expected one, and says whether the makers intend the difference.

    After a crash, `actual` is empty.
    """
    as_if: Callable[[Case], Case] | None = None
    """This gives the case that the runtime computes on purpose instead. The output must be right for that case."""


@dataclass(frozen=True)
class Runtime:
    kinds: Mapping[str, Kind]
    templates: Sequence[str]
    """The templates of a finding's programs, as paths from `backends/`. `issue.md` quotes the first program."""
    helpers: Mapping[str, object] = field(default_factory=dict)
    """The functions and constants that only these templates use."""
    blame: Callable[[Trial], Culprit] = blame_kernels
    """This names the culprit of a case that no switch cures."""
    intents: Sequence[Intent] = ()
