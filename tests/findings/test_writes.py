"""Other spellings of the bugs in what nodes write, and the healthy programs that resemble them."""

from findings.cases import Bug, each

BUGS = {
    "conflict of Sends": Bug(
        "error write-conflict work text",
        """
        builder = build(State, "", work=lambda item: {"text": item})
        builder.add_conditional_edges(START, lambda s: [Send("work", c) for c in "abc"])
        """,
    ),
    "conflict in two fields of whole states": Bug(
        "error write-conflict a b n text",
        """
        async def same(state):
            return state
        builder = build(State, "START a, START b", a=same, b=same)
        INPUT = {"n": 1, "text": "x"}
        """,
    ),
    "conflict of Commands in a subgraph": Bug(
        "error write-conflict inner a b n",
        """
        def write(state):
            return Command(update={"n": 1})
        builder = chain(State, inner=build(State, "START a, START b", a=write, b=write).compile())
        """,
    ),
    "conflict of Overwrites": Bug(
        "error write-conflict a b log",
        """
        def write(state):
            return {"log": Overwrite([1])}
        builder = build(State, "START a, START b", a=write, b=write)
        """,
    ),
    "list returned": Bug("error not-an-update a", "builder = chain(State, a=lambda s: [1, 2])"),
    "bare message returned": Bug(
        "error not-an-update chat",
        "builder = chain(MessagesState, chat=lambda s: AIMessage('hello'))",
    ),
    "misspelt key, read later": Bug(
        "warning unknown-key a txet text",
        """
        def write(state):
            return Command(update={"txet": "x"})
        builder = chain(State, a=write, b=lambda s: {"n": len(s["text"])})
        """,
    ),
    "unknown key from a Send": Bug(
        "warning unknown-key work result",
        """
        builder = build(State, "", work=lambda job: {**job, "result": 1})
        builder.add_conditional_edges(START, lambda s: [Send("work", {"id": n}) for n in (1, 2)])
        """,
    ),
    "misspelt input": Bug(
        "hint unknown-key txet text",
        """
        builder = chain(State, a=lambda s: {"n": len(s["text"])})
        INPUT = {"txet": "x"}
        """,
    ),
    "assignment on a dataclass": Bug(
        "warning lost-assignment bump tries",
        """
        @dataclass
        class Job:
            tries: int = 0
        async def bump(job):
            job.tries += 1
        builder = chain(Job, bump=bump)
        """,
    ),
    "append to pydantic's copy": Bug(
        "warning lost-assignment tag tags",
        """
        class Post(BaseModel):
            tags: list[str]
            done: bool = False
        def tag(post):
            post.tags.append("new")
            return {"done": True}
        builder = chain(Post, tag=tag)
        INPUT = {"tags": ["old"]}
        """,
    ),
    "append to a dataclass's default": Bug(
        "warning lost-assignment a users",
        """
        @dataclass
        class Team:
            users: list = field(default_factory=list)
        builder = chain(Team, a=lambda team: team.users.append("x"))
        """,
    ),
    "assignment for its own use": Bug(
        "hint lost-assignment a text",
        """
        def measure(state):
            state["text"] = state["text"].strip()
            return {"n": len(state["text"])}
        builder, INPUT = chain(State, a=measure), {"text": " x "}
        """,
    ),
    "assignment in a router": Bug(
        "warning lost-assignment route a n",
        """
        def route(state):
            state["n"] = 5
            return END
        builder = chain(State, a=idle).add_conditional_edges("a", route)
        """,
    ),
    "nested mutation beside a sibling": Bug(
        "warning mutation-in-place b data data.user.name",
        """
        class Rename:
            def __call__(self, state):
                user = state["data"]["user"]
                user["name"] = "y"
        builder = build(State, "START a, START b", a=idle, b=Rename())
        INPUT = {"data": {"user": {"name": "x"}}}
        """,
    ),
    "prompt inserted in place": Bug(
        "warning mutation-in-place chat messages",
        """
        def chat(state):
            state["messages"].insert(0, SystemMessage("be brief"))
            return {"messages": [AIMessage("ok")]}
        builder = chain(MessagesState, chat=chat)
        INPUT = {"messages": [("user", "hi")]}
        """,
    ),
    "appended and also returned": Bug(
        "warning mutation-in-place a log",
        """
        def note(state):
            state["log"].append("x")
            return {"log": ["x"]}
        builder = chain(State, a=note)
        """,
    ),
    "mutation in a router": Bug(
        "warning mutation-in-place route items",
        """
        def route(state):
            state["items"].pop()
            return END
        builder = chain(State, a=idle).add_conditional_edges("a", route)
        INPUT = {"items": [1, 2]}
        """,
    ),
    "mutation in a called graph": Bug(
        "warning mutation-in-place outer sort items",
        """
        inner = chain(State, sort=lambda s: s["items"].sort()).compile()
        builder = chain(State, outer=lambda s: {"n": len(inner.invoke(s))})
        INPUT = {"items": [2, 1]}
        """,
    ),
    "mutation through a Send": Bug(
        "warning mutation-in-place work items",
        """
        builder = build(State, "START a", a=idle, work=lambda job: job["all"].append(0))
        builder.add_conditional_edges("a", lambda s: [Send("work", {"all": s["items"]})])
        INPUT = {"items": [1]}
        """,
    ),
    "reducer that counts in place": Bug(
        "warning mutating-reducer tally votes vote",
        """
        def tally(old, new):
            for key, more in new.items():
                old[key] = old.get(key, 0) + more
            return old
        class Poll(TypedDict):
            votes: Annotated[dict, tally]
        builder = chain(Poll, first=lambda s: {"votes": {"b": 1}},
            vote=lambda s: {"votes": {"a": 1}})
        builder.add_conditional_edges("vote", lambda s: END)
        """,
    ),
    "iadd with no router": Bug(
        "hint mutating-reducer log a",
        """
        class Log(TypedDict):
            log: Annotated[list, operator.iadd]
        builder = chain(Log, a=lambda s: {"log": [1]})
        """,
    ),
    "set updated in place for a router": Bug(
        "hint mutating-reducer seen a",
        """
        def join(old, new):
            old |= new
            return old
        class Seen(TypedDict):
            seen: Annotated[set, join]
        builder = chain(Seen, a=lambda s: {"seen": {1}}).add_conditional_edges("a", lambda s: END)
        """,
    ),
    "old list plus new item": Bug(
        "warning duplicated-items a log",
        """
        def note(line, state):
            lines = [*state["log"], line]
            return Command(update={"log": lines})
        builder = chain(State, a=functools.partial(note, "y"))
        INPUT = {"log": ["x"]}
        """,
    ),
    "appended and returned whole": Bug(
        "warning duplicated-items a log",
        """
        def note(state):
            state["log"].append("x")
            return state
        builder = chain(State, a=note)
        """,
    ),
    "spread state doubles a counter": Bug(
        "warning duplicated-items a count",
        """
        builder = chain(State, a=lambda s: {**s, "n": 1})
        INPUT = {"count": 1}
        """,
    ),
    "counter plus one": Bug(
        "warning duplicated-items a count",
        """
        builder = chain(State, a=lambda s: {"count": s["count"] + 1})
        INPUT = {"count": 2}
        """,
    ),
    "whole state through a Send": Bug(
        "warning duplicated-items work log",
        """
        builder = build(State, "", work=lambda s: s)
        builder.add_conditional_edges(START, lambda s: [Send("work", s)])
        INPUT = {"log": ["x"]}
        """,
    ),
    "whole state doubles a tally": Bug(
        "warning duplicated-items a votes",
        """
        def tally(old, new):
            return {key: old.get(key, 0) + new.get(key, 0) for key in old | new}
        class Poll(TypedDict):
            votes: Annotated[dict, tally]
        builder = chain(Poll, a=lambda s: dict(s))
        INPUT = {"votes": {"yes": 1}}
        """,
    ),
    "whole state from a helper": Bug(
        "warning duplicated-items a log",
        """
        def merged(state, **changes):
            return {**state, **changes}
        builder, INPUT = chain(State, a=lambda s: merged(s, n=1)), {"log": [1]}
        """,
    ),
    "a filtered list": Bug(
        "warning duplicated-items a log",
        """
        builder = chain(State, a=lambda s: {"log": [x for x in s["log"] if x > 1]})
        INPUT = {"log": [1, 2, 3]}
        """,
    ),
    "copied model": Bug(
        "warning duplicated-items a lines",
        """
        class Page(BaseModel):
            lines: Annotated[list[str], operator.add]
            n: int = 0
        builder = chain(Page, a=lambda page: page.model_copy(update={"n": 1}))
        INPUT = {"lines": ["x"]}
        """,
    ),
    "subgraph that adds nothing to a list": Bug(
        "warning duplicated-items inner log",
        """
        builder = chain(State, inner=chain(State, a=lambda s: {"n": 1}).compile())
        INPUT = {"log": ["x"]}
        """,
    ),
    "called subgraph and a counter": Bug(
        "warning duplicated-items outer count",
        """
        inner = chain(State, a=lambda s: {"count": 1}).compile()
        builder = chain(State, outer=lambda s: inner.invoke(s))
        INPUT = {"count": 5}
        """,
    ),
    "parallel subgraphs": Bug(
        "warning duplicated-items x y log",
        """
        class Log(TypedDict):
            log: Annotated[list, operator.add]
        inner = chain(Log, a=lambda s: {"log": ["a"]}).compile()
        builder, INPUT = build(Log, "START x, START y", x=inner, y=inner), {"log": [0]}
        """,
    ),
    "subgraph of a subgraph": Bug(
        "warning duplicated-items middle inner log",
        """
        inner = chain(State, b=lambda s: {"log": ["b"]}).compile()
        middle = chain(State, a=lambda s: {"log": ["a"]}, inner=inner).compile()
        builder = chain(State, middle=middle)
        """,
    ),
    "zero to a counter": Bug(
        "hint not-cleared a count",
        """
        builder = chain(State, a=lambda s: {"count": 0 if s["count"] > 2 else 1})
        INPUT = {"count": 3}
        """,
    ),
    "a field deleted from the state": Bug(
        "warning lost-assignment tidy text",
        """
        def tidy(state):
            del state["text"]
            return state
        builder = chain(State, tidy=tidy)
        INPUT = {"text": "draft"}
        """,
    ),
    "a reducer that changes its update": Bug(
        "warning mutating-reducer newest_first notes a",
        """
        def newest_first(old, new):
            new.extend(old)
            return new
        class Notes(TypedDict):
            notes: Annotated[list, newest_first]
        builder = chain(Notes, a=lambda s: {"notes": ["new"]})
        builder.add_conditional_edges("a", lambda s: END)
        INPUT = {"notes": ["old"]}
        """,
    ),
    "a lock in the input": Bug(
        "error unsaveable-value",
        """
        import threading
        graph = chain(State, a=idle).compile(checkpointer=InMemorySaver())
        INPUT = {"data": {"guard": threading.Lock()}}
        """,
    ),
    "a lock in a Send": Bug(
        "error unsaveable-value b arg['guard']",
        """
        import threading
        builder = build(State, "START a", a=idle, b=idle)
        builder.add_conditional_edges("a", lambda s: [Send("b", {"guard": threading.Lock()})])
        graph = builder.compile(checkpointer=InMemorySaver())
        """,
    ),
    "no messages to add_messages": Bug(
        "hint not-cleared forget messages",
        """
        builder = chain(MessagesState, forget=lambda s: Command(update=dict(messages=[])))
        INPUT = {"messages": [("user", "hi")]}
        """,
    ),
    "an empty set, from the second lambda on its line": Bug(
        "hint not-cleared b seen",
        """
        class Seen(TypedDict):
            seen: Annotated[set, operator.or_]
        builder = chain(Seen, a=lambda s: {"seen": {1}}, b=lambda s: {"seen": set()})
        """,
    ),
    "a blank constant": Bug(
        "hint not-cleared a log count",
        """
        BLANK = {"log": [], "count": 0}
        builder, INPUT = chain(State, a=lambda s: BLANK), {"log": [1], "count": 1}
        """,
    ),
    "an empty local": Bug(
        "hint not-cleared a log",
        """
        def ship(state):
            pending = []
            return {"log": pending}
        builder, INPUT = chain(State, a=ship), {"log": [1]}
        """,
    ),
    "chat without add_messages": Bug(
        "hint missing-reducer chat items",
        """
        def chat(state):
            return {"items": [AIMessage(state["items"][-1].content)]}
        builder = chain(State, chat=chat)
        INPUT = {"items": [HumanMessage("hi")]}
        """,
    ),
    "a history of plain text": Bug(
        "hint missing-reducer reply history",
        """
        class Chat(TypedDict):
            history: list[str]
        builder = chain(Chat, reply=lambda s: {"history": [s["history"][-1].upper()]})
        INPUT = {"history": ["hi"]}
        """,
    ),
    "dict replaced": Bug(
        "hint missing-reducer b data a",
        """
        builder = chain(State, a=lambda s: {"data": {"x": 1}},
            b=lambda s: {"data": {"y": 2}})
        """,
    ),
    "one result kept of a loop": Bug(
        "hint missing-reducer a items",
        """
        builder = chain(State, a=lambda s: {"n": s["n"] + 1, "items": [s["n"]]})
        builder.add_conditional_edges("a", lambda s: "a" if s["n"] < 3 else END)
        INPUT = {"n": 0}
        """,
    ),
}

HEALTHY = {
    "parallel writes to a reducer": """
        builder = build(State, "START a, START b", a=lambda s: {"log": [1], "n": 1},
            b=lambda s: {"log": [1]})
        """,
    "None, an empty Command and an empty model": """
        class Note(BaseModel):
            text: str | None = None
        builder = chain(Note, a=lambda s: None, b=lambda s: Command(), c=lambda s: Note())
        """,
    "private keys of a subgraph": """
        class Inner(TypedDict):
            n: int
            scratch: int
        inner = chain(Inner, a=lambda s: {"scratch": 1, "n": 2}).compile()
        builder = chain(State, direct=inner, called=lambda s: inner.invoke({"n": 1}))
        """,
    "a Send's argument returned": """
        builder = build(State, "", work=lambda job: {**job, "log": [job["id"]]})
        builder.add_conditional_edges(START, lambda s: [Send("work", {"id": n}) for n in (1, 1)])
        """,
    "a key for the router alone": """
        builder = build(State, "START a", a=lambda s: {"then": "b"}, b=idle)
        builder.add_conditional_edges("a", lambda s: s["then"])
        """,
    "changed and returned": """
        class Plain(TypedDict):
            items: list
            n: int
            left: RemainingSteps
        def work(state):
            state["items"].append(1)
            state["n"] += 1
            return state
        builder = chain(Plain, a=work, b=work)
        INPUT = {"items": [0], "n": 0, "request_id": 7}
        """,
    "scratch keys and fallbacks": """
        def work(state):
            state["scratch"] = state.setdefault("n", 3)
            state["text"] = "x"
            return {"text": state["text"]}
        builder = chain(State, a=work)
        """,
    "messages changed and returned": """
        def whole(state):
            state["messages"].append(AIMessage("a"))
            return state
        def last(state):
            state["messages"][-1].content = "b"
            return {"messages": [state["messages"][-1], AIMessage("c")]}
        def plus(state):
            return {"messages": state["messages"] + [AIMessage("d")]}
        builder = chain(MessagesState, whole=whole, last=last, plus=plus,
            inner=chain(MessagesState, a=plus).compile())
        builder.add_conditional_edges("inner", lambda s: END)
        INPUT = {"messages": [("user", "hi")]}
        """,
    "merged dict changed and returned": """
        class Merged(TypedDict):
            data: Annotated[dict, operator.or_]
        def work(state):
            state["data"]["b"] = 2
            return state
        builder = chain(Merged, a=work).add_conditional_edges("a", lambda s: END)
        INPUT = {"data": {"a": 1}}
        """,
    "a copy changed": """
        def work(state):
            items = list(state["items"])
            items.append(1)
            return {"n": len(items)}
        builder = chain(State, a=work)
        INPUT = {"items": [0]}
        """,
    "a reducer that copies and removes duplicates": """
        def unique(old, new):
            old = list(old)
            old.extend(item for item in new if item not in old)
            return old
        class Seen(TypedDict):
            seen: Annotated[list, unique]
        builder = chain(Seen, a=lambda s: {"seen": s["seen"] + [2]})
        builder.add_conditional_edges("a", lambda s: END)
        INPUT = {"seen": [1]}
        """,
    "the same item on each lap": """
        def tick(state):
            return {"log": ["tick"], "count": 1, "n": len(state["log"])}
        builder = chain(State, a=tick, b=lambda s: tick(s))
        builder.add_conditional_edges("b", lambda s: "a" if s["count"] < 30 else END)
        """,
    "a subgraph that is not given the list": """
        class Given(TypedDict):
            n: int
        inner = StateGraph(State, input_schema=Given)
        inner.add_node("a", lambda s: {"log": ["x"], "count": 1}).add_edge(START, "a")
        builder = chain(State, first=inner.compile(), second=inner.compile())
        INPUT = {"n": 0}
        """,
    "only the new part of a subgraph's result": """
        inner = chain(State, a=lambda s: {"log": ["x"], "count": 1}).compile()
        def outer(state):
            result = inner.invoke(state)
            new = result["log"][len(state["log"]) :]
            return {"log": new, "count": result["count"] - state["count"]}
        builder = chain(State, first=outer, second=outer, third=outer)
        """,
    "a handoff with an equal item": """
        def leave(state):
            return Command(graph=Command.PARENT, goto="b", update={"log": ["x"], "count": 1})
        builder = build(State, "START inner", inner=chain(State, a=leave).compile(), b=idle)
        INPUT = {"log": ["x"], "count": 1}
        """,
    "nothing to add, and a real Overwrite": """
        def check(state):
            if state["n"]:
                return {"log": ["bad"]}
            return {"log": []}
        builder = chain(State, a=check, b=lambda s: {"log": [x for x in "ab" if x == "c"]},
            c=lambda s: {"log": Overwrite([])})
        INPUT = {"log": ["x"], "n": 0}
        """,
    "lists that are meant to be replaced": """
        def search(state):
            return {"items": [f"{state['n']}{x}" for x in "ab"], "n": state["n"] + 1}
        def shout(state):
            return {"items": [item.upper() for item in state["items"]]}
        builder = chain(State, search=search, shout=shout)
        builder.add_conditional_edges("shout", lambda s: "search" if s["n"] < 3 else END)
        INPUT = {"n": 0}
        """,
}


@each(BUGS)
def test_bug(bench, case):
    assert case.as_explained_by(bench.finish(case.source).findings) == case.expected


@each(HEALTHY)
def test_look_alike(bench, case):
    debugger = bench.finish(case)
    assert (debugger.status, debugger.findings) == ("finished", [])
