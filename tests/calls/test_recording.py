"""Every call is recorded once, with what was sent, what came back and what it cost."""

import re
import threading

import pytest
from langchain_core.tools import tool

from driving import do, eventually, refusal
from graphdbg.cli.trace import TRACED, trace_line
from graphdbg.core.recording.reader import end_of

EVERY_WAY = """
import anthropic, openai, requests
from langchain_anthropic import ChatAnthropic
from concurrent.futures import ThreadPoolExecutor
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever

claude = ChatAnthropic(model="claude-haiku-4-5", base_url=URL, api_key=KEY)
raw = openai.OpenAI(base_url=URL + "/v1", api_key=KEY)
raw_claude = anthropic.Anthropic(base_url=URL, api_key=KEY)
HI = [{"role": "user", "content": "raw"}]

class Shelf(BaseRetriever):
    k: int = 1
    def _get_relevant_documents(self, query):
        return [Document("about " + query)]

@tool
def weigh(thing: str) -> int:
    "Weigh a thing."
    called("weigh")
    return requests.get(URL + "/count?token=hidden").status_code

def whole(state):
    said = [gpt.invoke("You grade for ACME").content, claude.invoke("two").content]
    said += ["".join(chunk.text for chunk in model.stream("three")) for model in (gpt, claude)]
    return {"log": said, "n": weigh.invoke({"thing": Shelf().invoke("tides")[0].page_content})}

def bare(state):
    ask = dict(messages=HI, max_tokens=9)
    said = [raw.chat.completions.create(model="gpt-4o", **ask).choices[0].message.content]
    pieces = raw.chat.completions.create(model="gpt-4o", stream=True, **ask)
    said += ["|".join(filter(None, (piece.choices[0].delta.content for piece in pieces)))]
    with raw_claude.messages.stream(model="claude-haiku-4-5", **ask) as stream:
        said += ["|".join(stream.text_stream)]
    with ThreadPoolExecutor() as pool:
        said += [pool.submit(gpt.invoke, "in a thread").result().content]
    return {"log": said}

async def waited(state):
    said = [(await claude.ainvoke("awaited")).content]
    said += ["|".join([chunk.text async for chunk in gpt.astream("streamed") if chunk.text])]
    client = openai.AsyncOpenAI(base_url=URL + "/v1", api_key=KEY)
    reply = await client.chat.completions.create(model="home-made", messages=HI)
    return {"log": [*said, reply.choices[0].message.content]}

graph = line(whole, bare, waited)
"""


def test_every_way_to_call_is_recorded_once(agent, provider, project, engine):
    debugger = agent(EVERY_WAY, engine=engine)
    rows = do(debugger, "continue", "calls").value

    kinds = [row["kind"] for row in rows]
    assert kinds == ["model"] * 4 + ["retriever", "tool", "http"] + ["model"] * 7
    assert (provider.requests, project.calls) == (11, ["weigh"])
    assert [row["number"] for row in rows] == list(range(1, 15))
    assert (rows[6]["parent"], rows[7]["node"], rows[7]["step"]) == (6, "bare", 2)
    first = rows[0]
    assert first["cost"] == pytest.approx((first["tokens_in"] * 0.15 + 4 * 0.6) / 1e6)
    # The one has no price, and the other's stream has no usage.
    assert [row["number"] for row in rows if row["kind"] == "model" and not row["cost"]] == [9, 14]
    assert rows[13]["cost"] is None

    detail = do(debugger, "call 1")
    assert detail.value["request"]["messages"][0]["content"] == "You grade for ACME"
    assert "user: You grade for ACME" in detail.text
    assert "assistant: This is reply 1." in detail.text
    assert do(debugger, "call 10").value["first_token"] is not None
    assert do(debugger, "call 7").value["request"]["path"] == "/count"
    cost = do(debugger, "cost")
    assert cost.value["cost"] == pytest.approx(sum(row["cost"] or 0 for row in rows))
    assert "2 unpriced" in cost.text
    assert do(debugger, "find grade for acme").value["call"] == 1
    assert "The last is 14" in refusal(debugger, "call 15")

    do(debugger, f"save {project.folder / 'run.graphdbg'}")
    stored = (project.folder / "run.graphdbg").read_bytes()
    assert b"k3y-of-the-test" not in stored
    assert b"token=hidden" not in stored


def test_attempts_and_a_clients_own_retries_are_seen(lab):
    lab.provider.server.failing = {1}

    @tool
    def charge(pounds: int) -> None:
        """Take a payment."""
        lab.effects.append(pounds)

    def pay(state):
        charge.invoke({"pounds": 10})
        if len(lab.effects) < 2:
            raise ConnectionError("no receipt")
        return {"log": [lab.gpt.invoke("Thank them").content]}

    policy = lab.RetryPolicy(initial_interval=0.001, jitter=False)
    recording = lab.run(lab.line(pay, retry_policy=policy)).session.recording
    moments = recording.since(*TRACED, after=0, until=recording.newest())
    trace = "\n".join(trace_line(recording, moment) for moment in moments)

    assert "attempt 1 failed  ConnectionError: no receipt" in trace
    assert re.search(r"call 2  tool charge .* repeats call 1", trace)
    assert re.search(r"call 3  model gpt-4o-mini .* 1 retried", trace)


def test_a_breakpoint_stops_before_the_money_moves_and_holds_siblings(lab):
    started, stopped = threading.Event(), threading.Event()

    @tool
    def refund(amount: int) -> int:
        """Pay back."""
        lab.effects.append(amount)
        return amount

    def pay(state):
        started.wait()
        return {"log": [refund.invoke({"amount": amount}) for amount in (5, 500)]}

    def other(state):
        started.set()
        stopped.wait()
        lab.effects.append("ready")
        return {"log": [lab.gpt.invoke("hello").content]}

    debugger = lab.debug(
        lab.line(pay).add_node(other).add_edge(lab.START, "other").add_edge("other", lab.END)
    )
    stop = do(debugger, "break call refund if request['amount'] > 100", "continue")
    stopped.set()
    eventually(lambda: "ready" in lab.effects)

    assert (stop.phase, lab.effects) == ("call_start", [5, "ready"])
    assert do(debugger, "print request").value == {"amount": 500}
    assert (len(debugger.session.ledger.rows(end_of(0))), lab.provider.requests) == (2, 0)
    assert do(debugger, "reverse-into").phase == "call_end"
    assert do(debugger, "print reply").value == 5
    stop = do(debugger, "break after call model if 'reply 1' in reply.content", "c", "c")
    assert "model gpt-4o-mini in other, has ended" in stop.text
    assert do(debugger, "step").phase == "task_end"
    assert do(debugger, "continue").status == "finished"


def test_a_first_run_sends_and_gets_what_it_does_alone(lab):
    def talk(state):
        said = [model.invoke(state["topic"]).text for model in (lab.gpt, lab.claude)]
        return {"log": said + [chunk.text for chunk in lab.claude.stream(said)]}

    server, graph = lab.provider.server, lab.line(talk).compile()
    alone, sent = graph.invoke({"topic": "tides"}), list(server.bodies)
    server.served = 0

    assert lab.run(graph).state == alone
    assert server.bodies == sent * 2


def test_a_request_through_aiohttp_is_listed(lab):
    aiohttp = pytest.importorskip("aiohttp")

    async def fetch(state):
        async with aiohttp.ClientSession(lab.provider.url) as web, web.get("/page?a=b") as got:
            return {"log": [got.status]}

    detail = do(lab.run(lab.line(fetch)), "call 1").value
    assert (detail["request"]["path"], detail["reply"]) == ("/page", {"status": 404})


def test_a_request_with_no_host_leaves_the_recording_whole(lab):
    aiohttp = pytest.importorskip("aiohttp")

    async def fetch(state):
        async with aiohttp.ClientSession() as web:
            with pytest.raises(aiohttp.InvalidURL):
                await web.get("page")

    assert do(lab.run(lab.line(fetch)), "call 1").value["request"]["path"] == "page"
