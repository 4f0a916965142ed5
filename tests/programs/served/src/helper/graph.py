import dataclasses
import operator
import os
from typing import Annotated, TypedDict

from langchain_core.runnables import RunnableLambda
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime

from helper.context import Context


class State(TypedDict, total=False):
    question: str
    seen: dict
    form: str
    turns: int


class Notes(TypedDict, total=False):
    notes: Annotated[list, operator.add]
    turns: int


def look(state, config, runtime: Runtime[Context]):
    own, metadata = config["configurable"], config["metadata"]
    ids = "graph_id", "assistant_id", "thread_id", "run_id"
    seen = {
        "context": dataclasses.asdict(runtime.context),
        "mirrored": own.get("model"),
        "graph_id": own["graph_id"],
        "assistant_id": own["assistant_id"],
        "ids_in_config": [key for key in ids if own.get(key)],
        "ids_in_metadata": [key for key in ids if metadata.get(key)],
        "user": [own["langgraph_auth_user"], own["langgraph_auth_user_id"]],
        "server_info": runtime.server_info.graph_id,
        "region": os.environ["SHOP_REGION"],
    }
    return {"seen": seen}


async def in_async_form(state):
    return {"form": "async"}


def note(state):
    return {"notes": ["x"], "turns": len(state["notes"]) + 1}


notes = StateGraph(Notes).add_node(note).add_edge(START, "note").compile(checkpointer=True)
builder = StateGraph(State, context_schema=Context).add_node(look).add_node("notes", notes)
builder.add_node("form", RunnableLambda(lambda state: {"form": "sync"}, in_async_form))
graph = builder.add_edge(START, "look").add_edge("look", "form").add_edge("form", "notes").compile()
