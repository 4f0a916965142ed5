"""Trace a message back to the node that added it to the state, or took it out."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from graphdbg.core.analysis.findings.call_memory import SeenCall, outline
from graphdbg.core.analysis.findings.context import RuleContext
from graphdbg.core.analysis.findings.function_source import (
    FunctionSource,
    SourceLine,
    callee,
    source_of,
)
from graphdbg.core.analysis.messages import MessageParts
from graphdbg.core.events import Merged, Moment, Value
from graphdbg.core.values.tree import kind_of, only_grew
from graphdbg.core.wording import code

Test = Callable[[MessageParts], object]

_MERGES = 500
"""How far back a message is traced."""
_ASKING = frozenset(
    {"invoke", "ainvoke", "stream", "astream", "batch", "abatch", "create", "parse"}
)


def added_by(context: RuleContext, test: Test) -> Moment[Merged] | None:
    for moment in _list_merges(context):
        old, new = moment.event.old, moment.event.new
        if only_grew(old, new):
            if _any(new.flat(old.size), test):
                return moment
        elif holds(new, test) and not holds(old, test):
            return moment
    return None


def removed_by(context: RuleContext, test: Test) -> Moment[Merged] | None:
    for moment in _list_merges(context):
        old, new = moment.event.old, moment.event.new
        if not only_grew(old, new) and holds(old, test) and not holds(new, test):
            return moment
    return None


def is_in_state(context: RuleContext, test: Test) -> bool:
    values = context.before.values.members() if context.before else ()
    return any(holds(value, test) for _, value in values)


def holds(value: Value, test: Test) -> bool:
    return kind_of(value) == "list" and _any(value.flat(), test)


def node_at(context: RuleContext, moment: Moment) -> str:
    """The node of a task's moment, named from the graph that the finding is in."""
    node = getattr(moment.event, "node", "")
    return code(node if moment.path == context.moment.path else "/".join((*moment.path, node)))


def nodes_here(context: RuleContext, *moments: Moment | None) -> tuple[str, ...]:
    here = [each for each in moments if each and each.path == context.moment.path]
    return tuple({getattr(each.event, "node", ""): None for each in here})


def source_at(context: RuleContext, moment: Moment) -> FunctionSource:
    """The function of the node of a task's moment, if it is the user's own."""
    node = context.recording.topology(moment).node(getattr(moment.event, "node", ""))
    return source_of(node.code if node else None)


def write_line(context: RuleContext, merge: Moment[Merged]) -> SourceLine:
    return source_at(context, merge).write(merge.event.field)


def call_line(context: RuleContext, call: SeenCall) -> SourceLine:
    """Where a node makes its call, as far as its text shows."""
    return source_at(context, call.moment).find(lambda part: callee(part) in _ASKING)


def tool_line(context: RuleContext, name: str) -> SourceLine | None:
    tools = (tool for node in context.topology_index.nodes.values() for tool in node.tools)
    return next((source_of(tool).start for tool in tools if tool.name == name), None)


def mentions(source: FunctionSource, words: frozenset[str]) -> bool:
    """Whether a function spells one of the words, as an attribute or a string."""
    return any(
        (part.attr if isinstance(part, ast.Attribute) else getattr(part, "value", None)) in words
        for part in source.parts
        if isinstance(part, ast.Attribute | ast.Constant)
    )


def _list_merges(context: RuleContext) -> Iterator[Moment[Merged]]:
    merges = context.recording.walk(Merged, at=context.cursor, backwards=True)
    return (each for each in islice(merges, _MERGES) if kind_of(each.event.new) == "list")


def _any(messages: Iterable[Value], test: Test) -> bool:
    return any(test(parts) for message in messages for parts in outline(message))
