"""`reload` uses a spare process, unless that could differ from a cold start."""

import ast
import os

import pytest

from driving import do, eventually, refusal, run
from graphdbg.cli.api import debug
from graphdbg.core.debug import spare
from graphdbg.core.debuggee.loading.effects import Effects
from graphdbg.core.protocol import ReplayChoices

LIBRARY = """
import os, string
SEEN = [os.environ.get("MODE"), string.digits, "first"]
os.environ["SET_BY_LIBRARY"] = "yes"
with open(os.environ["IMPORT_LOG"], "a") as log:
    print(os.getpid(), file=log)
"""
APP = """
"A docstring."
from __future__ import annotations
import os, string
from typing import TypedDict
from dotenv import load_dotenv
BEFORE = os.environ.get("SET_BY_LIBRARY")
load_dotenv()
# Before the library.
from parts import WORD
from langgraph.graph import START, StateGraph
import library

class State(TypedDict):
    seen: list
    process: int

def look(state):
    seen = [*library.SEEN, WORD, BEFORE, os.environ["SET_BY_LIBRARY"], __doc__]
    return {"seen": seen, "process": os.getpid()}

graph = StateGraph(State).add_node(look).add_edge(START, "look").compile()
with open(os.environ["IMPORT_LOG"] + ".app", "a") as log:
    log.write("x")
"""
USUAL = ["a", "0123456789", "first", "old", None, "yes", "A docstring."]


class Program:
    def __init__(self, folder):
        self.folder, self.log = folder, folder / "imports"
        (folder / "site-packages").mkdir()
        (folder / "site-packages/library.py").write_text(LIBRARY)
        (folder / "app.py").write_text(APP)
        (folder / "parts.py").write_text("import json\nWORD = 'old'\n")
        (folder / ".env").write_text("MODE=a\n")

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        (self.folder / name).write_text(text.replace(old, new))

    def importers(self):
        return [int(line) for line in self.log.read_text().split()]

    def spare(self, after):
        eventually(lambda: self.importers()[-1] != after)
        return self.importers()[-1]

    def open(self, engine="native"):
        return debug(self.folder / "app.py", {}, engine=engine)

    def reload(self, debugger, *edit):
        """Edit once a spare is ready. Returns whether it was used, and what the node saw."""
        do(debugger, "continue")
        waiting = self.spare(after=do(debugger, "print process").value)
        self.edit(*edit)
        do(debugger, "rewind 0", "reload", "continue")
        return do(debugger, "print process").value == waiting, do(debugger, "print seen").value


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.delenv("GRAPHDBG_SPARE")
    monkeypatch.setattr(spare, "_DELAY_SECONDS", 0)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site-packages"), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv("IMPORT_LOG", str(tmp_path / "imports"))
    return Program(tmp_path)


@pytest.mark.slow
def test_a_spare_runs_the_edited_files_and_ends_with_the_debugger(program, engine):
    with program.open(engine) as debugger:
        debugger.session.choose_replay(ReplayChoices(asks=True))  # As the screen does.
        for old, new in ("old", "new"), ("new", "newer"):
            is_warm, seen = program.reload(debugger, "parts.py", old, new)
            assert is_warm and seen == [*USUAL[:3], new, *USUAL[4:]]
        assert debugger.session.loaded.engine == engine
        last = program.spare(after=do(debugger, "print process").value)
    assert (program.folder / "imports.app").read_text() == "xxx"
    with pytest.raises(ProcessLookupError):
        os.kill(last, 0)


def test_a_spare_replays_the_unchanged_tools_of_an_edited_file(program):
    program.edit("parts.py", "import json", "def pay():\n    return 'paid'")
    program.edit("app.py", "import WORD", "import WORD, pay")
    program.edit("app.py", "    seen = [", "    pay()\n    seen = [")
    with debug(program.folder / "app.py", {}, engine="native", tools=["parts:pay"]) as debugger:
        debugger.session.choose_replay(ReplayChoices(recorded=frozenset(["pay"]), asks=True))
        is_warm, _ = program.reload(debugger, "parts.py", "old", "new")
        assert (is_warm, [row.source for row in debugger.session.calls().rows]) == (
            True,
            ["replayed"],
        )


@pytest.mark.parametrize(
    ("edit", "index", "value"),
    [
        ((".env", "=a", "=b"), 0, "b"),
        (("app.py", "load_dotenv()", ""), 0, None),
        (("app.py", "# Before the library.", "os.environ['MODE'] = 'c'"), 0, "c"),
        (("app.py", "BEFORE =", "import library\nBEFORE ="), 0, None),
        (("parts.py", "WORD", "import string\nstring.digits = 'patched'\nWORD"), 1, "patched"),
        (("app.py", "# Before the library.", "string.digits = 'patched'"), 1, "patched"),
        (("site-packages/library.py", "first", "later"), 2, "later"),
    ],
)
@pytest.mark.slow
def test_a_change_that_a_library_could_see_starts_cold(program, edit, index, value):
    with program.open() as debugger:
        is_warm, seen = program.reload(debugger, *edit)
    assert not is_warm and seen[index] == value
    assert (program.folder / "imports.app").read_text() == "xx"


def test_a_new_file_that_hides_a_library_is_used(program):
    with program.open() as debugger:
        program.spare(after=program.importers()[0])
        (program.folder / "library.py").write_text(LIBRARY.replace("first", "own"))
        assert do(debugger, "reload", "continue", "print seen[2]").value == "own"


def test_a_library_that_follows_a_patch_is_not_imported_ahead(program):
    program.edit("app.py", "# Before the library.", "string.digits = 'patched'")
    with program.open() as debugger:
        eventually(lambda: debugger.session._process._spare._link)
        assert do(debugger, "reload", "continue", "print seen[1]").value == "patched"
    assert len(program.importers()) == 2


@pytest.mark.slow
def test_a_failed_reload_is_followed_by_another_spare(program):
    with program.open() as debugger:
        first = program.spare(after=program.importers()[0])
        program.edit("app.py", "def look", "deff look")
        assert "SyntaxError" in refusal(debugger, "reload")
        second = program.spare(after=first)
        program.edit("app.py", "deff look", "def look")
        assert do(debugger, "reload", "continue", "print process").value == second


@pytest.mark.slow
def test_a_run_that_cannot_reload_starts_no_spare(program):
    program.edit("app.py", "    seen = [", "    __import__('time').sleep(1.5)\n    seen = [")
    assert run(program.folder / "app.py", flags=["--input={}", "--engine=native"]).status == 0
    assert len(program.importers()) == 1


@pytest.mark.parametrize(
    ("source", "effect"),
    [
        ("model = lib.Model('a')", "defines"),
        ("builder.add_node('a', f)", "defines"),
        ("def f():\n lib.debug = True", "defines"),
        ("os.environ.setdefault('A', 'b')", "configures"),
        ("sys.path.insert(0, 'src')", "configures"),
        ("def f():\n os.environ['A'] = 'b'\nf()", "configures"),
        ("def f():\n lib.debug = True\nsettings = f()", "acts"),
        ("class A:\n def __init__(self):\n  lib.setup()\na = A()", "acts"),
        ("lib.set_debug(True)", "acts"),
        ("lib.debug()", "acts"),
        ("started = mock.patch('a.b').start()", "acts"),
        ("has_it = 'lib' in sys.modules", "acts"),
    ],
)
def test_statements_are_judged_by_what_they_reach(source, effect):
    effects, tree = Effects(), ast.parse(f"import lib, os, sys\n{source}")
    effects.read(tree, "app.py")
    assert effects.of(tree.body[-1], "app.py") == effect
