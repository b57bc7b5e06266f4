"""Each way to use the library, built outside the checkout. Most run a tool call over a loopback socket."""

import functools
import json
import os
import re
import tempfile
from pathlib import Path

from e2e.base import BUILD, ROOT, Case
from rig.replies import Reply, fail, say, use

from .manual import as_one_file, examples_of_manual
from .manual_programs import ProgramsOfManual
from .shell import OUT, STRICT, not_if_quick, sh

NEWEST = Path(os.environ["NEWEST_DEPS"]).resolve()
OTHER = Path(os.environ["OTHER_DEPS"]).resolve()
CXX = f"c++ -std=c++17 {STRICT}"
LIBS = "-lssl -lcrypto -pthread"
TARBALL_FLAGS = "CXXFLAGS='-O0 -fPIC -fvisibility=hidden'"
IMPLEMENTATION = ROOT / "cmake/mini_agent.cpp"


@functools.cache
def installed():
    """Installs through DESTDIR, moves that into place, and returns pkg-config's flags."""
    sh(f"make -C {ROOT} install BUILD={BUILD} DESTDIR={OUT}/staged PREFIX={OUT}/prefix && mv staged{OUT}/prefix prefix")
    return [
        sh(f"PKG_CONFIG_PATH=prefix/lib/pkgconfig pkg-config {what} mini_agent").strip()
        for what in ("--cflags", "--libs")
    ]


@functools.cache
def implementation():
    """The object that `make` builds in the unpacked tarball. It serves every test that can use any."""
    sh(f"make -C {unpacked()} {TARBALL_FLAGS} build/mini_agent.o")
    return "source/build/mini_agent.o"


@functools.cache
def bundle():
    sh(f"make -C {ROOT} bundle BUILD={OUT}/made DEPS_PREFIX={NEWEST}")
    return OUT / "made/bundle"


@functools.cache
def own_httplib():
    sh(f"c++ -std=c++17 -isystem {OTHER}/include -c own_httplib.cpp")
    return "own_httplib.o"


@functools.cache
def unpacked():
    sh(f"make -C {ROOT} dist BUILD={OUT}/made && tar xf made/mini_agent-*.tar.gz && mv mini_agent-[0-9]* source")
    return OUT / "source"


class Consumer(Case):
    def works(self, program, **env):
        calls = [use("scale", factor=1.5, values=[3]), use("bash", command="echo hi; kill -USR1 $$")]
        self.server.script += [
            fail(529, "overloaded_error", "Busy", {"retry-after": "0.01"}),
            Reply(calls),
            say("Done."),
        ]
        run = self.finish(OUT / program, **env)
        self.assertEqual(run.code, 0, run.err)
        scaled, shell = (result["text"] for result in self.server.requests[-1].results)
        self.assertEqual(scaled, "4.5")
        self.assertRegex(shell, r"(?s)^Exit code: 138\n.*stdout:\nhi\n")
        for path in self.rig.work.glob("sessions/*.jsonl"):
            self.assertIn(
                "Done.", [json.loads(line) for line in path.read_text().splitlines()][-1]["data"]["content"][0]["text"]
            )

    def lives_with_another_httplib(self, library, flags):
        sh(f"c++ -std=c++17 {flags} -c use.cpp")
        for objects in (f"{library} {own_httplib()}", f"{own_httplib()} {library}"):
            sh(f"c++ {objects} use.o {LIBS} -o two-httplibs")
            self.works("two-httplibs")


class OneFile(Consumer):
    def test_the_example_needs_only_the_bundle_and_openssl(self):
        sh(f"mkdir one && cp {bundle()}/mini_agent.hpp {ROOT}/example.cpp one")
        sh(f"cd one && c++ -std=c++17 example.cpp {LIBS} -MD {STRICT}")
        self.assertNotRegex((OUT / "one/a-example.d").read_text(), "httplib|nlohmann")
        self.assertEqual((OUT / "one/mini_agent.hpp").read_text().count("Permission is hereby granted"), 3)
        trust = self.rig.use_tls()
        self.server.script += [Reply([use("bash", command="echo hi")]), say("Done.")]
        self.assertEqual(self.finish(OUT / "one/a.out", **trust).out, "Done.\n")
        self.assertIn("hi", self.server.requests[1].results[0]["text"])

    def test_without_a_header_only_httplib_make_bundle_says_what_it_needs(self):
        self.assertIn("conda-forge", sh(f"make -C {ROOT} bundle BUILD={OUT}/unmade", check=False))

    @not_if_quick
    def test_the_bundle_lives_with_another_httplib_and_json_even_in_one_file(self):
        flags = f"-I{bundle()} -isystem {OTHER}/include -include httplib.h -include nlohmann/json.hpp"
        sh(f"c++ -std=c++17 {flags} -c {IMPLEMENTATION} -o bundled.o")
        self.lives_with_another_httplib("bundled.o", flags)


class Installed(Consumer):
    def test_a_hard_host_without_exceptions_and_rtti(self):
        cflags, libs = installed()
        sh("mkdir locales && localedef -i de_DE -f UTF-8 locales/de_DE.UTF-8")
        sh(f"{CXX} -fno-exceptions -fno-rtti {cflags} hard_host.cpp use.cpp {implementation()} {libs} -o hard")
        self.works("hard", LOCPATH=str(OUT / "locales"), LC_ALL="de_DE.UTF-8")

    def test_a_host_with_the_macros_of_qt_and_x11(self):
        for flags in (installed()[0], f"-I{ROOT} -isystem {NEWEST}/include"):
            sh(f"{CXX} {flags} -fsyntax-only macro_host.cpp")

    def test_a_shared_library_with_hidden_visibility(self):
        cflags, libs = installed()
        sh(f"{CXX} -shared -fPIC -fvisibility=hidden {cflags} use.cpp {implementation()} {libs} -o libplugin.so")
        sh(f"c++ main.cpp -L. -lplugin -Wl,-rpath,{OUT} -o host")
        self.assertEqual(re.findall(r"(?m) _ZNK?10mini_agent\w*| use_agent$", sh("nm -D libplugin.so")), [" use_agent"])
        self.works("host")

    def test_files_with_different_versions_of_json_do_not_link(self):
        command = (
            f"c++ -std=c++17 -I{ROOT} -isystem {NEWEST}/include main.cpp use.cpp {implementation()} {installed()[1]}"
        )
        self.assertIn("undefined reference", sh(command, check=False))

    def test_one_version_everywhere(self):
        installed()
        version = sh("PKG_CONFIG_PATH=prefix/lib/pkgconfig pkg-config --modversion mini_agent")
        self.assertEqual(sh("prefix/bin/mini-agent --version"), f"mini-agent {version}")

    def test_in_the_tarball_make_run_fails_without_a_model_and_works_with_a_server(self):
        unset = "env -u ANTHROPIC_API_KEY -u ANTHROPIC_AUTH_TOKEN -u ANTHROPIC_BASE_URL"
        self.assertRegex(
            sh(f"{unset} make -C {unpacked()} {TARBALL_FLAGS} run PROMPT=Hi MODEL=missing.gguf", check=False),
            "(?s)no file missing.gguf.*export ANTHROPIC_API_KEY.*make demo",
        )
        self.server.script += [say("Ok.")]
        sh(f"""ANTHROPIC_BASE_URL={self.server.url} make -C source {TARBALL_FLAGS} run PROMPT='-a "b" $(c) `d`'""")
        self.assertEqual(self.server.requests[0].turns[0]["content"][0]["text"], '-a "b" $(c) `d`')


class CMake(Consumer):
    def builds(self, way, options):
        log = sh(f"cmake -S . -B {way} -DWAY={way} {options} && cmake --build {way}")
        self.assertEqual(re.findall(r"Built target (\S+)", log), ["mini_agent", "consumer"])
        self.works(f"{way}/consumer")

    @not_if_quick
    def test_add_subdirectory_with_the_targets_of_the_host(self):
        self.builds("add_subdirectory", f"-DSOURCE={ROOT} -DDEPS={OTHER}")
        self.assertIn(
            f"{OTHER}/include/httplib.h", sh("cat add_subdirectory/mini_agent/CMakeFiles/mini_agent.dir/cmake/*.d")
        )

    def test_fetch_content_from_git_with_a_private_httplib(self):
        sh(f"mkdir repository && cd repository && cp -R {ROOT}/cmake {ROOT}/CMakeLists.txt {ROOT}/mini_agent.hpp .")
        sh("cd repository && git init -b main && git add .")
        sh("git -C repository -c user.name=t -c user.email=t@example.invalid commit -m m")
        self.builds(
            "FetchContent", f"-DSOURCE={OUT}/repository -DCMAKE_PREFIX_PATH={NEWEST} -DMINI_AGENT_PRIVATE_HTTPLIB=ON"
        )
        built = next((OUT / "FetchContent").rglob("mini_agent.cpp.o"))
        self.lives_with_another_httplib(built, f"-I{ROOT} -isystem {NEWEST}/include")

    def test_find_package_after_installing(self):
        installed()
        self.builds("find_package", f"-DCMAKE_PREFIX_PATH={OUT}/prefix")


class InC(Case):
    """The program of the manual's page on C."""

    def setUp(self):
        super().setUp()
        (OUT / "manual.c").write_text(re.search(r"(?s)```c\n(.*?)```", (ROOT / "docs/c.md").read_text())[1])

    def works(self, program):
        self.server.script += [Reply([use("file_bug", title="Leak")]), say("One bug.")]
        run = self.finish(OUT / program, "chat.jsonl")
        self.assertEqual((run.code, run.out), (0, "Bug: Leak\nOne bug.\n"), run.err)

    def test_the_installed_library_has_a_version_and_exports_only_its_header(self):
        installed()
        declared = re.findall(r"(?m)^MINI_AGENT_API .*?(\w+)\(", (OUT / "prefix/include/mini_agent.h").read_text())
        exported = sh("nm -D --defined-only --just-symbols prefix/lib/libmini_agent.so").split()
        self.assertEqual(sorted(exported), sorted(declared))
        self.assertRegex(sh("objdump -p prefix/lib/libmini_agent.so"), r"SONAME +libmini_agent\.so\.0\n")

    def test_pkg_config(self):
        installed()
        flags = sh("PKG_CONFIG_PATH=prefix/lib/pkgconfig pkg-config --cflags --libs libmini_agent").strip()
        sh(f"cc -std=c99 {STRICT} manual.c {flags} -Wl,-rpath,{OUT}/prefix/lib -o in-c")
        self.works("in-c")

    def test_find_package_without_a_cpp_compiler(self):
        installed()
        sh(f"CXX=false cmake -S in_c -B c-found -DCMAKE_PREFIX_PATH={OUT}/prefix && cmake --build c-found")
        self.works("c-found/consumer")

    @not_if_quick
    def test_add_subdirectory(self):
        sh(f"cmake -S in_c -B c-added -DSOURCE={ROOT} && cmake --build c-added")
        self.works("c-added/consumer")

    @not_if_quick
    def test_find_package_after_installing_with_cmake(self):
        sh(f"cmake -S {ROOT} -B whole -DCMAKE_BUILD_TYPE=None && cmake --build whole")
        sh("cmake --install whole --prefix by-cmake && rm -r whole")
        self.assertIn("mini-agent", sh("by-cmake/bin/mini-agent --version"))
        sh(f"cmake -S in_c -B c-by-cmake -DCMAKE_PREFIX_PATH={OUT}/by-cmake && cmake --build c-by-cmake")
        self.works("c-by-cmake/consumer")


class Manual(ProgramsOfManual, Case):
    root = ROOT


class Header(Case):
    def test_no_warning_from_either_compiler_in_cpp20(self):
        # C++17 is the standard of every other build, and CI's builds with sanitizers use clang++.
        for compiler in ("g++ -std=c++20", "clang++ -std=c++20"):
            self.assertEqual(sh(f"{compiler} {STRICT} -fsyntax-only -I{ROOT} -DMINI_AGENT_IMPLEMENTATION use.cpp"), "")

    def test_a_type_that_cannot_work_gives_one_readable_error(self):
        odd = 'struct Odd {{ {}; void describe(mini_agent::Params& p) {{ p.required("x", x); }} }};'
        for declaration, function, complaint in (
            ("", '[](const mini_agent::Json&) { return ""; }', "A tool takes a struct"),
            ("", "[] {}", "A tool returns"),
            (odd.format("std::map<int, int> x"), '[](const Odd&) { return ""; }', "cannot be a parameter"),
            (odd.format("enum { a } x"), '[](const Odd&) { return ""; }', "cannot be a parameter"),
        ):
            code = f'#include "mini_agent.hpp"\n{declaration}\nmini_agent::Tool tool("t", "", {function});'
            (OUT / "odd.cpp").write_text(code)
            log = sh(f"c++ -std=c++17 -fsyntax-only -I{ROOT} odd.cpp", check=False)
            self.assertIn(complaint, log)
            self.assertEqual(log.count("error: "), 1, log)

    def test_only_macros_with_our_prefix_are_left(self):
        ours = set(re.findall(r"(?m)^#define (\w+)", (ROOT / "mini_agent.hpp").read_text()))
        for flags in ("", f"-isystem {NEWEST}/include -DMINI_AGENT_PRIVATE_HTTPLIB"):
            left = ours & set(
                re.findall(r"(?m)^#define (\w+)", sh(f"c++ -std=c++17 -I{ROOT} {flags} -E -dM {IMPLEMENTATION}"))
            )
            self.assertEqual({name[:11] for name in left}, {"MINI_AGENT_"})

    def test_the_declarations_include_no_http_tls_or_os_header(self):
        self.assertNotRegex(sh(f"c++ -std=c++17 -I{ROOT} -M use.cpp"), r"httplib|openssl|/poll\.h|socket\.h|spawn\.h")

    def test_a_dependency_that_is_missing_or_old_gives_one_error(self):
        old_json = "#define NLOHMANN_JSON_VERSION_MAJOR 3\n#define NLOHMANN_JSON_VERSION_MINOR 10\n"
        cases = [
            ("nlohmann", None, "install nlohmann-json3-dev"),
            ("httplib.h", None, "install libcpp-httplib-dev"),
            ("openssl", None, "install libssl-dev"),
            ("nlohmann/json.hpp", old_json, "newer nlohmann-json3-dev"),
            ("httplib.h", "", "newer libcpp-httplib-dev"),
            ("openssl/opensslv.h", "#define OPENSSL_VERSION_NUMBER 0x1010100fL\n", "newer libssl-dev"),
        ]
        search = sh("c++ -E -v -x c++ /dev/null").split("<...> search starts here:")[1].split("End of")[0].split()
        for name, content, advice in cases:
            # The system's headers, but for this one.
            include = Path(tempfile.mkdtemp(dir=OUT))
            for entry in Path("/usr/include").iterdir():
                if entry.name != name.split("/")[0]:
                    (include / entry.name).symlink_to(entry)
            if content is not None:
                (include / name).parent.mkdir(exist_ok=True)
                (include / name).write_text(content)
            folders = " ".join(f"-isystem {include if folder == '/usr/include' else folder}" for folder in search)
            log = sh(f"c++ -std=c++17 -fsyntax-only -nostdinc {folders} -I{ROOT} {IMPLEMENTATION}", check=False)
            self.assertRegex(log, advice)
            self.assertEqual(log.count("error: "), 1, log[:2000])

    def test_the_programs_of_the_manual_compile_and_the_first_one_runs(self):
        readme = re.search(r"(?s)```cpp\n(.*?)```", (ROOT / "README.md").read_text())[1]
        top = re.search(r"(?s)// EXAMPLE\n//\n(.*?)//\n// INDEX", (ROOT / "mini_agent.hpp").read_text())[1]
        self.assertEqual(re.sub(r"(?m)^//( {3})?", "", top), readme)
        (OUT / "readme.cpp").write_text(readme)
        command = re.search(r"(?m)^c\+\+ .*", (ROOT / "README.md").read_text())[0]
        sh(f"{command.replace('main.cpp', 'readme.cpp')} -I{ROOT} {STRICT} -o readme")
        self.server.script += [Reply([use("file_bug", title="Leak")]), say("One bug.")]
        self.assertEqual(self.finish(OUT / "readme").out, "One bug.")
        self.assertEqual(self.server.requests[1].results[0]["text"], "Filed: Leak")

        examples = examples_of_manual(ROOT)
        (OUT / "docs.cpp").write_text(as_one_file(examples))
        self.assertGreater(len(examples), 5)
        sh(f"c++ -std=c++17 -Wall -Werror -fsyntax-only -I{ROOT} docs.cpp")
