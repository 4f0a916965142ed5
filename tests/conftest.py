import gc
import signal
import textwrap

import pytest

from graphdbg.cli.api import debug
from graphdbg.core.values.withheld import WITHHELD

HEADER = """\
import asyncio, dataclasses, operator, os, sys, threading, time
from typing import Annotated, Any, Literal, TypedDict
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, RetryPolicy, Send, interrupt

class State(TypedDict, total=False):
    log: Annotated[list[str], operator.add]
    n: int

def called(name):
    with open(os.path.join(os.path.dirname(__file__), "calls.txt"), "a") as file:
        print(name, file=file)

def mark(name):
    return lambda state: called(name) or {"log": [name]}

"""


def pytest_configure():
    # A shell's background job ignores SIGINT, and so would every process that a test starts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # A full collection walks every library that any test has imported.
    gc.set_threshold(*gc.get_threshold()[:2], 200)


def pytest_sessionfinish():
    gc.freeze()  # Or the last collections take so long that xdist interrupts its worker.


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # Importing LangGraph triples the cost of a process. CI repeats these tests on it.
    for item in items:
        engine = item.callspec.params.get("engine") if hasattr(item, "callspec") else None
        if engine == "langgraph" and "project" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def own_folders(tmp_path_factory, monkeypatch):
    """Keep recordings and remembered settings out of the user's own folders."""
    home = tmp_path_factory.mktemp("home")
    for kind in "CACHE", "CONFIG", "DATA", "STATE":
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(home / kind.lower()))
    monkeypatch.setenv("GRAPHDBG_SPARE", "0")  # It would double the cost of each process.


@pytest.fixture(autouse=True)
def nothing_withheld():
    """A private value stays listed for the life of a process, and changes how others are taken."""
    yield
    WITHHELD.clear()


@pytest.fixture(params=["native", "langgraph"])
def engine(request):
    return request.param


class Project:
    """A folder with a program that can count the calls of its nodes."""

    def __init__(self, folder):
        self.folder = folder
        self.file = folder / "app.py"
        self.opened = []

    def write(self, source):
        self.file.write_text(HEADER + textwrap.dedent(source), encoding="utf-8")
        return self.file

    def debug(self, source, input=None, engine="native", **options):
        self.opened.append(debug(self.write(source), input, engine=engine, **options))
        return self.opened[-1]

    @property
    def calls(self):
        file = self.folder / "calls.txt"
        return file.read_text().split() if file.exists() else []


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    for debugger in project.opened:
        debugger.close()
