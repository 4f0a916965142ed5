"""An edit leads only where the program itself could go."""

import pytest

from driving import do, refusal

TRIAGE = """
class Ticket(State):
    topic: str

def route(state):
    return [Send("each", {"n": n}) for n in (1, 2)] if state["topic"] == "many" else state["topic"]

builder = StateGraph(Ticket).add_node("classify", lambda _: called("classify") or {"topic": "bill"})
for name in "bill", "chat", "audit", "each":
    builder.add_node(name, mark(name))
builder.add_edge(START, "classify").add_edge("classify", "audit")
graph = builder.add_conditional_edges("classify", route, ["bill", "chat", "each"]).compile()
"""


def test_write_asks_the_routers_again(project, engine):
    debugger = project.debug(TRIAGE, {}, engine)
    do(debugger, "step", "step")
    assert "`route` fails" in refusal(debugger, "write topic = 'nowhere'")
    assert "`route` chose again: chat" in do(debugger, "write topic = 'chat'").text
    do(debugger, "continue")
    assert debugger.state["log"] == ["audit", "chat"]
    do(debugger, "rewind 0", "step", "step", "step", "write topic = 'many'", "continue")
    assert debugger.state["log"] == ["audit", "each", "each"]
    assert project.calls.count("classify") == 1


PAYMENT = """
class Payment(State):
    note: str
    paid: int

def pay(state):
    called("pay")
    return {"paid": state["n"] if interrupt(f"Pay {state['n']}?") == "yes" else 0}

inner = StateGraph(Payment).add_node(pay).add_edge(START, "pay")
outer = StateGraph(Payment).add_node("inner", inner.compile()).add_edge(START, "inner")
graph = BUILDER.compile(checkpointer=InMemorySaver())
"""


def questions(debugger):
    return [question.value for question in debugger.session.position.questions]


@pytest.mark.parametrize("builder", ["inner", "outer"])
def test_an_answer_counts_only_for_the_same_question(project, engine, builder):
    debugger = project.debug(PAYMENT.replace("BUILDER", builder), {"n": 12}, engine)
    do(debugger, "continue", "set n = 9000", "resume 'yes'")
    assert (questions(debugger), debugger.state.get("paid")) == (["Pay 9000?"], None)
    do(debugger, "set note = 'checked'", "resume 'yes'")
    assert debugger.state["paid"] == 9000
    assert project.calls == ["pay"] * 3


def test_a_scripts_own_answer_does_not_count_for_a_changed_question(project, engine):
    script = """
config = {"configurable": {"thread_id": "1"}}
result = graph.invoke({"n": 12}, config)
while "__interrupt__" in result:
    called(asked := result["__interrupt__"][0].value.replace(" ", ""))
    result = graph.invoke(Command(resume="yes" if "12" in asked else "no"), config)
"""
    debugger = project.debug(PAYMENT.replace("BUILDER", "inner") + script, None, engine)
    do(debugger, "break pay hit 2", "continue", "delete 1", "set n = 9000", "continue")
    assert debugger.state["paid"] == 0
    assert project.calls == ["pay", "Pay12?", "pay", "Pay9000?", "pay"]
