"""A coding agent inside your own process.

    agent = mini_agent.Agent(tools=[*mini_agent.coding_tools(), your_function])
    print(agent.prompt("Why does the build fail?").text)

The loop, the retries and the sessions are those of the C library, which this package calls.
"""

from ._agent import Agent
from ._errand import is_aborted
from ._library import lib as _lib
from ._stream import Stream
from ._tools import SubAgent, Tool, coding_tools
from ._values import AgentError, Call, Defer, Deny, Event, Result, Undone, Usage, WaitingCall

__version__: str = _lib.mini_agent_version().decode()

__all__ = [
    "Agent",
    "AgentError",
    "Call",
    "Defer",
    "Deny",
    "Event",
    "Result",
    "Stream",
    "SubAgent",
    "Tool",
    "Undone",
    "Usage",
    "WaitingCall",
    "coding_tools",
    "is_aborted",
]
