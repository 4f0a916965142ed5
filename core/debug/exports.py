"""Write exports without ever harming a file of another kind."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path

from graphdbg.core.analysis.calls import CallLedger
from graphdbg.core.debug.reports.contents import REPORT_MARK, Report
from graphdbg.core.diagram import Trail
from graphdbg.core.errors import Refused
from graphdbg.core.recording.file import replacing
from graphdbg.core.topology import Topology

Render = Callable[[Topology, str, Trail | None], bytes]
"""Draws a graph in a format. It is passed in, since `core` knows no renderer."""

TEST_MARK = "Written by graphdbg from a recorded"
REPORTS = ".html", ".md"

_BEGINNINGS = {
    ".svg": rb"\s*<(\?xml|svg|!DOCTYPE svg)",
    ".png": rb"\x89PNG",
    ".dot": rb"(?s).{0,200}?\b(di)?graph\b",
    ".mmd": rb"\s*(---|%%|flowchart|graph)",
    ".txt": rb"(?s).*\( START \)",
    ".html": f"<!DOCTYPE html>\n<!-- {REPORT_MARK}".encode(),
    ".md": f"<!-- {REPORT_MARK}".encode(),
    ".py": f'"""{TEST_MARK}'.encode(),
}
"""How an earlier export of each kind begins. Only such a file is replaced."""


def export_drawing(render: Render, topology: Topology, trail: Trail | None, path: Path) -> None:
    drawings = [suffix for suffix in _BEGINNINGS if suffix != ".py"]
    if path.suffix.lower() not in drawings:
        raise Refused(f"{path} does not say what to export. End the name in {', '.join(drawings)}.")
    check_replaceable(path)
    write_export(path, render(topology, path.suffix.lower()[1:], trail))


def export_report(render: Render, ledger: CallLedger, branch: int, path: Path) -> None:
    from graphdbg.core.debug.reports.html import html_report
    from graphdbg.core.debug.reports.markdown import markdown_report

    check_replaceable(path)
    report = Report.of(ledger, branch)
    if path.suffix.lower() == ".md":
        text = markdown_report(report)
    else:
        topology, trail = report.drawing
        text = html_report(report, render(topology, "svg", trail).decode())
    write_export(path, text.encode(errors="backslashreplace"))


def write_export(path: Path, content: bytes) -> None:
    check_replaceable(path)
    with replacing(path) as draft:
        draft.write_bytes(content)
        # Unlike a recording, an export is made to be shared.
        mask = os.umask(0o077)
        os.umask(mask)
        draft.chmod(path.stat().st_mode if path.exists() else 0o666 & ~mask)


def check_replaceable(path: Path) -> None:
    try:
        if not path.exists():
            return
        if not path.is_file():
            raise Refused(f"{path} is not a file. Choose another name.")
        with path.open("rb") as file:
            head = file.read(4096)
    except OSError as error:
        raise Refused(f"Cannot write {path}: {error.strerror}.") from None
    if head and not re.match(_BEGINNINGS[path.suffix.lower()], head):
        raise Refused(
            f"{path} is not an earlier export, so it was left alone. Choose another name."
        )
