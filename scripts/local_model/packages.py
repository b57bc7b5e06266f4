"""Programs from conda-forge, kept in the user's cache."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mini_agent"


class Unavailable(Exception):
    """A part cannot be had. The text says which, and why."""


@dataclass(frozen=True)
class Package:
    title: str
    program: str  # one that it brings
    specs: tuple[str, ...]
    may_be_on_path: bool = True

    @property
    def prefix(self) -> Path:
        return CACHE / "programs" / self.specs[0].partition("=")[0]

    def find(self) -> Path | None:
        if (self.prefix / "complete").exists():
            return self.prefix / "bin" / self.program
        found = self.may_be_on_path and shutil.which(self.program)
        return Path(found) if found else None

    def download_size(self) -> int:
        """In bytes, without what the package manager has already."""
        plan = json.loads(self._create("--dry-run", "--json"))
        return sum(package["size"] for package in plan.get("actions", {}).get("FETCH", []))

    def get(self) -> Path:
        if found := self.find():
            return found
        shutil.rmtree(self.prefix, ignore_errors=True)  # what an interrupted attempt has left
        self._create("--quiet")
        (self.prefix / "complete").touch()
        return self.prefix / "bin" / self.program

    def _create(self, *flags: str) -> str:
        manager = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
        if not manager:
            raise Unavailable(f"{self.title} cannot be had: it comes from conda-forge, so install micromamba")
        command = [manager, "create", "--yes", "--prefix", str(self.prefix), "--override-channels", "-c", "conda-forge"]
        done = subprocess.run([*command, *flags, *self.specs], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise Unavailable(f"{self.title} cannot be had from conda-forge: {(done.stderr or done.stdout)[-500:]}")
        return done.stdout


LLAMA_CPP = Package("llama.cpp's server", "llama-server", ("llama.cpp=*=cpu*",))
OLLAMA = Package("Ollama", "ollama", ("ollama=*=cpu*",))
MODEL_TOOLS = Package("Python with huggingface_hub and gguf", "python", ("huggingface_hub", "gguf>=0.17"), False)
