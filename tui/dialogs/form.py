"""The graph's input, as a form made from its schema or as raw JSON."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.widgets import Button, Select, Static

from graphdbg.core.debug.commands import Refusal
from graphdbg.core.protocol import InputField
from graphdbg.core.tap import UNSET
from graphdbg.renderers.text import visible
from graphdbg.renderers.values import line
from graphdbg.tui.client import Submit
from graphdbg.tui.dialogs.base import Dialog, sentences
from graphdbg.tui.rows import form
from graphdbg.tui.settings import SavedSettings, holds_secret, is_secret_name
from graphdbg.tui.widgets.inputs import LineInput
from graphdbg.tui.widgets.text_box import TextBox

_CONFIG = InputField("config", "JSON", {"type": "object", "properties": {"configurable": {}}})


class RunRequest(NamedTuple):
    """What a run is started with, as JSON data. None keeps what the launch or the program gives."""

    input: Any
    context: Any = None
    config: Any = None


class _Field(Vertical):
    """One field of the form, with room for its error."""

    DEFAULT_CSS = """
    _Field {
        height: auto;
        margin-bottom: 1;
        Horizontal { height: 1; }
        .name { width: 28; padding-right: 1; text-wrap: nowrap; text-overflow: ellipsis; }
        Input, Select { width: 1fr; }
        SelectCurrent { background: $panel; }
        .problem { display: none; padding-left: 28; }
    }
    """

    def __init__(self, field: InputField, name_width: int) -> None:
        super().__init__()
        self._name_width = name_width
        self.field, self._choices = field, form.choices_of(field)
        self._problem = Static(classes="problem")
        self.control: LineInput | Select[int]
        if self._choices:
            options = [(line(str(choice)), n) for n, choice in enumerate(self._choices)]
            prompt = form.example(field) if "default" in field.schema else "not set"
            self.control = Select(options, prompt=visible(prompt).replace("[", "("), compact=True)
        else:
            hint, secret = visible(form.example(field)), is_secret_name(field.name)
            self.control = LineInput(hint, password=secret)
            self.control.select_on_focus = True

    def compose(self) -> ComposeResult:
        name = line((self.field.name, "strong"), ("*" * self.field.required, "bad"))
        name = line(
            name, " " * max(self._name_width - name.cell_len, 1), (self.field.type, "muted")
        )
        yield Horizontal(Static(name, classes="name"), self.control)
        yield self._problem

    def complain(self, words: str) -> None:
        self._problem.update(sentences(words, "bad"))
        self._problem.display = bool(words)

    def put(self, value: Any) -> None:
        if isinstance(self.control, LineInput):
            self.control.value = "" if value is UNSET else visible(form.to_text(self.field, value))
            self.control.select_all()
        else:
            self.control.value = (
                self._choices.index(value) if value in self._choices else Select.NULL
            )

    def get(self) -> Any:
        """`UNSET` if it was left empty."""
        if isinstance(self.control, LineInput):
            return form.from_text(self.field, self.control.text) if self.control.value else UNSET
        return UNSET if self.control.selection is None else self._choices[self.control.selection]


class InputForm(Dialog[None]):
    """The form for the graph's input."""

    BINDINGS: ClassVar = [
        Binding("ctrl+t", "switch", priority=True),
        Binding("down", "app.focus_next"),
        Binding("up", "app.focus_previous"),
    ]
    AUTO_FOCUS = "Input, Select"
    DEFAULT_CSS = """
    InputForm {
        align-horizontal: right;  /* The graph stays in sight. */
        #frame { width: 50%; min-width: 76; margin-right: 2; }
        #about, #more { margin-bottom: 1; }
        Vertical { height: auto; }
        VerticalScroll { height: auto; max-height: 60vh; }
        TextBox { display: none; margin-bottom: 1; }
        Button { width: 9; min-width: 9; }
    }
    """

    def __init__(
        self,
        fields: Sequence[InputField],
        context: Sequence[InputField],
        given: Any,
        refusal: Refusal | None,
        settings: SavedSettings,
        submit: Submit[RunRequest],
    ) -> None:
        super().__init__("The graph's input", "enter start · ctrl+t form or JSON · esc cancel")
        self._given, self._first_refusal = given, refusal
        self._settings, self._submit = settings, submit
        self._whole = fields[0].name if fields[0].whole else None
        width = min(max(len(field.name) for field in [*fields, *context, _CONFIG]) + 2, 16)
        self._fields = {field.name: _Field(field, width) for field in fields}
        # The launch or the program may give what the context requires.
        self._context_fields = {
            each.name: _Field(each._replace(required=False), width) for each in context
        }
        self._shows_defaults = any("default" in each.schema for each in context) and not any(
            each.required for each in context
        )
        self._config = _Field(_CONFIG, width)
        self._form = Vertical(*self._fields.values())
        self._raw = TextBox()

    def body(self) -> ComposeResult:
        yield Static(line(("Leave empty whatever the nodes fill in.", "muted")), id="about")
        with VerticalScroll(can_focus=False):
            yield self._form
            yield self._raw
            title = "Context and config" if self._context_fields else "Config"
            yield Static(
                line((f"{title}: leave empty to keep the program's own.", "muted")), id="more"
            )
            yield from self._context_fields.values()
            yield self._config
        yield Button("Start", variant="primary", compact=True)

    def on_mount(self) -> None:
        if (given := self._given) is None:
            kept: dict[str, Any] = self._settings.get("input", {})
            self._put({name: value for name, value in kept.items() if name in self._fields})
        elif not self._put(self._by_field(given)):
            self._show_raw(given)
        self._explain(self._first_refusal)

    def action_switch(self) -> None:
        if (data := self._get(insist=False)) is UNSET:
            return
        if not self._raw.display:
            self._show_raw(data)
        elif self._put(self._by_field(data)):
            self._form.display, self._raw.display = True, False
            self.set_focus(next(iter(self._fields.values())).control)
        else:
            self.complain(
                "The form has no place for some of this. Start from here, or take it out."
            )

    def on_input_submitted(self) -> None:
        self._start()

    def on_text_box_submitted(self) -> None:
        self._start()

    def on_button_pressed(self) -> None:
        self._start()

    def _by_field(self, data: Any) -> Any:
        return {self._whole: data} if self._whole else data

    def _put(self, values: Any) -> bool:
        fits = isinstance(values, dict) and values.keys() <= self._fields.keys()
        for name, field in self._fields.items() if fits else ():
            field.put(values.get(name, UNSET))
        return fits

    def _show_raw(self, data: Any) -> None:
        text = json.dumps(data, indent=2, ensure_ascii=False, default=list)
        self._raw.load_text(visible(text, multiline=True))
        self._form.display, self._raw.display = False, True
        self.call_after_refresh(self._raw.focus)

    def _get(self, insist: bool) -> Any:
        """The input, or `UNSET` once the user has been told what is wrong with it."""
        self._explain(None)
        if self._raw.display:
            try:
                return json.loads(self._raw.text)
            except (ValueError, RecursionError) as error:
                self.complain(f"This is not valid JSON: {error}.")
                return UNSET
        return _read(self._fields, insist)

    def _explain(self, refusal: Refusal | None) -> None:
        """Put a refusal under the field that it names, or else at the foot."""
        problem, path = (refusal.message, refusal.path) if refusal else ("", ())
        culprit = self._fields.get(str(path[0])) if path and not self._raw.display else None
        for field in self._fields.values():
            field.complain(problem if field is culprit else "")
        self.complain("" if culprit else problem)
        if culprit:
            culprit.control.focus()

    def _start(self) -> None:
        if (data := self._get(insist=True)) is UNSET:
            return
        context, rest = _read(self._context_fields, True), _read({"config": self._config}, True)
        if context is UNSET or rest is UNSET:
            return
        if not isinstance(rest.get("config", {}), dict):
            self._config.complain("Give an object, as {…}.")
            return

        def started(refusal: Refusal | None) -> None:
            if refusal:
                self._explain(refusal)
                return
            if isinstance(values := self._by_field(data), dict):
                safe = {name: v for name, v in values.items() if not holds_secret(name, v)}
                self._settings.set("input", safe)
            self.action_close()

        if context == {} and not self._shows_defaults:
            context = None
        self._submit(RunRequest(data, context, rest.get("config")), started)


def _read(fields: Mapping[str, _Field], insist: bool) -> Any:
    """The values of those that are filled in, or `UNSET` once each wrong one has said why."""
    values, wrong = {}, []
    for name, field in fields.items():
        field.complain("")
        try:
            if (value := field.get()) is not UNSET:
                values[name] = value
            elif insist and field.field.required:
                raise ValueError("This one is required.")
        except ValueError as error:
            field.complain(str(error))
            wrong.append(field)
    if wrong:
        wrong[0].control.focus()
        return UNSET
    whole = next((name for name, field in fields.items() if field.field.whole), None)
    return values.get(whole, {}) if whole else values
