"""The agent."""

from __future__ import annotations

import ctypes
import os
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from ._answer import AnswerReader
from ._callbacks import Handler, answer_for, on_event
from ._handle import Handle
from ._library import c_json, c_text, call, lib
from ._options import c_options
from ._run import Work
from ._stream import Stream, outcome_of
from ._tools import AnyTool, Approve, as_list
from ._values import Answer, Json, Result, Undone, Usage, WaitingCall

AnyPath = str | os.PathLike[str]


class Agent:
    """An agent with its conversation. It does one run at a time, and any thread may steer, abort or close it.

    `tools` has functions, names of built-in tools and sub-agents, and is `coding_tools()` by default. `session` is
    the file for the history, which is otherwise in memory. `approve` is asked before each call runs. The other
    options are those of the C library, such as `model`, `base_url`, `api_key`, `folder`, `sandbox` and `undo`.
    """

    def __init__(
        self,
        *,
        tools: Iterable[AnyTool] | None = None,
        session: AnyPath | None = None,
        approve: Approve | None = None,
        **options: Json,
    ) -> None:
        self._handlers: list[Handler] = []
        path = None if session is None else c_text(os.fspath(session))
        pointer = ctypes.c_void_p()
        with c_options(tools, approve, options, self._handlers) as made:
            call(lib.mini_agent_open, made, path, ctypes.byref(pointer))
        self._handle = Handle(pointer.value)
        weakref.finalize(self, self._handle.close).atexit = False  # _handle.py sees to that, and later

    def close(self) -> None:
        """Aborts a run, ends background jobs, and unlocks the session. Collecting the agent does that too."""
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    # ---- Runs. A failed one raises AgentError, and a pause is a result.

    def prompt(
        self, text: str, *, answer: type[Answer] | None = None, attachments: Iterable[AnyPath] = ()
    ) -> Result[Answer]:
        """Runs the model's calls until it is done. `answer` is a type that pydantic can read, such as a model."""
        result: Result[Answer] = outcome_of(self._handle, self._work(c_text(text), answer, attachments))
        return result

    def resume(self, *, answer: type[Answer] | None = None) -> Result[Answer]:
        """Goes on after a pause, an error, an abort or a crash. Give the prompt's `answer` again."""
        result: Result[Answer] = outcome_of(self._handle, self._work(None, answer))
        return result

    async def prompt_async(
        self, text: str, *, answer: type[Answer] | None = None, attachments: Iterable[AnyPath] = ()
    ) -> Result[Answer]:
        """Like `prompt`. Cancelling the task aborts the run."""
        return await self._await(self._work(c_text(text), answer, attachments))

    async def resume_async(self, *, answer: type[Answer] | None = None) -> Result[Answer]:
        """Like `resume`. Cancelling the task aborts the run."""
        return await self._await(self._work(None, answer))

    def stream(
        self, text: str | None = None, *, answer: type[Answer] | None = None, attachments: Iterable[AnyPath] = ()
    ) -> Stream[Answer]:
        """Like `prompt`, or without a text like `resume`, but gives the run's events."""
        work = self._work(None if text is None else c_text(text), answer, attachments)
        work.wants_events = True
        self._handle.call(lib.mini_agent_on_event, on_event, None)
        return Stream(self._handle, work)

    # ---- During a run, from any thread

    def steer(self, text: str) -> None:
        """Queues text for the model's next turn, and cancels the follow-ups that are waiting."""
        self._handle.call(lib.mini_agent_steer, c_text(text))

    def follow_up(self, text: str) -> None:
        """Queues text for when the run would otherwise end."""
        self._handle.call(lib.mini_agent_follow_up, c_text(text))

    def abort(self) -> None:
        """Ends the current run, which then raises `AgentError` with the kind "aborted"."""
        self._handle.abort()

    # ---- After a pause, in any process. These save a decision and run nothing, so resume next.

    def allow(self, id: str) -> None:
        self._decide(id, {"allow": True})

    def deny(self, id: str, reason: str = "") -> None:
        self._decide(id, {"deny": reason})

    def answer(self, id: str, result: object) -> None:
        """Gives the call its result, which is any value that a tool may return."""
        self._decide(id, answer_for(result))

    # ---- Between runs

    def undo(self, *, dry_run: bool = False, force: bool = False) -> Undone:
        """Takes back the newest prompt, with what it has changed in files. It needs the option `undo`."""
        return Undone.from_json(self._do(lib.mini_agent_undo, c_json({"dry_run": dry_run, "force": force})))

    def redo(self, *, dry_run: bool = False, force: bool = False) -> Undone:
        """Takes back the newest undo. It works until the next prompt."""
        return Undone.from_json(self._do(lib.mini_agent_redo, c_json({"dry_run": dry_run, "force": force})))

    def compact(self) -> None:
        """Replaces the older messages with the model's summary of them."""
        self._do(lib.mini_agent_compact)

    # ---- At any time

    @property
    def messages(self) -> list[Json]:
        """A copy of what the model sees, in the form of the Messages API."""
        return list(self._get("messages"))

    @property
    def waiting(self) -> list[WaitingCall]:
        """The call at which the session has paused, if any."""
        return [WaitingCall.from_json(waiting) for waiting in self._get("waiting")]

    @property
    def usage(self) -> Usage:
        """What the whole session has cost."""
        return Usage(**self._get("usage"))

    @property
    def session_file(self) -> Path | None:
        """It changes if another program overwrites the file."""
        path = self._get("session_file")
        return None if path is None else Path(path)

    def _get(self, what: str) -> Json:
        return self._handle.call(lib.mini_agent_get, c_text(what))

    def _do(self, function: Any, *arguments: object) -> Json:
        """Calls a function that takes a `cancel` after the arguments, so that Ctrl-C can stop it."""
        return outcome_of(self._handle, Work(lambda cancel: self._handle.call(function, *arguments, cancel)))

    def _decide(self, id: str, decision: Json) -> None:
        arguments = c_text(id), c_json(decision)
        outcome_of(self._handle, Work(lambda _cancel: self._handle.call(lib.mini_agent_decide, *arguments)))

    def _work(self, text: bytes | None, answer: Any, attachments: Iterable[AnyPath] = ()) -> Work:
        """A prompt, or without a text a resume. It keeps this agent, and so its handlers, alive."""
        reader = None if answer is None else AnswerReader(answer)
        request = {"answer_schema": reader.schema} if reader else {}
        if paths := as_list(attachments, "attachments"):
            request["attachments"] = paths
        function, arguments = (lib.mini_agent_resume, []) if text is None else (lib.mini_agent_prompt, [text])
        arguments.append(c_json(request))

        def run(cancel: int | None) -> Result[Any]:
            json = self._handle.call(function, *arguments, cancel)
            return Result.from_json(json, reader.values if reader else ())

        return Work(run, check_answer=reader.check if reader else None)

    async def _await(self, work: Work) -> Result[Any]:
        stream: Stream[Any] = Stream(self._handle, work)
        async for _event in stream:
            pass
        return stream.result
