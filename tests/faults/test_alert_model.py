"""A true timeline is delivered to the real writer in any order and through any mishap, and the alerts are held to it.

Every breach is told, nothing else is, and a rule that cannot see has an open alert.
"""

import os
import shutil
import sys
import tempfile
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from random import Random

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from station_agent.alerts.sensors import SensorAlerts
from station_agent.commands.maintenance import StartMaintenance
from station_agent.writer import review
from station_agent.writer.review import Review
from station_agent.writer.rules import Rules
from support.alert_reference import Rule
from support.faults import SOAK
from support.simulated_writer import START_MS, SimulatedWriter
from support.station import UNUSED_BROKER, write_config

STATION = """
[sources.sonde]
type = "mqtt"
topic = "sensors/sonde"
time = "ts"
[sources.well]
type = "command"
run = ["true"]
every = "1m"
[sources.logger]
type = "file"
path = "incoming"
[channels]
nh3n = { source = "sonde", field = "nh3n", unit = "mg/L", expect_every = "1m" }
stage = { source = "sonde", field = "stage", unit = "m", expect_every = "1m" }
flow = { unit = "L/s", derive = { kind = "table", stage = "stage", points = [[0.5, 5], [4, 40]] } }
level = { source = "well", field = "level", unit = "m" }
temp = { source = "logger", unit = "degC", expect_every = "1m" }
[grading.river]
standard = "gb3838"
water_body = "river"
[alerts]
spill = { channel = "nh3n", above = %g }
bad = { grade = "river", worse_than = "III" }
high = { channel = "stage", above = 2.5, for = "2m" }
surge = { channel = "stage", rises = 1.5, within = "3m" }
flood = { channel = "flow", above = 25, clear = 15 }
rebound = { channel = "level", rises = 1.5, within = "150m" }
warm = { channel = "temp", above = 2.5 }
"""
RULES = {
    "spill": Rule("nh3n", 2.5),
    "bad": Rule("nh3n", 1.0),  # class III's limit
    "high": Rule("stage", 2.5, hold=2),
    "surge": Rule("stage", 1.5, within=3),
    "flood": Rule("flow", 25, clear=15),
    "rebound": Rule("level", 1.5, within=150),
    "warm": Rule("temp", 2.5),
}
# The alerts that may explain why a channel's rules cannot see.
REASONS = {
    "nh3n": {"silent.sonde", "clock.sonde", "failed.nh3n"},
    "stage": {"silent.sonde", "clock.sonde", "failed.stage"},
    "flow": {"silent.sonde", "clock.sonde", "failed.stage", "failed.flow"},
    "level": {"silent.well", "failed.level"},
    "temp": {"silent.logger", "failed.temp"},
}
BLIND_AFTER = 4  # minutes: the silence limit, and the time that a source gets after a start
SKEW = 10  # minutes by which a good clock may be behind
TWO_DAYS, SIX_YEARS = 2 * 1440, 6 * 365 * 1440

VALUES = st.sampled_from([1, 1, 1, 2, 3, 3, 0, None])  # a stage of 0 is below its table, and None is a dead probe
STRETCHES = st.lists(st.tuples(VALUES, st.integers(1, 4)), min_size=1, max_size=4)
MISHAPS = st.sampled_from([None, "a_kill", "a_reload", "the_disk_goes_or_comes_back"])


def seconds(minute):
    return START_MS // 1000 + 60 * minute


def minute_of(text):
    return (datetime.fromisoformat(text).timestamp() - seconds(0)) // 60


class Station(RuleBasedStateMachine):
    writer_class = SimulatedWriter

    def __init__(self):
        super().__init__()
        self.folder, self.patch, self.rules = Path(tempfile.mkdtemp()), pytest.MonkeyPatch(), dict(RULES)
        (self.folder / "incoming").mkdir()
        self.writer = self.writer_class(self.configure(), self.patch)
        self.writer.look_at_files()
        self.minute = 0
        self.truth = {channel: {} for channel in REASONS}
        self.seen = dict.fromkeys(REASONS, 0)  # the minute of the last usable reading that the station has had
        self.backlog, self.sent, self.unwritten = [], [], {}
        self.files = 0
        self.serviced_until = 0
        self.misdated = set()  # the minutes at which the sonde's clock was wrong
        self.set_back = set()  # those at which it gave a time of the last week, which passes for a late reading's
        self.repeated = set()  # those at which it was stuck, and had yet to give another value
        self.epoch = (0, 0)  # of the `spill` rule: its first minute, and how many alerts came before

    def configure(self):
        return write_config(self.folder, STATION % self.rules["spill"].limit, broker=UNUSED_BROKER, zone="UTC")

    def live(self, stretches, *, linked=True, polled=True, dated=lambda minute: minute):
        for value in (value for value, minutes in stretches for _ in range(minutes)):
            serviced = self.minute < self.serviced_until
            measured = {"nh3n": value, "stage": value, "flow": value * 10 if value else None, "temp": value}
            for channel, reading in (measured | {"level": value if polled else None}).items():
                if reading is not None and not serviced:
                    self.truth[channel][self.minute] = reading
            self.unwritten[self.minute] = value
            record = (self.minute, {"ts": seconds(dated(self.minute)), "nh3n": value, "stage": value})
            if linked:
                self.deliver([record])
            else:
                self.backlog.append(record)
            self.writer.poll("well", **({"level": value} if polled else {}))
            self.note_seen(["level"], self.minute)
            self.writer.wait(60)
            self.minute += 1
            self.check_sight()

    def deliver(self, records):
        self.writer.publish("sonde", *(record for _, record in records))
        self.sent += [each for each in records if each[0] not in self.misdated]
        for minute, _ in records:
            self.note_seen(["nh3n", "stage", "flow"], minute)

    def note_seen(self, channels, minute):
        for channel in channels:
            if minute in self.truth[channel]:
                self.seen[channel] = max(self.seen[channel], min(self.minute, minute + SKEW))

    @initialize(rows=st.sampled_from([review.SLICE_ROWS, 40]))
    def the_store_is_read_in_slices(self, rows):
        """In small ones a replay stops early, as it does in a long record."""
        self.patch.setattr(review, "SLICE_ROWS", rows)

    @rule(stretches=STRETCHES, linked=st.booleans(), polled=st.booleans())
    def time_passes(self, stretches, linked, polled):
        self.live(stretches, linked=linked, polled=polled)

    @rule(value=st.sampled_from([1, 3]))
    def two_calm_hours(self, value):
        """More readings than memory takes from the disk."""
        if self.minute < 100:
            self.live([(value, 110)])

    @precondition(lambda self: self.backlog)
    @rule(
        size=st.integers(1, 5),
        random=st.randoms(use_true_random=True),
        share=st.sampled_from([0.5, 1]),
        pauses=st.booleans(),
    )
    def a_backlog_comes_in_any_order(self, size, random, share, pauses):
        blocks = [self.backlog[at : at + size] for at in range(0, len(self.backlog), size)]
        random.shuffle(blocks)
        count = max(1, round(share * len(blocks)))
        self.backlog = sorted((record for block in blocks[count:] for record in block), key=lambda each: each[0])
        for block in blocks[:count]:
            self.deliver(block)
            if pauses:
                self.writer.wait(0, ticks=2)

    @precondition(lambda self: self.sent)
    @rule(random=st.randoms(use_true_random=True))
    def messages_come_again(self, random):
        self.writer.publish("sonde", *(record for _, record in random.choices(self.sent, k=3)))

    @precondition(lambda self: self.unwritten and not self.writer.memory)
    @rule(size=st.integers(2, 30), random=st.randoms(use_true_random=True))
    def files_arrive_in_any_order(self, size, random):
        rows, self.unwritten = sorted(self.unwritten.items()), {}
        size = max(size, len(rows) // 12)
        blocks = [rows[at : at + size] for at in range(0, len(rows), size)]
        random.shuffle(blocks)
        for block in blocks:
            self.files += 1
            path = self.folder / "incoming" / f"{self.files:04}.csv"
            lines = [
                f"{datetime.fromtimestamp(seconds(at), UTC):%F %T},{value}\n"
                for at, value in block
                if value is not None
            ]
            if lines:
                path.write_text("time,temp (degC)\n" + "".join(lines))
                os.utime(path, (seconds(self.minute),) * 2)
        for _ in range(1 + len(blocks) // 8):
            self.writer.look_at_files()
        for minute, _ in rows:
            self.note_seen(["temp"], minute)

    @precondition(lambda self: not self.backlog and self.minute >= self.serviced_until)
    @rule(
        stretches=STRETCHES,
        fault=st.sampled_from(["reset", "set back", "stuck", "ahead"]),
        mishap=MISHAPS,
        after=st.sampled_from([1, 1, 2, 4, 6, 8]),
    )
    def the_sonde_s_clock_goes_wrong(self, stretches, fault, mishap=None, after=1):
        self.live_misdated([*stretches, (2, 2), (1, 5)], fault, mishap, after)
        assert "clock.sonde" in self.writer.firing
        self.live([(1, 2)])
        assert "clock.sonde" not in self.writer.firing

    @precondition(lambda self: not self.backlog and self.minute >= self.serviced_until)
    @rule(values=st.lists(VALUES, min_size=1, max_size=2), fault=st.sampled_from(["reset", "stuck"]), mishap=MISHAPS)
    def the_sonde_s_clock_slips(self, values, fault, mishap):
        """It comes right again before it can be known to be wrong."""
        self.live_misdated([(value, 1) for value in values], fault, mishap)
        self.live([(1, 1)])

    def live_misdated(self, stretches, fault, mishap, after=1):
        """One right reading, and then these. The mishap comes after so many of them."""
        self.live([(1, 1)])
        stuck_at, shift = self.minute - 1, {"reset": -SIX_YEARS, "set back": -TWO_DAYS, "ahead": 480}.get(fault)
        for value in (value for value, minutes in stretches for _ in range(minutes)):
            self.misdated.add(self.minute)
            if fault == "set back":
                self.set_back.add(self.minute)
            if fault == "stuck" and value == 1 and (self.minute - 1 == stuck_at or self.minute - 1 in self.repeated):
                self.repeated.add(self.minute)
            self.live([(value, 1)], dated=lambda minute: stuck_at if shift is None else minute + shift)
            if mishap and self.minute - stuck_at - 1 == after and not (mishap == "a_kill" and self.writer.memory):
                getattr(self, mishap)()

    @precondition(lambda self: not self.writer.memory)
    @rule(minutes=st.integers(1, 8))
    def maintenance(self, minutes):
        self.serviced_until = max(self.serviced_until, self.minute + minutes)
        self.writer.run(
            StartMaintenance(start_ms=seconds(self.minute) * 1000, stop_ms=seconds(self.serviced_until) * 1000)
        )

    @precondition(lambda self: not self.writer.memory)
    @rule()
    def a_kill(self):
        """The message under way was not acknowledged, so it is still in the backlog."""
        self.writer.publish("sonde", *(record for _, record in self.backlog[-2:]), commit=False)
        self.writer.restart()

    @rule()
    def a_reload(self):
        self.writer.reload()

    @rule()
    def the_disk_goes_or_comes_back(self):
        if self.writer.memory:
            self.writer.regain_disk()
        else:
            self.writer.lose_disk()

    @rule()
    def a_rule_is_changed(self):
        self.settle_and_check()
        was_open, limit = "spill" in self.writer.firing, 4 - self.rules["spill"].limit
        self.epoch = (self.minute, len(self.writer.alerts("spill")))
        self.rules["spill"] = replace(self.rules["spill"], limit=limit)
        self.configure()
        self.writer.reload()
        assert not was_open or self.writer.alerts("spill")[self.epoch[1]]["state"] == "resolved"

    def check_sight(self):
        for channel, reasons in REASONS.items():
            if self.minute - max(self.seen[channel], self.serviced_until) > BLIND_AFTER:
                assert reasons & self.writer.firing, f"{channel} is not seen, and only {self.writer.firing} are open"

    def settle_and_check(self):
        """Deliver all that is still on its way, and hold every rule's alerts to the reference."""
        if self.writer.memory:
            self.writer.regain_disk()
        if self.backlog:
            self.deliver(self.backlog)
            self.backlog = []
        self.live([(1, 1)])
        self.files_arrive_in_any_order(30, Random(0))
        self.writer.wait(0)
        last = self.minute - 1
        if self.writer.withholds():  # a summary comes once an hour
            self.writer.wait(3600)
            self.minute += 60
        for name, reference in self.rules.items():
            since, skipped = self.epoch if name == "spill" else (0, 0)
            self.check_rule(name, reference, self.writer.alerts(name)[skipped:], since, last)

    def check_rule(self, name, reference, messages, since, last):
        timeline, misdated = (
            self.truth[reference.channel],
            self.misdated if reference.channel not in ("level", "temp") else set(),
        )
        episodes = {}
        for message in messages:
            at = minute_of(message["time"])
            at += TWO_DAYS if at < 0 else 0
            if message["state"] == "firing":
                episodes.setdefault(message["episode"], [at, self.minute, "in all" in message["message"]])
            elif message["episode"] in episodes:
                # A late episode of a clock that was set back ends, by its own times, with the last right reading.
                episode = episodes[message["episode"]]
                episode[1] = at if at >= episode[0] else self.minute
        breaches = reference.breaches(timeline)
        is_whole = reference.channel == "level" or not (reference.hold or reference.within)  # no gap can mislead it
        for began, _, is_summary in episodes.values():
            if is_whole and not (reference.within and misdated):
                assert reference.is_breached(timeline, began), f"{name} told of minute {began}, which was no breach"
            elif reference.within and not is_summary:
                rise = timeline[began] - min(value for at, value in timeline.items() if at < began)
                assert rise > reference.limit, f"{name} told of a rise at minute {began}"
            elif reference.hold:
                assert timeline[began] > reference.limit, f"{name} told of minute {began}, which was no breach"
        # A repeat of both time and value may be a gateway's, so no rise is measured from it.
        repeated = self.repeated & misdated
        unrepeated = {at: value for at, value in timeline.items() if at not in repeated}
        for breach in reference.breaches(unrepeated) if reference.within else breaches:
            near = set(range(breach.first - 3, breach.last + 2)) & misdated
            if breach.last < since:
                continue
            assert any(began <= breach.last and breach.first <= ended for began, ended, _ in episodes.values()), (
                f"{name}: {breach} was never told: {episodes}"
            )
            named = [
                began
                for began, _, is_summary in episodes.values()
                if breach.first <= began <= breach.last and not is_summary
            ]
            # Told as late by its false time, it must fire again if it lasts when the clock is found to be wrong.
            most = 2 if near & self.set_back else 1
            assert len(named) <= most or not is_whole, f"{name}: {breach} was told {len(named)} times"
        if last in timeline and (is_whole or not misdated):
            assert (name in self.writer.firing) == any(not breach.over for breach in breaches), (
                f"{name} is not in its present state"
            )

    def teardown(self):
        try:
            if not sys.exc_info()[1]:
                self.settle_and_check()
        finally:
            self.writer.station.store.close()
            self.patch.undo()
            shutil.rmtree(self.folder)


def test_the_alerts_agree_with_the_reference():
    options = settings(
        max_examples=1500 if SOAK else 40,
        stateful_step_count=60 if SOAK else 25,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],  # shrinking a history takes many minutes
        report_multiple_bugs=False,
    )
    run_state_machine_as_test(Station, settings=options)


def a_spill_behind_a_newer_reading(station):
    station.live([(3, 2), (1, 1)], linked=False)
    station.live([(1, 1)])


def a_reload_during_a_rise(station):
    station.live([(1, 2)])
    station.a_reload()
    station.live([(3, 2)])


def a_stage_below_its_table(station):
    station.live([(1, 1), (0, 6)])


@pytest.mark.parametrize(
    ("history", "owner", "name", "broken", "complaint"),
    [
        (a_spill_behind_a_newer_reading, Review, "note", lambda *_: None, "never told"),
        (a_reload_during_a_rise, Rules, "_take_window", lambda *_: True, "(surge|rebound).*never told"),
        (a_stage_below_its_table, SensorAlerts, "judge_missing", lambda *_: None, "flow is not seen"),
    ],
    ids=["late readings are not judged", "a reload empties a rate window", "a missing derived value is not told"],
)
def test_the_checks_find_a_fault_that_is_put_in(monkeypatch, history, owner, name, broken, complaint):
    def play():
        station = Station()
        try:
            history(station)
        finally:
            station.teardown()

    play()
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(AssertionError, match=complaint):
        play()
