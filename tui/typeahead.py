"""Deliver keys one at a time, each after the last has had its effect.

Textual sends a key to whatever has the focus when it arrives. In a burst, as over SSH, the text
meant for a prompt would arrive before the key that opens it had been handled, and run as actions.
"""

from __future__ import annotations

import asyncio
import contextlib
from typing import Any

from textual import events
from textual.app import App

_LONGEST_WAIT = 2.0
"""A widget that is being removed may never answer."""


class TypeAhead:
    def __init__(self, app: App[Any]) -> None:
        self._app = app
        self._waiting: asyncio.Queue[events.Event] = asyncio.Queue()
        self._released: events.Event | None = None

    @property
    def is_idle(self) -> bool:
        return self._released is None and self._waiting.empty()

    def holds(self, event: events.Event) -> bool:
        """Take the event to post it again in its turn, unless this is its turn or it is no key."""
        typed = isinstance(event, events.Key | events.Paste) and not event.is_forwarded
        if not typed or event is self._released:
            return False
        self._waiting.put_nowait(event)
        return True

    async def deliver(self) -> None:
        while True:
            self._released = await self._waiting.get()
            self._app.post_message(self._released)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._follow_key(), _LONGEST_WAIT)
            self._released = None

    async def _follow_key(self) -> None:
        """Down to the focus, up to the bindings, and up again with the messages that they post."""
        app = self._app
        await _caught_up(app)
        path = (app.focused or app.screen).ancestors_with_self
        for node in [*path, *path]:
            await _caught_up(node)
        await _caught_up(app.screen)


async def _caught_up(node: Any) -> None:
    done = asyncio.Event()
    if node.call_later(done.set):
        await done.wait()
