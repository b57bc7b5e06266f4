"""Tests that run the whole programs of a manual on today's header."""

import re

from e2e.base import BUILD, ROOT
from rig.replies import Reply, say, use

from .shell import OUT, STRICT, sh


class ProgramsOfManual:
    """Mix it into a Case whose `root` is the checkout that has the manual."""

    def test_the_programs_of_the_tutorial_run(self):
        first, whole = re.findall(r"(?s)```cpp\n(.*?)```", (self.root / "docs/tutorial.md").read_text())
        for name, source in (("first", first), ("whole", whole)):
            (OUT / f"{name}.cpp").write_text(source)
            sh(f"c++ -std=c++17 {STRICT} -I{ROOT} {name}.cpp {BUILD}/mini_agent.o @{BUILD}/link.flags -o {name}")
        self.server.script += [say("Hi.")]
        self.assertEqual(self.finish(OUT / "first").out, "Hi.\n")
        self.server.script += [Reply([use("file_bug", title="Leak")]), say('{"ready": false, "why": "It leaks."}')]
        self.assertEqual(self.finish(OUT / "whole").out, "Bug: Leak\nNot yet: It leaks.\n")
        self.assertEqual(len(list((self.rig.work / ".sessions").glob("*.jsonl"))), 1)

    def whole_program(self, page, name):
        code = re.search(r"(?s)```cpp\n(// A whole program.*?)```", (self.root / "docs" / page).read_text())[1]
        (OUT / f"{name}.cpp").write_text(code)
        compiler = f"c++ -std=c++17 {STRICT} -I{ROOT} @{BUILD}/compile.flags"
        sh(f"{compiler} {name}.cpp {BUILD}/mini_agent.o @{BUILD}/link.flags -o {name}")
        return OUT / name

    def test_the_manuals_approval_goes_across_two_processes(self):
        program = self.whole_program("api.md", "pausing")
        self.server.script += [Reply([use("bash", command="touch deployed")]), say("Deployed.")]
        self.assertIn("touch deployed", self.finish(program, "Deploy it.").out)
        self.assertFalse((self.rig.work / "deployed").exists())
        self.assertEqual(self.finish(program, "yes").out, "Deployed.\n")
        self.assertTrue((self.rig.work / "deployed").exists())

    def test_the_manuals_editor_has_its_buffer_changed_and_not_the_file(self):
        program, saved = self.whole_program("embedding.md", "buffers"), self.rig.file("draft.txt", "Old\n")
        self.server.script += [Reply([use("edit", path="./draft.txt", old_text="Helo", new_text="Hello")]), say("Ok.")]
        self.assertEqual((self.finish(program).out, saved.read_text()), ("Hello, world\n", "Old\n"))
