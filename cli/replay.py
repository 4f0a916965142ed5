"""`graphdbg replay`: today's code on the inputs and calls of recorded runs."""

from __future__ import annotations

import argparse
import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from graphdbg.cli.headless import REFUSED, emit, say
from graphdbg.cli.opening import absolute_target, launch_from, names_in
from graphdbg.core.debug.offline import replay_recording
from graphdbg.core.errors import LoadError
from graphdbg.core.protocol import Launch, ReplayChoices
from graphdbg.core.recording.file import SUFFIX, RecordingError
from graphdbg.core.targets import programs
from graphdbg.core.values.storage import DamagedError


def replay(options: argparse.Namespace) -> int:
    """Returns the exit status. A file that cannot be read keeps no other from being replayed."""
    launch, counts, problem = _launch(options), Counter[str](), ""
    for path in _files(options.recordings):
        try:
            if path.is_dir():
                raise LoadError(f"{path} holds no recordings.")
            for run in replay_recording(path, launch):
                counts[run.status] += 1
                if options.json:
                    emit({"type": "run", **run.to_json()})
                elif run.problem and run.problem == problem:
                    say(dataclasses.replace(run, problem="As above.").describe())
                else:
                    say(run.describe())
                problem = run.problem
        except (LoadError, RecordingError, DamagedError) as error:
            message = f"{path} is damaged: {error}." if type(error) is DamagedError else str(error)
            counts["not tried"] += 1
            say(f"graphdbg: {message}", error=True)
            if options.json:
                emit({"type": "error", "recording": str(path), "error": message})
    same, differ, untried = (counts[each] for each in ("same", "differs", "not tried"))
    if options.json:
        emit({"type": "summary", "same": same, "differ": differ, "not_tried": untried})
    else:
        say(f"{same:,} the same, {differ:,} different" + f", {untried:,} not tried" * bool(untried))
    return REFUSED if untried else int(bool(differ))


def _launch(options: argparse.Namespace) -> Launch:
    """Only --live lets a call be made. The project's own `live` is for debugging."""
    if options.program:
        programs(options.program)
    options.target = options.recordings[0]
    return dataclasses.replace(
        launch_from(options, console=True),
        target=absolute_target(options.program or ""),
        replay=ReplayChoices(names_in(options.live), names_in(options.trust)),
    )


def _files(names: Sequence[str]) -> Iterator[Path]:
    for path in map(Path, names):
        yield from sorted(path.glob(f"*{SUFFIX}")) or [path]
