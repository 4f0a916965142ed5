"""What differs between the versions of Python and of pydantic that a program may have.

Python 3.14 evaluates annotations only when they are read, so reading them can raise in a program
that runs well. LangGraph allows pydantic 2.7.4.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

if sys.version_info >= (3, 14):
    from annotationlib import Format

    def annotations_of(owner: Any) -> dict[str, Any]:
        return inspect.get_annotations(owner, format=Format.FORWARDREF)

    def signature_of(function: Callable[..., Any]) -> inspect.Signature:
        return inspect.signature(function, annotation_format=Format.FORWARDREF)

else:

    def annotations_of(owner: Any) -> dict[str, Any]:
        """A class's or function's own annotations, with undefined names left unresolved."""
        return inspect.get_annotations(owner)

    def signature_of(function: Callable[..., Any]) -> inspect.Signature:
        return inspect.signature(function)


def pydantic_fields(cls: Any) -> dict[str, Any]:
    """The fields of a pydantic model or dataclass. Any other class has none."""
    fields = getattr(cls, "__pydantic_fields__", None)
    if fields is None and hasattr(cls, "__pydantic_fields_set__"):
        fields = cls.model_fields  # Their only name before 2.10.
    return fields or {}


def validator_by_name(source: Any) -> Callable[..., Any]:
    """Validates as a pydantic class or `TypeAdapter` does, but takes names as well as aliases."""
    import pydantic

    is_class = isinstance(source, type)
    if tuple(map(int, pydantic.VERSION.split(".")[:2])) >= (2, 11):
        validator = source.__pydantic_validator__ if is_class else source
        return functools.partial(validator.validate_python, by_name=True)
    from pydantic_core import SchemaValidator

    schema = source.__pydantic_core_schema__ if is_class else source.core_schema
    return SchemaValidator(_taking_names(dict(schema))).validate_python


def _taking_names(schema: Any) -> Any:
    """A copy of a core schema in which every class has `populate_by_name`."""
    if type(schema) is list:
        return [_taking_names(each) for each in schema]
    if type(schema) is not dict:
        return schema
    copy = {key: _taking_names(each) for key, each in schema.items()}
    if copy.get("type") == "default" and "default" in copy:
        copy["default"] = schema["default"]
    elif copy.get("type") in ("model", "dataclass", "typed-dict"):
        copy["config"] = {**copy.get("config", {}), "populate_by_name": True}
    return copy
