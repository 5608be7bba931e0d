"""Putting counts, lists and outside text into a line. The command line loads this first, so its imports are light."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """Escape each character that a terminal would obey, or that XML or UTF-8 cannot hold."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def one_line(text: str, limit: int = 400) -> str:
    """Make the text printable and short, so that it can neither move the cursor nor look like a line of ours."""
    line = printable(" ".join(text.split())[: limit + 1])
    return line if len(line) <= limit else line[: limit - 3] + "..."


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], conjunction: str = "and") -> str:
    return f" {conjunction} ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
