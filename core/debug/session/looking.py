"""Ask about the recording at the cursor, or write it out."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from graphdbg.core.analysis import conversation, run_list
from graphdbg.core.analysis.blame import Blame, blame
from graphdbg.core.analysis.branch_changes import branch_name
from graphdbg.core.analysis.branch_comparison import (
    BranchComparison,
    compare_branches,
    default_pair,
)
from graphdbg.core.analysis.call_detail import CallDetail
from graphdbg.core.analysis.calls import CallLedger, CallList, CallTotals, CostReport
from graphdbg.core.analysis.compare import Comparison, compare
from graphdbg.core.analysis.conversation import Chat
from graphdbg.core.analysis.evaluation import (
    LONGEST_TEXT,
    Evaluator,
    compile_expression,
    evaluate_at,
    show,
)
from graphdbg.core.analysis.spending import Spending, spending_at
from graphdbg.core.analysis.store_contents import (
    StoreContents,
    store_contents,
)
from graphdbg.core.analysis.why import Explanation, why
from graphdbg.core.debug import exports
from graphdbg.core.debug.results import (
    BranchList,
    Evaluated,
    FileWritten,
    FindingList,
    Location,
)
from graphdbg.core.debug.run_test import export_run
from graphdbg.core.debug.session.base import SessionBase
from graphdbg.core.debug.task_test import export_task
from graphdbg.core.diagram import Trail
from graphdbg.core.errors import Refused
from graphdbg.core.recording import file
from graphdbg.core.recording.position import as_nodes_see
from graphdbg.core.recording.reader import RecordedFinding
from graphdbg.core.recording.trails import trail_at
from graphdbg.core.topology import NodePath
from graphdbg.core.values.paths import Path as StatePath
from graphdbg.core.values.paths import from_field, require
from graphdbg.core.values.text import brief, to_json


class Looking(SessionBase):
    """None of this moves the cursor or adds to the recording."""

    def evaluate(self, source: str) -> Evaluated:
        """Python at the cursor, on copies of the state."""
        at = self.position
        compile_expression(source)
        if self._process.is_free:
            return Evaluated(*self._process.debuggee.evaluate(at.cursor, source))
        return Evaluated(*show(evaluate_at(Evaluator(), at, source)))

    def value(self, path: StatePath) -> Evaluated:
        """The state, or a part of it, at the cursor. Unlike `evaluate`, this runs no code."""
        at = self.position
        state, path = as_nodes_see(at.here.values, at.graph), from_field(path, at.fields)
        is_whole = path == ("state",) and "state" not in at.fields
        found = state if is_whole else require(state, path)
        return Evaluated(brief(found, LONGEST_TEXT), to_json(found))

    def where(self) -> Location:
        at, process = self.position, self._process
        has_locals = at.failure and process.is_connected
        return Location(at, self.stop, process.debuggee.locals(at.cursor) if has_locals else ())

    def blame(self, path: StatePath) -> Blame:
        at = self.position
        return blame(self.recording, at, from_field(path, at.fields))

    def why(self, node: NodePath) -> Explanation:
        return why(self.recording, self.position, self.find_node("/".join(node)))

    def diff(self, a: int | None = None, b: int | None = None) -> Comparison:
        """`b` is the cursor's checkpoint by default, and `a` the one before `b`."""
        b = self.position.number if b is None else self._existing(b)
        if b is None:
            raise Refused("There is no checkpoint yet.")
        a = self.recording.checkpoint(b).parent if a is None else self._existing(a)
        return compare(self.recording, b if a is None else a, b)

    def compare(self, a: int | None = None, b: int | None = None) -> BranchComparison:
        """`b` is the cursor's branch by default, and `a` the one that it was made from."""
        b = self.position.cursor.branch if b is None else b
        pair = default_pair(self.recording.branches(), b) if a is None else (a, b)
        return compare_branches(self.ledger, *pair)

    def branches(self) -> BranchList:
        recording = self.recording
        listed = [
            (each, recording.moment(each.fork).checkpoint if each.fork else None)
            for each in recording.branches()
        ]
        names = [branch_name(recording, each) for each, _ in listed]
        return BranchList(listed, self.position.cursor.branch, names)

    def runs(self) -> run_list.RunList:
        at = self.position
        return run_list.RunList(run_list.runs_in(self.recording, at.cursor.branch), at.moment.run)

    def findings(self) -> FindingList:
        """Those on the cursor's branch."""
        return FindingList(self.recording.findings(self.position.cursor.branch))

    def check(self) -> FindingList:
        """The findings that need no run."""
        from graphdbg.core.analysis.findings import check

        found = check(self.topology, self.launch.disabled_rules)
        return FindingList([RecordedFinding(each, 0, 0, 1) for each in found], from_run=False)

    def store(self, namespace: Sequence[str] = ()) -> StoreContents:
        """The items at the cursor that the recording has seen, under a namespace."""
        return store_contents(self.recording, self.position.cursor, tuple(namespace))

    def trail(self) -> Trail:
        """The path that the run took to the cursor."""
        at = self.position
        return trail_at(self.recording, at.moment.run, at.cursor)

    def chat(self) -> Chat | None:
        return conversation.chat_at(self.position)

    # Calls to models and tools

    @property
    def ledger(self) -> CallLedger:
        """The calls at any cursor."""
        if self._ledger is None or self._ledger.recording is not self.recording:
            self._ledger = CallLedger(self.recording)
        return self._ledger

    def calls(self) -> CallList:
        return CallList(self.ledger.rows(self.position.cursor), self.call_totals())

    def call_totals(self) -> CallTotals:
        return self.ledger.totals(self.position.cursor)

    def call(self, number: int | None = None) -> CallDetail:
        """By default the one at the cursor, or else the last to start before it."""
        at = self.position
        if number is None:
            if not (latest := [at.call] if at.call else self.ledger.rows(at.cursor)):
                raise Refused("No call has been made up to here.")
            number = latest[-1].number
        self.ledger.row(number, at.cursor.branch)
        return CallDetail(self.ledger, number, at.cursor.branch)

    def cost(self) -> CostReport:
        return CostReport.of(self.ledger.rows(self.position.cursor))

    def spending(self) -> Spending:
        """What the cursor's branch has spent and saved since it was forked."""
        return spending_at(self.ledger, self.position.cursor)

    # Files

    def export(self, path: Path, *, plain: bool = False, node: str | None = None) -> FileWritten:
        """Draw the graph, with the path taken unless `plain`; or for `.py`, test a node's task."""
        if path.suffix == ".py":
            return export_task(self.recording, self.position, self.launch, path, node)
        if path.suffix.lower() in exports.REPORTS:
            exports.export_report(self._render, self.ledger, self.position.cursor.branch, path)
            return FileWritten("report", path)
        trail = None if plain or self.cursor is None else self.trail()
        exports.export_drawing(self._render, self.topology, trail, path)
        return FileWritten("graph", path)

    def export_run(self, path: Path) -> FileWritten:
        """Write the cursor's run as a test that needs no network."""
        return export_run(self.recording, self._still_position(), self.launch, path)

    def save(self, path: Path) -> FileWritten:
        """Keep the recording as one self-contained file."""
        recording = self.recording
        if not path.suffix and not path.is_dir():
            path = path.with_suffix(file.SUFFIX)
        if not (path.exists() and path.samefile(recording.path)):
            file.copy(recording.connection, path)
        return FileWritten("recording", path)
