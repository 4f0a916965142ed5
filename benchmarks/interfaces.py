"""The features for agents at two sizes, through the command line, Python and MCP."""

import asyncio
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from mcp import Client, StdioServerParameters
from timing import GRAPHDBG, HERE, SCRATCH, command_time, do, pair, row, table, timed

from graphdbg.cli.api import debug

AGENT = HERE / "notes_agent.py"
TURNS = 20, 200
QUESTIONS = [
    "calls",
    "cost",
    "call {last_call}",
    "find note 3 of",
    "store notes",
    "findings",
    "blame messages[5]",
    "runs",
    "export run {folder}/test_run.py",
    "export {folder}/run.html",
]
TESTS = """
import pytest, notes_agent

@pytest.mark.parametrize("number", range({count}))
def test_chat(number):
    notes_agent.chat(number, 1)
"""


def recorded_chat(turns):
    path = Path(SCRATCH.name, f"chat-{turns}.graphdbg")
    command_time(*GRAPHDBG, "run", AGENT, "--record", path, "--", "1", str(turns), repeats=1)
    return path


def commands_for(turns):
    return [each.format(last_call=3 * turns, folder=SCRATCH.name) for each in QUESTIONS]


def on_command_line(path, commands):
    return [command_time(*GRAPHDBG, "run", path, "-c", each, repeats=1) for each in commands]


def in_python(path, commands):
    with debug(path) as debugger:
        return [timed(do, debugger, each) for each in commands]


def over_mcp(path, commands):
    async def ask():
        server = StdioServerParameters(
            command=GRAPHDBG[0], args=[*GRAPHDBG[1:], "mcp"], env=dict(os.environ)
        )
        async with Client(server) as client:
            await client.call_tool("open", {"target": str(path)})
            times = []
            for each in commands:
                started = time.perf_counter()
                reply = await client.call_tool("execute", {"commands": [each]})
                times.append(time.perf_counter() - started)
                assert not reply.is_error, reply.content
            return times

    return asyncio.run(ask())


def recorded_folder(runs):
    folder = Path(SCRATCH.name, f"runs-{runs}")
    if not folder.exists():
        command = [sys.executable, AGENT, str(runs), "1"]
        subprocess.run([*GRAPHDBG, "record", "--to", folder, "--", *command], check=True)
    return folder


def folder_times(sizes, *words):
    return pair([command_time(*GRAPHDBG, *words, recorded_folder(n), repeats=1) for n in sizes])


def pytest_time(count, *flags):
    folder = Path(SCRATCH.name, f"tests-{count}")
    folder.mkdir(exist_ok=True)
    shutil.copy(AGENT, folder)
    (folder / "test_chats.py").write_text(TESTS.format(count=count))
    return command_time(sys.executable, "-m", "pytest", folder, *flags, repeats=1)


def main():
    paths = [recorded_chat(turns) for turns in TURNS]
    columns = [
        zip(*map(interface, paths, map(commands_for, TURNS)), strict=True)
        for interface in (on_command_line, in_python, over_mcp)
    ]
    table("On a chat of 20 → 200 turns", "`graphdbg run`, launch included", "Python", "MCP")
    for question, *times in zip(QUESTIONS, *columns, strict=True):
        row(f"`{question.format(last_call='N', folder='.')}`", *map(pair, times))

    table("Command", "Runs or tests", "Time")
    row("`graphdbg runs`", "200 → 2,000", folder_times((200, 2000), "runs"))
    row("`graphdbg runs --json`", "200 → 2,000", folder_times((200, 2000), "runs", "--json"))
    row("`graphdbg replay`", "20 → 200", folder_times((20, 200), "replay"))
    keeping = "--graphdbg", f"--graphdbg-to={SCRATCH.name}/kept"
    for title, flags in ("`pytest`", ()), ("`pytest --graphdbg`", keeping):
        row(title, "30 → 300", pair([pytest_time(count, *flags) for count in (30, 300)]))
