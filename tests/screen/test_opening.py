"""Everything that can come before the first plan, and what is kept for next time."""

import contextlib
import os
import re
import sqlite3
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from driving import do
from screen.programs import BOOKING, CHAIN, LOOP, ORDER


def kept_files():
    return list(Path(os.environ["XDG_STATE_HOME"], "graphdbg").iterdir())


def test_the_screen_is_up_while_the_program_loads(debug, project):
    slow = 'while not os.path.exists(__file__ + ".open"):\n    time.sleep(0.01)\n'
    user = debug(slow + CHAIN, wait=False)
    user.sees("LOADING", "Loading app.py")
    (project.folder / "app.py.open").touch()
    user.sees("PAUSED step 1")


@pytest.mark.slow
def test_one_of_several_graphs_is_picked(debug):
    other = 'other = StateGraph(State).add_node("lone", mark("lone")).add_edge(START, "lone")\n'
    user = debug(CHAIN + other + "other = other.compile()")
    user.sees("Debug which graph?")
    user.enter("oth")
    user.sees("PLAN lone", pane="step")


@pytest.mark.slow
def test_a_program_that_does_not_load_is_fixed_in_the_editor(debug, editor):
    user = debug("print('so far so good')\nimport no_such_module\n" + CHAIN)
    user.sees("NOT LOADED", "no_such_module", "so far so good", "o editor")
    user.press("ctrl+r")
    user.sees("NOT LOADED")
    editor("import no_such_module", "")
    user.press("o")
    user.sees("PAUSED step 1")


@pytest.mark.slow
def test_a_bad_input_is_corrected_as_json(debug):
    user = debug(CHAIN, input='{"lgo": []}')
    user.sees('"lgo": []', "not in the input schema", "Did you mean log?")
    user.tap("f7")
    user.enter("{")
    user.sees("not valid JSON")
    user.type('"log": ["x"]}')
    user.press("ctrl+t")
    user.sees('log list[str] ["x"]')
    user.press("enter")
    user.sees('["x"]', pane="state")


@pytest.mark.slow
def test_input_breakpoints_and_theme_are_kept_but_no_secret(debug):
    user = debug(BOOKING, input=None)
    user.type("Room 12")
    user.tap(*["tab"] * 5)
    user.enter("hunter2")
    user.press("b", "a", "T")
    user.command("disable 1")
    user.leave()
    assert len(kept_files()) == 2
    for file in kept_files():
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert "hunter2" not in file.read_text()

    user = debug(BOOKING, input=None)
    assert not user.app.current_theme.dark
    user.sees("Room 12")
    user.press("enter", "8")
    user.sees("○ 1 break book off", "● 2 break after book", pane="breakpoints")
    user.leave()

    for file in kept_files():
        file.write_bytes(b'{"theme": [], "input": 3, "breakpoints": [["kill", true], 4], \xff')
    user = debug(BOOKING, input=None)
    assert user.app.current_theme.dark
    assert "Room 12" not in user.text()


@pytest.mark.slow
def test_a_saved_recording_is_browsed_with_no_program(debug, launch, project):
    user = debug(ORDER, "-c", "continue")
    user.press("ctrl+s", "enter")
    user.sees("Saved the recording to app.graphdbg")
    project.file.unlink()

    user = launch("app.graphdbg")
    assert "FINISHED step 2" in user.header
    assert "recording" in user.header
    user.press("C", "4")
    user.sees("def price(state):", "def size(state):", pane="source")
    user.press("e")
    user.sees("Fork this run?", "enter agree")
    user.press("escape")
    assert not user.session.has_program


@pytest.mark.slow
def test_an_unknown_thread_offers_those_that_are_stored(launch, project):
    saving = """
import sqlite3
from graphdbg.core import SqliteSaver
saver = SqliteSaver(sqlite3.connect("threads.db", check_same_thread=False))
graph = builder.compile(checkpointer=saver)
if __name__ == "__main__":
    graph.invoke({"log": ["kept"]}, {"configurable": {"thread_id": "monday"}})
"""
    source = project.write(CHAIN + saving).read_text().replace("langgraph.graph", "graphdbg.core")
    project.file.write_text(re.sub(r"from langgraph.*", "", source))
    subprocess.run([sys.executable, project.file], check=True)

    user = launch(project.file, "--thread", "mondya")
    user.sees("There is no thread mondya", "monday")
    user.press("enter")
    user.sees("FINISHED", '["kept", "a", "b", "c"]')


def damaged(project, where):
    path = project.folder / "run.graphdbg"
    do(project.debug(LOOP.replace("300", "40"), {"log": []}), "continue", f"save {path}")
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(f"UPDATE moments SET data = '[1' WHERE kind = 'task_end' AND {where}")
    return path


@pytest.mark.slow
def test_a_damaged_recording_is_named_as_such(launch, project):
    user = launch(damaged(project, "step = 40"))
    user.sees("DAMAGED", "The recording is damaged")
    user.press("n", "[", "2", "7")
    assert user.app.is_running


@pytest.mark.slow
def test_a_move_into_a_damaged_part_is_taken_back(launch, project):
    user = launch(damaged(project, "step = 3"))
    user.command("rewind 3")
    user.sees("FINISHED step 40", "The recording is damaged")
