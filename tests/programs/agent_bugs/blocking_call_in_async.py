"""Gathers prices from two suppliers at once."""

import asyncio
import operator
import time
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph


class Tender(TypedDict):
    part: str
    prices: Annotated[list, operator.add]


def fetch_price(supplier, part):
    time.sleep(1.2)
    return {"supplier": supplier, "part": part, "pence": 410}


async def ask_foundry(state):
    return {"prices": [fetch_price("foundry", state["part"])]}


async def ask_importer(state):
    for _ in range(12):
        await asyncio.sleep(0.1)
    return {"prices": [{"supplier": "importer", "part": state["part"], "pence": 395}]}


builder = StateGraph(Tender)
builder.add_node(ask_foundry)
builder.add_node(ask_importer)
builder.add_edge(START, "ask_foundry")
builder.add_edge(START, "ask_importer")
graph = builder.compile()

INPUT = {"part": "hinge"}
