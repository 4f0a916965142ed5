import operator
from types import SimpleNamespace
from typing import Annotated, TypedDict

import pytest
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import CachePolicy, Command, interrupt

from graphdbg.core import dropin


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]


@pytest.fixture(params=["native", "langgraph"])
def api(request):
    """One engine's public names, and `line`, which chains nodes given as (action, options)."""
    parts = StateGraph, SqliteSaver, InMemoryStore, InMemoryCache, CachePolicy, Command, interrupt
    is_native = request.param == "native"
    names = {p.__name__: getattr(dropin, p.__name__) if is_native else p for p in parts}

    def line(**nodes):
        builder, previous = names["StateGraph"](State), "__start__"
        for name, node in nodes.items():
            action, options = node if isinstance(node, tuple) else (node, {})
            builder.add_node(name, action, **options).add_edge(previous, name)
            previous = name
        return builder

    return SimpleNamespace(**names, line=line, is_native=is_native)
