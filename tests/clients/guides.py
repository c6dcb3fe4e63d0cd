"""Runs the guides in docs/ as a reader would, in one shell and an empty folder.

A block of `sh` or `python` is run, and must print the `text` block that follows it, if one does. Any other block whose
first line is a comment with a file's name is saved under that name. Ports are replaced with free ones.
"""

import contextlib
import os
import re
import shlex
import signal
import socket
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[2]
SEPARATOR = "--- the end of a block ---"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def command(language, code):
    if language == "sh":
        return code
    if language == "python":
        return f"python -c {shlex.quote(code)}"
    name = re.match(r"(?://|#) (\S+\.\w+)\n", code)
    return f"printf %s {shlex.quote(code)} > {name[1]}" if name else ""


class Guides(unittest.TestCase):
    maxDiff = None

    def follow(self, name):
        guide = (ROOT / "docs" / name).read_text()
        for address in set(re.findall(r"127\.0\.0\.1:\d+", guide)):
            guide = guide.replace(address, f"127.0.0.1:{free_port()}")
        blocks = re.findall(r"^```(\w+)\n(.*?)^```$", guide, re.DOTALL | re.MULTILINE)
        script = "set -euo pipefail\n" + "".join(f"{command(*block)}\necho '{SEPARATOR}'\n" for block in blocks)
        outputs = self.run_script(script).split(SEPARATOR + "\n")
        shown = [(outputs[at - 1], code) for at, (language, code) in enumerate(blocks) if language == "text"]
        self.assertTrue(shown)
        for printed, expected in shown:
            with self.subTest(expected):
                self.assertEqual(printed.replace("\r\n", "\n"), expected)

    def run_script(self, script):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (folder / "bin").mkdir()
        (folder / "bin" / "millrace").symlink_to(os.environ["MILLRACE"])
        (folder / "work").mkdir()
        environment = {**os.environ, "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"}
        with (folder / "out").open("w") as out, (folder / "log").open("w") as log:
            options = {"cwd": folder / "work", "env": environment, "stdout": out, "stderr": log}
            shell = subprocess.Popen(
                ["bash", "-c", script + "kill $(jobs -p); wait"], start_new_session=True, **options
            )
        try:
            self.assertEqual(shell.wait(timeout=120), 0, (folder / "log").read_text())
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
            raise
        return (folder / "out").read_text()

    def test_joining_streams(self):
        self.follow("joining-streams.md")

    def test_coming_from_prometheus(self):
        self.follow("coming-from-prometheus.md")


if __name__ == "__main__":
    unittest.main()
