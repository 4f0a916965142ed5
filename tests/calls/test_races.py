"""Nodes whose calls run side by side in asyncio tasks and threads of their own."""

import os
import subprocess
import sys
import textwrap

import pytest

from driving import do, graphdbg

TOOLS = """
import queue
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

WAITS, STARTED = {}, threading.Barrier(3)

async def search(name):
    await WAITS[name].wait()
    called(name)
    return name

def look(name):
    STARTED.wait()
    WAITS[name].wait()
    called(name)
    return name

def pay(name):
    called(name)
    return name
"""
GRAPH = """
graph = StateGraph(State).add_node(node).add_edge(START, "node").compile()
"""


def debug(project, engine, source):
    tools = [f"app:{name}" for name in ("search", "look", "pay")]
    return project.debug(TOOLS + textwrap.dedent(source) + GRAPH, {"n": 1}, engine, tools=tools)


@pytest.mark.parametrize("call", ["pay('late' + str(n))", "await inner().ainvoke({'n': n})"])
def test_what_an_abandoned_task_set_going_makes_no_call(project, engine, call):
    debugger = debug(
        project,
        engine,
        f"""
        again, others = asyncio.Event(), []

        def inner():
            late = lambda state: called(f"late{{state['n']}}")
            return StateGraph(State).add_node("late", late).add_edge(START, "late").compile()

        async def later(n):
            await again.wait()
            {call}

        async def node(state):
            others.append(asyncio.create_task(later(state["n"])))
            pay(f"first{{state['n']}}")
            again.set()
            await asyncio.wait(others)
        """,
    )
    do(debugger, "break call pay", "continue", "delete 1", "rewind 0", "set n = 2", "continue")
    assert (debugger.status, project.calls) == ("finished", ["first2", "late2"])


WORKERS = {
    "asyncio": """
        async def node(state):
            results = asyncio.Queue()
            async def work():
                await results.put(pay("real"))
            worker = asyncio.create_task(work())
            return {"log": [await results.get()]}
        """,
    "pool": """
        def node(state):
            with ThreadPool(1) as pool:
                return {"log": pool.map(lambda name: pay(name), ["real"])}
        """,
    "thread": """
        def node(state):
            results = queue.Queue()
            threading.Thread(target=lambda: results.put(pay("real"))).start()
            return {"log": [results.get()]}
        """,
}


@pytest.mark.slow
@pytest.mark.parametrize("worker", WORKERS)
def test_a_node_unwinds_although_it_does_not_wait_on_the_call(project, engine, worker, capfd):
    debugger = debug(project, engine, WORKERS[worker])
    do(debugger, "break call pay", "continue", "delete 1", "reply 1 = 'edited'", "continue")
    assert (debugger.state["log"], project.calls) == (["edited"], [])
    assert "Restart" not in "".join(capfd.readouterr())


@pytest.mark.slow
@pytest.mark.parametrize("worker", WORKERS)
def test_a_miss_in_a_worker_does_not_hold_up_the_next_run(project, worker):
    debugger, saved = debug(project, "native", WORKERS[worker]), project.folder / "runs"
    do(debugger, "continue", "new", "continue", f"save {saved}.graphdbg")
    project.file.write_text(project.file.read_text().replace('"real"', '"other"'))
    assert "0 the same, 2 different" in graphdbg("replay", f"{saved}.graphdbg").out


@pytest.mark.slow
@pytest.mark.parametrize("worker", WORKERS)
def test_a_miss_in_a_worker_fails_the_tasks_test(project, worker):
    debugger, test = debug(project, "native", WORKERS[worker]), project.folder / "test_node.py"
    do(debugger, "step", "step", f"export {test}")
    project.file.write_text(project.file.read_text().replace('"real"', '"other"'))
    source = f"import runpy; runpy.run_path({str(test)!r})['test_node']()"
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, timeout=100)
    assert b"not as recorded" in done.stderr


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_the_calls_of_a_child_process_are_left_alone(project, engine):
    debugger = debug(
        project,
        engine,
        """
        def node(state):
            if (child := os.fork()) == 0:
                pay("child")
                os._exit(0)
            os.waitpid(child, 0)
            return {"log": [pay("parent")]}
        """,
    )
    rows = do(debugger, "continue", "calls").value
    assert (project.calls, [row["number"] for row in rows]) == (["child", "parent"], [1])


RACES = {
    "threads as they end": """
        def node(state):
            WAITS.update(slow=threading.Event(), fast=threading.Event())
            with ThreadPoolExecutor() as pool:
                ended, log = queue.Queue(), []
                for name in WAITS:
                    pool.submit(lambda name=name: ended.put(look(name)))
                if not os.path.exists(os.path.join(os.path.dirname(__file__), "calls.txt")):
                    STARTED.wait()
                    WAITS["fast"].set()
                for _ in WAITS:
                    log.append(ended.get())
                    WAITS["slow"].set()
            return {"log": log}
        """,
    "the loser is cancelled": """
        async def node(state):
            WAITS.update(slow=asyncio.Event(), fast=asyncio.Event())
            tasks = [asyncio.create_task(search(name)) for name in WAITS]
            asyncio.get_running_loop().call_soon(WAITS["fast"].set)
            [first], [other] = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            other.cancel()
            await asyncio.wait([other])
            return {"log": [first.result()]}
        """,
    "the loser is left": """
        async def node(state):
            WAITS.update(slow=asyncio.Event(), fast=asyncio.Event())
            node.tasks = [asyncio.create_task(search(name)) for name in WAITS]
            asyncio.get_running_loop().call_soon(WAITS["fast"].set)
            return {"log": [await next(asyncio.as_completed(node.tasks))]}
        """,
    "tasks as they end": """
        async def node(state):
            WAITS.update(slow=asyncio.Event(), fast=asyncio.Event())
            tasks, log = [asyncio.create_task(search(name)) for name in WAITS], []
            asyncio.get_running_loop().call_soon(WAITS["fast"].set)
            for task in asyncio.as_completed(tasks):
                log.append(await task)
                WAITS["slow"].set()
            return {"log": log}
        """,
}


@pytest.mark.slow
@pytest.mark.parametrize("race", RACES)
def test_a_race_has_the_same_winner_on_a_fork_and_offline(project, engine, race):
    debugger = debug(project, engine, RACES[race])
    saved = project.folder / "run.graphdbg"
    do(debugger, "continue", f"save {saved}")
    log, calls = debugger.state["log"], project.calls
    assert log[0] == "fast"

    do(debugger, "rewind 0", "replay", "continue")
    offline = graphdbg("replay", saved)
    assert (debugger.state["log"], offline.status, project.calls) == (log, 0, calls), offline.out
