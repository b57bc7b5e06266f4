"""The command line in a real terminal emulator, whose screen a test can read."""

import os
import shlex
import subprocess
import termios

from .base import BUILD


class Tmux:
    def __init__(self, case, *arguments, columns=80, program="mini-agent", patience=15, **env):
        self.case, self.patience = case, patience
        self.socket = case.rig.root / f"tmux{len(list(case.rig.root.glob('tmux*')))}"
        self.env = case.environment(**{"LANG": "C.UTF-8", **env})
        command = shlex.join(map(str, [BUILD / program, *arguments])) + '; echo "[exit $?]"; cat'
        self.tmux("new-session", "-d", "-x", str(columns), "-y", "24", "bash", "-c", "trap : INT; " + command)
        case.addCleanup(self.tmux, "kill-server")

    def tmux(self, *words, feed=None):
        command = ["tmux", "-f", "/dev/null", "-S", self.socket, *words]
        options = {"env": self.env, "cwd": self.case.rig.work, "encoding": "utf-8", "input": feed}
        return subprocess.run(command, check=True, capture_output=True, **options).stdout

    def screen(self, *flags):
        """The rows, those that have scrolled off included."""
        return self.tmux("capture-pane", "-p", "-S", "-", *flags).rstrip()

    def expect(self, text, at_end=False):
        def shows():
            return self.screen().endswith(text) if at_end else text in self.screen()

        try:
            self.case.rig.until(shows, repr(text), self.patience)
        except AssertionError as error:
            raise AssertionError(f"{error} on this screen:\n{self.screen()}") from None

    def expect_raw_mode(self):
        tty = os.open(self.tmux("display-message", "-p", "#{pane_tty}").strip(), os.O_RDONLY | os.O_NOCTTY)
        try:
            self.case.rig.until(lambda: not termios.tcgetattr(tty)[3] & termios.ICANON, "raw mode")
        finally:
            os.close(tty)

    def type(self, *keys):
        """Each is text, or the name of a key such as Enter or C-c."""
        self.tmux("send-keys", *keys)

    def paste(self, text):
        self.tmux("load-buffer", "-", feed=text)
        self.tmux("paste-buffer", "-p")
