"""The bridge to LangChain objects inside a node: they see its config, and their tokens stream.

Nothing here imports LangChain for a program that has not, unless it streams `messages`.
"""

from __future__ import annotations

import dataclasses
import functools
import importlib
import sys
from collections.abc import ItemsView, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from graphdbg.core.runtime.messages import has_langchain, library, new_id
from graphdbg.core.runtime.types import Command
from graphdbg.core.schemas import schema_kind

if TYPE_CHECKING:
    from graphdbg.core.runtime.execution.task import Task

_CONFIG_MODULE = "langchain_core.runnables.config"


class _ConfigOf(Mapping[str, Any]):
    """Builds the task's config only if a Runnable looks."""

    def __init__(self, task: Task) -> None:
        self.task = task

    def __getitem__(self, key: str) -> Any:
        return self.task.config[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.task.config)

    def __len__(self) -> int:
        return len(self.task.config)

    def items(self) -> ItemsView[str, Any]:
        return self.task.config.items()


def load() -> None:
    if has_langchain():
        importlib.import_module(_CONFIG_MODULE)


def share_config(task: Task) -> None:
    """Make the task's config the one that a Runnable uses when it is given none."""
    if variable := getattr(sys.modules.get(_CONFIG_MODULE), "var_child_runnable_config", None):
        variable.set(_ConfigOf(task))


def surrounding_config(parent: Task | None = None) -> Mapping[str, Any] | None:
    """That of the Runnable or task whose code is running, unless it is `parent`'s own."""
    variable = getattr(sys.modules.get(_CONFIG_MODULE), "var_child_runnable_config", None)
    config = variable.get() if variable else None
    return None if type(config) is _ConfigOf and config.task is parent else config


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


def note_given_messages(task: Task) -> None:
    """Keep the messages in a node's input out of the stream, whichever node returns them later."""
    if task.node is not task.run.program.start:
        given = {message.id for message in _messages_in_fields(task.input)}
        for queue in task.run.queues:
            queue.seen_messages.update(filter(None, given))


def stream_returned_messages(task: Task) -> None:
    if returned := list(_messages_in_result(task.returned)):
        metadata = {"ls_integration": "langgraph", **task.metadata}
        for message in returned:
            stream_message(task, message, metadata, once=True)


def _messages_in_result(result: Any) -> Iterator[Any]:
    if isinstance(result, Command):
        yield from _messages_in_result(result.update)
    elif isinstance(result, list | tuple) and any(isinstance(part, Command) for part in result):
        for part in result:
            yield from _messages_in_result(part)
    else:
        yield from _messages_in_value(result) or _messages_in_fields(result)


def _messages_in_fields(state: Any) -> Iterator[Any]:
    if isinstance(state, dict):
        values: Iterable[Any] = state.values()
    elif schema_kind(type(state)) == "pydantic":
        values = vars(state).values()
    else:
        fields = dataclasses.fields(state) if dataclasses.is_dataclass(type(state)) else ()
        values = (getattr(state, field.name, None) for field in fields)
    return (message for value in values for message in _messages_in_value(value))


def _messages_in_value(value: Any) -> list[Any]:
    is_many = isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray)
    message_class = library().BaseMessage
    return [item for item in (value if is_many else [value]) if isinstance(item, message_class)]


@functools.cache
def _relay_class(streams: bool) -> Any:
    from graphdbg.core.runtime.tokens import StreamingRelay, TokenRelay

    return StreamingRelay if streams else TokenRelay
