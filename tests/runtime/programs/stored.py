"""The graph whose thread is in `fixtures/`. Run it with a path or a URL to store that thread.

`format-1.sql` is what `pg_dump --inserts --no-owner` then gives, less its settings and comments.
"""

import datetime
import operator
import sys
from decimal import Decimal
from typing import Annotated, TypedDict

from graphdbg import core
from graphdbg.core import END, START, Command, Send, StateGraph, interrupt

THREAD = {"configurable": {"thread_id": "order-1"}}
DETAILS = {"due": datetime.date(2031, 5, 4), "price": Decimal("9.50"), "sizes": tuple(range(40))}


class Order(TypedDict, total=False):
    details: dict
    log: Annotated[list, operator.add]
    verdict: str


class Check(TypedDict):
    verdict: str


def confirm(state):
    return {"verdict": f"{interrupt('colour?')} {interrupt('size?')}"}


def build(saver):
    check = StateGraph(Check).add_node(confirm).add_edge(START, "confirm").add_edge("confirm", END)
    builder = StateGraph(Order).add_node("check", check.compile())
    builder.add_node("pick", lambda item: {"log": [item]})
    builder.add_node("label", lambda state: {"log": ["label"]})
    builder.add_node("pack", lambda state: {"log": ["pack"]})
    builder.add_node("ship", lambda state: {"log": ["ship"]}, defer=True)
    builder.add_conditional_edges(
        START, lambda s: [Send("pick", "hat"), Send("pick", "scarf")], ["pick"]
    )
    builder.add_edge("pick", "check").add_edge("pick", "label").add_edge("pick", "ship")
    builder.add_edge(["pick", "check"], "pack")
    return builder.add_edge("label", END).add_edge("pack", END).add_edge("ship", END).compile(saver)


def pause(graph):
    graph.invoke({"details": DETAILS}, THREAD)
    graph.invoke(Command(resume="red"), THREAD)


if __name__ == "__main__":
    saver = core.PostgresSaver if "://" in sys.argv[1] else core.SqliteSaver
    with saver.from_conn_string(sys.argv[1]) as database:
        pause(build(database))
        if saver is core.SqliteSaver:
            compact = "PRAGMA journal_mode = DELETE; PRAGMA page_size = 512; VACUUM"
            database.conn.executescript(compact)
