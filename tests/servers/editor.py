"""An editor for the tests of --acp: the client of the official SDK, with every raw message checked."""

import asyncio
import contextlib
import json

import acp
from acp import schema

from e2e.base import BUILD

MODELS = {
    "session/update": schema.SessionNotification,
    "session/request_permission": schema.RequestPermissionRequest,
    "fs/read_text_file": schema.ReadTextFileRequest,
    "fs/write_text_file": schema.WriteTextFileRequest,
    "initialize": schema.InitializeResponse,
    "session/new": schema.NewSessionResponse,
    "session/load": schema.LoadSessionResponse,
    "session/list": schema.ListSessionsResponse,
    "session/close": schema.CloseSessionResponse,
    "session/prompt": schema.PromptResponse,
    "session/set_config_option": schema.SetSessionConfigOptionResponse,
    "session/set_mode": schema.SetSessionModeResponse,
}


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(inner) for key, inner in value.items() if inner is not None}
    return [without_nulls(inner) for inner in value] if isinstance(value, list) else value


class Editor:
    def __init__(self, folder):
        self.folder, self.buffers, self.choices, self.questions = folder, {}, [], []
        self.holding = asyncio.Event()  # set once it holds a request that it will never answer

    async def hold(self):
        self.holding.set()
        await asyncio.Event().wait()

    async def session_update(self, **_):
        pass

    async def request_permission(self, tool_call, options, **_):
        self.questions.append(tool_call.model_dump(mode="json", by_alias=True, exclude_none=True))
        kind = self.choices.pop(0) if self.choices else "allow_once"
        kind = await kind() if callable(kind) else kind
        if kind == "cancelled":
            return {"outcome": {"outcome": "cancelled"}}
        return {"outcome": {"outcome": "selected", "optionId": next(o.option_id for o in options if o.kind == kind)}}

    async def read_text_file(self, path, **_):
        if path not in self.buffers:
            raise acp.RequestError(-32002, "Not found")
        return {"content": await self.hold() if self.buffers[path] is None else self.buffers[path]}

    async def write_text_file(self, path, content, **_):
        self.buffers[path] = content
        return await self.hold() if content == "SLOW" else {}

    def lines(self, name):
        return [json.loads(line) for line in (self.folder / name).read_text().split("\n")[:-1]]

    def updates(self, *kinds):
        """As they were sent, in order."""
        sent = [line["params"]["update"] for line in self.lines("from-agent") if line.get("method") == "session/update"]
        return [update for update in sent if update["sessionUpdate"] in kinds]

    def text(self, kind="agent_message_chunk"):
        return "".join(update["content"].get("text", "") for update in self.updates(kind))

    def calls(self):
        """Each call, with the fields that its updates have left."""
        calls = {}
        for update in self.updates("tool_call", "tool_call_update"):
            assert (update["toolCallId"] in calls) == (update["sessionUpdate"] == "tool_call_update"), update
            calls.setdefault(update["toolCallId"], {}).update(update)
        return list(calls.values())

    def check_raw_messages(self):
        """The SDK drops what it does not understand, so each message must come through its model unchanged."""
        asked = {line["id"]: line["method"] for line in self.lines("to-agent") if {"id", "method"} <= line.keys()}
        for line in self.lines("from-agent"):
            assert line["jsonrpc"] == "2.0"
            if "error" not in line:
                method, body = (
                    (line["method"], line["params"]) if "method" in line else (asked[line["id"]], line["result"])
                )
                again = MODELS[method].model_validate(body).model_dump(mode="json", by_alias=True, exclude_unset=True)
                assert without_nulls(again) == without_nulls(body), (again, body)


@contextlib.asynccontextmanager
async def connected(case, *flags, files=False, writes=True, **env):
    editor = Editor(case.rig.root)
    # Unlike tee, the loop has saved a line before the editor gets it.
    script = """tee "$0/to-agent" | "$@" 2>"$0/errors" |
        while IFS= read -r line; do printf '%s\\n' "$line" >>"$0/from-agent"; printf '%s\\n' "$line"; done"""
    (case.rig.root / "from-agent").write_text("")
    command = ["-c", script, case.rig.root, BUILD / "mini-agent", "--acp", "--session-dir", case.rig.sessions, *flags]
    env = {"HOME": str(case.rig.home), **env}  # the SDK would pass on the real one
    async with acp.spawn_agent_process(editor, "bash", *map(str, command), env=case.environment(**env)) as (agent, _):
        offers = schema.ClientCapabilities.model_validate(
            {
                "fs": {"readTextFile": files, "writeTextFile": files and writes},
                "session": {"notices": {}, "compaction": {}},
            }
        )
        assert (await agent.initialize(1, client_capabilities=offers)).protocol_version == 1
        yield agent, editor
    editor.check_raw_messages()
