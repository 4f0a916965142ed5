"""A widget that draws a graph."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from rich.segment import Segment, Segments
from rich.style import Style
from textual import events
from textual.binding import Binding, BindingType
from textual.cache import LRUCache
from textual.geometry import Offset, Region, Size, Spacing
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.scrollbar import ScrollBarRender
from textual.strip import Strip

from graphdbg.core.diagram import Diagram, diagram_of
from graphdbg.core.topology import NodePath, Topology
from graphdbg.renderers.graph import subprocess_call
from graphdbg.renderers.graph.drawing import Density, Drawing, NodeBox
from graphdbg.renderers.graph.facts import BY_URGENCY
from graphdbg.renderers.graph.fit import MOST_THAT_MAY_FIT, LayoutRequest, best_fit, shown_vertices
from graphdbg.renderers.graph.marks import Marks
from graphdbg.renderers.graph.painter import Painter, Raster
from graphdbg.renderers.graph.palette import Palette
from graphdbg.renderers.text import visible
from graphdbg.tui.themes import graph_palette

# With more links than this, a layout could be felt as a pause.
MOST_LINKS_INLINE = 80
GUTTER = 2
_ROWS_OF_SLACK = 4
_ROW_HEIGHT = 2
"""A cell is about twice as tall as it is wide."""
_NEXT_DENSITY: dict[Density | None, Density | None] = {
    None: "full",
    "full": "compact",
    "compact": None,
}


class _ThinBar(ScrollBarRender):
    """A whole row is twice as thick as the column that the upright scrollbar takes."""

    @classmethod
    def render_bar(cls, *args: Any, **kwargs: Any) -> Segments:
        def thinned(segment: Segment) -> Segment:
            if not (style := segment.style) or style.meta.get("@mouse.down") != "grab":
                return segment
            look = Style(color=kwargs["bar_color"], bgcolor=kwargs["back_color"], meta=style.meta)
            return Segment("▄", look)

        return Segments(map(thinned, super().render_bar(*args, **kwargs).segments))


class GraphView(ScrollView, can_focus=True, inherit_bindings=False):
    """A graph's layout, painted row by row with the marks that apply now."""

    DEFAULT_CSS = """
    GraphView { overflow: auto auto; scrollbar-size: 1 1; }
    """
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(0, -1)", show=False),
        Binding("down", "move(0, 1)", show=False),
        Binding("left", "move(-1, 0)", show=False),
        Binding("right", "move(1, 0)", show=False),
        Binding("enter", "fold", show=False),
    ]

    class NodeSelected(Message):
        pass

    @dataclass
    class BreakpointToggled(Message):
        path: NodePath
        after: bool = False

    def __init__(self) -> None:
        super().__init__()
        self.selected: NodePath | None = None
        self.density: Density | None = None
        """What the user chose; None picks the one that fits."""
        self._topology = Topology("")
        self._marks = Marks()
        self._diagram: Diagram | None = None
        self._drawn_from: object = None
        self.folds: Mapping[NodePath, bool] = {}
        """What the user has folded or opened. Others are folded where that makes the graph fit."""
        self._entered: NodePath = ()
        self._request: LayoutRequest | None = None
        self._layouts: LRUCache[LayoutRequest, Drawing] = LRUCache(32)
        self._raster: Raster | None = None
        self._painter: Painter | None = None
        self._placeholder = ""
        self._followed: NodePath | None = None

    @property
    def drawing(self) -> Drawing | None:
        """The layout on show; None until the first is ready."""
        return self._raster.drawing if self._raster else None

    def show(self, topology: Topology, marks: Marks, entered: NodePath = ()) -> None:
        """`entered` is the subgraph that the cursor is in, which stays open."""
        self._entered = entered
        if topology != self._topology:
            self._raster = self._request = None
        self._topology, self._marks = topology, marks
        if (source := (topology, tuple(marks.trail.hops))) != self._drawn_from:
            self._drawn_from, self._diagram = source, diagram_of(*source)
        self._update_layout()
        active = [path for path, status in marks.status.items() if status != "done"]
        # The deepest, because a subgraph is running whenever one of its nodes is.
        urgent = min(
            active, key=lambda p: (-len(p), BY_URGENCY.index(marks.status[p])), default=None
        )
        if urgent and urgent != self._followed:
            self._followed = urgent
            self._reveal(urgent)
        self._repaint()

    def select(self, path: NodePath | None) -> None:
        """Move the selection without posting a message."""
        self.selected = path
        self._reveal(path)
        self._repaint()

    def toggle_fold(self) -> None:
        """Fold or unfold the selected subgraph, or else the one around the selection."""
        box = self._box_for(self.selected)
        if box and (path := box.path[:-1] if box.form == "node" else box.path):
            self.folds = {**self.folds, path: box.form != "folded"}
            self._choose(path)
            self._update_layout()

    def cycle_density(self) -> str:
        """Go on to the next of auto, full and compact, and name it."""
        self.density = _NEXT_DENSITY[self.density]
        self._update_layout()
        return self.density or "auto"

    def size_within(self, room: Size, density: Density | None = None) -> Size:
        """The cells that the graph would take. A large one only reports what it has now."""
        drawing = self.drawing
        if self._diagram and _is_quick(request := self._request_for(self._diagram, room, ())):
            drawing = self._lay_out_now(request._replace(density=self.density or density))
        return Size(drawing.width, drawing.height) if drawing else Size(0, 0)

    def on_mount(self) -> None:
        self.horizontal_scrollbar.renderer = _ThinBar  # type: ignore[misc]
        self.app.theme_changed_signal.subscribe(self, lambda _: self._repaint())

    def on_resize(self) -> None:
        self._update_layout()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._painter = None

    def action_move(self, dx: int, dy: int) -> None:
        boxes = self._selectable()
        if origin := self._box_for(self.selected):
            target = _neighbour(origin, boxes, dx, dy)
        else:
            target = self._box_for(self._followed) or min(boxes, key=lambda b: b.y, default=None)
        if target:
            self._choose(target.path)
        else:
            self.scroll_relative(dx * 4, dy * 2, animate=False)

    def action_fold(self) -> None:
        self.toggle_fold()

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None or not self.drawing:
            return
        x, y = offset + self.scroll_offset - self._margin()
        box = self.drawing.box_at(x, y)
        if not box or box.form == "terminal":
            return
        self._choose(box.path)
        along = x - box.face[0]
        on_face = box.form != "frame" or (y == box.y and 0 <= along < box.face_width)
        if event.button == 3:
            self.post_message(self.BreakpointToggled(box.path, after=True))
        elif on_face and along < GUTTER:
            if event.chain != 2:
                self.post_message(self.BreakpointToggled(box.path))
        elif on_face and box.form != "node":
            if event.chain != 2:
                self.toggle_fold()
        elif event.chain == 2:
            self.post_message(self.BreakpointToggled(box.path))

    def render_line(self, y: int) -> Strip:
        width, height = self.scrollable_content_region.size
        style = self.rich_style
        if not self._raster:
            text = self._placeholder.center(width) if y == height // 2 else ""
            return Strip([Segment(text, style)]).crop_extend(0, width, style)
        left, row = Offset(0, y) + self.scroll_offset - self._margin()
        if not 0 <= row < self._raster.drawing.height:
            return Strip.blank(width, style)
        if not self._painter:
            palette = Palette()
            if not self.app.no_color:
                palette = graph_palette(self.app.theme_variables, self.background_colors[1])
            selected = box.path if (box := self._box_for(self.selected)) else None
            self._painter = Painter(
                self._raster, self._topology, self._marks, palette, selected=selected
            )
        strip = Strip([Segment(" " * max(-left, 0)), *self._painter.segments(row)])
        return strip.apply_style(style).crop_extend(max(left, 0), max(left, 0) + width, style)

    def _update_layout(self) -> None:
        # Scrollbars are left out, so that their coming and going cannot change the choice.
        if not self._diagram or not (pane := self.content_region.size).width:
            return
        request = self._request_for(self._diagram, pane, self._entered)
        if self._request and _is_much_the_same(request, self._request):
            return
        self._request = request
        self.workers.cancel_group(self, "layout")
        if request in self._layouts or _is_quick(request):
            self._adopt(self._lay_out_now(request))
        else:
            self._placeholder = f"Laying out {len(self._topology.paths()):,} nodes…"
            job: Callable[[], object] = partial(self._lay_out_in_child, request)
            self.run_worker(job, group="layout")

    def _request_for(self, diagram: Diagram, pane: Size, entered: NodePath) -> LayoutRequest:
        folded = frozenset(path for path, is_folded in self.folds.items() if is_folded)
        if shown_vertices(diagram, folded) > MOST_THAT_MAY_FIT:
            return LayoutRequest(diagram, folded, self.density)
        subgraphs = (v.path for level in diagram.levels() for v in level.vertices if v.inner)
        foldable = (p for p in subgraphs if p not in self.folds and p != entered[: len(p)])
        return LayoutRequest(diagram, folded, self.density, pane, frozenset(foldable))

    def _lay_out_now(self, request: LayoutRequest) -> Drawing:
        if request not in self._layouts:
            self._layouts[request] = best_fit(request)
        return self._layouts[request]

    async def _lay_out_in_child(self, request: LayoutRequest) -> None:
        try:
            self._layouts[request] = await subprocess_call.call_async(best_fit, request)
        except subprocess_call.RenderError as error:
            self._raster, self._placeholder = None, visible(str(error))
            self.refresh()
        else:
            self._adopt(self._layouts[request])

    def _adopt(self, drawing: Drawing) -> None:
        self._raster = Raster(drawing)
        self.virtual_size = Size(drawing.width, drawing.height)
        self._reveal(self.selected or self._followed or drawing.boxes[0].path)
        self._repaint()

    def _repaint(self) -> None:
        self._painter = None
        self.refresh()

    def _margin(self) -> Offset:
        """What centres a drawing that is smaller than the pane."""
        spare = self.scrollable_content_region.size - self.virtual_size
        return Offset(spare.width // 2, spare.height // 2)

    def _selectable(self) -> list[NodeBox]:
        return [box for box in self.drawing.boxes if box.form != "terminal"] if self.drawing else []

    def _box_for(self, path: NodePath | None) -> NodeBox | None:
        """The node's box, or that of the folded subgraph that hides it."""
        if not path or not self.drawing:
            return None
        around = (box for box in reversed(self.drawing.boxes) if path[: len(box.path)] == box.path)
        return next(around, None)

    def _choose(self, path: NodePath) -> None:
        self.select(path)
        self.post_message(self.NodeSelected())

    def _reveal(self, path: NodePath | None) -> None:
        # Scrollbars, and so the limits of scrolling, are only known after the next refresh.
        self.call_after_refresh(self._scroll_to_node, path)

    def _scroll_to_node(self, path: NodePath | None) -> None:
        if box := self._box_for(path):
            face = Region(*box.face, box.face_width, 1)
            window = self.scrollable_content_region.size.region.translate(self.scroll_offset)
            if not window.contains_region(face.grow(Spacing(2, 0, 2, 0))):
                self.scroll_to_region(face, center=True, animate=False, immediate=True)


def _is_much_the_same(new: LayoutRequest, old: LayoutRequest) -> bool:
    """A pane that loses a row or two, to a notice or a branch, keeps its drawing."""
    if not (new.pane and old.pane) or new._replace(pane=old.pane) != old:
        return new == old
    return new.pane[0] == old.pane[0] and 0 <= old.pane[1] - new.pane[1] <= _ROWS_OF_SLACK


def _is_quick(request: LayoutRequest) -> bool:
    vertices = shown_vertices(request.diagram, request.folded)
    return vertices <= MOST_THAT_MAY_FIT and len(request.diagram.all_links()) <= MOST_LINKS_INLINE


def _neighbour(origin: NodeBox, boxes: Iterable[NodeBox], dx: int, dy: int) -> NodeBox | None:
    """The nearest box in that direction. Up and down never skip a row, so none is out of reach."""

    def offsets(box: NodeBox) -> tuple[int, int]:
        return box.anchor - origin.anchor, (box.y - origin.y) * _ROW_HEIGHT

    def distance(box: NodeBox) -> tuple[int, int]:
        across, down = map(abs, offsets(box))
        return down, across

    ahead = (box for box in boxes if offsets(box)[0] * dx + offsets(box)[1] * dy > 0)
    return min(ahead, key=distance, default=None)
