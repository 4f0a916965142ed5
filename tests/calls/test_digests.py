"""What decides whether a call is the same as a recorded one, and what a replay gives back."""

import os

import pytest

from graphdbg.core.calls.code_facts import is_project_file
from graphdbg.core.calls.errors import error_data, rebuild_error
from graphdbg.core.calls.fingerprint import Digests
from graphdbg.core.calls.model_apis import CHAT
from graphdbg.core.calls.settings import shown_option
from graphdbg.core.values.text import to_json


def test_only_installed_packages_are_libraries():
    assert is_project_file("/home/shop/my-packages/tools.py")
    assert not is_project_file("/home/shop/.venv/lib/site-packages/tools.py")


def test_a_keyword_only_default_counts():
    def priced(rate):
        return lambda amount, *, rate=rate: amount * rate

    assert Digests().of(priced(1)) == Digests().of(priced(1)) != Digests().of(priced(2))


def test_the_key_of_a_filter_is_no_credential():
    tool = {"filters": {"type": "eq", "key": "author", "value": "Ada"}}
    assert to_json(shown_option([tool | {"key": "hidden"}])) == [tool]


def test_a_finish_reason_that_a_stream_repeats_is_kept_once():
    choices = [{"index": 0, "delta": {"content": text}, "finish_reason": "length"} for text in "ab"]
    (choice,) = CHAT.join([{"choices": [each]} for each in choices])[0]["choices"]
    assert (choice["finish_reason"], choice["message"]["content"]) == ("length", "ab")


def test_an_error_about_two_files_reads_the_same_again(tmp_path):
    with pytest.raises(FileNotFoundError) as raised:
        os.rename(tmp_path / "old", tmp_path / "new")
    assert str(rebuild_error(error_data(raised.value))) == str(raised.value)
