"""Human approval of tool calls, beside LangChain's `HumanInTheLoopMiddleware`."""

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool

from runtime.agents import both_ways, calls, double, model, observe
from runtime.apis import assert_same_on_both

HELLO = {"messages": [("user", "hi")]}
APPROVE = {"type": "approve"}


def edit(name, **args):
    return {"type": "edit", "edited_action": {"name": name, "args": args}}


def reviewed(api, asked, decisions, reviews, is_async=False, **options):
    @tool
    def pay(euros: int) -> str:
        """Pay."""
        paid.append(euros)
        return f"paid {euros}"

    @tool(return_direct=True)
    def escalate() -> list:
        """Hand over to a person."""
        return [{"type": "text", "text": "handed over"}]

    @tool
    def file(runtime: api.ToolRuntime):
        """File the case."""
        reply = ToolMessage("", tool_call_id=runtime.tool_call_id)
        return api.Command(update={"messages": [reply]})

    paid = []
    talker = model(asked, calls(("double", {"n": 1})), "done")
    agent = api.create_agent(
        talker,
        [pay, double, escalate, file],
        middleware=[api.HumanInTheLoopMiddleware(reviews, **options)],
        checkpointer=api.InMemorySaver(),
    )
    seen = observe(agent, HELLO, api.Command(resume={"decisions": decisions}), is_async=is_async)
    return [seen, talker.requests, sorted(paid)]


@both_ways
@pytest.mark.parametrize(
    "decisions",
    [
        [APPROVE, APPROVE],
        [edit("pay", euros=1), {"type": "reject"}],
        [{"type": "reject", "message": "Too much."}, {"type": "respond", "message": "Paid."}],
        [edit("double", n=4), edit("file")],
    ],
)
def test_each_kind_of_decision(decisions, is_async):
    asked = calls(("pay", {"euros": 5}), ("double", {"n": 2}), ("pay", {"euros": 500}))
    reviews = {"pay": True, "double": False}
    assert_same_on_both(lambda api: reviewed(api, asked, decisions, reviews, is_async))


@pytest.mark.parametrize(
    "decisions",
    [
        [],
        [APPROVE, APPROVE],
        [{"type": "reject"}],
        [{"type": "allow"}],
        [edit("steal")],
        [edit("escalate")],
    ],
)
def test_an_answer_that_does_not_approve_pays_nothing(decisions):
    def scenario(api):
        reviews = {"pay": {"allowed_decisions": ["approve", "edit"]}}
        seen = reviewed(api, calls(("pay", {"euros": 5})), decisions, reviews)
        assert seen[2] == []
        return seen

    assert_same_on_both(scenario)


def test_conditions_descriptions_and_no_notice():
    reviews = {
        "pay": {
            "allowed_decisions": ["edit"],
            "when": lambda request: request.tool_call["args"]["euros"] > 100,
            "description": lambda call, state, runtime: f"{call['id']} {len(state['messages'])}",
        },
        "file": {"allowed_decisions": ["approve"], "description": "File it?"},
    }
    asked = calls(("pay", {"euros": 5}), ("pay", {"euros": 500}), ("file", {}))
    decisions = [edit("pay", euros=100), APPROVE]
    assert_same_on_both(lambda api: reviewed(api, asked, decisions, reviews, edit_notice=None))
