"""Rules for a thread that is not carried from one graph call to the next as its caller expects."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from graphdbg.core.analysis.findings.agents import origins
from graphdbg.core.analysis.findings.call_memory import outline
from graphdbg.core.analysis.findings.context import RuleContext, RuleMatch, member
from graphdbg.core.analysis.findings.function_source import SourceLine, source_of
from graphdbg.core.analysis.findings.syntax import callee
from graphdbg.core.analysis.messages import fields_of, items_of
from graphdbg.core.events import Moment, RunEnded, RunStarted, Value
from graphdbg.core.recording.position import CallState, call_state
from graphdbg.core.recording.reader import Cursor
from graphdbg.core.targets import PROJECT_FILE, split_target
from graphdbg.core.topology import NodePath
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
    planned = [task.node for task in context.before.tasks] if context.before else []
    path, where = _paused_at(context, ended, next(iter(planned), ""))
    codes = [each.code for each in context.topology_index.nodes.values()]
    if any(_is_served(file) for each in codes if (file := source_of(each).start.file)):
        return
    message = (
        f"The run paused {'in' if ended.questions else 'at'} {code('/'.join(path))}, but the graph"
        " has no checkpointer, so the program can never resume it. Compile it with"
        " `checkpointer=InMemorySaver()`, and give each call a `thread_id`."
    )
    yield RuleMatch("", message, path[:1], where, explains=("without checkpointer",))


def _paused_at(context: RuleContext, ended: RunEnded, planned: str) -> tuple[NodePath, SourceLine]:
    """The node that asked, in whichever subgraph, or else the one that was about to run."""
    path, source = [planned], context.source(planned)
    if ended.questions:
        asked: Moment[Any] = context.recording.moment(ended.questions[0].moment)
        path, source = [*asked.path, asked.event.node], origins.source_at(context, asked)
    return tuple(path), source.find(lambda part: callee(part) == "interrupt")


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
    given = [items_of(value) or [value] for value in fields_of(context.input).values()]
    if any(parts.answers for messages in given for each in messages for parts in outline(each)):
        return  # A result in the tool's place is how a caller refuses a call.
    nodes = tuple({task.node: None for task in earlier.unfinished})
    path, where = _paused_at(context, ended, nodes[0])
    if ended.questions:
        question = brief(ended.questions[0].value, 50)
        what = f"{code('/'.join(path))} was waiting for an answer to {question}"
        fix = "Pass `Command(resume=answer)` to answer it."
    else:
        what, fix = f"{listing(nodes)} was waiting to run", "Pass `None` as the input to go on."
    message = (
        f"{what}, but the next call on the thread gave new input, so that was dropped and the"
        f" graph started again. {fix}"
    )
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
    is_same_graph = _making(context, earlier) == _making(context, context.moment)
    yield RuleMatch("", message, certain=bool(field) and is_same_graph)


def _making(context: RuleContext, moment: Moment) -> tuple[str, list[str]]:
    """Where a run's graph was compiled, and its prompts. Prebuilt agents differ in little else."""
    identity = context.recording.frame(moment.run).identity
    innermost = identity.rpartition("#")[0].rpartition(" ")[2]
    # A function that builds it may be called from anywhere. At the top level, the line counts.
    place = innermost if ":" in innermost else identity.rpartition(".")[0]
    return place, [node.prompt for node in context.recording.topology(moment).nodes]


def _earlier_call(context: RuleContext, thread: str) -> Moment[RunStarted] | None:
    before = Cursor(context.moment.run - 1, context.moment.branch)
    for moment in islice(context.recording.walk(RunStarted, at=before, backwards=True), _RUNS):
        other = moment.event
        if not moment.path and _test_of(other) != _test_of(
            context.recording.frame(context.moment.run)
        ):
            return None
        is_ours = not moment.path and thread in (other.thread, other.unsaved_thread)
        if is_ours and bool(other.saver) != bool(context.run_start.saver):
            return None  # One graph keeps the thread, and the other is only given its config.
        if is_ours and context.graph_mark(moment.run) == context.graph_mark(context.moment.run):
            return moment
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
