"""Every private name of LangGraph's that the engine uses is listed in `private_api`."""

import ast
import functools
import re
from pathlib import Path

import langgraph
import pytest
from langgraph.graph._branch import BranchSpec
from langgraph.pregel._loop import AsyncPregelLoop, SyncPregelLoop

from graphdbg.core.engines.langgraph import private_api

ENGINE = Path(private_api.__file__).parent
LOOPS = SyncPregelLoop, AsyncPregelLoop
# These classes are private as a whole. The engine holds each under one name.
HOLDERS = {"loop": LOOPS, "scratchpad": [private_api.PregelScratchpad], "branch": [BranchSpec]}
NAMED_TUPLE_API = {"_asdict", "_fields", "_make", "_replace"}
OF_DATABASE_DRIVERS = {"_connector", "_pool"}
BY_NAME = {"getattr", "hasattr", "setattr", "__setattr__", "wrap"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


@functools.cache
def names_in_langgraph():
    files = (file for folder in langgraph.__path__ for file in Path(folder).rglob("*.py"))
    return {name for file in files for name in re.findall(r"\b_\w+", file.read_text("utf-8"))}


def accesses(tree):
    """Each attribute that the code uses or defines: on what, its name, and whether it is set."""
    for top in tree.body:
        is_loop = isinstance(top, ast.ClassDef) and any("Loop" in ast.unparse(b) for b in top.bases)
        me = "own loop" if is_loop else "self"
        for member in top.body if isinstance(top, ast.ClassDef) else ():
            targets = getattr(member, "targets", [getattr(member, "target", member)])
            for target in targets:
                if name := getattr(target, "name", getattr(target, "id", None)):
                    yield me, name, True
        for node in ast.walk(top):
            match node:
                case ast.Attribute(holder, name, context):
                    is_set = isinstance(context, ast.Store)
                case ast.Call(function, [holder, ast.Constant(str(name)), *_]) if (
                    last_word(function) in BY_NAME
                ):
                    is_set = "setattr" in last_word(function)
                case _:
                    continue
            word = last_word(holder)
            yield me if word in ("self", "super()") else word.lstrip("_"), name, is_set


def last_word(expression):
    return ast.unparse(expression).rpartition(".")[2]


def private_imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                path = f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".").split(".")
                if path[0] == "langgraph" and any(map(is_private, path)):
                    yield ".".join(path)


def unlisted(extra=""):
    texts = [file.read_text("utf-8") for file in ENGINE.rglob("*.py")]
    trees = [ast.parse(text) for text in (*texts, extra)]
    used = {access for tree in trees for access in accesses(tree)}
    own = {name for holder, name, is_set in used if is_set and holder in ("self", "own loop")}
    found = {path for tree in trees for path in private_imports(tree)}
    for holder, name, is_set in used:
        classes = LOOPS if holder == "own loop" else HOLDERS.get(holder, ())
        if name.endswith("__") or name in NAMED_TUPLE_API or holder in ("self", "sys"):
            continue
        is_theirs = any(private_api.has_member(each, name) for each in classes)
        is_foreign = name not in own and (
            (classes and is_set) or (is_private(name) and (is_set or name in names_in_langgraph()))
        )
        if is_theirs or is_foreign:
            found.add(name)
    listed = {name for members in private_api.MEMBERS for name in members.names.split()}
    return found - listed - OF_DATABASE_DRIVERS


def test_every_private_name_that_the_engine_uses_is_listed():
    assert unlisted() == set(), "Add these to MEMBERS in private_api.py."


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("loop._renamed = True", "_renamed"),
        ("call.loop.prev_checkpoint_config", "prev_checkpoint_config"),
        ("graph.compiled._defaults(config)", "_defaults"),
        ("getattr(node, '_handle_tool_errors', None)", "_handle_tool_errors"),
        ("class Quiet(TappedLoop):\n def _emit(self): ...", "_emit"),
        ("from langgraph.pregel._io import map_input", "langgraph.pregel._io.map_input"),
    ],
)
def test_a_name_that_is_not_listed_is_noticed(code, name):
    assert unlisted(code) - unlisted() == {name}
