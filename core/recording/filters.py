"""Conditions on moments, and the SQL that selects the moments which meet them."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypedDict, Unpack, get_args

from graphdbg.core.events import Phase
from graphdbg.core.recording.kinds import KINDS

ANY_STOP: tuple[Phase, ...] = get_args(Phase)
CALL_STOPS: tuple[Phase, ...] = ("call_start", "call_end")
STEP_STOPS = tuple(phase for phase in ANY_STOP if phase not in CALL_STOPS)


class Where(TypedDict, total=False):
    """What a moment must have. Each key narrows the search."""

    frame: int
    outside: int
    """Any frame but this one."""
    run: int
    round: int
    node: str
    """The node is in the plan, or its task starts or ends, or it ran in the committed step."""
    field: str
    """The commit or edit changed the field."""
    phases: Sequence[Phase]


class Filter(NamedTuple):
    """A condition on the `moments` table, with its parameters. `a | b` selects either's."""

    sql: str = "1"
    parameters: tuple[object, ...] = ()

    def __or__(self, other: Filter) -> Filter:
        return Filter(f"({self.sql}) OR ({other.sql})", (*self.parameters, *other.parameters))


def _one_of(column: str, names: Iterable[str]) -> str:
    return f"{column} IN ({', '.join(map(repr, names))})"


IS_RARE = _one_of("kind", (kind.name for kind in KINDS.values() if kind.rare))
"""The condition of the partial index, which a query must repeat for SQLite to use it."""

_TESTS = {"frame": "frame = ?", "outside": "frame != ?", "run": "run = ?", "round": "round = ?"}


def matching(*classes: type, **where: Unpack[Where]) -> Filter:
    """Moments whose event is of one of the classes, or of any if none is given."""
    kinds = [KINDS[cls] for cls in classes]
    tests: list[str] = []
    parameters: list[object] = []
    if kinds:
        tests += [IS_RARE] if all(kind.rare for kind in kinds) else []
        tests.append(_one_of("kind", (kind.name for kind in kinds)))
    if "phases" in where:
        tests.append(_one_of("phase", where["phases"]))
    for key, value in where.items():
        if key in _TESTS:
            tests.append(_TESTS[key])
            parameters.append(value)
        elif key != "phases":
            tests.append("instr(tags, ?)")
            parameters.append(tag("@" if key == "node" else "=", str(value)))
    return Filter(" AND ".join(tests) or "1", tuple(parameters))


@functools.lru_cache(maxsize=4096)
def tag(mark: str, name: str) -> str:
    """An entry of a moment's `tags`, by which searches skip moments without decoding them.

    `@node`: the node is planned, or ran. `=field`: the field changed. `+field`: it only grew.
    """
    return f"|{mark}{name.encode('utf-8', 'replace').decode().replace(chr(0), '')}|"


def may_have_written(text: str) -> Filter:
    """The task ends, edits and inputs whose values could hold the text, in any case.

    Most tasks are ruled out unread: what they wrote is in the row itself, without the text.
    """
    is_spelled_alike = (
        re.fullmatch(r"[\w .,:;!?/@#'-]+", text, re.ASCII) and text.lower() not in "none"
    )
    inline = "instr(lower(CAST(data AS TEXT)), ?)" if is_spelled_alike else "length(?)"
    stored_apart = "CAST(data AS TEXT) GLOB '*[[][0-9]*'"
    wrote = f"kind = 'task_end' AND ({inline} OR {stored_apart})"
    ran_no_node = "kind = 'commit' AND NOT instr(tags, '|@')"
    return Filter(f"{wrote} OR kind = 'edit' OR {ran_no_node}", (text.lower(),))


MADE_CHECKPOINT = Filter("kind IN ('commit', 'edit') AND checkpoint IS NOT NULL")
