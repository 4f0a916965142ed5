"""What a schema declares: its kind, and its fields' annotations and defaults.

A schema is a TypedDict, dataclass, pydantic model or named tuple. Pydantic's are known by their
attributes, so that it is never imported here.
"""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import re
import types
import typing
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, get_args, get_origin

from graphdbg.core.topology import Topology
from graphdbg.core.versions import annotations_of, pydantic_fields, validator_by_name

UNIONS = (typing.Union, types.UnionType)

_LONGEST_TEXT = 2000
_HARMLESS_FACTORIES = (list, dict, set, tuple, str, int, float)
_QUALIFIERS = ("Required", "NotRequired", "ReadOnly")


class Default(NamedTuple):
    """A field's default: a value, or else a factory that makes one."""

    value: Any
    factory: Any
    annotation: Any


def schema_kind(schema: Any) -> Literal["dict", "dataclass", "pydantic"]:
    """What a node is handed: an instance of the schema, or for any other kind a dict."""
    if isinstance(schema, type) and hasattr(schema, "__pydantic_fields_set__"):
        return "pydantic"
    return "dataclass" if dataclasses.is_dataclass(schema) else "dict"


def written_hints(schema: Any) -> dict[str, Any]:
    """Each field's annotation as its author wrote it. Raises if one cannot be resolved."""
    hints = typing.get_type_hints(schema, include_extras=True)
    if schema_kind(schema) == "pydantic":
        hints = {name: hints[name] for name in schema.model_fields if name in hints}
    return {name: hint for name, hint in hints.items() if get_origin(hint) is not ClassVar}


def hints_of(schema: Any) -> dict[str, Any]:
    """Each field's annotation, with constraints such as `Field(gt=0)`; `Any` if unresolvable."""
    if fields := pydantic_fields(schema):
        return {name: field.rebuild_annotation() for name, field in fields.items()}
    try:
        return written_hints(schema)
    except Exception:
        return dict.fromkeys(_own_hints(schema), Any)


def _own_hints(schema: Any) -> dict[str, Any]:
    return annotations_of(schema) if isinstance(schema, type) else {}


def bare(annotation: Any) -> Any:
    """Without `Required`, `NotRequired` or `ReadOnly`, which mean something only in a TypedDict."""
    origin = get_origin(annotation)
    if origin is Annotated:
        inner, *metadata = get_args(annotation)
        return Annotated[bare(inner), *metadata]
    # By name, since `ReadOnly` comes from typing_extensions before Python 3.13.
    if not isinstance(origin, type) and getattr(origin, "__name__", None) in _QUALIFIERS:
        return bare(get_args(annotation)[0])
    return annotation


def type_name(annotation: Any) -> str:
    """An annotation as a reader would write it, without modules or metadata."""
    while get_origin(annotation) is Annotated:
        annotation = get_args(annotation)[0]
    if isinstance(annotation, type):
        return annotation.__name__
    text = str(annotation)
    if "Annotated[" in text:  # As in AnyMessage, a page of message classes.
        origin = get_origin(annotation)
        members = [type_name(argument) for argument in get_args(annotation)]
        if origin in UNIONS:
            return "AnyMessage" if "AIMessageChunk" in members else " | ".join(members)
        return f"{type_name(origin)}[{', '.join(members)}]"
    # Module names go; quoted text, as in a Literal, stays.
    return re.sub(r"('[^']*')|(?:[A-Za-z_]\w*\.|<locals>\.)+", lambda match: match[1] or "", text)


def defaults_of(schema: Any) -> dict[str, Default]:
    """The fields that have a default. A TypedDict's are here too, though they have no effect."""
    missing = dataclasses.MISSING
    if fields := pydantic_fields(schema):
        return {
            name: Default(field.default, field.default_factory, field.annotation)
            for name, field in fields.items()
            if not field.is_required()
        }
    if dataclasses.is_dataclass(schema):
        return {
            f.name: Default(f.default, f.default_factory if f.default is missing else None, f.type)
            for f in dataclasses.fields(schema)
            if not (f.default is f.default_factory is missing)
        }
    hints = _own_hints(schema)
    given = getattr(schema, "_field_defaults", vars(schema)) if hints else {}
    return {name: Default(given[name], None, hint) for name, hint in hints.items() if name in given}


def default_texts(schema: Any) -> dict[str, str]:
    """The defaults as a topology holds them."""
    return {name: _text(*default) for name, default in defaults_of(schema).items()}


def default_values(topology: Topology) -> dict[str, Any]:
    """What nodes read in fields that nothing has set, where that is a literal."""
    values = {}
    for field in topology.fields if topology.schema_kind != "dict" else ():
        if field.default:
            with contextlib.suppress(ValueError, SyntaxError, TypeError):
                values[field.name] = ast.literal_eval(field.default)
    return values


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


def by_name(cls: Any) -> Any:
    """A constructor that takes members by the names that graphdbg shows, not only their aliases."""
    if any(field.validation_alias for field in pydantic_fields(cls).values()):
        return lambda **members: validator_by_name(cls)(members)
    return cls
