"""Rules for a request whose messages come in an order that providers refuse."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from graphdbg.core.analysis.findings.agents import origins
from graphdbg.core.analysis.findings.call_memory import SeenCall, is_only_text, outline
from graphdbg.core.analysis.findings.context import RuleContext, RuleMatch, member
from graphdbg.core.analysis.findings.function_source import NOWHERE, SourceLine
from graphdbg.core.analysis.findings.syntax import callee
from graphdbg.core.analysis.messages import MessageParts, ToolUse
from graphdbg.core.events import Failed, Interrupted, Merged, Moment, RunEnded, TaskFinished
from graphdbg.core.recording.reader import Cursor
from graphdbg.core.values.tree import kind_of, same
from graphdbg.core.wording import code

_CUTTING = frozenset({"trim_messages", "filter_messages"})
_SERVER_KEEPS_HISTORY = ("previous_response_id", "conversation")
_CUT_WHOLE = (
    'Cut a history only before a user\'s message, as `trim_messages(..., start_on="human")` does.'
)


class Culprit(NamedTuple):
    """Who made a request wrong, in a sentence or two that end with the fix."""

    story: str
    moment: Moment
    where: SourceLine = NOWHERE


class Flaws(NamedTuple):
    """What is unpaired in a request."""

    unanswered: list[tuple[ToolUse, MessageParts | None]]
    """Each with the message that stands where its result should."""
    orphans: list[MessageParts]


def unanswered_tool_call(context: RuleContext) -> Iterator[RuleMatch]:
    call = context.call
    for use, instead in _flaws(call).unanswered[:1]:
        culprit = _who_left_unanswered(context, call, use, instead)
        fact = f"a call to {code(use.name)} with no result straight after it"
        yield _match(context, call, use.name, fact, culprit)


def orphaned_tool_result(context: RuleContext) -> Iterator[RuleMatch]:
    call = context.call
    flaws = _flaws(call)
    # A result that only comes late is told of with its call.
    late = {use.id for use, _ in flaws.unanswered}
    for result in [each for each in flaws.orphans if each.answers not in late][:1]:
        name = result.name or _name_of(context, result.answers)
        fact = f"{f'a result of {code(name)}' if name else 'a tool result'} with no call before it"
        yield _match(context, call, name, fact, _who_orphaned(context, call, result))


def system_message_midway(context: RuleContext) -> Iterator[RuleMatch]:
    """Some providers allow it, so only a request that was refused is looked at."""
    call = context.call
    if not (call.sent and call.refusal) or any(_flaws(call)):
        return
    messages = [parts for message in call.sent.flat() for parts in outline(message)]
    begun = next((at for at, each in enumerate(messages) if each.role != "system"), len(messages))
    for stray in [each for each in messages[begun:] if each.role == "system"][:1]:
        fix = "Keep system text out of the history, and put it first in each request."
        if added := origins.added_by(context, lambda each: each == stray):  # noqa: B023
            story = f"{origins.node_at(context, added)} added it in step {added.step}. {fix}"
            culprit = Culprit(story, added, origins.write_line(context, added))
        else:
            culprit = _the_sender(context, call, fix)
        fact = f"a system message in the middle of the conversation, {stray.text[:50]!r}"
        # OpenAI takes them anywhere, so there its refusal has another cause.
        if call.start.provider not in ("openai", "azure") or "system" in call.refusal.lower():
            yield _match(context, call, "", fact, culprit)


def _flaws(call: SeenCall) -> Flaws:
    flaws = Flaws([], [])
    if call.is_sound or not call.sent:
        return flaws
    waiting: dict[str, ToolUse] = {}
    is_answering = False
    for message in call.sent.flat(_checked(call)):
        for parts in outline(message) if waiting or not is_only_text(message) else ():
            if parts.answers:
                is_answering = True
                if not waiting.pop(parts.answers, None):
                    flaws.orphans.append(parts)
                continue
            # Responses spreads one reply over several items.
            if is_answering or not (parts.role == "assistant" and call.start.api == "responses"):
                flaws.unanswered.extend((use, parts) for use in waiting.values())
                waiting = {}
            waiting |= {use.id: use for use in parts.tool_uses if use.id}
            is_answering = False
    flaws.unanswered.extend((use, None) for use in waiting.values())
    if flaws.orphans and any(
        kind_of(member(call.request, key)) in ("str", "dict") for key in _SERVER_KEEPS_HISTORY
    ):
        flaws.orphans.clear()
    call.is_sound = not any(flaws)
    return flaws


def _checked(call: SeenCall) -> int:
    """How many messages were found sound in the node's last request, and so need no second look.

    The first is not compared, as a system prompt is made anew each time.
    """
    like = call.like
    if call.end.failure or not (like and like.is_sound and 1 < like.sent.size <= call.sent.size):
        return 0
    size: int = like.sent.size
    return size if all(same(like.sent.get(at), call.sent.get(at)) for at in (1, size - 1)) else 0


def _match(
    context: RuleContext, call: SeenCall, name: str, fact: str, culprit: Culprit
) -> RuleMatch:
    verdict = "the request was refused" if call.refusal else "hosted models refuse that"
    return RuleMatch(
        f"{getattr(culprit.moment.event, 'node', '')}:{name}",
        f"{code(call.node)} sent its model {fact}, and {verdict}. {culprit.story}",
        origins.nodes_here(context, culprit.moment, call.moment),
        culprit.where if culprit.where.file else origins.call_line(context, call),
        moment=culprit.moment.id,
        explains=call.explains if call.refusal else (),
    )


def _who_left_unanswered(
    context: RuleContext, call: SeenCall, use: ToolUse, instead: MessageParts | None
) -> Culprit:
    def is_result(each: MessageParts) -> bool:
        return each.answers == use.id

    if instead and origins.holds(call.sent, is_result):
        fix = "Add other messages only after the last result."
        if added := origins.added_by(context, lambda each: each == instead):
            who = origins.node_at(context, added)
            story = f"In step {added.step}, {who} put a message between the two. {fix}"
            return Culprit(story, added, origins.write_line(context, added))
        return _the_sender(context, call, f"Another message stands between the two. {fix}")
    if origins.is_in_state(context, is_result):
        return _the_sender(
            context, call, f"The state has the result, but it was left out. {_CUT_WHOLE}"
        )
    if removed := origins.removed_by(context, is_result):
        return _the_remover(context, removed, "the result")
    fix = "Answer every call, if only to say that it was not run."
    if use.error:
        fix = "Its arguments were not valid JSON. Answer each of `invalid_tool_calls` too."
    asked = origins.added_by(context, lambda each: any(u.id == use.id for u in each.tool_uses))
    return (asked and _the_next_node(context, asked, fix)) or _the_sender(context, call, fix)


def _the_next_node(context: RuleContext, asked: Moment[Merged], fix: str) -> Culprit | None:
    """The task that had its turn after the message that asked, and gave no result."""
    kinds = TaskFinished, Failed, Interrupted, RunEnded
    after = Cursor(asked.id, context.moment.branch)
    moment: Moment | None = context.recording.first(*kinds, after=after, frame=asked.frame)
    if moment is None or moment.id > context.moment.id:
        return None
    if isinstance(done := moment.event, Failed) and done.node:
        story = (
            f"In step {moment.step}, {origins.node_at(context, moment)} failed with"
            f" {code(done.failure.type)} before it answered, and the thread went on. {fix}"
        )
        lines = [SourceLine(each.file, each.number) for each in done.failure.lines]
        return Culprit(story, moment, lines[-1] if lines else NOWHERE)
    if not isinstance(done, TaskFinished):
        how = {Failed: "failed", Interrupted: "paused"}.get(type(done), "ended")
        story = f"The run that asked for it {how} before it was answered, and the thread went on."
        return Culprit(f"{story} {fix}", asked)
    written = [value if kind_of(value) == "list" else None for _, value in done.writes]
    answered = any(origins.holds(value, lambda each: each.answers) for value in written)
    what = "answered other calls, but not this one" if answered else "ran next, and gave no result"
    story = f"In step {moment.step}, {origins.node_at(context, moment)} {what}. {fix}"
    source = origins.source_at(context, moment)
    reads = source.find(lambda part: getattr(part, "attr", None) == "tool_calls")
    return Culprit(story, moment, reads)


def _who_orphaned(context: RuleContext, call: SeenCall, result: MessageParts) -> Culprit:
    def is_call(each: MessageParts) -> bool:
        return any(use.id == result.answers for use in each.tool_uses)

    if origins.holds(call.sent, is_call):
        fix = "The call is elsewhere in the request. Answer each call once, straight after it."
    elif origins.is_in_state(context, is_call):
        return _the_sender(
            context, call, f"The state has the call, but it was left out. {_CUT_WHOLE}"
        )
    elif removed := origins.removed_by(context, is_call):
        return _the_remover(context, removed, "the call")
    elif copy := next(filter(None, _copies_of(context, is_call)), None):
        story = (
            f"In step {copy.step}, {origins.node_at(context, copy)} kept the model's reply without"
            " its tool calls. Write the reply itself."
        )
        return Culprit(story, copy, origins.write_line(context, copy))
    else:
        fix = (
            f"No message has a call with its id, {result.answers[:40]!r}. Keep the model's whole"
            " reply in the history, and answer with the id that it gave."
        )
    if added := origins.added_by(context, lambda each: each.answers == result.answers):
        story = f"{origins.node_at(context, added)} added it in step {added.step}. {fix}"
        return Culprit(story, added, origins.write_line(context, added))
    return _the_sender(context, call, fix)


def _copies_of(context: RuleContext, test: origins.Test) -> list[Moment[Merged] | None]:
    """What was written of the latest replies that pass a test."""
    calls = [context.call.earlier, *context.run_calls.last_replies.values()]
    return [origins.copy_of_reply(context, each) for each in calls if each and test(each.reply)]


def _the_remover(context: RuleContext, removed: Moment[Merged], what: str) -> Culprit:
    story = (
        f"{origins.node_at(context, removed)} removed {what} in step {removed.step}."
        " Remove a call and its results together."
    )
    return Culprit(story, removed, origins.write_line(context, removed))


def _the_sender(context: RuleContext, call: SeenCall, story: str) -> Culprit:
    source = origins.source_at(context, call.moment)
    cuts = [p for p in source.parts if isinstance(p, ast.Slice) or callee(p) in _CUTTING]
    where = source.line_of(cuts[0]) if cuts else origins.call_line(context, call)
    return Culprit(story, call.moment, where)


def _name_of(context: RuleContext, id: str) -> str:
    """The tool that a call id named, from the run's calls or the state."""
    names = [tool.name for tool in context.run_calls.tools if tool.start.id == id]

    def note(parts: MessageParts) -> None:
        names.extend(use.name for use in parts.tool_uses if use.id == id)

    origins.is_in_state(context, note)
    if earlier := context.call.earlier:
        note(earlier.reply)
        origins.holds(earlier.sent, note)
    return next(iter(names), "")
