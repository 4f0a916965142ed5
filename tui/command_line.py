"""The line that takes the footer's place while a command or a search is typed."""

from __future__ import annotations

from collections.abc import Callable

from graphdbg.tui.client import Client
from graphdbg.tui.widgets.prompt import Complete, Prompt


class CommandLine(Prompt):
    """It calls `on_submit` before it acts on a line, so that the focus is back in its pane."""

    def __init__(self, client: Client, on_submit: Callable[[], None]) -> None:
        super().__init__(id="line")
        self._client, self._on_submit = client, on_submit
        self._searched = ""

    def ask_for_command(self, start: str) -> None:
        hint = "a command; tab completes, ↑ recalls, help lists them"
        self._ask(":", self._execute, hint, start, self._client.complete)

    def ask_for_search(self, what: str, search: Callable[[str], None]) -> None:
        def submit(text: str) -> None:
            self._searched = text.strip() or self._searched
            if self._searched:
                search(self._searched)

        again = f"; enter alone finds the next “{self._searched}”" if self._searched else ""
        self._ask("/", submit, what + again)

    def _execute(self, line: str) -> None:
        if line.strip():
            self._client.execute(line)

    def _ask(
        self,
        sign: str,
        submit: Callable[[str], None],
        hint: str,
        start: str = "",
        complete: Complete = lambda _: [],
    ) -> None:
        def close_and_submit(line: str) -> None:
            self._on_submit()
            submit(line)

        self.offer(sign, close_and_submit, hint, complete)
        self.start_typing(start)
