"""The main screen: it lays the panes out, hands each the latest view, and routes what they ask."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from textual import events
from textual.actions import parse
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.screen import Screen
from textual.widgets import Input

from graphdbg.core.debug.session import Session
from graphdbg.core.recording.reader import Cursor, RecordedFinding, prepare_to_read
from graphdbg.tui.actions import ACTIONS, Action, Context, available
from graphdbg.tui.controls import Controls
from graphdbg.tui.desk import Desk
from graphdbg.tui.panes.base import Asked, Deck, Pane
from graphdbg.tui.panes.feeds import ConsolePane, MessagesPane
from graphdbg.tui.panes.graph import GraphPane
from graphdbg.tui.panes.simple import BreakpointsPane, FindingsPane, SourcePane, StepPane, Trouble
from graphdbg.tui.panes.state import StatePane
from graphdbg.tui.panes.timeline import TimelinePane
from graphdbg.tui.reactions import Reactions
from graphdbg.tui.rows.headline import advice
from graphdbg.tui.rows.source import FileLocation
from graphdbg.tui.screen_state import ScreenState
from graphdbg.tui.widgets.bars import Footer, Header, Notice
from graphdbg.tui.widgets.graph_view import GraphView
from graphdbg.tui.widgets.prompt import Prompt
from graphdbg.tui.widgets.row_view import RowView

_ROOM_FOR_TWO = 170
_PAUSING = "Pausing when the running node returns. `ctrl+c` again offers to kill it."


class MainScreen(Screen[None]):
    BINDINGS: ClassVar = [
        *(
            Binding(key, f"press({key!r})", show=False, priority=key == "ctrl+c")
            for key in dict.fromkeys(key for action in ACTIONS for key in action.key_names)
        ),
        Binding("escape", "back", show=False),
    ]
    AUTO_FOCUS = "GraphView"
    ALLOW_SELECT = False
    ALLOW_IN_MAXIMIZED_VIEW = "Header, #bottom"
    DEFAULT_CSS = """
    MainScreen {
        #bottom { dock: bottom; height: auto; }
        #decks { width: 1fr; }
        #decks > Deck:first-of-type { height: 4fr; }
        #decks > Deck:last-of-type { height: 5fr; }
        Pane.-maximized { width: 1fr; height: 1fr; }
    }
    """

    def __init__(self, session: Session, commands: Sequence[str]) -> None:
        super().__init__()
        self.view = ScreenState()
        self.graph, self.timeline = GraphPane(), TimelinePane()
        self.state, self.chat, self.source = StatePane(), MessagesPane(), SourcePane()
        self.step, self.output = StepPane(), ConsolePane()
        self.decks = (
            Deck(self.state, self.chat, self.source),
            Deck(self.step, FindingsPane(), self.output, BreakpointsPane()),
        )
        self.decks[0].prefer(self.source)
        self.decks[1].prefer(self.output)
        stacked = [pane for deck in self.decks for pane in deck.panes]
        self.panes = {pane.kind: pane for pane in [self.graph, *stacked, self.timeline]}
        self.line = Prompt(id="line")
        self._header, self._notice, self._footer = Header(), Notice(), Footer()
        self._middle = Horizontal(self.graph, Vertical(*self.decks, id="decks"))
        self._trouble = Trouble()
        self._said: tuple[str, str] | None = None
        self._last_pane: Pane = self.graph
        self.desk = Desk(self, session)
        self.controls = Controls(self, self.desk)
        self._reactions = Reactions(self, self.desk, commands)

    def compose(self) -> ComposeResult:
        yield from (self._header, self._middle, self._trouble, self.timeline)
        yield Vertical(self._notice, self.line, self._footer, id="bottom")

    def on_mount(self) -> None:
        self.show(self.desk.open())
        # After the first frame, and while the program is still importing.
        self.call_after_refresh(self.desk.call, lambda _: prepare_to_read())

    def on_unmount(self) -> None:
        self.desk.close()

    # Showing

    def show(self, view: ScreenState) -> None:
        before, self.view = self.view, view
        if (view.mode == "unloaded") != self._trouble.display:
            self._show_trouble(view.mode == "unloaded")
        if view.outline != before.outline:
            self.draw_panes()
        self._reactions.react(before, view)
        self.show_bars()

    def draw_panes(self) -> None:
        for pane in self.panes.values():
            pane.show(self.view)
        for deck in self.decks:
            deck.arrange_panes()
        self._trouble.show(self.view)
        self._follow_selection()

    def _show_trouble(self, shown: bool) -> None:
        self._trouble.display = shown
        self._middle.display = self.timeline.display = not shown
        self.set_focus(self._trouble if shown else self._last_pane.body)

    def show_bars(self) -> None:
        self._header.show(self.view, self.controls.is_playing)
        words = _PAUSING if self.controls.is_pausing else advice(self.view)
        self._notice.show(*(self._said or (words, "muted")))
        self._footer.show(self.context, typing=isinstance(self.focused, Input))

    def say(self, words: str, role: str = "") -> None:
        """Put a reply where the advice was, until the user's next action."""
        self._said = (words, role) if words else None
        self.show_bars()

    def bring_forward(self, pane: Pane, *, focus: bool = False) -> None:
        for deck in self.decks:
            if pane in deck.panes:
                deck.bring_forward(pane)
        if self.maximized:
            self.maximize(pane, container=False)
        if focus or self.maximized or not self._last_pane.display:
            self._last_pane = pane
            if not self.line.display:
                self.set_focus(pane.body)

    def open_line(self, *offer: Any, text: str = "") -> None:
        self._footer.display = False
        self.line.offer(*offer)
        self.line.start_typing(text)

    def close_line(self) -> None:
        self.set_focus(self._last_pane.body)
        self._hide_line()

    def _hide_line(self) -> None:
        self.line.display, self._footer.display = False, True

    def _follow_selection(self) -> None:
        node = self.graph.selected
        self.desk.session.selected = node[-1] if node else None
        self.source.select(node)

    def on_resize(self, event: events.Resize) -> None:
        for deck in self.decks:
            deck.split(event.size.width >= _ROOM_FOR_TWO)
        self.draw_panes()

    # Acting

    @property
    def pane(self) -> Pane:
        """The one that has the focus, or had it before a prompt did."""
        holders = self.focused.ancestors if self.focused else ()
        return next((each for each in holders if isinstance(each, Pane)), self._last_pane)

    @property
    def context(self) -> Context:
        return Context(self.view, self.pane.kind, self.pane.subject, self.desk.jump is not None)

    def action_press(self, key: str) -> None:
        if action := next((a for a in available(self.context) if key in a.key_names), None):
            self.perform(action)
        elif self.view.at and not self.view.has_program and key in "egR":
            self.say("This is a recording. To fork it, name its program: `:reload app.py`.", "warn")

    def perform(self, action: Action) -> None:
        if action.does not in ("@play", "@pause"):
            self.controls.stop_playing()
        self.say("")
        if action.does.startswith("@"):
            _, method, arguments = parse(action.does[1:])
            self.desk.attempt(lambda: getattr(self.controls, method)(*arguments))
        elif "{node}" in action.does:
            self.desk.attempt(lambda: self.desk.run(action.does.format(node=self.controls.node)))
        else:
            self.desk.run(action.does)

    def action_back(self) -> None:
        self.say("")
        if self.maximized:
            self.controls.zoom()

    def on_descendant_focus(self) -> None:
        self._last_pane = self.pane
        if not self.line.input.has_focus:
            self._hide_line()
        self.show_bars()

    def on_click(self, event: events.Click) -> None:
        if (tab := event.style.meta.get("pane")) in self.panes:
            self.bring_forward(self.panes[tab], focus=True)

    def on_asked(self, event: Asked) -> None:
        self.say("")
        self.desk.run(event.line)

    def on_footer_pressed(self, event: Footer.Pressed) -> None:
        self.perform(event.action)

    def on_prompt_left(self) -> None:
        self.close_line()

    def on_prompt_offered(self, event: Prompt.Offered) -> None:
        self.say("  ".join(event.words[:40]), "name")

    def on_row_view_highlighted(self) -> None:
        self.show_bars()

    def on_row_view_chosen(self, event: RowView.Chosen) -> None:
        subject, at = event.subject, self.view.at
        if isinstance(subject, RecordedFinding) and at:
            self.desk.go(Cursor(subject.moment, at.cursor.branch))
        else:
            self.action_press("o" if isinstance(subject, FileLocation) else "v")

    def on_console_pane_typed(self, event: ConsolePane.Typed) -> None:
        self.desk.send_line(event.line)

    def on_timeline_pane_compared(self, event: TimelinePane.Compared) -> None:
        self.controls.diff(event.checkpoint)

    def on_graph_view_node_selected(self) -> None:
        self._follow_selection()

    def on_graph_view_breakpoint_toggled(self, event: GraphView.BreakpointToggled) -> None:
        self.controls.toggle_break("after" if event.after else "before", event.path)
