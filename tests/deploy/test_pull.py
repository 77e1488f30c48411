"""Both ends of a pull, joined without a broker."""

import lzma
import struct

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from station_agent.errors import StationError
from station_agent.remote.pull import codec, reply
from station_agent.remote.pull.messages import ActiveBundle, Page, decode_reply
from station_agent.remote.pull.reply import next_reply
from station_agent.store.daily import read_daily
from station_agent.times import DAY_MS, HOUR_MS, now_ms
from station_deploy.command_client import Answer
from station_deploy.pull import fetch
from support.bundles import install, make_bundle
from support.office import store_levels
from support.station import LEVEL, SONDE, query

EVERYTHING = "SELECT * FROM corrected ORDER BY time, channel"
whole = st.integers(-(2**62), 2**62)
values = (
    st.none() | st.floats(allow_nan=False) | st.floats(width=32, allow_nan=False) | whole.map(lambda n: n % 999 / 10)
)


@given(st.lists(st.tuples(whole, st.integers(1, 3), values, st.integers(0, 511)), unique_by=lambda row: row[:2]))
def test_any_readings_come_back_bit_for_bit(rows):
    def bits(rows):
        return [
            (time, channel, value is None or struct.pack("d", value), status) for time, channel, value, status in rows
        ]

    assert bits(codec.unpack(codec.pack(rows))) == bits(sorted(rows, key=lambda row: row[:2]))


@pytest.fixture
def writer(make_writer):
    writer = make_writer(SONDE, LEVEL)
    store_levels(writer.station.config.database, days=100)
    writer.restart()
    return writer


def run_pull(writer, folder, *, replies=1000, tamper=lambda history: history):
    """The size of each reply."""
    folder.mkdir(exist_ok=True)
    config, errand, sizes = writer.station.config, fetch("s1", folder), []
    try:
        order = next(errand)
        while len(sizes) < replies:
            writer.station.store.settle()
            writer.station.commit()
            reply = next_reply(config.database, config.models_folder, order.action.holdings)
            sizes.append(len(reply))
            order = errand.send(Answer("", msgspec.msgpack.encode(tamper(decode_reply(reply)))))
    except StopIteration:
        pass
    errand.close()
    return sizes


def test_the_copy_follows_late_moved_corrected_and_planned_readings(writer, tmp_path):
    store, copy, now = writer.station.store, tmp_path / "out" / "s1.db", now_ms()
    [whole_size] = run_pull(writer, copy.parent)
    assert query(copy, EVERYTHING) == writer.query(EVERYTHING)

    [(first_ms,)] = writer.query("SELECT min(time) FROM raw_readings")
    store.move(first_ms, 1, HOUR_MS, verified=True)
    store.add(now - 50 * DAY_MS + 7, 1, None, 9)
    store.add(now + 3 * DAY_MS, 1, 30.0, 1)
    store.mark_suspect(first_ms + 6 * HOUR_MS, 1)
    store.write("INSERT INTO maintenance (start, stop, note) VALUES (?, ?, ?)", (now - DAY_MS, now, "x'); DROP --"))
    store.write(
        "INSERT INTO corrections (channel, start, stop, shift, drift, note, made) VALUES (1, ?, ?, 0.5, 0, '', 0)",
        (now - 9 * DAY_MS, now - 5 * DAY_MS),
    )
    [changes_size] = run_pull(writer, copy.parent)
    assert query(copy, EVERYTHING) == writer.query(EVERYTHING)
    assert read_daily(copy, None, "00:00") == read_daily(writer.station.config.database, None, "00:00")

    store.write("DELETE FROM maintenance")
    store.move(now + 3 * DAY_MS, 1, DAY_MS, verified=True)
    run_pull(writer, copy.parent)
    assert query(copy, EVERYTHING) == writer.query(EVERYTHING)
    assert run_pull(writer, copy.parent)[0] < min(300, changes_size, whole_size / 2)


def test_a_cut_pull_resumes_readings_and_bundles_and_says_that_it_is_incomplete(writer, tmp_path, monkeypatch):
    monkeypatch.setattr(reply, "PAGE_READINGS", 50)
    monkeypatch.setattr(reply, "REPLY_BYTES", 300)
    bundle, folder = make_bundle(tmp_path / "level.bundle"), tmp_path / "out"
    install(writer.station.registry, bundle)
    at_once = run_pull(writer, tmp_path / "at_once")
    for _ in at_once[1:]:
        run_pull(writer, folder, replies=1)
        assert query(folder / "s1.db", "SELECT value ->> 'complete' FROM state WHERE key = 'pull'") == [(0,)]
    run_pull(writer, folder, replies=1)
    assert len(at_once) > 5 and query(folder / "s1.db", EVERYTHING) == writer.query(EVERYTHING)
    assert [path.read_bytes() for path in (folder / "s1.models").iterdir()] == [bundle.read_bytes()]


def test_a_replaced_database_takes_nothing_from_the_copy(writer, tmp_path):
    run_pull(writer, tmp_path / "out")
    before = writer.query(EVERYTHING)
    writer.station.store.write("DELETE FROM raw_readings WHERE time < ?", (now_ms() - DAY_MS,))
    writer.station.store.renew_identity()
    run_pull(writer, tmp_path / "out")
    assert query(tmp_path / "out" / "s1.db", EVERYTHING) == before != writer.query(EVERYTHING)
    assert [query(path, EVERYTHING) for path in (tmp_path / "out" / "earlier").iterdir()] == [before]


def test_a_database_that_no_pull_made_is_left_alone(writer, tmp_path):
    (tmp_path / "s1.db").write_bytes(content := writer.station.config.database.read_bytes())
    with pytest.raises(StationError, match="not made by a pull"):
        run_pull(writer, tmp_path)
    assert (tmp_path / "s1.db").read_bytes() == content


def raw_page(series):
    return lzma.compress(msgspec.msgpack.encode(series), lzma.FORMAT_RAW, filters=codec.FILTERS)


@pytest.mark.parametrize(
    "fields",
    [
        {"bundles": [ActiveBundle("../../x", "0" * 12, 1, 0, b"x")]},
        {"bundles": [ActiveBundle("x", "/../../../x", 2, 0, b"x")]},
        {"bundles": [ActiveBundle("x", "0" * 12, 2**40, 0, b"x")]},
        {"bundles": [ActiveBundle("x", "0" * 12, 1, 0, b"x")]},
        {"pages": [Page([], raw_page([[1, 0, bytes(10_000_000)]]))]},
        {"pages": [Page([], b"not compressed")]},
        {"pages": [Page([], raw_page([[2**64 - 1, 0, bytes(32)]]))]},
        {"pages": [Page([], raw_page([[1, 0, bytes(31)]]))]},
        {"pages": [Page([(0, 1, ("1); DROP TABLE state; --",))], b"")]},
        {"timezone": "../../etc/localtime"},
        {"channels": [(1, "a", "m", "mean"), (1, "b", "m", "mean")]},
        {"complete": False},
    ],
)
def test_a_bad_reply_fails_that_station_and_writes_nothing_else(writer, tmp_path, fields):
    before = set(tmp_path.rglob("*"))
    with pytest.raises(StationError):
        run_pull(writer, tmp_path / "out", tamper=lambda history: msgspec.structs.replace(history, **fields))
    assert {path.name for path in set(tmp_path.rglob("*")) - before} <= {
        "out",
        ".lock",
        "s1.db",
        "s1.db-wal",
        "s1.db-shm",
        "s1.models",
    }
