import signal

from rig.replies import call, fail, say
from rig.rig import alive

from .base import Case


class Example(Case):
    def test_runs_its_own_tool_and_goes_on_with_a_saved_session(self):
        self.rig.file("poem", "one two\nthree\n")
        self.server.script += [call("count_words", path="poem"), say("Three."), say("Still three.")]
        flags = ["--model", "m", "--api-key", "k", "--base-url", self.server.url, "--session-dir", "saved"]
        run = self.finish("example", *flags, "--tools", "read,count_words", "FIRST", ANTHROPIC_BASE_URL="")
        self.assertEqual((run.code, run.out), (0, "Three.\n"))
        request = self.server.requests[1]
        self.assertEqual((request.body["model"], request.headers["x-api-key"]), ("m", "k"))
        self.assertEqual([tool["name"] for tool in request.body["tools"]], ["read", "count_words"])
        self.assertEqual(request.results[0]["text"], "3 words")
        self.assertEqual(self.finish("example", *flags, "Again").code, 0)
        self.assertIn("FIRST", self.server.requests[2].history)

    def test_bad_usage_names_the_word(self):
        for words in (["--frob"], ["--model"], ["--tools", "reed"], ["one", "two"]):
            run = self.finish("example", *words)
            self.assertEqual(run.code, 2)
            self.assertIn(words[-1], run.err.splitlines()[0])

    def test_ctrl_c_ends_the_command_too(self):
        self.server.script += [call("bash", command="echo $$ >pid; sleep 600")]
        run = self.start("example")
        pid = self.rig.pid_in("pid")
        run.send(signal.SIGINT)
        self.assertEqual((run.wait().code, alive(pid)), (130, False))


class ExampleInC(Case):
    def test_runs_its_own_tool_and_a_command(self):
        self.rig.file("poem", "one two\nthree\n")
        self.server.script += [call("count_lines", path="poem"), call("bash", command="touch made"), say('"Twö".')]
        run = self.finish("example-c", 'Count "it"', ANTHROPIC_API_KEY="k")
        self.assertEqual((run.code, run.out, (self.rig.work / "made").exists()), (0, '"Twö".\n', True))
        request = self.server.requests[1]
        self.assertEqual((request.headers["x-api-key"], request.results[0]["text"]), ("k", "2 lines"))

    def test_a_failed_run_says_why(self):
        self.server.script += [fail(401, "authentication_error", "Bad key")]
        run = self.finish("example-c", "Hi")
        self.assertEqual(run.code, 1)
        self.assertIn("Bad key (HTTP 401", run.err)

    def test_ctrl_c_ends_the_command_too(self):
        self.server.script += [call("bash", command="echo $$ >pid; sleep 600")]
        run = self.start("example-c", "Go")
        pid = self.rig.pid_in("pid")
        run.send(signal.SIGINT)
        self.assertEqual((run.wait().code, alive(pid)), (1, False))
