import contextlib
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from pytest_textual_snapshot import SVGImageExtension
from textual.app import App
from textual.widgets import Input, TextArea

from graphdbg.core import wording
from graphdbg.core.debug.interpreter import Interpreter
from graphdbg.tui import typeahead
from graphdbg.tui.rows import calls, header, tasks
from screen.using import User


@pytest.fixture(autouse=True)
def steady(monkeypatch, tmp_path):
    """Nothing on the screen depends on the clock, the folder or the user's settings."""
    monkeypatch.chdir(tmp_path)
    for name in "NO_COLOR", "VISUAL", "EDITOR":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(wording, "duration_text", lambda seconds: "12 ms")
    for module in header, tasks:
        monkeypatch.setattr(module, "spinner", lambda seconds: "◐")
    monkeypatch.setattr(Interpreter, "label", "Python 3 (.venv)")
    monkeypatch.setattr(calls, "_bar", lambda share: "━━━")
    for module in "calls", "branch_comparison":
        monkeypatch.setattr(f"graphdbg.core.analysis.{module}.duration_text", wording.duration_text)
    monkeypatch.setattr(typeahead, "_REPEAT_SECONDS", 0)
    for widget in Input, TextArea:
        monkeypatch.setattr(widget.cursor_blink, "_default", False)


@pytest.fixture
def launch():
    """Start `graphdbg WORDS`, and wait until it needs the user."""
    with contextlib.ExitStack() as users:

        def launch(*words, wait=True, **options):
            user = User(*words, **options)
            users.callback(user.close)
            return user.wait() if wait else user

        yield launch


@pytest.fixture
def debug(project, launch):
    """Write a program and open it, by default with an empty log as its input."""

    def debug(source, *flags, engine="native", input='{"log": []}', **options):
        given = ["--input", input] if input else []
        return launch(project.write(source), "--engine", engine, *given, *flags, **options)

    return debug


@pytest.fixture
def picture(snapshot):
    """Compare the screen with a stored picture. A story can take several, each by name."""

    def picture(user, name):
        stored = snapshot.use_extension(SVGImageExtension)(name=name)
        assert user.photograph() == stored

    return picture


@pytest.fixture
def editor(monkeypatch):
    """Make $EDITOR a program that replaces one text by another. There is no terminal to lend."""

    def editor(old, new):
        script = (
            "import pathlib, sys; file = pathlib.Path(sys.argv[-1]);"
            f"file.write_text(file.read_text().replace({old!r}, {new!r}))"
        )
        monkeypatch.setenv("EDITOR", shlex.join([sys.executable, "-c", script]))

    monkeypatch.setattr(App, "suspend", lambda app: contextlib.nullcontext())
    return editor


@pytest.fixture
def support(launch, tmp_path):
    """Open a copy of the support agent, run the commands, and by default go through to its end."""

    def support(commands=("continue", "approve"), **options):
        program = shutil.copy(Path(__file__).with_name("support_agent.py"), tmp_path / "support.py")
        given = '{"messages": "My kettle (order A-1042) arrived cracked. Can I get a refund?"}'
        scripted = [word for command in commands for word in ("-c", command)]
        return launch(f"{program}:graph", "--input", given, *scripted, **options)

    return support
