"""The short form of a report. Users' text is put in code, where Markdown reads nothing into it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from graphdbg.core.debug.reports.contents import REPORT_MARK, Report, cut
from graphdbg.core.mermaid import mermaid

_LONGEST_TEXT = 1500
_MOST_MESSAGES, _MOST_FIELDS, _MOST_TOOL_CALLS = 10, 20, 30


def markdown_report(report: Report) -> str:
    return "\n\n".join(_blocks(report)) + "\n"


def _blocks(report: Report) -> Iterator[str]:
    outcome = report.outcome
    branch = f", branch {_code(outcome.name)}" if outcome.number else ""
    yield f"<!-- {REPORT_MARK} -->\n# Run of {_code(report.title)}{branch}"
    yield _table(list(zip(*report.facts, strict=True)))
    if outcome.at.failure:
        yield _fenced(cut(str(outcome.at.failure), _LONGEST_TEXT))
    if cause := outcome.at.explanation:
        yield _fenced(cause.message)
    if comparison := report.comparison:
        yield f"## Compared with {_code(comparison.a.name)}"
        yield _fenced(cut(comparison.describe(), 8 * _LONGEST_TEXT))
    yield from _conversation(report)
    if fields := list(report.fields())[:_MOST_FIELDS]:
        yield "## State"
        yield _table([("Field", "Value"), *((_code(k), _code(cut(v, 300))) for k, v in fields)])
    if calls := outcome.tool_calls:
        yield "## Tool calls"
        more = [f"and {len(calls) - _MOST_TOOL_CALLS:,} more"] * (len(calls) > _MOST_TOOL_CALLS)
        yield "\n".join(f"1. {each}" for each in [*map(_code, calls[:_MOST_TOOL_CALLS]), *more])
    if costs := report.costs():
        yield "## Costs"
        yield _table([costs[0], *([_code(name), *rest] for name, *rest in costs[1:])])
    yield "## Findings"
    for recorded in report.findings:
        finding = recorded.finding
        yield f"{_code(finding.rule)}: {finding.severity} in step {recorded.step}"
        yield _fenced(finding.message)
    yield from () if report.findings else ["None."]
    yield "## Graph"
    yield _fenced(mermaid(*report.drawing).strip(), "mermaid")


def _conversation(report: Report) -> Iterator[str]:
    """What the user and the agent said to each other last."""
    said = [each for each in report.messages if each.role in ("user", "assistant") and each.text]
    if said:
        yield "## Conversation" if len(said) <= _MOST_MESSAGES else "## End of the conversation"
    for message in said[-_MOST_MESSAGES:]:
        yield f"**{message.role}**"
        yield _fenced(cut(message.text, _LONGEST_TEXT))


def _table(rows: Sequence[Sequence[str]]) -> str:
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in rows]
    lines.insert(1, " | ".join(["---"] * len(rows[0])))
    return "\n".join(f"| {each} |" for each in lines)


def _code(text: str) -> str:
    ticks, words = _ticks(text, 1), " ".join(text.split())
    return f"{ticks} {words} {ticks}" if "`" in words or not words else f"`{words}`"


def _fenced(text: str, language: str = "text") -> str:
    return f"{_ticks(text, 3)}{language}\n{text}\n{_ticks(text, 3)}"


def _ticks(text: str, least: int) -> str:
    """More in a row than the text has."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
