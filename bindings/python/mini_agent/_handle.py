"""A mini_agent_t, which any thread may use or close."""

from __future__ import annotations

import atexit
import threading
import weakref
from collections.abc import Callable
from typing import Any

from ._library import call, lib
from ._run import Message, Run, Work
from ._values import AgentError, Json


class Handle:
    """It refers to no tool, so that an agent whose tools lead back to it can be collected."""

    def __init__(self, pointer: int | None) -> None:
        self._pointer = pointer
        self._lock = threading.RLock()  # a signal handler or a finalizer may come while its thread holds this
        self._users = 0
        self._is_closed = False
        self._runs: list[weakref.ref[Run]] = []
        _open_handles.add(self)

    def call(self, function: Any, *arguments: object) -> Json:
        """Calls a function whose first parameter is the agent."""
        with self._lock:
            if self._is_closed:
                raise AgentError.invalid_argument("The agent is closed")
            self._users += 1
        try:
            return call(function, self._pointer, *arguments)
        finally:
            with self._lock:
                self._users -= 1
                self._release_if_unused()

    def new_run(self, work: Work, send: Callable[[Message], object]) -> Run:
        run = Run(work, send)
        with self._lock:
            others = self._live_runs()
            self._runs = [weakref.ref(one) for one in [*others, run]]
        run.ending_runs = [other for other in others if other.is_abandoned]
        return run

    def abort(self) -> None:
        for run in self._live_runs():
            run.cancel.set()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            runs = self._live_runs()
        for run in runs:
            run.abandon()
        for run in runs:
            run.wait()
        with self._lock:
            self._release_if_unused()

    def _live_runs(self) -> list[Run]:
        runs = (reference() for reference in self._runs)
        return [run for run in runs if run and not run.finished.done()]

    def _release_if_unused(self) -> None:
        if self._is_closed and self._users == 0:
            pointer, self._pointer = self._pointer, None
            call(lib.mini_agent_close, pointer)
            _open_handles.discard(self)


_open_handles: set[Handle] = set()


# It is registered on import, so it runs after the exit handlers of a program that uses agents.
@atexit.register
def _close_all() -> None:
    for handle in _open_handles.copy():
        handle.close()
