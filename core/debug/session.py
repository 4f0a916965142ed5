"""A debugging session: a recording, a cursor in it, and the program that can extend it.

Whatever can be answered from the recording is. The program is asked only to evaluate, to edit,
and to run on from the end of a branch.
"""

from __future__ import annotations

import dataclasses
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from graphdbg.core.analysis.evaluation import Evaluator
from graphdbg.core.analysis.stop_rule import StopRule
from graphdbg.core.debug.breakpoints import Breakpoints
from graphdbg.core.debug.process import ChildLink
from graphdbg.core.debug.successor import Successor
from graphdbg.core.diagram import Trail
from graphdbg.core.errors import LoadError, ProcessGone, Refused
from graphdbg.core.protocol import (
    Choices,
    Choose,
    Connect,
    EarlyOutput,
    FileLoaded,
    Goal,
    InputLine,
    Launch,
    Loaded,
    LoadFailed,
    Notice,
    Opened,
    Pause,
    ProcessLost,
    ProgramLink,
    Settings,
    Stop,
    WantsLine,
)
from graphdbg.core.recording import file, folder
from graphdbg.core.recording.crash import record_crash
from graphdbg.core.recording.position import Position, locate
from graphdbg.core.recording.reader import Cursor, Recording
from graphdbg.core.topology import Topology

Activity = Literal["loading", "choosing", "ready", "running", "reading", "idle", "unloaded"]
"""`ready`: the graph waits for its input. `reading`: the program waits for a line."""

Render = Callable[[Topology, str, Trail | None], bytes]


class Session:
    """Commands come from one thread at a time; `pause`, `kill` and all reading, from any."""

    def __init__(self, launch: Launch, render: Render, connect: Connect | None = ChildLink) -> None:
        self.launch = launch
        self.render = render
        self.breakpoints = Breakpoints()
        self.history: Recording | None = None
        self.cursor: Cursor | None = None
        self.activity: Activity = "idle"
        self.loaded: Loaded | None = None
        self.choices: tuple[str, ...] = ()
        self.problem: str | None = None
        """Why the program is not loaded."""
        self.stop: Stop | None = None
        """How the cursor came to be where it is, if a move brought it there."""
        self.early_output: list[EarlyOutput] = []
        """What the program printed before it had a recording to print to."""
        self.reads_in_run = False
        self.following = False
        """The program was set running, and the user has not moved away to look at the past."""
        self.selected: str | None = None
        """The node that the user has picked out on the screen."""
        self.on_change: Callable[[], None] = lambda: None
        """Called from any thread when the activity or the cursor has changed."""
        self.connect = connect
        self._link: ProgramLink | None = None
        self._successor: Successor | None = None
        self._then: Activity = "idle"
        """What the program goes back to when the running call stops."""
        self._goal = Goal("next")
        self._live_branch = 0
        self._live_stop: Cursor | None = None
        self._chosen: list[str] = []
        self._settings: dict[int, Settings] = {}
        self._sources: dict[str, int] = {}
        self._position: Position | None = None
        self._changed = threading.Condition(threading.RLock())

    # Opening and closing

    def load(self) -> None:
        """Start loading the program. Returns at once."""
        assert self.connect
        self._drop_link()
        with self._changed:
            self.activity, self.problem, self._sources, self._chosen = "loading", None, {}, []
            self._link = self.connect(self.launch, self._notice)

    def view(self, path: Path) -> None:
        """Open a recording at its end."""
        self.history = Recording(path)
        newest = self.history.newest()
        branch = self.history.moment(newest).branch if newest else 0
        if (tip := self.history.tip(branch)) is None:
            raise LoadError(f"{path} is empty: it holds no run.")
        self.move(Cursor(tip.id, branch))

    def choose(self, name: str) -> None:
        with self._changed:
            self._chosen.append(name)
            self.activity = "loading"
        self.link.signal(Choose(name))

    def start(self, given: Any, *, convert: bool = True) -> None:
        """Call the graph, and stop at its first plan."""
        self.run("start", given, Goal("next"), convert, goal=Goal("next"), branch=0)

    def begin(self) -> bool:
        """Go on from `ready` as the launch says. Returns False if it gives no input."""
        launch = self.launch
        if launch.thread is None and launch.checkpoints is None:
            if launch.input is not None:
                self.start(launch.input, convert=self.connect is ChildLink)
            return launch.input is not None
        cursor = self.link.debuggee.open_thread()
        self.activity = "idle"
        self.move(cursor)
        if launch.input is not None:
            goal, given = Goal("next"), repr(launch.input)
            self.run("turn", cursor, given, goal, goal=goal, branch=cursor.branch)
        return True

    def dismiss(self) -> None:
        """Let the program exit, with its `atexit` functions if it is idle."""
        self._drop_link(at_once=self.activity in ("running", "loading"))

    def close(self) -> None:
        if self._successor:
            self._successor.cancel()
        self.dismiss()
        if self.history:
            self.history.close()

    # Reading

    @property
    def position(self) -> Position:
        cursor = self.cursor
        if self.history is None or cursor is None:
            raise Refused("No run has started yet.")
        if (known := self._position) is None or known.cursor != cursor:
            known = self._position = locate(self.history, cursor)
        return known

    @property
    def recording(self) -> Recording:
        if self.history is None:
            raise Refused("No run has started yet.")
        return self.history

    @property
    def topology(self) -> Topology:
        if self.cursor is None and self.loaded:
            return self.loaded.topology
        return self.position.graph

    def other_graphs(self) -> list[Topology]:
        """Those that the script has built so far, and might call next."""
        return self._link.debuggee.graphs() if self._link and not self.is_running else []

    @property
    def in_the_past(self) -> bool:
        """Whether the recording goes on after the cursor."""
        cursor = self.cursor
        if cursor is None or cursor == self._live_stop:
            return False
        return self.recording.goes_on_after(cursor)

    @property
    def is_running(self) -> bool:
        return self.activity == "running" or (self.activity == "reading" and self.reads_in_run)

    def live_cursor(self) -> Cursor | None:
        """The newest moment of the running program."""
        tip = self.history.tip(self._live_branch) if self.history else None
        return Cursor(tip.id, self._live_branch) if tip else None

    def changed_files(self) -> list[str]:
        """The program's files that differ from when they were loaded."""
        return [
            name for name, modified in list(self._sources.items()) if _modified(name) != modified
        ]

    def wait(self, timeout: float | None = None) -> bool:
        """Wait until the program needs the user. Returns False if time ran out."""
        with self._changed:
            return self._changed.wait_for(
                lambda: self.activity not in ("loading", "running"), timeout
            )

    # Moving

    def move(self, cursor: Cursor, stop: Stop | None = None) -> None:
        with self._changed:
            self.cursor, self.stop, self.following = cursor, stop, False
        self.on_change()

    def catch_up(self) -> None:
        """Bring the cursor to where the running program is, unless the user has moved away."""
        with self._changed:
            if self.is_running and self.following and (cursor := self.live_cursor()):
                self.cursor, self.stop = cursor, None

    def goal(self, kind: Any, **details: Any) -> Goal:
        frames: tuple[int, ...] = ()
        if self.cursor and self.history:
            frames = tuple(frame.frame for frame in reversed(self.position.frames))
            details["task"] = self.history.frame(frames[0]).task
        return Goal(kind, tuple(self.breakpoints), frames, **details)

    def seek(self, goal: Goal, backwards: bool) -> Stop | None:
        cursor = self.position.cursor
        conditional = any(point.condition for point in goal.breakpoints)
        if conditional and self._link and not self.is_running:
            return self._link.debuggee.seek(cursor, goal, backwards)
        judge = StopRule(self.recording, Evaluator(), goal, cursor.branch)
        return judge.seek(cursor.moment, backwards)

    def arrive(self, stop: Stop) -> None:
        self.breakpoints.count(stop.breakpoint)
        self.move(stop.cursor, stop)

    def run(self, request: str, *arguments: Any, goal: Goal, branch: int) -> None:
        """Make a request that sets the program running. It ends with a `Stop`."""
        link = self.link
        with self._changed:
            before, self.activity = self.activity, "running"
            self._goal, self._live_branch = goal, branch
            self._live_stop, self.following = None, True
            self._then = "reading" if before == "reading" else "idle"
        try:
            moved = getattr(link.debuggee, request)(*arguments)
        except ProcessGone:
            return  # It ran, and its crash is in the recording.
        except Refused:
            with self._changed:
                self.activity = before if self._link is link else self.activity
            raise
        self._live_branch = moved.branch if moved else branch
        self.on_change()

    def retarget(self, goal: Goal | None = None) -> None:
        """Tell the running program of a new goal, or of changed breakpoints."""
        self._goal = (goal or self._goal)._replace(breakpoints=tuple(self.breakpoints))
        if self.is_running:
            self.link.debuggee.aim(self._goal)

    def pause(self) -> None:
        if self._link and self.is_running:
            self._link.signal(Pause())

    def send_line(self, text: str | None) -> None:
        """Answer the program's `input()`. None is the end of the file."""
        link = self.link
        with self._changed:
            self.activity, self._then, self.following = "running", "idle", True
        if not self.reads_in_run:
            self._live_branch = link.debuggee.wake_script(
                self._goal._replace(breakpoints=tuple(self.breakpoints))
            )
        link.signal(InputLine(b"" if text is None else f"{text}\n".encode(errors="replace")))
        self.on_change()

    def kill(self) -> None:
        """End the program's process. The next command that needs it starts another."""
        if successor := self._successor:
            successor.cancel()
            return
        was_running = self.is_running
        self._drop_link(at_once=True)
        self._lost("The program was stopped by the user.", was_running)

    # The program

    @property
    def has_program(self) -> bool:
        return self.connect is not None

    @property
    def is_connected(self) -> bool:
        return self._link is not None

    @property
    def link(self) -> ProgramLink:
        if self._link is None:
            self.replace_program(lambda link: None)
        assert self._link
        return self._link

    def replace_program(self, accept: Callable[[ProgramLink], Any]) -> Any:
        """Load the program afresh. The old process stays unless `accept` passes the new one."""
        if self.connect is None:
            raise Refused(
                "This is a recording, with no program to run. To fork it, name its program:"
                " `reload app.py`, or --program."
            )
        successor = self._successor = Successor(self.connect, self._next_launch())
        try:
            loaded = successor.load(self._chosen)
            accepted = accept(successor.link)
        except BaseException:
            successor.link.close(at_once=True)
            raise
        finally:
            self._successor = None
        was_running = self.is_running
        self._drop_link(at_once=True)
        if was_running:
            record_crash(self.recording, self._live_branch, "The program was reloaded.")
        with self._changed:
            self._link, self.loaded, self._sources = successor.link, loaded, successor.sources
            self.activity, self._live_stop = "idle", None
            successor.hand_over(self._notice)
        return accepted

    def _next_launch(self) -> Launch:
        carried = tuple(self._settings.values())
        # A recording opened from a file knows only that its script had settings.
        unknown = not carried and "settings" in self.recording.about()
        through_script = unknown or not all(each.is_whole for each in carried)
        return dataclasses.replace(self.launch, carried=carried, through_script=through_script)

    def _drop_link(self, at_once: bool = False) -> None:
        link, self._link = self._link, None
        if link:
            link.close(at_once=at_once)

    def _notice(self, link: ProgramLink, notice: Notice) -> None:
        if isinstance(notice, EarlyOutput):
            self.early_output.append(notice)
        with self._changed:
            if link is not self._link and not (self._link is None and self.activity == "loading"):
                return
            self._take(notice)
            self._changed.notify_all()
        if isinstance(notice, ProcessLost | LoadFailed):
            running = self.is_running
            self._drop_link(at_once=True)
            self._lost(notice.message, running)
        self.on_change()

    def _take(self, notice: Notice) -> None:
        match notice:
            case Stop():
                self.activity, self._live_stop = self._then, notice.cursor
                self.reads_in_run = False
                self.arrive(notice)
            case Opened() if self.history is None:
                self.history = Recording(self.launch.recording, live=True)
            case Loaded():
                self.loaded = notice
                if self.cursor is None:
                    self.activity = "running" if notice.called else "ready"
                    self.following = notice.called
            case Choices():
                self.activity, self.choices = "choosing", notice.names
            case FileLoaded():
                self._sources[notice.file] = notice.modified
            case Settings():
                self._settings[notice.run] = notice
            case WantsLine():
                self.activity, self.reads_in_run = "reading", notice.in_run
                if cursor := self.live_cursor():
                    self.move(cursor)

    def _lost(self, message: str, was_running: bool) -> None:
        """The process is gone. What it had recorded stays, and ends in a failure if it was busy."""
        cursor = (
            record_crash(self.history, self._live_branch, message)
            if self.history and was_running
            else None
        )
        with self._changed:
            self._live_stop = None
            if cursor or self.cursor:
                self.activity, self.problem = "idle", None if cursor else message
                self.cursor = cursor or self.cursor
                self.stop = (
                    Stop(self.cursor, "problem", message) if self.cursor and not cursor else None
                )
            else:
                self.activity, self.problem = "unloaded", message
            self._changed.notify_all()
        self.on_change()


def _modified(name: str) -> int | None:
    try:
        return os.stat(name).st_mtime_ns
    except OSError:
        return None


def working_copy(session: Session) -> None:
    """Go on in a copy of an opened recording, so that forking it leaves the file as it was."""
    if not (opened := session.recording).live:
        path = folder.new_recording_path()
        file.copy(opened.connection, path)
        session.history = Recording(path, live=True)
        session.launch = dataclasses.replace(session.launch, recording=path)
