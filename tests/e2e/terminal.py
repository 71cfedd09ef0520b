"""A real terminal for full-screen programs: a tmux server of its own, with one window."""
import contextlib
import re
import shlex
import subprocess
import tempfile

from fleet import BIN, environment, wait_for


class Terminal(contextlib.AbstractContextManager):
    """Runs a shell command line. The window stays when it ends, and then shows "status N"."""

    def __init__(self, command, width=132, height=30):
        self._folder = tempfile.TemporaryDirectory()  # a socket's path must be short
        self._tmux("-f", "/dev/null", "set", "-g", "default-shell", "/bin/sh", ";",
                   "set", "-g", "status", "off", ";", "set", "-s", "escape-time", "0", ";",
                   "new-session", "-d", "-x", width, "-y", height,
                   f'trap : INT; {command}; echo "status $?"; read line')

    def __exit__(self, *exception):
        self._tmux("kill-server")
        self._folder.cleanup()

    def _tmux(self, *arguments):
        command = ["tmux", "-u", "-S", f"{self._folder.name}/socket", *map(str, arguments)]
        return subprocess.run(command, env=environment(), check=True, capture_output=True,
                              encoding="utf-8").stdout

    def text(self, escapes=False):
        return self._tmux("capture-pane", "-p", *["-e"] * escapes)

    def state(self, name):
        """One of tmux's format variables, such as alternate_on."""
        return self._tmux("display-message", "-p", f"#{{{name}}}").strip()

    def press(self, *keys):
        """Keys by tmux's names; any other word is typed letter by letter."""
        self._tmux("send-keys", "--", *keys)
        return self

    def resize(self, width, height):
        self._tmux("resize-window", "-x", width, "-y", height)
        return self

    def shows(self, *patterns, without=None):
        """Waits until one picture has all the regular expressions, and returns its text."""
        def found():
            text = self.text()
            return (all(re.search(pattern, text, re.M) for pattern in patterns)
                    and not (without and re.search(without, text, re.M)) and text)
        try:
            return wait_for(found)
        except AssertionError:
            raise AssertionError(f"no {patterns} without {without} in:\n{self.text()}") from None


def top(*arguments, env="", **size):
    """`kvmfleet top` on a terminal. `env` is a shell's assignments."""
    command = shlex.join(map(str, [BIN / "kvmfleet", "top", *arguments]))
    return Terminal(f"{env} {command}", **size)
