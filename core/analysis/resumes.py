"""Links a run with the call that resumed it, where another file or process recorded that call."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise
from operator import itemgetter
from time import time  # Bound now, since a test of the program's may mock it.
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from graphdbg.core.analysis.run_list import ListedRun

_RESUMED = "resumed "


def resume_entry(run: int, *, is_first: bool) -> dict[str, str]:
    """For a recording's `about`, as a call resumes a thread. It may be the run's first call."""
    return {f"{_RESUMED}{run} {0 if is_first else round(time(), 4)}": ""}


def resume_times(about: Mapping[str, str]) -> dict[int, tuple[float, ...]]:
    """By run, when each of its calls that resumed a thread began. 0 stands for its first call."""
    times = defaultdict[int, tuple[float, ...]](tuple)
    for key in about:
        if key.startswith(_RESUMED):
            with contextlib.suppress(ValueError):
                _, run, when = key.split()
                times[int(run)] += (float(when),)
    return times


def link_resumes(runs: Iterable[ListedRun]) -> None:
    """Give it all the runs of each thread. A resume goes on from the thread's previous call."""
    threads: defaultdict[object, list[tuple[float, ListedRun, bool]]] = defaultdict(list)
    for run in runs:
        summary, times = run.summary, run.resumed_at
        calls = threads[summary.thread, summary.graph, summary.test]
        calls.append((summary.started, run, 0 in times))
        calls += [(when, run, True) for when in times if when]
        run.resumes = run.resumed_by = None
    for calls in threads.values():
        calls.sort(key=itemgetter(0))
        for (began, earlier, _), (when, later, is_resume) in pairwise(calls):
            was_last = began >= max(earlier.resumed_at, default=0)
            had_finished = was_last and earlier.summary.status == "finished"
            if is_resume and later is not earlier and not had_finished:
                if was_last:
                    earlier.resumed_by = later
                if when == later.summary.started:
                    later.resumes, later.opening = earlier, earlier.opening
        for _, run, _ in calls:
            run.index()
