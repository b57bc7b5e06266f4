"""The caller's side of a run, with and without asyncio. _run.py describes the messages."""

from __future__ import annotations

import asyncio
import contextlib
import queue
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator
from typing import Generic

from ._errand import POLL_SECONDS, is_aborted
from ._handle import Handle
from ._run import Message, Run, Work
from ._values import Answer, Event, Json, Result


def events_of(handle: Handle, work: Work) -> Generator[Event, None, Json]:
    """Does the work, and returns its outcome. If the generator is left early, the work is aborted."""
    inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
    run = handle.new_run(work, inbox.put)
    try:
        run.start()
        while message := _next_message(inbox, run):
            if run.is_abandoned:
                continue
            if isinstance(message, Event):
                yield message
                run.reply()
            else:
                message.do(run.reply)
    finally:
        run.abandon()
        run.wait()
    return run.outcome()


def outcome_of(handle: Handle, work: Work) -> Json:
    """For work that has no events."""
    try:
        next(events_of(handle, work))
    except StopIteration as end:
        return end.value
    raise AssertionError("The work has sent an event")


def _next_message(inbox: queue.SimpleQueue[Message], run: Run) -> Message:
    while True:
        if is_aborted():  # then the caller is a tool of another agent, whose run is ending
            run.cancel.set()
        with contextlib.suppress(queue.Empty):
            return inbox.get(timeout=POLL_SECONDS)


class AsyncEvents(AsyncIterator[Event]):
    """The same as events_of() for `async for`. At its end, it gives the outcome to `finish`."""

    def __init__(self, handle: Handle, work: Work, finish: Callable[[Json], None]) -> None:
        inbox: asyncio.Queue[Message] = asyncio.Queue()
        loop = asyncio.get_running_loop()
        self._run = handle.new_run(work, lambda message: loop.call_soon_threadsafe(inbox.put_nowait, message))
        self._events = self._generate(self._run, inbox, finish)

    async def __anext__(self) -> Event:
        return await anext(self._events)

    # After a `break`, asyncio closes the generator only at a later turn of its loop.
    def __del__(self) -> None:
        if run := getattr(self, "_run", None):
            run.abandon()

    @staticmethod
    async def _generate(
        run: Run, inbox: asyncio.Queue[Message], finish: Callable[[Json], None]
    ) -> AsyncGenerator[Event, None]:
        try:
            run.start()
            while message := await inbox.get():
                if run.is_abandoned:
                    continue
                if isinstance(message, Event):
                    yield message
                    run.reply()
                else:
                    await message.do_async(run.reply, run.cancel)
        finally:
            run.abandon()
            await asyncio.wait([asyncio.wrap_future(run.finished)])
        finish(run.outcome())


class Stream(Generic[Answer]):
    """The events of one run, for `for` or `async for`, either of which starts it.

    The run waits while the loop's body has an event. Leaving the loop aborts the run, and a failed run raises
    `AgentError` after its last event.
    """

    def __init__(self, handle: Handle, work: Work) -> None:
        self._handle = handle
        self._work: Work | None = work
        self._result: Result[Answer] | None = None

    @property
    def result(self) -> Result[Answer]:
        """How the run has ended. It raises `ValueError` until the loop has come to its end."""
        if self._result is None:
            raise ValueError("The stream has not been read to its end")
        return self._result

    def __iter__(self) -> Iterator[Event]:
        self._finish((yield from events_of(self._handle, self._take_work())))

    def __aiter__(self) -> AsyncIterator[Event]:
        return AsyncEvents(self._handle, self._take_work(), self._finish)

    def _take_work(self) -> Work:
        work, self._work = self._work, None
        if work is None:
            raise ValueError("A stream can be read only once")
        return work

    def _finish(self, result: Result[Answer]) -> None:
        self._result = result
