"""The application: themes, signals, and one screen."""

from __future__ import annotations

import asyncio
import gc
import os
import signal
import threading
import time
from collections.abc import Sequence
from typing import Any

import textual.screen
from textual import events
from textual.app import App
from textual.screen import Screen
from textual.theme import Theme

from graphdbg.core import system
from graphdbg.core.debug.session import Session
from graphdbg.tui import themes
from graphdbg.tui.client import Client
from graphdbg.tui.screen import MainScreen
from graphdbg.tui.settings import SavedSettings
from graphdbg.tui.typeahead import TypeAhead

_TERMINAL_CHECK_SECONDS = 0.5
_LEAVING_SECONDS = 4
_FRAME_SECONDS = 1 / 250
"""Textual takes a frame for each of layout, content and scroll bars, so a key waits for several."""
_OBJECTS_BETWEEN_COLLECTIONS = 30_000
"""At Python's default, painted rows cause a full collection every few keys, which is felt."""


class ThemedApp(App[None], inherit_bindings=False):
    """The themes, and the order of keys, that all of graphdbg's screens share."""

    TITLE = "graphdbg"
    ENABLE_COMMAND_PALETTE = False
    ESCAPE_TO_MINIMIZE = False
    CSS = """
    * {
        scrollbar-size: 1 1;
        scrollbar-background: $background;
        scrollbar-background-hover: $background;
        scrollbar-background-active: $background;
        scrollbar-corner-color: $background;
        scrollbar-color: $foreground 25%;
        scrollbar-color-hover: $primary;
    }
    Input { scrollbar-size: 0 0; }
    Input > .input--placeholder, Input > .input--suggestion, TextArea > .text-area--placeholder {
        color: $text-quiet;
    }
    SelectCurrent Static#label { color: $text-quiet; }
    """

    def __init__(self) -> None:
        super().__init__()
        self._settings = SavedSettings("settings")
        for theme in list(self.available_themes.values()):
            # A terminal's own colours are unknown, so no shades can be mixed from them.
            if theme.ansi:
                self.unregister_theme(theme.name)
        self.register_theme(themes.DARK)
        self.register_theme(themes.LIGHT)
        kept = self._settings.get("theme", "")
        self.theme = kept if kept in self.available_themes else themes.DARK.name
        self.console.push_theme(themes.roles(self.get_css_variables()))
        self.client: Client | None = None
        self.type_ahead = TypeAhead(self)

    def get_css_variables(self) -> dict[str, str]:
        variables = super().get_css_variables()
        return variables | {"text-quiet": themes.quiet_text(variables).hex}

    def on_mount(self) -> None:
        self.theme_changed_signal.subscribe(self, self._restyle, immediate=True)
        self.run_worker(self.type_ahead.deliver())

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key) and event.key == "ctrl+q":
            self.exit()  # Ahead of the keys that wait, and from any dialog.
        if self.type_ahead.holds(event):
            return
        if (
            self.client
            and isinstance(event, events.Key | events.MouseDown)
            and not event.is_forwarded
        ):
            is_key = isinstance(event, events.Key)
            self.client.input_time = self.type_ahead.typed_at if is_key else event.time
        await super().on_event(event)

    def _restyle(self, theme: Theme) -> None:
        self.console.pop_theme()
        self.console.push_theme(themes.roles(self.get_css_variables()))
        if theme.name != self._settings.get("theme", themes.DARK.name):
            self._settings.set("theme", theme.name)


class DebuggerApp(ThemedApp):
    """The debugger on one session."""

    client: Client

    def __init__(self, session: Session, commands: Sequence[str] = ()) -> None:
        super().__init__()
        self.client = Client(session)
        self.main = MainScreen(self.client, commands)

    def get_default_screen(self) -> Screen[Any]:
        return self.main

    def action_show_runs(self) -> None:
        from graphdbg.tui.session_runs import show_session_runs

        show_session_runs(self, self.client)


def show(session: Session, commands: list[str]) -> int:
    return run_app(DebuggerApp(session, commands))


def run_app(app: ThemedApp) -> int:
    """Run the screen until the user leaves, and return the exit status."""
    textual.screen.UPDATE_PERIOD = _FRAME_SECONDS  # type: ignore[misc]
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    handlers = {number: signal.getsignal(number) for number in system.ENDING_SIGNALS}

    async def run() -> None:
        if not system.WINDOWS:
            for number in handlers:
                asyncio.get_running_loop().add_signal_handler(number, app.exit, None, 128 + number)
            watcher = threading.Thread(target=_end_with_terminal, name="graphdbg-terminal")
            watcher.daemon = True
            watcher.start()
        await app.run_async()

    try:
        asyncio.run(run())
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return app.return_code or 0


def _end_with_terminal() -> None:
    """SIGHUP may never come, and on a dead terminal Textual's threads can block or spin for ever.

    Ending abruptly is safe: the recording is always whole, and the program ends with this process.
    """
    while os.isatty(0):
        time.sleep(_TERMINAL_CHECK_SECONDS)
    os.kill(os.getpid(), signal.SIGHUP)
    time.sleep(_LEAVING_SECONDS)
    os._exit(128 + signal.SIGHUP)
