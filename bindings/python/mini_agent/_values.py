"""What an agent gives back, and what a hook or a tool may answer."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Generic

from typing_extensions import TypeVar

Json = Any
Answer = TypeVar("Answer", default=None)


@dataclass(frozen=True)
class Usage:
    """Token counts. `input_tokens` leaves out what was read from the cache or written to it."""

    input_tokens: int
    output_tokens: int
    cache_read_input_tokens: int
    cache_creation_input_tokens: int


@dataclass(frozen=True)
class Event:
    """Something that happens in a run, such as the type "text_delta" with the data {"text": "Hello"}."""

    type: str
    data: dict[str, Json]
    timestamp: float


@dataclass(frozen=True)
class Call:
    """The model calls a tool. In an approval of write or edit, `preview` is the diff."""

    id: str
    name: str
    input: Json
    preview: str = ""


@dataclass(frozen=True)
class WaitingCall:
    """A call at which a run has paused. Pass its `id` to `allow`, `deny` or `answer`."""

    id: str
    name: str
    input: Json
    needs_result: bool  # the tool has deferred its result; otherwise the call waits for approval
    is_decided: bool  # all that it lacks is `resume`
    folder: str
    details: Json  # what `Defer` was given
    parents: list[Call]  # if this is a sub-agent's call, those that have led to it

    @staticmethod
    def from_json(json: Json) -> WaitingCall:
        return WaitingCall(**{**json, "parents": [Call(**call) for call in json["parents"]]})


@dataclass(frozen=True)
class Deny:
    """Return this from `approve` or from a tool to turn the call down, and to tell the model why."""

    reason: str = ""


@dataclass(frozen=True)
class Defer:
    """Return this from `approve` or from a tool to pause the run. `details` are saved with the question."""

    details: Json = None


@dataclass(frozen=True)
class Result(Generic[Answer]):
    """How a run has ended. Its `reason` is "completed" or "paused", unless it belongs to an `AgentError`."""

    reason: str
    text: str  # of the run's last reply
    usage: Usage
    waiting: list[WaitingCall]
    undelivered: list[str]  # from `steer` and `follow_up`, and cancelled or not reached
    _answers: tuple[Answer, ...] = field(default=(), repr=False)  # one or none, as None may be an answer

    @property
    def paused(self) -> bool:
        return self.reason == "paused"

    @property
    def answer(self) -> Answer:
        """The typed answer. It raises `ValueError` if the run has not completed, or has not asked for one."""
        if self.reason != "completed":
            raise ValueError(f"The run has no answer, as it has ended with the reason {self.reason!r}")
        if not self._answers:
            raise ValueError("The run has no typed answer. Pass answer= to prompt(), and again to resume()")
        return self._answers[0]

    @staticmethod
    def from_json(json: Json, answers: tuple[Any, ...] = ()) -> Result[Any]:
        waiting = [WaitingCall.from_json(call) for call in json["waiting"]]
        undelivered = [message["text"] for message in json["undelivered"]]
        return Result(json["reason"], json["text"], Usage(**json["usage"]), waiting, undelivered, answers)


@dataclass(frozen=True)
class Undone:
    """What an undo or a redo has done, or would do. Paths in the working folder are relative to it."""

    prompt: str
    restored: list[str]
    removed: list[str]
    kept: list[str]  # left as they are: without a copy, spared, or ignored by git and changed by someone else
    gone: list[str]  # those of `kept` that the prompt has removed or replaced, and that do not come back
    spared: list[str]  # those of `kept` that are new, but may be the last copy of something older
    conflicts: list[str]  # only after a dry run: someone else has changed these
    copies: dict[str, str]  # for each file that was replaced or removed, where the journal has what it held
    lasting_calls: list[Call]  # what these have done outside the working folder's files stays
    warnings: list[str]

    @staticmethod
    def from_json(json: Json) -> Undone:
        return Undone(**{**json, "lasting_calls": [Call(**call) for call in json["lasting_calls"]]})


class AgentError(Exception):
    """A failure of the library. `kind` says which, such as "auth", "network", "aborted" or "conflict"."""

    kind = "other"
    message = ""
    status = 0  # the HTTP status, if a server has answered
    type = ""  # the API's name for the error
    request_id = ""
    hint = ""
    result: Result[Any] | None = None  # of a run, with its cost and its last words

    @staticmethod
    def from_json(json: Json) -> AgentError:
        fields = dict(json["error"])
        error = AgentError(fields.pop("text"))
        vars(error).update(fields)
        if "reason" in json:
            error.result = Result.from_json(json)
        return error

    @staticmethod
    def invalid_argument(message: str) -> AgentError:
        return AgentError.from_json({"error": {"kind": "invalid_argument", "message": message, "text": message}})
