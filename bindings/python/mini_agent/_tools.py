"""What an agent can offer the model: functions, built-in tools and sub-agents."""

from __future__ import annotations

import functools
import inspect
import json
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeAlias, TypeVar, cast, get_type_hints

from ._values import Call, Defer, Deny, Json

Item = TypeVar("Item")
Verdict: TypeAlias = bool | Deny | Defer
Approve: TypeAlias = Callable[[Call], Verdict | Awaitable[Verdict]]


def coding_tools() -> list[str]:
    """The names of the built-in tools that an agent has by default. "list_dir" is a further one."""
    return ["bash", "read", "write", "edit"]


class Tool:
    """A function as a tool. A bare function is wrapped in one, so use this only to change the defaults.

    The parameters' types give the schema, and the docstring is the description. With `read_only`, undo does not
    scan the folder around its calls.
    """

    def __init__(
        self,
        function: Callable[..., object],
        *,
        name: str | None = None,
        description: str | None = None,
        read_only: bool = False,
    ) -> None:
        # The model could change what a partial has bound. Since Python 3.14 that counts as a routine.
        if not inspect.isroutine(function) or isinstance(function, functools.partial):
            raise TypeError(f"A tool must be a function, a method or the name of a built-in tool, not {function!r}")
        if inspect.isasyncgenfunction(function):
            raise TypeError(f"The tool {function.__name__} must return its result, and not yield it")
        self.function = function
        self.name = name or function.__name__
        self.description = (inspect.getdoc(function) or "") if description is None else description
        self.read_only = read_only
        self._parameters = _adapter_for_parameters(function)
        # JSON has no infinity, which a default may be.
        schema = json.dumps(self._parameters.json_schema())
        self.input_schema: Json = json.loads(schema, parse_constant=lambda _: None)

    def arguments(self, written: bytes) -> dict[str, object]:
        """Reads the model's input, or raises pydantic's `ValidationError`."""
        arguments: dict[str, object] = self._parameters.validate_json(written)
        return arguments


def _adapter_for_parameters(function: Callable[..., object]) -> Any:
    """Given a function, pydantic checks its arguments and calls it. This one only returns them."""
    import pydantic  # only here, as it takes longer to import than a short run takes

    def collect(**arguments: object) -> dict[str, object]:
        return arguments

    try:
        parameters = list(inspect.signature(function).parameters.values())
        collect.__annotations__ = {one.name: one.annotation for one in parameters if one.annotation is not one.empty}
        names = getattr(inspect.unwrap(function), "__globals__", {})
        collect.__annotations__ = get_type_hints(collect, names, include_extras=True)
    except NameError as error:
        raise TypeError(f"A type in the tool {function.__name__} is not known in its module: {error}") from error
    for parameter in parameters:
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
            raise TypeError(f"The tool {function.__name__} must take its parameter {parameter.name!r} by name")
    vars(collect)["__signature__"] = inspect.Signature(parameters)
    return pydantic.TypeAdapter(cast(Any, collect))


def as_list(values: Iterable[Item], name: str) -> list[Item]:
    if isinstance(values, str):
        raise TypeError(f"{name} must be a list, not a str")
    return list(values)


class SubAgent:
    """A tool that gives a task to a fresh agent, and returns its last reply.

    It has its parent's server, folder, sandbox and undo. It has its parent's model, built-in tools and `approve`
    unless it is given its own. If one of its calls waits, the parent pauses.
    """

    def __init__(
        self,
        name: str,
        description: str,
        *,
        tools: Iterable[AnyTool] | None = None,
        approve: Approve | None = None,
        **options: Json,
    ) -> None:
        self.name = name
        self.description = description
        self.tools = None if tools is None else as_list(tools, "tools")
        self.approve = approve
        self.options = options


AnyTool: TypeAlias = str | Callable[..., object] | Tool | SubAgent
