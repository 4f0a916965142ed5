"""Programs that ask at a terminal: for single keys, or for a password."""

import contextlib
import json
import os
import select
import subprocess
import termios

import pytest

from driving import GRAPHDBG, eventually, run
from graphdbg import Debugger
from graphdbg.cli.opening import open_session
from graphdbg.core.protocol import Launch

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


class Terminal:
    """The real command, on a pseudo-terminal."""

    def __init__(self, *words):
        self.ours, self.theirs = os.openpty()
        termios.tcsetwinsize(self.theirs, (30, 100))
        self.modes = termios.tcgetattr(self.theirs)
        self.process = subprocess.Popen(
            [*GRAPHDBG, *words, "--engine", "native"],
            env=os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"},
            preexec_fn=lambda: os.login_tty(self.theirs),
        )
        self.shown = bytearray()

    def read(self):
        while select.select([self.ours], [], [], 0)[0]:
            self.shown.extend(os.read(self.ours, 65536))
        return self.shown

    def answer(self, prompt, keys):
        eventually(lambda: prompt in self.read())
        os.write(self.ours, keys)

    def finish(self):
        eventually(lambda: self.read() and self.process.poll() is not None)
        assert termios.tcgetattr(self.theirs) == self.modes
        return self.process.returncode

    @property
    def summary(self):
        return json.loads(self.read()[self.shown.rindex(b'{"type": "summary"') :])


@pytest.fixture
def terminal():
    with contextlib.ExitStack() as undo:

        def start(*words):
            opened = Terminal(*words)
            undo.callback(os.close, opened.ours)
            undo.callback(os.close, opened.theirs)
            undo.callback(opened.process.kill)
            return opened

        yield start


def test_run_lets_questionary_ask_and_keeps_its_drawing_out_of_the_recording(project, terminal):
    user = terminal("run", project.write(QUESTIONS), "--json")
    user.answer(b"Which ticker?", b"NVDA\r")
    user.answer(b"shallow", DOWN + b"\r")
    assert user.finish() == 0
    assert user.summary["state"] == {"log": ["NVDA", "deep", "note"]}
    assert user.shown.index(b"Welcome") < user.shown.index(b"Which ticker?")
    printed = run(user.summary["recording"], flags=["--events"])
    assert "How deep" not in printed.out + printed.err


def test_a_run_that_is_ended_at_a_prompt_restores_the_terminal(project, terminal):
    user = terminal("run", project.write(QUESTIONS))
    user.answer(b"Which ticker?", b"NV")
    user.process.terminate()
    assert user.finish() == 143


def test_run_does_not_echo_a_password(project, terminal):
    user = terminal("run", project.write(PASSWORD), "--json")
    user.answer(b"Your key: ", b"hunter2\r")
    assert user.finish() == 0
    assert user.summary["state"]["n"] == 7
    assert b"hunter2" not in user.shown


def test_a_session_says_that_a_password_is_secret(project):
    launch = Launch(str(project.write(PASSWORD)), engine="native", console=True)
    with contextlib.closing(open_session(launch)) as session:
        eventually(lambda: session.activity == "reading")
        assert session.input_kind == "secret"
        session.send_line("hunter2")
        eventually(lambda: session.activity == "idle")
        assert Debugger(session).state["n"] == 7
