"""Rules for updates that were refused or dropped: conflicts, non-updates and unknown keys."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator

from graphdbg.core import wording
from graphdbg.core.analysis.findings.context import (
    RuleContext,
    RuleMatch,
    is_sent,
    member,
    node_source,
    routers_of,
)
from graphdbg.core.analysis.findings.function_source import source_of
from graphdbg.core.events import TaskFinished, Value
from graphdbg.core.recording.causes import TopologyIndex
from graphdbg.core.tap import UNSET
from graphdbg.core.topology import END, ROOT, START
from graphdbg.core.values.chat import is_message
from graphdbg.core.values.text import brief
from graphdbg.core.values.tree import Box, kind_of, same, text_of
from graphdbg.core.wording import listing

_REFUSALS = ("Expected dict", "is not an update")
"""How LangGraph and the runtime each say it."""


def conflict(context: RuleContext) -> Iterator[RuleMatch]:
    failed = context.progress.failed.get(None)
    if not (failed and failed.failure.type == "InvalidUpdateError" and context.before):
        return
    claims: dict[str, list[TaskFinished]] = defaultdict(list)
    for done in filter(None, (context.progress.finished.get(t.key) for t in context.before.tasks)):
        for field, value in done.writes:
            if not _has_reducer(context, field) or is_overwrite(value):
                claims[field].append(done)
    by_writers: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for field, writers in claims.items():
        if len(writers) > 1:
            by_writers[tuple(done.node for done in writers)].append(field)
    for nodes, (field, *others) in by_writers.items():
        say = wording.overwrite_conflict if _has_reducer(context, field) else wording.write_conflict
        sentences = [say(nodes, field, context.moment.step)]
        if others:
            sentences.append(f"The same goes for {listing(others)}.")
        sentences += _explain_unchanged_write(context, field, claims[field])
        where = context.source(nodes[-1]).write(field)
        yield RuleMatch(field, " ".join(sentences), tuple(dict.fromkeys(nodes)), where)


def _explain_unchanged_write(
    context: RuleContext, field: str, writers: list[TaskFinished]
) -> list[str]:
    """Explain a write that the user does not know of."""
    old = context.value(field)
    idle = {done.node: done.task for done in writers if same(dict(done.writes)[field], old)}
    if any(map(context.called_a_graph, idle.values())):
        return ["A subgraph writes back its whole state: give it an `output_schema`."]
    return [f"{listing(idle)} only wrote it back: return just what changed."] if idle else []


def _has_reducer(context: RuleContext, field: str) -> bool:
    return (
        field in context.topology_index.fields
        and context.topology_index.fields[field].reducer is not None
    )


def is_overwrite(value: Value) -> bool:
    return type(value) is Box and (
        value.shape.title == "Overwrite" or member(value, "__overwrite__") is not UNSET
    )


def not_an_update(context: RuleContext) -> Iterator[RuleMatch]:
    for done in context.progress.finished.values():
        if done.ignored is not None and context.topology_index.fields.keys().isdisjoint(
            done.ignored.shape.fields
        ):
            yield _no_update(context, done.node, done.ignored)
    for failed in context.progress.failed.values():
        refused = any(words in failed.failure.message for words in _REFUSALS)
        if refused and failed.node and failed.node_returned:
            yield _no_update(context, failed.node, failed.returned)


def _no_update(context: RuleContext, node: str, returned: Value) -> RuleMatch:
    first = returned.get(0) if kind_of(returned) in ("list", "tuple") else returned
    routes = text_of(first) in (*context.topology_index.nodes, END) or (
        type(first) is Box and first.shape.title == "Send"
    )
    message = wording.not_an_update(node, brief(returned), routes)
    chats = [field.name for field in context.topology_index.fields.values() if field.messages]
    if chats and is_message(first):
        message += f' A message goes in `{{"{chats[0]}": [...]}}`.'
    source = context.source(node)
    named = source.mention(text_of(first))
    where = named if named != source.start else source.line_of(next(reversed(source.returns), None))
    return RuleMatch(node, message, (node,), where)


def unknown_key(context: RuleContext) -> Iterator[RuleMatch]:
    if context.before is None:
        yield from _unknown_input(context)
    for done in context.progress.finished.values():
        if done.dropped and done.ignored is None:
            keys = tuple([key for key in done.dropped if not _is_passed_on(context, done, key)])
            if keys:
                yield from _dropped(context.topology_index, done.node, keys)


def _is_passed_on(context: RuleContext, done: TaskFinished, key: str) -> bool:
    """Whether the key only came along, from a subgraph's state or from a Send's argument."""
    if key in context.topology_index.fields or key.startswith("__"):
        return True
    source = context.source(done.node)
    if key in source.writes:
        return False
    if context.called_a_graph(done.task):
        subgraph = context.topology_index.nodes[done.node].subgraph
        return subgraph is None or subgraph.field(key) is not None
    return is_sent(done.task, done.node) and (done.returned_input or source.copies_state)


@functools.lru_cache(maxsize=256)
def _dropped(topology_index: TopologyIndex, node: str, keys: tuple[str, ...]) -> list[RuleMatch]:
    lost = [key for key in keys if not _is_for_the_router(topology_index, node, key)]
    if not lost:
        return []
    message = wording.unknown_key(node, lost[0], topology_index.fields)
    if others := lost[1:]:
        message += f" The same goes for {listing(others)}."
    where = node_source(topology_index, node).mention(lost[0])
    return [RuleMatch(f"{node}:{lost[0]}", message, (node,), where)]


def _is_for_the_router(topology_index: TopologyIndex, node: str, key: str) -> bool:
    """A router with no type hint sees all that its node returned."""
    routers = [source_of(router.code) for router in routers_of(topology_index, node)]
    return (
        topology_index.topology.schema_kind == "dict"
        and any(key in router.reads and not router.is_hinted for router in routers)
        and not any(key in node_source(topology_index, name).reads for name in topology_index.nodes)
    )


def _unknown_input(context: RuleContext) -> Iterator[RuleMatch]:
    """Callers often pass more than a graph needs, so only a likely slip is worth a word."""
    fields = context.topology_index.fields
    if context.moment.path or kind_of(context.input) != "dict" or ROOT in fields:
        return
    given = [text_of(key) for key, _ in context.input.members()]
    for key in () if context.topology_index.topology.functional else given:
        if key not in fields and not key.startswith("__"):
            missing = [field for field in fields if field not in given]
            readers = [
                name for name in context.topology_index.nodes if key in context.source(name).reads
            ]
            if readers or wording.nearest(key, missing):
                reading = f" It never reaches {listing(readers)}." if readers else ""
                yield RuleMatch(
                    key, wording.unknown_key(START, key, missing) + reading, certain=False
                )
