"""A message that is recognised by its content is captured, and watched, like any other."""

import copy

import pytest
from langchain_core.messages import AIMessage

from graphdbg import record
from graphdbg.core.values.capture import capture
from graphdbg.core.values.restore import restore

CHANGES = [
    lambda message: setattr(message, "content", "other"),
    lambda message: setattr(message, "mood", "extra"),
    lambda message: message.tool_calls[0]["args"].update(n=True),
    lambda message: message.tool_calls[0]["args"].update(n=1.0),
    lambda message: message.tool_calls[0]["args"]["rows"][0].append(1),
    lambda message: message.tool_calls[0]["args"].update(rows=([],)),
    lambda message: message.tool_calls[0]["args"].update(raw=bytearray(b"a")),
    lambda message: message.tool_calls.clear(),
    lambda message: message.additional_kwargs.update(a=None),
]


@pytest.mark.parametrize("change", CHANGES)
def test_an_equal_message_shares_its_box_until_it_is_changed(tmp_path, change):
    first = AIMessage("hi", tool_calls=[{"name": "t", "id": "1", "args": {"n": 1, "rows": [[]]}}])
    with record(tmp_path):
        old, second = capture([first]), copy.deepcopy(first)
        taken = capture([second])
        assert taken.value.get(0) is old.value.get(0)
        unchecked = capture([second])
        assert taken.unchanged()
        change(second)
        assert (taken.unchanged(), unchecked.unchanged()) == (False, False)
        for previous in taken, None:
            assert repr(restore(capture(taken.live, previous).value)) == repr([second])
        assert restore(taken.value) == [first]
