"""`reload` after an edit, until the program can be stepped, beside importing that program."""

import sys
import time
from pathlib import Path

from timing import SCRATCH, command_time, do, duration, row, table, timed

from graphdbg.cli.api import debug

SMALL = """
from typing import TypedDict
from langgraph.graph import START, StateGraph

class State(TypedDict):
    n: int

def work(state):
    return {"n": 0}

graph = StateGraph(State).add_node(work).add_edge(START, "work").compile()
"""
AGENT = """
from dotenv import load_dotenv

load_dotenv()

from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic

def price(item: str):
    "Give a price."
    return 0

fallback = ChatAnthropic(model="claude-sonnet-4-5")
graph = create_agent("openai:gpt-4o", [price], system_prompt="Be brief.")
"""


def compare(title, source, given):
    file = Path(SCRATCH.name, "reloaded.py")
    file.write_text(source)
    file.with_name(".env").write_text("OPENAI_API_KEY=unused\nANTHROPIC_API_KEY=unused\n")
    plain, times = command_time(sys.executable, file, repeats=3), []
    with debug(file, given) as debugger:
        for edit in range(1, 4):
            time.sleep(1 + 2 * plain)  # While the user edits, the spare imports.
            file.write_text(source.replace(" 0", f" {edit}"))
            times.append(timed(do, debugger, "reload"))
    row(title, duration(plain), duration(min(times)), f"{min(times) / plain:.2f}×", "0.3×")


def main():
    table("`reload`", "Importing the program", "graphdbg", "Ratio", "Goal, at most")
    compare("A graph of one node", SMALL, {"n": 0})
    compare("An agent with two model clients and a `.env`", AGENT, {"messages": [["user", "Hi"]]})
