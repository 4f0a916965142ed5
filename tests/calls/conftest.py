import importlib
import operator
import textwrap
from itertools import pairwise
from typing import Annotated, TypedDict

import pytest

import provider as loopback
from driving import do
from graphdbg.cli.api import debug

CLIENTS = """\
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

URL, KEY = os.environ["PROVIDER"], "k3y-of-the-test-0123456789abcdef"
gpt = ChatOpenAI(model="gpt-4o-mini", base_url=URL + "/v1", api_key=KEY, stream_usage=True)

def line(*nodes, state=State, **options):
    builder = StateGraph(state)
    for node in nodes:
        builder.add_node(node, **options)
    for before, after in zip([START, *nodes], [*nodes, END]):
        builder.add_edge(*(getattr(each, "__name__", each) for each in (before, after)))
    return builder.compile()

"""


class Provider:
    def __init__(self, server):
        self.server = server
        self.url = f"http://127.0.0.1:{server.server_port}"

    @property
    def requests(self):
        return self.server.served


@pytest.fixture
def provider(monkeypatch):
    with loopback.running() as server:
        monkeypatch.setenv("PROVIDER", (found := Provider(server)).url)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield found


@pytest.fixture
def agent(project, provider):
    """Debugs a program that has real model clients, in a process of its own."""

    def debug(source, input=None, engine="langgraph", **options):
        given = {} if input is None else input
        return project.debug(CLIENTS + textwrap.dedent(source), given, engine, **options)

    debug.header = CLIENTS
    return debug


class Lab:
    """Debugs graphs in this process, with real clients, and counts what really happens."""

    def __init__(self, provider, engine):
        from langchain_anthropic import ChatAnthropic
        from langchain_openai import ChatOpenAI

        self.provider, self.effects, self.opened = provider, [], []
        self.gpt = ChatOpenAI(
            model="gpt-4o-mini", base_url=f"{provider.url}/v1", api_key="none", stream_usage=True
        )
        self.claude = ChatAnthropic(model="claude-haiku-4-5", base_url=provider.url, api_key="none")
        names = ["graphdbg.core"]
        if engine == "langgraph":
            names = ["langgraph.graph", "langgraph.types", "langgraph.config", "langgraph.prebuilt"]
            names.append("langgraph.store.memory")
        self._libraries = [importlib.import_module(name) for name in names]

    def __getattr__(self, name):
        return next(getattr(each, name) for each in self._libraries if hasattr(each, name))

    def line(self, *nodes, **options):
        builder = self.StateGraph(State)
        for node in nodes:
            builder.add_node(node.__name__, node, **options)
        for before, after in pairwise([self.START, *(node.__name__ for node in nodes), self.END]):
            builder.add_edge(before, after)
        return builder

    def debug(self, builder, input=None, **options):
        graph = builder.compile() if hasattr(builder, "compile") else builder
        self.opened.append(debug(graph, input or {"topic": "tides"}, **options))
        return self.opened[-1]

    def run(self, builder, *commands, input=None, **options):
        debugger = self.debug(builder, input, **options)
        do(debugger, "continue", *commands)
        return debugger


class State(TypedDict, total=False):
    topic: str
    item: str
    log: Annotated[list, operator.add]


@pytest.fixture
def lab(provider, engine):
    yield (made := Lab(provider, engine))
    for debugger in made.opened:
        debugger.close()
