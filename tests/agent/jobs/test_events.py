"""A detector on a station: the real writer on a simulated clock, and once the real daemon."""

import csv
import io
import json
import random
from itertools import pairwise
from pathlib import Path

import pytest

from station_agent.commands.events import CallNormal
from station_agent.config.load import load_config
from station_agent.errors import InputError
from station_agent.jobs.events import EventsJob
from station_agent.records import Sample
from station_agent.store import maintenance
from station_agent.store.event_notes import LAST_IMPORT, NORMAL
from station_agent.tasks import Tasks
from station_agent.times import DAY_MS, HOUR_MS, iso, now_ms
from station_agent.writer.model_fit import check_fit
from support import sondes
from support.broker import needs_mosquitto
from support.bundles import install
from support.programs import run
from support.simulated_writer import START_MS
from support.sondes import CHANNELS, EVENTS, SPILL, STEP_MS, add, rows
from support.station import SONDE, TOPIC, UNUSED_BROKER, Writer, write_config
from support.waiting import wait_until

FIRED, ENDED = ("strange", "firing"), ("strange", "resolved")


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    sondes.trained().save(path := tmp_path_factory.mktemp("events") / "water.bundle")
    return path


class Watched:
    """A simulated writer, with the detector's job run as the daemon runs it."""

    def __init__(self, writer):
        self.writer, self._rules = writer, None

    def turn(self, ticks=4):
        for _ in range(ticks):
            station = self.writer.station
            if station.rules is not self._rules:
                self._rules, self._tasks = station.rules, Tasks(lambda: None)
                self._job = EventsJob("water", station, self._tasks, lambda: None)
            self.writer.tick()
            self._job.tick()
            while self._tasks.ready:
                self._tasks.step()
            station.commit()
            self._tasks.committed()

    def deliver(self, table):
        self.writer.station.take([Sample("sonde", time_ms, row, True) for time_ms, row in table.items()])
        self.writer.station.commit()
        self.turn(50)

    def live(self, count, shift=None, without=()):
        for _ in range(count):
            self.writer.now_ms += STEP_MS
            values = sondes.shifted(sondes.water(self.writer.now_ms), shift or {})
            self.writer.take(self.writer.now_ms, **{key: values[key] for key in values if key not in without})
            self.turn(8)

    def skip(self, hours):
        self.writer.now_ms += hours * HOUR_MS

    @property
    def story(self):
        return self.writer.story("strange", "blind.", "job.")

    def last(self, rule="strange"):
        return self.writer.alerts(rule)[-1]


@pytest.fixture
def watched(simulate, bundle):
    def make(history=None, **options):
        station = Watched(simulate(SONDE, CHANNELS, EVENTS, **options))
        install(station.writer.station.registry, bundle)
        station.deliver(history or rows(8, START_MS - 8 * DAY_MS + STEP_MS))
        return station

    return make


def test_a_spill_is_told_in_a_sentence_and_so_is_its_end(watched):
    station = watched()
    station.live(3)
    station.live(1, SPILL)
    alert, began = station.last(), iso(station.writer.now_ms)
    assert (alert["severity"], alert["time"], alert["late"], alert["threshold"]) == ("critical", began, False, 1)
    assert alert["message"].startswith(f"The water has been unusual since {began[:16].replace('T', ' ')}: ec rose to")
    assert "uS/cm, 25 above the expected 3" in alert["message"] and "ph fell to" in alert["message"]
    station.live(3, SPILL)
    station.live(4)
    assert station.story == [FIRED, ENDED] and "came back" in station.last()["message"]


def test_a_small_value_beside_a_large_change_is_not_told_as_zero(watched):
    station = watched()
    station.live(3)
    oxygen = sondes.water(station.writer.now_ms + STEP_MS)["do"]
    station.live(1, SPILL | {"do": 0.04 - oxygen})
    assert "do fell to 0.04 mg/L" in station.last()["message"]


def test_a_storm_is_info_in_either_language(watched):
    station = watched(station='language = "zh"')
    station.live(1, {"rain": 8})
    station.live(1, {"ec": -40, "do": -1})
    assert station.last()["severity"] == "info" and "降雨" in station.last()["message"]


def test_an_acknowledged_sensor_that_turns_out_to_be_the_water_is_news(watched):
    station = watched()
    station.live(2, {"ec": 25})
    assert "may be the sensor" in station.last()["message"]
    episode = station.writer.station.alerts.acknowledge("strange").episode
    station.live(1, SPILL)
    assert "the water itself" in (alert := station.last())["message"]
    assert (alert["episode"], alert["acknowledged"]) == (episode, False)


@pytest.mark.parametrize("seed", range(4))
def test_restarts_reloads_and_outages_change_nothing_and_the_replay_agrees(watched, bundle, seed):
    station, chance = watched(), random.Random(seed)
    writer = station.writer
    for shift, count in [({}, 3), (SPILL, 16), ({}, 22), ({"ph": 0.4}, 2), ({}, 5)]:
        for _ in range(count):
            station.live(1, shift)
            if seed and chance.random() < 0.2:
                disk_in = [writer.restart, writer.reload, writer.lose_disk]
                chance.choice([writer.regain_disk, writer.reload] if writer.memory else disk_in)()
    if writer.memory:
        writer.regain_disk()
    station.turn()
    told = [(each["state"], each["time"]) for each in writer.alerts("strange")]
    assert station.story == [FIRED, ENDED] * 2
    assert [time for _, time in told] == [iso(START_MS + step * STEP_MS) for step in (4, 20, 42, 44)]
    if not seed:
        printed = run("station-agent", "events", writer.station.config.database, "--model", bundle).stdout
        table = list(csv.DictReader(io.StringIO(printed)))
        changes = [now["time"] for was, now in pairwise(table) if was["alarm"] != now["alarm"]]
        assert changes == [time for _, time in told]


def test_a_spill_in_a_late_backlog_is_told_once_and_leaves_the_open_alert_alone(watched):
    station = watched()
    station.skip(30)
    station.live(2)
    station.live(1, SPILL)
    backlog = add(rows(30 / 24, START_MS + STEP_MS), START_MS + 5 * HOUR_MS, 2)
    station.deliver(backlog)
    station.writer.restart()
    station.deliver(backlog)
    present, begun, ended = station.writer.alerts("strange")
    assert (begun["late"], begun["time"], ended["state"]) == (True, iso(START_MS + 5 * HOUR_MS), "resolved")
    assert station.writer.retained("alerts/strange")["id"] == present["id"]


def test_a_backlog_in_order_is_not_late(watched):
    station = watched()
    station.skip(12)
    station.deliver(add(rows(0.5, START_MS + STEP_MS), START_MS + 5 * HOUR_MS, 2))
    assert station.story == [FIRED, ENDED] and not station.last()["late"]


def test_what_was_over_before_the_model_came_or_is_imported_by_hand_is_not_told(watched):
    station = watched(add(rows(8, START_MS - 8 * DAY_MS + STEP_MS), START_MS - DAY_MS, 2))
    station.skip(12)
    station.writer.station.store.put(LAST_IMPORT, "staged")
    station.deliver(add(rows(0.5, START_MS + STEP_MS), START_MS + 5 * HOUR_MS, 2))
    station.live(2)
    assert station.story == []


def test_maintenance_raises_nothing_and_a_rejection_takes_an_alarm_back(watched):
    station = watched()
    writer, cleaned = station.writer, {"ec": 30, "ph": 0.3}
    maintenance.add(writer.station.store, writer.now_ms + 1, writer.now_ms + 3 * HOUR_MS + 1, [], "cleaning")
    station.live(12, {"ec": -390, "ph": -1, "do": 3})
    station.live(6, cleaned)
    assert station.story == []
    station.live(2, cleaned | {"do": -4})
    stops = {writer.station.ids["do"]: writer.now_ms + 1}
    maintenance.add_rejection(writer.station.store, writer.now_ms - STEP_MS, stops, "a snail")
    station.turn(50)
    assert station.story == [FIRED, ENDED] and "no longer counts" in station.last()["message"]


def test_it_says_when_it_has_lost_all_its_channels_and_works_with_some(watched):
    station = watched()
    station.live(8, without=["do", "level"])
    assert station.story == []
    station.live(8, without=["ec", "ph", "do", "level"])
    assert "none of its channels (ec, ph, do, level)" in station.last("blind.strange")["message"]
    station.live(1, SPILL, without=["do"])
    assert station.writer.firing & {"strange", "blind.strange"} == {"strange"}


def test_it_says_when_it_has_no_model_or_a_damaged_one(simulate, bundle):
    station = Watched(simulate(SONDE, CHANNELS, EVENTS))
    station.live(1)
    assert "is not installed" in station.last("blind.strange")["message"]
    registry = station.writer.station.registry
    install(registry, bundle)
    station.live(1)
    assert "blind.strange" not in station.writer.firing
    registry.active_path("water").write_bytes(b"rubbish")
    station.writer.restart()
    station.live(1)
    assert "cannot run" in station.last("blind.strange")["message"] and "blind.strange" in station.writer.firing


def test_it_goes_on_while_the_disk_cannot_even_be_read(watched):
    station = watched()
    station.writer.station.registry.active_path("water").unlink()
    station.writer.lose_disk()
    station.live(1, SPILL)
    assert station.story == [FIRED]


def test_a_changed_setting_starts_a_new_episode(watched):
    station = watched()
    station.live(2, SPILL)
    station.writer.edit('model = "water"', 'model = "water"\nalarms_per_month = 2')
    station.turn()
    assert station.story == [FIRED, ENDED, FIRED]
    assert len({each["episode"] for each in station.writer.alerts("strange")}) == 2


def test_for_holds_a_short_episode_back(watched):
    station = watched()
    station.writer.edit('events = "water"', 'events = "water"\nfor = "30m"')
    station.live(2, SPILL)
    assert station.story == []
    station.live(1, SPILL)
    assert station.story == [FIRED]


def test_an_episode_is_called_normal_open_or_over_and_that_can_be_taken_back(watched):
    station = watched()
    writer = station.writer
    with pytest.raises(InputError, match="has had no episode"):
        writer.run(CallNormal(rule="strange", at="now"))
    station.live(2, SPILL)
    assert "is marked as normal" in writer.run(CallNormal(rule="strange", at="now"))
    assert station.last()["acknowledged"]
    station.live(2, SPILL)
    station.live(4)
    assert NORMAL.read(writer.station.store.db) == [(START_MS + STEP_MS, START_MS + 4 * STEP_MS)]
    writer.run(CallNormal(rule="strange", at=iso(START_MS + STEP_MS), normal=False))
    assert NORMAL.read(writer.station.store.db) == []


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('events = "water"', 'events = "watr"', "no events table 'watr'"),
        ('events = "water"', 'events = "water"\nabove = 3', "has no `above`"),
        ('model = "water"', 'model = "water"\nalarms_per_month = 0', "from 0.5 to 30"),
        ("[channels.do]", "[channels.oxygen]", "reads 'do', but the station has no such channel"),
    ],
)
def test_mistakes_are_named(tmp_path, old, new, cause):
    config = write_config(tmp_path, (SONDE + CHANNELS + EVENTS).replace(old, new), broker=UNUSED_BROKER)
    with pytest.raises(InputError, match=cause):
        check_fit(sondes.trained().model.bundle.manifest, load_config(config))


@needs_mosquitto
def test_the_daemon_alerts_without_numpy(broker, make_agent, bundle):
    agent, last_ms = make_agent(SONDE, CHANNELS, EVENTS, broker=broker), now_ms() - STEP_MS
    writer = Writer(agent.config)
    writer.station.take([Sample("sonde", *row, True) for row in rows(8, last_ms - 8 * DAY_MS + STEP_MS).items()])
    writer.station.commit()
    writer.station.store.close()
    office = broker.client("stations/s1/#")
    agent.start().command("models", "install", bundle)
    wait_until(lambda: office.messages("/status", online=True))
    office.publish(TOPIC, json.dumps({"ts": now_ms()} | sondes.shifted(sondes.water(now_ms()), SPILL)))
    wait_until(lambda: office.messages("/alerts/strange", state="firing"), 60, lambda: agent.log)
    assert "is marked as normal" in agent.command("alerts", "ack", "strange", "--normal").stdout
    assert "numpy" not in Path(f"/proc/{agent.process.pid}/maps").read_text()
    agent.stop()
