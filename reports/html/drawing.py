"""Laying a graph out in rows, from its operands at the top to its outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from nnconform.graph.model import Graph
from nnconform.graph.prose import one_line
from nnconform.graph.validity import defects

BOX_HEIGHT = 44
_ROW_HEIGHT = 76
_CHARACTER_WIDTH = 7.4
"""The width of one character in a monospace font at 12 px."""
_GAP = 16
_MARGIN = 12


@dataclass(eq=False)
class Box:
    role: str
    """One of input, constant, node, output and lane. A lane keeps room for an edge to pass through a row."""
    title: str = ""
    detail: str = ""
    at_fault: bool = False
    sources: list["Box"] = field(default_factory=list)
    row: int = 0
    x: float = 0.0
    """The horizontal position of the box's middle."""

    @property
    def y(self) -> int:
        return _MARGIN + self.row * _ROW_HEIGHT

    @property
    def width(self) -> int:
        return 0 if self.role == "lane" else round(max(len(self.title), len(self.detail)) * _CHARACTER_WIDTH) + 28

    def ports(self) -> list[tuple["Box", float]]:
        """Where each source arrives, from left to right in the order of the operands."""
        step = self.width / (len(self.sources) + 1)
        return [(source, self.x - self.width / 2 + step * n) for n, source in enumerate(self.sources, 1)]


@dataclass(frozen=True)
class Drawing:
    width: int
    height: int
    boxes: list[Box]
    arrows: list[str]
    """SVG paths. The `lines` carry long edges down to where their arrows begin."""
    lines: list[str]


def draw(graph: Graph, wrong_output: str | None = None) -> Drawing:
    rows = _in_rows(_boxes(graph, wrong_output))
    width = max(map(_row_width, rows)) + 2 * _MARGIN
    _place(rows, width)
    boxes = [box for row in rows for box in row if box.role != "lane"]
    lanes = [box for row in rows for box in row if box.role == "lane"]
    arrows = [_curve(source, x, box.y - 7) for box in boxes for source, x in box.ports()]
    lines = [f"{_curve(lane.sources[0], lane.x, lane.y)}v{BOX_HEIGHT}" for lane in lanes]
    return Drawing(width, rows[-1][0].y + BOX_HEIGHT + _MARGIN, boxes, arrows, lines)


def _boxes(graph: Graph, wrong_output: str | None) -> list[Box]:
    """A box for each operand, node and output. Each box comes after its sources."""
    invalid, by_name = {node.output for node, _ in defects(graph)}, {}
    for name, type_ in graph.operands.items():
        role = "constant" if name in graph.constants else "input"
        by_name[name] = Box(role, f"{role} {one_line(name, 20)}", str(type_))
    for node in graph.nodes:
        is_invalid, sources = node.output in invalid, [by_name[name] for name in node.inputs]
        detail = ", ".join(f"{one_line(name, 20)}: {type_}" for name, type_ in node.results.items())
        box = Box("node", f"{'invalid ' * is_invalid}{node.op}", detail, is_invalid, sources)
        by_name |= dict.fromkeys(node.outputs, box)
    outputs = [
        Box("output", "wrong output" if wrong else "output", one_line(name, 20), wrong, [by_name[name]])
        for name in graph.outputs
        for wrong in [name == wrong_output]
    ]
    return [*dict.fromkeys(by_name.values()), *outputs]


def _in_rows(boxes: Sequence[Box]) -> list[list[Box]]:
    """Give each box a row, and add lanes so that every edge joins one row to the next."""
    for box in boxes:
        box.row = max((source.row + 1 for source in box.sources), default=0)
    for box in reversed(boxes):  # Each box moves down to just above its first reader, to keep the edges short.
        box.row = min((reader.row - 1 for reader in boxes if box in reader.sources), default=box.row)
    lanes: dict[tuple[Box, int], Box] = {}
    for box in boxes:
        for position, source in enumerate(box.sources):
            for row in range(source.row + 1, box.row):
                lane = Box("lane", sources=[box.sources[position]], row=row)
                box.sources[position] = lanes.setdefault((source, row), lane)
    rows: list[list[Box]] = [[] for _ in range(max(box.row for box in boxes) + 1)]
    for box in (*boxes, *lanes.values()):
        rows[box.row].append(box)
    return rows


def _place(rows: Sequence[list[Box]], width: int) -> None:
    """Place the rows from the bottom up. Boxes take the order of the ports that they feed, so that few edges cross."""
    ports: Mapping[Box, list[float]] = {box: [] for row in rows for box in row}
    for row in reversed(rows):
        left = (width - _row_width(row)) / 2
        for box in sorted(row, key=lambda box: fmean(ports[box] or [width])):
            box.x = left + box.width / 2
            left += box.width + _GAP
            for source, x in box.ports():
                ports[source].append(x)


def _row_width(row: Sequence[Box]) -> int:
    return sum(box.width + _GAP for box in row) - _GAP


def _curve(source: Box, x: float, y: float) -> str:
    top = source.y + BOX_HEIGHT
    middle = (top + y) / 2
    return f"M{source.x:.0f} {top}C{source.x:.0f} {middle:.0f} {x:.0f} {middle:.0f} {x:.0f} {y}"
