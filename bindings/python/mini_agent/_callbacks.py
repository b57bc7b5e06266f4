"""What the library calls on a run's thread. No exception leaves here, as ctypes would only print it."""

from __future__ import annotations

import contextlib
import json
import threading
from collections.abc import Callable
from typing import Any, cast

from ._errand import Aborted, Errand
from ._library import CALLBACK, EVENT_CALLBACK, call, lib
from ._run import Run
from ._tools import Approve, Tool
from ._values import Call, Defer, Deny, Event, Json

# Takes the question, and a function that runs the host's code where it belongs. Returns the answer.
Handler = Callable[[bytes, Callable[[Callable[[], object]], Any]], Json]


def _on_call(handler: Handler, question: bytes, call_pointer: int) -> None:
    run = cast(Run, threading.current_thread())

    def call_host(function: Callable[[], object]) -> Any:
        errand = Errand(function, call_pointer)
        try:
            return run.ask(errand)
        finally:
            errand.let_go_of_call()

    try:
        answer = handler(question, call_host)
        # Unlike c_json(), this escapes a lone surrogate, which the library then shows as U+FFFD.
        call(lib.mini_agent_answer, call_pointer, json.dumps(answer, allow_nan=False).encode())
    except Aborted:
        cancelled = {"output": "The call was cancelled, and may have run in part", "is_error": True}
        lib.mini_agent_answer(call_pointer, json.dumps(cancelled).encode(), None)
    except BaseException as error:
        run.fail(error)


def _on_event(_data: None, _type: bytes, event: bytes) -> None:
    run = cast(Run, threading.current_thread())
    if run.work.wants_events:
        with contextlib.suppress(Aborted):
            run.ask(Event(**json.loads(event)))


on_call = CALLBACK(_on_call)
on_event = EVENT_CALLBACK(_on_event)


def tool_handler(tool: Tool) -> Handler:
    def handle(question: bytes, call_host: Callable[..., Any]) -> Json:
        from pydantic import ValidationError

        try:
            try:
                arguments = tool.arguments(question)
            except ValidationError as error:
                return {"output": f"Parameter validation failed:\n{faults_in(error)}", "is_error": True}
            return answer_for(call_host(lambda: tool.function(**arguments)))
        except Exception as error:
            return {"output": f"{type(error).__name__}: {error}", "is_error": True}

    return handle


def approval_handler(approve: Approve) -> Handler:
    def handle(question: bytes, call_host: Callable[..., Any]) -> Json:
        asked = Call(**json.loads(question))
        verdict = call_host(lambda: approve(asked))
        if isinstance(verdict, Defer):
            return answer_for(verdict)
        if isinstance(verdict, Deny):
            return {"deny": verdict.reason}
        if isinstance(verdict, bool):
            return {"allow": True} if verdict else {"deny": ""}
        # A string such as "no" is true, and must not allow the call.
        raise TypeError(f"approve must return True, False, Deny or Defer, not {verdict!r}")

    return handle


def check_answer(question: bytes, _call_host: Callable[..., Any]) -> Json:
    check = cast(Run, threading.current_thread()).work.check_answer
    assert check, "the library asks only in a run that wants a typed answer"
    faults = check(question)
    return {"deny": faults} if faults else {"allow": True}


def answer_for(value: object) -> Json:
    """What the library is told when a tool has returned the value."""
    if isinstance(value, str):
        return {"output": value}
    if isinstance(value, Deny):
        return {"output": value.reason or "The call was denied", "is_error": True}

    import pydantic_core

    if isinstance(value, Defer):
        return {"defer": True, "details": pydantic_core.to_jsonable_python(value.details)}
    return {"output": pydantic_core.to_json(value).decode()}


def faults_in(error: Any) -> str:
    """One line for each fault of a `ValidationError`, without the links that its own text has."""
    return "\n".join(f"- {'.'.join(map(str, fault['loc'])) or 'input'}: {fault['msg']}" for fault in error.errors())
