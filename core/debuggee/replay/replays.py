"""What a debugged process keeps in order to replay: the user's choices, and each run's calls."""

from __future__ import annotations

from typing import Any

from graphdbg.core.calls.retrieval import defer_embeddings
from graphdbg.core.debuggee.event_log import EventLog
from graphdbg.core.debuggee.replay.known_calls import KnownCalls
from graphdbg.core.debuggee.replay.rules import BranchReplay, replays
from graphdbg.core.events import Moment
from graphdbg.core.protocol import ReplayChoices


class Replays:
    """Every method is called with the log's lock held."""

    def __init__(self, log: EventLog, choices: ReplayChoices) -> None:
        self.choices = choices
        if choices.is_offline:
            defer_embeddings()
        self.requests: dict[tuple[int, int], tuple[Any, int | None]] = {}
        """By branch and start: what the user wants a call to ask, and the end that it replaces."""
        self._log = log
        self._latest: BranchReplay | None = None
        self._replaying: dict[tuple[int, int], bool] = {}

    def is_replaying(self, run: int, branch: int) -> bool:
        if branch and (run, branch) not in self._replaying:
            self._replaying[run, branch] = replays(KnownCalls(self._log.recording, run), branch)
        return bool(branch) and self._replaying[run, branch]

    def of(self, run: int, branch: int) -> BranchReplay:
        latest = self._latest
        if latest is None or (latest.known.run, latest.branch) != (run, branch):
            is_known = latest and latest.known.run == run
            known = latest.known if latest and is_known else KnownCalls(self._log.recording, run)
            latest = self._latest = BranchReplay(known, branch)
        return latest

    def add(self, moment: Moment[Any]) -> None:
        """Take note of a call's start or end. A first run pays nothing for this."""
        if (latest := self._latest) and latest.known.run == moment.run:
            (latest if latest.branch == moment.branch else latest.known).add(moment)

    def choose(self, choices: ReplayChoices, trusted: str = "") -> None:
        self.choices = choices
        if trusted and self._latest:
            self._latest.trusted.add(trusted)
