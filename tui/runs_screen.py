"""The screen that lists runs, from a folder or from the script that is being debugged."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.message import Message
from textual.screen import Screen
from textual.widgets import Input

from graphdbg.core.analysis.run_list import ListedRun
from graphdbg.core.debug.run_folder import RunFolder
from graphdbg.renderers.text import visible
from graphdbg.renderers.values import line
from graphdbg.tui import themes
from graphdbg.tui.actions import Action
from graphdbg.tui.dialogs.picker import Picker
from graphdbg.tui.rows.base import Row, Rows
from graphdbg.tui.rows.runs import ORDER_NAMES, RunTable, list_header, query_text, run_details
from graphdbg.tui.run_feed import RunFeed, RunListing, RunQuery, group_of
from graphdbg.tui.widgets.bars import Bar, Footer, Notice
from graphdbg.tui.widgets.prompt import Prompt
from graphdbg.tui.widgets.row_view import Page, RowView

RunKey = tuple[object, int]
"""A run's file and first moment, which stay the same as its summary changes."""

_ACTIONS = [
    Action("enter", "open", "", "open", rank=0),
    Action("/", "filter", "", "filter", rank=1),
    Action("f", "failures", "", "only_failed", rank=2),
    Action("t", "this thread", "", "only_group", rank=4),
    Action("g", "group", "", "group", rank=5),
    Action("s", "sort", "", "sort", rank=2),
    Action("esc escape", "all runs", "", "clear", rank=1),
    Action("L", "debugger", "", "back", rank=1),
    Action("T", "theme", "", "switch_theme", rank=7),
    Action("q", "quit", "", "app.quit", rank=0),
]
_FILTER_HINT = "words of a message, test, thread, graph, status, error or finding"
_NO_RUNS = (
    "There are no runs here yet. They will appear as they are recorded, by\n"
    "`graphdbg record -- COMMAND`, `pytest --graphdbg` or `%load_ext graphdbg`."
)


class _Line(Bar):
    """One row, which is made again whenever the width changes."""

    def __init__(self, make: Callable[[int], Text], id: str) -> None:
        super().__init__()
        self._make, self.id = make, id

    def rows(self, width: int) -> list[Text]:
        return [self._make(width)]


class _RunRows(RowView):
    """A list that says when it has scrolled."""

    class Moved(Message):
        """Other rows are in sight."""

    def on_resize(self) -> None:
        self.post_message(self.Moved())

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self.post_message(self.Moved())


class RunsScreen(Screen[None]):
    """The list, with the selected run in full below it."""

    class _Updated(Message):
        pass

    BINDINGS: ClassVar = [
        *(Binding(each.key_names[-1], each.does, show=False) for each in _ACTIONS),
        Binding("escape", "back", show=False),
    ]
    AUTO_FOCUS = "_RunRows"
    ALLOW_SELECT = False
    DEFAULT_CSS = """
    RunsScreen {
        #header { dock: top; background: $panel; }
        #bottom { dock: bottom; height: auto; }
        #runs, #details { border-subtitle-color: $text-quiet; border-title-style: bold; }
        #runs { height: 1fr; border: round $primary; }
        #details {
            height: 9;
            border: round $foreground 22%;
            border-title-color: $text-quiet;
        }
    }
    """

    def __init__(
        self,
        folder: RunFolder,
        source: str,
        leave: Callable[[ListedRun | None], Awaitable[None]],
        disabled: frozenset[str] = frozenset(),
    ) -> None:
        """`leave` shows the debugger: at a run, or with None where it was."""
        super().__init__()
        self._leave = leave
        self.listing = self._latest = RunListing()
        self.can_go_back = False
        self.feed = RunFeed(folder, disabled, self._take)
        self._table = RunTable((), 0, 80, "started")
        self._chosen: RunKey | None = None
        """The run that the selection stays on. With none, it stays at the top as runs arrive."""
        self._said: tuple[str, str] | None = None
        self._top = _Line(lambda width: list_header(self.listing, source, width), "header")
        self._heading = _Line(lambda _: self._table.heading() if self.selected else line(), "names")
        self._list, self._details = _RunRows(), Page(self._detail_rows)
        self._details.can_focus = False
        self._upper = Vertical(self._heading, self._list, id="runs")
        self._lower = Vertical(self._details, id="details")
        self._notice, self._line, self._footer = Notice(), Prompt(), Footer()

    def compose(self) -> ComposeResult:
        yield from (self._top, self._upper, self._lower)
        yield Vertical(self._notice, self._line, self._footer, id="bottom")

    def on_mount(self) -> None:
        self._upper.border_title = "Runs"
        self.feed.start()
        self.feed.resume()

    def on_screen_resume(self) -> None:
        self.feed.resume()
        self.say("")

    def on_screen_suspend(self) -> None:
        self.feed.pause()

    def on_unmount(self) -> None:
        self.feed.close()

    # Showing

    @property
    def selected(self) -> ListedRun | None:
        runs = self.listing.runs
        return runs[min(self._list.index, len(runs) - 1)] if runs else None

    def select(self, key: RunKey) -> None:
        """Have the selection go to a run, once that is listed."""
        self._chosen = key

    def say(self, words: str, role: str = "") -> None:
        self._said = (words, role) if words else None
        self._show_selection()

    def _take(self, listing: RunListing) -> None:
        self._latest = listing
        self.post_message(self._Updated())

    def on_runs_screen__updated(self) -> None:
        before, self.listing = self.listing, self._latest
        if before is self.listing:
            return
        rows, runs = self._list, self.listing.runs
        found = (n for n, run in enumerate(runs if self._chosen else ()) if self._is_chosen(run))
        is_same = (
            before.runs is runs
            and self._chosen
            and self.selected
            and self._is_chosen(self.selected)
        )
        index, offset = rows.index if is_same else next(found, 0), rows.index - rows.scroll_offset.y
        if index == rows.index and before.query == self.listing.query:
            self._show_rows()
        else:
            self._show_rows(index, index - max(min(offset, rows.size.height - 1), 0))
        self._upper.border_subtitle = Content(query_text(self.listing))
        self._top.redraw()

    def _is_chosen(self, run: ListedRun) -> bool:
        assert self._chosen
        return run.summary.run == self._chosen[1] and run.recording == self._chosen[0]

    def _show_rows(self, index: int | None = None, top: int = 0) -> None:
        listing, view = self.listing, self._list
        top = view.scroll_offset.y if index is None else max(top, 0)
        table = self._table = RunTable(listing.runs, top, view.room, listing.query.order)
        if listing.runs or listing.is_loading:
            rows = Rows()
            rows.add_lazily(len(listing.runs), lambda n: Row(table.row(n), listing.runs[n]))
        else:
            words = "No run matches. `esc` shows them all." if listing.total else _NO_RUNS
            rows = Rows.saying(" " + words.replace("\n", "\n "), view.room)
        rows.focus, rows.top = index, top
        view.has_cursor = bool(listing.runs)
        view.set_rows(rows)
        self._heading.redraw()
        self._look(top)
        self._show_selection()

    def _look(self, top: int) -> None:
        in_sight = self.listing.runs[top : top + max(self._list.size.height, 1)]
        self.feed.look_at([*filter(None, [self.selected]), *in_sight])

    def on__run_rows_moved(self) -> None:
        self._show_rows()

    def on_row_view_highlighted(self) -> None:
        run, is_at_top = self.selected, not self._list.index
        self._chosen = (run.recording, run.summary.run) if run and not is_at_top else None
        self._look(self._list.scroll_offset.y)
        self.say("")

    def _detail_rows(self, width: int) -> Rows:
        rows = Rows()
        if run := self.selected:
            rows.add_all(run_details(run, self.listing, width, self._details.size.height))
        return rows

    def _show_selection(self) -> None:
        run = self.selected
        self._lower.border_title = Content(f"Run {run.number}" if run else "")
        self._lower.border_subtitle = Content(visible(run.recording.name) if run else "")
        self._details.remake()
        self._notice.show(*(self._said or self._advice()))
        self._footer.offer([each for each in _ACTIONS if self.check_action(each.does, ())])

    def _advice(self) -> tuple[str, str]:
        listing = self.listing
        if listing.unreviewed and listing.query.needs_findings:
            return f"Still looking for findings in {listing.unreviewed:,} runs.", "warn"
        if problems := listing.problems:
            more = f" {len(problems) - 1:,} more cannot be read." * (len(problems) > 1)
            return problems[0] + more, "bad"
        if self._chosen and listing.running and listing.query.order == "started":
            return "`home` goes back to following the newest run.", "muted"
        return "`enter` opens the run in the debugger, and `L` comes back here.", "muted"

    # Actions

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        run, query = self.selected, self.feed.query
        applies = {
            "open": run,
            "only_group": query.group or (run and group_of(run)),
            "clear": query.is_filter,
            "back": self.can_go_back,
        }
        return bool(applies.get(action, True))

    async def on_footer_pressed(self, event: Footer.Pressed) -> None:
        await self.run_action(event.action.does)

    def on_row_view_chosen(self) -> None:
        self.action_open()

    def action_open(self) -> None:
        if run := self.selected:
            self._chosen = run.recording, run.summary.run
            self.app.call_later(self._leave, run)

    def action_back(self) -> None:
        self.app.call_later(self._leave, None)

    def _ask(self, query: RunQuery, *, keeps_run: bool = False) -> None:
        run = self.selected
        self._chosen = (run.recording, run.summary.run) if run and keeps_run else None
        self.feed.ask(query)
        self.say("")

    def action_only_failed(self) -> None:
        query = self.feed.query
        self._ask(query._replace(only_failed=not query.only_failed), keeps_run=query.only_failed)

    def action_only_group(self) -> None:
        query, run = self.feed.query, self.selected
        group = None if query.group or not run else group_of(run)
        self._ask(RunQuery(order=query.order, group=group), keeps_run=True)

    def action_group(self) -> None:
        query = self.feed.query
        order = "started" if query.order == "thread" else "thread"
        self._ask(query._replace(order=order), keeps_run=bool(self._chosen))

    def action_clear(self) -> None:
        self._ask(RunQuery(order=self.feed.query.order), keeps_run=bool(self._chosen))

    def action_sort(self) -> None:
        def sort(order: str | None) -> None:
            if order:
                self._ask(self.feed.query._replace(order=order))

        self.app.push_screen(Picker("Sort the runs by", ORDER_NAMES), sort)

    def action_switch_theme(self) -> None:
        self.app.theme = (themes.LIGHT if self.app.current_theme.dark else themes.DARK).name

    # The filter, which applies as it is typed

    def action_filter(self) -> None:
        self._footer.display = False
        self._line.offer("/", self._end_filter, _FILTER_HINT)
        self._line.start_typing(self.feed.query.words)

    def on_input_changed(self, event: Input.Changed) -> None:
        if self._line.display and event.value != self.feed.query.words:
            self._ask(self.feed.query._replace(words=event.value))

    def on_prompt_left(self) -> None:
        self._end_filter("")

    def on_descendant_focus(self) -> None:
        if self._list.has_focus:
            self._line.display, self._footer.display = False, True

    def _end_filter(self, words: str) -> None:
        self._line.display, self._footer.display = False, True
        self.set_focus(self._list)
        self._ask(self.feed.query._replace(words=words))
