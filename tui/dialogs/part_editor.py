"""The dialog in which one part of a call's request, or one of a run's settings, is typed anew."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import ClassVar

from textual.binding import Binding
from textual.content import Content

from graphdbg.core.debug.commands import Refusal
from graphdbg.renderers.text import visible
from graphdbg.tui.client import Settle, Submit
from graphdbg.tui.dialogs.editor import TextEditor
from graphdbg.tui.rows.parts import EditablePart
from graphdbg.tui.rows.value_text import read_like


class PartEditor(TextEditor):
    """Starts at the first part; tab goes to the others. It submits a part with its new value."""

    BINDINGS: ClassVar = [
        Binding("tab", "turn(1)", priority=True),
        Binding("shift+tab", "turn(-1)", priority=True),
    ]

    def __init__(
        self, parts: Sequence[EditablePart], about: str, submit: Submit[EditablePart]
    ) -> None:
        others = f" `tab` goes to {len(parts) - 1} more." * (len(parts) > 1)
        super().__init__("", about + others, "", self._read)
        self._parts, self._index, self._submit_part = parts, 0, submit

    def on_mount(self) -> None:
        self.action_turn(0)

    def action_turn(self, direction: int) -> None:
        if self.box.is_changed:
            self.complain(
                "One part is changed at a time. Apply this one, or undo it with `ctrl+z`."
            )
            return
        self._index = (self._index + direction) % len(self._parts)
        title, _, value = self._parts[self._index]
        self.frame.border_title = Content(visible(f"What if {title} had been…"))
        self.box.start_from(
            value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        )
        self.place_cursor()

    def _read(self, text: str, settle: Settle) -> None:
        part = self._parts[self._index]
        try:
            self._submit_part(part._replace(value=read_like(part.value, text)), settle)
        except ValueError as error:
            settle(Refusal(str(error)))
