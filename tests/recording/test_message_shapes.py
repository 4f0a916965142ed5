"""One conversation reads the same in LangChain's shapes and in each provider's."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from graphdbg.core.analysis.messages import read_message
from graphdbg.core.analysis.model_requests import (
    offered_tools,
    read_reply,
    request_messages,
    required_schema,
    required_tools,
)
from graphdbg.core.values.capture import capture

USER = {"role": "user", "content": "Fare?"}
SPELLED = {"name": "fare", "arguments": '{"to": "Ayr"}'}
USE = {"type": "tool_use", "id": "c1", "name": "fare", "input": {"to": "Ayr"}}
ASKS = {
    "langchain": AIMessage(
        [{"type": "text", "text": "Wait."}, USE],
        tool_calls=[{"id": "c1", "name": "fare", "args": {"to": "Ayr"}}],
    ),
    "chat": {
        "role": "assistant",
        "content": "Wait.",
        "tool_calls": [{"id": "c1", "type": "function", "function": SPELLED}],
    },
    "responses": {"type": "function_call", "id": "fc_1", "call_id": "c1", **SPELLED},
    "anthropic": {"role": "assistant", "content": [{"type": "text", "text": "Wait."}, USE]},
}
FUNCTION = {"type": "function", "function": {"name": "fare"}}
REQUESTS = {
    "langchain": {
        "messages": [
            SystemMessage("Be brief."),
            HumanMessage("Fare?"),
            ASKS["langchain"],
            ToolMessage("9", tool_call_id="c1"),
        ],
        "tools": [FUNCTION],
        "tool_choice": "any",
    },
    "chat": {
        "messages": [
            {"role": "developer", "content": "Be brief."},
            USER,
            ASKS["chat"],
            {"role": "tool", "tool_call_id": "c1", "content": "9"},
        ],
        "tools": [FUNCTION],
        "tool_choice": FUNCTION,
    },
    "responses": {
        "instructions": "Be brief.",
        "input": [
            USER,
            ASKS["responses"],
            {"type": "function_call_output", "call_id": "c1", "output": "9"},
        ],
        "tools": [{"type": "function", "name": "fare"}],
        "tool_choice": "required",
    },
    "anthropic": {
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [
            USER,
            ASKS["anthropic"],
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "9"}],
            },
        ],
        "tools": [{"name": "fare", "input_schema": {}}],
        "tool_choice": {"type": "tool", "name": "fare"},
    },
}
SAYS = {
    "type": "message",
    "role": "assistant",
    "content": [{"type": "output_text", "text": "Wait."}],
}
REPLIES = {
    "langchain": ASKS["langchain"],
    "chat": {"choices": [{"message": ASKS["chat"]}]},
    "responses": {"output": [{"type": "reasoning", "summary": []}, SAYS, ASKS["responses"]]},
    "anthropic": {"type": "message", **ASKS["anthropic"]},
}


def inert(value):
    return capture(value).value


@pytest.mark.parametrize("shape", REQUESTS)
def test_a_request_and_a_reply(shape):
    request = inert(REQUESTS[shape])
    system, user, asks, result = request_messages(request)
    assert (system[:2], user[:2]) == (("system", "Be brief."), ("user", "Fare?"))
    assert (result.role, result.text, result.answers) == ("tool", "9", "c1")
    assert offered_tools(request) == required_tools(request) == ["fare"]
    reply = read_reply(inert(REPLIES[shape]))
    assert reply.text == "Wait."
    for message in asks, reply:
        (use,) = message.tool_uses
        assert (message.role, use.id, use.name) == ("assistant", "c1", "fare")
        assert use.arguments() == 'to="Ayr"'


@pytest.mark.parametrize("choice", [None, "auto", "none", {"type": "auto"}])
def test_a_free_choice_requires_no_tool(choice):
    assert required_tools(inert({"tools": [FUNCTION], "tool_choice": choice})) == []


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"response_format": {"type": "json_schema", "json_schema": {"name": "Fare"}}}, "Fare"),
        ({"response_format": {"type": "object", "title": "Fare"}}, "Fare"),
        ({"response_format": {"type": "json_object"}}, "JSON"),
        ({"text": {"format": {"type": "json_schema", "name": "Fare"}}}, "Fare"),
        ({"output_config": {"format": {"schema": {"title": "Fare"}}}}, "Fare"),
        ({"text": {"format": {"type": "text"}}}, ""),
        ({}, ""),
    ],
)
def test_a_required_schema(settings, name):
    assert required_schema(inert(settings)) == name


def test_arguments_that_are_not_json_are_an_error():
    call = {"id": "c1", "function": {"name": "fare", "arguments": '{"to": Ayr}'}}
    (use,) = read_message(inert({"role": "assistant", "tool_calls": [call]})).tool_uses
    assert (use.arguments(), use.error) == ('{"to": Ayr}', "its arguments are not valid JSON")


@pytest.mark.parametrize("message", [("human", "Hi"), ["user", "Hi"], HumanMessage("Hi")])
def test_the_ways_to_write_a_message(message):
    assert read_message(inert(message))[:2] == ("user", "Hi")
