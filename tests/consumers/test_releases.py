"""The programs of each release, taken from git's history, against today's header."""

from e2e.base import BUILD, ROOT, Case
from rig.replies import call, say

from .shell import OUT, STRICT, sh

RELEASES = ["d6820a9"]


class Releases(Case):
    def test_their_programs_and_unit_tests_compile_and_their_example_works(self):
        compiler = f"c++ -std=c++17 {STRICT} -I{ROOT} @{BUILD}/compile.flags"
        for release in RELEASES:
            sh(f"mkdir {release} && git -C {ROOT} archive {release} example.cpp recipes tests | tar xC {release}")
            folder = OUT / release
            units = [*folder.glob("tests/support/*.cpp"), *sorted(folder.glob("tests/*/*_test.cpp"))]
            self.assertGreater(len(units), 10)
            units.sort(key=lambda path: path.name != "main.cpp")  # it configures doctest
            (folder / "units.cpp").write_text("".join(f'#include "{path}"\n' for path in units))
            sh(f"{compiler} -fsyntax-only {release}/units.cpp {release}/recipes/*.cpp")
            sh(f"{compiler} {release}/example.cpp {BUILD}/mini_agent.o @{BUILD}/link.flags -o {release}/example")

            source = self.rig.file("calc.sh", "echo $((2 - 3))\n")
            edit = call("edit", path="calc.sh", old_text="-", new_text="+")
            self.server.script += [edit, call("bash", command="bash calc.sh"), say("Fixed."), say("Again.")]
            for prompt, answer in (("FIRST", "Fixed.\n"), ("Go on", "Again.\n")):
                run = self.finish(folder / "example", "--session-dir", release, prompt)
                self.assertEqual((run.code, run.out), (0, answer), run.err)
            self.assertEqual(source.read_text(), "echo $((2 + 3))\n")
            self.assertRegex(self.server.requests[-1].history, r"FIRST.*stdout:\\n5")
