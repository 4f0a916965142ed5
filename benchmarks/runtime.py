"""The runtime beside the installed LangGraph."""

import sys

from timing import command_time, duration, measure, row, table

PER_STEP = [
    ("Super-step in a loop", "loop", 2000, 20),
    ("Step of a 700-node chain", "chain", 700, 20),
    ("Super-step in an async loop", "async_loop", 2000, 20),
    ("Step that is a subgraph", "subgraph", 500, 15),
    ("Task of a 1,500-way `Send` fan-out", "fan_out", 1500, 10),
    ("Step with `InMemorySaver`", "in_memory", 1000, 10),
    ("Step with `SqliteSaver`", "on_sqlite", 1000, 5),
]


def both(name, size, repeats=5):
    theirs, ours = (measure(library, name, size, repeats) for library in ("langgraph", "native"))
    assert theirs["digest"] == ours["digest"], f"the results of {name} differ"
    return theirs, ours


def ratio(title, theirs, ours, goal):
    row(title, duration(theirs), duration(ours), f"{theirs / ours:.1f}×", f"{goal}×")


def main():
    table("Runtime", "LangGraph", "graphdbg", "Ratio", "Goal")
    for title, name, size, goal in PER_STEP:
        ratio(title, *(outcome["seconds"] / size for outcome in both(name, size)), goal)
    theirs, ours = both("chat", 1000, repeats=3)
    ratio("Chat of 1,000 messages on SQLite", theirs["seconds"], ours["seconds"], 10)
    sizes = [f"{outcome['bytes'] / 1e6:.3g} MB" for outcome in (theirs, ours)]
    row("The size of its file", *sizes, f"{theirs['bytes'] / ours['bytes']:.0f}×", "0.89 MB")
    bare, *imports = (
        command_time(sys.executable, "-P", "-c", source, repeats=7)
        for source in ("pass", "import langgraph.graph", "import graphdbg.core")
    )
    ratio("Import, less the interpreter's start", *(each - bare for each in imports), 10)
