"""Read a saver's own code, without running it, for what graphdbg must know of an unknown class.

There are three questions. Can it write outside this process? Then its writes must not run. Which
of its extra methods can? And what besides the thread's id can its reads depend on? That tells one
tenant's thread from another's. All are answered by following names from its methods to whatever
they can stand for.
"""

from __future__ import annotations

import builtins
import dis
import inspect
import re
import sys
import threading
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from itertools import islice
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any, Literal

from langgraph.checkpoint.base import BaseCheckpointSaver

_INPUT_OUTPUT = """_io _socket _sqlite3 asyncio.streams asyncio.subprocess ctypes dbm ftplib gzip
    http importlib io mmap multiprocessing os pathlib posix shelve shutil socket sqlite3 ssl
    subprocess tarfile tempfile urllib.request xmlrpc zipfile""".split()  # noqa: SIM905
_FILES = "_io _sqlite3 gzip importlib io os pathlib posix sqlite3 tempfile".split()  # noqa: SIM905
"""Those of them whose every way of writing is named below."""
_WRITING = """copy2 copyfile copytree dump executemany rename rmdir rmtree touch truncate unlink
    write write_bytes write_text writelines writerow writerows""".split()  # noqa: SIM905
_PERHAPS_WRITING = ("move", "popen", "remove", "replace", "system", "executescript", "rollback")
_WRITING_SQL = re.compile(
    r"\s*(with\b.*)?((insert|replace)\b.*\binto|update\b.*\bset|delete\s+from"
    r"|(drop|truncate) table)\b|(?-i:VACUUM|UPDATE |TRUNCATE )",
    re.I | re.S,
)
_HARMLESS = """graphdbg langchain_core msgpack orjson ormsgpack pydantic typing_extensions
    langgraph.checkpoint.base langgraph.checkpoint.memory langgraph.checkpoint.serde
    langgraph.checkpoint.sqlite langgraph.checkpoint.postgres langgraph._internal langgraph.config
    langgraph.constants langgraph.errors langgraph.pregel langgraph.runtime
    langgraph.store.base langgraph.store.memory langgraph.store.postgres langgraph.store.sqlite
    langgraph.types""".split()  # noqa: SIM905
_READS = ("get_tuple", "aget_tuple", "list", "alist")
_ADDRESS = {"thread_id", "checkpoint_ns", "checkpoint_id", "checkpoint_map"}
_SCALARS = (str, bytes, int, PurePath)
_CONTAINERS = (dict, list, tuple, set, frozenset)
_MACHINERY = ("_thread", "threading", "asyncio", "concurrent", "contextlib", "logging")
_ITEMS_LOOKED_AT = 32


class Survey:
    """What one saver's own code can reach."""

    def __init__(self, saver: Any) -> None:
        methods = {name for cls in type(saver).__mro__ for name in vars(cls)}
        self.writes_outside = _Reach(saver, methods - {"__init__"}).leads_outside
        self._reads = reads = _Reach(saver, _READS)
        self._keys = {word for word in reads.words - _ADDRESS if not word.startswith("__")}
        settings = {
            name: value
            for name, value in getattr(saver, "__dict__", {}).items()
            if name not in reads.assigned and name != "serde"
        }
        # A program may set such an attribute to go from one tenant to the next.
        self._switches = sorted(reads.names & settings.keys())
        self._held = [value for value in settings.values() if _is_resource(value)]
        containers = [value for value in settings.values() if isinstance(value, _CONTAINERS)]
        self._containers = containers  # Held, so that their ids stay their own.
        # What reads nothing from outside has its threads in its own containers.
        is_shared = _Reach(saver, (*_READS, "__init__")).leads_outside
        self.database: Hashable = (
            type(saver),
            *map(_fingerprint if is_shared else id, containers),
            *(value for value in settings.values() if _is_setting(value)),
            *map(id, self._held),
        )
        """Equal only for savers that were made alike, and so hold the same threads."""
        self._writing: dict[tuple[str, bool], Literal["yes", "maybe", "no"]] = {}

    def reads(self, method: str) -> bool:
        """Whether its standard reads can call that method."""
        return method in self._reads.names

    def writing_of(
        self, saver: Any, method: str, standard: Iterable[str], with_helpers: bool
    ) -> Literal["yes", "maybe", "no"]:
        """Whether a method writes outside the process, by its own code or `with_helpers`.

        What it asks of a server or of another package cannot be told from a read.
        """
        if (key := (method, with_helpers)) not in self._writing:
            owners = type(saver).__mro__
            fellows = {n for cls in owners for n, v in vars(cls).items() if inspect.isfunction(v)}
            whole = _Reach(saver, [method], {*standard} - {method})
            own = whole if with_helpers else _Reach(saver, [method], fellows - {method})
            if any(map(_WRITING_SQL.match, own.texts)) or (
                whole.leads_outside and not own.names.isdisjoint(_WRITING)
            ):
                self._writing[key] = "yes"
            else:
                may_write = whole.leads_to_service or not own.names.isdisjoint(_PERHAPS_WRITING)
                self._writing[key] = "maybe" if whole.leads_outside and may_write else "no"
        return self._writing[key]

    def tenant_keys(self, config: Any) -> dict[str, Any]:
        """The entries of a config that the saver's reads may depend on."""
        given = config.get("configurable") or {}
        if "metadata" in self._keys:
            given = {**(config.get("metadata") or {}), **given}
        return {key: given[key] for key in sorted(self._keys.intersection(given))}

    def surroundings(self, saver: Any) -> Hashable:
        """What else its reads may depend on now: its attributes, and the context."""
        attributes = [getattr(saver, name, None) for name in self._switches]
        return (
            *(value if _is_setting(value) else None for value in attributes),
            *(comparable(variable.get(None)) for variable in self._reads.variables),
        )


def comparable(value: Any) -> Hashable:
    """Equal for equal values, even if their class has no `__eq__`."""
    return value if isinstance(value, _SCALARS) else repr(getattr(value, "__dict__", value))


def _fingerprint(container: Any) -> int:
    """A `defaultdict` shows its factory, which each instance of a class makes anew."""
    return hash(re.sub(r"defaultdict\(<function .*? at 0x\w+>", "", repr(container)))


def _is_setting(value: Any) -> bool:
    is_id = type(value).__module__ == "uuid"
    return is_id or (isinstance(value, _SCALARS) and type(value) is not bool)


def _is_resource(value: Any) -> bool:
    """A client, a function or the like: two savers are alike only if they share it."""
    is_data = value is None or isinstance(value, (*_CONTAINERS, float, bool)) or _is_setting(value)
    module = type(value).__module__
    return not (is_data or _is_within(module, (*_MACHINERY, "langgraph.checkpoint.serde")))


class _Reach:
    """Everything that some attributes of a saver lead to, by the names that its code uses."""

    def __init__(self, saver: Any, names: Iterable[str], without: Iterable[str] = ()) -> None:
        """The saver's methods that are named in `without` are not followed."""
        self.leads_outside = False
        self.leads_to_service = False
        """To something outside other than plain files and SQLite."""
        self.texts: set[str] = set()
        """The strings in the code."""
        self._classes, self._without = type(saver).__mro__, without
        self.names = set(names)
        self.words: set[str] = set()
        """The names and the strings in the code."""
        self.assigned: set[str] = set()
        self.variables: list[ContextVar[Any]] = []
        self._packages = {_package(cls.__module__) for cls in type(saver).__mro__}
        self._seen: dict[int, object] = {id(saver): saver}
        self._holders: list[tuple[Mapping[str, Any], set[str]]] = []
        """Each namespace that was reached, with the names that were looked up in it."""
        pending = [*self._enter(saver)]
        while pending or (pending := [*self._look_up()]):
            found = pending.pop()
            if id(found) not in self._seen:
                self._seen[id(found)] = found
                pending += self._visit(found)

    def _look_up(self) -> Iterator[Any]:
        for namespace, known in self._holders:
            new = self.names.intersection(namespace) - known
            known |= new
            self.texts.update(namespace[name] for name in new if type(namespace[name]) is str)
            yield from (namespace[name] for name in sorted(new))

    def _enter(self, holder: Any) -> Iterable[Any]:
        own = inspect.getattr_static(holder, "__dict__", None) and vars(holder)
        is_savers = any(holder is cls for cls in self._classes)
        self._holders.append((own or {}, set(self._without if is_savers else ())))
        return holder.__mro__[1:] if isinstance(holder, type) else [type(holder)]

    def _visit(self, found: Any) -> Iterable[Any]:
        kind = type(found)
        if kind is str:
            self.words.add(found)
        elif kind is ContextVar:
            self.variables.append(found)
        elif issubclass(kind, dict):
            values = islice(found.values(), _ITEMS_LOOKED_AT)
            return [getattr(found, "default_factory", None), *values]
        elif issubclass(kind, _CONTAINERS):
            return list(islice(found, _ITEMS_LOOKED_AT))
        elif issubclass(kind, BaseCheckpointSaver | threading.Thread):
            return ()  # Another saver has a protection of its own.
        elif inner := _wrapped_by(found):
            return inner
        elif self._looks_into(found):
            return self._read(found) if kind is FunctionType else self._enter(found)
        return ()

    def _looks_into(self, found: Any) -> bool:
        if isinstance(found, ModuleType):
            module = found.__name__
        else:
            named = found if isinstance(found, type) or inspect.isroutine(found) else type(found)
            module = str(getattr(named, "__module__", "builtins"))
        return self._is_own(module)

    def _is_own(self, module: str) -> bool:
        """Whether it is the program's code, or the saver's. Any other is judged by its name."""
        if _is_within(module, _INPUT_OUTPUT):
            self.leads_outside = True
            self.leads_to_service |= not _is_within(module, _FILES)
            return False
        if module.partition(".")[0] in sys.stdlib_module_names or _is_within(module, _HARMLESS):
            return False
        file = str(getattr(sys.modules.get(module), "__file__", ""))
        if "site-packages" in file or "dist-packages" in file:
            self.leads_outside = self.leads_to_service = True
            return _package(module) in self._packages
        return True

    def _read(self, function: FunctionType) -> Iterator[Any]:
        yield from function.__defaults__ or ()
        for cell in function.__closure__ or ():
            if "empty" not in repr(cell):
                yield cell.cell_contents
        codes = [function.__code__]
        for code in codes:
            codes += [each for each in code.co_consts if type(each) is CodeType]
            yield from (each for each in code.co_consts if type(each) is not CodeType)
            self.words.update(code.co_names, code.co_varnames)
            self.texts.update(c for c in code.co_consts if type(c) is str and c != function.__doc__)
            for step in dis.get_instructions(code):
                name = step.argval
                if step.opname == "LOAD_GLOBAL":
                    found = function.__globals__.get(name, vars(builtins).get(name))
                    self.texts.update([found] if type(found) is str else ())
                    yield found
                elif step.opname == "IMPORT_NAME":
                    # What has yet to be imported cannot be read, and may be anything.
                    self.leads_outside |= name not in sys.modules
                    self.leads_to_service |= name not in sys.modules
                    yield sys.modules.get(name)
                elif step.opname == "STORE_ATTR":
                    self.assigned.add(name)
            self.names.update(code.co_names, ["__call__"])


def _wrapped_by(found: Any) -> list[Any]:
    """The functions inside a method, a property, a partial or a library's decorator."""
    kind = type(found)
    if kind is FunctionType:
        module = str(found.__globals__.get("__name__"))
        is_library = _is_within(module, ("graphdbg", "contextlib", "functools"))
        return [found.__wrapped__] if is_library and hasattr(found, "__wrapped__") else []
    if kind.__module__ not in ("builtins", "functools") or isinstance(found, type | ModuleType):
        return []
    parts = [getattr(found, name, None) for name in ("__func__", "fget", "func", "__wrapped__")]
    owner = getattr(found, "__self__", None)
    return [part for part in (*parts, owner) if part is not None]


def _package(module: str) -> str:
    """Savers of other makers are installed beside LangGraph's, as `langgraph.checkpoint.name`."""
    parts = module.split(".")
    return ".".join(parts[: 3 if parts[0] == "langgraph" else 1])


def _is_within(module: str, packages: Iterable[str]) -> bool:
    return any(f"{module}.".startswith(f"{package}.") for package in packages)
