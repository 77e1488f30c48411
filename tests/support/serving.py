"""`station-deploy serve` as a process."""

import json
import subprocess
import urllib.request
from contextlib import suppress

from support.programs import command_line
from support.station import query
from support.waiting import free_port, wait_until


class Serve:
    def __init__(self, folder, broker, key, *options):
        self.folder, self.port, self.process = folder, free_port(), None
        self._out, self._err = folder.with_suffix(".out"), folder.with_suffix(".err")
        self.arguments = ["serve", folder, "--broker", broker.url, "--key", key, "--json", *options]

    def start(self, **options):
        command = command_line("station-deploy", *self.arguments, "--listen", f"127.0.0.1:{self.port}")
        with self._out.open("a") as out, self._err.open("a") as err:
            self.process = subprocess.Popen(command, stdout=out, stderr=err, **options)
        self.wait(lambda: self.stations() is not None)
        return self

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0 and "Traceback" not in self.log, self.log

    @property
    def log(self):
        return self._err.read_text()

    def wait(self, condition, timeout_s=60):
        def checked():
            assert self.process.poll() is None, self.log
            return condition()

        return wait_until(checked, timeout_s, lambda: f"{self.log}\n{self._out.read_text()}\n{self.stations()}")

    def stations(self):
        """/api/stations by id, or None while it does not answer."""
        with (
            suppress(OSError),
            urllib.request.urlopen(f"http://127.0.0.1:{self.port}/api/stations", timeout=20) as page,
        ):
            return {each["station"]: each for each in json.load(page)}

    def reasons(self, station):
        return "; ".join((self.stations() or {}).get(station, {}).get("reasons", ["not listed"]))

    def notices(self, rule):
        """The state of each notice of this rule, in order."""
        return [each["state"] for each in map(json.loads, self._out.read_text().splitlines()) if each["rule"] == rule]

    def query(self, station, sql, *parameters):
        copy = self.folder / f"{station}.db"
        return query(copy, sql, *parameters) if copy.exists() else None
