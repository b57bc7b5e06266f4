"""An editor on raw lines. Like real ones, it gives text with LF endings, and saves what it is sent."""

import json
from pathlib import Path

from .base import Case


class Editor:
    def __init__(self, case, *flags, offers=None, **env):
        self.case, self.seen, self.buffers, self.requests = case, [], {}, 0
        self.run = case.start("mini-agent", "--acp", *flags, **env)
        files = {"fs": {"readTextFile": True, "writeTextFile": True}}
        self.ask("initialize", protocolVersion=1, clientCapabilities={**files, **(offers or {})})
        self.opened = self.ask("session/new", cwd=str(case.rig.work), mcpServers=[])["result"]
        self.id = self.opened["sessionId"]

    def read(self, path):
        return self.buffers[path.name] if path.name in self.buffers else path.read_text(encoding="utf-8-sig")

    def write(self, path, text):
        self.buffers[path.name] = text
        path.write_text(text)

    def serve(self, method, params):
        if method == "fs/read_text_file":
            return {"content": self.read(Path(params["path"]))}
        if method == "fs/write_text_file":
            return self.write(Path(params["path"]), params["content"])
        return {"outcome": {"outcome": "selected", "optionId": "allow_once"}}

    def pump(self):
        for line in self.run.out.split("\n")[len(self.seen) : -1]:
            message = json.loads(line)
            self.seen.append(message)
            if "method" in message and "id" in message:
                try:
                    self.case.send(self.run, id=message["id"], result=self.serve(message["method"], message["params"]))
                except OSError as error:
                    self.case.send(self.run, id=message["id"], error={"code": -32002, "message": str(error)})

    def until(self, condition, what):
        self.case.rig.until(lambda: self.pump() or condition(), what, 60)

    def request(self, method, **params):
        self.requests += 1
        self.case.send(self.run, id=f"e{self.requests}", method=method, params=params)
        return f"e{self.requests}"

    def answer(self, request):
        self.until(lambda: any(message.get("id") == request for message in self.seen), f"the answer to {request}")
        return next(message for message in self.seen if message.get("id") == request)

    def ask(self, method, **params):
        return self.answer(self.request(method, **params))

    def begin(self, *script, text="Go"):
        self.case.server.script += script
        return self.request("session/prompt", sessionId=self.id, prompt=[{"type": "text", "text": text}])

    def prompt(self, *script, text="Go"):
        return self.answer(self.begin(*script, text=text))

    def cancel(self):
        self.case.send(self.run, method="session/cancel", params={"sessionId": self.id})

    def choose(self, option, value):
        return self.ask("session/set_config_option", sessionId=self.id, configId=option, value=value)

    def load(self, session):
        self.id = session
        return self.ask("session/load", sessionId=session, cwd=str(self.case.rig.work), mcpServers=[])

    def sent(self, method):
        return [message["params"] for message in self.seen if message.get("method") == method]

    def updates(self, *kinds):
        updates = [params["update"] for params in self.sent("session/update")]
        return [update for update in updates if update["sessionUpdate"] in kinds]

    def calls(self):
        """Each call, with the fields that its updates have left."""
        calls = {}
        for update in self.updates("tool_call", "tool_call_update"):
            calls.setdefault(update["toolCallId"], {}).update(update)
        return list(calls.values())

    def close(self):
        self.run.process.stdin.close()
        self.case.assertEqual(self.run.wait().code, 0, self.run.err)


class EditorCase(Case):
    def results(self):
        return [result["text"] for result in self.server.requests[-1].results]
