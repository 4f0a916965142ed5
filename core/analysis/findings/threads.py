"""Rules for a thread that is not carried from one graph call to the next as its caller expects."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from graphdbg.core.analysis.findings.call_memory import outline
from graphdbg.core.analysis.findings.context import RuleContext, RuleMatch, member
from graphdbg.core.analysis.findings.function_source import callee, source_of
from graphdbg.core.analysis.messages import items_of
from graphdbg.core.events import Moment, RunEnded, RunStarted, Value
from graphdbg.core.recording.position import CallState, call_state
from graphdbg.core.recording.reader import Cursor
from graphdbg.core.targets import PROJECT_FILE, split_target
from graphdbg.core.values.chat import conversation_field, is_message_like
from graphdbg.core.values.text import brief
from graphdbg.core.values.tree import Box, kind_of, same, shared_run
from graphdbg.core.wording import code, listing

_RUNS = 64
"""How many runs back an earlier call on the same thread is looked for."""


def no_checkpointer(context: RuleContext) -> Iterator[RuleMatch]:
    ended = context.moment.event
    if context.moment.path or not isinstance(ended, RunEnded) or context.run_start.saver != 0:
        return
    # A graph that the user picked out of a file may be a part of another, which has the saver.
    if not ended.returned and split_target(context.recording.about().get("program", ""))[1]:
        return
    asked = [context.recording.moment(question.moment) for question in ended.questions[:1]]
    planned = [task.node for task in context.before.tasks] if context.before else []
    node = getattr(asked[0].event, "node", "") if asked else next(iter(planned), "")
    path = asked[0].path if asked else ()
    found = context.recording.topology(asked[0] if asked else context.moment).node(node)
    source = source_of(found.code if found else None)
    codes = [each.code for each in context.topology_index.nodes.values()]
    if any(_is_served(file) for each in codes if (file := source_of(each).start.file)):
        return
    message = (
        f"The run paused {'in' if asked else 'at'} {code('/'.join((*path, node)))}, but the graph"
        " has no checkpointer, so the program can never resume it. Compile it with"
        " `checkpointer=InMemorySaver()`, and give each call a `thread_id`."
    )
    where = source.find(lambda part: callee(part) == "interrupt")
    nodes = (path[0] if path else node,)
    yield RuleMatch("", message, nodes, where, explains=("without checkpointer",))


@functools.lru_cache(maxsize=256)
def _is_served(file: str) -> bool:
    """LangGraph's server gives the graphs of its project a checkpointer."""
    return any((folder / PROJECT_FILE).is_file() for folder in Path(file).absolute().parents)


def input_while_paused(context: RuleContext) -> Iterator[RuleMatch]:
    start = context.run_start
    if context.moment.path or not start.thread:
        return
    if (earlier := previous_turn(context)) is None:
        return
    ended = earlier.progress.ended
    if not (ended and ended.status == "interrupted" and earlier.unfinished):
        return
    nodes = tuple({task.node: None for task in earlier.unfinished})
    if ended.questions:
        what = f"for an answer to {brief(ended.questions[0].value, 50)}"
        fix = "Pass `Command(resume=answer)` to answer it."
    else:
        what, fix = "to run", "Pass `None` as the input to go on."
    message = (
        f"{listing(nodes)} was waiting {what}, but the next call on the thread gave new input, so"
        f" that was dropped and the graph started again. {fix}"
    )
    where = context.source(nodes[0]).find(lambda part: callee(part) == "interrupt")
    yield RuleMatch("+".join(nodes), message, nodes, where)


def memory_lost(context: RuleContext) -> Iterator[RuleMatch]:
    start = context.run_start
    thread = start.thread or start.unsaved_thread
    if context.moment.path or not thread or start.saver is None or _has_past(context):
        return
    if (earlier := _earlier_call(context, thread)) is None:
        return
    # On the same checkpointer, it was deleted on purpose. The same input is a repeat, not a turn.
    if (start.saver and earlier.event.saver == start.saver) or same(
        start.input, earlier.event.input
    ):
        return
    assert context.after
    held = call_state(context.recording, earlier.frame, context.cursor).values
    field = conversation_field(context.topology_index.topology, held)
    if field and _is_handed_back(member(held, field), member(context.after.values, field)):
        return
    if not (field or start.saver):
        return  # With no state worth keeping, the id may be only for tracing.
    cause = (
        "it used a new checkpointer. Make one, and compile every graph with it"
        if start.saver
        else "the graph has no checkpointer. Compile it with one"
    )
    lost = f"the {member(held, field).size} messages" if field else "the state"
    message = (
        f"The thread {code(thread)} started empty, without {lost} of the call before, because"
        f" {cause}."
    )
    yield RuleMatch("", message, certain=bool(field))


def _earlier_call(context: RuleContext, thread: str) -> Moment[RunStarted] | None:
    before = Cursor(context.moment.run - 1, context.moment.branch)
    for moment in islice(context.recording.walk(RunStarted, at=before, backwards=True), _RUNS):
        other = moment.event
        if not moment.path and _test_of(other) != _test_of(
            context.recording.frame(context.moment.run)
        ):
            return None
        if not moment.path and thread in (other.thread, other.unsaved_thread):
            is_alike = context.graph_mark(moment.run) == context.graph_mark(context.moment.run)
            return moment if is_alike else None
    return None


def _test_of(start: RunStarted) -> str:
    return start.origin.test if start.origin else ""


def _is_handed_back(held: Value, given: Value) -> bool:
    """Whether the caller keeps the conversation itself: its input has more than a new turn."""
    earlier = {key for each in items_of(held) for key in _said(each)}
    turns = [key for each in items_of(given) for key in _said(each) if key[0] != "system"]
    return not earlier or len(turns) > 1 or any(key in earlier for key in turns[:-1])


def history_resent(context: RuleContext) -> Iterator[RuleMatch]:
    if not (context.after and _has_past(context)):
        return
    for name, field in context.topology_index.fields.items():
        given, now = member(context.input, name), member(context.after.values, name)
        if not (field.reducer and kind_of(given) == kind_of(now) == "list"):
            continue
        if 1 < given.size < now.size and (count := _resent(given, now)):
            message = (
                f"The input for {code(name)} began with {count} item{'s' * (count > 1)} that the"
                f" thread already held, and the reducer added {'them' if count > 1 else 'it'}"
                f" again, making {now.size}. With a checkpointer, pass only what is new."
            )
            yield RuleMatch(name, message)


def _resent(given: Box, now: Box) -> int:
    """How many of the input's first items the field held before the input was added to its end."""
    held = now.size - given.size
    if not is_message_like(given.get(-1)):
        return held if held < given.size and shared_run(given, now) >= held else 0
    sent = [key for each in given.flat() for key in _said(each)]
    if sent != [key for each in now.flat(held) for key in _said(each)]:
        return 0
    earlier = [key for key in sent[:-1] if key[0] != "system"]
    old = [key for each in islice(now.flat(), held) for key in _said(each) if key[0] != "system"]
    if not (earlier and old and set(earlier) <= set(old)):
        return 0
    # A fixed opening, such as a greeting or an example, is not the thread's history.
    has_reply = any(role == "assistant" for role, _ in earlier)
    return len(earlier) if has_reply or earlier[0] == old[0] else 0


def _said(message: Value) -> list[tuple[str, str]]:
    return [(parts.role, parts.text) for parts in outline(message)]


def previous_turn(context: RuleContext) -> CallState | None:
    """The thread as the new input found it. None if it has since moved on, as in another worker."""
    if not (context.run_start.follows and context.after and _has_past(context)):
        return None
    earlier = call_state(context.recording, context.run_start.follows, context.cursor)
    # The raw input takes one step, and applying it another.
    is_next = earlier.checkpoint and context.after.step <= earlier.checkpoint.step + 2
    return earlier if is_next else None


def _has_past(context: RuleContext) -> bool:
    """Whether the input was applied to a thread that already had steps."""
    return bool(context.after and context.after.step > 0)
