"""Start a web application as its server would, but with no port and no request."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, MutableMapping
from types import FunctionType
from typing import Any


def is_web_app(value: object) -> bool:
    return _calling_convention(value) != ""


def is_asgi(value: object) -> bool:
    return _calling_convention(value) == "asgi"


def _calling_convention(value: object) -> str:
    """Nothing is asked of the value itself, which may be a proxy."""
    call = value if type(value) is FunctionType else type(value).__call__
    code = getattr(call, "__code__", None)
    last = code.co_varnames[: code.co_argcount][-2:] if code else ()
    return {("receive", "send"): "asgi", ("environ", "start_response"): "wsgi"}.get(last, "")  # type: ignore[arg-type]


@contextlib.asynccontextmanager
async def lifespan(app: Any, state: dict[str, Any]) -> AsyncIterator[None]:
    """Run an ASGI application's start-up, and on leaving its shut-down. It may fill `state`."""
    import asyncio

    inbox, has_started, replies = asyncio.Queue[dict[str, str]](), asyncio.Event(), []

    async def send(message: MutableMapping[str, Any]) -> None:
        replies.append(message)
        if message["type"] == "lifespan.startup.complete":
            has_started.set()

    inbox.put_nowait({"type": "lifespan.startup"})
    scope = {"type": "lifespan", "asgi": {"version": "3.0", "spec_version": "2.0"}, "state": state}
    task = asyncio.ensure_future(app(scope, inbox.get, send))
    task.add_done_callback(lambda _: has_started.set())
    await has_started.wait()
    error = task.exception() if task.done() else None
    if task.done() and replies:  # One that has no lifespan raises, and sends nothing.
        raise error or RuntimeError(replies[-1].get("message", "Its start-up failed."))
    yield
    inbox.put_nowait({"type": "lifespan.shutdown"})
    await asyncio.wait([task])
