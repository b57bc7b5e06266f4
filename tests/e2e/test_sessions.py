import itertools
import json
import random
import re
import signal
import subprocess

from rig.replies import Reply, call, say, use
from rig.server import SUMMARY, thoughtful

from .base import BUILD, Case


class Sessions(Case):
    def files(self):
        return sorted(self.rig.sessions.glob("*.jsonl"))

    def tree(self):
        return self.finish("mini-agent", "--session-dir", self.rig.sessions, "--tree").out

    def test_tree_branch_and_new(self):
        for name in "AB":
            self.rig.run(say(f"answer {name}"), prompt=f"ask {name}", saved=True)
        fork = self.tree().splitlines()[2].split()[0]
        self.rig.run(say("answer C"), prompt="ask C", saved=True, flags=("--branch", fork))
        self.assertNotIn("ask B", self.server.requests[-1].history)
        expected = ["user: ask A", "assistant: answer A", "+ user: ask B", "  assistant: answer B", "+ user: ask C"]
        self.assertEqual(
            re.sub("[0-9a-f]{12} ", "", self.tree()).splitlines()[1:], [*expected, "  assistant: answer C  <- leaf"]
        )
        self.rig.run(say("Fresh."), saved=True, flags=("--new",))
        self.assertEqual((len(self.files()), len(self.server.requests[-1].turns)), (2, 1))

    def on_session(self, *flags):
        return self.finish("mini-agent", "--session-dir", self.rig.sessions, *flags, HOME=str(self.rig.home))

    def test_undo_names_what_it_does_and_redo_reverses_it(self):
        first = self.rig.file("first", b"\xef\xbb\xbfone\r\n")
        steps = [use("edit", path="first", old_text="one", new_text="1"), use("bash", command="touch $'ma\\nde'")]
        self.rig.run(Reply(steps), say("Done."), saved=True)
        plan = self.on_session("--undo", "--dry-run")
        self.assertEqual((plan.code, first.read_bytes()), (0, b"\xef\xbb\xbf1\r\n"))
        self.assertIn('  Would restore first\n  Would remove "ma\\nde"\n', plan.err)
        undone = self.on_session("--undo")
        self.assertEqual((undone.code, first.read_bytes()), (0, b"\xef\xbb\xbfone\r\n"))
        self.assertRegex(undone.err, rf"(?s)Restored first.*Removed.*\[bash\] touch.*kept in {self.rig.home}")
        self.assertEqual([self.on_session(flag).code for flag in ("--undo", "--redo", "--redo")], [1, 0, 1])
        self.assertTrue((self.rig.work / "ma\nde").exists())

    def test_a_refused_undo_exits_with_1_and_one_that_only_keeps_files_with_0(self):
        command = "echo x >plan; head -c 9M /dev/zero >large"
        self.rig.run(call("bash", command=command), say("Done."), saved=True)
        plan = self.rig.file("plan", "mine")
        for flags, advice in ((["--undo"], "add --force"), (["--undo", "--dry-run"], "without --force")):
            refused = self.on_session(*flags)
            self.assertEqual((refused.code, plan.read_text()), (1, "mine"))
            self.assertIn(advice, refused.err)
        forced = self.on_session("--undo", "--force")
        self.assertEqual((forced.code, plan.exists()), (0, False))
        self.assertIn("Warning: large is kept", forced.err)
        version = re.search(r"(\w{40})  plan", forced.err)[1]
        self.assertEqual(next(self.rig.home.rglob(version)).read_text(), "mine")
        self.assertEqual(self.on_session("--force").code, 2)

    def test_an_undo_with_nothing_left_points_to_earlier_sessions(self):
        self.rig.run(say("Done."), saved=True)
        self.on_session("--undo")
        again = self.on_session("--undo")
        self.assertEqual(again.code, 1)
        self.assertRegex(again.err, "no prompt to undo.*--list.*--session")

    def test_undo_says_what_is_gone_and_keeps_what_is_left_of_it(self):
        self.rig.file("rows", "a row\n" * 2_000_000)
        self.rig.run(call("bash", command="gzip rows"), say("Done."), saved=True)
        undone = self.on_session("--undo")
        self.assertEqual((undone.code, (self.rig.work / "rows.gz").exists()), (0, True))
        self.assertRegex(undone.err, "rows is not brought back.*\n.*rows.gz is kept as it is.* last copy")

    def test_a_long_first_scan_is_shown(self):
        for number in range(1000):
            self.rig.file(str(number), "")
        self.assertIn(
            "Keeping copies of 1000 files", self.rig.run(call("bash", command=":"), say("Ok."), saved=True).err
        )

    def test_input_past_its_bound_is_refused_and_nothing_is_saved(self):
        run = self.finish("mini-agent", "--session-dir", self.rig.sessions, "-", feed=b"x" * (2**25 + 1))
        self.assertEqual((run.code, self.files()), (2, []))
        self.assertIn("32 MiB", run.err)
        half = self.rig.file("half", "x" * (2**24 + 1))
        run = self.finish("mini-agent", "--session-dir", self.rig.sessions, "--file", half, "--file", half)
        self.assertEqual((run.code, self.files(), "32 MiB together" in run.err), (2, [], True))

    def test_bad_input_names_its_cause_and_leaves_the_file(self):
        def refused(cause, *flags):
            before = path.read_bytes()
            run = self.rig.start(saved=True, flags=flags).wait()
            self.assertEqual((run.code, path.read_bytes()), (1, before))
            self.assertIn(cause, run.err)

        holder = self.rig.start(call("bash", command="echo $$ >pid; sleep 600"), saved=True)
        self.rig.pid_in("pid")
        (path,) = self.files()
        refused("in use")
        self.assertIn("sleep 600", self.tree())
        holder.send(signal.SIGTERM)
        holder.wait()
        refused("nowhere", "--branch", "nowhere")
        path.write_text("a shopping list\n")
        refused("not a session")
        run = self.finish("mini-agent", "--session-dir", "/proc/sys")
        self.assertEqual(run.code, 1)
        self.assertIn("Cannot open /proc/sys/", run.err)

    def test_a_refused_signature_is_remembered(self):
        self.rig.run(thoughtful(say("One.")), saved=True)
        for _ in range(2):
            self.rig.run(thoughtful(say("More.")), saved=True, flags=("--tools", "read"))
        self.assertEqual((self.server.stale_signatures, self.server.requests[-1].history.count('"signature"')), (1, 1))


class Endurance(Case):
    def test_two_thousand_turns_fit_a_small_window(self):
        self.rig.file("f", "some line of code, of a usual length\n" * 110)
        turns = itertools.count(1)
        self.server.window = 60_000
        self.server.fallback = lambda request: thoughtful(
            call("read", path="f") if next(turns) <= 2000 else say("End.")
        )(request)
        run = self.rig.run(window=60_000, saved=True, limit=600)
        self.assertEqual((run.out, self.server.overflows, self.server.stale_signatures), ("End.\n", 0, 0))
        self.assertIn(SUMMARY, self.server.summaries[-1].history)

    def test_kill_9_at_any_moment_loses_no_finished_call_and_repeats_none(self):
        dice = random.Random(9)
        numbers = itertools.count()
        log = self.rig.file("log", "")

        def work(request):
            if "RESUME" in json.dumps(request.turns[-1]):
                self.resumed = request
                return say("Resumed.")
            return Reply([use("bash", command=f"echo {next(numbers)} | tee -a log") for _ in range(3)])

        self.server.fallback = work
        total = 0
        for life in range(200):
            flags = ["--session-dir", self.rig.root / f"sessions{life // 10}"]
            command = [BUILD / "mini-agent", *flags, "--json", "Work"]
            with subprocess.Popen(
                command, env=self.environment(), cwd=self.rig.work, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            ) as agent:
                # The agent runs on while its events are read, so the signal falls between any two of its steps.
                lines = [agent.stdout.readline() for _ in range(dice.randrange(40))]
                agent.kill()
                events = [json.loads(line) for line in lines + agent.stdout.readlines() if line.endswith(b"\n")]
            self.rig.until(
                lambda flags=flags: "in use" not in self.finish("mini-agent", *flags, "RESUME").err, "the lock"
            )
            self.assertEqual(self.rig.runs[-1].out, "Resumed.\n", self.rig.runs[-1].err)
            blocks = [block for turn in self.resumed.turns for block in turn["content"]]
            saved = {block["tool_use_id"]: block["content"] for block in blocks if block["type"] == "tool_result"}
            for end in (event["data"] for event in events if event["type"] == "tool_call_end"):
                self.assertEqual(saved[end["id"]], end["output"])
                total += 1
        ran = log.read_text().split()
        self.assertEqual(len(ran), len(set(ran)))
        self.assertGreater(total, 200)
        self.assertEqual([text for text in self.server.refusals if "not valid JSON" not in text], [])  # a cut upload
