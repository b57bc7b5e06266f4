import socket
import subprocess
import threading

from rig.replies import Reply, call, fail, say, use
from rig.rig import alive

from .base import Case


class Demo(Case):
    def test_fixes_its_bug_without_a_server(self):
        run = self.finish("demo")
        self.assertEqual((run.code, self.server.connections), (0, 0))
        self.assertRegex(run.out, r"(?s)model is scripted.*FAIL.*\+ .*i <= .*PASS")


class Reviewer(Case):
    def review(self, *script, feed="a diff", **env):
        self.server.script += script
        return self.finish("reviewer", feed=feed, **env)

    def test_the_token_in_the_repositorys_configuration_is_out_of_reach(self):
        self.rig.file(".git/config", "TOKEN")
        (self.rig.work / "link").symlink_to(".git/config")
        reads = [use("read", path=path) for path in (".git/config", "link", "a/../.git/config")]
        self.review(Reply([*reads, use("list_dir", path=".git")]), call("finish"))
        self.assertEqual([result.get("is_error") for result in self.server.requests[1].results], [True] * 4)
        self.assertNotIn("TOKEN", self.server.requests[1].history)

    def test_the_status_tells_errors_from_warnings_and_from_no_review(self):
        for severity, status in (("warning", 0), ("error", 1)):
            finding = use("report", path="a.c", line="3", severity=severity, message="Off by\none")
            run = self.review(call("list_dir"), Reply([finding, use("finish")]))
            self.assertEqual((run.code, run.out), (status, f"- a.c:3: {severity}: Off by one\n"))
        self.assertEqual(
            [tool["name"] for tool in self.server.requests[0].body["tools"]], ["read", "list_dir", "report", "finish"]
        )
        self.assertEqual(self.review(say("Looks fine.")).code, 2)
        self.assertIn("limit of 30 turns", self.review(*(call("list_dir") for _ in range(30))).err)

    def test_a_link_in_the_change_does_not_lead_it_out_of_the_project(self):
        (self.rig.work / "README").symlink_to(self.rig.file("../private", "A-SECRET"))
        self.review(call("read", path="README"), call("finish"))
        self.assertIn("outside the folder", self.server.requests[1].results[0]["text"])

    def test_a_host_with_default_sigpipe_outlives_a_server_that_hangs_up_on_its_upload(self):
        env = self.rig.use_tls()

        def serve(listener, tls):
            peer = listener.accept()[0]
            with self.server.tls.wrap_socket(peer, server_side=True) if tls else peer as stream:
                stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                stream.recv(100)
                stream.sendall(b"HTTP/1.1 403 No\r\ncontent-length: 7\r\n\r\nGo away")
                stream.shutdown(socket.SHUT_RDWR)

        for scheme in ("http", "https"):
            with socket.create_server(("127.0.0.1", 0)) as listener:
                threading.Thread(target=serve, args=(listener, scheme == "https"), daemon=True).start()
                url = f"{scheme}://127.0.0.1:{listener.getsockname()[1]}"
                run = self.review(feed="x" * 20_000_000, ANTHROPIC_BASE_URL=url, **env)
            self.assertEqual(run.code, 2)
            self.assertIn("Go away", run.err)


class Assistant(Case):
    def press(self, line, shown):
        before = self.app.out.count(shown)
        self.type(self.app, line)
        self.rig.until(lambda: self.app.out.count(shown) > before, shown)

    def test_approval_steering_resume_abort_and_going_back(self):
        self.server.script += [
            call("bash", command="touch allowed"),
            fail(402, "billing_error", "Down"),
            say("Up."),
        ]
        self.server.script += [
            call("bash", command="touch denied"),
            call("bash", command="touch aborted"),
            say("Anew."),
        ]
        self.app = self.start("assistant")
        self.press("FIRST", "[allow bash")
        self.press("STEER\n/yes", "[stopped: Down")
        self.assertEqual(self.server.requests[1].turns[-1]["content"][-1]["text"], "STEER")
        self.press("/resume", "[done]")
        self.press("SECOND", "[allow bash")
        self.press("/no", "[allow bash")
        self.press("LATE\n/abort", "[not sent: LATE]\n[stopped: Aborted")
        self.press("/undo", "[went back]")
        self.press("THIRD", "Anew.\n[done]")
        self.assertEqual([word in self.server.requests[-1].history for word in ("Up.", "SECOND")], [True, False])
        self.assertEqual([path.name for path in self.rig.work.iterdir()], ["allowed"])
        self.type(self.app, "/quit")
        self.assertEqual((self.app.wait().code, self.server.refusals), (0, []))

    def test_going_back_works_after_the_prompt_was_summarised(self):
        kept = "Kept." * 100
        self.server.script += [
            say(kept),
            call("read", path="none"),
            fail(400, "any", "prompt is too long"),
            say("Two."),
            say("Anew."),
        ]
        self.app = self.start("assistant")
        for line, shown in (("FIRST", "[done]"), ("SECOND", "[done]"), ("/undo", "[went back]"), ("THIRD", "[done]")):
            self.press(line, shown)
        self.assertEqual(len(self.server.summaries), 1)
        self.assertEqual(
            [turn["content"][0]["text"] for turn in self.server.requests[-1].turns], ["FIRST", kept, "THIRD"]
        )

    def test_closing_in_mid_run_leaves_no_command_and_a_whole_session(self):
        self.server.script += [call("bash", command="echo $$ >pid; sleep 600")]
        self.app = self.start("assistant", "s.jsonl")
        self.press("Go", "[allow bash")
        self.type(self.app, "/yes")
        pid = self.rig.pid_in("pid")
        self.type(self.app, "/quit")
        self.assertEqual((self.app.wait().code, alive(pid)), (0, False))
        self.assertIn("Aborted by user", (self.rig.work / "s.jsonl").read_text())


class LiveCheck(Case):
    def test_passes_only_if_each_step_does(self):
        def cached(events):
            return [event.replace(b'"input_tokens"', b'"cache_read_input_tokens":9,"input_tokens"') for event in events]

        def answer(request):
            if len(request.turns) == 1 and "summary" not in request.history:
                return call("look_up_code")
            return say(request.history, wire=wire)

        self.server.fallback = answer
        self.server.summarize = lambda request: say(request.history)
        wire = cached
        run = self.finish("live")
        self.assertEqual((run.code, run.out.count("ok    ")), (0, 4))
        wire = None
        self.assertIn("FAIL  a cache hit", self.finish("live").out)


class Sandbox(Case):
    def test_commands_and_file_tools_stay_inside_bubblewrap(self):
        if subprocess.run(["bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"], capture_output=True).returncode:
            self.skipTest("bubblewrap cannot make namespaces here")
        secret, script = self.rig.file("../secret", "SECRET"), self.rig.file("run.sh", b"echo one\r\n")
        script.chmod(0o755)
        odd = "it's $(touch x)/a b"
        inside = [
            use("bash", command=f"pwd; ln -s {secret} link"),
            use("edit", path="/work/run.sh", old_text="one", new_text="two"),
            use("write", path=odd, content="text"),
            use("read", path=odd),
            use("list_dir"),
        ]
        outside = [use("read", path="link"), use("read", path=str(secret)), use("write", path="../new", content="x")]
        self.server.script += [Reply([*inside, *outside, use("read", path="rum.sh")]), say("Done.")]
        self.assertEqual(self.finish("sandbox", "Go").out, "Done.\n")
        results = self.server.requests[1].results
        self.assertEqual([bool(each.get("is_error")) for each in results], [False] * 5 + [True] * 4, results)
        self.assertRegex(str(results), r"/work.*1: text.*link..run.sh.*similar first: run.sh")
        self.assertNotIn("SECRET", str(results))
        self.assertEqual((script.read_bytes(), script.stat().st_mode & 0o777), (b"echo two\r\n", 0o755))
        self.assertEqual((self.rig.work / odd).read_text(), "text")
