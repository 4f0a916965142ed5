"""When two calls ask the same thing, and how they differ when they do not.

A request is compared as plain data, less all that varies between two runs of one conversation:
the ids and metadata of messages, and the marks that streaming leaves on them. Tool call ids count
only by which of them are equal. Times are set aside, for `own_times` to judge.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from graphdbg.core.analysis.own_times import split_times
from graphdbg.core.tap import UNSET
from graphdbg.core.values.capture import capture
from graphdbg.core.values.chat import is_message
from graphdbg.core.values.diff import Change, changes
from graphdbg.core.values.scrubbing import reveal
from graphdbg.core.values.text import brief
from graphdbg.core.values.tree import PLAIN, RECORDS, SEQUENCES, SETS, Box, Value, kind_of, text_of

_CONVERSATIONS = ("messages", "input")
_DELIVERY = ("stream", "stream_options")
_UNSENT = frozenset(
    {"response_metadata", "usage_metadata", "artifact", "tool_call_chunks", "chunk_position"}
    | {"index", "partial_json", "parsed", "parsed_arguments"}
)
_CALL_IDS = frozenset({"tool_call_id", "tool_use_id", "call_id"})
_CALLS = ("tool_call", "tool_use", "function", "invalid_tool_call", "server_tool_use")
_NAMED_BY_PROVIDER = ("message", "text", "reasoning", "function_call", "function_call_output")
"""The id of any other block is content, such as that of an uploaded file."""
_DATA = frozenset({"args", "input", "arguments", "source", "file"})
"""Inside these, an `id` or an `index` is the user's own."""


class RequestKey(NamedTuple):
    """Equal for requests that are the same but for their `times`. It holds in one process only."""

    digest: int
    times: tuple[str, ...] = ()
    is_whole: bool = True
    """False if the request holds an object that cannot be looked into."""


class _Digested(NamedTuple):
    digests: tuple[int, ...]
    """One for a value; one for each item of a chunk, since equal lists may be cut differently."""
    ids: tuple[str, ...] = ()
    times: tuple[str, ...] = ()
    is_whole: bool = True


class RequestKeys:
    """Makes keys. Each request of a chat shares most of the last, which is not read again."""

    def __init__(self) -> None:
        self._known: dict[tuple[Box, bool], _Digested] = {}

    def of(self, request: Value, *, is_model: bool = False) -> RequestKey:
        if is_model and type(request) is Box:
            whole = _joined(
                [
                    _joined([_leaf(name, False), self._digest(part, name in _CONVERSATIONS)])
                    for name, part in sorted(request.members(), key=_by_name)
                    if name not in _DELIVERY
                ]
            )
        else:
            whole = self._digest(request, False)
        numbers: dict[str, int] = {}
        pattern = tuple([numbers.setdefault(id, len(numbers)) for id in whole.ids])
        return RequestKey(hash((whole.digests, pattern)), whole.times, whole.is_whole)

    def _digest(self, value: Value, is_chat: bool) -> _Digested:
        if type(value) is not Box:
            return _leaf(value, is_chat)
        if (known := self._known.get((value, is_chat))) is None:
            known = self._known[value, is_chat] = self._digest_box(value, is_chat)
        return known

    def _digest_box(self, box: Box, is_chat: bool) -> _Digested:
        if box.kind in ("list", "chunk"):
            parts = [self._digest(part, is_chat) for part in box.parts]
        elif box.kind == "dict" and not is_chat:
            pairs = sorted(box.members(), key=_by_name)
            parts = [_leaf("{}", False), *(self._digest(x, False) for pair in pairs for x in pair)]
        else:
            return _leaf(box, is_chat)
        whole = _joined(parts)
        return whole if box.kind == "chunk" else whole._replace(digests=(hash(whole.digests),))


def _by_name(member: tuple[Value, Value]) -> str:
    return member[0] if type(member[0]) is str else brief(member[0], 200)


def _joined(parts: list[_Digested]) -> _Digested:
    digests, ids, times = list[int](), list[str](), list[str]()
    for part in parts:
        digests += part.digests
        ids += part.ids
        times += part.times
    return _Digested(tuple(digests), tuple(ids), tuple(times), all(p.is_whole for p in parts))


def _leaf(value: Value, is_chat: bool) -> _Digested:
    reader = _PlainReader()
    text, times = split_times(repr(reader.read(value, is_chat)))
    return _Digested((hash(text),), tuple(reader.ids), times, reader.is_whole)


class _PlainReader:
    """Turns an inert value into the plain data that is compared."""

    def __init__(self) -> None:
        self.ids: list[str] = []
        self.is_whole = True

    def read(self, value: Value, is_chat: bool = False) -> Any:
        if type(value) is not Box or value.kind == "str":
            return reveal(text) if (text := text_of(value)) else value
        if is_message(value):
            return self._message(value)
        kind, title = value.kind, value.shape.title
        if kind == "dict" and is_chat:
            return self._envelope(value)
        if kind == "dict" or kind in RECORDS:
            pairs = sorted(value.members(), key=_by_name)
            members = {self._name(key): self.read(part) for key, part in pairs}
            return members if kind == "dict" else {"class": title, "members": members}
        if kind == "opaque":
            self.is_whole = False
            return f"<{title}>"
        items = [
            self.read(part, is_chat) for part in (value.flat() if _is_list(value) else value.parts)
        ]
        if kind in SETS:
            return [title, *sorted(items, key=repr)]
        return items if kind == "list" else [title, *items]

    def _name(self, key: Value) -> Any:
        return repr(self.read(key)) if type(key) is Box else key

    def _message(self, message: Box) -> dict[Any, Any]:
        plain = self._envelope(message, skips_calls=True)
        plain["type"] = message.shape.title.removesuffix("Chunk")
        return plain

    def _envelope(self, box: Box, *, skips_calls: bool = False) -> dict[Any, Any]:
        """A message or a part of one. `skips_calls` drops a provider's copy of its tool calls."""
        plain: dict[Any, Any] = {}
        kind = box.get("type")
        has_own_id = skips_calls or kind in _NAMED_BY_PROVIDER or box.get("role") is not None
        for key, part in sorted(box.members(), key=_by_name):
            if key in _CALL_IDS or (key == "id" and kind in _CALLS):
                self.ids.append(text_of(part))
            elif key == "content":
                plain[key] = self._content(part, skips_calls)
            elif key not in _UNSENT and not (key == "id" and has_own_id):
                plain[self._name(key)] = self.read(part, key not in _DATA)
        if skips_calls and type(extra := plain.get("additional_kwargs")) is dict:
            extra.pop("tool_calls", None)
        return {k: v for k, v in plain.items() if k in _DATA or v not in (None, "", [], {})}

    def _content(self, content: Value, skips_calls: bool) -> Any:
        if type(content) is not Box or content.kind not in SEQUENCES:
            return self.read(content)
        blocks = [
            self.read(block, True)
            for block in content.flat()
            if not (skips_calls and type(block) is Box and block.get("type") in _OWN_CALLS)
        ]
        match blocks:
            case [{"type": "text", "text": text} as block] if len(block) == 2:
                return text
        return blocks


_OWN_CALLS = ("tool_use", "tool_call", "function_call")


def _is_list(box: Box) -> bool:
    return box.kind in SEQUENCES or box.kind in SETS


def differences(old: Value, new: Value, *, is_model: bool = False) -> Iterator[Change]:
    """What matters of the difference between two requests."""
    if not (is_model and type(old) is Box and type(new) is Box):
        yield from _plain_changes(_PlainReader().read(old), _PlainReader().read(new))
        return
    sides = [{k: v for k, v in each.members() if k not in _DELIVERY} for each in (old, new)]
    places: dict[object, list[list[int]]] = {}
    for name in _CONVERSATIONS:
        chats: list[Any] = [side.get(name) for side in sides]
        if all(kind_of(chat) == "list" for chat in chats):
            messages = [list(chat.flat()) for chat in chats]
            places[name] = _worth_reading(*messages)
            for side, said, indexes in zip(sides, messages, places[name], strict=True):
                side[name] = Box(PLAIN["list"], len(indexes), tuple(said[n] for n in indexes))
    read = _PlainReader().read
    plain = ({k: read(v, k in _CONVERSATIONS) for k, v in side.items()} for side in sides)
    for path, was, now in _plain_changes(*plain):
        if len(path) > 1 and path[0] in places and type(path[1]) is int:
            is_removed = len(path) == 2 and now is UNSET
            path = (path[0], places[path[0]][not is_removed][path[1]], *path[2:])
        yield Change(path, was, now)


def _plain_changes(old: Any, new: Any) -> Iterator[Change]:
    return changes(capture(old).value, capture(new).value)


def _worth_reading(old: list[Value], new: list[Value]) -> list[list[int]]:
    """The indexes of each side's messages. Of a run that both hold, the first stands for all."""
    shared = set(old) & set(new)
    left, right = ([n for n, each in enumerate(side) if each in shared] for side in (old, new))
    if [old[n] for n in left] != [new[n] for n in right]:
        return [list(range(len(old))), list(range(len(new)))]
    pairs = set(zip(left, right, strict=True))
    inner = [(a, b) for a, b in pairs if (a - 1, b - 1) in pairs]
    return [
        sorted(set(range(len(side))).difference(pair[n] for pair in inner))
        for n, side in enumerate((old, new))
    ]
