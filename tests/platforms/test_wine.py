"""The Windows build, under wine."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from e2e.base import ROOT, Case
from e2e.tmux import Tmux
from rig.replies import call, say

PROGRAMS = ROOT / "build/windows"
LIBRARY = Path(os.environ["CONDA"], "windows/Library")
WINE = {
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": "mscoree,mshtml=;winemenubuilder.exe,winedbg.exe=d",
    "WINEPATH": f"{PROGRAMS}/tests;{PROGRAMS}/openssl",
    "LANG": "C.UTF-8",
    "TMPDIR": tempfile.gettempdir(),  # with another, a process would start a second wineserver
}


def wine(*words, **env):
    """The output goes to a file, as the processes of wine would keep a pipe open."""
    with tempfile.TemporaryFile() as log:
        done = subprocess.run(words, env={**os.environ, **WINE, **env}, stdout=log, stderr=log, check=False)
        log.seek(0)
        return done.returncode, log.read().decode(errors="replace").replace("\r\n", "\n")


def setUpModule():
    WINE["WINEPREFIX"] = tempfile.mkdtemp(prefix="mini_agent-wine-")
    # Only these, as wine must use its own C runtime and not the package's.
    (PROGRAMS / "openssl").mkdir(exist_ok=True)
    for name in ("openssl.exe", "libssl-3-x64.dll", "libcrypto-3-x64.dll"):
        shutil.copy(LIBRARY / "bin" / name, PROGRAMS / "openssl")
    wine("wineserver", "--persistent")
    assert wine("wine", "winecfg", "-v", "win10")[0] == 0


def tearDownModule():
    wine("wineserver", "--kill")
    shutil.rmtree(WINE["WINEPREFIX"], ignore_errors=True)


class Windows(Case):
    def start_agent(self, *words, program="mini-agent.exe", **env):
        return self.start(shutil.which("wine"), PROGRAMS / program, *words, **WINE, **env)

    def helper_runs(self):
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (process / "cwd").readlink() == self.rig.work and "helper" in (process / "comm").read_text():
                    return True
        return False

    def test_wine_starts_programs_through_its_preloader(self):
        """Without it, about one start in 8,000 fails: Linux has put the heap where Windows needs a fixed page."""
        run = self.start_agent("--acp")
        self.send(run, id="new", method="session/new", params={"cwd": f"Z:{self.rig.work}", "mcpServers": []})
        self.awaited(run, "id", "new")
        self.assertIn("preloader", Path(f"/proc/{run.process.pid}/exe").readlink().name)

    def test_the_unit_tests_pass(self):
        settings = {"MINI_AGENT_TEST_BASH": f"Z:{LIBRARY}/usr/bin/bash.exe"}
        status, output = wine(
            "wine", PROGRAMS / "tests/unit-tests.exe", *os.environ.get("ARGS", "").split(), **settings
        )
        print(f"\n{output}", flush=True)
        self.assertEqual((status, "Status: SUCCESS" in output), (0, True))

    def test_a_job_over_tls_is_aborted_killed_and_resumed(self):
        trust = self.rig.use_tls()
        flags = ("--session-dir", "séances")
        self.server.script += [
            call("write", path="src\\世.txt", content="one\r\n"),
            call("edit", path="src/世.txt", old_text="one", new_text="twö"),
            call("bash", command="dir /b src"),
            call("bash", command="helper stay first"),
            call("bash", command="helper stay second"),
            say("Finished é."),
        ]
        for marker, number in (("first", signal.SIGINT), ("second", signal.SIGKILL)):
            run = self.start_agent(*flags, f"Go 🙂 {marker}", **trust)
            self.rig.until(lambda run=run, at=self.rig.work / marker: at.exists() or "Error" in run.err, marker, 60)
            self.assertNotIn("Error", run.err)
            self.assertTrue(self.helper_runs())
            run.send(number)
            self.assertEqual(run.wait().code, 130 if number == signal.SIGINT else -number, run.err)
            self.rig.until(lambda: not self.helper_runs(), "the command to end")
        run = self.start_agent(*flags, "Go on", **trust).wait()
        self.assertEqual((run.code, run.out, self.server.refusals), (0, "Finished é.\n", []))
        self.assertEqual((self.rig.work / "src/世.txt").read_bytes(), "twö\r\n".encode())
        history = json.dumps(self.server.requests[-1].turns, ensure_ascii=False)
        for part in ("Go 🙂 first", "stdout:\\n世.txt", "Aborted by user", "outcome is unknown"):
            self.assertIn(part, history)
        self.assertIn("a cmd command", self.server.requests[0].body["tools"][0]["description"])

    def test_a_call_is_paused_allowed_and_undone(self):
        file = self.rig.file("é.txt", "one\r\n")
        self.server.script += [call("edit", path="é.txt", old_text="one", new_text="two"), say("Done.")]
        for words, status, content in ((["--pause", "Go"], 4, "one"), (["--allow"], 0, "two"), (["--undo"], 0, "one")):
            run = self.start_agent("-c", *words).wait()
            self.assertEqual((run.code, file.read_bytes()), (status, f"{content}\r\n".encode()), run.err)

    def test_a_command_is_undone_and_redone(self):
        self.rig.file("é.txt", "one\r\n")
        self.rig.file("old/gone.txt", "two\r\n")

        def tree():
            paths = self.rig.work.rglob("*")
            return {path.relative_to(self.rig.work): path.is_file() and path.read_bytes() for path in paths}

        before = tree()
        command = "echo more>>é.txt& rmdir /s /q old& mkdir new& echo made>new\\made.txt"
        self.server.script += [call("bash", command=command), say("Done.")]
        self.assertEqual(self.start_agent("-c", "Go").wait().code, 0)
        after = tree()
        self.assertEqual(sorted(map(str, after)), ["new", "new/made.txt", "é.txt"])
        for flag, wanted in (("--undo", before), ("--redo", after)):
            run = self.start_agent("-c", flag).wait()
            self.assertEqual((run.code, tree()), (0, wanted), run.err)

    def test_an_editor_allows_a_write(self):
        self.server.script += [call("write", path="é.txt", content="x\n"), say("Done.")]
        run = self.start_agent("--acp")
        self.send(run, id="new", method="session/new", params={"cwd": f"Z:{self.rig.work}", "mcpServers": []})
        prompt = {**self.awaited(run, "id", "new")["result"], "prompt": [{"type": "text", "text": "Go"}]}
        self.send(run, id="prompt", method="session/prompt", params=prompt)
        question = self.awaited(run, "method", "session/request_permission")
        self.send(run, id=question["id"], result={"outcome": {"outcome": "selected", "optionId": "allow_once"}})
        self.assertEqual(self.awaited(run, "id", "prompt")["result"], {"stopReason": "end_turn"})
        run.process.stdin.close()
        self.assertEqual((run.wait().code, (self.rig.work / "é.txt").read_bytes()), (0, b"x\n"))

    def test_the_example_trusts_what_the_systems_store_does(self):
        authority = self.rig.use_tls()["SSL_CERT_FILE"]
        self.server.script += [say("Trusted.")]
        self.assertIn("is refused", self.start_agent(program="example.exe").wait().err)
        self.assertEqual(wine("wine", PROGRAMS / "tests/helper.exe", "trust", authority)[0], 0)
        run = self.start_agent(program="example.exe").wait()
        self.assertEqual(run.out.strip(), "Trusted.", run.err)

    def test_a_host_in_c_runs_its_own_tool(self):
        self.rig.file("poem", "one\r\ntwo\r\n")
        self.server.script += [call("count_lines", path="poem"), say("Two.")]
        run = self.start_agent("Count", program="example-c.exe").wait()
        self.assertEqual((run.code, run.out.strip()), (0, "Two."), run.err)
        self.assertEqual(self.server.requests[1].results[0]["text"], "2 lines")

    def test_the_command_line_takes_typed_lines_and_answers(self):
        self.server.script += [call("write", path="f", content="x"), say("Written é.")]
        terminal = Tmux(self, PROGRAMS / "mini-agent.exe", "-i", "--ask", program=shutil.which("wine"), **WINE)
        for shown, typed in (
            (">", "Go é"),
            ("Allow write?", "y"),
        ):
            terminal.expect(shown)
            terminal.expect_raw_mode()  # wine takes over the keys only at the first read, after the prompt
            terminal.type(typed, "Enter")
        terminal.expect("or why not] y\n  | Wrote 1 bytes to f\nWritten é.")
        terminal.expect("tokens]\n>", at_end=True)
        terminal.type("C-c")
        terminal.expect("[exit 130]")
        self.assertEqual(self.server.requests[0].turns[0]["content"][0]["text"], "Go é")
        self.assertTrue((self.rig.work / "f").exists())
