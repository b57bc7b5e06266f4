"""How to start each command-line agent that the tests and the benchmark can drive."""

from __future__ import annotations

import json
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from .replies import Reply
from .rules import Json

KEY = "sk-ant-test-0123456789abcdef"


@dataclass
class Options:
    url: str
    home: Path
    sessions: Path | None = None
    window: int | None = None
    flags: tuple[str, ...] = ()
    defaults: bool = False  # otherwise a run has no project context and saves nothing, unless its flags ask for that


class MiniAgent:
    def __init__(self, binary: str, name: str = "mini-agent") -> None:
        self.name = name
        self.binary = str(Path(binary).resolve())

    def _opt_outs(self, options: Options) -> list[str]:
        # A baseline may be a release that has neither these flags nor the defaults that they turn off.
        if options.defaults or b"--no-context" not in Path(self.binary).read_bytes():
            return []
        is_saved = options.sessions or "--session" in options.flags
        return ["--no-context"] if is_saved else ["--no-context", "--no-session"]

    def command(self, prompt: str, options: Options) -> tuple[list[str], dict[str, str]]:
        argv = [self.binary, "--base-url", options.url, "--model", "test-model", *self._opt_outs(options)]
        argv += options.flags
        valued = {"--session-dir": options.sessions, "--context-window": options.window}
        for flag, value in valued.items():
            argv += [flag, str(value)] if value else []
        return [*argv, prompt], {"ANTHROPIC_API_KEY": KEY}

    def adapt(self, reply: Reply) -> Reply:
        return reply


class Pi:
    """The npm package @earendil-works/pi-coding-agent 1.10, with its default settings."""

    name = "pi"

    def __init__(self, command: str) -> None:
        self.argv = shlex.split(command)

    def command(self, prompt: str, options: Options) -> tuple[list[str], dict[str, str]]:
        model = {"id": "test-model", "contextWindow": options.window or 200_000, "maxTokens": 8096}
        provider = {"baseUrl": options.url, "api": "anthropic-messages", "apiKey": "$ANTHROPIC_API_KEY"}
        provider["models"] = [{**model, "input": ["text", "image"]}]
        (options.home / "models.json").write_text(json.dumps({"providers": {"local": provider}}))
        argv = [*self.argv, "-p", "-nc", "--provider", "local", "--model", "test-model"]
        argv += ["--session-dir", str(options.sessions), "-c"] if options.sessions else ["--no-session"]
        env = {"PI_OFFLINE": "1", "PI_CODING_AGENT_DIR": str(options.home), "ANTHROPIC_API_KEY": KEY}
        return [*argv, prompt], env

    def adapt(self, reply: Reply) -> Reply:
        return replace(reply, content=[self._edit(block) for block in reply.content])

    @staticmethod
    def _edit(block: Json) -> Json:
        given = block.get("input")
        if block.get("name") != "edit" or not isinstance(given, dict):
            return block
        edits = [{"oldText": given["old_text"], "newText": given["new_text"]}]
        return {**block, "input": {"path": given["path"], "edits": edits}}


class InPython:
    """One of the benchmark's small programs, run by a Python that has its packages."""

    def __init__(self, name: str, python: str, program: str) -> None:
        self.name = name
        self.argv = [python, "-B", str(Path(__file__).resolve().parents[1] / "bench" / program)]

    def command(self, prompt: str, options: Options) -> tuple[list[str], dict[str, str]]:
        session = [str(options.home / "session.json")] if options.sessions else []
        return [*self.argv, prompt, *session], {"ANTHROPIC_BASE_URL": options.url, "ANTHROPIC_API_KEY": KEY}

    def adapt(self, reply: Reply) -> Reply:
        return reply


Agent = MiniAgent | Pi | InPython
