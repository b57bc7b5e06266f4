"""A journal of format 1 and its session, as they were saved in a folder named /project.

The first prompt edited and wrote files and ran a command, and was then undone and redone. The agent was killed while
the command of the second prompt ran.
"""

import shutil

from .base import ROOT, Case

SAMPLE = ROOT / "tests/journal/format-1"


class FormatOne(Case):
    def setUp(self):
        super().setUp()
        journal = self.rig.home / ".local/state/mini-agent/journal"
        shutil.copytree(SAMPLE / "journal", journal)
        self.session = self.rig.root / "session.jsonl"
        shutil.copyfile(SAMPLE / "session.jsonl", self.session)
        for file in (self.session, *journal.glob("records/*")):
            file.write_bytes(file.read_bytes().replace(b"/project", bytes(self.rig.work)))

        for name, text in {"edited": "killed\n", "new/moved": "moved\n", "new/written": "new\n"}.items():
            self.rig.file(name, text).chmod(0o644)
        self.rig.file("tool", "#!/bin/sh\n").chmod(0o755)
        (self.rig.work / "new").chmod(0o755)
        (self.rig.work / "link").symlink_to("edited")

    def undo(self, *flags):
        return self.finish("mini-agent", "--session", self.session, "--undo", *flags)

    def test_both_of_its_prompts_can_be_undone(self):
        work = self.rig.work
        self.assertIn("add --force", self.undo().err)
        self.assertEqual((self.undo("--force").code, (work / "edited").read_bytes()), (0, b"two\r\n"))

        undone = self.undo()
        self.assertEqual((undone.code, "Warning" in undone.err), (0, False), undone.err)
        names = sorted(str(path.relative_to(work)) for path in work.rglob("*"))
        self.assertEqual(names, ["edited", "moved", "old", "old/100% é", "tool"])
        contents = [(work / name).read_bytes() for name in ("edited", "moved", "old/100% é")]
        self.assertEqual(contents, [b"one\r\n", b"moved\n", b"\xff\x00"])
        self.assertEqual((work / "tool").stat().st_mode & 0o777, 0o644)
