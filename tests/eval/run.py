#!/usr/bin/env python3
"""Gives the tasks to mini-agent, against the server of the environment. Unknown flags go to mini-agent."""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tasks import TASKS, session_lines

PATH = "/usr/local/bin:/usr/bin:/bin"
# The agent can change only its scratch folder and sees no home. Its commands have no network either.
JAIL = [
    "bwrap",
    "--ro-bind",
    "/",
    "/",
    "--dev",
    "/dev",
    "--tmpfs",
    "/tmp",
    "--tmpfs",
    str(Path.home()),
    "--die-with-parent",
]
OFFLINE = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "--proc", "/proc", "--die-with-parent"]


class Outcome:
    """One task, run in a folder of its own."""

    def __init__(self, task, root, agent, flags):
        self.root, self.work = root, root / "work"
        self.events = []
        self.answer = ""
        for name, content in {".": None, **task.files}.items():
            (self.work / name).parent.mkdir(parents=True, exist_ok=True)
            (self.work / name).mkdir() if content is None else (self.work / name).write_bytes(content.encode())
        (root / "sessions").mkdir()
        (root / "sessions/task.jsonl").write_text(session_lines(task))
        (root / "bin").mkdir()
        shutil.copy(agent, root / "bin/mini-agent")
        (root / "bin/bash").write_text(f'#!/bin/sh\nexec {shlex.join(OFFLINE)} /bin/bash "$@"\n')
        (root / "bin/bash").chmod(0o755)
        self.log = ""
        for prompt in task.prompts:
            done = self._jailed(
                "mini-agent",
                "--max-turns",
                "10",
                "--no-context",
                *flags,
                *task.flags,
                "--json",
                "--session-dir",
                root / "sessions",
                prompt,
            )
            self.events += [json.loads(line) for line in done.stdout.splitlines()]
            self.log += f"> {prompt}\n{done.stderr}"
            replies = (
                [m["content"] for m in self.data("message") if m["role"] == "assistant"] if done.returncode == 0 else []
            )
            self.answer = "".join(block.get("text", "") for block in (replies[-1] if replies else []))
            self.log += f"< {self.answer}\n"
        self.completed = done.returncode == 0
        self.compactions = len(self.data("compaction"))

    def _jailed(self, *command):
        env = {
            name: value
            for name, value in os.environ.items()
            if name.upper().endswith("_PROXY") or name.startswith(("ANTHROPIC_", "SSL_"))
        }
        env["PATH"] = f"{self.root}/bin:{PATH}"
        jail = [*JAIL, "--bind", self.root, self.root, "--bind", "/proc", "/proc", "--chdir", self.work]
        return subprocess.run([*jail, *command], env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    def data(self, kind):
        return [event["data"] for event in self.events if event["type"] == kind]

    def read(self, name):
        path = self.work / name
        return path.read_bytes().decode(errors="replace") if path.is_file() else ""

    def passes(self, command):
        return self._jailed("timeout", "60", "bash", "-c", command).returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--build", type=Path, required=True, help="holds mini-agent, and gets the transcripts in eval/")
    parser.add_argument("--only", default="", help="run the tasks whose name holds this")
    parser.add_argument("--ask", action="store_true", help="ignored, as the sandbox takes the place of approval")
    parser.add_argument("--tools", help="ignored: the tasks get all five")
    args, flags = parser.parse_known_args()
    if subprocess.run([*JAIL, "--bind", "/proc", "/proc", *OFFLINE, "true"]).returncode != 0:
        sys.exit("bubblewrap does not work here, and a model's commands are not run without it")
    transcripts = args.build / "eval"
    transcripts.mkdir(exist_ok=True)

    row = "{:26}{:>7}{:>7}{:>8}{:>14}{:>9}".format
    print(row("task", "solved", "turns", "tokens", "failed calls", "seconds"), flush=True)
    rows = []
    for task in (task for task in TASKS if args.only in task.name):
        start = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="mini_agent-eval-", dir="/tmp") as root:
            outcome = Outcome(
                task, Path(root), args.build / "mini-agent", [*flags, "--tools", "read,list_dir,edit,write,bash"]
            )
            solved = outcome.completed and bool(task.judge(outcome))
            shutil.copy(Path(root, "sessions/task.jsonl"), transcripts / f"{task.name}.jsonl")
        (transcripts / f"{task.name}.txt").write_text(outcome.log)
        tokens = sum(sum(spent["usage"].values()) for spent in outcome.data("turn_end") + outcome.data("compaction"))
        failed = sum(call["is_error"] for call in outcome.data("tool_call_end"))
        rows.append((solved, len(outcome.data("turn_end")), tokens, failed, round(time.monotonic() - start)))
        print(row(task.name, "yes" if solved else "no", *rows[-1][1:]), flush=True)
        for error in outcome.data("error"):
            print(f"  {error['error']['message']}", flush=True)
    if not rows:
        sys.exit(f"No task has {args.only} in its name")
    print(row(f"all {len(rows)}", *map(sum, zip(*rows, strict=True))))
    print(f"The transcripts are in {transcripts}")


if __name__ == "__main__":
    main()
