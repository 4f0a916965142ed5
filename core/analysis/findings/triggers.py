"""When each rule is applied. Most steps and calls are ordinary, and so meet few of the rules."""

from __future__ import annotations

from typing import Literal

from graphdbg.core.analysis.findings.call_memory import SeenCall
from graphdbg.core.analysis.findings.context import RuleContext
from graphdbg.core.events import Ending, RunEnded
from graphdbg.core.values.tree import Box

Trigger = (
    Literal["input", "step", "edit", "resume"]  # What made a checkpoint.
    | Ending
    | Literal["model call", "conversation", "tool call"]
    # What a step had in it.
    | Literal["oddity", "pause", "choice", "reduced", "replaced", "messages", "calls", "branches"]
)


def triggers_of(context: RuleContext) -> frozenset[Trigger]:
    if type(event := context.moment.event) is RunEnded:
        return frozenset([event.status])
    if context.after is None:
        return frozenset(_in_call(context.call))
    if context.after.source != "step":
        return frozenset([context.after.source])
    return frozenset(_in_step(context))


def _in_call(call: SeenCall) -> list[Trigger]:
    if not call.is_model:
        return ["tool call"] if call.start.kind == "tool" else []
    is_plain = call.is_short_text and not call.end.failure
    return ["model call"] if is_plain else ["model call", "conversation"]


def _in_step(context: RuleContext) -> list[Trigger]:
    """An `oddity` is anything that a task did besides returning a sound update."""
    progress, fields = context.progress, context.topology_index.fields
    found: list[Trigger] = ["step"]
    for done in progress.finished.values():
        is_lost = done.dropped or done.assigned or done.deleted or done.ignored is not None
        if is_lost or done.mutated or done.swallowed or done.unsaveable or done.blocked:
            found.append("oddity")
        if done.goto:
            found.append("choice")
    for routes in progress.routes.values():
        found.append("choice")
        if any(route.assigned for route in routes):
            found.append("oddity")
    for merge in progress.merges:
        if merge.mutated or merge.update_mutated:
            found.append("oddity")
        if (field := fields.get(merge.field)) is None:
            continue
        if field.messages:
            found.append("messages")
        if field.reducer:
            found.append("reduced")
        elif type(merge.old) is Box:
            found.append("replaced")
    if progress.failed:
        found.append("oddity")
    if progress.halted or progress.interrupted:
        found.append("pause")
    if context.call_memory.has_calls or progress.inner_calls:
        found.append("calls")
    if context.recent.branched:
        found.append("branches")
    return found
