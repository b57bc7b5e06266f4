"""--pause, --allow, --deny, --usage and -c."""

import json

from rig.replies import Reply, call, say, use

from .base import Case


class Pause(Case):
    def agent(self, *words):
        return self.finish("mini-agent", "--session-dir", self.rig.sessions, *words)

    def test_each_call_that_ask_would_ask_about_waits_for_another_process(self):
        self.rig.file("f", "one\n")
        calls = [use("read", path="f"), use("edit", path="f", old_text="absent", new_text="")]
        calls += [use("edit", path="f", old_text="one", new_text="two"), use("bash", command="rm f")]
        self.server.script += [Reply(calls), say("Done.")]
        for words in (["--pause", "Go"], ["--pause"], []):
            run = self.agent(*words)
            self.assertEqual((run.code, (self.rig.work / "f").read_text()), (4, "one\n"))
            self.assertIn("+ two", run.err)
        run = self.agent("--allow", "--json")
        self.assertEqual((run.code, json.loads(run.out.splitlines()[-1])["data"]["reason"]), (4, "paused"))
        self.assertIn("command: rm f", run.err)
        self.assertEqual(self.agent("--deny", "KEEP-IT").out, "Done.\n")
        self.assertIn("KEEP-IT", self.server.requests[1].results[3]["text"])
        self.assertEqual((self.rig.work / "f").read_text(), "two\n")
        run = self.agent("--allow")
        self.assertEqual(run.code, 1)
        self.assertIn("No call waits", run.err)

    def test_a_decision_brings_no_project_update_into_the_task(self):
        self.rig.file("AGENTS.md", "OLD")
        self.server.script += [call("edit", path="AGENTS.md", old_text="OLD", new_text="NEW"), say("Done."), say("Ok.")]
        for words in (["--context", "--pause", "Go"], ["--allow"], ["More"]):
            self.agent(*words)
        self.assertEqual(["Project update" in str(r.turns) for r in self.server.requests], [False, False, True])

    def test_the_heading_of_a_call_reorders_no_text(self):
        self.server.script += [call("bash", command="ls #\u202e; rm f")]
        run = self.agent("--pause", "Go")
        self.assertEqual((run.err.count("\\u202e"), run.err.count("\u202e")), (2, 0))

    def test_bad_usage(self):
        for flag in ("--pause", "--allow", "--usage"):
            self.assertEqual(self.finish("mini-agent", "--no-session", flag).code, 2)
        for words in (
            ["--allow", "Go"],
            ["--allow", "--deny", "No"],
            ["--allow", "--new"],
            ["--pause", "--ask"],
            ["-c"],
        ):
            self.assertEqual(self.agent(*words).code, 2, words)
        self.assertEqual((self.agent("--allow").code, self.rig.sessions.exists()), (1, False))

    def test_usage_adds_up_all_runs(self):
        self.server.script += [call("read", path="f"), say("One."), say("Two.")]
        total = sum(int(self.agent(prompt).err.split("[Tokens: ")[1].split()[0]) for prompt in "AB")
        self.assertRegex(self.agent("--usage").out, rf"^\[Tokens: {total} \| In: \d+ \| Out: \d+\]\n$")

    def test_c_keeps_one_conversation_for_each_folder(self):
        self.server.fallback = lambda request: say(str(len(request.turns)))
        home, first = self.rig.home, self.rig.work
        for folder, turns in ((first, 1), (first / "sub" / first.name, 1), (first, 3)):
            self.rig.work = folder
            folder.mkdir(parents=True, exist_ok=True)
            self.assertEqual(self.finish("mini-agent", "-c", "Hi", HOME=str(home)).out, f"{turns}\n")
        self.assertEqual(len(list(home.glob(".local/state/mini-agent/sessions/*/*.jsonl"))), 2)
        self.finish("mini-agent", "-c", "Hi", XDG_STATE_HOME=str(home / "state"))
        self.assertEqual(len(list(home.glob("state/**/*.jsonl"))), 1)
        self.assertIn("--session-dir", self.finish("mini-agent", "-c", "Hi", HOME="").err)

    def test_c_names_its_session_if_the_run_renames_the_folder(self):
        self.server.script += [say("Here."), call("bash", command='mv "$PWD" ../renamed'), say("Moved.")]
        runs = [self.finish("mini-agent", "-c", "Go", HOME=str(self.rig.home)) for _ in range(2)]
        advice = f"--session {next(self.rig.home.rglob('*.jsonl'))}"
        self.assertEqual([advice in run.err for run in runs], [False, True])
