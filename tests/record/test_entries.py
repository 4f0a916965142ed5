"""A fork comes by a recorded run's graph as the recorded process did, and repeats no other work."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import textwrap
import urllib.request

import pytest

from driving import do, eventually, graphdbg, run
from graphdbg.core.values.restore import restore

pytestmark = pytest.mark.slow

FLOW = """
GREETING = os.environ["SHOP_GREETING"]

def builder_for(tag):
    builder = StateGraph(State).add_node("answer", lambda state: {"log": [f"{GREETING} {tag}"]})
    return builder.add_edge(START, "answer")

def build(tag, saver=None):
    return builder_for(tag).compile(saver)

def charge(name):
    called(name)
    return f"receipt-{os.getpid()}"
"""
SERVER = """
import contextlib, dataclasses, functools, os
from dotenv import load_dotenv
load_dotenv()
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route
from app import build, builder_for, charge

THREAD = {"configurable": {"thread_id": "t"}}
top, shared, lazy = build("top v1"), builder_for("shared v1"), None

@dataclasses.dataclass
class Ask:
    who: str
    address: str

@contextlib.asynccontextmanager
async def lifespan(api):
    async with AsyncSqliteSaver.from_conn_string("threads.db") as saver:
        api.state.graphs = {tier: build(f"{tier} v1", saver) for tier in ("gold", "basic")}
        yield {"saver": saver}

def getter():
    global lazy
    if lazy is None:
        lazy = build("lazy v1")
    return lazy

@functools.cache
def cached(who):
    return build(f"{who} v1")

class Agent:
    def __init__(self, who):
        self.graph = build(f"{who} v1")

class Desk:
    def __init__(self, who):
        self.who, self.client = who, object()

    def answer(self, style="plain v1"):
        charge("desk")
        return build(f"{self.who} {style} {type(self.client)}").invoke({})

def make_prompt(who):
    return f"help {who} v1"

async def at_top(request, ask):
    return await top.ainvoke({})

async def at_startup(request, ask):
    return await request.app.state.graphs["basic"].ainvoke({}, THREAD)

async def on_first_use(request, ask):
    charge("first")
    return await getter().ainvoke({})

async def for_each_user(request, ask):
    return await cached(ask.who).ainvoke({})

async def in_a_class(request, ask):
    return await Agent(request.query_params["who"]).graph.ainvoke({})

async def in_a_method(request, ask):
    return Desk(ask.who).answer()

async def with_the_servers_saver(request, ask):
    who = request.query_params["who"]
    return await build(f"{who} v1", request.state.saver).ainvoke({}, THREAD)

async def with_its_own_saver(request, ask):
    async with AsyncSqliteSaver.from_conn_string("threads.db") as saver:
        charge("own")
        return await shared.compile(saver).ainvoke({}, {"configurable": {"thread_id": "u"}})

async def among_other_work(request, ask):
    receipt = charge(ask.who)
    parts = [make_prompt(ask.who), receipt]
    for extra in "a", "b", "c":
        charge(extra)
        if extra == "c":
            break
        parts.append(extra)
    return await build(" ".join(parts)).ainvoke({})

async def handle(request):
    ask = Ask(request.query_params["who"], request.query_params["address"])
    result = await globals()[request.path_params["shape"]](request, ask)
    return JSONResponse(result["log"][-1])

api = Starlette(routes=[Route("/{shape}", handle)], lifespan=lifespan)

if __name__ == "__main__":
    import uvicorn
    uvicorn.run(api, port=int(os.environ["SHOP_PORT"]))
"""
SHAPES = [
    line.split()[2].partition("(")[0] for line in SERVER.splitlines() if "(request, ask):" in line
]


def replayed(folder, *options):
    return graphdbg("replay", folder, "--json", *options).of("run")


def record_script(project, recording, source, *arguments):
    project.write(FLOW)
    header = "import os\nos.environ['SHOP_GREETING'] = 'hi'\nfrom app import *\n"
    (script := project.folder / "main.py").write_text(header + textwrap.dedent(source))
    command = [*recording, sys.executable, "main.py", *arguments]
    subprocess.run(command, cwd=project.folder, check=True)
    return script


@pytest.mark.parametrize(
    "command",
    ["uvicorn shop.server:api", "shop.server"],
)
def test_every_shape_of_server_is_replayed_with_todays_code(project, recording, folder, command):
    home = project.folder
    project.write(FLOW)
    (home / ".env").write_text("SHOP_GREETING=hello")
    (home / "shop").mkdir()
    (server := home / "shop" / "server.py").write_text(SERVER)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(shape, who):
        url = f"http://127.0.0.1:{port}/{shape}?who={who}&address=Baker-Street"
        with contextlib.suppress(ConnectionError, urllib.error.URLError):
            return json.load(direct.open(url, timeout=30))
        return None

    env = os.environ | {"SHOP_PORT": str(port), "UVICORN_PORT": str(port)}
    words = [*recording, sys.executable, "-m", *command.split()]
    with subprocess.Popen(words, cwd=home, env=env) as process:
        try:
            eventually(lambda: get("at_top", "ada"), seconds=90)
            answers = [get(shape, who) for shape in SHAPES for who in ("ada", "bo")]
        finally:
            process.terminate()
    assert answers[2:4] == ["hello basic v1"] * 2
    effects = project.calls, (home / "threads.db").read_bytes()

    assert [each["status"] for each in replayed(folder)] == ["same"] * (1 + len(answers))
    exports = "run 4", "continue", "export run test_run.py", "run 4", "next", "export test_task.py"
    assert run(next(folder.glob("*.graphdbg")), *exports, cwd=home).status == 0
    tests = [sys.executable, "-m", "pytest", "-q", "test_run.py", "test_task.py"]
    assert "2 passed" in subprocess.check_output(tests, cwd=home, text=True, timeout=100)

    server.write_text(SERVER.replace("v1", "v2"))
    changed = replayed(folder)
    assert [each["status"] for each in changed] == ["differs"] * (1 + len(answers))
    assert all("v2" in each["differences"][0]["text"] for each in changed)
    assert (project.calls, (home / "threads.db").read_bytes()) == effects


def test_only_what_the_graph_is_built_from_is_kept(project, recording, listed, opened):
    record_script(
        project,
        recording,
        """
        def answer(user, form):
            return build(user.name + form["tier"] + form.get("absent", "")).invoke({})

        def answer_with(api_key):
            return build(len(api_key)).invoke({})

        def answer_on(file):
            return build(file.closed).invoke({})

        @dataclasses.dataclass
        class User:
            name: str
            address: str

        if __name__ == "__main__":
            name, tier, address, key = sys.argv[1:]
            answer(User(name, address), {"tier": tier, "card": address})
            threading.Thread(target=answer_with, args=[key]).start()
            for thread in threading.enumerate()[1:]:
                thread.daemon or thread.join()
            threading.Thread(target=answer_on, args=[sys.stdin]).start()
        """,
        *["ada", "-gold", "Baker Street", "0123456789abcdefXYZ"],
    )
    plain, secret, live = listed()
    debugger = opened(plain)
    stored = repr(debugger.session.recording.frame(debugger.session.position.moment.run).origin)
    assert "Baker" not in stored
    do(debugger, "allow", "reload", "continue")
    assert debugger.state["log"] == ["hi ada-gold"]

    do(debugger, f"run {secret['run']}")
    assert "from `api_key`, which was not recorded" in debugger.do("reload").text
    do(debugger, f"run {live['run']}")
    assert "from `file`, which was not recorded" in debugger.do("reload").text


def test_a_tool_that_closes_over_the_request_is_replayed(project, recording, folder):
    record_script(
        project,
        recording,
        """
        from langchain_core.tools import tool

        @dataclasses.dataclass
        class Ask:
            who: str
            text: str

        def answer(ask):
            @tool
            def pay(euros: int) -> str:
                "Pay."
                return charge(ask.who)

            builder = StateGraph(State).add_node("a", lambda _: {"log": [pay.invoke({"euros": 1})]})
            builder.add_edge(START, "a")
            builder.compile().invoke({})

        if __name__ == "__main__":
            for who in "ada", "bo":
                answer(Ask(who.title(), "hello"))
        """,
    )
    assert [(each["status"], each["replayed"]) for each in replayed(folder)] == [("same", 1)] * 2
    assert project.calls == ["Ada", "Bo"]


def test_a_graph_is_built_again_from_lists_and_dicts_as_they_were_changed(
    project, recording, folder
):
    record_script(
        project,
        recording,
        """
        def make(settings, tools):
            builder = StateGraph(State).add_node("a", lambda _: {"log": [settings["tone"], *tools]})
            return builder.add_edge(START, "a").compile()

        def answer():
            settings, tools = {"tone": "kind"}, ["search", "pay"]
            settings["tone"] += "er"
            tools.remove("pay")
            tools.insert(0, "ask")
            make(settings, tools).invoke({})

        if __name__ == "__main__":
            answer()
        """,
    )
    assert [each["status"] for each in replayed(folder)] == ["same"]


def test_a_top_level_that_ran_again_is_forked_with_its_own_choices(project, recording, folder):
    page = """
import os
os.environ["SHOP_GREETING"] = "hi"
from app import *
choice = os.environ.get("SHOP_CHOICE", "default")
graph = build(choice)
inline = builder_for("inline").compile()
if "SHOP_CHOICE" in os.environ:
    graph.invoke({})
    inline.invoke({})
"""
    project.write(FLOW)
    (project.folder / "page.py").write_text(page)
    reruns = """
import os, runpy
for os.environ["SHOP_CHOICE"] in "default", "default", "other":
    runpy.run_path("page.py", run_name="__main__")
"""
    subprocess.run([*recording, sys.executable, "-c", reruns], cwd=project.folder, check=True)
    assert [each["status"] for each in replayed(folder)] == ["same"] * 6


def test_a_worker_is_forked_without_taking_a_job(project, recording, folder):
    record_script(
        project,
        recording,
        """
        def main():
            graph = build(sys.argv[1] if sys.argv[1:] else "idle")
            for job in range(2):
                charge("job")
                graph.invoke({"n": job})

        if __name__ == "__main__":
            main()
        """,
        "busy",
    )
    assert [each["status"] for each in replayed(folder)] == ["same"] * 2
    assert project.calls == ["job"] * 2


def test_a_main_guard_has_its_arguments_as_recorded_and_its_source_as_it_is(
    project, recording, folder
):
    script = record_script(
        project,
        recording,
        """
        def make(choice, style, saver):
            return build(f"{choice} {style}", saver)

        if __name__ == "__main__":
            choice, saver = sys.argv[1], InMemorySaver()
            make(choice, "v1", saver).invoke({}, {"configurable": {"thread_id": "t"}})
        """,
        "mine",
    )
    script.write_text(script.read_text().replace("v1", "v2"))
    assert "hi mine v2" in replayed(folder)[0]["differences"][0]["text"]


def test_one_requests_graph_never_stands_in_for_anothers(project, recording, folder):
    record_script(
        project,
        recording,
        """
        def answer(who):
            build(who).invoke({})

        if __name__ == "__main__":
            answer(sys.argv[1])
            (lambda who: builder_for(who).compile().invoke({}))("bo")
        """,
        "ada",
    )
    assert [each["status"] for each in replayed(folder)] == ["same", "not tried"]


def test_no_secret_that_a_graph_is_built_from_is_kept(project, recording, listed, opened):
    secrets = ["hunter2", "postgres://app:s3cr3t@db/shop", "0123abcd" * 4, "sid=77-Xq"]
    record_script(
        project,
        recording,
        """
        def connect(password, url, key, headers):
            return build(len([password, url, key, headers]))

        def handle(form):
            connect(form["password"], form["url"], form["key"], form["headers"]).invoke({})

        def main():
            a, b, c, d = sys.argv[1:]
            handle({"password": a, "url": b, "key": c, "headers": [{"Cookie": d}]})
            connect(a, b, c, {"Cookie": d}).invoke({})

        if __name__ == "__main__":
            main()
        """,
        *secrets,
    )
    assert len(listed()) == 2
    for line in listed():
        session = opened(line).session
        steps = session.recording.frame(session.position.moment.run).origin.entry.building
        kept = repr([restore(step.values) for step in steps])
        assert steps
        assert [each for each in secrets if each in kept] == []
