"""Set up a virtual environment in this checkout, then use it.

python3 dev.py demo [NAME]    open the debugger on a sample
python3 dev.py test [ARGS]    run the tests; `-m slow` runs the slow ones instead
python3 dev.py lint           run ruff and mypy
python3 dev.py bench [ARGS]   measure speed beside LangGraph
python3 dev.py releases       test the engine on every release of LangGraph
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
TOP_LEVEL = ROOT / "package"
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / "bin" / "python"

TASKS = {
    "demo": ("[langgraph]", [["-m", "graphdbg", "demo"]]),
    "test": (
        "[test]",
        [["-m", "pytest", "--quiet", "-n", "auto", "--maxprocesses", "8", "-m", "not slow"]],
    ),
    "bench": ("[test]", [["benchmarks/run.py"]]),
    "releases": ("[test]", [["tests/releases/run.py"]]),
    "lint": (
        "[test,lint]",
        [["-m", "ruff", "check"], ["-m", "ruff", "format", "--check"], ["-m", "mypy"]],
    ),
}


def install(extras: str) -> None:
    settings = (ROOT / "pyproject.toml").read_bytes() + extras.encode()
    stamp = ENVIRONMENT / f"installed-{hashlib.sha256(settings).hexdigest()[:12]}"
    if not stamp.exists():
        print(f"Installing graphdbg{extras} into {ENVIRONMENT} ...", flush=True)
        venv.create(ENVIRONMENT, with_pip=not (ENVIRONMENT / "bin" / "pip").exists(), symlinks=True)
        subprocess.run([PYTHON, "-m", "pip", "install", "-q", "-e", f"{ROOT}{extras}"], check=True)
        stamp.touch()


def link_for_mypy() -> None:
    """The folders install as `graphdbg.*`, a name that mypy must find on disk."""
    package = ROOT / "build" / "src" / "graphdbg"
    shutil.rmtree(package.parent, ignore_errors=True)
    package.mkdir(parents=True)
    folders = [marker.parent for marker in ROOT.glob("*/py.typed") if marker.parent != TOP_LEVEL]
    for source in (*folders, *TOP_LEVEL.glob("*.py")):
        (package / source.name).symlink_to(source)


def main() -> int:
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    if sys.hexversion < 0x030B0000:
        sys.exit("graphdbg needs Python 3.11 or later.")
    extras, commands = TASKS[sys.argv[1]]
    os.chdir(ROOT)
    # The tests start hundreds of processes, each of which would compile graphdbg again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    install(extras)
    if sys.argv[1] == "lint":
        link_for_mypy()
    return max(subprocess.call([PYTHON, *command, *sys.argv[2:]]) for command in commands)


if __name__ == "__main__":
    sys.exit(main())
