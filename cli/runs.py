"""`graphdbg runs`: the runs in a folder, as text or JSON."""

from __future__ import annotations

import argparse
import os
import shlex
from pathlib import Path
from typing import NamedTuple

from graphdbg.cli.headless import emit, say
from graphdbg.cli.opening import disabled_rules
from graphdbg.core.analysis.findings import RULES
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

    # Findings take time, so a word is looked for in them only if it is a rule's whole name.
    if rules := RULES.keys() & words.lower().split():
        review(folder.runs)
    runs = sorted(matching_runs(folder.runs, words, rules), key=ORDERS["started"])
    if order == "findings":
        review(runs)
    shown = sorted(runs, key=ORDERS[order])[-(limit or 0) :]
    review(shown)
    return RunSelection(folder, shown, len(runs))


def listing_text(selection: RunSelection) -> str:
    """A table, and below it the recordings that it refers to."""
    folder, runs, matching = selection
    paths = dict.fromkeys(run.recording for run in runs)
    files = {path: f"#{number}" for number, path in enumerate(paths, 1)}
    if not runs:
        lines = [
            "There are no such runs." if folder.runs else f"There are no runs in {folder.path}."
        ]
    elif len(files) == 1:
        lines = [*table_text(runs), "", f"They are in {shown_path(runs[0].recording)}"]
    else:
        lines = [*table_text(runs, files=files), ""]
        lines += [f"{name} is {shown_path(path)}" for path, name in files.items()]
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
