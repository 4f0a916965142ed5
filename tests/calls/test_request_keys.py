"""Which requests count as the same."""

from datetime import UTC, datetime

import pytest
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, ToolMessage

from graphdbg.core.analysis.own_times import Span, is_own, split_times
from graphdbg.core.analysis.request_keys import RequestKeys
from graphdbg.core.values.capture import capture


def key(*messages, **settings):
    return RequestKeys().of(capture({"messages": list(messages), **settings}).value, is_model=True)


def exchange(asked, answered, **args):
    call = {"name": "look", "args": args, "id": asked}
    return AIMessage("", tool_calls=[call]), ToolMessage("seen", tool_call_id=answered)


def test_ids_metadata_and_the_marks_of_streaming_do_not_count():
    streamed = AIMessageChunk([{"type": "text", "text": "Hi", "index": 0}], id="b")
    assert key(AIMessage("Hi", id="a", response_metadata={"ms": 3})) == key(streamed, stream=True)
    assert key(*exchange("one", "one")) == key(*exchange("two", "two"))


@pytest.mark.parametrize(
    "vary",
    [
        lambda x: key(*exchange("1", str(x))),
        lambda x: key(*exchange("a", "a", id=x)),
        lambda x: key(*exchange("a", "a", flag=[1, True][x - 1])),
        lambda x: key(HumanMessage([{"type": "file", "source_type": "id", "id": f"file-{x}"}])),
        lambda x: key({"role": "tool", "content": [{"id": x}]}),
        lambda x: key([HumanMessage, AIMessage][x - 1]("Hi")),
        lambda x: key(HumanMessage("Hi"), temperature=-x),
        lambda x: key(HumanMessage("Hi"), previous_response_id=f"resp_{x}"),
        lambda x: key(*[HumanMessage("Hi")] * 70, HumanMessage(str(x))),
    ],
)
def test_all_that_a_provider_would_see_counts(vary):
    assert vary(1) == vary(1) != vary(2)


@pytest.mark.parametrize(
    "spelling", ["%c", "%Y-%m-%dT%H:%M:%S.%f", "%A, %B %d, %Y at %I:%M %p", "%d.%m.%Y %H:%M", "%s"]
)
def test_a_time_is_a_requests_own_only_when_it_was_made(spelling):
    made = datetime(2026, 3, 1, 23, 30, 5, tzinfo=UTC).timestamp()

    def states_own_time(when):
        text = (
            f"{when:.0f}"
            if spelling == "%s"
            else f"{datetime.fromtimestamp(when + 3600, UTC):{spelling}}"
        )
        _, times = split_times(f"It is {text}.")
        return bool(times) and all(is_own(each, Span(made - 9, made, made, 60)) for each in times)

    assert states_own_time(made)
    assert not states_own_time(made + 600)
    assert not states_own_time(made - 7 * 86_400)
