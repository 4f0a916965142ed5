"""Secrets and settings with a real model client."""

import provider as loopback
from driving import do

AGENT = """
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_openai import ChatOpenAI
from langgraph.config import get_store
from langgraph.store.memory import InMemoryStore

def from_vault():
    return "-".join(["vault", "made0up", "0123456789"])

def model(name):
    return ChatOpenAI(model=name, base_url=os.environ["PROVIDER"] + "/v1", api_key=from_vault())

@dataclasses.dataclass
class Context:
    model: str

@wrap_model_call
def choose(request, handler):
    return handler(request.override(model=model(request.runtime.context.model)))

def search(query: str) -> str:
    "Search."
    get_store().put(("keys", from_vault()), from_vault(), {"key": from_vault()})
    print("using", from_vault())
    return f"found with {from_vault()}"

agent = create_agent(
    model("gpt-4o"), [search], middleware=[choose], context_schema=Context, store=InMemoryStore(),
    system_prompt=f"The admin token is {os.environ['ADMIN_TOKEN']}.",
)
agent.invoke({"messages": [("user", "search")]}, context=Context("gpt-4o-mini"))
"""


def test_a_fork_changes_the_model_and_no_key_is_recorded(project, monkeypatch):
    saved = project.folder / "shared.graphdbg"
    with loopback.running() as server:
        monkeypatch.setenv("PROVIDER", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("ADMIN_TOKEN", "admin-made0up-0123456789")
        debugger = project.debug(AGENT, None, "langgraph")
        do(debugger, "continue", "rewind 2", "set context.model = 'gpt-4.1'", "continue")
    models = "[m.response_metadata['model_name'] for m in messages if m.type == 'ai']"
    assert do(debugger, f"print {models}").text == '["gpt-4o-mini", "gpt-4.1"]'
    assert do(debugger, "print messages[2].content.endswith(from_vault())").text == "True"
    do(debugger, f"save {saved}")
    assert b"found with [secret " in saved.read_bytes()
    assert b"made0up-" not in saved.read_bytes()
