"""`graphdbg runs`: the runs in a folder, as text or JSON."""

from __future__ import annotations

import argparse
import os
import shlex
from pathlib import Path
from typing import NamedTuple

from graphdbg.cli.headless import emit, say
from graphdbg.cli.opening import disabled_rules
from graphdbg.core.analysis.run_list import ORDERS, ListedRun, matching_runs, table_text
from graphdbg.core.debug.run_folder import RunFolder

SHOWN = 50


class RunSelection(NamedTuple):
    """Some of a folder's runs, in the order to print them: the latest or greatest last."""

    folder: RunFolder
    runs: list[ListedRun]
    matching: int


def select_runs(
    path: Path,
    limit: int | None,
    words: str = "",
    order: str = "started",
    disabled: frozenset[str] = frozenset(),
) -> RunSelection:
    folder = RunFolder(path)
    list(folder.refresh())

    def review(runs: list[ListedRun]) -> None:
        for each in map(folder.files.__getitem__, {run.recording for run in runs}):
            if not each.is_reviewed:
                each.review(disabled)

    runs = sorted(matching_runs(folder.runs, words), key=ORDERS["started"])
    if order == "findings":
        review(runs)
    shown = sorted(runs, key=ORDERS[order])[-(limit or 0) :]
    review(shown)
    return RunSelection(folder, shown, len(runs))


def listing_text(selection: RunSelection) -> str:
    """A table in which a line names the recording whenever that changes."""
    folder, runs, matching = selection
    heading, *rows = table_text(runs)
    lines, recording = (
        [heading]
        if runs
        else ["There are no such runs." if folder.runs else f"There are no runs in {folder.path}."],
        None,
    )
    for run, row in zip(runs, rows, strict=True):
        if run.recording != recording:
            lines.append(shown_path(recording := run.recording))
        lines.append(row)
    if len(runs) < matching:
        lines.append(f"These are {len(runs):,} of {matching:,} runs.")
    if folder.dropped:
        lines.append(f"{folder.dropped:,} more could not be recorded.")
    return "\n".join(lines)


def shown_path(path: Path) -> str:
    """As it would be typed here."""
    return shlex.quote(os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path))


def list_runs(options: argparse.Namespace) -> int:
    limit = (None if options.json else SHOWN) if options.limit is None else options.limit
    disabled = disabled_rules(options.disable, options.target)
    selection = select_runs(Path(options.target), limit, options.find, options.sort, disabled)
    if options.json:
        for run in selection.runs:
            emit(run.to_json())
        if dropped := selection.folder.dropped:
            say(f"graphdbg: {dropped:,} more runs could not be recorded.", error=True)
    else:
        say(listing_text(selection))
    for problem in selection.folder.problems:
        say(f"graphdbg: {problem}", error=True)
    return 2 if selection.folder.problems and not selection.runs else 0
