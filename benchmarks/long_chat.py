"""The screen, `compare` and the reports on a chat of 5,000 messages and 4,000 calls."""

from pathlib import Path

from timing import HERE, SCRATCH, do, duration, row, table, timed

from debugger import Terminal
from graphdbg.cli.api import debug

MESSAGES, TURNS, REPEATS = 5000, 40, 9
UP, PAGE_UP, LEFT, END = "\x1b[A", "\x1b[5~", "\x1b[D", "\x1b[F"

KEYS = [
    # A title, the keys that lead up to it, the key that is timed, and those that undo it.
    ("Step back", "", "S", ""),
    ("Step", "", "s", ""),
    ("Rewind", "}}", "[", ""),
    ("Back a call", "}}", ",", ""),
    ("Switch branch", "", "}", ""),
    ("Select a message", "}", UP, ""),
    ("Page up", "", PAGE_UP, ""),
    ("Open a message's call", END + UP, "\r", "q"),
    ("To the call before", "\r", LEFT, ""),
    ("`compare`", "q", "d", "q"),
    ("Page through the calls", "0", PAGE_UP, ""),
]


def record(path):
    """With a fork on which the last search finds nothing."""
    arguments = [str(MESSAGES), str(TURNS)]
    with debug(HERE / "help_desk.py", arguments=arguments, record=path) as debugger:
        do(debugger, "continue")
        search = [call for call in debugger.session.calls().rows if call.kind == "tool"][-1]
        do(debugger, f"reply {search.number} = 'Nothing was found.'", "continue")


def keys(path):
    terminal = Terminal(path)
    terminal.see("FINISHED")
    terminal.settle()
    for title, before, key, after in KEYS:
        terminal.press(before).settle()
        times = []
        for _ in range(REPEATS):
            times.append(terminal.key_time([key]))
            if after:
                terminal.press(after).settle()
        row(title, duration(times[0]), duration(sorted(times)[REPEATS // 2]), "50 ms")
    terminal.quit()


def reports(path):
    for name in "run.html", "run.md":
        with debug(path) as debugger:
            do(debugger, "calls")  # The screen has read them by then.
            times = [timed(do, debugger, f"export {path.with_name(name)}") for _ in range(3)]
        row(f"`export {name}`", duration(times[0]), duration(sorted(times)[1]), "")


def main():
    record(path := Path(SCRATCH.name, "long-chat.graphdbg"))
    table("Key to paint, at 5,000 messages", "First", "Median", "Goal, about")
    keys(path)
    reports(path)
