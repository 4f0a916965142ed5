"""Polls a print job with the same call until it is ready, then gives a structured answer."""

from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from offline_model import ChatOffline, call
from pydantic import BaseModel

PROGRESS = iter(["queued", "20%", "55%", "90%"])


class Outcome(BaseModel):
    """How the job ended."""

    ready: bool


@tool
def job_status(job: int) -> str:
    """How far a job has got."""
    return next(PROGRESS, "ready")


@tool
def cancel_job(job: int) -> str:
    """Cancel a job."""
    return "cancelled"


def script(messages, tools):
    if messages[-1].text == "ready":
        return AIMessage("", tool_calls=[call("Outcome", ready=True)])
    return AIMessage("", tool_calls=[call("job_status", job=6)])


graph = create_agent(
    ChatOffline(script=script), [job_status, cancel_job], response_format=ToolStrategy(Outcome)
)

INPUT = {"messages": [{"role": "user", "content": "Tell me when job 6 is ready."}]}
