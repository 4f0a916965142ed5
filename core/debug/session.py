"""The debugger's API. The command language, the screen and `--json` are clients of it.

Whatever can be answered from the recording is. The program is asked only to evaluate, to edit,
and to run on from the end of a branch.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

from graphdbg.core.analysis import approvals, conversation, run_list, search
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
    StoreEdited,
    store_contents,
    store_edited,
)
from graphdbg.core.analysis.why import Explanation, why
from graphdbg.core.debug import breakpoints, exports, run_folder
from graphdbg.core.debug.child_link import ChildLink
from graphdbg.core.debug.edit_result import EditResult
from graphdbg.core.debug.interpreter import Interpreter, find_interpreter
from graphdbg.core.debug.moves import Mover
from graphdbg.core.debug.node_names import KnownGraphs
from graphdbg.core.debug.process import Activity as Activity
from graphdbg.core.debug.process import ProgramProcess
from graphdbg.core.debug.recorded_program import RecordedProgram, Supplied, program_of
from graphdbg.core.debug.results import (
    Blocked,
    BranchList,
    BreakpointChanged,
    BreakpointList,
    Evaluated,
    FileWritten,
    FindingList,
    Killed,
    LiveList,
    Loading,
    Location,
    NewBranch,
    Resumed,
    Retried,
    ThreadStarted,
    TurnStarted,
)
from graphdbg.core.debug.run_test import export_run
from graphdbg.core.debug.task_test import export_task
from graphdbg.core.debug.viewpoint import Viewpoint
from graphdbg.core.diagram import Trail
from graphdbg.core.errors import LoadError, Refused
from graphdbg.core.protocol import (
    Breakpoint,
    Connect,
    EarlyOutput,
    EditAction,
    Goal,
    InputField,
    InputKind,
    Launch,
    Loaded,
    LoadFailed,
    ReplayChoices,
    RunSettings,
    Stop,
    ToolChoice,
    ToolQuestion,
)
from graphdbg.core.recording import checkpoints, file, folder
from graphdbg.core.recording.position import Position, as_nodes_see
from graphdbg.core.recording.reader import Cursor, RecordedFinding, Recording
from graphdbg.core.recording.trails import trail_at
from graphdbg.core.topology import NodePath, Topology
from graphdbg.core.values.paths import Path as StatePath
from graphdbg.core.values.paths import from_field, require
from graphdbg.core.values.text import brief, to_json

Move = Literal["step", "into", "next", "out", "continue"]
_T = TypeVar("_T")


class Session:
    """A recording, a cursor in it, and the program that can extend it.

    A method that cannot do what it is asked raises `Refused`, and changes nothing. One that sets
    the program running returns at once: see `wait` and `subscribe`. Call `pause`, `kill` and
    whatever only reads from any thread, and the rest from one thread at a time.
    """

    def __init__(
        self, launch: Launch, render: exports.Render, connect: Connect | None = ChildLink
    ) -> None:
        self._render, self._named = render, launch
        self._supplied_for: str | int | None = None
        """The thread, or else the run, that `supply` was last used in."""
        self._is_opened = False
        """It began with a file, and not with a program."""
        self._view, self._breakpoints = Viewpoint(), breakpoints.Breakpoints()
        self._process = ProgramProcess(launch, connect, self._view, self._breakpoints)
        self._mover = Mover(self._view, self._process, self._breakpoints)
        self._ledger: CallLedger | None = None

    # Opening and closing

    def load(self) -> None:
        """Start loading the program."""
        self._process.load()

    def open_recording(self, path: Path, copy: Path | None = None) -> None:
        """Open a file at its end. If there is a program to fork it with, a `copy` is used."""
        recording = self._view.opened = Recording(path)
        self._is_opened = True
        if run_folder.is_unreviewed(recording.about()):
            run_folder.add_findings(recording, self.launch.disabled_rules)
        newest = recording.newest()
        if (tip := self._view.tip(recording.moment(newest).branch if newest else 0)) is None:
            raise LoadError(f"{path} is empty: it holds no run.")
        self._view.move(tip)
        if self.has_program:
            self._work_on_copy(copy)

    def choose(self, name: str) -> None:
        """Pick one of `choices`."""
        self._process.choose(name)

    def begin(self) -> bool:
        """Go on from `ready` as the launch says. Returns False if it gives no input."""
        launch, process = self.launch, self._process
        if launch.thread is None and launch.checkpoints is None:
            if launch.input is not None:
                self.start(launch.input, convert=process.connect is ChildLink)
            return launch.input is not None
        cursor = process.open_thread()
        if launch.input is not None:
            goal, given = Goal("next"), repr(launch.input)
            process.run(lambda debuggee: debuggee.turn(cursor, given, goal), goal, cursor.branch)
        return True

    def input_fields(self) -> list[InputField]:
        return self._process.debuggee.input_fields()

    def context_fields(self) -> list[InputField]:
        return self._process.debuggee.context_fields()

    def start(
        self,
        given: Any,
        *,
        convert: bool = True,
        config: dict[str, Any] | None = None,
        context: Any = None,
    ) -> None:
        """Call the graph, and stop at its first plan. `convert` gives JSON data its types."""
        goal, settings = Goal("next"), RunSettings(config, context)
        self._process.run(lambda debuggee: debuggee.start(given, goal, convert, settings), goal, 0)

    def stored_threads(self) -> list[str]:
        return self._process.debuggee.stored_threads()

    def choose_thread(self, thread: str) -> None:
        """Load the program again, to open this stored thread in place of the launch's."""
        self._change_launch(thread=thread)
        self.load()

    def dismiss(self) -> None:
        """Unwind the program as Ctrl-C would. It is killed if it takes more than a moment."""
        self._process.dismiss()

    def close(self) -> None:
        self.dismiss()
        if self._view.opened:
            self._view.opened.close()
            folder.discard_if_temporary(self._view.opened.path)

    # The program

    @property
    def launch(self) -> Launch:
        return self._process.launch

    @property
    def activity(self) -> Activity:
        return self._process.activity

    @property
    def has_program(self) -> bool:
        return self._process.connect is not None

    @property
    def interpreter(self) -> Interpreter | None:
        """The Python that runs the program, once that has loaded in a process of its own."""
        if self.loaded is None or self._process.connect is not ChildLink:
            return None
        return find_interpreter(self.launch.python, self.launch.target)

    @property
    def is_connected(self) -> bool:
        """Whether the program has a process now."""
        return self._process.is_connected

    @property
    def is_running(self) -> bool:
        return self._process.is_running

    @property
    def loaded(self) -> Loaded | None:
        return self._process.loaded

    @property
    def listening(self) -> tuple[str, ...]:
        """The addresses at which the program serves, if it is a server."""
        return self._process.listening

    @property
    def choices(self) -> tuple[str, ...]:
        """The graphs to pick from, while the activity is `choosing`."""
        return self._process.choices

    @property
    def problem(self) -> LoadFailed | None:
        """Why the program is not loaded."""
        return self._process.problem

    @property
    def early_output(self) -> Sequence[EarlyOutput]:
        """What the program printed before it had a recording to print to."""
        return self._process.early_output

    def changed_files(self) -> list[str]:
        """The program's files that differ from when they were loaded."""
        return self._process.changed_files()

    def subscribe(self, listener: Callable[[], None]) -> None:
        """Have `listener` called, from any thread, when anything that can be read has changed."""
        self._view.listeners.append(listener)

    def wait(self, timeout: float | None = None) -> bool:
        """Wait until the program needs the user. Returns False if time ran out."""
        return self._process.wait(timeout)

    def pause(self) -> None:
        self._process.pause()

    def kill(self, *, unwinds: bool = False) -> Killed:
        """End the program's process. The next method that needs it starts another."""
        killed = Killed(self.is_running)
        self._process.kill(unwinds)
        return killed

    def send_line(self, text: str | None) -> None:
        """Answer the program's `input()`. None is the end of the file."""
        self._process.send_line(text)

    @property
    def input_kind(self) -> InputKind:
        """What the program waits for, while the activity is `reading`."""
        return self._process.input_kind

    def lend_terminal(self) -> None:
        """Let the user answer a program that waits for `keys`. Returns when it stops asking."""
        self._process.lend_terminal()

    # The cursor

    @property
    def has_recording(self) -> bool:
        return self._view.opened is not None

    @property
    def recording(self) -> Recording:
        return self._view.recording

    @property
    def cursor(self) -> Cursor | None:
        return self._view.cursor

    @property
    def position(self) -> Position:
        return self._view.position

    @property
    def stop(self) -> Stop | None:
        """How the cursor came to be where it is, if a move brought it there."""
        return self._view.stop

    @property
    def following(self) -> bool:
        """Whether the program was set running, and the user has not moved away since."""
        return self._view.following

    @property
    def in_the_past(self) -> bool:
        """Whether the recording goes on after the cursor."""
        return self._mover.in_the_past

    @property
    def topology(self) -> Topology:
        return self.loaded.topology if self.cursor is None and self.loaded else self.position.graph

    def live_cursor(self) -> Cursor | None:
        """The newest moment of the running program."""
        return self._process.live_cursor()

    # Moving

    def forward(self, move: Move) -> Blocked | None:
        return self._mover.forward(self._mover.goal(move))

    def backward(self, move: Move) -> None:
        self._mover.backward(self._mover.goal(move))

    def until(self, node: NodePath) -> Blocked | None:
        return self._mover.forward(self._mover.goal("until", node))

    def finish(self) -> None:
        """Continue as if nobody were watching: a failure goes to the script, which may catch it."""
        self._mover.finish()

    def move(self, cursor: Cursor) -> None:
        self._view.move(cursor)

    def catch_up(self) -> None:
        """Bring the cursor to where the running program is, unless the user has moved away."""
        self._process.catch_up()

    def rewind(self, checkpoint: int) -> None:
        """Go to the plan that follows a checkpoint, on any branch."""
        number, branch = self._existing(checkpoint), self.position.cursor.branch
        self.move(checkpoints.after_checkpoint(self.recording, number, branch))

    def neighbour(self, *, backwards: bool) -> int | None:
        """The nearest checkpoint that `rewind` would take back, or on, from the cursor."""
        return checkpoints.neighbour(self.recording, self.position.cursor, backwards)

    def switch_branch(self, branch: int) -> None:
        """Go to the end of a branch."""
        count = len(self.recording.branches())
        if not 0 <= branch < count or (tip := self._view.tip(branch)) is None:
            raise Refused(f"There is no branch {branch}. The last is {count - 1}.")
        self.move(tip)

    def go_to_run(self, number: int, *, to_end: bool = False) -> None:
        """Go to the first plan of a run, as `runs` numbers them."""
        start = run_list.start_of_run(self.recording, number, self.position.cursor.branch)
        self.move(run_list.end_of_run(self.recording, start) if to_end else start)
        self._forget_supplied()

    def find(self, text: str) -> search.Found:
        """Go to the next checkpoint where a node of that name ran, or the text appeared."""
        cursor = self.position.cursor
        if not text:
            raise Refused("Give a node's name, or text to look for in values.")
        if (found := search.find(self.recording, cursor, text)) is None:
            raise Refused(f"No node, written value or call on this branch has `{text[:60]}`.")
        self.move(found.jump) if found.jump else self.rewind(found.checkpoint)
        return found

    # Stopping

    def find_node(self, name: str) -> NodePath:
        """Read `node` or `subgraph/node`, as seen from the cursor."""
        return self._in_any_graph(lambda graph: breakpoints.find_node(name, graph, self._within))

    def parse_breakpoint(self, text: str) -> Breakpoint:
        """Read a breakpoint as `str` spells it: `break ...` or `watch ...`."""
        verb, _, rest = text.partition(" ")
        if verb == "watch":
            return breakpoints.parse_watch(rest)
        return self._in_any_graph(lambda graph: breakpoints.parse_break(rest, graph, self._within))

    def add_breakpoint(self, spec: Breakpoint, *, replaces: int | None = None) -> BreakpointChanged:
        """The spec's number is ignored. Setting the same one twice gives the first."""
        spec = self._in_any_graph(lambda graph: breakpoints.checked(spec, graph))
        old = None if replaces is None else self._breakpoints[replaces]
        point = self._breakpoints.add(spec)
        if old and old.number != point.number:
            self._breakpoints.remove(old.number)
        doubt = self._known_graphs().doubt_about(point.node)
        return dataclasses.replace(self._breakpoint_changed(point, "set"), doubt=doubt)

    def delete_breakpoint(self, number: int) -> BreakpointChanged:
        point = self._breakpoints[number]
        self._breakpoints.remove(number)
        return self._breakpoint_changed(point, "deleted")

    def enable_breakpoint(self, number: int, enabled: bool) -> BreakpointChanged:
        point = self._breakpoints.put(self._breakpoints[number]._replace(enabled=enabled))
        return self._breakpoint_changed(point, "on" if enabled else "off")

    def breakpoints(self) -> BreakpointList:
        known = self.cursor or self.loaded
        compiled = tuple(breakpoints.compiled_interrupts(self.topology)) if known else ()
        return BreakpointList(tuple(self._breakpoints), dict(self._breakpoints.stops), compiled)

    # Looking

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

    def live(self, *names: str) -> LiveList:
        """Never replay these tools or models. `all` stands for every one, and `none` clears."""
        choices = self.launch.replay
        for name in names:
            live = frozenset() if name == "none" else choices.live | {name}
            choices = choices._replace(live=live, recorded=choices.recorded - {name})
        self.choose_replay(choices)
        return LiveList(sorted(choices.live))

    def choose_replay(self, choices: ReplayChoices, trusted: str = "") -> None:
        """Change `launch.replay`, for the program's process and any that follows it."""
        self._change_launch(replay=choices)
        if self.is_connected:
            self._process.debuggee.choose_replay(choices, trusted)

    @property
    def tool_question(self) -> ToolQuestion | None:
        """What the run has stopped to ask. It asks only if `launch.replay.asks`."""
        return self.stop.question if self.stop else None

    def answer_tool(self, choice: ToolChoice) -> Blocked | None:
        """Answer `tool_question`, and go on. For a plain repeat, it stays in `launch.replay`."""
        question, choices = self.tool_question, self.launch.replay
        if question is None or choice not in question.choices:
            raise Refused("The run is not asking whether a tool should run again.")
        if question.topic == "repeat" and choice == "live":
            self.live(question.tool)
        elif choice == "recorded":
            choices = choices._replace(recorded=choices.recorded | {question.tool})
            self.choose_replay(choices, question.tool if question.topic == "doubt" else "")
        return self._mover.forward(question.goal._replace(breakpoints=tuple(self._breakpoints)))

    def edit_reply(self, number: int, source: str) -> CallDetail:
        """Start a branch on which a call is answered with an expression's value."""
        start, end = self._editable_call(number, source)
        self.move(self._process.debuggee.edit_reply(start, end, source))
        return CallDetail(self.ledger, number, self.position.cursor.branch, is_short=True)

    def edit_request(self, number: int, path: StatePath, source: str) -> CallDetail:
        """Make a call live on a new branch, with a part of its request changed. See `wait`."""
        start, end = self._editable_call(number, source)
        path, goal = path[1:] if path[0] == "request" else path, Goal("into", call=number)
        branch = self._process.run(
            lambda debuggee: debuggee.edit_request(start, end, path, source, goal),
            goal,
            start.branch,
        )
        return CallDetail(self.ledger, number, branch, is_short=True)

    def _editable_call(self, number: int, source: str) -> tuple[Cursor, int | None]:
        self._still_position()
        compile_expression(source)
        detail = self.call(number)
        start, end = detail.row.call
        if detail.why_fixed:
            raise Refused(f"Call {number} can only be looked at: {detail.why_fixed}.")
        return Cursor(start.id, detail.jump.branch), end and end.id

    # Changing. In the past, each of these starts a branch.

    def edit(self, action: EditAction, path: StatePath, source: str = "") -> EditResult:
        """Change the value at a path to that of an expression, or with `delete` take it out."""
        before = self._still_position()
        path = from_field(path, before.fields)
        if action == "update" and len(path) > 1:
            raise Refused("A reducer takes a whole field's update. To change a part, use `set`.")
        if action != "delete":
            compile_expression(source)
        self.move(self._process.debuggee.edit(before.cursor, action, path, source))
        return EditResult(action, path, before, self.position)

    def edit_message(self, chat: Chat, index: int, text: str) -> EditResult:
        """Go back to where a message of a conversation at the cursor arrived, and reword it."""
        at = self._still_position()
        checkpoint, path = conversation.text_to_edit(self.recording, at, chat, index)
        self.rewind(checkpoint)
        try:
            return self.edit("set", path, repr(text))
        except Refused:
            self.move(at.cursor)
            raise

    def edit_store(
        self, namespace: Sequence[str], key: str, source: str | None, store: str = ""
    ) -> StoreEdited:
        """Set an item to an expression's value, or with None remove it, for this branch alone."""
        before, address = self._still_position().cursor, (tuple(namespace), key)
        if source is not None:
            compile_expression(source)
        after = self._process.debuggee.edit_store(before, store, address, source)
        self.move(after)
        return store_edited(self.recording, before, after)

    def goto(self, nodes: Sequence[str]) -> EditResult:
        """Replace the plan with nodes of the graph in view. END empties it."""
        before = self._still_position()
        if not nodes:
            raise Refused("Name a node.")
        self.move(self._process.debuggee.goto(before.cursor, nodes))
        return EditResult("goto", (), before, self.position)

    def resume(self, source: str = "") -> Resumed | Blocked:
        """Answer an `interrupt()` with an expression's value, and continue if no other waits."""
        at = self._still_position()
        if not (at.status == "interrupted" and at.ended and not at.ended.questions):
            if not source:
                raise Refused("Give the answer, as in `resume 'yes'`.")
            cursor, question = conversation.question_meant(self.recording, at)
            approvals.check_answer(question.value, source)
            self.move(self._process.debuggee.answer(cursor, source))
        here = self.position
        resumed = Resumed(here.cursor.branch, len(here.questions), self._lacks_checkpointer(at))
        return resumed if resumed.waiting else self.forward("continue") or resumed

    def decide(self, decision: approvals.Decision, reason: str = "") -> Resumed | Blocked:
        """Approve or reject all the tool calls that an agent asks about."""
        _, question = conversation.question_meant(self.recording, self._still_position())
        return self.resume(repr(approvals.decide_all(question.value, decision, reason)))

    def rerun(self) -> NewBranch:
        """Start a branch here, on which what follows runs afresh."""
        return self._branch_here("rerun")

    def replay(self) -> NewBranch:
        """Start a branch here, on which calls are answered from the recording where they can be."""
        return self._branch_here("replay")

    def replay_offline(self, run: int, end: Cursor) -> int:
        """Set a recorded run going again from its input, with no live call. Returns its branch."""
        goal = Goal("continue")
        return self._process.run(lambda debuggee: debuggee.replay_offline(run, end, goal), goal, 0)

    def _branch_here(self, label: str) -> NewBranch:
        cursor = self._still_position().cursor
        self.move(self._process.debuggee.rerun(cursor, label))
        return NewBranch(self.position)

    def retry(self) -> Retried | Blocked:
        """Run the failed tasks again, keeping their finished siblings."""
        if self.position.status != "failed":
            raise Refused("Nothing has failed here. To run this step again, use `rerun`.")
        at = self._branch_here("retry").at
        return self.forward("continue") or Retried(at.cursor.branch, at.next)

    def reload(self, program: str = "") -> NewBranch | Loading:
        """Load the source as it is now, or another program's, and start a branch here with it."""
        process, old = self._process, (self.launch.target, self._process.connect)
        if self.cursor is None:
            self.load()
            return Loading(self.launch.target)
        if process.connect not in (None, ChildLink):
            raise Refused("A graph object cannot be reloaded. Debug its file instead.")
        if program:
            self._work_on_copy()
            self._use_program(program, ChildLink)
        cursor = self.position.cursor
        try:
            dropped = process.replace(lambda debuggee: debuggee.check(cursor))
        except Refused as refusal:
            self._use_program(*old)
            raise Refused(f"{refusal}\nNothing was changed.") from None
        self.move(process.debuggee.rerun(cursor, "reload"))
        script = process.loaded.script if process.loaded else ""
        return NewBranch(self.position, reloaded=True, dropped=dropped, script=script)

    @property
    def recorded_program(self) -> RecordedProgram | None:
        """What the recording says made the run at the cursor."""
        return program_of(self.recording, self.position.moment.run)

    def allow(self) -> RecordedProgram:
        """Agree that forks run `recorded_program`, in its own folder and interpreter."""
        self._still_position()
        if not self._is_opened:
            raise Refused("The program is running here already.")
        if (program := self.recorded_program) is None:
            raise Refused("The recording does not name its program. Use `reload app.py`.")
        self._work_on_copy()
        self.dismiss()
        self._use_program(program.target, ChildLink)
        self._change_launch(python=self._named.python or program.python, folder=program.folder)
        return dataclasses.replace(program, python=self.launch.python)

    def supply(self, *, config: dict[str, Any] | None = None, context: Any = None) -> Supplied:
        """Give the forks of this recorded thread what --config and --context would have."""
        self._still_position()
        if not self._is_opened:
            raise Refused("This is for a recording. To change a setting here, use `set config…`.")
        self.dismiss()
        context = self.launch.context if context is None else context
        self._change_launch(config=config or self.launch.config, context=context)
        self._supplied_for = self._thread_or_run()
        return Supplied()

    def turn(self, source: str) -> TurnStarted:
        """At a run's end, call the graph again on its thread, with an expression's value."""
        at, goal = self._still_position(), self._mover.goal("continue")
        if at.phase != "end":
            raise Refused("A new turn starts where a run has ended. Continue to its end first.")
        compile_expression(source)
        branch = self._process.run(
            lambda debuggee: debuggee.turn(at.cursor, source, goal), goal, at.cursor.branch
        )
        return TurnStarted(branch, source, self._lacks_checkpointer(at))

    def _lacks_checkpointer(self, at: Position) -> bool:
        return self.recording.frame(at.moment.run).thread is None

    def new_thread(
        self,
        given: Any = None,
        *,
        source: str = "",
        config: dict[str, Any] | None = None,
        context: Any = None,
    ) -> ThreadStarted:
        """Start another run on a new thread, and stop at its first plan.

        Its input is JSON data, or else the value of `source`, or else what began this thread.
        """
        at, goal = self._still_position().cursor, Goal("next", tuple(self._breakpoints))
        if source:
            compile_expression(source)
        settings = RunSettings(config, context)
        branch = self._process.run(
            lambda debuggee: debuggee.new_thread(at, given, source, goal, settings), goal, at.branch
        )
        return ThreadStarted(branch)

    def say(self, text: str) -> TurnStarted:
        """The next turn of a chat."""
        source = conversation.next_turn_source(self.position, text)
        if not text:
            raise Refused("Type the message.")
        return self.turn(source)

    def enter_pdb(self) -> None:
        """At a task's start, step into its function with pdb."""
        cursor, goal = self._still_position().cursor, self._mover.goal("step")
        self._process.run(lambda debuggee: debuggee.enter_pdb(cursor, goal), goal, cursor.branch)

    # Files

    def export(self, path: Path, *, plain: bool = False, node: str | None = None) -> FileWritten:
        """Draw the graph, with the path taken unless `plain`; or for `.py`, test a node's task."""
        if path.suffix == ".py":
            return export_task(self.recording, self.position, self.launch.target, path, node)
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

    @property
    def _within(self) -> NodePath:
        return self.position.path if self.cursor else ()

    def _still_position(self) -> Position:
        if self.is_running:
            raise Refused("The program is running. Pause it first.")
        self._forget_supplied()
        return self.position

    def _thread_or_run(self) -> str | int:
        run = self.position.moment.run
        return self.recording.frame(run).thread or run

    def _forget_supplied(self) -> None:
        """One user's settings must not serve a fork of another's run."""
        if self._supplied_for not in (None, self._thread_or_run()) and not self.is_running:
            self._supplied_for = None
            self.dismiss()
            self._change_launch(config=self._named.config, context=self._named.context)

    def _existing(self, checkpoint: int) -> int:
        if not 0 <= checkpoint < (count := self.recording.checkpoint_count()):
            raise Refused(f"There is no checkpoint {checkpoint}. The last is {count - 1}.")
        return checkpoint

    def _known_graphs(self) -> KnownGraphs:
        def compiled() -> Sequence[Topology]:
            return self._process.debuggee.graphs() if self._process.is_free else ()

        return KnownGraphs(self.topology, self.recording if self.cursor else None, compiled)

    def _in_any_graph(self, read: Callable[[Topology], _T]) -> _T:
        return self._known_graphs().read(read)

    def _breakpoint_changed(
        self, point: Breakpoint, change: Literal["set", "deleted", "on", "off"]
    ) -> BreakpointChanged:
        self._process.aim()
        self._view.announce()
        return BreakpointChanged(point, change)

    def _change_launch(self, **changes: Any) -> None:
        self._process.launch = dataclasses.replace(self.launch, **changes)

    def _use_program(self, target: str, connect: Connect | None) -> None:
        self._change_launch(target=target)
        self._process.connect = connect

    def _work_on_copy(self, path: Path | None = None) -> None:
        """Go on in a copy of an opened recording, so that forking it leaves the file as it was."""
        if not (opened := self.recording).live:
            path = path or folder.new_recording_path()
            file.copy(opened.connection, path)
            self._view.opened = Recording(path, live=True)
            self._change_launch(recording=path)
