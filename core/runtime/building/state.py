"""The fields of a graph's state: how schemas declare them, and how writes change them.

The state itself is a plain dict, kept in the order of the fields. A field with no value is absent.
"""

from __future__ import annotations

import operator
from collections import abc
from collections.abc import Callable, Iterable, Mapping
from typing import (
    Annotated,
    Any,
    NamedTuple,
    NotRequired,
    Required,
    get_args,
    get_origin,
)

from graphdbg.core.runtime.errors import UnsupportedError
from graphdbg.core.runtime.messages import is_add_messages
from graphdbg.core.runtime.types import Managed, Overwrite
from graphdbg.core.schemas import bare, schema_kind, written_hints
from graphdbg.core.tap import UNSET, Writes
from graphdbg.core.topology import ROOT
from graphdbg.core.versions import signature_of

Values = dict[str, Any]
Reducer = Callable[[Any, Any], Any]

_OVERWRITE = "__overwrite__"
_CONCRETE: dict[Any, type] = {
    abc.Sequence: list,
    abc.MutableSequence: list,
    abc.Set: set,
    abc.MutableSet: set,
    abc.Mapping: dict,
    abc.MutableMapping: dict,
}


class FieldSpec(NamedTuple):
    """A field of the state, as a schema declares it."""

    annotation: Any
    reducer: Reducer | None = None
    managed: Managed | None = None
    ephemeral: bool = False


class Conflict(Exception):
    """Raised when two writes of one step each replace the same field."""

    def __init__(self, field: str) -> None:
        self.field = field


class View:
    """The fields that one schema declares: a node's view of the state, or the input or output."""

    def __init__(self, schema: Any) -> None:
        self.schema = schema
        self.kind = schema_kind(schema)
        self.fields = _declared_fields(schema)
        self.stored = tuple(name for name, spec in self.fields.items() if not spec.managed)
        self.managed = {name: spec.managed for name, spec in self.fields.items() if spec.managed}
        self.is_root = ROOT in self.fields

    @property
    def name(self) -> str:
        return str(getattr(self.schema, "__name__", self.schema))

    def reader(self, state: State) -> Callable[[Values, int], Any]:
        """Return the function that makes a node's input from the values and the steps left."""
        schema, stored, managed = self.schema, self.stored, self.managed
        if self.is_root:
            return lambda values, left: values.get(ROOT)
        whole, plain = stored == state.names, self.kind == "dict"

        def read(values: Values, left: int) -> Any:
            seen = values.copy() if whole else select(values, stored)
            if managed:
                seen.update({name: field.compute(left) for name, field in managed.items()})
            return seen if plain else schema(**seen)

        return read


class State:
    """The fields of all the schemas of one graph, and the rule that merges writes into them."""

    def __init__(self, fields: Mapping[str, FieldSpec], strict: bool) -> None:
        self.fields = dict(fields)
        self.strict = strict
        self.names = tuple(name for name, spec in fields.items() if not spec.managed)
        self.stored = frozenset(self.names)
        self.is_root = self.names == (ROOT,)
        self.reducers = {name: spec.reducer for name, spec in fields.items() if spec.reducer}
        self.ephemeral = tuple(name for name, spec in fields.items() if spec.ephemeral)
        self.messages = frozenset(n for n, r in self.reducers.items() if is_add_messages(r))
        makers = {name: _empty_maker(fields[name].annotation) for name in self.reducers}
        self._makers = {name: make for name, make in makers.items() if make}

    def initial(self) -> Values:
        """The values before any write: a field with a reducer is empty, if its type can be."""
        return {name: make() for name, make in self._makers.items()}

    def adopt(self, values: Mapping[str, Any]) -> Values:
        return select({**self.initial(), **values}, self.names)

    def merge(
        self,
        values: Values,
        writes: Writes,
        report: Callable[[str, Any, Any, Any], None] | None = None,
    ) -> None:
        """Apply one step's writes to `values`. `report` gets each field, old, update and new."""
        for field in self.ephemeral:
            values.pop(field, None)
        size = len(values)
        reducers = self.reducers
        replaced = set()
        grown = UNSET
        for field, update in writes:
            old = values.get(field, UNSET)
            reducer = reducers.get(field)
            if reducer is None or is_overwrite(update):
                if field in replaced:
                    raise Conflict(field)
                replaced.add(field)
                new = update
                if self.strict or (reducer and old is not UNSET):
                    new = unwrapped(update) if reducer or type(update) is Overwrite else update
            elif field in replaced:
                new = old
            elif old is UNSET:
                new = update
            elif old is grown and type(update) is list and reducer is operator.add:
                # A list made in this very step, so a wide fan-out need not copy it for each task.
                old += update
                continue
            else:
                new = reducer(old, update)
                if reducer is operator.add and type(old) is type(update) is list and not report:
                    grown = new
            values[field] = new
            if report:
                report(field, old, update, new)
        if len(values) != size:
            ordered = select(values, self.names)
            values.clear()
            values.update(ordered)


def select(values: Mapping[str, Any], names: Iterable[str]) -> Values:
    return {name: values[name] for name in names if name in values}


def is_overwrite(update: object) -> bool:
    if type(update) is dict:
        return (len(update) == 1 and _OVERWRITE in update) or (
            type(kind := update.get("type")) is str and kind == _OVERWRITE and "value" in update
        )
    return type(update) is Overwrite


def unwrapped(overwrite: Any) -> Any:
    if type(overwrite) is Overwrite:
        return overwrite.value
    return overwrite[_OVERWRITE if _OVERWRITE in overwrite else "value"]


def _declared_fields(schema: Any) -> dict[str, FieldSpec]:
    if not hasattr(schema, "__annotations__"):
        return {ROOT: _field(ROOT, schema)}
    return {name: _field(name, hint) for name, hint in written_hints(schema).items()}


def _field(name: str, annotation: Any) -> FieldSpec:
    annotation = bare(annotation)
    for mark in get_args(annotation)[1:] if get_origin(annotation) is Annotated else ():
        classes = [cls.__name__ for cls in (mark if isinstance(mark, type) else type(mark)).__mro__]
        # By name, since middleware of LangChain's brings LangGraph's classes.
        if classes[0] == "EphemeralValue":
            return FieldSpec(annotation, ephemeral=True)
        if "BaseChannel" in classes:
            raise UnsupportedError(f"the channel `{classes[0]}`, which the field `{name}` has")
    marker = annotation.__metadata__[-1] if get_origin(annotation) is Annotated else None
    if isinstance(marker, Managed):
        return FieldSpec(annotation, managed=marker)
    if not callable(marker):
        return FieldSpec(annotation)
    try:
        parameters = signature_of(marker).parameters.values()
    except ValueError:
        # Built-ins such as `max` publish no signature.
        return FieldSpec(annotation, marker)
    if sum(p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters) != 2:
        raise ValueError(
            f"The reducer of `{name}` must take two arguments: the old value and the update."
        )
    return FieldSpec(annotation, marker)


def _empty_maker(annotation: Any) -> Callable[[], Any] | None:
    while origin := get_origin(annotation):
        wrapper = origin in (Annotated, Required, NotRequired)
        annotation = get_args(annotation)[0] if wrapper else origin
    make: Callable[[], Any] = _CONCRETE.get(annotation, annotation)
    try:
        make()
    except Exception:
        return None
    return make
