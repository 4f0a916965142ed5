"""Text that is typed, searched for or counted on the screen."""

import pytest

from graphdbg.core.protocol import InputField
from graphdbg.core.values.capture import capture
from graphdbg.tui.rows import form
from graphdbg.tui.rows.calls import count_text
from graphdbg.tui.rows.state_tree import find
from graphdbg.tui.settings import holds_secret


@pytest.mark.parametrize("kind", ["string", "message"])
@pytest.mark.parametrize("text", ["a\nb", "hi 👨\u200d💻", '"exact phrase"', "[1]", "[draft] hi"])
def test_a_form_gives_back_the_text_that_it_was_filled_with(kind, text):
    field = InputField("said", "str", {"type": "string"}, messages=kind == "message")
    assert form.from_text(field, form.to_text(field, text)) == text


def test_a_search_passes_over_fields_that_are_folded():
    values = capture({"jump_to": "model", "note": "a model"}).value
    assert find(values, "model", None, ["jump_to"]) == ("note",)


def test_secrets_are_found_in_any_literal():
    assert holds_secret("", {1: ("sk-abcdefghijklmnopqrst",)})
    assert not holds_secret("", {1: {"plain"}})


def test_a_count_takes_five_characters_at_most():
    assert [count_text(n) for n in (9_999, 999_499, 99_940_000, 120_000_000)] == [
        "9,999",
        "999k",
        "99.9M",
        "120M",
    ]
