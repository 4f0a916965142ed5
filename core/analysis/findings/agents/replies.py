"""Rules for a model's reply that is not whole, not what was required, or not acted on."""

from __future__ import annotations

from collections.abc import Iterator

from graphdbg.core.analysis import model_requests
from graphdbg.core.analysis.findings.agents import origins
from graphdbg.core.analysis.findings.call_memory import SeenCall
from graphdbg.core.analysis.findings.context import RuleContext, RuleMatch, member, routers_of
from graphdbg.core.analysis.findings.function_source import source_of
from graphdbg.core.analysis.messages import MessageParts, ToolUse, parse_json, stopped_early
from graphdbg.core.analysis.middleware import is_hook
from graphdbg.core.events import CallEnded, Merged, Routed, RunEnded, TaskFinished
from graphdbg.core.recording.reader import Cursor
from graphdbg.core.values.text import brief
from graphdbg.core.wording import code, listing

_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict")
_ONE_WORD = 5
"""A limit of so few tokens is there to cut the reply."""
_FINISH_WORDS = frozenset({"finish_reason", "stop_reason", "done_reason", "incomplete_details"})
_UNPARSED = ("OutputParser", "JSONDecode", "ValidationError", "FinishReason", "StructuredOutput")
_NOTHING = ("NoneType", "IndexError", "input_value=None", "(got None)")
"""Parts of the errors that come of using a result which is not there."""


def cut_short(context: RuleContext) -> Iterator[RuleMatch]:
    """At the end of a step, since until then the task may ask again."""
    for task, moments in context.progress.inner_calls.items():
        if any(type(end := m.event) is CallEnded and stopped_early(end.finish) for m in moments):
            calls = origins.calls_in(context, task)
            for place, call in enumerate(calls, 1):
                why = stopped_early(call.end.finish)
                if why and not any(_asks_again(later, call) for later in calls[place:]):
                    yield from _cut_short(context, call, why)


def _asks_again(later: SeenCall, call: SeenCall) -> bool:
    """Whether a request is an earlier one again, or goes on from it."""
    before = _said(call)
    return bool(before) and _said(later)[: len(before)] == before


def _said(call: SeenCall) -> list[tuple[str, str]]:
    messages = model_requests.request_messages(call.request) if call.is_model else []
    return [(each.role, each.text) for each in messages if each.role != "system"]


def _cut_short(context: RuleContext, call: SeenCall, why: str) -> Iterator[RuleMatch]:
    limit = next((n for key in _LIMITS if type(n := member(call.request, key)) is int), None)
    if (limit and limit <= _ONE_WORD) or _looks_at_finish_reason(context, call.node):
        return
    ending = f", at {call.reply.text[-40:]!r}" if call.reply.text else ""
    raise_limit = f"Raise the limit on output tokens{f' from {limit:,}' if limit else ''}, or check"
    message = (
        f"The model's reply in {code(call.node)} was {why}{ending} (finish reason"
        f" {code(call.end.finish)}), and the run went on as if it were whole."
        f" {raise_limit if 'token' in why else 'Check'} the finish reason."
    )
    where = origins.call_line(context, call)
    yield RuleMatch(
        call.node, message, (call.node,), where, moment=call.moment.id, explains=_UNPARSED
    )


def _looks_at_finish_reason(context: RuleContext, node: str) -> bool:
    index = context.topology_index
    codes = [router.code for router in routers_of(index, node)]
    codes += [each.code for each in index.nodes.values()]
    parts = [part for each in codes for part in source_of(each).parts_with_helpers]
    # An agent's loop reads it only to see whether there are tools to run.
    for_tools = origins.compared_with(parts, ("tool_use", "tool_calls"))
    return not for_tools.issuperset(origins.mentions(parts, _FINISH_WORDS))


def structured_output_missing(context: RuleContext) -> Iterator[RuleMatch]:
    """At the end of a graph call, since until then the model may be asked again."""
    for call in _last_replies(context):
        if call.reply.tool_uses or stopped_early(call.end.finish):
            continue
        names = model_requests.required_tools(call.request)
        schema = model_requests.required_schema(call.request)
        if not names and (not schema or _is_json(call.reply.text)):
            continue
        wanted = f"a call to {listing(names, 'or')}" if names else f"{code(schema)} as JSON"
        message = (
            f"{code(call.node)} required {wanted}, but the model answered"
            f" {call.reply.text[:60]!r}, so there is no structured result, and nothing asked"
            " again. Check for `None` and retry, or use a model that can enforce the schema."
        )
        yield RuleMatch(
            call.node,
            message,
            (call.node,),
            origins.call_line(context, call),
            certain=_has_failed(context) or not _made_do(context, call),
            moment=call.moment.id,
            explains=(*_UNPARSED, *_NOTHING, "'structured_response'"),
        )


def _is_json(text: str) -> bool:
    """Parsers take it from a Markdown fence too."""
    return parse_json(text.strip().removeprefix("```").removeprefix("json").strip("`")) is not None


def _made_do(context: RuleContext, call: SeenCall) -> bool:
    """Whether the user's own node went on to write values, none of them None."""
    after = Cursor(call.moment.id, context.moment.branch)
    done = context.recording.first(TaskFinished, after=after, node=call.node)
    is_own = origins.source_at(context, call.moment).function is not None
    return is_own and done is not None and None not in [value for _, value in done.event.writes]


def invalid_tool_call(context: RuleContext) -> Iterator[RuleMatch]:
    for call in _last_replies(context):
        for use in call.reply.tool_uses:
            if use.error and not _was_dealt_with(context, call, use):
                message = (
                    f"The model in {code(call.node)} called {code(use.name)} with arguments that"
                    f" are not valid JSON, {use.arguments(60)!r}, so the tool did not run and the"
                    " model was never told. Answer each of `invalid_tool_calls` with an error"
                    " message, and ask again."
                )
                yield RuleMatch(
                    f"{call.node}:{use.name}",
                    message,
                    (call.node,),
                    origins.tool_line(context, use.name, call),
                    moment=call.moment.id,
                    explains=(*_UNPARSED, *_NOTHING),
                )


def tool_call_never_run(context: RuleContext) -> Iterator[RuleMatch]:
    """A subgraph may leave its calls to its parent, so only the end of the run tells."""
    if context.moment.path:
        return
    for call in context.run_calls.last_replies.values():
        for use in () if call.end.failure else call.reply.tool_uses:
            if not (use.error or _was_dealt_with(context, call, use)):
                yield from _never_run(context, call, use)


def _never_run(context: RuleContext, call: SeenCall, use: ToolUse) -> Iterator[RuleMatch]:
    def is_call(each: MessageParts) -> bool:
        return any(other.id == use.id for other in each.tool_uses)

    recording, moment = context.recording, call.moment
    topology, source = recording.topology(moment), origins.source_at(context, moment)
    holders = [n.name for n in topology.nodes if any(t.name == use.name for t in n.tools)]
    is_tool = bool(holders) or use.name in source.file.named
    # A call to a schema is an answer in itself.
    if not is_tool and (use.name[:1].isupper() or model_requests.required_tools(call.request)):
        return
    is_kept = is_tool if topology.functional else origins.added_by(context, is_call)
    if not (holders or is_kept):
        return  # The node took the call apart itself.
    has_hooks = any(is_hook(node.name) for node in topology.nodes)
    if has_hooks or _was_paused(context, call) or origins.removed_by(context, is_call):
        return  # Middleware, a person or a guard said no.
    routes = recording.walk(Routed, at=context.cursor, after=moment.id, round=moment.round)
    route = next((each.event for each in routes if each.event.task == call.start.task), None)
    runner = listing(holders, "or") or "a node that runs tools"
    how = f"Lead from {code(call.node)} to {runner} when a reply has `tool_calls`."
    where = source.start
    if route:
        router = next(
            r for r in topology.routers if (r.source, r.name) == (route.node, route.router)
        )
        if origins.compared_with([*source.parts, *source_of(router.code).parts], [use.name]):
            return  # It is known by name, as the sign to end.
        where = source_of(router.code).start
        how = f"The router {code(route.router)} returned {brief(route.result, 40)}. {how}"
    if not is_kept and (copy := origins.copy_of_reply(context, call)):
        where = origins.write_line(context, copy)
        how = f"{code(call.node)} kept the reply without its tool calls. Write the reply itself."
    message = (
        f"The model in {origins.node_at(context, moment)} asked for {code(use.name)} in step"
        f" {moment.step}, and the run ended without running it. {how}"
    )
    # Where tools did run before, the way is there, and a limit may have ended the loop.
    has_looped = bool(call.tail) or any(
        t.moment.frame == moment.frame for t in context.run_calls.tools
    )
    # A tool that no node holds may be the caller's to run.
    is_ours = is_tool or bool(route and not any(node.tools for node in topology.nodes))
    key = f"{'/'.join(moment.path)}:{call.node}:{use.name}"
    nodes = origins.nodes_here(context, moment)
    yield RuleMatch(key, message, nodes, where, is_ours and not has_looped, moment=moment.id)


def _was_paused(context: RuleContext, call: SeenCall) -> bool:
    ends = context.recording.walk(RunEnded, at=context.cursor, after=call.moment.id)
    return any(end.run == call.moment.run and end.event.status == "interrupted" for end in ends)


def _was_dealt_with(context: RuleContext, call: SeenCall, use: ToolUse) -> bool:
    """Whether the tool ran afterwards, or something answered the call."""

    def is_result(each: MessageParts) -> bool:
        return each.answers == use.id

    calls, since = context.run_calls, call.moment.id
    if any(tool.name == use.name and tool.moment.id > since for tool in calls.tools):
        return True
    later = [each for each in calls.last_replies.values() if each.moment.id > since]
    if any(origins.holds(each.sent, is_result) for each in later):
        return True
    recording, cursor = context.recording, context.cursor
    for done in recording.walk(TaskFinished, at=cursor, after=since, run=call.moment.run):
        if done.event.node == use.name or any(
            origins.holds(value, is_result) for _, value in done.event.writes
        ):
            return True
    merges = recording.walk(Merged, at=cursor, after=since, run=call.moment.run)
    return any(origins.holds(merge.event.new, is_result) for merge in merges)


def _last_replies(context: RuleContext) -> list[SeenCall]:
    """The last model call of each node in the graph call that has ended, if it was answered."""
    return [call for call in context.last_model_calls() if not call.end.failure]


def _has_failed(context: RuleContext) -> bool:
    return isinstance(ended := context.moment.event, RunEnded) and ended.status == "failed"
