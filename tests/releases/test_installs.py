"""graphdbg as users install it, on projects whose packages and Python are not its own.

GRAPHDBG_TEST_PYTHON names a second interpreter, of another version. `.ci/run` gives 3.14.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from releases.terminal import Terminal

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

ROOT = Path(__file__).parents[2]
UV = [sys.executable, "-m", "uv", "--quiet"]
OTHER_PYTHON = os.environ.get("GRAPHDBG_TEST_PYTHON", sys.executable)
# LangGraph 1.0.0 allows later releases of its prebuilt package, which import names that it lacks.
OLDEST = ["langgraph==1.0.0", "langgraph-prebuilt<=1.0.8", "pydantic==2.7.4"]
PARCEL = '{"grams": 20, "to": {"post_code": "LS1"}}'


def output(*command, **options):
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout.strip()


def version_of(python):
    return output(python, "-c", "import sys; print(*sys.version_info[:2], sep='.')")


@pytest.fixture
def source(tmp_path):
    """A repository with the checkout's files as they are now."""
    copy = tmp_path / "source"
    for name in output("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if not name.startswith("tests/") and (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    author = "-c", "user.name=test", "-c", "user.email=test@localhost"
    for words in (
        ["init", "--quiet"],
        ["add", "."],
        [*author, "commit", "--no-gpg-sign", "-m", "Copy"],
    ):
        output("git", *words, cwd=copy)
    return copy


@pytest.fixture(autouse=True)
def in_the_project(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "programs/parcels", tmp_path / "p"))
    for name in "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONDONTWRITEBYTECODE":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("UV_TOOL_DIR", str(tmp_path / "tools"))
    monkeypatch.setenv("UV_TOOL_BIN_DIR", str(tmp_path / "bin"))
    monkeypatch.setenv("UV_CACHE_DIR", str(Path.home() / ".cache" / "uv"))


def debug_parcels(graphdbg):
    """Edit, fork, reload, answer and export. Returns the versions that the program ran on."""
    commands = [
        *("break post", "continue", "delete 1", "continue", "rewind 1"),
        *("set to.post_code = 'YO1'", "set stamp.cents = 7", "continue"),
        *("reload", "resume 'yes'", "export graph.svg", "set to.post_code = 'Y'"),
    ]
    flags = [word for command in commands for word in ("-c", command)]
    words = [graphdbg, "run", "--json", "--input", PARCEL, *flags]
    done = subprocess.run(words, stdout=subprocess.PIPE, text=True)
    *replies, summary = map(json.loads, done.stdout.splitlines())
    assert [reply["ok"] for reply in replies] == [*[True] * (len(commands) - 1), False], done.stdout
    assert "at least 3 characters" in replies[-1]["text"]
    assert summary["state"]["log"] == ["yes: 7 to YO1 from Leeds"]
    assert summary["engine"] == "langgraph"
    assert Path(summary["python"]).parent == Path(".venv/bin").absolute()
    assert "<svg" in Path("graph.svg").read_text("utf-8")
    return summary["state"]["ran_on"]


def step_on_screen(*command):
    with contextlib.closing(Terminal(*command)) as user:
        user.answer(b"step 1", b"n")
        user.answer(b"step 2", b"q")
        assert user.finish() == 0


def test_a_tool_debugs_a_project_pinned_to_the_oldest_releases(source, tmp_path):
    output(*UV, "tool", "install", "--python", OTHER_PYTHON, source)
    output(*UV, "venv", "--python", sys.executable)
    output(*UV, "pip", "install", "--python", ".venv", *OLDEST)
    graphdbg = tmp_path / "bin" / "graphdbg"
    assert debug_parcels(graphdbg) == [version_of(sys.executable), "1.0.0", "2.7.4"]
    step_on_screen(graphdbg, "--input", PARCEL)
    step_on_screen(graphdbg, "demo")


def test_a_tool_from_a_wheel_debugs_a_project_on_another_python(source, tmp_path):
    output(*UV, "build", "--wheel", source)
    output(*UV, "tool", "install", "--python", sys.executable, *source.glob("dist/*.whl"))
    output(*UV, "venv", "--python", OTHER_PYTHON)
    output(*UV, "pip", "install", "--python", ".venv", "langgraph")
    assert debug_parcels(tmp_path / "bin" / "graphdbg")[0] == version_of(OTHER_PYTHON)


def test_pip_installs_it_from_a_git_url_beside_an_old_pydantic(source):
    output(sys.executable, "-m", "venv", ".venv")
    # The pip that comes with Python 3.11 refuses a named requirement whose URL has no host.
    wanted = f"graphdbg[langgraph] @ git+file://localhost{source}"
    output(".venv/bin/pip", "install", "--quiet", "--no-compile", wanted, "pydantic==2.11.0")
    assert debug_parcels(".venv/bin/graphdbg")[2] == "2.11.0"
