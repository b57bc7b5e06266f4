"""Hubs that share their conversations through a real PostgreSQL on loopback."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import threading
from pathlib import Path

from e2e.base import Case
from e2e.test_hub import line, prompts
from local_model.servers import free_port
from rig.replies import call, say

BIN = Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip())
USER = {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses to run as root


class Postgres:
    def __init__(self, case):
        self.case, self.port = case, free_port()
        self.url = f"postgresql://test@127.0.0.1:{self.port}/postgres"
        self.folder = case.enterContext(tempfile.TemporaryDirectory(prefix="mini_agent-postgres-"))
        if USER:
            shutil.chown(self.folder, **USER)
        initdb = [BIN / "initdb", "--no-sync", "-E", "UTF8", "--locale=C", "-A", "trust", "-U", "test", self.folder]
        subprocess.run(initdb, check=True, capture_output=True, cwd="/", **USER)
        self.start()
        case.addCleanup(self.crash)

    def start(self):
        command = [BIN / "postgres", "-D", self.folder, "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd="/", **USER)
        ready = [BIN / "pg_isready", "-q", "-d", self.url]
        self.case.rig.until(lambda: subprocess.run(ready).returncode == 0, "PostgreSQL", 60)

    def crash(self):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def conversations(self):
        query = "select json_agg(line::json order by number) from mini_agent_lines group by chat"
        rows = subprocess.check_output([BIN / "psql", "-XAt0c", query, self.url], text=True)
        return [json.loads(row) for row in rows.split("\0") if row]


def said_in(entry):
    content = entry["data"].get("content", "")
    return content if isinstance(content, str) else content[0]["text"]


class HubsOnPostgres(Case):
    def setUp(self):
        super().setUp()
        self.database = Postgres(self)

    def hub(self, lines, *flags):
        run = self.start("hub", "--postgres", self.database.url, *flags)
        self.type(run, "\n".join(lines))
        return run

    def replies(self, run):
        return [json.loads(reply) for reply in run.out.split("\n")[:-1]]

    def whole_conversations(self):
        """Each must be one chain, in which every answer follows its own prompt: two writers would break that."""
        conversations = self.database.conversations()
        for entries in conversations:
            self.assertEqual(
                [entry["parent_id"] for entry in entries], [None, *(entry["id"] for entry in entries[:-1])]
            )
            said = [said_in(entry) for entry in entries if entry["type"] != "meta"]
            for before, text in zip(["", *said], said, strict=False):
                self.assertTrue(not text.startswith("re ") or text == f"re {before}", said)
        return [[said_in(entry) for entry in entries if entry["type"] != "meta"] for entries in conversations]

    def test_its_store_passes_the_checks_for_stores(self):
        run = self.finish("store-check", "postgres", self.database.url)
        self.assertEqual(run.code, 0, run.err)

    def test_a_database_that_cannot_be_reached_is_one_line(self):
        run = self.finish("hub", "--postgres", f"postgresql://127.0.0.1:{free_port()}/none")
        self.assertEqual((run.code, run.err.count("\n")), (1, 1))

    def test_two_hubs_a_kill_and_a_restart_of_the_database_lose_no_entry(self):
        asked = []

        def answer(request):
            asked.append(prompts(request)[-1])
            return say(f"re {prompts(request)[-1]}")

        self.server.fallback = answer
        first, second = (
            self.hub([line(str(chat), f"{hub}/{chat}/{i}") for i in range(30) for chat in range(8)]) for hub in "AB"
        )
        self.rig.until(lambda: len(asked) > 60, "the first answers", 120)
        self.database.crash()
        self.database.start()
        self.rig.until(lambda: len(asked) > 160, "answers after the restart", 120)
        first.send(signal.SIGKILL)
        second.process.stdin.close()
        self.assertEqual(second.wait(300).code, 0)

        saved = [text for conversation in self.whole_conversations() for text in conversation]
        answers = [reply["text"] for run in (first, second) for reply in self.replies(run) if "text" in reply]
        self.assertEqual(len(saved), len(set(saved)))
        self.assertEqual(set(asked + answers) - set(saved), set())
        self.assertEqual(len(self.replies(second)), 240)
        self.assertLessEqual(sum("error" in reply for reply in self.replies(second)), 8)  # one a chat, at the restart

    def test_a_hub_sees_what_another_has_added_since_its_last_message(self):
        self.server.fallback = lambda request: say(f"re {prompts(request)[-1]}")
        first, second = self.hub([]), self.hub([])
        for hub, text in ((first, "A"), (first, "B"), (second, "C"), (first, "D")):
            self.type(hub, line("x", text))
            self.rig.until(lambda hub=hub, text=text: f"re {text}" in hub.out, f"the answer to {text}", 60)
        self.assertEqual(self.whole_conversations(), [[said for text in "ABCD" for said in (text, f"re {text}")]])

    def test_a_hub_that_lost_its_lock_in_mid_run_does_not_write_over_another(self):
        go_on = threading.Event()
        self.addCleanup(go_on.set)
        self.server.script += [say("re SLOW", wire=lambda events: [go_on.wait, *events]), say("re QUICK")]
        slow = self.hub([line("x", "SLOW")])
        self.rig.until(lambda: self.server.requests, "the first request")
        self.database.crash()
        self.database.start()
        quick = self.hub([line("x", "QUICK")])
        self.rig.until(lambda: self.replies(quick), "the second hub's answer", 60)
        go_on.set()
        self.rig.until(lambda: self.replies(slow), "the first hub's answer", 60)
        self.assertIn("error", self.replies(slow)[0])
        self.assertEqual(self.whole_conversations(), [["SLOW", "QUICK", "re QUICK"]])

    def test_a_question_outlives_a_kill_and_runs_once_though_two_hubs_are_told_to_allow_it(self):
        self.server.script += [call("bash", command="echo ran >>log"), say("Deployed.")]
        first = self.hub([line("x", "Deploy")], "--ask")
        self.rig.until(lambda: self.replies(first), "the question", 60)
        first.send(signal.SIGKILL)
        first.wait()
        allow = json.dumps({"channel": "c", "chat": "x", "allow": self.replies(first)[0]["question"]["id"]})
        others = [self.hub([allow], "--ask") for _ in range(2)]
        self.rig.until(lambda: all(self.replies(hub) for hub in others), "both answers", 60)
        self.assertCountEqual([self.replies(hub)[0].get("text") for hub in others], ["Deployed.", None])
        self.assertEqual((self.rig.work / "log").read_text(), "ran\n")
