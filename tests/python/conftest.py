"""Each test has a scripted server, and works in a scratch folder with a home of its own."""

import os
import subprocess
import sys

import pytest

from rig.agents import MiniAgent
from rig.rig import Rig, Run


@pytest.fixture(autouse=True)
def rig(monkeypatch):
    rig = Rig(MiniAgent(sys.executable))
    for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(rig.home))
    monkeypatch.setenv("ANTHROPIC_BASE_URL", rig.server.url)
    monkeypatch.chdir(rig.work)
    yield rig
    refusals, unused = rig.server.refusals, len(rig.server.script)
    monkeypatch.undo()  # the rig ends each process that works in its folder
    rig.close()
    assert (refusals, unused) == ([], 0)


@pytest.fixture
def server(rig):
    return rig.server


@pytest.fixture
def start_program(rig):
    """Starts Python on a program's text."""

    def start(source, *arguments, **env):
        command = [sys.executable, "-W", "error", str(rig.file("../program.py", source)), *arguments]
        rig.runs.append(Run(command, {**os.environ, **env}, rig.work, rig.root, subprocess.DEVNULL))
        return rig.runs[-1]

    return start
