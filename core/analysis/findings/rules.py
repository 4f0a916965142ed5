"""The list of rules, with each one's name, severity and description.

They are applied in order, so one that explains a cause comes before those that see its effects.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from graphdbg.core.analysis.findings import (
    blocking,
    defaults,
    in_place,
    interrupts,
    joins,
    loops,
    reducers,
    routing,
    saving,
    schema,
    structure,
    threads,
    writes,
)
from graphdbg.core.analysis.findings.agents import (
    message_order,
    message_writes,
    replies,
    request_size,
    tools,
)
from graphdbg.core.analysis.findings.context import RuleContext, RuleMatch
from graphdbg.core.analysis.findings.triggers import Trigger
from graphdbg.core.events import Severity
from graphdbg.core.recording.causes import TopologyIndex

_INPUT: tuple[Trigger, ...] = ("input",)
_FAILURE: tuple[Trigger, ...] = ("failed",)
_MODEL: tuple[Trigger, ...] = ("model call",)
_END: tuple[Trigger, ...] = ("finished", "failed")
_CUT_SHORT: tuple[Trigger, ...] = ("failed", "interrupted")
"""Tasks may have finished in a round that does not reach its commit."""
_ODDITY: tuple[Trigger, ...] = ("oddity", *_CUT_SHORT)


class Rule(NamedTuple):
    """One kind of mistake, and the functions that detect it."""

    name: str
    severity: Severity
    """Where a rule can only guess, it gives a hint instead."""
    description: str
    check_run: Callable[[RuleContext], Iterable[RuleMatch]]
    triggers: tuple[Trigger, ...]
    """It is applied at any of these."""
    check_structure: Callable[[TopologyIndex], Iterable[RuleMatch]] | None = None
    """Detects it with no run, for `graphdbg check`."""


_RULES = (
    Rule(
        "write-conflict",
        "error",
        "Parallel nodes, Sends or subgraphs wrote a field that has no reducer",
        writes.conflict,
        _FAILURE,
    ),
    Rule(
        "not-an-update",
        "error",
        "A node returned something that is no update",
        writes.not_an_update,
        _ODDITY,
    ),
    Rule(
        "unknown-key",
        "warning",
        "A key of an update or of the input is not in the state, and was dropped",
        writes.unknown_key,
        ("input", *_ODDITY),
    ),
    Rule(
        "lost-assignment",
        "warning",
        "A node or router changed its own copy of the state and did not return the change",
        in_place.lost_assignment,
        ("input", *_ODDITY),
    ),
    Rule(
        "mutation-in-place",
        "warning",
        "A value in the state changed without an update",
        in_place.mutation,
        _ODDITY,
    ),
    Rule(
        "mutating-reducer",
        "warning",
        "A reducer changed one of its arguments",
        in_place.mutating_reducer,
        ("oddity",),
    ),
    Rule(
        "duplicated-items",
        "warning",
        "A node or subgraph wrote back what it was given, and the reducer added it again",
        reducers.duplicated,
        ("reduced",),
    ),
    Rule(
        "not-cleared",
        "hint",
        "An empty or zero write left a field with a reducer as it was",
        reducers.not_cleared,
        ("reduced",),
    ),
    Rule(
        "missing-reducer",
        "hint",
        "A write that looks like an addition replaced a list, set or dict",
        reducers.missing,
        ("replaced",),
    ),
    Rule(
        "unreachable-node",
        "warning",
        "No path from START leads to a node",
        structure.unreachable_in_run,
        _INPUT,
        structure.unreachable,
    ),
    Rule(
        "route-not-in-map",
        "error",
        "A router returned a result that its map lacks",
        routing.not_in_map,
        _FAILURE,
    ),
    Rule(
        "unknown-target",
        "error",
        "A router, `Command` or `Send` named something that is not a node",
        routing.unknown_target,
        ("input", "choice", *_CUT_SHORT),
        structure.unknown_target,
    ),
    Rule(
        "goto-beside-edge",
        "warning",
        "A node returned `Command(goto=...)`, and its edge was followed as well",
        routing.goto_beside_edge,
        ("choice",),
        structure.goto_beside_edge,
    ),
    Rule(
        "join-runs-twice",
        "warning",
        "A node ran once for each parallel branch instead of waiting for them all",
        joins.runs_twice,
        ("branches",),
    ),
    Rule(
        "join-never-fires",
        "warning",
        "The run ended while a join still waited",
        joins.never_fires,
        ("finished",),
    ),
    Rule(
        "repeated-tool-call",
        "warning",
        "A model made the same tool call three times running, with the same result",
        tools.repeated,
        ("conversation", "failed"),
    ),
    Rule(
        "endless-loop",
        "error",
        "A loop repeats the same state, or has no way out",
        loops.endless,
        ("step", "failed"),
        structure.closed_loop,
    ),
    Rule(
        "recursion-limit",
        "error",
        "The run used up its steps",
        loops.recursion_limit,
        _FAILURE,
    ),
    Rule(
        "hidden-field",
        "error",
        "A node or router read a field that its type hint leaves out",
        schema.hidden_field,
        ("input", "step", *_CUT_SHORT),
    ),
    Rule(
        "unset-field",
        "error",
        "A field was read before anything set it",
        schema.unset_field,
        _FAILURE,
    ),
    Rule(
        "ignored-default",
        "warning",
        "A declared default had no effect, because of a reducer or in a TypedDict",
        defaults.ignored,
        ("input", "step", *_CUT_SHORT),
    ),
    Rule(
        "invalid-value",
        "error",
        "A value failed the state's validation after its writer had finished",
        schema.invalid_value,
        _FAILURE,
    ),
    Rule(
        "unsaveable-value",
        "error",
        "The program's checkpointer cannot save a value that was written, sent or given as input",
        saving.unsaveable_value,
        _ODDITY,
    ),
    Rule(
        "swallowed-interrupt",
        "error",
        "An `except` caught an `interrupt()`, so the run did not pause",
        interrupts.swallowed,
        _ODDITY,
    ),
    Rule(
        "repeats-on-resume",
        "hint",
        "Code before an `interrupt()` has effects, and runs again on resume",
        interrupts.repeats_on_resume,
        ("interrupted",),
    ),
    Rule(
        "store-read-now",
        "warning",
        "A fork read the real store as it is now, since the recording does not hold that read",
        lambda context: (),  # It is noted as the read is made.
        (),
    ),
    Rule(
        "not-as-it-was",
        "warning",
        "A fork has a value as it is now, or lacks it, since the recording does not hold it",
        lambda context: (),  # It is noted as the fork starts.
        (),
    ),
    Rule(
        "interrupt-without-checkpointer",
        "warning",
        "The run paused, and the graph has no checkpointer to resume from",
        threads.no_checkpointer,
        ("interrupted",),
    ),
    Rule(
        "question-changes-on-resume",
        "hint",
        "On resume a node asked something else, and the old answer was applied to it",
        interrupts.question_changed,
        ("pause",),
    ),
    Rule(
        "new-input-while-paused",
        "warning",
        "New input started a paused thread again, in place of resuming it",
        threads.input_while_paused,
        _INPUT,
    ),
    Rule(
        "memory-lost-between-turns",
        "warning",
        "A second call with one thread id started empty",
        threads.memory_lost,
        _INPUT,
    ),
    Rule(
        "history-resent",
        "warning",
        "The input repeated what the thread held, and was added to it",
        threads.history_resent,
        _INPUT,
    ),
    Rule(
        "value-changes-when-saved",
        "warning",
        "The checkpointer gave a value back as another type",
        saving.changed_when_saved,
        ("input", "pause", "resume"),
    ),
    Rule(
        "blocking-call-in-async",
        "hint",
        "An async node held up the event loop for half a second or more",
        blocking.held_the_loop,
        _ODDITY,
    ),
    Rule(
        "unanswered-tool-call",
        "error",
        "A request had a tool call with no result straight after it",
        message_order.unanswered_tool_call,
        ("conversation",),
    ),
    Rule(
        "orphaned-tool-result",
        "error",
        "A request had a tool result with no call before it",
        message_order.orphaned_tool_result,
        ("conversation",),
    ),
    Rule(
        "system-message-midway",
        "error",
        "A request that was refused had a system message in mid-conversation",
        message_order.system_message_midway,
        ("conversation",),
    ),
    Rule(
        "trim-has-no-effect",
        "warning",
        "A shorter list was written to `add_messages`, which removed nothing",
        message_writes.trim_has_no_effect,
        ("messages",),
    ),
    Rule(
        "reply-stored-as-human",
        "warning",
        "A model's reply was written as bare text, and became the user's message",
        message_writes.reply_stored_as_human,
        ("messages",),
    ),
    Rule(
        "reply-cut-short",
        "warning",
        "A reply stopped at a token limit or a filter, and nothing checks for that or asks again",
        replies.cut_short,
        ("calls", *_CUT_SHORT),
    ),
    Rule(
        "structured-output-missing",
        "warning",
        "A model did not give the structured reply that was required, and was not asked again",
        replies.structured_output_missing,
        _END,
    ),
    Rule(
        "invalid-tool-call",
        "warning",
        "A tool call's arguments were not JSON, and the model was never told",
        replies.invalid_tool_call,
        _END,
    ),
    Rule(
        "tool-call-never-run",
        "warning",
        "The run ended without running a tool that the model asked for",
        replies.tool_call_never_run,
        ("finished",),
    ),
    Rule(
        "tools-not-bound",
        "warning",
        "The graph waits for tool calls from a model that was offered no tools",
        tools.not_bound,
        _END,
    ),
    Rule(
        "tool-missing-from-node",
        "warning",
        "A model called a tool that it was offered, and that the tool node lacks",
        tools.missing_from_node,
        ("calls", *_CUT_SHORT),
    ),
    Rule(
        "tool-command-dropped",
        "warning",
        "A tool returned a `Command` that its node did not pass on",
        tools.command_dropped,
        ("calls",),
    ),
    Rule(
        "retry-repeats-tool",
        "warning",
        "A retry policy ran a tool again that had succeeded",
        tools.run_again_by_retry,
        ("tool call",),
    ),
    Rule(
        "near-context-limit",
        "warning",
        "A request used 80% of its model's context, or was refused as too long",
        request_size.near_context_limit,
        _MODEL,
    ),
    Rule(
        "changing-prompt-prefix",
        "hint",
        "A small change at the start of a long prompt defeats the provider's cache",
        request_size.changing_prefix,
        _MODEL,
    ),
)
RULES = {rule.name: rule for rule in _RULES}
