"""Fitting the end of a command's output on one screen."""

import sys
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate

from rich.cells import chop_cells
from rich.text import Text

from nnconform.graph.prose import plural

ROWS = 76
WIDTH = 120
LEAST_ROWS = 2
"""Any part can be cut down to an empty line and a line that counts what is left out."""

Block = Sequence[Text]
"""Lines that are shown together or not at all."""


def height(lines: Iterable[Text]) -> int:
    """A line is never cut, so a long one counts for each row that it wraps into."""
    return sum(max(1, len(chop_cells(line.plain, WIDTH))) for line in lines)


def fitting(blocks: Sequence[Block], rows: int) -> int:
    """How many of the first blocks fit in this many rows."""
    return sum(total <= rows for total in accumulate(map(height, blocks)))


class Screen:
    """A screen hands out its rows. The parts ask in order of importance, and may be printed in another order."""

    def __init__(self, verbose: bool, closing: Block) -> None:
        self.verbose = verbose
        self.room = sys.maxsize if verbose else ROWS - height(closing)
        self.is_cut = False

    def take(self, lines: Iterable[Text]) -> list[Text]:
        taken = list(lines)
        self.room -= height(taken)
        return taken

    def cut(
        self, blocks: Sequence[Block], rows: int, noun: str, note: Callable[[int], str] | None = None
    ) -> list[Text]:
        """The blocks that fit, and a line that counts the rest. `note`, given the number shown, adds to that line."""
        if fitting(blocks, rows) == len(blocks):
            return [line for block in blocks for line in block]
        shown, self.is_cut = fitting(blocks, rows - 1), True
        rest = len(blocks) - shown
        count = f"and {plural(rest, f'more {noun}')}" if shown else f"not shown: {plural(rest, noun)}"
        return [*(line for block in blocks[:shown] for line in block), Text(count + (note(shown) if note else ""))]

    def part(
        self, blocks: Sequence[Block], rows: int, noun: str, note: Callable[[int], str] | None = None
    ) -> list[Text]:
        """An empty line and then the blocks, in at most `rows` rows. A part without blocks takes no row."""
        return self.take([Text(), *self.cut(blocks, max(rows, LEAST_ROWS) - 1, noun, note)]) if blocks else []
