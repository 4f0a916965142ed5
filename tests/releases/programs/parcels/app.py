"""A project with what differs between versions: aliases, nested models and lazy annotations."""

import operator
import os
import sys
from dataclasses import dataclass
from importlib.metadata import version
from typing import TYPE_CHECKING, Annotated

from core import CENTS_A_GRAM
from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel, Field

if TYPE_CHECKING:
    from decimal import Decimal


@dataclass
class Stamp:
    cents: int
    # Only from Python 3.14 may an annotation name what is not defined.
    exact: Decimal if sys.version_info >= (3, 14) else object = None


@dataclass
class Context:
    exact: Decimal if sys.version_info >= (3, 14) else object = None


class Address(BaseModel):
    post_code: str = Field(alias="postCode", min_length=3)


class State(BaseModel):
    grams: int = Field(gt=0)
    to: Address
    stamp: object = None
    ran_on: list[str] = []
    log: Annotated[list[str], operator.add] = []


def weigh(state: State):
    python = ".".join(map(str, sys.version_info[:2]))
    ran_on = [python, version("langgraph"), version("pydantic")]
    return {"ran_on": ran_on, "stamp": Stamp(state.grams * CENTS_A_GRAM)}


def post(state: State):
    answer = interrupt("Post it?")
    return {"log": [f"{answer}: {state.stamp.cents} to {state.to.post_code} from {DEPOT}"]}


DEPOT = os.environ["DEPOT"]


def make_graph(config: (RunnableConfig | Decimal if sys.version_info >= (3, 14) else dict)):
    builder = StateGraph(State, context_schema=Context).add_sequence([weigh, post])
    return builder.add_edge(START, "weigh").compile()
