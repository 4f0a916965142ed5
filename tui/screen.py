"""The main screen: it lays the panes out, gives each the latest state, and routes the keys."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.geometry import Offset
from textual.screen import Screen

from graphdbg.core.analysis.branch_comparison import BranchComparison
from graphdbg.core.analysis.call_detail import CallDetail
from graphdbg.core.analysis.calls import CallRow
from graphdbg.core.recording.reader import Cursor
from graphdbg.tui import actions, themes
from graphdbg.tui.actions import Context
from graphdbg.tui.client import Client, CommandFinished
from graphdbg.tui.command_line import CommandLine
from graphdbg.tui.layout import Needs
from graphdbg.tui.panes.base import Pane
from graphdbg.tui.panes.breakpoints import BreakpointsPane
from graphdbg.tui.panes.calls import CallsPane
from graphdbg.tui.panes.console import ConsolePane
from graphdbg.tui.panes.findings import FindingsPane
from graphdbg.tui.panes.graph import GraphPane
from graphdbg.tui.panes.messages import MessagesPane
from graphdbg.tui.panes.source import SourcePane
from graphdbg.tui.panes.startup import StartupPane
from graphdbg.tui.panes.state import StatePane
from graphdbg.tui.panes.step import StepPane
from graphdbg.tui.panes.store import StorePane
from graphdbg.tui.panes.timeline import TimelinePane
from graphdbg.tui.rows.advice import advice
from graphdbg.tui.rows.conversation import MessageRef
from graphdbg.tui.rows.source import FileLocation
from graphdbg.tui.screen_state import ScreenState, error_text
from graphdbg.tui.widgets.bars import Footer, Header, Notice
from graphdbg.tui.widgets.prompt import Prompt
from graphdbg.tui.widgets.row_view import RowView
from graphdbg.tui.workspace import Workspace

_PAUSING = "Pausing when the running node returns. `ctrl+c` again offers to kill it."
_READ_IN_THE_CONSOLE = frozenset({"print", "help", "where", "findings", "breakpoints", "diff"})
_ALWAYS_FITS = 200
"""A longer notice may be cut, and then says that the rest is in the Console."""
_LONGEST_NOTICE = 3


class MainScreen(Screen[None]):
    """The panes, with the header above them and the notice, command line and footer below."""

    BINDINGS: ClassVar = [
        *actions.BINDINGS,
        Binding("e,E,g,M,R,ctrl+r", "explain_recording", show=False),
        Binding("escape", "back", show=False),
    ]
    AUTO_FOCUS = ""
    ALLOW_SELECT = False
    DEFAULT_CSS = "MainScreen #bottom { dock: bottom; height: auto; }"

    def __init__(self, client: Client, commands: Sequence[str], *, from_list: bool = False) -> None:
        super().__init__()
        self._from_list = from_list
        self.client, self.state = client, ScreenState()
        self.graph, self.timeline = GraphPane(client), TimelinePane(client)
        self._values, self._messages = StatePane(client), MessagesPane(client)
        self._source, self._step = SourcePane(client), StepPane(client)
        self._output, self._startup = ConsolePane(client), StartupPane(client, commands)
        self._calls = CallsPane(client)
        panes = [self.graph, self._values, self._messages, self._source, self._step, self._calls]
        panes += [StorePane(client)]
        panes += [FindingsPane(client), self._output, BreakpointsPane(client), self.timeline]
        self.panes = {pane.kind: pane for pane in [*panes, self._startup]}
        self._workspace = Workspace(self.panes, client.settings)
        self._line = CommandLine(client, self.on_prompt_left)
        self._header, self._notice, self._footer = Header(), Notice(), Footer()
        self._said: tuple[str, str] | None = None
        self._last_pane: Pane = self.graph
        self._jump: Cursor | None = None
        """The moment that the last reply was about."""

    def compose(self) -> ComposeResult:
        yield from (self._header, self._workspace)
        yield Vertical(self._notice, self._line, self._footer, id="bottom")

    def on_mount(self) -> None:
        self.client.open(self.post_message)
        self._draw_panes()
        self._show(self.client.state)
        self.set_focus(self.graph.body)
        self.app.theme_changed_signal.subscribe(self, self._repaint)
        # After the first frame, and while the program is still importing.
        self.call_after_refresh(self.client.warm_up)

    def _repaint(self, _: object) -> None:
        """What was painted while the theme was changing may have the old one's colours."""
        for widget in self.query("*"):
            widget.refresh()

    def on_unmount(self) -> None:
        self.client.close()

    # Showing

    def on_state_changed(self) -> None:
        # States that the screen was too busy to show are skipped.
        if (state := self.client.state) is not self.state:
            try:
                self._show(state)
            except Exception as error:
                self._show(ScreenState("damaged", state.program, problem=error_text(error)))

    def _show(self, state: ScreenState) -> None:
        before, self.state = self.state, state
        if (only := self._only_pane(state)) is not self._only_pane(before):
            self._workspace.alone = only
            self._bring_forward(only or self.graph, focus=True)
            if not only:
                self._workspace.bring_forward(self._step)
        has_run = before.mode == "running" or (
            before.mode == "paused" and state.newest > before.newest
        )
        if state.mode == "loading" or (has_run and state.has_ended):
            self.say("")
        if state.mode == "damaged" and before.at:
            # No command can start from a moment that cannot be read.
            self.client.go(before.at.cursor)
            self.say(state.problem, "bad")
        for pane in self.panes.values():
            pane.react(before, state)
        if state.drawn_from != before.drawn_from:
            self._draw_panes()
        if self.is_active and not self._line.display:
            for pane in self._step, self._calls, self._output:
                pane.announce(before, state, self._bring_forward)
        self._show_bars()
        self.client.note_shown(state)

    def _only_pane(self, state: ScreenState) -> Pane | None:
        """The one pane that has something to show while there is no graph yet."""
        if state.mode == "unloaded":
            return self._startup
        is_at_work = state.mode == "reading" or state.listening or state.early_output
        return self._output if is_at_work and not state.topology else None

    def _draw_panes(self) -> None:
        for pane in self.panes.values():
            pane.show(self.state)
        self._place_panes()

    def _place_panes(self) -> None:
        before, state = self._workspace.needs, self.state
        # Once met, a need stays, so that rewinding does not move the panes about.
        needs = Needs(
            before.is_chat or state.is_chat,
            before.has_calls or state.has_calls,
            before.has_output or self._output.has_output,
            self.graph.wanted_size,
            self.timeline.wanted_rows,
        )
        self._workspace.needs = needs
        self._workspace.place_panes()
        if needs.is_chat and not before.is_chat:
            self._bring_forward(self._messages, focus=True)
        if needs.has_calls and not (before.has_calls or self._workspace.alone):
            self._bring_forward(self._calls)
        self._source.select(self.graph.selected, self.graph.selected_tool)

    def _show_bars(self) -> None:
        self._header.show(self.state, self.timeline.is_playing)
        if self._said:
            self._notice.show(*self._said)
        else:
            self._notice.advise([_PAUSING] if self.timeline.is_pausing else advice(self.state))
        self._footer.show(self._action_context, typing=self._is_typing)

    def say(self, words: str, role: str = "") -> None:
        """Put a reply where the advice was, until the user's next action."""
        self._said = (words, role) if words else None
        self._show_bars()

    def on_pane_said(self, event: Pane.Said) -> None:
        self.say(event.words, event.role)

    def on_command_finished(self, done: CommandFinished) -> None:
        if done.name == "quit":
            self.app.exit()
        if done.echo:
            self._jump = None
        if isinstance(done.result, BranchComparison):
            self.timeline.show_comparison(done.result)
        elif isinstance(done.result, CallDetail) and done.name == "request":
            self.client.execute(f"call {done.result.number}", scripted=True)
        elif isinstance(done.result, CallDetail) and done.name == "call":
            self._calls.show_call(done.result)
        else:
            self._tell(done)

    def _tell(self, done: CommandFinished) -> None:
        self._jump = done.jump or self._jump
        if (done.echo and (done.typed or done.text)) or len(done.text) > _ALWAYS_FITS:
            self._output.add(done.echo, done.text, done.result, done.after)
        lengthy = bool(done.echo) and done.text.count("\n") >= _LONGEST_NOTICE
        if lengthy or (done.ok and done.name in _READ_IN_THE_CONSOLE):
            self._bring_forward(self._output)
            self.say("" if done.ok else f"`{done.name}` was refused. The Console says why.", "bad")
        elif done.text or done.typed:
            self.say(done.text + " `J` jumps there." * bool(done.jump), "" if done.ok else "bad")

    def _bring_forward(self, pane: Pane, *, focus: bool = False) -> None:
        self._workspace.bring_forward(pane)
        if focus or not self._last_pane.display:
            self._last_pane = pane
            if not self._line.display:
                self.set_focus(pane.body)

    def on_resize(self) -> None:
        self._draw_panes()

    # Routing

    @property
    def pane(self) -> Pane:
        """The one that has the focus, or had it before the command line did."""
        holders = self.focused.ancestors if self.focused else ()
        return next((each for each in holders if isinstance(each, Pane)), self._last_pane)

    @property
    def _action_context(self) -> Context:
        has_jump = self._jump is not None
        return Context(self.state, self.pane.kind, self.pane.subject, has_jump, self._from_list)

    @property
    def _is_typing(self) -> bool:
        return self.focused is not None and self.focused.check_consume_key("a", "a")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "perform":
            return bool(actions.BY_EFFECT[str(parameters[0])].applies(self._action_context))
        if action == "explain_recording":
            return bool(self.state.at) and not self.state.has_program
        return True

    async def action_perform(self, does: str) -> None:
        """Run an action of the table, on the pane that it names or else here."""
        if does not in ("timeline.play", "timeline.pause"):
            self.timeline.stop_playing()
        self.say("")
        if actions.BY_EFFECT[does].reveals:
            self._bring_forward(self.panes[does.partition(".")[0]])
        with self.client.reporting_errors():
            await self.app.run_action(does, self, self.panes | {"focused": self.pane})
        self._show_bars()

    async def on_footer_pressed(self, event: Footer.Pressed) -> None:
        await self.action_perform(event.action.does)

    async def on_row_view_chosen(self, event: RowView.Chosen) -> None:
        if isinstance(event.subject, FileLocation):
            await self.action_perform("source.open")
        elif isinstance(event.subject, CallRow):
            self._calls.open(event.subject)
        elif isinstance(event.subject, MessageRef) and event.subject.call_in(self.state):
            self._calls.action_open_behind()
        elif hasattr(type(event.subject), "value"):
            await self.action_perform("focused.view_value")

    def on_row_view_highlighted(self) -> None:
        self._show_bars()

    def on_graph_view_node_selected(self) -> None:
        self._place_panes()
        self._step.select(self.graph.selected)
        if self._calls.display and not self._step.display and not self._workspace.alone:
            self._bring_forward(self._step)

    def on_descendant_focus(self) -> None:
        self._last_pane = self.pane
        if not self._line.input.has_focus:
            self._hide_line()
        self._show_bars()

    def on_click(self, event: events.Click) -> None:
        if (tab := event.style.meta.get("pane")) in self.panes:
            self.action_show_pane(tab)

    # The command line

    def action_prompt(self, text: str) -> None:
        self._footer.display = False
        self._line.ask_for_command(text)
        self.timeline.show_numbers(True)

    def action_search(self) -> None:
        self._footer.display = False
        if self.pane is self._values:
            self._line.ask_for_search("a key or a value in the state", self._values.search)
        else:
            self._line.ask_for_search("a node or a value in the timeline", self.timeline.search)

    def on_prompt_left(self) -> None:
        self.set_focus(self._last_pane.body)
        self._hide_line()
        self.say("")

    def on_prompt_offered(self, event: Prompt.Offered) -> None:
        self.say("  ".join(event.words[:40]), "name")

    def _hide_line(self) -> None:
        self._line.display, self._footer.display = False, True
        self.timeline.show_numbers(False)

    # Actions on the screen itself

    def action_jump(self) -> None:
        cursor, self._jump = self._jump, None
        if cursor:
            self.client.go(cursor)

    def action_explain_recording(self) -> None:
        from graphdbg.tui.dialogs.fork_consent import ForkConsent

        if program := self.client.session.recorded_program:
            self.app.push_screen(ForkConsent(self.client, program))
        else:
            self.say("This is a recording. To fork it, name its program: `:reload app.py`.", "warn")

    def action_show_pane(self, kind: str) -> None:
        self._bring_forward(self.panes[kind], focus=True)

    def action_zoom(self) -> None:
        self._workspace.alone = None if self._workspace.alone else self.pane
        self._workspace.place_panes()

    def action_resize(self, x: int, y: int) -> None:
        self._workspace.move_dividers(Offset(x, y))

    def action_back(self) -> None:
        self.say("")
        self._step.select(None)
        if self._workspace.alone not in (None, self._startup):
            self.action_zoom()

    def action_switch_theme(self) -> None:
        self.app.theme = (themes.LIGHT if self.app.current_theme.dark else themes.DARK).name

    def action_palette(self) -> None:
        offered = {
            f"{each.key_names[0]:8}{each.help}": each.does
            for each in actions.available(self._action_context)
            if each.does != "palette"
        }

        def perform(name: str) -> None:
            self.call_later(self.action_perform, offered[name])

        self.pane.pick("Do what?", dict.fromkeys(offered, ""), perform)

    def action_help(self) -> None:
        from graphdbg.tui.dialogs.help import Help

        self.app.push_screen(Help())
