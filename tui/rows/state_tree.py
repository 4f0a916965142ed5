"""The rows of the State pane: the values at the cursor, as a tree."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from rich.cells import cell_len
from rich.text import Text

from graphdbg.core.analysis import middleware
from graphdbg.core.analysis.messages import is_text, passage_of
from graphdbg.core.recording.position import CallState
from graphdbg.core.tap import UNSET
from graphdbg.core.values.diff import key_of
from graphdbg.core.values.paths import Path, format_path, lookup
from graphdbg.core.values.text import brief, summary
from graphdbg.core.values.tree import (
    RECORDS,
    SEQUENCES,
    Box,
    has_members,
    identical,
    same,
    text_of,
)
from graphdbg.renderers.values import line, literal, paragraphs, prose
from graphdbg.tui.rows.base import Row, Rows
from graphdbg.tui.rows.one_line import value_text
from graphdbg.tui.screen_state import ScreenState

PAGE = 100
_SEARCHED_BY_KEY = 2000
_WIDEST_NAME = 24
_SHORT_TEXT = 24
_MOST_PASSAGES = 30
_MOST_UNSET_ROWS = 2


class Entry(NamedTuple):
    """A value in the state, or a page of a large container's members."""

    frame: tuple[str, ...]
    path: Path
    value: Any
    old: Any
    """What stood there before the last change. Either may be `UNSET`."""
    depth: int = 0
    page: range | None = None
    note: str = ""
    """For a field, its reducer and whoever has just written it."""
    name_width: int = 0
    passage: tuple[int, Text] | None = None
    """One of the rows over which an open text is wrapped, and which."""
    default: str | None = None
    """For a field, what nodes read while nothing has set it."""
    listing: str = ""
    """For a row that stands for several fields which are left out, what it says of them."""

    @property
    def key(self) -> tuple[Any, ...]:
        page = (self.page.start, self.page.step) if self.page else None
        return self.frame, self.path, self.passage[0] if self.passage else page

    @property
    def title(self) -> str:
        return format_path(self.path)

    @property
    def can_open(self) -> bool:
        if self.is_text:
            return not self.passage and len(text_of(self.value, _SHORT_TEXT + 1)) > _SHORT_TEXT
        return has_members(self.value) and self.value.size > 0

    @property
    def is_text(self) -> bool:
        return is_text(self.value)

    @property
    def can_grow(self) -> bool:
        return type(self.value) is Box and self.value.kind in ("dict", *SEQUENCES)


class StateTree:
    """The tree's open rows, which are kept by path and so stay open as the cursor moves."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._chosen: dict[tuple[Any, ...], bool] = {}
        """What the user has opened or closed."""
        self._roomy: set[tuple[Any, ...]] = set()
        """Fields that are open because one row would cut them off, and there is room."""

    def is_open(self, entry: Entry) -> bool:
        return self._chosen.get(entry.key, entry.key in self._roomy) and entry.can_open

    def toggle(self, entry: Entry) -> None:
        self._chosen[entry.key] = not self.is_open(entry)

    def reveal(self, frame: CallState, path: Path) -> None:
        """Open every row and page on the way to a path."""
        holder = lookup(frame.values, path[:1])
        for length, key in enumerate(path[1:], 1):
            index = next(n for n, (name, _) in _numbered(holder, key) if key_of(name) == key)
            self._chosen[frame.path, path[:length], None] = True
            span = range(holder.length)
            while pages := _pages(span):
                span = next(page for page in pages if page.start <= index < page.stop)
                self._chosen[frame.path, path[:length], (span.start, span.step)] = True
            holder = next(holder.members(index))[1]

    def rows(self, state: ScreenState, width: int, height: int = 0) -> Rows:
        frames, fields = state.at.frames if state.at else (), []
        for frame in reversed(frames):
            fields += [Entry(frame.path, (), UNSET, UNSET)] if len(frames) > 1 else []
            fields += _shown_fields(state, frame)
        self._roomy, spare = set(), height - len(fields)
        for field in fields:
            room = width - field.name_width - cell_len(field.note) - 8
            if field.can_open and spare > 0 and len(brief(field.value, width)) > room:
                needed = len(_passages(field, width)) if field.is_text else field.value.length
                if needed <= spare:
                    self._roomy.add(field.key)
                    spare -= needed
        entries = self.entries = [entry for field in fields for entry in self._unfold(field, width)]
        rows = Rows()
        rows.add_lazily(len(entries), lambda index: self._row(entries[index], width))
        return rows

    def _unfold(self, root: Entry, width: int) -> Iterator[Entry]:
        pending = [root]
        while pending:
            yield (entry := pending.pop())
            if self.is_open(entry):
                inside = _passages(entry, width) if entry.is_text else _children(entry)
                pending.extend(reversed(inside))

    def _row(self, entry: Entry, width: int) -> Row:
        if entry.listing:
            return Row(line("   ", prose(entry.listing, "faint")))
        if not entry.path:
            title = f"in {'/'.join(entry.frame)}" if entry.frame else "in the root graph"
            return Row(line(("── ", "rule"), (title, "muted"), (" " + "─" * width, "rule"))[:width])
        if entry.passage:
            return Row(line(" " * (2 * entry.depth + 3), entry.passage[1]), entry)
        arrow = "▾ " if self.is_open(entry) else "▸ " if entry.can_open else "  "
        start = line(_change_mark(entry), "  " * entry.depth, (arrow, "muted"))
        if entry.page:
            return Row(
                line(start, (f"{entry.page.start:,} … {entry.page.stop - 1:,}", "muted")), entry
            )
        key = entry.path[-1]
        role = "name.strong" if not entry.depth else "name" if type(key) is str else "muted"
        name = line((str(key)[:80], role))
        name.truncate(
            min(max(entry.name_width, name.cell_len), width * 2 // 5), overflow="ellipsis", pad=True
        )
        room = width - start.cell_len - name.cell_len - 2
        note = line(("  " + entry.note, "muted") if entry.note else "")
        if note.cell_len > (room - 12 if self.is_open(entry) else room // 2):
            note = line()
        body = self._body(entry, room - note.cell_len)
        body.truncate(max(room - note.cell_len, 1), overflow="ellipsis", pad=bool(entry.note))
        return Row(line(start, name, "  ", body, note), entry)

    def _body(self, entry: Entry, room: int) -> Text:
        value, old = entry.value, entry.old
        if value is UNSET and entry.default:
            return line(literal(entry.default[:room]), ("  default", "faint"))
        if value is UNSET:
            return line(("not set" if old is UNSET else "removed", "faint"))
        if self.is_open(entry):
            kind = f"str[{len(value):,}]" if type(value) is str else summary(value)
            return line((kind, "type"), _growth(entry))
        if passage := passage_of(value, room):
            return line(
                (f"▤ {passage.source}  ", "name"), (" ".join(passage.text.split()), "string")
            )
        text = value_text(value, room)
        if has_members(value):
            is_cut = text.plain.endswith("…") and not text.plain.startswith("▤")
            counted = is_cut and value.kind not in RECORDS and value.length > 2
            size = line((summary(value), "type"), _growth(entry), " ") if counted else line()
            return line(size, text)
        if old is not UNSET and text.cell_len + 12 < room and not same(old, value):
            return line(text, (f"  was {brief(old, room - text.cell_len - 6)}", "faint"))
        return text


def fields_of(state: ScreenState, frame: CallState) -> list[Entry]:
    """Those that the schema declares, set or not, and any others that the checkpoint has."""
    assert state.recording and state.at
    parent = frame.checkpoint.parent if frame.checkpoint else None
    now = dict(frame.values.members())
    before = now if parent is None else dict(state.recording.checkpoint(parent).values.members())
    declared = {field.name: field for field in frame.topology.fields if not field.managed}
    writers = _writers(state) if frame is state.at.here else {}
    names = [*declared, *(name for name in now if name not in declared)]
    width = min(max((cell_len(str(name)) for name in names), default=0), _WIDEST_NAME)
    entries = []
    for name in names:
        reducer = declared[name].reducer if name in declared else None
        note = " ".join(filter(None, [reducer and f"reducer {reducer.name}", writers.get(name)]))
        values = now.get(name, UNSET), before.get(name, UNSET)
        entry = Entry(frame.path, (key_of(name),), *values, note=note, name_width=width)
        defaulted = name in declared and frame.topology.schema_kind != "dict"
        entries.append(entry._replace(default=declared[name].default) if defaulted else entry)
    return entries


def folded_fields(state: ScreenState, frame: CallState) -> Sequence[str]:
    return middleware.own_fields(frame.topology) if state.folds_agents else ()


def _shown_fields(state: ScreenState, frame: CallState) -> list[Entry]:
    """With one row for the fields that have no value, and one for the middleware's own."""
    folded = folded_fields(state, frame)
    fields = [each for each in fields_of(state, frame) if each.path[0] not in folded]
    unset = [each.title for each in fields if each.value is each.old is UNSET and not each.default]
    listings = []
    if len(unset) > _MOST_UNSET_ROWS:
        fields = [each for each in fields if each.title not in unset]
        listings.append("not set: " + ", ".join(unset))
    if folded:
        listings.append("`m` shows middleware's fields")
    width = min(max((cell_len(str(each.path[0])) for each in fields), default=0), _WIDEST_NAME)
    rest = [Entry(frame.path, (), UNSET, UNSET, listing=each) for each in listings]
    return [each._replace(name_width=width) for each in fields] + rest


def find(values: Box, text: str, after: Path | None, hidden: Sequence[str]) -> Path | None:
    """The next path in sight whose key or value holds the text, going round to the start."""
    first, passed = None, after is None
    for path, matches in _search(values, text.casefold(), hidden):
        if matches and passed:
            return path
        first = first or (path if matches else None)
        passed = passed or path == after
    return first


def _search(values: Box, folded: str, hidden: Sequence[str]) -> Iterator[tuple[Path, bool]]:
    fields = (member for member in values.members() if member[0] not in hidden)
    pending: list[tuple[Path, Iterator[Any]]] = [((), fields)]
    while pending:
        if (member := next(pending[-1][1], None)) is None:
            pending.pop()
            continue
        key, value = key_of(member[0]), member[1]
        path, nested = (*pending[-1][0], key), has_members(value)
        words = "" if nested else text_of(value) or brief(value, 1000)
        yield path, folded in words.casefold() or (type(key) is str and folded in key.casefold())
        if nested:
            pending.append((path, value.members()))


def _numbered(box: Box, key: Any) -> Iterator[tuple[int, Any]]:
    start = key if box.kind in SEQUENCES else 0
    return enumerate(box.members(start), start)


def _writers(state: ScreenState) -> dict[Any, str]:
    assert state.at
    if state.at.edits:
        return dict.fromkeys(state.at.edits[-1].changed, "edited")
    progress = state.steps[-1].progress if state.steps else None
    nodes: dict[str, dict[str, None]] = {}
    for merge in progress.merges if progress else ():
        nodes.setdefault(merge.field, {})[merge.node] = None
    return {field: f"← {', '.join(names)}" for field, names in nodes.items()}


def _pages(span: range) -> list[range]:
    """A page's step is its size when full, which tells it from the first page inside it."""
    count, size = span.stop - span.start, PAGE
    while count > size * PAGE:
        size *= PAGE
    starts = range(span.start, span.stop, size) if count > PAGE else ()
    return [range(start, min(start + size, span.stop), size) for start in starts]


def _children(entry: Entry) -> list[Entry]:
    box, depth = entry.value, entry.depth + 1
    span = entry.page or range(box.length)
    if pages := _pages(span):
        return [entry._replace(depth=depth, page=page, note="") for page in pages]
    members = [(key_of(k), v) for k, v in islice(box.members(span.start), span.stop - span.start)]
    olds = dict(members) if identical(box, entry.old) else _earlier(entry.old, span)
    width = min(max(cell_len(str(key)[:80]) for key, _ in members), _WIDEST_NAME)
    return [
        Entry(entry.frame, (*entry.path, key), value, olds.get(key, UNSET), depth, name_width=width)
        for key, value in members
        if not (box.kind == "model" and str(key).startswith("_"))
    ]


def _passages(entry: Entry, width: int) -> list[Entry]:
    room = width - 2 * entry.depth - 5
    rows = paragraphs(text_of(entry.value, room * (_MOST_PASSAGES + 2)), room, "string")
    if len(rows) > _MOST_PASSAGES:
        rows[_MOST_PASSAGES:] = [line(("… v shows all of it", "muted"))]
    return [entry._replace(depth=entry.depth + 1, passage=each) for each in enumerate(rows)]


def _earlier(old: Any, span: range) -> dict[Any, Any]:
    if old is UNSET or not has_members(old):
        return {}
    whole = old.kind not in SEQUENCES and old.length <= _SEARCHED_BY_KEY
    members = old.members() if whole else islice(old.members(span.start), span.stop - span.start)
    return {key_of(key): value for key, value in members}


def _change_mark(entry: Entry) -> tuple[str, str]:
    value, old = entry.value, entry.old
    if entry.page:
        length = old.length if old is not UNSET and has_members(old) else 0
        return ("+", "good.strong") if entry.page.stop > length else (" ", "")
    if value is old or same(value, old):
        return " ", ""
    if old is UNSET:
        return "+", "good.strong"
    return ("-", "bad.strong") if value is UNSET else ("~", "warn.strong")


def _growth(entry: Entry) -> tuple[str, str]:
    comparable = has_members(entry.old) and has_members(entry.value)
    change = entry.value.length - entry.old.length if comparable else 0
    return f" {change:+,}" if change else "", "good" if change > 0 else "bad"
