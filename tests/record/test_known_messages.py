"""A message that is recognised by its content is captured, and watched, like any other."""

import copy
import random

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


def test_a_message_that_gains_a_tangle_of_cycles_is_captured(tmp_path):
    tangle = []
    tangle += tangle, tangle
    with record(tmp_path):
        taken = capture([message := AIMessage("hi")])
        message.additional_kwargs["tangle"] = tangle
        assert not taken.unchanged()
        rebuilt = restore(capture([message]).value)[0].additional_kwargs["tangle"]
    assert rebuilt[0] is rebuilt[1] is rebuilt


def test_holding_a_part_of_a_message_elsewhere_is_no_change(tmp_path):
    with record(tmp_path):
        chat = [AIMessage("hi", additional_kwargs={"rows": [number]}) for number in range(3)]
        taken = capture(chat)
        parts = [message.additional_kwargs["rows"] for message in chat]
        assert taken.unchanged()
        parts[1].append(2)
        assert not taken.unchanged()


def test_messages_that_differ_only_in_which_fields_were_set_stay_apart(tmp_path):
    chat = [AIMessage("hi"), AIMessage("hi", name=None), AIMessage("hi")]
    with record(tmp_path):
        rebuilt = restore(capture(chat).value)
    assert [each.model_fields_set for each in rebuilt] == [each.model_fields_set for each in chat]


@pytest.mark.parametrize("size", [2, 31, 32, 33, 70])
def test_a_chat_is_right_however_it_is_cut_and_added_to(tmp_path, size):
    chance, chat, taken = random.Random(size), [], None
    with record(tmp_path):
        for step in range(60):
            chat = chat + [AIMessage(f"{step}.{n}") for n in range(max(1, size - len(chat)))]
            del chat[chance.randrange(len(chat))], chat[: chance.randrange(3)]
            if chat and step % 3 == 0:
                chance.choice(chat).additional_kwargs["seen"] = step
            taken = capture(chat, taken)
            assert restore(taken.value) == chat
            assert taken.value.chunked == (len(chat) > 32)
