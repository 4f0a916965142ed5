"""A notebook's magics and shell lines. The project's IPython runs them, if it has one."""

from __future__ import annotations

import ast
import functools
import importlib.util
import os
import re
import subprocess
import sys
import textwrap
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from graphdbg.core.debuggee.loading.messages import say

_MAGIC = re.compile(r"(\s*)(?:([\w, ]+?)\s*=\s*)?([%!].*|\?.*|.*\?)", re.DOTALL)
_INSTALLS = re.compile(
    r"(?:^[\s%!]*|[;&|]\s*|\s-m\s+|\b(?:sudo|uv)\s+)(?:\S*/)?"
    r"(?:pip[\d.]*|pipx|uv|conda|(?:micro)?mamba|poetry|apt(?:-get)?|brew|npm)"
    r"\s+(?:-\S+\s+)*(?:install|uninstall|add|sync|update|upgrade)\b",
    re.MULTILINE,
)
_WRAPPERS = re.compile(r"\A\s*%%(?:capture|time)\b.*")
"""Cell magics whose body is plain Python. Run as such, it keeps its source and its output."""
_FOR_A_KERNEL = re.compile(
    r"%(?:matplotlib|config|autoreload|aimport|gui|(?:re)?load_ext\s+(?:autoreload|graphdbg))\b"
)
"""Magics that only set up a kernel, which there is none of."""


def parse(source: str, file: str) -> ast.Module:
    """A cell as Python, line for line, with each magic as a call of `run_magic`."""
    while (plain := _WRAPPERS.sub(lambda found: "\n" * found[0].count("\n"), source)) != source:
        source = plain
    if source.lstrip().startswith("%%"):
        return ast.parse(_call(source.strip(), file), file)
    lines = textwrap.dedent(source).split("\n")
    while True:
        try:
            return ast.parse("\n".join(lines), file)
        except SyntaxError as error:
            # Only Python's own parser can tell a magic from a line of a string or an expression.
            if not _translate(lines, min(error.lineno or 1, len(lines)) - 1, file):
                raise


def _translate(lines: list[str], at: int, file: str) -> bool:
    end = at
    while lines[end].endswith("\\") and end + 1 < len(lines):
        end += 1
    line = " ".join(each.removesuffix("\\") for each in lines[at : end + 1])
    indent = line[: len(line) - len(line.lstrip())]
    found = _MAGIC.fullmatch(line.rstrip())
    if "__run_magic__(" in line or not (found or _INSTALLS.match(line)):
        return False
    target, magic = (found[2], found[3]) if found else (None, line.strip())
    if target and magic.startswith("!") and not magic.startswith("!!"):
        magic = f"!{magic}"  # Its output is the value.
    python = magic.removeprefix("%time ").strip() if magic.startswith("%time ") else None
    python = f"{indent}{f'{target} = ' if target else ''}{python or _call(magic, file)}"
    lines[at : end + 1] = [python, *[""] * (end - at)]
    return True


def _call(magic: str, file: str) -> str:
    return f"__run_magic__({magic!r}, {file!r})"


def provide_ipython(module: ModuleType, imports_it: bool) -> None:
    """Give a notebook the names that a kernel would. IPython is imported only when it is used."""
    has_ipython = importlib.util.find_spec("IPython") is not None

    @functools.cache
    def shell() -> Any:
        return _start_shell(module)

    def run_magic(magic: str, file: str) -> Any:
        if _INSTALLS.search(magic) or magic.startswith(("%pip", "%conda", "%uv")):
            return say_skipped(file, "a line that installs packages")
        if _FOR_A_KERNEL.match(magic) or not magic.startswith(("%", "!")):
            return None
        if not has_ipython:
            return _run_without_ipython(magic, file)
        return eval(shell().transform_cell(magic), vars(module), sys._getframe(1).f_locals)

    vars(module).update(display=_display, __run_magic__=run_magic)
    if has_ipython:
        vars(module).update(get_ipython=shell)
    elif imports_it:
        _stand_in_for_display()


def say_skipped(file: str, what: str) -> None:
    say(f"{os.path.basename(file)}: skipped {what}.")


def _start_shell(module: ModuleType) -> Any:
    config = importlib.import_module("traitlets.config").Config(HistoryManager={"enabled": False})
    shells = importlib.import_module("IPython.core.interactiveshell")
    # A shell clears the names that it thinks are its own.
    names = dict(vars(module))
    shell = shells.InteractiveShell.instance(config=config, user_module=module)
    vars(module).update(names)
    return shell


def _run_without_ipython(magic: str, file: str) -> list[str] | None:
    if magic.startswith("!") and not re.search(r"[{$]", magic):
        if magic.startswith("!!"):
            return subprocess.getoutput(magic[2:]).splitlines()
        os.system(magic[1:])
    elif found := re.fullmatch(r"%(?:set_)?env\s+(\w+)[= ]\s*([^{$]*)", magic):
        os.environ[found[1]] = found[2]
    else:
        say_skipped(file, f"`{magic.split()[0]}`, which needs IPython in the project")
    return None


def _display(*values: object, **_: object) -> None:
    for value in values:
        text = getattr(value, "data", None) if type(value).__name__ == "Markdown" else None
        print(text or repr(value))


def _stand_in_for_display() -> None:
    """Notebooks import `IPython.display`, which a kernel brings and a project need not."""

    def shown(name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)

        def start(self: Any, data: object = None, *_: object, **__: object) -> None:
            self.data = data

        return type(name, (), {"__init__": start, "__repr__": lambda self: f"<{name}>"})

    package, display = ModuleType("IPython"), ModuleType("IPython.display")
    vars(display).update(display=_display, __getattr__=shown)
    vars(package).update(display=display, get_ipython=lambda: None, __path__=[])
    package.__spec__ = ModuleSpec("IPython", None)
    sys.modules.update({"IPython": package, "IPython.display": display})
