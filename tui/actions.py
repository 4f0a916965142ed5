"""The one table of actions, behind the keys, the footer, the help and the command palette."""

# A table reads best with one row to a line.
# ruff: noqa: E501

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from textual.binding import Binding

from graphdbg.core.analysis.calls import CallRow
from graphdbg.core.analysis.messages import role_of
from graphdbg.core.analysis.store_contents import StoredItem
from graphdbg.core.protocol import Breakpoint
from graphdbg.tui.rows.calls import has_result
from graphdbg.tui.rows.conversation import MessageRef
from graphdbg.tui.rows.state_tree import Entry
from graphdbg.tui.rows.tasks import Write
from graphdbg.tui.screen_state import ScreenState


class Context(NamedTuple):
    """What decides whether an action applies."""

    state: ScreenState
    pane: str = ""
    subject: Any = None
    """What the selected row of the focused pane stands for."""
    has_jump: bool = False
    from_list: bool = False
    """The run was opened from a folder's list."""


Test = Callable[[Context], object]


def _always(_: Context) -> bool:
    return True


def _never(_: Context) -> bool:
    return False


def _mode(*modes: str) -> Test:
    return lambda c: c.state.mode in modes


def _pane(*panes: str) -> Test:
    return lambda c: c.pane in panes


def _begun(c: Context) -> object:
    return c.state.at


def _drawn(c: Context) -> object:
    return c.state.topology


def _live(c: Context) -> object:
    return c.state.at and c.state.has_program


def _still(c: Context) -> object:
    return _live(c) and not c.state.is_running


def _valued(c: Context) -> bool:
    return hasattr(type(c.subject), "value")


def _selected(kind: type) -> Test:
    return lambda c: isinstance(c.subject, kind)


def _changeable(kind: type) -> Test:
    return lambda c: isinstance(c.subject, kind) and _still(c)


def _sub_agent(is_open: bool) -> Test:
    return lambda c: (
        isinstance(c.subject, MessageRef) and c.subject.sub_agent and c.subject.is_open == is_open
    )


def _from_a_call(c: Context) -> object:
    subject = c.subject
    return isinstance(subject, MessageRef) and c.state.calls and role_of(subject.message) != "user"


def _has_results(c: Context) -> object:
    return c.pane == "messages" and _still(c) and any(map(has_result, c.state.own_calls))


def _may_try_a_prompt(c: Context) -> object:
    return (
        c.state.mode == "finished" and c.state.has_calls and c.state.has_program and not c.subject
    )


def _may_retry(c: Context) -> object:
    ended = c.state.at and c.state.at.ended
    return _still(c) and c.state.mode == "failed" and not (ended and ended.status == "finished")


def _is_agent(c: Context) -> object:
    return c.state.hidden_hooks or not c.state.folds_agents


def _container(c: Context) -> object:
    return isinstance(c.subject, Entry) and c.subject.can_grow and _still(c)


def is_chatting(c: Context) -> object:
    return _still(c) and c.state.mode == "finished" and c.state.chat


def _asked(c: Context) -> object:
    return _still(c) and c.state.at and c.state.at.questions


def _at_start(c: Context) -> object:
    return _still(c) and c.state.at and c.state.at.phase == "task_start"


def _inside(c: Context) -> object:
    return c.state.at and c.state.at.path and _moving(c)


def _stale(c: Context) -> object:
    return c.state.changed_files or c.state.mode == "unloaded"


def _onward(c: Context) -> object:
    goes_on = c.state.script_goes_on and c.state.mode != "running"
    return _moving(c) or goes_on or (c.state.mode == "interrupted" and not _asked(c))


_moving = _mode("paused", "past")


class Action(NamedTuple):
    """Something that a key does. `does` is a Textual action of the screen, or `pane.action` of a pane."""

    keys: str
    label: str
    help: str
    does: str
    applies: Test = _always
    offered: Test = _never
    """Whether the footer shows it, given that it applies."""
    rank: int = 5
    """Where the footer is short of room, the highest go first."""
    reveals: bool = False
    """Its pane is brought forward first."""

    @property
    def key_names(self) -> list[str]:
        return self.keys.split()


# fmt: off
GROUPS: dict[str, list[Action]] = {
    "Answer": [
        Action("i", "choose", "Choose which graph to debug", "startup.choose_graph", _mode("choosing"), _always, 0),
        Action("i", "input", "Fill in the graph's input", "startup.give_input", _mode("ready"), _always, 0),
        Action("i", "type", "Type the line that the program waits for", "console.type_line", _mode("reading"), _always, 0, reveals=True),
        Action("i", "answer", "Say whether a tool should run again", "calls.answer", lambda c: c.state.tool_question, _always, 0),
        Action("i", "answer", "Answer the interrupt()", "step.answer", _asked, _always, 0),
        Action("i", "say", "Type the next turn of a chat", "messages.say", is_chatting, _always, 0, reveals=True),
    ],
    "Move": [
        Action("ctrl+c", "pause", "Pause; a second time, offer to kill the program", "timeline.pause", _always, lambda c: c.state.is_running, 0),
        Action("s f11", "step", "Step: to the next plan, task start, task end or commit", "timeline.forward('step')", _begun, _moving, 1),
        Action("n f10", "next", "Next: to the next super-step's plan, over subgraphs", "timeline.forward('next')", _begun, _moving, 1),
        Action("c f5", "continue", "Continue to a breakpoint, interrupt, failure or the end", "timeline.forward('continue')", _begun, _onward, 1),
        Action(".", "call", "To the next start or end of a call to a model or tool", "timeline.forward('into')", _begun, lambda c: _moving(c) and (c.state.has_calls or c.state.is_chat), 4),
        Action("r", "out", "Step out of the subgraph", "timeline.forward('out')", _begun, _inside, 3),
        Action("t", "run to", "Run to the selected node", "graph.run_to", _begun, lambda c: c.pane == "graph" and _moving(c), 7),
        Action("space", "play", "Play slowly, or stop playing", "timeline.play", _begun, _moving, 8),
    ],
    "Travel in time": [
        Action("S", "step back", "Step back", "timeline.backward('step')", _begun),
        Action(",", "call back", "Back to the previous start or end of a call", "timeline.backward('into')", _begun),
        Action("N", "back", "Back to the previous plan", "timeline.backward('next')", _begun, _mode("finished", "running"), 6),
        Action("C", "reverse", "Back to a breakpoint, or to the start", "timeline.backward('continue')", _begun),
        Action("[", "rewind", "Rewind to the previous checkpoint", "timeline.hop(-1)", _begun, _always, 2),
        Action("]", "forward", "Forward to the next checkpoint", "timeline.hop(1)", _begun, _mode("past"), 3),
        Action("{", "branch", "To the end of the previous branch", "timeline.switch_branch(-1)", _begun, lambda c: c.state.at and c.state.at.cursor.branch != c.state.branches[0].id, 7),
        Action("}", "next branch", "To the end of the next branch", "timeline.switch_branch(1)", _begun),
        Action("J", "jump there", "Jump to the step that made the selected message", "messages.jump", _selected(MessageRef), _always, 3),
        Action("J", "jump there", "Jump to the selected call", "calls.jump", _selected(CallRow), _always, 4),
        Action("J", "jump there", "Jump to the write of the selected item of the store", "store.jump", _selected(StoredItem), _always, 3),
        Action("J", "jump there", "Jump to the moment that blame or why named", "jump", lambda c: c.has_jump, _always, 0),
    ],
    "Stop": [
        Action("b f9", "break", "Break before each call of the selected tool or model, or clear that", "calls.toggle_break(False)", _selected(CallRow), _always, 4),
        Action("a", "after", "Break after each such call, or clear that", "calls.toggle_break(True)", _selected(CallRow)),
        Action("b f9", "break", "Break before the selected node, or clear that", "graph.toggle_break('before')", _drawn, _moving, 2),
        Action("a", "after", "Break after the selected node, or clear that", "graph.toggle_break('after')", _drawn, _pane("breakpoints"), 6),
        Action("w", "watch", "Watch a value: stop at the commit that changes it", "state.watch", _begun, _pane("state", "breakpoints"), 6),
    ],
    "Change": [
        Action("e", "edit", "Edit the selected breakpoint", "breakpoints.edit", _selected(Breakpoint), _always, 2),
        Action("e", "edit", "Edit the selected write, before it is merged", "step.edit", _changeable(Write), _always, 2),
        Action("e", "edit", "Reword the selected message or result, and go on from it", "messages.edit", _changeable(MessageRef), _always, 1),
        Action("e", "other reply", "Give the selected call another reply, and go on from it", "calls.edit_reply", _changeable(CallRow), _always, 1),
        Action("E", "other request", "Make the selected call again with another prompt, setting or argument", "calls.edit_request", _changeable(CallRow), _always, 2),
        Action("e", "edit", "Edit the selected item of the store", "store.edit", _changeable(StoredItem), _always, 1),
        Action("e", "other result", "In a chat, choose a tool's result to change, and go on from it", "calls.pick_result", _has_results, _always, 2),
        Action("e", "edit", "Edit a value of the state", "state.edit", _still, _always, 2),
        Action("+", "add", "Add an item to the selected list or dict", "state.add", _container, _always, 4),
        Action("+", "add", "Add an item to the selected one's namespace", "store.add", _changeable(StoredItem), _always, 4),
        Action("- delete", "remove", "Remove the selected item of the store", "store.remove", _changeable(StoredItem), _always, 4),
        Action("- delete", "remove", "Remove the selected breakpoint", "breakpoints.remove", _selected(Breakpoint), _always, 4),
        Action("- delete", "remove", "Remove the selected value", "state.remove", _changeable(Entry), _always, 4),
        Action("M", "settings", "Change the run's context or config, such as its model", "state.edit_settings", _still, lambda c: c.state.has_calls and c.state.mode in ("finished", "past"), 5),
        Action("F", "fork", "Let forks of a recording run the program that made it", "explain_recording", lambda c: c.state.at and not c.state.has_program, _always, 3),
        Action("ctrl+n", "new", "Start another run on a new thread", "startup.new_thread", _still, _mode("finished"), 7),
        Action("g", "goto", "Go to a node: replace the plan", "step.goto", _still),
        Action("R", "retry", "Retry the failed tasks, keeping their finished siblings", "step.retry", _may_retry, _always, 1),
        Action("R", "rerun", "Rerun: start a branch here and execute afresh", "step.rerun", _still, _mode("past"), 4),
        Action("o", "editor", "Open the code in $EDITOR", "source.open", _always, lambda c: c.pane == "source" or c.state.mode in ("failed", "unloaded") or _may_try_a_prompt(c), 2),
        Action("ctrl+r", "reload", "Reload the edited program and go on from here", "source.reload", lambda c: c.state.has_program, _stale, 0),
        Action("P", "pdb", "Enter the starting task's function with pdb", "step.pdb", _at_start, _always, 6),
    ],
    "Look": [
        Action("up", "select", "Select a message", "messages.select", lambda c: c.pane == "messages" and c.subject is None and c.state.chat, _always, 1),
        Action("enter", "open", "Open the selected call: its request beside its reply", "calls.open", _selected(CallRow), _always, 0),
        Action("enter", "its call", "Open the call behind the selected message, with its prompt", "calls.open_behind", _from_a_call, _always, 0),
        Action("right", "open", "Open a sub-agent's conversation in place", "messages.open(True)", _sub_agent(is_open=False), _always, 2),
        Action("left", "close", "Close a sub-agent's conversation", "messages.open(False)", _sub_agent(is_open=True), _always, 2),
        Action("L", "runs", "List the runs, by test or thread", "app.show_runs", lambda c: c.from_list or c.state.at, lambda c: c.from_list or c.state.has_other_runs, 1),
        Action("0", "calls", "Show the calls to models and tools", "show_pane('calls')", _always, lambda c: c.state.has_calls and c.pane not in ("calls", "messages"), 3),
        Action("=", "store", "Show the store", "show_pane('store')", _always, lambda c: c.state.has_store and c.pane != "store", 6),
        Action("p", "print", "Print an expression", "prompt('print ')", _begun, _pane("console"), 4),
        Action("v", "view", "View the selected value in full", "focused.view_value", _valued, _always, 4),
        Action("y", "copy", "Copy the selected value", "focused.copy_value", _valued, _always, 7),
        Action("Y", "copy path", "Copy the selected value's path", "state.copy_path", _selected(Entry)),
        Action("B", "blame", "Blame: who put a value there", "state.blame", _begun, _pane("state"), 4),
        Action("W", "why", "Why the selected node ran, or did not", "graph.why", _begun, _pane("graph"), 6),
        Action("d", "compare", "At a branch's end, compare it with the one that it was made from", "timeline.compare", lambda c: c.state.can_compare and c.pane != "timeline", _always, 1),
        Action("d", "diff", "Diff two checkpoints", "timeline.diff", _begun, lambda c: c.pane == "timeline" or c.state.mode in ("finished", "past"), 7),
        Action("/", "search", "Search the state, or elsewhere the timeline", "search", _begun, _pane("state", "timeline"), 4),
        Action("x", "export", "Export a report, the graph, a test or the recording", "graph.export", _drawn, _always, 6),
        Action("ctrl+s", "save", "Save the recording", "graph.export(True)", _begun),
    ],
    "Screen": [
        Action("z", "zoom", "Maximise the focused pane, or restore it", "zoom", _always, _drawn, 2),
        Action("f", "fold", "Fold or unfold the selected subgraph", "graph.fold", _drawn, _inside, 7),
        Action("D", "density", "Change how tightly the graph is drawn", "graph.density", _drawn),
        Action("H", "heat", "Shade the nodes by time, then by tokens, then by cost", "graph.heat", _drawn, lambda c: c.pane == "graph" and c.state.has_ended, 4),
        Action("m", "middleware", "Show or fold an agent's middleware and sub-agents", "graph.fold_agents", _drawn, _is_agent, 6),
        Action("<", "narrower", "Move the divider between the panes left", "resize(-4, 0)"),
        Action(">", "wider", "Move the divider between the panes right", "resize(4, 0)"),
        Action("(", "shorter", "Move the divider between the panes up", "resize(0, -2)"),
        Action(")", "taller", "Move the divider between the panes down", "resize(0, 2)"),
        Action("T", "theme", "Switch between dark and light", "switch_theme"),
        Action("ctrl+t", "themes", "Choose among all themes", "app.change_theme"),
        Action(":", "command", "Type a command", "prompt('')", _always, _always, 5),
        Action("ctrl+p", "palette", "Search all actions", "palette"),
        Action("?", "help", "Show this help", "help", _always, _always, 0),
        Action("q ctrl+q", "quit", "Quit", "app.quit", _always, _always, 0),
    ],
}
# fmt: on

PANES = {
    "graph": "1",
    "state": "2",
    "messages": "3",
    "source": "4",
    "step": "5",
    "findings": "6",
    "console": "7",
    "breakpoints": "8",
    "timeline": "9",
    "calls": "0",
    "store": "=",
}
"""The key of each."""
GROUPS["Panes"] = [
    Action(key, pane, f"Show the {pane.title()} pane", f"show_pane('{pane}')")
    for pane, key in PANES.items()
    if all(key != each.keys for each in GROUPS["Look"])
]
ACTIONS = [action for group in GROUPS.values() for action in group]
BY_EFFECT = {action.does: action for action in ACTIONS}
BINDINGS = [
    Binding(
        ",".join(key.replace(",", "comma") for key in each.key_names),
        f"perform({each.does!r})",
        each.help,
        show=False,
        priority=each.keys == "ctrl+c",
    )
    for each in ACTIONS
]
"""Of several on one key, Textual takes the first that the screen's `check_action` allows."""


def available(context: Context) -> list[Action]:
    """Those that apply now. Of several on one key, the first."""
    by_keys: dict[str, Action] = {}
    for action in ACTIONS:
        if action.keys not in by_keys and action.applies(context):
            by_keys[action.keys] = action
    return list(by_keys.values())
