"""Reads two slow gauges side by side, and tries the unreliable one again."""

import asyncio
import operator
import time
from typing import Annotated, TypedDict

from langchain_core.tools import tool
from langgraph.graph import START, StateGraph
from langgraph.types import RetryPolicy

LINE = iter([False, True])


class Survey(TypedDict):
    levels: Annotated[list, operator.add]


@tool
def read_buoy(name: str) -> float:
    """The water level at a buoy."""
    if not next(LINE, True):
        raise ConnectionError("no signal")
    return 2.5


async def pier(state):
    await asyncio.to_thread(time.sleep, 0.8)
    return {"levels": [3.0]}


def weir(state):
    time.sleep(0.8)
    return {"levels": [1.5]}


async def buoy(state):
    return {"levels": [await read_buoy.ainvoke({"name": "outer"})]}


builder = StateGraph(Survey)
builder.add_node(pier)
builder.add_node(weir)
builder.add_node(buoy, retry_policy=RetryPolicy(initial_interval=0.01, jitter=False))
for name in ("pier", "weir", "buoy"):
    builder.add_edge(START, name)
graph = builder.compile()

INPUT = {"levels": []}
