"""Markdown as rows of Rich text. Anything that looks like HTML stays the text that it is."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from rich.text import Text

from graphdbg.renderers.text import visible
from graphdbg.renderers.values import line, paragraphs, wrap

_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_PARSER.disable(["entity", "reference", "lheading"])
_LOOKS = {"strong": "strong", "em": "italic", "s": "strike", "link": "underline"}
_NARROWEST_COLUMN = 10


@functools.lru_cache(maxsize=256)
def markdown_rows(source: str, width: int) -> tuple[Text, ...]:
    """The rows are shared between callers, so they must not be changed."""
    tree = SyntaxTreeNode(_PARSER.parse(visible(source, multiline=True)))
    return tuple(_blocks(tree.children, width))


def _blocks(nodes: Sequence[SyntaxTreeNode], width: int) -> Iterator[Text]:
    for number, node in enumerate(nodes):
        if number and not (nodes[number - 1].hidden or nodes[number - 1].type == "heading"):
            yield line()
        yield from _block(node, width)


def _block(node: SyntaxTreeNode, width: int) -> Iterator[Text]:
    match node.type:
        case "paragraph" | "heading":
            text = _inline(node)
            if node.type == "heading":
                text.stylize_before("name.strong")
            for each in text.split("\n"):
                yield from wrap(each, width)
        case "bullet_list" | "ordered_list":
            for item in node.children:
                sign = f"{item.info}. " if node.type == "ordered_list" else "• "
                rows = list(_blocks(item.children, width - len(sign))) or [line()]
                yield line((sign, "muted"), rows[0])
                yield from (line(" " * len(sign), row) for row in rows[1:])
        case "blockquote":
            yield from (line(("│ ", "rule"), row) for row in _blocks(node.children, width - 2))
        case "table":
            yield from _table(node, width)
        case "hr":
            yield line(("─" * width, "rule"))
        case _:
            yield from paragraphs(node.content.removesuffix("\n"), width, "type", "  ")


def _inline(node: SyntaxTreeNode) -> Text:
    match node.type:
        case "text":
            return line(node.content)
        case "code_inline":
            return line((node.content, "type"))
        case "softbreak" | "hardbreak":
            return Text("\n")
    text = line(*map(_inline, node.children))
    text.stylize(_LOOKS.get(node.type, ""))
    target = str(node.attrs.get("href") or node.attrs.get("src") or "")
    return line(text, (f" ({target[:200]})", "muted")) if target not in ("", text.plain) else text


def _table(node: SyntaxTreeNode, width: int) -> Iterator[Text]:
    rows = [list(map(_inline, row.children)) for part in node.children for row in part.children]
    for cell in rows[0]:
        cell.stylize("strong")
    widths = [max(cell.cell_len for cell in column) for column in zip(*rows, strict=True)]
    room = width - 3 * (len(widths) - 1)
    caps = range(width, _NARROWEST_COLUMN - 1, -1)
    cap = next((cap for cap in caps if sum(min(each, cap) for each in widths) <= room), 0)
    if not cap:
        # With no room for columns, each row is a record.
        for number, cells in enumerate(rows[1:] or rows):
            yield from [line()] * bool(number)
            for name, cell in zip(rows[0], cells, strict=True):
                yield from wrap(line(name, ": ", cell), width)
        return
    for cells in rows:
        for parts in zip_longest(*(wrap(cell, cap) for cell in cells), fillvalue=line()):
            padded = (
                line(part, " " * (min(each, cap) - part.cell_len))
                for part, each in zip(parts, widths, strict=True)
            )
            yield line((" │ ", "rule")).join(padded)
