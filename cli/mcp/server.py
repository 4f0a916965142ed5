"""The tools as the MCP SDK serves them. Their descriptions are all that a coding agent reads."""

from __future__ import annotations

import json
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated, Any

import anyio.to_thread
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from graphdbg.cli.mcp.tools import ToolFailed, Tools
from graphdbg.core.recording.journal import DEFAULT_FOLDER

_INSTRUCTIONS = """\
graphdbg debugs LangGraph programs and agents. It records every step, model call and tool call, so
looking back is free, and a change pays only for the calls that it alters. Prefer it to adding
prints and running the program again. Start with `open`."""

_OPEN = """\
Open a LangGraph program, stopped before its first node, or a recording, at its end. This runs the
program's top level. Its databases are read and never written. One thing is open at a time.

The method, cheapest first:
1. execute `continue` to get a run. A recording already has one.
2. inspect `findings`: known mistakes, each with its cause and fix.
3. inspect `blame PATH` for the step and node that wrote a wrong value, and `why NODE` for routing.
4. inspect `calls`, then `call N`: what each model and tool was really sent, and what it answered.
5. Test your guess with execute: `request N PATH = EXPR`, `reply N = EXPR` or `set PATH = EXPR`,
   then `continue`. For a prompt: `request 7 messages[0].content = 'New text'`.
6. Fix the source. Then execute `run N` (back to that run's start; `runs` lists them), `reload`,
   `continue`: unchanged calls are replayed at no cost. inspect `compare` shows what changed.
7. execute `export run test_x.py` keeps the good run as an offline test, with test_x.graphdbg."""

_EXECUTE = """\
Run debugger commands in order, stopping at the first that is refused. They can run the program, and
so spend money and have side effects. A change made in the past starts a branch; nothing is lost.
The reply also has any new findings and output. With no commands, it waits for a running program.

Move: `continue`, `next` (a super-step), `step`, `into` (a call), `until NODE`, `reverse-next`,
  `pause`, `kill`
Stop: `break [after] NODE [if EXPR]`, `break [after] call NAME [if EXPR]`, `watch PATH`, `delete N`
Change: `set PATH = EXPR`, `goto NODE`, `reply N = EXPR` (what if call N had answered this),
  `request N PATH = EXPR` (what if it had been asked this), `reload` (after editing the source),
  `replay` (again from here, from the recording), `rerun` (again from here, all live), `retry`
Answer: `resume EXPR` (an interrupt), `approve`, `reject`, `say TEXT` (a chat's next turn),
  `input TEXT`
Other: `print EXPR` (any Python, on copies of the state), `export run test_x.py`, `save FILE`, and
  all that `inspect` takes. EXPR is Python, so quote text."""

_INSPECT = """\
Look at what is open. These commands run no code and cost nothing.

`findings`: mistakes found in the run. Read these first.
`where`: the cursor's place; at a failure, the traceback with locals
`print PATH`: a value at the cursor, as in `print messages[-1].content` or `print state`
`blame PATH`: the step, node and reducer that put a value there
`why NODE`: why a node ran, or did not
`calls`, `call N`: model and tool calls; one with its whole request and reply
`cost`, `store [NAMESPACE]`, `diff [A [B]]` (checkpoints), `compare [A [B]]` (branches)
`find TEXT`: go to where it appeared, in a value, a prompt or a reply
`rewind N` (to a checkpoint), `branch [N]`, `runs`, `run N`: move the cursor
`more N`: the next part of a reply that was cut
`help`: every command"""

_RUNS = """\
List the runs that `graphdbg record -- COMMAND` or `pytest --graphdbg` kept in a folder, newest
first, with their recordings below. To debug one, `open` that recording and inspect
`run N`. A change needs its program: execute `allow` agrees to run the one that it names."""

Words = Annotated[str, Field(description="Only runs with all these words, such as `failed`")]
Limit = Annotated[int, Field(ge=1, le=500)]
Commands = Annotated[list[str], Field(max_length=50, description="Debugger commands")]
Wait = Annotated[
    float, Field(ge=0, le=3600, description='Seconds to wait before answering "still running"')
]
Target = Annotated[
    str,
    Field(
        min_length=1,
        description="app.py, app.py:graph, langgraph.json[:name], a notebook, `-m module`,"
        " or a .graphdbg recording",
    ),
]
Input = Annotated[
    Any, Field(description="The graph's input. Leave it out to debug the script's own call.")
]
Options = Annotated[
    list[str] | None,
    Field(
        description='As for `graphdbg run`: ["--config", JSON], ["--context", JSON],'
        ' ["--thread", ID], ["--python", PATH], ["--program", TARGET] to fork a recording,'
        ' and the program\'s own arguments after "--"'
    ),
]


def serve() -> None:
    """Serve on standard input and output until the client leaves, then end the program."""
    tools = Tools()
    try:
        _server(tools).run()
    finally:
        tools.close()


def _server(tools: Tools) -> MCPServer[None]:
    server: MCPServer[None] = MCPServer(
        "graphdbg", instructions=_INSTRUCTIONS, version=version("graphdbg"), log_level="WARNING"
    )
    looks = ToolAnnotations(read_only_hint=True, open_world_hint=False)

    @server.tool(description=_OPEN, structured_output=False)
    async def open(
        target: Target, input: Input = None, options: Options = None, wait: Wait = 45
    ) -> str:
        given = [] if input is None else ["--input", json.dumps(input)]
        return await _in_thread(lambda: tools.open(target, [*given, *(options or ())], wait))

    @server.tool(description=_EXECUTE, structured_output=False)
    async def execute(commands: Commands, wait: Wait = 30) -> str:
        return await _in_thread(lambda: tools.execute(commands, wait))

    @server.tool(description=_INSPECT, annotations=looks, structured_output=False)
    async def inspect(commands: Commands) -> str:
        return await _in_thread(lambda: tools.inspect(commands))

    @server.tool(description=_RUNS, annotations=looks, structured_output=False)
    async def runs(folder: str = DEFAULT_FOLDER, words: Words = "", limit: Limit = 20) -> str:
        return await _in_thread(lambda: tools.runs(folder, words, limit))

    return server


async def _in_thread(work: Callable[[], str]) -> str:
    """A client that leaves must not have to wait for the program to stop."""
    try:
        return await anyio.to_thread.run_sync(work, abandon_on_cancel=True)
    except ToolFailed as failure:
        raise ToolError(str(failure)) from None
