"""What `make run` does without a key, with stand-ins for llama.cpp's server and for the model hub."""

import http.server
import json
import os
import pty
import signal
import sys
import threading

from rig.rig import alive

from .base import ROOT, Case

LLAMA_SERVER = """
import http.server, os, sys

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"default_generation_settings": {"n_ctx": 4321}}')

print(os.getpid(), file=open("server-pid", "w"), flush=True)
address = sys.argv[sys.argv.index("--host") + 1], int(sys.argv[sys.argv.index("--port") + 1])
assert address[0] == "127.0.0.1"
http.server.HTTPServer(address, Handler).serve_forever()
"""


class Hub(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(404 if "/nobody/" in self.path else 200)
        self.end_headers()
        sizes = {"m-F16.gguf": 9e9, "m-Q8_0.gguf": 1234e6, "mmproj-Q8_0.gguf": 1e6, "README.md": 5}
        if "/raw/" in self.path:
            sizes = {"model.safetensors": 3e6}
        self.wfile.write(json.dumps([{"type": "file", "path": p, "size": s} for p, s in sizes.items()]).encode())

    def log_message(self, *_):
        pass


class LocalModel(Case):
    def setUp(self):
        super().setUp()
        self.rig.file("model.gguf", "")
        self.program("llama-server", f"#!{sys.executable}\n{LLAMA_SERVER}")
        self.program("micromamba", """#!/bin/sh\necho '{"actions": {"FETCH": [{"size": 56000000}]}}'""")
        hub = self.enterContext(http.server.HTTPServer(("127.0.0.1", 0), Hub))
        threading.Thread(target=hub.serve_forever, args=(0.02,), daemon=True).start()
        self.addCleanup(hub.shutdown)
        self.env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "XDG_CACHE_HOME": str(self.rig.home)}
        self.env["PATH"] = f"{self.rig.work}/bin:{os.environ['PATH']}"

    def program(self, name, text):
        self.rig.file(f"bin/{name}", text).chmod(0o755)

    def launch(self, model, script, **options):
        self.program("agent", f"#!/bin/sh\n{script}")
        words = ["-B", ROOT / "scripts/with_local_model.py", "--model", model, "agent", "Hi"]
        return self.start(sys.executable, *words, **options, **self.env)

    def test_the_agent_gets_the_server_its_window_and_only_the_tools_that_look(self):
        run = self.launch("model.gguf", 'echo "$ANTHROPIC_BASE_URL $*"; exit 3').wait()
        self.assertEqual(run.code, 3)
        self.assertRegex(
            run.out, r"^http://127.0.0.1:\d+ .*--context-window 4321 .*--tools read,list_dir --ask --no-context Hi$"
        )
        self.assertIn("4321 tokens", run.err)
        self.assertFalse(alive(self.rig.pid_in("server-pid")))

    def test_the_server_ends_however_the_run_does(self):
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
            run = self.launch("model.gguf", f"echo $$ >agent-pid{number}; exec sleep 600")
            self.rig.pid_in(f"agent-pid{number}")
            server = self.rig.pid_in("server-pid")
            run.send(number)
            self.rig.until(lambda pid=server: not alive(pid), "the server to end")

    def test_on_a_terminal_it_says_what_it_would_download_and_takes_no_for_an_answer(self):
        master, slave = pty.openpty()
        self.addCleanup(os.close, master)
        self.addCleanup(os.close, slave)
        os.write(master, b"n\n")
        run = self.launch("known/model", "exit 9", stdin=slave).wait()
        self.assertRegex(run.err, r"(?s)1,234 MB  known/model.*56 MB  Python.*Go on\?.*Nothing was downloaded")
        self.assertFalse((self.rig.home / "mini_agent/programs").exists())

    def test_a_part_that_cannot_be_had_is_named_and_the_run_fails(self):
        self.program("llama-server", "#!/bin/sh\necho 'Illegal instruction'; exit 1")
        for model, cause in (
            ("nobody/model", "nobody/model cannot be had"),
            ("gone.gguf", "no file gone.gguf"),
            ("word", "neither a GGUF file nor a name"),
            ("model.gguf", "server did not start:\nIllegal instruction"),
        ):
            run = self.launch(model, "exit 9").wait()
            self.assertEqual((run.code, run.out), (1, ""))
            self.assertIn(cause, run.err)
            self.assertIn("make demo", run.err)

    def test_a_failed_conversion_leaves_only_the_download_and_says_so(self):
        tools = "../home/mini_agent/programs/huggingface_hub"
        self.rig.file(f"{tools}/complete", "")
        download = '#!/bin/sh\nmkdir -p "$4" && head -c 3000000 /dev/zero >"$4/model.safetensors"'
        self.rig.file(f"{tools}/bin/python", download).chmod(0o755)
        self.program("ollama", '#!/bin/sh\nmkdir "$OLLAMA_MODELS" && echo copy >"$OLLAMA_MODELS/blob"; exit 1')
        run = self.launch("raw/model", "exit 9").wait()
        work = self.rig.home / "mini_agent/models/raw--model.partial"
        self.assertEqual((run.code, [path.name for path in work.iterdir()]), (1, ["files"]))
        self.assertIn(f"3 MB stays for another try. To free the space, remove {work}", run.err)
