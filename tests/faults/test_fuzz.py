"""Whatever arrives as a message, a configuration or a request gets an answer, in bounded memory."""

import json
import math
import socket
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from station_agent.commands.maintenance import StartMaintenance
from station_agent.commands.preflight import check_files
from station_agent.commands.table import AnyRequest
from station_agent.config.load import build_config, load_config, read_document
from station_agent.daemon.intake import Intake
from station_agent.errors import InputError
from station_agent.mqtt.client import Message
from station_agent.mqtt.link import Arrivals, Link
from station_agent.sources.mqtt import Feed
from station_agent.store.changes import Span
from station_agent.store.rollups import roll_up
from station_agent.store.store import Store
from station_agent.times import BEGINNING_MS, END_OF_TIME_MS
from station_agent.uplink import readings
from station_agent.writer import health
from station_agent.writer.station import Station
from support.faults import SOAK, T0
from support.station import LEVEL, LOW_LEVEL, SONDE, TOPIC

fuzz = settings(max_examples=1500 if SOAK else 40, suppress_health_check=list(HealthCheck), report_multiple_bugs=True)

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.toml"))
EDGES = [0, -1, 1, 2**31, 2**63, -(2**63) - 1, 10**400, 1e308, -1e308, 5e-324, math.inf, math.nan, True]
WORDS = [
    "",
    " ",
    "\0",
    "level",
    "0s",
    "1ms",
    "99999999d",
    "../x",
    "~nobody-here/x",
    "a" * 300,
    "[",
    "mqtt://[",
    "水",
    "#",
]
TIMES = ["0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59", "0001-01-01", "2026-W01-1", "2026-01-01T24:00", T0, 9e19]
leaves = st.sampled_from(EDGES + WORDS + TIMES) | st.integers() | st.floats() | st.text(max_size=8)
values = leaves | st.lists(leaves, max_size=3) | st.dictionaries(st.sampled_from(WORDS), leaves, max_size=2)

BUSY_STATION = """
[channels.rain]
source = "sonde"
field = "b"
aggregate = "sum"
scale = 1e3
status = { field = "state", fault_bits = 4, maintenance = ["cal"] }
[channels.held]
source = "sonde"
field = "c"
held = true
[alerts.surge]
channel = "held"
rises = 1
within = "1h"
"""


def test_any_message_is_stored_or_counted_and_the_store_stays_readable(make_writer):
    writer = make_writer(SONDE, LEVEL, LOW_LEVEL, BUSY_STATION)
    station, config = writer.station, writer.station.config
    source = config.sources["sonde"]
    feed = Feed("sonde", source.settings, source.points, station.zone, station.clock)
    fields = dict.fromkeys(("level", "b", "c", "state"), values | st.none())
    record = st.fixed_dictionaries({}, optional={"ts": values | st.integers(T0, T0 + 99), **fields})
    documents = (record | st.lists(record, max_size=20) | values).map(lambda each: json.dumps(each).encode())
    cut = st.tuples(documents, st.integers(0, 60), st.binary(max_size=3))
    spliced = cut.map(lambda parts: parts[0][: parts[1]] + parts[2] + parts[0][parts[1] + 1 :])

    @fuzz
    @given(st.lists(documents | spliced, max_size=4))
    def check(payloads):
        station.use(config, Store(None))
        arrivals = Arrivals([Message(TOPIC.encode(), payload, 1, False, False) for payload in payloads])
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("station_agent.daemon.intake.log.exception", lambda *_: pytest.fail("not a BadPayload"))
            station.take(Intake(Link(config.mqtt, "s1", []), [feed], station).samples(arrivals))
        writer.run(roll_up(station.store))
        station.use(config, station.store)
        msgspec.json.encode(health.live_status(station))
        msgspec.json.encode(readings.batch(station.store.db, Span(BEGINNING_MS, END_OF_TIME_MS), "s1", station.zone))
        assert all(math.isfinite(value or 0) for (value,) in writer.query("SELECT value FROM readings"))

    station.store.close()
    check()


def places(table, within=()):
    for key, value in table.items():
        yield (*within, key)
        if isinstance(value, dict):
            yield from places(value, (*within, key))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_any_configuration_runs_or_is_refused_in_words(example):
    keys = sorted({place[-1] for each in EXAMPLES for place in places(read_document(each))})

    @fuzz
    @given(st.sampled_from(list(places(read_document(example)))), st.none() | st.sampled_from(keys), values | st.none())
    def check(place, other_key, value):
        table = document = read_document(example)
        for key in place[:-1]:
            table = table[key]
        if value is None:
            del table[place[-1]]
        else:
            table[other_key or place[-1]] = value
        with suppress(InputError):
            station = Station(build_config(document, example), Store(None))
            health.live_status(station)
            station.store.close()

    check()


@fuzz
@given(st.integers(0, 2000), st.binary(max_size=6) | st.sampled_from([b"9" * 5000, b"[" * 5000, b"{a=" * 5000]))
def test_any_bytes_in_a_configuration_are_read_or_refused(tmp_path, at, junk):
    for content in (EXAMPLES[0].read_bytes(), b"a = "):
        (tmp_path / "station.toml").write_bytes(content[:at] + junk + content[at:])
        with suppress(InputError):
            load_config(tmp_path / "station.toml")


def test_a_home_folder_that_does_not_exist_is_refused_in_words(make_agent):
    agent = make_agent(broker="mqtt://127.0.0.1:1", mqtt='username = "s1"\npassword_file = "~nobody-here/secret"')
    with pytest.raises(InputError, match="nobody-here"):
        check_files(load_config(agent.config))


def test_a_period_from_the_beginning_of_time_does_not_stop_the_summaries(make_writer):
    writer = make_writer(SONDE, LEVEL)
    for hour in range(3):
        writer.take((T0 + 3600 * hour) * 1000, level=28.0)
    writer.run(roll_up(writer.station.store))
    writer.run(StartMaintenance(start_ms=-(2**63), stop_ms=T0 * 1000 + 1))
    writer.run(roll_up(writer.station.store))
    assert writer.query("SELECT used FROM hourly") == [(0,), (1,)]


def test_the_control_socket_answers_any_request_and_the_agent_goes_on(make_agent):
    agent = make_agent(SONDE, LEVEL, LOW_LEVEL, broker="mqtt://127.0.0.1:1").start()

    def ask(line):
        with socket.socket(socket.AF_UNIX) as connection, pytest.MonkeyPatch.context() as patch:
            patch.chdir(agent.database.parent)
            connection.connect("agent.sock")
            with suppress(BrokenPipeError):
                connection.sendall(line + b"\n")
            return json.loads(connection.recv(1 << 20))

    plausible = st.sampled_from(["level", ["level"], T0 * 1000, T0 * 1000 + 5, 1, 0.5, "note"])
    requests = st.one_of(
        st.fixed_dictionaries(
            {"command": st.just(kind.__name__)} | dict.fromkeys(kind.__struct_encode_fields__, values | plausible)
        )
        for kind in AnyRequest.__args__
    )

    @fuzz
    @given(requests.map(lambda request: json.dumps(request).encode()) | st.binary(max_size=20))
    def check(line):
        assert ask(line).keys() == {"result", "error", "bad_input", "interrupted"}

    check()
    for line in (b"[" * 500_000, b'{"x":' * 100_000, b" " * 2_000_000, b'{"command": "\xff"}'):
        assert ask(line)["error"]
    assert ask(b'{"command": "ShowStatus"}')["result"]["disk"]["writable"]
    agent.process.terminate()
    assert agent.process.wait(20) == 0 and "cannot be written" not in agent.log
