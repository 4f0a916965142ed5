"""Each feature at two sizes, ten times apart, to show how its cost grows."""

import subprocess
import sys

from timing import (
    GRAPHDBG,
    SCRATCH,
    WORKLOADS,
    command_time,
    do,
    measure,
    open_workload,
    pair,
    recorded,
    row,
    table,
    timed,
)

from graphdbg.cli.api import debug

SHAPES = [
    ("Steps in a loop", "loop", 10_000),
    ("Steps that each append to a list", "growing_list", 10_000),
    ("Fields, over 1,000 steps", "many_fields", 200),
    ("Steps on pydantic state", "pydantic_state", 10_000),
    ("Characters in one value, over 1,000 steps", "large_value", 10**7),
    ("Messages, over 20 steps", "long_chat", 10_000),
    ("Tasks in a fan-out", "fan_out", 10_000),
    ("Steps through five levels of subgraph", "five_levels", 1000),
    ("Printed lines", "prints", 10**6),
    ("Streamed tokens", "tokens", 100_000),
]
QUESTIONS = [
    ("`blame` an early item", ["blame log[3]"]),
    ("`diff` the first and last checkpoints", ["diff 0"]),
    ("`why`", ["why work"]),
    ("`findings`", ["findings"]),
    ("`find` a value that is near the end", ["rewind 0", "find item {last}"]),
    ("`reverse-continue` to the start", ["reverse-continue"]),
    ("The same with a condition to test at each step", ["break work if n < 0", "reverse-continue"]),
    ("`export` as SVG", [f"export {SCRATCH.name}/graph.svg"]),
    ("`save`", [f"save {SCRATCH.name}/saved.graphdbg"]),
]
STORE = """
import sqlite3, sys, workloads
from langgraph.checkpoint.sqlite import SqliteSaver
saver = SqliteSaver(sqlite3.connect(sys.argv[1], check_same_thread=False))
graph = workloads.looping(workloads.add_one, int(sys.argv[2]), saver=saver)
graph.invoke({"n": 0}, workloads.CONFIG)
"""


def run_time(name, size):
    words = ["run", WORKLOADS, "--engine", "native", "--json", "--", name, str(size)]
    return command_time(*GRAPHDBG, *words, repeats=1)


def question_time(commands, size):
    with debug(recorded("growing_list", size)) as debugger:
        return timed(do, debugger, *(command.format(last=size - 1) for command in commands))


def branch_time(count):
    with open_workload("loop", 20) as debugger:
        do(debugger, "continue")
        return timed(do, debugger, *["rewind 10", "set n = 5", "continue"] * count)


def thread_time(size):
    database = f"{SCRATCH.name}/thread-{size}.db"
    subprocess.run(
        [sys.executable, "-c", STORE, database, str(size)], cwd=WORKLOADS.parent, check=True
    )
    words = ["run", WORKLOADS, "--checkpoints", database, "--thread", "1", "--", "loop", "1"]
    return command_time(*GRAPHDBG, *words, repeats=1)


def main():
    table("Workload", "Sizes", "LangGraph", "The runtime", "`graphdbg run`, launch included")
    for title, name, size in SHAPES:
        sizes = size // 10, size
        libraries = [[measure(each, name, n, 1) for n in sizes] for each in ("langgraph", "native")]
        assert len({tuple(outcome["digest"] for outcome in each) for each in libraries}) == 1, name
        times = [[outcome["seconds"] for outcome in each] for each in libraries]
        runs = [run_time(name, n) for n in sizes]
        row(title, f"{sizes[0]:,} → {size:,}", *map(pair, times), pair(runs))
    table("On a recording of the growing list", "1,000 → 10,000 steps")
    for title, commands in QUESTIONS:
        row(title, pair([question_time(commands, size) for size in (1000, 10_000)]))
    table("Branches and threads", "Time")
    row("Rewind, edit and continue, 10 → 100 times", pair([branch_time(n) for n in (10, 100)]))
    row(
        "Open a stored LangGraph thread, 1,000 → 10,000 steps",
        pair([thread_time(n) for n in (1000, 10_000)]),
    )
