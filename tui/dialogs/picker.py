"""The dialog for choosing one of several names, by arrows, by typing or by mouse."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from rich.cells import cell_len
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Input, OptionList

from graphdbg.renderers.values import line
from graphdbg.tui.dialogs.base import Dialog


class ChoiceList(OptionList, can_focus=False):
    """Names with a note beside each. The keys stay with the input that goes with it."""

    DEFAULT_CSS = """
    ChoiceList {
        height: auto;
        max-height: 12;
        margin-top: 1;
        text-wrap: nowrap;
        text-overflow: ellipsis;
        & > .option-list--option-highlighted { background: $primary 20%; color: $foreground; }
    }
    """
    KEYS: ClassVar = [Binding("up", "move(-1)"), Binding("down", "move(1)")]

    def __init__(self) -> None:
        super().__init__(compact=True)

    def fill(self, options: Mapping[str, str]) -> None:
        width = max(map(cell_len, options), default=0) + 2 * any(options.values())
        self.set_options(
            line(name, " " * (width - cell_len(name)), (note, "muted"))
            for name, note in options.items()
        )
        self.highlighted = 0 if options else None

    def move(self, direction: int) -> None:
        if self.option_count:
            self.highlighted = ((self.highlighted or 0) + direction) % self.option_count


class Picker(Dialog[str]):
    """A list that typing filters. It returns the chosen name."""

    BINDINGS: ClassVar = [*ChoiceList.KEYS]

    def __init__(self, title: str, options: Mapping[str, str]) -> None:
        super().__init__(title, "↑↓ choose · enter accept · esc cancel")
        self._options, self._names = options, list(options)
        self._choices = ChoiceList()

    def body(self) -> ComposeResult:
        yield Input(placeholder="type to filter", compact=True)
        yield self._choices

    def on_mount(self) -> None:
        self._choices.fill(self._options)

    def on_input_changed(self, event: Input.Changed) -> None:
        typed = event.value.casefold()
        words = typed.split()
        found = [name for name in self._options if all(w in name.casefold() for w in words)]
        self._names = sorted(found, key=lambda name: name.casefold() != typed)
        self._choices.fill({name: self._options[name] for name in self._names})

    def action_move(self, direction: int) -> None:
        self._choices.move(direction)

    def on_input_submitted(self) -> None:
        self._choices.action_select()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if self.is_active:
            self.dismiss(self._names[event.option_index])
