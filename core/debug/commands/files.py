"""Commands that write files."""

from __future__ import annotations

from pathlib import Path

from graphdbg.core.debug.commands.table import Answer, command
from graphdbg.core.debug.exports import export_drawing, write_export
from graphdbg.core.debug.session import Session
from graphdbg.core.debug.task_test import test_source
from graphdbg.core.errors import Refused
from graphdbg.core.recording import file
from graphdbg.core.recording.trails import trail_at


def _path(text: str, example: str) -> Path:
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        text = text[1:-1]
    if not text or "\0" in text:
        raise Refused(f"Name a file, as in `{example}`.")
    return Path(text).expanduser() if text.startswith("~/") else Path(text)


@command(
    "export [plain] FILE",
    "The graph with the path taken (svg png dot mmd txt), or a task as test_*.py",
    "x",
    takes="file",
)
def export(session: Session, text: str) -> Answer:
    plain = text.startswith("plain ") or session.cursor is None
    path = _path(text.removeprefix("plain ").strip(), "export graph.svg")
    if path.suffix == ".py":
        source, task = test_source(session, path, session.selected)
        write_export(path, source.encode())
        return Answer(f"Wrote a test of {task} to {path}")
    at = None if plain else session.position
    trail = trail_at(session.recording, at.moment.run, at.cursor) if at else None
    export_drawing(session.render, session.topology, trail, path)
    return Answer(f"Exported the graph to {path}")


@command("save FILE", "Keep the recording as one self-contained file", takes="file")
def save(session: Session, text: str) -> Answer:
    path, recording = _path(text, f"save run{file.SUFFIX}"), session.recording
    if not path.suffix and not path.is_dir():
        path = path.with_suffix(file.SUFFIX)
    if not (path.exists() and path.samefile(recording.path)):
        file.copy(recording.connection, path)
    return Answer(f"Saved the recording to {path}")
