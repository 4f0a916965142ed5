"""What a session can ask of the program's process. Arguments and results are plain data."""

from __future__ import annotations

import contextlib
import sqlite3
import sys
from collections import ChainMap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from graphdbg.core.debug.editing.editor import Action, Editor
from graphdbg.core.debug.editing.hints import by_name
from graphdbg.core.debug.errors import Refused
from graphdbg.core.debug.evaluation import Evaluator
from graphdbg.core.debug.goals import Goal, Judge, Stop
from graphdbg.core.debug.paths import Path
from graphdbg.core.debug.position import Position, Standing, locate, standing
from graphdbg.core.debug.program import handover
from graphdbg.core.debug.program.host import Host, memory_of
from graphdbg.core.debug.program.resumption import resumption
from graphdbg.core.debug.queries.printing import Shown, evaluate_at, show
from graphdbg.core.events import Answered, Edited, Planned
from graphdbg.core.recording.capture import capture
from graphdbg.core.recording.display import brief
from graphdbg.core.recording.failures import own_frames
from graphdbg.core.recording.history import Cursor
from graphdbg.core.recording.restore import RestoreError, find_class
from graphdbg.core.recording.values import RECORDS, Box
from graphdbg.core.tap import Restart
from graphdbg.core.topology import Topology

if TYPE_CHECKING:
    from graphdbg.core.debug.editing.inputs import InputField

_MIDSTEP = ("task_start", "task_end")


class Requests:
    def __init__(self, host: Host) -> None:
        self._host = host

    def handle(self, name: str, *arguments: Any) -> Any:
        try:
            with self._host.journal.lock:
                result = getattr(self, name)(*arguments)
                self._host.journal.flush()
                return result
        except (Restart, sqlite3.OperationalError):
            raise Refused("The recording cannot be written.") from None

    def input_fields(self) -> list[InputField]:
        from graphdbg.core.debug.editing.inputs import input_fields

        return input_fields(self._host.atlas.loaded[0][0])

    def start(self, given: Any, goal: Goal, convert: bool = True) -> None:
        graph, call = self._host.atlas.loaded[0]
        if convert and given != {}:
            from graphdbg.core.debug.editing.inputs import prepare_input

            given = prepare_input(graph, given)
        self._host.call(graph, call._replace(input=given), goal, 0)

    def graphs(self) -> list[Topology]:
        values = list(self._host.namespace.values())
        return [graph.topology for graph in filter(None, map(self._host.recognise, values))]

    def stored_threads(self) -> list[str]:
        return self._host.atlas.loaded[0][0].stored_threads(self._host.launch.checkpoints)

    def open_thread(self) -> Cursor:
        from graphdbg.core.debug.program.stored import import_thread

        return import_thread(self._host)

    def turn(self, cursor: Cursor, expression: str, goal: Goal) -> Cursor:
        """Call the graph again on the thread as it stands at the end of a run."""
        from graphdbg.core.debug.editing.inputs import prepare_input

        host, position = self._host, locate(self._host.history, cursor)
        root = position.frames[0]
        graph, call = host.atlas.root(host.history, root.frame)
        given = prepare_input(graph, self._value(position, expression))
        memory = memory_of(root) if root.checkpoint else None
        cursor = cursor._replace(branch=self._branch_at(cursor, "turn"))
        host.call(
            graph,
            call._replace(input=given, resume=None),
            goal,
            cursor.branch,
            memory=memory,
            follows=root.frame,
        )
        return cursor

    def advance(self, cursor: Cursor, goal: Goal) -> None:
        self._host.advance(cursor, goal)

    def aim(self, goal: Goal) -> None:
        """Change the goal of whatever is running."""
        for lane in self._host.lanes:
            if not lane.stopped:
                lane.release(goal)

    def wake_script(self, goal: Goal) -> int:
        """The script is about to get its line of input. Returns the branch that it writes to."""
        if not self._host.script.frames:
            self._host.script.release(goal)
        return self._host.script.branch

    def seek(self, cursor: Cursor, goal: Goal, backwards: bool) -> Stop | None:
        judge = Judge(self._host.history, self._host.journal.evaluator, goal, cursor.branch)
        return judge.seek(cursor.moment, backwards)

    def evaluate(self, cursor: Cursor, expression: str) -> Shown:
        return show(self._value(locate(self._host.history, cursor), expression), live=True)

    def edit(self, cursor: Cursor, action: Action, path: Path, expression: str) -> Cursor:
        position = locate(self._host.history, cursor)
        owner = position.frame_with(str(path[0]))
        here = owner or position.here
        value = None if action == "delete" else self._value(position, expression, str(path[0]))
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

    def goto(self, cursor: Cursor, nodes: Sequence[str]) -> Cursor:
        position = locate(self._host.history, cursor)
        event = self._editor(position, position.here).goto(nodes)
        if position.phase in _MIDSTEP:
            event = event._replace(checkpoint=None)
        return self._record(position, position.here, event)

    def answer(self, cursor: Cursor, expression: str) -> Cursor:
        position = locate(self._host.history, cursor)
        event = Answered(
            position.questions[0].moment, capture(self._value(position, expression)).value
        )
        self._check_resumable(position)
        return self._host.add(self._branch_at(cursor, "answer"), position.frames[0], event, "end")

    def rerun(self, cursor: Cursor, label: str) -> Cursor:
        host, position = self._host, locate(self._host.history, cursor)
        self._check_resumable(position)
        root = host.atlas.root(host.history, position.moment.run)[0]
        graph = host.atlas.record(host.journal.recorder, root, (), root)
        cursor = cursor._replace(branch=host.journal.recorder.fork(cursor, label, graph))
        if position.status == "failed" and position.next:
            return self._add_plan(cursor, position.here, position.next)
        return cursor

    def store_items(self, cursor: Cursor) -> bytes | None:
        host = self._host
        graph = host.atlas.root(host.history, host.history.moment(cursor.moment).run)[0]
        return handover.store_items(graph, host.layers(cursor.branch))

    def refill_store(self, cursor: Cursor, packed: bytes) -> None:
        host = self._host
        graph = host.atlas.root(host.history, host.history.moment(cursor.moment).run)[0]
        handover.refill_store(graph, host.layers(cursor.branch), packed)

    def check(self, cursor: Cursor) -> list[str]:
        """Refuse if this code cannot go on from the cursor. Returns the fields that it lacks."""
        position = locate(self._host.history, cursor)
        self._check_resumable(position)
        graph = self._host.atlas.root(self._host.history, position.moment.run)[0]
        names = [str(name) for name, _ in position.frames[0].values.members()]
        return (
            [] if graph.topology.functional else [n for n in names if not graph.topology.field(n)]
        )

    def locals(self, cursor: Cursor) -> list[dict[str, str]]:
        """For each line of the failure at the cursor. They are never stored."""
        errors = self._host.errors
        history = self._host.history
        ended = history.last(cursor.branch, "kind IN ('run_end', 'exit')", until=cursor.moment)
        if ended is None or ended.id not in errors:
            return []
        return [
            {
                name: brief(capture(value).value, 200)
                for name, value in list(frame.f_locals.items())
                if frame.f_code.co_name != "<module>"
            }
            for frame, _ in own_frames(errors[ended.id])
        ]

    def enter_pdb(self, cursor: Cursor, goal: Goal) -> Cursor:
        from graphdbg.core.debug.program.line_debugger import arm

        position = locate(self._host.history, cursor)
        node = position.here.topology.node(getattr(position.moment.event, "node", ""))
        if position.phase != "task_start" or node is None or not (node.code and node.code.file):
            raise Refused("`pdb` enters a node's function, so step to the start of its task first.")
        cursor = cursor._replace(branch=self._branch_at(cursor, "pdb"))
        graph = self._host.atlas.graph(self._host.history, position.moment.run, position.path)
        arm(
            self._host,
            position.task or "",
            (graph.topology.node(node.name) or node).code or node.code,
        )
        self._host.advance(cursor, goal)
        return cursor

    def _editor(self, position: Position, here: Standing) -> Editor:
        return Editor(self._host.history, self._host.atlas, position.cursor, here)

    def _is_stuck(self, position: Position) -> bool:
        """Whether the whole run has ended here, though the cursor may have gone on to a plan."""
        return position.frames[0].progress.ended is not None

    def _value(self, position: Position, expression: str, field: str = "") -> Any:
        host, frame = self._host, position.frame_with(field)
        spaces = [_classes_in(frame.values.get(field), {}) if frame else {}, host.namespace]
        modules = ["langchain_core.messages"]
        with contextlib.suppress(Refused):
            graph, call = host.atlas.root(host.history, position.moment.run)
            spaces.insert(0, {"config": call.config, "context": call.context})
            modules.insert(0, getattr(graph.state_schema, "__module__", ""))
        spaces += [vars(sys.modules[name]) for name in modules if name in sys.modules]
        return evaluate_at(Evaluator(ChainMap(*spaces)), position, expression)

    def _check_resumable(self, position: Position) -> None:
        host, run = self._host, position.moment.run
        resumption(host.history, run, position.cursor).check(
            host.atlas.root(host.history, run)[0].topology
        )

    def _branch_at(self, cursor: Cursor, label: str) -> int:
        """The cursor's own branch if nothing follows it there, or else a new one."""
        host = self._host
        parked = any(
            lane.branch == cursor.branch and cursor.moment in lane.parked for lane in host.lanes
        )
        following = host.history.first(cursor.branch, "phase IS NOT NULL", after=cursor.moment)
        if following is None or (parked and not any(lane.edited for lane in host.lanes)):
            return cursor.branch
        return host.journal.recorder.fork(cursor, label)

    def _record(self, position: Position, here: Standing, edit: Edited) -> Cursor:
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
        shown = standing(host.history, position.here.frame, cursor)
        return self._add_plan(cursor, shown, [task.node for task in shown.unfinished])

    def _add_plan(self, cursor: Cursor, here: Standing, nodes: Sequence[str]) -> Cursor:
        return self._host.add(cursor.branch, here, Planned(tuple(dict.fromkeys(nodes))), "plan")


def _still_ended(position: Position, here: Standing, edit: Edited) -> bool:
    """Whether a finished run has still nothing to do, or an interrupted one still waits."""
    assert edit.checkpoint
    if position.status == "interrupted" and edit.action != "goto":
        asking = {task.key for task in edit.checkpoint.tasks} & here.progress.interrupted.keys()
        return bool(asking) or not position.questions
    return position.phase == "end" and not edit.checkpoint.tasks


def _classes_in(value: Any, found: dict[str, Any]) -> dict[str, Any]:
    """The classes of a field's parts, so that an edit can spell them without importing them."""
    if type(value) is Box and value.kind != "str":
        if value.kind in (*RECORDS, "enum") and value.shape.title not in found:
            with contextlib.suppress(RestoreError):
                found[value.shape.title] = by_name(find_class(value.shape, imports=True))
        for part in value.parts:
            _classes_in(part, found)
    return found
