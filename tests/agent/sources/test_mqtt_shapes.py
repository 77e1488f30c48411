"""The shapes in which real senders put their readings."""

import json
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from station_agent.clock import Clock
from station_agent.config.load import build_config
from station_agent.errors import InputError
from station_agent.mqtt.client import Message
from station_agent.quality.channel import status_point
from station_agent.records import TIME_UNVERIFIED
from station_agent.sources.mqtt import Feed
from station_agent.sources.payload import BadPayload, decode

NOW_S = 1_798_761_600  # 2027-01-01T00:00Z
NOW = NOW_S * 1000
seeded = settings(derandomize=True, max_examples=100, deadline=None)


def configured(text):
    return build_config(tomllib.loads(f'[station]\nid = "a"\n[mqtt]\nurl = "mqtt://127.0.0.1"\n{text}'), Path("s.toml"))


def feed(source="", topic="t", **channels):
    tables = "".join(f'[channels.{name}]\nsource = "s"\n{keys}\n' for name, keys in channels.items())
    config = configured(f'[sources.s]\ntype = "mqtt"\ntopic = "{topic}"\n{source}\n{tables}')
    return Feed("s", config.sources["s"].settings, config.sources["s"].points, config.zone, Clock("always"))


def message(content, topic="t", retained=False):
    text = content if isinstance(content, str) else json.dumps(content)
    return Message(topic.encode(), text.encode(), 1, False, retained)


def seen(samples):
    """Each sample's age in seconds, and its values."""
    return [((NOW - sample.time_ms) / 1000, sample.values) for sample in samples]


def read(source, content, topic="t"):
    return seen(source.samples(message(content, topic), NOW))


def refusal(source, content):
    with pytest.raises(BadPayload) as refused:
        read(source, content)
    return refused.value


@pytest.mark.parametrize("wanted", ["true", "1", '"true"', '"True"'])
def test_where_takes_every_spelling_of_true(wanted):
    source = feed(x=f'field = "v"\nwhere = {{ q = {wanted} }}')
    assert read(source, [{"v": 1, "q": True}, {"v": 2, "q": False}]) == [(0, {"x": 1})]


def test_long_whole_numbers_in_where_are_not_rounded():
    source = feed(x='field = "v"\nwhere = { sim = 8986112022401439876 }')
    sims = (8986112022401439875, "8986112022401439877", 8986112022401439876)
    assert read(source, [{"v": v, "sim": sim} for v, sim in enumerate(sims)]) == [(0, {"x": 2})]


def test_time_where_status_and_battery_on_the_envelope():
    source = feed(
        'time = "at"\nrecords = "body.list"',
        x='field = "v"\nwhere = { id = 1, dev = "a" }\nstatus = { field = "ok", good = [true] }',
        y='field = "v"\nwhere = { id = 2 }',
        battery='field = "volts"',
    )
    body = {"list": [[{"id": "1", "v": 5}], [[{"id": 2, "v": 6}]]]}
    assert read(source, {"at": NOW_S - 60, "dev": "a", "ok": False, "volts": 3.6, "body": body}) == [
        (60, {"x": 5, status_point("x"): "false", "y": 6, "battery": 3.6})
    ]


def test_the_time_of_sending_is_not_given_to_a_record_that_lost_its_own():
    source = feed('time = "ts"\nrecords = "data"', x='field = "v"')
    content = {"ts": NOW_S - 5, "data": [{"v": 2}, {"ts": NOW_S - 900, "v": 1}]}
    samples = source.samples(message(content), NOW)
    assert seen(samples) == [(900, {"x": 1}), (0, {"x": 2})] and samples[1].status == TIME_UNVERIFIED


def test_lists_within_lists_take_their_time_and_name_from_the_level_between():
    source = feed('time = "ts"\nrecords = "polls[*].tags"', x='field = "v"\nwhere = { slave = 2, tag = "h" }')
    polls = [{"slave": slave, "ts": NOW_S - age, "tags": [{"tag": "h", "v": slave * age}]}
             for slave in (1, 2) for age in (10, 20)]  # fmt: skip
    assert read(source, {"polls": polls}) == [(20, {"x": 40}), (10, {"x": 20})]


def test_two_series_at_one_time_are_not_mixed_in_silence():
    source = feed('time = "ts"\nrecords = "wells"', x='field = "v"')
    assert "several values for one time" in str(refusal(source, {"ts": NOW_S, "wells": [{"v": 1}, {"v": 2}]}))


def test_a_gateway_that_lists_readings_under_each_device():
    source = feed('time = "ts"\nrecords = "Device A"', x='field = "values.level"')
    one = {"ts": NOW - 1000, "values": {"level": 4}}
    assert read(source, {"Device A": [one], "Device B": [one | {"values": {"level": 9}}]}) == [(1, {"x": 4})]
    assert read(source, {"Device A": one}) == [(1, {"x": 4})]


def test_registers_in_a_string_and_rows_by_position():
    assert read(feed(x='field = "data[1]"'), {"data": "[215,17]"}) == [(0, {"x": 17})]
    rows = feed('records = "[*]"\ntime = "0"', x='field = "1"')
    assert read(rows, [[NOW_S, 2], [NOW_S - 60, 1]]) == [(60, {"x": 1}), (0, {"x": 2})]


@pytest.mark.parametrize("time", ["20261231235800", 20261231235800, "2026/12/31 23:58:0", "2026-12-31 23:58:00 UTC"])
def test_times_as_small_devices_write_them(time):
    assert read(feed('time = "ts"', x='field = "v"'), {"ts": time, "v": 1}) == [(120, {"x": 1})]


def test_a_time_that_cannot_be_read_is_named_once(caplog):
    source = feed('time = "ts"', x='field = "v"')
    for _ in range(2):
        assert read(source, {"ts": "01/02/2026 08:00", "v": 1}) == [(0, {"x": 1})]
    assert len(caplog.messages) == 1 and "'01/02/2026 08:00' at `ts`" in caplog.text


HISTORY = [{"timestamp": NOW_S - 3600, "level": 2}, {"timestamp": NOW_S - 7200, "level": 1}]


def test_live_and_resent_readings_go_into_one_channel():
    source = feed('time = "time"\nhistory = "object.history"\nhistory_time = "timestamp"', x='field = "object.level"')
    old, live = [(7200, {"x": 1}), (3600, {"x": 2})], [(10, {"x": 3})]
    assert read(source, {"time": NOW_S - 10, "object": {"level": 3}}) == live
    assert read(source, {"time": NOW_S - 10, "object": {"history": HISTORY}}) == old
    assert read(source, {"time": NOW_S - 10, "object": {"level": 3, "history": HISTORY}}) == old + live


def test_history_in_numbered_rows():
    source = feed('time = "time"\nhistory = "[*]"\nhistory_time = "-1"', x='field = "mA"\nhistory_field = "0"')
    content = {"mA": 4.2, "time": "2026/12/31 23:59:00", "gps": [1, 2], "1": [4.1, 0, "2026/12/31 23:00:00"]}
    assert read(source, content) == [(3600, {"x": 4.1}), (60, {"x": 4.2})]


@pytest.mark.parametrize("time", [{}, {"ts": 86400}, {"ts": NOW_S + 86400}])
def test_history_without_a_possible_time_never_passes_for_the_present(time):
    source = feed('history = "old"\nhistory_time = "ts"', x='field = "v"')
    refused = refusal(source, {"v": 3, "old": [{"v": 1} | time]})
    assert seen(refused.samples) == [(0, {"x": 3})] and "history_time" in str(refused)


def test_the_present_status_says_nothing_of_history():
    source = feed('history = "old"\nhistory_time = "ts"', x='field = "v"\nstatus = { field = "e", fault = [1] }')
    assert read(source, {"v": 0, "e": 1, "old": [{"v": 1, "ts": NOW_S - 60}]})[0] == (60, {"x": 1})


@pytest.mark.parametrize(
    ("source", "channel", "content", "cure"),
    [
        ("", 'field = "object.level"', {"object": {"history": HISTORY}},
         'history = "object.history" and history_time = "timestamp"'),
        ("", 'field = "level"', {"object": {"Level": 1}}, "`level` is at `object.Level`"),
        ("", 'field = "v"', {"a": [{"b": [{"v": 1}]}]}, 'records = "a[*].b", and write `v`'),
        ("", 'field = "depth"', {"id": "a", "PM2.5": 1, "air": {"t": "2"}}, "numbers at ['PM2.5'], air.t"),
        ("", 'field = "depth"', "3.5", "leave `field` out"),
        ("", 'field = "v"\nwhere = { id = 1 }', {"info": {"id": 1}, "v": 1}, "`id` is at `info.id`"),
        ("", 'field = "val"\nstatus = { field = "q", fault = [0] }', {"q": 1, "v": 1}, "none of the channels' fields"),
        ('records = "data"', 'field = "v"', {"values": [{"v": 1}]}, 'It has one at "values"'),
        ("", 'field = "v"', "", "it is empty"),
    ],
)  # fmt: skip
def test_a_message_that_yields_nothing_names_the_cure(source, channel, content, cure):
    assert cure in str(refusal(feed(source, x=channel), content))


def test_a_sound_message_for_no_channel_says_why():
    source = feed('records = "list"', "t/+", x='field = "v"\ndevice = "a"\nwhere = { id = "A1" }')
    for content, topic, retained, why in [
        ({"list": [{"id": "A1", "v": 1}]}, "t/b", False, "no channel has device = 'b'"),
        ({"list": [{"id": "a1", "v": 1}]}, "t/a", False, "fits id = 'a1'"),
        ({"list": []}, "t/a", False, "empty"),
        ({"list": [{"id": "A1", "v": 1}]}, "t/a", True, "retained"),
    ]:
        assert source.samples(message(content, topic, retained), NOW) == []
        assert why in source.why_unused(message(content, topic, retained))
    assert source.why_unused(message({}, "other")) is None


def test_a_retained_message_s_samples_say_so():
    source, content = feed('time = "ts"', x='field = "v"'), {"ts": NOW_S, "v": 1}
    for shape in (content, [content]):
        assert [source.samples(message(shape, retained=kept), NOW)[0].retained for kept in (True, False)] == [1, 0]


@pytest.mark.parametrize("time", ["", 'time = "bt"', 'time = "t"'])
@pytest.mark.parametrize("level", ['field = "level"', 'field = "v"\nwhere = { n = "level" }', 'field = "well:level"',
                                   'field = "v"\nwhere = { n = "well:level" }'])  # fmt: skip
def test_senml_base_fields_hold_for_the_records_after_them(time, level):
    pack = [
        {"bn": "well:", "bt": NOW_S - 3600, "bu": "m", "bv": 100, "n": "level", "t": 600, "v": 0.1},
        {"n": "level", "v": 0.2},
        {"bv": 0, "n": "temp", "u": "K", "v": 284.15},
    ]
    source = feed(time, x=f'{level}\nunit = "m"', temp='field = "temp"\nunit = "degC"')
    assert read(source, pack) == [(3600, {"x": 100.2, "temp": 11}), (3000, {"x": 100.1})]


def test_senml_relative_times():
    pack, source = [{"bn": "x", "v": 3}, {"t": -60, "v": 2}], feed(x='field = "x"')
    samples = source.samples(message(pack), NOW)
    assert seen(samples) == [(60, {"x": 2}), (0, {"x": 3})] and not any(each.device_time for each in samples)
    assert source.samples(message(pack, retained=True), NOW) == []
    wrapped = feed('time = "at"\nrecords = "pack"', x='field = "x"')
    assert read(wrapped, {"at": NOW_S - 900, "pack": pack}) == [(960, {"x": 2}), (900, {"x": 3})]
    (since_boot,) = source.samples(message([{"bn": "x", "bt": 86400, "v": 1}]), NOW)
    assert (since_boot.time_ms, since_boot.status) == (NOW, TIME_UNVERIFIED)


def test_senml_of_the_drafts_has_its_base_fields_around_the_list():
    content = {"bn": "/3303/0/", "bt": NOW_S - 60, "e": [{"n": "5700", "t": -5, "v": 9}]}
    assert read(feed('records = "e"', x='field = "/3303/0/5700"'), content) == [(65, {"x": 9})]


def test_a_battery_voltage_called_bv_is_no_base_value():
    content = {"bv": 3.6, "list": [{"n": "x", "v": 1}]}
    assert read(feed('records = "list"', x='field = "x"'), content) == [(0, {"x": 1})]


@pytest.mark.parametrize(
    ("keys", "sent", "stored"),
    [("", 575, 5.75), ("scale = 0.01", 575, 575), ("missing = [-9999]", -9999, -9999), ("", "<2", "<0.02")],
)
def test_a_stated_unit_is_converted_once(keys, sent, stored):
    source = feed(x=f'field = "x"\nunit = "m"\n{keys}')
    assert read(source, [{"n": "x", "u": "cm", "v": sent}]) == [(0, {"x": stored})]


def test_a_unit_of_another_quantity_costs_only_its_own_value():
    source = feed(x='field = "x"\nunit = "m"', y='field = "y"\nunit = "degC"')
    refused = refusal(source, [{"n": "x", "u": "kPa", "v": 30}, {"n": "y", "u": "Cel", "v": 9}])
    assert "x comes in 'kPa'" in str(refused) and seen(refused.samples) == [(0, {"y": 9})]


def test_a_unit_in_a_field_of_its_own():
    source = feed(x='field = "DS18B20.Temperature"\nunit = "degC"\nunit_field = "TempUnit"')
    assert read(source, {"DS18B20": {"Temperature": 68}, "TempUnit": "F"}) == [(0, {"x": 20})]
    assert "no unit at `TempUnit`" in str(refusal(source, {"DS18B20": {"Temperature": 68}}))


def test_two_senml_devices_never_feed_one_channel():
    pack = [{"bn": "a:", "n": "x", "t": -5, "v": 1}, {"bn": "b:", "n": "x", "v": 2}]
    refused = refusal(feed(x='field = "x"'), pack)
    assert "both 'a:x' and 'b:x'" in str(refused) and not refused.samples
    assert read(feed(x='field = "x"\nwhere = { bn = "b:" }'), pack) == [(0, {"x": 2})]


@pytest.mark.parametrize("extra", [{"rule_": 1}, {"bver": 11}, {"bv": "high"}])
def test_senml_that_must_not_be_used(extra):
    assert "SenML" in str(refusal(feed(x='field = "x"'), [{"bn": "x", "v": 1} | extra]))


@seeded
@given(st.lists(st.tuples(st.integers(0, 9999), st.integers(-99, 99), st.booleans()), unique_by=lambda row: row[0],
                min_size=1), st.integers(-50, 50))  # fmt: skip
def test_senml_gives_back_the_series_however_its_bases_are_chosen(rows, shift):
    pack, base_s, base_value = [], 0, 0
    for age_s, value, rebase in rows:
        bases = {}
        if rebase or not pack:
            base_s, base_value = NOW_S - age_s + shift, value + shift
            bases = {"bn": "x", "bt": base_s, "bv": base_value}
        pack.append(bases | {"t": NOW_S - age_s - base_s, "v": value - base_value})
    assert read(SENML, pack) == [(age_s, {"x": value}) for age_s, value, _ in sorted(rows, reverse=True)]


SENML = feed(x='field = "x"')


@pytest.mark.parametrize(
    ("text", "document"),
    [
        ("level=3.21,temp=11.2", {"level": "3.21", "temp": "11.2"}),
        ("Water level = 3.2; t=2026-05-01 08:30:00;", {"Water level": "3.2", "t": "2026-05-01 08:30:00"}),
        ("t=2026-05-01 08:30 水位=3", {"t": "2026-05-01 08:30", "水位": "3"}),
        ("level=3,21,temp=11,2", {"level": "3,21", "temp": "11,2"}),
        ('note="a, b=1",level=', {"note": "a, b=1", "level": ""}),
        ("T:21.5, H: 40,at:08:30", {"T": "21.5", "H": "40", "at": "08:30"}),
        ("ts=1 v=2\r\nts=3 v=4\r\n", [{"ts": "1", "v": "2"}, {"ts": "3", "v": "4"}]),
        ("w,site=a\\ b v=82i,ok=true 17", [{"measurement": "w", "site": "a b", "v": "82", "ok": "true", "time": "17"}]),
        ('{"v":1}\n{"v":2}\n', [{"v": 1}, {"v": 2}]),
    ],
)
def test_text_payloads(text, document):
    assert decode(text.encode()) == document


@pytest.mark.parametrize("text", ["v=1,v=2", '{"v":1,"note":"a=2', "3,21", "offline", "=3", "a=1\nb=2\na=3"])
def test_text_that_would_be_a_guess(text):
    with pytest.raises(BadPayload):
        decode(text.encode())


@seeded
@given(
    st.dictionaries(st.from_regex(r"[a-z水][a-z0-9_.]{0,6}", fullmatch=True), st.floats().map(repr), min_size=1),
    st.sampled_from([",", ", ", ";", "&", "|", " ", "\t", "\r\n"]),
    st.sampled_from(["=", " = ", ":", ": "]),
)
def test_pairs_are_read_back_with_any_separator(pairs, between, within):
    assert decode(between.join(key + within + value for key, value in pairs.items()).encode()) == pairs


KEYS = st.sampled_from(["n", "v", "t", "u", "bn", "bt", "bv", "e", "x", "1", "id", "q"])
SCALARS = (
    st.none() | st.booleans() | st.floats() | st.sampled_from([NOW_S, -5, 10**30, "x", "cm", "[1]", "<2", "\ud800"])
)
ANY = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=12)
PACKS = st.lists(st.dictionaries(KEYS, SCALARS).map(lambda extra: {"bn": "", "n": "x", "v": 1} | extra), max_size=3)
CHANNELS = {
    "a": 'field = "x"\nunit = "m"\nstatus = { field = "q", fault = [0] }',
    "b": 'field = "v"\nwhere = { id = true }\nunit = "m"\nunit_field = "u"',
}
FEEDS = [
    feed(keys, **CHANNELS)
    for keys in ("", 'records = "e"\ntime = "t"', 'records = "[*].e"\nhistory = "x[*]"\nhistory_time = "t"')
]


@settings(seeded, max_examples=250)
@given(ANY | PACKS | st.fixed_dictionaries({"e": PACKS, "t": SCALARS}) | st.text('xv=:,; "\\\n1.', max_size=20))
def test_any_message_gives_ordered_samples_or_a_reason(content):
    for source in FEEDS:
        try:
            samples = source.samples(message(json.dumps(content) if content == "\ud800" else content), NOW)
            assert samples or source.why_unused(message(content)).encode()
        except BadPayload as problem:
            samples = problem.samples
            assert str(problem).encode()
        times = [sample.time_ms for sample in samples]
        assert times == sorted(times) and all(978_307_200_000 <= time_ms <= NOW + 600_000 for time_ms in times)
        json.dumps([sample.values for sample in samples], allow_nan=False, ensure_ascii=False).encode()


def test_thousands_of_records_under_an_envelope_of_long_texts():
    source = feed('records = "e"\ntime = "t"', x='field = "v"\nstatus = { field = "q", fault = [0] }')
    assert len(read(source, {"e": [{"v": 1}] * 5000, "t": "1-" * 45_000, "q": "1" * 90_000})) == 5000
    assert "more than 5000 records" in str(refusal(source, {"e": [[{"v": 1}] * 3000] * 2}))


def test_a_shared_subscription_matches_the_topic_behind_its_prefix():
    source = feed(topic="$share/stations/t/+", x='device = "a"')
    assert (read(source, "1", "t/a"), read(source, "1", "t/stations")) == ([(0, {"x": 1})], [])


@pytest.mark.parametrize("topic", ["$share/t", "$share/+/t", "$share/g/", "$share//t"])
def test_a_shared_topic_needs_a_group_and_a_filter(topic):
    with pytest.raises(InputError, match="`topic` like"):
        feed(topic=topic, x="")


def test_a_shared_and_an_ordinary_subscription_may_not_overlap():
    with pytest.raises(InputError, match="would each bring the same messages"):
        feed('[sources.all]\ntype = "mqtt"\ntopic = "+/a"', "$share/g/t/#", x='device = "a"')
