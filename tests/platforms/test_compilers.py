"""What can be checked of other systems and compilers without running on them."""

import os
import shlex
import subprocess
from pathlib import Path

from e2e.base import BUILD, ROOT, Case
from rig.replies import call, say

CONDA = Path(os.environ["CONDA"])
FLAGS = f"-I{ROOT} -isystem {os.environ['PORTABLE']}/include {os.environ['WARNINGS']} -Werror"
IMPLEMENTATION = ROOT / "cmake/mini_agent.cpp"
ZIG = f"{CONDA}/zig/bin/zig c++ -std=c++17 -O0 -g0 -Wno-nullability-completeness"


class Compilers(Case):
    def sh(self, command):
        env = {**os.environ, "ZIG_GLOBAL_CACHE_DIR": str(ROOT / "build/zig-cache")}
        done = subprocess.run(shlex.split(command), cwd=self.rig.work, env=env, capture_output=True, check=False)
        self.assertEqual(done.returncode, 0, (done.stdout + done.stderr).decode()[-3000:])

    def test_the_command_line_and_the_c_library_link_for_macos_with_libcxx(self):
        # Zig has none of Apple's frameworks, which only httplib's own clients would use.
        flags = f"-DCPPHTTPLIB_DISABLE_MACOSX_AUTOMATIC_ROOT_CERTIFICATES -isystem {CONDA}/macos/include {FLAGS}"
        compiler = f"{ZIG} -target aarch64-macos -fvisibility=hidden {flags}"
        rest = f"library.o -L{CONDA}/macos/lib -lssl -lcrypto"
        self.sh(f"{compiler} -c {IMPLEMENTATION} -o library.o")
        self.sh(f"{compiler} {ROOT}/cli/main.cpp {rest} -o mini-agent")
        self.sh(f"{compiler} -shared {ROOT}/bindings/c/mini_agent.cpp {rest} -o libmini_agent.dylib")
        self.sh(
            f"{CONDA}/zig/bin/zig cc -target aarch64-macos {ROOT}/bindings/c/example.c -L. -lmini_agent -o example-c"
        )
        for name in ("mini-agent", "libmini_agent.dylib", "example-c"):
            self.assertEqual((self.rig.work / name).read_bytes()[:8], b"\xcf\xfa\xed\xfe\x0c\0\0\1")

    def test_the_newest_gcc_and_openssl_give_no_warning(self):
        compiler = f"{CONDA}/gcc/bin/x86_64-conda-linux-gnu-g++ -std=c++23 -isystem {CONDA}/gcc/include"
        self.sh(f"{compiler} {FLAGS} -fsyntax-only {ROOT}/example.cpp")

    def test_the_header_survives_windows_h_before_and_after_it(self):
        windows = "#include <windows.h>\n#undef min\n#undef max\n#define min(a, b) 1\n#define max(a, b) 2\n"
        ours = '#include "mini_agent.hpp"\n'
        sources = {
            "before.cpp": f"{windows}#define MINI_AGENT_IMPLEMENTATION\n{ours}static_assert(max(0, 0) == 2);\n",
            "after.cpp": f"{ours}#ifdef WINAPI\n#error a header of Windows\n#endif\n{windows}"
            'struct Args { int n; void describe(mini_agent::Params& p) { p.required("n", n).range(1, 2); } };\n'
            'const mini_agent::Tool tool("t", "", [](const Args&) { return ""; });\n',
        }
        for name, source in sources.items():
            self.rig.file(name, source)
            flags = f"-std=c++17 -fsyntax-only -isystem {CONDA}/windows/Library/include {FLAGS}"
            self.sh(f"x86_64-w64-mingw32-g++-posix {flags} {name}")

    def test_powershell_gets_a_command_as_it_was_written(self):
        self.server.script += [
            call("bash", command="echo 'a \"b\" é世' # note"),
            call("bash", command="sh -c 'exit 7'"),
        ]
        self.server.script += [call("bash", command="Get-Item gone"), say("Ok.")]
        env = {"DOTNET_ROOT": f"{CONDA}/powershell/lib/dotnet", "HOME": str(self.rig.home)}
        env |= {
            "POWERSHELL_TELEMETRY_OPTOUT": "1",
            "POWERSHELL_UPDATECHECK": "Off",
            "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
        }
        self.finish(BUILD / "mini-agent", "--shell", CONDA / "powershell/bin/pwsh", **env)
        printed, failed, missing = (request.results[0]["text"] for request in self.server.requests[1:])
        self.assertEqual(printed, 'stdout:\na "b" é世\n\nstderr:\n')
        self.assertRegex(failed, "^Exit code: 7\n")
        self.assertRegex(missing, "(?s)^Exit code: 1\n.*Cannot find path")
        self.assertIn("PowerShell", self.server.requests[0].body["tools"][0]["description"])

    def test_the_workflow_is_valid(self):
        self.sh(f"{CONDA}/actionlint/bin/actionlint {ROOT}/.github/workflows/platforms.yml")
