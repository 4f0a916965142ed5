"""The findings of a recording that was made without the rules, as `graphdbg record` makes them."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Iterator

from graphdbg.core.analysis.run_list import run_starts
from graphdbg.core.events import Finding
from graphdbg.core.recording.reader import Recording
from graphdbg.core.recording.writer import Recorder

_REMEMBERED = 64
_reviews: dict[object, list[tuple[Finding, int]]] = {}
"""The list has mostly reviewed a file by the time that the user opens one of its runs."""
_reviewing = threading.Lock()


def is_unreviewed(about: dict[str, str]) -> bool:
    return about.get("findings") == "unreviewed"


def add_findings(recording: Recording, disabled: frozenset[str]) -> dict[int, tuple[str, ...]]:
    """Apply the rules to an opened journal, in memory. Returns the rules that each run broke."""
    recorder, path = Recorder(recording), recording.path
    key = path.absolute(), path.stat().st_size, recorder.scrubber.salt, recording.newest(), disabled
    broken: defaultdict[int, dict[tuple[str, str], None]] = defaultdict(dict)
    with _reviewing:
        found = []
        for finding, id in _reviews.pop(key) if key in _reviews else _review(recording, disabled):
            recorder.note(finding, moment := recording.moment(id))  # Later rules read these.
            broken[moment.run][finding.rule, finding.key] = None
            found.append((finding, id))
        _reviews[key] = found
        if len(_reviews) > _REMEMBERED:
            del _reviews[next(iter(_reviews))]
    recorder.describe(findings="reviewed")
    recorder.flush()
    return {run: tuple(rule for rule, _ in keys) for run, keys in broken.items()}


def _review(recording: Recording, disabled: frozenset[str]) -> Iterator[tuple[Finding, int]]:
    from graphdbg.core.analysis.findings import Inspector
    from graphdbg.core.analysis.findings.from_file import review_run

    inspector = Inspector(disabled)
    for start in run_starts(recording):
        if not (start.event.origin and start.event.origin.is_encrypted):
            for finding, moment in review_run(recording, start.id, inspector):
                yield finding, moment.id
