"""The installed release has the private names that the engine uses, or is refused."""

import importlib

import pytest

from graphdbg.core.engines.interface import EngineError
from graphdbg.core.engines.langgraph import private_api


def test_the_packages_that_a_program_may_import_have_their_members():
    for members in private_api.MEMBERS:
        if members.package != "langgraph":
            importlib.import_module(f"langgraph.{members.owner.partition(':')[0]}")
    private_api.check()


@pytest.mark.parametrize(
    "owner", ["pregel._loop:PregelLoop", "pregel._runner", "checkpoint.sqlite:SqliteSaver"]
)
def test_a_renamed_member_is_refused_with_the_releases_that_work(owner, monkeypatch):
    importlib.import_module(f"langgraph.{owner.partition(':')[0]}")
    monkeypatch.setattr(private_api, "MEMBERS", [private_api.Members(owner, "_renamed")])
    with pytest.raises(EngineError, match=r"has no .*\._renamed.* Releases 1\.0\.0 to 1\."):
        private_api.check()


def test_a_member_is_not_asked_of_a_release_before_it(monkeypatch):
    later = private_api.Members("pregel._loop:PregelLoop", "_to_come", since="1.100.0")
    monkeypatch.setattr(private_api, "MEMBERS", [later])
    private_api.check()
