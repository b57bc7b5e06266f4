"""The benchmark's work with our Python package: on_python.py PROMPT [SESSION].

Its tools are the same Python functions that pydantic-ai gets, and it reads every event.
"""

import sys

from python_tools import bash, read, write

import mini_agent


def main(prompt: str, session: str | None = None) -> None:
    agent = mini_agent.Agent(
        model="test-model", tools=[bash, read, write], session=session, compaction={"enabled": False}
    )
    for event in agent.stream(prompt):
        if event.type == "text_delta":
            sys.stdout.write(event.data["text"])


if __name__ == "__main__":
    main(*sys.argv[1:])
