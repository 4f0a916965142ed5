"""The Source pane."""

from __future__ import annotations

import os

from graphdbg.core.debug.session import Session
from graphdbg.core.errors import Refused
from graphdbg.core.targets import split_target
from graphdbg.core.topology import NodePath
from graphdbg.tui import external
from graphdbg.tui.client import Client
from graphdbg.tui.panes.base import ListPane
from graphdbg.tui.rows.base import Rows
from graphdbg.tui.rows.source import FileLocation, codes_of, source_rows


class SourcePane(ListPane):
    """The code of the node that is selected in the graph."""

    def __init__(self, client: Client) -> None:
        super().__init__(client, "source")
        self._node: NodePath | None = None

    def select(self, node: NodePath | None) -> None:
        if node != self._node:
            self._node = node
            self.show(self.state)

    def about(self) -> object:
        return self._node, self.state.at and self.state.at.failure, self.size

    def rows(self, width: int) -> Rows:
        rows = source_rows(self.state, self._node, width)
        rows.focus = rows.focus or 0
        return rows

    def action_reload(self) -> None:
        self.client.do("reload", Session.reload)

    def open_in_editor(self, location: FileLocation | None) -> None:
        file, line = location or self._likely_location()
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
        own = [each for each in own if "site-packages" not in each.file]
        codes = codes_of(state.topology, node) if state.topology and node else []
        own += [FileLocation(code.file, code.line) for _, code in codes if code.file]
        program = FileLocation(split_target(self.client.session.launch.target)[0], 0)
        return next((each for each in own if os.path.isfile(each.file)), program)
