"""--acp on raw lines. tests/servers/test_acp.py has the rest, with the official client."""

import fcntl
import json
import select
import signal
import subprocess

from rig.replies import call
from rig.rig import alive

from .base import BUILD, Case


class Acp(Case):
    def test_a_bad_line_gets_an_error_and_harms_no_session(self):
        run = self.start("mini-agent", "--acp", HOME=str(self.rig.home))
        self.send(run, id="new", method="session/new", params={"cwd": str(self.rig.work), "mcpServers": []})
        session = self.awaited(run, "id", "new")["result"]
        for line in ("nonsense", "[" * 999, "[]", '{"id":[],"method":"x"}', "x" * (2**26 + 1), ""):
            self.type(run, line)
        self.send(run, method="unknown")
        self.send(run, id=99, result={})
        self.send(run, id=1, method="unknown")
        self.send(run, id=2, method="session/new", params={"cwd": "relative"})
        self.send(run, id=3, method="session/prompt", params={**session, "prompt": [{"type": "audio"}]})
        self.send(run, id=4, method="session/prompt", params=7)
        self.send(run, id="last", method="session/close", params=session)
        self.assertEqual(self.awaited(run, "id", "last")["result"], {})
        errors = [(line["id"], line["error"]["code"]) for line in map(json.loads, run.out.splitlines()[1:-1])]
        self.assertEqual(
            errors, [*[(None, -32700)] * 2, *[(None, -32600)] * 3, (1, -32601), *((i, -32602) for i in (2, 3, 4))]
        )

    def test_no_command_is_left_when_input_ends_or_a_signal_comes(self):
        for status in (0, 143):
            self.server.script += [call("bash", command=f"sleep 600 & echo $! >pid{status}; wait")]
            run = self.start("mini-agent", "--acp", "--session-dir", self.rig.sessions)
            self.send(run, id="new", method="session/new", params={"cwd": str(self.rig.work), "mcpServers": []})
            prompt = {**self.awaited(run, "id", "new")["result"], "prompt": [{"type": "text", "text": "Go"}]}
            self.send(run, id="first", method="session/prompt", params=prompt)
            question = self.awaited(run, "method", "session/request_permission")
            self.send(run, id=question["id"], result={"outcome": {"outcome": "selected", "optionId": "allow_once"}})
            pid = self.rig.pid_in(f"pid{status}")
            self.send(run, id="second", method="session/prompt", params=prompt)
            self.assertIn("busy", self.awaited(run, "id", "second")["error"]["message"])
            run.send(signal.SIGTERM) if status else run.process.stdin.close()
            self.assertEqual(run.wait().code, status)
            self.rig.until(lambda pid=pid: not alive(pid), "the command to end")

    def on_pipes(self):
        """Starts an agent whose output is read only while `send` waits for a line."""
        command = [BUILD / "mini-agent", "--acp", "--session-dir", self.rig.sessions]
        agent = self.enterContext(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, env=self.environment())
        )
        self.addCleanup(agent.kill)
        fcntl.fcntl(agent.stdout, fcntl.F_SETPIPE_SZ, 4096)

        def send(answer_has, **message):
            agent.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            return answer_has and json.loads(next(line for line in agent.stdout if answer_has in line))

        return agent, send

    def allow_first_call(self, send):
        opened = send(b"result", id=1, method="session/new", params={"cwd": str(self.rig.work), "mcpServers": []})
        self.session = {"sessionId": opened["result"]["sessionId"]}
        prompt = {**self.session, "prompt": [{"type": "text", "text": "Go"}]}
        question = send(b"request_permission", id=2, method="session/prompt", params=prompt)
        send(b"in_progress", id=question["id"], result={"outcome": {"outcome": "selected", "optionId": "allow_once"}})

    def test_no_command_is_left_if_the_editor_has_stopped_reading(self):
        self.server.script += [
            call("bash", command="echo $$ >pid; until [ -e go ]; do sleep 0.01; done; seq 9999; sleep 600")
        ]
        agent, send = self.on_pipes()
        self.allow_first_call(send)
        pid = self.rig.pid_in("pid")
        self.rig.file("go", "")
        self.assertTrue(select.select([agent.stdout], [], [], 60)[0])  # an update that the pipe cannot hold has begun
        agent.stdin.close()
        self.assertEqual(agent.wait(60), 0)
        self.rig.until(lambda: not alive(pid), "the command to end")

    def test_a_load_that_the_editor_does_not_take_holds_up_no_cancel_of_another_session(self):
        lines = [json.dumps({"id": str(i), "type": "user", "data": {"content": "x" * 1000}}) for i in range(5000)]
        self.rig.file("../sessions/large.jsonl", "\n".join(lines))
        self.server.script += [call("bash", command="echo $$ >pid; exec sleep 600")]
        _, send = self.on_pipes()
        self.allow_first_call(send)
        pid = self.rig.pid_in("pid")
        params = {"sessionId": "large", "cwd": str(self.rig.work), "mcpServers": []}
        send(b"user_message_chunk", id=3, method="session/load", params=params)
        send(None, method="session/cancel", params=self.session)
        self.rig.until(lambda: not alive(pid), "the command to end")
