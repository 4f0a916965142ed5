"""The runtime beside the installed LangGraph."""

import os
import sys

from timing import command_time, duration, measure, row, table

PER_STEP = [
    ("Super-step in a loop", "loop", 2000, 20),
    ("Step of a 700-node chain", "chain", 700, 20),
    ("Super-step in an async loop", "async_loop", 2000, 20),
    ("Step that is a subgraph", "subgraph", 500, 15),
    ("Task of a 1,500-way `Send` fan-out", "fan_out", 1500, 10),
    ("Step with `InMemorySaver`", "in_memory", 1000, 10),
    ("Step with `SqliteSaver`, 500 on a new file", "on_sqlite", 500, 10),
]


def both(name, size, repeats=5):
    theirs, ours = (measure(library, name, size, repeats) for library in ("langgraph", "native"))
    assert theirs["digest"] == ours["digest"], f"the results of {name} differ"
    return theirs, ours


def ratio(title, theirs, ours, goal=None):
    wanted = f"{goal}×" if goal else ""
    row(title, duration(theirs), duration(ours), f"{theirs / ours:.1f}×", wanted)


def per_step(title, name, size, goal):
    ratio(title, *(outcome["seconds"] / size for outcome in both(name, size)), goal)


def agent(turns=100):
    theirs, ours = (outcome["seconds"] / turns for outcome in both("agent_turns", turns))
    ratio("Turn of `create_agent`, with a tool", theirs, ours, 5)
    calls = measure("native", "bare_turns", turns, 5)["seconds"] / turns
    ratio("The same, less LangChain's model and tool calls", theirs - calls, ours - calls)


def chat(database, name, size_goal):
    theirs, ours = both(name, 1000, repeats=3)
    ratio(f"Chat of 1,000 messages on {database}", theirs["seconds"], ours["seconds"], 10)
    sizes = [f"{outcome['bytes'] / 1e6:.3g} MB" for outcome in (theirs, ours)]
    row(f"Its size on {database}", *sizes, f"{theirs['bytes'] / ours['bytes']:.0f}×", size_goal)


def main():
    table("Runtime", "LangGraph", "graphdbg", "Ratio", "Goal")
    for workload in PER_STEP:
        per_step(*workload)
    agent()
    chat("SQLite", "chat", "0.89 MB")
    if os.environ.get("GRAPHDBG_TEST_POSTGRES"):
        per_step("Step with `PostgresSaver`", "on_postgres", 500, 3)
        chat("PostgreSQL", "chat_on_postgres", "100×")
    else:
        print("PostgreSQL is left out: set GRAPHDBG_TEST_POSTGRES to its URL.", file=sys.stderr)
    bare, *imports = (
        command_time(sys.executable, "-P", "-c", source, repeats=7)
        for source in ("pass", "import langgraph.graph", "import graphdbg.core")
    )
    ratio("Import, less the interpreter's start", *(each - bare for each in imports), 10)
