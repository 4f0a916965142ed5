"""What a function or class is made of: a digest of its code, and the globals that it names.

Code is digested as source, less its comments and docstrings, with each top-level statement of the
project that it names, and so on from those. So a changed helper, table or pattern is seen, while a
list that the tool appends to, a key read from the environment and the version of Python are not.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import os
import sys
import time
import weakref
from collections import defaultdict
from collections.abc import Iterator, Mapping
from hashlib import blake2b
from importlib.util import resolve_name
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from graphdbg.core.source import is_library

_UNKNOWN = os.urandom(8).hex()
"""Stands for source that may not be what was loaded. It matches only within this process."""
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_ADDING = frozenset({"append", "appendleft", "extend", "add", "update", "insert"})

Namespace = Mapping[str, Any]


class CodeFacts(NamedTuple):
    """What is known of a function or class, with all of the project's code that it names."""

    digest: str
    names: frozenset[str] | None
    """Every name, attribute and string in it. None for a library's, which is not read."""
    variables: tuple[tuple[Namespace, str], ...] = ()
    """The globals and environment variables that it names, and that may hold data."""
    only_written: frozenset[str] = frozenset()
    """The names that it adds to and never reads, as with a log."""

    def may_use(self, name: str) -> bool:
        return self.names is None or name in self.names


_started = time.time()
_sources: dict[str, bytes | None] = {}
_known: weakref.WeakKeyDictionary[Any, tuple[object, CodeFacts]] = weakref.WeakKeyDictionary()


def digest(text: str) -> str:
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=6).hexdigest()


def note_program_start() -> None:
    """For a process that is about to load it, and may be older than the user's last edit."""
    global _started
    _started = time.time()
    _sources.clear()
    for cached in _parse, _project_module, _read_statement:
        cached.cache_clear()


def code_of(subject: Any) -> CodeFacts:
    """`subject` is a class, or anything that can be called."""
    while isinstance(subject, functools.partial | MethodType):
        subject = subject.func if isinstance(subject, functools.partial) else subject.__func__
    subject = inspect.unwrap(subject)
    if not isinstance(subject, FunctionType | type):
        subject = type(subject)
    key, space = getattr(subject, "__code__", subject), getattr(subject, "__globals__", None)
    known = _known.get(key)
    if known is None or known[0] is not space:  # Code objects of two files can be equal.
        known = _known[key] = space, _read(subject)
    return known[1]


class _Unlisted:
    """Stands for a module that is not in `sys.modules`, and shares its globals."""

    def __init__(self, names: dict[str, Any]) -> None:
        self.__dict__ = names


class _Module(NamedTuple):
    definitions: dict[tuple[str, int | None], list[ast.AST]]
    """At any depth: functions by their name and first line, and classes by their name and None."""
    bindings: dict[str, list[ast.stmt]]
    """The top-level statements that make or change each name."""
    assigned: set[str]
    """The names that a function declares `global`."""


def project_file(module: object) -> str | None:
    file = vars(module).get("__file__") if type(module) in (ModuleType, _Unlisted) else None
    return file if is_project_file(file) else None


def is_project_file(file: object) -> bool:
    is_source = type(file) is str and file.endswith(".py")
    return is_source and not is_library(str(file))


def source_of(file: str) -> bytes | None:
    """As it was when first asked for. None if it has been edited since the program began."""
    if file not in _sources:
        try:
            is_as_loaded = os.stat(file).st_mtime <= _started or _is_future(file)
            _sources[file] = Path(file).read_bytes() if is_as_loaded else None
        except OSError:
            _sources[file] = None
    return _sources[file]


def _is_future(file: str) -> bool:
    """Its time was set by another clock, and says nothing of when it was edited."""
    return os.stat(file).st_mtime > time.time()


@functools.cache
def _parse(file: str) -> _Module | None:
    try:
        tree = ast.parse(source_of(file) or b"?")
    except (SyntaxError, ValueError):
        return None
    module = _Module(defaultdict(list), defaultdict(list), set())
    for statement in tree.body:
        for name in set(_bound_by(statement)):
            module.bindings[name].append(statement)
    for node in ast.walk(tree):
        if isinstance(node, _DEFINITIONS):
            if ast.get_docstring(node) is not None:
                node.body = node.body[1:] or [ast.Pass()]
            line = None if isinstance(node, ast.ClassDef) else _first_line(node)
            module.definitions[node.name, line].append(node)
        elif isinstance(node, ast.Lambda):
            module.definitions["<lambda>", node.lineno].append(node)
        elif isinstance(node, ast.Global):
            module.assigned.update(node.names)
    return module


def _bound_by(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            yield name
        case ast.alias(name=name, asname=alias):
            yield alias or name.partition(".")[0]
        case ast.comprehension():
            pass  # Its variables are its own.
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr="run" | "exit" | "sleep"))):
            pass  # Or `asyncio.run(main())` would make the whole program a part of `asyncio`.
        case ast.Name(id=name, ctx=ast.Store()):
            yield name
        case (
            ast.Subscript(value=ast.Name(id=name), ctx=ast.Store())
            | ast.Attribute(value=ast.Name(id=name), ctx=ast.Store())
            | ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name))))
        ):
            yield name
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _bound_by(child)


def _read(subject: FunctionType | type) -> CodeFacts:
    module: Any = sys.modules.get(subject.__module__)
    if isinstance(subject, FunctionType) and getattr(module, "__dict__", None) is not (
        names := subject.__globals__
    ):
        module = _Unlisted(names)
    file = project_file(module)
    if (file is None and hasattr(module, "__file__")) or subject.__module__ == "builtins":
        return CodeFacts(digest(subject.__qualname__), None)
    parsed = _parse(file) if file else None
    nodes = parsed.definitions.get(_place_of(subject)) if parsed else None
    if not (module and nodes):
        return _unread(subject)
    walk = _Walk()
    for node in nodes:
        walk.add(module, node)
    return walk.finish()


def _unread(subject: FunctionType | type) -> CodeFacts:
    """With no source, as in a notebook, only the globals that its own code names are known."""
    space, code = getattr(subject, "__globals__", {}), getattr(subject, "__code__", subject)
    names = [name for name in getattr(code, "co_names", ()) if holds_data(space, name)]
    return CodeFacts(digest(f"{_UNKNOWN} {id(code)}"), None, tuple((space, n) for n in names))


def holds_data(space: Namespace, name: str) -> bool:
    """A plain class may: its attributes can be set."""
    if name.startswith("__") or name not in space:
        return False
    cls = type(space[name])
    return cls is type or not issubclass(cls, ModuleType | FunctionType | type)


def _is_setting(name: str) -> bool:
    return name.isupper() and name.isidentifier()


def _first_line(function: ast.FunctionDef | ast.AsyncFunctionDef) -> int:
    return function.decorator_list[0].lineno if function.decorator_list else function.lineno


def _place_of(subject: FunctionType | type) -> tuple[str, int | None]:
    if isinstance(subject, type):
        return subject.__name__, None
    return subject.__code__.co_name, subject.__code__.co_firstlineno


class _Statement(NamedTuple):
    text: str
    names: set[str]
    read: set[str]
    globals: set[str]
    imports: list[ast.Import | ast.ImportFrom]


@functools.cache
def _read_statement(statement: ast.AST) -> _Statement:
    """Once, although many functions of a large project may lead to it."""
    is_import = isinstance(statement, ast.Import | ast.ImportFrom)
    found = _Statement("" if is_import else _text(statement), set(), set(), set(), [])
    nodes = list(ast.walk(statement))
    own, written = _local_names(statement, nodes), set(map(_written_by, nodes))
    for node in nodes:
        match node:
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Constant(value=str(name)):
                found.names.add(name)
                if node not in written:
                    found.read.add(name)
                if isinstance(node, ast.Name) and name not in own:
                    found.globals.add(name)
            case ast.Import() | ast.ImportFrom():
                found.imports.append(node)
    return found


class _Walk:
    """Gathers the statements that some code depends on, across the project's modules."""

    def __init__(self) -> None:
        self._texts: dict[ast.AST, str] = {}
        self._names: set[str] = set()
        self._read: set[str] = set()
        self._modules: dict[ModuleType, set[str]] = defaultdict(set)
        """The names that have been looked up in each."""
        self._imported: set[ModuleType] = set()
        """Those that are used by attribute, as in `rates.lookup`."""

    def add(self, module: ModuleType, statement: ast.AST) -> None:
        if statement in self._texts:
            return
        read = _read_statement(statement)
        self._texts[statement] = read.text
        self._names |= read.names
        self._read |= read.read
        for name in sorted(read.globals):
            self._look_up(module, name)
        for each in read.imports:
            self._follow(module, each, None)

    def finish(self) -> CodeFacts:
        while pending := [
            (module, name)
            for module in self._imported
            for name in self._may_have(module) - self._modules[module]
        ]:
            for module, name in pending:
                self._look_up(module, name)
        variables: list[tuple[Namespace, str]] = [
            (vars(module), name)
            for module, names in self._modules.items()
            if (parsed := _parse(project_file(module) or ""))
            for name in sorted(names)
            if name in parsed.assigned or holds_data(vars(module), name)
        ]
        if not self._names.isdisjoint(("environ", "getenv")):
            variables += [(os.environ, name) for name in sorted(self._names) if _is_setting(name)]
        text = "\n".join(sorted(filter(None, self._texts.values())))
        unread = frozenset(self._names - self._read)
        return CodeFacts(digest(text), frozenset(self._names), tuple(variables), unread)

    def _may_have(self, module: ModuleType) -> set[str]:
        """Of the names so far, those that are worth looking up in a module."""
        parsed = _parse(project_file(module) or "")
        if parsed is None or "*" in parsed.bindings:
            return self._names
        return self._names & {*parsed.bindings, *parsed.assigned, *vars(module)}

    def _look_up(self, module: ModuleType, name: str) -> None:
        if name in self._modules[module]:
            return
        self._modules[module].add(name)
        if project_file(inner := vars(module).get(name)):
            self._imported.add(inner)  # type: ignore[arg-type]
        if (parsed := _parse(project_file(module) or "")) is None:
            self._texts[ast.Pass()] = _UNKNOWN
            return
        for statement in parsed.bindings.get(name) or parsed.bindings.get("*") or ():
            if isinstance(statement, ast.Import | ast.ImportFrom):
                self._follow(module, statement, name)
            elif not _is_main_guard(statement) or len(parsed.bindings[name]) == 1:
                self.add(module, statement)

    def _follow(
        self, module: ModuleType, statement: ast.Import | ast.ImportFrom, wanted: str | None
    ) -> None:
        """Go on in the modules that an import names: for one name of it, or with None for all."""
        for alias in statement.names:
            if isinstance(statement, ast.Import):
                self._imported.update(_project_module(alias.name))
            elif wanted in (None, alias.asname or alias.name) or alias.name == "*":
                name = "." * statement.level + (statement.module or "")
                with contextlib.suppress(ImportError):
                    name = resolve_name(name, module.__package__)
                    self._imported.update(_project_module(f"{name}.{alias.name}"))
                    for source in _project_module(name):
                        self._look_up(source, wanted or "" if alias.name == "*" else alias.name)


@functools.cache
def _project_module(name: str) -> tuple[ModuleType, ...]:
    """It need not be loaded: a tool may import it only when it runs, and a replayed one never."""
    if name in sys.modules:
        return (sys.modules[name],) if project_file(sys.modules[name]) else ()
    for folder in sys.path:
        base = Path(folder, *name.split("."))
        for file in base.with_suffix(".py"), base / "__init__.py":
            module = ModuleType(name)
            module.__file__ = str(file)
            module.__package__ = name if file.stem == "__init__" else name.rpartition(".")[0]
            if project_file(module) and file.is_file():
                return (module,)
    return ()


def _written_by(node: ast.AST) -> ast.AST | None:
    """What it sets or adds to, without looking at what that holds."""
    match node:
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=holder, attr=method))):
            return holder if method in _ADDING else None
        case ast.Subscript(value=holder, ctx=ast.Store()):
            return holder
        case ast.Name(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
            return node
    return None


def _local_names(statement: ast.AST, nodes: list[ast.AST]) -> set[str]:
    """A function's own variables, which hide the module's."""
    if not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        return set()
    given = statement.args
    names = {each.arg for each in (*given.posonlyargs, *given.args, *given.kwonlyargs)}
    names |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    shared = [name for node in nodes if isinstance(node, ast.Global) for name in node.names]
    outside = [node.id for node in ast.walk(given) if isinstance(node, ast.Name)]
    return names.difference(shared, outside)


def _is_main_guard(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test)


def _text(node: Any) -> str:
    """As `ast.dump`, less the empty fields, which differ between versions of Python."""
    if isinstance(node, list):
        return f"[{','.join(map(_text, node))}]"
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = [f"{name}={_text(part)}" for name, part in ast.iter_fields(node) if part not in _EMPTY]
    return f"{type(node).__name__}({','.join(fields)})"


_EMPTY: tuple[object, ...] = (None, [])
