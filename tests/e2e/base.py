"""What the end-to-end tests share."""

import json
import os
import pty
import select
import subprocess
import termios
import unittest
from pathlib import Path

from rig.agents import MiniAgent
from rig.rig import Rig, Run

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD", ROOT / "build"))


class Case(unittest.TestCase):
    def setUp(self):
        self.rig = Rig(MiniAgent(str(BUILD / "mini-agent")))
        self.addCleanup(self.rig.close)

    @property
    def server(self):
        return self.rig.server

    def environment(self, **more):
        folders = {"PATH": os.environ["PATH"], "HOME": str(self.rig.home), "TMPDIR": str(self.rig.root)}
        return {**folders, "ANTHROPIC_BASE_URL": self.server.url, **more}

    def start(self, program, *arguments, stdin=subprocess.PIPE, **env):
        """Starts one of the built programs in the scratch folder."""
        run = Run(
            [str(BUILD / program), *map(str, arguments)], self.environment(**env), self.rig.work, self.rig.root, stdin
        )
        self.rig.runs.append(run)
        if run.process.stdin:
            self.addCleanup(run.process.stdin.close)
        return run

    def finish(self, program, *arguments, feed="", limit=60, **env):
        """Runs one of the built programs to its end, with `feed` as its input."""
        with self.rig.file("../input", feed).open("rb") as stdin:
            return self.start(program, *arguments, stdin=stdin, **env).wait(limit)

    def type(self, run, line):
        run.process.stdin.write(line.encode() + b"\n")
        run.process.stdin.flush()

    def send(self, run, **message):
        """Sends a line of JSON-RPC."""
        self.type(run, json.dumps({"jsonrpc": "2.0", **message}))

    def awaited(self, run, key, value):
        def found():
            return [line for line in map(json.loads, run.out.split("\n")[:-1]) if line.get(key) == value]

        self.rig.until(found, f"a message with the {key} {value}", 60)
        return found()[0]


class Terminal:
    """The agent with a pseudo-terminal as its controlling terminal."""

    def __init__(self, case, *arguments, **env):
        self.master, slave = pty.openpty()
        self.found = termios.tcgetattr(slave)
        command = ["setsid", "--ctty", BUILD / "mini-agent", *arguments]
        self.process = subprocess.Popen(
            command, env=case.environment(**env), cwd=case.rig.work, stdin=slave, stdout=slave, stderr=slave
        )
        self.unread = b""
        for cleanup in (lambda: os.close(self.master), lambda: os.close(slave), self.process.wait, self.process.kill):
            case.addCleanup(cleanup)

    def expect(self, text):
        while text.encode() not in self.unread:
            assert select.select([self.master], [], [], 30)[0], f"waited in vain for {text!r} in {self.unread!r}"
            self.unread += os.read(self.master, 4096)
        self.unread = self.unread.partition(text.encode())[2]

    def type(self, keys):
        os.write(self.master, keys.encode())
