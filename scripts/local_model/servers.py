"""Model servers on loopback that never outlive this process."""

from __future__ import annotations

import contextlib
import http.client
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .packages import LLAMA_CPP, OLLAMA, Unavailable

# Runs the server, and ends its process group when the input ends. That also happens if we are killed.
WATCHDOG = 'exec 3<&0; "$@" & server=$!; (read -r _ <&3; kill -KILL $server) & wait $server; kill -KILL 0'


@dataclass
class Server:
    port: int
    key: str = ""

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def get(self, path: str) -> Any:
        """The JSON or text at `path`, or None."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
            connection.request("GET", path, headers={"authorization": f"Bearer {self.key}"})
            response = connection.getresponse()
            return json.load(response) if response.status == 200 else None
        return None


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def running(
    title: str, command: Sequence[object], env: Mapping[str, str], server: Server, ready: str
) -> Iterator[Server]:
    """Starts `command`, and waits until the server answers at the path `ready`."""
    with tempfile.TemporaryFile() as log:
        # In a session of its own, so that Ctrl-C stops a run and not the server.
        process = subprocess.Popen(
            ["sh", "-c", WATCHDOG, "sh", *map(str, command)],
            env={**os.environ, **env},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            deadline = time.monotonic() + 600
            while server.get(ready) is None:
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise Unavailable(f"{title} did not start:\n{log.read()[-800:].decode(errors='replace')}")
                time.sleep(0.1)
            yield server
        finally:
            process.communicate()


def llama_cpp(model: Path, *flags: object, key: str = "") -> contextlib.AbstractContextManager[Server]:
    server = Server(free_port(), key)
    command = [LLAMA_CPP.get(), "-m", model, "--host", "127.0.0.1", "--port", server.port, "--offline", "--no-webui"]
    env = {
        "LLAMA_ARG_CTX_SIZE": os.environ.get("LLAMA_ARG_CTX_SIZE", "8192"),
        **({"LLAMA_API_KEY": key} if key else {}),
    }
    return running(LLAMA_CPP.title, [*command, "--parallel", 1, *flags], env, server, "/health")


@contextlib.contextmanager
def ollama(folder: Path, modelfile: str, *flags: str, **settings: str) -> Iterator[Server]:
    """Serves the model of `modelfile` as "local". Everything that Ollama writes goes into `folder`."""
    server = Server(free_port())
    env = {"OLLAMA_HOST": f"127.0.0.1:{server.port}", "OLLAMA_NO_CLOUD": "1", **settings}
    env |= {"HOME": str(folder), "OLLAMA_MODELS": str(folder / "models")}
    (folder / "Modelfile").write_text(modelfile, encoding="utf-8")
    with running(OLLAMA.title, [OLLAMA.get(), "serve"], env, server, "/api/version"):
        command = [str(OLLAMA.get()), "create", "local", "-f", str(folder / "Modelfile"), *flags]
        done = subprocess.run(command, env={**os.environ, **env}, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise Unavailable(f"Ollama cannot import the model: {done.stderr.rpartition('Error:')[2].strip()[-300:]}")
        yield server
