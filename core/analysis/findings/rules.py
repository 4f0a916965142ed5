"""The list of rules, with each one's name, severity and description.

They are applied in order, so one that explains a cause comes before those that see its effects.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from graphdbg.core.analysis.findings import (
    defaults,
    in_place,
    interrupts,
    joins,
    loops,
    reducers,
    routing,
    schema,
    structure,
    writes,
)
from graphdbg.core.analysis.findings.context import RuleContext, RuleMatch
from graphdbg.core.events import Ending, Severity
from graphdbg.core.recording.causes import TopologyIndex

Trigger = Literal["input", "step", "edit", "resume"] | Ending
"""When a rule is applied: what made a checkpoint, or how a graph call ended."""

_INPUT: tuple[Trigger, ...] = ("input",)
_STEP: tuple[Trigger, ...] = ("step",)
_FAILURE: tuple[Trigger, ...] = ("failed",)
_TASKS: tuple[Trigger, ...] = ("step", "failed", "interrupted")
"""Whenever tasks may have finished, since a round need not reach its commit."""


class Rule(NamedTuple):
    """One kind of mistake, and the functions that detect it."""

    name: str
    severity: Severity
    """Where a rule can only guess, it gives a hint instead."""
    description: str
    check_run: Callable[[RuleContext], Iterable[RuleMatch]]
    triggers: tuple[Trigger, ...]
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
        _TASKS,
    ),
    Rule(
        "unknown-key",
        "warning",
        "A key of an update or of the input is not in the state, and was dropped",
        writes.unknown_key,
        (*_INPUT, *_TASKS),
    ),
    Rule(
        "lost-assignment",
        "warning",
        "A node or router changed its own copy of the state and did not return the change",
        in_place.lost_assignment,
        (*_INPUT, *_TASKS),
    ),
    Rule(
        "mutation-in-place",
        "warning",
        "A value in the state changed without an update",
        in_place.mutation,
        _TASKS,
    ),
    Rule(
        "mutating-reducer",
        "warning",
        "A reducer changed its first argument",
        in_place.mutating_reducer,
        _STEP,
    ),
    Rule(
        "duplicated-items",
        "warning",
        "A node or subgraph wrote back what it was given, and the reducer added it again",
        reducers.duplicated,
        _STEP,
    ),
    Rule(
        "not-cleared",
        "hint",
        "An empty or zero write left a field with a reducer as it was",
        reducers.not_cleared,
        _STEP,
    ),
    Rule(
        "missing-reducer",
        "hint",
        "A write that looks like an addition replaced a list, set or dict",
        reducers.missing,
        _STEP,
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
        (*_INPUT, *_TASKS),
        structure.unknown_target,
    ),
    Rule(
        "goto-beside-edge",
        "warning",
        "A node returned `Command(goto=...)`, and its edge was followed as well",
        routing.goto_beside_edge,
        _STEP,
        structure.goto_beside_edge,
    ),
    Rule(
        "join-runs-twice",
        "warning",
        "A node ran once for each parallel branch instead of waiting for them all",
        joins.runs_twice,
        _STEP,
    ),
    Rule(
        "join-never-fires",
        "warning",
        "The run ended while a join still waited",
        joins.never_fires,
        ("finished",),
    ),
    Rule(
        "endless-loop",
        "error",
        "A loop repeats the same state, or has no way out",
        loops.endless,
        (*_STEP, *_FAILURE),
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
        (*_INPUT, *_TASKS),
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
        (*_INPUT, *_TASKS),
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
        "The program's checkpointer cannot save a value that a node wrote",
        schema.unsaveable_value,
        _TASKS,
    ),
    Rule(
        "swallowed-interrupt",
        "error",
        "An `except` caught an `interrupt()`, so the run did not pause",
        interrupts.swallowed,
        _TASKS,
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
)
RULES = {rule.name: rule for rule in _RULES}
