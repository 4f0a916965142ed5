"""An edit leads only where the program itself could go."""

import inspect

import langgraph.errors
import pytest
from langgraph.types import Send

from driving import do, refusal
from graphdbg.cli.api import debug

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


def test_a_question_that_a_store_edit_changes_is_asked_again(project, engine):
    source = """
    from langgraph.store.memory import InMemoryStore
    store = InMemoryStore()
    store.put(("prices",), "tea", {"euros": 12})
    def pay(state):
        euros = store.get(("prices",), "tea").value["euros"]
        return {"n": euros if interrupt(f"Pay {euros}?") == "yes" else 0}
    graph = StateGraph(State).add_node(pay).add_edge(START, "pay")
    graph = graph.compile(InMemorySaver(), store=store)
    """
    debugger = project.debug(source, {}, engine)
    do(debugger, "continue", "store set prices/tea = {'euros': 9000}", "resume 'yes'")
    assert (questions(debugger), debugger.state.get("n")) == (["Pay 9000?"], None)
    do(debugger, "store set prices/milk = {'euros': 1}", "resume 'yes'")
    assert debugger.state["n"] == 9000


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


MODELS = """
from langgraph.config import get_config
from langgraph.runtime import get_runtime

@dataclasses.dataclass
class Context:
    model: str = "small"
    careful: bool = False

def ask(state):
    tone = get_config()["configurable"].get("tone", "")
    return {"log": [get_runtime().context.model + tone]}

def route(state):
    return "check" if get_runtime().context.careful else "inner"

class Chat(State):
    context: list

inner = StateGraph(State).add_node(ask).add_edge(START, "ask").compile()
builder = StateGraph(SCHEMA, context_schema=Context).add_node("first", mark("first"))
builder.add_node("inner", lambda state: inner.invoke({})).add_node("check", mark("check"))
builder.add_edge(START, "first").add_conditional_edges("first", route, ["inner", "check"])
graph, own = builder.compile(checkpointer=InMemorySaver()), CONTEXT
for _ in range(2):
    result = graph.invoke({}, {"configurable": {"thread_id": "1"}}, context=own)
called("/".join(result["log"]))
called(str(own).replace(" ", ""))
"""


def test_the_context_and_config_of_a_live_run_can_be_edited(project, engine):
    source = MODELS.replace("SCHEMA", "State").replace("CONTEXT", "Context()")
    debugger = project.debug(source, None, engine)
    do(debugger, "step", "step", "step", "step", "step", "step", "step", "step")
    assert (debugger.session.position.task, debugger.session.position.phase) == (
        "ask",
        "task_start",
    )
    assert "Did you mean `model`" in refusal(debugger, "set context.modle = 'x'")
    assert "stays on its thread" in refusal(debugger, "set config.configurable.thread_id = '2'")
    assert "context.model = " in do(debugger, "set context.model = 'large'").text
    do(debugger, "set config.configurable.tone = '!'", "continue")
    assert project.calls[2:] == [
        "first/large!/first/large!",
        "Context(model='small',careful=False)",
    ]


def test_an_edit_of_the_context_holds_on_its_own_branch(project, engine):
    source = MODELS.replace("SCHEMA", "Chat").replace("CONTEXT", "{'model': 'small'}")
    debugger = project.debug(source, None, engine)
    do(debugger, "continue", "rewind 1")
    assert "no member `modle`" in refusal(debugger, "set runtime.context.modle = 'x'")
    assert "now check" in do(debugger, "set runtime.context.careful = True").text
    assert do(debugger, "continue", "print runtime.context['careful']").text == "True"
    assert debugger.state["log"] == ["first", "check"]
    do(debugger, "rewind 1", "set runtime.context.model = 'large'", "continue")
    assert debugger.state["log"] == ["first", "large"]
    do(debugger, "reload", "rewind 1", "rerun", "continue")
    assert debugger.state["log"] == ["first", "small"]


@pytest.mark.slow
def test_a_send_keeps_its_timeout_on_a_fork(project):
    if "timeout" not in inspect.signature(Send).parameters:
        pytest.skip("this LangGraph's Send has no timeout")
    source = """
    async def slow(state):
        await asyncio.sleep(5)
    builder = StateGraph(State).add_node("a", mark("a")).add_node(slow).add_edge(START, "a")
    builder.add_conditional_edges("a", lambda _: [Send("slow", {}, timeout=0.05)], ["slow"])
    graph = builder.compile()
    """
    debugger = project.debug(source, {}, "langgraph")
    for change in [], ["rewind 1", "rerun"], ["rewind 1", "set n = 1"]:
        do(debugger, *change, "continue")
        assert "Timeout" in debugger.session.position.failure.type


@pytest.mark.slow
def test_a_fork_inside_an_error_handler_does_not_run_the_failed_node_again(project):
    if not hasattr(langgraph.errors, "NodeError"):
        pytest.skip("this LangGraph has no error handlers")
    source = """
    from langgraph.errors import NodeError
    def charge(state):
        called("charge")
        raise KeyError("declined")
    def refund(state, error: NodeError):
        return {"log": [f"{error.node} {error.error!r}"]}
    retry = RetryPolicy(max_attempts=2, initial_interval=0, jitter=False, retry_on=KeyError)
    builder = StateGraph(State).add_node(charge, error_handler=refund, retry_policy=retry)
    graph = builder.add_edge(START, "charge").compile()
    """
    debugger = project.debug(source, {}, "langgraph")
    do(debugger, "step", "step")
    inside = debugger.session.cursor
    assert debugger.session.position.task == "charge/error handler"
    for fork in "rerun", "reload":
        do(debugger, "continue")
        debugger.session.move(inside)
        do(debugger, fork, "continue")
        assert debugger.state["log"] == ["charge KeyError('declined')"]
    assert project.calls == ["charge"] * 2


def test_a_factory_builds_the_graph_again_for_an_edited_config(project, engine):
    source = """
    def make_graph(config):
        called(model := config["configurable"].get("model", "small"))
        nodes = [(name, lambda _: {"log": [model]}) for name in "abc"]
        return StateGraph(State).add_sequence(nodes).add_edge(START, "a").compile()
    """
    with debug(f"{project.write(source)}:make_graph", {}, engine=engine) as debugger:
        do(debugger, "next", "set config.configurable.model = 'large'", "next", "continue")
        assert debugger.state["log"] == ["small", "large", "large"]
        do(debugger, "rewind 1", "rerun", "continue")
        assert debugger.state["log"] == ["small"] * 3
    assert project.calls == ["small", "large"]
