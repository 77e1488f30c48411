import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from hypothesis import settings

from support.broker import Broker
from support.simulated_writer import SimulatedWriter
from support.station import UNUSED_BROKER, Agent, Writer, write_config

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Tests already run side by side; threads inside each only fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """Real series, samples and files that cannot be redistributed with the project."""
    folder = Path(os.environ.get("STATION_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no real data in {folder}; set STATION_TEST_DATA")
    return folder.resolve()


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path) as running:
        yield running


@pytest.fixture
def make_agent(tmp_path):
    """Takes write_config's arguments, and a `folder` for a second station. The daemon is not started yet."""
    made = []

    def make(*tables, folder="station", **options):
        made.append(Agent(write_config(tmp_path / folder, *tables, **options)))
        return made[-1]

    yield make
    for agent in made:
        agent.kill()


@pytest.fixture
def make_writer(tmp_path):
    made = []

    def make(*tables, **options):
        made.append(Writer(write_config(tmp_path / "station", *tables, **{"broker": UNUSED_BROKER} | options)))
        return made[-1]

    yield make
    for writer in made:
        writer.station.store.close()


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    """A writer on a simulated clock. Takes write_config's arguments."""
    made = []

    def make(*tables, **options):
        config = write_config(tmp_path / "station", *tables, **{"broker": UNUSED_BROKER, "zone": "UTC"} | options)
        made.append(SimulatedWriter(config, monkeypatch))
        return made[-1]

    yield make
    for writer in made:
        writer.station.store.close()


@pytest.fixture
def webhook():
    """A local receiver of notices. It refuses them until `up` is set."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            content = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            (server.taken if server.up else server.refused).append(content["message"].partition(" (")[0])
            self.send_response(200 if server.up else 503)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.up, server.taken, server.refused = False, [], []
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()
