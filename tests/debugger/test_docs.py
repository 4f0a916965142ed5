"""The manual says what the debugger does."""

import re
import runpy
import shutil
from pathlib import Path

import pytest

from driving import SAMPLES, do
from graphdbg.cli.api import debug
from graphdbg.core.debug.commands import COMMANDS

DOCS = Path(__file__).parents[2] / "docs"


def follow_tutorial(part, program):
    text = (DOCS / "tutorial.md").read_text("utf-8").split("\n## ")[part]
    blocks = re.findall(r"(?s)```(text|diff)\n(.*?)```", text)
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
    return text


@pytest.mark.slow
def test_the_first_hunt_goes_as_it_is_told(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow_tutorial(1, Path(shutil.copy(SAMPLES / "bug_hunt.py", "checkout.py")))
    assert (tmp_path / "hunt.graphdbg").exists()


@pytest.mark.slow
def test_the_second_hunt_ends_in_a_test_that_fails_as_it_is_told(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = follow_tutorial(2, Path(shutil.copy(SAMPLES / "support_desk.py", "desk.py")))
    shutil.copy(SAMPLES / "support_desk.py", "desk.py")
    with pytest.raises(AssertionError) as failure:
        runpy.run_path("test_refund.py")["test_refund"]()
    assert f"AssertionError: {failure.value}\n```" in text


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


@pytest.mark.slow
def test_the_samples_model_takes_any_text_as_a_tools_result():
    with debug(SAMPLES / "support_desk.py") as debugger:
        # Two tools start together, so either may have the lower number.
        rows = do(debugger, "continue", "calls").value
        [number] = [row["number"] for row in rows if row["name"] == "track_parcel"]
        do(debugger, f"reply {number} = 'lost'", "continue")
        assert "Refunded 3400.00" in debugger.state["messages"][-1]["content"]
