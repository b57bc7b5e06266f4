"""The C library that lies beside this file. mini_agent.h has the contract of each function."""

from __future__ import annotations

import ctypes
import json
import os
import sys
from ctypes import POINTER, c_char_p, c_int, c_void_p, py_object
from typing import Any

from ._values import AgentError, Json

_ERROR = 1
_SUFFIX = {"win32": "dll", "darwin": "dylib"}.get(sys.platform, "so")

# ctypes lets go of the GIL during each call of a CDLL.
lib = ctypes.CDLL(os.path.join(os.path.dirname(__file__), f"libmini_agent.{_SUFFIX}"))

CALLBACK = ctypes.CFUNCTYPE(None, py_object, c_char_p, c_void_p)
EVENT_CALLBACK = ctypes.CFUNCTYPE(None, c_void_p, c_char_p, c_char_p)


def _declare(name: str, returns: Any, *takes: Any) -> None:
    function = getattr(lib, f"mini_agent_{name}")
    function.restype = returns
    function.argtypes = takes


_OUT = POINTER(c_void_p)
_declare("version", c_char_p)
_declare("free", None, c_void_p)
_declare("options_new", c_int, c_char_p, _OUT, _OUT)
_declare("options_free", None, c_void_p)
_declare("add_tool", c_int, c_void_p, c_char_p, CALLBACK, py_object, _OUT)
_declare("add_sub_agent", c_int, c_void_p, c_char_p, c_char_p, c_void_p, _OUT)
_declare("set_hook", c_int, c_void_p, c_char_p, CALLBACK, py_object, _OUT)
_declare("answer", c_int, c_void_p, c_char_p, _OUT)
_declare("is_aborted", c_int, c_void_p)
_declare("open", c_int, c_void_p, c_char_p, _OUT, _OUT)
_declare("close", c_int, c_void_p, _OUT)
_declare("on_event", c_int, c_void_p, EVENT_CALLBACK, c_void_p, _OUT)
_declare("prompt", c_int, c_void_p, c_char_p, c_char_p, c_void_p, _OUT)
_declare("resume", c_int, c_void_p, c_char_p, c_void_p, _OUT)
_declare("decide", c_int, c_void_p, c_char_p, c_char_p, _OUT)
_declare("steer", c_int, c_void_p, c_char_p, _OUT)
_declare("follow_up", c_int, c_void_p, c_char_p, _OUT)
_declare("undo", c_int, c_void_p, c_char_p, c_void_p, _OUT)
_declare("redo", c_int, c_void_p, c_char_p, c_void_p, _OUT)
_declare("compact", c_int, c_void_p, c_void_p, _OUT)
_declare("get", c_int, c_void_p, c_char_p, _OUT)
_declare("cancel_new", c_void_p)
_declare("cancel", None, c_void_p)
_declare("cancel_free", None, c_void_p)


def call(function: Any, *arguments: object) -> Json:
    """Calls a function whose last parameter is `error` or `result`, and returns that or raises it."""
    text = c_void_p()
    try:
        status = function(*arguments, ctypes.byref(text))
        reply = json.loads(ctypes.string_at(text)) if text else None
    finally:
        lib.mini_agent_free(text)
    if status == _ERROR:
        raise AgentError.from_json(reply) if reply else MemoryError()
    return reply


def c_text(text: str) -> bytes:
    """A lone surrogate is passed on, so that the library reports it as invalid UTF-8."""
    if not isinstance(text, str):
        raise TypeError(f"Expected a str, but got {type(text).__name__}")
    if "\0" in text:
        raise AgentError.invalid_argument("The text has a NUL character")
    return text.encode(errors="surrogatepass")


def c_json(value: Json) -> bytes:
    return c_text(json.dumps(value, ensure_ascii=False, allow_nan=False, default=_path_as_text))


def _path_as_text(value: object) -> object:
    if not isinstance(value, os.PathLike):
        raise TypeError(f"A value of the type {type(value).__name__} cannot be written as JSON")
    return os.fspath(value)


class Cancel:
    """A mini_agent_cancel_t that lives as long as this object."""

    def __init__(self) -> None:
        self.pointer: int | None = lib.mini_agent_cancel_new()
        self._free = lib.mini_agent_cancel_free  # the module's names may be gone when Python exits

    def set(self) -> None:
        lib.mini_agent_cancel(self.pointer)

    def __del__(self) -> None:
        # Another finalizer in the same cycle may still call set(), which does nothing for NULL.
        pointer, self.pointer = self.pointer, None
        self._free(pointer)
