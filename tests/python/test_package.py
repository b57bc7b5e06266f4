"""The wheel as it is installed, its example, and the programs of its manual."""

import importlib.metadata
import re
import subprocess
import sys
from pathlib import Path

import mini_agent
from rig.replies import call, say

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/python.md").read_text())


def test_it_has_the_librarys_version():
    assert mini_agent.__version__ == importlib.metadata.version("mini_agent")


def test_it_loads_nothing_of_the_system_but_the_runtimes_and_zlib():
    library = Path(mini_agent.__file__).with_name("libmini_agent.so")
    paths = re.findall(r"=> (\S+)", subprocess.check_output(["ldd", library], text=True))
    outside = {Path(path).name.partition(".")[0] for path in paths if not path.startswith(str(library.parent))}
    assert "libc" in outside
    assert outside <= {"libc", "libm", "libgcc_s", "libstdc++", "libz"}


def test_the_example_works_over_tls_beside_pythons_own_openssl(rig, start_program):
    trust = rig.use_tls()
    rig.file("poem", "one two\nthree\n")
    rig.server.script += [call("count_words", path="poem"), say("Three.")]
    source = "import ssl\n" + (ROOT / "bindings/python/example.py").read_text()
    run = start_program(source, "Count", ANTHROPIC_BASE_URL=rig.server.url, **trust).wait()
    assert (run.code, run.out, rig.server.requests[1].results[0]["text"]) == (0, "Three.\n", "3 words")


def test_the_manuals_programs_run(rig, server, start_program):
    scripts = [
        ([call("file_bug", title="Leak"), say("One bug.")], "One bug.\n"),
        ([say('{"ready": false, "why": "It leaks."}')], "It leaks.\n"),
        ([say("Hello."), say("Again.")], "Hello."),
        ([call("delegate", task="Ship"), call("deploy", version="2"), say("Live."), say("Done.")], "Done.\n"),
    ]
    for source, (script, ending) in zip(PROGRAMS, scripts, strict=True):
        server.script += script
        run = start_program(source).wait()
        assert (run.code, ending in run.out) == (0, True), run.err


def test_the_manuals_programs_have_sound_types_and_a_wrong_one_is_found(rig):
    for number, source in enumerate([*PROGRAMS, PROGRAMS[1].replace(".why", ".how")]):
        rig.file(f"program{number}.py", source)
    command = [sys.executable, "-m", "mypy", "--strict", "--no-error-summary", "--cache-dir=/dev/null", "."]
    (complaint,) = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    assert complaint.startswith(f"program{len(PROGRAMS)}.py") and '"Verdict" has no attribute "how"' in complaint
