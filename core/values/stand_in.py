"""What an expression sees in place of an object that cannot, or must not, be handed to it."""

from __future__ import annotations

import reprlib
from typing import Any

from graphdbg.core.values.tree import RECORDS, Box, text_of


class StandIn:
    """An object of the program's as a viewer sees it: its members, and none of its methods."""

    def __init__(self, box: Box, members: dict[str, Any]) -> None:
        vars(self).update(members, __box__=box)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, StandIn):
            return vars(self)["__box__"].kind == "enum" and bool(vars(self)["value"] == other)
        return repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    @reprlib.recursive_repr("…")
    def __repr__(self) -> str:
        members = dict(vars(self))
        box = members.pop("__box__")
        if box.kind == "enum":
            return f"{box.shape.title}.{members['name']}"
        if box.kind not in RECORDS:
            return text_of(box.parts[0])
        return f"{box.shape.title}({', '.join(f'{k}={v!r}' for k, v in members.items())})"


class TableStandIn(StandIn):
    """A DataFrame without pandas: `table["price"]` is a list of cells."""

    def __getitem__(self, label: object) -> Any:
        return vars(self)[str(label)]

    def __len__(self) -> int:
        return len(vars(self)[vars(self)["__box__"].shape.fields[0]])
