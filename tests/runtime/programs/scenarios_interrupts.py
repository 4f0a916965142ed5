"""Static breakpoints, interrupt() and resuming."""

from runtime.programs.observe import (
    Calls,
    answers,
    ask,
    brief,
    detail,
    outcome,
    saved,
    thread,
    wire,
)


def static_interrupts_before_and_after(api):
    def run(**options):
        graph = saved(api, wire(api, "START>a>b>c"), **options)
        paused = graph.invoke({}, thread())
        return [paused, detail(graph.get_state(thread())), graph.invoke(None, thread())]

    return [
        run(interrupt_before=["b"]),
        run(interrupt_after=["b"]),
        run(interrupt_after=["c"]),
    ]


def static_interrupt_holds_back_the_whole_step(api):
    graph = saved(api, wire(api, "START>a>b>d a>c"))
    return [
        graph.invoke({}, thread(), interrupt_before=["c"]),
        graph.get_state(thread()).next,
        graph.invoke(None, thread()),
    ]


def star_interrupt_steps_through_the_graph(api):
    graph = saved(api, wire(api, "START>a>b>c"), interrupt_before="*")
    return [
        [graph.invoke(given, thread()), graph.get_state(thread()).next]
        for given in ({"n": 0}, None, None, None)
    ]


def resume_runs_the_node_again_from_its_first_line(api):
    calls = Calls()
    nodes = {"a": calls.node("a"), "b": calls.node("b", ask(api, "ok"))}
    graph = saved(api, wire(api, "START>a>b>c", **nodes))
    return [
        graph.invoke({}, thread()),
        detail(graph.get_state(thread())),
        graph.invoke(api.Command(resume="yes"), thread()),
        calls.counts(),
    ]


def several_interrupts_in_one_node_match_by_position(api):
    calls = Calls()

    def form(state):
        return {"log": [api.interrupt({"field": name}) for name in "xyz"]}

    graph = saved(api, wire(api, "START>form", form=calls.node("form", form)))
    inputs = [{}, *(api.Command(resume=value) for value in (1, [2], {"k": 3}))]
    return [[graph.invoke(given, thread()) for given in inputs], calls.counts()]


def falsy_resume_values_are_delivered(api):
    def run(value):
        graph = saved(api, wire(api, "START>a", a=ask(api, "q")))
        graph.invoke({}, thread())
        return graph.invoke(api.Command(resume=value), thread())

    return [run(value) for value in (False, 0, "", [])]


def parallel_interrupts_need_a_resume_map(api):
    nodes = {"a": ask(api, "left"), "b": ask(api, "right")}
    graph = saved(api, wire(api, "START>a START>b a+b>c", **nodes))
    paused = graph.invoke({}, thread())
    replies = answers(paused["__interrupt__"], {"left": 1, "right": 2})
    return [
        paused,
        outcome(graph.invoke, api.Command(resume="ambiguous"), thread()),
        graph.invoke(api.Command(resume=replies), thread()),
    ]


def sibling_of_an_interrupted_node_runs_once(api):
    calls = Calls()
    nodes = {"a": calls.node("a", ask(api, "q")), "b": calls.node("b")}
    graph = saved(api, wire(api, "START>a START>b>c", **nodes))
    return [
        graph.invoke({}, thread()),
        detail(graph.get_state(thread())),
        graph.invoke(api.Command(resume="r"), thread()),
        calls.counts(),
    ]


def other_inputs_to_an_interrupted_thread(api):
    def run(given):
        builder = wire(api, "START>a>b", b=lambda s: {"log": [api.interrupt(s["n"])]})
        graph = saved(api, builder)
        graph.invoke({"n": 1}, thread())
        return [graph.invoke(given, thread()), brief(graph.get_state(thread()))]

    return {
        "none": run(None),
        "new input": run({"n": 2}),
        "update": run(api.Command(update={"n": 3})),
        "update and resume": run(api.Command(update={"log": ["edit"]}, resume="r")),
    }


def interrupt_without_a_checkpointer(api):
    graph = wire(api, "START>a>b", b=ask(api, "q")).compile()
    return [graph.invoke({}), outcome(graph.invoke, api.Command(resume="r"))]
