import contextlib
import os
import random
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from debugger.graphs import LINE, NESTED, ROUTED
from driving import GRAPHDBG, do, refusal, run
from graphdbg.cli.api import debug
from graphdbg.cli.main import main
from graphdbg.core.errors import LoadError
from graphdbg.core.recording import file, folder
from graphdbg.core.recording.file import RecordingError

VERSION_1 = Path(__file__).parent / "fixtures" / "version_1.graphdbg"
LOOKS = [
    "reverse-continue",
    "step",
    "next",
    "print state",
    "blame n",
    "why a",
    "diff 0 2",
    "find a",
    "continue",
    "branch",
    "findings",
]


@pytest.fixture
def saved(project):
    debugger = project.debug(ROUTED, {"n": 1})
    do(debugger, "continue", "rewind 1", "set n = 9", "continue", f"save {project.folder}/run")
    return project.folder / "run.graphdbg"


def test_a_saved_recording_works_alone_and_is_never_changed(project, saved):
    project.file.unlink()
    content = saved.read_bytes()
    with debug(saved) as debugger:
        assert (debugger.status, debugger.state["log"]) == ("finished", ["a", "always", "high"])
        do(debugger, *LOOKS, f"export {project.folder}/graph.dot")
        assert do(debugger, "break high if n > 5", "reverse-continue").checkpoint == 3
        assert "the edit `set n`" in do(debugger, "blame n").text
        assert "is a recording" in refusal(debugger, "set n = 2")
        assert "def choose(state):" in debugger.session.topology.routers[0].code.text
    assert saved.read_bytes() == content
    assert sorted(path.suffix for path in project.folder.iterdir()) == [".dot", ".graphdbg", ".txt"]
    assert saved.stat().st_mode & 0o777 == 0o600


@pytest.mark.slow
def test_given_its_program_a_recording_forks_again(project, saved):
    content = saved.read_bytes()
    with debug(saved, program=str(project.file), engine="native") as debugger:
        do(debugger, "rewind 1", "set n = 7", "continue")
        assert debugger.state == {"log": ["a", "always", "high"], "n": 7}
    with debug(saved, engine="langgraph") as debugger:
        do(debugger, "rewind 1", f"reload {project.file}", "continue")
        assert debugger.state == {"log": ["a", "always", "low"], "n": 1}
    assert project.calls.count("a") == 1
    assert saved.read_bytes() == content


def test_viewing_imports_nothing_that_a_recording_names(project):
    (project.folder / "parts.py").write_text(
        "import dataclasses\nprint('imported')\n@dataclasses.dataclass\nclass Part:\n  size: int"
    )
    source = "from parts import Part\n" + LINE.replace("mark(name)", 'lambda s: {"n": Part(3)}')
    do(project.debug(source, {}), "continue", f"save {project.folder}/run")
    environment = os.environ | {"PYTHONPATH": str(project.folder), "PYTHONPROFILEIMPORTTIME": "1"}
    outcome = run(
        "run.graphdbg", "print n.size + 1", "print n", cwd=project.folder, env=environment
    )
    assert [reply["text"] for reply in outcome.of("reply")] == ["4", "Part(size=3)"]
    assert not any(name in outcome.err for name in (" parts", "imported\n", " langgraph"))


def test_a_recording_holds_no_secrets(project, engine, monkeypatch):
    monkeypatch.setenv("SERVICE_KEY", "sk-environment")
    source = """
    from pydantic import BaseModel, SecretStr
    class Login(BaseModel):
        password: SecretStr
        token: SecretStr | None = None
        n: int = 0
    def use(state, config, runtime):
        return {"n": len(state.password.get_secret_value()), "token": "sk-" + "written"}
    def fail(state, config):
        local = os.environ["SERVICE_KEY"]
        raise ValueError(state.token.get_secret_value()[:2])
    graph = StateGraph(Login).add_sequence([use, fail]).add_edge(START, "use").compile()
    if __name__ == "__main__":
        given, key, context = sys.argv[1:]
        graph.invoke({"password": given}, {"configurable": {"key": key}}, context={"key": context})
    """
    debugger = project.debug(
        source, engine=engine, arguments=["sk-input", "sk-config", "sk-context"]
    )
    assert "ValueError: sk" in do(debugger, "continue", "rewind 0", "rerun", "continue").text
    assert debugger.state == {"password": "**********", "token": "**********", "n": 8}
    assert do(debugger, "print password").value == "**********"
    assert "sk-environment" in do(debugger, "where").text
    assert do(debugger, "print config['configurable']['key']").value == "sk-config"
    do(debugger, "set token = 'sk-' + 'edited'", f"save {project.folder}/run")
    content = (project.folder / "run.graphdbg").read_bytes()
    for kind in "environment", "input", "config", "context", "written", "edited":
        assert f"sk-{kind}".encode() not in content


def test_files_of_another_kind_are_never_overwritten(project):
    debugger = project.debug(LINE, {})
    notes = project.folder / "notes.txt"
    notes.write_text("keep me")
    with contextlib.closing(sqlite3.connect(project.folder / "data.db")) as database:
        database.execute("CREATE TABLE t (x)")
    do(debugger, "continue", "reverse-step", "reverse-step")
    before = {path: path.read_bytes() for path in project.folder.iterdir()}
    for name in "app.py", "notes.txt", "data.db", "", "no/where.svg":
        for verb in "save", "export":
            assert str(project.folder) in refusal(debugger, f"{verb} {project.folder / name}")
    assert {path: path.read_bytes() for path in project.folder.iterdir()} == before


def test_a_program_that_fails_to_load_leaves_the_older_recording(project, saved):
    content = saved.read_bytes()
    with pytest.raises(LoadError):
        project.debug("import missing", record=saved)
    assert saved.read_bytes() == content


def test_automatic_recordings_are_pruned_and_others_are_not(project, saved):
    kept = shutil.copy(saved, folder.recordings_folder() / "mine.graphdbg")
    for n in range(30):
        copy = shutil.copy(
            saved, folder.recordings_folder() / f"auto-20200101-0000{n:02}-00000000.graphdbg"
        )
        os.utime(copy, (n, n))
    newest = project.debug(LINE, {}).session.recording.path
    assert len(list(folder.recordings_folder().glob("auto-*.graphdbg"))) == folder.KEPT
    assert kept.exists()
    assert folder.latest() == newest


def altered(sql):
    def alter(path):
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.executescript(sql)

    return alter


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: path.write_bytes(path.read_bytes()[:20_000]), "cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "cut short"),
        (lambda path: path.write_text("hello " * 100), "not a recording"),
        (lambda path: path.unlink(), "does not exist"),
        (altered("PRAGMA user_version = 99"), "Upgrade graphdbg"),
        (altered("CREATE TRIGGER t AFTER INSERT ON moments BEGIN SELECT 1; END"), "its tables"),
        (altered("DROP TABLE about; CREATE VIEW about (key, value) AS SELECT 1, 2"), "its tables"),
        (altered("ALTER TABLE moments ADD COLUMN extra"), "its tables"),
    ],
)
def test_an_unusable_recording_is_refused(tmp_path, spoil, cause):
    path = Path(shutil.copy(VERSION_1, tmp_path))
    spoil(path)
    with pytest.raises(RecordingError, match=cause):
        debug(path)


def test_a_recording_with_no_run_is_not_called_damaged(tmp_path):
    path = Path(shutil.copy(VERSION_1, tmp_path))
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript("DELETE FROM moments; DELETE FROM branches")
    with pytest.raises(LoadError, match="holds no run"):
        debug(path)


def test_a_damaged_recording_never_crashes_the_reader(tmp_path, capsys):
    original, chance, statuses = VERSION_1.read_bytes(), random.Random(1), set()
    used = [at for at, byte in enumerate(original) if byte]
    commands = [word for command in LOOKS for word in ("-c", command)]
    for attempt in range(150):
        content = bytearray(original)
        for at in chance.sample(used, chance.choice([1, 3, 20])):
            content[at] = chance.choice([chance.randrange(256), *b'0123456789[]",'])
        path = tmp_path / f"{attempt}.graphdbg"
        path.write_bytes(content)
        statuses.add(main(["run", str(path), "--json", *commands]))
        assert "Traceback" not in capsys.readouterr().err
    assert {0, 2} <= statuses <= {0, 1, 2}


def test_a_packed_recording_that_is_cut_short_is_refused(tmp_path):
    path = Path(shutil.copy(VERSION_1, tmp_path))
    file.pack(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(RecordingError, match="cut short"):
        debug(path)


@pytest.mark.parametrize("form", ["as released", "saved again", "packed"])
def test_format_1_opens_whole(tmp_path, form):
    path = Path(shutil.copy(VERSION_1, tmp_path))
    if form != "as released":
        with debug(path) as debugger:
            connection = debugger.session.recording.connection
            file.copy(connection, tmp_path / "again.graphdbg")
        if form == "packed":
            file.pack(tmp_path / "again.graphdbg")
        assert path.read_bytes() == VERSION_1.read_bytes()
        path = tmp_path / "again.graphdbg"
    with debug(path) as debugger:
        history = debugger.session.recording
        assert len(list(history.since(after=0, until=history.newest()))) == history.newest()
        assert (debugger.status, debugger.nodes) == ("finished", ["a", "sub", "ask"])
        assert debugger.state["n"] == 21
        assert debugger.state["log"] == ["a", "yes"]
        assert debugger.state["things"] == {
            "day": "2024-02-29",
            "price": "1.50",
            "pair": [1, 2],
            "part": {"size": 3},
            "lock": "<lock>",
            "many": list(range(100)),
            "long": "ab" * 5000,
        }
        assert do(debugger, "branch 0").status == "failed"
        assert "ValueError: not now" in do(debugger, "where").text
        assert "`sub/double`" in do(debugger, "rewind 3", "blame n").text
        assert [finding.rule for finding in debugger.findings] != []


@pytest.mark.parametrize(
    ("moves", "node"),
    [(["next", "next", "step", "step"], "z"), (["break sub/describe", "continue", "next"], None)],
)
@pytest.mark.slow
def test_a_task_becomes_a_test_that_passes_until_the_node_changes(project, engine, moves, node):
    source = NESTED.replace('mark("z")', 'lambda s: {"log": [Note(\'\\x1b"""\', s["n"] * 1)]}')
    source = (
        "@dataclasses.dataclass\nclass Note:\n    text: str\n    n: int\n"
        + source
        + "graph.invoke({'n': 2})"
    )
    debugger, test = project.debug(source, engine=engine), project.folder / "test_task.py"
    do(debugger, *moves, *([] if node else ["rewind 3"]), f"export {test}")

    def outcome():
        words = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", test]
        environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        return subprocess.run(
            words, capture_output=True, text=True, env=environment, cwd=test.parent
        ).stdout

    before = len(project.calls)
    assert "1 passed" in outcome()
    assert project.calls[before:] == ([] if node else ["describe"])
    project.write(source.replace("* 1", "* 3").replace("+ 1", "+ 2"))
    assert "1 failed" in outcome()


def test_last_reopens_the_newest_recording(project, saved):
    process = subprocess.run([*GRAPHDBG, "last"], capture_output=True, text=True)
    assert str(folder.latest()) in process.stderr
