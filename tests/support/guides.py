"""Following a guide of the manual. Office and station are one folder here, and the daemon is a plain process."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from support.waiting import free_port, wait_until

ROOT = Path(__file__).parents[2]


def blocks(page):
    """Each fenced block's language, the word after that, and its text."""
    return re.findall(r"^```(\w*) ?(\S*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


class Reader:
    """Does what a guide says. TOML goes into station.toml, and a block that names a file into that file.

    A shell block marked `root` is the installer's, which has tests of its own. One marked `background` is left running.
    """

    def __init__(self, agent, broker):
        self.agent = agent
        self.folder = agent.config.parent
        self.printed = ""
        self.heard = broker.client("stations/#")
        self.here = {
            "127.0.0.1:1883": f"127.0.0.1:{broker.port}",
            "127.0.0.1:8080": f"127.0.0.1:{free_port()}",
            "127.0.0.1:8090": f"127.0.0.1:{free_port()}",
            "/var/lib/station-agent": "data",
            "sudo ": "",
            "_pub ": f"_pub -h 127.0.0.1 -p {broker.port} ",
            "_sub ": f"_sub -h 127.0.0.1 -p {broker.port} ",
        }
        self._environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "XDG_CONFIG_HOME": str(self.folder),
        }
        self._running = []

    def follow(self, guide):
        """What the guide quotes must have been printed by its end."""
        page = ROOT / "docs" / "guides" / f"{guide}.md"
        for language, word, text in blocks(page):
            for old, new in self.here.items():
                text = text.replace(old, new)
            if language == "toml":
                before = "" if text.startswith("[station]") else self.agent.config.read_text()
                self.agent.config.write_text(before + text)
            elif language != "sh" and word:
                (self.folder / word).write_text(text)
            elif language == "sh" and word == "background":
                self._start(text)
            elif language == "sh" and word != "root":
                for line in text.splitlines():
                    self._type(line)
        for quoted in re.findall(r"(?m)^> (.*)", page.read_text()):
            assert quoted in self.printed

    def close(self):
        for process in self._running:
            process.terminate()
            process.wait(20)

    def _type(self, line):
        if line.startswith("export "):
            self._environment |= dict(word.split("=", 1) for word in shlex.split(line)[1:])
        elif line == "systemctl reload station-agent":
            self._reload()
        else:
            options = {"cwd": self.folder, "env": self._environment, "capture_output": True, "text": True}
            done = subprocess.run(line, shell=True, timeout=120, **options)
            assert done.returncode == 0, f"{line}\n{done.stdout}\n{done.stderr}"
            self.printed += done.stdout

    def _reload(self):
        self.heard.received.clear()
        if self.agent.process:
            self.agent.reload()
        else:
            self.agent.start()
        wait_until(lambda: self.heard.messages("/status", online=True), what=lambda: self.agent.log)

    def _start(self, line):
        log = self.folder / "background.log"
        with log.open("w") as stream:
            options = {"cwd": self.folder, "env": self._environment, "stdout": stream, "stderr": stream}
            self._running.append(subprocess.Popen(shlex.split(line), **options))
        wait_until(lambda: "Watching " in log.read_text(), what=log.read_text)
