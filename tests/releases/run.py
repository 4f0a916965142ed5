"""Run the LangGraph engine's tests on published releases of LangGraph, from 1.0.0 on."""

import argparse
import itertools
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
UV = [sys.executable, "-m", "uv"]
# pip does not list a release that was yanked, but a lock file still installs it.
YANKED = ["1.1.7", "1.2.3"]
SHORT = {
    "releases/test_members.py": ["test_the_packages_that_a_program_may_import_have_their_members"],
    "langgraph_engine/test_restarts.py": [
        "test_a_subgraph_restarts_alone_at_any_depth",
        "test_an_edit_replaces_a_reduced_value_and_the_next_turn_sees_it",
        "test_an_edited_delta_channel_is_read_back",
        "test_an_interrupt_is_answered_and_its_finished_sibling_is_recalled",
    ],
    "langgraph_engine/test_savers.py": [
        "test_a_sqlite_thread_continues_and_the_file_stays_the_same"
    ],
}
WHOLE = ["releases/test_members.py", "langgraph_engine"]


def numbers(release):
    return tuple(map(int, release.split(".")))


def published():
    index = [sys.executable, "-m", "pip", "index", "versions", "langgraph"]
    listing = subprocess.run(index, capture_output=True, text=True, check=True).stdout
    releases = {*re.findall(r"\b\d+\.\d+\.\d+\b", listing), *YANKED}
    return sorted((each for each in releases if numbers(each) >= (1,)), key=numbers)


def ends(releases):
    """The oldest and the newest of each minor."""
    minors = [list(group) for _, group in itertools.groupby(releases, lambda r: numbers(r)[:2])]
    return list(dict.fromkeys(end for minor in minors for end in (minor[0], minor[-1])))


def requirements(release):
    needed = [f"langgraph=={release}", "langchain", "psycopg[binary]", "pytest<9", "pytest-timeout"]
    needed += ["langgraph-checkpoint-sqlite", "langgraph-checkpoint-postgres"]
    if numbers(release) < (1, 1, 5):
        # These releases allow later ones, which import names that they lack.
        needed.append("langgraph-prebuilt<=1.0.8")
    return needed


def install(release, python):
    """One environment serves all, so only the packages that differ are installed and compiled."""
    # Unlike `install --upgrade`, this takes the newest companions without asking the index again.
    wanted = "\n".join([f"-e {ROOT.as_uri()}", *requirements(release)])
    for step in "compile", "sync":
        command = [*UV, "pip", step, "--python", python, "-"]
        done = subprocess.run(command, input=wanted, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        wanted = done.stdout


def passes(release, python, tests):
    install(release, python)
    flags = (
        "--quiet --tb=short --disable-warnings --timeout=60 -p pytest_timeout -p releases.pinned"
    )
    done = subprocess.run(
        [python, "-m", "pytest", *flags.split(), f"--release={release}", *tests],
        cwd=ROOT / "tests",
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": ""},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    report = done.stdout if done.returncode else done.stdout.splitlines()[-1]
    print(f"LangGraph {release}: {report}", flush=True)
    return done.returncode == 0


def main():
    parser = argparse.ArgumentParser(prog="dev.py releases", description=__doc__)
    parser.add_argument("releases", nargs="*", metavar="RELEASE", help="by default, every one")
    parser.add_argument("--ends", action="store_true", help=ends.__doc__)
    parser.add_argument("--whole", action="store_true", help="All the engine's tests, not some.")
    options = parser.parse_args()
    releases = sorted(options.releases, key=numbers) or published()
    releases = ends(releases) if options.ends else releases
    short = [f"{file}::{name}" for file, names in SHORT.items() for name in names]
    with tempfile.TemporaryDirectory() as environment:
        subprocess.run(
            [*UV, "venv", "--quiet", "--python", sys.executable, environment], check=True
        )
        python, tests = Path(environment, "bin", "python"), WHOLE if options.whole else short
        failed = [release for release in releases if not passes(release, python, tests)]
    print(f"{len(releases) - len(failed)} of {len(releases)} releases pass.")
    return f"These do not: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
