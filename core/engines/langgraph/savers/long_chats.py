"""Spare LangGraph's serializer the messages that it has serialized before.

A saver writes the whole conversation at every step, which is most of what a long chat costs. In
MessagePack a list is its length and then its items, so the bytes of a run of messages can be used
again for any run that is equal to it. The saver gets exactly the bytes that it would have.
"""

from __future__ import annotations

import functools
import uuid
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from graphdbg.core.values.message_boxes import box_of, bytes_of

_RUN = 32
_ROOM = 64 * 2**20
_ARRAY_16, _ARRAY_32 = b"\xdc", b"\xdd"
_members = attrgetter("__dict__", "__pydantic_extra__")


def remembering(plain: Any, applies: Callable[[], bool]) -> Any:
    """Wrap `JsonPlusSerializer.dumps_typed`."""
    runs: dict[bytes, bytes] = {}
    size = 0

    def items_of(serde: Any, run: list[Any]) -> bytes:
        nonlocal size
        content = _content_of(run) if len(run) == _RUN else b""
        if (data := runs.get(content)) is None:
            # One that is padded to a fixed length has a header of a known length.
            data = _packed(plain(serde, run + [None] * _RUN))[3:-_RUN]
            if content and all(map(box_of, run)):
                if size > _ROOM:
                    runs.clear()
                size = (size if runs else 0) + len(content) + len(data)
                runs[content] = data
        return data

    def list_of(serde: Any, messages: list[Any]) -> bytes:
        count = len(messages)
        header = _ARRAY_16 + count.to_bytes(2) if count < 2**16 else _ARRAY_32 + count.to_bytes(4)
        items = [items_of(serde, messages[at : at + _RUN]) for at in range(0, count, _RUN)]
        return b"".join([header, *items])

    def checkpoint_of(serde: Any, checkpoint: Any, chats: list[str]) -> bytes:
        values, marks = checkpoint["channel_values"], {name: uuid.uuid4().hex for name in chats}
        data = _packed(plain(serde, {**checkpoint, "channel_values": values | marks}))
        for name, mark in marks.items():
            data = data.replace(_packed(plain(serde, mark)), list_of(serde, values[name]))
        return data

    @functools.wraps(plain)
    def dumps_typed(serde: Any, obj: Any) -> Any:
        values = obj.get("channel_values") if type(obj) is dict else None
        chats = [name for name, v in values.items() if _is_chat(v)] if type(values) is dict else []
        if (chats or _is_chat(obj)) and type(serde) is JsonPlusSerializer and applies():
            try:
                return "msgpack", checkpoint_of(serde, obj, chats) if chats else list_of(serde, obj)
            except Exception:
                pass  # The serializer has its own error, or its own fallback, for the whole.
        return plain(serde, obj)

    return dumps_typed


def _is_chat(value: Any) -> bool:
    return type(value) is list and len(value) > _RUN and _is_message_class(value[0].__class__)


@functools.cache
def _is_message_class(cls: type) -> bool:
    """One of LangChain's own, whose serialized form follows from its attributes alone."""
    return cls.__module__.startswith("langchain_core.messages.") and hasattr(cls, "model_dump")


def _content_of(run: list[Any]) -> bytes:
    """Equal to that of a run of plain messages only if the two serialize alike."""
    classes = list(map(type, run))
    if not all(map(_is_message_class, set(classes))):
        return b""
    return bytes_of([list(map(id, classes)), list(map(_members, run))])


def _packed(typed: tuple[str, bytes]) -> bytes:
    if typed[0] != "msgpack":
        raise ValueError("The serializer fell back to another format.")
    return typed[1]
