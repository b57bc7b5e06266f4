"""The tools of the benchmark's programs in Python. They check nothing."""

import subprocess
from pathlib import Path


def bash(command: str) -> str:
    """Run a command."""
    return subprocess.run(["bash", "-c", command], capture_output=True).stdout[-50_000:].decode(errors="replace")


def read(path: str) -> str:
    """Read a file."""
    return Path(path).read_text()


def write(path: str, content: str) -> str:
    """Write a file."""
    return f"Wrote {Path(path).write_text(content)} characters"
