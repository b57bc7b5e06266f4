"""One test's world: a scratch folder, a server and runs of the agent."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import signal
import ssl
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from .agents import Agent, Options
from .server import Scripted, Server

MEMORY_CAP_MB = 3000


class Run:
    """One process of the agent. Its output goes to files, so that it never blocks on a pipe."""

    def __init__(self, argv: list[str], env: dict[str, str], cwd: Path, logs: Path, stdin: int) -> None:
        folder = Path(tempfile.mkdtemp(dir=logs))
        self._out, self._err = folder / "out", folder / "err"
        self.started = time.monotonic()
        with self._out.open("wb") as out, self._err.open("wb") as err:
            self.process = subprocess.Popen(
                argv, env=env, cwd=cwd, stdin=stdin, stdout=out, stderr=err, start_new_session=True
            )
        self.code: int | None = None
        self.peak_mb = self.seconds = self.cpu_seconds = 0.0

    @property
    def out(self) -> str:
        return self._out.read_text(errors="replace")

    @property
    def err(self) -> str:
        return self._err.read_text(errors="replace")

    def sample(self) -> None:
        with contextlib.suppress(OSError, TypeError):
            status = Path(f"/proc/{self.process.pid}/status").read_text()
            self.peak_mb = max(self.peak_mb, int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024)

    def send(self, number: int) -> None:
        if self.code is None:
            os.kill(self.process.pid, number)

    def wait(self, limit: float = 30) -> Run:
        deadline = time.monotonic() + limit
        while self.code is None:
            self.sample()
            pid, status, usage = os.wait4(self.process.pid, os.WNOHANG)
            if pid:
                self.code = self.process.returncode = os.waitstatus_to_exitcode(status)
                self.seconds, self.cpu_seconds = time.monotonic() - self.started, usage.ru_utime + usage.ru_stime
                break
            assert time.monotonic() < deadline, f"still running after {limit} s"
            assert self.peak_mb < MEMORY_CAP_MB, f"uses over {MEMORY_CAP_MB} MB"
            time.sleep(0.001)
        return self


class Rig:
    def __init__(self, agent: Agent, strict: bool = True) -> None:
        self.agent, self.strict = agent, strict
        self.root = Path(tempfile.mkdtemp(prefix="mini_agent-test-"))
        self.work, self.home, self.sessions = (self.root / name for name in ("work", "home", "sessions"))
        self.work.mkdir()
        self.home.mkdir()
        self.runs: list[Run] = []
        self.server = self._serve(None)

    def _serve(self, tls: ssl.SSLContext | None) -> Server:
        server = Server(tls)
        server.adapt, server.strict = self.agent.adapt, self.strict
        server.on_request = lambda: [run.sample() for run in self.runs if run.code is None]
        return server

    def use_tls(self, name: str = "IP:127.0.0.1") -> dict[str, str]:
        """Serves HTTPS under `name`, and returns the environment that trusts the certificate."""
        cert, key = self.root / "cert.pem", self.root / "key.pem"
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test"
        extra = ["-addext", f"subjectAltName={name}", "-out", cert, "-keyout", key]
        subprocess.run([*command.split(), *extra], check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(cert, key)
        self.server.close()
        self.server = self._serve(context)
        return {"SSL_CERT_FILE": str(cert), "NODE_EXTRA_CA_CERTS": str(cert)}

    def file(self, name: str, content: str | bytes) -> Path:
        path = self.work / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def start(
        self,
        *script: Scripted,
        prompt: str = "Do the task.",
        url: str = "",
        saved: bool = False,
        env: dict[str, str] | None = None,
        stdin: int = subprocess.DEVNULL,
        through: tuple[str, ...] = (),
        **options: object,
    ) -> Run:
        self.server.script += script
        chosen = Options(url or self.server.url, self.home, self.sessions if saved else None, **options)
        argv, own_env = self.agent.command(prompt, chosen)
        base = {"PATH": os.environ["PATH"], "HOME": str(self.home), "TMPDIR": str(self.root), "LANG": "C.UTF-8"}
        self.runs.append(Run([*through, *argv], {**base, **own_env, **(env or {})}, self.work, self.root, stdin))
        return self.runs[-1]

    def run(self, *script: Scripted, limit: float = 30, **options: object) -> Run:
        """Runs the agent, which must use up the script with valid requests and exit with 0."""
        run = self.start(*script, **options).wait(limit)
        assert not self.server.refusals, f"refused: {self.server.refusals[0]}"
        assert run.code == 0, f"exit {run.code}: {run.err.strip()[-200:]}"
        assert not self.server.script, f"ended with {len(self.server.script)} replies unused"
        return run

    def until(self, condition: Callable[[], object], what: str, limit: float = 15) -> None:
        deadline = time.monotonic() + limit
        while not condition():
            assert time.monotonic() < deadline, f"waited {limit} s in vain for {what}"
            time.sleep(0.005)

    def pid_in(self, name: str) -> int:
        """Waits until a command has written a process id into the file `name`."""
        path = self.work / name
        self.until(lambda: path.exists() and path.read_text().endswith("\n"), "the command to start")
        return int(path.read_text())

    def close(self) -> None:
        for run in self.runs:
            run.send(signal.SIGKILL)
            run.peak_mb = 0
            run.wait()
        for entry in Path("/proc").glob("[0-9]*"):  # what the agent's commands left running in the scratch folder
            with contextlib.suppress(OSError):
                if Path(os.readlink(entry / "cwd")).is_relative_to(self.root):
                    os.kill(int(entry.name), signal.SIGKILL)
        self.server.close()
        shutil.rmtree(self.root, ignore_errors=True)


def alive(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
