"""One live object made from its shape and its parts, and the search for its class.

Nothing is unpickled and no constructor of the program's runs: an object is allocated and its
members are put back, and only if its class is of the kind that was stored.
"""

from __future__ import annotations

import contextlib
import enum
import importlib
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator
from typing import Any

from graphdbg.core.values.decompose import CONTAINERS, FACTORIES, record_kind, splitter_of
from graphdbg.core.values.objects import is_ordinary, set_attribute
from graphdbg.core.values.tree import RECORDS, Shape
from graphdbg.core.versions import pydantic_fields

FIXED = frozenset({"enum", "scalar", "tuple", "namedtuple", "frozenset", "atom", "table"})
"""Kinds that are made from their parts. The rest are allocated, then filled."""

_KNOWN_MODULES = ("langchain_core.messages.", "langchain_core.documents.", "graphdbg.core.")


class RestoreError(Exception):
    """A part of a value cannot be rebuilt. `path` leads to it from the value."""

    def __init__(self, reason: str) -> None:
        self.reason = reason
        self.path = ""

    def __str__(self) -> str:
        return f"`{self.path or 'the value'}` {self.reason}"


def construct(cls: Any, shape: Shape, parts: list[Any]) -> Any:
    if shape.kind == "enum":
        return cls.__members__[parts[0]] if parts[0] in cls.__members__ else cls(parts[1])
    if shape.kind == "scalar":
        return type(parts[0]).__new__(cls, parts[0])
    if shape.fields != getattr(cls, "_fields", ()):
        raise ValueError(f"its fields were {', '.join(shape.fields)}")
    return (frozenset if shape.kind == "frozenset" else tuple).__new__(cls, parts)


def allocate(cls: Any, shape: Shape) -> Any:
    """An empty object, which its own parts can refer to."""
    if shape.kind in CONTAINERS:
        return _base(cls).__new__(cls)
    return cls() if shape.kind == "namespace" else object.__new__(cls)


def fill_container(container: Any, shape: Shape, parts: list[Any]) -> None:
    base = _base(type(container))
    if base is deque:
        deque.__init__(container, parts, int(shape.note) if shape.note else None)
    elif shape.kind == "dict":
        for key, item in zip(parts[::2], parts[1::2], strict=True):
            base.__setitem__(container, key, item)
        if shape.note and base is defaultdict:
            if shape.note not in FACTORIES:
                raise RestoreError("is a defaultdict whose factory this process has not met")
            container.default_factory = FACTORIES[shape.note]
    else:
        base.__init__(container, parts)


def fill_record(record: Any, shape: Shape, members: dict[str, Any]) -> None:
    """A declared field that is not among the members takes its default."""
    if shape.kind == "model":
        _fill_model(record, members, shape.note.split())
        return
    if shape.kind == "dataclass":
        import dataclasses

        for field in dataclasses.fields(record):
            if field.name in members:
                continue
            if field.default_factory is not dataclasses.MISSING:
                members[field.name] = field.default_factory()
            elif field.init and field.default is not dataclasses.MISSING:
                members[field.name] = field.default
    for name, member in members.items():
        set_attribute(record, name, member)


def _base(cls: type) -> Any:
    bases = (OrderedDict, defaultdict, *CONTAINERS.values())
    return next(base for base in bases if issubclass(cls, base))


def _fill_model(model: Any, members: dict[str, Any], unset: list[str]) -> None:
    cls = type(model)
    declared = pydantic_fields(cls)
    private = {name: members.pop(name) for name in cls.__private_attributes__ if name in members}
    extra = None
    if cls.model_config.get("extra") == "allow":
        extra = {name: members.pop(name) for name in list(members) if name not in declared}
    given = {*members, *(extra or ())}.difference(unset)
    for name in declared.keys() - members.keys():
        if not declared[name].is_required():
            # From pydantic 2.10 on, a factory may take the other fields.
            takes_data = hasattr(declared[name], "default_factory_takes_validated_data")
            data = {"validated_data": members} if takes_data else {}
            members[name] = declared[name].get_default(call_default_factory=True, **data)
    object.__setattr__(model, "__dict__", members)
    object.__setattr__(model, "__pydantic_fields_set__", given)
    if not cls.__pydantic_root_model__:
        object.__setattr__(model, "__pydantic_extra__", extra)
        object.__setattr__(
            model, "__pydantic_private__", private if cls.__private_attributes__ else None
        )


def find_named(name: str) -> type:
    """A class of any kind that can be stored, by "module:qualname"."""
    for kind in (*RECORDS, "enum", "scalar", *CONTAINERS):
        with contextlib.suppress(RestoreError):
            return find_class(Shape(kind, name), imports=True)
    raise LookupError(f"The program has no class {name}.")


def find_class(shape: Shape, imports: bool) -> type:
    module, _, qualname = shape.name.partition(":")
    if module not in sys.modules and (imports or f"{module}.".startswith(_KNOWN_MODULES)):
        with contextlib.suppress(ImportError):
            importlib.import_module(module)
    found: Any = sys.modules.get(module)
    for name in qualname.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    if isinstance(found, type) and _fits(found, shape):
        return found
    # Defined inside a function, or in a script that was __main__ only one of the two times.
    alike = [
        cls
        for cls in _loaded_classes()
        if cls.__qualname__ == qualname
        and (cls.__module__ == module or "__main__" in (module, cls.__module__))
        and _fits(cls, shape)
    ]
    if not alike:
        raise RestoreError(f"is a {module}.{qualname}, and no such class has been imported")
    return alike[-1]


def _fits(cls: type, shape: Shape) -> bool:
    if shape.kind == "object":
        return is_ordinary(cls) and not record_kind(cls) and splitter_of(cls) is not None
    if shape.kind in RECORDS:
        return record_kind(cls) == shape.kind
    bases = {**CONTAINERS, "enum": enum.Enum, "scalar": (str, int, float)}
    return issubclass(cls, bases.get(shape.kind, ()))


def _loaded_classes() -> Iterator[type]:
    classes, seen = [object], set()
    for cls in classes:
        for subclass in type.__subclasses__(cls):
            if id(subclass) not in seen:
                seen.add(id(subclass))
                classes.append(subclass)
                yield subclass
