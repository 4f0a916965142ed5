"""The debugger and its screen, each beside its baseline."""

import os
import pty
import select
import statistics
import sys
import termios
import time

from timing import (
    GRAPHDBG,
    WORKLOADS,
    command_time,
    do,
    duration,
    measure,
    open_workload,
    recorded,
    row,
    table,
    timed,
)

LONG, SHORT = 100_000, 100
QUIET_SECONDS = 0.25


class Terminal:
    """The real command in a pseudo-terminal of 120 by 36, seen only through what it paints."""

    def __init__(self, *words):
        self.started = time.perf_counter()
        self.process, self._screen = pty.fork()
        if self.process == 0:
            termios.tcsetwinsize(0, (36, 120))
            environment = os.environ | {"TERM": "xterm-256color"}
            os.execve(sys.executable, [*GRAPHDBG, *map(str, words)], environment)
        self._seen = b""

    def see(self, text):
        """Returns the time since the launch, or since the last key."""
        while text.encode() not in self._seen:
            self._seen += os.read(self._screen, 2**16)
        return time.perf_counter() - self.started

    def settle(self):
        """Returns the time from the last key to the last paint that it caused."""
        last = self.started
        while select.select([self._screen], [], [], QUIET_SECONDS)[0]:
            os.read(self._screen, 2**16)
            last = time.perf_counter()
        return last - self.started

    def press(self, keys):
        self._seen, self.started = b"", time.perf_counter()
        os.write(self._screen, keys.encode())
        return self

    def key_time(self, keys):
        times = []
        for key in keys:
            # A slow key must not pass for one that painted nothing.
            select.select([self.press(key)._screen], [], [], 10)
            times.append(self.settle())
        return statistics.median(times)

    def quit(self):
        """Returns the most memory that the process used, in bytes."""
        self.press("q")
        try:
            while os.read(self._screen, 2**16):
                pass
        except OSError:
            os.close(self._screen)
        return os.wait4(self.process, 0)[2].ru_maxrss * 1024


def compare(title, baseline, reached, goal, show=duration):
    row(title, show(baseline), show(reached), f"{reached / baseline:.2f}×", goal)


def launch():
    plain = command_time(sys.executable, "-c", "import langgraph.graph")
    first, ready = [], []
    for _ in range(5):
        terminal = Terminal(WORKLOADS, "--", "loop", 10)
        first.append(terminal.see("Graph"))
        ready.append(max(terminal.see("step 1"), terminal.see("START")))
        terminal.quit()
    compare(
        "Launch to the first frame; baseline, importing LangGraph", plain, min(first), "under 1×"
    )
    compare("Launch to a drawn, steppable LangGraph graph", plain, min(ready), "1.3×")


def recording_cost():
    """A program's own saver goes on working under the debugger, so the second row holds both."""

    def once(name):
        with open_workload(name, 1000, engine="langgraph") as debugger:
            return timed(do, debugger, "continue")

    plain = measure("langgraph", "chat", 1000)["seconds"]
    for title, name, goal in (
        ("Recording the chat in place of a saver; baseline, `SqliteSaver`", "unsaved_chat", "0.4×"),
        ("Recording it while its `SqliteSaver` runs too", "chat", ""),
    ):
        compare(title, plain, min(once(name) for _ in range(3)), goal)


def step_cost():
    def whole_run(size):
        return command_time(*GRAPHDBG, "run", WORKLOADS, "--", "loop", str(size), repeats=3)

    steps = 5000
    plain = measure("langgraph", "loop", steps)["seconds"]
    title = "A trivial step under `graphdbg run`; baseline, plain LangGraph"
    compare(title, plain / steps, (whole_run(steps + SHORT) - whole_run(SHORT)) / steps, "2.5×")


def long_history():
    results = []
    for size in SHORT, LONG:
        path, opening = recorded("recent_items", size), []
        for _ in range(3):
            terminal = Terminal(path)
            opening.append(max(terminal.see("FINISHED"), terminal.see("START")))
            terminal.settle()
            memory = terminal.quit()
        terminal = Terminal(path)
        terminal.see("START")
        terminal.settle()
        rewind, step = terminal.key_time("[" * 15), terminal.key_time("s" * 15)
        terminal.press("2j").settle()
        results.append((step, rewind, terminal.key_time("\r" * 15), min(opening), memory))
        terminal.quit()
    titles = ["Key to paint: step", "Key to paint: rewind", "Key to paint: expand", "Opening it"]
    for title, short, long in zip(titles, *results, strict=False):
        compare(f"{title}, 100,000 steps; baseline, 100", short, long, "2×")
    memory = [result[-1] for result in results]
    compare("Memory once open", *memory, "2×", lambda size: f"{size / 1e6:.0f} MB")


def running():
    def headless():
        with open_workload("loop", 20_000) as debugger:
            return timed(do, debugger, "continue")

    def on_screen():
        terminal = Terminal(WORKLOADS, "--engine", "native", "--", "loop", 20_000)
        terminal.see("step 1")
        terminal.settle()
        seconds = terminal.press("c").see("FINISHED")
        terminal.quit()
        return seconds

    times = [min(once() for _ in range(3)) for once in (headless, on_screen)]
    compare("`continue` for 20,000 steps on screen; baseline, headless", *times, "1.25×")


def main():
    table("Debugger", "Baseline", "graphdbg", "Ratio", "Goal, at most")
    for section in launch, step_cost, recording_cost, long_history, running:
        section()
