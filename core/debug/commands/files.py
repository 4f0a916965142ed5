"""Commands that write files."""

from __future__ import annotations

from graphdbg.core.analysis.result import Result
from graphdbg.core.debug.commands.table import command, parse_file
from graphdbg.core.debug.session import Session
from graphdbg.core.recording.file import SUFFIX


@command(
    "Files",
    "export [plain|run] FILE",
    "A report (html md), the graph (svg png dot mmd txt), or a task or run as test_*.py",
    "x",
    takes="file",
)
def export(session: Session, text: str) -> Result:
    if text.partition(" ")[0] == "run":
        return session.export_run(parse_file(text[3:].strip(), "export run test_agent.py"))
    path = parse_file(text.removeprefix("plain ").strip(), "export graph.svg")
    return session.export(path, plain=text.startswith("plain "))


@command("Files", "save FILE", "Keep the recording as one self-contained file", takes="file")
def save(session: Session, text: str) -> Result:
    return session.save(parse_file(text, f"save run{SUFFIX}"))
