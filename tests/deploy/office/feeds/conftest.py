import itertools

import pytest

from station_deploy.office.feeds import worker
from support import hj212, postgres, sensorthings
from support.feeds import Running

_SCHEMAS = (f"test_{number}" for number in itertools.count())


@pytest.fixture
def feed(tmp_path, monkeypatch):
    """Starts a feed on `tmp_path`, from the text of its table. A failed track waits for the next `run`."""
    monkeypatch.setattr(worker, "GRACE_S", 0)
    monkeypatch.setattr(worker, "FIRST_PAUSE_S", 60)
    for name, secret in (("pg", postgres.PASSWORD), ("key", sensorthings.KEY), ("pw", hj212.PASSWORD)):
        (tmp_path / name).write_text(f"\ufeff{secret}\r\n")
    started = []

    def start(table):
        started.append(Running(tmp_path, table))
        return started[-1]

    yield start
    for each in started:
        each.close()


@pytest.fixture(scope="session")
def postgres_server():
    with postgres.Postgres() as server:
        yield server.start("fsync=off")


@pytest.fixture
def pg(postgres_server):
    """The server, with a schema for this test alone, which its queries find first, and the feed's `table`."""
    schema = next(_SCHEMAS)
    postgres_server.query(f"ALTER ROLE feeder SET search_path = {schema}")
    postgres_server.schema = schema
    postgres_server.table = (
        f'type = "postgresql"\nurl = "{postgres_server.url}"\npassword_file = "pg"\nschema = "{schema}"\n'
    )
    return postgres_server


@pytest.fixture
def platform():
    with hj212.Platform() as running:
        yield running
