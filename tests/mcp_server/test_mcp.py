"""`graphdbg mcp`, through the SDK's own client."""

import contextlib
import json
import os
import re
import runpy
import shutil
import signal
import subprocess
from pathlib import Path
from typing import TypedDict

import pytest
from mcp import Client, StdioServerParameters

from driving import GRAPHDBG, SAMPLES, eventually
from graphdbg import record
from graphdbg.cli.mcp.tools import REPLY_SIZE, RUN_NO_CODE
from graphdbg.core import END, START, StateGraph
from graphdbg.core.debug.commands import COMMANDS

pytestmark = pytest.mark.anyio

PROGRAM = """
def first(state):
    called("first")
    print("first is at work")
    return {"log": ["x" * 5000 + "the end"], "n": 1, "nn": 2}

def slow(state):
    with open("pid", "w") as file:
        print(os.getpid(), file=file)
    while state["n"] == 1 and not os.path.exists("go"):
        time.sleep(0.01)
    return {"log": [input("Name? ") if state["n"] == 2 else "slow"]}

builder = StateGraph(State).add_sequence([first, slow, ("last", mark("last"))])
graph = builder.add_edge(START, "first").compile()
"""
NATIVE = ["--engine", "native"]


@pytest.fixture
def anyio_backend():
    return "asyncio"


class CodingAgent:
    def __init__(self, client):
        self.client = client

    async def call(self, tool, ok=True, **arguments):
        result = await self.client.call_tool(tool, arguments)
        (content,) = result.content
        assert result.is_error != ok, content.text
        assert result.structured_content is None
        return content.text

    async def execute(self, *commands, **options):
        return await self.call("execute", commands=list(commands), **options)

    async def inspect(self, *commands, **options):
        return await self.call("inspect", commands=list(commands), **options)


@contextlib.asynccontextmanager
async def connect(folder):
    command, *words = [*GRAPHDBG, "mcp"]
    server = StdioServerParameters(command=command, args=words, cwd=folder, env=dict(os.environ))
    async with Client(server) as client:
        yield CodingAgent(client)


def program_id(project):
    file = project.folder / "pid"
    return int(eventually(lambda: file.exists() and file.read_text()))


def has_ended(process):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(process)], capture_output=True).stdout
    return state.strip()[:1] in (b"", b"Z")


async def test_a_session_from_open_to_the_end(project):
    project.write(PROGRAM)
    async with connect(project.folder) as agent:
        assert "Nothing is open" in await agent.inspect("where", ok=False)
        assert "nowhere.py" in await agent.call("open", ok=False, target="nowhere.py")
        refused = await agent.call("open", ok=False, target="app.py", options=["--colour"])
        assert "unrecognized arguments: --colour" in refused

        opened = await agent.call("open", target="app.py", input={"n": 0}, options=NATIVE)
        assert opened == "Step 1, plan: first."

        # News comes with the stop, and only once.
        stop = await agent.execute("next")
        assert "first is at work" in stop
        assert re.search(r"New findings:\n.*`nn`", stop)
        assert await agent.execute() == "Step 2, plan: slow."

        # A long value comes in pages.
        page = await agent.inspect("print log[0]")
        assert len(page) < 3200
        assert "the end" not in page
        assert "the end" in await agent.inspect(re.search(r"`(more \d+)`", page)[1])
        assert len(await agent.inspect(*["print state"] * 50)) < REPLY_SIZE + 200

        # Looking runs nothing.
        assert "takes a path" in await agent.inspect("print open('made', 'w')", ok=False)
        for command in "continue", "set n = 5", "reload", "break slow if 1", "save made":
            assert "give it to `execute`" in await agent.inspect(command, ok=False)
        assert not list(project.folder.glob("made*"))
        assert "first" in await agent.inspect("blame n")

        # What follows a refusal, or a run that outlasts the wait, is not carried out.
        refused = await agent.execute("print n + 1", "break nowhere", "continue", ok=False)
        assert "> print n + 1\n2" in refused
        assert "Not run: continue" in refused
        running = await agent.execute("continue", "set n = 7", wait=0.3)
        assert "Still running" in running
        assert "Not run: set n = 7" in running
        assert await agent.inspect("print n") == "> print n\n1"
        assert "Still running" in await agent.execute("break last", wait=0)
        (project.folder / "go").touch()
        assert "plan: last" in await agent.execute()

        asked = await agent.execute("delete 1", "rewind 1", "set n = 2", "continue")
        assert "Name?" in asked
        assert "`input TEXT`" in asked
        ended = await agent.execute("input Ada", "print log[1]", "save kept")
        assert "Finished" in ended
        assert '"Ada"' in ended

        assert "Finished" in await agent.call("open", target="kept.graphdbg")
        assert '"Ada"' in await agent.inspect("print log[1]")
    assert project.calls == ["first", "last"]


@pytest.mark.slow
async def test_the_descriptions_name_real_commands_and_mark_what_only_looks(tmp_path):
    async with connect(tmp_path) as agent:
        tools = {tool.name: tool for tool in (await agent.client.list_tools()).tools}
    looking = {name for name, tool in tools.items() if tool.annotations}
    assert looking == {"inspect", "runs"}
    named = set(re.findall(r"`([a-z-]+)", tools["inspect"].description))
    assert named - {"more"} >= RUN_NO_CODE - {"breakpoints"}
    assert set(COMMANDS) >= RUN_NO_CODE >= named - {"more"}
    everywhere = {name for tool in tools.values() for name in commands_in(tool.description)}
    others = {"more", "graphdbg", "pytest", *tools}
    assert everywhere - others - set(COMMANDS) == set()
    assert {"into", "request", "compare", "export"} <= everywhere


def commands_in(description):
    return [span.split()[0] for span in re.findall(r"`([^`]+)`", description)]


@pytest.mark.slow
async def test_the_method_in_the_descriptions_finds_and_mends_the_samples_bug(tmp_path):
    program = Path(shutil.copy(SAMPLES / "support_desk.py", tmp_path / "desk.py"))
    async with connect(tmp_path) as agent:
        await agent.call("open", target="desk.py")
        assert "Refunded 3400.00 euros" in await agent.execute("continue")
        assert "No findings" in await agent.inspect("findings")
        assert "`billing`" in await agent.inspect("blame messages[-2]")

        calls = await agent.inspect("calls")
        asked = re.search(r"(?m)^ *(\d+) .*billing/model", calls)[1]
        assert "Prices in order records are in euros." in await agent.inspect(f"call {asked}")
        assert "gpt-4o" in await agent.inspect("cost", "runs", "store")
        for edit in "store set a/b = open('made', 'w')", "store remove a/b":
            assert "give it to `execute`" in await agent.inspect(edit, ok=False)

        guess = f"request {asked} messages[0].content = 'Refund it. Prices are in cents.'"
        assert "euros=34.0" in await agent.execute(guess, "continue")
        assert "Refunded 34.00 euros" in await agent.inspect("print messages[-1].content")

        program.write_text(program.read_text("utf-8").replace("in euros.", "in cents."), "utf-8")
        mended = await agent.execute("run 1", "reload", "continue")
        assert re.search(r"2 live .*, 8 replayed", mended)
        assert re.search(r"(?s)\[-3400.*\{\+34\b", await agent.inspect("compare 0"))
        await agent.execute("export run test_refund.py")
    exported = runpy.run_path(tmp_path / "test_refund.py")
    exported["test_refund"]()
    assert "'euros': 34.0" in (tmp_path / "test_refund.py").read_text("utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["closed input", signal.SIGTERM, signal.SIGKILL])
def test_a_running_program_ends_with_the_server(project, ending):
    project.write(PROGRAM)
    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    opening = {"target": "app.py", "input": {}, "options": [*NATIVE, "-c", "continue"], "wait": 600}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "open", "arguments": opening}},
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*GRAPHDBG, "mcp"], cwd=project.folder, text=True, **pipes) as server:
        for message in messages:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
        program = program_id(project)
        server.stdin.close() if ending == "closed input" else server.send_signal(ending)
        server.wait(30)
        eventually(lambda: has_ended(program))


@pytest.mark.slow
async def test_recorded_runs_are_listed_and_opened(project):
    builder = StateGraph(TypedDict("State", {"n": int})).add_node(
        "split", lambda s: {"n": 6 // s["n"]}
    )
    graph = builder.add_edge(START, "split").add_edge("split", END).compile()
    with record(project.folder / ".graphdbg"):
        graph.batch([{"n": 0}, {"n": 2}], {"max_concurrency": 1}, return_exceptions=True)
    async with connect(project.folder) as agent:
        assert "There is no nowhere" in await agent.call("runs", ok=False, folder="nowhere")
        _, newest, oldest, _, place = (await agent.call("runs")).splitlines()
        path = place.removeprefix("They are in ")
        assert ("finished" in newest, "failed" in oldest) == (True, True)
        assert "finished" not in await agent.call("runs", words="zerodivision")
        await agent.call("open", target=path)
        assert '{"n": 0}' in await agent.inspect("run 1", "print state")
