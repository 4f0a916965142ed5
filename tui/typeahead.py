"""The queue that delivers keys one at a time, each after the last has had its effect.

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
_REPEAT_SECONDS = 0.1
"""The same key again within this time is taken to be held down."""


class TypeAhead:
    """Holds keys back, and posts them to the app in turn."""

    def __init__(self, app: App[Any]) -> None:
        self._app = app
        self._waiting: asyncio.Queue[tuple[events.Event, float]] = asyncio.Queue()
        self._released: events.Event | None = None
        self._last: tuple[events.Event, float] | None = None
        self.typed_at = 0.0
        """When the key that is being handled was pressed, by `time.monotonic`."""

    @property
    def is_idle(self) -> bool:
        return self._released is None and self._waiting.empty()

    def holds(self, event: events.Event) -> bool:
        """Take the event to post it again in its turn, unless this is its turn or it is no key."""
        typed = isinstance(event, events.Key | events.Paste) and not event.is_forwarded
        if not typed or event is self._released:
            return False
        held = self._last and _repeats(event, self._last[0])
        self._last = event, self._last[1] if self._last and held else event.time
        self._waiting.put_nowait(self._last)
        return True

    async def deliver(self) -> None:
        while True:
            self._released, self.typed_at = await self._waiting.get()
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


def _repeats(event: events.Event, earlier: events.Event) -> bool:
    keys = [getattr(each, "key", None) for each in (event, earlier)]
    return keys[0] == keys[1] and event.time - earlier.time < _REPEAT_SECONDS


async def _caught_up(node: Any) -> None:
    done = asyncio.Event()
    if node.call_later(done.set):
        await done.wait()
