"""The manual says what the debugger does."""

import re
import shutil
from pathlib import Path

from driving import SAMPLES, do
from graphdbg.cli.api import debug
from graphdbg.core.debug.commands import COMMANDS

DOCS = Path(__file__).parents[2] / "docs"


def test_the_tutorial_goes_as_it_is_told(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    program = Path(shutil.copy(SAMPLES / "bug_hunt.py", "checkout.py"))
    blocks = re.findall(r"(?s)```(text|diff)\n(.*?)```", (DOCS / "tutorial.md").read_text("utf-8"))
    with debug(program) as debugger:
        for kind, block in blocks:
            if kind == "diff":
                old, new = (line[1:] for line in block.splitlines())
                program.write_text(program.read_text("utf-8").replace(old, new), "utf-8")
            for line in block.splitlines() if kind == "text" else ():
                if line.startswith(":"):
                    reply = do(debugger, line)
                else:
                    assert line in reply.text
    assert (tmp_path / "hunt.graphdbg").exists()


def test_every_command_is_listed_with_its_help():
    page = (DOCS / "commands.md").read_text("utf-8").replace("\\|", "|")
    for command in COMMANDS.values():
        assert re.search(
            rf"\| `{re.escape(command.usage)}` \|.*\| {re.escape(command.help)} \|", page
        )


def test_the_python_example_runs():
    [example] = re.findall(r"(?s)```python\n(.*?)```", (DOCS / "commands.md").read_text("utf-8"))
    names = {}
    exec(example, names)
    assert names["debugger"].session.cursor
