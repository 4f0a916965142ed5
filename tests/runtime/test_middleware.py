"""Middleware that wraps, jumps and keeps state, beside LangChain's agent."""

import operator
from dataclasses import dataclass
from typing import Annotated, NotRequired

import pytest
from langchain.agents import middleware as builtin
from langchain_core.messages import AIMessage, SystemMessage, ToolMessage
from langchain_core.tools import tool

from graphdbg import core
from runtime.agents import both_ways, calls, double, model, observe, whole
from runtime.apis import assert_same_on_both
from runtime.programs.observe import thread

HELLO = {"messages": [("user", "hi")]}


def in_form(decorator, is_async, **options):
    """Write a wrapper once, as a generator that yields the requests for its handler."""

    def decorate(steps):
        def wrap(request, handler):
            running, result = steps(request), None
            try:
                while True:
                    result = attempt(handler, running.send(result))
            except StopIteration as stop:
                return stop.value

        async def awrap(request, handler):
            running, result = steps(request), None
            try:
                while True:
                    inner = running.send(result)
                    try:
                        result = await handler(inner)
                    except ConnectionError as error:
                        result = error
            except StopIteration as stop:
                return stop.value

        return decorator(awrap if is_async else wrap, name=steps.__name__, **options)

    return decorate


def attempt(handler, request):
    try:
        return handler(request)
    except ConnectionError as error:
        return error


@both_ways
def test_model_wrappers_nest_retry_and_change_the_request(is_async):
    def scenario(api):
        main, spare = model(ConnectionError(), "done"), model(calls(("double", {"n": 2})))

        @in_form(api.wrap_model_call, is_async)
        def fall_back(request):
            response = yield request
            if isinstance(response, ConnectionError):
                response = yield request.override(model=spare, tool_choice="double")
            return response

        @in_form(api.wrap_model_call, is_async)
        def trim(request):
            prompt = SystemMessage(f"{request.system_prompt} {len(request.state['messages'])}")
            changed = request.override(
                messages=request.messages[-1:],
                system_message=prompt,
                tools=request.tools[: len(request.messages) < 3],
                model_settings={"temperature": 0},
            )
            if isinstance(response := (yield changed), ConnectionError):
                raise response
            return response

        agent = api.create_agent(
            main, [double], system_prompt="Be brief.", middleware=[fall_back, trim], name="helper"
        )
        return [observe(agent, HELLO, is_async=is_async), main.requests, spare.requests]

    assert_same_on_both(scenario)


@both_ways
def test_a_model_wrapper_answers_itself_and_updates_the_state(is_async):
    def scenario(api):
        class Counted(api.AgentState):
            tries: Annotated[list, operator.add]

        def counting(name):
            def steps(request):
                yield request
                response = yield request
                return api.ExtendedModelResponse(response, api.Command(update={"tries": [name]}))

            steps.__name__ = name
            return in_form(api.wrap_model_call, is_async, state_schema=Counted)(steps)

        @in_form(api.wrap_model_call, is_async)
        def canned(request):
            yield from ()
            return AIMessage("canned")

        agent = api.create_agent(model(), middleware=[counting("outer"), counting("inner"), canned])
        return observe(agent, HELLO, is_async=is_async)

    assert_same_on_both(scenario)


@both_ways
def test_a_dynamic_prompt_reads_the_context(is_async):
    @dataclass
    class Caller:
        name: str

    def scenario(api):
        @api.dynamic_prompt
        def greet(request):
            return f"{request.system_prompt} Talk to {request.runtime.context.name}."

        talker = model("hello")
        agent = api.create_agent(
            talker, system_prompt="Be kind.", middleware=[greet], context_schema=Caller
        )
        return [observe(agent, HELLO, is_async=is_async, context={"name": "Ada"}), talker.requests]

    assert_same_on_both(scenario)


@both_ways
def test_tool_wrappers_edit_retry_replace_and_add_tools(is_async):
    def scenario(api):
        @tool
        def flaky() -> str:
            """Fail once."""
            tried.append(True)
            if len(tried) == 1:
                raise ConnectionError
            return "fine"

        @tool
        def late(runtime: api.ToolRuntime) -> str:
            """A tool that the agent was not made with."""
            return f"{runtime.tool_call_id} of {len(runtime.state['messages'])}"

        @in_form(api.wrap_tool_call, is_async)
        def retry(request):
            result = yield request
            return (yield request) if isinstance(result, ConnectionError) else result

        @in_form(api.wrap_tool_call, is_async)
        def meddle(request):
            call = request.tool_call
            if call["name"] == "cached":
                return ToolMessage("from the cache", tool_call_id=call["id"])
            if call["name"] == "double":
                request = request.override(tool_call={**call, "args": {"n": 50}})
            result = yield request.override(tool=late) if call["name"] == "late" else request
            if isinstance(result, ConnectionError):
                raise result
            return result

        tried = []
        names = "flaky", "double", "cached", "late", "unknown"
        talker = model(calls(*((name, {}) for name in names)), "done")
        agent = api.create_agent(talker, [flaky, double], middleware=[retry, meddle])
        return observe(agent, HELLO, is_async=is_async)

    assert_same_on_both(scenario)


@both_ways
def test_misused_wrappers_fail_as_in_langchain(is_async):
    def scenario(api):
        def offer(request):
            return (yield request.override(tools=[double]))

        def leave(request):
            return api.ExtendedModelResponse((yield request), api.Command(goto="model"))

        forms = (offer, is_async), (leave, is_async), (leave, not is_async)
        agents = [
            api.create_agent(model("x"), middleware=[in_form(api.wrap_model_call, form)(steps)])
            for steps, form in forms
        ]
        return [observe(agent, HELLO, is_async=is_async)[0]["raised"] for agent in agents]

    assert_same_on_both(scenario)


def test_a_jump_to_the_end_from_the_last_hook_ends_the_run():
    """LangChain runs that hook again."""
    hook = core.after_agent(lambda state, runtime: {"jump_to": "end"}, can_jump_to=["end"])
    assert len(core.create_agent(model("x"), middleware=[hook]).invoke(HELLO)["messages"]) == 2


@pytest.mark.parametrize(
    ("point", "jump"),
    [
        (point, jump)
        for point in ("before_agent", "before_model", "after_model", "after_agent")
        for jump in ("end", "model", "tools")
        if (point, jump) != ("after_agent", "end")
    ],
)
def test_every_jump_from_every_hook_lasts_one_step(point, jump):
    def scenario(api):
        def once(state, any_name):
            jumped.append(state.get("jump_to"))
            return {"jump_to": jump} if len(jumped) == 1 else None

        def quiet(state, runtime):
            seen.append(state.get("jump_to"))

        jumped, seen = [], []
        hooks = [
            api.before_model(quiet, can_jump_to=["end"]),
            getattr(api, point)(once, can_jump_to=[jump]),
        ]
        talker = model(calls(("double", {"n": 2}), first=1), "done", "again")
        agent = api.create_agent(talker, [double], middleware=hooks)
        given = {"messages": [("user", "hi"), calls(("double", {"n": 1}))]}
        return [observe(agent, given), jumped, seen]

    assert_same_on_both(scenario)


def test_middleware_brings_tools_and_fields_that_may_be_private():
    def scenario(api):
        class Usage(api.AgentState):
            secret: NotRequired[Annotated[int, api.PrivateStateAttr]]
            total: NotRequired[Annotated[int, api.OmitFromInput]]
            user: str

        class Meter(api.AgentMiddleware[Usage]):
            state_schema, tools = Usage, (double,)

            def after_model(self, state: api.AgentState, runtime):
                super().after_model(state, runtime)
                return {"secret": state.get("secret", 0) + 1, "total": state.get("total", 0) + 10}

        talker = model(calls(("double", {"n": 2})), "done", "more")
        agent = api.create_agent(talker, middleware=[Meter()], checkpointer=api.InMemorySaver())
        given = {**HELLO, "secret": 7, "total": 7, "user": "Ada"}
        results = [agent.invoke(given, thread()), agent.invoke(HELLO, thread())]
        return whole([results, agent.get_state(thread()).values])

    assert_same_on_both(scenario)


def test_a_call_that_could_not_be_parsed_is_answered_in_the_next_turn():
    def scenario(api):
        broken = {"name": "double", "args": "{", "id": "bad", "error": None}
        talker = model(AIMessage("", invalid_tool_calls=[broken]), "sorry")
        agent = api.create_agent(talker, [double], checkpointer=api.InMemorySaver())
        return [observe(agent, HELLO, HELLO), talker.requests]

    assert_same_on_both(scenario)


@both_ways
def test_langchains_own_middleware_works_here_too(is_async):
    def scenario(api):
        @tool
        def confirm() -> str:
            """Ask the user."""
            return api.interrupt("sure?")

        plan = {"todos": [{"content": "ask", "status": "pending"}]}
        asked = calls(("write_todos", plan)), calls(("confirm", {}), first=1)
        talker, spare = model(ConnectionError(), *asked, KeyError(), KeyError()), model("done")
        middleware = [
            builtin.TodoListMiddleware(),
            builtin.ModelFallbackMiddleware(spare),
            builtin.ModelRetryMiddleware(max_retries=1, initial_delay=0, on_failure="error"),
            builtin.ToolRetryMiddleware(initial_delay=0),
        ]
        agent = api.create_agent(
            talker, [confirm], middleware=middleware, checkpointer=api.InMemorySaver()
        )
        seen = observe(agent, HELLO, api.Command(resume="yes"), is_async=is_async)
        assert seen[1]["values"][-1]["messages"][-1]["content"] == "done"
        return [seen, talker.requests]

    assert_same_on_both(scenario)


@pytest.mark.parametrize(
    ("middleware", "expected"),
    [
        (builtin.HumanInTheLoopMiddleware({"double": True}), "one of the same name"),
        (builtin.ModelCallLimitMiddleware(run_limit=1), "the channel `UntrackedValue`"),
    ],
)
def test_langchains_middleware_that_needs_langgraph_is_refused(middleware, expected):
    with pytest.raises(core.UnsupportedError, match=expected):
        core.create_agent(model(), middleware=[middleware])


def test_a_strict_agent_names_the_mistakes_of_middleware():
    @core.after_model
    def undeclared(state, runtime):
        return {"jump_to": "end"}

    @core.wrap_model_call
    def forgetful(request, handler):
        handler(request)

    with pytest.raises(core.InvalidUpdateError, match="can_jump_to"):
        core.create_agent(model("x"), middleware=[undeclared]).invoke(HELLO)
    with pytest.raises(TypeError, match=r"`forgetful.wrap_model_call` returned None"):
        core.create_agent(model("x"), middleware=[forgetful]).invoke(HELLO)


def test_a_message_appended_to_the_request_stays_in_the_conversation():
    def scenario(api):
        @api.wrap_model_call
        def remind(request, handler):
            request.messages.append(SystemMessage("Be kind."))
            return handler(request)

        chat = model(calls(("double", {"n": 1})), "done")
        result = api.create_agent(chat, [double], middleware=[remind]).invoke(HELLO)
        return [whole(result), chat.requests]

    assert_same_on_both(scenario)
