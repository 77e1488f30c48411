import pytest

from support.faults import Disk, FakeClock, Proxy, build_disk_library
from support.modbus import ModbusServer


@pytest.fixture
def office(broker):
    return broker.client("stations/#", name="office")


@pytest.fixture
def proxy(broker):
    with Proxy(broker) as running:
        yield running


@pytest.fixture
def sensor():
    with ModbusServer({1: {8: [12]}}) as server:
        yield server


@pytest.fixture(scope="session")
def disk_library(tmp_path_factory):
    return build_disk_library(tmp_path_factory.mktemp("library"))


@pytest.fixture
def disk(disk_library, tmp_path):
    return Disk(disk_library, tmp_path)


@pytest.fixture
def clock(tmp_path):
    return FakeClock(tmp_path)
