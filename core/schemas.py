"""The defaults that a state's schema declares: as text for a topology, and back as values."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import typing
from collections.abc import Iterator
from typing import Annotated, Any

from graphdbg.core.topology import Topology

_LONGEST_TEXT = 2000
_HARMLESS_FACTORIES = (list, dict, set, tuple, str, int, float)


def default_texts(schema: Any) -> dict[str, str]:
    """A TypedDict's are here too: they have no effect, which their author may not know."""
    return {
        name: _text(value, factory, hint)
        for name, value, factory, hint in _declared(schema)
        if callable(factory) or value is not dataclasses.MISSING
    }


def default_values(topology: Topology) -> dict[str, Any]:
    """What nodes read in fields that nothing has set, where that is a literal."""
    values = {}
    for field in topology.fields if topology.schema_kind != "dict" else ():
        if field.default:
            with contextlib.suppress(ValueError, SyntaxError, TypeError):
                values[field.name] = ast.literal_eval(field.default)
    return values


def _declared(schema: Any) -> Iterator[tuple[str, Any, Any, Any]]:
    if hasattr(schema, "model_fields"):
        for name, field in schema.model_fields.items():
            if not field.is_required():
                yield name, field.default, field.default_factory, field.annotation
    elif dataclasses.is_dataclass(schema):
        for each in dataclasses.fields(schema):
            yield each.name, each.default, each.default_factory, each.type
    elif isinstance(schema, type):
        for name, hint in getattr(schema, "__annotations__", {}).items():
            yield name, vars(schema).get(name, dataclasses.MISSING), None, hint


def _text(value: Any, factory: Any, hint: Any) -> str:
    if factory in _HARMLESS_FACTORIES:
        return repr(factory())
    if callable(factory):
        # The program's own factory may have effects, so it is only named.
        return f"{getattr(factory, '__name__', 'factory')}()"
    if value is not None and "Secret" in str(hint):
        return "**********"
    with contextlib.suppress(Exception):
        if len(text := repr(value)) <= _LONGEST_TEXT:
            return text
    return f"{type(value).__name__}(…)"


def hints_of(cls: Any) -> dict[str, Any]:
    """The annotation of each member of a model, dataclass, named tuple or TypedDict."""
    if fields := getattr(cls, "__pydantic_fields__", None):
        return {
            name: Annotated[field.annotation, *field.metadata]
            if field.metadata
            else field.annotation
            for name, field in fields.items()
        }
    try:
        return typing.get_type_hints(cls, include_extras=True)
    except Exception:
        return dict.fromkeys(getattr(cls, "__annotations__", ()), Any)


def by_name(cls: Any) -> Any:
    """A constructor that takes members by the names that graphdbg shows, not only their aliases."""
    if any(field.validation_alias for field in getattr(cls, "__pydantic_fields__", {}).values()):
        return lambda **members: cls.__pydantic_validator__.validate_python(members, by_name=True)
    return cls
