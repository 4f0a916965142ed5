"""Run as `counter.py DATABASE count` or `counter.py DATABASE turns NAME`."""

import operator
import sys
from typing import Annotated, TypedDict

from graphdbg import core
from graphdbg.core import END, START, StateGraph, ThreadConflictError

THREAD = {"configurable": {"thread_id": "t"}, "recursion_limit": 10**6}


class Count(TypedDict):
    log: Annotated[list, operator.add]


def count(state):
    print(len(state["log"]), flush=True)
    return {"log": [len(state["log"])]}


def count_forever(saver):
    builder = StateGraph(Count).add_node(count).add_edge(START, "count")
    graph = builder.add_conditional_edges("count", lambda state: "count").compile(saver)
    graph.invoke(None if graph.get_state(THREAD).next else {}, THREAD)


def take_turns(saver, name):
    """Print each turn that was reported as saved."""
    builder = StateGraph(Count).add_node("wait", lambda state: None)
    graph = builder.add_edge(START, "wait").add_edge("wait", END).compile(saver)
    print("ready", flush=True)
    input()
    for turn in range(150):
        try:
            graph.invoke({"log": [f"{name}{turn}"]}, THREAD)
        except ThreadConflictError:
            continue
        print(f"{name}{turn}")


if __name__ == "__main__":
    saver = core.SqliteSaver if sys.argv[1].endswith(".sqlite") else core.PostgresSaver
    with saver.from_conn_string(sys.argv[1]) as database:
        if sys.argv[2] == "count":
            count_forever(database)
        else:
            take_turns(database, sys.argv[3])
