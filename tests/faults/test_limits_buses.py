"""Sensors and commands that never stop sending, probed under a memory cap."""

import json
import os
import select
import socket
import sys
import threading
from contextlib import contextmanager, suppress

import pytest

from support.faults import SOAK
from support.memory_cap import run_capped
from support.station import write_config
from support.terminal import Adapter

CAP_MB = 100
TIMEOUT = "10s" if SOAK else "300ms"


def probe(folder, source, point="", expect=1):
    config = write_config(folder / "station", f'[sources.a]\n{source}\n[channels.x]\nsource = "a"\n{point}')
    done = run_capped(CAP_MB, "station-agent", "probe", "a", "--json", "-c", config, expect=expect)
    probed = json.loads(done.stdout)
    assert len(done.stdout) < 60_000 and len(probed["problem"] or "") < 1500
    return probed


def command(code, timeout="30s"):
    return f'type = "command"\nrun = {json.dumps([sys.executable, "-S", "-c", code])}\ntimeout = "{timeout}"'


@contextmanager
def babbling_gateway():
    def babble():
        with suppress(OSError), listener.accept()[0] as connection:
            while True:
                connection.sendall(b"\x01\x03\x02" * 20_000)  # over and over, the start of the awaited reply

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=babble, daemon=True).start()
        yield listener.getsockname()[1]


class BabblingAdapter(Adapter):
    def __init__(self, link, words):
        super().__init__(link)
        self._words = words

    def heard(self, data):
        os.set_blocking(self._master, False)
        while not self.unplugged.is_set():
            if select.select([], [self._master], [], 0.01)[1]:
                with suppress(BlockingIOError):
                    os.write(self._master, self._words * 500)


@pytest.mark.parametrize("framing", ["tcp", "rtu+tcp"])
def test_a_gateway_that_never_stops(tmp_path, framing):
    with babbling_gateway() as port:
        source = f'type = "modbus"\nurl = "{framing}://127.0.0.1:{port}"\ntimeout = "{TIMEOUT}"\nretries = 0'
        assert "no reply to the request" in probe(tmp_path, source, 'register = 0\ntype = "int16"')["problem"]


@pytest.mark.parametrize("words", [b"0+1.5", b"1\r\n"], ids=["no line end", "endless lines"])
def test_an_sdi12_adapter_that_never_stops(tmp_path, words):
    with BabblingAdapter(tmp_path / "port", words) as adapter:
        source = f'type = "sdi12"\nurl = "{adapter.url}"\ntimeout = "{TIMEOUT}"\nopen_pause = "0s"'
        assert "answered 0M! with" in probe(tmp_path, source, "position = 1")["problem"]


def test_a_command_may_print_256_kib_and_no_more(tmp_path):
    def printing(size):
        return command(f"""print(('{{"x": 4, "y": [' + '{{}},' * 87_000 + '0]}}').ljust({size - 1}))""")

    assert probe(tmp_path, printing(256 * 1024), 'field = "x"', expect=0)["channels"][0]["value"] == 4
    assert "over 256 KiB" in probe(tmp_path, printing(256 * 1024 + 1), 'field = "x"')["problem"]


@pytest.mark.parametrize(("stream", "problem"), [(1, "over 256 KiB"), (2, "did not finish")], ids=["out", "errors"])
def test_a_command_that_never_stops(tmp_path, stream, problem):
    endless = command(f"import os\nwhile True: os.write({stream}, b'9' * 65536)", TIMEOUT if stream == 2 else "30s")
    assert problem in probe(tmp_path, endless)["problem"]
