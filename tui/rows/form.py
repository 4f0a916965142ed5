"""Conversions between the value of an input field and its text in the form."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from graphdbg.tui.rows.value_text import literal_or_text, read_literal

if TYPE_CHECKING:
    from graphdbg.core.protocol import InputField

_EXAMPLES = {
    "string": "text",
    "message": "what the user says",
    "integer": "a whole number",
    "number": "a number",
    "words": "one, two, three",
    "array": "[…] as JSON",
    "object": "{…} as JSON",
}


def _schema(field: InputField) -> dict[str, Any]:
    """An optional value is asked for as the value itself."""
    kinds = [each for each in field.schema.get("anyOf", ()) if each.get("type") != "null"]
    return kinds[0] if len(kinds) == 1 else field.schema


def kind_of(field: InputField) -> str:
    schema = _schema(field)
    if field.messages:
        return "message"
    items = schema.get("items")
    words = isinstance(items, dict) and items.get("type") == "string"
    return "words" if words else str(schema.get("type", ""))


def choices_of(field: InputField) -> list[Any]:
    """Empty unless it can take only a few values."""
    return [True, False] if kind_of(field) == "boolean" else list(_schema(field).get("enum", ()))


def example(field: InputField) -> str:
    if "default" in field.schema:
        return f"default: {json.dumps(field.schema['default'], ensure_ascii=False)}"
    if members := _schema(field).get("properties"):
        return "{" + ", ".join(f'"{name}": …' for name in members) + "}"
    return _EXAMPLES.get(kind_of(field), "text or JSON")


def to_text(field: InputField, value: Any) -> str:
    plain = isinstance(value, str) and value.isprintable() and value[:1] not in ("", '"')
    is_text = kind_of(field) in ("string", "message")
    if plain and (from_text(field, value) if is_text else literal_or_text(value)) == value:
        return str(value)
    return json.dumps(value, ensure_ascii=False, default=list)


def from_text(field: InputField, text: str) -> Any:
    """Raises `ValueError` with what to tell the user."""
    kind, bracketed = kind_of(field), text.lstrip().startswith(("[", "{"))
    if kind == "string" or (kind == "message" and not bracketed):
        quoted = literal_or_text(text) if text.startswith('"') else text
        return quoted if isinstance(quoted, str) else text
    if kind == "message":
        return literal_or_text(text)
    if kind == "words" and not bracketed:
        return [word.strip() for word in text.split(",") if word.strip()]
    if kind not in _EXAMPLES:
        return literal_or_text(text)
    try:
        return read_literal(text)
    except ValueError:
        raise ValueError(f"Give {_EXAMPLES['array' if kind == 'words' else kind]}.") from None
