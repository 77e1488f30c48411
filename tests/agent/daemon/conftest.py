import pytest

from station_agent.daemon import connections, losses
from station_agent.mqtt import dialer
from support.connected import Connected
from support.station import write_config


@pytest.fixture
def connect(tmp_path, monkeypatch):
    """Takes write_config's arguments, and gives a station in this process that has begun to connect."""
    monkeypatch.setattr(dialer, "FIRST_WAIT_S", 0.05)
    monkeypatch.setattr(dialer, "LONGEST_WAIT_S", 0.3)
    monkeypatch.setattr(connections, "STATUS_AT_MOST_EVERY_S", 0)
    monkeypatch.setattr(losses, "ANSWER_WITHIN_S", 0.3)
    made = []

    def make(*tables, folder="station", **options):
        made.append(Connected(write_config(tmp_path / folder, *tables, **options)).start())
        return made[-1]

    yield make
    for station in made:
        station.connections.close()
        station.station.store.close()
