"""Rules for values that a checkpointer refuses, or gives back as something else."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from graphdbg.core.analysis.findings.context import RuleContext, RuleMatch, member
from graphdbg.core.analysis.findings.function_source import NOWHERE, SourceLine, source_of
from graphdbg.core.analysis.findings.reducers import writers_of
from graphdbg.core.analysis.findings.syntax import callee
from graphdbg.core.analysis.findings.threads import previous_turn
from graphdbg.core.events import RunEnded, TaskFinished, Value
from graphdbg.core.tap import UNSET
from graphdbg.core.values.diff import Change, changes
from graphdbg.core.values.paths import format_path
from graphdbg.core.values.tree import Box, kind_of, step_text
from graphdbg.core.wording import code, listing

_CHANGES = 20
_PARTS = 10_000
_REFUSAL = re.compile(
    r"not (?:msgpack|JSON) serializable(?:: (?:\w+\.)*(\w+))?|a checkpoint cannot hold"
)
_FIX = "Keep plain data in the state, and pass live objects in `context`."


def unsaveable_value(context: RuleContext) -> Iterator[RuleMatch]:
    for node, refused in _refused_writes(context):
        paths = [path for path, _ in refused[:4]]
        field = re.split(r"[.\[]", paths[0])[0]
        message = (
            f"{code(node)} wrote a value that the checkpointer cannot save, at "
            f"{listing(paths)}: {refused[0][1].rstrip('.')}. {_FIX}"
        )
        where = context.source(node).write(field)
        yield RuleMatch(field, message, (node,), where, same_in_parent=True)
    ended = context.moment.event
    failure = ended.failure if isinstance(ended, RunEnded) else None
    refusal = _REFUSAL.search(failure.message) if failure else None
    if refusal and not context.explained("unsaveable-value"):
        yield from islice(_refused(context, refusal[1]), 1)


def _refused_writes(context: RuleContext) -> Iterator[tuple[str, Sequence[tuple[str, str]]]]:
    """LangGraph fails after the task has finished. The native runtime fails the task."""
    for done in context.progress.finished.values():
        if done.unsaveable:
            yield done.node, done.unsaveable
    for failed in context.progress.failed.values():
        refusal = r"`.*?` wrote (.*) at `(.*)`, which a checkpoint cannot hold"
        found = re.match(refusal, failed.failure.message)
        if found and failed.node and failed.node_returned:
            yield failed.node, [(found[2], f"{found[1]} cannot be saved in a checkpoint")]


def _refused(context: RuleContext, kind: str | None) -> Iterator[RuleMatch]:
    """Find what the checkpointer raised for, by the type that it names, if that is not a Send."""
    kind = None if kind == "Send" else kind
    suspects: list[tuple[str, str, tuple[str, ...], SourceLine, Value]]
    suspects = [("The input holds", "", (), NOWHERE, context.input)]
    for routes in context.progress.routes.values():
        for route in routes:
            source = source_of(context.router(route.node, route.router).code)
            where = source.find(lambda part: callee(part) == "Send")
            suspects += [
                (f"{code(route.router)} sent {code(to.node)}", "arg", (to.node,), where, to.arg)
                for to in route.choices or ()
            ]
    for done in context.progress.finished.values():
        where = context.source(done.node).find(lambda part: callee(part) == "Send")
        suspects += [
            (f"{code(done.node)} sent {code(to.node)}", "arg", (done.node,), where, to.arg)
            for to in done.goto
        ]
    suspects += [
        (
            f"A `Send` gave {code(task.node)}",
            "arg",
            (task.node,),
            context.source(task.node).start,
            task.arg,
        )
        # LangGraph saves in the background, and may raise some steps later.
        for checkpoint in reversed(context.recent.checkpoints)
        for task in checkpoint.tasks
    ]
    for who, root, nodes, where, value in suspects:
        for path, part in islice(_parts(value, root), _PARTS):
            if _type(part) == kind or (not kind and part.kind in ("opaque", "object")):
                message = (
                    f"{who} a {code(_type(part))}, at {code(path or 'its top')}, which the"
                    f" checkpointer cannot save. {_FIX}"
                )
                yield RuleMatch(path, message, nodes, where, same_in_parent=True)


def _parts(value: Value, path: str) -> Iterator[tuple[str, Box]]:
    if type(value) is Box:
        yield path, value
        for key, part in value.members():
            yield from _parts(part, path + step_text(value, key) if path else str(key))


def changed_when_saved(context: RuleContext) -> Iterator[RuleMatch]:
    """Seen where it matters: when the thread is read back, after a pause or for a new turn."""
    if (after := context.after) is None or not context.run_start.thread:
        return
    if after.source == "input":
        if (earlier := previous_turn(context)) is None:
            return
        before = earlier.values
        written = (
            {name for name, _ in context.input.members()}
            if kind_of(context.input) == "dict"
            else set()
        )
    elif context.before and context.progress.halted and after.step <= context.before.step + 1:
        before, written = context.before.values, {each.field for each in context.progress.merges}
    else:
        return
    for name, old in before.members():
        new = member(after.values, name)
        if name in written or new is UNSET or name in context.progress.mutated:
            continue
        if change := _changed_type(old, new, (name,)):
            yield _type_lost(context, str(name), change)


def _changed_type(old: Value, new: Value, path: tuple[Value, ...]) -> Change | None:
    found = islice(changes(old, new, path), _CHANGES)
    lost = [c for c in found if UNSET not in (c.old, c.new) and _type(c.old) != _type(c.new)]
    # LangChain gives a message's `text` as a subclass of str, which nobody means to keep.
    lost = [change for change in lost if _type(change.old) != "TextAccessor"]
    return min(lost, key=lambda change: _type(change.old) == "tuple", default=None)


def _type(value: Value) -> str:
    return value.shape.title if type(value) is Box else type(value).__name__


def _type_lost(context: RuleContext, field: str, change: Change) -> RuleMatch:
    ends = context.recording.walk(TaskFinished, at=context.cursor, backwards=True)
    wrote = next((each for each in islice(ends, 500) if field in dict(each.event.writes)), None)
    nodes = [wrote.event.node] if wrote else writers_of(context.topology_index, field)[:1]
    old, new = _type(change.old), _type(change.new)
    message = (
        f"{listing(nodes) or 'The input'} put a {code(old)} in {code(format_path(change.path))},"
        f" but the checkpointer gave it back as a {code(new)}. Keep plain data, a dataclass or a"
        " pydantic model in the state, or convert it where it is read."
    )
    return RuleMatch(
        field,
        message,
        tuple(nodes),
        context.source(nodes[0]).write(field) if nodes else NOWHERE,
        certain=old != "tuple",
        same_in_parent=True,
        moment=wrote.id if wrote else None,
        explains=(f"'{new}'",),
    )
