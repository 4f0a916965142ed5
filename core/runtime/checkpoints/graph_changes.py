"""Checks that a stored checkpoint names no node or field that the graph has since lost."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from graphdbg.core import wording
from graphdbg.core.runtime.building.program import Program
from graphdbg.core.runtime.checkpoints.writer import thaw_task
from graphdbg.core.runtime.errors import CheckpointError

if TYPE_CHECKING:
    from graphdbg.core.runtime.execution.loop import Run

_WAY_OUT = "Restore the name, use a new thread, or move this one on with `update_state`."


def check_fields(program: Program, thread: str, fields: Iterable[str]) -> None:
    if lost := [name for name in dict.fromkeys(fields) if name not in program.state.stored]:
        raise CheckpointError(
            f"The thread {thread!r} holds {wording.listing(lost)}, which the graph's state no "
            f"longer has. {_WAY_OUT}"
        )


def check_plan(run: Run) -> None:
    """Check what is to run next, what a join waits to run, and what finished tasks left."""
    schedule, program, writer = run.schedule, run.program, run.writer
    pending = [*schedule.names, *(send.node for send in schedule.sends), *schedule.deferred]
    if writer and writer.current:
        pending += [key.rpartition(":")[2] for key in writer.current.joins]
        for record in (run.progress or {}).values():
            check_fields(program, writer.thread, (field for field, _ in record.writes or ()))
            if record.writes is not None:
                pending += [target.node for target in thaw_task(record._replace(writes=()))[1]]
    if lost := [name for name in dict.fromkeys(pending) if name not in program.nodes]:
        hint = wording.suggestion(lost[0], program.names, "nodes")
        raise CheckpointError(
            f"The checkpoint was about to run {wording.listing(lost)}, which the graph no longer "
            f"has. {hint} {_WAY_OUT}"
        )
