"""`graphdbg record -- COMMAND`, on real processes."""

import contextlib
import os
import signal
import socket
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from releases.environments import make_environment

GRAPH = """
builder = StateGraph(State).add_node("one", lambda state: {"n": state["n"] + 1})
graph = builder.add_edge(START, "one").compile()
"""


def test_a_project_without_graphdbg_runs_as_it_does_alone(project, recording, listed, tmp_path):
    python = make_environment(tmp_path / "env", "langgraph")
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "sitecustomize.py").write_text("")
    script = project.write(
        GRAPH
        + """
import multiprocessing, sitecustomize
def work(n):
    return graph.invoke({"n": n})["n"]
print(work(int(input())), sys.path, sys.argv, sitecustomize.__file__, threading.active_count())
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(work, [10, 20, 30], 1), file=sys.stderr)
sys.exit(7)
"""
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "own")}
    alone, recorded = (
        subprocess.run(
            [*prefix, python, script, "--", "-x"],
            input=b"1\n",
            env=environment,
            capture_output=True,
        )
        for prefix in ([], recording)
    )
    assert (recorded.returncode, recorded.stdout, recorded.stderr) == (
        7,
        alone.stdout,
        alone.stderr,
    )
    runs = listed()
    assert sorted(run["message"] for run in runs) == [f'{{"n": {n}}}' for n in (10, 1, 20, 30)]
    assert runs[0]["recording"] not in {run["recording"] for run in runs[1:]}


def test_a_command_is_found_in_the_projects_environment(tmp_path, recording):
    (commands := tmp_path / ".venv" / "bin").mkdir(parents=True)
    (tmp_path / ".venv" / "pyvenv.cfg").touch()
    for name, line in ("serve-shop", "work-for-shop $1"), ("work-for-shop", "exit $1"):
        (commands / name).write_text(f"#!/bin/sh\n{line}")
        (commands / name).chmod(0o700)
    assert subprocess.call([*recording, "serve-shop", "7"], cwd=tmp_path) == 7


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_worker_does_not_wait_for_its_writes_and_loses_none(tmp_path, recording, listed, method):
    (script := tmp_path / "app.py").write_text("""
import ctypes, multiprocessing, signal, sys
from typing import TypedDict
from graphdbg.core import END, START, StateGraph

builder = StateGraph(TypedDict("State", {"n": int})).add_node("one", lambda state: {})
graph = builder.add_edge(START, "one").add_edge("one", END).compile()

def work(answers):
    from graphdbg.core.debuggee.record.writing import WritingThread
    waits, drain = [], WritingThread.drain
    WritingThread.drain = lambda self: (waits.append(1), drain(self))
    for n in range(20):
        graph.invoke({"n": n})
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    answers.send(len(waits))
    ctypes.CDLL(None).sleep(600)  # No handler in Python can run meanwhile.

if __name__ == "__main__":
    ours, theirs = multiprocessing.Pipe()
    context = multiprocessing.get_context(sys.argv[1])
    worker = context.Process(None, work, args=[theirs], daemon=True)
    worker.start()
    waits = ours.recv()
    worker.terminate()
    worker.join()
    print(waits, worker.exitcode)
""")
    printed = subprocess.check_output([*recording, sys.executable, script, method], text=True)
    assert printed == f"0 {-signal.SIGTERM}\n"
    assert [run["status"] for run in listed()] == ["finished"] * 20


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_it_as_ever_and_its_files_open(tmp_path, recording, listed, opened, ending):
    (script := tmp_path / "app.py").write_text("""
import os, sys, time
from typing import TypedDict
from graphdbg.core import END, START, StateGraph

def one(state):
    if state["n"] == 50:
        if sys.argv[1] == "9":
            sys.modules["graphdbg.core.debuggee.record.process"].this_process().flush()
        os.kill(os.getpid(), int(sys.argv[1]))
        time.sleep(60)

builder = StateGraph(TypedDict("State", {"n": int})).add_node(one)
graph = builder.add_edge(START, "one").add_edge("one", END).compile()
for n in range(51):
    graph.invoke({"n": n})
""")
    assert subprocess.call([*recording, sys.executable, script, str(int(ending))]) == -ending
    runs = listed()
    assert [run["status"] for run in runs] == ["finished"] * 50 + ["unfinished"]
    assert opened(runs[-1]).state == {"n": 50}


OWN_ENDING = """
import os, signal, sys, time
from signal import SIG_DFL, SIGTERM, getsignal
from typing import TypedDict

def die():
    os.kill(os.getpid(), SIGTERM)
    time.sleep(20)

def tidy(number, frame):
    print("tidied", flush=True)
    if callable(earlier):
        return earlier(number, frame)
    signal.signal(number, SIG_DFL)
    die()

os.environ.clear()
from graphdbg.core import END, START, StateGraph

builder = StateGraph(TypedDict("State", {"n": int})).add_node("one", lambda state: {})
graph = builder.add_edge(START, "one").add_edge("one", END).compile()
if getsignal(SIGTERM) is SIG_DFL:
    earlier = signal.signal(SIGTERM, tidy)
for n in range(20):
    graph.invoke({"n": n})
"""


@pytest.mark.parametrize(
    ("ending", "status"), [("die()", -signal.SIGTERM), ("os.execl('/bin/echo', 'e', 'tidied')", 0)]
)
def test_a_program_that_ends_in_its_own_way_does_so_and_loses_no_run(
    recording, listed, ending, status
):
    words = [*recording, sys.executable, "-c", OWN_ENDING + ending]
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (status, "tidied\n", "")
    assert [run["status"] for run in listed()] == ["finished"] * 20


def test_a_disk_that_fills_costs_one_warning_and_leaves_what_fitted(tmp_path, recording, listed):
    (script := tmp_path / "app.py").write_text("""
import os, resource, sys
from typing import TypedDict
from graphdbg.core import END, START, StateGraph

builder = StateGraph(TypedDict("State", {"text": str}))
builder.add_node("one", lambda state: {"text": os.urandom(1000).hex()})
graph = builder.add_edge(START, "one").add_edge("one", END).compile()
resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
for _ in range(30):
    print(len(graph.invoke({})["text"]))
    sys.modules["graphdbg.core.debuggee.record.process"].this_process().flush()
""")
    done = subprocess.run(
        [*recording, sys.executable, "-B", script], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "2000\n" * 30)
    (warning,) = done.stderr.splitlines()
    assert "File too large" in warning
    assert 3 < len(listed()) < 10


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ([], 2, "Give the command"),
        (["--", "no-such-command"], 127, "no command `no-such-command`"),
        (["--max-size", "lots", "--", "true"], 2, "number of megabytes"),
        (["--to", __file__, "--", "true"], 2, "--to takes a folder"),
        (["--", __file__], 126, "Put `python` before it"),
    ],
)
def test_a_mistaken_command_line_is_explained(recording, words, status, message):
    done = subprocess.run([*recording[:-3], *words], capture_output=True, text=True)
    assert (done.returncode, message in done.stderr) == (status, True)


SERVER = """
import json, sqlite3
from langgraph.checkpoint.sqlite import SqliteSaver

builder = StateGraph(State).add_node("one", lambda state: {"log": [f"turn {len(state['log'])}"]})
saver = SqliteSaver(sqlite3.connect(os.environ["THREADS"], check_same_thread=False, timeout=60))
graph = builder.add_edge(START, "one").compile(saver)

async def app(scope, receive, send):
    config = {"configurable": {"thread_id": scope["path"]}}
    state = await asyncio.to_thread(graph.invoke, {"log": ["hello"]}, config)
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": json.dumps(state).encode()})
"""


@pytest.mark.slow
def test_uvicorn_with_workers_replies_and_stores_as_it_does_alone(project, recording, listed):
    from langgraph.checkpoint.sqlite import SqliteSaver

    def serve(prefix, database):
        with SqliteSaver.from_conn_string(str(database)) as saver:
            saver.setup()
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url, descriptor = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
            options = f"app:app --workers 2 --lifespan off --fd {descriptor}"
            options += " --timeout-worker-healthcheck 100"
            server = subprocess.Popen(
                [*prefix, sys.executable, "-m", "uvicorn", *options.split()],
                cwd=project.folder,
                env=os.environ | {"THREADS": str(database)},
                pass_fds=[descriptor],
            )

        def chat(user):
            return [httpx.get(f"{url}/{user}", timeout=100, trust_env=False).json() for _ in "123"]

        try:
            with ThreadPoolExecutor(8) as users:
                replies = list(users.map(chat, range(8)))
        finally:
            server.terminate()
        status = server.wait()
        with contextlib.closing(sqlite3.connect(database)) as stored:
            counts = "SELECT thread_id, count(*) FROM {} GROUP BY 1"
            rows = [stored.execute(counts.format(t)).fetchall() for t in ("checkpoints", "writes")]
        return replies, rows, status

    project.write(SERVER)
    assert serve(recording, project.folder / "a.db") == serve([], project.folder / "b.db")
    assert sorted((run["thread"], run["status"]) for run in listed()) == [
        (f"/{user}", "finished") for user in range(8) for _ in "123"
    ]
