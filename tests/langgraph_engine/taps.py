"""A watcher that records what the engine reports, and can act at any report."""

import asyncio
import contextlib
import copy
import threading
from typing import NamedTuple

from graphdbg.core import tap as core
from graphdbg.core.clock import Clock
from graphdbg.core.tap import Restart, Seed


class Event(NamedTuple):
    name: str
    args: tuple


def _reporting(name):
    def report(self, *args):
        return self.report(name, *args)

    return report


class Tap(core.Controller):
    """Both the listener and the controller of a call."""

    def __init__(self, watcher, graph, call):
        self.watcher, self.graph, self.call = watcher, graph, call
        self.skips_cache, self.clock = watcher.skips_cache, watcher.clock
        self.edits = {}
        self.next_seed = None
        self.events = []
        self.snapshots = []
        self.plan = []
        self.outcomes = {}
        self.given = {}
        self.turns = {}
        self.spawns = {}

    def task_finished(self, task, result):
        self.edits[task] = self.report("task_finished", task, result)

    def effect(self, kind, value):
        pass

    def attempt_failed(self, task, error):
        pass

    def amend_writes(self, task, writes):
        return self.edits.pop(task)

    def report(self, name, *args):
        self.events.append(Event(name, args))
        for rule in list(self.watcher.rules):
            wanted, when, action = rule
            if wanted == name and when(self, *args) and self.watcher.take(rule):
                return action(self, *args)
        return None

    def restart(self, snapshot=None, **options):
        self.next_seed = snapshot and Seed(copy.deepcopy(snapshot), **options)
        raise Restart(self)

    def seed(self):
        if self.next_seed:
            self._move(self.next_seed.snapshot)
        return self.next_seed

    def _move(self, snapshot):
        self.plan = [task.node for task in snapshot.tasks]
        self.spawns = {}
        try:
            self.snapshots.append(copy.deepcopy(snapshot))
        except TypeError:
            self.snapshots.append(snapshot)

    def began(self, snapshot, resumed):
        self._move(snapshot)
        self.report("began", snapshot, resumed)

    def committed(self, snapshot, holds):
        self._move(snapshot)
        self.outcomes, self.given = {}, {}
        self.report("committed", snapshot, holds)

    def spawned(self, key, node):
        self.spawns[len(self.plan)] = key
        self.plan.append(node)
        self.report("spawned", key, node)

    def _key(self, task):
        return self.spawns.get(task, self.plan[task])

    def recall(self, task):
        return self.outcomes.get(self._key(task))

    def answers(self, task):
        return self.given.get(self._key(task))

    def turn(self, task):
        return self.turns.get(self._key(task))

    def ended(self, status, error=None):
        self.report("ended", status, error)

    def task_failed(self, task, error, result=None):
        self.report("task_failed", task, error, result)

    planned = _reporting("planned")
    task_started = _reporting("task_started")
    routing = _reporting("routing")
    routed = _reporting("routed")
    task_interrupted = _reporting("task_interrupted")
    token = _reporting("token")
    merged = _reporting("merged")

    @property
    def names(self):
        return [event.name for event in self.events]

    def all(self, name):
        return [event.args for event in self.events if event.name == name]


class Watcher:
    def __init__(self):
        self.taps = []
        self.rules = []
        self.skips_cache = False
        self.clock = Clock()
        self.watching = True
        self.controls = True
        self.prepare = lambda tap: None
        self.lock = threading.Lock()

    def __call__(self, graph, call):
        if not self.watching:
            return None
        if self.controls:
            self.clock.drive_running_loop()
        tap = Tap(self, graph, call)
        self.taps.append(tap)
        self.prepare(tap)
        return core.Tap([tap], tap if self.controls else None)

    def once(self, name, action, when=lambda *_: True):
        """Call `action(tap, *args)` at the first report of that name for which `when` holds."""
        self.rules.append((name, when, action))

    def take(self, rule):
        with self.lock:
            if rule in self.rules:
                self.rules.remove(rule)
                return True
        return False

    @contextlib.contextmanager
    def away(self):
        self.watching = False
        try:
            yield
        finally:
            self.watching = True

    @property
    def root(self):
        return [tap for tap in self.taps if not tap.call.nested][-1]


def invoke_sync(graph, *args, **kwargs):
    return graph.invoke(*args, **kwargs)


def invoke_async(graph, *args, **kwargs):
    return asyncio.run(graph.ainvoke(*args, **kwargs))
