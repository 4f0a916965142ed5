"""Small graphs, each with one of the shapes that the engine must carry through a restart."""

import asyncio
import importlib
import operator
from typing import Annotated

import pytest
from langgraph.channels import Topic, UntrackedValue
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Send, interrupt
from typing_extensions import TypedDict


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    n: int


def thread(name="t"):
    return {"configurable": {"thread_id": name}}


def newer(module, name):
    """Something that only later versions of LangGraph have."""
    try:
        return getattr(importlib.import_module(f"langgraph.{module}"), name)
    except (ImportError, AttributeError):
        pytest.skip(f"this LangGraph has no {name}")


def says(word):
    return lambda state: {"log": [word]}


def line(schema=State, **nodes):
    builder = StateGraph(schema)
    builder.add_sequence(list(nodes.items()))
    return builder.add_edge(START, next(iter(nodes)))


def side_by_side(schema=State, **nodes):
    builder = StateGraph(schema)
    for name, action in nodes.items():
        builder.add_node(name, action).add_edge(START, name)
    return builder


def asks(question):
    return lambda state: {"log": [interrupt(question)]}


def counter():
    def again(state):
        return "more" if state["n"] < 3 else "stop"

    builder = line(count=lambda state: {"n": state.get("n", 0) + 1, "log": ["count"]})
    return builder.add_conditional_edges("count", again, {"more": "count", "stop": END})


def tangle():
    """A join that is half full for a step, Sends, a Command, and deferred nodes of both kinds."""
    builder = StateGraph(State)
    for name in ("short", "long", "longer", "both", "after"):
        builder.add_node(name, says(name))
    builder.add_node("work", lambda item: {"log": [f"work {item}"]})
    builder.add_node("jump", lambda state: Command(update={"n": 7}, goto=["last", "after"]))
    builder.add_node("last", says("last"), defer=True)
    builder.add_node("closing", says("closing"), defer=True)
    builder.add_edge(START, "short").add_edge(START, "long").add_edge("long", "longer")
    builder.add_edge(["short", "longer"], "both").add_edge("both", "jump")
    builder.add_edge(["short", "long"], "closing")
    return builder.add_conditional_edges("short", lambda state: [Send("work", n) for n in (2, 1)])


def nested():
    inner = line(one=says("one"), deep=tangle().compile()).compile()

    def twice(state):
        return {"log": [len(inner.invoke({})["log"]), len(inner.invoke({"log": [0]})["log"])]}

    return line(first=says("first"), inner=inner, twice=twice)


def unusual_channels():
    class Unusual(State):
        news: Annotated[list, Topic(str)]
        scratch: Annotated[str, UntrackedValue]

    return line(
        Unusual,
        write=lambda state: {"news": "hello", "scratch": "kept"},
        read=lambda state: {"log": [state["news"], state["scratch"]]},
        later=lambda state: {"log": [state.get("news")]},
    )


def extend(old, batches):
    return [*old, *(item for batch in batches for item in batch)]


def delta_state():
    channel = newer("channels.delta", "DeltaChannel")(extend, snapshot_frequency=3)
    return TypedDict("Deltas", {"log": Annotated[list, channel]}, total=False)


def deltas():
    builder = line(delta_state(), a=says("a"), b=says("b"), c=says("c"), d=says("d"))
    return builder.add_node("beside", says("beside")).add_edge("a", "beside")


def transcript_state():
    channel = newer("channels.transcript", "TranscriptChannel")
    return TypedDict("Transcript", {"log": Annotated[list, channel]}, total=False)


def transcript():
    def replies(word):
        return lambda state: {"log": [{"role": "ai", "content": word, "id": word}]}

    builder = line(transcript_state(), a=replies("a"), b=replies("b"), c=replies("c"))
    return builder.add_node("beside", replies("beside")).add_edge("a", "beside")


def mixed():
    async def waits(state):
        await asyncio.sleep(0)
        return {"log": ["async"]}

    async def route(state):
        return "inner"

    builder = side_by_side(plain=says("sync"), waits=waits)
    builder.add_node("inner", line(waits=waits, plain=says("sync")).compile())
    return builder.add_conditional_edges("waits", route)


SHAPES = [counter, tangle, nested, unusual_channels, deltas, transcript]
