"""One blocking call of the library, on a thread of its own.

Python handles Ctrl-C only on the main thread, and only outside C code, and an event loop must not block. So the
library works on another thread, and sends messages to its caller:

    Event    the caller yields it
    Errand   the caller runs a tool or a hook
    None     the work has ended

The thread waits for a reply to each event and errand. So a run never gets ahead of the loop that reads its events.
_stream.py has the caller's side.
"""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

from ._errand import Aborted, Errand
from ._library import Cancel
from ._values import AgentError, Event, Json

Message = Event | Errand | None


@dataclass
class Work:
    """What a run is to do."""

    function: Callable[[int | None], Json]  # takes the pointer of the run's mini_agent_cancel_t
    wants_events: bool = False
    check_answer: Callable[[bytes], str] | None = None  # returns what is wrong with a typed answer, or ""


class Run(threading.Thread):
    """A callback of the library finds its run as the current thread."""

    def __init__(self, work: Work, send: Callable[[Message], object]) -> None:
        # If it were no daemon, Python's exit would wait for it before the agents are closed.
        super().__init__(name="mini_agent", daemon=True)
        self.work = work
        self.cancel = Cancel()
        self.is_abandoned = False
        self.finished: Future[None] = Future()
        self.ending_runs: list[Run] = []  # abandoned ones of the same agent, which is busy until they have ended
        self._send = send
        self._replies: queue.SimpleQueue[tuple[object, BaseException | None]] = queue.SimpleQueue()
        self._outcome: Json = None
        self._failure: BaseException | None = None

    # ---- For the caller

    def reply(self, value: object = None, error: BaseException | None = None) -> None:
        self._replies.put((value, error))

    def abandon(self) -> None:
        """Aborts the run, and tells it to expect no more replies. It never blocks."""
        self.is_abandoned = True
        self.cancel.set()
        self.finished.cancel()  # which succeeds only if the thread has not begun
        self.reply(error=Aborted())

    def wait(self) -> None:
        # The collector may run a finalizer that calls this on any thread.
        if threading.current_thread() is not self and not self.finished.cancelled():
            self.join()

    def outcome(self) -> Json:
        if self.finished.cancelled():
            raise AgentError.invalid_argument("The agent is closed")
        if self._failure is None:
            return self._outcome
        try:
            raise self._failure
        finally:
            self._failure = None  # its traceback leads back to this run

    # ---- On the run's thread

    def run(self) -> None:
        if self.finished.set_running_or_notify_cancel():
            try:
                while self.ending_runs:
                    self.ending_runs.pop().wait()
                self._outcome = self.work.function(self.cancel.pointer)
            except BaseException as error:
                self.fail(error)
            self.finished.set_result(None)
        self._post(None)

    def fail(self, error: BaseException) -> None:
        """Aborts the run. The caller gets the first such error, in place of the outcome."""
        if self._failure is None:
            self._failure = error
        self.cancel.set()

    def ask(self, message: Event | Errand) -> object:
        """Returns the caller's reply, or raises its error."""
        if self.is_abandoned:
            raise Aborted
        self._post(message)
        value, error = self._replies.get()
        if error is not None:
            raise error
        return value

    def _post(self, message: Message) -> None:
        try:
            self._send(message)
        except RuntimeError:  # the caller's event loop is closed
            self.abandon()
