"""A live value with one part replaced, which keeps the type of everything around it."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Mapping, MutableMapping, MutableSequence
from typing import Any

from graphdbg.core import wording
from graphdbg.core.debuggee.editing.validation import conform
from graphdbg.core.errors import Refused
from graphdbg.core.recording.failures import describe_failure
from graphdbg.core.schemas import hints_of
from graphdbg.core.values.chat import is_live_message
from graphdbg.core.values.decompose import record_kind
from graphdbg.core.values.library_types import library_name
from graphdbg.core.values.objects import attributes_of, is_ordinary, set_attribute
from graphdbg.core.values.paths import Key, Path, format_path
from graphdbg.core.values.stand_in import StandIn
from graphdbg.core.values.tables import TABLES, column_names
from graphdbg.core.versions import validator_by_name

REMOVE: Any = object()
"""In place of a new value: take the part out."""


def replace(holder: Any, path: Path, value: Any, *, in_place: bool = False) -> Any:
    """Return `holder`, the value of `path[0]`, with `value` at `path`.

    It is a copy unless `in_place`, and only a copy can be checked against what it was before.
    """
    return _Replacement(path, value, in_place).within(holder, 1)


@dataclasses.dataclass
class _Replacement:
    """One change. Each method takes the holder at `path[:depth]`, and returns it changed."""

    path: Path
    value: Any
    in_place: bool

    def within(self, holder: Any, depth: int) -> Any:
        cls = type(holder)
        if depth == len(self.path):
            if type(self.value) is str and record_kind(cls) and is_live_message(holder):
                return dataclasses.replace(self, path=(*self.path, "content")).within(holder, depth)
            return self.value
        if library_name(cls) in TABLES or library_name(cls) == "numpy:ndarray":
            try:
                return self._in_array(holder if self.in_place else holder.copy(), depth)
            except (TypeError, ValueError, OverflowError) as error:
                raise Refused(f"`{self._where(depth)}` cannot take that: {error}.") from None
        if kind := record_kind(cls):
            return self._in_record(holder, kind, depth)
        if is_ordinary(cls) and not isinstance(holder, StandIn):
            # One that is a mapping or a sequence also has attributes, which are what is shown.
            is_container = isinstance(holder, Mapping | MutableSequence)
            if not is_container or self.path[depth] in attributes_of(holder):
                return self._in_record(holder, "object", depth)
        if isinstance(holder, MutableMapping):
            return self._in_mapping(holder, depth)
        if isinstance(holder, MutableSequence | tuple | set | frozenset):
            return self._in_sequence(holder, depth)
        shown = repr(holder) if isinstance(holder, StandIn) else f"a {cls.__name__}"
        raise Refused(f"`{self._where(depth)}` is {shown}, whose parts cannot be edited.")

    def _in_mapping(self, holder: Any, depth: int) -> Any:
        key = self.path[depth]
        if key not in holder and (self.value is REMOVE or not self._is_last(depth)):
            raise Refused(f"`{self._where(depth)}` has no key {key!r}.")
        new = self.within(holder.get(key), depth + 1)
        return _put(holder if self.in_place else copy.copy(holder), key, new)

    def _in_sequence(self, holder: Any, depth: int) -> Any:
        items = list(holder)
        if self.path[depth] == len(items) and self._is_last(depth) and self.value is not REMOVE:
            items.append(self.value)
        else:
            index = self._index(len(items), depth)
            _put(items, index, self.within(items[index], depth + 1))
        if isinstance(holder, set | frozenset):
            try:
                set(items)
            except TypeError as error:
                raise Refused(f"`{self._where(depth)}` cannot take that: {error}.") from None
        if isinstance(holder, tuple | frozenset):
            return type(holder)(items)
        changed = holder if self.in_place else copy.copy(holder)
        changed.clear()
        (changed.update if isinstance(changed, set) else changed.extend)(items)
        return changed

    def _in_array(self, array: Any, depth: int) -> Any:
        """A DataFrame goes by column and then by position, as it is shown."""
        key = self.path[depth]
        if hasattr(array, "columns") and array.ndim == 2:
            return self._in_columns(array, depth)
        if key == "values" and hasattr(array, "iat") and not self._is_last(depth):
            return self._in_array(array, depth + 1)
        if self.value is REMOVE:
            raise Refused(f"`{self._where(depth)}` has a fixed length. Set the whole of it.")
        cells, index = getattr(array, "iat", array), self._index(len(array), depth)
        cells[index] = self.within(cells[index], depth + 1)
        return array

    def _in_columns(self, frame: Any, depth: int) -> Any:
        names, label = column_names(frame), self.path[depth]
        if str(label) not in names:
            if not self._is_last(depth) or self.value is REMOVE:
                advice = wording.suggestion(label, names, "columns")
                raise Refused(f"`{self._where(depth)}` has no column `{label}`. {advice}")
            frame[label] = self.value
        elif self._is_last(depth) and self.value is REMOVE:
            del frame[frame.columns[names.index(str(label))]]
        else:
            place = names.index(str(label))
            frame.isetitem(place, self.within(frame.iloc[:, place].copy(), depth + 1))
        return frame

    def _in_record(self, record: Any, kind: str, depth: int) -> Any:
        cls, name = type(record), self.path[depth]
        hints = hints_of(cls)
        held = _members(record, kind)
        members = list({**hints, **held})
        if kind == "namedtuple" and type(name) is int and -len(members) <= name < len(members):
            name = members[name]
        if type(name) is not str or name not in members:
            advice = wording.suggestion(name, members, "members")
            raise Refused(f"`{self._where(depth)}` has no member `{name}`. {advice}")
        old = held.get(name)
        new = self.within(old, depth + 1)
        if new is REMOVE:
            raise Refused(
                f"A {cls.__name__} always has `{name}`. Set it to something else instead."
            )
        known = ... if new is self.value else old
        new = conform(new, hints.get(name, Any), self.path[: depth + 1], known)
        if kind == "namedtuple":
            return record._replace(**{name: new})
        if kind == "model":
            return self._with_field(record, name, new, depth)
        changed = record if self.in_place else cls() if kind == "namespace" else object.__new__(cls)
        for each, member in (held | {name: new}).items():
            set_attribute(changed, each, member)
        if kind == "dataclass" and all(field.init for field in dataclasses.fields(cls)):
            self._check(lambda: dataclasses.replace(changed), depth)
        return changed

    def _with_field(self, model: Any, name: str, new: Any, depth: int) -> Any:
        changed = model.model_copy(update={name: new})
        members = _members(changed, "model")
        self._check(lambda: validator_by_name(type(model))(members), depth)
        if not self.in_place:
            return changed
        (vars(model) if name in vars(changed) else model.__pydantic_extra__)[name] = new
        model.__pydantic_fields_set__.add(name)
        return model

    def _check(self, build: Any, depth: int) -> None:
        """Let a class's own validators see the result."""
        try:
            build()
        except Exception as error:
            problems = [e["msg"] for e in error.errors()] if hasattr(error, "errors") else []
            cause = "; ".join(problems) or describe_failure(error)
            raise Refused(f"`{self._where(depth)}`: {cause}.") from None

    def _index(self, size: int, depth: int) -> int:
        if type(key := self.path[depth]) is not int or not -size <= key < size:
            raise Refused(f"`{self._where(depth)}` has {size} items, so it has no index {key!r}.")
        return key

    def _where(self, depth: int) -> str:
        return format_path(self.path[:depth])

    def _is_last(self, depth: int) -> bool:
        return depth == len(self.path) - 1


def _members(record: Any, kind: str) -> dict[str, Any]:
    if kind == "namedtuple":
        return dict(zip(record._fields, record, strict=True))
    if kind == "model":
        return {**vars(record), **(record.__pydantic_extra__ or {})}
    return attributes_of(record)


def _put(container: Any, key: Key, value: Any) -> Any:
    if value is REMOVE:
        del container[key]
    else:
        container[key] = value
    return container
