"""The debugger's exceptions."""

from collections.abc import Iterable

from graphdbg.core import wording


class Refused(Exception):
    """A command cannot be carried out, and nothing was changed. The message says why."""

    def __init__(self, message: str, path: tuple[object, ...] = ()) -> None:
        super().__init__(message)
        self.path = path
        """The part of an input or a state that is at fault, if one is."""


class ProcessGone(Refused):
    """The program's process ended before it could answer."""


class LoadError(Exception):
    """The program or recording cannot be opened. The message names the cause and the next step."""


def no_such(noun: str, name: object, known: Iterable[str]) -> Refused:
    return Refused(f"There is no {noun} `{name}`. {wording.suggestion(name, known, f'{noun}s')}")
