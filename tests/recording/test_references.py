"""A long value that has passed its check many times is still seen to change."""

import dataclasses

import pytest
from langchain_core.messages import AIMessage

from graphdbg.core.values.capture import capture
from graphdbg.core.values.restore import restore


@dataclasses.dataclass
class Shelf:
    left: list
    right: list
    labels: dict
    marks: set
    count: int = 1


def rename(entry, old, new):
    entry[new] = entry.pop(old)


CHANGES = {
    "attribute": lambda message, shelf: setattr(message, "content", "other"),
    "extra field": lambda message, shelf: setattr(message, "mood", "calm"),
    "empty dict": lambda message, shelf: message.additional_kwargs.update(a=None),
    "empty list": lambda message, shelf: message.tool_calls.append(None),
    "equal value": lambda message, shelf: setattr(shelf, "count", True),
    "new attribute": lambda message, shelf: setattr(shelf, "spare", None),
    "new __dict__": lambda message, shelf: setattr(shelf, "__dict__", vars(shelf) | {"count": 2}),
    "key": lambda message, shelf: rename(shelf.labels, "a", "b"),
    "set": lambda message, shelf: shelf.marks.symmetric_difference_update({1, 2}),
    "order": lambda message, shelf: shelf.left.reverse(),
    "moved left": lambda message, shelf: shelf.left.append(shelf.right.pop(0)),
    "moved right": lambda message, shelf: shelf.right.insert(0, shelf.left.pop()),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_in_place_is_seen(change):
    live = [(AIMessage(str(n)), Shelf([1, 2], [3, 4], {"a": 1}, {1})) for n in range(100)]
    taken = capture(live)
    for _ in range(4):
        assert capture(live, taken) is taken
    change(*live[40])
    assert not taken.unchanged()
    assert repr(restore(capture(live, taken).value)) == repr(live)
