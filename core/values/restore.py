"""Live objects, or stand-ins for them, rebuilt from inert values."""

from __future__ import annotations

from datetime import timedelta, timezone
from typing import Any

from graphdbg.core.values import assemble
from graphdbg.core.values.assemble import FIXED
from graphdbg.core.values.assemble import RestoreError as RestoreError
from graphdbg.core.values.assemble import find_class as find_class
from graphdbg.core.values.assemble import find_named as find_named
from graphdbg.core.values.decompose import CONTAINERS
from graphdbg.core.values.library_types import BYTES, THIRD_PARTY, build_atom
from graphdbg.core.values.objects import named_object
from graphdbg.core.values.scrubbing import MARK, SCRUBBERS, reveal
from graphdbg.core.values.stand_in import StandIn, TableStandIn
from graphdbg.core.values.tables import TABLES, build_table
from graphdbg.core.values.tree import RECORDS, Box, Shape, Value, step_text, text_of
from graphdbg.core.values.withheld import NOT_RECORDED
from graphdbg.core.versions import pydantic_fields


def restore(value: Value, *, name: str = "", imports: bool = False) -> Any:
    """Return a new live value, or raise `RestoreError` with a path that starts at `name`.

    A display-only part comes back as the object itself in the process that holds it. Classes are
    looked for among those loaded; only with `imports` is a module that the data names imported.
    """
    if type(value) is not Box and type(value) is not str:
        return value
    return Builder(imports=imports).restore(value, name)


def inert(value: Value) -> Any:
    """Return built-in values and `StandIn`s, using nothing that the data names."""
    return Builder(live=False).restore(value)


def is_lost(value: Value) -> bool:
    """Whether it was left out of the recording as private, and this process does not have it."""
    return type(value) is Box and value.shape.kind == "withheld" and value.parts == (NOT_RECORDED,)


class Builder:
    """A maker of live objects, or else of stand-ins, from inert values."""

    keeps_sharing = False
    """Whether a list or the like that was held twice comes back as one. A saver's does not."""

    def __init__(
        self, *, live: bool = True, imports: bool = False, shared: dict[Box, Any] | None = None
    ) -> None:
        """Those whose results are only read can have one `shared`, to build each part once."""
        self.live = live
        self.imports = imports
        self.objects: dict[int, Any] = {}
        """By identity."""
        self._shared = shared
        self._classes: dict[Shape, Any] = {}
        self._open_records = 0
        self._unfilled: list[tuple[Any, Shape, list[Any]]] = []

    def restore(self, value: Value, name: str = "") -> Any:
        try:
            if type(value) is Box:
                return self.build(value)
            return self.text(value) if type(value) is str and MARK in value else value
        except RestoreError as error:
            error.path = name + error.path
            raise

    def text(self, masked: str) -> str:
        """A text that has a secret's mask in it."""
        return reveal(masked) if self.live else masked

    def build(self, box: Box) -> Any:
        kind = box.shape.kind
        if kind == "str":
            return self.text(text) if MARK in (text := text_of(box)) else text
        if kind in ("opaque", "withheld"):
            return self.kept(box) if self.live else StandIn(box, {})
        if identity := box.identity:
            is_one = self.keeps_sharing or kind in ("cycle", "object", "table")
            if is_one and identity in self.objects:
                return self.objects[identity]
        if kind == "cycle":
            return self.missing(box, "is part of a value that encloses it")
        try:
            made = self._make(box)
        except Exception as error:
            self.objects.pop(identity, None)
            if isinstance(error, RestoreError):
                raise
            raise RestoreError(f"cannot be rebuilt as {box.shape.title}: {error}") from error
        if identity:
            self.objects[identity] = made
        return made

    def kept(self, box: Box) -> Any:
        """A value that the recording does not hold, from this process."""
        if box.shape.kind == "withheld":
            if box.size > 1:
                return self.restore(box.parts[1])
            return self.missing(box, f"is {box.parts[0]}, which was kept out of the recording")
        try:
            return box.live
        except AttributeError:
            shape = box.shape
        secret = self.text(text_of(box.parts[1])) if box.size > 1 else MARK
        if MARK not in secret and shape.title in ("SecretStr", "SecretBytes"):
            import pydantic

            content = secret if shape.title == "SecretStr" else secret.encode("latin-1")
            return getattr(pydantic, shape.title)(content)
        found = named_object(shape.note) if shape.note else None
        if type(found).__name__ == shape.title.rpartition(".")[2] and not callable(found):
            return found
        return self.missing(box, f"is {box.parts[0]}, which was kept for display only")

    def missing(self, box: Box, reason: str) -> Any:
        if not self.live:
            return StandIn(box, {})
        raise RestoreError(reason)

    def _make(self, box: Box) -> Any:
        shape, kind = box.shape, box.shape.kind
        if kind in FIXED:
            return self._construct(box, self._parts(box))
        if not (shape.name or box.identity or self._open_records):
            parts = self._parts(box)
            if kind == "dict":
                return dict(zip(parts[::2], parts[1::2], strict=True))
            return parts if kind == "list" else CONTAINERS[kind](parts)
        if shape.name and self.live:
            made = assemble.allocate(self._class(shape), shape)
        else:
            made = StandIn(box, {}) if kind in RECORDS else CONTAINERS[kind]()
        if box.identity:
            self.objects[box.identity] = made
        if kind not in RECORDS:
            self._fill_container(made, shape, self._parts(box))
        elif not self.live:
            vars(made).update(zip(shape.fields, self._parts(box), strict=True))
        elif box.identity:
            self._fill_shared_record(made, box)
        else:
            assemble.fill_record(made, shape, self._members(box))
        return made

    def _fill_container(self, made: Any, shape: Shape, parts: list[Any]) -> None:
        keys = parts[::2] if shape.kind == "dict" else parts if shape.kind == "set" else ()
        if self._open_records and any(type(key) not in (str, int) for key in keys):
            self._unfilled.append((made, shape, parts))
        else:
            assemble.fill_container(made, shape, parts)

    def _fill_shared_record(self, made: Any, box: Box) -> None:
        """Its parts may hold it as a key, which can be hashed only once it has its members."""
        self._open_records += 1
        try:
            assemble.fill_record(made, box.shape, self._members(box))
        finally:
            self._open_records -= 1
        while self._unfilled and not self._open_records:
            assemble.fill_container(*self._unfilled.pop())

    def _members(self, record: Box) -> dict[str, Any]:
        fields = record.shape.fields
        if SCRUBBERS and record.kind == "model" and any(map(is_lost, record.parts)):
            # An excluded field takes its default, as it does in the program's own checkpoints.
            declared = pydantic_fields(self._class(record.shape))
            return {
                name: self.restore(part, f".{name}")
                for name, part in zip(fields, record.parts, strict=True)
                if not is_lost(part) or name not in declared or declared[name].is_required()
            }
        return dict(zip(fields, self._parts(record), strict=True))

    def _parts(self, box: Box) -> list[Any]:
        parts, shared = list(box.flat()), self._shared
        for index, part in enumerate(parts):
            try:
                if type(part) is not Box:
                    if type(part) is str and MARK in part:
                        parts[index] = self.text(part)
                elif shared is None:
                    parts[index] = self.build(part)
                elif part in shared:
                    parts[index] = shared[part]
                else:
                    parts[index] = shared[part] = self.build(part)
            except RestoreError as error:
                error.path = _step_to(box, index) + error.path
                raise
        return parts

    def _construct(self, box: Box, parts: list[Any]) -> Any:
        shape, kind = box.shape, box.shape.kind
        if kind == "atom":
            if shape.name == "pydantic_core:TzInfo" and not self.live:
                return timezone(timedelta(seconds=parts[1]))  # So that its datetime is one.
            foreign = shape.name.startswith(THIRD_PARTY) or any(type(p) is StandIn for p in parts)
            if foreign and not self.live:
                return StandIn(box, {})
            made = build_atom(shape.name, parts)
            if shape.name in BYTES and MARK.encode() in made:
                return type(made)(self.text(made.decode("latin-1")).encode("latin-1"))
            return made
        if kind == "table" and self.live and shape.name in TABLES:
            return build_table(shape.name, parts)
        if shape.name and self.live:
            return assemble.construct(self._class(shape), shape, parts)
        if kind in CONTAINERS:
            return CONTAINERS[kind](parts)
        if kind == "scalar":
            return parts[0]
        members = dict(
            zip(("name", "value") if kind == "enum" else shape.fields, parts, strict=True)
        )
        return (TableStandIn if kind == "table" else StandIn)(box, members)

    def _class(self, shape: Shape) -> Any:
        if shape not in self._classes:
            self._classes[shape] = shape.cls or find_class(shape, self.imports)
        return self._classes[shape]


def _step_to(box: Box, index: int) -> str:
    member = next(box.members(index // 2 if box.kind == "dict" else index), None)
    return step_text(box, member[0]) if member else ""
