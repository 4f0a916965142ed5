"""How each pane and state looks. `pytest --snapshot-update` accepts a change."""

import contextlib

import pytest

from driving import SAMPLES
from screen.programs import AGENT, ASKING, BOOKING, FRAGILE, GATED, NESTED, ORDER
from screen.using import make_app, settle

SMALL = {"size": (80, 24)}
FORKED = ["break trim", "c", "c", "c", "rewind 2", "set budget = 450", "c"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("width", "height", "keys"), [(80, 24, ""), (120, 36, ""), (120, 36, "T"), (200, 60, "")]
)
def test_the_tour_on_a_second_branch(snap_compare, width, height, keys):
    app, session = make_app(SAMPLES / "tour.py", *[w for line in FORKED for w in ("-c", line)])

    async def arrive(pilot):
        await settle(pilot)
        assert session.position.next == ["trim"]
        await pilot.press("escape", *keys)
        await settle(pilot)

    with contextlib.closing(session):
        assert snap_compare(app, terminal_size=(width, height), run_before=arrive)


@pytest.mark.slow
def test_the_states_of_a_run(debug, picture):
    user = debug(ORDER, **SMALL)
    for keys, words, name in [
        ([], "PAUSED", "paused"),
        (["s", "s"], "EXECUTE", "task_end"),
        (["c"], "FINISHED", "finished"),
        (["["], "IN THE PAST", "past"),
        (["b", "a", "8", "enter", "4"], "Source", "source_and_breakpoints"),
        (["d"], "Diff", "diff"),
        (["escape", "2", "down", "e", "x", "enter"], "is not set here", "refused_edit"),
        (["escape", "x"], "Export", "export"),
        (["escape", "?"], "Help", "help"),
    ]:
        user.press(*keys)
        user.sees(words)
        picture(user, name)


def test_no_colour(debug, picture, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    user = debug(ORDER, "-b", "ship", "-c", "continue", **SMALL)
    user.sees("break ship")
    picture(user, "paused")


@pytest.mark.slow
def test_a_failure(debug, picture):
    user = debug(FRAGILE, "-c", "continue")
    user.press("4")
    user.sees("parts = 0")
    picture(user, "failed")


def test_a_question(debug, picture):
    user = debug(ASKING, "-c", "continue", **SMALL)
    user.type("yes")
    user.sees("Taken as text")
    picture(user, "prompt")


def test_a_chat_and_the_console(debug, picture):
    user = debug(AGENT, "-c", "c", "-c", "print len(messages)", input='{"messages": "Weather?"}')
    user.press("3")
    user.sees("It is sunny", "› print len(messages)")
    picture(user, "finished")


def test_a_subgraph(debug, picture):
    user = debug(NESTED, "-b", "y", "-c", "continue")
    user.sees("in sub")
    picture(user, "inside")


@pytest.mark.slow
def test_the_form(debug, picture):
    user = debug(BOOKING, input=None, **SMALL)
    user.press("enter")
    user.sees("required")
    picture(user, "form")


def test_loading_and_running(debug, picture, project, monkeypatch):
    monkeypatch.setattr("graphdbg.tui.screen_state.ScreenState.elapsed", lambda state, started: 2.0)
    gate = 'while not os.path.exists(__file__ + ".open"):\n    time.sleep(0.01)\n'
    user = debug(gate + GATED, wait=False, **SMALL)
    # The timeline is out of sight until the panes have been told their room.
    user.sees("Loading app.py", "Checkpoints appear here")
    picture(user, "loading")
    (project.folder / "app.py.open").touch()
    user.sees("PAUSED")
    user.tap("7", "c")
    user.sees("RUNNING", "waiting at the gate")
    picture(user, "running")


@pytest.mark.slow
def test_findings(debug, picture):
    user = debug(ORDER.replace("graph = b", 'builder.add_node("lost", mark("lost"))\ngraph = b'))
    user.press("6")
    user.sees("unreachable-node", pane="findings")
    picture(user, "listed")
