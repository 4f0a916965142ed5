"""The findings of a recording that was made without the rules, as `graphdbg record` makes them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator

from graphdbg.core.analysis.run_list import run_starts
from graphdbg.core.events import Finding
from graphdbg.core.recording.reader import Recording
from graphdbg.core.recording.writer import Recorder

_REMEMBERED = 512
_reviews: dict[object, list[tuple[Finding, int]]] = {}
"""The list has mostly reviewed a file by the time that the user opens one of its runs."""


def is_unreviewed(about: dict[str, str]) -> bool:
    return about.get("findings") == "unreviewed"


def add_findings(
    recording: Recording, disabled: frozenset[str], check: Callable[[], None] = lambda: None
) -> dict[int, tuple[str, ...]]:
    """Apply the rules to an opened journal, in memory. Returns the rules that each run broke.

    `check` is called before each run, and may raise.
    """
    recorder, path = Recorder(recording), recording.path
    key = path.absolute(), path.stat().st_size, recorder.scrubber.salt, recording.newest(), disabled
    broken: defaultdict[int, dict[tuple[str, str], None]] = defaultdict(dict)
    found, known = [], _reviews.pop(key, None)
    for finding, id in _review(recording, disabled, check) if known is None else known:
        recorder.note(finding, moment := recording.moment(id))  # Later rules read these.
        broken[moment.run][finding.rule, finding.key] = None
        found.append((finding, id))
    _reviews[key] = found
    for oldest in list(_reviews)[:-_REMEMBERED]:
        _reviews.pop(oldest, None)
    recorder.describe(findings="reviewed")
    recorder.flush()
    return {run: tuple(rule for rule, _ in keys) for run, keys in broken.items()}


def _review(
    recording: Recording, disabled: frozenset[str], check: Callable[[], None]
) -> Iterator[tuple[Finding, int]]:
    from graphdbg.core.analysis.findings import Inspector
    from graphdbg.core.analysis.findings.from_file import review_run

    inspector = Inspector(disabled)
    for start in run_starts(recording):
        check()
        if not (start.event.origin and start.event.origin.is_encrypted):
            for finding, moment in review_run(recording, start.id, inspector):
                yield finding, moment.id
