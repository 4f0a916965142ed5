"""Digests that tell whether a tool's code, or a setting, is what it was when a call was recorded.

Code is digested as source, less its comments and docstrings, with each top-level statement of the
project that it names, and so on from those. So a changed helper, table or pattern is seen, while a
list that the tool appends to, a key read from the environment and the version of Python are not.
"""

from __future__ import annotations

import ast
import contextlib
import enum
import functools
import inspect
import os
import sys
import sysconfig
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Iterator
from hashlib import blake2b
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from graphdbg.core.calls.settings import is_secret_name
from graphdbg.core.values.decompose import record_kind
from graphdbg.core.values.library_types import LIBRARY_TYPES, library_name
from graphdbg.core.values.scrubbing import is_secret_type

_STARTED = time.time()
_UNKNOWN = os.urandom(8).hex()
"""Stands for source that may not be what was loaded. It matches only within this process."""
_LIBRARIES = (sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]))
_SCALARS = (str, bytes, int, float, bool, type(None))
_DEEPEST = 8
_REMEMBERED = 1024
_MOST_ITEMS = 5000
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class CodeFacts(NamedTuple):
    """What is known of a function or class, with all of the project's code that it names."""

    digest: str
    names: frozenset[str] | None
    """Every name, attribute and string in it. None for a library's, which is not read."""
    variables: tuple[tuple[ModuleType, str], ...] = ()
    """The globals that it reads, and that other functions assign."""

    def may_use(self, name: str) -> bool:
        return self.names is None or name in self.names


_sources: dict[str, bytes | None] = {}
_known: weakref.WeakKeyDictionary[Any, CodeFacts] = weakref.WeakKeyDictionary()
_held: dict[int, tuple[object, str]] = {}
_parts: dict[int, tuple[object, str]] = {}
_opened: set[int] = set()
_lock = threading.RLock()


def digest(text: str) -> str:
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=6).hexdigest()


def remember_sources() -> None:
    """Read the project's loaded files now, before the user can edit them."""
    for module in list(sys.modules.values()):
        if file := _project_file(module):
            _source(file)


def digest_of(value: Any) -> str:
    """The digest of a setting, or of a function with the values that it has closed over."""
    return digest(_spell(value, 0))


def code_of(subject: Any) -> CodeFacts:
    """`subject` is a class, or anything that can be called."""
    while isinstance(subject, functools.partial | MethodType):
        subject = subject.func if isinstance(subject, functools.partial) else subject.__func__
    subject = inspect.unwrap(subject)
    if not isinstance(subject, FunctionType | type):
        subject = type(subject)
    key = getattr(subject, "__code__", subject)
    # Code objects of two files can be equal, and only one of them be the user's.
    if key not in _known or (isinstance(key, CodeType) and key.co_name == "<lambda>"):
        _known[key] = _read(subject)
    return _known[key]


def _spell(value: Any, depth: int) -> str:
    cls = type(value)
    if cls in _SCALARS or isinstance(value, enum.Enum):
        return repr(value)
    if depth > _DEEPEST or is_secret_type(cls) or isinstance(value, ModuleType):
        return cls.__name__
    if cls is tuple:
        return f"({_spell_all(value, depth)})"
    if isinstance(value, functools.partial):
        return _spell_all((value.func, value.args, *sorted(value.keywords.items())), depth)
    if cls is MethodType:
        return _spell_all((value.__func__, value.__self__), depth)
    if isinstance(value, FunctionType | type):
        return _spell_code(value, depth)
    return _as_first_seen(value, depth)


def _as_first_seen(value: Any, depth: int) -> str:
    """A log that a tool appends to must not change its digest."""
    with _lock:
        # The parts of one large object must not crowd out the objects that tools hold.
        recent = _parts if _opened else _held
        if id(value) in _opened:
            return "..."
        known = recent.pop(id(value), None) or _held.get(id(value)) or _parts.get(id(value))
        if known is None:
            _opened.add(id(value))
            try:
                known = value, digest(_spell_object(value, depth))
            finally:
                _opened.remove(id(value))
        recent[id(value)] = known
        if len(recent) > _REMEMBERED:
            del recent[next(iter(recent))]
        return known[1]


def _spell_all(values: Any, depth: int) -> str:
    return ",".join([_spell(value, depth + 1) for value in values])


def _spell_code(subject: Any, depth: int) -> str:
    code, held = code_of(subject), []
    for cell in getattr(subject, "__closure__", None) or ():
        with contextlib.suppress(ValueError):  # The variable is not set.
            if cell.cell_contents is not subject:
                held.append(cell.cell_contents)
    if depth < _DEEPEST // 2:
        held += [vars(module).get(name) for module, name in code.variables]
    return code.digest + _spell_all([*held, getattr(subject, "__defaults__", None)], depth + 1)


def _spell_object(value: Any, depth: int) -> str:
    cls = type(value)
    if isinstance(value, dict):
        pairs = [
            pair for pair in list(value.items())[:_MOST_ITEMS] if not is_secret_name(str(pair[0]))
        ]
        return _spell_all(pairs, depth)
    if isinstance(value, list | tuple):
        return _spell_all([len(value), *value[:_MOST_ITEMS]], depth)
    if isinstance(value, set | frozenset):
        return ",".join(sorted(_spell(item, depth + 1) for item in list(value)))
    if library_name(cls) in LIBRARY_TYPES:
        return _spell_all(LIBRARY_TYPES[library_name(cls)].split(value), depth)
    code = code_of(cls)
    if code.names is None and not record_kind(cls):
        return cls.__name__  # A client, a connection or a lock.
    return code.digest + _spell_object(dict(getattr(value, "__dict__", {})), depth)


# Source


class _Module(NamedTuple):
    tree: ast.Module
    bindings: dict[str, list[ast.stmt]]
    """The top-level statements that make or change each name."""
    assigned: dict[str, set[ast.stmt]]
    """The functions that declare each name `global`."""


def _project_file(module: object) -> str | None:
    file = vars(module).get("__file__") if type(module) is ModuleType else None
    if type(file) is not str or not file.endswith(".py") or file.startswith(_LIBRARIES):
        return None
    return None if "-packages" in file else file


def _source(file: str) -> bytes | None:
    if file not in _sources:
        try:
            is_as_loaded = os.stat(file).st_mtime <= _STARTED or _is_future(file)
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
        tree = ast.parse(_source(file) or b"?")
    except (SyntaxError, ValueError):
        return None
    module = _Module(tree, defaultdict(list), defaultdict(set))
    for statement in tree.body:
        for name in set(_bound_by(statement)):
            module.bindings[name].append(statement)
        for node in ast.walk(statement):
            if isinstance(node, _DEFINITIONS) and ast.get_docstring(node) is not None:
                node.body = node.body[1:] or [ast.Pass()]
            for name in node.names if isinstance(node, ast.Global) else ():
                module.assigned[name].add(statement)
    return module


def _bound_by(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            yield name
        case ast.alias(name=name, asname=alias):
            yield alias or name.partition(".")[0]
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
    module = sys.modules.get(subject.__module__)
    if isinstance(subject, FunctionType) and getattr(module, "__dict__", None) is not (
        names := subject.__globals__
    ):
        module = ModuleType(subject.__module__)
        vars(module).update(names)
    file = _project_file(module)
    if (file is None and hasattr(module, "__file__")) or subject.__module__ == "builtins":
        return CodeFacts(digest(subject.__qualname__), None)
    parsed = _parse(file) if file else None
    nodes = list(_definitions(subject, parsed.tree)) if parsed else []
    if not (module and nodes):
        return CodeFacts(digest(f"{_UNKNOWN} {id(getattr(subject, '__code__', subject))}"), None)
    walk = _Walk()
    for node in nodes:
        walk.add(module, node)
    return walk.finish()


def _definitions(subject: FunctionType | type, tree: ast.Module) -> Iterator[ast.AST]:
    for node in ast.walk(tree):
        if isinstance(subject, type):
            if isinstance(node, ast.ClassDef) and node.name == subject.__name__:
                yield node
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            first = [*getattr(node, "decorator_list", ()), node][0]
            name = getattr(node, "name", "<lambda>")
            if (name, first.lineno) == (subject.__code__.co_name, subject.__code__.co_firstlineno):
                yield node


class _Walk:
    """Gathers the statements that some code depends on, across the project's modules."""

    def __init__(self) -> None:
        self._texts: dict[ast.AST, str] = {}
        self._names: set[str] = set()
        self._modules: dict[ModuleType, set[str]] = defaultdict(set)
        """The names that have been looked up in each."""
        self._imported: set[ModuleType] = set()
        """Those that are used by attribute, as in `rates.lookup`."""

    def add(self, module: ModuleType, statement: ast.AST) -> None:
        if statement in self._texts:
            return
        is_import = isinstance(statement, ast.Import | ast.ImportFrom)
        self._texts[statement] = "" if is_import else _text(statement)
        nodes = list(ast.walk(statement))
        own = _local_names(statement, nodes)
        for node in nodes:
            match node:
                case ast.Name(id=name):
                    self._names.add(name)
                    if name not in own:
                        self._look_up(module, name)
                case ast.Attribute(attr=name) | ast.Constant(value=str(name)):
                    self._names.add(name)
                case ast.Import() | ast.ImportFrom():
                    self._follow(module, node, None)

    def finish(self) -> CodeFacts:
        while pending := [
            (module, name)
            for module in self._imported
            for name in self._names - self._modules[module]
        ]:
            for module, name in pending:
                self._look_up(module, name)
        variables = [
            (module, name)
            for module, names in self._modules.items()
            if (parsed := _parse(_project_file(module) or ""))
            for name in sorted(names & parsed.assigned.keys())
            if not parsed.assigned[name] & self._texts.keys()
        ]
        text = "\n".join(sorted(filter(None, self._texts.values())))
        return CodeFacts(digest(text), frozenset(self._names), tuple(variables))

    def _look_up(self, module: ModuleType, name: str) -> None:
        if name in self._modules[module]:
            return
        self._modules[module].add(name)
        if _project_file(inner := vars(module).get(name)):
            self._imported.add(inner)  # type: ignore[arg-type]
        if (parsed := _parse(_project_file(module) or "")) is None:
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
        return (sys.modules[name],) if _project_file(sys.modules[name]) else ()
    for folder in sys.path:
        base = Path(folder, *name.split("."))
        for file in base.with_suffix(".py"), base / "__init__.py":
            module = ModuleType(name)
            module.__file__ = str(file)
            module.__package__ = name if file.stem == "__init__" else name.rpartition(".")[0]
            if _project_file(module) and file.is_file():
                return (module,)
    return ()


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
