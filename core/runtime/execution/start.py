"""The start of a run: at its input, at a checkpoint, or at a debugger's seed."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, NamedTuple

from graphdbg.core.runtime.checkpoints import graph_changes
from graphdbg.core.runtime.checkpoints.savers import Checkpoint, id_number
from graphdbg.core.runtime.checkpoints.writer import (
    CheckpointWriter,
    commands_of,
    members_of,
    thaw,
    thaw_task,
)
from graphdbg.core.runtime.errors import (
    CheckpointError,
    EmptyInputError,
    GraphInterrupt,
    InvalidUpdateError,
)
from graphdbg.core.runtime.execution import task_reports
from graphdbg.core.runtime.execution.return_values import check_result, read_result
from graphdbg.core.runtime.execution.schedule import Schedule
from graphdbg.core.runtime.execution.task import Task
from graphdbg.core.runtime.types import Command
from graphdbg.core.tap import Controller, Seed, Target, Writes
from graphdbg.core.topology import END, START

if TYPE_CHECKING:
    from graphdbg.core.runtime.execution.loop import Run

_EDITS = ("update", "fork")


class Replay(NamedTuple):
    """The root graph went back in time, so a subgraph that remembers must go back with it."""

    before: int
    visited: set[str]


class _Past(NamedTuple):
    """How a run relates to the checkpoint that it loaded."""

    exists: bool = False
    travels: bool = False
    """It was asked for by id, to run again from there."""
    superseded: bool = False
    resumed_above: bool = False
    """The parent task ran before, so this is the call that it made then."""


_NO_PAST = _Past()


def enter(run: Run) -> None:
    run.values, run.schedule, run.step = run.program.state.initial(), Schedule(), -2
    past = _NO_PAST
    if run.controller and (seed := _ask_for_seed(run, run.controller)):
        _plant(run, seed)
        if seed.resumes:
            return
        past = _Past(exists=True)
    elif run.writer:
        past = _load(run, run.writer)
        if run.controller and run.graph.checkpointer is True:
            run.controller.found(run.step, run.values)
    run.last_step = _allowance(run)

    given = run.input
    is_command = isinstance(given, Command)
    resumes = past.exists and (past.resumed_above or given is None or is_command)
    saved = run.writer.current if run.writer and resumes else None
    forks = bool(saved and past.travels and (past.superseded or saved.source not in _EDITS))
    if is_command or past.exists:
        _apply_commands(run, past, resumes, forks)
    if resumes:
        _resume(run, past, forks)
    elif given is None:
        raise EmptyInputError(
            "The input is None, which resumes a thread, and there is nothing to resume. "
            "Pass a dict, even an empty one."
        )
    else:
        run.schedule.replace(run.program, given)
        run.loose_answers = None
        run.step += 1
        if run.writer:
            run.writer.commit("input", run.step, run.values, run.schedule)


def apply_command(run: Run, writes: Writes, targets: list[Target]) -> None:
    """Change the current checkpoint, without making a new one."""
    task = Task(run, run.program.start, 0)
    # LangGraph merges all the Commands given at one checkpoint as one step, so they can conflict.
    for batch in [[write] for write in writes] if run.program.strict else [writes]:
        task.writes = batch
        run.merge([task])
    run.schedule.add(run.program, targets)


def _allowance(run: Run) -> int:
    """As in LangGraph, two more than the limit: a fresh run spends them on taking its input."""
    limit: int = run.config["recursion_limit"]
    return run.step + limit + 2


def _ask_for_seed(run: Run, controller: Controller) -> Seed | None:
    seed = controller.seed()
    if amended := controller.amended:
        from graphdbg.core.runtime.execution.call_setup import configure

        configure(run, amended.config, amended.context)
        run.shares_config = True
    run.progress = run.loose_answers = None
    run.approved = False
    run.store, run.cache = run.own_store(), None if controller.skips_cache else run.graph.cache
    return seed


def _plant(run: Run, seed: Seed) -> None:
    snapshot, program = seed.snapshot, run.program
    run.values, run.step = program.state.adopt(snapshot.values), snapshot.step
    run.schedule.plant(program, snapshot)
    run.answers_by_id = run.replay = None
    if run.writer:
        run.writer.branch()
        run.writer.commit("fork", run.step, run.values, run.schedule)
    if seed.resumes:
        if run.events:  # It has not heard of the seed, and no `began` is reported for one.
            run.events.began(snapshot, True)
        run.last_step = _allowance(run) if snapshot.last_step is None else snapshot.last_step
        run.approved, run.has_output = seed.approved, True
        graph_changes.check_plan(run)
        if seed.hold:
            raise GraphInterrupt


def _load(run: Run, writer: CheckpointWriter) -> _Past:
    settings, parent = run.config["configurable"], run.parent
    root = run
    while root.parent:
        root = root.parent.run
    wanted = (root.config["configurable"].get("checkpoint_map") or {}).get(run.namespace)
    if not (wanted or parent or settings.get("checkpoint_ns")):
        wanted = settings.get("checkpoint_id")
    resumed_above = bool(parent and (parent.attempt > 1 or parent.run.progress is not None))
    answers = isinstance(run.input, Command) and run.input.resume is not None
    if wanted:
        saved = writer.open(id=id_number(wanted))
        if saved is None:
            raise CheckpointError(f"The thread {writer.thread!r} has no checkpoint {wanted}.")
    elif parent and run.replay:
        place, resumed_above = run.namespace.rpartition(":")[0] or run.namespace, False
        saved = writer.open(before=None if place in run.replay.visited else run.replay.before)
        run.replay.visited.add(place)
    else:
        saved = writer.open()
    if saved is None:
        return _NO_PAST
    graph_changes.check_fields(run.program, writer.thread, members_of(saved.values))
    run.values, run.schedule, run.step = writer.values(), writer.schedule(), saved.step
    travels = bool(wanted and (parent or not answers))
    if travels and not parent:
        run.replay = Replay(_replay_bound(saved), set())
    return _Past(True, travels, saved.id != writer.head, resumed_above)


def _replay_bound(saved: Checkpoint) -> int:
    return saved.parent if saved.source in _EDITS and saved.parent else saved.id


def _apply_commands(run: Run, past: _Past, resumes: bool, forks: bool) -> None:
    """Apply the Commands given at this checkpoint before, and then the one given now."""
    writer, program = run.writer, run.program
    writes: list[tuple[str, Any]] = []
    targets: list[Target] = []
    for record in commands_of(writer.current) if writer and writer.current else ():
        old_writes, old_targets = thaw_task(record)
        writes += old_writes
        targets += old_targets
        if record.answers and resumes and not past.travels:
            run.loose_answers = thaw(record.answers, "resume")
    command = run.input
    if isinstance(command, Command):
        if command.update or command.goto:
            run.loose_answers = None
        new_writes, new_targets = _read_command(run, command, past)
        if resumes or not program.strict:
            writes += new_writes
            targets += new_targets
        if writer and resumes and not forks:
            # LangGraph keeps an answer, and gives it to the next question if none comes with it.
            answers = None if program.strict else run.loose_answers
            writer.note_command(new_writes, new_targets, answers)
    if writes or targets:
        apply_command(run, writes, targets)


def _read_command(run: Run, command: Command[Any], past: _Past) -> tuple[Writes, list[Target]]:
    program, writer, answer = run.program, run.writer, command.resume
    if command.graph == Command.PARENT:
        raise InvalidUpdateError("A Command that is the input has no parent graph to go to.")
    if answer is None and not (command.update or command.goto):
        raise EmptyInputError("The Command has no `resume`, `update` or `goto`. None is no answer.")
    if answer is not None and not (writer or past.exists):
        raise RuntimeError("`Command(resume=...)` needs a graph compiled with a checkpointer.")
    if isinstance(answer, dict) and all(re.fullmatch("[0-9a-f]{32}", str(key)) for key in answer):
        run.answers_by_id = answer
    elif answer is not None:
        if writer and len(waiting := writer.open_questions()) > 1:
            raise RuntimeError(
                f"{len(waiting)} interrupts are waiting, so say which answer is for which: "
                "`Command(resume={interrupt.id: answer, ...})`."
            )
        run.loose_answers = [answer]
    writes, goto, dropped = read_result(program, program.editor, command)
    if program.strict:
        check_result(program, program.editor, goto, dropped)
    return writes, [t for t in goto if t.node in program.targets and t.node != END]


def _resume(run: Run, past: _Past, forks: bool) -> None:
    writer = run.writer
    run.progress, run.approved = {}, True
    if writer and writer.current and not past.travels:
        run.progress = {
            key: record._replace(writes=None) if past.superseded else record
            for key, record in writer.current.progress.items()
        }
    graph_changes.check_plan(run)
    if writer and forks:
        run.step += 1
        writer.commit("fork", run.step, run.values, run.schedule)
    run.show_values()
    if run.tap and START not in run.schedule.names:
        task_reports.began(run.tap, run, True)
