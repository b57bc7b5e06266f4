"""One call of a tool or a hook, which the library asks for on a run's thread and the caller carries out."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future

from ._library import Cancel, lib

# How long a wait goes on before it looks for an abort, or for a Ctrl-C on a system where that does not end it.
POLL_SECONDS = 0.1

# Takes what the function has returned, or else what it has raised.
Reply = Callable[[object, BaseException | None], None]

_current: contextvars.ContextVar[Errand] = contextvars.ContextVar("mini_agent_errand")


def is_aborted() -> bool:
    """In a tool or in `approve`: whether the run has been aborted. A function that takes long should ask."""
    errand = _current.get(None)
    return errand is not None and errand.is_aborted()


class Aborted(BaseException):
    """A tool or a hook gives no answer, as it was cancelled or its run is ending."""


class Errand:
    def __init__(self, function: Callable[[], object], call_pointer: int) -> None:
        self._function = function
        self._lock = threading.RLock()  # for the next two
        self._call_pointer: int | None = call_pointer
        self._was_aborted = False

    def is_aborted(self) -> bool:
        with self._lock:
            self._was_aborted |= bool(lib.mini_agent_is_aborted(self._call_pointer))
            return self._was_aborted

    def let_go_of_call(self) -> None:
        """The library's call is about to end. The function may outlive it, if its agent was closed."""
        with self._lock:
            self.is_aborted()
            self._call_pointer = None

    def do(self, reply: Reply) -> None:
        """Calls the function on this thread."""
        try:
            with self._as_current():
                value = self._function()
                if inspect.isawaitable(value):
                    _refuse_running_loop(value)
                    value = asyncio.run(self._await(value))
        except (Exception, Aborted) as error:
            reply(None, error)
        else:
            reply(value, None)

    async def do_async(self, reply: Reply, cancel: Cancel) -> None:
        """If this task is cancelled, it still waits, so that the session learns what the function has done."""
        work = asyncio.ensure_future(self._do_beside_loop(reply))
        try:
            await asyncio.shield(work)
        except asyncio.CancelledError:
            cancel.set()
            await asyncio.wait([work])
            raise

    async def _do_beside_loop(self, reply: Reply) -> None:
        try:
            with self._as_current():
                value = await asyncio.wrap_future(_on_new_thread(self._function))
                if inspect.isawaitable(value):
                    value = await self._await(value)
        except (Exception, Aborted) as error:
            reply(None, error)
        else:
            reply(value, None)

    @contextlib.contextmanager
    def _as_current(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    async def _await(self, awaitable: Awaitable[object]) -> object:
        task = asyncio.ensure_future(awaitable)
        try:
            while not task.done() and not self.is_aborted():
                await asyncio.wait([task], timeout=POLL_SECONDS)
        finally:
            task.cancel()
            await asyncio.wait([task])
        if task.cancelled():
            raise Aborted
        return task.result()


def _refuse_running_loop(awaitable: Awaitable[object]) -> None:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return
    if inspect.iscoroutine(awaitable):
        awaitable.close()
    raise RuntimeError("prompt() blocks the running event loop, so it cannot await this. Use prompt_async()")


def _on_new_thread(function: Callable[[], object]) -> Future[object]:
    """Unlike asyncio.to_thread(), it has no pool that waiting tools could fill, and does not hold up Python's exit."""
    future: Future[object] = Future()
    future.set_running_or_notify_cancel()  # a thread cannot be cancelled

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            # An asyncio future cannot hold a StopIteration.
            future.set_exception(RuntimeError(repr(error)) if isinstance(error, StopIteration) else error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], name="mini_agent tool", daemon=True).start()
    return future
