"""The graphs that are measured, written for LangGraph. Each takes its size.

As a script it is the program under the debugger: `workloads.py NAME SIZE`.
"""

import asyncio
import atexit
import operator
import os
import random
import sqlite3
import string
import sys
import tempfile
import uuid
from types import SimpleNamespace
from typing import Annotated, TypedDict

from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Send

CONFIG = {"configurable": {"thread_id": "1"}, "recursion_limit": 10**7}
FOLDER = tempfile.TemporaryDirectory()


class Count(TypedDict):
    n: int


class Log(Count):
    log: Annotated[list, operator.add]


def add_one(state):
    return {"n": state["n"] + 1}


async def add_one_later(state):
    return {"n": state["n"] + 1}


def looping(node, size, schema=Count, saver=None, count=operator.itemgetter("n")):
    builder = StateGraph(schema).add_node("work", node).add_edge(START, "work")
    builder.add_conditional_edges(
        "work", lambda s: "work" if count(s) < size else END, ["work", END]
    )
    return builder.compile(saver)


def sqlite_saver():
    from langgraph.checkpoint.sqlite import SqliteSaver

    path = tempfile.mkdtemp(dir=FOLDER.name) + "/threads.db"
    return SqliteSaver(sqlite3.connect(path, check_same_thread=False))


def postgres_saver():
    """A saver with a schema of its own, on the server that GRAPHDBG_TEST_POSTGRES names."""
    import psycopg
    from langgraph.checkpoint.postgres import PostgresSaver

    # The settings of LangGraph's `from_conn_string`.
    connection = psycopg.connect(
        os.environ["GRAPHDBG_TEST_POSTGRES"],
        autocommit=True,
        prepare_threshold=0,
        row_factory=psycopg.rows.dict_row,
    )
    schema = f"benchmark_{uuid.uuid4().hex}"
    connection.execute(f"CREATE SCHEMA {schema}")
    atexit.register(connection.execute, f"DROP SCHEMA {schema} CASCADE")
    connection.execute(f"SET search_path = {schema}")
    saver = PostgresSaver(connection)
    saver.setup()
    return saver


def stored_bytes(saver):
    """The size of the saver's database, indexes included."""
    connection = getattr(saver, "conn", None)
    if connection is None:
        return 0
    if isinstance(connection, sqlite3.Connection):
        size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return connection.execute(size).fetchone()[0]
    size = """SELECT sum(pg_total_relation_size(oid))::bigint AS bytes FROM pg_class
        WHERE relkind = 'r' AND relnamespace = current_schema()::regnamespace"""
    return connection.execute(size).fetchone()["bytes"]


def loop(size):
    return looping(add_one, size), {"n": 0}


def chain(size):
    builder = StateGraph(Count).add_sequence([(f"n{n}", add_one) for n in range(size)])
    return builder.add_edge(START, "n0").compile(), {"n": 0}


def async_loop(size):
    return looping(add_one_later, size), {"n": 0}


def subgraph(size, depth=1):
    inner = add_one
    for _ in range(depth):
        inner = StateGraph(Count).add_node("inner", inner).add_edge(START, "inner").compile()
    return looping(inner, size), {"n": 0}


def five_levels(size):
    return subgraph(size, depth=5)


def fan_out(size):
    builder = StateGraph(Log).add_node("work", lambda n: {"log": [n]})
    builder.add_conditional_edges(START, lambda _: [Send("work", n) for n in range(size)], ["work"])
    return builder.compile(), {"n": 0}


def in_memory(size):
    from langgraph.checkpoint.memory import InMemorySaver

    return looping(add_one, size, saver=InMemorySaver()), {"n": 0}


def on_sqlite(size):
    return looping(add_one, size, saver=sqlite_saver()), {"n": 0}


def on_postgres(size):
    return looping(add_one, size, saver=postgres_saver()), {"n": 0}


def chat(size, saver=sqlite_saver):
    from langchain_core.messages import AIMessage

    chance = random.Random(0)
    texts = ["".join(chance.choices(string.ascii_letters, k=200)) for _ in range(size)]

    def speak(state):
        return {"messages": [AIMessage(texts[len(state["messages"])])]}

    graph = looping(speak, size, MessagesState, saver(), lambda s: len(s["messages"]))
    return graph, {"messages": []}


def unsaved_chat(size):
    return chat(size, lambda: None)


def chat_on_postgres(size):
    return chat(size, postgres_saver)


def model_and_tool():
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult
    from langchain_core.tools import tool
    from langchain_core.utils.function_calling import convert_to_openai_tool

    class Scripted(BaseChatModel):
        _llm_type = property(lambda self: "scripted")

        def bind_tools(self, tools, **options):
            # As the providers' classes do.
            return self.bind(tools=list(map(convert_to_openai_tool, tools)), **options)

        def _generate(self, messages, *args, **kwargs):
            if messages[-1].type == "tool":
                reply = AIMessage(f"It is {messages[-1].content}.")
            else:
                call = {"name": "add", "args": {"a": 2, "b": 3}, "id": "1"}
                reply = AIMessage("", tool_calls=[call])
            return ChatResult(generations=[ChatGeneration(message=reply)])

    @tool
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    return Scripted(), add


def agent_turns(size):
    """Each turn is a question, a tool call, its result and an answer."""
    from langchain.agents import create_agent

    model, add = model_and_tool()
    agent = create_agent(model, [add], system_prompt="Be brief.")
    return agent, [{"messages": [("user", "2 + 3?")]} for _ in range(size)]


def bare_turns(size):
    """The calls in `agent_turns` with no graph, which no runtime can beat."""
    from langchain_core.messages import HumanMessage, SystemMessage

    (model, add), prompt = model_and_tool(), SystemMessage("Be brief.")
    tools = model.bind_tools([add]).kwargs

    def invoke(given, config):
        for _ in range(size):
            chat = [prompt, HumanMessage("2 + 3?")]
            chat.append(model.invoke(chat, **tools))
            chat.append(add.invoke(chat[-1].tool_calls[0]))
            model.invoke(chat, **tools)

    return SimpleNamespace(invoke=invoke, checkpointer=None), None


def long_chat(size):
    """Twenty steps on top of a conversation that is long already."""

    from langchain_core.messages import AIMessage, HumanMessage

    class Chat(MessagesState):
        n: int

    graph = looping(lambda s: add_one(s) | {"messages": [AIMessage("more")]}, 20, Chat)
    return graph, {"n": 0, "messages": [HumanMessage(f"message {n}") for n in range(size)]}


def growing_list(size):
    return looping(lambda s: add_one(s) | {"log": [f"item {s['n']}"]}, size, Log), {"n": 0}


def recent_items(size):
    """A state that changes at every step and stays the same size, for very long runs."""

    class Recent(Count):
        items: list

    def work(state):
        return add_one(state) | {"items": [*state["items"][-9:], f"item {state['n']}"]}

    return looping(work, size, Recent), {"n": 0, "items": []}


def many_fields(size):
    fields = {f"field{n}": int for n in range(size)}
    schema = TypedDict("Wide", {"n": int, **fields})
    return looping(add_one, 1000, schema), {"n": 0, **dict.fromkeys(fields, 0)}


def pydantic_state(size):
    from pydantic import BaseModel

    class Model(BaseModel):
        n: int
        tags: list[str] = ["a", "b"]

    graph = looping(lambda s: {"n": s.n + 1}, size, Model, count=lambda s: s.n)
    return graph, {"n": 0}


def large_value(size):
    text = random.Random(0).randbytes(size // 2).hex()
    return looping(add_one, 1000, Log), {"n": 0, "log": [text]}


def prints(size):
    def noisy(state):
        for n in range(size):
            print(n)
        return add_one(state)

    return looping(noisy, 1), {"n": 0}


def tokens(size):
    from langchain_core.language_models import GenericFakeChatModel

    def talk(state):
        model = GenericFakeChatModel(messages=iter(["word " * (size // 2)]))
        return {"n": sum(1 for _ in model.stream("go"))}

    return looping(talk, 1), {"n": 0}


def call(name, graph, given):
    if name == "async_loop":
        return asyncio.run(graph.ainvoke(given, CONFIG))
    if name == "agent_turns":
        return [graph.invoke(turn, CONFIG) for turn in given]
    return graph.invoke(given, CONFIG)


if __name__ == "__main__":
    call(sys.argv[1], *globals()[sys.argv[1]](int(sys.argv[2])))
