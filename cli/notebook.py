"""`%load_ext graphdbg`: record a notebook's graph calls, and show each under its cell."""

from __future__ import annotations

import base64
import contextlib
from collections.abc import Collection
from html import escape
from importlib import import_module
from pathlib import Path
from typing import Any

from graphdbg.cli.opening import open_session, render
from graphdbg.cli.runs import shown_path
from graphdbg.core.analysis.run_list import ListedRun
from graphdbg.core.debug.describe import finding_text
from graphdbg.core.debug.run_folder import RecordingRuns
from graphdbg.core.debug.session import Session
from graphdbg.core.debuggee.record.files import Destination
from graphdbg.core.debuggee.record.process import this_process
from graphdbg.core.protocol import Launch
from graphdbg.core.recording.journal import DEFAULT_FOLDER

MOST_SHOWN = 3
"""A cell that calls a graph in a loop shows its latest runs."""


class NotebookRecorder:
    """Records from when it is made until `unload`."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._recorder = this_process().start(Destination(Path(DEFAULT_FOLDER).absolute()))
        self._ended: list[tuple[Path, int]] = []
        self._recorder.on_run_end = lambda path, run: self._ended.append((path, run))
        shell.events.register("post_run_cell", self._show)

    def unload(self) -> None:
        self._shell.events.unregister("post_run_cell", self._show)
        this_process().stop(self._recorder)

    def _show(self, _: object) -> None:
        ended, self._ended = self._ended, []
        if ended:
            self._recorder.flush()
            if bundle := picture_of_runs(ended):
                import_module("IPython.display").display(bundle, raw=True)


def picture_of_runs(ended: Collection[tuple[Path, int]]) -> dict[str, str]:
    """As HTML and as plain text. `ended` has each run's file, and the moment that began it."""
    runs = list(dict.fromkeys(ended))
    texts = [f"{len(runs) - MOST_SHOWN:,} earlier runs were recorded."] * (len(runs) > MOST_SHOWN)
    parts = [f"<p>{text}</p>" for text in texts]
    for path in dict.fromkeys(path for path, _ in runs[-MOST_SHOWN:]):
        listed = RecordingRuns(path)
        listed.refresh()
        if wanted := [run for run in listed.runs if (path, run.summary.run) in runs[-MOST_SHOWN:]]:
            with contextlib.closing(open_session(Launch(str(path)))) as session:
                for run in wanted:
                    session.go_to_run(run.number, to_end=True)
                    lines = _summary(session, run)
                    texts += lines
                    parts.append(_figure(session, lines))
    return {"text/plain": "\n".join(texts), "text/html": "".join(parts)} if texts else {}


def _summary(session: Session, run: ListedRun) -> list[str]:
    """A heading, any error and findings, and the command that opens the run."""
    cells, summary = run.cells(), run.summary
    facts = [summary.status, cells["Time"], cells["Tokens"] and f"{cells['Tokens']} tokens"]
    facts += [cells["Cost"].replace("?", ""), (summary.thread and f"thread {summary.thread}") or ""]
    found = [
        finding_text(each.finding, each.step, each.times)
        for each in session.findings().findings
        if session.recording.moment(each.moment).run == summary.run
    ]
    return [
        f"{run.name}: {' · '.join(filter(None, facts))}",
        *filter(None, [summary.error]),
        *found,
        f"graphdbg {shown_path(run.recording)} -c 'run {run.number}'",
    ]


def _figure(session: Session, lines: list[str]) -> str:
    """The picture is an image, so that its styles and ids stay out of the page."""
    picture = base64.b64encode(render(session.topology, "svg", session.trail())).decode()
    heading, *notes, command = map(escape, lines)
    return (
        '<div style="display:flex;flex-wrap:wrap;gap:1.5em;align-items:center;margin:.5em 0">'
        f'<img src="data:image/svg+xml;base64,{picture}" alt="The path that the run took"'
        ' style="max-height:28em;max-width:100%">'
        f'<div style="flex:1 1 20em"><p><b>{heading}</b></p>'
        f"{''.join(f'<p>{note}</p>' for note in notes)}<p><code>{command}</code></p></div></div>"
    )
