"""The threads that keep a list of runs up to date, so that the screen never reads or sorts."""

from __future__ import annotations

import contextlib
import gc
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter, is_
from pathlib import Path
from typing import Any, NamedTuple

from graphdbg.core.analysis.findings import RULES
from graphdbg.core.analysis.run_list import ORDERS, ListedRun, matching_runs
from graphdbg.core.debug.run_folder import RunFolder
from graphdbg.tui.screen_state import error_text

_POLL_SECONDS = 0.4
_SHARE = 0.25
"""The most of one core that following the files may take."""
_PARTIAL_SECONDS = 0.3
"""How often the list is shown while a large folder is being read."""
_TYPING_SECONDS = 0.5
"""How long a query must stand before any run is reviewed."""
_SHORTEST_RULE_WORD = 4
_MANY_RUNS = 10_000


class RunQuery(NamedTuple):
    """Which runs the user wants to see, and in what order."""

    words: str = ""
    order: str = "started"
    only_failed: bool = False
    group: tuple[str, str] | None = None
    """Only those of one test or thread, as `group_of` gives it."""

    @property
    def is_filter(self) -> bool:
        return bool(self.words.strip() or self.only_failed or self.group)

    @property
    def rule_words(self) -> set[str]:
        """Nearly any letter or two are a part of some rule's name."""
        words = (word for word in self.words.lower().split() if len(word) >= _SHORTEST_RULE_WORD)
        return {word for word in words if any(word in rule for rule in RULES)}

    @property
    def needs_findings(self) -> bool:
        return self.order == "findings" or bool(self.rule_words)


@dataclass(frozen=True)
class RunListing:
    """The answer to a query, and what there is to say of all the runs."""

    query: RunQuery = field(default_factory=RunQuery)
    runs: Sequence[ListedRun] = ()
    total: int = 0
    failed: int = 0
    running: int = 0
    dropped: int = 0
    problems: Sequence[str] = ()
    abouts: Mapping[Path, Mapping[str, str]] = field(default_factory=dict)
    is_loading: bool = True
    unreviewed: int = 0
    """How many runs have yet to be given their findings."""


def group_of(run: ListedRun) -> tuple[str, str] | None:
    summary = run.summary
    if summary.test:
        return "test", summary.test
    return ("thread", summary.thread) if summary.thread else None


def has_failed(run: ListedRun) -> bool:
    """A run whose failure its test expected has not."""
    return run.verdict == "failed" if run.verdict else run.status == "failed"


class _FileListing(NamedTuple):
    """One file's part of a listing, which is kept until the file or the query changes."""

    query: RunQuery
    runs: list[ListedRun]
    keys: list[Any]
    """What each is sorted by, unless that is its start."""
    total: int
    failed: list[ListedRun]
    running: int


class RunFeed:
    """Delivers a `RunListing` whenever the query or the files change.

    Findings take milliseconds a run, so another thread works them out: for the runs in sight, and
    for the rest only while the query depends on them.
    """

    def __init__(
        self, folder: RunFolder, disabled: frozenset[str], deliver: Callable[[RunListing], object]
    ) -> None:
        self.query = RunQuery()
        self._folder, self._disabled, self._deliver = folder, disabled, deliver
        self._in_sight: Sequence[ListedRun] = ()
        self._asked_at = 0.0
        self._parts: dict[Path, _FileListing | None] = {}
        """Those of the last listing. One that is out of date is None."""
        self._listed: list[ListedRun] = []
        self._reviewed: set[Path] = set()
        """Files whose findings have changed since the last listing."""
        self._stale, self._unreviewed, self._awake = (threading.Event() for _ in range(3))
        self._is_closed = False
        self._is_loading = True

    def start(self) -> None:
        self._stale.set()
        for work in self._follow, self._review:
            threading.Thread(target=work, name=f"graphdbg{work.__name__}", daemon=True).start()

    def ask(self, query: RunQuery) -> None:
        self.query, self._asked_at = query, time.monotonic()
        self._stale.set()

    def look_at(self, runs: Iterable[ListedRun]) -> None:
        """The selected one comes first."""
        self._in_sight = list(runs)
        self._unreviewed.set()

    def pause(self) -> None:
        self._awake.clear()

    def resume(self) -> None:
        self._awake.set()
        self._stale.set()

    def close(self) -> None:
        self._is_closed = True
        for event in self._stale, self._unreviewed, self._awake:
            event.set()

    def _follow(self) -> None:
        while self._awake.wait() and not self._is_closed:
            began = time.thread_time()
            try:
                self._catch_up()
            except Exception as error:
                self._deliver(RunListing(problems=[error_text(error)], is_loading=False))
            self._stale.wait(max(_POLL_SECONDS, (time.thread_time() - began) / _SHARE))

    def _catch_up(self) -> None:
        if self._stale.is_set() and not self._is_loading:  # The user is waiting for this.
            self._publish()
        has_news, due = self._is_loading, time.monotonic() + _PARTIAL_SECONDS
        for changed in self._folder.refresh():
            if self._is_closed:
                return
            for path in changed:
                has_news = True
                self._parts[path] = None
            if self._is_loading and (self._stale.is_set() or time.monotonic() > due):
                self._publish()
                if len(self._listed) > _MANY_RUNS:  # Or each full collection would walk them all.
                    gc.freeze()
                due = time.monotonic() + _PARTIAL_SECONDS
        self._is_loading = False
        if has_news or self._stale.is_set():
            self._publish()

    def _publish(self) -> None:
        self._stale.clear()
        query, files = self.query, self._folder.files
        while self._reviewed:
            if (
                part := self._parts.get(path := self._reviewed.pop())
            ) and part.query.needs_findings:
                self._parts[path] = None
        known, rule_words = self._parts, query.rule_words
        parts = [_file_listing(f.runs, query, rule_words, known.get(p)) for p, f in files.items()]
        self._parts = dict(zip(files, parts, strict=True))
        if len(known) != len(parts) or not all(map(is_, known.values(), parts)):
            runs = _sorted(parts)
            self._listed = _grouped(runs) if query.order == "thread" else runs
        listing = RunListing(
            query,
            self._listed,
            sum(part.total for part in parts),
            sum(len(part.failed) for part in parts),
            sum(part.running for part in parts),
            self._folder.dropped,
            self._folder.problems,
            {path: each.about for path, each in files.items()},
            self._is_loading,
            sum(len(each.runs) for each in files.values() if not each.is_reviewed),
        )
        self._deliver(listing)

    def _review(self) -> None:
        """One file at a time. Each listing brings a `look_at`, and so the next."""
        while self._unreviewed.wait() and self._awake.wait() and not self._is_closed:
            self._unreviewed.clear()
            try:
                self._read_answers()
                self._give_way()
                self._review_next()
            except _Busy:
                time.sleep(_TYPING_SECONDS / 5)
                self._unreviewed.set()

    def _give_way(self) -> None:
        """Threads share one interpreter, so a review would slow whatever the user is doing."""
        is_typing = time.monotonic() < self._asked_at + _TYPING_SECONDS
        if is_typing or self._is_loading or self._is_closed or not self._awake.is_set():
            raise _Busy
        self._read_answers()

    def _read_answers(self) -> None:
        """The selected run's, and with it those of the others in sight that share its file."""
        if (runs := self._in_sight) and runs[0].answer is None:
            runs = [run for run in runs if run.recording == runs[0].recording]
            with contextlib.suppress(Exception):  # Opening the run will say what is wrong.
                self._folder.read_answers(runs[0].recording, runs)
            for run in runs:
                run.answer = run.answer or ""
            self._stale.set()

    def _review_next(self) -> None:
        files, began = self._folder.files, time.thread_time()
        in_sight = (run.recording for run in self._in_sight)
        wanted = filter(
            None, map(files.get, chain(in_sight, files if self.query.needs_findings else ()))
        )
        if each := next((each for each in wanted if each.runs and not each.is_reviewed), None):
            try:
                each.review(self._disabled, self._give_way)
            except Exception as error:
                each.problem = error_text(error)
            self._reviewed.add(each.path)
            self._stale.set()
            if not each.is_reviewed:  # It is growing, and would be reviewed without a break.
                time.sleep((time.thread_time() - began) / _SHARE)


class _Busy(BaseException):
    """Gives a review up for now."""


def _file_listing(
    runs: list[ListedRun], query: RunQuery, rule_words: set[str], last: _FileListing | None
) -> _FileListing:
    if last and last.query == query:
        return last
    failed = last.failed if last else list(filter(has_failed, runs))
    running = last.running if last else sum([run.summary.status == "running" for run in runs])
    found = failed if query.only_failed else runs
    if query.group:
        found = [run for run in found if group_of(run) == query.group]
    found = matching_runs(found, query.words, rule_words)[::-1]
    keys = [] if query.order in ("started", "thread") else list(map(ORDERS[query.order], found))
    return _FileListing(query, found, keys, len(runs), failed, running)


def _sorted(parts: Collection[_FileListing]) -> list[ListedRun]:
    """It makes no pair for each run, since collecting those would take longer than sorting."""
    runs = list(chain.from_iterable(part.runs for part in parts))
    places = list(range(len(runs)))
    starts = list(map(attrgetter("summary.started"), runs))
    for keys in starts, list(chain.from_iterable(part.keys for part in parts)):
        if keys:
            places.sort(key=keys.__getitem__, reverse=True)
    return list(map(runs.__getitem__, places))


def _grouped(latest_first: list[ListedRun]) -> list[ListedRun]:
    """The test or thread with the latest run comes first, and its runs read downwards."""
    groups = defaultdict[object, list[ListedRun]](list)
    for run in latest_first:
        groups[run.summary.test or run.summary.thread or id(run)].append(run)
    return [run for group in groups.values() for run in reversed(group)]
