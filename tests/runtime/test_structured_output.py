"""`response_format`, beside LangChain's agent."""

import dataclasses

import pydantic
import pytest
from langchain.agents import factory, structured_output
from typing_extensions import TypedDict

from graphdbg.core import AutoStrategy, ProviderStrategy
from runtime.agents import both_ways, calls, double, model, observe
from runtime.apis import assert_same_on_both

HELLO = {"messages": [("user", "hi")]}


class Rating(pydantic.BaseModel):
    """How good it is."""

    stars: int = pydantic.Field(le=5)


@dataclasses.dataclass
class Complaint:
    about: str


class Praise(TypedDict):
    words: list[str]


SCORE = {"title": "Score", "type": "object", "properties": {"points": {"type": "integer"}}}
ANSWERS = [
    (Rating, "Rating", {"stars": "4"}),
    (Complaint, "Complaint", {"about": "noise"}),
    (Praise, "Praise", {"words": ["good"]}),
    (SCORE, "Score", {"points": 3}),
]


def answered(api, talker, response_format, tools=(double,), turns=1, is_async=False, **options):
    agent = api.create_agent(
        talker, tools, response_format=response_format, checkpointer=api.InMemorySaver(), **options
    )
    return [observe(agent, *[HELLO] * turns, is_async=is_async), talker.requests]


@both_ways
@pytest.mark.parametrize(("schema", "name", "args"), ANSWERS)
def test_an_answer_by_a_tool_in_each_kind_of_schema(schema, name, args, is_async):
    def scenario(api):
        talker = model(calls(("double", {"n": 1})), calls((name, args), first=1), "no answer")
        seen = answered(api, talker, schema, turns=2, is_async=is_async)
        assert seen[0][0]["values"][-1]["structured_response"]
        return seen

    assert_same_on_both(scenario)


@pytest.mark.parametrize("tools", [(), (double,)])
@pytest.mark.parametrize("handling", [True, False, "Again.", KeyError, (Exception,), str])
def test_bad_answers_go_back_to_the_model(handling, tools):
    def scenario(api):
        talker = model(
            calls(("Rating", {"stars": 9})),
            calls(("Rating", {"stars": 1}), ("Complaint", {"about": "it"}), first=1),
            calls(("Complaint", {"about": "it"}), first=3),
        )
        strategy = api.ToolStrategy(
            Rating | Complaint,
            handle_errors=(lambda error: str(error)) if handling is str else handling,
            tool_message_content="Noted.",
        )
        return answered(api, talker, strategy, tools)

    assert_same_on_both(scenario)


def test_an_answer_beside_a_call_of_a_tool_ends_the_run_after_it():
    def scenario(api):
        talker = model(calls(("Rating", {"stars": 1}), ("double", {"n": 1})))
        return answered(api, talker, structured_output.ToolStrategy(Rating))

    assert_same_on_both(scenario)


@pytest.mark.parametrize("text", ['{"stars": 4}', '{"stars": 9}', "four"])
@pytest.mark.parametrize("chosen_by", ["program", "profile", "name"])
def test_an_answer_by_the_provider(text, chosen_by):
    def scenario(api):
        fields = {
            "profile": {"profile": {"structured_output": True}},
            "name": {"model_name": "gpt-4o"},
        }
        talker = model(calls(("double", {"n": 1})), text, **fields.get(chosen_by, {}))
        wanted = api.ProviderStrategy(Rating, strict=True) if chosen_by == "program" else Rating
        return answered(api, talker, wanted)

    assert_same_on_both(scenario)


@pytest.mark.parametrize("narrowed", [Complaint, Praise])
def test_middleware_narrows_the_format(narrowed):
    def scenario(api):
        @api.wrap_model_call
        def narrow(request, handler):
            return handler(request.override(response_format=api.ToolStrategy(narrowed)))

        talker = model(calls(("Complaint", {"about": "it"})))
        return answered(api, talker, api.ToolStrategy(Rating | Complaint), middleware=[narrow])

    assert_same_on_both(scenario)


def test_the_same_models_are_taken_to_have_structured_output():
    families = [
        *(f"gpt-{n}" for n in ("3.5", 4, 4.1, "4o", 5, 5.1, 5.2, 5.3, 5.4, 5.5, 6, "6-luna")),
        *(f"claude-{n}" for n in ("fable-5", "haiku-4-5", "opus-4-1", "opus-4-8", "sonnet-4-6")),
        *("grok-3", "grok-4", "grok-build", "gemini-2.5", "gemini-3"),
    ]
    endings = "", "-mini", "-pro", "-chat", ".1", "-2026-01-02", "-20260102-v1:0"
    for name in (
        start + family + end for start in ("", "a/") for family in families for end in endings
    ):
        for profile in None, {"structured_output": True}:
            talker = model(model_name=name, profile=profile)
            chosen = AutoStrategy(SCORE).choose(talker, [double])
            expected = factory._supports_provider_strategy(talker, [double])
            assert isinstance(chosen, ProviderStrategy) == expected, name
