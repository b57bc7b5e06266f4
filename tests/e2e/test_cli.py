import json
import os
import re
import signal
import socket
import subprocess
import unittest
from pathlib import Path

from rig.replies import Reply, call, fail, say, text, use
from rig.rig import alive

from .base import BUILD, Case, Terminal

WAIT = "echo $$ >pid; until [ -e go ]; do sleep 0.02; done"


class CommandLine(Case):
    def test_fixes_a_bug_and_keeps_standard_output_for_the_answer(self):
        source = self.rig.file("calc.sh", "echo $((2 - 3))\n")
        edit = call("edit", path="calc.sh", old_text="-", new_text="+")
        run = self.rig.run(call("read", path="calc.sh"), edit, call("bash", command="bash calc.sh"), say("Fixed."))
        self.assertEqual((run.out, source.read_text()), ("Fixed.\n", "echo $((2 + 3))\n"))
        self.assertRegex(run.err, r"\[bash\] bash calc.sh\n  \| 5\n\[Tokens: \d+ \| In: \d+ \| Out: \d+\]\n$")

    def test_flags_reach_the_request(self):
        self.server.script += [say("Hi.")]
        flags = [
            "--model=m",
            "--api-key",
            "k",
            "--max-tokens",
            "9",
            "--no-stream",
            "--tools",
            " list_dir , read",
            "--context",
        ]
        self.rig.file("AGENTS.md", "RULE")
        self.assertEqual(self.finish("mini-agent", *flags, "-", feed="From stdin").out, "Hi.\n")
        (request,) = self.server.requests
        self.assertEqual([request.body[key] for key in ("model", "max_tokens", "stream")], ["m", 9, False])
        self.assertEqual([tool["name"] for tool in request.body["tools"]], ["list_dir", "read"])
        self.assertEqual(request.headers["x-api-key"], "k")
        self.assertIn("From stdin", request.history)
        self.assertIn("RULE", request.body["system"][0]["text"])

    def test_cache_off_sends_no_marks(self):
        for choice in ("on", "off", "1h"):
            self.rig.run(say("Hi."), flags=("--cache", choice))
        self.assertEqual([b"cache_control" in request.raw for request in self.server.requests], [True, False, True])
        self.assertEqual([request.raw.count(b'"ttl":"1h"') for request in self.server.requests], [0, 0, 2])

    def test_the_call_is_named_if_tls_cannot_be_set_up(self):
        source = self.rig.file("broken.c", "void* SSL_CTX_new(const void* method) { return 0; }")
        subprocess.run(["cc", "-shared", "-fPIC", source, "-o", source.with_suffix(".so")], check=True)
        run = self.finish("mini-agent", **self.rig.use_tls(), LD_PRELOAD=str(source.with_suffix(".so")))
        self.assertIn("SSL_CTX_new failed: OpenSSL gives no reason", run.err)

    @unittest.skipIf("san" in BUILD.name, "a sanitizer needs all the address space")
    def test_running_out_of_memory_is_said_in_words(self):
        big = self.rig.file("big", b"x" * 2**25)
        self.rig.file("../sessions/s.jsonl", json.dumps({"id": "1", "type": "user", "data": {"content": "x" * 2**26}}))
        for options in ({"flags": ("--file", str(big))}, {"saved": True}):
            run = self.rig.start(through=("bash", "-c", 'ulimit -v 90000; exec "$@"', "bash"), **options).wait()
            self.assertEqual((run.code, run.err), (1, "mini-agent: Out of memory\n"))

    def test_no_views_gives_the_first_error(self):
        self.rig.run(say("Hi."), saved=True)
        run = self.rig.start(fail(400, "any", "E1042"), say("Unused."), saved=True, flags=("--no-views",)).wait()
        self.assertEqual((run.code, len(self.server.requests)), (1, 2))
        self.assertIn("E1042", run.err)

    def test_a_resumed_session_is_told_once_of_new_rules_and_keeps_its_system_prompt(self):
        self.rig.file("../secret", "SECRET")
        (self.rig.work / "README.md").symlink_to("../secret")
        for rule in ("OLD-RULE", "NEW-RULE", "NEW-RULE"):
            self.rig.file("AGENTS.md", rule)
            run = self.rig.run(say("Ok."), saved=True, flags=("--context",))
            self.assertEqual("README.md is left out: it is a link out of" in run.err, rule == "OLD-RULE")
        first, second, third = self.server.requests
        self.assertEqual(first.body["system"], third.body["system"])
        self.assertEqual([request.history.count("NEW-RULE") for request in (first, second, third)], [0, 1, 1])
        self.assertNotIn("SECRET", str(third.body))

    def test_the_default_prompt_help_and_version(self):
        self.server.script += [say("None.")]
        self.assertEqual(self.start("mini-agent").wait().code, 0)  # its input stays open and unread
        self.assertIn("What files are in the current directory?", self.server.requests[0].history)
        self.assertIn("--session-dir", self.finish("mini-agent", "--help").out)
        self.assertRegex(self.finish("mini-agent", "--version").out, r"^mini-agent \d+\.\d+\.\d+\n$")

    def test_bad_usage_is_one_line_that_names_the_word(self):
        cases = [
            ["--frob"],
            ["--tools", "reed"],
            ["--max-turns", "0"],
            ["--timeout", "2s"],
            ["--model"],
            ["--cache", "never"],
            ["one", "two"],
        ]
        for words in [*cases, ["--force"], ["--base-url", "htp://localhost"], ["--json=1"]]:
            run = self.finish("mini-agent", *words)
            self.assertEqual((run.code, run.out, run.err.count("\n")), (2, "", 1), words)
            self.assertIn(words[-1], run.err)

    def test_no_key_and_no_server_are_errors(self):
        run = self.finish("mini-agent", ANTHROPIC_BASE_URL="")
        self.assertEqual((run.code, run.err.count("\n")), (1, 1))
        self.assertIn("ANTHROPIC_API_KEY", run.err)
        with socket.socket() as unused:
            unused.bind(("127.0.0.1", 0))
            run = self.finish("mini-agent", "--base-url", f"http://127.0.0.1:{unused.getsockname()[1]}")
        self.assertEqual(run.code, 1)
        self.assertRegex(run.err.splitlines()[-1], "^Error: Cannot connect to .*refused")

    def test_a_limit_gives_status_3_and_json_is_all_that_is_printed(self):
        run = self.rig.start(call("bash", command="echo hi"), flags=("--max-turns", "1", "--json")).wait()
        events = [json.loads(line) for line in run.out.splitlines()]
        self.assertEqual((run.code, events[-1]["data"]["reason"]), (3, "max_turns"))
        self.assertIn("hi\n", [event["data"]["text"] for event in events if event["type"] == "tool_output"])

    def test_control_characters_are_never_printed(self):
        evil = "a\x1b[2J\r\x07\x7f\u009bé\tb"
        for flags in ((), ("--json",)):
            run = self.rig.run(Reply([text(evil), use("read", path=evil)]), say("Ok."), flags=flags)
            self.assertIsNone(re.search("[\x1b\r\x07\x7f\u009b]", run.out + run.err))
            self.assertIn("a[2Jé\tb", run.err)

    def test_a_signal_ends_the_command_first(self):
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT):
            run = self.rig.start(call("bash", command=f"sleep 600 & echo $! >pid{number}; wait"))
            pid = self.rig.pid_in(f"pid{number}")
            run.send(number)
            self.assertEqual(run.wait().code, 128 + number)
            self.rig.until(lambda pid=pid: not alive(pid), "the command to end")

    def test_the_user_is_told_of_each_job_that_ends_with_the_program(self):
        run = self.rig.run(call("bash", command="sleep 600 &"), say("It runs."))
        self.assertIn("Ended the background job of: sleep 600 &", run.err)

    def test_the_sandbox_allows_only_what_the_flags_add(self):
        made = [self.rig.work / "inside", self.rig.home / "allowed/f", self.rig.home / "other/f"]
        for path in made:
            path.parent.mkdir(exist_ok=True)
        self.server.script += [call("bash", command="touch " + " ".join(map(str, made))), say("Done.")]
        run = self.finish("mini-agent", "--sandbox", "--writable", str(made[1].parent), "Go")
        if "The sandbox needs" in run.err:
            self.skipTest("this system has no Landlock, or one that is too old")
        self.assertEqual([path.exists() for path in made], [True, True, False])
        self.assertIn("--network needs --sandbox", self.finish("mini-agent", "--network", "Go").err)

    def test_interactive_lines_are_prompts_and_an_error_does_not_end_the_program(self):
        self.server.script += [fail(400, "invalid_request_error", "No."), say("Second.")]
        run = self.start("mini-agent", "-i")
        self.type(run, "ONE")
        self.rig.until(lambda: "Error: No." in run.err, "the error")
        self.type(run, "TWO\r")
        run.process.stdin.close()
        self.assertEqual((run.wait().code, run.out), (0, "Second.\n"))
        self.assertEqual([block["text"] for block in self.server.requests[1].turns[0]["content"]], ["ONE", "TWO"])

    def test_a_line_typed_during_a_run_steers_it(self):
        self.server.script += [call("bash", command=WAIT), say("Steered.")]
        run = self.start("mini-agent", "-i", "Go")
        self.rig.pid_in("pid")
        self.type(run, "LEFT")
        run.process.stdin.close()
        threads = Path(f"/proc/{run.process.pid}/task")
        self.rig.until(lambda: len(list(threads.iterdir())) == 2, "the keyboard's thread to have read all")
        self.rig.file("go", "")
        self.assertEqual(run.wait().code, 0)
        self.assertEqual([block.get("text") for block in self.server.requests[1].turns[-1]["content"]], [None, "LEFT"])

    def test_in_a_terminal_ctrl_c_stops_only_the_run(self):
        self.server.script += [call("bash", command=WAIT), say("Back.")]
        terminal = Terminal(self, "-i", "Go")
        self.rig.pid_in("pid")
        for keys, shown in (("\x03", "[Aborted]"), ("", "> "), ("Next\n", "Back."), ("", "> ")):
            terminal.type(keys)
            terminal.expect(shown)
        terminal.type("\x04")
        self.assertEqual(terminal.process.wait(30), 0)

    def test_ask_runs_only_what_the_user_allows(self):
        for flags in ((), ("-i",)):
            calls = [use("bash", command="touch yes"), use("read", path="yes"), use("write", path="no", content="")]
            self.server.script += [Reply(calls), call("bash", command="touch never")]
            terminal = Terminal(self, "--ask", *flags, "Go")
            for question, answer in (
                ("touch yes\r\nAllow bash?", "y\n"),
                ("Allow write?", "too risky\n"),
                ("Allow bash?", "\x03"),
            ):
                terminal.expect(question)
                terminal.type(answer)
            terminal.expect("[Aborted]")
            self.assertEqual([path.name for path in self.rig.work.iterdir()], ["yes"])
            self.assertIn("too risky", self.server.requests[-1].results[2]["text"])

    def test_ask_shows_control_characters_and_ignores_what_was_typed_ahead(self):
        self.server.script += [call("bash", command=WAIT), call("bash", command="echo \r#; touch hidden"), say("Ok.")]
        terminal = Terminal(self, "--ask", "Go")
        terminal.expect("Allow bash?")
        terminal.type("Yes \n")
        self.rig.pid_in("pid")
        terminal.type("ahead\n")
        terminal.expect("ahead")
        self.rig.file("go", "")
        terminal.expect('"echo \\r#; touch hidden"\r\nAllow bash?')
        terminal.type("n\n")
        terminal.expect("Ok.")
        self.assertIn("the user said no", self.server.requests[2].results[0]["text"])

    def test_a_command_cannot_pass_for_another_in_the_question(self):
        tricks = {
            "touch HIDDEN #" + "\n" * 80 + "[bash] ls\n  command: ls": "It begins: touch HIDDEN",
            "touch HIDDEN #" + " " * 3000 + "command: ls": "It begins: touch HIDDEN",
            "ls #\u202e\ntouch HIDDEN": "\\u202e",
            "l\u200bs": "l\\u200bs",
            "true\nAllow bash": "\r\n  | Allow bash\r\n",
        }
        self.server.script += [*(call("bash", command=command) for command in tricks), say("Ok.")]
        terminal = Terminal(self, "--ask", "Go")
        for shown in tricks.values():
            terminal.expect(shown)
            terminal.expect("Allow bash? [")
            terminal.type("n\n")
        terminal.expect("Ok.")

    def test_sigterm_ends_the_command_although_nobody_reads_the_output(self):
        self.server.script += [call("bash", command="echo $$ >pid; yes")]
        command = [BUILD / "mini-agent", "--json"]
        with subprocess.Popen(
            command,
            env=self.environment(),
            cwd=self.rig.work,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pipesize=4096,
        ) as agent:
            pid = self.rig.pid_in("pid")
            self.rig.until(lambda: agent.stdout.read1(4096).count(b"y\\n") > 10, "more progress than the pipe holds")
            agent.terminate()
            self.assertEqual((agent.wait(30), alive(pid)), (143, False))

    def test_ask_denies_without_a_terminal(self):
        self.rig.run(call("bash", command="touch ran"), say("Ok."), flags=("--ask",))
        self.assertIn("no terminal", self.server.requests[1].results[0]["text"])
        self.assertFalse((self.rig.work / "ran").exists())

    @unittest.skipUnless(os.geteuid() == 0, "it takes root to start a process of another user")
    def test_a_command_that_cannot_be_signalled_is_given_up_and_reaped_later(self):
        self.rig.root.chmod(0o755)
        stubborn = "echo $$ >pid; exec setpriv --reuid=65534 sh -c 'echo ready; until [ -e go ]; do sleep 0.02; done'"
        reaped = "touch go; while [ -e /proc/$(cat pid) ]; do sleep 0.02; done"
        powerless = ("setpriv", "--bounding-set=-kill", "--inh-caps=-kill")
        calls = call("bash", command=stubborn, timeout=2), call("bash", command=reaped)
        self.rig.run(*calls, say("Done."), through=powerless)
        self.assertRegex(self.server.requests[1].results[0]["text"], r"(?s)^Command timed out.*cannot be ended.*ready")
