"""How each class of object is taken apart into a shape and parts, without calling its methods."""

from __future__ import annotations

import enum
import functools
import re
import types
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

from graphdbg.core.values.chat import MESSAGE_MEMBERS
from graphdbg.core.values.library_types import LIBRARY_TYPES, library_name
from graphdbg.core.values.objects import attributes_of, cached, is_ordinary, slots_of
from graphdbg.core.values.scrubbing import is_secret_type
from graphdbg.core.values.tables import TABLES, TableCopy, split_table
from graphdbg.core.values.tree import PLAIN, Shape
from graphdbg.core.versions import pydantic_fields

CONTAINERS: dict[str, Any] = {
    "dict": dict,
    "list": list,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "deque": deque,
}
FACTORIES: dict[str, Any] = {
    cls.__name__: cls for cls in (list, dict, set, tuple, int, float, str, bool)
}
"""Of `defaultdict`s, by name. Others join as this process meets them, as "module:name"."""
SECRET = "**********"

_CONSTANTS = (
    object,
    types.FunctionType,
    types.BuiltinFunctionType,
    types.ModuleType,
    types.EllipsisType,
    re.Pattern,
)


class Mutability(enum.Enum):
    """The way in which an object can change, which says how to tell later whether it has."""

    NONE = enum.auto()
    ITEMS = enum.auto()
    """Iterate over it."""
    PAIRS = enum.auto()
    """Iterate over its keys and its values."""
    ATTRIBUTES = enum.auto()
    """Look in its `__dict__`."""
    PLAIN_DATA = enum.auto()
    """It is a message whose parts have no captures of their own: see `message_boxes`."""
    CONTENT = enum.auto()
    """Compare its `fingerprint`."""
    UNKNOWN = enum.auto()
    """Take it apart again."""


Parts = tuple[Shape, tuple[Any, ...]]


class Splitter(NamedTuple):
    """How to take apart the instances of one class."""

    split: Callable[[Any], Parts]
    """Raises if this instance cannot be rebuilt from parts."""
    mutability: Mutability
    plain: bool = True
    """Savers accept it. The rest is taken apart only for the debugger's sake."""
    is_message: bool = False
    """It is a pydantic model of a chat message, with no private attributes."""


@cached
def shape_of(kind: str, cls: type, fields: tuple[str, ...] = (), note: str = "") -> Shape:
    return Shape(kind, f"{cls.__module__}:{cls.__qualname__}", fields, note, cls)


@cached
def splitter_of(cls: type) -> Splitter | None:
    """None if instances are display-only."""
    if (name := library_name(cls)) in LIBRARY_TYPES:
        known, shape = LIBRARY_TYPES[name], Shape("atom", name)
        mutability = Mutability.CONTENT if known.fingerprint else Mutability.NONE
        return Splitter(lambda value: (shape, known.split(value)), mutability, known.is_saveable)
    if name in TABLES:
        return Splitter(functools.partial(_split_table, name), Mutability.CONTENT, plain=False)
    if issubclass(cls, enum.Enum):
        return Splitter(lambda m: (shape_of("enum", cls), (m._name_, m._value_)), Mutability.NONE)
    kind = record_kind(cls)
    if kind == "model":
        if getattr(cls, "__private_attributes__", None):
            return Splitter(split_model, Mutability.UNKNOWN)
        is_message = MESSAGE_MEMBERS.issubset(pydantic_fields(cls))
        return Splitter(split_model, Mutability.ATTRIBUTES, is_message=is_message)
    if kind == "namedtuple":
        shape = shape_of(kind, cls, cls._fields)  # type: ignore[attr-defined]
        return Splitter(lambda value: (shape, tuple.__getitem__(value, _ALL)), Mutability.NONE)
    if kind:
        return _record(kind, cls)
    for kind, base in CONTAINERS.items():
        if issubclass(cls, base):
            return _container(kind, base, cls)
    for base, plain in (str, str.__str__), (int, int.__int__), (float, float.__float__):
        if issubclass(cls, base):
            return Splitter(functools.partial(_split_scalar, plain), Mutability.NONE)
    return _record("object", cls) if is_ordinary(cls) else None


def fingerprint(live: object, *, keep: bool = False) -> object:
    """For `Mutability.CONTENT`: it equals the one that was kept unless the object has changed."""
    known = LIBRARY_TYPES.get(library_name(type(live)))
    return known.fingerprint(live) if known and known.fingerprint else TableCopy(live, keep=keep)


def record_kind(cls: type) -> str | None:
    if hasattr(cls, "__pydantic_fields_set__") and hasattr(cls, "__pydantic_validator__"):
        return "model"
    if hasattr(cls, "__dataclass_fields__"):
        return "dataclass"
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return "namedtuple"
    return "namespace" if cls is types.SimpleNamespace else None


def is_constant(cls: type) -> bool:
    """Whether a display-only object of this class is the same at any moment."""
    return cls in _CONSTANTS or issubclass(cls, type | BaseException) or is_secret_type(cls)


def describe(value: object) -> str:
    """Text for a display-only object. Its repr could be slow, do harm or hold a key."""
    cls = type(value)
    if is_secret_type(cls):
        return SECRET
    if cls in (types.FunctionType, types.BuiltinFunctionType, types.GeneratorType, type):
        return f"<{cls.__name__} {value.__name__}>"  # type: ignore[attr-defined]
    if issubclass(cls, BaseException):
        texts = [part for part in value.args if type(part) is str]  # type: ignore[attr-defined]
        words = [text if len(text) <= 200 else f"{text[:200]}…" for text in texts]
        return f"<{': '.join([cls.__name__, *words[:1]])}>"
    return f"<{cls.__name__}>"


_ALL = slice(None)


def _record(kind: str, cls: Any) -> Splitter:
    # ATTRIBUTES looks only at the values in `__dict__`, and a namespace's names come and go.
    is_fixed = bool(cls.__dictoffset__) and not slots_of(cls) and kind != "namespace"
    is_simple = is_fixed and cls.__getattribute__ is object.__getattribute__
    mutability = Mutability.ATTRIBUTES if is_simple else Mutability.UNKNOWN
    return Splitter(functools.partial(_split_record, kind), mutability, plain=kind != "object")


def _split_record(kind: str, value: object) -> Parts:
    members = attributes_of(value)
    return shape_of(kind, type(value), tuple(members)), tuple(members.values())


def _split_table(name: str, table: object) -> Parts:
    members = split_table(table)
    return _table_shape(name, tuple(members)), tuple(members.values())


@cached
def _table_shape(name: str, fields: tuple[str, ...]) -> Shape:
    return Shape("table", name, fields)


def split_model(model: Any) -> Parts:
    members, given = model.__dict__, model.__pydantic_fields_set__
    unset = " ".join([name for name in members if name not in given])
    extra, private = getattr(model, "__pydantic_extra__", None), model.__pydantic_private__
    if extra or private:
        members = members | (extra or {}) | (private or {})
    return shape_of("model", type(model), tuple(members), unset), tuple(members.values())


def _split_scalar(plain: Callable[[Any], Any], value: object) -> Parts:
    _refuse_attributes(value)
    return shape_of("scalar", type(value)), (plain(value),)


def _container(kind: str, base: Any, cls: type) -> Splitter:
    shape = PLAIN[kind]
    if cls is dict:
        return Splitter(lambda d: (shape, tuple(chain.from_iterable(d.items()))), Mutability.PAIRS)
    if cls is base and base is not deque:
        fixed = base in (tuple, frozenset)
        return Splitter(lambda c: (shape, tuple(c)), Mutability.NONE if fixed else Mutability.ITEMS)

    def split(value: Any) -> Parts:
        _refuse_attributes(value)
        note = ""
        if isinstance(value, deque) and value.maxlen is not None:
            note = str(value.maxlen)
        if isinstance(value, defaultdict) and (factory := value.default_factory):
            note = _factory_name(factory)
        if base is dict:
            pairs = (OrderedDict if isinstance(value, OrderedDict) else dict).items(value)
            return shape_of(kind, cls, (), note), tuple(chain.from_iterable(pairs))
        return shape_of(kind, cls, (), note), tuple(base.__iter__(value))

    return Splitter(split, Mutability.UNKNOWN)


def _factory_name(factory: Any) -> str:
    """Raises unless it is a class, or a function that its code says all about."""
    if isinstance(factory, type):
        is_built_in = FACTORIES.get(factory.__name__) is factory
        name = factory.__name__ if is_built_in else f"{factory.__module__}:{factory.__qualname__}"
        is_same = FACTORIES.setdefault(name, factory) is factory
    else:
        code = factory.__code__
        if type(factory) is not types.FunctionType or code.co_freevars or factory.__defaults__:
            raise TypeError("the factory has state")
        name = f"{factory.__module__}:{factory.__qualname__}:{code.co_firstlineno}"
        is_same = FACTORIES.setdefault(name, factory).__code__ is code
    if not is_same:
        raise TypeError("another factory has its name")
    return name


def _refuse_attributes(value: object) -> None:
    if getattr(value, "__dict__", None):
        raise TypeError("a subclass of a built-in type has state of its own")
