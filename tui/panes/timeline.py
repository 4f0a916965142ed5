"""The Timeline pane."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import ClassVar

from textual import events
from textual.binding import Binding
from textual.geometry import Region
from textual.timer import Timer

from graphdbg.core.analysis.branch_comparison import BranchComparison, related_branches
from graphdbg.core.analysis.middleware import is_idle_step
from graphdbg.core.debug.session import Move, Session
from graphdbg.core.errors import Refused
from graphdbg.core.recording import checkpoints
from graphdbg.core.recording.reader import LATEST
from graphdbg.tui.client import Client
from graphdbg.tui.panes.base import ListPane, Pane
from graphdbg.tui.rows.base import Rows
from graphdbg.tui.rows.timeline import Timeline
from graphdbg.tui.widgets.row_view import RowView

_PLAY_SECONDS = 0.4


class _BranchRows(RowView, inherit_bindings=False):
    """Rows whose arrow keys move the cursor instead of a selection."""

    BINDINGS: ClassVar = [
        Binding("left,h", "screen.perform('timeline.hop(-1)')", show=False),
        Binding("right,l", "screen.perform('timeline.hop(1)')", show=False),
        Binding("up,k", "screen.perform('timeline.switch_branch(-1)')", show=False),
        Binding("down,j", "screen.perform('timeline.switch_branch(1)')", show=False),
    ]


class TimelinePane(ListPane):
    """The tree of checkpoints, and the actions that move through it or run on from its end."""

    BINDINGS: ClassVar = [Binding("home", "start", show=False), Binding("end", "end", show=False)]
    DEFAULT_CSS = """
    TimelinePane.-bare { border: none; padding: 0 1; }
    TimelinePane.-bare:focus-within { border: none; background: $primary 20%; }
    """

    def __init__(self, client: Client) -> None:
        super().__init__(client, "timeline", _BranchRows(has_cursor=False))
        self._timeline: Timeline | None = None
        self._is_numbered = False
        self._player: Timer | None = None
        self._paused_run: float | None = None

    @property
    def wanted_rows(self) -> int:
        return min(max(len(self.state.branches), 1), max(self.app.size.height // 8, 2))

    def place(self, region: Region, tabs: Sequence[Pane]) -> None:
        self.set_class(region.height <= self.wanted_rows, "-bare")
        super().place(region, tabs)

    def show_numbers(self, is_numbered: bool) -> None:
        if is_numbered != self._is_numbered:
            self._is_numbered = is_numbered
            self.show(self.state)

    def rows(self, width: int) -> Rows:
        if self.state.at is None:
            return Rows.saying("Checkpoints appear here as the run goes on.", width)
        branches = len(self.state.branches)
        note = f"{branches} branches" if branches > self.list.size.height else ""
        self.set_note("checkpoints, for rewind and diff" if self._is_numbered else note)
        self._timeline = Timeline(self.state, width, self._is_numbered)
        return self._timeline.rows()

    def on_click(self, event: events.Click) -> None:
        x, y = event.screen_offset - self.list.region.offset
        row = y + self.list.scroll_offset.y
        if not (self._timeline and 0 <= y < self.size.height and row < len(self.state.branches)):
            return
        branch = self.state.branches[row].id
        number = self._timeline.checkpoint_at(branch, x)
        self.say("")
        if number is None:
            self._go_to_branch(branch)
        elif event.ctrl or event.button == 3:
            with self.client.reporting_errors():
                self.action_diff(number)
        else:
            self._rewind(number)

    # Running

    def action_forward(self, move: Move) -> None:
        self.client.do(move, lambda session: session.forward(move))

    @property
    def is_playing(self) -> bool:
        return self._player is not None

    def action_play(self) -> None:
        if self._player:
            self.stop_playing()
        else:
            self._player = self.set_interval(_PLAY_SECONDS, self._play_on)
            self.action_forward("step")

    def stop_playing(self) -> None:
        if self._player:
            self._player.stop()
            self._player = None
            self.client.refresh()

    def _play_on(self) -> None:
        # The session is asked, since the screen's copy may be from before the last stop.
        session = self.client.session
        if not self.client.is_idle or session.is_running:
            return
        goes_on = session.in_the_past or session.position.status == "paused"
        if goes_on and not (session.stop and session.stop.reason):
            self.action_forward("step")
        else:
            self.stop_playing()

    @property
    def is_pausing(self) -> bool:
        return self.state.is_running and self._paused_run == self.client.jobs.running_since

    def action_pause(self) -> None:
        session, jobs = self.client.session, self.client.jobs
        busy = session.is_running or session.activity == "loading" or not jobs.is_idle
        if not (busy or self.is_playing):
            self.say("Nothing is running. `q` quits.")
            return
        self.stop_playing()
        jobs.cancel_moves()
        if busy and self._paused_run == jobs.running_since:
            self._offer_to_kill()
        elif busy:
            self._paused_run = jobs.running_since
            session.pause()

    def _offer_to_kill(self) -> None:
        def decide(choice: str) -> None:
            if choice == "kill":
                # Not as a job, since the queue may itself be waiting for the program.
                threading.Thread(target=self.client.session.kill, daemon=True).start()

        options = {"kill": "end its process; the history stays", "wait": "it pauses when it can"}
        self.pick("The program has not stopped yet", options, decide)

    # Moving through what is recorded

    def action_backward(self, move: Move) -> None:
        self.client.do(f"reverse-{move}", lambda session: session.backward(move))

    def action_hop(self, direction: int) -> None:
        folds = self.state.folds_agents

        def hop(session: Session) -> str:
            while (number := session.neighbour(backwards=direction < 0)) is not None:
                session.rewind(number)
                if not (folds and is_idle_step(session.recording.checkpoint_moment(number).event)):
                    return ""
            if direction < 0:
                return "This is the first checkpoint."
            if session.in_the_past:
                session.switch_branch(session.position.cursor.branch)
            else:
                return "Nothing is recorded after this. `n` runs on."
            return ""

        self.client.ask(hop, self._say_if_any)

    def action_switch_branch(self, direction: int) -> None:
        def switch(session: Session) -> str:
            current = session.position.cursor.branch
            ids = [each.id for each in related_branches(session.recording.branches(), current)]
            if len(ids) == 1:
                return "There is one branch. An edit in the past starts another."
            session.switch_branch(ids[(ids.index(current) + direction) % len(ids)])
            return ""

        self.client.ask(switch, self._say_if_any)

    def action_start(self) -> None:
        def rewind(session: Session) -> None:
            root = session.recording.lineage(session.position.cursor.branch)[0][0]
            first = next(checkpoints.on_branch(session.recording, root, 0, LATEST), None)
            session.rewind(first.number if first else 0)

        self.client.do("rewind", rewind)

    def action_end(self) -> None:
        if self.state.at:
            self._go_to_branch(self.state.at.cursor.branch)

    def search(self, text: str) -> None:
        self.client.do("find", lambda session: session.find(text), text)

    def action_compare(self) -> None:
        self.client.ask(Session.compare, self.show_comparison)

    def show_comparison(self, comparison: BranchComparison) -> None:
        from graphdbg.tui.dialogs.compare import CompareView

        self.app.push_screen(CompareView(self.client, comparison))

    def action_diff(self, other: int | None = None) -> None:
        from graphdbg.tui.dialogs.diff import Diff

        at = self.state.at
        if at is None or at.number is None or at.here.checkpoint is None:
            raise Refused("There is no checkpoint yet.")
        before = next(n for n in (other, at.here.checkpoint.parent, at.number) if n is not None)
        self.app.push_screen(Diff(self.client, before, at.number))

    def _rewind(self, number: int) -> None:
        self.client.do("rewind", lambda session: session.rewind(number), str(number))

    def _go_to_branch(self, branch: int) -> None:
        self.client.do("branch", lambda session: session.switch_branch(branch), str(branch))

    def _say_if_any(self, words: str) -> None:
        if words:
            self.say(words)
