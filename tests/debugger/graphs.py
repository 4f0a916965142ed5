"""Programs that several tests debug. Each follows the header in conftest.py."""

LINE = """
builder = StateGraph(State).add_sequence([(name, mark(name)) for name in "abc"])
graph = builder.add_edge(START, "a").add_edge("c", END).compile()
"""

ROUTED = """
def choose(state):
    called("choose")
    return "high" if state["n"] > 5 else "low"

builder = StateGraph(State)
for name in "a", "low", "high", "always":
    builder.add_node(name, mark(name))
builder.add_edge(START, "a").add_edge("a", "always")
builder.add_conditional_edges("a", choose, ["low", "high"])
graph = builder.compile()
"""

LOOP = """
def count(state):
    called("count")
    return {"n": state["n"] + 1, "log": [f"lap {state['n']}"]}

builder = StateGraph(State).add_node(count).add_node("done", mark("done"))
builder.add_edge(START, "count")
builder.add_conditional_edges("count", lambda s: "count" if s["n"] < 10 else "done")
graph = builder.compile()
"""

NESTED = """
class Inner(TypedDict):
    n: int
    note: str

def double(state):
    called("double")
    return {"n": state["n"] * 2}

def describe(state):
    called("describe")
    return {"note": f"n={state['n']}", "n": state["n"] + 1}

inner = StateGraph(Inner).add_sequence([double, describe]).add_edge(START, "double").compile()
builder = StateGraph(State).add_sequence([("a", mark("a")), ("sub", inner), ("z", mark("z"))])
graph = builder.add_edge(START, "a").compile()
"""

FAN = """
class Jobs(State):
    items: list[int]

def work(item):
    called(f"work{item}")
    return {"log": [str(12 // item)]}

builder = StateGraph(Jobs).add_node(work).add_node("gather", mark("gather"))
builder.add_conditional_edges(START, lambda s: [Send("work", i) for i in s["items"]], ["work"])
graph = builder.add_edge("work", "gather").compile()
"""

JOIN = """
builder = StateGraph(State)
for name in "quick", "slow1", "slow2", "meet":
    builder.add_node(name, mark(name))
builder.add_node("last", mark("last"), defer=True)
builder.add_node("sent", lambda arg: called("sent") or {"log": [arg]})
builder.add_edge(START, "quick").add_edge(START, "slow1").add_edge("slow1", "slow2")
builder.add_edge(["quick", "slow2"], "meet").add_edge("quick", "last")
builder.add_conditional_edges("quick", lambda s: [Send("sent", "x"), Send("sent", "y")], ["sent"])
graph = builder.compile()
"""

ASKING = """
def ask(state):
    called("ask")
    return {"log": [interrupt("seat?")]}

builder = StateGraph(State).add_sequence([("a", mark("a")), ask, ("z", mark("z"))])
graph = builder.add_edge(START, "a").compile(checkpointer=InMemorySaver())
"""
