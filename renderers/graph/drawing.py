"""A graph laid out in cells: where things are, with nothing yet said of how they look."""

from __future__ import annotations

from typing import Literal, NamedTuple

from graphdbg.core.diagram import Link
from graphdbg.core.topology import NodePath

Point = tuple[int, int]
Density = Literal["full", "compact"]
Form = Literal["terminal", "node", "folded", "frame"]


class NodeBox(NamedTuple):
    """The place of a node in a drawing. Its face is the row that holds its name and marks."""

    path: NodePath
    form: Form
    name: str
    width: int
    height: int
    face_width: int
    face_offset: int = 0
    x: int = 0
    y: int = 0

    @property
    def right(self) -> int:
        return self.x + self.width - 1

    @property
    def bottom(self) -> int:
        return self.y + self.height - 1

    @property
    def walled(self) -> bool:
        """It is a node with an outline, rather than a single row."""
        return self.height > 1 and self.form != "frame"

    @property
    def face(self) -> Point:
        """The first cell of the face. A frame's face is its title."""
        return self.x + self.face_offset, self.y + self.walled

    @property
    def anchor(self) -> int:
        """The column at which edges arrive."""
        return self.face[0] + (self.face_width - 1) // 2

    @property
    def side_row(self) -> int:
        """The row in which edges meet its sides."""
        return self.y + (self.height > 1)

    def moved(self, dx: int, dy: int) -> NodeBox:
        return self._replace(x=self.x + dx, y=self.y + dy)

    def widened(self, reach: int) -> NodeBox:
        """With at least `reach` cells on either side of its anchor, which stays where it is."""
        left = max(reach - (self.anchor - self.x), 0)
        width = self.width + left + max(reach - (self.right - self.anchor), 0)
        if self.form == "frame":
            return self._replace(x=self.x - left, width=width, face_offset=self.face_offset + left)
        return self._replace(x=self.x - left, width=width, face_width=width)


class Caption(NamedTuple):
    """Free cells beside a wire, or on it: enough for its label, and often for its count too."""

    x: int
    y: int
    room: int
    label: str
    flush_right: bool = False
    on_wire: bool = False


class Wire(NamedTuple):
    """The line that draws one edge."""

    link: Link
    points: tuple[Point, ...]
    """From a cell of the source's outline, by way of each bend, to the arrowhead."""
    caption: Caption | None = None

    def moved(self, dx: int, dy: int) -> Wire:
        caption = self.caption
        return Wire(
            self.link,
            tuple((x + dx, y + dy) for x, y in self.points),
            caption and caption._replace(x=caption.x + dx, y=caption.y + dy),
        )


class Drawing(NamedTuple):
    """A finished layout: its size, boxes and wires."""

    width: int
    height: int
    density: Density
    boxes: tuple[NodeBox, ...]
    """A frame comes before the boxes inside it."""
    wires: tuple[Wire, ...]

    def box_at(self, x: int, y: int) -> NodeBox | None:
        """The innermost box that covers a cell."""
        covering = (b for b in reversed(self.boxes) if b.x <= x <= b.right and b.y <= y <= b.bottom)
        return next(covering, None)
