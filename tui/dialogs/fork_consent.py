"""The dialog in which the user agrees to run a recording's program, and gives what it lacks."""

from __future__ import annotations

import json
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Static

from graphdbg.core.debug.recorded_program import RecordedProgram
from graphdbg.core.debug.session import Session
from graphdbg.renderers.values import line
from graphdbg.tui.client import Client
from graphdbg.tui.dialogs.base import Dialog, sentences
from graphdbg.tui.rows.value_text import literal_or_text
from graphdbg.tui.widgets.inputs import LineInput

_WARNING = "A change needs the program that made this run. Its code will run here, as you."
_NOT_KEPT = "The run was given these, which a recording does not keep:"


class ForkConsent(Dialog[None]):
    """What would be run, and a line for each setting of the run that was not recorded."""

    BINDINGS: ClassVar = [
        Binding("enter", "agree", show=False),
        Binding("up", "app.focus_previous", show=False),
        Binding("down", "app.focus_next", show=False),
    ]
    DEFAULT_CSS = """
    ForkConsent .gap { margin-top: 1; }
    ForkConsent #frame { overflow-y: auto; }
    """

    def __init__(self, client: Client, program: RecordedProgram) -> None:
        super().__init__("Fork this run?", "enter agree · esc only look")
        self._client, self._program = client, program
        launch = client.session.launch
        self._given = (launch.config or {}).get("configurable", {})
        missing = [key for key in program.config_keys if key not in self._given]
        self._config = {key: LineInput("text, or a Python or JSON literal") for key in missing}
        members = dict.fromkeys(program.context_keys or ["user"], "…")
        self._context_example = f"JSON, such as {json.dumps(members, ensure_ascii=False)}"
        needs_context = program.had_context and launch.context is None
        self._context_input = LineInput(self._context_example) if needs_context else None

    @property
    def _inputs(self) -> dict[str, LineInput]:
        inputs = {f"config {key}": each for key, each in self._config.items()}
        return inputs | ({"context": self._context_input} if self._context_input else {})

    def body(self) -> ComposeResult:
        program, python = self._program, self._client.session.launch.python
        yield Static(sentences(_WARNING))
        facts = {
            "Program": program.target,
            "Starts": program.app and f"{program.app}, with no port",
            "Python": python or program.python,
            "Folder": program.folder,
        }
        for number, (label, text) in enumerate(facts.items()):
            if text:
                row = line((f"{label:9}", "muted"), (text, "name"))
                row.no_wrap = False
                yield Static(row, classes="" if number else "gap")
        if self._inputs:
            yield Static(sentences(_NOT_KEPT), classes="gap")
        for label, each in self._inputs.items():
            yield Static(line((label, "strong")))
            yield each

    def on_input_submitted(self) -> None:
        self.action_agree()

    def action_agree(self) -> None:
        if empty := next((each for each in self._inputs.values() if not each.text), None):
            is_skipped = empty.has_focus
            self.complain("Give each a value. For none, type `None`." if is_skipped else "")
            self.set_focus(empty)
            return
        typed = {key: literal_or_text(each.text) for key, each in self._config.items()}
        context: Any = self._context_input and literal_or_text(self._context_input.text)
        if not isinstance(context, dict | None):
            self.complain(f"A context is {self._context_example}.")
            return

        def allow(session: Session) -> RecordedProgram:
            allowed = session.allow()
            config = {**(session.launch.config or {}), "configurable": self._given | typed}
            session.supply(config=config if typed else None, context=context)
            return allowed

        self._client.do("allow", allow, settle=self.settle)
