"""The program's process as a session sees it: what it is doing, and how it is replaced."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Callable
from typing import Literal, TypeVar

from graphdbg.core.debug.breakpoints import Breakpoints
from graphdbg.core.debug.child_link import ChildLink
from graphdbg.core.debug.next_process import NextProcess
from graphdbg.core.debug.recorded_program import no_program_text, program_of
from graphdbg.core.debug.source_files import SourceFiles
from graphdbg.core.debug.spare import Spare
from graphdbg.core.debug.viewpoint import Viewpoint
from graphdbg.core.errors import LoadError, ProcessGone, Refused
from graphdbg.core.protocol import (
    Choices,
    Choose,
    Connect,
    Debuggee,
    EarlyOutput,
    FileLoaded,
    Goal,
    Imported,
    InputKind,
    InputLine,
    Launch,
    Listening,
    Loaded,
    LoadFailed,
    Notice,
    Opened,
    Pause,
    ProcessLost,
    ProgramLink,
    ScriptProgress,
    Settings,
    Stop,
    WantsLine,
)
from graphdbg.core.recording.crash import record_crash
from graphdbg.core.recording.reader import Cursor, Recording
from graphdbg.core.targets import environment

Activity = Literal["loading", "choosing", "ready", "running", "reading", "idle", "unloaded"]
"""`ready`: the graph waits for its input. `reading`: the program waits for a line."""

_T = TypeVar("_T")


class ProgramProcess:
    """Starts, follows and replaces the process, and moves the cursor to where it stops.

    With no `connect` there is no program, only a recording.
    """

    def __init__(
        self, launch: Launch, connect: Connect | None, view: Viewpoint, breakpoints: Breakpoints
    ) -> None:
        self.launch = self._started_as = launch
        self.connect = connect
        self.activity: Activity = "idle"
        self.loaded: Loaded | None = None
        self.choices: tuple[str, ...] = ()
        self.problem: LoadFailed | None = None
        """Why the program is not loaded."""
        self.early_output: list[EarlyOutput] = []
        self.live_stop: Cursor | None = None
        """Where the program is stopped."""
        self.input_kind: InputKind = "line"
        """What the program waits for while it is `reading`."""
        self.listening: tuple[str, ...] = ()
        """Where the program serves, if it is a server."""
        self._script: ScriptProgress | None = None
        self._view, self._breakpoints = view, breakpoints
        self._link: ProgramLink | None = None
        self._next: NextProcess | None = None
        self._spare = Spare()
        self._reads_in_run = False
        self._then: Activity = "idle"
        """What the program goes back to when the running call stops."""
        self._goal = Goal("next")
        self._live_branch = 0
        self._chosen: list[str] = []
        self._settings: dict[int, Settings] = {}
        self._sources: dict[str, int] = {}
        self._files = SourceFiles()

    @property
    def is_connected(self) -> bool:
        return self._link is not None

    @property
    def is_running(self) -> bool:
        return self.activity == "running" or (self.activity == "reading" and self._reads_in_run)

    @property
    def is_reloading(self) -> bool:
        return self._next is not None

    @property
    def is_free(self) -> bool:
        """Whether there is a process, and it has time for questions."""
        return self.is_connected and not self.is_running

    @property
    def debuggee(self) -> Debuggee:
        """Starts a process if the last one has ended."""
        return self._connected().debuggee

    def live_cursor(self) -> Cursor | None:
        return self._view.tip(self._live_branch)

    def changed_files(self) -> list[str]:
        return [name for name, then in list(self._sources.items()) if _modified(name) != then]

    def wait(self, timeout: float | None) -> bool:
        with self._view.changed:
            return self._view.changed.wait_for(
                lambda: self.activity not in ("loading", "running"), timeout
            )

    # Starting and ending

    def load(self) -> None:
        assert self.connect
        launch = self._started_as = self._with_environment(self.launch)
        self._drop_link()
        with self._view.changed:
            self.activity, self.problem, self._sources, self._chosen = "loading", None, {}, []
            self._files = SourceFiles()
            self._link, self._script = self.connect(launch, self._on_notice), None

    def choose(self, name: str) -> None:
        with self._view.changed:
            self._chosen.append(name)
            self.activity = "loading"
        self._connected().signal(Choose(name))

    def replace(self, accept: Callable[[Debuggee], _T]) -> _T:
        """Load the program afresh. The old process stays if `accept` refuses the new one."""
        if self.connect is None:
            at = self._view.position
            raise Refused(no_program_text(program_of(self._view.recording, at.moment.run)))
        fresh = self._next = NextProcess(self.connect, self._next_launch(), self._spare)
        try:
            self._view.announce()
            loaded = fresh.load(self._chosen)
            accepted = accept(fresh.link.debuggee)
        except BaseException:
            fresh.link.close(at_once=True)
            self._spare.renew()
            raise
        finally:
            self._next = None
        was_running = self.is_running
        self._drop_link(at_once=True)
        if was_running:
            record_crash(self._view.recording, self._live_branch, "The program was reloaded.")
        self._files.record_changes(self._view.recording, fresh.sources)
        with self._view.changed:
            self._link, self.loaded, self._sources = fresh.link, loaded, fresh.sources
            self.activity, self.live_stop = "idle", None
            fresh.hand_over(self._on_notice)
        if fresh.imported:
            self._spare.prepare(fresh.launch, fresh.imported.steps)
        if loaded.script == "serves":
            fresh.link.debuggee.take_over(Goal("continue", tuple(self._breakpoints)))
        return accepted

    def kill(self, unwinds: bool = False) -> None:
        if loading := self._next:
            loading.cancel()
        else:
            self._lose(LoadFailed("The program was stopped by the user."), at_once=not unwinds)

    def dismiss(self) -> None:
        if loading := self._next:
            loading.cancel()
        self._drop_link()
        self._spare.close()

    # Running

    def run(self, request: Callable[[Debuggee], Cursor | None], goal: Goal, branch: int) -> int:
        """Make a request that sets the program running. Returns the branch that it runs on."""
        link, view = self._connected(), self._view
        with view.changed:
            before, self.activity = self.activity, "running"
            self._goal, self._live_branch = goal, branch
            self.live_stop, view.following = None, True
            self._then = "reading" if before == "reading" else "idle"
        try:
            moved = request(link.debuggee)
        except ProcessGone:
            return branch  # It ran, and its crash is in the recording.
        except Refused:
            with view.changed:
                self.activity = before if self._link is link else self.activity
            raise
        self._live_branch = moved.branch if moved else branch
        view.announce()
        return self._live_branch

    def aim(self, goal: Goal | None = None) -> None:
        """Tell the running program of a new goal, or of changed breakpoints."""
        self._goal = (goal or self._goal)._replace(breakpoints=tuple(self._breakpoints))
        if self.is_running or self.listening:
            self.debuggee.aim(self._goal)

    def pause(self) -> None:
        if (link := self._link) and self.is_running:
            link.signal(Pause())

    def send_line(self, text: str | None) -> None:
        if self.activity != "reading":
            raise Refused("The program is not waiting for a line.")
        link, view = self._connected(), self._view
        with view.changed:
            self.activity, self._then, view.following = "running", "idle", True
        if not self._reads_in_run:
            goal = self._goal._replace(breakpoints=tuple(self._breakpoints))
            self._live_branch = link.debuggee.wake_script(goal)
        link.signal(InputLine(b"" if text is None else f"{text}\n".encode(errors="replace")))
        view.announce()

    def lend_terminal(self) -> None:
        def go_ahead() -> None:
            if self.activity == "reading" and self.input_kind == "keys":
                self.send_line("")

        if isinstance(link := self._link, ChildLink) and link.terminal:
            link.terminal.join(go_ahead)

    def open_thread(self) -> Cursor:
        cursor = self.debuggee.open_thread()
        self.activity = "idle"
        self._view.move(cursor)
        return cursor

    def catch_up(self) -> None:
        view = self._view
        with view.changed:
            if self.is_running and view.following and (cursor := self.live_cursor()):
                view.cursor, view.stop = cursor, None

    def arrive(self, stop: Stop) -> None:
        self._breakpoints.count(stop.breakpoint)
        self._view.move(stop.cursor, stop)

    def _connected(self) -> ProgramLink:
        if self._link is None:
            self.replace(lambda debuggee: None)
        assert self._link
        return self._link

    def _next_launch(self) -> Launch:
        carried = tuple(self._settings.values())
        # A recording opened from a file knows only that its script had settings.
        unknown = not carried and "settings" in self._view.recording.about()
        script = self._script
        goes_on = bool(script and (script.is_server or (script.first_run and not script.is_past)))
        through_script = goes_on or unknown or not all(each.is_whole for each in carried)
        launch = dataclasses.replace(
            self.launch, carried=carried, through_script=through_script, script=script
        )
        if self._view.cursor and not goes_on:
            origin = self._view.recording.frame(self._view.position.moment.run).origin
            launch = dataclasses.replace(launch, test=origin.test if origin else "")
        return self._with_environment(launch)

    def _with_environment(self, launch: Launch) -> Launch:
        """Read it for each process, since the user may have changed the file."""
        try:
            return dataclasses.replace(launch, env=environment(launch.target))
        except LoadError as error:
            raise Refused(str(error)) from None

    def _drop_link(self, at_once: bool = False) -> None:
        link, self._link, self.listening = self._link, None, ()
        if link:
            link.close(at_once=at_once)

    # Notices, which arrive on the link's own thread

    def _on_notice(self, link: ProgramLink, notice: Notice) -> None:
        if isinstance(notice, EarlyOutput):
            self.early_output.append(notice)
        with self._view.changed:
            if link is not self._link and not (self._link is None and self.activity == "loading"):
                return
            self._apply(notice)
            self._view.changed.notify_all()
        if isinstance(notice, LoadFailed):
            self._lose(notice)
        elif isinstance(notice, ProcessLost):
            self._lose(LoadFailed(notice.message))
        self._view.announce()

    def _apply(self, notice: Notice) -> None:
        view = self._view
        match notice:
            case Stop():
                self.activity, self.live_stop = self._then, notice.cursor
                self._reads_in_run = False
                self.arrive(notice)
            case Opened() if view.opened is None:
                view.opened = Recording(self.launch.recording, live=True)
            case Loaded():
                self.loaded = notice
                if view.cursor is None:
                    self.activity = "running" if notice.called else "ready"
                    view.following = notice.called
            case Choices():
                self.activity, self.choices = "choosing", notice.names
            case FileLoaded():
                self._sources[notice.file] = notice.modified
                self._files.add(notice.file)
            case Imported():
                self._spare.prepare(self._started_as, notice.steps)
            case Settings():
                self._settings[notice.run] = notice
            case ScriptProgress():
                self._script = notice
            case Listening():
                self.listening = notice.addresses
            case WantsLine():
                self.activity, self._reads_in_run = "reading", notice.in_run
                self.input_kind = notice.kind
                if cursor := self.live_cursor():
                    view.move(cursor)

    def _lose(self, problem: LoadFailed, at_once: bool = True) -> None:
        """End the process. What it had recorded stays, and ends in a failure if it was busy."""
        view, was_running = self._view, self.is_running
        self._drop_link(at_once)
        crash, last = None, view.cursor
        if view.opened and was_running:
            # Even if the file can take no more, whoever waits for the program must be woken.
            with contextlib.suppress(Exception):
                last = self.live_cursor() or last
                crash = record_crash(view.opened, self._live_branch, problem.message)
        with view.changed:
            self.live_stop, self.problem = None, None if crash else problem
            if crash:
                view.cursor, view.stop = crash, Stop(crash)
            elif last:
                view.cursor, view.stop = last, Stop(last, "problem", problem.message)
            self.activity = "idle" if view.cursor else "unloaded"
            view.changed.notify_all()
        view.announce()


def _modified(file: str) -> int | None:
    try:
        return os.stat(file).st_mtime_ns
    except OSError:
        return None
