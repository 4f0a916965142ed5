"""A supervisor with two sub-agents, middleware, an approval and a store. The model is scripted."""

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelCallLimitMiddleware
from langchain_core.documents import Document
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store
from langgraph.store.memory import InMemoryStore

REFUNDED = """\
I'm sorry about the kettle. Here is what I did:

- Checked order **A-1042**
- {result}

You don't need to send it back."""
TOO_LATE = "I'm sorry about the kettle. It is too late for a refund, but we will **repair** it."


def supervise(messages):
    results = [each.text for each in messages if each.type == "tool"]
    if not results:
        return "", "ask_orders", {"request": "When was order A-1042 delivered?"}
    if messages[-1].type == "human":
        return ("You're welcome!",)
    if "45 days" in results[0]:
        return (TOO_LATE,)
    if len(results) == 1:
        return "", "ask_policy", {"request": "Do we refund damaged items?"}
    if len(results) == 2:
        return "The order qualifies.", "issue_refund", {"order": "A-1042", "amount": 59.9}
    return (REFUNDED.format(result=results[-1]),)


def look_up(messages):
    if messages[-1].type != "tool":
        return "", "lookup_order", {"order": "A-1042"}
    return (f"It was delivered {45 if '45' in messages[-1].text else 6} days ago.",)


def advise(messages):
    if messages[-1].type != "tool":
        return "", "search_policy", {"query": "damaged"}
    return ("Yes, in full, within 30 days of delivery.",)


class Scripted(BaseChatModel):
    model_name: str
    script: str

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        from langchain_core.utils.function_calling import convert_to_openai_tool

        return self.bind(tools=[convert_to_openai_tool(each) for each in tools])

    def _generate(self, messages, stop=None, run_manager=None, **options):
        text, *call = globals()[self.script](messages)
        id = f"{self.script}-{len(messages)}"
        used = 180 + sum(len(each.text) for each in messages), 20 + len(text) // 4
        message = AIMessage(
            text,
            id=id,
            tool_calls=[{"name": call[0], "args": call[1], "id": f"call-{id}"}] if call else [],
            usage_metadata={
                "input_tokens": used[0],
                "output_tokens": used[1],
                "total_tokens": sum(used),
            },
            response_metadata={"model_name": self.model_name, "finish_reason": "stop"},
        )
        return ChatResult(generations=[ChatGeneration(message=message)])


@tool
def lookup_order(order: str) -> dict:
    """Look an order up by its number."""
    return {"order": order, "item": "steel kettle", "price": 59.9, "days_since_delivery": 6}


@tool(response_format="content_and_artifact")
def search_policy(query: str):
    """Search the shop's policies."""
    text = "Damaged items are refunded in full within 30 days of delivery."
    return text, [Document(text, metadata={"source": "policies/refunds.md"})]


orders = create_agent(
    Scripted(model_name="gpt-4o-mini", script="look_up"),
    [lookup_order],
    system_prompt="You look up orders.",
    name="orders",
)
policy = create_agent(
    Scripted(model_name="gpt-4o-mini", script="advise"),
    [search_policy],
    system_prompt="You know the shop's policies.",
    name="policy",
)


@tool
def ask_orders(request: str) -> str:
    """Ask the orders specialist."""
    return orders.invoke({"messages": [("user", request)]})["messages"][-1].text


@tool
def ask_policy(request: str) -> str:
    """Ask the policy specialist."""
    return policy.invoke({"messages": [("user", request)]})["messages"][-1].text


@tool
def issue_refund(order: str, amount: float) -> str:
    """Send money back to the customer's card."""
    get_store().put(("refunds",), order, {"amount": amount})
    return f"Refunded ${amount:.2f} to your card"


graph = create_agent(
    Scripted(model_name="gpt-4o", script="supervise"),
    [ask_orders, ask_policy, issue_refund],
    system_prompt="You lead support for a kitchen shop. Refund only what the policy allows.",
    middleware=[
        ModelCallLimitMiddleware(run_limit=10),
        HumanInTheLoopMiddleware({"issue_refund": True}),
    ],
    checkpointer=InMemorySaver(),
    store=InMemoryStore(),
    name="support",
)
