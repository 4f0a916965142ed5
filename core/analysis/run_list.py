"""Runs as the rows of a list: numbered, priced, and ready to filter, sort and print."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from graphdbg.core.analysis.calls import money_text
from graphdbg.core.analysis.prices import price_of
from graphdbg.core.analysis.result import Result
from graphdbg.core.analysis.resumes import resume_times
from graphdbg.core.analysis.run_summary import (
    SHARED_WITH,
    VERDICT,
    RunSummary,
    RunTally,
    answer_text,
)
from graphdbg.core.analysis.run_times import Waits
from graphdbg.core.errors import Refused
from graphdbg.core.events import Committed, Moment, Planned, RunEnded, RunStarted, Usage
from graphdbg.core.recording.position import call_state
from graphdbg.core.recording.reader import LATEST, Cursor, Recording, end_of
from graphdbg.core.values.text import brief
from graphdbg.core.wording import duration_text

_LONGEST_NAME = 60


@dataclass(slots=True, eq=False)
class ListedRun:
    """A run in a list."""

    recording: Path
    number: int
    """The N of `run N`: runs are counted from 1 in each recording, as they start."""
    summary: RunSummary
    verdict: str = ""
    """How its test went."""
    rules: tuple[str, ...] | None = None
    """The rule of each of its findings. None until it has been reviewed."""
    resumed_at: tuple[float, ...] = ()
    """As `resume_times` gives them."""
    resumes: ListedRun | None = field(default=None, repr=False)
    resumed_by: ListedRun | None = field(default=None, repr=False)
    opening: str = ""
    """The message that began it, or the run that it resumes."""
    answer: str | None = None
    """What it ended with. None until that has been read."""
    text: str = ""
    """What a filter looks in, in lower case."""

    def __post_init__(self) -> None:
        self.opening = self.summary.message
        self.index()

    def index(self) -> None:
        """Bring `text` up to date, after any change."""
        _, graph, test, thread, _, _, _, _, error, _ = self.summary
        parts = graph, test, thread or "", self.message, self.status, self.verdict, error
        self.text = " ".join(parts).lower()

    @property
    def status(self) -> str:
        return "resumed" if self.resumed_by else self.summary.status

    @property
    def message(self) -> str:
        own = self.summary.message
        return f"{self.opening} ↳ {own or 'resume'}" if self.resumes else own

    @property
    def name(self) -> str:
        return self.summary.test or self.summary.graph

    @property
    def status_text(self) -> str:
        return self.status + (f", test {self.verdict}" if self.verdict else "")

    @property
    def tokens(self) -> int:
        return sum([used[3] + used[4] for used in self.summary.usage])

    @property
    def cost(self) -> float | None:
        """In US dollars. None if the price of one of its models is not known."""
        total, when = 0.0, self.summary.started
        for name, model, provider, *counts in self.summary.usage:
            usage = Usage(*counts)
            price = price_of(model or name, provider, usage, when)
            if (price := price or price_of(name, provider, usage, when)) is None:
                return None
            total += price
        return total

    def cells(self) -> dict[str, str]:
        """Its text in each column."""
        summary, is_over = self.summary, self.summary.status not in ("running", "unfinished")
        cost = self.cost if summary.usage else 0
        return {
            "Run": str(self.number),
            "Started": _time_text(summary.started),
            "Name": self.name,
            "Thread": summary.thread or "",
            "Status": self.status_text,
            "Time": duration_text(summary.seconds) if is_over else "",
            "Tokens": f"{self.tokens:,}" if summary.usage else "",
            "Cost": "?" if cost is None else money_text(cost) if summary.usage else "",
            "Findings": str(len(self.rules or ()) or ""),
            "Message": self.message,
        }

    def to_json(self) -> dict[str, Any]:
        summary = self.summary
        return {
            **self._address(),
            "name": self.name,
            "thread": summary.thread,
            "started": datetime.fromtimestamp(summary.started, UTC).isoformat("T", "milliseconds"),
            "status": self.status,
            "seconds": summary.seconds,
            "tokens": self.tokens,
            "cost": self.cost,
            "findings": len(self.rules or ()),
            "rules": list(self.rules or ()),
            "graph": summary.graph,
            "message": summary.message,
            "error": summary.error or None,
            "verdict": self.verdict or None,
            "resumes": self.resumes._address() if self.resumes else None,
            "resumed_by": self.resumed_by._address() if self.resumed_by else None,
        }

    def _address(self) -> dict[str, Any]:
        return {"recording": str(self.recording), "run": self.number}


ORDERS: dict[str, Callable[[ListedRun], Any]] = {
    "started": lambda run: run.summary.started,
    "time": lambda run: run.summary.seconds,
    "tokens": lambda run: run.tokens,
    "cost": lambda run: run.cost or 0,
    "findings": lambda run: len(run.rules or ()),
    "thread": lambda run: (run.summary.test, run.summary.thread or ""),
}
"""What a list can be sorted by. It shows the greatest first."""
RIGHT_ALIGNED = frozenset({"Run", "Time", "Tokens", "Cost", "Findings"})


def matching_runs(
    runs: Iterable[ListedRun], words: str, of_rules: Collection[str] = ()
) -> list[ListedRun]:
    """Those that have every word, in any case. The words `of_rules` may be in a finding's rule."""
    for word in words.lower().split():
        if word in of_rules:
            runs = [run for run in runs if word in run.text or word in " ".join(run.rules or ())]
        else:
            runs = [run for run in runs if word in run.text]
    return list(runs)


def numbered(
    path: Path,
    summaries: Mapping[int, RunSummary],
    about: Mapping[str, str],
    rules: Callable[[RunSummary], tuple[str, ...] | None],
) -> list[ListedRun]:
    runs, resumed = [], resume_times(about)
    for number, each in enumerate(map(summaries.__getitem__, sorted(summaries)), 1):
        if each.test:
            each = each._replace(test=about.get(f"{SHARED_WITH}{each.run}", each.test))
        verdict = about.get(VERDICT + each.test, "") if each.test else ""
        runs.append(ListedRun(path, number, each, verdict, rules(each), resumed.get(each.run, ())))
    return runs


def runs_in(recording: Recording, branch: int | None = None) -> list[ListedRun]:
    """Each as it went on the way to `branch`, if it lies there, and else as it first went."""
    about = recording.about()
    waits = Waits(recording, about)
    tally = RunTally(lambda graph: recording.graph(graph).name, waited=waits.between)
    seen_on: dict[int, int] = {}

    def counts(run: int, moment: int, on: int) -> bool:
        if run == moment:
            is_here = branch is not None and recording.leads_to(branch, moment, on)
            seen_on[run] = branch if is_here and branch is not None else on
        return run in seen_on and recording.leads_to(seen_on[run], moment, on)

    for each in recording.rare_since(*RunTally.KINDS, after=0, until=LATEST):
        if counts(each.run, each.id, each.branch):
            tally.add(each)
    rules = defaultdict(list)
    for finding, each in recording.all_findings():
        if counts(each.run, each.id, each.branch):
            rules[each.run].append(finding.rule)
    return numbered(recording.path, tally.summaries, about, lambda each: tuple(rules[each.run]))


def answer_of(recording: Recording, run: int, branch: int | None = None) -> str:
    """What a run came to, or the question that it waits on. On `branch` if it lies on that."""
    at = end_of(_branch_of(recording, recording.moment(run), branch))
    state = call_state(recording, run, at)
    if (ended := state.progress.ended) and ended.questions:
        return f"asks {brief(ended.questions[0].value, 200)}"
    return answer_text(state.values) if ended and ended.status == "finished" else ""


def _branch_of(recording: Recording, start: Moment[Any], branch: int | None) -> int:
    if branch is not None and recording.leads_to(branch, start.id, start.branch):
        return branch
    return start.branch


def run_starts(recording: Recording) -> list[Moment[RunStarted]]:
    starts = recording.rare_since(RunStarted, after=0, until=LATEST)
    return [each for each in starts if each.id == each.run]


def start_of_run(recording: Recording, number: int, branch: int | None = None) -> Cursor:
    """A run's first plan; or its end, if it had none. On `branch` if the run lies on that."""
    starts = run_starts(recording)
    if not 1 <= number <= len(starts):
        raise Refused(f"There is no run {number}. The last is {len(starts)}.")
    start = starts[number - 1]
    branch = _branch_of(recording, start, branch)
    after = Cursor(start.id, branch)
    stops = (
        recording.first(kind, after=after, frame=start.id)
        for kind in (Planned, RunEnded, Committed)
    )
    return Cursor(next(filter(None, stops), start).id, branch)


def end_of_run(recording: Recording, start: Cursor) -> Cursor:
    """The last moment of the run that a cursor is in."""
    run = recording.moment(start.moment).run
    moments = recording.walk(at=end_of(start.branch), after=run, backwards=True, run=run)
    return next((Cursor(each.id, start.branch) for each in moments if each.round), start)


def table_text(
    runs: Sequence[ListedRun], marked: int | None = None, files: Mapping[Path, str] | None = None
) -> list[str]:
    """A heading and a line for each run, without empty columns. `files` are short names."""
    rows = [{"File": files[run.recording] if files else ""} | run.cells() for run in runs]
    for row in rows:
        row["Findings"] = row["Findings"] or "0"
        for column in "Name", "Thread":
            row[column] = _keep_end(row[column])
    widths = {
        column: max(len(column), *(len(row[column]) for row in rows))
        for column in (rows[0] if rows else ())
        if any(row[column] for row in rows)
    }

    def line(row: Mapping[str, str], mark: str = " ") -> str:
        cells = (
            (str.rjust if column in RIGHT_ALIGNED else str.ljust)(row[column], width)
            for column, width in widths.items()
        )
        return "".join(c if c.isprintable() else "�" for c in f"{mark} {'  '.join(cells)}".rstrip())

    marks = ["*" if run.summary.run == marked else " " for run in runs]
    return [line({column: column for column in widths}), *map(line, rows, marks)]


@dataclass
class RunList(Result):
    """The runs of the session's recording."""

    runs: list[ListedRun]
    current: int | None
    """The moment that began the run at the cursor."""

    def describe(self) -> str:
        return "\n".join(table_text(self.runs, self.current))

    def to_json(self) -> Any:
        return [run.to_json() for run in self.runs]


def _keep_end(text: str) -> str:
    return text if len(text) <= _LONGEST_NAME else "…" + text[1 - _LONGEST_NAME :]


def _time_text(when: float) -> str:
    then = time.localtime(when)
    return time.strftime("%H:%M:%S" if then[:3] == time.localtime()[:3] else "%b %d %H:%M", then)
