"""A look at any object's attributes that runs none of its code."""

from collections.abc import Mapping
from types import GetSetDescriptorType, MemberDescriptorType
from typing import Any


def stored_attributes(value: object) -> Mapping[str, Any]:
    """Its `__dict__`, unless that is a proxy's. `vars` would wake a lazy one, or fail with it."""
    if not type(value).__dictoffset__:
        return {}
    spaces = list(map(vars, type(value).__mro__[:-1]))
    reader = next((each["__dict__"] for each in spaces if "__dict__" in each), None)
    is_plain = type(reader) in (GetSetDescriptorType, MemberDescriptorType)
    is_c_proxy = any(type(each.get("__class__")) is GetSetDescriptorType for each in spaces)
    if reader is None or not is_plain or is_c_proxy:
        return {}
    attributes: Mapping[str, Any] = reader.__get__(value)
    return attributes


def is_a(value: object, class_name: str) -> bool:
    """By name, since neither library may be imported here."""
    return any(each.__name__ == class_name for each in type(value).__mro__)
