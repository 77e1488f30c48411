from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from station_agent.errors import InputError
from station_agent.times import Duration, all_to_ms, iso, parse_instant, parse_zone, to_ms


@pytest.mark.parametrize(
    ("text", "ms"), [("30s", 30_000), ("15m", 900_000), ("6H", 21_600_000), ("1h 30m", 5_400_000), ("0.5s", 500)]
)
def test_durations(text, ms):
    assert Duration.parse(text).ms == ms


@pytest.mark.parametrize("text", ["", "10", "1w", "-5m", "m", "999999999d"])
def test_what_is_not_a_duration_is_refused(text):
    with pytest.raises(InputError, match="30s, 15m"):
        Duration.parse(text)


@given(st.integers(0, 10**9 - 1))
def test_a_duration_reads_back(ms):
    assert Duration.parse(repr(Duration(ms))).ms == ms


@given(st.integers(-(10**12), 4 * 10**12), st.sampled_from(["UTC", "+05:45", "UTC-3", "Europe/Berlin"]))
def test_an_instant_reads_back_in_any_zone(time_ms, zone):
    assert parse_instant(iso(time_ms, parse_zone(zone)), UTC) == time_ms


@pytest.mark.parametrize("name", ["Mars/Olympus", "../etc/passwd", "", "Asia"])
def test_an_unknown_zone_is_refused(name):
    with pytest.raises(InputError, match="not a time zone"):
        parse_zone(name)


@pytest.mark.parametrize("days", [1, 300])
def test_many_times_convert_as_each_does(days):
    start = datetime(1969, 1, 1, 0, 0, 0, 999_999, ZoneInfo("Europe/London" if days == 1 else "America/New_York"))
    moments = [start + step * timedelta(days=days / 7, microseconds=1234) for step in (3, 0, 7, 5)]
    assert all_to_ms(moments) == list(map(to_ms, moments)) and all_to_ms([]) == []
