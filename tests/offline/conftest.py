import runpy
import textwrap

import pytest

import provider as loopback

CLIENTS = """\
import datetime, uuid
from langchain_core.language_models import SimpleChatModel
from langchain_core.tools import tool
from langgraph.store.memory import InMemoryStore

class Scripted(SimpleChatModel):
    "Quicker to import than a real client."
    _llm_type = "scripted"

    def _call(self, *_, **__):
        called("model")
        return f"This is reply {open('calls.txt').read().count('model')}."

gpt = Scripted()

def line(*nodes, state=State, **options):
    builder = StateGraph(state).add_sequence(nodes)
    return builder.add_edge(START, nodes[0].__name__).compile(**options)

"""


class Agent:
    """A program that calls models, and is recorded online and then left offline."""

    def __init__(self, project, server, monkeypatch):
        self.project, self.server, self._monkeypatch = project, server, monkeypatch

    def write(self, source):
        return self.project.write(CLIENTS + textwrap.dedent(source))

    def debug(self, source, input=None, engine="langgraph", **options):
        return self.project.debug(CLIENTS + textwrap.dedent(source), input, engine, **options)

    def edit(self, old, new):
        text = self.project.file.read_text("utf-8")
        assert old in text
        self.project.file.write_text(text.replace(old, new), "utf-8")

    def go_offline(self):
        """From here on there is no key. Returns a check that nothing has been called since."""
        self._monkeypatch.delenv("OPENAI_API_KEY")
        before = self.server.served, self.project.calls
        return lambda: (self.server.served, self.project.calls) == before

    def run_test(self, name):
        """Run an exported test in this process, where only a task's test loads its program."""
        [test] = [f for key, f in runpy.run_path(name).items() if key.startswith("test_")]
        test()


@pytest.fixture
def agent(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    with loopback.running() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "k3y-of-the-test-0123456789abcdef")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield Agent(project, server, monkeypatch)
