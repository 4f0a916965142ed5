"""The names by which a recording tells a program's stores apart."""

from __future__ import annotations

import threading
import weakref
from collections import Counter
from collections.abc import Hashable
from typing import Any

_lock = threading.RLock()
_facts: dict[int, dict[str, Any]] = {}
_shared: dict[Hashable, str] = {}
_counts = Counter[str]()


def facts_of(store: object) -> dict[str, Any]:
    """What graphdbg remembers of a store object while that lives, without touching it."""
    if (facts := _facts.get(id(store))) is None:
        facts = _facts.setdefault(id(store), {})
        weakref.finalize(store, _facts.pop, id(store), None).atexit = False
    return facts


def name_of(store: object, label: str = "", data: Hashable = None) -> str:
    """`label` or the class's name, numbered from the second on, in the order first asked.

    Stores with equal `data` hold the same items, and share a name. With none, each is its own.
    """
    facts, label = facts_of(store), label or type(store).__name__
    with _lock:
        if data is not None:
            if data not in _shared:
                _shared[data] = _numbered(label)
            facts["name"] = _shared[data]
        elif "name" not in facts:
            facts["name"] = _numbered(label)
        return str(facts["name"])


def _numbered(label: str) -> str:
    _counts[label] += 1
    return label if _counts[label] == 1 else f"{label} {_counts[label]}"
