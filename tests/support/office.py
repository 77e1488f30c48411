"""What tests of remote commands share: a trusted key, a history to pull, a link that can be cut, a memory cap."""

import math
import random
import re
import resource
import select
import socket
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from typer.testing import CliRunner

from station_agent.store.store import Store
from station_agent.terminal.app import build_app
from station_agent.times import DAY_MS, now_ms
from station_deploy.cli import COMMANDS
from station_deploy.keys import write_keys
from support.relay import Relay


def trusted(folder):
    """The private key, and the [remote] table that trusts it."""
    private, public = write_keys(folder)
    return private, f'[remote]\ntrusted_keys = ["{public}"]\n'


def deploy_here(command, *arguments, expect=0):
    """What station-deploy prints, without the cost of a process."""
    app = build_app("", {command: COMMANDS[command]})
    done = CliRunner().invoke(app, [command, *map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == expect, done.output
    return done.stdout


def store_levels(database, days, per_day=4):
    """A spring's level up to now, in a station that is not running."""
    rng, level, step_ms = random.Random(1), 28.0, DAY_MS // per_day
    with closing(Store(database)) as store:
        channel = store.register_channels({"level": ("m", "mean")})["level"]
        for time_ms in range(now_ms() - days * DAY_MS, now_ms(), step_ms):
            level += 0.02 * (28 + math.sin(time_ms / DAY_MS / 58) - level) + rng.gauss(0, 0.01)
            store.add(time_ms, channel, round(level, 3), 1)
        store.commit()


@contextmanager
def capped_daemon(agent, *, grows_mb):
    """The daemon and each child that it starts may allocate 400 MB. Its own peak must grow by less than `grows_mb`."""

    def peak_mb():
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{agent.process.pid}/status").read_text())[1]) / 1024

    resource.prlimit(agent.process.pid, resource.RLIMIT_DATA, (400 << 20, 400 << 20))
    before_mb = peak_mb()
    yield
    assert (grown_mb := peak_mb() - before_mb) < grows_mb, f"it grew by {grown_mb:.0f} MB"


class FlakyLink(Relay):
    """A relay to a broker on this machine that hangs up each time it has carried `bytes_each` in one direction."""

    def __init__(self, port, bytes_each):
        self.carried = self.cuts = 0
        self._bytes_each = bytes_each
        super().__init__(port)

    def _serve(self):
        with suppress(OSError):
            while True:
                with self._listener.accept()[0] as near, socket.create_connection(("127.0.0.1", self._port)) as far:
                    self._relay(near, far)

    def _relay(self, near, far):
        left = {near: self._bytes_each, far: self._bytes_each}
        with suppress(OSError):
            while all(left.values()):
                source = select.select([near, far], [], [])[0][0]
                if not (data := source.recv(min(65536, left[source]))):
                    return
                (far if source is near else near).sendall(data)
                left[source] -= len(data)
                self.carried += len(data)
            self.cuts += 1
