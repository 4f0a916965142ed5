"""Values rebuilt for an expression that must change nothing in the program."""

from __future__ import annotations

import ast
import copy
from typing import Any

from graphdbg.core.errors import Refused
from graphdbg.core.values.capture import capture
from graphdbg.core.values.decompose import is_constant
from graphdbg.core.values.objects import alive, named_object
from graphdbg.core.values.restore import Builder
from graphdbg.core.values.stand_in import StandIn
from graphdbg.core.values.tree import Box, same

GUARD = "__graphdbg_guard__"
_ONLY_ASK = ("is_", "locked", "qsize", "empty", "full", "done")


class Copies(Builder):
    """Copies of all that can be copied. What cannot be is the program's own, and is only read."""

    keeps_sharing = True

    def __init__(self) -> None:
        super().__init__(imports=True)
        self._copies: dict[int, tuple[object, Any]] = {}
        self._own: dict[int, object] = {}

    def copy_of(self, live: object) -> Any:
        """The copy that stands for a global in the values so far, so that `is` holds; or itself."""
        return self._copies.get(id(live), (None, live))[1]

    def build(self, box: Box) -> Any:
        if box.shape.kind != "object":
            return super().build(box)
        name = box.shape.note
        if (original := named_object(name) if name else None) is None:
            return super().build(box)
        is_same = same(capture(original).value, box)
        is_flat = not any(type(part) is Box and part.kind != "str" for part in box.parts)
        if is_same and is_flat and ("." in name.partition(":")[2] or not box.size):
            return original  # A sentinel, or a constant of its class.
        made = super().build(box)
        if is_same or original is alive(box.identity):
            self._copies[id(original)] = original, made
        return made

    def kept(self, box: Box) -> Any:
        live = super().kept(box)
        if box.kind == "opaque" and not is_constant(type(live)):
            if hasattr(type(live), "__next__"):
                return StandIn(box, {})  # To look into it is to use it up.
            self._own[id(live)] = live
        return live

    def missing(self, box: Box, reason: str) -> Any:
        return StandIn(box, {})

    def guard(self, holder: Any) -> Any:
        """What a `guarded` expression takes an attribute or an item from."""
        return _ReadOnly(holder, self) if id(holder) in self._own else holder


class _ReadOnly:
    """An object of the program's, whose attributes and items come out as copies."""

    def __init__(self, live: Any, copies: Copies) -> None:
        self.both = live, copies

    def __getitem__(self, key: Any) -> Any:
        holder, copies = object.__getattribute__(self, "both")
        return copies.restore(capture(holder[key]).value)

    def __getattribute__(self, key: str) -> Any:
        holder, copies = object.__getattribute__(self, "both")
        found = getattr(holder, key)
        if getattr(found, "__self__", None) is not holder:
            return copies.restore(capture(found).value)
        if key.startswith(_ONLY_ASK):
            return found
        if hasattr(type(holder), "__deepcopy__"):
            return getattr(copy.deepcopy(holder), key)
        raise Refused(
            f"`{key}` would run on the program's own {type(holder).__name__}, which cannot be"
            f" copied. To call it all the same, write `type(x).{key}(x)`."
        )


def guarded(tree: ast.Expression) -> ast.Expression:
    """The expression with a call of `GUARD` around whatever a `.name` or a `[key]` follows."""
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.Attribute | ast.Subscript):
            node.value = ast.Call(ast.Name(GUARD, ast.Load()), [node.value], [])
    return ast.fix_missing_locations(tree)
