"""A real PostgreSQL server on a free loopback port. It asks for a password."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg
import pytest

from support.waiting import free_port, wait_until

_DEBIANS = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
INITDB = shutil.which("initdb") or (_DEBIANS and _DEBIANS[-1])
needs_postgres = pytest.mark.skipif(not INITDB, reason="needs PostgreSQL's initdb, on PATH or where Debian puts it")
PASSWORD = "s3cret-of-the-feed"


class Postgres:
    def __init__(self):
        self.port = free_port()
        self.url = f"postgresql://feeder@127.0.0.1:{self.port}/postgres"
        self._process = None
        # The server refuses to run as root, and another user cannot enter pytest's folders.
        self._folder = Path(tempfile.mkdtemp(prefix="postgres-"))
        self._as = {"cwd": self._folder}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
            self._as |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        (self._folder / "password").write_text(PASSWORD)
        (self._folder / "password").chmod(0o644)
        options = "-D data -U feeder -A scram-sha-256 --pwfile password -E UTF8 --no-locale --no-sync"
        subprocess.run([INITDB, *options.split()], check=True, capture_output=True, **self._as)

    def start(self, *settings):
        settings = ["listen_addresses=127.0.0.1", f"port={self.port}", "unix_socket_directories=", *settings]
        command = [Path(INITDB).resolve().with_name("postgres"), "-D", "data", *(f"--{each}" for each in settings)]

        def answers():
            if not self._process or self._process.poll() is not None:  # it refuses while a killed one's memory lingers
                quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
                self._process = subprocess.Popen(command, **quiet, **self._as)
            with suppress(psycopg.OperationalError):
                return self.query("SELECT 1")

        wait_until(answers, 60)
        return self

    def kill(self):
        """Every one of its processes at once, as a crash would."""
        if self._process:
            server = psutil.Process(self._process.pid)
            server.suspend()
            for each in [*server.children(), server]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
            self._process.wait()
        self._process = None

    def query(self, sql, *parameters):
        with psycopg.connect(self.url, password=PASSWORD, autocommit=True) as pg:
            found = pg.execute(sql, parameters or None)
            return found.fetchall() if found.description is not None else None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._process:
            self._process.send_signal(signal.SIGQUIT)  # it then frees its shared memory
            self._process.wait()
        shutil.rmtree(self._folder)
