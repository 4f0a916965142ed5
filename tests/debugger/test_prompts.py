"""Which texts a recording keeps as a node's prompts."""

import functools
import types

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import SystemMessage
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder, PromptTemplate

from graphdbg.core.prompts import prompt_of, split_prompts

LEAD = "You lead support for {user}."
INSTRUCTIONS = "簡潔に答えてください。"
PROMPTS = {"grade": "Grade it.", "other": "Not this one."}
DSN = "host=db user=app password=short"
NOTES = "Salaries are reviewed in May."
MODEL = GenericFakeChatModel(messages=iter(()))
CHAT = ChatPromptTemplate([SystemMessage("Be brief."), MessagesPlaceholder("history"), "{text}"])
chain = PromptTemplate.from_template("Rewrite {text}") | MODEL
texts = types.ModuleType("texts")
texts.GRADE, texts.UNUSED = "Does this help with {question}?", LEAD


class Lazy:
    def __getattribute__(self, name):
        raise AssertionError(f"{name} was read")

    __dict__ = property(lambda self: self.woken)


lazy, foreign = Lazy(), type("ChatPromptTemplate", (), {})()


class Writer:
    system = "Write plainly."

    def __call__(self, state):
        return self.system


def helper():
    return LEAD, helper


@pytest.mark.parametrize(
    ("node", "prompts"),
    [
        (lambda state: helper(), {"LEAD": LEAD}),
        (lambda state: [INSTRUCTIONS for _ in state], {"INSTRUCTIONS": INSTRUCTIONS}),
        (lambda state: texts.GRADE, {"texts.GRADE": texts.GRADE}),
        (lambda state: PROMPTS["grade"], {"PROMPTS.grade": "Grade it."}),
        (lambda state: chain.invoke(state), {"chain": "Rewrite {text}"}),
        (lambda state: CHAT, {"CHAT": "system: Be brief.\n{history}\nhuman: {text}"}),
        (chain, {"": "Rewrite {text}"}),
        (Writer(), {"self.system": "Write plainly."}),
        (functools.partial(lambda state, prompt: 0, prompt="Be kind."), {"prompt": "Be kind."}),
        (lambda state: (DSN, NOTES, lazy.prompt, foreign), {}),
    ],
)
def test_the_prompts_that_a_node_names_are_found_and_other_text_is_left(node, prompts):
    assert split_prompts(prompt_of(node)) == prompts


def test_an_agent_s_prompts_include_its_middleware_s():
    personal = dynamic_prompt(lambda request: LEAD.format(user="Ada"))
    agent = create_agent(MODEL, system_prompt="Be brief.", middleware=[personal])
    assert split_prompts(prompt_of(agent.nodes["model"].bound)) == {"": "Be brief.", "LEAD": LEAD}
