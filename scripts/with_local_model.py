#!/usr/bin/env python3
"""Runs a command while a local model is served.

The command gets the server in ANTHROPIC_BASE_URL and ANTHROPIC_API_KEY. After its first word it gets the flags of
mini-agent that suit a small model.
"""

from __future__ import annotations

import argparse
import os
import secrets
import signal
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from local_model import models, servers
from local_model.packages import Unavailable

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def stop(number: int, _frame: object) -> NoReturn:
    sys.exit(128 + number)


def run(name: str, command: list[str]) -> int:
    with servers.llama_cpp(models.get(name), *models.server_flags(name), key=secrets.token_hex(16)) as server:
        window = server.get("/props")["default_generation_settings"]["n_ctx"]
        models.say(f"[Running {name} on this machine, with a window of {window} tokens]")
        # Without a terminal every call but a look would be denied, so the model is not offered the others.
        tools = "read,list_dir,edit,write,bash" if sys.stdin.isatty() else "read,list_dir"
        flags = ["--model", Path(name).name, "--context-window", str(window), "--max-tokens", "1024"]
        flags += ["--max-turns", "10", "--timeout", "900", "--tools", tools, "--ask", "--no-context"]
        env = {**os.environ, "ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": server.key}
        child = subprocess.Popen([command[0], *flags, *command[1:]], env=env)

        def pass_on(number: int, _frame: object) -> None:
            if number != signal.SIGINT or not sys.stdin.isatty():  # a terminal sends Ctrl-C to the child itself
                child.send_signal(number)

        for number in STOP_SIGNALS:
            signal.signal(number, pass_on)
        status = child.wait()
        return 128 - status if status < 0 else status


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help=f"a Hugging Face model or a GGUF file (default: {models.DEFAULT})")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    for number in STOP_SIGNALS:
        signal.signal(number, stop)
    try:
        return run(os.path.expanduser(args.model or models.DEFAULT), args.command)
    except (Unavailable, OSError) as error:
        models.say(f"\n{error}")
    models.say("""
There is no model to talk to, so nothing was run. You can also set one of these:
  export ANTHROPIC_API_KEY=sk-ant-...               # for Anthropic
  export ANTHROPIC_BASE_URL=http://localhost:8080   # for a compatible server

`make demo` shows the agent at work without a model.""")
    return 1


if __name__ == "__main__":
    sys.exit(main())
