"""The text of the list of runs: its header, its columns, and the selected run in full."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence

from rich.cells import cell_len
from rich.text import Text

from graphdbg.core.analysis.run_list import RIGHT_ALIGNED, ListedRun
from graphdbg.core.analysis.run_summary import TEST_FAILURE
from graphdbg.renderers.text import visible
from graphdbg.renderers.values import line, wrap
from graphdbg.tui.run_feed import RunListing, group_of

ORDER_NAMES = {
    "started": "newest first",
    "thread": "by test or thread",
    "time": "slowest first",
    "cost": "costliest first",
    "tokens": "most tokens first",
    "findings": "most findings first",
}
_STATUSES = {
    "running": ("▶", "warn"),
    "finished": ("✓", "good"),
    "interrupted": ("?", "edit"),
    "resumed": ("↳", "muted"),
    "failed": ("✗", "bad"),
    "abandoned": ("○", "muted"),
    "unfinished": ("○", "warn"),
}
_VERDICTS = {"failed": "bad.strong", "passed": "good"}
_GAP = 2
_LABEL = 10
_LEAST_MESSAGE = 22
_SAMPLE = 300
"""The columns are fitted to this many runs from the top of the list, and to those in sight."""


class RunTable:
    """The columns that fit a width, and each run as a row of them."""

    def __init__(self, runs: Sequence[ListedRun], top: int, width: int, order: str) -> None:
        self._runs, self._order = runs, order
        sample = [*runs[:_SAMPLE], *runs[top : top + _SAMPLE]]
        has_tests = any(run.summary.test for run in sample)
        has_threads = any(run.summary.thread and not run.summary.test for run in sample)
        has_models = any(run.summary.usage for run in sample) or order in ("cost", "tokens")
        self._group = "Test" if has_tests else "Thread" if has_threads else "Graph"
        if has_tests and has_threads:
            self._group = "Test or thread"
        longest = max([len(self._group), *(cell_len(_name(run)) for run in sample)])
        oldest = min(sample, key=lambda run: run.summary.started, default=None)
        has_graphs = self._group != "Graph" and len({run.summary.graph for run in sample}) > 1
        # Each has a rank. The highest go first when the terminal is narrow.
        columns = [
            (2, "Status", 11),
            (0, "Started", len(oldest.cells()["Started"]) if oldest else 8),
            (0, self._group, min(longest, max(width // (3 if has_tests else 8), 10))),
            (1, "Verdict", 7 * any(run.verdict for run in sample)),
            (4, "Graph ", 14 * has_graphs),
            (0, "First message", _LEAST_MESSAGE),
            (1.5, "Time", 7),
            (3, "Tokens", 7 * has_models),
            (1.4, "Cost", 8 * has_models),
            (0, "Findings", 8 if width >= 100 else 2),
        ]
        columns = [(0 if n.lower() == order else r, n, w) for r, n, w in columns if w]
        while (spare := width - 1 - sum(w + _GAP for _, _, w in columns)) < 0 and max(columns)[0]:
            columns.remove(max(columns))
        self._widths = {name: room for _, name, room in columns}
        self._widths["First message"] = max(_LEAST_MESSAGE + spare, 4)

    def heading(self) -> Text:
        by = self._group if self._order == "thread" else self._order.title()
        cells = {name: (name, "name.strong" if name == by else "muted") for name in self._widths}
        if self._widths["Findings"] < len("Findings"):
            cells["Findings"] = "⚠", cells["Findings"][1]
        return self._join(line(" "), cells)

    def row(self, index: int) -> Text:
        run = self._runs[index]
        texts, (glyph, role) = run.cells(), _STATUSES[run.status]
        name = _name(run), "name"
        if self._order == "thread" and index and (group := group_of(run)):
            name = ("└", "faint") if group_of(self._runs[index - 1]) == group else name
        cells = {
            "Status": (run.status, role),
            "Started": (texts["Started"], "muted"),
            self._group: name,
            "Verdict": (run.verdict, _VERDICTS.get(run.verdict, "muted")),
            "Graph ": (run.summary.graph, "muted"),
            "First message": (run.message, ""),
            "Time": (texts["Time"], "muted"),
            "Tokens": (texts["Tokens"], "muted"),
            "Cost": (texts["Cost"], "number"),
            "Findings": ("…", "faint") if run.rules is None else (texts["Findings"], "warn.strong"),
        }
        return self._join(line((glyph, role)), cells)

    def _join(self, mark: Text, cells: dict[str, tuple[str, str]]) -> Text:
        text = line(" ", mark, " ")
        for name, width in self._widths.items():
            cell = line(cells[name])
            cell.truncate(width, overflow="ellipsis")
            padding = " " * (width - cell.cell_len)
            text.append_text(line(padding, cell) if name in RIGHT_ALIGNED else line(cell, padding))
            text.append(" " * _GAP)
        text.right_crop(_GAP)
        return text


def _name(run: ListedRun) -> str:
    """A test goes without its file, which the details have."""
    summary = run.summary
    return visible(summary.test.partition("::")[2] or summary.test or summary.thread or run.name)


def _date_text(when: float) -> str:
    return time.strftime("%b %d %H:%M:%S", time.localtime(when))


def list_header(listing: RunListing, source: str, width: int) -> Text:
    parts = [
        ("… READING" if listing.is_loading else "≡ RUNS", "name.badge"),
        (f"{listing.total:,} run{'s' * (listing.total != 1)}", "strong"),
        (f"✗ {listing.failed:,} failed" * bool(listing.failed), "bad"),
        (f"▶ {listing.running:,} running" * bool(listing.running), "warn"),
        (f"{listing.dropped:,} not recorded" * bool(listing.dropped), "warn"),
    ]
    parts[0] = f" {parts[0][0]} ", parts[0][1]
    start = line("  ").join(line(part) for part in parts if part[0])
    room = max(width - start.cell_len - 3, 2)
    end = line((source if cell_len(source) <= room else "…" + source[1 - room :], "strong"))
    return line(start, " " * max(width - start.cell_len - end.cell_len - 1, 2), end)


def query_text(listing: RunListing) -> str:
    query = listing.query
    parts = [f"{len(listing.runs):,} of {listing.total:,}" * query.is_filter]
    parts += ["failed" * query.only_failed, " ".join(query.group or ())[-40:]]
    parts += [f"“{query.words.strip()[:30]}”" * bool(query.words.strip()), ORDER_NAMES[query.order]]
    return visible(" · ".join(filter(None, parts)))


def _parts_text(run: ListedRun) -> str:
    links = ("resumes", run.resumes), ("goes on as", run.resumed_by)
    return "; ".join(f"{how} run {to.number} of {to.recording.name}" for how, to in links if to)


def run_details(run: ListedRun, listing: RunListing, width: int, height: int) -> list[Text]:
    """Where there are rows to spare, the last long text is the first to be given them."""
    summary, texts = run.summary, run.cells()
    glyph, role = _STATUSES[run.status]
    facts = [
        summary.graph,
        f"thread {summary.thread}" if summary.thread else "",
        texts["Time"],
        texts["Tokens"] and f"{texts['Tokens']} tokens",
        "price unknown" if texts["Cost"] == "?" else texts["Cost"],
        _date_text(summary.started),
    ]
    rules = [rule + f" ×{n}" * (n > 1) for rule, n in Counter(run.rules or ()).items()]
    why = listing.abouts.get(run.recording, {}).get(TEST_FAILURE + summary.test, "")
    verdict = f"  {run.verdict}" * bool(run.verdict), _VERDICTS.get(run.verdict, "muted")
    rows = [
        ("Test", line((summary.test, "name"), verdict)),
        ("Input", line(run.message)),
        ("Answer", line(run.answer or "")),
        ("Parts", line((_parts_text(run), "muted"))),
        ("Error", line((summary.error, "bad"))),
        ("Failure", line((why if why != summary.error else "", "bad"))),
        ("Findings", line((", ".join(rules), "warn"))),
    ]
    status = f" {glyph} {run.status}  ", f"{role}.strong"
    texts_of = {label: text for label, text in rows if text}
    spare = height - 1 - len(texts_of)
    lines: list[Text] = []
    for label, text in reversed(texts_of.items()):
        parts = wrap(text, width - _LABEL - 1)
        if len(parts) > spare + 1:
            rest = line(" ").join(parts[max(spare, 0) :])
            parts = [*parts[: max(spare, 0)], rest]
        spare -= len(parts) - 1
        labels = [label, *[""] * (len(parts) - 1)]
        lines[:0] = [
            line((f" {each:{_LABEL}}", "muted"), part)
            for each, part in zip(labels, parts, strict=True)
        ]
    return [line(status, (" · ".join(filter(None, facts)), "muted")), *lines]
