"""`add_messages`, the reducer that keeps a chat's history in a field of the state.

Messages are LangChain's where langchain-core is installed, so that they go straight to a chat
model, and those of `plain_messages` elsewhere. Either library is imported at the first message.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
from operator import attrgetter
from typing import Any

from graphdbg.core.runtime.errors import UnsupportedError
from graphdbg.core.runtime.types import Overwrite
from graphdbg.core.tap import Writes

REMOVE_ALL_MESSAGES = "__remove_all__"
CLASSES = (
    "AnyMessage",
    "AIMessage",
    "BaseMessage",
    "HumanMessage",
    "RemoveMessage",
    "SystemMessage",
    "ToolMessage",
)

_id_of = attrgetter("id")


@functools.cache
def has_langchain() -> bool:
    return importlib.util.find_spec("langchain_core") is not None


@functools.cache
def library() -> Any:
    """The module that has the message classes and `convert_to_messages`."""
    return importlib.import_module(
        "langchain_core.messages" if has_langchain() else "graphdbg.core.runtime.plain_messages"
    )


def add_messages(left: Any = None, right: Any = None, *, format: str | None = None) -> Any:
    """Append new messages, replace those whose id is known, and honour `RemoveMessage`.

    A message may be given as a string, a (role, content) pair or a dict.
    """
    if format is not None:
        raise UnsupportedError("the option `format` of `add_messages`")
    if left is None and right is None:
        return add_messages
    if left is None or right is None:
        raise ValueError("`add_messages` got None in place of messages. For no change, write [].")
    merged, arrivals = _identified(left), _identified(right)
    ids = {_stamp(message).id for message in arrivals if message.type != "remove"}
    if len(ids) == len(arrivals) and {None, *ids}.isdisjoint(map(_id_of, merged)):
        merged += arrivals
        return merged
    places = {_stamp(message).id: at for at, message in enumerate(merged)}
    for at in reversed(range(len(arrivals))):
        if arrivals[at].id == REMOVE_ALL_MESSAGES and arrivals[at].type == "remove":
            return arrivals[at + 1 :]
    removed = set()
    for message in arrivals:
        if message.type == "remove":
            if message.id not in places:
                raise ValueError(f"No message has the id {message.id!r}, so it cannot be removed.")
            removed.add(message.id)
        elif message.id in places:
            removed.discard(message.id)
            merged[places[message.id]] = message
        else:
            places[message.id] = len(merged)
            merged.append(message)
    return [message for message in merged if message.id not in removed] if removed else merged


def is_add_messages(reducer: object) -> bool:
    return getattr(reducer, "func", reducer) is add_messages


def with_ids(update: Any) -> Any:
    """Give a write's messages their ids, so that they keep them however often it is merged."""
    if type(update) is Overwrite:
        return Overwrite(with_ids(update.value))
    if isinstance(update, list):
        return list(map(_with_id, update))
    return _with_id(update)


def batched(writes: Writes, field: str) -> Writes:
    """Join a step's writes to a chat, if they only add to it, so that it is searched once."""
    updates = [update for written, update in writes if written == field]
    arrivals = [m for update in updates for m in (update if type(update) is list else [update])]
    if updates and all(_is_whole_message(m.__class__) and m.type != "remove" for m in arrivals):
        return [*(write for write in writes if write[0] != field), (field, arrivals)]
    return writes


def _with_id(item: Any) -> Any:
    if _is_whole_message(item.__class__):
        return _stamp(item)
    if isinstance(item, dict):
        is_message = "content" in item and ("role" in item or "type" in item)
        return {**item, "id": new_id()} if is_message and item.get("id") is None else item
    if not isinstance(item, library().BaseMessage):
        try:
            [item] = library().convert_to_messages([item])
        except Exception:
            # The reducer says what is wrong with it.
            return item
    return _stamp(item)


def new_id() -> str:
    """A random UUID, without the cost of the `uuid` module."""
    d = os.urandom(16).hex()
    return f"{d[:8]}-{d[8:12]}-4{d[13:16]}-a{d[17:20]}-{d[20:]}"


def _stamp(message: Any) -> Any:
    if message.id is None:
        message.id = new_id()
    return message


def _identified(value: Any) -> list[Any]:
    """A new list of whole messages."""
    items = value if isinstance(value, list) else [value]
    if all(map(_is_whole_message, set(map(type, items)))):
        return items.copy()
    return [library().message_chunk_to_message(m) for m in library().convert_to_messages(items)]


@functools.lru_cache(maxsize=256)
def _is_whole_message(cls: type) -> bool:
    return issubclass(cls, library().BaseMessage) and not issubclass(
        cls, library().BaseMessageChunk
    )
