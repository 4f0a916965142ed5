"""The program's files as they were loaded, kept to tell what the next process has changed."""

from __future__ import annotations

import ast
import contextlib
import json
import re
import sqlite3
import tokenize
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator

from graphdbg.core.analysis.code_changes import IMPORTS, KEY, TOP_LEVEL, NewCode, Redefinition
from graphdbg.core.recording.reader import Recording
from graphdbg.core.recording.writer import Recorder
from graphdbg.core.values.scrubbing import learn_literals

_HIDDEN = "[secret]"
_SECRETS = (
    # What is given to a secret's name, however short: by assignment, as a key or as a default.
    r"""(?:(?i:secret|passw(?:or)?d|token|(?:api|secret|private|access)[_-]?key)|KEY|PASS)\b"""
    r"""["'\]]*(?: *: *[\w |]+)? *(?:[=:]|(?<=[A-Z]["']),) *"""
    r"""(?:SecretStr\()?[rb]?["']([^"'\s]+)["']""",
    r"://[^\s/:]*:([^\s/@]+)@",
    # A key under any name. The runs of letters and digits in a model's name are shorter.
    r"(?<![^\W_])((?=[A-Za-z]*\d)(?=\d*[A-Za-z])[^\W_]{16,}|(?:[\da-f]{4,8}-){4}[\da-f]{12})",
)


class SourceFiles:
    """Whole files stay in memory. The recording gets only the definitions that change."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}

    def add(self, file: str) -> None:
        if file not in self._texts and (text := _read(file)) is not None:
            self._texts[file] = text

    def record_changes(self, recording: Recording, loaded: Iterable[str]) -> None:
        """For a new process, before it writes. It may yet import what the old one had."""
        before, self._texts = self._texts, {}
        for file in *before, *loaded:
            self.add(file)
        changes = [
            Redefinition(file, name, _without_secrets(old), _without_secrets(new))
            for file, text in before.items()
            for name, old, new in _changes(text, self._texts.get(file, text))
        ]
        if before and not changes:
            return
        first = recording.newest() + 1, len(recording.branches())
        learn_literals(code := NewCode(*first, tuple(changes) if before else None))
        number = sum(key.startswith(KEY) for key in recording.about())
        try:
            recorder = Recorder(recording)
            recorder.describe(**{f"{KEY}{number:06}": recorder.scrubber.json(json.dumps(code))})
            recorder.flush()
        except sqlite3.Error:  # The process is about to meet the same error, and reports it.
            recording.connection.rollback()


def _read(file: str) -> str | None:
    """A module's source, or that of a notebook's cells without their magics."""
    with contextlib.suppress(OSError, ValueError, SyntaxError, LookupError, TypeError):
        if file.endswith(".py"):
            with tokenize.open(file) as module:
                return module.read()
        if file.endswith(".ipynb"):
            with open(file, "rb") as notebook:
                cells = [c for c in json.load(notebook)["cells"] if c["cell_type"] == "code"]
            return re.sub(r"(?m)^[%!].*", "", "\n".join("".join(c["source"]) for c in cells))
    return None


def _changes(old: str, new: str) -> list[tuple[str, str, str]]:
    if old == new:
        return []
    try:
        was, now = _definitions(old), _definitions(new)
    except (SyntaxError, ValueError):  # The program's Python may be newer than the debugger's.
        lines = [text.splitlines(keepends=True) for text in (old, new)]
        shared = set(lines[0]) & set(lines[1])
        was, now = ({TOP_LEVEL: "".join(x for x in side if x not in shared)} for side in lines)
    texts = ((name, was.get(name, ""), now.get(name, "")) for name in now | was)
    return [each for each in texts if each[1] != each[2]]


def _definitions(source: str) -> dict[str, str]:
    with warnings.catch_warnings(action="ignore"):
        module = ast.parse(source)
    lines, found = source.split("\n"), defaultdict[str, str](str)
    for name, first, last in _spans(module.body, ""):
        found[name] += "".join(f"{line}\n" for line in lines[first - 1 : last])
    return found


def _spans(body: list[ast.stmt], owner: str) -> Iterator[tuple[str, int, int]]:
    """Each statement's lines, by what it defines or acts on. A class is taken member by member."""
    for statement in body:
        name = ".".join(filter(None, [owner, _subject(statement)])) or TOP_LEVEL
        if isinstance(statement, ast.ClassDef):
            yield name, _first_line(statement), _first_line(statement.body[0]) - 1
            yield from _spans(statement.body, name)
        else:
            yield name, _first_line(statement), statement.end_lineno or statement.lineno


def _first_line(statement: ast.stmt) -> int:
    return min(each.lineno for each in [statement, *getattr(statement, "decorator_list", ())])


def _subject(node: ast.AST) -> str:
    match node:
        case (
            ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name) | ast.Name(name)
        ):
            return name
        case ast.Import() | ast.ImportFrom():
            return IMPORTS
        case ast.Assign([inner, *_]) | ast.AnnAssign(inner) | ast.AugAssign(inner):
            return _subject(inner)
        case ast.Expr(inner) | ast.Call(inner) | ast.Attribute(inner) | ast.Subscript(inner):
            return _subject(inner)
        case ast.Tuple(parts):
            return ", ".join(map(_subject, parts))
    return ""


def _without_secrets(text: str) -> str:
    """Stricter than for other text: settings live here, and no process knows the old ones now."""
    for pattern in _SECRETS:
        text = re.sub(pattern, lambda match: _HIDDEN.join(match[0].rsplit(match[1], 1)), text)
    return text
