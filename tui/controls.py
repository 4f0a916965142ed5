"""The actions that are more than one command. Those that change a run are in `edits`."""

from __future__ import annotations

import os
import re
import threading
from functools import partial
from typing import Any, Literal

from textual.timer import Timer

from graphdbg.core.debug import commands
from graphdbg.core.debug.commands.table import Answer
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import Refused
from graphdbg.core.recording import checkpoints
from graphdbg.core.tap import UNSET
from graphdbg.core.targets import split_target
from graphdbg.core.topology import NodePath
from graphdbg.core.values.paths import format_path
from graphdbg.core.values.tree import kind_of, text_of
from graphdbg.tui import external, themes
from graphdbg.tui.actions import available
from graphdbg.tui.driver import CommandOutcome
from graphdbg.tui.edits import Edits
from graphdbg.tui.rows import state_tree
from graphdbg.tui.rows.source import FileLocation, codes_of
from graphdbg.tui.rows.value_text import LONGEST_COPY, in_full

_PLAY_SECONDS = 0.4
_TRACEBACK_LINE = re.compile(r'File "(.+?)", line (\d+)')


class Controls(Edits):
    _player: Timer | None = None
    _paused_run: float | None = None
    _searched = ""

    # Moving

    @property
    def is_playing(self) -> bool:
        return self._player is not None

    def play(self) -> None:
        if self._player:
            self.stop_playing()
        else:
            self._player = self.screen.set_interval(_PLAY_SECONDS, self._play_on)
            self.desk.run("step")

    def stop_playing(self) -> None:
        if self._player:
            self._player.stop()
            self._player = None
            self.screen.show_bars()

    def _play_on(self) -> None:
        if self.view.mode == "running" or not self.desk.driver.is_idle:
            return
        if self.view.mode in ("paused", "past") and not self.view.reason:
            self.desk.run("step")
        else:
            self.stop_playing()

    def pause(self) -> None:
        session, driver = self.desk.session, self.desk.driver
        busy = session.is_running or session.activity == "loading" or not driver.is_idle
        if not (busy or self.is_playing):
            self.screen.say("Nothing is running. `q` quits.")
            return
        self.stop_playing()
        driver.cancel()
        if busy and self._paused_run == driver.released:
            self._offer_to_kill()
        elif busy:
            self._paused_run = driver.released
            session.pause()

    @property
    def is_pausing(self) -> bool:
        return self.view.is_running and self._paused_run == self.desk.driver.released

    def _offer_to_kill(self) -> None:
        def decide(choice: str) -> None:
            if choice == "kill":
                # Not through the driver, which may itself be waiting for the program.
                threading.Thread(target=self.desk.session.kill, daemon=True).start()

        options = {"kill": "end its process; the history stays", "wait": "it pauses when it can"}
        self.pick("The program has not stopped yet", options, decide)

    def hop(self, direction: int) -> None:
        def rewind(session: Session) -> Answer:
            number = checkpoints.neighbour(
                session.recording, session.position.cursor, direction < 0
            )
            if number is not None:
                return commands.execute(session, f"rewind {number}")[1]
            if direction > 0 and session.in_the_past:
                return commands.execute(session, f"branch {session.position.cursor.branch}")[1]
            ahead = "Nothing is recorded after this. `n` runs on."
            return Answer("This is the first checkpoint." if direction < 0 else ahead)

        self.desk.call(rewind)

    def switch_branch(self, direction: int) -> None:
        def switch(session: Session) -> Answer:
            count = len(session.recording.branches())
            if count == 1:
                return Answer("There is one branch. An edit in the past starts another.")
            wanted = (session.position.cursor.branch + direction) % count
            return commands.execute(session, f"branch {wanted}")[1]

        self.desk.call(switch)

    def jump(self) -> None:
        cursor, self.desk.jump = self.desk.jump, None
        if cursor:
            self.desk.go(cursor)

    # Stopping

    def toggle_break(self, kind: Literal["before", "after"], path: NodePath | None = None) -> None:
        name = "/".join(path) if path else self.node

        def toggle(session: Session) -> Answer:
            points = [p for p in session.breakpoints if p.kind == kind and "/".join(p.node) == name]
            lines = [f"delete {point.number}" for point in points] or [f"break {kind} {name}"]
            return [commands.execute(session, line)[1] for line in lines][-1]

        self.desk.call(toggle)

    def watch(self) -> None:
        self.with_entry("Watch", lambda entry: self.desk.run(f"watch {entry.title}"))

    # Looking

    def blame(self) -> None:
        self.with_entry("Blame", lambda entry: self.desk.run(f"blame {entry.title}"))

    def view_value(self) -> None:
        from graphdbg.tui.dialogs.reading import Viewer

        self.app.push_screen(Viewer(self.subject.title, self._selected_value()))

    def copy_value(self) -> None:
        value = self._selected_value()
        text = text_of(value, LONGEST_COPY + 1) if kind_of(value) == "str" else in_full(value)
        self.app.copy_to_clipboard(text[:LONGEST_COPY].encode(errors="replace").decode())
        part = f"the first {LONGEST_COPY:,} characters of " if len(text) > LONGEST_COPY else ""
        self.screen.say(f"Copied {part}`{self.subject.title}`.")

    def copy_path(self) -> None:
        self.app.copy_to_clipboard(self.subject.title.encode(errors="replace").decode())
        self.screen.say(f"Copied the path `{self.subject.title}`.")

    def _selected_value(self) -> Any:
        if self.subject.value is UNSET:
            raise Refused(f"`{self.subject.title}` is not set here.")
        return self.subject.value

    def diff(self, other: int | None = None) -> None:
        from graphdbg.tui.dialogs.diff import Diff

        at = self.view.at
        if at is None or at.number is None or at.here.checkpoint is None:
            raise Refused("There is no checkpoint yet.")
        before = next(n for n in (other, at.here.checkpoint.parent, at.number) if n is not None)
        self.app.push_screen(Diff(self.desk, before, at.number))

    def search(self) -> None:
        in_state = self.screen.pane is self.screen.state
        again = f"; enter alone finds the next “{self._searched}”" if self._searched else ""
        what = "a key or a value in the state" if in_state else "a node or a value in the timeline"
        self.screen.open_line("/", partial(self._search, in_state), what + again)

    def _search(self, in_state: bool, text: str) -> None:
        self.screen.close_line()
        text = self._searched = text.strip() or self._searched
        at, entry = self.view.at, self.subject
        if not (text and at):
            return
        if not in_state:
            self.desk.run(f"find {text}")
            return
        frame = next((each for each in at.frames if entry and each.path == entry.frame), at.here)

        def reveal(outcome: CommandOutcome) -> None:
            if outcome.answer.value is None:
                self.screen.say(
                    outcome.answer.text or f"Nothing in the state has `{text}`.", "warn"
                )
            else:
                self.screen.state.reveal(frame, outcome.answer.value)
                self.screen.say(
                    f"`{format_path(outcome.answer.value)}`. `/` `enter` finds the next."
                )

        after = entry.path if entry else None
        self.desk.call(lambda _: Answer(value=state_tree.find(frame.values, text, after)), reveal)

    def export(self, recording: bool = False) -> None:
        from graphdbg.tui.dialogs.export import Export

        self.app.push_screen(Export(self.desk, self.view, recording))

    def open_source(self) -> None:
        spot = self.subject if isinstance(self.subject, FileLocation) else self._spot()
        if not os.path.isfile(spot.file):
            raise Refused(f"There is no file {spot.file} to open.")
        external.edit_file(self.app, *spot)
        if self.view.mode == "unloaded":
            self.desk.run("reload")

    def _spot(self) -> FileLocation:
        """The line that failed, or else the selected node's code, or else the program."""
        view, node = self.view, self.screen.graph.selected
        spots = [
            FileLocation(file, int(number))
            for file, number in _TRACEBACK_LINE.findall(view.problem)
        ]
        if view.at and view.at.failure and node == view.active_node:
            spots = [FileLocation(each.file, each.number) for each in view.at.failure.lines]
        own = [spot for spot in spots[::-1] if "site-packages" not in spot.file]
        codes = codes_of(view.topology, node) if view.topology and node else []
        own += [FileLocation(code.file, code.line) for _, code in codes if code.file]
        program = FileLocation(split_target(self.desk.session.launch.target)[0], 0)
        return next((spot for spot in own if os.path.isfile(spot.file)), program)

    # The screen

    def prompt(self, text: str) -> None:
        def submit(line: str) -> None:
            self.screen.close_line()
            self.screen.say("")
            if line.strip():
                self.desk.run(line, typed=True)

        complete = partial(commands.complete, self.desk.session)
        hint = "a command; tab completes, ↑ recalls, help lists them"
        self.screen.open_line(":", submit, hint, complete, text=text)

    def show_pane(self, kind: str) -> None:
        self.screen.bring_forward(self.screen.panes[kind], focus=True)

    def zoom(self) -> None:
        screen = self.screen
        if screen.maximized:
            screen.minimize()
        else:
            screen.maximize(screen.pane, container=False)
        screen.draw_panes()

    def fold(self) -> None:
        self.screen.graph.picture.toggle_fold()

    def density(self) -> None:
        self.screen.say(f"The graph's density is {self.screen.graph.picture.cycle_density()}.")

    def heat(self) -> None:
        self.screen.graph.toggle_heat()

    def switch_theme(self) -> None:
        self.app.theme = (themes.LIGHT if self.app.current_theme.dark else themes.DARK).name

    def palette(self) -> None:
        actions = {a.help: a for a in available(self.screen.context) if a.does != "@palette"}
        keys = {words: " ".join(action.key_names) for words, action in actions.items()}
        self.pick("Actions", keys, lambda words: self.screen.perform(actions[words]))

    def choose_theme(self) -> None:
        known = self.app.available_themes
        shades = {name: "dark" if known[name].dark else "light" for name in sorted(known)}
        self.pick("Theme", shades, lambda name: setattr(self.app, "theme", name))

    def help(self) -> None:
        from graphdbg.tui.dialogs.reading import Help

        self.app.push_screen(Help())
