"""What follows each running task of a graph call: its calls, and its hold on the event loop."""

from __future__ import annotations

from graphdbg.core.calls.scope import CALLER, Caller
from graphdbg.core.debuggee.loop_watch import LOOP_WATCH, WatchedTask
from graphdbg.core.debuggee.task_calls import TaskCalls


class TaskScopes(dict[int | None, TaskCalls]):
    """By task. The routers of START are the task None."""

    def __init__(self) -> None:
        self._watched: dict[int | None, WatchedTask] = {}
        self._outer: Caller | None = None

    def open(self, task: int | None, scope: TaskCalls, watched: WatchedTask | None = None) -> None:
        """Call it in the task's own context."""
        if task is None:
            self._outer = CALLER.get()
        if watched:
            self._watched[task] = watched
        self[task] = scope
        CALLER.set(Caller(scope))

    def close(self, task: int | None) -> WatchedTask | None:
        if watched := self._watched.pop(task, None):
            LOOP_WATCH.forget(watched)
        if scope := self.pop(task, None):
            scope.close()
            # A router of START has no context of its own.
            if task is None and (caller := CALLER.get()) and caller.scope is scope:
                CALLER.set(self._outer)
        return watched

    def close_all(self) -> None:
        for task in list(self):
            self.close(task)
