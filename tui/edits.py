"""The actions by which the user changes a run or answers it, each through a dialog or a prompt."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from textual.app import App

from graphdbg.core.debug.commands.table import Answer
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import Refused
from graphdbg.core.protocol import (
    Breakpoint,
)
from graphdbg.core.tap import UNSET
from graphdbg.core.topology import END, START
from graphdbg.core.values.paths import format_path
from graphdbg.core.values.text import brief
from graphdbg.tui.desk import Desk
from graphdbg.tui.driver import CommandOutcome, Then
from graphdbg.tui.rows.state_tree import Entry, fields_of
from graphdbg.tui.rows.step import Write
from graphdbg.tui.rows.value_text import editable
from graphdbg.tui.screen_state import ScreenState

if TYPE_CHECKING:
    from graphdbg.tui.screen import MainScreen


class Edits:
    def __init__(self, screen: MainScreen, desk: Desk) -> None:
        self.screen, self.desk = screen, desk

    @property
    def app(self) -> App[Any]:
        return self.screen.app

    @property
    def view(self) -> ScreenState:
        return self.screen.view

    @property
    def subject(self) -> Any:
        return self.screen.pane.subject

    @property
    def node(self) -> str:
        """The selected node, as a command names it."""
        path = self.screen.graph.selected
        if path is None or path[-1] in (START, END):
            raise Refused("Select a node in the graph first, with the arrow keys or the mouse.")
        return "/".join(path)

    def with_entry(self, verb: str, then: Callable[[Entry], None]) -> None:
        """Act on the selected row of the state, or else ask which field."""
        if isinstance(self.subject, Entry):
            then(self.subject)
            return
        assert self.view.at
        entries: dict[str, Entry] = {}
        for frame in reversed(self.view.at.frames):
            entries |= {e.title: e for e in fields_of(self.view, frame) if e.title not in entries}
        options = {
            name: (entry.default or "not set") if entry.value is UNSET else brief(entry.value)
            for name, entry in entries.items()
        }
        self.pick(f"{verb} which field?", options, lambda name: then(entries[name]))

    def pick(self, title: str, options: Mapping[str, str], then: Callable[[str], None]) -> None:
        from graphdbg.tui.dialogs.picker import Picker

        def picked(choice: str | None) -> None:
            if choice is not None:
                self.desk.attempt(lambda: then(choice))

        self.app.push_screen(Picker(title, options), picked)

    # Changing

    def edit(self) -> None:
        subject = self.subject
        if isinstance(subject, Breakpoint):
            self._edit_breakpoint(subject)
        elif isinstance(subject, Write):
            self._edit_value(
                "write", format_path([subject.title]), subject.value, "before the merge"
            )
        else:
            self.with_entry("Edit", self._edit_entry)

    def _edit_entry(self, entry: Entry) -> None:
        assert self.view.at
        holder = self.view.at.frame_with(str(entry.path[0]))
        if holder and holder.path != entry.frame:
            raise Refused(f"The subgraph has its own `{entry.path[0]}`. Step out to edit this one.")
        field = holder.topology.field(str(entry.path[0])) if holder else None
        facts = [field.type] if field and len(entry.path) == 1 else []
        facts += [f"bypasses the reducer {field.reducer.name}"] if field and field.reducer else []
        self._edit_value("set", entry.title, entry.value, " · ".join(facts))

    def _edit_value(self, verb: str, path: str, value: Any, about: str) -> None:
        text = "" if value is UNSET else editable(value)
        self._ask(f"{verb} {path}", about, text, lambda typed: f"{verb} {path} = {typed}")

    def _ask(self, title: str, about: str, text: str, command: Callable[[str], str]) -> None:
        from graphdbg.tui.dialogs.editor import ExpressionEditor

        branching = ["starts a new branch"] if self.view.mode == "past" else []
        about = " · ".join(filter(None, [about, *branching]))
        editor = ExpressionEditor(
            title, about, text, lambda typed, then: self.desk.run(command(typed), then)
        )
        self.app.push_screen(editor)

    def _edit_breakpoint(self, point: Breakpoint) -> None:
        from graphdbg.tui.dialogs.editor import ExpressionEditor

        verb, _, rest = str(point).partition(" ")

        def replace(typed: str, then: Then) -> None:
            def set_(outcome: CommandOutcome) -> None:
                if outcome.ok and not outcome.answer.text.startswith(f"Breakpoint {point.number}:"):
                    self.desk.call(lambda session: _forget(session, point))
                then(outcome)

            self.desk.run(f"{verb} {typed}", set_)

        about = "Add `if EXPR` for a condition, and before it `hit N` to stop from the Nth time."
        self.app.push_screen(ExpressionEditor(verb, about, rest, replace, selected=False))

    def add(self) -> None:
        entry: Entry = self.subject
        if entry.value.kind == "dict":
            about = "a key and its value, as in `'name': 1`"
            self._ask(f"add to {entry.title}", about, "", lambda typed: _setting(entry, typed))
        else:
            place = format_path((*entry.path, entry.value.length))
            self._edit_value("set", place, UNSET, "a new item")

    def remove(self) -> None:
        subject = self.subject
        if isinstance(subject, Breakpoint):
            self.desk.run(f"delete {subject.number}")
        elif subject.page is None:
            self.desk.run(f"remove {subject.title}")

    def goto(self) -> None:
        assert self.view.at
        options = {node.name: "" for node in self.view.at.here.topology.nodes}
        options["END"] = "plan nothing"
        self.pick("Run which node next?", options, lambda name: self.desk.run(f"goto {name}"))

    # Answering

    def choose(self) -> None:
        def choose(name: str) -> None:
            self.desk.call(lambda session: session.choose(name))

        self.pick("Debug which graph?", dict.fromkeys(self.view.choices, ""), choose)

    def give_input(self, problem: str = "") -> None:
        from graphdbg.tui.dialogs.form import InputForm

        def ask(outcome: CommandOutcome) -> None:
            if outcome.ok:
                self.app.push_screen(InputForm(self.desk, outcome.answer.value, problem))
            else:
                self.desk.report(outcome)

        self.desk.call(lambda session: Answer(value=session.link.debuggee.input_fields()), ask)

    def answer(self) -> None:
        from graphdbg.tui.dialogs.question import QuestionDialog

        assert self.view.at
        self.app.push_screen(QuestionDialog(self.desk, self.view.at))

    def type_line(self) -> None:
        self.screen.bring_forward(self.screen.output)
        self.screen.output.prompt.start_typing()

    def say(self) -> None:
        self.screen.bring_forward(self.screen.chat)
        self.screen.chat.prompt.start_typing()


def _forget(session: Session, point: Breakpoint) -> None:
    session.breakpoints.remove(point.number)
    session.retarget()


def _setting(entry: Entry, typed: str) -> str:
    """The command for `key: value`, where the key may hold a colon if it is quoted."""
    pair = re.match(r"""\s*('[^']*'|"[^"]*"|[^:]*?)\s*:(.*)""", typed, re.DOTALL)
    key, value = pair.groups() if pair else (typed, "")
    return f"set {entry.title}[{repr(key) if key.isidentifier() else key}] = {value.strip()}"
