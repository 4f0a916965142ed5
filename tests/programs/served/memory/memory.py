"""An agent in the shape of the memory template: a factory, and a store that is searched."""

import contextlib
from typing import TypedDict

from langgraph.config import get_config, get_store
from langgraph.graph import START, StateGraph
from langgraph_sdk.runtime import ServerRuntime
from memory.embedding import embed


class State(TypedDict, total=False):
    question: str
    seen: dict


@contextlib.asynccontextmanager
async def make_graph(runtime: ServerRuntime, config):
    run = runtime.execution_runtime
    built = {
        "access": runtime.access_context,
        "context": run and run.context,
        "has_thread": bool(config["configurable"].get("thread_id")),
        "model": get_config()["configurable"].get("model"),
        "has_store": get_store() is not None and runtime.store is not None,
    }

    async def recall(state, runtime):
        await runtime.store.aput(("pets",), "a", {"text": "a dog"}, ttl=5)
        await runtime.store.aput(("pets",), "b", {"text": "a cat"})
        found = await runtime.store.asearch(("pets",), query="cat", limit=1)
        return {"seen": {**built, "found": found[0].key, "dims": len(embed([""])[0])}}

    yield StateGraph(State).add_node(recall).add_edge(START, "recall")
