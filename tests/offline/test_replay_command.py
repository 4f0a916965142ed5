"""`graphdbg replay`, on the files of the debugger and of `graphdbg record`."""

import sys
from pathlib import Path

import pytest

from driving import do, graphdbg, refusal

DESK = """
from langgraph.config import get_store

def recall(state):
    seen = get_store().get(("desk",), "seen")
    get_store().put(("desk",), "seen", {"n": (n := seen.value["n"] + 1 if seen else 1)})
    return {"n": n}

def answer(state):
    if state["log"][-1] == "crash":
        raise ValueError("no such thing")
    return {"log": [gpt.invoke(f"Answer: {state['log']}").text]}

def check(state):
    return {"log": [interrupt("Send it?")]} if state["log"][0] == "careful" else {}

graph = line(recall, answer, check, checkpointer=InMemorySaver(), store=InMemoryStore())

if __name__ == "__main__":
    on = lambda thread: {"configurable": {"thread_id": thread}}
    graph.invoke({"log": ["hello"]}, on("a"))
    graph.invoke({"log": ["careful"]}, on("b"))
    graph.update_state(on("b"), {"n": 40})
    graph.invoke(Command(resume="yes"), on("b"))
    graph.invoke({"log": ["again"]}, on("a"))
    graph.invoke({"log": ["careful"]}, on("c"))
    try:
        graph.invoke({"log": ["crash"]}, on("d"))
    except ValueError:
        pass
"""


def statuses(outcome):
    return [line["status"] for line in outcome.of("run")]


@pytest.mark.slow
@pytest.mark.parametrize(
    "maker", ["record", pytest.param("langgraph", marks=pytest.mark.slow), "native"]
)
def test_many_runs_with_turns_pauses_a_store_and_a_failure(agent, maker):
    agent.write(DESK)
    if maker == "record":
        made = graphdbg("record", "--to", "runs", "--", sys.executable, "app.py")
    else:
        Path("runs").mkdir()
        made = graphdbg("run", "app.py", "--engine", maker, "--record", "runs/all.graphdbg")
    assert made.status == 0, made.err
    [file] = Path("runs").glob("*.graphdbg")
    before, nothing_was_called = file.read_bytes(), agent.go_offline()

    same = graphdbg("replay", "runs", "--json")
    assert (same.status, statuses(same)) == (0, ["same"] * 5), same.out + same.err
    assert [line["replayed"] for line in same.of("run")] == [1, 1, 1, 1, 0]
    assert same.summary == {"type": "summary", "same": 5, "differ": 0, "not_tried": 0}

    agent.edit("f\"Answer: {state['log']}\"", "f\"Answer: {state['log'][-2:]}\"")
    agent.edit("Send it?", "Delete it?")
    changed = graphdbg("replay", file, "--json")
    assert changed.status == 1
    kinds = [[each["about"] for each in line["differences"]] for line in changed.of("run")]
    assert kinds == [[], ["questions"], ["call"], ["questions"], []]
    assert (
        "+ Answer: ['This is reply 1.', 'again']" in changed.of("run")[2]["differences"][0]["text"]
    )
    assert nothing_was_called()
    assert file.read_bytes() == before


STEPS = """
def first(state):
    return {"n": 1}

def second(state):
    return {"log": ["two"]}

builder = StateGraph(State).add_sequence([first, second])
graph = builder.add_edge(START, "first").compile()
"""


@pytest.mark.slow
def test_each_difference_is_put_in_words(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    do(project.debug(STEPS, {}), "continue", "save run")
    source = project.file.read_text("utf-8")

    def replayed(old, new):
        Path("new.py").write_text(source.replace(old, new), "utf-8")
        outcome = graphdbg("replay", "run.graphdbg", "--program", "new.py")
        return outcome.status, outcome.out

    assert replayed('START, "first"', 'START, "second"') == (
        1,
        "run.graphdbg run 1, LangGraph: differs\n"
        "  The path differs:\n    - first\n      second\n"
        "  The result differs:\n    - n = 1\n"
        "0 the same, 1 different\n",
    )
    status, said = replayed('["two"]', "[1 / 0]")
    assert (status, "finished when recorded, and has failed now" in said) == (1, True)
    assert "ZeroDivisionError" in said
    status, said = replayed("def first", "import nowhere\ndef first")
    assert (status, "not tried" in said, "nowhere" in said) == (2, True, True)
    status, said = replayed('["two"]', "[input()]")
    assert (status, "standard input" in said) == (2, True)

    Path("broken.graphdbg").write_text("no")
    outcome = graphdbg("replay", "broken.graphdbg", "run.graphdbg")
    assert (outcome.status, outcome.out.splitlines()[-1]) == (
        2,
        "1 the same, 0 different, 1 not tried",
    )
    project.file.unlink()
    assert "--program" in graphdbg("replay", "run.graphdbg").out


FETCH = """
import httpx, openai

async def fetch(state, config):
    client = openai.AsyncOpenAI()
    question = [{"role": "user", "content": f"Hello from {config['configurable'].get('user')}"}]
    reply = await client.chat.completions.create(model="gpt-4o-mini", messages=question)
    status = httpx.get(os.environ["OPENAI_BASE_URL"] + "/page").status_code
    return {"log": [reply.choices[0].message.content], "n": status}

graph = line(fetch)

if __name__ == "__main__":
    asyncio.run(graph.ainvoke({}, {"configurable": {"user": "ada"}}))
"""


@pytest.mark.slow
def test_what_is_not_recorded_is_neither_guessed_nor_fetched(agent):
    agent.write(FETCH)
    assert graphdbg("record", "--to", "runs", "--", sys.executable, "app.py").status == 0
    agent.go_offline()
    outcome = graphdbg("replay", "runs")
    assert (outcome.status, "`user` in its config" in outcome.out) == (2, True), outcome.out
    config = "--config", '{"configurable": {"user": "ada"}}'
    agent.edit('"/page"', '"/other"')
    outcome = graphdbg("replay", "runs", *config)
    assert (outcome.status, "HTTP request to 127.0.0.1" in outcome.out) == (2, True), outcome.out
    outcome = graphdbg("replay", "runs", *config, "--live", "127.0.0.1")
    assert (outcome.status, "same (1 call replayed)" in outcome.out) == (0, True), outcome.out


LIBRARY = """
import httpx, openai
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import OpenAIEmbeddings

texts = ["a banana", "the eel"]
index = InMemoryVectorStore.from_texts(texts, OpenAIEmbeddings(check_embedding_ctx_length=False))

def fetch(state):
    return {"n": httpx.get(os.environ["OPENAI_BASE_URL"][:-3] + "/count").json()}

def search(state):
    [(found, _)] = index.similarity_search_with_score("here", 1, filter=lambda each: True)
    asked = openai.OpenAI().embeddings.create(model="small", input=found.page_content)
    return {"log": [found.page_content, asked.data[0].embedding[1]]}

def answer(state):
    return {"log": [gpt.invoke(f"Answer from {state['log']}").text]}

graph = line(fetch, search, answer)
"""


@pytest.mark.slow
def test_searches_embeddings_and_fetches_need_no_network(agent):
    debugger = agent.debug(LIBRARY, {"n": 0})
    do(debugger, "continue", "save run")
    assert debugger.state["log"][:2] == ["the eel", 3.5]
    nothing_was_called = agent.go_offline()
    agent.server.served += 10  # What `fetch` would get now.
    outcome = graphdbg("replay", "run.graphdbg")
    assert (outcome.status, "same (3 calls replayed)" in outcome.out) == (0, True), outcome.out
    assert "`fetch` was not run" in outcome.out
    agent.edit('"here"', '"far away"')
    outcome = graphdbg("replay", "run.graphdbg")
    assert (outcome.status, "+ far away" in outcome.out) == (1, True), outcome.out
    agent.server.served -= 10
    assert nothing_was_called()
    outcome = graphdbg("replay", "run.graphdbg", "--live", "retriever,model")
    assert "a banana" in outcome.out


FETCHERS = """
import functools, urllib.request

def get(size):
    page = urllib.request.urlopen(os.environ["OPENAI_BASE_URL"][:-3] + "/count").read()
    return {"log": [page.decode().zfill(size)]}

def make(size):
    return lambda state: get(size)

def sized(state, size):
    return get(size)

class Fetcher:
    def __init__(self, size):
        self.size = size

    def __call__(self, state):
        return get(self.size)

def choose(state):
    global SIZE
    SIZE = 6

SIZE = 0
steps = [
    ("closure", make(3)),
    ("partial", functools.partial(sized, size=4)),
    ("object", Fetcher(5)),
    ("choose", choose),
    ("global", lambda state: get(SIZE)),
]
graph = StateGraph(State).add_sequence(steps).add_edge(START, "closure").compile()
"""


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["langgraph", "native"])
def test_a_node_that_fetches_is_not_the_same_if_what_it_holds_has_changed(agent, engine):
    do(agent.debug(FETCHERS, {"n": 0}, engine), "continue", "save run")
    replay = "replay", "run.graphdbg", "--engine", engine
    outcome = graphdbg(*replay)
    assert (outcome.status, outcome.out.count("was not run")) == (0, 4), outcome.out
    edits = {"global": "SIZE = 6", "object": "Fetcher(5", "partial": "size=4", "closure": "make(3"}
    for node, text in edits.items():
        agent.edit(text, text + "0")
        outcome = graphdbg(*replay)
        assert (outcome.status, f"`{node}` makes" in outcome.out) == (2, True), outcome.out


TEAM = """
import random
from langchain_core.messages import AIMessage
from langgraph.prebuilt import ToolNode

def think(state):
    time.sleep(random.random() / 100)
    return {"log": [gpt.invoke("Think.").text + str(roll.invoke("die"))]}

@tool
def roll(what: str):
    "Roll."
    return random.random()

staff = [line(think)]

@tool
def consult(who: str):
    "Ask a sub-agent."
    return staff[0].invoke({})["log"][0]

@tool
def pay(who: str):
    "Pay, if the user agrees."
    return interrupt("Pay?")

def calling(*names):
    calls = [
        {"name": name, "args": {"who": str(n), "what": "die"}, "id": str(n)}
        for n, name in enumerate(names)
    ]
    return lambda state: {"messages": [AIMessage("", tool_calls=calls)]}

steps = [
    ("plan", calling("consult", "consult", "consult")),
    ("ask", ToolNode([consult])),
    ("decide", calling("pay", "roll", "roll")),
    ("act", ToolNode([pay, roll])),
]
builder = StateGraph(MessagesState).add_sequence(steps).add_edge(START, "plan")
graph = builder.compile(checkpointer=InMemorySaver())

async def chat(thread):
    config = {"configurable": {"thread_id": thread}}
    await graph.ainvoke({"messages": ["Go."]}, config)
    await graph.ainvoke(Command(resume="yes"), config)

if __name__ == "__main__":
    for thread in "abcdef":
        asyncio.run(chat(thread))
"""


@pytest.mark.slow
def test_calls_that_ask_the_same_side_by_side_each_get_their_own_reply(agent):
    agent.write(TEAM)
    assert graphdbg("record", "--to", "runs", "--", sys.executable, "app.py").status == 0
    outcome = graphdbg("replay", "runs")
    assert outcome.out.splitlines()[-1] == "6 the same, 0 different", outcome.out


RACE = """
from langchain_core.messages import AIMessage
from langgraph.prebuilt import ToolNode

async def think(state):
    said = await gpt.ainvoke(f"Think of {state['log']}.")
    if state["log"] == ["slow"] and not gate.is_set():
        gate.set()
        await asyncio.Event().wait()  # It is cancelled when its loop ends.
    return {"log": [said.text]}

staff = [line(think)]

@tool
async def consult(who: str):
    "Ask a sub-agent."
    await (done.wait() if who == "slow" else asyncio.sleep(0))
    found = await staff[0].ainvoke({"log": [who]})
    done.set()
    return str(found)

@tool
async def pay(who: str):
    "Pay, if the user agrees."
    await gate.wait()
    return interrupt("Pay?")

def plan(state):
    asked = [("consult", "quick"), ("consult", "slow"), ("pay", "me")]
    calls = [{"name": name, "args": {"who": who}, "id": who} for name, who in asked]
    return {"messages": [AIMessage("", tool_calls=calls)]}

builder = StateGraph(MessagesState).add_sequence([plan, ("act", ToolNode([consult, pay]))])
graph = builder.add_edge(START, "plan").compile(checkpointer=InMemorySaver())
gate, done = asyncio.Event(), asyncio.Event()

if __name__ == "__main__":
    config = {"configurable": {"thread_id": "1"}}
    for given in {"messages": ["Go."]}, Command(resume="yes"):
        asyncio.run(graph.ainvoke(given, config))
"""


@pytest.mark.slow
def test_a_pause_beside_sub_agents_replays_however_far_they_got(agent):
    agent.write(RACE)
    assert graphdbg("record", "--to", "runs", "--", sys.executable, "app.py").status == 0
    outcome = graphdbg("replay", "runs")
    assert (outcome.status, "another tool paused" in outcome.out) == (0, True), outcome.out
    agent.edit("Think of", "Dream of")
    outcome = graphdbg("replay", "runs")
    assert (outcome.status, "`consult`" in outcome.out) == (1, True), outcome.out


APPROVAL = """
@tool
def pay(pounds: int):
    "Pay."
    return "paid"

def settle(state):
    answer = interrupt("Pay?")
    paid = pay.invoke({"pounds": 3})
    return {"log": [answer, paid]}

graph = line(settle, checkpointer=InMemorySaver())
"""


def test_a_tool_that_is_moved_before_a_pause_is_seen_to_run_twice(agent):
    do(agent.debug(APPROVAL, {}, "native"), "continue", "resume 'yes'", "save run")
    ask, pay = 'answer = interrupt("Pay?")', 'paid = pay.invoke({"pounds": 3})'
    agent.edit(f"{ask}\n    {pay}", f"{pay}\n    {ask}")
    outcome = graphdbg("replay", "run.graphdbg")
    assert (outcome.status, "each recorded reply has been used" in outcome.out) == (1, True)


STEERED = """
from langgraph.channels import UntrackedValue

class Desk(State):
    scratch: Annotated[int, UntrackedValue]

def plan(state):
    return Command(update={"scratch": 1}, goto=[Send("ask", name) for name in state["log"]])

def ask(name):
    return {"log": [interrupt(gpt.invoke(name).text)]}

builder = StateGraph(Desk).add_node(plan).add_node(ask).add_node("send", mark("send"))
graph = builder.add_edge(START, "plan").add_edge("ask", "send").compile(InMemorySaver())

def paused(*names):
    config = {"configurable": {"thread_id": str(names)}}
    return config, graph.invoke({"log": list(names)}, config)

if __name__ == "__main__":
    for order in (0, 1, 2), (2, 1, 0), (1, 0, 2):
        config, _ = paused("one", "by", "one", f"in the order {order}")
        tasks = graph.get_state(config).tasks
        for index in *order, 3:
            graph.invoke(Command(resume={tasks[index].interrupts[0].id: "yes"}), config)

    config, _ = paused("answered for it")
    graph.update_state(config, {"log": ["no"]}, as_node="ask")
    graph.invoke(None, config)
"""


@pytest.mark.slow
def test_a_script_that_steers_its_paused_runs_replays_the_same(agent):
    agent.write(STEERED)
    assert graphdbg("record", "--to", "runs", "--", sys.executable, "app.py").status == 0
    replayed = graphdbg("replay", "runs")
    assert replayed.out.endswith("4 the same, 0 different\n"), replayed.out


def test_a_run_that_the_script_went_back_into_is_not_tried(project):
    source = STEPS.replace("compile()", "compile(InMemorySaver())") + (
        "config = {'configurable': {'thread_id': '1'}}\n"
        "graph.invoke({}, config)\n"
        "graph.invoke(None, list(graph.get_state_history(config))[1].config)\n"
    )
    do(debugger := project.debug(source), "continue")
    assert "after it had finished" in refusal(debugger, f"export run {project.folder}/test_x.py")
