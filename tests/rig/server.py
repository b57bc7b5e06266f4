"""A scripted Messages API on loopback that refuses what the real one refuses."""

from __future__ import annotations

import contextlib
import json
import socket
import socketserver
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from . import rules
from .replies import Raw, Reply, fail, say
from .rules import Json

SUMMARY = "SUMMARY-OF-EARLIER-WORK"
STALE = "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation."


@dataclass
class Request:
    path: str
    headers: dict[str, str]
    raw: bytes
    time: float

    @cached_property
    def body(self) -> Json:
        return rules.parse(self.raw)

    @property
    def tokens(self) -> int:
        return len(self.raw) // 4

    @property
    def is_summary(self) -> bool:
        last = self.body["messages"][-1]["content"][-1]
        return not self.body.get("tools") or (isinstance(last, dict) and "Summarise this" in last.get("text", ""))

    @property
    def turns(self) -> list[Json]:
        return rules.turns(self.body["messages"])

    @property
    def history(self) -> str:
        return json.dumps(self.body["messages"], ensure_ascii=False)

    @property
    def results(self) -> list[Json]:
        """The newest tool results, each with its content flattened into `text`."""
        found = [block for block in self.turns[-1]["content"] if block["type"] == "tool_result"]
        return [{**r, "text": "\n".join(b.get("text", "") for b in rules.blocks(r))} for r in found]


Scripted = Reply | Raw | Callable[[Request], Reply | Raw]


def thoughtful(reply: Reply) -> Scripted:
    """Opens `reply` with a thinking block that is valid only after the request that it answers."""

    def answer(request: Request) -> Reply:
        thinking = {"type": "thinking", "thinking": "", "signature": rules.signature(request.body, len(request.turns))}
        return Reply([thinking, *reply.content])

    return answer


class Server(socketserver.ThreadingTCPServer):
    """Answers requests from `script` in order. Summary requests go to `summarize` and are kept apart."""

    daemon_threads = True
    request_queue_size = 512

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Connection)
        self.tls = tls
        self.script: deque[Scripted] = deque()
        self.requests: list[Request] = []
        self.summaries: list[Request] = []
        self.refusals: list[str] = []
        self.overflows = 0
        self.stale_signatures = 0
        self.connections = 0
        self.window = 1_000_000
        self.strict = True
        self.fallback: Callable[[Request], Reply | Raw] | None = None  # answers, unrecorded, in place of a script
        self.summarize: Callable[[Request], Reply | Raw] = lambda _: say(SUMMARY)
        self.adapt: Callable[[Reply], Reply] = lambda reply: reply
        self.on_request: Callable[[], object] = lambda: None
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def url(self) -> str:
        return f"{'https' if self.tls else 'http'}://127.0.0.1:{self.server_address[1]}"

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def answer(self, request: Request) -> Reply | Raw:
        self.on_request()
        if self.strict:
            try:
                self._check(request)
            except (rules.Refused, KeyError, TypeError, AttributeError) as complaint:
                self.refusals.append(str(complaint))
                return fail(400, "invalid_request_error", str(complaint))
            if request.tokens > self.window:
                self.overflows += 1
                complaint = f"prompt is too long: {request.tokens} tokens > {self.window} maximum"
                return fail(400, "invalid_request_error", complaint)
            if rules.has_stale_thinking(request.body):
                self.stale_signatures += 1
                return fail(400, "invalid_request_error", STALE)
            if request.is_summary:
                self.summaries.append(request)
                return self.summarize(request)
        if self.fallback:
            return self.fallback(request)
        self.requests.append(request)
        if not self.script:
            self.refusals.append("one request more than the script expects")
            return fail(400, "invalid_request_error", "the script has ended")
        step = self.script.popleft()
        reply = step(request) if callable(step) else step
        return self.adapt(reply) if isinstance(reply, Reply) else reply

    def _check(self, request: Request) -> None:
        if request.path.split("?")[0] != "/v1/messages":
            raise rules.Refused(f"no such path: {request.path}")
        if "anthropic-version" not in request.headers:
            raise rules.Refused("anthropic-version: header is required")
        rules.check(request.body)


class _Connection(socketserver.BaseRequestHandler):
    server: Server

    def handle(self) -> None:
        self.server.connections += 1
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError):
            if self.server.tls:
                self.request = self.server.tls.wrap_socket(self.request, server_side=True)
            with self.request, self.request.makefile("rb") as stream:
                while request := self._read(stream):
                    self._respond(request)

    def _read(self, stream) -> Request | None:
        line = stream.readline().split()
        if len(line) != 3:
            return None
        headers = {}
        while header := stream.readline().strip():
            name, _, value = header.decode("latin-1").partition(":")
            headers[name.lower()] = value.strip()
        if headers.get("expect") == "100-continue":
            self.request.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        raw = stream.read(int(headers.get("content-length", 0)))
        while headers.get("transfer-encoding") == "chunked":
            chunk = stream.read(int(stream.readline() or b"0", 16) + 2)[:-2]
            if not chunk:
                break
            raw += chunk
        return Request(line[1].decode(), headers, raw, time.monotonic())

    def _respond(self, request: Request) -> None:
        reply = self.server.answer(request)
        if isinstance(reply, Reply) and self.server.strict and not request.body.get("stream"):
            reply = Raw(200, json.dumps(reply.message(request.tokens)).encode(), {"content-type": "application/json"})
        if isinstance(reply, Raw):
            length = {} if "transfer-encoding" in reply.headers else {"content-length": str(len(reply.body))}
            self.request.sendall(_head(reply.status, {**reply.headers, **length}) + reply.body)
            return
        self.request.sendall(_head(200, STREAM_HEADERS))
        for step in reply.steps(request.tokens):
            if isinstance(step, bytes):
                self.request.sendall(chunk(step))
            else:
                step()
        self.request.sendall(chunk(b""))


STREAM_HEADERS = {"content-type": "text/event-stream; charset=utf-8", "transfer-encoding": "chunked"}


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


def _head(status: int, headers: dict[str, str]) -> bytes:
    lines = [f"HTTP/1.1 {status} Status", *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode()
