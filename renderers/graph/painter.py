"""Paint a drawing and its marks, one row at a time, so that only what is on screen costs time."""

from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style

from graphdbg.core.diagram import CONDITIONAL, KIND_WORDS, Link, count, traffic_on
from graphdbg.core.topology import EdgeKind, NodePath, Topology
from graphdbg.renderers.graph import glyphs
from graphdbg.renderers.graph.canvas import Line
from graphdbg.renderers.graph.drawing import Box, Caption, Drawing, Point, Wire
from graphdbg.renderers.graph.faces import BOLD, Face
from graphdbg.renderers.graph.facts import FactFinder
from graphdbg.renderers.graph.glyphs import DOWN, HEAVY, LEFT, LIGHT, RIGHT, UP
from graphdbg.renderers.graph.marks import Marks
from graphdbg.renderers.graph.palette import Palette

Cell = dict[int, list[Link]]
"""The links that leave a cell in each direction."""


class _Row(NamedTuple):
    cells: dict[int, Cell]
    wires: list[Wire]
    boxes: list[Box]


class Raster:
    """What lies in each row of a drawing. It is worked out on demand and outlives the marks."""

    def __init__(self, drawing: Drawing) -> None:
        self.drawing = drawing
        self._rows: dict[int, _Row] = {}
        heights = ([y for _, y in wire.points] for wire in drawing.wires)
        self._extents = [range(min(ys), max(ys) + 1) for ys in heights]

    def row(self, y: int) -> _Row:
        if y not in self._rows:
            extents = zip(self.drawing.wires, self._extents, strict=True)
            wires = [wire for wire, extent in extents if y in extent]
            boxes = [box for box in self.drawing.boxes if box.y <= y <= box.bottom]
            self._rows[y] = _Row(_cells(wires, y), wires, boxes)
        return self._rows[y]


def _cells(wires: list[Wire], y: int) -> dict[int, Cell]:
    cells: dict[int, Cell] = defaultdict(lambda: defaultdict(list))
    for wire in wires:
        for (x0, y0), (x1, y1) in map(sorted, pairwise(wire.points)):
            if y0 < y <= y1:
                cells[x0][UP].append(wire.link)
            if y0 <= y < y1:
                cells[x0][DOWN].append(wire.link)
            if y0 == y == y1:
                for x in range(x0, x1):
                    cells[x][RIGHT].append(wire.link)
                    cells[x + 1][LEFT].append(wire.link)
    return {x: _uncrossed(dict(cell)) for x, cell in cells.items()}


def _uncrossed(cell: Cell) -> Cell:
    """Where strangers cross, the vertical one passes over, so `┼` always means a junction."""
    vertical = {arm: links for arm, links in cell.items() if arm in (UP, DOWN)}
    passing = {link for links in vertical.values() for link in links}
    turns = any(link in passing for arm in (LEFT, RIGHT) for link in cell.get(arm, ()))
    return cell if turns or not vertical else vertical


def _heading(start: Point, end: Point) -> int:
    if start[0] == end[0]:
        return DOWN if end[1] > start[1] else UP
    return RIGHT if end[0] > start[0] else LEFT


class Painter:
    def __init__(
        self,
        raster: Raster,
        topology: Topology,
        marks: Marks,
        palette: Palette,
        *,
        selected: NodePath | None = None,
        timed: bool = False,
    ) -> None:
        """With `timed`, every node shows the time spent in it, as it does in the heat view."""
        self._raster, self._palette, self._selected = raster, palette, selected
        self._timed = timed or marks.heat
        self._facts = FactFinder(topology, marks)
        links = [wire.link for wire in raster.drawing.wires]
        self._recent = traffic_on(links, dict.fromkeys(sorted(marks.just_taken), 1))
        self._taken = self._recent | traffic_on(links, marks.trail.hops)
        self._touched = {end for link in self._taken for end in (link.source, link.target)}

    def segments(self, y: int) -> list[Segment]:
        row = self._raster.row(y)
        line = Line(self._raster.drawing.width, self._palette.text)
        for x, cell in row.cells.items():
            self._paint_cell(line, x, cell)
        for wire in row.wires:
            self._paint_signs(line, wire, y)
        for box in row.boxes:
            facts = self._facts.about(box)
            if box.form == "terminal" and box.path in self._touched:
                facts = facts._replace(status="done")
            selected = box.path == self._selected
            Face(box, facts, self._palette, selected=selected, timed=self._timed).paint(line, y)
        return line.segments()

    def _kind(self, link: Link) -> EdgeKind:
        return self._taken[link].kind if link in self._taken else link.kind

    def _ink(self, links: list[Link]) -> Style:
        if any(link in self._recent for link in links):
            return self._palette.active
        taken = any(link in self._taken for link in links)
        return self._palette.done if taken else self._palette.line

    def _paint_cell(self, line: Line, x: int, cell: Cell) -> None:
        arms = tuple(
            0 if arm not in cell else HEAVY if self._taken.keys() & cell[arm] else LIGHT
            for arm in (UP, DOWN, LEFT, RIGHT)
        )
        links = [link for links in cell.values() for link in links]
        dashed = all(link.kind in CONDITIONAL for link in links)
        line.write(x, glyphs.line(arms, dashed=dashed), self._ink(links))
        line.wire_arms[x] = arms

    def _paint_signs(self, line: Line, wire: Wire, y: int) -> None:
        if wire.points[-1][1] == y:
            self._paint_arrowhead(line, wire)
        if wire.caption and wire.caption.y == y:
            self._paint_caption(line, wire, wire.caption)

    def _arriving(self, wire: Wire) -> list[Link]:
        head = wire.points[-1]
        return [other.link for other in self._raster.row(head[1]).wires if other.points[-1] == head]

    def _paint_arrowhead(self, line: Line, wire: Wire) -> None:
        links = self._arriving(wire)
        kinds = {self._kind(link) for link in links}
        kind = (
            next(iter(kinds)) if len(kinds) == 1 else "route" if kinds <= CONDITIONAL else "fixed"
        )
        glyph = glyphs.ARROWHEADS[kind][_heading(*wire.points[-2:])]
        if wire.link.source == wire.link.target and len(wire.points) == 2:
            glyph = glyphs.LOOP
        recent = any(link in self._recent for link in links)
        paper = self._palette.just_taken if recent else None
        line.write(wire.points[-1][0], glyph, self._ink(links) + paper)

    def _paint_caption(self, line: Line, wire: Wire, caption: Caption) -> None:
        """The label always has room. What a run adds to it is shown as far as it fits."""
        text, ink = caption.label, self._palette.muted
        sharing = (w.link for w in self._raster.row(caption.y).wires if w.caption == caption)
        if taken := [link for link in sharing if link in self._taken]:
            word = KIND_WORDS.get(self._kind(taken[0]), "") if wire.link.kind == "route" else ""
            # A join fires once for all its sources.
            counts = [self._taken[link].times for link in taken]
            times = count(max(counts) if wire.link.kind == "join" else sum(counts))
            wordings = [(word, text, times), (word, text), (text, times), (text,)]
            texts = (" ".join(filter(None, words)) for words in wordings)
            text = next((fuller for fuller in texts if cell_len(fuller) <= caption.room), text)
            ink = self._ink(taken) + (BOLD if self._recent.keys() & taken else None)
        x = caption.x + (caption.room - cell_len(text) if caption.flush_right else 0)
        if text and caption.on_wire:
            x, text = x - 1, f" {text} "
        line.write(x, text, ink)
