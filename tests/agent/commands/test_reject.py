import json
from datetime import date

import pytest

from station_agent.commands.rejections import Reject
from station_agent.errors import InputError
from station_agent.store.daily import read_daily
from station_agent.times import DAY_MS, HOUR_MS, now_ms
from support.importing import Desk, rows_every
from support.programs import run
from support.station import LEVEL, LOW_LEVEL, SONDE, UNUSED_BROKER

DERIVED = """
[channels.flow]
unit = "m3/s"
derive = {kind = "rating", stage = "level", coefficient = 2, exponent = 2}
[channels.baro]
unit = "m"
[channels.head]
unit = "m"
derive = {kind = "expression", expression = "level - baro", max_age = "3h"}
[channels.tips]
unit = "mm"
[channels.rain]
unit = "mm"
aggregate = "sum"
derive = {kind = "counter", counter = "tips"}
"""


@pytest.fixture
def desk(tmp_path):
    desk = Desk(tmp_path, SONDE, LEVEL, DERIVED, broker=UNUSED_BROKER)
    rows = [f"{9 if hour in (5, 6) else 3},{'' if hour % 3 else 1},{hour}" for hour in range(25)]
    desk.load("time,level,baro,tips\n" + rows_every(60, rows))
    return desk


def reject(desk, *arguments):
    return run("station-agent", "reject", *arguments, "-c", desk.config).stdout


def rejected(desk):
    sql = "SELECT channel, count(*) FROM readings WHERE flag = 4 AND remarks = 'rejected' GROUP BY 1"
    return dict(desk.query(sql))


def test_a_rejection_reaches_derived_channels_summaries_and_days_until_it_is_undone(desk):
    def day():
        return read_daily(desk.database, ["flow"], "00:00")[0]["flow"][date(2024, 5, 1)]

    said = reject(desk, "level", "--from", "2024-05-01T05:00", "--until", "2024-05-01T07:00", "--note", "ice")
    assert "Readings of level in that time: 2." in said
    assert (rejected(desk), day()) == ({"level": 2, "flow": 2, "head": 2}, 18)
    assert desk.run("export").count(",4,,rejected,") == 6
    desk.load("time,level\n2024-05-02T01:00,3\n")  # an import brings the summaries up to date
    assert desk.query("SELECT max(high) FROM hourly JOIN channels ON id = channel WHERE name = 'level'") == [(3,)]
    (listed,) = json.loads(reject(desk, "flow", "--json"))
    assert (listed["note"], desk.json("maintenance"), json.loads(reject(desk, "tips", "--json"))) == ("ice", [], [])
    reject(desk, "--undo", listed["id"])
    assert (rejected(desk), day(), json.loads(reject(desk, "--json"))) == ({}, 30, [])


@pytest.mark.parametrize(("channel", "spoilt"), [("baro", {"baro": 1, "head": 3}), ("tips", {"tips": 1, "rain": 2})])
def test_what_was_derived_from_a_rejected_reading_afterwards_is_rejected_too(desk, channel, spoilt):
    reject(desk, channel, "--from", "2024-05-01T09:00", "--until", "2024-05-01T09:01", "--note", "wrong")
    assert rejected(desk) == spoilt


@pytest.mark.parametrize("stop_ms", [None, now_ms() + 9 * DAY_MS], ids=["no end", "an end to come"])
def test_a_rejection_never_hides_readings_to_come(make_writer, stop_ms):
    writer = make_writer(SONDE, LEVEL, LOW_LEVEL)
    period = writer.run(Reject(channel="level", start_ms=now_ms() - HOUR_MS, stop_ms=stop_ms, note="ice"))
    writer.take(period.stop_ms - 1, level=1.0)
    assert writer.alerts() == []
    writer.take(now_ms() + 1, level=1.0)
    assert [alert["rule"] for alert in writer.alerts()] == ["low_level"]


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"channel": "levl"}, "level"),
        ({"note": " "}, "Say why"),
        ({"stop_ms": 0}, "ends before"),
        ({"start_ms": now_ms() + DAY_MS}, "maintenance"),
    ],
)
def test_bad_requests_name_their_cause(make_writer, wrong, cause):
    with pytest.raises(InputError, match=cause):
        make_writer(SONDE, LEVEL).run(Reject(**{"channel": "level", "start_ms": 5, "note": "ice"} | wrong))
