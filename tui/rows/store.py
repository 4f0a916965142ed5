"""The rows of the Store pane: each namespace with its items, and who wrote them."""

from __future__ import annotations

from itertools import groupby

from graphdbg.core.analysis.store_contents import StoreContents, StoredItem
from graphdbg.renderers.values import line
from graphdbg.tui.rows.base import Row, Rows
from graphdbg.tui.rows.one_line import value_text

_WIDEST_KEY = 24


def store_rows(contents: StoreContents, width: int, height: int) -> Rows:
    """While there is room, an item's value has a row of its own."""
    rows, is_roomy = Rows(), 3 * len(contents.items) <= height or width < 50
    for (store, namespace), group in groupby(contents.items, lambda i: (i.store, i.namespace)):
        items = list(group)
        where = f"  in {store}" if len(contents.stores) > 1 else ""
        rows.add(line(("/".join(namespace), "name.strong"), (where, "muted")))

        def make(index: int, items: list[StoredItem] = items) -> Row:
            if not is_roomy:
                return _row(items[index], width, has_value=True)
            item = items[index // 2]
            value = Row(line("    ", value_text(item.value, width - 4)), item)
            return value if index % 2 else _row(item, width, has_value=False)

        rows.add_lazily(len(items) * (1 + is_roomy), make)
    return rows or Rows.saying("No item is known at this point of the run.", width)


def _row(item: StoredItem, width: int, has_value: bool) -> Row:
    key, writer = line("  ", (item.key, "name")), line((f"  ← {item.writer}", "muted"))
    key.truncate(
        _WIDEST_KEY if has_value else max(width - writer.cell_len, 12), overflow="ellipsis"
    )
    room = max(width - writer.cell_len, key.cell_len)
    text = line(key, "  ", value_text(item.value, room - key.cell_len - 2)) if has_value else key
    text.truncate(room, overflow="ellipsis", pad=True)
    return Row(line(text, writer), item)
