"""The reading of what nodes and routers return, as writes and targets."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable, Sequence
from typing import Any

from graphdbg.core import wording
from graphdbg.core.runtime.building.program import Node, Program, Router
from graphdbg.core.runtime.errors import InvalidUpdateError, ParentCommand
from graphdbg.core.runtime.messages import with_ids
from graphdbg.core.runtime.types import Command, Send, own
from graphdbg.core.schemas import schema_kind
from graphdbg.core.tap import Target, Writes
from graphdbg.core.topology import END, ROOT, START
from graphdbg.core.versions import annotations_of


class _Sentence(str):
    """`KeyError` shows the repr of its argument, which would put a message in quotes."""

    def __repr__(self) -> str:
        return str(self)


def read_result(
    program: Program, node: Node, returned: Any
) -> tuple[Writes, Sequence[Target], Sequence[str]]:
    """Return the writes, the targets that it names, and the keys that are no field."""
    state = program.state
    goto: Sequence[Target] = ()
    dropped: Sequence[str] = ()
    if type(returned) is dict and not state.is_root:
        writes = list(returned.items())
        suspect = not node.writable.issuperset(returned)
    else:
        writes, goto, suspect = [], [], True
        _gather(program, node, own(returned), writes, goto)
    if suspect:
        if not node.takes_any_key:
            dropped = [str(key) for key, _ in writes if key not in state.fields]
        writes = [write for write in writes if write[0] in node.writable]
    if state.messages:
        writes = [(key, with_ids(new) if key in state.messages else new) for key, new in writes]
    return writes, goto, dropped


def check_result(
    program: Program, node: Node, goto: Sequence[Target], dropped: Sequence[str]
) -> None:
    """Raise for what a strict graph does not let pass."""
    if dropped:
        raise InvalidUpdateError(wording.unknown_key(node.name, dropped[0], program.state.names))
    check_targets(program, node.name, goto)
    declared = node.spec.destinations
    for target in goto if declared else ():
        if target.node not in declared and target.node != END:
            raise InvalidUpdateError(wording.outside_destinations(node.name, target.node, declared))


def check_targets(program: Program, chooser: str, targets: Iterable[Target]) -> None:
    for target in targets:
        if target.node not in program.targets:
            raise InvalidUpdateError(wording.unknown_target(chooser, target.node, program.names))


def read_route(program: Program, source: str, router: Router, result: Any) -> list[Target]:
    """The targets of a router's result, END and unknown names included."""
    targets = []
    path_map = router.path_map
    for choice in result if isinstance(result, (list, tuple)) else (result,):
        if type(choice) is not str and type(choice) is not Send:
            choice = own(choice)
        if isinstance(choice, Send):
            if choice.node == END:
                raise InvalidUpdateError(f"`{router.name}` returned a Send to END. Name a node.")
            targets.append(Target(choice.node, True, choice.arg))
            continue
        if path_map:
            if choice not in path_map:
                labels = map(str, path_map)
                message = wording.not_in_map(source, router.name, str(choice), labels)
                raise KeyError(_Sentence(message))
            choice = path_map[choice]
        elif choice is None or choice == START:
            raise ValueError(
                f"`{router.name}`, the router after {wording.code(source)}, returned "
                f"{wording.code(choice)}. Return a node's name, END, a Send, or a list of those."
            )
        known = program.targets.get(choice) if isinstance(choice, str) else None
        targets.append(known or Target(str(choice)))
    return targets


def _gather(
    program: Program, node: Node, returned: Any, writes: list[Any], goto: list[Target]
) -> None:
    if returned is None:
        return
    if isinstance(returned, Command):
        if returned.graph == Command.PARENT:
            raise ParentCommand(returned)
        writes += _command_writes(program, returned.update)
        chosen = own(returned.goto)
        for choice in [chosen] if isinstance(chosen, str | Send) else chosen or ():
            goto.append(_target(program, choice))
    elif isinstance(returned, Send):
        goto.append(_target(program, returned))
    elif isinstance(returned, list | tuple) and any(
        isinstance(r, Command | Send) for r in returned
    ):
        for part in returned:
            _gather(program, node, part, writes, goto)
    elif program.state.is_root:
        writes.append((ROOT, returned))
    elif isinstance(returned, dict):
        writes += returned.items()
    elif (members := _members(program, returned)) is not None:
        writes += members
    elif not (
        type(returned) is list and not returned and (program.strict or node.spec.destinations)
    ):
        # An empty list is what is left of a fan-out over nothing.
        raise InvalidUpdateError(_not_an_update(program, node, returned))


def _not_an_update(program: Program, node: Node, returned: Any) -> str:
    shown = reprlib.repr(returned)
    if node.name == START:
        return f"The input must be a dict or an instance of the state's class, not {shown}."
    names_a_node = isinstance(returned, str) and returned in program.targets
    return wording.not_an_update(node.name, shown, names_a_node)


def _target(program: Program, choice: Any) -> Target:
    if isinstance(choice, Send):
        return Target(choice.node, True, choice.arg)
    return program.targets.get(choice) or Target(str(choice))


def _command_writes(program: Program, update: Any) -> Iterable[tuple[str, Any]]:
    if update is None:
        return ()
    if isinstance(update, dict) and not program.state.is_root:
        return update.items()
    if isinstance(update, list | tuple) and all(
        type(pair) is tuple and len(pair) == 2 and isinstance(pair[0], str) for pair in update
    ):
        return update
    members = None if program.state.is_root else _members(program, update)
    return [(ROOT, update)] if members is None else members


def _members(program: Program, record: Any) -> list[tuple[str, Any]] | None:
    """The fields that an instance of an annotated class has. None for any other object."""
    cls = type(record)
    if not any(map(annotations_of, cls.__mro__)):
        return None
    members = [(n, getattr(record, n)) for n in program.state.names if hasattr(record, n)]
    if schema_kind(cls) != "pydantic":
        return members
    # A None that is only the model's default says nothing.
    unset = {n for n, f in cls.model_fields.items() if f.default is None} - record.model_fields_set
    return [(name, value) for name, value in members if value is not None or name not in unset]
