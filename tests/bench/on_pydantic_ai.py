"""The least that does the benchmark's work with pydantic-ai: on_pydantic_ai.py PROMPT [SESSION].

Its history is saved once, at the end, which favours it.
"""

import sys
from collections.abc import AsyncIterable
from pathlib import Path

from pydantic_ai import Agent, AgentStreamEvent, PartDeltaEvent, RunContext, TextPartDelta, UsageLimits
from pydantic_ai.messages import ModelMessagesTypeAdapter
from python_tools import bash, read, write


async def show(_: RunContext[None], events: AsyncIterable[AgentStreamEvent]) -> None:
    async for event in events:
        if isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
            sys.stdout.write(event.delta.content_delta)


def main(prompt: str, session: str = "") -> None:
    saved = session and Path(session).exists()
    result = Agent("anthropic:test-model", tools=[bash, read, write]).run_sync(
        prompt,
        message_history=ModelMessagesTypeAdapter.validate_json(Path(session).read_bytes()) if saved else None,
        usage_limits=UsageLimits(request_limit=None),
        event_stream_handler=show,
    )
    if session:
        Path(session).write_bytes(result.all_messages_json())


if __name__ == "__main__":
    main(*sys.argv[1:])
