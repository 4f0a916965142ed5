"""Whatever the program does, the debugger stays up, says why, and keeps the history."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from debugger.graphs import LINE, LOOP
from driving import GRAPHDBG, do, eventually, graphdbg, run, slow
from graphdbg.cli.api import debug
from graphdbg.core.debug import commands


def misbehaving(action):
    """A program whose second node does `action` while n is 0."""
    return f"""
import ctypes, re, subprocess
def recurse(): recurse()
def bad(state):
    called(os.getpid())
    if state["n"] == 0:
        {action}
    return {{"log": ["bad"]}}
builder = StateGraph(State).add_sequence([("a", mark("a")), bad]).add_edge(START, "a")
graph = builder.compile()
"""


def is_alive(pid):
    stat = Path(f"/proc/{pid}/stat")
    try:
        return stat.read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ("ctypes.string_at(0)", "SIGSEGV"),
        ("os._exit(7)", "status 7"),
        ("os.kill(os.getpid(), 9)", "SIGKILL"),
        ("sys.exit(4)", "SystemExit: 4"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("recurse()", "RecursionError"),
    ],
)
def test_a_node_that_ends_its_process_can_be_fixed_and_retried(project, engine, action, cause):
    debugger = project.debug(misbehaving(action), {"n": 0}, engine)
    reply = do(debugger, "continue")
    assert (reply.status, reply.next) == ("failed", ["bad"])
    assert cause in reply.text
    do(debugger, f"save {project.folder / 'crash'}", "set n = 1", "continue")
    assert debugger.state == {"log": ["a", "bad"], "n": 1}
    assert project.calls.count("a") == 1
    with debug(project.folder / "crash.graphdbg") as saved:
        assert (saved.status, saved.state["log"]) == ("failed", ["a"])


HANGS = ["while True: pass", "threading.Event().wait()", "re.match('(a*)*b', 'a' * 60)"]


@pytest.mark.slow
@pytest.mark.parametrize("action", HANGS)
def test_a_node_that_never_returns_can_be_stopped(project, action):
    debugger = project.debug(misbehaving(action), {"n": 0})
    commands.execute(debugger.session, "continue")
    eventually(lambda: len(project.calls) == 2)
    assert commands.execute(debugger.session, "print n").value == 0
    assert "stopped by the user" in do(debugger, "kill").text
    assert not is_alive(project.calls[1])
    do(debugger, "set n = 1", "continue")
    assert debugger.state["log"] == ["a", "bad"]


def test_pause_stops_an_endless_run(project, engine):
    debugger = project.debug(LOOP.replace("< 10", "< 10**9"), {"n": 0}, engine)
    commands.execute(debugger.session, "continue")
    eventually(lambda: len(project.calls) > 5)
    assert do(debugger, "pause").status == "paused"
    assert do(debugger, "next", "set n = 10**9", "continue").status == "finished"


@pytest.mark.parametrize(
    "action",
    [
        "os.chdir('/')",
        "sys.stdout = sys.stderr = None",
        "sys.stdout.close(); os.close(0); os.close(1); os.close(2)",
        "threading.Thread(target=threading.Event().wait).start()",
        "called(subprocess.Popen(['sleep', '600']).pid)",
        "os.fork() or os._exit(0)",
        "import multiprocessing; multiprocessing.Pool(2).map(print, 'ab')",
        "sys.setrecursionlimit(200)",
    ],
)
@pytest.mark.slow
def test_a_node_may_rearrange_its_process(project, action):
    app = project.write(misbehaving(action))
    flags = ["--engine", "native", "--input", '{"n": 0}', "--record", "kept.graphdbg"]
    outcome = run(
        app.name, "continue", "rewind 0", "reload", "continue", flags=flags, cwd=project.folder
    )
    assert (outcome.status, outcome.summary["state"]["log"]) == (0, ["a", "bad"])
    eventually(lambda: not any(is_alive(pid) for pid in project.calls if pid.isdigit()))


@pytest.mark.slow
def test_a_million_printed_lines_all_arrive(project):
    app = project.write(misbehaving("for n in range(10**6): print(n)"))
    outcome = run(app, flags=["--engine", "native", "--input", '{"n": 0}'])
    assert outcome.err.splitlines() == list(map(str, range(10**6)))


AWKWARD = """
import numpy

class Touchy:
    def __repr__(self): raise RuntimeError("repr")
    def __eq__(self, other): raise RuntimeError("eq")
    def __getattr__(self, name): raise RuntimeError(name)
    __hash__ = object.__hash__

class Bag(State):
    bag: dict

def fill(state):
    cycle, deep = [], []
    cycle.append(cycle)
    for _ in range(5000):
        deep = [deep]
    return {"bag": {
        "cycle": cycle, "deep": deep, "array": numpy.arange(4), "lock": threading.Lock(),
        "numbers": (n for n in range(3)), "touchy": Touchy(), "odd": "\\ud800\\x1b[31m[/INST]",
        "nan": float("nan"), "huge": 10**5000, (1, 2): {3}, Touchy(): b"\\xff",
    }}

def use(state):
    return {"n": sum(state["bag"]["numbers"]) + int(state["bag"]["array"].sum())}

graph = StateGraph(Bag).add_sequence([fill, use]).add_edge(START, "fill").compile()
"""


@pytest.mark.slow
def test_awkward_values_are_shown_and_never_consumed(project, engine):
    looks = ["print bag", "print bag['touchy']", "diff 0 1", "blame bag.deep", "find INST"]
    app, flags = project.write(AWKWARD), ["--engine", engine, "--events"]
    outcome = run(app, "next", *looks, "set n = 0", "continue", flags=flags)
    assert (outcome.status, outcome.summary["state"]["n"]) == (0, 9), outcome.err
    bag = outcome.summary["state"]["bag"]
    assert (bag["nan"], bag["lock"], bag["(1, 2)"]) == ("nan", "<lock>", [3])
    assert bag["odd"] == "\ud800\x1b[31m[/INST]"
    trace = graphdbg("run", app, *flags, "-c", "continue", "-c", "print bag['odd']")
    assert trace.status == 0
    assert "[/INST]" in trace.out
    assert "\x1b" not in trace.out


@pytest.mark.slow
def test_a_100_mb_string_is_stored_once_and_shown_in_part(project):
    source = LINE.replace("mark(name)", 'lambda s: None if s["log"] else {"log": ["x" * 10**8]}')
    debugger = project.debug(source, {})
    assert do(debugger, "continue", "print len(log[0])").value == 10**8
    assert len(do(debugger, "diff 0 3").text) < 300
    assert debugger.session.recording.path.stat().st_size < 10**7


def test_escape_sequences_in_names_output_and_errors_stay_text(project):
    source = """
    def evil(state):
        print("\\x1b]0;title\\x07")
        raise ValueError("\\x1b[2J[/b]")
    graph = StateGraph(State).add_node("\\x1b[1m[i]", evil).add_edge(START, "\\x1b[1m[i]").compile()
    """
    outcome = graphdbg("run", project.write(source), "--engine", "native")
    assert "\x1b" not in outcome.out + outcome.err
    assert all(text in outcome.out for text in ("[1m[i]", "]0;title", "[2J[/b]"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["SIGKILL", *slow("SIGINT", "SIGTERM", "SIGHUP")])
def test_ending_the_debugger_leaves_no_orphan_and_a_recording(project, name):
    action = f"called(subprocess.Popen(['sleep', '600']).pid); {HANGS[2]}"
    recording = project.folder / "kept.graphdbg"
    words = ["run", project.write(misbehaving(action)), "--input", '{"n": 0}', "--engine", "native"]
    with subprocess.Popen(
        [*GRAPHDBG, *words, "--record", recording], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        eventually(lambda: len(project.calls) == 3)
        busy = graphdbg(*words, "--record", recording)
        assert (busy.status, "a debugger is recording there" in busy.err) == (2, True)
        process.send_signal(getattr(signal, name))
        try:
            assert b"Traceback" not in process.communicate(timeout=30)[1]
        finally:
            process.kill()
    eventually(lambda: not any(map(is_alive, project.calls[1:])))
    assert run(recording, "print log").of("reply")[0]["value"] == ["a"]


def test_a_closed_pipe_ends_the_run_quietly(project):
    app = project.write(LOOP.replace("< 10", "< 10**9"))
    words = ["run", app, "--input", '{"n": 0}', "--engine", "native"]
    with subprocess.Popen(
        [*GRAPHDBG, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


def limited_to(size):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return limit


@pytest.mark.slow
def test_a_full_disk_stops_the_run_and_keeps_what_fitted(project):
    source = LOOP.replace("< 10", "< 10**9").replace(
        "f\"lap {state['n']}\"", "os.urandom(5000).hex()"
    )
    recording = project.folder / "kept.graphdbg"
    flags = ["--input", '{"n": 0}', "--engine", "native", "--record", recording]
    outcome = run(project.write(source), flags=flags, preexec_fn=limited_to(10**6))
    assert outcome.status == 1
    assert "cannot be written" in outcome.summary["error"]
    assert 0 < run(recording, "print n").of("reply")[0]["value"] <= len(project.calls)


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_crash_that_the_disk_has_no_room_for_is_still_a_failure(project):
    app = project.write("""
        import resource

        def die(state):
            resource.prlimit(os.getppid(), resource.RLIMIT_FSIZE, (0, 0))
            os._exit(3)

        graph = StateGraph(State).add_node(die).add_edge(START, "die").compile()
    """)
    outcome = run(app, flags=["--input", "{}", "--engine", "native"])
    assert (outcome.status, outcome.summary["status"]) == (1, "failed")
    assert "exited with status 3" in outcome.summary["error"]


@pytest.mark.slow
def test_a_failed_save_or_export_leaves_the_good_file(project):
    folder = project.folder
    debugger = project.debug(LINE, {})
    do(debugger, "continue", f"save {folder}/a", f"save {folder}/b", f"export {folder}/g.mmd")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for command in "save b", "export g.mmd":
        outcome = run("a.graphdbg", command, cwd=folder, preexec_fn=limited_to(20))
        assert (outcome.status, "Cannot write" in outcome.err) == (2, True)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_the_debugger_opens_no_network_socket(project):
    debugger = project.debug(misbehaving("pass"), {"n": 0}, "langgraph")
    do(debugger, "continue")
    child = project.calls[1]
    held = {os.readlink(link) for link in Path(f"/proc/{child}/fd").iterdir()}
    tables = [Path(f"/proc/{child}/net/{kind}") for kind in ("tcp", "tcp6", "udp", "udp6")]
    rows = [row for table in tables if table.exists() for row in table.read_text().splitlines()[1:]]
    assert any(name.startswith("pipe:") for name in held)
    assert not held & {f"socket:[{row.split()[9]}]" for row in rows}
