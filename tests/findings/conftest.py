import re
import sys
import textwrap
import types

import pytest

from driving import do
from graphdbg.cli.api import debug

HEADER = """\
import asyncio, dataclasses, functools, operator
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypedDict
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph, add_messages
from langgraph.managed import RemainingSteps
from langgraph.types import Command, Overwrite, Send, interrupt
from pydantic import BaseModel, Field, model_validator

class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    count: Annotated[int, operator.add]
    items: list
    data: dict
    n: int
    text: str

def idle(state):
    return {}

def build(schema, edges, **nodes):
    builder = StateGraph(schema)
    for name, node in nodes.items():
        builder.add_node(name, node)
    for path in edges.split(","):
        names = [START if name == "START" else name for name in path.split()]
        for source, target in zip(names, names[1:]):
            builder.add_edge(source, target)
    return builder

def chain(schema, **nodes):
    return build(schema, " ".join(["START", *nodes]), **nodes)

"""


def graph_of(program):
    return program.graph if hasattr(program, "graph") else program.builder.compile()


class Bench:
    """Loads a program into this process, on one engine, and debugs its `graph` or `builder`."""

    def __init__(self, folder, engine, monkeypatch):
        self.folder, self.engine, self.monkeypatch = folder, engine, monkeypatch
        self.opened = []

    def load(self, source):
        """`source` is a file, or text that follows `HEADER`."""
        file = source
        if isinstance(source, str):
            file = self.folder / f"app{len(list(self.folder.iterdir()))}.py"
            file.write_text(HEADER + textwrap.dedent(source), encoding="utf-8")
        text = file.read_text("utf-8")
        if self.engine == "native":
            text = re.sub(r"from langgraph\S* import", "from graphdbg.core.dropin import", text)
        module = types.ModuleType("program")
        self.monkeypatch.setitem(sys.modules, "program", module)
        exec(compile(text, str(file), "exec"), vars(module))
        return module

    def open(self, source):
        program = self.load(source)
        config = getattr(program, "CONFIG", None)
        self.opened.append(debug(graph_of(program), getattr(program, "INPUT", {}), config=config))
        return self.opened[-1]

    def finish(self, source):
        """Run to the end or to a loop that will have none, and say yes to every question."""
        debugger = self.open(source)
        while debugger.status in ("paused", "interrupted"):
            do(debugger, "resume 'yes'" if debugger.session.position.questions else "continue")
            if any(finding.stops for finding in debugger.findings):
                break
        return debugger

    def finish_all(self, source):
        """As `finish`, past any alarm and through the commands in `THEN`; or run it as a script."""
        if "__main__" in source:
            (file := self.folder / "script.py").write_text(HEADER + source, encoding="utf-8")
            self.opened.append(debugger := debug(file, engine=self.engine))
            debugger.session.finish()
            debugger.wait()
            return debugger
        debugger = self.open(source)
        for command in "continue", *getattr(sys.modules["program"], "THEN", ()):
            do(debugger, command)
            while debugger.status in ("paused", "interrupted"):
                do(debugger, "resume 'yes'" if debugger.session.position.questions else "continue")
        return debugger


@pytest.fixture
def bench(tmp_path, engine, monkeypatch):
    bench = Bench(tmp_path, engine, monkeypatch)
    yield bench
    for debugger in bench.opened:
        debugger.close()
