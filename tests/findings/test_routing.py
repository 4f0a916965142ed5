"""Other spellings of the bugs in routing, and the healthy programs that resemble them."""

from findings.cases import Bug, each

BUGS = {
    "a chain that nothing leads to": Bug(
        "warning unreachable-node b c",
        'builder = build(State, "START a, b c", a=idle, c=idle, b=idle)',
    ),
    "left out of a subgraph's map": Bug(
        "warning unreachable-node inner c",
        """
        inner = build(State, "START a", a=lambda s: Command(goto="b"), b=idle, c=idle)
        inner.add_conditional_edges("b", lambda s: END, [END])
        builder = chain(State, inner=inner.compile())
        """,
    ),
    "a join's source that nothing leads to": Bug(
        "warning unreachable-node b c",
        'builder = build(State, "START a", a=idle, b=idle, c=idle).add_edge(["a", "b"], "c")',
    ),
    "a bool where the map has text": Bug(
        "error route-not-in-map route a True",
        """
        async def route(state):
            return True
        builder = chain(State, a=idle).add_conditional_edges("a", route, {"yes": END})
        """,
    ),
    "the first router's Literal lacks it": Bug(
        "error route-not-in-map route other",
        """
        def route(state) -> Literal["a"]:
            return ["a", "other"]
        builder = build(State, "", a=idle).add_conditional_edges(START, route)
        """,
    ),
    "a router that returns nothing": Bug(
        "error unknown-target a None",
        'builder = chain(State, a=idle).add_conditional_edges("a", lambda s: None)',
    ),
    "goto misspelt": Bug(
        "error unknown-target a reveiw review",
        """
        def choose(state) -> Command[Literal["review"]]:
            return Command(goto="reveiw")
        builder = build(State, "START a", a=choose, review=idle)
        """,
    ),
    "goto misspelt, and not declared": Bug(
        "error unknown-target a reveiw review",
        """
        builder = build(State, "START a", a=lambda s: Command(goto="reveiw"), review=idle)
        """,
    ),
    "Sends misspelt": Bug(
        "error unknown-target a wrok",
        """
        builder = build(State, "START a", a=idle, work=idle)
        builder.add_conditional_edges("a", lambda s: [Send("wrok", n) for n in (1, 2)], ["work"])
        """,
    ),
    "goto END beside an edge": Bug(
        "warning goto-beside-edge a b",
        "builder = chain(State, a=lambda s: Command(goto=END), b=idle)",
    ),
    "a handoff beside an edge, and the branches meet": Bug(
        "warning goto-beside-edge inner b c",
        """
        inner = chain(State, a=lambda s: Command(graph=Command.PARENT, goto="c")).compile()
        builder = build(State, "START inner b z, c d z", inner=inner,
            b=idle, c=idle, d=idle, z=idle)
        """,
    ),
    "goto beside a router": Bug(
        "hint goto-beside-edge a b c",
        """
        builder = build(State, "START a", a=lambda s: Command(goto="b"), b=idle, c=idle)
        builder.add_conditional_edges("a", lambda s: "c")
        """,
    ),
    "branches of very different lengths": Bug(
        "warning join-runs-twice z b e",
        """
        builder = build(State, "START a b z last, a c d d2 e z",
            **dict.fromkeys(["a", "b", "c", "d", "d2", "e", "z", "last"], idle))
        """,
    ),
    "a shortcut beside a chain": Bug(
        "hint join-runs-twice z a b",
        'builder = build(State, "START a b z, a z", a=idle, b=idle, z=idle)',
    ),
    "uneven Sends": Bug(
        "warning join-runs-twice z quick polish",
        """
        builder = build(State, "quick z, slow polish z", quick=idle, slow=idle, polish=idle, z=idle)
        builder.add_conditional_edges(START, lambda s: [Send("quick", {}), Send("slow", {})])
        """,
    ),
    "a skipped source in a subgraph": Bug(
        "warning join-never-fires inner z c",
        """
        inner = build(State, "", a=idle, b=idle, c=idle, z=idle).add_edge(["a", "b", "c"], "z")
        inner.add_conditional_edges(START, lambda s: ["a", "b"])
        builder = chain(State, inner=inner.compile(), after=idle)
        """,
    ),
    "a retry of one branch": Bug(
        "hint join-never-fires z b",
        """
        builder = build(State, "START a, START b", a=idle, b=idle, z=idle).add_edge(["a", "b"], "z")
        builder.add_conditional_edges("z", lambda s: "a")
        """,
    ),
    "a loop of Commands on a dataclass": Bug(
        "hint endless-loop write review tries",
        """
        @dataclass
        class Job:
            tries: int = 0
        def review(job):
            return Command(goto=END if job.tries > 2 else "write")
        builder = chain(Job, write=idle, review=review)
        """,
    ),
    "a state that flips": Bug(
        "hint endless-loop flip n",
        """
        def done(state):
            return state["n"] == 2
        builder = chain(State, flip=lambda s: {"n": 1 - s["n"]})
        builder.add_conditional_edges("flip", lambda s: END if done(s) else "flip")
        INPUT = {"n": 0}
        """,
    ),
    "a log grows and the counter does not": Bug(
        "hint endless-loop a b n",
        """
        builder = chain(State, a=lambda s: {"log": ["again"]}, b=idle)
        builder.add_conditional_edges("b", lambda s: END if s.get("n", 0) > 2 else "a")
        """,
    ),
    "a counter that goes the wrong way": Bug(
        "error recursion-limit a n",
        """
        builder = chain(State, a=lambda s: {"n": s["n"] - 1})
        builder.add_conditional_edges("a", lambda s: END if s["n"] > 2 else "a")
        INPUT, CONFIG = {"n": 0}, {"recursion_limit": 20}
        """,
    ),
    "a limit in a subgraph": Bug(
        "error recursion-limit inner a b",
        """
        builder = chain(State, inner=build(State, "START a b a", a=idle, b=idle).compile())
        CONFIG = {"recursion_limit": 6}
        """,
    ),
}

HEALTHY = {
    "gotos that nothing declares": """
        def handoff(name):
            return Command(goto=name)
        builder = build(State, "START a", a=lambda s: Command(goto="b"),
            b=lambda s: Command(goto=s["text"]),
            c=lambda s: handoff("d"), d=idle)
        INPUT = {"text": "c"}
        """,
    "jumps that were made beforehand": """
        ROUTES = {"x": Command(goto="b")}
        builder = build(State, "START a", a=lambda s: ROUTES["x"], b=idle)
        """,
    "Sends from a helper, outside the map": """
        def jobs():
            return [Send("work", {})]
        builder = build(State, "START a", a=idle, work=idle)
        builder.add_conditional_edges("a", lambda s: jobs(), [END])
        """,
    "a Send outside the map": """
        builder = build(State, "START a", a=idle, work=idle)
        builder.add_conditional_edges("a", lambda s: [Send("work", {})], [END])
        """,
    "a map with every result": """
        builder = build(State, "START a", a=idle, b=idle)
        builder.add_conditional_edges("a", lambda s: False, {True: END, False: "b"})
        """,
    "goto along the edge, to END, and before a deferred node": """
        builder = build(State, "START a b last", a=lambda s: Command(goto="b"),
            b=lambda s: Command(goto="c", update={"n": 1}),
            c=lambda s: Command(goto=END))
        builder.add_node("last", idle, defer=True).add_edge("c", END)
        """,
    "even branches": """
        builder = build(State, "START a z, START b z", a=idle, b=idle, z=idle)
        """,
    "uneven branches with a join, in a loop": """
        builder = build(State, "START fork a, fork b c", fork=idle, a=idle, b=idle, c=idle,
            z=lambda s: {"count": 1})
        builder.add_edge(["a", "c"], "z")
        builder.add_conditional_edges("z", lambda s: "fork" if s["count"] < 3 else END,
            ["fork", END])
        """,
    "uneven branches and a deferred node, in a loop": """
        builder = build(State, "START fork a z, fork b c z", fork=idle, a=idle, b=idle, c=idle)
        builder.add_node("z", lambda s: {"count": 1}, defer=True)
        builder.add_conditional_edges("z", lambda s: "fork" if s["count"] < 3 else END,
            ["fork", END])
        """,
    "alternatives in a loop, beside another branch": """
        builder = build(State, "START pick, START side, a z, b z", pick=idle, side=idle, a=idle,
            b=idle, z=lambda s: {"count": 1})
        builder.add_conditional_edges("pick", lambda s: "ab"[s["count"] % 2], ["a", "b"])
        builder.add_conditional_edges("z", lambda s: "pick" if s["count"] < 4 else END,
            ["pick", END])
        """,
    "one of two joins": """
        builder = build(State, "START a", a=idle, b=idle, c=idle, z=idle)
        builder.add_conditional_edges(START, lambda s: "b")
        builder.add_edge(["a", "b"], "z").add_edge(["a", "c"], "z")
        """,
    "a flag that is set at long last": """
        def work(state):
            return {"count": 1, "text": "done"} if state["count"] > 140 else {"count": 1}
        builder = chain(State, a=work)
        builder.add_conditional_edges("a", lambda s: END if s.get("text") else "a")
        """,
    "a short poll": """
        replies = iter([False, False, False, True])
        builder = chain(State, poll=lambda s: {"n": next(replies)})
        builder.add_conditional_edges("poll", lambda s: END if s["n"] else "poll")
        """,
    "a loop that counts its remaining steps": """
        class Limited(TypedDict):
            left: RemainingSteps
        builder = chain(Limited, a=idle)
        builder.add_conditional_edges("a", lambda s: END if s["left"] < 3 else "a")
        CONFIG = {"recursion_limit": 20}
        """,
    "the same question again and again": """
        replies = iter(range(12, -1, -1))
        builder = chain(State, ask=lambda s: {"text": interrupt("Again?")})
        builder.add_conditional_edges("ask", lambda s: "ask" if next(replies) else END)
        graph = builder.compile(checkpointer=InMemorySaver())
        """,
}


@each(BUGS)
def test_bug(bench, case):
    assert case.as_explained_by(bench.finish(case.source).findings) == case.expected


@each(HEALTHY)
def test_look_alike(bench, case):
    debugger = bench.finish(case)
    assert (debugger.status, debugger.findings) == ("finished", [])
