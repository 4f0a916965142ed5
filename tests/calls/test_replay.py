"""A fork pays only for what changed. Each rule is held by counting requests and tool effects."""

import asyncio
import functools
import json
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import anthropic
import openai
import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import tool
from langchain_core.vectorstores import InMemoryVectorStore
from pydantic import BaseModel

from driving import do, eventually, refusal
from graphdbg.core.protocol import ReplayChoices

AGAIN = "rewind 0", "replay", "continue"


def sources(debugger):
    return [row["source"] for row in do(debugger, "calls").value if row["kind"] != "http"]


def shop(lab):
    cart = []

    @tool
    def add(item: str) -> str:
        """Put an item in the cart."""
        lab.effects.append(f"add {item}")
        cart.append(item)
        return "added"

    @tool
    def last() -> str:
        """What was added last."""
        lab.effects.append("last")
        return cart[-1]

    def plan(state):
        return {"log": [lab.gpt.invoke(f"Plan for {state['topic']}").content]}

    def buy(state):
        return {"log": [add.invoke({"item": state.get("item", "rope")})]}

    def check(state):
        return {"log": [last.invoke({}), lab.claude.invoke("Say goodbye").text]}

    return lab.line(plan, buy, check)


def test_an_unchanged_run_costs_nothing_and_rerun_costs_all(lab):
    debugger = lab.run(shop(lab))
    first, spent = debugger.state, do(debugger, "cost").value["cost"]

    stop = do(debugger, *AGAIN)
    assert (debugger.state, lab.provider.requests, lab.effects) == (first, 2, ["add rope", "last"])
    assert sources(debugger) == ["replayed"] * 4
    assert "Replayed, and not run: `add`, `last`." in stop.text
    cost = do(debugger, "cost").value
    assert (cost["cost"], cost["saved"]) == (0, pytest.approx(spent))

    do(debugger, "rewind 0", "rerun", "continue")
    assert (lab.provider.requests, len(lab.effects)) == (4, 4)
    second = debugger.state
    do(debugger, *AGAIN)
    assert debugger.state == second != first, "the branch that was forked answers first"
    do(debugger, "turn {'topic': 'tides'}")
    assert (lab.provider.requests, len(lab.effects)) == (6, 6)


def test_only_the_changed_prompt_is_paid_for_and_shows_its_difference(lab):
    debugger = lab.run(shop(lab), "rewind 0", "set topic = 'waves'", "continue")

    assert sources(debugger) == ["live", "replayed", "replayed", "replayed"]
    assert (lab.provider.requests, len(lab.effects)) == (3, 2)
    miss = do(debugger, "call 5").value
    assert miss["difference"] == ['~ messages[0].content: "Plan for tides" → "Plan for waves"']
    assert miss["nearest"] == 1


def test_a_read_is_live_after_another_write(lab):
    debugger = lab.run(shop(lab), "rewind 0", "set item = 'sail'")
    stop = do(debugger, "continue")

    assert debugger.state["log"][2] == "sail"
    assert lab.effects == ["add rope", "last", "add sail", "last"]
    assert "Run again with the same arguments: `last`." in stop.text
    assert do(debugger, "call 7").value["reason"] == "other tool calls came before it"


def test_a_live_read_of_a_file_says_whose_write_may_be_overwritten(lab, tmp_path):
    @tool
    def write(text: str) -> None:
        """Write the file."""
        (tmp_path / "notes").write_text(text)

    @tool
    def read(why: str) -> str:
        """Read the file."""
        return (tmp_path / "notes").read_text()

    def work(state):
        write.invoke({"text": "first"})
        seen = read.invoke({"why": state["topic"]})
        write.invoke({"text": "second"})
        return {"log": [seen]}

    debugger = lab.run(lab.line(work), "rewind 0", "set topic = 'x'")
    assert "effects of `write` may be missing or overwritten" in do(debugger, "continue").text
    do(debugger, "live write", "rewind 0", "set topic = 'y'", "continue")
    assert debugger.state["log"] == ["first"]


def test_live_names_what_is_never_replayed(lab):
    debugger = lab.run(shop(lab), *AGAIN, live=["last", "gpt-4o-mini"])
    assert sources(debugger) == ["live", "replayed", "live", "replayed"]
    do(debugger, "live all", *AGAIN)
    assert sources(debugger) == ["live"] * 4
    assert do(debugger, "live none").value == []
    do(debugger, *AGAIN)
    assert sources(debugger) == ["replayed"] * 4


def test_equal_requests_each_get_their_own_reply_once(lab):
    def vote(state):
        said = [lab.gpt.invoke("Vote").content for _ in range(len(state["topic"]) - 3)]
        return {"log": said + [reply.content for reply in lab.gpt.batch(["Again"] * 4)]}

    debugger = lab.run(lab.line(vote))
    first = debugger.state["log"]
    do(debugger, "rewind 0", "set topic = 'longer'", "continue")

    assert debugger.state["log"] == [*first[:2], "This is reply 7.", *first[2:]]


def test_streams_replay_as_streams_through_every_client(lab):
    url, hello = lab.provider.url, [{"role": "user", "content": "Hello"}]
    raw = openai.OpenAI(base_url=f"{url}/v1", api_key="none")
    raw_claude = anthropic.AsyncAnthropic(base_url=url, api_key="none")

    async def talk(state):
        said = [[chunk.text for chunk in lab.gpt.stream("One") if chunk.text]]
        said += [[chunk.text async for chunk in lab.claude.astream("Two") if chunk.text]]
        chunks = raw.chat.completions.create(model="gpt-4o", messages=hello, stream=True)
        said += [[text for chunk in chunks if (text := chunk.choices[0].delta.content)]]
        async with raw_claude.messages.stream(model="c", messages=hello, max_tokens=9) as stream:
            said += [[text async for text in stream.text_stream]]
        events = raw.responses.create(model="gpt-4o", input="Three", stream=True)
        said += [[event.delta for event in events if event.type.endswith("text.delta")]]
        return {"log": [*said, raw.responses.create(model="gpt-4o", input="Four").output_text]}

    debugger = lab.run(lab.line(talk))
    first = debugger.state
    do(debugger, *AGAIN)

    assert first["log"][4] == ["This ", "is ", "reply ", "5."]
    assert (debugger.state, lab.provider.requests) == (first, 6)


def test_a_prompts_own_time_is_forgiven_and_no_other(lab):
    def ask(state):
        now = datetime.now()
        return {"log": [lab.gpt.invoke(f"It is {now}. Book {state.get('item')}.").content]}

    debugger = lab.run(lab.line(ask), *AGAIN, input={"item": "1 March 2020, 09:00:00"})
    assert lab.provider.requests == 1
    do(debugger, "rewind 0", "set item = '8 March 2020, 09:00:00'", "continue")
    assert lab.provider.requests == 2


def test_a_retriever_and_a_tool_that_calls_one_are_live(lab):
    class Shelf(BaseRetriever):
        def _get_relevant_documents(self, query):
            lab.effects.append(query)
            return [Document(query)]

    @tool
    def look_up(query: str) -> str:
        """Search the shelf."""
        return Shelf().invoke(query)[0].page_content

    def search(state):
        return {"log": [Shelf().invoke("a")[0].page_content, look_up.invoke({"query": "b"})]}

    lab.run(lab.line(search), *AGAIN)
    assert lab.effects == ["a", "b", "a", "b"]


@pytest.mark.parametrize("engine", ["langgraph"])
def test_a_tool_whose_store_embeds_is_still_replayed(lab):
    client = openai.OpenAI(base_url=f"{lab.provider.url}/v1", api_key="none")

    def embed(texts):
        return [each.embedding for each in client.embeddings.create(model="e", input=texts).data]

    @tool
    def remember(text: str) -> str:
        """Keep a fact."""
        lab.effects.append(text)
        store.put(("facts",), "one", {"text": text})
        return "kept"

    def learn(state):
        return {"log": [remember.invoke({"text": "tides"})]}

    store = lab.InMemoryStore(index={"embed": embed, "dims": 5})
    lab.run(lab.line(learn).compile(store=store), *AGAIN)
    assert (lab.effects, lab.provider.requests) == (["tides"], 1)


def test_a_vector_stores_search_is_a_retrievers_and_can_be_edited(lab):
    index = InMemoryVectorStore.from_texts(["tide"], DeterministicFakeEmbedding(size=4))

    @tool
    def look_up(query: str) -> list:
        """Search the index."""
        return [found.page_content for found, _ in index.similarity_search_with_score(query, 1)]

    def search(state):
        index.as_retriever().invoke("tide")
        return {"log": look_up.invoke({"query": "moon"})}

    debugger = lab.run(lab.line(search))
    assert [row["kind"] for row in do(debugger, "calls").value] == [
        "retriever",
        "tool",
        "retriever",
    ]
    index.add_texts(["moon"])
    do(debugger, *AGAIN)
    assert debugger.state["log"] == ["moon"]
    do(debugger, "reply 6 = 'sun'", "continue")
    assert debugger.state["log"] == ["sun"]


@pytest.mark.parametrize(("commands", "requests"), [(["retry"], 2), (["set item = 'x'", "c"], 1)])
def test_a_bare_retry_asks_the_model_again_and_does_not_pay_again(lab, commands, requests):
    @tool
    def pay(pounds: int) -> str:
        """Pay."""
        lab.effects.append(pounds)
        return "paid"

    def sell(state):
        paid, said = pay.invoke({"pounds": 5}), lab.gpt.invoke("Thank them").content
        if "reply 1" in said and not state.get("item"):
            raise ValueError("cannot parse")
        return {"log": [paid, said]}

    debugger = lab.run(lab.line(sell), *commands)
    assert (debugger.status, lab.provider.requests, lab.effects) == ("finished", requests, [5])


def test_an_error_is_replayed_only_if_the_task_survived_it(lab):
    lab.provider.server.failing = {1, 2, 3, 5, 6, 7}

    def careful(state):
        return {"log": [lab.gpt.with_fallbacks([lab.claude]).invoke("Hello").text]}

    def careless(state):
        return {"log": [lab.gpt.invoke("Bye").text]}

    debugger = lab.run(lab.line(careful, careless))
    assert debugger.status == "failed"
    do(debugger, *AGAIN)

    assert sources(debugger) == ["replayed", "replayed", "live"]
    assert debugger.state["log"] == ["This is reply 4.", "This is reply 8."]


def test_a_tool_that_asks_is_replayed_only_for_the_same_answer(lab):
    @tool
    def refund(pounds: int) -> str:
        """Refund, if a person agrees."""
        lab.effects.append("asking")
        if lab.interrupt(f"Refund {pounds}?") == "yes":
            lab.effects.append("refunded")
            return "done"
        return "refused"

    def settle(state):
        return {"log": [refund.invoke({"pounds": 5}), lab.interrupt("Anything else?")]}

    debugger = lab.run(lab.line(settle), "resume 'yes'", "resume 'no'")
    before, first = list(lab.effects), debugger.state
    do(debugger, *AGAIN, "resume 'yes'", "resume 'no'")
    assert (debugger.state, lab.effects) == (first, before)
    do(debugger, *AGAIN, "resume 'no'", "resume 'bye'")
    assert debugger.state["log"] == ["refused", "bye"]


def agent_graph(lab, model, tools):
    def think(state):
        return {"messages": [model.bind_tools(tools).invoke(state["messages"])]}

    builder = lab.StateGraph(lab.MessagesState).add_node("think", think)
    builder.add_node("tools", lab.ToolNode(tools)).add_edge(lab.START, "think")
    builder.add_conditional_edges("think", lab.tools_condition).add_edge("tools", "think")
    return builder.compile()


@pytest.mark.slow
def test_parallel_tools_and_sub_agents_replay_and_stay_in_the_history(lab):
    def counted(name):
        return tool(name, description=name)(lambda: lab.effects.append(name) or name)

    inner = agent_graph(lab, lab.claude, [counted("dig")])

    @tool
    def research(question: str) -> str:
        """Ask the researcher."""
        eventually(lambda: {"a", "b", "c"} <= set(lab.effects))
        return inner.invoke({"messages": [("user", question)]})["messages"][-1].text

    graph = agent_graph(lab, lab.gpt, [counted("a"), research, counted("b"), counted("c")])
    debugger = lab.run(graph, input={"messages": [("user", "a b research c")]})
    said = [message["content"] for message in debugger.state["messages"]]
    for _ in range(3):
        do(debugger, *AGAIN)
        assert [message["content"] for message in debugger.state["messages"]] == said

    rows = do(debugger, "calls").value
    wrapper, *others = [row for row in rows if row["source"] == "live"]
    assert (wrapper["name"], [(row["name"], row["reason"]) for row in others]) == ("research", [])
    assert [row["name"] for row in rows if row["parent"] == wrapper["number"]][1] == "dig"
    assert (lab.provider.requests, sorted(lab.effects)) == (4, ["a", "b", "c", "dig"])

    assert "Did you mean the tool `research`?" in refusal(debugger, "break call reserch")
    do(debugger, "break call dig", "reverse-continue", "rerun", "delete 1", "continue")
    assert (lab.provider.requests, lab.effects.count("dig")) == (6, 2)
    assert debugger.status == "finished"


def test_an_edited_reply_is_seen_by_all_that_follows_and_only_there(lab):
    @tool
    def note(text: str) -> str:
        """Take a note."""
        lab.effects.append(text)
        return "noted"

    def work(state):
        note.invoke({"text": "start"})
        second = lab.gpt.invoke(f"Second {uuid.uuid4()}").content
        return {"log": [lab.gpt.invoke("Third").content, lab.gpt.invoke(second).content, second]}

    debugger = lab.run(lab.line(work))
    stop = do(debugger, "reply 2 = reply.content.upper()")
    assert (stop.phase, stop.value["reply_before"]["content"]) == ("call_end", "This is reply 1.")
    do(debugger, "continue")

    assert debugger.state["log"] == ["This is reply 2.", "This is reply 4.", "THIS IS REPLY 1."]
    assert sources(debugger) == ["live", "edited", "replayed", "live"]
    assert lab.effects == ["start"]

    do(debugger, "branch 0", "reply 3 = 'Edited'", "continue")
    assert debugger.state["log"][0] == "Edited"
    do(debugger, *AGAIN)
    assert debugger.state["log"][0] == "This is reply 2."
    assert "reply N = EXPR" in refusal(debugger, "reply 2")
    assert "no call 99" in refusal(debugger, "reply 99 = 'x'")


def test_a_reply_can_be_structured_a_tool_call_or_an_error(lab):
    class Grade(BaseModel):
        why: str

    raw = openai.OpenAI(base_url=f"{lab.provider.url}/v1", api_key="none")

    def grade(state):
        said = [m.with_structured_output(Grade).invoke("Grade").why for m in (lab.gpt, lab.claude)]
        reply = raw.chat.completions.create(model="m", messages=[{"role": "user", "content": "?"}])
        calls = reply.choices[0].message.tool_calls or ()
        return {"log": said + [json.loads(call.function.arguments) for call in calls]}

    debugger = lab.run(lab.line(grade), "reply 1 = {'why': 'one'}", "into", "into")
    do(debugger, """reply 4 = '{"why": "two"}'""", "into")
    do(debugger, "reply 5 = {'tool_calls': [{'name': 'f', 'args': {'x': 1}}]}", "continue")
    assert (debugger.state["log"], lab.provider.requests) == (["one", "two", {"x": 1}], 3)
    assert "TimeoutError: slow" in do(debugger, "reply 1 = TimeoutError('slow')", "c").text


def test_a_tool_can_be_answered_before_it_has_run(lab):
    debugger = lab.debug(shop(lab))
    do(debugger, "break call last", "continue", "reply 3 = 'anchor'", "continue")
    assert (debugger.state["log"][2], lab.effects) == ("anchor", ["add rope"])


def test_request_makes_one_call_live_and_shows_both_replies(lab):
    debugger = lab.run(shop(lab))
    stop = do(debugger, "request 1 messages[0] = 'Plan it all in detail'")

    assert (stop.phase, lab.provider.requests) == ("call_end", 3)
    assert "This is reply 1." in stop.text
    assert "This is reply 3." in stop.text
    assert stop.value["tokens_in"] == do(debugger, "branch 0", "call 1").value["tokens_in"] + 2
    do(debugger, "branch 1", "continue")
    assert (debugger.state["log"][0], lab.provider.requests) == ("This is reply 3.", 3)

    do(debugger, "branch 0", "request 2 item = 'sail'", "continue")
    assert (debugger.state["log"][2], lab.effects[2:]) == ("sail", ["add sail", "last"])


def test_async_tools_keep_their_order(lab):
    @tool
    async def fetch(page: int) -> int:
        """Fetch a page."""
        lab.effects.append(page)
        await asyncio.sleep(0.01 * (3 - page))
        return page

    async def crawl(state):
        return {"log": await asyncio.gather(*(fetch.ainvoke({"page": n}) for n in range(3)))}

    debugger = lab.run(lab.line(crawl), *AGAIN)
    assert (debugger.state["log"], sorted(lab.effects)) == ([0, 1, 2], [0, 1, 2])


def test_somebody_who_is_there_is_asked_once_for_each_tool(lab):
    debugger = lab.run(shop(lab))
    session = debugger.session
    session.choose_replay(ReplayChoices(asks=True))

    def answer(choice):
        question = session.tool_question
        session.answer_tool(choice)
        debugger.wait()
        return question.topic, question.tool

    do(debugger, *AGAIN)
    assert [answer("recorded"), answer("live")] == [("repeat", "add"), ("repeat", "last")]
    assert (debugger.status, lab.effects[2:]) == ("finished", ["last"])
    assert do(debugger, *AGAIN).status == "finished"

    do(debugger, "live none", "rewind 0", "set item = 'sail'", "continue")
    assert answer("recorded") == ("doubt", "last")
    assert debugger.state["log"][2] == "rope"


def test_a_tools_store_writes_and_chunks_are_made_again_and_its_reads_checked(lab):
    @tool
    def remember(fact: str) -> str:
        """Keep a fact, and say whose it is."""
        lab.effects.append(fact)
        lab.get_stream_writer()("remembering")
        lab.get_store().put(("facts",), "last", {"fact": fact})
        return lab.get_store().get(("users",), "me").value["name"]

    def log_in(state):
        lab.get_store().put(("users",), "me", {"name": state["topic"]})

    def learn(state):
        return {"log": [remember.invoke({"fact": "salt"}), lab.gpt.invoke("Hi").text]}

    def recall(state):
        return {"log": [lab.get_store().get(("facts",), "last").value["fact"]]}

    debugger = lab.run(lab.line(log_in, learn, recall).compile(store=lab.InMemoryStore()), *AGAIN)
    assert (debugger.state["log"][::2], lab.effects) == (["tides", "salt"], ["salt"])
    (replayed, _) = debugger.session.calls().rows
    assert replayed.end.event.effects == (("stream", "remembering"),)

    do(debugger, "reply 2 = 'Hello'", "continue")
    assert (debugger.state["log"], lab.effects) == (["tides", "Hello", "salt"], ["salt"])
    do(debugger, "rewind 0", "set topic = 'Ada'", "continue")
    assert (debugger.state["log"][::2], lab.effects) == (["Ada", "salt"], ["salt", "salt"])


def test_an_edited_reply_outlasts_its_nodes_interrupt(lab):
    def draft(state):
        return {"log": [lab.gpt.invoke("Draft").text, lab.interrupt("Send?")]}

    debugger = lab.run(lab.line(draft), "reply 1 = 'Mine'", "continue", "resume 'yes'")
    assert (debugger.state["log"], lab.provider.requests) == (["Mine", "yes"], 1)


def test_a_result_that_cannot_stand_in_for_the_tool_is_not_replayed(lab):
    @tool
    def connect() -> object:
        """Give something that cannot be rebuilt."""
        lab.effects.append("connect")
        return (each for each in "ab")

    def work(state):
        return {"log": list(connect.invoke({}))}

    debugger = lab.run(lab.line(work), *AGAIN)
    assert (debugger.state["log"], lab.effects) == (["a", "b"], ["connect"] * 2)
    assert do(debugger, "call 2").value["reason"] == "its result cannot be rebuilt"


def test_a_router_of_start_and_a_refused_call_are_recorded_and_cannot_be_edited(lab):
    @tool
    def count(up_to: int) -> int:
        """Count."""
        return up_to

    def work(state):
        with pytest.raises(ValueError, match="up_to"):
            count.invoke({"up_to": "many"})

    builder = lab.StateGraph(lab.MessagesState).add_node("work", work).add_edge("work", lab.END)
    builder.add_conditional_edges(lab.START, lambda _: lab.gpt.invoke("?") and "work", ["work"])
    debugger = lab.run(builder, input={"messages": []})

    routed, refused = do(debugger, "calls").value
    assert (routed["node"], refused["error"][:15]) == ("__start__", "ValidationError")
    assert "before the first step" in refusal(debugger, "reply 1 = 'x'")
    assert "refused its arguments" in refusal(debugger, "reply 2 = 1")


def test_a_tool_that_calls_a_model_is_replayed_whole_unless_that_call_is_edited(lab):
    @tool
    def summarise(text: str) -> str:
        """Shorten a text."""
        lab.effects.append(text)
        return lab.gpt.invoke(text).text

    def work(state):
        return {"log": [summarise.invoke({"text": "long"})]}

    debugger = lab.run(lab.line(work))
    spent = do(debugger, "cost").value["cost"]
    assert do(debugger, *AGAIN, "cost").value["saved"] == spent
    assert lab.effects == ["long"]

    do(debugger, "branch 0", "reply 2 = 'Short'", "continue")
    assert (debugger.state["log"], lab.provider.requests) == (["Short"], 1)
    do(debugger, *AGAIN)
    assert (debugger.state["log"], lab.provider.requests) == (["This is reply 1."], 1)


def test_tools_that_one_task_runs_in_threads_are_live_after_one_that_changed(lab):
    cart, added = [], threading.Event()

    @tool
    def add(item: str) -> None:
        """Put an item in the cart."""
        cart.append(item)
        added.set()

    @tool
    def last() -> str:
        """What was added last."""
        return cart[-1]

    def work(state):
        added.clear()
        with ThreadPoolExecutor() as pool:
            pool.submit(add.invoke, {"item": state["topic"]})
            seen = pool.submit(lambda: added.wait() and last.invoke({}))
        return {"log": [seen.result()]}

    debugger = lab.run(lab.line(work), "rewind 0", "set topic = 'sail'", "continue")
    assert debugger.state["log"] == ["sail"]


def test_a_models_cache_neither_hides_an_edit_nor_keeps_it(lab):
    lab.gpt.cache = InMemoryCache()

    def ask(state):
        return {"log": [lab.gpt.invoke("Hello").text]}

    async def again(state):
        return {"log": [(await lab.gpt.ainvoke("Hello")).text]}

    debugger = lab.run(lab.line(ask, again))
    [real, _] = debugger.state["log"]
    assert [row["cost"] > 0 for row in do(debugger, "calls").value] == [True, False]
    do(debugger, "reply 2 = 'made up'", "continue")
    assert debugger.state["log"] == [real, "made up"]
    assert (lab.gpt.invoke("Hello").text, lab.provider.requests) == (real, 1)


@pytest.mark.parametrize(("name", "finish"), [("gpt", "stop"), ("claude", "end_turn")])
def test_an_edited_reply_ends_its_stream_as_the_provider_would(lab, name, finish):
    model = getattr(lab, name)
    model.require_finish_signal = True  # As it is when there is no `base_url`.

    def ask(state):
        first, *rest = model.stream("Hello")
        return {"log": [(whole := first + rest).text, whole.response_metadata["finish_reason"]]}

    debugger = lab.run(lab.line(ask), "reply 1 = 'made up'", "continue")
    assert debugger.state["log"] == ["made up", finish]


def test_an_edit_that_the_program_never_asks_for_is_reported(lab):
    remembered = functools.cache(lambda: lab.gpt.invoke("Hello").text)

    def ask(state):
        return {"log": [remembered()]}

    debugger = lab.run(lab.line(ask), "reply 1 = 'made up'")
    assert "its edit had no effect" in do(debugger, "continue").text
    assert do(debugger, "continue").status == "finished"
