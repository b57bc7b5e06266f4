"""What the Messages API refuses with a 400, as one function.

tests/support/rules.cpp has the same rules for the unit tests, and requests.jsonl holds both to them.
"""

from __future__ import annotations

import base64
import hashlib
import json
import re
from typing import Any

Json = dict[str, Any]

TOOL_ID = re.compile(r"[a-zA-Z0-9_-]+")
TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")
IMAGE_MAGIC = {"image/png": b"\x89PNG", "image/jpeg": b"\xff\xd8", "image/gif": b"GIF8", "image/webp": b"RIFF"}
BODY_FIELDS = {"model", "max_tokens", "messages", "system", "stream", "tools", "tool_choice", "stop_sequences"}
BODY_FIELDS |= {"thinking", "output_config", "cache_control", "metadata", "container"}
BLOCK_FIELDS = {
    "text": {"text", "citations"},
    "image": {"source"},
    "document": {"source", "title"},
    "tool_use": {"id", "name", "input", "caller"},
    "tool_result": {"tool_use_id", "content", "is_error"},
    "thinking": {"thinking", "signature"},
    "redacted_thinking": {"data"},
}


class Refused(Exception):
    """The request breaks a rule; the text says which."""


def blocks(message: Json) -> list[Json]:
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def turns(messages: list[Json]) -> list[Json]:
    """Joins neighbours of one role, as the API does."""
    joined: list[Json] = []
    for message in messages:
        if joined and joined[-1]["role"] == message["role"]:
            joined[-1]["content"] += blocks(message)
        else:
            joined.append({"role": message["role"], "content": list(blocks(message))})
    return joined


def parse(raw: bytes) -> Json:
    try:
        body = json.loads(raw.decode("utf-8"))
        json.dumps(body, ensure_ascii=False).encode("utf-8")  # fails on a lone surrogate
    except ValueError as error:
        raise Refused(f"the request body is not valid JSON: {error}") from error
    return body


def check(body: Json) -> None:
    _need(isinstance(body.get("model"), str) and body["model"], "model: field required")
    _need(isinstance(body.get("max_tokens"), int) and body["max_tokens"] > 0, "max_tokens: must be positive")
    _need(body.get("messages"), "messages: at least one message is required")
    _need(set(body) <= BODY_FIELDS and None not in body.values(), "unknown keys and nulls are not permitted")
    _check_tools(body.get("tools") or [])
    for block in blocks({"content": body.get("system")}):
        _check_block(block, "system")
    for i, message in enumerate(body["messages"]):
        _need(set(message) <= {"role", "content"}, f"messages.{i}: extra inputs are not permitted")
        _need(message.get("role") in ("user", "assistant"), f"messages.{i}.role: unexpected role")
        _need(blocks(message), f"messages.{i}: all messages must have non-empty content")
        for block in blocks(message):
            _check_block(block, f"messages.{i}")
    _check_order(turns(body["messages"]))
    _need(_count_cache_marks(body) <= 4, "at most 4 blocks may carry cache_control")


def signature(body: Json, upto: int) -> str:
    """Binds a thinking block to the system prompt, the tools and the first `upto` turns."""
    parts = [*(body.get("tools") or []), *blocks({"content": body.get("system")})]
    parts += [b for turn in turns(body["messages"])[:upto] for b in turn["content"] if "thinking" not in b["type"]]
    plain = [{key: value for key, value in part.items() if key != "cache_control"} for part in parts]
    return "bound" + hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()


def has_stale_thinking(body: Json) -> bool:
    return any(
        block.get("signature", "").startswith("bound") and block["signature"] != signature(body, i)
        for i, turn in enumerate(turns(body["messages"]))
        for block in turn["content"]
    )


def _need(condition: object, complaint: str) -> None:
    if not condition:
        raise Refused(complaint)


def _check_tools(tools: list[Json]) -> None:
    names = [tool.get("name", "") for tool in tools]
    _need(len(set(names)) == len(names), "tools: tool names must be unique")
    for tool in tools:
        _need(TOOL_NAME.fullmatch(tool.get("name", "")), "tools: name does not match the pattern")
        if "type" not in tool:  # a server tool has no schema
            schema = tool["input_schema"]
            is_plain = schema.get("type") == "object" and not {"oneOf", "anyOf", "allOf"} & set(schema)
            _need(is_plain, "tools: input_schema must be a plain object")


def _check_block(block: Json, where: str) -> None:
    kind = block.get("type")
    _need(kind in BLOCK_FIELDS, f"{where}: unknown block type {kind!r}")
    extra = set(block) - BLOCK_FIELDS[kind] - {"type", "cache_control"}
    _need(not extra, f"{where}: extra inputs are not permitted: {sorted(extra)}")
    if kind == "text":
        _need(block.get("text", "").strip(), f"{where}: text blocks must contain non-whitespace text")
    elif kind == "tool_use":
        _need(TOOL_ID.fullmatch(block.get("id", "")), f"{where}: tool_use.id does not match the pattern")
        _need(TOOL_NAME.fullmatch(block.get("name", "")), f"{where}: tool_use.name does not match the pattern")
        _need(isinstance(block.get("input"), dict), f"{where}: tool_use.input must be an object")
    elif kind == "tool_result":
        _need(blocks(block) or not block.get("is_error"), f"{where}: content cannot be empty if is_error is true")
        for inner in block["content"] if isinstance(block.get("content"), list) else []:
            _check_block(inner, where)
            _need("cache_control" not in inner, f"{where}: no cache_control inside a result's content")
            _need(inner["type"] == "text" or not block.get("is_error"), f"{where}: an error result must be text")
    elif kind == "thinking":
        _need(block.get("signature"), f"{where}: invalid signature in thinking block")
        _need("cache_control" not in block, f"{where}: a thinking block cannot carry cache_control")
    elif kind == "image":
        source = block["source"]
        magic = IMAGE_MAGIC.get(source.get("media_type"))
        _need(len(source["data"]) <= 5 * 2**20, f"{where}: image exceeds 5 MB maximum")
        _need(magic and base64.b64decode(source["data"]).startswith(magic), f"{where}: image does not match its type")


def _check_order(joined: list[Json]) -> None:
    _need(joined[0]["role"] == "user", "messages: the first message must use the user role")
    _need(joined[-1]["role"] == "user", "messages: the conversation must end with a user message")
    seen: set[str] = set()
    owed: list[str] = []
    for i, turn in enumerate(joined):
        kinds = [block["type"] for block in turn["content"]]
        misplaced = "tool_result" if turn["role"] == "assistant" else "tool_use"
        _need(misplaced not in kinds, f"turn {i}: {misplaced} has the wrong role")
        _need(kinds[-1] != "thinking", f"turn {i}: the final block cannot be thinking")
        if turn["role"] == "assistant":
            owed = [block["id"] for block in turn["content"] if block["type"] == "tool_use"]
            _need(len(set(owed) - seen) == len(owed), f"turn {i}: tool_use ids must be unique")
            seen.update(owed)
            continue
        paid = [block["tool_use_id"] for block in turn["content"] if block["type"] == "tool_result"]
        _need(set(owed) <= set(paid), f"turn {i}: tool_use ids were found without tool_result blocks right after")
        _need(sorted(paid) == sorted(owed), f"turn {i}: unexpected or repeated tool_use_id in tool_result blocks")
        _need(set(kinds[: len(paid)]) <= {"tool_result"}, f"turn {i}: tool_result blocks must come first")


def _count_cache_marks(body: Json) -> int:
    holders = [body, *(body.get("tools") or []), *blocks({"content": body.get("system")})]
    holders += [block for message in body["messages"] for block in blocks(message)]
    return sum("cache_control" in holder for holder in holders)
