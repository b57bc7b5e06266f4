"""A small coding agent in Python that works in the current directory: python example.py PROMPT

The key and the server come from ANTHROPIC_API_KEY and ANTHROPIC_BASE_URL.
"""

import sys
from pathlib import Path

import mini_agent


def count_words(path: Path) -> str:
    """Count the words in a file."""
    return f"{len(path.read_bytes().split())} words"


def main(prompt: str) -> None:
    with mini_agent.Agent(tools=[*mini_agent.coding_tools(), count_words]) as agent:
        for event in agent.stream(prompt):
            if event.type == "text_delta":
                print(event.data["text"], end="", flush=True)
            elif event.type == "tool_call_start":
                print(f"\n[{event.data['name']}]", file=sys.stderr)
            elif event.type == "warning":
                print(f"\n[warning] {event.data['message']}", file=sys.stderr)
    print()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("Usage: python example.py PROMPT")
    try:
        main(sys.argv[1])
    except mini_agent.AgentError as error:
        sys.exit(str(error))
