"""What the user changed on a branch, and the name that the branch takes from it."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from graphdbg.core.analysis.code_changes import code_changes
from graphdbg.core.analysis.contrasts import Contrast, readable
from graphdbg.core.analysis.messages import passages_in
from graphdbg.core.analysis.request_keys import differences
from graphdbg.core.analysis.sub_agents import caller_name
from graphdbg.core.errors import Refused
from graphdbg.core.events import Answered, CallEnded, Edited, Moment, RunStarted, StoreUsed
from graphdbg.core.recording.calls import ended_at
from graphdbg.core.recording.filters import ANY_STOP
from graphdbg.core.recording.reader import Branch, Cursor, Recording, end_of
from graphdbg.core.recording.store_items import StoreItems
from graphdbg.core.tap import UNSET
from graphdbg.core.values.paths import format_path, lookup, parse_path
from graphdbg.core.values.text import brief
from graphdbg.core.values.tree import Value

_KINDS = Edited, Answered, CallEnded, StoreUsed, RunStarted
_MOMENTS_READ_FOR_A_NAME = 200
_LONGEST_NAME = 48


class UserChange(NamedTuple):
    """Something that the user did, as what it replaced and what took its place."""

    contrast: Contrast
    name: str


def branch_name(recording: Recording, branch: Branch) -> str:
    """Its first change. One with none, such as a rerun, has its label and its number."""
    if branch.parent is None:
        return branch.label
    moments = recording.walk(*_KINDS, at=end_of(branch.id), after=branch.fork)
    found = _changes(recording, islice(moments, _MOMENTS_READ_FOR_A_NAME))
    if branch.label == "reload":
        name = _reload_name(recording, branch)
    elif branch.label in ("rerun", "replay") or (first := next(found, None)) is None:
        name = f"{branch.label} {branch.id}"
    else:
        name = first.name
    name = " ".join(name.split())
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"


def changes_since(recording: Recording, shared: int, end: Cursor) -> Iterator[UserChange]:
    """All that the user did on the way to a cursor, after a moment, but for editing code."""
    return _changes(recording, recording.walk(*_KINDS, at=end, after=shared))


def first_after(recording: Recording, shared: int, branch: int) -> Cursor:
    """Where a branch goes on from a moment; or that moment, if it ends there."""
    first = recording.first(after=Cursor(shared, branch), phases=ANY_STOP)
    return Cursor(first.id if first else shared, branch)


@functools.lru_cache(maxsize=256)
def _reload_name(recording: Recording, branch: Branch) -> str:
    before = first_after(recording, branch.fork, branch.source or 0)
    names = code_changes(recording, before, Cursor(branch.fork, branch.id)).values()
    return f"new {', '.join(dict.fromkeys(names))}" if names else f"new code {branch.id}"


def _changes(recording: Recording, moments: Iterable[Moment[Any]]) -> Iterator[UserChange]:
    for moment in moments:
        match moment.event:
            case Edited():
                yield _edit(recording, moment)
            case Answered(value=value):
                answer = _answer_text(value)
                yield UserChange(Contrast("answer", "", answer), answer)
            case CallEnded(source=source, request=request) if source == "edited" or request:
                yield from _call_changes(recording, moment)
            case StoreUsed(source="edit"):
                yield _store_edit(recording, moment)
            case RunStarted(parent=None, input=given) if moment.id == moment.run:
                yield UserChange(Contrast("input", "", brief(given, 2000)), _input_text(given))


def _edit(recording: Recording, moment: Moment[Edited]) -> UserChange:
    edit, old = moment.event, UNSET
    if edit.action == "goto":
        return UserChange(Contrast("goto", "", edit.target), f"goto {edit.target}")
    if edit.action in ("set", "delete") and edit.checkpoint and edit.checkpoint.parent is not None:
        try:
            path = parse_path(edit.target)
        except Refused:
            path = (edit.target,)
        old = lookup(recording.checkpoint(edit.checkpoint.parent).values, path)
    if edit.action == "delete":
        return UserChange(Contrast(edit.target, readable(old), "(removed)"), f"no {edit.target}")
    target = edit.target.removesuffix(".content")
    sign = "+=" if edit.action == "update" else "="
    name = f"{target} {sign} {brief(edit.value, _LONGEST_NAME)}"
    if edit.target.endswith(".content"):
        name = f"“{readable(edit.value)[:_LONGEST_NAME]}”"
    return UserChange(Contrast(target, readable(old), readable(edit.value)), name)


def _call_changes(recording: Recording, moment: Moment[CallEnded]) -> Iterator[UserChange]:
    call, event = ended_at(recording, moment.id), moment.event
    began = call.start.event
    if event.source == "edited":
        old = ended_at(recording, event.nearest).reply if event.nearest else UNSET
        contrast = Contrast(f"reply of {began.name}", readable(old), readable(event.reply))
        passages = [each.text for each in passages_in(event.reply, _LONGEST_NAME)]
        yield UserChange(
            contrast, f"{began.name} → {' | '.join(passages) or contrast.b.lstrip('→ ')}"
        )
        return
    asker = caller_name(recording, moment.frame) or began.node
    for path, old, new in differences(began.request, call.request, is_model=began.kind == "model"):
        where = format_path(path).removesuffix(".content")
        name = f"{asker}: new prompt" if len(path) > 1 else f"{where} = {brief(new, 40)}"
        yield UserChange(Contrast(f"{where} for {began.name}", readable(old), readable(new)), name)


def _store_edit(recording: Recording, moment: Moment[StoreUsed]) -> UserChange:
    item, items = moment.event.items[0], StoreItems(recording, moment.event.store)
    address = item.namespace, item.key
    before = items.latest(address, Cursor(moment.id - 1, moment.branch)) or items.original(address)
    old = before.item.value if before else None
    was, now = (readable(UNSET if each is None else each) for each in (old, item.value))
    contrast = Contrast(f"store: {'/'.join((*item.namespace, item.key))}", was, now)
    return UserChange(contrast._replace(b=contrast.b or "(removed)"), f"store: {item.key}")


def _answer_text(answer: Value) -> str:
    """An approval of one tool call reads best as its decision."""
    decisions = lookup(answer, ["decisions"])
    is_one = decisions is not UNSET and lookup(decisions, [1]) is UNSET
    if is_one and isinstance(kind := lookup(decisions, [0, "type"]), str):
        more = [lookup(decisions, [0, *at]) for at in (["message"], ["edited_action", "args"])]
        return " ".join([kind, *map(readable, more)]).strip()
    return brief(answer, 2000)


def _input_text(given: Value) -> str:
    said = readable(lookup(given, ["messages", -1]))
    return f"“{said}”" if said else brief(given, _LONGEST_NAME)
