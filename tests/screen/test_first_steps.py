"""What everyone does in their first ten minutes, on both engines."""

from xml.etree import ElementTree

import pytest

from screen.programs import BOOKING, CHAIN, FRAGILE, ORDER


@pytest.mark.slow
def test_stepping_shows_each_phase_on_the_graph_and_in_the_step_pane(debug, engine):
    user = debug(ORDER, engine=engine)
    assert "PAUSED step 1 PLAN" in user.header
    user.sees("START", "price", "approve", "ship", "big", "small", "END", pane="graph")
    user.sees("PLAN price edge from START", pane="step")

    user.press("s")
    assert "EXECUTE" in user.header
    user.sees("▶ price starting", 'in {"log": []}', pane="step")
    user.press("s")
    user.sees("✓ price 12 ms", "out n = 40", '→ ship size returned "small"', pane="step")
    user.press("s")
    assert "COMMIT" in user.header
    user.sees("log by add", '[] + ["priced"] → ["priced"] price', "n unset → 40", pane="step")
    user.sees("+ n 40", "reducer add ← price", pane="state")
    user.sees("✓ price", pane="graph")

    user.press("n")
    user.sees('PLAN ship size returned "small" after price', pane="step")
    user.press("c")
    assert "FINISHED step 2" in user.header
    user.sees("input ─ ● price ─ ◉ ship ─ ■ end", pane="timeline")


@pytest.mark.slow
def test_breakpoints_by_flag_key_mouse_and_command(debug, engine, project):
    compiled = CHAIN.replace('name="chain"', 'interrupt_after=["c"], checkpointer=InMemorySaver()')
    user = debug(compiled, "-b", "b", engine=engine)
    user.command("break after b")
    user.click(" c ", pane="graph")
    user.press("b", "8")
    user.sees("1 break b", "2 break after b", "3 break c", "interrupt_after c compiled in")

    user.press("c")
    assert "step 2 PLAN" in user.header
    assert project.calls == ["a"]
    user.press("c")
    assert "step 2 plan › execute › COMMIT ● break after b" in user.header

    user.press("end", "up", "-")
    assert "break c" not in user.text("breakpoints")
    user.click(" a ", pane="graph", times=2)
    user.sees("4 break a", pane="breakpoints")
    user.press("b")
    assert "break a\n" not in user.text("breakpoints").replace(" │", "")


@pytest.mark.slow
def test_a_rejected_edit_keeps_what_was_typed_and_a_good_one_asks_the_router_again(debug, engine):
    user = debug(ORDER, "-c", "next", engine=engine)
    user.press("2", "down", "e")
    user.enter("'plenty'")
    user.sees("set n", "'plenty'", "valid integer")
    assert user.session.recording.checkpoint_count() == 2

    user.tap("f7")
    user.enter("n * 10")
    user.sees("n = 400", "The plan is now approve, not ship")
    user.sees("~ n 400 was 40", pane="state")
    user.sees("EDIT set n = 400", "PLAN approve", pane="step")


def test_rewinding_runs_nothing_and_an_edit_there_starts_a_branch(debug, engine, project):
    user = debug(ORDER, "-c", "continue", engine=engine)
    user.click("price", pane="timeline")
    assert "IN THE PAST step 2" in user.header
    user.press("[", "]")
    assert project.calls == ["price", "ship"]

    user.press("e")
    user.enter("n")
    user.sees("starts a new branch")
    user.enter("500")
    user.press("c")
    assert "FINISHED" in user.header
    assert "branch n = 500" in user.header
    assert project.calls == ["price", "ship", "approve", "ship"]
    user.sees("─ ✎ n ─ ● approve ─ ◉ ship", pane="timeline")

    user.click("ship", pane="timeline")
    user.sees('["priced", "ship"]', pane="state")
    assert "branch main" in user.header


@pytest.mark.slow
def test_the_graph_is_exported_plain_or_with_the_path_taken(debug, engine, tmp_path):
    user = debug(ORDER, "-c", "continue", engine=engine)
    user.press("x", "enter")
    user.sees("Exported the graph to app.svg")
    user.press("x", "down")
    user.enter("plain")

    taken, plain = (ElementTree.parse(tmp_path / name) for name in ("app.svg", "plain.svg"))
    words = [" ".join(drawing.getroot().itertext()) for drawing in (taken, plain)]
    assert all("approve" in each for each in words)
    assert "path taken" in words[0]
    assert "path taken" not in words[1]


@pytest.mark.slow
def test_input_is_asked_for_in_a_form_that_explains_mistakes(debug, engine):
    user = debug(BOOKING, engine=engine, input=None)
    user.sees("The graph's input", "guest* str", "default: 2")
    user.press("enter")
    user.sees("This one is required.")
    user.type("Room 12")
    user.tap("tab")
    user.enter("0")
    user.sees("greater than 0", "Room 12")

    user.tap("backspace", "3", "tab", "enter", "down", "down", "enter", "tab", "tab")
    user.enter("quiet, high up")
    assert "PAUSED step 1" in user.header
    user.sees('guest "Room 12"', "nights 3", 'room "double"', '["quiet", "high up"]', pane="state")


@pytest.mark.slow
def test_a_script_that_calls_the_graph_is_debugged_with_its_own_input(debug, engine):
    script = CHAIN + 'print("got", graph.invoke({"log": ["mine"]})["log"])'
    user = debug(script, engine=engine, input=None)
    user.sees('["mine"]', pane="state")
    user.press("c", "7")
    user.sees("got ['mine', 'a', 'b', 'c']", pane="console")
    user.press("[")
    user.sees("◉ b", pane="timeline")


@pytest.mark.slow
def test_an_exception_stops_with_its_traceback_and_can_be_retried(debug, engine, project):
    user = debug(FRAGILE, engine=engine)
    user.press("c")
    assert "FAILED step 2" in user.header
    user.sees("ZeroDivisionError", "in divide", "12 // parts", "parts = 0", pane="step")
    user.sees('["first"]', pane="state")
    user.sees("✗ divide", pane="graph")
    user.sees("✗ failed", pane="timeline")
    user.press("4")
    user.sees('✗ return {"log": [str(12 // parts)]}', pane="source")

    user.command("set n = 4")
    user.press("c")
    assert "FINISHED" in user.header
    assert project.calls == ["first", "divide", "divide"]
