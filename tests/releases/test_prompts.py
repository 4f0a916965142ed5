"""Programs that ask at a terminal: for single keys, or for a password."""

import contextlib
import json
import re

import pytest

from driving import GRAPHDBG, do, eventually, run
from graphdbg import Debugger
from graphdbg.cli.opening import open_session
from graphdbg.core.protocol import Launch
from releases.terminal import Terminal

GRAPH = """
graph = StateGraph(State).add_node("note", mark("note")).add_edge(START, "note").compile()
"""
QUESTIONS = f"""
import questionary
{GRAPH}
print("Welcome to the desk")
name = questionary.text("Which ticker?").ask()
depth = questionary.select("How deep?", ["shallow", "deep"]).ask()
graph.invoke({{"log": [name, depth]}})
"""
PASSWORD = f"""
from getpass import getpass
key = getpass("Your key: ")
{GRAPH}
graph.invoke({{"n": len(key)}})
"""
DOWN = b"\x1b[B"


@pytest.fixture
def terminal():
    with contextlib.ExitStack() as undo:

        def start(*words):
            opened = Terminal(*GRAPHDBG, *words, "--engine", "native")
            return undo.enter_context(contextlib.closing(opened))

        yield start


@pytest.mark.slow
def test_run_lets_questionary_ask_and_keeps_its_drawing_out_of_the_recording(project, terminal):
    user = terminal("run", project.write(QUESTIONS), "--json", "--events")
    user.answer(b"Which ticker?", b"NVDA\r")
    user.answer(b"shallow", DOWN + b"\r")
    assert user.finish() == 0
    assert user.summary["state"] == {"log": ["NVDA", "deep", "note"]}
    assert user.shown.index(b"Welcome") < user.shown.index(b"Which ticker?")
    events = map(json.loads, re.findall(rb'{"type": "event".*}', user.shown))
    printed = [event["text"] for event in events if event["event"] == "output"]
    assert "".join(printed) == "Welcome to the desk\n"


@pytest.mark.slow
def test_reload_types_the_same_keys_again(project, terminal):
    source = QUESTIONS.replace(GRAPH, "").replace("graph.invoke", f"{GRAPH}graph.invoke")
    source = source.replace("depth =", "day = input('Which day? ')\ndepth =")
    commands = "-c", "reload", "-c", "continue"
    user = terminal("run", project.write(source + "print('got', name, day, depth)"), *commands)
    user.answer(b"Which ticker?", b"NVDX\x7fA\r")
    user.answer(b"Which day?", b"Monday\r")
    user.answer(b"shallow", DOWN + b"\r")
    assert user.finish() == 0, user.shown.decode()
    after = user.shown.partition(b"(graphdbg) reload")[2]
    assert b"got NVDA Monday deep" in after
    assert b"How deep?" not in after


@pytest.mark.slow
def test_reload_gives_up_on_a_prompt_that_the_keys_no_longer_answer(project, terminal):
    source = f"""
import questionary
is_first = not os.path.exists(__file__ + ".ran")
open(__file__ + ".ran", "w").close()
questionary.text("Which ticker?", validate=lambda text: is_first).ask()
{GRAPH}
graph.invoke({{}})
"""
    user = terminal("run", project.write(source), "-c", "reload")
    user.answer(b"Which ticker?", b"NVDA\r")
    assert user.finish() == 2
    assert b"EOFError" in user.shown


def test_a_run_that_is_ended_at_a_prompt_restores_the_terminal(project, terminal):
    user = terminal("run", project.write(QUESTIONS))
    user.answer(b"Which ticker?", b"NV")
    user.process.terminate()
    assert user.finish() == 143


@pytest.mark.slow
def test_the_screen_lends_its_terminal_and_hides_a_password(project, terminal):
    source = QUESTIONS.replace("graph.invoke({", 'graph.invoke({"n": len(getpass("Your key: ")), ')
    recording = project.folder / "run.graphdbg"
    user = terminal(project.write("from getpass import getpass" + source), "--record", recording)
    user.answer(b"Which ticker?", b"NVDA\r")
    user.answer(b"shallow", DOWN + b"\r")
    user.answer(b"a secret", b"hunter2\r")
    user.answer(b"About to run", b"q")
    assert user.finish() == 0
    assert b"hunter2" not in user.shown
    assert run(recording).summary["state"] == {"n": 7, "log": ["NVDA", "deep"]}


@pytest.mark.slow
def test_run_does_not_echo_a_password(project, terminal):
    user = terminal("run", project.write(PASSWORD), "--json")
    user.answer(b"Your key: ", b"hunter2\r")
    assert user.finish() == 0
    assert user.summary["state"]["n"] == 7
    assert b"hunter2" not in user.shown


@pytest.mark.slow
def test_a_password_is_marked_secret_not_recorded_and_not_asked_again(project):
    source, password = PASSWORD.replace('{"n"', '{"log": [key], "n"'), "correct horse battery"
    launch = Launch(str(project.write(source)), engine="native", console=True)
    with Debugger(open_session(launch)) as debugger:
        session = debugger.session
        eventually(lambda: session.activity == "reading")
        assert session.input_kind == "secret"
        do(
            debugger,
            f"input {password}",
            "reload",
            "continue",
            f"save {project.folder}/run.graphdbg",
        )
        assert (debugger.status, debugger.state["n"]) == ("finished", len(password))
    shared = run(project.folder / "run.graphdbg", "print log")
    assert shared.status == 0 and password not in shared.out
