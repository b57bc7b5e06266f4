"""What the command line does without flags, and what a session keeps."""

import json
import re

from rig.replies import call, event, fail, say

from .base import Case
from .tmux import Tmux


class DefaultsCase(Case):
    def agent(self, *words, status=0, **env):
        run = self.finish("mini-agent", *words, **env)
        self.assertEqual(run.code, status, run.err)
        return run

    def sessions(self):
        return sorted(self.rig.home.rglob("*.jsonl"))

    def exists(self, name):
        return (self.rig.work / name).exists()


class Defaults(DefaultsCase):
    def test_a_plain_run_has_the_rules_and_the_bare_flags_work_on_it(self):
        rules = self.rig.file("AGENTS.md", "THE-RULE")
        self.server.script += [say("Older."), call("bash", command="rm AGENTS.md"), say("Done.")]
        self.agent("OLDER")
        self.agent("NEWER")
        self.assertIn("THE-RULE", str(self.server.requests[1].body["system"]))
        self.assertNotIn("OLDER", self.server.requests[1].history)
        self.assertEqual([line.split()[-1] for line in self.agent("--list").out.splitlines()], ["NEWER", "OLDER"])
        self.assertIn("user: NEWER", self.agent("--tree").out)
        self.assertIn("[Tokens: ", self.agent("--usage").out)
        self.agent("--undo")
        self.assertEqual(rules.read_text(), "THE-RULE")
        self.agent("--redo")
        self.assertFalse(rules.exists())

    def test_both_can_be_turned_off(self):
        self.rig.file("AGENTS.md", "THE-RULE")
        self.server.script += [call("write", path="f", content=""), say("Done.")]
        self.agent("--no-context", "--no-session", "Go")
        self.assertNotIn("THE-RULE", str(self.server.requests[0].body))
        self.assertEqual(list(self.rig.home.iterdir()), [])
        self.assertIn("no session", self.agent("--undo", status=1).err)

    def test_without_a_state_folder_only_a_plain_run_goes_on(self):
        for home in ("", str(self.rig.file("../no-folder", ""))):
            self.server.script += [call("bash", command="touch ran"), say("Done.")]
            self.assertIn("cannot be undone", self.agent("Go", HOME=home).err)
            (self.rig.work / "ran").unlink()
            for flag in ("-c", "--pause"):
                self.agent(flag, "Go", HOME=home, status=1)

    def test_c_alone_finishes_a_run_and_never_sends_the_default_question(self):
        self.server.script += [call("bash", command="true"), say("Done.")]
        self.agent("--max-turns", "1", "Go", status=3)
        self.assertEqual(self.agent("-c").out, "Done.\n")
        self.assertIn("no unfinished run", self.agent("-c").err)
        self.agent("--undo")
        self.agent("-c")
        self.agent("--redo")
        self.assertEqual(len(self.server.requests), 2)
        self.assertNotIn("What files", self.server.requests[1].history)

    def test_a_terminal_gets_i_and_saves_nothing_without_a_prompt(self):
        terminal = Tmux(self)
        terminal.expect(">", at_end=True)
        terminal.type("Enter", "C-d")
        terminal.expect("[exit 0]")
        self.assertEqual((self.sessions(), self.server.requests), ([], []))

    def test_enter_goes_on_after_an_error_and_not_after_ctrl_c(self):
        self.server.script += [
            fail(401, "authentication_error", "No."),
            call("bash", command="echo $$ >pid; sleep 600"),
        ]
        self.server.script += [say("Next.")]
        terminal = Tmux(self)
        terminal.type("TASK", "Enter")
        terminal.expect("to go on with it.]\n>", at_end=True)
        terminal.type("Enter")
        self.rig.pid_in("pid")
        self.assertEqual(self.server.requests[1].turns, self.server.requests[0].turns)
        terminal.type("C-c")
        terminal.expect("tokens]\n>", at_end=True)
        terminal.type("Enter", "OTHER", "Enter")
        terminal.expect("Next.")
        self.assertIn("OTHER", self.server.requests[2].history)

    def test_compact_summarises_now_and_a_prompt_may_follow(self):
        self.server.script += [say("Ok.") for _ in range(7)]
        self.agent("One")
        for _ in range(4):
            self.agent("-c", "More")
        self.assertIn("[Compacted from", self.agent("--compact").err)
        self.assertEqual((len(self.server.summaries), len(self.server.requests)), (1, 5))
        self.agent("-c", "More")
        self.assertEqual(self.agent("--compact", "LAST").out, "Ok.\n")
        self.assertEqual(len(self.server.summaries), 2)
        self.assertIn("LAST", self.server.requests[-1].history)

    def test_cached_tokens_are_counted_and_shown(self):
        def cached(events):
            start = json.loads(events[0].split(b"data: ")[1])
            start["message"]["usage"].update(
                input_tokens=3, cache_creation_input_tokens=60_000, cache_read_input_tokens=500
            )
            return [event(start), *events[1:]]

        self.server.script += [say("Ok.", wire=cached)]
        for line in (self.agent("Go").err, self.agent("--usage").out):
            total, *parts = map(int, re.findall(r"\d+", line))
            self.assertEqual(total, sum(parts))
            self.assertIn("| Cache read: 500 | Cache write: 60000]", line)


class KeptSettings(DefaultsCase):
    def tools_and_model(self):
        body = self.server.requests[-1].body
        return [tool["name"] for tool in body["tools"]], body["model"]

    def replace_settings(self, value):
        (file,) = self.sessions()
        first, rest = file.read_text().split("\n", 1)
        entry = json.loads(first)
        self.assertEqual(entry["data"]["name"], "mini-agent.settings")
        entry["data"]["value"] = value
        file.write_text(json.dumps(entry) + "\n" + rest)

    def test_a_paused_session_pauses_again_until_a_flag_lifts_that_even_after_an_undo(self):
        self.server.script += [call("bash", command="touch ran")] * 4 + [say("Done.")]
        self.agent("--pause", "Go", status=4)
        self.assertIn("Kept from the session: --pause]", self.agent("-c", "Why?", status=4).err)
        for _ in range(2):
            self.agent("--undo")
        self.agent("-c", "Again", status=4)
        self.assertFalse(self.exists("ran"))
        self.agent("-c", "--no-ask", "Do it")
        self.assertTrue(self.exists("ran"))

    def test_a_waiting_call_restricts_a_session_that_has_no_settings(self):
        self.server.script += [call("bash", command="touch ran")] * 2
        self.agent("--pause", "Go", status=4)
        self.replace_settings(None)
        self.agent("-c", "Why?", status=4)
        self.assertFalse(self.exists("ran"))

    def test_tools_and_model_are_kept_until_flags_change_them(self):
        self.server.script += [call("write", path="f", content=""), say("Done."), say("Ok."), say("Ok.")]
        self.agent("--pause", "--tools", "write,list_dir", "--model", "mine", "Go", status=4)
        self.agent("--allow")
        self.assertEqual(self.tools_and_model(), (["write", "list_dir"], "mine"))
        for words in (["--tools", "default", "--model", "other"], []):
            self.agent("-c", *words, "More")
            self.assertEqual(self.tools_and_model(), (["bash", "read", "write", "edit"], "other"))

    def test_the_sandbox_is_kept_but_not_what_widens_it(self):
        outside = self.rig.file("../outside/keep", "").parent
        steps = [["--sandbox", "--writable", outside], ["-c"], ["-c", "--writable", outside], ["-c", "--no-sandbox"]]
        for number, words in enumerate(steps):
            self.server.script += [call("bash", command=f"touch {outside}/{number}"), say("Done.")]
            if "The sandbox needs" in self.finish("mini-agent", *words, "Go").err:
                self.skipTest("this system has no Landlock, or one that is too old")
        self.assertEqual(sorted(path.name for path in outside.iterdir()), ["0", "2", "3", "keep"])

    def test_settings_that_cannot_be_read_are_strict_and_no_secret_is_saved(self):
        self.server.script += [say("Ok."), call("bash", command="touch ran"), say("Denied.")]
        self.agent("--ask", "--api-key", "THE-KEY", "--base-url", self.server.url, "--shell", "/bin/dash", "Go")
        self.assertIsNone(re.search("THE-KEY|127.0.0.1|dash", self.sessions()[0].read_text()))
        self.replace_settings({"mode": 7, "tools": ["bash", {}, "rm"], "model": [], "base_url": "x"})
        self.assertIn("--read-only --tools=bash]", self.agent("-c", "More").err)
        self.assertFalse(self.exists("ran"))

    def test_accept_edits_asks_only_about_commands(self):
        self.server.script += [call("write", path="written", content=""), call("bash", command="touch ran")]
        self.agent("--accept-edits", "--pause", "Go", status=4)
        self.assertEqual((self.exists("written"), self.exists("ran")), (True, False))
        self.server.script += [call("write", path="more", content=""), say("Done.")]
        self.agent("--allow")
        self.assertEqual((self.exists("more"), self.exists("ran")), (True, True))

    def test_on_a_terminal_a_paused_session_asks_there(self):
        self.server.script += [call("bash", command="touch one"), call("bash", command="touch two"), say("Done.")]
        self.agent("--pause", "Go", status=4)
        terminal = Tmux(self, "-c")
        for command, answer in (("one", "y"), ("two", "n")):
            terminal.expect(f"touch {command}\nAllow bash?")
            terminal.type(answer, "Enter")
        terminal.expect("Done.")
        self.assertEqual((self.exists("one"), self.exists("two")), (True, False))
