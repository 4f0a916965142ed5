"""The card on which an agent's tool calls are approved, edited, rejected or answered."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from graphdbg.core.analysis.approvals import Approval, Decision, ToolDecision, ToolRequest
from graphdbg.core.debug.commands import Refusal
from graphdbg.renderers.text import visible
from graphdbg.renderers.values import line, literal
from graphdbg.tui.client import Submit
from graphdbg.tui.dialogs.base import Dialog
from graphdbg.tui.rows.value_text import read_like
from graphdbg.tui.widgets.text_box import TextBox

_KEYS: dict[Decision, str] = {"approve": "a", "edit": "e", "reject": "r", "respond": "t"}
_LABELS: dict[Decision, str] = {"respond": "reply for the tool"}
_PROMPTS: dict[Decision, str] = {
    "reject": "why, for the model; or just enter",
    "respond": "what the model is told in place of the result",
}


class _CardField(TextBox):
    """As tall as its text. Past its first or last row, the arrows go to the next field."""

    DEFAULT_CSS = "_CardField { width: 1fr; min-height: 1; max-height: 40vh; }"

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "cursor_up":
            return not self.navigator.is_first_wrapped_line(self.cursor_location)
        if action == "cursor_down":
            return not self.navigator.is_last_wrapped_line(self.cursor_location)
        return True

    def on_focus(self, event: events.Focus) -> None:
        # Typing replaces a short value. A long one is more likely to be touched up.
        if self.document.line_count == 1 and not event.from_app_focus:
            self.select_all()

    def on_blur(self) -> None:
        self.move_cursor(self.cursor_location)


class ApprovalCard(Dialog[None]):
    """One tool call at a time, with a key for each decision that it allows."""

    AUTO_FOCUS = "VerticalScroll"
    BINDINGS: ClassVar = [
        *(Binding(key, f"decide({decision!r})") for decision, key in _KEYS.items()),
        Binding("down", "app.focus_next"),
        Binding("up", "app.focus_previous"),
    ]
    DEFAULT_CSS = """
    ApprovalCard {
        VerticalScroll { height: auto; max-height: 60vh; }
        Horizontal { height: auto; }
        .name { width: auto; }
        .value { width: 1fr; }
        #choices, #message { margin-top: 1; }
    }
    """

    def __init__(
        self, asker: str, approval: Approval, submit: Submit[Any], could_see: Callable[[], bool]
    ) -> None:
        """`could_see` says whether the key that is being handled was pressed with this in sight."""
        super().__init__(asker, "")
        self._approval, self._submit, self._could_see = approval, submit, could_see
        self._decisions: list[ToolDecision] = []
        self._typing: Decision | None = None
        self._inputs: dict[str, _CardField] = {}
        self._card, self._choices = VerticalScroll(), Static(id="choices")

    @property
    def _request(self) -> ToolRequest:
        return self._approval.requests[min(len(self._decisions), len(self._approval.requests) - 1)]

    def body(self) -> ComposeResult:
        yield from (self._card, self._choices)

    async def on_mount(self) -> None:
        await self._show(None)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action != "decide":
            return True
        return self._typing is None and parameters[0] in self._request.allowed and self._could_see()

    async def action_decide(self, decision: Decision) -> None:
        takes_text = decision == "respond" or (
            decision == "reject" and self._approval.style != "inbox"
        )
        if takes_text or (decision == "edit" and self._request.args):
            await self._show(decision)
        else:
            await self._take(ToolDecision(decision, args={}))

    async def action_close(self) -> None:  # type: ignore[override]
        if self._typing:
            await self._show(None)
        else:
            super().action_close()

    async def on_text_box_submitted(self) -> None:
        if self._typing == "edit":
            args = dict(self._request.args)
            for name, box in self._inputs.items():
                try:
                    args[name] = read_like(args[name], box.typed)
                except ValueError as error:
                    self.complain(f"`{name}`: {error}")
                    box.focus()
                    return
            await self._take(ToolDecision("edit", args=args))
        elif self._typing and ((text := self._inputs[""].text.strip()) or self._typing == "reject"):
            await self._take(ToolDecision(self._typing, text))

    async def _take(self, decision: ToolDecision) -> None:
        if len(self._decisions) == len(self._approval.requests):
            return
        self._decisions.append(decision)
        if len(self._decisions) < len(self._approval.requests):
            await self._show(None)
        else:
            self._submit(self._approval.answer(self._decisions), self._settled)

    def _settled(self, refusal: Refusal | None) -> None:
        if refusal:
            self._decisions.pop()
            self.complain(refusal.message)
        else:
            super().action_close()

    async def _show(self, typing: Decision | None) -> None:
        self._typing, self._inputs = typing, {}
        self.complain("")
        hint = f"enter send · {'↑↓ field · ' * (typing == 'edit')}ctrl+j new line · esc back"
        self.frame.border_subtitle = Content(hint if typing else "esc look around first")
        keys = [
            line((f" {_KEYS[each]} ", "name.badge"), f" {_LABELS.get(each, each)}")
            for each in self._request.allowed
        ]
        self._choices.update(line("   ").join(keys))
        self._choices.display = not typing
        await self._card.remove_children()
        await self._card.mount_all(list(self._parts()))
        self._card.can_focus = not self._inputs
        self.set_focus(next(iter(self._inputs.values()), self._card))

    def _parts(self) -> Iterator[Widget]:
        request, count = self._request, len(self._approval.requests)
        place = f"  call {len(self._decisions) + 1} of {count}" if count > 1 else ""
        yield Static(line(("⚙ ", "type"), (request.name, "type.strong"), (place, "muted")))
        yield Static(_lines(request.description + "\n", "muted"))
        width = min(max(map(len, request.args), default=0), 20) + 2
        for name, value in request.args.items():
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            shown: Widget
            if self._typing == "edit":
                shown = self._inputs[name] = _CardField(text)
            else:
                words = _lines(text, "string") if isinstance(value, str) else literal(text)
                shown = Static(words, classes="value")
            yield Horizontal(Static(line((f"{name:{width}}", "name")), classes="name"), shown)
        if self._typing in _PROMPTS:
            box = self._inputs[""] = _CardField("", _PROMPTS[self._typing])
            yield Horizontal(box, id="message")


def _lines(words: str, role: str) -> Text:
    return Text.assemble((visible(words, multiline=True), role))
