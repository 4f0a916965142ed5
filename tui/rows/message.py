"""The rows of one message, and of one tool call with its result."""

from __future__ import annotations

import json
from collections.abc import Sequence

from rich.text import Text

from graphdbg.core.analysis.messages import MessageParts, Passage, ToolUse, parse_json
from graphdbg.renderers.values import line, literal, paragraphs, wrap

LONGEST_TEXT = 6000
_RESULT_ROWS = 8
_MOST_PASSAGES = 8
_COLOURS = {"user": "name", "assistant": "edit", "tool": "type"}


def bar_of(role: str) -> Text:
    return line(("▎ ", _COLOURS.get(role, "muted")))


def message_rows(
    message: MessageParts, width: int, facts: Sequence[str] = (), *, whole: bool = False
) -> list[Text]:
    """Its heading and what it says, but not its tool calls. Unless `whole`, long parts are cut."""
    tokens = "{:,} in, {:,} out".format(*message.tokens) if message.tokens else ""
    role, room = message.role, width - 2
    notes = list(filter(None, [*facts, message.name, tokens]))
    while len(role) + 2 + len(note := " · ".join(notes)) > room and len(notes) > 1:
        notes.pop()
    rows = [line((role, f"{_COLOURS.get(role, 'muted')}.strong"), (f"  {note}", "faint"))]
    if message.reasoning and whole:
        rows += paragraphs(f"∴ {message.reasoning}", room, "muted")
    elif message.reasoning:
        rows.append(line(("∴ " + " ".join(message.reasoning[:room].split()), "muted")))
    rows += text_rows(message.text, room, whole=whole, markdown=role == "assistant" and not whole)
    rows += [line((f"▣ {each}", "muted")) for each in message.attachments]
    rows += passage_rows(message.documents, room)
    if message.warning:
        rows.append(line((f"⚠ {message.warning}", "warn")))
    elif len(rows) == 1 and not message.tool_uses:
        rows.append(line(("(empty)", "muted")))
    return [line(bar_of(role), row) for row in rows]


def text_rows(text: str, width: int, *, whole: bool = False, markdown: bool = False) -> list[Text]:
    """JSON that needs more than a row is indented."""
    if not text:
        return []
    if len(text) > LONGEST_TEXT and not whole:
        rows = text_rows(text[:LONGEST_TEXT], width, markdown=markdown)
        return [*rows, line(("… v shows all of it", "muted"))]
    if (data := parse_json(text)) is not None:
        source = text if len(text) <= width else json.dumps(data, indent=2, ensure_ascii=False)
        return [row for each in source.split("\n") for row in _json_rows(each, width)]
    if markdown:
        from graphdbg.renderers.markdown import markdown_rows

        return list(markdown_rows(text, width))
    return paragraphs(text, width)


def _json_rows(source: str, width: int) -> list[Text]:
    """What runs over keeps its line's depth."""
    depth = min(len(source) - len(source.lstrip()), width // 3)
    return wrap(literal(source[depth:]), width, " " * depth)


def passage_rows(passages: Sequence[Passage], width: int) -> list[Text]:
    rows = []
    for source, text in passages[:_MOST_PASSAGES]:
        rows.append(line((f"▤ {source or 'document'}", "name")))
        first, *rest = wrap(line((" ".join(text[: 3 * width].split()), "muted")), width, "  ")
        rows += [first, *rest[:1]]
    more = len(passages) - _MOST_PASSAGES
    return rows + ([line((f"… and {more} more", "muted"))] if more > 0 else [])


def tool_use_rows(use: ToolUse, width: int, limit: int = 200) -> list[Text]:
    sign, role = ("✗ ", "bad") if use.error else ("⚙ ", "type")
    call = line((use.name, f"{role}.strong"), literal(f"({use.arguments(limit)})"))
    why = (
        paragraphs(f"not a valid call: {use.error[:300]}", width, "bad", "  ") if use.error else []
    )
    first, *rest = wrap(call, width - 2)
    return [line((sign, role), first), *(line("  ", row) for row in rest), *why]


def result_rows(result: MessageParts, width: int) -> list[Text]:
    """What a tool returned, cut to a few rows."""
    if result.failed:
        rows = paragraphs(result.text[:LONGEST_TEXT], width - 4, "bad")
    else:
        rows = passage_rows(result.documents, width - 4)
        rows = rows or text_rows(result.text, width - 4, markdown=True)
        rows += [line((f"▣ {each}", "muted")) for each in result.attachments]
    if len(rows) > _RESULT_ROWS + 1 and not result.documents:
        rows[_RESULT_ROWS:] = [
            line((f"… {len(rows) - _RESULT_ROWS} more rows; v shows all", "muted"))
        ]
    first, *rest = rows or [line(("(empty)", "muted"))]
    sign = ("  ✗ ", "bad") if result.failed else ("  ↳ ", "muted")
    return [line(sign, first), *(line("    ", row) for row in rest)]
