"""Rules for a write that expects another reducer than its field has, or none."""

from __future__ import annotations

import ast
import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from graphdbg.core import graph_checks
from graphdbg.core.analysis.findings.context import (
    RuleContext,
    RuleMatch,
    is_empty,
    is_sent,
    member,
    node_source,
    routers_of,
)
from graphdbg.core.analysis.findings.function_source import FunctionSource, source_of
from graphdbg.core.analysis.findings.syntax import callee, is_empty_literal
from graphdbg.core.events import Committed, Merged, Value
from graphdbg.core.recording.causes import TopologyIndex
from graphdbg.core.recording.position import call_state
from graphdbg.core.tap import UNSET
from graphdbg.core.values.chat import is_message
from graphdbg.core.values.text import brief, summary
from graphdbg.core.values.tree import SEQUENCES, Box, kind_of, same, shared_run, text_of
from graphdbg.core.wording import code, listing

_COMPARED = 16
_CLEARING = re.compile("clear|reset|empty|flush|wipe|drain|restart|forget", re.IGNORECASE)
_RECORD = re.compile("messages|history|transcript|conversation|turns|trail|events|logs?$")


def duplicated(context: RuleContext) -> Iterator[RuleMatch]:
    fields = context.topology_index.fields
    given: dict[str, Value] = {}
    repeated: dict[str, list[Merged]] = defaultdict(list)
    for merge in context.progress.merges:
        old = given.setdefault(merge.field, merge.old)
        if old and fields[merge.field].reducer and repeats_field(context, merge, old):
            repeated[merge.task].append(merge)
    alike: dict[tuple[bool, tuple[str, ...]], dict[str, str]] = defaultdict(dict)
    for task, merges in repeated.items():
        names = tuple([merge.field for merge in merges])
        alike[context.called_a_graph(task), names][merges[0].node] = task
    for (_, names), tasks in alike.items():
        yield _duplication(context, tasks, names, given[names[0]])


def _duplication(
    context: RuleContext, tasks: dict[str, str], fields: tuple[str, ...], old: Value
) -> RuleMatch:
    """`tasks` has a task of each node that made the same mistake in this step."""
    node, task = next(iter(tasks.items()))
    source, fix = context.source(node), "Return"
    if context.called_a_graph(task):
        how = "handed back a subgraph's whole state, including"
        fix = "Keep it out of the subgraph's input, or call the subgraph in a node that returns"
    elif context.progress.finished[task].returned_input or fields[0] not in source.writes:
        how = "returned the whole state, including"
    else:
        how = "wrote back what was in"
    message = (
        f"{listing(tasks)} {how} {listing(fields)}, so the reducer added again what it already "
        f"held: {brief(old, 50)}. {fix} only what is new."
    )
    written = source.writes.get(fields[0]) or source.returns[-1:]
    where = source.line_of(written[0] if written else None)
    return RuleMatch(f"{node}:{'+'.join(fields)}", message, tuple(tasks), where)


def repeats_field(context: RuleContext, merge: Merged, given: Value) -> bool:
    """Whether the update held what the task was `given`, and the reducer added all of it.

    Equal values prove nothing: a loop may well add "tick" to ["tick"], or 1 to 1.
    """
    if merge.mutated or merge.batch or is_empty(given) or not _was_added(merge, given):
        return False
    counts = type(given) in (int, float)
    done = context.progress.finished[merge.task]
    source = context.source(merge.node)
    written = source.writes.get(merge.field)
    if done.returned_input and not written and not is_sent(done.task, done.node):
        return merge.field not in dict(done.assigned) or counts or _holds(merge.update, given)
    if not (counts or _holds(merge.update, given)):
        # It may have filtered, trimmed or sorted the list.
        reworked = written and kind_of(given) in SEQUENCES and _carries(source, merge.field)
        return bool(reworked) and _is_near_an_end(merge.update.get(0), given)
    if context.called_a_graph(merge.task) and _came_through_subgraph(context, merge, given):
        return True
    if is_sent(done.task, done.node) and counts:
        return False
    if written:
        return _carries(source, merge.field)
    if counts:
        return source.copies_state and merge.update == given
    return done.returned_input or source.copies_state or _length(merge.update) > _length(given) > 1


@functools.lru_cache(maxsize=4096)
def _carries(source: FunctionSource, field: str) -> bool:
    return any(source.carries(value, field) for value in source.writes[field])


def _was_added(merge: Merged, given: Value) -> bool:
    old, update, new = merge.old, merge.update, merge.new
    if type(old) in (int, float):
        return type(update) in (int, float) and update != 0 and new == old + update
    if kind_of(old) == "dict":  # Merging a dict with itself changes it only if its values add up.
        return old is given and same(update, old) and not same(old, new)
    size = _length(update)
    if kind_of(new) == "str":  # A reducer of text may put a separator in.
        return size > 0 and _length(new) >= _length(old) + size
    return size > 0 and _length(new) == _length(old) + size


def _length(value: Value) -> int:
    if type(value) is str:
        return len(value)
    return value.size if type(value) is Box and value.kind in ("str", *SEQUENCES) else 0


def _holds(update: Value, given: Value) -> bool:
    """Whether the update starts or ends with all of `given`."""
    if kind_of(update) != kind_of(given) or _length(update) < _length(given):
        return False
    if kind_of(given) == "dict":
        return same(update, given)
    if kind_of(given) == "str":
        return text_of(given) in text_of(update)
    return given.size in (shared_run(given, update), shared_run(given, update, backwards=True))


def _is_near_an_end(item: Value, items: Box) -> bool:
    first, last = islice(items.flat(), _COMPARED), items.flat(max(items.size - _COMPARED, 0))
    return any(same(item, each) for each in (*first, *last))


def _came_through_subgraph(context: RuleContext, merge: Merged, given: Value) -> bool:
    recording, field = context.recording, merge.field
    for frame in context.calls(merge.task):
        start = context.cursor._replace(moment=frame)
        if (first := recording.first(Committed, after=start, round=frame)) is None:
            continue
        if not same(member(first.event.checkpoint.values, field), given):
            continue
        if _length(merge.update) > _length(given):
            return True
        last = call_state(recording, frame, context.cursor)
        left = any(done.left for done in last.progress.finished.values())
        if not left and same(member(last.values, field), merge.update):
            inner = last.topology.field(field)
            return same(merge.update, given) or bool(inner and inner.reducer)
    return False


def not_cleared(context: RuleContext) -> Iterator[RuleMatch]:
    ineffective: dict[str, list[Merged]] = {}
    for merge in context.progress.merges:
        if merge.update is None or not is_empty(merge.update) or is_empty(merge.old):
            continue
        if is_sent(merge.task, merge.node) or not same(merge.old, merge.new):
            continue
        source = context.source(merge.node)
        # `[]` is the usual way to add no message, and to clear a chat by mistake loses it all.
        is_chat = kind_of(merge.old) == "list" and _is_chat(merge.old.get(0))
        names = f"{merge.node} {getattr(source.function, 'name', '')}"
        if _clearing(source, merge.field) and (not is_chat or _CLEARING.search(names)):
            ineffective.setdefault(merge.node, []).append(merge)
    for node, (merge, *others) in ineffective.items():
        shown, source = brief(merge.update), context.source(node)
        message = (
            f"{code(node)} wrote {shown} to {code(merge.field)}, but its reducer merges that with "
            f"the old value, so it is still {brief(merge.new, 50)}. To clear it, write "
            f"`Overwrite({shown})`."
        )
        if others:
            message += f" The same goes for {listing(other.field for other in others)}."
        where = source.line_of(_clearing(source, merge.field))
        yield RuleMatch(f"{node}:{merge.field}", message, (node,), where)


@functools.lru_cache(maxsize=1024)
def _clearing(source: FunctionSource, field: str) -> ast.AST | None:
    """The write that means "empty it", as opposed to "I found nothing to add"."""
    says_so = source.function and _CLEARING.search(ast.unparse(source.function))
    if field not in source.writes:
        computes = any(isinstance(part, ast.Call) for part in source.parts)
        return source.function if says_so or not computes else None
    written = [
        side
        for value in source.writes[field]
        for side in ((value.body, value.orelse) if isinstance(value, ast.IfExp) else (value,))
    ]
    empty = [value for value in written if _is_always_empty(source, value)]
    if not says_so and len(empty) < len(written):
        # Where it sometimes adds items, `[]` is a way to add none, unless more changes with it.
        dicts = [part for part in source.parts if isinstance(part, ast.Dict) and len(part.keys) > 1]
        with_more = [value for part in dicts for value in part.values]
        empty = [value for value in empty if isinstance(value, ast.Constant) or value in with_more]
    return empty[0] if empty else None


def _is_always_empty(source: FunctionSource, value: ast.expr) -> bool:
    if not isinstance(value, ast.Name):
        return is_empty_literal(value)
    bound = source.bindings.get(value.id, [])
    mentions = [part for part in source.parts if getattr(part, "id", None) == value.id]
    return len(mentions) == 2 and len(bound) == 1 and is_empty_literal(bound[0])


def missing(context: RuleContext) -> Iterator[RuleMatch]:
    for merge in context.progress.merges:
        old, new, field = merge.old, merge.new, merge.field
        if (
            type(old) is not Box
            or type(new) is not Box
            or context.topology_index.fields[field].reducer
        ):
            continue
        if old.kind != new.kind or old.kind not in ("list", "set", "dict"):
            continue
        if not (old.size and new.size) or context.called_a_graph(merge.task):
            continue
        chat = old.kind == "list" and _is_chat(old.get(0)) and _is_chat(new.get(0))
        if _means_to_add(context.topology_index, merge.node, field, chat) and not _overlap(
            old, new
        ):
            reducer = "operator.add" if old.kind == "list" else "operator.or_"
            others = [
                node for node in writers_of(context.topology_index, field) if node != merge.node
            ]
            message = (
                f"{code(merge.node)} replaced {code(field)}, which has no reducer, and its "
                f"{summary(old)} was lost: {brief(old, 50)}. "
                + (f"It is also written by {listing(others)}. " if others else "")
                + "To add to it instead, declare it as "
                f"`Annotated[{old.kind}, {'add_messages' if chat else reducer}]`."
            )
            yield RuleMatch(field, message, (merge.node,), context.source(merge.node).write(field))


def _is_chat(item: Value) -> bool:
    if kind_of(item) == "tuple":
        return text_of(item.get(0)) in ("user", "human", "assistant", "ai", "system")
    return is_message(item) or member(item, "role") is not UNSET


def _overlap(old: Box, new: Box) -> bool:
    """Whether anything was kept, judging by the first items, or a dict's first keys."""
    stride = 2 if old.kind == "dict" else 1
    olds, news = (list(islice(box.flat(), 0, _COMPARED, stride)) for box in (old, new))
    return any(same(a, b) for a in olds for b in news)


@functools.lru_cache(maxsize=4096)
def _means_to_add(topology_index: TopologyIndex, node: str, field: str, chat: bool) -> bool:
    """Whether the node writes a new item, or replaces a value that nothing can have used."""
    source = node_source(topology_index, node)
    if field not in source.writes or _carries(source, field):
        return False
    if (chat or _RECORD.search(field)) and _writes_items(source, field):
        return True
    if _uses(source, field):
        return False
    writers = [node_source(topology_index, name) for name in writers_of(topology_index, field)]
    routers = [source_of(router.code) for router in topology_index.topology.routers]
    if len(writers) > 1 and all(_writes_items(writer, field) for writer in writers):
        return not any(_uses(router, field) for router in routers)
    earlier = graph_checks.upstream(topology_index.topology, node)
    readers = [
        node_source(topology_index, name) for name in earlier if name in topology_index.nodes
    ]
    readers += [
        source_of(router.code) for name in earlier for router in routers_of(topology_index, name)
    ]
    unsure = any(reader.may_read_anything for reader in [source, *readers])
    used = any(_uses(reader, field) for reader in readers)
    return not used and (not unsure or _writes_items(source, field))


def _writes_items(source: FunctionSource, field: str) -> bool:
    """Whether each of its writes spells out one item, as in `[line]`."""
    return all(
        (isinstance(value, ast.List | ast.Set) and len(value.elts) == 1)
        or (isinstance(value, ast.Dict) and len(value.keys) == 1)
        for value in source.writes[field]
    )


def _uses(source: FunctionSource, field: str) -> bool:
    """Whether it reads the field, other than to count its items."""
    counted = [
        part.args[0]
        for part in source.parts
        if isinstance(part, ast.Call) and callee(part) == "len" and part.args
    ]
    return any(read not in counted for read in source.reads.get(field, ()))


@functools.lru_cache(maxsize=1024)
def writers_of(topology_index: TopologyIndex, field: str) -> list[str]:
    """The nodes whose text writes the field."""
    return [
        node for node in topology_index.nodes if field in node_source(topology_index, node).writes
    ]
