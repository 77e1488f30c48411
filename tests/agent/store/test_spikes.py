"""A lone spike stays out of daily values and hourly means, also where schema 1 only flagged it as suspect."""

from contextlib import closing
from datetime import date

import pytest

from station_agent.records import ABOVE, BELOW, GOOD, NOT_DETECTED, SPIKE, SUSPECT
from station_agent.store import queries
from station_agent.store.daily import read_daily
from station_agent.store.migrate import migrate
from station_agent.store.rollups import roll_up
from station_agent.store.state import SPIKES_MARKED_FROM_MS
from station_agent.store.store import Store
from station_agent.tasks import run_to_end
from station_agent.times import DAY_MS, HOUR_MS, MINUTE_MS
from support.importing import Desk, rows_every

T0, DAY = 1_767_225_600_000, date(2026, 1, 4)


def test_an_imported_dropout_is_no_part_of_its_day(tmp_path):
    desk = Desk(tmp_path, '[channels.level]\nunit = "m"')
    desk.load("time,level\n" + rows_every(15, [0 if at == 140 else 420 + at % 2 / 100 for at in range(289)]))
    assert desk.query("SELECT flag, remarks FROM readings WHERE value = 0") == [(3, "spike")]
    assert read_daily(desk.database, None, "00:00")[0]["level"][date(2024, 5, 2)] == pytest.approx(420, abs=0.01)


@pytest.mark.parametrize(
    ("aggregate", "odd", "status", "schema_1", "expected"),
    [
        ("mean", [98], SUSPECT | SPIKE, False, 2),
        ("last", [98], SUSPECT | SPIKE, False, 2),
        ("sum", [98], SUSPECT | SPIKE, False, 190),  # only a limit that the user set marks a total
        ("mean", [98], SUSPECT, False, 3),
        ("mean", [98], SUSPECT, True, 2),
        ("last", [98], SUSPECT, True, 2),
        ("sum", [98], SUSPECT, True, 288),  # a shower
        ("mean", [98, 98], SUSPECT, True, 4),  # a short flood
        ("mean", [98], GOOD, True, 3),
    ],
)
def test_what_is_left_out_of_a_day(tmp_path, aggregate, odd, status, schema_1, expected):
    path = tmp_path / "station.db"
    migrate(path)  # quicker here than in a child process
    with closing(Store(path)) as store:
        store.register_channels({"x": ("m", aggregate)})
        if schema_1:
            store.forget(SPIKES_MARKED_FROM_MS)
        odd_at = dict(enumerate(odd, 4 * 96 - len(odd)))  # the day's last readings
        for at in range(7 * 96):
            store.add(T0 + at * 15 * MINUTE_MS, 1, odd_at.get(at, 2), status if at in odd_at else GOOD)
        store.commit()
        from_rows = read_daily(path, None, "00:00")[0]["x"]
        run_to_end(roll_up(store), store.commit)
    assert from_rows[DAY] == expected and read_daily(path, None, "00:00")[0]["x"] == from_rows


def test_an_hour_s_summary_keeps_spikes_and_non_detects_apart():
    store = Store(None)
    store.register_channels({"x": ("mg/L", "mean")})
    readings = [(2, GOOD), (4, GOOD | ABOVE), (90, SUSPECT | SPIKE), (0.6, GOOD | BELOW), (None, GOOD | NOT_DETECTED)]
    for at, (value, status) in enumerate(readings):
        store.add(T0 + at, 1, value, status)
    store.add(T0 + HOUR_MS, 1, None, GOOD | NOT_DETECTED)
    store.add(T0 + DAY_MS, 1, None, 9)
    run_to_end(roll_up(store), store.commit)
    assert store.db.execute("SELECT * FROM hourly JOIN hourly_extra USING (channel, hour)").fetchone()[2:] == (
        pytest.approx((3, 2.2, 2, 90, 0b1010, SPIKE | ABOVE, 1, 2, 0.6, 3, 32))
    )
    assert queries.latest(store.db, 1, 1, only_usable=True)[0].time_ms == T0 + HOUR_MS
