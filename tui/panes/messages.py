"""The Messages pane."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from textual import events, on
from textual.binding import Binding

from graphdbg.core.analysis.conversation import message_origin
from graphdbg.core.analysis.messages import read_message
from graphdbg.core.debug.commands import Refusal
from graphdbg.core.debug.edit_result import EditResult
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import Refused
from graphdbg.tui.actions import Context, is_chatting
from graphdbg.tui.client import Client, Settle
from graphdbg.tui.panes.base import Pane
from graphdbg.tui.rows.conversation import Conversation, MessageRef
from graphdbg.tui.screen_state import ScreenState
from graphdbg.tui.widgets.chat_view import ChatView

if TYPE_CHECKING:
    from graphdbg.tui.widgets.text_box import TextBox

_INVITATION = "i types the next turn"


class MessagesPane(Pane):
    """The conversation, the actions on its messages, and a box for the next turn."""

    BINDINGS: ClassVar = [Binding("escape", "leave", show=False)]
    DEFAULT_CSS = """
    MessagesPane TextBox, MessagesPane TextBox:focus {
        min-height: 1;
        max-height: 8;
        padding: 0 1;
        background: $panel;
    }
    """

    def __init__(self, client: Client) -> None:
        self._view = ChatView("The conversation appears here.")
        super().__init__(client, "messages", self._view)
        self._composer: TextBox | None = None
        self._opened: dict[int, bool] = {}

    @property
    def is_empty(self) -> bool:
        return self.state.chat is None

    @property
    def subject(self) -> MessageRef | None:
        return self._view.subject

    def show(self, state: ScreenState) -> None:
        if is_chatting(Context(state)):
            self._offer_composer()
        elif self._composer and state.mode != "running":
            if self._composer.has_focus:
                self.screen.set_focus(self._view)
            self._composer.display = False
        super().show(state)

    def draw(self) -> None:
        conversation = Conversation(self.state, self._opened)
        self._view.set_conversation(conversation)
        self.set_note(f"{conversation.count:,} messages" if conversation.count > 1 else "")

    def _offer_composer(self) -> TextBox:
        from graphdbg.tui.widgets.text_box import TextBox

        if self._composer is None:
            self._composer = TextBox(placeholder=_INVITATION)
            self.mount(self._composer)
        self._composer.display = True
        return self._composer

    @on(events.DescendantFocus)
    @on(events.DescendantBlur)
    def _label_composer(self) -> None:
        if box := self._composer:
            box.placeholder = "the next turn" if box.has_focus else _INVITATION

    def action_say(self) -> None:
        self.screen.set_focus(self._offer_composer())

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "leave" or bool(self._composer and self._composer.has_focus)

    def action_leave(self) -> None:
        self.screen.set_focus(self._view)

    def on_text_box_submitted(self) -> None:
        composer = self._offer_composer()

        def keep_if_refused(refusal: Refusal | None) -> None:
            if refusal:
                composer.insert(text)
                self.client.report(refusal)

        if text := composer.text.strip():
            composer.clear()
            self._view.action_edge(1)
            self.say("")
            self.client.do("say", lambda session: session.say(text), text, keep_if_refused)

    def action_select(self) -> None:
        self._view.action_select(-1)

    def action_open(self, is_open: bool) -> None:
        if self.subject and self.subject.sub_agent is not None:
            self._opened[self.subject.sub_agent] = is_open
            self._view.hold_still()
            self.draw()

    def action_jump(self) -> None:
        subject = self._selected

        def jump(session: Session) -> None:
            at = session.position
            session.move(message_origin(session.recording, at, subject.chat, subject.position).jump)

        self.client.ask(jump)

    def action_edit(self) -> None:
        from graphdbg.tui.dialogs.editor import TextEditor

        subject = self._selected
        if subject.awaits_result:
            raise Refused("This call has no result to edit yet.")
        message = read_message(subject.message)

        def submit(text: str, settle: Settle) -> None:
            def edit(session: Session) -> EditResult:
                return session.edit_message(subject.chat, subject.position, text)

            self._view.action_edge(1)
            self.client.do_and_go_on("set", edit, f"{subject.title}.content = {text!r}", settle)

        what = f"{subject.use.name} had returned" if subject.use else f"the {message.role} had said"
        about = "The run goes on from this message, on a new branch."
        self.app.push_screen(TextEditor(f"What if {what}…", about, message.text, submit))

    @property
    def _selected(self) -> MessageRef:
        assert self.subject
        return self.subject
