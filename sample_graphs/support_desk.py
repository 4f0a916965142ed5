"""A supervisor and two agents refund a kettle, a hundred times over. Find the prompt bug.

It needs LangGraph, and no key or network: the model is a stand-in that does as its prompt says.
Things to try: `break call issue_refund`, `continue`, `calls`, `call 7`. Then fix the prompt in
this file, `rewind 0` and `reload`: only the calls that the fix changes are made again.
"""

import json
import re
import time
import uuid
from typing import Any, Literal

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import BaseTool, tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic import BaseModel

SUPERVISOR_PROMPT = """\
You run the support desk of a kitchen shop. Delegate to `orders` to learn what happened to an
order, and to `billing` to move money. Then answer the customer, briefly and kindly."""

ORDERS_PROMPT = """\
You look up orders and their deliveries. Report the facts exactly as the records give them."""

BILLING_PROMPT = """\
You handle refunds. Goods that arrived damaged are refunded in full.
Prices in order records are in euros.
Report what you refunded."""

ORDERS = {"1042": {"item": "kettle", "price": 3400, "paid_by": "card"}}
DELIVERIES = {"1042": {"status": "delivered", "note": "box dented on arrival"}}


@tool
def get_order(order: str) -> dict[str, Any]:
    """What was bought, and how it was paid for."""
    return ORDERS[order]


@tool
def track_parcel(order: str) -> dict[str, Any]:
    """The carrier's record of a delivery."""
    return DELIVERIES[order]


@tool
def issue_refund(order: str, euros: float) -> str:
    """Pay money back to the customer's card."""
    return f"Refunded {euros:.2f} euros for order {order}."


class Delegate(BaseModel):
    """Hand a task to one of the agents."""

    agent: Literal["orders", "billing"]
    task: str


class StandInModel(BaseChatModel):
    """Plays all three roles. It goes by a real model's name, so that its calls have a price."""

    model_name: str = "gpt-4o"

    @property
    def _llm_type(self) -> str:
        return "stand-in"

    def bind_tools(self, tools: Any, **options: Any) -> Any:
        return self.bind(tools=[convert_to_openai_tool(each) for each in tools], **options)

    def _generate(self, messages: list[BaseMessage], *_: Any, **options: Any) -> ChatResult:
        roles = {"Delegate": _supervise, "get_order": _look_up, "issue_refund": _refund}
        prompt, task = messages[0].text, messages[1].text
        results = [str(message.text) for message in messages if message.type == "tool"]
        reply = roles[options["tools"][0]["function"]["name"]](prompt, task, results)
        given, made = count_tokens_approximately(messages), count_tokens_approximately([reply])
        given += len(json.dumps(options["tools"])) // 4
        reply.usage_metadata = {
            "input_tokens": given,
            "output_tokens": made,
            "total_tokens": given + made,
        }
        time.sleep(made / 1000)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def _supervise(prompt: str, task: str, results: list[str]) -> AIMessage:
    if not (order := re.search(r"\d+", task)):
        return AIMessage("Which order is this about?")
    if not results:
        return _calling(Delegate={"agent": "orders", "task": f"Look up order {order[0]}."})
    if len(results) == 1:
        return _calling(Delegate={"agent": "billing", "task": f"It arrived damaged. {results[0]}"})
    return AIMessage(f"We are sorry about the damage. {results[-1]}")


def _look_up(prompt: str, task: str, results: list[str]) -> AIMessage:
    if not (order := re.search(r"\d+", task)):
        return AIMessage("I need the order's number.")
    if not results:
        return _calling(get_order={"order": order[0]}, track_parcel={"order": order[0]})
    facts = re.sub(r'[{}"]', "", ", ".join(results))
    return AIMessage(f"Order {order[0]}. {facts}.")


def _refund(prompt: str, task: str, results: list[str]) -> AIMessage:
    if results:
        return AIMessage(results[-1])
    if len(numbers := re.findall(r"\d+", task)) < 2:
        return AIMessage("I need the order's number and its price.")
    order, price = numbers[:2]
    euros = int(price) / (100 if "cent" in prompt.lower() else 1)
    return _calling(issue_refund={"order": order, "euros": euros})


def _calling(**tools: dict[str, Any]) -> AIMessage:
    calls = [
        {"name": name, "args": arguments, "id": f"call_{uuid.uuid4().hex[:8]}"}
        for name, arguments in tools.items()
    ]
    return AIMessage("", tool_calls=calls)


llm = StandInModel()


def make_agent(name: str, prompt: str, tools: list[BaseTool]) -> Any:
    with_tools = llm.bind_tools(tools)

    def model(state: MessagesState) -> dict[str, Any]:
        return {"messages": [with_tools.invoke([SystemMessage(prompt), *state["messages"]])]}

    agent = StateGraph(MessagesState).add_node(model).add_node(ToolNode(tools))
    agent.add_edge(START, "model").add_edge("tools", "model")
    return agent.add_conditional_edges("model", tools_condition).compile(name=name)


orders_agent = make_agent("orders", ORDERS_PROMPT, [get_order, track_parcel])
billing_agent = make_agent("billing", BILLING_PROMPT, [issue_refund])


def supervisor(state: MessagesState) -> dict[str, Any]:
    prompt = [SystemMessage(SUPERVISOR_PROMPT), *state["messages"]]
    return {"messages": [llm.bind_tools([Delegate]).invoke(prompt)]}


def delegated_to(state: MessagesState) -> str:
    calls = getattr(state["messages"][-1], "tool_calls", None)
    return calls[0]["args"]["agent"] if calls else END


def orders(state: MessagesState) -> dict[str, Any]:
    return _hand_over(orders_agent, state["messages"][-1])


def billing(state: MessagesState) -> dict[str, Any]:
    return _hand_over(billing_agent, state["messages"][-1])


def _hand_over(agent: Any, request: Any) -> dict[str, Any]:
    """An agent sees only its task, and the supervisor only the agent's last word."""
    call = request.tool_calls[0]
    answer = agent.invoke({"messages": [("user", call["args"]["task"])]})["messages"][-1]
    return {"messages": [ToolMessage(answer.text, name=call["name"], tool_call_id=call["id"])]}


builder = StateGraph(MessagesState).add_node(supervisor).add_node(orders).add_node(billing)
builder.add_edge(START, "supervisor")
builder.add_conditional_edges("supervisor", delegated_to, ["orders", "billing", END])
builder.add_edge("orders", "supervisor")
builder.add_edge("billing", "supervisor")
graph = builder.compile(name="support_desk")

if __name__ == "__main__":
    complaint = "The kettle from order 1042 came with a cracked lid. I would like my money back."
    question: Any = {"messages": [("user", complaint)]}
    print(graph.invoke(question)["messages"][-1].text)
