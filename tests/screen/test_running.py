"""While the program is at work, or waits for the user."""

import time

import pytest

from graphdbg.core.values.text import to_json
from graphdbg.tui import job_queue, typeahead
from screen.programs import AGENT, ASKING, CHAIN, FRAGILE, GATED, LOOP, NESTED


def at_the_gate(user):
    """Wait until the slow node has been running for longer than any quick step would."""
    user.sees("RUNNING", "◐ slow")
    user.until(lambda: user.main.state.now - user.main.state.running_since > job_queue.PATIENCE)


@pytest.mark.slow
def test_keys_that_are_typed_ahead_each_make_their_step(debug, monkeypatch):
    monkeypatch.setattr(job_queue.JobQueue, "is_slow", False)  # Or a key could overtake a step.
    user = debug(LOOP)
    user.hammer("nnnnnsssN")
    user.wait()
    assert "IN THE PAST step 6 PLAN" in user.header


@pytest.mark.slow
def test_text_typed_ahead_reaches_the_prompt_or_dialog_that_is_about_to_open(debug):
    user = debug(LOOP)
    user.hammer(":next\r:next\r:print 40+2\r")
    user.wait().sees("42", "step 3 PLAN")
    user.hammer("gEND\r")
    assert user.wait().session.position.next == []


def test_keys_typed_ahead_do_not_run_a_failed_node_again(debug, project):
    user = debug(FRAGILE)
    user.hammer("nnnnn")
    user.wait()
    assert "FAILED" in user.header
    assert project.calls == ["first", "divide"]


@pytest.mark.slow
@pytest.mark.parametrize("key", "sncR")
def test_a_key_pressed_before_a_failure_showed_is_dropped_however_late_it_comes(
    debug, project, key
):
    user = debug(FRAGILE)
    before = time.monotonic()
    user.press("c")
    user.deliver(key, before)
    assert "FAILED" in user.header
    assert project.calls == ["first", "divide"]
    user.press("c")
    assert project.calls == ["first", "divide", "divide"]


@pytest.mark.slow
def test_a_key_pressed_before_an_approval_showed_does_not_give_it(debug, project):
    guarded = CHAIN.replace('name="chain"', 'interrupt_before=["b"], checkpointer=InMemorySaver()')
    user = debug(guarded)
    user.hammer("cc")
    assert "INTERRUPTED" in user.wait().header
    assert project.calls == ["a"]
    user.press("c")
    assert project.calls == ["a", "b", "c"]


@pytest.mark.slow
def test_a_key_that_is_held_down_stops_at_a_failure(debug, project, monkeypatch):
    user = debug(FRAGILE)
    monkeypatch.setattr(typeahead, "_REPEAT_SECONDS", 1000)
    user.press(*"nnnn")
    assert project.calls == ["first", "divide"]


@pytest.mark.slow
def test_a_slow_node_leaves_the_past_open_and_takes_new_breakpoints(debug, project):
    user = debug(GATED)
    user.tap("c")
    at_the_gate(user)
    user.tap("[", "[")
    user.sees("IN THE PAST step 1", "still running")
    user.tap(":")
    user.type("break c")
    user.tap("enter")
    user.sees("Breakpoint 1: break c")

    (project.folder / "open").touch()
    user.wait()
    assert "PAUSED step 4" in user.header


@pytest.mark.slow
def test_continue_reaches_a_step_that_is_taking_its_time(debug, project):
    user = debug(GATED, "-c", "next")
    user.tap("n")
    at_the_gate(user)
    user.tap("c")
    user.until(lambda: user.app.client.is_idle)
    (project.folder / "open").touch()
    user.wait()
    assert "FINISHED" in user.header


@pytest.mark.slow
def test_ctrl_c_pauses_when_the_node_returns(debug, engine, project):
    user = debug(GATED, engine=engine)
    user.tap("c", "7")
    user.sees("slow │ waiting at the gate", pane="console")
    user.tap("ctrl+c")
    user.sees("Pausing when the running node returns")
    (project.folder / "open").touch()
    user.wait()
    assert "PAUSED step 2" in user.header
    assert project.calls == ["a"]


@pytest.mark.slow
def test_a_second_ctrl_c_kills_a_hung_node_and_the_run_can_go_on(debug, project):
    user = debug(GATED)
    user.tap("c")
    at_the_gate(user)
    user.tap("ctrl+c", "ctrl+c")
    user.sees("The program has not stopped yet")
    user.tap("enter")
    user.sees("FAILED", "stopped by the user")

    (project.folder / "open").touch()
    user.press("R")
    assert "FINISHED" in user.header
    assert project.calls == ["a", "b", "c"]


def test_space_plays_until_a_breakpoint(debug, monkeypatch):
    monkeypatch.setattr("graphdbg.tui.panes.timeline._PLAY_SECONDS", 0.01)
    user = debug(CHAIN, "-b", "c")
    user.tap("space")
    user.sees("PAUSED step 3 PLAN", "break c")


@pytest.mark.slow
def test_an_interrupt_opens_a_prompt_that_says_how_the_answer_is_read(debug, engine):
    user = debug(ASKING, engine=engine)
    user.press("c")
    user.sees("ask asks", "Ship it?")
    user.type("true")
    user.sees("Taken as bool: True")
    user.type(" enough")
    user.sees("Taken as text: 'true enough'")
    user.press("escape")
    assert "INTERRUPTED" in user.header

    user.press("i")
    user.enter('{"ok": true}')
    assert "FINISHED" in user.header
    user.sees("{'ok': True}", pane="state")


@pytest.mark.slow
def test_questions_asked_at_once_are_answered_one_by_one(debug):
    both = 'builder.add_node("also", ask).add_edge(START, "also")\ngraph = b'
    user = debug(ASKING.replace("graph = b", both), "-c", "continue")
    user.sees("and 1 more after this")
    user.enter("1")
    user.sees("asks", "your answer")
    user.enter("2")
    assert "FINISHED" in user.header
    assert sorted(user.session.position.state.get("log").flat()) == ["1", "2"]


@pytest.mark.slow
def test_input_and_pdb_are_answered_in_the_console(debug):
    asks = '(lambda state: {"log": [input("Name? ")]})'
    user = debug(CHAIN.replace("mark(name))", f"{asks} if name == 'a' else mark(name))"))
    user.press("n")
    assert "WAITING FOR A LINE" in user.header
    user.sees("a │ Name?", pane="console")
    user.enter("quill")
    user.sees('["quill"]', pane="state")

    user.press("s", "P")
    user.sees("(Pdb)", pane="console")
    user.enter("p state['log'] * 2")
    user.sees("['quill', 'quill']", pane="console")
    user.enter("continue")
    assert "PAUSED step 2" in user.header


@pytest.mark.slow
def test_a_chat_reads_as_one_and_takes_the_next_turn(debug, engine):
    user = debug(AGENT, "-c", "continue", engine=engine, input='{"messages": "Weather?"}')
    user.press("3")
    user.sees('⚙ weather(city="Porto")', "↳ 24 degrees, clear", "1,200 in, 7 out", pane="messages")
    assert user.text("messages").count("24 degrees") == 1

    user.press("i")
    user.enter("And tomorrow?")
    user.sees("And tomorrow?", "8 messages", pane="messages")


@pytest.mark.slow
def test_tokens_show_as_they_stream(debug, project):
    streaming = """
    from langchain_core.language_models import GenericFakeChatModel

    def model(state):
        reply = None
        for chunk in GenericFakeChatModel(messages=iter(["Sunny all day"])).stream("?"):
            reply = reply + chunk if reply else chunk
            while reply.content == "Sunny all" and not os.path.exists(__file__ + ".open"):
                time.sleep(0.01)
        return {"messages": [reply]}

    graph = StateGraph(MessagesState).add_node(model).add_edge(START, "model").compile()
    """
    user = debug(streaming, engine="langgraph", input='{"messages": "Weather?"}')
    user.tap("3", "c")
    user.sees("streaming from model", "Sunny all▍", pane="messages")
    (project.folder / "app.py.open").touch()
    user.wait()
    user.sees("Sunny all day", pane="messages")
    assert "streaming" not in user.text("messages")


@pytest.mark.slow
def test_stepping_into_a_subgraph_and_out(debug):
    user = debug(NESTED)
    user.press("s", "s", "s", "n")
    assert "in sub" in user.header
    user.sees("in sub", "in the root graph", pane="state")
    assert "r out" in user.footer
    user.press("r")
    assert "in sub" not in user.header
    user.sees("sub › x", "sub › y", pane="timeline")


@pytest.mark.slow
def test_each_tool_call_of_a_batch_gets_its_own_decision(debug):
    source = """
    def review(state):
        answer = interrupt({"action_requests": [{"name": "refund"}, {"name": "email"}]})
        return {"log": [f"{d['type']}: {d.get('message')}" for d in answer["decisions"]]}

    graph = StateGraph(State).add_node(review).add_edge(START, "review").add_edge("review", END)
    """
    user = debug(source)
    user.press("c")
    user.sees("refund call 1 of 2")
    user.press("r")
    user.enter("too dear")
    user.sees("email call 2 of 2")
    user.press("a")
    assert to_json(user.session.position.state)["log"] == ["reject: too dear", "approve: None"]


@pytest.mark.slow
def test_a_secret_is_typed_unseen_and_not_remembered(debug):
    source = """
    import getpass

    def ask(state):
        return {"n": len(getpass.getpass("Key: ")) + len(input("Name: "))}

    graph = StateGraph(State).add_node(ask).add_edge(START, "ask").compile()
    """
    user = debug(source)
    assert "Python 3 (.venv)" in user.header
    user.press("c")
    user.sees("a secret")
    user.type("hunter2")
    assert "hunter2" not in user.text()
    user.press("enter")
    user.sees("the program's line")
    user.press("up")
    assert "hunter2" not in user.text()
    user.enter("Jo")
    assert user.session.position.state.get("n") == 9


@pytest.mark.slow
def test_a_reload_says_that_it_is_loading(debug, tmp_path):
    source = """
    while os.path.exists("held"):
        time.sleep(0.01)
    graph = StateGraph(State).add_node("a", mark("a")).add_edge(START, "a").compile()
    """
    user = debug(source)
    (held := tmp_path / "held").touch()
    user.tap("ctrl+r")
    user.sees("LOADING", "Loading ")
    held.unlink()
    user.sees("PAUSED", "Reloaded")
