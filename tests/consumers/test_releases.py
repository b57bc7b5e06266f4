"""The programs and the sessions of each release, taken from git's history, against today's header."""

import json
import shutil

from e2e.base import BUILD, ROOT, Case
from rig.replies import call, fail, say
from rig.server import STALE, thoughtful

from .manual import as_one_file, examples_of_manual, whole_programs_of_manual
from .manual_programs import ProgramsOfManual
from .shell import OUT, STRICT, not_if_quick, sh

RELEASES = FIRST, SECOND, THIRD = "d6820a9", "5747794", "a80e9e5"
COMPILER = f"c++ -std=c++17 {STRICT} -I{ROOT} @{BUILD}/compile.flags"
LIBRARY = f"{BUILD}/mini_agent.o @{BUILD}/link.flags"


def setUpModule():
    for release in RELEASES:
        sh(f"mkdir {release} && git -C {ROOT} archive {release} | tar xC {release}")
        sh(f"mkdir {release}/own && mv {release}/mini_agent.hpp {release}/own")


def own_command_line(release):
    """The release's command line, built on its own header."""
    program = OUT / release / "own/mini-agent"
    flags = f"-I{release}/own @{BUILD}/compile.flags -DMINI_AGENT_IMPLEMENTATION"
    sh(f"c++ -std=c++17 {flags} {release}/cli/main.cpp @{BUILD}/link.flags -o {program}")
    return program


def build_programs(release, **more):
    """Builds the release's example and recipes on today's header, into the folder where its tests look."""
    sources = {"example": "example.cpp -DEXAMPLE_LINKS_IMPLEMENTATION", "hub": "recipes/hub/main.cpp -lpq"}
    sources |= {"demo": "recipes/demo.cpp", "reviewer": "recipes/reviewer.cpp"}
    sources |= {"assistant": "recipes/assistant/main.cpp", **more}
    sh(f"mkdir {release}/build")
    for name, source in sources.items():
        include = '-isystem "$(pg_config --includedir)"'
        sh(f"cd {release} && {COMPILER} {include} {source} {LIBRARY} -o build/{name}")


class Programs(Case):
    def test_their_recipes_and_the_programs_of_their_manuals_compile(self):
        for release in RELEASES:
            folder = OUT / release
            recipes = list(folder.glob("recipes/**/*.cpp"))
            examples = examples_of_manual(folder)
            self.assertGreater(len(recipes) + len(examples), 2)
            for number, program in enumerate(whole_programs_of_manual(folder)):
                recipes.append(folder / f"manual{number}.cpp")
                recipes[-1].write_text(program)
            sh(f'{COMPILER} -isystem "$(pg_config --includedir)" -fsyntax-only {" ".join(map(str, recipes))}')
            (folder / "examples.cpp").write_text(as_one_file(examples))
            sh(f"c++ -std=c++17 -Wall -Werror -fsyntax-only -I{ROOT} {release}/examples.cpp")

    def test_their_examples_work(self):
        for release, main in ((FIRST, "example.cpp"), (SECOND, "cli/main.cpp"), (THIRD, "cli/main.cpp")):
            sh(f"{COMPILER} {release}/{main} {LIBRARY} -o {release}/program")
            source = self.rig.file("calc.sh", "echo $((2 - 3))\n")
            edit = call("edit", path="calc.sh", old_text="-", new_text="+")
            self.server.script += [edit, call("bash", command="bash calc.sh"), say("Fixed."), say("Again.")]
            for prompt, answer in (("FIRST", "Fixed.\n"), ("Go on", "Again.\n")):
                run = self.finish(OUT / release / "program", "--session-dir", release, prompt)
                self.assertEqual((run.code, run.out), (0, answer), run.err)
            self.assertEqual(source.read_text(), "echo $((2 + 3))\n")
            self.assertRegex(self.server.requests[-1].history, r"FIRST.*stdout:\\n5")

    @not_if_quick
    def test_the_example_and_the_recipes_of_the_second_pass_its_own_tests(self):
        build_programs(SECOND)
        # Its other tests look for the old text of an edit's result, and for the old request for a summary.
        tests = "e2e.test_example e2e.test_hub e2e.test_recipes -k Example -k Hub -k Reviewer -k steering -k mid_run"
        self.assertIn("OK", sh(f"cd {SECOND}/tests && python3 -B -m unittest {tests}"))
        self.assertRegex(sh(f"{SECOND}/build/demo"), "(?s)FAIL.*PASS")

    @not_if_quick
    def test_the_example_and_the_recipes_of_the_third_pass_its_own_tests(self):
        build_programs(THIRD, sandbox="recipes/sandbox.cpp", live="tests/live/live.cpp")
        self.assertIn(
            "OK", sh(f"cd {THIRD}/tests && python3 -B -m unittest e2e.test_example e2e.test_hub e2e.test_recipes")
        )
        self.assertRegex(sh(f"{THIRD}/build/demo"), "(?s)FAIL.*PASS")


@not_if_quick
class ManualOfTheThird(ProgramsOfManual, Case):
    root = OUT / THIRD


class SessionsOfRelease(Case):
    """The release's own command line and today's take turns on one file."""

    @classmethod
    def setUpClass(cls):
        cls.old = own_command_line(cls.release)

    def agent(self, program, *words, status=0):
        run = self.finish(program, "--session-dir", self.rig.sessions, *words)
        self.assertEqual(run.code, status, run.err)

    def sent_by(self, program):
        """What the program sends when it goes on with a copy of the session."""
        (file,) = self.rig.sessions.glob("*.jsonl")
        self.server.script += [say("Yes.")]
        # A project context that a session gains makes its thinking stale.
        flags = [] if program == self.old else ["--no-context"]
        copy = shutil.copy(file, self.rig.root / "copy.jsonl")
        run = self.finish(program, *flags, "--session", copy, "Still there?")
        self.assertEqual((run.code, "Warning" in run.err), (0, False), run.err)
        return self.server.requests[-1].body["messages"]

    def kinds_of_entry(self):
        (file,) = self.rig.sessions.glob("*.jsonl")
        return {json.loads(line)["data"].get("type") for line in file.read_text().splitlines()}


class SessionsOfTheSecond(SessionsOfRelease):
    release = SECOND

    def test_what_its_recovery_has_saved_opens_to_the_same_context(self):
        self.rig.file("f", "some text\n" * 3000)
        too_long = fail(400, "invalid_request_error", "prompt is too long")
        stale = fail(400, "invalid_request_error", STALE)
        for number, faults in enumerate(([], [], [], [stale], [too_long], [], [too_long] * 4, [])):
            self.server.script += [thoughtful(call("read", path="f")), *faults, say("Read.")]
            self.agent(self.old, f"Prompt {number}")
            self.assertEqual(self.sent_by("mini-agent"), self.sent_by(self.old))
        self.assertLessEqual({"compaction", "rewind", "drop_thinking", "limits"}, self.kinds_of_entry())

    def test_it_opens_what_today_has_saved(self):
        self.rig.file("f", "one\n")
        edit = call("edit", path="f", old_text="one", new_text="two")
        self.server.script += [say("Hello."), call("write", path="g", content=""), say("Written."), edit, say("Done.")]
        for words in (["FIRST"], ["Write g"], ["--undo"], ["--pause", "Edit f"], ["--allow"]):
            self.agent("mini-agent", *words, status=4 if "--pause" in words else 0)
        self.assertEqual(self.sent_by(self.old), self.sent_by("mini-agent"))
        self.server.script += [fail(400, "invalid_request_error", "prompt is too long"), say("Shorter.")]
        self.agent("mini-agent", "More")
        self.assertRegex(json.dumps(self.sent_by(self.old)), "SUMMARY-OF-EARLIER-WORK.*Shorter")
        self.assertLessEqual({"undo", "waiting", "decision", "call_begins", "compaction"}, self.kinds_of_entry())


class SessionsOfTheThird(SessionsOfRelease):
    release = THIRD

    def test_thinking_a_summary_an_undo_and_a_pause_open_to_the_same_context(self):
        self.rig.file("f", "one\n" + "some text\n" * 3000)
        edit = call("edit", path="f", old_text="one", new_text="two")
        too_long = fail(400, "invalid_request_error", "prompt is too long")
        for script, words, status in (
            ([thoughtful(call("read", path="f")), say("Read.")], ["Read f"], 0),
            ([edit, say("Edited.")], ["Edit f"], 0),
            ([], ["--undo"], 0),
            ([call("bash", command="true")], ["--pause", "Run it"], 4),
            ([say("Ran.")], ["--allow"], 0),
            ([too_long, say("Shorter.")], ["More"], 0),
        ):
            self.server.script += script
            self.agent(self.old, *words, status=status)
            self.assertEqual(self.sent_by("mini-agent"), self.sent_by(self.old))
        self.assertLessEqual({"undo", "waiting", "decision", "compaction"}, self.kinds_of_entry())

    def test_it_is_undone_from_the_bytes_that_it_holds_and_redone(self):
        file = self.rig.file("f", "one\r\n")
        edit = call("edit", path="f", old_text="one", new_text="two")
        self.server.script += [edit, call("write", path="g", content="new"), say("Done.")]
        self.agent(self.old, "Edit f")
        self.agent("mini-agent", "--undo")
        self.assertEqual((file.read_bytes(), (self.rig.work / "g").exists()), (b"one\r\n", False))
        self.agent("mini-agent", "--redo")
        self.assertEqual((file.read_bytes(), (self.rig.work / "g").read_text()), (b"two\r\n", "new"))

    def test_its_paused_call_can_be_allowed(self):
        file = self.rig.file("f", "one\n")
        self.server.script += [call("edit", path="f", old_text="one", new_text="two"), say("Done.")]
        self.agent(self.old, "--pause", "Edit f", status=4)
        self.agent("mini-agent", "--allow")
        self.assertEqual(file.read_text(), "two\n")
