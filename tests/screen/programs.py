"""Programs for the stories. Each follows the header that the `project` fixture supplies."""

CHAIN = """
builder = StateGraph(State)
for name in "a", "b", "c":
    builder.add_node(name, mark(name))
builder.add_edge(START, "a").add_edge("a", "b").add_edge("b", "c").add_edge("c", END)
graph = builder.compile(name="chain")
"""

ORDER = """
def price(state):
    called("price")
    return {"n": 40, "log": ["priced"]}

def size(state):
    return "big" if state["n"] > 100 else "small"

builder = StateGraph(State).add_node(price)
builder.add_node("approve", mark("approve")).add_node("ship", mark("ship"))
builder.add_edge(START, "price")
builder.add_conditional_edges("price", size, {"big": "approve", "small": "ship"})
builder.add_edge("approve", "ship").add_edge("ship", END)
graph = builder.compile(name="order")
"""

FRAGILE = """
def divide(state):
    called("divide")
    parts = state.get("n", 0)
    return {"log": [str(12 // parts)]}

builder = StateGraph(State).add_node("first", mark("first")).add_node(divide)
builder.add_edge(START, "first").add_edge("first", "divide").add_edge("divide", END)
graph = builder.compile(name="fragile")
"""

ASKING = """
def ask(state):
    answer = interrupt({"question": "Ship it?", "total": 40})
    return {"log": [repr(answer)]}

builder = StateGraph(State).add_node(ask).add_edge(START, "ask").add_edge("ask", END)
graph = builder.compile(checkpointer=InMemorySaver(), name="asking")
"""

NESTED = """
inner = StateGraph(State).add_node("x", mark("x")).add_node("y", mark("y"))
inner.add_edge(START, "x").add_edge("x", "y").add_edge("y", END)
builder = StateGraph(State).add_node("sub", inner.compile()).add_node("z", mark("z"))
builder.add_edge(START, "sub").add_edge("sub", "z").add_edge("z", END)
graph = builder.compile(name="nested")
"""

GATED = """
def slow(state):
    print("waiting at the gate")
    while not os.path.exists(os.path.join(os.path.dirname(__file__), "open")):
        time.sleep(0.01)
    return {"log": ["slow"]}

builder = StateGraph(State).add_node("a", mark("a")).add_node(slow)
builder.add_node("b", mark("b")).add_node("c", mark("c"))
builder.add_edge(START, "a").add_edge("a", "slow").add_edge("slow", "b").add_edge("b", "c")
graph = builder.compile(name="gated")
"""

LOOP = """
def count(state):
    print("count", state.get("n", 0))
    return {"n": state.get("n", 0) + 1}

builder = StateGraph(State).add_node(count).add_edge(START, "count")
builder.add_conditional_edges("count", lambda state: "count" if state["n"] < 300 else END)
graph = builder.compile(name="loop")
"""

AGENT = """
from langchain_core.messages import AIMessage, ToolMessage

def model(state):
    if state["messages"][-1].type == "tool":
        usage = {"input_tokens": 1200, "output_tokens": 7, "total_tokens": 1207}
        return {"messages": [AIMessage("It is sunny in Porto.", usage_metadata=usage)]}
    call = {"name": "weather", "args": {"city": "Porto"}, "id": f"call{len(state['messages'])}"}
    return {"messages": [AIMessage("", tool_calls=[call])]}

def tools(state):
    call = state["messages"][-1].tool_calls[0]
    return {"messages": [ToolMessage("24 degrees, clear", tool_call_id=call["id"])]}

def next_move(state):
    return "tools" if state["messages"][-1].tool_calls else END

builder = StateGraph(MessagesState).add_node(model).add_node(tools).add_edge(START, "model")
builder.add_conditional_edges("model", next_move, ["tools", END]).add_edge("tools", "model")
graph = builder.compile(checkpointer=InMemorySaver(), name="agent")
"""

BOOKING = """
import pydantic

class Booking(pydantic.BaseModel):
    guest: str
    nights: int = pydantic.Field(2, gt=0)
    room: Literal["single", "double"] = "single"
    breakfast: bool = False
    wishes: list[str] = []
    api_key: str = ""

builder = StateGraph(Booking).add_node("book", lambda booking: {}).add_edge(START, "book")
graph = builder.compile(name="hotel")
"""
