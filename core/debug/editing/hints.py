"""Read the annotations of the program's classes, without importing pydantic."""

import typing
from typing import Annotated, Any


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
