"""The bridge to LangChain objects inside a node: they see its config, and their tokens stream.

Nothing here imports LangChain for a program that has not, unless it streams `messages`.
"""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from graphdbg.core.runtime.messages import has_langchain, library, new_id
from graphdbg.core.runtime.types import Command

if TYPE_CHECKING:
    from graphdbg.core.runtime.execution.task import Task

_CONFIG_MODULE = "langchain_core.runnables.config"


class _ConfigOf(Mapping[str, Any]):
    """Builds the task's config only if a Runnable looks."""

    def __init__(self, task: Task) -> None:
        self._task = task

    def __getitem__(self, key: str) -> Any:
        return self._task.config[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._task.config)

    def __len__(self) -> int:
        return len(self._task.config)


def load() -> None:
    if has_langchain():
        importlib.import_module(_CONFIG_MODULE)


def share_config(task: Task) -> None:
    """Make the task's config the one that a Runnable uses when it is given none."""
    if variable := getattr(sys.modules.get(_CONFIG_MODULE), "var_child_runnable_config", None):
        variable.set(_ConfigOf(task))


def handlers(task: Task) -> list[Any] | None:
    streams = "messages" in task.run.modes
    if (streams or task.run.events) and _CONFIG_MODULE in sys.modules:
        return [_relay_class(streams)(task)]
    return None


def stream_message(task: Task, message: Any, metadata: Mapping[str, Any], *, once: bool) -> None:
    """`once` leaves out a message that the reader has had, whole or in chunks."""
    message.id = message.id or new_id()
    for queue in task.run.queues:
        if "messages" in queue.modes and not (once and message.id in queue.seen_messages):
            queue.seen_messages.add(message.id)
            queue.put(task.run, "messages", (message, metadata))


def stream_returned_messages(task: Task) -> None:
    """Stream the messages that a node returned, other than those that it was given."""
    if returned := list(_messages_in(task.returned)):
        given = {message.id for message in _messages_in(task.input)} - {None}
        metadata = task.metadata
        for message in returned:
            if message.id not in given:
                stream_message(task, message, metadata, once=True)


def _messages_in(value: Any, depth: int = 2) -> Iterator[Any]:
    if isinstance(value, library().BaseMessage):
        yield value
    elif isinstance(value, Command):
        yield from _messages_in(value.update)
    elif depth:
        members = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        for part in value if isinstance(value, list | tuple) else members.values():
            yield from _messages_in(part, depth - 1)


@functools.cache
def _relay_class(streams: bool) -> Any:
    from graphdbg.core.runtime.tokens import StreamingRelay, TokenRelay

    return StreamingRelay if streams else TokenRelay
