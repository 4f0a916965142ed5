"""Rules for changes made in place, to the state or a value in it, instead of by an update."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator
from itertools import islice

from graphdbg.core.analysis.findings.context import (
    RuleContext,
    RuleMatch,
    is_empty,
    is_sent,
    member,
)
from graphdbg.core.analysis.findings.function_source import FunctionSource, source_of
from graphdbg.core.analysis.findings.reducers import repeats_field
from graphdbg.core.analysis.findings.syntax import callee, text_in
from graphdbg.core.analysis.findings.writes import is_overwrite
from graphdbg.core.events import Merged, Pairs, TaskFinished, Value
from graphdbg.core.tap import UNSET
from graphdbg.core.topology import START, Code
from graphdbg.core.values.diff import Change, changes
from graphdbg.core.values.paths import format_path, lookup
from graphdbg.core.values.text import brief
from graphdbg.core.values.tree import Box, kind_of, same
from graphdbg.core.wording import code, listing

_MOST_CHANGES = 20


def lost_assignment(context: RuleContext) -> Iterator[RuleMatch]:
    for done in context.progress.finished.values():
        if done.assigned and not done.left:
            source = context.source(done.node)
            kept = {*dict(done.writes), *context.progress.mutated}
            if lost := _lost(context, source, done.assigned, kept):
                message = (
                    f"{code(done.node)} changed {listing(lost)} on its own copy of the state and "
                    f"did not return the change, so it was lost. Return {_update(lost)}."
                )
                yield _lost_match(done.node, source, lost[0], message)
        if done.deleted and not done.left:
            yield from _lost_deletion(context, done)
    for routes in context.progress.routes.values():
        for route in routes:
            if route.assigned:
                source = source_of(context.router(route.node, route.router).code)
                if lost := _lost(context, source, route.assigned, set(context.progress.mutated)):
                    message = (
                        f"{code(route.router)}, the router after {code(route.node)}, changed "
                        f"{listing(lost)} on its own copy of the state, so the change was lost. "
                        f"A router cannot write: return {_update(lost)} from a node."
                    )
                    yield _lost_match(route.node, source, lost[0], message)


def _lost_deletion(context: RuleContext, done: TaskFinished) -> Iterator[RuleMatch]:
    source, written = context.source(done.node), dict(done.writes)
    fields = context.topology_index.fields
    for field in sorted(name for name in done.deleted if name in fields and name not in written):
        if is_sent(done.task, done.node):
            return
        statement = next((part for part in source.parts if _deletes(source, part, field)), None)
        # `state.pop(...)` is also a way to read, and to keep a field out of what is passed on.
        is_meant = statement is not None and not source.uses_after(statement, field)
        message = (
            f"{code(done.node)} deleted {code(field)} from its own copy of the state, so the field "
            f"kept its value. A field cannot be removed: write `None` or an empty value to it."
        )
        where = source.line_of(statement)
        yield RuleMatch(f"{done.node}:{field}", message, (done.node,), where, is_meant)


def _deletes(source: FunctionSource, part: ast.AST, field: str) -> bool:
    match part:
        case ast.Delete(targets):
            return field in map(source.field_in, targets)
        case ast.Expr(ast.Call(ast.Attribute(holder, "pop"), [key, *_])):
            return source.is_state(holder) and text_in(key) == field
    return False


def _lost(
    context: RuleContext, source: FunctionSource, assigned: Pairs, kept: set[str]
) -> list[str]:
    return [
        field
        for field, value in assigned
        if field in context.topology_index.fields
        and field not in kept
        and not same(value, context.value(field))
        and not _is_fallback(source, field, value)
    ]


def _is_fallback(source: FunctionSource, field: str, value: Value) -> bool:
    """`state.setdefault(...)` is a way to read."""
    untouched = type(value) is not Box or is_empty(value)
    defaulted = any(callee(read) == "setdefault" for read in source.reads.get(field, ()))
    return untouched and defaulted and field not in source.writes


def _update(fields: list[str]) -> str:
    entries = ", ".join(f'"{field}": ...' for field in fields)
    return f"`{{{entries}}}`"


@functools.lru_cache(maxsize=256)
def _lost_match(node: str, source: FunctionSource, field: str, message: str) -> RuleMatch:
    statement = source.assignment(field)
    # A function may tidy a value for its own use. A count that it adds to is meant to last.
    scratch = isinstance(statement, ast.Assign) and source.uses_after(statement, field)
    where = source.line_of(statement or source.mutation_of(field))
    return RuleMatch(
        f"{node}:{field}", message, () if node == START else (node,), where, not scratch
    )


def mutation(context: RuleContext) -> Iterator[RuleMatch]:
    if not context.progress.mutated:
        return
    merges = {(merge.node, merge.field): merge for merge in reversed(context.progress.merges)}
    by_reducer = {merge.field for merge in _mutating_merges(context)}
    for done in context.progress.finished.values():
        for field, before, after in done.mutated:
            nodes, source, who = _possible_mutators(context, done, field)
            if field in by_reducer or (context.called_a_graph(done.task) and not source):
                continue
            merge = next(filter(None, (merges.get((node, field)) for node in nodes)), None)
            if _is_rewritten(context, nodes, field, merge):
                continue
            found = islice(changes(before, after, (field,)), _MOST_CHANGES)
            unannounced = (c for c in found if not _is_harmless(context, c, after, merge))
            if change := next(unannounced, None):
                if len(change.path) == 2 and _was_reordered(change, before, after):
                    change = Change((field,), before, after)
                message = (
                    f"{who} changed {code(field)} in place ({_describe(change)}), so the state "
                    "changed without an update. Work on a copy, and return what should change."
                )
                source = source or context.source(nodes[0])
                where = source.line_of(source.mutation_of(field))
                yield RuleMatch(f"{nodes[0]}:{field}", message, nodes, where)


def _possible_mutators(
    context: RuleContext, done: TaskFinished, field: str
) -> tuple[tuple[str, ...], FunctionSource | None, str]:
    """The nodes that could have made a change, the function that shows it, and how to name them."""
    nodes = tuple(dict.fromkeys([done.node, *done.beside]))
    for node in nodes:
        if context.source(node).mutation_of(field):
            return (node,), context.source(node), code(node)
    for route in context.progress.routes.get(done.task, ()):
        source = source_of(context.router(done.node, route.router).code)
        if source.mutation_of(field):
            return (
                (done.node,),
                source,
                f"{code(route.router)}, the router after {code(done.node)},",
            )
    nodes = tuple([node for node in nodes if field in context.source(node).reads]) or nodes
    return nodes, None, listing(nodes, "or")


def _is_rewritten(
    context: RuleContext, nodes: tuple[str, ...], field: str, merge: Merged | None
) -> bool:
    """Whether an update makes the change good, or has a fault of its own that tells more."""
    if merge is None:
        # A round that failed or was interrupted has no merges to judge by.
        finished = context.progress.finished.values() if context.after is None else ()
        return any(done.node in nodes and field in dict(done.writes) for done in finished)
    declared = context.topology_index.fields[field]
    if not declared.reducer or is_overwrite(merge.update) or same(merge.new, merge.update):
        return True
    return repeats_field(context, merge, merge.old)


def _is_harmless(context: RuleContext, change: Change, after: Value, merge: Merged | None) -> bool:
    """Whether it is an object's own bookkeeping, or an update that repeats it has no effect."""
    field, *steps = change.path
    if steps and (str(steps[-1]).startswith("_") or (steps[-1] == "id" and change.old is None)):
        return True
    if merge is None or not steps or (item := lookup(after, steps[:1])) is UNSET:
        return False
    if kind_of(merge.update) == kind_of(after) == "dict":
        return same(lookup(merge.update, steps[:1]), item) and same(
            lookup(merge.new, steps[:1]), item
        )
    if context.topology_index.fields[str(field)].messages:
        written = merge.update.flat() if kind_of(merge.update) == "list" else [merge.update]
        return any(same(member(each, "content"), member(item, "content")) for each in written)
    return same(merge.old, merge.new) and not is_empty(merge.update)


def _was_reordered(change: Change, before: Value, after: Value) -> bool:
    moved = change.old is UNSET or change.new is UNSET
    return moved and kind_of(before) == "list" and bool(before.size == after.size)


def _describe(change: Change) -> str:
    path = code(format_path(change.path))
    if change.old is UNSET:
        return f"{path} = {brief(change.new, 40)} was added"
    if change.new is UNSET:
        return f"{path} = {brief(change.old, 40)} was removed"
    return f"{path} went from {brief(change.old, 40)} to {brief(change.new, 40)}"


def mutating_reducer(context: RuleContext) -> Iterator[RuleMatch]:
    for merge in _mutating_merges(context):
        reducer = context.topology_index.fields[merge.field].reducer
        assert reducer
        twice = merge.task in context.progress.routes and not same(merge.old, merge.new)
        effect = (
            f"The update from {code(merge.node)} was applied twice: once for its router, and "
            "once for real."
            if twice
            else f"Applying the update from {code(merge.node)} also changed the earlier value, "
            "which routers, streams and checkpoints may still hold."
        )
        message = (
            f"{code(reducer.name)}, the reducer of {code(merge.field)}, changes its first "
            f"argument in place. {effect} Build and return a new value."
        )
        where = source_of(reducer).line_of(_changes_argument(reducer))
        yield RuleMatch(merge.field, message, (merge.node,), where, twice, same_in_parent=True)
    for merge in context.progress.merges:
        if merge.update_mutated and not merge.mutated:
            yield _update_mutated(context, merge)


def _update_mutated(context: RuleContext, merge: Merged) -> RuleMatch:
    reducer = context.topology_index.fields[merge.field].reducer
    assert reducer
    twice = merge.task in context.progress.routes
    effect = (
        "The router's preview had changed it already, so the old value was added twice."
        if twice
        else "The node, streams and saved writes may still hold it."
    )
    message = (
        f"{code(reducer.name)}, the reducer of {code(merge.field)}, changes its second argument, "
        f"the update from {code(merge.node)}, in place. {effect} Build and return a new value."
    )
    where = source_of(reducer).line_of(_changes_argument(reducer, 1))
    return RuleMatch(merge.field, message, (merge.node,), where, twice, same_in_parent=True)


def _mutating_merges(context: RuleContext) -> list[Merged]:
    """Where applying an update twice is the same as once, only the router's turn shows a change."""
    progress, fields = context.progress, context.topology_index.fields
    return [
        merge
        for merge in progress.merges
        if merge.mutated
        or (
            merge.field in progress.mutated
            and merge.task in progress.routes
            and _changes_argument(fields[merge.field].reducer)
        )
    ]


@functools.lru_cache(maxsize=256)
def _changes_argument(reducer: Code | None, place: int = 0) -> ast.AST | None:
    source = source_of(reducer)
    names = [parameter.arg for parameter in source.parameters[place : place + 1]]
    return source.mutation(lambda part: isinstance(part, ast.Name) and part.id in names)
