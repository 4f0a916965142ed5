"""Trace a message back to the node that added it to the state, or took it out."""

from __future__ import annotations

import ast
from collections.abc import Callable, Container, Iterable, Iterator
from itertools import islice
from typing import Any

from graphdbg.core.analysis.findings.call_memory import SeenCall, outline, seen
from graphdbg.core.analysis.findings.context import RuleContext
from graphdbg.core.analysis.findings.function_source import (
    FunctionSource,
    SourceLine,
    source_in,
    source_of,
)
from graphdbg.core.analysis.findings.syntax import callee, text_in
from graphdbg.core.analysis.messages import MessageParts, role_of
from graphdbg.core.events import CallEnded, Merged, Moment, Value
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


def copy_of_reply(context: RuleContext, call: SeenCall) -> Moment[Merged] | None:
    """The write by which a model call's task added an assistant's message to a conversation."""
    for moment in context.recording.walk(Merged, at=context.cursor, round=call.moment.round):
        new = moment.event.new
        is_list = moment.event.task == call.start.task and kind_of(new) == "list"
        if is_list and new.size and role_of(new.get(-1)) == "assistant":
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
    return source_in(context.recording.topology(moment), getattr(moment.event, "node", ""))


def write_line(context: RuleContext, merge: Moment[Merged]) -> SourceLine:
    return source_at(context, merge).write(merge.event.field)


def call_line(context: RuleContext, call: SeenCall) -> SourceLine:
    """Where a node makes its call, as far as its text shows."""
    return source_at(context, call.moment).find(lambda part: callee(part) in _ASKING)


def tool_source(context: RuleContext, name: str) -> FunctionSource:
    tools = (tool for node in context.topology_index.nodes.values() for tool in node.tools)
    return source_of(next((tool for tool in tools if tool.name == name), None))


def tool_line(context: RuleContext, name: str, call: SeenCall) -> SourceLine:
    """Where a tool is defined, or else where the call was made."""
    where = tool_source(context, name).start
    return where if where.file else call_line(context, call)


def calls_in(context: RuleContext, task: str) -> list[SeenCall]:
    """Those that a task of this step has ended, in its latest attempt."""
    moments: list[Moment[Any]] = context.progress.inner_calls.get(task, [])
    return [seen(context.recording, each) for each in moments if type(each.event) is CallEnded]


def mentions(parts: Iterable[ast.AST], words: Container[object]) -> list[ast.AST]:
    """The parts that spell one of the words, as an attribute or a string."""
    return [
        part
        for part in parts
        if (part.attr if isinstance(part, ast.Attribute) else text_in(part)) in words
    ]


def compared_with(parts: Iterable[ast.AST], words: Container[object]) -> set[ast.AST]:
    """All the parts of the comparisons that spell one of the words."""
    tests = [list(ast.walk(part)) for part in parts if isinstance(part, ast.Compare)]
    return {part for test in tests if mentions(test, words) for part in test}


def _list_merges(context: RuleContext) -> Iterator[Moment[Merged]]:
    merges = context.recording.walk(Merged, at=context.cursor, backwards=True)
    return (each for each in islice(merges, _MERGES) if kind_of(each.event.new) == "list")


def _any(messages: Iterable[Value], test: Test) -> bool:
    return any(test(parts) for message in messages for parts in outline(message))
