"""The painting of a drawing and its marks, by row, so that only what is in sight costs time."""

from collections import defaultdict
from itertools import chain, pairwise
from typing import NamedTuple

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style

from graphdbg.core.diagram import CONDITIONAL, KIND_WORDS, Link, Traffic, count, traffic_on
from graphdbg.core.topology import EdgeKind, NodePath, Topology
from graphdbg.renderers.graph import glyphs
from graphdbg.renderers.graph.canvas import CellRow
from graphdbg.renderers.graph.drawing import Caption, Drawing, NodeBox, Wire
from graphdbg.renderers.graph.faces import BOLD, Face
from graphdbg.renderers.graph.facts import FactFinder
from graphdbg.renderers.graph.glyphs import DOWN, HEAVY, LEFT, LIGHT, RIGHT, UP
from graphdbg.renderers.graph.marks import Marks
from graphdbg.renderers.graph.palette import Palette

Cell = dict[int, list[Link]]
"""The links that leave a cell in each direction."""


class _Row(NamedTuple):
    cells: dict[int, Cell]
    arrowheads: dict[int, list[Wire]]
    captions: dict[Caption, list[Wire]]
    """Wires that go the same way may share an arrowhead, and a caption."""
    boxes: list[NodeBox]


class Raster:
    """The contents of each row of a drawing, made on demand and kept when the marks change."""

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
            row = self._rows[y] = _Row(_cells(wires, y), {}, {}, boxes)
            for wire in wires:
                if wire.points[-1][1] == y:
                    row.arrowheads.setdefault(wire.points[-1][0], []).append(wire)
                if wire.caption and wire.caption.y == y:
                    row.captions.setdefault(wire.caption, []).append(wire)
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


def _any_of(links: list[Link], traffic: dict[Link, Traffic]) -> bool:
    return bool(traffic) and not traffic.keys().isdisjoint(links)


def _heading(wire: Wire) -> int:
    start, end = wire.points[-2:]
    if start[0] == end[0]:
        return DOWN if end[1] > start[1] else UP
    return RIGHT if end[0] > start[0] else LEFT


class Painter:
    """Turns a drawing and its marks into styled rows."""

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
        line = CellRow(self._raster.drawing.width, self._palette.text)
        for x, cell in row.cells.items():
            self._paint_cell(line, x, cell)
        for x, wires in row.arrowheads.items():
            self._paint_arrowhead(line, x, wires)
        for caption, wires in row.captions.items():
            self._paint_caption(line, caption, self._taken_of(wires))
        for box in row.boxes:
            facts = self._facts.about(box)
            if box.form == "terminal" and box.path in self._touched:
                facts = facts._replace(status="done")
            selected = box.path == self._selected
            Face(box, facts, self._palette, selected=selected, timed=self._timed).paint(line, y)
        for x, wires in row.arrowheads.items():
            self._paint_spare_count(line, x, wires)
        return line.segments()

    def _kind(self, link: Link) -> EdgeKind:
        return self._taken[link].kind if link in self._taken else link.kind

    def _taken_of(self, wires: list[Wire]) -> list[Link]:
        return [wire.link for wire in wires if wire.link in self._taken]

    def _ink(self, links: list[Link]) -> Style:
        if _any_of(links, self._recent):
            return self._palette.active
        return self._palette.done if _any_of(links, self._taken) else self._palette.line

    def _paint_cell(self, line: CellRow, x: int, cell: Cell) -> None:
        arms = tuple(
            0 if arm not in cell else HEAVY if _any_of(cell[arm], self._taken) else LIGHT
            for arm in (UP, DOWN, LEFT, RIGHT)
        )
        links = list(chain.from_iterable(cell.values()))
        dashed = all(link.kind in CONDITIONAL for link in links)
        line.write(x, glyphs.line(arms, dashed=dashed), self._ink(links))
        line.wire_arms[x] = arms

    def _paint_arrowhead(self, line: CellRow, x: int, wires: list[Wire]) -> None:
        wire, links = wires[0], [wire.link for wire in wires]
        kinds = {self._kind(link) for link in links}
        kind = kinds.pop() if len(kinds) == 1 else "route" if kinds <= CONDITIONAL else "fixed"
        glyph = glyphs.ARROWHEADS[kind][_heading(wire)]
        if wire.link.source == wire.link.target and len(wire.points) == 2:
            glyph = glyphs.LOOP
        paper = self._palette.just_taken if _any_of(links, self._recent) else None
        line.write(x, glyph, self._ink(links) + paper)

    def _paint_caption(self, line: CellRow, caption: Caption, taken: list[Link]) -> None:
        text, ink = self._wording(caption, taken), self._palette.muted
        if taken:
            ink = self._ink(taken) + (BOLD if _any_of(taken, self._recent) else None)
        x = caption.x + (caption.room - cell_len(text) if caption.flush_right else 0)
        if text and caption.on_wire:
            x, text = x - 1, f" {text} "
        line.write(x, text, ink)

    def _wording(self, caption: Caption, taken: list[Link]) -> str:
        """The label always has room. What a run adds to it is shown as far as it fits."""
        label, times = caption.label, self._count(taken)
        revealed = taken and taken[0].kind == "route"
        word = KIND_WORDS.get(self._kind(taken[0]), "") if revealed else ""
        wordings = [(word, label, times), (word, label), (label, times)]
        texts = (" ".join(filter(None, words)) for words in wordings)
        return next((text for text in texts if cell_len(text) <= caption.room), label)

    def _count(self, taken: list[Link]) -> str:
        times = [self._taken[link].times for link in taken]
        # A join fires once for all its sources.
        return count(max(times) if taken and taken[0].kind == "join" else sum(times))

    def _paint_spare_count(self, line: CellRow, x: int, wires: list[Wire]) -> None:
        """A count that its caption had no room for goes beside the arrowhead, if that is clear."""
        taken = self._taken_of(wires)
        captions = {wire.caption for wire in wires if wire.link in self._taken}
        if len(captions) != 1 or not (times := self._count(taken)):
            return
        if (caption := captions.pop()) and self._wording(caption, taken).endswith(times):
            return
        room = len(times) + 2
        if line.is_blank(x + 1, room):
            line.write(x + 2, times, self._ink(taken))
        elif line.is_blank(x - room, room):
            line.write(x - room + 1, times, self._ink(taken))
