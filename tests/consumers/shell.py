"""Builds in a scratch folder outside the checkout."""

import atexit
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

STRICT = "-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror"
OUT = Path(tempfile.mkdtemp(prefix="mini_agent-consumers-"))
atexit.register(shutil.rmtree, OUT)
shutil.copytree(Path(__file__).parent, OUT, dirs_exist_ok=True)

# For a test that compiles much, in a way that is close to another test's.
not_if_quick = unittest.skipIf(os.environ.get("QUICK") == "1", "QUICK=1")


def sh(command, check=True):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS", "BUILD"))}
    done = subprocess.run(
        command, shell=True, cwd=OUT, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert (done.returncode == 0) == check, f"{command}\n{done.stdout[-3000:]}"
    return done.stdout
