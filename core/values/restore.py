"""Live objects rebuilt from inert values.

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

from graphdbg.core.values.decompose import CONTAINERS, FACTORIES, record_kind
from graphdbg.core.values.library_types import THIRD_PARTY, build_atom
from graphdbg.core.values.tree import RECORDS, Box, Shape, Value, step_text, text_of

_KNOWN_MODULES = ("langchain_core.messages.", "langchain_core.documents.", "graphdbg.core.")


class RestoreError(Exception):
    """A part of a value cannot be rebuilt. `path` leads to it from the value."""

    def __init__(self, reason: str) -> None:
        self.reason = reason
        self.path = ""

    def __str__(self) -> str:
        return f"`{self.path or 'the value'}` {self.reason}"


class StandIn:
    """An object of the program's as a viewer sees it: its members, and none of its methods."""

    def __init__(self, box: Box, members: dict[str, Any]) -> None:
        vars(self).update(members, __box__=box)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, StandIn):
            return vars(self)["__box__"].kind == "enum" and bool(vars(self)["value"] == other)
        return repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        members = dict(vars(self))
        box = members.pop("__box__")
        if box.kind == "enum":
            return f"{box.shape.title}.{members['name']}"
        if box.kind not in RECORDS:
            return text_of(box.parts[0])
        return f"{box.shape.title}({', '.join(f'{k}={v!r}' for k, v in members.items())})"


def restore(
    value: Value, *, name: str = "", imports: bool = False, shared: dict[Box, Any] | None = None
) -> Any:
    """Return a new live value, or raise `RestoreError` with a path that starts at `name`.

    A display-only part comes back as the object itself in the process that holds it. Classes are
    looked for among those loaded; only with `imports` is a module that the data names imported.
    Calls that only read their results can pass the same `shared` to build each part once.
    """
    if type(value) is not Box:
        return value
    try:
        return _Builder(True, imports, shared).build(value)
    except RestoreError as error:
        error.path = name + error.path
        raise


def inert(value: Value, shared: dict[Box, Any] | None = None) -> Any:
    """Return built-in values and `StandIn`s, using nothing that the data names."""
    return _Builder(False, False, shared).build(value) if type(value) is Box else value


class _Builder:
    """One pass over an inert value, which makes live objects or else stand-ins."""

    def __init__(self, live: bool, imports: bool, shared: dict[Box, Any] | None) -> None:
        self.shared = shared
        self.live = live
        self.imports = imports
        self.classes: dict[Shape, Any] = {}

    def build(self, box: Box) -> Any:
        shape = box.shape
        if shape.kind == "str":
            return text_of(box)
        if shape.kind == "opaque":
            if not self.live:
                return StandIn(box, {})
            if not hasattr(box, "live"):
                raise RestoreError(f"is {box.parts[0]}, which was kept for display only")
            return box.live
        parts = list(box.flat())
        for index, part in enumerate(parts):
            if type(part) is Box:
                try:
                    if self.shared is None:
                        parts[index] = self.build(part)
                    elif part in self.shared:
                        parts[index] = self.shared[part]
                    else:
                        parts[index] = self.shared[part] = self.build(part)
                except RestoreError as error:
                    error.path = _step_to(box, index) + error.path
                    raise
        try:
            if shape.kind == "atom":
                return self._atom(box, parts)
            if shape.name and self.live:
                return _assemble(self._class(shape), shape, parts)
            return _assemble_plain(box, parts)
        except RestoreError:
            raise
        except Exception as error:
            raise RestoreError(f"cannot be rebuilt as {shape.title}: {error}") from error

    def _atom(self, box: Box, parts: list[Any]) -> Any:
        foreign = box.shape.name.startswith(THIRD_PARTY) or any(type(p) is StandIn for p in parts)
        if foreign and not self.live:
            return StandIn(box, {})
        return build_atom(box.shape.name, parts)

    def _class(self, shape: Shape) -> Any:
        if shape not in self.classes:
            self.classes[shape] = shape.cls or find_class(shape, self.imports)
        return self.classes[shape]


def _step_to(box: Box, index: int) -> str:
    member = next(box.members(index // 2 if box.kind == "dict" else index), None)
    return step_text(box, member[0]) if member else ""


def _assemble_plain(box: Box, parts: list[Any]) -> Any:
    kind = box.shape.kind
    if kind == "dict":
        return dict(zip(parts[::2], parts[1::2], strict=True))
    if kind in CONTAINERS:
        return parts if kind == "list" else CONTAINERS[kind](parts)
    if kind == "scalar":
        return parts[0]
    names = ("name", "value") if kind == "enum" else box.shape.fields
    return StandIn(box, dict(zip(names, parts, strict=True)))


def _assemble(cls: Any, shape: Shape, parts: list[Any]) -> Any:
    kind = shape.kind
    if kind == "enum":
        return cls.__members__[parts[0]] if parts[0] in cls.__members__ else cls(parts[1])
    if kind == "scalar":
        return type(parts[0]).__new__(cls, parts[0])
    if kind in ("tuple", "namedtuple", "frozenset"):
        if shape.fields != getattr(cls, "_fields", ()):
            raise ValueError(f"its fields were {', '.join(shape.fields)}")
        return (frozenset if kind == "frozenset" else tuple).__new__(cls, parts)
    if kind in CONTAINERS:
        return _assemble_container(cls, shape, parts)
    members = dict(zip(shape.fields, parts, strict=True))
    if kind == "model":
        return _assemble_model(cls, members, shape.note.split())
    if kind == "namespace":
        return cls(**members)
    return _assemble_dataclass(cls, members)


def _assemble_container(cls: Any, shape: Shape, parts: list[Any]) -> Any:
    base: Any = next(
        known
        for known in (OrderedDict, defaultdict, *CONTAINERS.values())
        if issubclass(cls, known)
    )
    container = base.__new__(cls)
    if base is deque:
        deque.__init__(container, parts, int(shape.note) if shape.note else None)
    elif shape.kind == "dict":
        for key, item in zip(parts[::2], parts[1::2], strict=True):
            base.__setitem__(container, key, item)
        if shape.note:
            container.default_factory = FACTORIES[shape.note]
    else:
        base.__init__(container, parts)
    return container


def _assemble_dataclass(cls: Any, members: dict[str, Any]) -> Any:
    import dataclasses

    record = object.__new__(cls)
    for field in dataclasses.fields(cls):
        # A field added since the value was stored takes its default.
        if field.name not in members and field.default_factory is not dataclasses.MISSING:
            members[field.name] = field.default_factory()
        elif field.name not in members and field.init and field.default is not dataclasses.MISSING:
            members[field.name] = field.default
    for name, member in members.items():
        object.__setattr__(record, name, member)
    return record


def _assemble_model(cls: Any, members: dict[str, Any], unset: list[str]) -> Any:
    declared = cls.__pydantic_fields__
    private = {name: members.pop(name) for name in cls.__private_attributes__ if name in members}
    extra = None
    if cls.model_config.get("extra") == "allow":
        extra = {name: members.pop(name) for name in list(members) if name not in declared}
    given = {*members, *(extra or ())}.difference(unset)
    for name in declared.keys() - members.keys():
        if not declared[name].is_required():
            members[name] = declared[name].get_default(
                call_default_factory=True, validated_data=members
            )
    model = object.__new__(cls)
    object.__setattr__(model, "__dict__", members)
    object.__setattr__(model, "__pydantic_fields_set__", given)
    if not cls.__pydantic_root_model__:
        object.__setattr__(model, "__pydantic_extra__", extra)
        object.__setattr__(
            model, "__pydantic_private__", private if cls.__private_attributes__ else None
        )
    return model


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
