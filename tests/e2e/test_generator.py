"""The generator refuses a source that breaks the layout."""

import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from .base import ROOT

BREACHES = [
    ("tools/tool.cpp", "#include <unistd.h>", "only the sources of os"),
    ("session/tree.hpp", "int me = ::getpid();", "only the sources of os"),
    ("agent/run.cpp", '#include "os/posix/system.hpp"', "headers of a platform"),
    ("tools/tool.cpp", "#ifdef _WIN32", "only os/ depends"),
    ("session/tree.hpp", "auto name = path.string();", "use to_text()"),
    ("os/file.hpp", "pid_t owner();", "no system type"),
    ("os/posix/process.cpp", 'const char* key = "ANTHROPIC_API_KEY";', "nothing of the Messages API"),
    ("core/text.cpp", "#include <openssl/evp.h>", "only net/"),
    ("anthropic/reply.hpp", '#include "net/connection.hpp"', "by a Transport"),
    ("tools/tool.cpp", '#include "provider/provider.hpp"', "tools/ may not depend on provider/"),
    ("core/orphan.cpp", "", "does not reach: core/orphan.cpp"),
    ("core/text.cpp", "// A harmless change.", "stale"),
]


class Generator(unittest.TestCase):
    def test_each_breach_is_named(self):
        for name, line, complaint in BREACHES:
            with tempfile.TemporaryDirectory() as folder:
                shutil.copytree(ROOT / "src", Path(folder, "src"))
                for needed in ("single_include_gen.py", "LICENSE", "mini_agent.hpp"):
                    shutil.copy(ROOT / needed, folder)
                with Path(folder, "src", name).open("a") as source:
                    print(line, file=source)
                done = subprocess.run([f"{folder}/single_include_gen.py", "--check"], capture_output=True, text=True)
                self.assertEqual(done.returncode, 1)
                self.assertIn(complaint, done.stderr)
