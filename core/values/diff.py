"""The differences between two inert values, path by path, skipping whatever they share."""

from __future__ import annotations

import difflib
import operator
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import Any, NamedTuple

from graphdbg.core.tap import UNSET
from graphdbg.core.values.chat import is_message
from graphdbg.core.values.paths import Key, Path, format_path
from graphdbg.core.values.text import brief
from graphdbg.core.values.tree import (
    RECORDS,
    SEQUENCES,
    SETS,
    Box,
    Value,
    identical,
    same,
    shared_run,
    text_of,
)

_ALIGNED_ITEMS = 5000


class Change(NamedTuple):
    """One difference. `old` or `new` is `UNSET` for what was added or removed."""

    path: Path
    old: Any
    new: Any

    def text(self, limit: int = 70) -> str:
        where = format_path(self.path) if self.path else "value"
        if self.old is UNSET:
            return f"+ {where} = {brief(self.new, limit)}"
        if self.new is UNSET:
            return f"- {where} = {brief(self.old, limit)}"
        old, new = self.old, self.new
        texts = text_of(old, 10**6), text_of(new, 10**6)
        shared = sum(takewhile(bool, map(operator.eq, *texts)))
        if shared > limit // 2:
            old, new = ("…" + text[shared - 12 : shared + limit] for text in texts)
        return f"~ {where}: {brief(old, limit)} → {brief(new, limit)}"


def key_of(key: Value) -> Key:
    return text_of(key) or brief(key) if isinstance(key, Box) else key


def changes(old: Value, new: Value, path: Path = ()) -> Iterator[Change]:
    if identical(old, new):
        return
    if type(old) is Box and type(new) is Box:
        if old.kind in RECORDS and old.shape.title == new.shape.title and new.kind in RECORDS:
            yield from _keyed(dict(old.members()), dict(new.members()), path)
            return
        if old.shape.matches(new.shape) and old.kind in {"dict", *SEQUENCES, *SETS}:
            yield from _container(old, new, path)
            return
    if not same(old, new):
        yield Change(path, old, new)


def _container(old: Box, new: Box, path: Path) -> Iterator[Change]:
    stride = 2 if old.kind == "dict" else 1
    start = shared_run(old, new) // stride
    end = min(shared_run(old, new, backwards=True) // stride, min(old.length, new.length) - start)
    before, after = (islice(box.members(start), box.length - start - end) for box in (old, new))
    if old.kind == "dict":
        yield from _keyed({key_of(k): v for k, v in before}, {key_of(k): v for k, v in after}, path)
    elif old.length == start + end or new.length == start + end:
        yield from (Change((*path, key_of(index)), item, UNSET) for index, item in before)
        yield from (Change((*path, key_of(index)), UNSET, item) for index, item in after)
    else:
        yield from _aligned(list(before), list(after), path, ordered=old.kind in SEQUENCES)


def _keyed(old: dict[Any, Value], new: dict[Any, Value], path: Path) -> Iterator[Change]:
    for key, value in new.items():
        yield from (
            changes(old[key], value, (*path, key))
            if key in old
            else [Change((*path, key), UNSET, value)]
        )
    yield from (Change((*path, key), value, UNSET) for key, value in old.items() if key not in new)


def _aligned(old: list[Any], new: list[Any], path: Path, ordered: bool) -> Iterator[Change]:
    """Pair items up: messages by id, others by likeness and then by position."""
    signs = [[_sign(item) for _, item in side[:_ALIGNED_ITEMS]] for side in (old, new)]
    blocks = list(difflib.SequenceMatcher(None, signs[0], signs[1]).get_opcodes())
    blocks.append(("replace", len(signs[0]), len(old), len(signs[1]), len(new)))
    for verb, old_from, old_to, new_from, new_to in blocks:
        gone, come = old[old_from:old_to], new[new_from:new_to]
        strangers = verb != "equal" and _are_other_messages(gone, come)
        paired = 0 if strangers or not (ordered or verb == "equal") else min(len(gone), len(come))
        for (_, before), (index, after) in zip(gone[:paired], come, strict=False):
            yield from changes(before, after, (*path, index))
        yield from (Change((*path, index), item, UNSET) for index, item in gone[paired:])
        yield from (Change((*path, index), UNSET, item) for index, item in come[paired:])


def _are_other_messages(gone: list[Any], come: list[Any]) -> bool:
    """Messages with new ids, unless they are the same speakers at the same places, as on a fork."""

    def speakers(items: list[Any]) -> list[tuple[int, str]]:
        return [(n, item.shape.title if is_message(item) else "") for n, item in items[:shared]]

    shared = min(len(gone), len(come))
    return any(_message_id(item) for _, item in gone[:1]) and speakers(gone) != speakers(come)


def _message_id(item: Any) -> str:
    return text_of(item.get("id")) if is_message(item) else ""


def _sign(item: Value) -> str:
    return _message_id(item) or brief(item, 200)
