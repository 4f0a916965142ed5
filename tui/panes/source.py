"""The Source pane."""

from __future__ import annotations

import os

from graphdbg.core.errors import Refused
from graphdbg.core.targets import file_on_disk, split_target
from graphdbg.core.topology import NodePath
from graphdbg.tui import external
from graphdbg.tui.client import Client
from graphdbg.tui.forks import where_it_matters
from graphdbg.tui.panes.base import ListPane
from graphdbg.tui.rows.base import Rows
from graphdbg.tui.rows.source import FileLocation, codes_of, library_of, source_rows


class SourcePane(ListPane):
    """The code of the node that is selected in the graph."""

    def __init__(self, client: Client) -> None:
        super().__init__(client, "source")
        self._node: NodePath | None = None
        self._tool: str | None = None

    def select(self, node: NodePath | None, tool: str | None) -> None:
        if (node, tool) != (self._node, self._tool):
            self._node, self._tool = node, tool
            self.show(self.state)

    def about(self) -> object:
        return self._node, self._tool, self.state.at and self.state.at.failure, self.size

    def rows(self, width: int) -> Rows:
        rows = source_rows(self.state, self._node, width, self._tool)
        rows.focus = rows.focus or 0
        return rows

    def action_reload(self) -> None:
        self.client.do("reload", lambda session: where_it_matters(session, session.reload))

    def action_open(self) -> None:
        subject = self.focused_subject
        file, line = subject if isinstance(subject, FileLocation) else self._likely_location()
        if file_on_disk(file) != file:
            file, line = file_on_disk(file), 0
        if not os.path.isfile(file):
            raise Refused(f"There is no file {file} to open.")
        external.edit_file(self.app, file, line)
        if self.state.mode == "unloaded":
            self.action_reload()

    def _likely_location(self) -> FileLocation:
        """The line that failed, or else the selected node's code, or else the program."""
        state, node = self.state, self._node
        traceback = state.problem_lines
        if state.at and state.at.failure and node == state.active_node:
            traceback = state.at.failure.lines
        own = [FileLocation(each.file, each.number) for each in reversed(traceback)]
        codes = codes_of(state.topology, node, self._tool) if state.topology and node else []
        own += [FileLocation(code.file, code.line) for _, code in codes if code.file]
        program = FileLocation(split_target(self.client.session.launch.target)[0], 0)
        return next(
            (
                each
                for each in own
                if os.path.isfile(file_on_disk(each.file)) and not library_of(each.file)
            ),
            program,
        )
