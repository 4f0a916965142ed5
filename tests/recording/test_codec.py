import collections
import dataclasses
import datetime
import decimal
import enum
import json
import sqlite3
import threading
import types
import typing
import zoneinfo
from pathlib import Path

import numpy
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage

from graphdbg.core.values.capture import capture
from graphdbg.core.values.literals import source
from graphdbg.core.values.restore import RestoreError, inert, restore
from graphdbg.core.values.storage import BLOBS_TABLE, BoxTable, dump_values, load_values, to_bytes
from graphdbg.core.values.tree import first_flaw, same


class Colour(enum.Enum):
    RED = 1
    BLUE = "b"


class Point(typing.NamedTuple):
    x: object
    y: object


@dataclasses.dataclass
class Crate:
    content: object


@dataclasses.dataclass(frozen=True, slots=True)
class Sealed:
    content: object


class Parcel(pydantic.BaseModel, extra="allow"):
    content: typing.Any
    weight: int = 1


class Database:
    def __init__(self):
        self.connection = sqlite3.connect(":memory:")
        self.connection.execute(BLOBS_TABLE)
        self.writer = BoxTable(self.connection)

    def round_trip(self, value):
        packed = json.loads(to_bytes(self.writer.pack(value)))
        return BoxTable(self.connection).unpack(packed)

    def size(self):
        return self.connection.execute("SELECT sum(length(data)) FROM blobs").fetchone()[0]


hashables = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(st.characters(exclude_categories=()), max_size=90),
    st.binary(),
    st.uuids(),
    st.dates(),
    st.timedeltas(),
    st.fractions(),
    st.decimals(allow_nan=False),
    st.datetimes(timezones=st.sampled_from([None, datetime.UTC, zoneinfo.ZoneInfo("Asia/Tokyo")])),
    st.sampled_from([*Colour, Path("a/b"), 2**80, -(2**63), range(3), 2j, "\ud83d\ude00" * 9000]),
)
values = st.recursive(
    hashables,
    lambda inner: st.one_of(
        st.lists(inner),
        st.lists(inner).map(lambda items: items * 20),
        st.lists(inner).map(tuple),
        st.lists(inner).map(lambda items: collections.deque(items, 50)),
        st.dictionaries(hashables, inner),
        st.dictionaries(st.text(), inner).map(collections.OrderedDict),
        st.dictionaries(st.text(), inner).map(lambda d: collections.defaultdict(list, d)),
        st.sets(st.integers(0, 7)),
        st.builds(Point, inner, inner),
        st.builds(Crate, inner),
        st.builds(Sealed, inner),
        st.builds(Parcel, content=inner, note=inner),
        st.builds(AIMessage, st.text()),
    ),
    max_leaves=12,
)


@pytest.mark.slow
@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(values)
def test_values_come_back_exactly(value):
    taken = capture(value)
    stored = Database().round_trip(taken.value)
    assert first_flaw(taken.value) is None
    assert repr(restore(stored)) == repr(value)
    assert same(stored, taken.value)


edits = st.tuples(
    st.sampled_from(["append", "insert", "delete", "replace", "mutate", "copy", "cut"]),
    st.integers(0, 2000),
)


@pytest.mark.slow
@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.sampled_from([0, 30, 70, 1100]), st.lists(edits, max_size=15))
def test_each_capture_matches_the_list_at_its_moment(size, changes):
    items = [{"n": [n]} if n % 3 else 1 for n in range(size)]
    taken, moments = None, []
    for change, number in [("copy", 0), *changes]:
        at = number % len(items) if items else None
        if change == "append" or at is None:
            items.append(Crate(number))
        elif change == "insert":
            items.insert(at, True)
        elif change == "delete":
            del items[at]
        elif change == "replace":
            items[at] = 1.0
        elif change == "mutate" and isinstance(items[at], dict):
            items[at]["n"].append(number)
        else:
            items = items[at:] if change == "cut" else list(items)
        taken = capture({"items": items, "table": dict(enumerate(items))}, taken)
        moments.append((taken.value, repr(taken.live)))
    assert [repr(restore(value)) for value, _ in moments] == [text for _, text in moments]


@pytest.mark.parametrize(
    ("value", "change"),
    [
        ([1], lambda v: v.__setitem__(0, True)),
        ([[1], []], lambda v: v[1].append(v[0].pop())),
        ({"a": 1}, lambda v: v.__setitem__("b", v.pop("a"))),
        ([HumanMessage("hi")], lambda v: setattr(v[0], "content", "ho")),
        ([HumanMessage("hi")], lambda v: setattr(v[0], "mood", "calm")),
        ([AIMessage("hi")], lambda v: v[0].additional_kwargs.update(a=1)),
        (Parcel(content=1, note=2), lambda v: setattr(v, "note", 3)),
        (Sealed([]), lambda v: v.content.append(1)),
        ([numpy.zeros(3)], lambda v: v[0].fill(1)),
        (({1},), lambda v: v[0].add(2)),
        (types.SimpleNamespace(a=1), lambda v: vars(v).update(b=vars(v).pop("a"))),
    ],
)
def test_changes_in_place_are_seen(value, change):
    taken = capture(value)
    before = repr(value)
    assert taken.unchanged()
    change(value)
    assert not taken.unchanged()
    assert repr(restore(taken.value)) == before
    assert repr(restore(capture(value, taken).value)) == repr(value)


@pytest.mark.parametrize(
    "change",
    [
        lambda items, new: [*items, new],
        lambda items, new: [new, *items],
        lambda items, new: [*items[1:], new],
        lambda items, new: [*items[:200], new, *items[201:]],
    ],
    ids=["append", "prepend", "slide", "replace"],
)
def test_a_step_stores_little_more_than_what_it_changed(change):
    database, items = Database(), [f"{n:200}" for n in range(2000)]
    taken = capture(items)
    database.writer.pack(taken.value)
    before = database.size()
    for n in range(300):
        items = change(items, f"{-n:200}")
        taken = capture(items, taken)
        database.writer.pack(taken.value)
    assert (database.size() - before) / 300 < 1500
    assert restore(database.round_trip(taken.value)) == items


def test_display_only_values_work_live_and_name_their_path_elsewhere():
    lock, database = threading.Lock(), Database()
    taken = capture({"tools": [0, Crate(lock)]})
    assert first_flaw(taken.value) == ("['tools'][1].content", "<lock>")
    assert (
        restore(database.writer.unpack(database.writer.pack(taken.value)))["tools"][1].content
        is lock
    )
    with pytest.raises(RestoreError, match=r"`state\['tools'\]\[1\].content` is <lock>"):
        restore(database.round_trip(taken.value), name="state")


def test_cycles_depth_and_repetition_are_cut_short():
    cycle, deep, wide = [], [], []
    cycle.append(cycle)
    for _ in range(5000):
        deep = [deep]
    for _ in range(80):
        wide = [wide, wide]
    assert "cycle" in first_flaw(capture(cycle).value)[1]
    assert "nested" in first_flaw(capture(deep).value)[1]
    assert "repeated" in first_flaw(capture(wide).value)[1]


def test_secrets_are_never_written():
    database = Database()
    stored = database.round_trip(capture(Crate(pydantic.SecretStr("hunter2" * 20))).value)
    assert repr(inert(stored)) == "Crate(content=**********)"
    assert b"hunter2".hex() not in "".join(database.connection.iterdump()).lower()


def test_library_values_keep_their_details():
    class Stamp(pydantic.BaseModel):
        at: datetime.datetime
        price: decimal.Decimal = decimal.Decimal("1.50")

    value = [
        Stamp(at="2020-01-01T00:00+02:00"),
        numpy.eye(2),
        numpy.float64(1),
        AIMessage("x").text,
    ]
    back = restore(Database().round_trip(capture(value).value))
    assert repr(back) == repr(value)
    assert list(map(type, back)) == list(map(type, value))
    assert back[0].model_fields_set == {"at"}


@pytest.mark.parametrize(
    "value",
    [
        Parcel(content=[float("inf"), (1,), set(), b"\0"], **{"a-b\x1b": "'\n", "class": 1}),
        {Colour.BLUE: Point(decimal.Decimal("1.5"), datetime.date(2024, 1, 2))},
        [AIMessage("x" * 200, id="1", tool_calls=[{"name": "f", "args": {}, "id": "c"}])] * 40,
    ],
    ids=["odd names", "library types", "long"],
)
def test_source_spells_a_value_that_evaluates_to_it(value):
    text = source(capture(value).value)
    assert eval(text, globals() | {"Decimal": decimal.Decimal}) == value
    assert "\x1b" not in text


def test_values_cross_to_another_process_as_bytes():
    given = [1, {"long": "x" * 9000}, Crate(list(range(100)))]
    data = dump_values(capture(value).value for value in given)
    assert list(map(restore, load_values(data))) == given
