"""What a session holds: a program, a recording, and a cursor in it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from graphdbg.core.analysis.calls import CallLedger
from graphdbg.core.debug import breakpoints, exports, review
from graphdbg.core.debug.child_link import ChildLink
from graphdbg.core.debug.interpreter import Interpreter, find_interpreter
from graphdbg.core.debug.node_names import KnownGraphs
from graphdbg.core.debug.process import Activity, ProgramProcess
from graphdbg.core.debug.results import (
    Killed,
)
from graphdbg.core.debug.viewpoint import Viewpoint
from graphdbg.core.errors import LoadError, Refused
from graphdbg.core.protocol import (
    Connect,
    EarlyOutput,
    Goal,
    InputField,
    InputKind,
    Launch,
    Loaded,
    LoadFailed,
    RunSettings,
    Stop,
)
from graphdbg.core.recording import file, folder
from graphdbg.core.recording.position import Position
from graphdbg.core.recording.reader import Cursor, Recording
from graphdbg.core.topology import NodePath, Topology


class SessionBase:
    """Opens and closes the three, and says how they stand."""

    def __init__(
        self, launch: Launch, render: exports.Render, connect: Connect | None = ChildLink
    ) -> None:
        self._render, self._named = render, launch
        self._supplied_for: str | int | None = None
        """The thread, or else the run, that `supply` was last used in."""
        self._is_opened = False
        """It began with a file, and not with a program."""
        self._view, self._breakpoints = Viewpoint(), breakpoints.Breakpoints()
        self._process = ProgramProcess(launch, connect, self._view, self._breakpoints)
        self._ledger: CallLedger | None = None

    # Opening and closing

    def load(self) -> None:
        """Start loading the program."""
        self._process.load()

    def open_recording(self, path: Path, copy: Path | None = None) -> None:
        """Open a file at its end. If there is a program to fork it with, a `copy` is used."""
        recording = self._view.opened = Recording(path)
        self._is_opened = True
        if review.is_unreviewed(recording.about()):
            review.add_findings(recording, self.launch.disabled_rules)
        newest = recording.newest()
        if not (tip := self._view.tip(recording.moment(newest).branch) if newest else None):
            raise LoadError(f"{path} is empty: it holds no run.")
        self._view.move(tip)
        if self.has_program:
            self._work_on_copy(copy)

    def choose(self, name: str) -> None:
        """Pick one of `choices`."""
        self._process.choose(name)

    def begin(self) -> bool:
        """Go on from `ready` as the launch says. Returns False if it gives no input."""
        launch, process = self.launch, self._process
        if launch.thread is None and launch.checkpoints is None:
            if launch.input is not None:
                self.start(launch.input, convert=process.connect is ChildLink)
            return launch.input is not None
        cursor = process.open_thread()
        if launch.input is not None:
            goal, given = Goal("next"), repr(launch.input)
            process.run(lambda debuggee: debuggee.turn(cursor, given, goal), goal, cursor.branch)
        return True

    def input_fields(self) -> list[InputField]:
        return self._process.debuggee.input_fields()

    def context_fields(self) -> list[InputField]:
        return self._process.debuggee.context_fields()

    def start(
        self,
        given: Any,
        *,
        convert: bool = True,
        config: dict[str, Any] | None = None,
        context: Any = None,
    ) -> None:
        """Call the graph, and stop at its first plan. `convert` gives JSON data its types."""
        goal, settings = Goal("next"), RunSettings(config, context)
        self._process.run(lambda debuggee: debuggee.start(given, goal, convert, settings), goal, 0)

    def stored_threads(self) -> list[str]:
        return self._process.debuggee.stored_threads()

    def choose_thread(self, thread: str) -> None:
        """Load the program again, to open this stored thread in place of the launch's."""
        self._change_launch(thread=thread)
        self.load()

    def dismiss(self) -> None:
        """Unwind the program as Ctrl-C would. It is killed if it takes more than a moment."""
        self._process.dismiss()

    def close(self) -> None:
        self.dismiss()
        if self._view.opened:
            self._view.opened.close()
            folder.discard_if_temporary(self._view.opened.path)

    # The program

    @property
    def launch(self) -> Launch:
        return self._process.launch

    @property
    def activity(self) -> Activity:
        return self._process.activity

    @property
    def has_program(self) -> bool:
        return self._process.connect is not None

    @property
    def interpreter(self) -> Interpreter | None:
        """The Python that runs the program, once that has loaded in a process of its own."""
        if self.loaded is None or self._process.connect is not ChildLink:
            return None
        return find_interpreter(self.launch.python, self.launch.target)

    @property
    def is_connected(self) -> bool:
        """Whether the program has a process now."""
        return self._process.is_connected

    @property
    def is_running(self) -> bool:
        return self._process.is_running

    @property
    def loaded(self) -> Loaded | None:
        return self._process.loaded

    @property
    def listening(self) -> tuple[str, ...]:
        """The addresses at which the program serves, if it is a server."""
        return self._process.listening

    @property
    def choices(self) -> tuple[str, ...]:
        """The graphs to pick from, while the activity is `choosing`."""
        return self._process.choices

    @property
    def problem(self) -> LoadFailed | None:
        """Why the program is not loaded."""
        return self._process.problem

    @property
    def early_output(self) -> Sequence[EarlyOutput]:
        """What the program printed before it had a recording to print to."""
        return self._process.early_output

    def changed_files(self) -> list[str]:
        """The program's files that differ from when they were loaded."""
        return self._process.changed_files()

    def subscribe(self, listener: Callable[[], None]) -> None:
        """Have `listener` called, from any thread, when anything that can be read has changed."""
        self._view.listeners.append(listener)

    def wait(self, timeout: float | None = None) -> bool:
        """Wait until the program needs the user. Returns False if time ran out."""
        return self._process.wait(timeout)

    def pause(self) -> None:
        self._process.pause()

    def kill(self, *, unwinds: bool = False) -> Killed:
        """End the program's process. The next method that needs it starts another."""
        killed = Killed(self.is_running)
        self._process.kill(unwinds)
        return killed

    def send_line(self, text: str | None) -> None:
        """Answer the program's `input()`. None is the end of the file."""
        self._process.send_line(text)

    @property
    def input_kind(self) -> InputKind:
        """What the program waits for, while the activity is `reading`."""
        return self._process.input_kind

    def lend_terminal(self) -> None:
        """Let the user answer a program that waits for `keys`. Returns when it stops asking."""
        self._process.lend_terminal()

    # The cursor

    @property
    def has_recording(self) -> bool:
        return self._view.opened is not None

    @property
    def recording(self) -> Recording:
        return self._view.recording

    @property
    def cursor(self) -> Cursor | None:
        return self._view.cursor

    @property
    def position(self) -> Position:
        return self._view.position

    @property
    def stop(self) -> Stop | None:
        """How the cursor came to be where it is, if a move brought it there."""
        return self._view.stop

    @property
    def following(self) -> bool:
        """Whether the program was set running, and the user has not moved away since."""
        return self._view.following

    @property
    def in_the_past(self) -> bool:
        """Whether the recording goes on after the cursor."""
        cursor = self._view.cursor
        if cursor is None or cursor == self._process.live_stop:
            return False
        return self._view.recording.goes_on_after(cursor)

    @property
    def topology(self) -> Topology:
        return self.loaded.topology if self.cursor is None and self.loaded else self.position.graph

    def live_cursor(self) -> Cursor | None:
        """The newest moment of the running program."""
        return self._process.live_cursor()

    def find_node(self, name: str) -> NodePath:
        """Read `node` or `subgraph/node`, as seen from the cursor."""
        return self._known_graphs().read(
            lambda graph: breakpoints.find_node(name, graph, self._within)
        )

    @property
    def _within(self) -> NodePath:
        return self.position.path if self.cursor else ()

    def _known_graphs(self) -> KnownGraphs:
        def compiled() -> Sequence[Topology]:
            return self._process.debuggee.graphs() if self._process.is_free else ()

        return KnownGraphs(self.topology, self.recording if self.cursor else None, compiled)

    def _still_position(self) -> Position:
        if self.is_running:
            raise Refused("The program is running. Pause it first.")
        self._forget_supplied()
        return self.position

    def _thread_or_run(self) -> str | int:
        run = self.position.moment.run
        return self.recording.frame(run).thread or run

    def _forget_supplied(self) -> None:
        """One user's settings must not serve a fork of another's run."""
        if self._supplied_for not in (None, self._thread_or_run()) and not self.is_running:
            self._supplied_for = None
            self.dismiss()
            self._change_launch(config=self._named.config, context=self._named.context)

    def _existing(self, checkpoint: int) -> int:
        if not 0 <= checkpoint < (count := self.recording.checkpoint_count()):
            raise Refused(f"There is no checkpoint {checkpoint}. The last is {count - 1}.")
        return checkpoint

    def _change_launch(self, **changes: Any) -> None:
        self._process.launch = dataclasses.replace(self.launch, **changes)

    def _work_on_copy(self, path: Path | None = None) -> None:
        """Go on in a copy of an opened recording, so that forking it leaves the file as it was."""
        if not (opened := self.recording).live:
            path = path or folder.new_recording_path()
            file.copy(opened.connection, path)
            self._view.opened = Recording(path, live=True)
            self._change_launch(recording=path)
