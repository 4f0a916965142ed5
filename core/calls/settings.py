"""Which of a call's settings decide its reply, and which must never be stored."""

from __future__ import annotations

import functools
import re
from collections import deque
from typing import Any

from graphdbg.core.values.capture import capture
from graphdbg.core.values.tree import Value

_SECRET = re.compile(
    r"(?i)api_?key|(^|_)(key|token|auth)$|secret|password|passwd|credential|authorization|headers"
)
_TRANSPORT = re.compile(
    r"(?i)url$|_base$|endpoint|proxy|timeout|retries|stream|client|organization|session|callback"
    r"|^(tags|metadata|verbose|cache|rate_limiter|profile|extra_query|run_manager|ls_.*)$"
)

_recent: deque[tuple[Any, Value]] = deque(maxlen=32)


@functools.lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    return bool(_SECRET.search(name))


@functools.lru_cache(maxsize=4096)
def decides_reply(name: str) -> bool:
    """False for a model's settings that say only how to reach it, or as whom."""
    return not (is_secret_name(name) or _TRANSPORT.search(name))


def shown_option(option: Any) -> Value:
    """A request's tools, schema or other option, as inert data with no credentials in it.

    An agent makes the same options afresh for each call, so recent ones are found by comparing.
    """
    if type(option) in (str, int, float, bool, type(None)):
        return capture(option).value
    if type(option) in (dict, list) or isinstance(option, type):
        for known, value in tuple(_recent):
            if known == option:
                return value
    plain = _plain(option)
    value = capture(plain).value
    _recent.appendleft((option if isinstance(option, type) else plain, value))
    return value


def _plain(option: Any) -> Any:
    if isinstance(option, type) and hasattr(option, "model_json_schema"):
        return option.model_json_schema()
    if type(option) is dict:
        is_filter = option.keys() == {"type", "key", "value"}  # Its key is an attribute's name.
        kept = [each for each in option.items() if is_filter or not _is_credential(*each)]
        return {key: _plain(part) for key, part in kept}
    return [_plain(part) for part in option] if type(option) in (list, tuple) else option


def _is_credential(key: object, part: object) -> bool:
    """A schema may well have a property called `password`; its value is then a schema too."""
    if type(key) is not str or not is_secret_name(key):
        return False
    if type(part) is dict:
        return "headers" in key and "type" not in part and "anyOf" not in part
    return type(part) is str
