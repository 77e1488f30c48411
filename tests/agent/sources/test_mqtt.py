import json
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from station_agent.clock import Clock
from station_agent.mqtt.client import Message
from station_agent.records import TIME_UNVERIFIED
from station_agent.sources.mqtt import Feed, Point, Settings
from station_agent.sources.payload import BadPayload
from station_agent.times import DAY_MS, iso

NOW = 1_798_761_600_000  # 2027-01-01T00:00Z


def feed(topic="t", *, points=None, verified=True, **settings):
    clock = Clock()
    clock.verified = verified
    return Feed(
        "s", Settings(topic=topic, **settings), points or {"x": Point(field="x")}, ZoneInfo("Europe/Berlin"), clock
    )


def hear(source, payload, topic="t", arrived_ms=NOW):
    content = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    return source.samples(Message(topic.encode(), content, 1, False, False), arrived_ms)


@pytest.mark.parametrize(
    ("payload", "value"),
    [(b"290.00", 290), (b" +.5\r\n", 0.5), (b'"7.2"', 7.2), (b"007", 7), (b"nan", None), (b"1e999", None), (b"3\0", 3)],
)
def test_bare_numbers(payload, value):
    assert hear(feed(points={"x": Point()}), payload)[0].values == {"x": value}


@pytest.mark.parametrize("bad", ["NaN", "nan", "-Infinity", "inf", "1e999", "null", "9" * 400, '"NaN"'])
def test_a_field_that_is_not_finite_is_missing_and_spares_the_others(bad):
    points = {name: Point(field=name) for name in "xy"}
    assert hear(feed(points=points), f'{{"x": {bad}, "y": 2}}'.encode())[0].values == {"x": None, "y": 2}


def test_the_things_stack_with_devices_kept_apart():
    path = "uplink_message.decoded_payload.temperature"
    points = {name: Point(field=path, device=name) for name in ("dev1", "dev2")}
    points["rssi"] = Point(field="uplink_message.rx_metadata[0].rssi", device="dev1")
    source = feed("v3/+/devices/+/up", points=points, time="received_at")
    message = {
        "received_at": "2020-02-12T15:15:45.787654321Z",
        "uplink_message": {"decoded_payload": {"temperature": "1.5"}, "rx_metadata": [{"rssi": -35}]},
    }
    (first,), (second,) = (hear(source, message, f"v3/app@ttn/devices/{name}/up") for name in ("dev1", "dev2"))
    assert (first.values, second.values) == ({"dev1": 1.5, "rssi": -35}, {"dev2": 1.5})
    assert iso(first.time_ms) == "2020-02-12T15:15:45.787+00:00"
    assert hear(source, message, "v3/app@ttn/devices/dev3/up") == []


def test_chirpstack_with_the_device_named_in_the_payload():
    point = Point(field="object.level", where={"deviceInfo.devEui": "0101010101010101"})
    source = feed("application/#", points={"x": point}, time="time")
    message = {"time": "2022-07-18T09:34:15.775023242+00:00", "object": {"level": 1.23}}
    assert hear(source, message | {"deviceInfo": {"devEui": "0101010101010101"}}, "application/a")[0].values == {
        "x": 1.23
    }
    assert hear(source, message | {"deviceInfo": {"devEui": "0101010101010102"}}, "application/a") == []


@pytest.mark.parametrize(
    "time", [1767225600, 1767225600.0, "1767225600", 1767225600000, 1767225600 * 10**6, 1767225600 * 10**9,
             "2026-01-01T01:00:00", "2026/01/01 01:00", "2026-01-01t00:00:00z", "2026-01-01T08:00:00+0800"],
)  # fmt: skip
def test_spellings_of_one_time(time):
    (sample,) = hear(feed(time="ts"), {"ts": time, "x": 1})
    assert (sample.time_ms, sample.device_time, sample.status) == (1767225600000, True, 0)


@pytest.mark.parametrize(
    "time", ["1970-01-01T00:00:32", "2000-01-01T00:03:00", 0, NOW + DAY_MS, "2099-01-01", "soon", None]
)
def test_an_impossible_time_becomes_the_arrival_time_and_is_marked(time):
    (sample,) = hear(feed(time="ts"), {"ts": time, "x": 1})
    assert (sample.time_ms, sample.device_time, sample.status) == (NOW, False, TIME_UNVERIFIED)


@pytest.mark.parametrize("station_ms", [30_000, NOW - DAY_MS])
def test_an_unverified_station_clock_does_not_overrule_the_device(station_ms):
    assert hear(feed(time="ts", verified=False), {"ts": NOW, "x": 1}, arrived_ms=station_ms)[0].time_ms == NOW


def test_a_device_that_has_confirmed_the_clock_cannot_leap_ahead_of_it():
    source = feed(time="ts", verified=False)
    hear(source, {"ts": NOW, "x": 1})
    assert hear(source, {"ts": NOW + DAY_MS, "x": 1})[0].time_ms == NOW


def test_both_passes_through_the_repeated_hour_are_kept():
    source, first_ms = feed(time="ts"), 1_729_989_000_000  # 02:30 summer time, 27 October 2024
    for arrived_ms in (first_ms, first_ms + 3_600_000):
        assert hear(source, {"ts": "2024-10-27T02:30:00", "x": 1}, arrived_ms=arrived_ms + 900)[0].time_ms == arrived_ms


def test_a_list_of_records_is_taken_oldest_first():
    records = [{"ts": 1767225660, "x": 2}, "junk", {"ts": 1767225600, "x": 1}]
    for source, payload in ((feed(time="ts"), records), (feed(time="ts", records="data"), {"data": records})):
        assert [sample.values["x"] for sample in hear(source, payload)] == [1, 2]


def test_a_list_of_numbers_is_read_by_index():
    assert hear(feed(points={"x": Point(field="1")}), [5, 6])[0].values == {"x": 6}


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=25) | st.datetimes().map(str),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["x", "ts", "0"]), inner),
)


@given(st.binary(max_size=60) | JSON.map(lambda document: json.dumps(document).encode()))
def test_any_payload_gives_finite_samples_or_a_complaint(payload):
    try:
        samples = hear(feed(time="ts", points={"x": Point(field="x"), "y": Point(field="x.0")}), payload)
    except BadPayload:
        return
    for sample in samples:
        assert 978_307_200_000 <= sample.time_ms <= NOW + DAY_MS
        json.dumps(sample.values, allow_nan=False, ensure_ascii=False).encode()
