"""The one table of actions, behind the keys, the footer, the help and the command palette."""

# A table reads best with one row to a line.
# ruff: noqa: E501

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from graphdbg.core.protocol import Breakpoint
from graphdbg.tui.rows.state_tree import Entry
from graphdbg.tui.screen_state import ScreenState


class Context(NamedTuple):
    """What decides whether an action applies."""

    view: ScreenState
    pane: str = ""
    subject: Any = None
    """What the selected row of the focused pane stands for."""
    has_jump: bool = False


Test = Callable[[Context], object]


def _always(_: Context) -> bool:
    return True


def _never(_: Context) -> bool:
    return False


def _mode(*modes: str) -> Test:
    return lambda c: c.view.mode in modes


def _pane(*panes: str) -> Test:
    return lambda c: c.pane in panes


def _begun(c: Context) -> object:
    return c.view.at


def _drawn(c: Context) -> object:
    return c.view.topology


def _live(c: Context) -> object:
    return c.view.at and c.view.has_program


def _still(c: Context) -> object:
    return _live(c) and not c.view.is_running


def _valued(c: Context) -> bool:
    return hasattr(c.subject, "value")


def _removable(c: Context) -> object:
    return isinstance(c.subject, Breakpoint) or (isinstance(c.subject, Entry) and _still(c))


def _container(c: Context) -> object:
    return isinstance(c.subject, Entry) and c.subject.can_grow and _still(c)


def is_chatting(c: Context) -> object:
    return _still(c) and c.view.mode == "finished" and c.view.messages


def _asked(c: Context) -> object:
    return _still(c) and c.view.at and c.view.at.questions


def _at_start(c: Context) -> object:
    return _still(c) and c.view.at and c.view.at.phase == "task_start"


def _inside(c: Context) -> object:
    return c.view.at and c.view.at.path and _moving(c)


def _stale(c: Context) -> object:
    return c.view.changed_files or c.view.mode == "unloaded"


def _onward(c: Context) -> object:
    return _moving(c) or c.view.script_goes_on or (c.view.mode == "interrupted" and not _asked(c))


_moving = _mode("paused", "past")


class Action(NamedTuple):
    """`does` is a command, with `{node}` for the selected node, or `@` and a method of `Controls`."""

    keys: str
    label: str
    help: str
    does: str
    applies: Test = _always
    offered: Test = _never
    """Whether the footer shows it, given that it applies."""
    rank: int = 5
    """Where the footer is short of room, the highest go first."""

    @property
    def key_names(self) -> list[str]:
        return self.keys.split()


# fmt: off
GROUPS: dict[str, list[Action]] = {
    "Answer": [
        Action("i", "choose", "Choose which graph to debug", "@choose", _mode("choosing"), _always, 0),
        Action("i", "input", "Fill in the graph's input", "@give_input", _mode("ready"), _always, 0),
        Action("i", "type", "Type the line that the program waits for", "@type_line", _mode("reading"), _always, 0),
        Action("i", "answer", "Answer the interrupt()", "@answer", _asked, _always, 0),
        Action("i", "say", "Type the next turn of a chat", "@say", is_chatting, _always, 0),
    ],
    "Move": [
        Action("ctrl+c", "pause", "Pause; a second time, offer to kill the program", "@pause", _always, lambda c: c.view.is_running, 0),
        Action("s f11", "step", "Step: to the next plan, task start, task end or commit", "step", _begun, _moving, 1),
        Action("n f10", "next", "Next: to the next super-step's plan, over subgraphs", "next", _begun, _moving, 1),
        Action("c f5", "continue", "Continue to a breakpoint, interrupt, failure or the end", "continue", _begun, _onward, 1),
        Action("r", "out", "Step out of the subgraph", "out", _begun, _inside, 3),
        Action("t", "run to", "Run to the selected node", "until {node}", _begun, lambda c: c.pane == "graph" and _moving(c), 7),
        Action("space", "play", "Play slowly, or stop playing", "@play", _begun, _moving, 8),
    ],
    "Travel in time": [
        Action("S", "step back", "Step back", "reverse-step", _begun),
        Action("N", "back", "Back to the previous plan", "reverse-next", _begun, _mode("finished", "running"), 4),
        Action("C", "reverse", "Back to a breakpoint, or to the start", "reverse-continue", _begun),
        Action("[", "rewind", "Rewind to the previous checkpoint", "@hop(-1)", _begun, _always, 2),
        Action("]", "forward", "Forward to the next checkpoint", "@hop(1)", _begun, _mode("past"), 3),
        Action("{", "branch", "To the end of the previous branch", "@switch_branch(-1)", _begun, lambda c: c.view.at and c.view.at.cursor.branch, 7),
        Action("}", "next branch", "To the end of the next branch", "@switch_branch(1)", _begun),
        Action("J", "jump there", "Jump to the moment that blame or why named", "@jump", lambda c: c.has_jump, _always, 0),
    ],
    "Stop": [
        Action("b f9", "break", "Break before the selected node, or clear that", "@toggle_break('before')", _drawn, _moving, 2),
        Action("a", "after", "Break after the selected node, or clear that", "@toggle_break('after')", _drawn, _pane("breakpoints"), 6),
        Action("w", "watch", "Watch a value: stop at the commit that changes it", "@watch", _begun, _pane("state", "breakpoints"), 6),
    ],
    "Change": [
        Action("e", "edit", "Edit a value, a task's write or a breakpoint", "@edit", lambda c: _still(c) or isinstance(c.subject, Breakpoint), _always, 2),
        Action("+", "add", "Add an item to the selected list or dict", "@add", _container, _always, 4),
        Action("- delete", "remove", "Remove the selected value or breakpoint", "@remove", _removable, _always, 4),
        Action("g", "goto", "Go to a node: replace the plan", "@goto", _still),
        Action("R", "retry", "Retry the failed tasks, keeping their finished siblings", "retry", lambda c: _still(c) and c.view.mode == "failed", _always, 1),
        Action("R", "rerun", "Rerun: start a branch here and execute afresh", "rerun", _still, _mode("past"), 4),
        Action("o", "editor", "Open the code in $EDITOR", "@open_source", _always, lambda c: c.pane == "source" or c.view.mode in ("failed", "unloaded"), 1),
        Action("ctrl+r", "reload", "Reload the edited program and go on from here", "reload", lambda c: c.view.has_program, _stale, 0),
        Action("P", "pdb", "Enter the starting task's function with pdb", "pdb", _at_start, _always, 6),
    ],
    "Look": [
        Action("p", "print", "Print an expression", "@prompt('print ')", _begun, _pane("console"), 4),
        Action("v", "view", "View the selected value in full", "@view_value", _valued, _always, 4),
        Action("y", "copy", "Copy the selected value", "@copy_value", _valued, _always, 7),
        Action("Y", "copy path", "Copy the selected value's path", "@copy_path", lambda c: isinstance(c.subject, Entry)),
        Action("B", "blame", "Blame: who put a value there", "@blame", _begun, _pane("state"), 4),
        Action("W", "why", "Why the selected node ran, or did not", "why {node}", _begun, _pane("graph"), 6),
        Action("d", "diff", "Diff two checkpoints", "@diff", _begun, lambda c: c.pane == "timeline" or c.view.mode in ("finished", "past"), 5),
        Action("/", "search", "Search the state, or elsewhere the timeline", "@search", _begun, _pane("state", "timeline"), 4),
        Action("x", "export", "Export the graph, a test or the recording", "@export", _drawn, _always, 6),
        Action("ctrl+s", "save", "Save the recording", "@export(True)", _begun),
    ],
    "Screen": [
        Action("z", "zoom", "Maximise the focused pane, or restore it", "@zoom", _always, _drawn, 7),
        Action("f", "fold", "Fold or unfold the selected subgraph", "@fold", _drawn, _inside, 7),
        Action("D", "density", "Change how tightly the graph is drawn", "@density", _drawn),
        Action("H", "heat", "Shade the nodes by time spent", "@heat", _drawn),
        Action("T", "theme", "Switch between dark and light", "@switch_theme"),
        Action("ctrl+t", "themes", "Choose among all themes", "@choose_theme"),
        Action(":", "command", "Type a command", "@prompt('')", _always, _always, 5),
        Action("ctrl+p", "palette", "Search all actions", "@palette"),
        Action("?", "help", "Show this help", "@help", _always, _always, 0),
        Action("q ctrl+q", "quit", "Quit", "quit", _always, _always, 0),
    ],
}
# fmt: on

PANES = (
    "graph",
    "state",
    "messages",
    "source",
    "step",
    "findings",
    "console",
    "breakpoints",
    "timeline",
)
GROUPS["Panes"] = [
    Action(str(number), pane, f"Show the {pane.title()} pane", f"@show_pane('{pane}')")
    for number, pane in enumerate(PANES, 1)
]
ACTIONS = [action for group in GROUPS.values() for action in group]


def available(context: Context) -> list[Action]:
    """Those that apply now. Of several on one key, the first."""
    by_keys: dict[str, Action] = {}
    for action in ACTIONS:
        if action.keys not in by_keys and action.applies(context):
            by_keys[action.keys] = action
    return list(by_keys.values())
