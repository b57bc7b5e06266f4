"""The command line in scripts."""

import json
import os
import subprocess
from pathlib import Path

from rig.replies import Reply, say, text, use

from .base import BUILD, Case

GIF = b"GIF89a\1\0\1\0\0\0\0;"


class Pipes(Case):
    def test_a_prompt_goes_with_input_files_and_settings(self):
        self.server.script += [say("Ok.")]
        self.rig.file("notes", "é\n".encode("utf-16"))
        self.rig.file("shot", GIF)
        flags = [
            "--file",
            "notes",
            "--file=shot",
            "--system",
            "PIRATE",
            "--effort",
            "low",
            "--thinking",
            "--no-context",
        ]
        run = self.finish("mini-agent", *flags, "Review", "-", feed="DIFF")
        self.assertEqual((run.code, "Warning" in run.err), (0, False))
        body = self.server.requests[0].body
        expected = ["Review", '<file name="notes">\né\n</file>', "image", '<file name="standard input">\nDIFF\n</file>']
        self.assertEqual([block.get("text", block["type"]) for block in body["messages"][0]["content"]], expected)
        self.assertRegex(body["system"][0]["text"], r"(?s)^You are a coding.*\n\nPIRATE$")
        self.assertEqual((body["output_config"]["effort"], "thinking" in body), ("low", True))

    def test_input_alone_may_be_an_image_or_utf16(self):
        self.server.script += [say("Ok."), say("Ok.")]
        for feed, expected in ((GIF, "image/gif"), ("WORDS".encode("utf-16"), "WORDS")):
            self.finish("mini-agent", "-", feed=feed)
            self.assertIn(expected, self.server.requests[-1].history)

    def test_input_that_is_left_alone_gets_one_warning_even_if_it_comes_late(self):
        for early in (True, False):
            theirs, ours = os.pipe()
            self.addCleanup(os.close, theirs)
            self.addCleanup(os.close, ours)
            os.write(ours, b"early " * early)
            reply = say("Ok.", wire=lambda events, ours=ours: [lambda: os.write(ours, b"late"), *events])
            run = self.rig.run(reply, stdin=theirs)
            self.assertEqual(run.err.count('mini-agent "review this" -'), 1)
            self.assertEqual(os.read(theirs, 99), b"early " * early + b"late")

    def test_quiet_prints_the_last_answer_alone(self):
        run = self.rig.run(Reply([text("Looking."), use("read", path="f")]), say("It."), flags=("--quiet",))
        self.assertEqual((run.out, run.err), ("It.\n", ""))

    def test_non_blocking_streams_are_not_cut_short(self):
        self.server.script += [say("y" * 300000, piece=50000)]
        stdin, feed = os.pipe()
        result, stdout = os.pipe()
        for end in (stdin, stdout):
            os.set_blocking(end, False)
        streams = {"stdin": stdin, "stdout": stdout, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([BUILD / "mini-agent", "-"], env=self.environment(), **streams) as agent:
            os.close(stdin)
            os.close(stdout)
            with open(feed, "wb") as pipe:
                state = Path(f"/proc/{agent.pid}/wchan")
                self.rig.until(lambda: "poll" in state.read_text() or agent.poll() is not None, "an empty read")
                pipe.write(b"x" * 200000)
            with open(result, "rb") as pipe:
                self.assertEqual(len(pipe.read()), 300001)
        self.assertIn("x" * 200000, self.server.requests[0].history)

    def test_a_bad_file_or_flags_that_exclude_each_other_give_one_line(self):
        self.rig.file("program", b"\x7fELF\0")
        cases = {
            "--file gone": "gone: No such file",
            "--file program": "program is binary",
            "--file .": "folder",
            "--file /dev/zero": "too large",
            "--quiet --json": "cannot go with",
            "--session a --new": "cannot go with",
            "--session a --session-dir b": "cannot go with",
            "--undo": "takes no prompt",
        }
        for words, cause in cases.items():
            run = self.finish("mini-agent", *words.split(), "Go")
            self.assertEqual((run.code, run.out, run.err.count("\n")), (2, "", 1), words)
            self.assertIn(cause, run.err)

    def test_the_tree_of_many_undos_stays_narrow_and_passes_over_other_files(self):
        entries = [(f"{kind}{i}", f"kept{i - 1}" if i else None) for i in range(50) for kind in ("undone", "kept")]
        lines = [{"id": own, "parent_id": parent, "type": "user", "data": {"content": "x"}} for own, parent in entries]
        os.utime(self.rig.file("saved/s.jsonl", "".join(json.dumps(line) + "\n" for line in lines)), (0, 0))
        self.rig.file("saved/newer.jsonl", "no session\n")
        rows = self.finish("mini-agent", "--session-dir", "saved", "--tree").out.splitlines()
        self.assertEqual((len(rows), rows[2]), (100, "  + undone1 user: x"))
        self.assertEqual(rows[-1], "50            + kept49 user: x  <- leaf")

    def test_any_listed_session_can_be_resumed_and_a_missing_one_is_not_made(self):
        for prompt in ("OLDER\nmore", "NEWER"):
            self.rig.run(say("Ok."), saved=True, prompt=prompt, flags=("--new",))
        newer, older = self.rig.run(saved=True, flags=("--list",)).out.splitlines()
        self.assertRegex(newer, r"^\d{4}-\d\d-\d\d \d\d:\d\d +\d+ B  \S+\.jsonl  NEWER$")
        path = older.split()[4]
        self.assertIn("OLDER", self.rig.run(flags=("--session", path, "--tree")).out)
        self.rig.run(say("Ok."), flags=("--session", path))
        self.assertIn("OLDER", self.server.requests[-1].history)
        self.assertEqual(self.finish("mini-agent", "--session", "gone", "Go").code, 1)
        self.assertFalse((self.rig.work / "gone").exists())
