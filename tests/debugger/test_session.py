"""The typed API, and the replies that are made from it."""

import json

import pytest

from debugger.graphs import ASKING, LINE, NESTED, ROUTED
from driving import do, refusal, run
from graphdbg.core import protocol
from graphdbg.core.debug.commands import COMMANDS
from graphdbg.core.errors import Refused
from graphdbg.core.protocol import Breakpoint, Request

OVERLAPPING = """
both = threading.Barrier(2)

class Visit(State):
    user: str

def work(state):
    both.wait(30)
    return {"n": state["n"] + 1}

graph = StateGraph(Visit).add_sequence([(n, work) for n in "abc"]).add_edge(START, "a").compile()
users = [threading.Thread(target=graph.invoke, args=({"user": u, "n": 0},)) for u in "xy"]
for user in users:
    user.start()
for user in users:
    user.join()
"""

CHAT = """
from langchain_core.messages import AIMessage

class Chat(TypedDict, total=False):
    history: {annotation}

def bot(state):
    heard = [message.content for message in state.get("history", [])]
    return {{"history": [{kept}AIMessage(f"heard {{heard[-1:]}}")]}}

graph = StateGraph(Chat).add_node(bot).add_edge(START, "bot").compile()
"""


def test_a_front_end_needs_no_command_language(project):
    session = project.debug(ROUTED, {"n": 1}).session
    changes = []
    session.subscribe(lambda: changes.append(session.cursor))
    point = session.add_breakpoint(Breakpoint(0, "before", ("low",))).point
    assert changes == [session.cursor]
    session.forward("continue")
    session.wait()
    assert (session.stop.kind, session.stop.breakpoint) == ("breakpoint", point.number)
    edit = session.edit("set", ("n",), "9")
    assert (edit.routers, edit.after.next) == (["choose"], ["always", "high"])
    assert session.why(("high",)).outcome == "planned"
    assert session.blame(("log", 0)).source.node == "a"
    assert [change.path for change in session.diff().changes] == [("n",)]
    session.backward("continue")
    assert session.stop.kind == "breakpoint"


def test_a_typed_breakpoint_is_checked_and_can_replace_another(project):
    session = project.debug(NESTED, {"n": 1}).session
    first = session.add_breakpoint(Breakpoint(0, "before", ("double",))).point
    assert first.node == ("sub", "double")
    for wrong in first._replace(node=("dubble",)), first._replace(condition="n >"):
        with pytest.raises(Refused):
            session.add_breakpoint(wrong, replaces=first.number)
    assert session.add_breakpoint(first, replaces=first.number).point == first
    second = session.add_breakpoint(first._replace(hit=2), replaces=first.number).point
    assert session.breakpoints().points == (second,)


def test_a_refused_input_names_its_field(project):
    session = project.debug(LINE, {}).session
    with pytest.raises(Refused) as refused:
        session.start({"n": "many"})
    assert refused.value.path == ("n",)


def test_every_reply_but_a_plain_move_has_a_value(project):
    debugger, folder = project.debug(ASKING, {"n": 1}), project.folder
    lines = [
        *("break ask", "watch n", "disable 2", "enable 2", "delete 2", "breakpoints", "continue"),
        *("print n", "where", "blame log", "why z", "diff", "findings", "set n = 2"),
        *("update log = ['b']", "remove n", "goto ask", "continue", "continue", "resume 'aisle'"),
        *("turn {}", "find aisle", "branch", "rerun", "reload", "kill", "help"),
        *(f"export {folder}/graph.mmd", f"save {folder}/run"),
    ]
    replies = [do(debugger, line) for line in lines]
    assert {reply.command for reply in replies if reply.value is None} == {"continue"}
    values = json.loads(json.dumps({reply.command: reply.value for reply in replies}))
    assert values["breakpoints"][0]["node"] == "ask"
    assert (values["why z"]["outcome"], values["set n = 2"]["value"]) == ("not run", 2)
    assert values["continue"]["questions"] == ["seat?"]
    assert len(values["help"]) == len(COMMANDS)


def test_breakpoints_lists_the_interrupts_of_subgraphs(project, engine):
    source = NESTED.replace('"double").compile()', '"double").compile(interrupt_after=["double"])')
    assert "interrupt_after sub/double" in do(project.debug(source, {}, engine), "breakpoints").text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("annotation", "kept"), [("Annotated[list, operator.add]", ""), ("list", "*state['history'], ")]
)
def test_say_adds_a_message_to_any_chat(project, annotation, kept):
    debugger = project.debug(CHAT.format(annotation=annotation, kept=kept), {"history": []})
    do(debugger, "continue", "say it's 'me'")
    said = [message["content"] for message in debugger.state["history"]]
    assert said == ["heard []", "it's 'me'", """heard ["it's 'me'"]"""]


def test_only_a_question_about_tool_calls_can_be_approved(project):
    asking = ASKING.replace('[interrupt("seat?")]', "[str(interrupt(QUESTION))]")
    question = {"action_requests": [{"name": "pay", "args": {}}] * 2}
    debugger = project.debug(f"QUESTION = {question}{asking}", {})
    do(debugger, "continue", "reject too dear")
    assert debugger.state["log"][1] == str(
        {"decisions": [{"type": "reject", "message": "too dear"}] * 2}
    )
    plain = project.debug(ASKING, {})
    do(plain, "continue")
    assert "not about tool calls" in refusal(plain, "approve")


@pytest.mark.slow
def test_moves_stay_in_their_run_when_calls_overlap(project, engine):
    saved = project.folder / "two.graphdbg"
    run(project.write(OVERLAPPING), flags=["--record", saved, "--engine", engine])
    moves = ["rewind 0", "next", "next", "step", "step", "reverse-step", "reverse-next"]
    replies = run(saved, *(line for move in moves for line in (move, "print user"))).of("reply")
    assert [reply["step"] for reply in replies[::2]] == [1, 2, 3, 3, 3, 3, 3]
    assert len({reply["value"] for reply in replies[1::2]}) == 1


def test_only_the_protocol_can_be_reached_through_the_pipe():
    with pytest.raises(Refused, match="not a request"):
        protocol.dispatch(object(), Request("__init__", (), {}))
