"""The panes that only show rows: Step, Source, Findings and Breakpoints."""

from __future__ import annotations

from graphdbg.core.protocol import Breakpoint
from graphdbg.core.recording.reader import Cursor
from graphdbg.core.topology import NodePath
from graphdbg.renderers.values import paragraphs
from graphdbg.tui.panes.base import Asked, ListPane
from graphdbg.tui.rows import lists
from graphdbg.tui.rows.base import Rows
from graphdbg.tui.rows.source import source_rows
from graphdbg.tui.rows.step import Locals, step_rows
from graphdbg.tui.screen_state import ScreenState
from graphdbg.tui.widgets.row_view import RowView


class StepPane(ListPane):
    def __init__(self) -> None:
        super().__init__("step")
        self._locals: tuple[Cursor | None, Locals] = None, ()

    def set_locals(self, cursor: Cursor, locals_: Locals) -> None:
        """A failure's locals come from the live program, after the failure itself."""
        self._locals = cursor, locals_
        self.show(self.view)

    def about(self) -> object:
        return super().about(), self._locals

    def rows(self, width: int) -> Rows:
        at = self.view.at
        if at is None:
            return Rows.saying("Each step's plan, tasks and commit appear here.", width)
        locals_ = self._locals[1] if self._locals[0] == at.cursor else ()
        return step_rows(self.view, width, self.size.height, locals_)


class SourcePane(ListPane):
    def __init__(self) -> None:
        super().__init__("source")
        self._node: NodePath | None = None

    def select(self, node: NodePath | None) -> None:
        if node != self._node:
            self._node = node
            self.show(self.view)

    def about(self) -> object:
        return self._node, self.view.at and self.view.at.failure, self.size

    def rows(self, width: int) -> Rows:
        rows = source_rows(self.view, self._node, width)
        rows.focus = rows.focus or 0
        return rows


class FindingsPane(ListPane):
    def __init__(self) -> None:
        super().__init__("findings")

    def badge(self) -> str:
        return f" {len(self.view.findings)}" if self.view.findings else ""

    def rows(self, width: int) -> Rows:
        self.set_note("enter jumps there" if self.view.findings else "")
        return lists.finding_rows(self.view, width)


class BreakpointsPane(ListPane):
    def __init__(self) -> None:
        super().__init__("breakpoints")

    def rows(self, width: int) -> Rows:
        self.set_note("enter switches on or off" if self.view.breakpoints else "")
        return lists.breakpoint_rows(self.view, width)

    def on_row_view_chosen(self, event: RowView.Chosen) -> None:
        event.stop()
        point: Breakpoint = event.subject
        self.post_message(Asked(f"{'disable' if point.enabled else 'enable'} {point.number}"))


class Trouble(RowView):
    """Takes the place of the panes while there is no program to show in them."""

    DEFAULT_CSS = """
    Trouble { border: round $error; border-title-style: bold; padding: 1 2; }
    """

    def __init__(self) -> None:
        super().__init__(has_cursor=False)
        self.border_title = "The program did not load"
        self.display = False
        self._view = ScreenState()

    def show(self, view: ScreenState) -> None:
        self._view = view
        if self.display:
            self.on_resize()

    def on_resize(self) -> None:
        rows = Rows()
        rows.add_all(paragraphs(self._view.problem, self.room))
        if output := "".join(said.text for said in self._view.early_output[-100:]):
            printed = f"\nBefore that, it printed:\n{output[-5000:]}"
            rows.add_all(paragraphs(printed, self.room, "muted"))
        self.set_rows(rows)
