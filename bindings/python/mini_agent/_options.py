"""From an agent's arguments to a mini_agent_options_t."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterable, Iterator

from ._callbacks import Handler, approval_handler, check_answer, on_call, tool_handler
from ._library import c_json, c_text, call, lib
from ._tools import AnyTool, Approve, SubAgent, Tool, as_list
from ._values import Json


@contextlib.contextmanager
def c_options(
    tools: Iterable[AnyTool] | None, approve: Approve | None, options: dict[str, Json], handlers: list[Handler]
) -> Iterator[ctypes.c_void_p]:
    """Adds each handler to `handlers`. The library only points to them, so keep that list as long as the agent."""
    listed = [] if tools is None else as_list(tools, "tools")
    built_in = None if tools is None else [tool for tool in listed if isinstance(tool, str)]
    pointer = ctypes.c_void_p()
    call(lib.mini_agent_options_new, c_json({**options, "tools": built_in}), ctypes.byref(pointer))
    try:
        for tool in listed:
            if isinstance(tool, SubAgent):
                _add_sub_agent(pointer, tool, handlers)
            elif not isinstance(tool, str):
                _add_tool(pointer, tool if isinstance(tool, Tool) else Tool(tool), handlers)
        if approve is not None:
            handlers.append(approval_handler(approve))
            call(lib.mini_agent_set_hook, pointer, b"approve", on_call, handlers[-1])
        call(lib.mini_agent_set_hook, pointer, b"check_answer", on_call, check_answer)
        yield pointer
    finally:
        lib.mini_agent_options_free(pointer)


def _add_tool(pointer: ctypes.c_void_p, tool: Tool, handlers: list[Handler]) -> None:
    definition = {
        "name": tool.name,
        "description": tool.description,
        "input_schema": tool.input_schema,
        "read_only": tool.read_only,
    }
    handlers.append(tool_handler(tool))
    call(lib.mini_agent_add_tool, pointer, c_json(definition), on_call, handlers[-1])


def _add_sub_agent(pointer: ctypes.c_void_p, sub_agent: SubAgent, handlers: list[Handler]) -> None:
    with c_options(sub_agent.tools, sub_agent.approve, sub_agent.options, handlers) as its_options:
        call(lib.mini_agent_add_sub_agent, pointer, c_text(sub_agent.name), c_text(sub_agent.description), its_options)
