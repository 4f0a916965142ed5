"""Everything before the first plan: the choice of graph, its input or thread, or a failed load."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from graphdbg.core.debug.commands import Refusal
from graphdbg.core.debug.session import Session
from graphdbg.core.protocol import InputField
from graphdbg.renderers.values import paragraphs
from graphdbg.tui.client import Client, Settle
from graphdbg.tui.panes.base import ListPane
from graphdbg.tui.rows.base import Rows
from graphdbg.tui.screen_state import ScreenState
from graphdbg.tui.widgets.row_view import RowView

_FormFields = tuple[Sequence[InputField], Sequence[InputField]]
"""Those of the input, and those of the context."""


class StartupPane(ListPane):
    """Gets the run started. It is seen, in place of the others, only if the program won't load."""

    DEFAULT_CSS = """
    StartupPane, StartupPane:focus-within {
        border: round $error;
        border-title-style: bold;
        padding: 1 2;
    }
    """

    def __init__(self, client: Client, commands: Sequence[str]) -> None:
        super().__init__(client, "startup", RowView(has_cursor=False))
        self.border_title = "The program did not load"
        self._commands = list(commands)
        self._begun: object = None

    def set_tabs(self, tabs: object, room: int) -> None:
        """It has a title instead."""

    def rows(self, width: int) -> Rows:
        rows = Rows()
        rows.add_all(paragraphs(self.state.problem, width))
        if output := "".join(each.text for each in self.state.early_output[-100:]):
            printed = f"\nBefore that, it printed:\n{output[-5000:]}"
            rows.add_all(paragraphs(printed, width, "muted"))
        return rows

    def react(self, before: ScreenState, state: ScreenState) -> None:
        loaded = self.client.session.loaded
        if state.mode == "choosing" and before.mode != "choosing":
            self.action_choose_graph()
        elif state.mode == "ready" and self._begun is not loaded:
            self._begun = loaded
            self.client.ask(Session.begin, self._after_begin, self._could_not_begin)
        while state.at and self._commands:
            self.client.execute(self._commands.pop(0), scripted=True)

    def action_choose_graph(self) -> None:
        def choose(name: str) -> None:
            self.client.ask(lambda session: session.choose(name))

        self.pick("Debug which graph?", dict.fromkeys(self.client.session.choices, ""), choose)

    def action_give_input(self, refusal: Refusal | None = None) -> None:
        self.client.ask(_form_fields, partial(self._open_form, refusal, False))

    def action_new_thread(self) -> None:
        self.client.ask(_form_fields, partial(self._open_form, None, True))

    def _after_begin(self, has_begun: bool) -> None:
        if not has_begun:
            self.action_give_input()

    def _could_not_begin(self, refusal: Refusal) -> None:
        session = self.client.session
        if session.cursor:
            self.client.report(refusal)
        elif session.launch.thread is None:
            self.action_give_input(refusal)
        else:
            self.client.report(refusal)
            self.client.ask(Session.stored_threads, partial(self._offer_threads, refusal))

    def _offer_threads(self, refusal: Refusal, threads: Sequence[str]) -> None:
        def choose(thread: str) -> None:
            self.client.ask(lambda session: session.choose_thread(thread))

        if threads:
            title = f"There is no thread {self.client.session.launch.thread}. Open which?"
            self.pick(title, dict.fromkeys(threads, ""), choose)
        else:
            self.action_give_input(refusal)

    def _open_form(self, refusal: Refusal | None, is_new_thread: bool, fields: _FormFields) -> None:
        from graphdbg.tui.dialogs.form import InputForm, RunRequest

        launch = self.client.session.launch

        def start(run: RunRequest, settle: Settle) -> None:
            context = run.context
            if isinstance(context, dict) and isinstance(launch.context, dict):
                context = launch.context | context

            def once(session: Session) -> None:
                if is_new_thread and session.cursor == opened_at:
                    session.new_thread(run.input, config=run.config, context=context)
                elif session.activity == "ready":
                    session.start(run.input, config=run.config, context=context)

            self.client.ask(once, settle, settle)

        opened_at = self.client.session.cursor
        self.app.push_screen(InputForm(*fields, launch.input, refusal, self.client.settings, start))


def _form_fields(session: Session) -> _FormFields:
    return session.input_fields(), session.context_fields()
