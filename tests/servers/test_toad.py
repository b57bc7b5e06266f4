"""--acp in Toad, a real client, on a terminal."""

import json

from e2e.base import BUILD, ROOT, Case
from e2e.tmux import Tmux
from rig.replies import call, say
from rig.rig import alive

PYTHON = ROOT / "build/conda/toad/bin/python"
# Toad has no setting that turns its check for updates off.
START = """
import toad.app, toad.cli
toad.app.ToadApp.run_version_check = lambda app: None
toad.cli.main()
"""
ESCAPE_KEY = "\033[27u"  # a bare ESC could be the start of another key
SETTINGS = {
    "statistics": {"allow_collect": False},
    "notifications": {"system": "never", "enable_sounds": False},
    "sidebar": {"hide": True},
}


class Toad(Case):
    def prompt(self, words, *script):
        self.server.script += script
        self.toad.expect("How can I help you today?")
        self.toad.type(words)
        self.toad.expect(words)
        self.toad.type("Enter")

    def allow(self, tool):
        self.toad.expect(f"Always allow {tool}")
        self.toad.type("a")

    def click(self, text):
        """Unlike a series of keys, which Toad may take out of order, this is one event."""
        self.toad.expect(text)
        rows = self.toad.tmux("capture-pane", "-p").split("\n")
        ((row, column),) = [(number + 1, line.index(text) + 2) for number, line in enumerate(rows) if text in line]
        self.toad.type("-l", f"\033[<0;{column};{row}M\033[<0;{column};{row}m")

    def test_an_edit_a_command_a_change_of_mode_and_a_cancel(self):
        file = self.rig.file("__init__.py", b"first\r\nx = 1\r\n")
        self.rig.file("../home/.config/toad/toad.json", json.dumps(SETTINGS))
        arguments = ["-c", START, "acp", f"{BUILD / 'mini-agent'} --acp", self.rig.work]
        self.toad = Tmux(self, *arguments, program=PYTHON, columns=160, patience=90)
        self.toad.expect("Modes")
        self.toad.expect(" ask")

        self.prompt("Edit it", call("edit", path=file.name, old_text="1", new_text="2"), say("EDITED"))
        self.allow("edit")
        self.toad.expect("EDITED")
        self.assertEqual(file.read_bytes(), b"first\r\nx = 2\r\n")

        self.prompt("Run it", call("bash", command="sed -i s/first/FIRST/ *.py; echo = *.py; exit 3"), say("HAS-RUN"))
        self.allow("bash")
        for text in ("HAS-RUN", "failed", "= __init__.py", "Exit code: 3"):
            self.toad.expect(text)

        self.toad.expect("How can I help you today?")
        self.toad.type("C-o")
        self.toad.expect("Dismiss mode switcher")
        self.click("accept-edits")
        (session,) = (self.rig.home / ".local/state/mini-agent/sessions").rglob("*.jsonl")
        self.rig.until(lambda: "accept-edits" in session.read_text(), "the new mode", 90)
        self.prompt("Edit again", call("edit", path=file.name, old_text="2", new_text="3"), say("UNASKED"))
        self.toad.expect("UNASKED")
        self.assertEqual(file.read_bytes(), b"FIRST\r\nx = 3\r\n")

        self.prompt("Wait for it", call("bash", command="echo $$ >../pid; sleep 600"))
        self.allow("bash")
        pid = self.rig.pid_in("../pid")
        # Two presses cancel if they are close in time, which on a busy machine they may not be.
        self.rig.until(lambda: self.toad.type("-l", ESCAPE_KEY) or not alive(pid), "the command's end", 90)
        self.toad.expect("Aborted by user")
