"""Rules for tools that are not offered, not found, run in vain or run twice."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence

from graphdbg.core.analysis.findings.agents import origins
from graphdbg.core.analysis.findings.call_memory import SeenCall, is_only_text, outline
from graphdbg.core.analysis.findings.context import RuleContext, RuleMatch, member, routers_of
from graphdbg.core.analysis.findings.function_source import FunctionSource, source_of
from graphdbg.core.analysis.findings.syntax import callee
from graphdbg.core.analysis.messages import (
    MessageParts,
    ToolUse,
    fields_of,
    items_of,
    read_messages,
)
from graphdbg.core.events import AttemptFailed, CallEnded, Moment, RunEnded, TaskFinished, Value
from graphdbg.core.recording.failures import failure_mark
from graphdbg.core.recording.reader import Cursor
from graphdbg.core.topology import Node
from graphdbg.core.values.text import brief
from graphdbg.core.values.tree import Box, kind_of, same
from graphdbg.core.wording import code, listing

_TIMES = 3
_CALL_WORDS = frozenset({"tool_calls", "tool_use", "function_call"})
_ERROR = re.compile(r"\W*(\w*error|\w*exception|failed|invalid)\b", re.IGNORECASE)
_UNKNOWN = re.compile(
    r"not a valid tool|(unknown|no such) (tool|function)|\btool\W+(\w+\W+)?not found", re.IGNORECASE
)


def repeated(context: RuleContext) -> Iterator[RuleMatch]:
    """Read from the requests, which hold each call and result however the tool was run."""
    if isinstance(context.moment.event, RunEnded):
        yield from _repeated_to_the_limit(context)
        return
    call = context.call
    if not ((earlier := call.earlier) and call.tail):
        return
    if call.tail == earlier.tail and call.sent.size == earlier.sent.size:
        call.times = earlier.times  # The same request again, as after a failure.
    elif _same_exchange(call, earlier):
        call.times = earlier.times + 1
        if call.times >= _TIMES:
            yield _repetition(context, call)


def _repeated_to_the_limit(context: RuleContext) -> Iterator[RuleMatch]:
    """Polling looks the same, until the run fails of it."""
    failed = context.progress.failed.get(None)
    if failed and failed.failure.type == "GraphRecursionError":
        for call in context.last_model_calls():
            if call.times >= _TIMES:
                yield _repetition(context, call)._replace(certain=True)
            elif call.earlier and not call.end.failure:
                yield from _never_shown_the_result(context, call, call.earlier)


def _never_shown_the_result(
    context: RuleContext, call: SeenCall, earlier: SeenCall
) -> Iterator[RuleMatch]:
    uses = call.reply.tool_uses
    is_repeat = _same_uses(uses, earlier.reply.tool_uses) and same(call.request, earlier.request)
    if is_repeat and not origins.holds(call.sent, lambda each: each.answers):
        message = (
            f"The model in {code(call.node)} called `{uses[0].name}({uses[0].arguments(60)})`"
            " again and again, since it was sent the same request each time, with no result in"
            " it. Send it the history with its calls and their results."
        )
        where, explains = origins.call_line(context, call), ("GraphRecursionError",)
        key = f"{call.node}:{uses[0].name}"
        yield RuleMatch(key, message, (call.node,), where, moment=call.moment.id, explains=explains)


def _repetition(context: RuleContext, call: SeenCall) -> RuleMatch:
    use, result = _uses(call)[0], next(each for each in call.tail if each.answers)
    if failed := _is_error(result):
        outcome = "error"
        fix = "Make the tool's description or its error say what to change"
    else:
        outcome = "result"
        fix = "Unless it is waiting for a change, have the result say what to do next"
    said = " ".join(_last_result(call).split())
    message = (
        f"The model in {code(call.node)} called `{use.name}({use.arguments(60)})` again and again,"
        f" and got the same {outcome} each time: {said[:240]!r}. {fix}, and limit the calls."
    )
    where = origins.tool_line(context, use.name, call)
    key, explains = f"{call.node}:{use.name}", ("GraphRecursionError", "CallLimitExceeded")
    return RuleMatch(
        key, message, (call.node,), where, failed, True, moment=call.moment.id, explains=explains
    )


def _uses(call: SeenCall) -> list[ToolUse]:
    return [use for each in call.tail for use in each.tool_uses]


def _same_uses(ours: Sequence[ToolUse], theirs: Sequence[ToolUse]) -> bool:
    return 0 < len(ours) == len(theirs) and all(
        x.name == y.name and same(x.args, y.args) for x, y in zip(ours, theirs, strict=True)
    )


def _same_exchange(a: SeenCall, b: SeenCall) -> bool:
    if not _same_uses(_uses(a), _uses(b)):
        return False
    results = [[each for each in call.tail if each.answers] for call in (a, b)]
    if all(map(_is_error, results[0] + results[1])):
        return True  # Errors often hold a time or an id.
    starts = [[each.text for each in side] for side in results]
    return starts[0] == starts[1] and _last_result(a) == _last_result(b)


def _last_result(call: SeenCall) -> str:
    ending = [
        parts
        for each in call.sent.flat(max(call.sent.size - 2, 0))
        for parts in read_messages(each)
    ]
    return next(each.text for each in reversed(ending) if each.answers)


def _is_error(result: MessageParts) -> bool:
    return result.failed or bool(_ERROR.match(result.text))


def not_bound(context: RuleContext) -> Iterator[RuleMatch]:
    """At the end of a graph call, since a node may offer its tools on only some of its turns."""
    calls, path = context.run_calls, context.moment.path
    for call in context.last_model_calls():
        node = call.node
        if call.end.failure or calls.offered[path, node]:
            continue
        source = origins.source_at(context, call.moment)
        # A prebuilt agent offers no tools only if its middleware says so.
        is_own = source.function or _is_chain(context.topology_index.nodes.get(node))
        if not (is_own and _awaits_tool_calls(context, node)):
            continue
        runners = _tool_nodes_after(context, node)
        names = [tool.name for each in runners for tool in each.tools] or _tools_in(source)
        if any(tool.name in names for tool in calls.tools):
            continue
        discarded = _discarded_binding(source)
        fix = (
            "`bind_tools` returns a new model, and that result is thrown away."
            if discarded
            else "Call the model that `bind_tools` returns, or pass `tools=`."
        )
        message = (
            f"The graph waits for {code(node)} to ask for a tool, but its model was offered none,"
            f" so it could not call {listing(names[:4], 'or') or 'one'}. {fix}"
        )
        # A model class of the program's own may keep its tools to itself.
        certain = bool(call.start.provider or discarded) or "bind_tools" not in source.file.text
        where = source.line_of(discarded) if discarded else origins.call_line(context, call)
        yield RuleMatch(node, message, (node,), where, certain, moment=call.moment.id)


def _is_chain(node: Node | None) -> bool:
    return bool(node and node.code and node.code.name == "RunnableSequence")


def _awaits_tool_calls(context: RuleContext, node: str) -> bool:
    index = context.topology_index
    if index.topology.functional:
        is_toolless = not any(context.run_calls.offered.values())
        codes = [each.code for each in index.nodes.values()] if is_toolless else []
    else:
        codes = [router.code for router in routers_of(index, node)]
    looks = any(origins.mentions(source_of(each).parts, _CALL_WORDS) for each in codes)
    return looks or bool(_tool_nodes_after(context, node))


def _tool_nodes_after(context: RuleContext, node: str) -> list[Node]:
    """Those that a node leads to, but for any that another node's model does call."""
    index, offered = context.topology_index, set().union(*context.run_calls.offered.values())
    targets = [index.nodes.get(e.target) for e in index.topology.edges if e.source == node]
    return [n for n in targets if n and n.tools and offered.isdisjoint(t.name for t in n.tools)]


def _tools_in(source: FunctionSource) -> list[str]:
    return [
        name
        for name, function in source.file.named.items()
        if any(
            ast.unparse(each).partition("(")[0] == "tool"
            for each in getattr(function, "decorator_list", ())
        )
    ]


def _discarded_binding(source: FunctionSource) -> ast.AST | None:
    return next((each for each in source.file.bare_calls if callee(each) == "bind_tools"), None)


def missing_from_node(context: RuleContext) -> Iterator[RuleMatch]:
    progress, nodes = context.progress, context.topology_index.nodes
    lacked = [
        (done.node, parts.name or _name_asked(context, parts.answers), "")
        for done in progress.finished.values()
        for _, value in done.writes
        for message in items_of(value)
        if not is_only_text(message)
        for parts in outline(message)
        if parts.answers and _UNKNOWN.search(parts.text)
    ]
    lacked += [
        (failed.node, name, failure_mark(failure))
        for failed in progress.failed.values()
        if failed.node
        if (failure := failed.failure).type == "KeyError" or _UNKNOWN.search(failure.message)
        for name in re.findall(r"[\w-]+", failure.message)
    ]
    for node, name, error in lacked:
        if any(tool.name == name for tool in context.run_calls.tools):
            continue  # Those were the tool's own words.
        # A name that was never offered is the model's own slip.
        for call in [each for each in context.last_model_calls() if name in each.offered][:1]:
            if any(use.name == name for use in call.reply.tool_uses):
                held = [tool.name for tool in nodes[node].tools] if node in nodes else []
                has = f", which has only {listing(held[:8])}" if held else ""
                message = (
                    f"The model in {code(call.node)} was offered {code(name)} and called it, but"
                    f" it is not among the tools of {code(node)}{has}. Give the model and the"
                    " node the same list."
                )
                where = context.source(node).start
                where = where if where.file else origins.call_line(context, call)
                explains = (error,) if error else ()
                yield RuleMatch(f"{node}:{name}", message, (node,), where, explains=explains)


def _name_asked(context: RuleContext, id: str) -> str:
    uses = (use for call in context.last_model_calls() for use in call.reply.tool_uses)
    return next((use.name for use in uses if use.id == id), "")


def command_dropped(context: RuleContext) -> Iterator[RuleMatch]:
    for task, moments in context.progress.inner_calls.items():
        if (done := context.progress.finished.get(task)) is None or done.left:
            continue
        for ended in moments:
            if type(end := ended.event) is CallEnded and (lost := _lost_parts(context, end, done)):
                name = getattr(context.recording.moment(end.start).event, "name", "")
                tool, source = origins.tool_source(context, name), context.source(done.node)
                fix = "Return the `Command` from the node, as `ToolNode` does."
                where = source.find(lambda part: callee(part) in ("invoke", "ainvoke"))
                if tool.function and not source.function:
                    fix, where = "Have `wrap_tool_call` return a `Command` as it is.", tool.start
                message = (
                    f"The tool {code(name)} returned a `Command`, but {code(done.node)} did not"
                    f" pass it on, so {lost} was lost. {fix}"
                )
                yield RuleMatch(
                    f"{done.node}:{name}", message, (done.node,), where, moment=ended.id
                )


def _lost_parts(context: RuleContext, end: CallEnded, done: TaskFinished) -> str:
    command = end.reply
    if type(command) is not Box or command.shape.title != "Command":
        return ""
    if context.topology_index.topology.functional:
        is_text = any("Command(" in parts.text for _, v in done.writes for parts in outline(v))
        return "what it carried" if is_text else ""
    outer = context.recording.moment(end.start).event
    if getattr(outer, "parent", None) is not None:
        return ""  # The tool that called this one decides what becomes of it.
    written, known = dict(done.writes), context.topology_index.fields
    update = fields_of(member(command, "update"))
    if fields := [str(name) for name in update if name in known and name not in written]:
        return f"its update to {listing(fields)}"
    goto = member(command, "goto")
    if _is_given(goto) and not (done.goto or context.progress.routes.get(done.task)):
        return f"its `goto={brief(goto, 40)}`"
    return ""


def _is_given(goto: Value) -> bool:
    return bool(goto) if kind_of(goto) == "str" else bool(items_of(goto))


def run_again_by_retry(context: RuleContext) -> Iterator[RuleMatch]:
    call = context.call
    if call.end.source != "live":
        return
    first = _succeeded_before(call, context.run_calls.tools)
    if first is None:
        return
    recording = context.recording
    frames = recording.ancestry(call.moment.frame)
    until = Cursor(call.begun.id, call.moment.branch)
    for failed in recording.walk(
        AttemptFailed, at=until, after=first.begun.id, run=call.moment.run
    ):
        if failed.frame in frames and _task_in(context, first, failed) == _task_in(
            context, call, failed
        ) == (failed.round, failed.event.task):
            who, problem = origins.node_at(context, failed), str(failed.event.failure)
            message = (
                f"{who} failed with {code(problem.splitlines()[0][:80])}, so its retry policy ran"
                f" all of it again, including {code(call.name)}, which had succeeded. Retry each"
                " tool on its own, or make this one safe to repeat."
            )
            where = origins.tool_line(context, call.name, call)
            key, nodes = f"{failed.event.node}:{call.name}", origins.nodes_here(context, failed)
            yield RuleMatch(key, message, nodes, where)
            return


def _succeeded_before(call: SeenCall, tools: Sequence[SeenCall]) -> SeenCall | None:
    """In its own task, or in an earlier call of the subgraph that it is in."""
    frame, path, number = call.moment.frame, call.moment.path, call.start.repeats
    for each in reversed(tools) if number or path else ():
        is_earlier = each.start.number == number or (path and each.moment.frame != frame)
        is_alike = is_earlier and each.name == call.name and not each.end.failure
        if is_alike and same(each.request, call.request):
            return each
    return None


def _task_in(context: RuleContext, call: SeenCall, moment: Moment) -> tuple[int, str | None]:
    """The round and task of a moment's frame that a call was made under."""
    frame, round, task = call.moment.frame, call.moment.round, call.start.task
    while frame != moment.frame and (start := context.recording.frame(frame)).parent:
        frame, round, task = start.parent, context.recording.moment(frame).round, start.task or ""
    return round, task
