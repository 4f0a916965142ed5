"""The rules for agents and threads, in other spellings: raw clients, functions, async, turns."""

import linecache
import textwrap

import pytest

from driving import do
from findings.cases import Bug, each

HEADER = """
import collections, json, threading, time
from langchain_core.messages import RemoveMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import RetryPolicy
from findings.scripted import (
    calls, chat_model, raw_anthropic, raw_openai, raw_responses, refuses, says
)

class Raw(TypedDict):
    chat: Annotated[list, operator.add]

USER = {"role": "user", "content": "Fare?"}
INPUT = {"chat": [USER], "messages": [USER]}
FARE = {"name": "fare", "parameters": {"type": "object"}}
FUNCTIONS = [{"type": "function", "function": FARE}]
CLAUDE_TOOLS = [{"name": "fare", "input_schema": {"type": "object"}}]

def results(reply, text="9"):
    return [{"role": "tool", "tool_call_id": c["id"], "content": text} for c in reply["tool_calls"]]

def raw_loop(agent, act, goes_on=lambda state: "tool_calls" in state["chat"][-1]):
    builder = build(Raw, "START agent, act agent", agent=agent, act=act)
    return builder.add_conditional_edges("agent", lambda s: "act" if goes_on(s) else END)

def tool_loop(model, tools, **options):
    def agent(state):
        return {"messages": [model.invoke(state["messages"])]}
    builder = build(MessagesState, "START agent, tools agent", agent=agent)
    builder.add_node("tools", ToolNode(tools), **options)
    return builder.add_conditional_edges("agent", tools_condition)

def saved(builder):
    return builder.compile(checkpointer=InMemorySaver())

@tool
def price(to: str) -> str:
    "What a ticket costs."
    return "9"
"""
LONG = "'Be kind to travellers. ' * 300"

BUGS = {
    "Anthropic's results after some text": Bug(
        "error unanswered-tool-call agent fare act",
        """
        ask = raw_anthropic(calls("fare"), refuses())
        def act(state):
            done = {"type": "tool_result", "tool_use_id": state["chat"][-1]["content"][0]["id"]}
            return {"chat": [{"role": "user", "content": said} for said in ("Here:", [done])]}
        def agent(state):
            return {"chat": [ask(state["chat"], tools=CLAUDE_TOOLS)]}
        builder = raw_loop(agent, act, lambda state: True)
        """,
    ),
    "a new turn after a failed tool": Bug(
        "error unanswered-tool-call agent price",
        """
        model = chat_model(calls("price"), refuses()).bind_tools([price])
        def agent(state):
            return {"messages": [model.invoke(state["messages"])]}
        def pay(state):
            raise OSError("no line")
        graph = saved(chain(MessagesState, agent=agent, pay=pay))
        THEN = ["turn {'messages': 'Hello?'}"]
        """,
    ),
    "a call removed without its result": Bug(
        "error orphaned-tool-result agent price tidy",
        """
        model = chat_model(calls("price"), refuses()).bind_tools([price])
        def agent(state):
            return {"messages": [model.invoke(state["messages"])]}
        def tidy(state):
            return {"messages": [RemoveMessage(id=each.id) for each in state["messages"][:-1]]}
        edges = "START agent tools tidy agent"
        builder = build(MessagesState, edges, agent=agent, tools=ToolNode([price]), tidy=tidy)
        """,
    ),
    "Responses given only the output": Bug(
        "error orphaned-tool-result agent fare",
        """
        ask = raw_responses(calls("fare"), refuses())
        def agent(state):
            (use,) = ask([USER], tools=[{"type": "function", **FARE}])
            ask([USER, {"type": "function_call_output", "call_id": use["call_id"], "output": "9"}])
        builder = chain(Raw, agent=agent)
        """,
    ),
    "a system role given to Anthropic": Bug(
        "error system-message-midway agent",
        """
        ask = raw_anthropic(refuses())
        def agent(state):
            ask([*state["chat"], {"role": "system", "content": "Be brief."}])
        builder = chain(Raw, agent=agent)
        """,
    ),
    "a plain function that keeps failing": Bug(
        "warning repeated-tool-call agent",
        """
        ask = raw_openai(*[calls("fare")] * 4, says("Sorry."))
        def agent(state):
            return {"chat": [ask(state["chat"][-2:], tools=FUNCTIONS)]}
        def act(state):
            return {"chat": results(state["chat"][-1], f"Error at {time.time()}: no date")}
        builder = raw_loop(agent, act)
        """,
    ),
    "the same result until the limit": Bug(
        "warning repeated-tool-call agent",
        """
        builder = tool_loop(chat_model(calls("price")).bind_tools([price]), [price])
        CONFIG = {"recursion_limit": 9}
        """,
    ),
    "arguments that json.loads refuses": Bug(
        "warning invalid-tool-call agent fare",
        """
        ask = raw_openai(calls("fare", arguments='{"to": Ayr}'))
        def agent(state):
            json.loads(ask([USER], tools=FUNCTIONS)["tool_calls"][0]["function"]["arguments"])
        builder = chain(Raw, agent=agent)
        """,
    ),
    "the unbound model is the one called": Bug(
        "warning tools-not-bound agent price",
        """
        model = chat_model(says("About 5."))
        with_tools = model.bind_tools([price])
        builder = tool_loop(model, [price])
        """,
    ),
    "a raw client given no tools": Bug(
        "warning tools-not-bound agent",
        """
        ask = raw_openai(says("About 5."))
        builder = build(Raw, "START agent", agent=lambda s: {"chat": [ask(s["chat"])]}, act=idle)
        route = lambda state: "act" if "tool_calls" in state["chat"][-1] else END
        builder.add_conditional_edges("agent", route)
        """,
    ),
    "a router that reads OpenAI's shape in Anthropic's": Bug(
        "warning tool-call-never-run agent fare",
        """
        ask = raw_anthropic(calls("fare"))
        def fare(to):
            return "9"
        builder = raw_loop(lambda state: {"chat": [ask(state["chat"], tools=CLAUDE_TOOLS)]}, idle)
        """,
    ),
    "a table of functions that lacks one": Bug(
        "warning tool-missing-from-node act fare",
        """
        ask = raw_openai(calls("fare"))
        def act(state):
            {"times": print}[state["chat"][-1]["tool_calls"][0]["function"]["name"]]()
        builder = raw_loop(lambda state: {"chat": [ask(state["chat"], tools=FUNCTIONS)]}, act)
        """,
    ),
    "prose in place of a JSON schema": Bug(
        "warning structured-output-missing agent Fare",
        """
        ask = raw_openai(says("Nine pounds."))
        def agent(state):
            shape = {"type": "json_schema", "json_schema": {"name": "Fare", "schema": {}}}
            json.loads(ask([USER], response_format=shape)["content"])
        builder = chain(Raw, agent=agent)
        """,
    ),
    "Anthropic's token limit": Bug(
        "warning reply-cut-short agent max_tokens",
        """
        ask = raw_anthropic(says("It is", "max_tokens"))
        builder = chain(Raw, agent=lambda state: {"chat": [ask(state["chat"])]})
        """,
    ),
    "a filter, in an async node": Bug(
        "warning reply-cut-short agent content_filter",
        """
        model = chat_model(says("", "content_filter"))
        async def agent(state):
            return {"messages": [await model.ainvoke(state["messages"])]}
        builder = chain(MessagesState, agent=agent)
        """,
    ),
    "a summary put before the last messages": Bug(
        "warning trim-has-no-effect shorten messages",
        """
        def shorten(state):
            return {"messages": [SystemMessage("So far: hello."), *state["messages"][-2:]]}
        builder = chain(MessagesState, shorten=shorten)
        INPUT = {"messages": ["a", "b", "c", "d"]}
        """,
    ),
    "a reply's text, not in a list": Bug(
        "warning reply-stored-as-human agent messages",
        """
        model = chat_model(says("Nine."))
        builder = chain(MessagesState, agent=lambda s: {"messages": model.invoke("Fare?").text})
        """,
    ),
    "a tool's goto is dropped": Bug(
        "warning tool-command-dropped act hand_over",
        """
        @tool
        def hand_over() -> Command:
            "Ask a colleague."
            return Command(goto="colleague")
        async def act(state):
            await hand_over.ainvoke({})
        builder = build(State, "START act, START colleague", act=act, colleague=idle)
        """,
    ),
    "a retry of a node that called a sub-agent": Bug(
        "warning retry-repeats-tool book price",
        """
        inner = chain(State, pay=lambda state: {"text": price.invoke({"to": "Ayr"})}).compile()
        tries = iter([False, True])
        def book(state):
            inner.invoke({})
            if not next(tries):
                raise ConnectionError("no printer")
        builder = build(State, "START book")
        builder.add_node(book, retry_policy=RetryPolicy(initial_interval=0.001, jitter=False))
        """,
    ),
    "a request near the limit in the model's profile": Bug(
        "warning near-context-limit agent price",
        """
        replies = calls("price"), says("Nine.", tokens=900)
        model = chat_model(*replies, profile={"max_input_tokens": 1000})
        @tool("price")
        def wordy(to: str) -> str:
            "What a ticket costs."
            return "9 " * 900
        builder = tool_loop(model.bind_tools([wordy]), [wordy])
        """,
    ),
    "a raw request near the listed limit": Bug(
        "warning near-context-limit agent",
        """
        ask = raw_openai(says("Nine.", tokens=120_000))
        builder = chain(Raw, agent=lambda state: {"chat": [ask(state["chat"])]})
        """,
    ),
    "a request refused as too long": Bug(
        "warning near-context-limit agent",
        """
        ask = raw_anthropic(refuses("prompt is too long: 210000 tokens > 200000 maximum"))
        builder = chain(Raw, agent=lambda state: {"chat": [ask(state["chat"])]})
        """,
    ),
    "a time at the start of the system prompt": Bug(
        "hint changing-prompt-prefix agent",
        f"""
        ask = raw_anthropic(says("Nine.", tokens=2000))
        def agent(state):
            for second in range(2):
                ask([USER], system=f"It is 10:00:0{{second}}. " + {LONG})
        builder = chain(Raw, agent=agent)
        """,
    ),
    "a time in the first message": Bug(
        "hint changing-prompt-prefix agent",
        f"""
        model = chat_model(says("Nine.", tokens=2000))
        def agent(state):
            model.invoke([SystemMessage(f"It is {{time.time()}}."), HumanMessage({LONG})])
        builder = chain(Raw, agent=agent)
        THEN = ["turn {{'chat': []}}"]
        """,
    ),
    "a static interrupt with no checkpointer": Bug(
        "warning interrupt-without-checkpointer pay",
        """
        graph = chain(State, ask=idle, pay=idle).compile(interrupt_before=["pay"])
        """,
    ),
    "new input at a static interrupt": Bug(
        "warning new-input-while-paused pay None",
        """
        builder = chain(State, ask=idle, pay=idle)
        graph = builder.compile(checkpointer=InMemorySaver(), interrupt_before=["pay"])
        if __name__ == "__main__":
            for n in 1, 2:
                graph.invoke({"n": n}, {"configurable": {"thread_id": "t"}})
        """,
    ),
    "a thread id and no checkpointer": Bug(
        "warning memory-lost-between-turns t",
        """
        graph = chain(MessagesState, agent=lambda state: {"messages": [AIMessage("Hm.")]}).compile()
        if __name__ == "__main__":
            for line in "I am tall.", "Am I tall?":
                graph.invoke({"messages": line}, {"configurable": {"thread_id": "t"}})
        """,
    ),
    "the last result given back as the input": Bug(
        "warning history-resent log",
        """
        graph = saved(chain(State, agent=lambda state: {"log": [len(state["log"])]}))
        INPUT = {"log": ["hello"]}
        THEN = ["turn {'log': [*log, 'again']}"]
        """,
    ),
    "a part of the second question changes": Bug(
        "hint question-changes-on-resume pay",
        """
        class Prices:
            now = property(lambda self, numbers=iter(range(9)): next(numbers))
        def pay(state):
            interrupt("Pay?")
            interrupt({"to": "Ayr", "pounds": Prices().now})
        graph = saved(chain(State, pay=pay))
        """,
    ),
    "a wait inside an async tool": Bug(
        "hint blocking-call-in-async tools slow",
        """
        @tool("price")
        async def slow(to: str) -> str:
            "What a ticket costs."
            threading.Event().wait(1.6)
            return "9"
        model = chat_model(calls("price"), says("Nine.")).bind_tools([slow])
        async def agent(state):
            return {"messages": [await model.ainvoke(state["messages"])]}
        builder = build(MessagesState, "START agent, tools agent", agent=agent)
        builder.add_node("tools", ToolNode([slow]))
        builder.add_conditional_edges("agent", tools_condition)
        """,
    ),
    "a model that is never shown its tool's result": Bug(
        "warning repeated-tool-call agent",
        """
        model = (lambda messages: messages[:1]) | chat_model(calls("price")).bind_tools([price])
        builder = tool_loop(model, [price])
        CONFIG = {"recursion_limit": 7}
        """,
    ),
    "a repeat with a reminder after each result": Bug(
        "warning repeated-tool-call agent",
        """
        model = (lambda messages: [*messages, "Be quick."]) | chat_model(calls("price"))
        builder = tool_loop(model, [price])
        CONFIG = {"recursion_limit": 9}
        """,
    ),
    "a loop that reads the finish reason only to find tool calls": Bug(
        "warning reply-cut-short agent length",
        """
        model = chat_model(says("It is", "length"))
        def agent(state):
            why = model.invoke("Fare?").response_metadata
            return {"n": int(why["finish_reason"] == "tool_calls")}
        builder = chain(State, agent=agent)
        """,
    ),
    "a call to a tool that another file defines": Bug(
        "warning tool-call-never-run agent book",
        """
        ask = raw_openai(calls("book"))
        agent = lambda state: {"chat": [ask(state["chat"], tools=FUNCTIONS)]}
        builder = raw_loop(agent, idle, lambda state: "function_call" in state["chat"][-1])
        """,
    ),
    "a tool that its node says is not found": Bug(
        "warning tool-missing-from-node agent fare act",
        """
        ask = raw_openai(calls("fare"), says("Sorry."))
        builder = raw_loop(
            lambda state: {"chat": [ask(state["chat"], tools=FUNCTIONS)]},
            lambda state: {"chat": results(state["chat"][-1], "Tool 'fare' not found")},
        )
        """,
    ),
    "a tool that its node raises for": Bug(
        "warning tool-missing-from-node agent fare act",
        """
        ask = raw_openai(calls("fare"))
        def act(state):
            raise ValueError("Unknown tool: fare")
        builder = raw_loop(lambda state: {"chat": [ask(state["chat"], tools=FUNCTIONS)]}, act)
        """,
    ),
    "a sub-agent's reply as bare text": Bug(
        "warning reply-stored-as-human desk messages",
        """
        inner = tool_loop(chat_model(says("Nine.")).bind_tools([price]), [price]).compile()
        desk = lambda state: {"messages": [inner.invoke(state)["messages"][-1].content]}
        builder = chain(MessagesState, desk=desk, after=idle)
        """,
    ),
    "a chain with no tools as a node": Bug(
        "warning tools-not-bound agent price",
        """
        agent = (lambda s: s["messages"]) | chat_model(says("Ten.")) | (lambda m: {"messages": m})
        builder = build(MessagesState, "START agent", agent=agent, tools=ToolNode([price]))
        builder.add_conditional_edges("agent", tools_condition)
        """,
    ),
    "a trim in a decorated hook": Bug(
        "warning trim-has-no-effect shorten.before_model messages",
        """
        from langchain.agents import create_agent, middleware
        @middleware.before_model
        def shorten(state, runtime):
            return {"messages": state["messages"][-2:]}
        graph = create_agent(chat_model(says("Nine.")), [], middleware=[shorten])
        INPUT = {"messages": ["a", "b", "c"]}
        """,
    ),
}

# The native runtime gives every value back exactly, and has no functional API.
ONLY_ON_LANGGRAPH = {
    "a tool node with a fallback": Bug(
        "warning tools-not-bound agent price",
        """
        from langchain_core.runnables import RunnableLambda
        model = chat_model(says("Ten."))
        agent = lambda state: {"messages": [model.invoke(state["messages"])]}
        tools = ToolNode([price]).with_fallbacks([RunnableLambda(idle)])
        builder = build(MessagesState, "START agent", agent=agent, tools=tools)
        builder.add_conditional_edges("agent", tools_condition)
        """,
    ),
    "a nested defaultdict, in the next turn": Bug(
        "warning value-changes-when-saved count defaultdict",
        """
        def count(state):
            if not state.get("data"):
                return {"data": {"votes": collections.defaultdict(int, a=1)}}
        graph = saved(chain(State, count=count))
        THEN = ["turn {'n': 1}"]
        """,
    ),
    "a functional loop that answers one call of two": Bug(
        "error unanswered-tool-call think times",
        """
        from langgraph.func import entrypoint, task
        ask = raw_openai(calls("fare", "times"), refuses())
        @task
        def think(chat):
            return ask(chat, tools=FUNCTIONS)
        @entrypoint()
        def graph(given):
            reply = think([USER]).result()
            return think([USER, reply, results(reply)[0]]).result()
        """,
    ),
}
BUGS |= ONLY_ON_LANGGRAPH

HEALTHY = {
    "a call that the caller refuses with a result of its own": """
        model = chat_model(calls("price"), says("Very well.")).bind_tools([price])
        graph = tool_loop(model, [price]).compile(InMemorySaver(), interrupt_before=["tools"])
        if __name__ == "__main__":
            config = {"configurable": {"thread_id": "1"}}
            (use,) = graph.invoke({"messages": "Fare?"}, config)["messages"][-1].tool_calls
            graph.invoke({"messages": [ToolMessage("No.", tool_call_id=use["id"])]}, config)
    """,
    "a call that a guard takes back": """
        model = chat_model(calls("price")).bind_tools([price])
        agent = lambda state: {"messages": [model.invoke(state["messages"])]}
        guard = lambda state: {"messages": [RemoveMessage(id=state["messages"][-1].id)]}
        nodes = {"agent": agent, "guard": guard, "tools": ToolNode([price])}
        builder = build(MessagesState, "START agent guard", **nodes)
        builder.add_conditional_edges("guard", tools_condition)
    """,
    "a call that the router takes as the sign to end": """
        ask = raw_openai(calls("done"))
        agent = lambda state: {"chat": [ask(state["chat"], tools=FUNCTIONS)]}
        builder = build(Raw, "START agent", agent=agent, act=idle)
        def route(state):
            name = state["chat"][-1]["tool_calls"][0]["function"]["name"]
            return END if name == "done" else "act"
        builder.add_conditional_edges("agent", route)
    """,
    "a cut reply that a helper marks": """
        model = chat_model(says("It is", "length"))
        def ask():
            reply = model.invoke("Fare?")
            return reply.text + "..." * (reply.response_metadata["finish_reason"] == "length")
        builder = chain(State, agent=lambda state: {"text": ask()})
    """,
    "a cut reply that is asked for again": """
        model = chat_model(says("It is", "length"), says("It is nine."))
        def agent(state):
            while not model.invoke("Fare?").text.endswith("."):
                pass
        builder = chain(State, agent=agent)
    """,
    "an edit that finds nothing to change": """
        def redact(state):
            asked = state["messages"][::2]
            return {"messages": [m.model_copy(update={"content": m.text.strip()}) for m in asked]}
        builder = chain(MessagesState, redact=redact)
        INPUT = {"messages": ["a", "b", "c"]}
    """,
    "an agent with no memory that is given another's config": """
        builder = chain(MessagesState, agent=lambda state: {"messages": [AIMessage("Hm.")]})
        if __name__ == "__main__":
            graphs = builder.compile(), saved(builder)
            for line in "a", "b":
                for graph in graphs:
                    graph.invoke({"messages": line}, {"configurable": {"thread_id": "1"}})
    """,
    "a reply's text, kept across a pause": """
        builder = chain(State, write=lambda state: {"text": AIMessage("Hi.").text},
            ask=lambda state: {"n": interrupt("Go?")})
        graph = builder.compile(checkpointer=InMemorySaver())
        if __name__ == "__main__":
            for given in {"n": 0}, Command(resume=1):
                graph.invoke(given, {"configurable": {"thread_id": "1"}})
    """,
    "a whole loop on OpenAI's shapes": """
        ask = raw_openai(calls("fare", "fare"), calls("fare"), says("Nine."))
        def fare(to): ...
        builder = raw_loop(
            lambda state: {"chat": [ask(state["chat"], tools=FUNCTIONS)]},
            lambda state: {"chat": results(state["chat"][-1])},
        )
    """,
    "two calls on Anthropic's shapes, answered in one message": """
        ask = raw_anthropic(calls("fare", "fare"), says("Nine."))
        def agent(state):
            reply = ask([USER], tools=CLAUDE_TOOLS)
            done = [{"type": "tool_result", "tool_use_id": use["id"]} for use in reply["content"]]
            ask([USER, reply, {"role": "user", "content": [*done, {"type": "text", "text": "Go"}]}])
        builder = chain(Raw, agent=agent)
    """,
    "Responses with two calls, and with its history on the server": """
        ask = raw_responses(calls("fare", "fare"), says("Nine."))
        def agent(state):
            uses = ask([USER], tools=[{"type": "function", **FARE}])
            output = {"type": "function_call_output", "output": "9"}
            done = [{**output, "call_id": use["call_id"]} for use in uses]
            ask([USER, *uses, *done])
            ask(done, previous_response_id="r1")
        builder = chain(Raw, agent=agent)
    """,
    "a system message midway that is taken, or refused for another reason": """
        ask, busy = raw_openai(says("Nine."), refuses()), raw_anthropic(refuses(status=429))
        def agent(state):
            for each in ask, ask, busy:
                try:
                    each([USER, {"role": "system", "content": "Be brief."}])
                except Exception:
                    pass
        builder = chain(Raw, agent=agent)
    """,
    "one call with other arguments each time": """
        pages = [calls("price", arguments=json.dumps({"to": str(page)})) for page in range(5)]
        builder = tool_loop(chat_model(*pages, says("Nine.")).bind_tools([price]), [price])
    """,
    "bad arguments, a made-up tool and prose, each asked about again": """
        class Fare(BaseModel):
            to: str
        replies = calls("price", arguments="{"), calls("guess"), calls("price"), says("Nine.")
        model = chat_model(*replies).bind_tools([price])
        strict = chat_model(says("Nine."), calls("Fare")).bind_tools([Fare], tool_choice="any")
        def agent(state):
            while not strict.invoke("Fare?").tool_calls:
                pass
        def retrying(state):
            while (reply := model.invoke(state["messages"])).invalid_tool_calls:
                pass
            return {"messages": [reply]}
        nodes = {"agent": agent, "retrying": retrying, "tools": ToolNode([price])}
        builder = build(MessagesState, "START agent retrying, tools retrying", **nodes)
        builder.add_conditional_edges("retrying", tools_condition)
    """,
    "tools that are offered and not needed": """
        builder = tool_loop(chat_model(says("Hello.")).bind_tools([price]), [price])
    """,
    "a call that a person refuses": """
        model = chat_model(calls("price")).bind_tools([price])
        def review(state):
            return Command(goto=END if interrupt("Go on?") == "yes" else "tools")
        agent = lambda state: {"messages": [model.invoke(state["messages"])]}
        nodes = {"agent": agent, "review": review, "tools": ToolNode([price])}
        graph = saved(build(MessagesState, "START agent review", **nodes))
    """,
    "a call that a subgraph leaves to its parent": """
        model = chat_model(calls("price")).bind_tools([price])
        inner = chain(MessagesState, think=lambda s: {"messages": [model.invoke(s["messages"])]})
        builder = chain(MessagesState, inner=inner.compile(), tools=ToolNode([price]))
    """,
    "a reply that is continued": """
        model = chat_model(says("It is", "length"), says(" nine."))
        def agent(state):
            while model.invoke("Fare?").response_metadata["finish_reason"] == "length":
                pass
        builder = chain(Raw, agent=agent)
    """,
    "a limit of one token": """
        model = chat_model(says("Y", "length"), max_tokens=1)
        builder = chain(State, agent=lambda state: {"text": model.invoke("Yes?").text})
    """,
    "an edit of two messages, and a real trim": """
        def redact(state):
            return {"messages": [m.model_copy(update={"name": "x"}) for m in state["messages"][:2]]}
        def shorten(state):
            return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), *state["messages"][-2:]]}
        builder = chain(MessagesState, redact=redact, shorten=shorten)
        INPUT = {"messages": ["a", "b", "c"]}
    """,
    "a critic's reply given as the user's on purpose": """
        model = chat_model(says("Too long."))
        critic = lambda state: {"messages": [HumanMessage(model.invoke(state["messages"]).text)]}
        builder = chain(MessagesState, critic=critic)
    """,
    "a guard that adds no message": """
        class Guarded(MessagesState):
            safe: bool
        def screen(state):
            return {"safe": "clear" not in state["messages"][-1].text, "messages": []}
        builder = chain(Guarded, screen=screen)
    """,
    "a tool called twice, with no retry between": """
        def twice(state):
            return {"items": [price.invoke({"to": "Ayr"}), price.invoke({"to": "Ayr"})]}
        builder = chain(State, twice=twice)
    """,
    "a time at the end of the prompt, and a request well within its limit": f"""
        model = chat_model(says("Nine.", tokens=2000))
        def agent(state):
            for second in range(2):
                model.invoke([SystemMessage({LONG} + f"It is {{second}}."), HumanMessage("Fare?")])
        builder = chain(Raw, agent=agent)
    """,
    "an effect only in the branch that does not pause": """
        def review(state):
            for name in ["send"]:
                if name != "send":
                    price.invoke({"to": name})
                    continue
                elif name:
                    interrupt({"allow": name})
                else:
                    price.invoke({"to": name})
        graph = saved(chain(State, review=review))
    """,
    "the same words in two turns, and a history with its ids": """
        graph = saved(chain(MessagesState, agent=lambda state: {"messages": [AIMessage("Hm.")]}))
        THEN = ["turn {'messages': ['Fare?']}", "turn {'messages': [*messages, 'More']}"]
    """,
    "an agent rebuilt on one saver, a deleted thread, and a caller that keeps the history": """
        builder = chain(MessagesState, agent=lambda state: {"messages": [AIMessage("Hm.")]})
        if __name__ == "__main__":
            saver, history = InMemorySaver(), []
            for line in "a", "b", "c":
                config = {"configurable": {"thread_id": "kept"}}
                builder.compile(checkpointer=saver).invoke({"messages": line}, config)
                saver.delete_thread("kept") if line == "b" else None
                config = {"configurable": {"thread_id": "own"}}
                graph = builder.compile(checkpointer=InMemorySaver())
                history = graph.invoke({"messages": [*history, line]}, config)["messages"]
    """,
}


@pytest.fixture
def finish(bench, monkeypatch, request):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("PYTHONPATH", str(request.path.parents[1]))

    def finish(source):
        return bench.finish_all(HEADER + textwrap.dedent(source))

    return finish


@each(BUGS)
def test_bug(finish, engine, case):
    if engine == "native" and case in ONLY_ON_LANGGRAPH.values():
        pytest.skip("needs LangGraph")
    debugger = finish(case.source)
    assert case.as_explained_by(debugger.findings) == case.expected
    if debugger.status == "failed":
        assert debugger.findings[0].message in do(debugger, "where").text.splitlines()[1]


@each(HEALTHY)
def test_healthy(finish, case):
    debugger = finish(case)
    assert (debugger.status, debugger.findings) == ("finished", [])


CAUSES = {
    "a reply kept without its calls": """
        ask = raw_openai(calls("fare"), refuses())
        def agent(state):
            reply = ask(state["chat"], tools=FUNCTIONS)
            REPLIES.append(reply)
            return {"chat": [{"role": "assistant", "content": reply["content"]}]}  # Here.
        REPLIES = []
        builder = raw_loop(agent, lambda state: {"chat": results(REPLIES[0])}, lambda state: True)
    """,
    "a tool that failed in the turn before": """
        @tool
        def pay(to: str):
            "Pay."
            raise OSError("no line")  # Here.
        graph = saved(tool_loop(chat_model(calls("pay"), refuses()), [pay]))
        THEN = ["turn {'messages': 'Hello?'}"]
    """,
    "a task": """
        from langgraph.func import entrypoint, task
        model = chat_model(says("It is", "length"))
        @task
        def write():
            return model.invoke("Fare?").text  # Here.
        @entrypoint()
        def graph(request):
            return write().result()
    """,
}


@pytest.mark.parametrize("engine", ["langgraph"])
@each(CAUSES)
def test_a_finding_points_to_the_line_of_its_cause(finish, case):
    (finding,) = finish(case).findings
    assert linecache.getline(finding.file, finding.line).endswith("# Here.\n")


def test_a_graph_of_a_served_project_needs_no_checkpointer(finish, bench):
    (bench.folder / "langgraph.json").write_text("{}")
    assert (
        finish("builder = chain(State, ask=lambda state: {'text': interrupt('Go?')})").findings
        == []
    )


def test_a_warning_that_does_not_explain_a_failure_is_not_put_above_it(finish):
    debugger = finish("builder = chain(State, a=lambda s: {'nn': 1}, b=lambda s: 1 / 0)")
    assert [finding.rule for finding in debugger.findings] == ["unknown-key"]
    assert "unknown-key" not in do(debugger, "where").text


@pytest.mark.slow
def test_two_graphs_with_the_same_node_names_each_have_their_finding(finish):
    source = """
        def build_one():
            return chain(State, a=lambda state: {"nn": 1}).compile()
        other = chain(State, a=lambda state: {"nn": 2}).compile()
        if __name__ == "__main__":
            for graph in build_one(), build_one(), other:
                graph.invoke({})
    """
    assert [noted.times for noted in finish(source).session.findings().findings] == [2, 1]
