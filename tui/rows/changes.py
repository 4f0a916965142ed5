"""The lines that show how two checkpoints differ."""

from __future__ import annotations

from rich.text import Text

from graphdbg.core.analysis.compare import Comparison
from graphdbg.renderers.values import change_text, line


def comparison_lines(diff: Comparison) -> list[Text]:
    lines = [line(f"Checkpoint {diff.a} → {diff.b}")]
    lines += [line(diff.parting)] if diff.parting else []
    lines += [change_text(each) for each in diff.changes] or [line("The values are the same.")]
    lines += [line(f"… and more; the first {len(diff.changes)} are shown.")] if diff.more else []
    before, after = diff.plans
    return lines + ([line(f"next: {before} → {after}")] if before != after else [])
