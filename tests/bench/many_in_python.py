"""many_agents.cpp for the Python package, with all agents on one event loop: many_in_python.py COUNT."""

import asyncio
import os
import sys
from pathlib import Path

import mini_agent


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


async def main(count: int) -> None:
    before = resident_megabytes()
    streaming: set[int] = set()

    async def stream(number: int) -> None:
        async for event in mini_agent.Agent().stream("Hi"):
            if event.type == "text_delta" and number not in streaming:
                streaming.add(number)
                if len(streaming) == count:
                    print((resident_megabytes() - before) / count, flush=True)

    await asyncio.gather(*map(stream, range(count)))


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
