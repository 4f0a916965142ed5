"""Compare inert values down to the changed path, skipping whatever they share."""

from __future__ import annotations

import difflib
import operator
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import Any, NamedTuple

from graphdbg.core.debug.paths import Key, Path, format_path
from graphdbg.core.debug.telling import plan_text
from graphdbg.core.recording.display import brief, to_json
from graphdbg.core.recording.history import History
from graphdbg.core.recording.values import (
    RECORDS,
    SEQUENCES,
    SETS,
    Box,
    Value,
    identical,
    is_message,
    same,
    shared_run,
    text_of,
)
from graphdbg.core.tap import UNSET

MOST_CHANGES = 500
_ALIGNED_ITEMS = 5000


class Change(NamedTuple):
    """`old` or `new` is `UNSET` for what was added or removed."""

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
        strangers = verb != "equal" and any(_message_id(item) for _, item in gone[:1])
        paired = 0 if strangers or not (ordered or verb == "equal") else min(len(gone), len(come))
        for (_, before), (index, after) in zip(gone[:paired], come, strict=False):
            yield from changes(before, after, (*path, index))
        yield from (Change((*path, index), item, UNSET) for index, item in gone[paired:])
        yield from (Change((*path, index), UNSET, item) for index, item in come[paired:])


def _message_id(item: Any) -> str:
    return text_of(item.get("id")) if is_message(item) else ""


def _sign(item: Value) -> str:
    return _message_id(item) or brief(item, 200)


class Comparison(NamedTuple):
    a: int
    b: int
    changes: list[Change]
    more: bool
    plans: tuple[str, str]
    parting: str | None
    """Where they lie on different branches, a sentence on the first point of difference."""

    def text(self) -> str:
        lines = [f"Checkpoint {self.a} → {self.b}", *filter(None, [self.parting])]
        lines += [change.text() for change in self.changes] or ["The values are the same."]
        lines += [f"… and more; the first {MOST_CHANGES} are shown."] if self.more else []
        lines += [f"next: {self.plans[0]} → {self.plans[1]}"] if len(set(self.plans)) > 1 else []
        return "\n".join(lines)

    def facts(self) -> list[dict[str, Any]]:
        return [
            {"path": format_path(change.path)}
            | {
                side: to_json(value, 2000)
                for side, value in zip(("old", "new"), change[1:], strict=True)
                if value is not UNSET
            }
            for change in self.changes
        ]


def compare(history: History, a: int, b: int) -> Comparison:
    first, second = history.checkpoint(a), history.checkpoint(b)
    found = list(islice(changes(first.values, second.values), MOST_CHANGES + 1))
    plans = plan_text(first.tasks), plan_text(second.tasks)
    return Comparison(
        a, b, found[:MOST_CHANGES], len(found) > MOST_CHANGES, plans, _parting(history, a, b)
    )


def _parting(history: History, a: int, b: int) -> str | None:
    ends = history.checkpoint_moment(a), history.checkpoint_moment(b)
    reach = [{id: min(last, end.id) for id, last in history.lineage(end.branch)} for end in ends]
    shared = max(min(last, reach[1][id]) for id, last in reach[0].items() if id in reach[1])
    if shared >= min(end.id for end in ends):
        return None
    made = "checkpoint IS NOT NULL AND kind IN ('commit', 'edit')"
    fork = history.last(ends[0].branch, made, until=shared)
    opening = f"They part after checkpoint {fork.checkpoint}" if fork else "They part at the start"
    lines = [history.walk(end.branch, made, after=shared, until=end.id) for end in ends]
    for left, right in islice(zip(*lines, strict=False), _ALIGNED_ITEMS):
        one, other = (history.checkpoint(each.checkpoint or 0) for each in (left, right))
        if "edit" in (one.source, other.source):
            edit = left if one.source == "edit" else right
            target = getattr(edit.event, "target", "")
            return f"{opening}, where checkpoint {edit.checkpoint} edits {target}."
        if change := next(changes(one.values, other.values), None):
            where = f"{format_path(change.path)} ({left.checkpoint} and {right.checkpoint})"
            return f"{opening}, and first differ in step {one.step}, at {where}."
    return f"{opening}."
