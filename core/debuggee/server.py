"""The server that answers a session's requests, inside the program's process."""

from __future__ import annotations

import contextlib
import dataclasses
import sqlite3
import sys
from collections import ChainMap
from collections.abc import Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from graphdbg.core.analysis.evaluation import Evaluator, evaluate_at, show
from graphdbg.core.analysis.stop_rule import StopRule
from graphdbg.core.debuggee import new_runs
from graphdbg.core.debuggee.editing.editor import Editor
from graphdbg.core.debuggee.editing.settings import edited_call, setting_path
from graphdbg.core.debuggee.editing.store_edits import store_edit
from graphdbg.core.debuggee.host import Host
from graphdbg.core.debuggee.memories import memory_of
from graphdbg.core.debuggee.seed import resumption
from graphdbg.core.engines import Engines
from graphdbg.core.engines.interface import EngineError
from graphdbg.core.errors import Refused
from graphdbg.core.events import (
    Answered,
    Edited,
    Exited,
    Planned,
    RunEnded,
)
from graphdbg.core.protocol import (
    EditAction,
    Goal,
    PrintedValue,
    ReplayChoices,
    Request,
    RunSettings,
    Stop,
    dispatch,
)
from graphdbg.core.recording.calls import ended_at
from graphdbg.core.recording.position import CallState, Position, call_state, locate
from graphdbg.core.recording.reader import Cursor
from graphdbg.core.recording.store_items import Address
from graphdbg.core.schemas import by_name
from graphdbg.core.tap import UNSET, Restart
from graphdbg.core.topology import Topology
from graphdbg.core.values.capture import capture
from graphdbg.core.values.paths import Path
from graphdbg.core.values.restore import RestoreError, find_class
from graphdbg.core.values.tree import RECORDS, Box

if TYPE_CHECKING:
    from graphdbg.core.protocol import InputField

_MIDSTEP = ("task_start", "call_start", "call_end", "task_end")


class Server:
    """Implements `Debuggee`, where each request is described."""

    def __init__(self, host: Host, engines: Engines) -> None:
        self._host, self._engines = host, engines

    def handle(self, request: Request) -> Any:
        try:
            with self._host.log.lock:
                # What the user's expressions find in a store is what it held there.
                self._host.stores.cursor = next(
                    (a for a in request.arguments if type(a) is Cursor), None
                )
                result = dispatch(self, request)
                self._host.log.flush()
                return result
        except (Restart, sqlite3.OperationalError):
            raise Refused("The recording cannot be written.") from None
        except EngineError as error:
            raise Refused(str(error)) from None

    def input_fields(self) -> list[InputField]:
        from graphdbg.core.debuggee.editing.inputs import input_fields

        return input_fields(self._host.registry.chosen(self._host.recording))

    def context_fields(self) -> list[InputField]:
        from graphdbg.core.debuggee.editing.inputs import context_fields

        return context_fields(self._host.registry.chosen(self._host.recording))

    def start(self, given: Any, goal: Goal, convert: bool, settings: RunSettings) -> None:
        new_runs.start(self._host, given, goal, convert, settings)

    def new_thread(
        self, at: Cursor, given: Any, source: str, goal: Goal, settings: RunSettings
    ) -> Cursor:
        if source:
            given = self._value(locate(self._host.recording, at), source)
        return new_runs.start_thread(self._host, at, given, goal, settings)

    def take_over(self, goal: Goal) -> None:
        self._host.script_state.has_taken_over, self._host.script_state.is_awaited = True, False
        self._host.script.release(goal)

    def graphs(self) -> list[Topology]:
        values = list(self._host.namespace.values())
        values += [each.compiled for each in self._host.registry.compilations.recent]
        return [graph.topology for graph in filter(None, map(self._engines.compiled, values))]

    def stored_threads(self) -> list[str]:
        return self._host.registry.loaded[0][0].stored_threads(self._host.launch.checkpoints)

    def open_thread(self) -> Cursor:
        from graphdbg.core.debuggee.stored_thread import import_thread

        return import_thread(self._host)

    def turn(self, at: Cursor, source: str, goal: Goal) -> Cursor:
        from graphdbg.core.debuggee.editing.inputs import prepare_input

        host, position = self._host, locate(self._host.recording, at)
        root = position.frames[0]
        graph, call = host.registry.root(host.recording, root.frame)
        given = prepare_input(graph, self._value(position, source))
        edited = edited_call(host.recording, call, root.frame, at)
        graph, call = host.registry.prepare(graph, edited, edited is not call)
        memory = memory_of(root) if root.checkpoint else None
        at = at._replace(branch=self._branch_at(at, "turn"))
        host.call(
            graph,
            call._replace(input=given, resume=None),
            goal,
            at.branch,
            like=root.frame,
            memory=memory,
            follows=root.frame,
        )
        return at

    def advance(self, at: Cursor, goal: Goal) -> None:
        self._host.advance(at, goal)

    def aim(self, goal: Goal) -> None:
        host = self._host
        for gate in host.gates:
            if gate is host.script and host.script_state.is_unattended:
                gate.aim(Goal("continue", goal.breakpoints))
            elif not gate.stopped:
                gate.release(goal)

    def wake_script(self, goal: Goal) -> int:
        self._host.abandon_forks()
        if not self._host.script.calls:
            self._host.script.release(goal)
        return self._host.script.branch

    def seek(self, at: Cursor, goal: Goal, backwards: bool) -> Stop | None:
        rule = StopRule(self._host.recording, self._host.evaluator, goal, at.branch)
        return rule.seek(at.moment, backwards)

    def evaluate(self, at: Cursor, source: str) -> PrintedValue:
        return show(self._value(locate(self._host.recording, at), source, copies=True), live=True)

    def edit(self, at: Cursor, action: EditAction, path: Path, source: str) -> Cursor:
        position = locate(self._host.recording, at)
        owner = position.frame_with(str(path[0]))
        here = owner or position.here
        value = None if action == "delete" else self._value(position, source, str(path[0]))
        if action == "set" and (setting := setting_path(position, path)):
            return self._record(
                position, here, self._editor(position, here).configure(setting, value)
            )
        if action == "set" and owner is None and (send := position.send_with(str(path[0]))):
            return self._record(
                position, here, self._editor(position, here).resend(send, path, value)
            )
        editor = self._editor(position, here)
        if action == "write":
            if position.phase != "task_end" or position.task is None:
                raise Refused("`write` changes what a task wrote, so step to a task's end first.")
            event = self._editor(position, position.here).rewrite(position.task, path, value)
            return self._record(position, position.here, event)
        busy = position.phase in _MIDSTEP or (
            here is not position.here and not self._is_stuck(position)
        )
        return self._record(position, here, editor.change(action, path, value, at_commit=busy))

    def goto(self, at: Cursor, nodes: Sequence[str]) -> Cursor:
        position = locate(self._host.recording, at)
        event = self._editor(position, position.here).goto(nodes)
        if position.phase in _MIDSTEP:
            event = event._replace(checkpoint=None)
        return self._record(position, position.here, event)

    def answer(self, at: Cursor, source: str) -> Cursor:
        position = locate(self._host.recording, at)
        event = Answered(position.questions[0].moment, capture(self._value(position, source)).value)
        self._check_resumable(position)
        return self._host.add(self._branch_at(at, "answer"), position.frames[0], event, "end")

    def rerun(self, at: Cursor, label: str) -> Cursor:
        host, position = self._host, locate(self._host.recording, at)
        self._check_resumable(position)
        root = host.registry.root(host.recording, position.moment.run)[0]
        graph = host.registry.record(host.log.recorder, root, (), root)
        at = at._replace(branch=host.log.recorder.fork(at, label, graph))
        if position.status == "failed" and position.next:
            return self._add_plan(at, position.here, position.next)
        return at

    def edit_store(self, at: Cursor, store: str, address: Address, source: str | None) -> Cursor:
        host, position = self._host, locate(self._host.recording, at)
        value = UNSET if source is None else self._value(position, source)
        graph = host.registry.root(host.recording, position.moment.run)[0]
        event = store_edit(host.recording, position, graph, store, address, value)
        return host.stores.edit(event, position, self._branch_at(at, "edit"))

    def edit_reply(self, start: Cursor, end: int | None, source: str) -> Cursor:
        from graphdbg.core.debuggee.replay.edits import edited_end

        position = self._at_call(start, end)
        assert position.call
        event = edited_end(position.call, self._value(position, source))
        branch = self._host.log.recorder.fork(start, "reply")
        return self._host.add(branch, position.here, event, "call_end")

    def edit_request(
        self, start: Cursor, end: int | None, path: Path, source: str, goal: Goal
    ) -> Cursor:
        from graphdbg.core.debuggee.replay.edits import edited_request

        host, position = self._host, self._at_call(start, end)
        assert position.call
        request = edited_request(position.call, path, self._value(position, source))
        at = start._replace(branch=host.log.recorder.fork(start, "request"))
        host.replays.requests[at.branch, at.moment] = request, end
        host.advance(at, goal)
        return at

    def replay_offline(self, run: int, end: Cursor, goal: Goal) -> Cursor:
        from graphdbg.core.debuggee.offline_runs import start_offline

        return start_offline(self._host, run, end, goal)

    def choose_replay(self, choices: ReplayChoices, trusted: str = "") -> None:
        self._host.replays.choose(choices, trusted)

    def check(self, at: Cursor) -> list[str]:
        position = locate(self._host.recording, at)
        self._check_resumable(position)
        graph = self._host.registry.root(self._host.recording, position.moment.run)[0]
        names = [str(name) for name, _ in position.frames[0].values.members()]
        return (
            [] if graph.topology.functional else [n for n in names if not graph.topology.field(n)]
        )

    def locals(self, at: Cursor) -> list[dict[str, str]]:
        ended = self._host.recording.last(RunEnded, Exited, at=at)
        return self._host.error_locals.get(ended.id, []) if ended else []

    def enter_pdb(self, at: Cursor, goal: Goal) -> Cursor:
        from graphdbg.core.debuggee.pdb_entry import arm

        position = locate(self._host.recording, at)
        node = position.here.topology.node(getattr(position.moment.event, "node", ""))
        if position.phase != "task_start" or node is None or not (node.code and node.code.file):
            raise Refused("`pdb` enters a node's function, so step to the start of its task first.")
        at = at._replace(branch=self._branch_at(at, "pdb"))
        graph = self._host.registry.graph(self._host.recording, position.here.frame)
        arm(
            self._host,
            position.task or "",
            (graph.topology.node(node.name) or node).code or node.code,
        )
        self._host.advance(at, goal)
        return at

    def _editor(self, position: Position, here: CallState) -> Editor:
        return Editor(self._host.recording, self._host.registry, position.cursor, here)

    def _at_call(self, start: Cursor, end: int | None) -> Position:
        """At a call's start, with its reply in scope."""
        position = locate(self._host.recording, start)
        self._check_resumable(position)
        call = ended_at(self._host.recording, end) if end else position.call
        return dataclasses.replace(position, call=call)

    def _is_stuck(self, position: Position) -> bool:
        """Whether the whole run has ended here, though the cursor may have gone on to a plan."""
        return position.frames[0].progress.ended is not None

    def _value(
        self, position: Position, expression: str, field: str = "", *, copies: bool = False
    ) -> Any:
        host, owner = self._host, position.frame_with(field)
        spaces = [_classes_in(owner.values.get(field), {}) if owner else {}, host.namespace]
        with contextlib.suppress(Refused):
            graph, call = host.registry.root(host.recording, position.moment.run)
            call = edited_call(host.recording, call, position.moment.run, position.cursor)
            settings = {"config": call.config, "context": call.context}
            spaces.insert(0, {**settings, "runtime": SimpleNamespace(**settings)})
            if home := sys.modules.get(getattr(graph.state_schema, "__module__", "")):
                spaces.append(vars(home))
        spaces.append(_message_classes())
        return evaluate_at(Evaluator(ChainMap(*spaces), copies=copies), position, expression)

    def _check_resumable(self, position: Position) -> None:
        host, run = self._host, position.moment.run
        resumption(host.recording, run, position.cursor).check(
            host.registry.root(host.recording, run)[0].topology
        )

    def _branch_at(self, cursor: Cursor, label: str) -> int:
        """The cursor's own branch if nothing follows it there, or else a new one."""
        host = self._host
        parked = any(
            gate.branch == cursor.branch and cursor.moment in gate.parked for gate in host.gates
        )
        is_served = cursor.branch == host.script.branch and host.script_state.is_server
        if not (is_served or host.recording.goes_on_after(cursor)) or (
            parked and not any(gate.edited for gate in host.gates)
        ):
            return cursor.branch
        return host.log.recorder.fork(cursor, label)

    def _record(self, position: Position, here: CallState, edit: Edited) -> Cursor:
        """Add an edit, and leave the cursor at the same kind of stop as before."""
        host, phase = self._host, position.phase
        branch = self._branch_at(position.cursor, "edit")
        if edit.checkpoint is None and here is not position.here:
            host.add(branch, here, edit, None)
            return position.cursor._replace(branch=branch)
        if edit.checkpoint is None:
            return host.add(branch, here, edit._replace(task=position.task), phase)
        if phase == "commit" or _still_ended(position, here, edit):
            return host.add(branch, here, edit, phase)
        cursor = host.add(branch, here, edit, None)
        shown = call_state(host.recording, position.here.frame, cursor)
        return self._add_plan(cursor, shown, [task.node for task in shown.unfinished])

    def _add_plan(self, cursor: Cursor, here: CallState, nodes: Sequence[str]) -> Cursor:
        return self._host.add(cursor.branch, here, Planned(tuple(dict.fromkeys(nodes))), "plan")


def _still_ended(position: Position, here: CallState, edit: Edited) -> bool:
    """Whether a finished run has still nothing to do, or an interrupted one still waits."""
    assert edit.checkpoint
    if position.status == "interrupted" and edit.action != "goto":
        asking = {task.key for task in edit.checkpoint.tasks} & here.progress.interrupted.keys()
        return bool(asking) or not position.questions
    return position.phase == "end" and not edit.checkpoint.tasks


def _message_classes() -> dict[str, Any]:
    """Those of the library that the program uses, so that an edit can spell any message."""
    for name in "langchain_core.messages", "graphdbg.core.runtime.plain_messages":
        if library := sys.modules.get(name):
            # LangChain loads its names when they are first asked for.
            return {each: getattr(library, each) for each in dir(library) if "Message" in each}
    return {}


def _classes_in(value: Any, found: dict[str, Any]) -> dict[str, Any]:
    """The classes of a field's parts, so that an edit can spell them without importing them."""
    if type(value) is Box and value.kind != "str":
        if value.kind in (*RECORDS, "enum") and value.shape.title not in found:
            with contextlib.suppress(RestoreError):
                found[value.shape.title] = by_name(find_class(value.shape, imports=True))
        for part in value.parts:
            _classes_in(part, found)
    return found
