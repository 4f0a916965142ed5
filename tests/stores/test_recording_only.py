"""With a listener and no controller, the real store is used and each operation is recorded."""

import subprocess
import sys

import pytest

from driving import do, steady_findings
from graphdbg.cli.api import debug

PROGRAM = """
from langgraph.store.sqlite import AsyncSqliteStore
async def note(state, runtime):
    old = await runtime.store.aget(("notes",), "count")
    await runtime.store.aput(("notes",), "count", {"n": old.value["n"] + 1})
    return {"n": old.value["n"]}
builder = StateGraph(State).add_node(note).add_edge(START, "note")
async def main():
    async with AsyncSqliteStore.from_conn_string(os.path.dirname(__file__) + "/store.db") as store:
        if not await store.aget(("notes",), "count"):
            await store.aput(("notes",), "count", {"n": 1})
        print((await builder.compile(store=store).ainvoke({}))["n"])
asyncio.run(main())
"""


@pytest.mark.slow
def test_a_recorded_run_writes_for_real_and_forks_as_it_was(project, tmp_path):
    file, folder = project.write(PROGRAM), tmp_path / "runs"
    record = [sys.executable, "-m", "graphdbg", "record", "--to", folder, "--"]
    for prefix, printed in (record, "1"), ([], "2"):
        done = subprocess.run([*prefix, sys.executable, file], capture_output=True, text=True)
        assert done.stdout.strip() == printed, done.stderr
    (saved,) = folder.rglob("*.graphdbg")
    with debug(saved, program=str(file)) as debugger:
        assert [(row["value"], row["node"]) for row in do(debugger, "store").value] == [
            ({"n": 2}, "note")
        ]
        do(debugger, "rewind 0", "rerun", "continue")
        assert (debugger.state["n"], steady_findings(debugger)) == (1, [])
