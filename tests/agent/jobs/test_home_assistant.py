"""Discovery messages, with their templates rendered as Home Assistant renders them."""

import json
import re

import jinja2
import msgspec
import pytest

from station_agent.grading.live import assess
from station_agent.jobs.home_assistant import HomeAssistantJob
from station_agent.records import ABOVE, GOOD, Reading
from station_agent.times import HOUR_MS, now_ms
from support.station import LEVEL, LOW_LEVEL, SONDE

ODD_NAME = "水温 '{{ 1 / 0 }}' /+#"
TEMP = f'[channels."{ODD_NAME}"]\nsource = "sonde"\nfield = "t"\nunit = "degC"\nexpect_every = "1m"\n'


@pytest.fixture
def writer(make_writer):
    return make_writer(SONDE, LEVEL, TEMP, LOW_LEVEL, mqtt="home_assistant = true", station_id="well.7")


def tick(writer, job=None):
    """What was queued for the broker, in order."""
    writer.station.store.write("DELETE FROM outbox")
    (job or HomeAssistantJob(writer.station)).tick()
    writer.station.commit()
    return dict(writer.query("SELECT topic, payload FROM outbox WHERE retain ORDER BY id"))


def entities(writer):
    """State, attributes and discovery message, by name."""
    retained = {topic: json.loads(payload) for topic, payload in writer.query("SELECT * FROM retained")}
    shown = {}
    for topic, config in retained.items():
        if topic.startswith("/"):
            assert re.fullmatch(r"/homeassistant/(binary_)?sensor/[\w-]+/[\w-]+/config", topic, re.ASCII)
            message = retained[config["state_topic"].split("/", 2)[2]]
            state, attributes = (
                jinja2.Template(config[key], undefined=jinja2.StrictUndefined).render(value_json=message)
                for key in ("value_template", "json_attributes_template")
            )
            shown[config["name"]] = state, json.loads(attributes), config
    return shown


def edit(writer, old, new):
    writer.path.write_text(writer.path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    writer.restart()


def test_entities_follow_the_station(writer):
    job = HomeAssistantJob(writer.station)
    assert next(iter(tick(writer, job))) == "home_assistant"
    assert (entities(writer)["level"][0], entities(writer)["Alert low_level"][0]) == ("None", "None")
    assert entities(writer)["Needs attention"][:2] == ("ON", {"problems": [], "blind": ["low_level"]})

    writer.take(now_ms(), level=27.1, **{ODD_NAME: 14.5})
    assert list(tick(writer, job)) == ["home_assistant"]
    shown = entities(writer)
    assert [shown[name][0] for name in ("level", ODD_NAME, "Alert low_level", "Any alert")] == [
        "27.1",
        "14.5",
        "ON",
        "ON",
    ]
    assert "below the limit" in shown["Alert low_level"][1]["message"]
    assert (shown[ODD_NAME][2]["unit_of_measurement"], shown[ODD_NAME][2]["device_class"]) == ("°C", "temperature")
    assert len({config["unique_id"] for *_, config in shown.values()}) == len(shown)

    writer.take(now_ms() + 1, level=27.2)
    assert tick(writer, job) == {}, "a new value alone waits for readings_every"


def test_a_failed_or_stale_reading_is_unknown(writer):
    writer.take(now_ms() - HOUR_MS, **{ODD_NAME: 14.5})
    writer.take(now_ms(), level=9999.0)
    tick(writer)
    shown = entities(writer)
    assert (shown["level"][0], shown["level"][1]["flag"]) == ("None", "failed")
    assert (shown[ODD_NAME][0], shown[ODD_NAME][1]["stale"]) == ("None", True)


@pytest.mark.parametrize(
    ("status", "age_ms", "shown"),
    [(GOOD, 0, ("III", "OFF")), (GOOD | ABOVE, 0, ("III or worse", "ON")), (GOOD, 3 * HOUR_MS, ("III or worse", "ON"))],
)
def test_a_class_that_may_be_worse_says_so(make_writer, status, age_ms, shown):
    tp = '[channels.tp]\nsource = "sonde"\nfield = "tp"\nunit = "mg/L"'
    grading = '[grading.river]\nstandard = "gb3838"\nwater_body = "river"'
    writer = make_writer(SONDE, tp, grading, mqtt="home_assistant = true")
    writer.take(now_ms(), tp=0.15)
    time_ms, binding = now_ms() - age_ms, writer.station.config.bindings["river"]
    grade = assess(binding, {"tp": [Reading(time_ms, 0.15, status)]}, {"tp": HOUR_MS}, time_ms)
    writer.station.publish("grades/river", msgspec.json.encode(grade))
    tick(writer)
    assert (entities(writer)["Class river"][0], entities(writer)["Needs attention"][0]) == shown


def test_a_rule_that_sees_good_water_is_off(writer):
    writer.take(now_ms(), level=28.0)
    tick(writer)
    assert entities(writer)["Alert low_level"][0] == "OFF"


def test_removing_a_channel_clears_its_entity_first(writer):
    announced = tick(writer)
    edit(writer, TEMP, "")
    (topic, payload), (then, _) = tick(writer).items()
    assert (json.loads(announced[topic])["name"], payload, then) == (ODD_NAME, b"", "home_assistant")


def test_renaming_the_station_clears_the_old_device(writer):
    announced = tick(writer).keys() - {"home_assistant"}
    edit(writer, "well.7", "well7")
    assert {topic for topic, payload in tick(writer).items() if not payload} == announced


def test_switching_off_clears_everything_once(writer):
    announced = tick(writer)
    edit(writer, "home_assistant = true", "")
    assert tick(writer) == dict.fromkeys(announced, b"")
    assert tick(writer) == {}

    # Home Assistant may still hand the empty message to an entity that it is about to delete.
    config = json.loads(list(announced.values())[-1])
    templates = (config["value_template"], config["json_attributes_template"])
    assert [jinja2.Template(each, undefined=jinja2.StrictUndefined).render() for each in templates] == ["None", "{}"]
