"""No secret reaches a recording, and a fork has each one back."""

import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driving import do, eventually, run
from graphdbg.cli.api import debug
from graphdbg.core.events import Printed
from graphdbg.core.recording import folder
from graphdbg.core.recording.reader import end_of
from graphdbg.core.values.scrubbing import ChunkScrubber, Scrubber, reveal

IN_ENVIRONMENT = "env0made0up0for0this0test"
SHAPED = "sk-proj-" + "Made0Up1For2This3Test" * 2

LEAKY = """
from pydantic import SecretStr

TAIL = "made0up0for0this"

class Client:
    def __init__(self):
        self.api_key, self.lock = "attribute0" + TAIL, threading.Lock()

client = Client()

class Leaky(TypedDict, total=False):
    url: str
    raw: bytes
    headers: dict
    password: SecretStr
    seen: list

def leak(state):
    key = os.environ["SEARCH_API_KEY"]
    api_key = "literal0made0up0for0this"
    for letter in key + " " + client.api_key:
        print(letter, end="", flush=True)
        time.sleep(0.003)
    return {
        "url": "x" * 8180 + f"https://example.test/?key={key}",
        "raw": key.encode(),
        "headers": {"Authorization": "Bearer header0" + TAIL, key: [("x-api-key", "pair0" + TAIL)]},
        "password": SecretStr("typed0" + TAIL),
    }

def use(state):
    key = os.environ["SEARCH_API_KEY"]
    return {"seen": [state["url"].endswith(key), state["raw"] == key.encode()]}

def fail(state):
    raise ValueError(f"401 for {state['password'].get_secret_value()} and SHAPED")

builder = StateGraph(Leaky).add_sequence([leak, use, fail]).add_edge(START, "leak")
graph = builder.compile()
""".replace("SHAPED", SHAPED)


@pytest.fixture
def scrubber(monkeypatch):
    monkeypatch.setenv("SEARCH_API_KEY", IN_ENVIRONMENT)
    scrubber = Scrubber("salt")
    yield scrubber
    scrubber.close()


@pytest.mark.parametrize(
    "around",
    [
        "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
        "Authorization: Basic {}",
        "host=db password={} dbname=shop",
        "https://example.test/v1?access_token={}&page=2",
        '{{"client_secret": "{}"}}',
    ],
)
def test_a_secret_is_told_by_the_text_around_it(scrubber, around):
    masked = scrubber.text(text := around.format(secret := "Made0Up1For2This3Test"))
    assert masked == around.format(scrubber.mask(secret))
    assert json.loads(scrubber.json(json.dumps(text))) == masked
    code = "Client(api_key=settings_openai_key_v2, password=read_password_1_2_3_from(file))"
    assert scrubber.text(code) == code


def test_no_secret_is_in_the_file_and_a_fork_has_them_back(project, engine, monkeypatch):
    monkeypatch.setenv("SEARCH_API_KEY", IN_ENVIRONMENT)
    saved = project.folder / "shared.graphdbg"
    debugger = project.debug(LEAKY, {}, engine)
    do(debugger, "continue", f"save {saved}")
    assert "401 for [secret " in str(debugger.session.position.failure)
    for file in saved, *folder.recordings_folder().glob("auto-*"):
        assert b"made0up0" not in file.read_bytes().lower()
        assert b"made0up1" not in file.read_bytes().lower()
    printed = "".join(
        each.event.text for each in debugger.session.recording.walk(Printed, at=end_of(0))
    )
    assert printed.count("[secret ") == 2
    assert "made" not in printed
    do(debugger, "rewind 1", "rerun", "continue")
    assert debugger.state["seen"] == [True, True]


KEYED = """
class Keyed(TypedDict, total=False):
    text: str
    size: int

graph = StateGraph(Keyed).add_sequence([
    ("read", lambda state: {"text": "key " + os.environ["SEARCH_API_KEY"]}),
    ("use", lambda state: {"size": state["text"].count("0")}),
]).add_edge(START, "read").compile()
"""


@pytest.mark.slow
def test_a_later_fork_finds_the_secret_in_the_environment_or_asks(project, monkeypatch):
    monkeypatch.setenv("SEARCH_API_KEY", IN_ENVIRONMENT)
    saved = project.folder / "shared.graphdbg"
    do(project.debug(KEYED, {}), "continue", f"save {saved}")
    with debug(saved) as later:
        do(later, "continue", "rewind 1", f"reload {project.file}", "continue")
        assert later.state["size"] == 5
    monkeypatch.setenv("SEARCH_API_KEY", "another0key0altogether")
    with debug(saved) as later:
        do(later, "continue", "rewind 1")
        assert "`text` holds a secret" in later.do(f"reload {project.file}").text


@pytest.mark.parametrize(
    "text",
    [
        "MAX_TOKENS is 1000 and the password is postgres",
        "see sk-learn-2-tutorial-notes and task-0123456789abcdefghij",
        "Bearer bonds are negotiable instruments",
        "https://example.test:8080/a@b",
    ],
)
def test_innocent_text_is_left_alone(scrubber, monkeypatch, text):
    monkeypatch.setenv("MAX_TOKENS", "1000")
    monkeypatch.setenv("PASSWORD", "postgres")
    assert scrubber.text(text) == text


SECRETS = [IN_ENVIRONMENT, SHAPED, "AKIA" + "MADEUP0123456789"]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    words=st.lists(st.sampled_from([*SECRETS, "sk-", "env0", "é\n", '"', "\\", "say"]), max_size=6),
    cuts=st.lists(st.integers(1, 30), min_size=1, max_size=8),
)
def test_a_secret_is_masked_however_it_is_cut_up(words, cuts):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEARCH_API_KEY", IN_ENVIRONMENT)
        scrubber, text, written, at = Scrubber("salt"), " ".join(words), [], 0
        chunks = ChunkScrubber(scrubber)
        for size in cuts * len(text):
            written += chunks.feed([text[at : at + size]] if at < len(text) else [])
            if (at := at + size) >= len(text):
                break
        masked = "".join([*written, *chunks.rest()])
        revealed = reveal(masked)
        scrubber.close()
    assert masked.count("[secret ") == sum(word in SECRETS for word in words)
    assert (len(masked), revealed) == (len(text), text)


PRIVATE = """
from langgraph.channels import UntrackedValue
from pydantic import BaseModel, Field

class Card(BaseModel):
    owner: str
    number: str = Field("", exclude=True)

class Private(TypedDict, total=False):
    pin: Annotated[str, UntrackedValue]
    card: Card
    seen: str

graph = StateGraph(Private).add_sequence([
    ("read", lambda _: {"pin": f"PIN-{4242}", "card": Card(owner="a", number=f"N{77}")}),
    ("use", lambda state: {"seen": f"{len(state['pin'])} {len(state['card'].number)}"}),
]).add_edge(START, "read").compile()
"""


@pytest.mark.slow
def test_what_the_program_does_not_store_stays_in_memory(project):
    saved = project.folder / "shared.graphdbg"
    debugger = project.debug(PRIVATE, {}, "langgraph")
    do(debugger, "continue", "rewind 1")
    assert do(debugger, "print pin").text == "'PIN-4242'"
    do(debugger, "rerun", "continue", f"save {saved}")
    assert debugger.state["seen"] == "8 3"
    assert b"PIN-4242" not in saved.read_bytes()
    assert b'"N77"' not in saved.read_bytes()


ENCRYPTED = """
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

class Backwards:
    def encrypt(self, data): return "backwards", data[::-1]
    def decrypt(self, name, data): return data[::-1]

graph = StateGraph(State).add_node("a", mark("a")).add_edge(START, "a").compile(
    checkpointer=InMemorySaver(serde=EncryptedSerializer(Backwards()))
)
graph.invoke({"log": ["CONFIDENTIAL"]}, {"configurable": {"thread_id": "1"}})
"""


@pytest.mark.slow
def test_an_encrypted_thread_is_deleted_when_the_debugger_is_killed(project):
    driver = "import sys, graphdbg; d = graphdbg.debug(sys.argv[1]); print(flush=True); input()"
    line = [sys.executable, "-c", driver, project.write(ENCRYPTED)]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as debugger:
        debugger.stdout.readline()
        assert list(folder.recordings_folder().glob("auto-*"))
        debugger.kill()
    eventually(lambda: not list(folder.recordings_folder().glob("auto-*")))


@pytest.mark.slow
def test_an_encrypted_thread_stays_on_disk_only_where_the_user_saves_it(project):
    saved = project.folder / "kept.graphdbg"
    outcome = run(project.write(ENCRYPTED), "continue", f"save {saved}")
    assert outcome.summary["state"]["log"] == ["CONFIDENTIAL", "a"]
    assert outcome.summary["recording"] is None
    assert not list(folder.recordings_folder().glob("auto-*"))
    assert b"CONFIDENTIAL" in saved.read_bytes()
