import textwrap

import pytest

import provider as loopback

CLIENTS = """\
import json, anthropic, openai
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

URL, KEY = os.environ["PROVIDER"], "k3y-of-the-test-0123456789abcdef"
gpt = ChatOpenAI(model="gpt-4o-mini", base_url=URL + "/v1", api_key=KEY, stream_usage=True)
claude = ChatAnthropic(model="claude-haiku-4-5", base_url=URL, api_key=KEY)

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

    return debug
