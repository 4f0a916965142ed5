"""The dialog that writes a report, the graph, a test or the recording to a file."""

from __future__ import annotations

import re
from pathlib import Path
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.widgets import Input, OptionList

from graphdbg.core.recording.file import SUFFIX
from graphdbg.renderers.text import visible
from graphdbg.tui.client import Submit
from graphdbg.tui.dialogs.base import Dialog
from graphdbg.tui.dialogs.picker import ChoiceList


class ExportChoice(NamedTuple):
    """The file to write, whether to leave out the path taken, and whether to test a whole run."""

    file: str
    plain: bool
    run: bool


class _Kind(NamedTuple):
    note: str
    file: str
    plain: bool = False
    run: bool = False


_KINDS = {
    "Report": _Kind("one HTML file: conversation, calls, costs, findings", "{program}.html"),
    "Short report": _Kind("Markdown, for a pull request", "{program}.md"),
    "SVG": _Kind("the graph with the path taken, counts and times", "{program}.svg"),
    "Plain SVG": _Kind("the graph alone", "{program}.svg", plain=True),
    "PNG": _Kind("as the SVG, for a chat or a slide", "{program}.png"),
    "Mermaid": _Kind("for Markdown", "{program}.mmd"),
    "DOT": _Kind("for Graphviz", "{program}.dot"),
    "Text": _Kind("as on this screen", "{program}.txt"),
    "Run test": _Kind("a pytest file that replays this run offline", "test_{program}.py", run=True),
    "Task test": _Kind("a pytest file that runs the selected task again", "test_{node}.py"),
    "Recording": _Kind("every step and branch, to open anywhere", "{program}" + SUFFIX),
}


class Export(Dialog[None]):
    """A file name, and the kinds of file that can be written."""

    BINDINGS: ClassVar = [*ChoiceList.KEYS]

    def __init__(
        self, program: str, node: str | None, first: str, submit: Submit[ExportChoice]
    ) -> None:
        super().__init__("Export", "↑↓ kind · enter write · esc cancel")
        self._first, self._submit = first, submit
        self._names = {
            "program": visible(Path(program.partition(":")[0]).stem or "graph"),
            "node": re.sub(r"\W+", "_", node or "node"),
        }
        self._file, self._choices = Input(compact=True), ChoiceList()

    def body(self) -> ComposeResult:
        yield self._file
        yield self._choices

    def on_mount(self) -> None:
        self._choices.fill({name: kind.note for name, kind in _KINDS.items()})
        self.action_move(list(_KINDS).index(self._first))

    @property
    def _kind(self) -> _Kind:
        return list(_KINDS.values())[self._choices.highlighted or 0]

    def action_move(self, direction: int) -> None:
        self._choices.move(direction)
        self._suggest()

    def on_option_list_option_selected(self, _: OptionList.OptionSelected) -> None:
        self._suggest()

    def _suggest(self) -> None:
        self._file.value = self._kind.file.format(**self._names)
        self._file.select_all()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        file = event.value.strip()
        if file and not Path(file).suffix:
            file += Path(self._kind.file).suffix
        self._submit(ExportChoice(file, self._kind.plain, self._kind.run), self.settle)
