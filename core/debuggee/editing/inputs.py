"""The input of a call that graphdbg makes: what to ask for, and what to make of the answer."""

from __future__ import annotations

import contextlib
import typing
import warnings
from typing import Any

import typing_extensions
from pydantic_core import to_jsonable_python

from graphdbg.core import wording
from graphdbg.core.debuggee.editing.validation import adapter_for, conform
from graphdbg.core.engines.interface import Graph
from graphdbg.core.errors import Refused
from graphdbg.core.protocol import InputField
from graphdbg.core.schemas import defaults_of, hints_of, type_name

WHOLE = "input"
"""The name of the only field, where an `@entrypoint` takes something other than a record."""


def input_fields(graph: Graph) -> list[InputField]:
    schema, hints = graph.input_schema, _members(graph)
    if not hints:
        return [InputField(WHOLE, type_name(schema or Any), _json_schema(schema), whole=True)]
    is_dict = typing_extensions.is_typeddict(schema)
    defaults, fields = {} if is_dict else defaults_of(schema), []
    for name, annotation in hints.items():
        declared = graph.topology.field(name)
        described = _json_schema(annotation) if not (declared and declared.messages) else {}
        if name in defaults and not defaults[name].factory:
            with contextlib.suppress(ValueError):
                described["default"] = to_jsonable_python(defaults[name].value)
        # Nodes fill most of a TypedDict, so only a class that is built for them can insist.
        required = not is_dict and name not in defaults
        required = required and not (declared and declared.reducer)
        kind = declared.type if declared else type_name(annotation)
        fields.append(
            InputField(name, kind, described, required, bool(declared and declared.messages))
        )
    return fields


def context_fields(graph: Graph) -> list[InputField]:
    schema = graph.compiled.context_schema
    hints = hints_of(schema) if isinstance(schema, type) else {}
    is_dict = typing_extensions.is_typeddict(schema)
    defaults, fields = defaults_of(schema) if hints and not is_dict else {}, []
    for name, annotation in hints.items():
        described = _json_schema(annotation)
        if name in defaults and not defaults[name].factory:
            with contextlib.suppress(ValueError):
                described["default"] = to_jsonable_python(defaults[name].value)
        required = not is_dict and name not in defaults
        fields.append(InputField(name, type_name(annotation), described, required))
    return fields


def prepare_input(graph: Graph, given: Any) -> Any:
    """Convert JSON data to the declared types, or refuse it."""
    hints = _members(graph)
    if graph.topology.functional or not hints:
        return conform(given, graph.input_schema, (WHOLE,))
    if not isinstance(given, dict):
        raise Refused(f"The input must be a JSON object with fields such as `{next(iter(hints))}`.")
    prepared = {}
    for name, value in given.items():
        if name not in hints:
            advice = wording.suggestion(name, hints, "fields")
            raise Refused(
                f"The input has `{name}`, which is not in the input schema. {advice}", (name,)
            )
        declared = graph.topology.field(name)
        prepared[name] = value
        if declared and declared.messages:
            prepared[name] = [("user", value)] if isinstance(value, str) else value
        elif declared and declared.reducer:
            # What a reducer takes need not be of the field's type.
            with contextlib.suppress(Refused):
                prepared[name] = conform(value, hints[name], (name,))
        elif value is not None or graph.topology.schema_kind != "dict":
            # In a dict, null is how people write a field that a node has yet to fill.
            prepared[name] = conform(value, hints[name], (name,))
    return prepared


def _members(graph: Graph) -> dict[str, Any]:
    schema = graph.input_schema
    hints = hints_of(schema) if isinstance(schema, type) else {}
    if graph.topology.functional:
        return hints
    return {name: graph.field_types[name] for name in hints if name in graph.field_types}


def _json_schema(annotation: Any) -> dict[str, Any]:
    try:
        with warnings.catch_warnings(action="ignore"):
            wrapper = adapter_for(annotation).json_schema()
    except Exception:
        return {}
    schema = wrapper["prefixItems"][0]
    if "$ref" in schema:
        schema = wrapper["$defs"][schema["$ref"].rpartition("/")[2]]
    return typing.cast(dict[str, Any], schema)
