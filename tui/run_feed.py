"""The threads that keep a list of runs up to date, so that the screen never reads or sorts."""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter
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
    def needs_findings(self) -> bool:
        words = self.words.lower().split()
        return self.order == "findings" or any(word in rule for word in words for rule in RULES)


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
    return run.verdict == "failed" if run.verdict else run.summary.status == "failed"


class _FileAnswer(NamedTuple):
    """One file's part of a listing, which is kept until the file or the query changes."""

    query: RunQuery
    runs: list[ListedRun]
    keys: list[Any]
    """What each is sorted by, unless that is its start."""
    total: int
    failed: int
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
        self._in_sight: Sequence[Path] = ()
        self._answers: dict[Path, _FileAnswer] = {}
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
        self.query = query
        self._stale.set()

    def look_at(self, runs: Iterable[ListedRun]) -> None:
        self._in_sight = list(dict.fromkeys(run.recording for run in runs))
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
        folder, due = self._folder, time.monotonic() + _PARTIAL_SECONDS
        changes = folder.refresh()
        has_news = next(changes)  # Whether files have gone.
        for path, has_changed in zip(list(folder.files), changes, strict=True):
            if self._is_closed:
                return
            if has_changed:
                has_news = True
                self._answers.pop(path, None)
            if has_news and self._is_loading and (self._stale.is_set() or time.monotonic() > due):
                self._publish()
                due = time.monotonic() + _PARTIAL_SECONDS
        was_loading, self._is_loading = self._is_loading, False
        if has_news or was_loading or self._stale.is_set():
            self._publish()

    def _publish(self) -> None:
        self._stale.clear()
        query, files = self.query, self._folder.files
        while self._reviewed:
            self._answers.pop(self._reviewed.pop(), None)
        known = {path: each for path, each in self._answers.items() if each.query == query}
        self._answers = {p: known.get(p) or _answer(each.runs, query) for p, each in files.items()}
        answers = self._answers.values()
        runs = _sorted(answers)
        listing = RunListing(
            query,
            _grouped(runs) if query.order == "thread" else runs,
            sum(answer.total for answer in answers),
            sum(answer.failed for answer in answers),
            sum(answer.running for answer in answers),
            self._folder.dropped,
            self._folder.problems,
            {path: dict(each.about) for path, each in files.items()},
            self._is_loading,
            sum(len(each.runs) for each in files.values() if not each.is_reviewed),
        )
        self._deliver(listing)

    def _review(self) -> None:
        while self._unreviewed.wait() and self._awake.wait() and not self._is_closed:
            self._unreviewed.clear()
            files = self._folder.files
            wanted = [*self._in_sight, *(files if self.query.needs_findings else ())]
            due = (files[path] for path in wanted if path in files)
            if each := next((each for each in due if each.runs and not each.is_reviewed), None):
                began = time.thread_time()
                try:
                    each.review(self._disabled)
                except Exception as error:
                    each.problem = error_text(error)
                self._reviewed.add(each.path)
                self._stale.set()
                if not each.is_reviewed:  # It is growing, and would be reviewed without a break.
                    time.sleep((time.thread_time() - began) / _SHARE)


def _answer(runs: list[ListedRun], query: RunQuery) -> _FileAnswer:
    failed = list(filter(has_failed, runs))
    found = failed if query.only_failed else runs
    if query.group:
        found = [run for run in found if group_of(run) == query.group]
    found = matching_runs(found, query.words)[::-1]
    keys = [] if query.order in ("started", "thread") else list(map(ORDERS[query.order], found))
    running = sum([run.summary.status == "running" for run in runs])
    return _FileAnswer(query, found, keys, len(runs), len(failed), running)


def _sorted(answers: Collection[_FileAnswer]) -> list[ListedRun]:
    """It makes no pair for each run, since collecting those would take longer than sorting."""
    runs = list(chain.from_iterable(answer.runs for answer in answers))
    places = list(range(len(runs)))
    starts = list(map(attrgetter("summary.started"), runs))
    for keys in starts, list(chain.from_iterable(answer.keys for answer in answers)):
        if keys:
            places.sort(key=keys.__getitem__, reverse=True)
    return list(map(runs.__getitem__, places))


def _grouped(latest_first: list[ListedRun]) -> list[ListedRun]:
    """The test or thread with the latest run comes first, and its runs read downwards."""
    groups = defaultdict[object, list[ListedRun]](list)
    for run in latest_first:
        groups[run.summary.test or run.summary.thread or id(run)].append(run)
    return [run for group in groups.values() for run in reversed(group)]
