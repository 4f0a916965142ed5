"""Other spellings of the bugs in schemas and interrupts, and healthy programs like them."""

from findings.cases import Bug, each

BUGS = {
    "get through a narrow hint": Bug(
        "error hidden-field b n Narrow",
        """
        class Narrow(TypedDict):
            text: str
        def read(state: Narrow):
            return {"text": str(state.get("n", 0))}
        builder = chain(State, a=lambda s: {"n": 1}, b=read)
        """,
    ),
    "a router's narrow dataclass": Bug(
        "error hidden-field route a n",
        """
        @dataclass
        class Narrow:
            text: str = ""
        def route(state: Narrow):
            return END if state.n else "a"
        builder = chain(State, a=lambda s: {"n": 1}).add_conditional_edges("a", route)
        """,
    ),
    "a router inherits its node's hint": Bug(
        "error hidden-field a n",
        """
        class Narrow(TypedDict):
            text: str
        def work(state: Narrow):
            return {"text": "x"}
        builder = chain(State, a=work).add_conditional_edges("a", lambda s: s["n"] and END)
        INPUT = {"n": 1}
        """,
    ),
    "read beside its writer, in a subgraph": Bug(
        "error unset-field inner b n a",
        """
        inner = build(State, "START a, START b", a=lambda s: {"n": 1},
            b=lambda s: {"text": str(s["n"])})
        builder = chain(State, inner=inner.compile())
        """,
    ),
    "read by the first router": Bug(
        "error unset-field route text",
        """
        def route(state):
            return state["text"]
        builder = build(State, "", a=idle).add_conditional_edges(START, route)
        INPUT = {"n": 1}
        """,
    ),
    "left out of a subgraph's schema": Bug(
        "error unset-field inner b n Narrow",
        """
        class Narrow(TypedDict):
            text: str
        inner = chain(Narrow, b=lambda s: {"text": str(s["n"])}).compile()
        builder = chain(State, a=lambda s: {"n": 1}, inner=inner)
        """,
    ),
    "left out of the input schema": Bug(
        "error unset-field a n input_schema",
        """
        class Given(TypedDict):
            text: str
        builder = StateGraph(State, input_schema=Given)
        builder.add_node("a", lambda s: {"n": s["n"] + 1}).add_edge(START, "a")
        INPUT = {"text": "x", "n": 1}
        """,
    ),
    "not in the Send": Bug(
        "error unset-field work text",
        """
        builder = build(State, "", work=lambda job: {"log": [job["text"]]})
        builder.add_conditional_edges(START, lambda s: [Send("work", {"n": 1})])
        INPUT = {"text": "x"}
        """,
    ),
    "required by a dataclass": Bug(
        "error unset-field a size",
        """
        @dataclass
        class Job:
            name: str
            size: int
        builder = chain(Job, a=idle)
        INPUT = {"name": "x"}
        """,
    ),
    "required by a model": Bug(
        "error unset-field a size",
        """
        class Job(BaseModel):
            name: str
            size: int
        builder = chain(Job, a=idle)
        INPUT = {"name": "x"}
        """,
    ),
    "a TypedDict's default through get": Bug(
        "warning ignored-default a copies",
        """
        class Job(TypedDict):
            copies: int = 2
            text: str
        builder = chain(Job, a=lambda s: {"text": str(s.get("copies"))})
        """,
    ),
    "a model's default list": Bug(
        "warning ignored-default steps",
        """
        class Plan(BaseModel):
            steps: Annotated[list[str], operator.add] = ["start"]
        builder = chain(Plan, a=idle)
        """,
    ),
    "a default factory": Bug(
        "warning ignored-default limits",
        """
        @dataclass
        class Plan:
            limits: Annotated[dict, operator.or_] = field(default_factory=lambda: {"cost": 3})
        builder = chain(Plan, a=idle)
        """,
    ),
    "a wrong type, two steps before": Bug(
        "error invalid-value a age c",
        """
        class Person(BaseModel):
            age: int = 0
            name: str = ""
        class Named(BaseModel):
            name: str = ""
        def rename(person: Named):
            return {"name": "x"}
        builder = chain(Person, a=lambda p: {"age": "old"}, b=rename, c=idle)
        """,
    ),
    "rejected for the writer's own router": Bug(
        "error invalid-value a score",
        """
        class Essay(BaseModel):
            score: int = Field(0, le=10)
            text: str = ""
        builder = chain(Essay, a=lambda e: Command(update={"score": 11, "text": "x"}))
        builder.add_conditional_edges("a", lambda e: END)
        """,
    ),
    "rejected by a subgraph": Bug(
        "error invalid-value inner a n",
        """
        class Positive(BaseModel):
            n: int = Field(0, ge=0)
        builder = chain(State, a=lambda s: {"n": -1}, inner=chain(Positive, b=idle).compile())
        """,
    ),
    "a model validator beside a sibling": Bug(
        "error invalid-value a low",
        """
        class Span(BaseModel):
            low: int = 0
            high: int = 5
            text: str = ""
            @model_validator(mode="after")
            def ordered(self):
                if self.low > self.high:
                    raise ValueError("backwards")
                return self
        builder = build(Span, "START a c, START b", a=lambda s: {"low": 9},
            b=lambda s: {"text": "x"}, c=idle)
        """,
    ),
    "a lock deep in a subgraph's value": Bug(
        "error unsaveable-value inner a items[1]",
        """
        import threading
        inner = chain(State, a=lambda s: {"items": [1, threading.Lock()]}).compile()
        graph = chain(State, inner=inner).compile(checkpointer=InMemorySaver())
        """,
    ),
    "caught in a helper": Bug(
        "error swallowed-interrupt a",
        """
        def safely(action):
            try:
                return action()
            except Exception as error:
                return str(error)
        async def ask(state):
            return {"text": safely(lambda: interrupt("Sure?"))}
        graph = chain(State, a=ask).compile(checkpointer=InMemorySaver())
        """,
    ),
    "caught around a subgraph": Bug(
        "error swallowed-interrupt outer",
        """
        inner = chain(State, a=lambda s: {"text": interrupt("Sure?")}).compile()
        def outer(state):
            try:
                return inner.invoke(state)
            except Exception:
                return {"text": "failed"}
        graph = chain(State, outer=outer).compile(checkpointer=InMemorySaver())
        """,
    ),
    "turned into another error": Bug(
        "error swallowed-interrupt a",
        """
        def ask(state):
            try:
                return {"text": interrupt("Sure?")}
            except Exception as error:
                raise RuntimeError("could not ask") from error
        graph = chain(State, a=ask).compile(checkpointer=InMemorySaver())
        """,
    ),
    "an effect between two questions": Bug(
        "hint repeats-on-resume a",
        """
        sent = 0
        def send():
            global sent
            sent += 1
        def confirm(question):
            return interrupt(question)
        def ask(state):
            confirm("Send?")
            send()
            return {"text": confirm("Done?")}
        graph = chain(State, a=ask).compile(checkpointer=InMemorySaver())
        """,
    ),
    "an effect through an alias": Bug(
        "hint repeats-on-resume a",
        """
        MAIL = {"sent": []}
        def ask(state):
            outbox = MAIL["sent"]
            outbox.append(1)
            interrupt("Sure?")
        graph = chain(State, a=ask).compile(checkpointer=InMemorySaver())
        """,
    ),
    "an effect before a subgraph that asks": Bug(
        "hint repeats-on-resume outer",
        """
        inner = chain(State, a=lambda s: {"text": interrupt("Sure?")}).compile()
        class Outer:
            orders = []
            def __call__(self, state):
                self.orders.append(1)
                return inner.invoke(state)
        graph = chain(State, outer=Outer()).compile(checkpointer=InMemorySaver())
        """,
    ),
}

HEALTHY = {
    "narrow hints that suffice, and a Send that brings more": """
        class Narrow(TypedDict):
            text: str
        def read(state: Narrow):
            return {"n": len(state.get("text"))}
        def work(job: Narrow):
            return {"log": [job.get("n")]}
        builder = build(State, "START a", a=read, work=work)
        builder.add_conditional_edges("a", lambda s: [Send("work", {"n": s.get("n")})])
        INPUT = {"text": "x"}
        """,
    "an unset field read with care": """
        class Job(TypedDict):
            copies: int = 2
            n: int
        builder = chain(Job, a=lambda s: {"n": s.get("copies", 2) + (s.get("n") or 0)})
        """,
    "defaults that are empty, given or without a reducer": """
        @dataclass
        class Game:
            log: Annotated[list, operator.add] = field(default_factory=list)
            more: Annotated[list, operator.add] = field(default_factory=lambda: [])
            score: Annotated[int, operator.add] = 0
            lives: Annotated[int, operator.add] = 3
            level: int = 1
        builder = chain(Game, a=lambda game: {"lives": -1})
        INPUT = {"lives": 0}
        """,
    "a value that is coerced": """
        class Person(BaseModel):
            age: int = 0
        builder = chain(Person, a=lambda p: {"age": "7"}, b=lambda p: {"age": p.age + 1})
        """,
    "a live object and no checkpointer": """
        builder = chain(State, a=lambda s: {"data": {"client": object()}})
        """,
    "rich values that can be saved": """
        import datetime, decimal, uuid
        def work(state):
            return {"items": [datetime.date.today(), decimal.Decimal(1), uuid.uuid4(), {1}, b""]}
        graph = chain(State, a=work).compile(checkpointer=InMemorySaver())
        """,
    "a question prepared with no effect, and an except that lets it pass": """
        SENT = []
        def phrase(state):
            return f"Send {len(state['log'])}?".upper()
        def ask(state):
            if state.get("n"):
                SENT.append("at once")
                return {}
            parts = []
            parts.append(phrase(state))
            print(parts)
            try:
                answer = interrupt({"question": " ".join(parts)})
            except ValueError:
                answer = "no"
            SENT.append(answer)
            return {"text": answer}
        graph = chain(State, a=ask).compile(checkpointer=InMemorySaver())
        """,
}


@each(BUGS)
def test_bug(bench, case):
    assert case.as_explained_by(bench.finish(case.source).findings) == case.expected


@each(HEALTHY)
def test_look_alike(bench, case):
    debugger = bench.finish(case)
    assert (debugger.status, debugger.findings) == ("finished", [])


def test_a_chains_input_is_not_taken_for_a_write(bench):
    (finding,) = bench.finish("""
        def ask(state):
            return {"n": model.invoke({"text": "Hi."})}
        builder = chain(State, read=lambda state: {"log": [state["text"]]}, ask=ask)
    """).findings
    assert (finding.rule, "`ask`" in finding.message) == ("unset-field", False)
