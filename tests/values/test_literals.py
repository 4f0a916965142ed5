"""A value's source makes the same value, or is refused."""

import datetime
import functools
import random
from collections import defaultdict, deque

import pytest
from pydantic import BaseModel

from graphdbg.core.values.capture import capture
from graphdbg.core.values.literals import Unspellable, source
from graphdbg.core.values.restore import inert
from graphdbg.core.values.text import to_json


class Order(BaseModel):
    placed: datetime.datetime


@pytest.mark.parametrize("value", [defaultdict(list, a=[1]), deque([1], 3), deque([1])])
def test_a_container_keeps_its_factory_and_its_bound(value):
    assert repr(eval(source(capture(value).value))) == repr(value)


@pytest.mark.parametrize("zone", ["Z", "-05:30"])
def test_a_time_that_pydantic_parsed_is_a_time_without_the_program(zone):
    order = Order(placed=f"2024-01-01T00:00:00{zone}")
    value = capture(order).value
    assert inert(value).placed == order.placed
    assert eval(source(value)) == order


@pytest.mark.parametrize("value", [random.Random(1), functools.partial(max, 1), defaultdict(Order)])
def test_what_has_no_source_is_refused(value):
    with pytest.raises(Unspellable):
        source(capture(value).value)


def test_json_keeps_two_keys_that_read_alike():
    assert to_json(capture({1: "a", "1": "b"}).value) == {"1": "a", "1_": "b"}
