"""The alerts about sources and sensors, which need no rule: silent, failed, flat, or with a wrong clock."""

import logging
from collections.abc import Callable, Iterable
from math import inf

from station_agent.alerts.builtin import CLOCK, FAILED, FLAT, SILENT
from station_agent.alerts.clocks import Fault
from station_agent.alerts.sensor import Sensor
from station_agent.alerts.sentences import amount
from station_agent.alerts.state import AlertState
from station_agent.clock import SKEW_MS
from station_agent.languages import NOTHING, Text, clause
from station_agent.records import SUSPECT
from station_agent.times import HOUR_MS, MINUTE_MS, SECOND_MS, Duration, monotonic_ms, now_ms, rough_age

log = logging.getLogger(__name__)

_GOOD_IN_A_ROW = 10  # what a sensor that failed again within the hour must deliver to count as mended
# After a start, a source gets a fifth of its silence limit to deliver what it has, within these bounds.
_SHORTEST_START_MS, _LONGEST_START_MS = 2 * SECOND_MS, 2 * MINUTE_MS


class SensorAlerts:
    def __init__(
        self,
        alerts: AlertState,
        sensors: Iterable[Sensor],
        polled: Iterable[str],
        wrong_clocks: dict[str, Fault],
        in_maintenance: Callable[[str], bool],
    ) -> None:
        """`polled` names the sources that are polled. The writer saves `wrong_clocks`, which is by channel."""
        self.problems: dict[str, Text] = {}  # source -> what it last said was wrong
        self.any_heard = False
        self.wrong_clocks = wrong_clocks
        self._alerts = alerts
        self._sensors = {sensor.name: sensor for sensor in sensors}
        self._in_maintenance = in_maintenance
        self._started_ms = monotonic_ms()
        self._polled = set(polled)
        self._not_yet_polled = set(self._polled)
        self._good_needed: dict[str, int] = {}  # by failing channel: how many more good readings mend it
        self._mended_ms: dict[str, int] = {}  # in reading time
        self._flapping: set[str] = set()
        self._sources: dict[str, list[Sensor]] = {}
        for sensor in self._sensors.values():
            sensor.failing = FAILED + sensor.name in alerts.firing
            if sensor.source:
                self._sources.setdefault(sensor.source, []).append(sensor)

    def report(self, source: str, problem: Text | None) -> None:
        """Take what a poll found wrong, if anything. Only a change is logged."""
        self._not_yet_polled.discard(source)
        if problem != self.problems.get(source):
            level = logging.WARNING if problem else logging.INFO
            log.log(level, "Source %s: %s", source, problem or "it answers again")
        if problem:
            self.problems[source] = problem
        else:
            self.problems.pop(source, None)

    def limit_ms(self, channel: str) -> float:
        return self._sensors[channel].limit_ms

    def is_fresh(self, channel: str) -> bool:
        sensor = self._sensors[channel]
        return sensor.is_fresh(now_ms(), monotonic_ms(), on_arrival=self._is_judged_on_arrival(sensor))

    def is_starting(self, channel: str) -> bool:
        """Whether its source has had no time yet, since the agent started, to deliver what it has."""
        sensor = self._root(self._sensors[channel])
        running_ms = monotonic_ms() - self._started_ms
        if sensor.source in self._polled:
            return sensor.source in self._not_yet_polled and running_ms <= sensor.limit_ms
        return running_ms < min(max(sensor.limit_ms / 5, _SHORTEST_START_MS), _LONGEST_START_MS)

    def explains(self, channel: str) -> bool:
        """Whether the operator knows why the channel has no usable data: from an open alert, or from maintenance."""
        firing, to_ask, asked = self._alerts.firing, [channel], {channel}
        while to_ask:
            sensor = self._sensors[name := to_ask.pop()]
            if (
                sensor.failing
                or f"{SILENT}{sensor.source}" in firing
                or name in self.wrong_clocks
                or self._in_maintenance(name)
            ):
                return True
            inputs = set(sensor.lacks or sensor.inputs[:1]) - asked
            to_ask += inputs
            asked |= inputs
        return False

    def judge(self, sensor: Sensor, time_ms: int, value: float | None, flag: int) -> None:
        """Take a failed reading, or any reading of a failing channel."""
        alerts, name, (label, unit, _, _) = self._alerts, sensor.name, sensor.subject
        shown = "ND" if value is None else amount(value, unit)
        if flag <= SUSPECT:
            self._good_needed[name] = self._good_needed.get(name, 1) - 1
            if self._good_needed[name] <= 0:
                sensor.failing, self._mended_ms[name] = False, time_ms
                message = alerts.say("derived_again" if sensor.inputs else "recovered", name=label, value=shown)
                alerts.resolve(FAILED + name, message, time_ms=time_ms, value=value)
        elif (value is not None or not sensor.inputs) and self._has_failed(sensor, time_ms):
            message = alerts.say("no_value" if value is None else "outside_span", name=label, value=shown)
            alerts.fire(FAILED + name, message, time_ms=time_ms, value=value, unit=unit)

    def judge_missing(self, sensor: Sensor, lacks: tuple[str, ...]) -> None:
        """Take a derived channel's present reading that has no value, and the inputs that it lacked.

        If it lacked none, that is told at once. An input may yet come, so `tick` decides about those.
        """
        sensor.lacks = lacks
        if not lacks and self._has_failed(sensor, sensor.last_ms):
            words = {"name": sensor.subject.label, "model": sensor.model, "inputs": self._labels(sensor.inputs)}
            message = self._alerts.say("no_estimate" if sensor.model else "out_of_range", **words)
            self._alerts.fire(FAILED + sensor.name, message, time_ms=sensor.last_ms)

    def _has_failed(self, sensor: Sensor, time_ms: int) -> bool:
        """Take note of a failed reading, and say whether it begins a failure."""
        name, begins = sensor.name, not sensor.failing
        if begins:
            again = time_ms - self._mended_ms.get(name, time_ms - HOUR_MS) < HOUR_MS
            (self._flapping.add if again and not sensor.held else self._flapping.discard)(name)
        sensor.failing, self._good_needed[name] = True, _GOOD_IN_A_ROW if name in self._flapping else 1
        return begins

    def judge_flatness(self, channel: str, flat: bool | None, flat_for: Duration) -> None:
        """`flat` is None while the check has seen neither a flat stretch nor a move."""
        alerts, label = self._alerts, self._sensors[channel].subject.label
        if flat and FLAT + channel not in alerts.firing:
            alerts.fire(FLAT + channel, alerts.say("flat", name=label, within=flat_for))
        elif flat is False and FLAT + channel in alerts.firing:
            alerts.resolve(FLAT + channel, alerts.say("moving", name=label))

    def tick(self, *, clock_verified: bool) -> list[Sensor]:
        """Look at what has come, and at what has not. Returns the sensors whose clocks have just proved wrong."""
        wall_ms, now = now_ms(), monotonic_ms()
        moved = {
            sensor.name
            for sensor in self._sensors.values()
            if (sensor.new_ms is not None or sensor.old_ms is not None)
            and sensor.look(wall_ms, now, on_arrival=self._is_judged_on_arrival(sensor))
        }
        diagnosed = []
        for source, sensors in self._sources.items():
            diagnosed += self._watch_clocks(source, sensors, wall_ms, now, clock_verified)
            self._watch_silence(source, sensors, moved, now)
        for sensor in self._sensors.values():
            if sensor.lacks is None:
                sensor.lacking_since_ms = None
            elif sensor.lacks and not sensor.failing:
                self._watch_inputs(sensor, sensor.lacks, now)
        return diagnosed

    def _watch_clocks(self, source: str, sensors: list[Sensor], wall_ms: int, now: int, verified: bool) -> list[Sensor]:
        alerts, diagnosed = self._alerts, []
        for sensor in sensors:
            clock = sensor.clock
            if clock.fault is None and (fault := sensor.diagnose(now)):
                clock.fault = self.wrong_clocks[sensor.name] = fault
                diagnosed.append(sensor)
            elif (
                clock.fault
                and sensor.quiet_ms(now) > sensor.limit_ms
                and any(_is_on_time(each, now) for each in sensors)
            ):
                clock.is_right()  # this channel has stopped, and the source's others show that the clock was mended
            if clock.fault is None:
                self.wrong_clocks.pop(sensor.name, None)
            elif CLOCK + source not in alerts.firing:
                self._tell_clock(source, clock.fault, clock.said_ms or wall_ms, wall_ms, verified)
        if CLOCK + source in alerts.firing and not any(sensor.clock.fault for sensor in sensors):
            alerts.resolve(CLOCK + source, alerts.say("clock_right", name=source))
        return diagnosed

    def _tell_clock(self, source: str, fault: Fault, said_ms: int, wall_ms: int, verified: bool) -> None:
        if fault == "behind" and wall_ms - said_ms <= SKEW_MS:
            return  # it was fast and has been put right, so for some minutes it is behind its own readings
        alerts = self._alerts
        words = {"name": source, "time": alerts.when(said_ms), "age": rough_age(wall_ms - said_ms)}
        ours = "" if verified or fault == "stuck" else " " + alerts.say("our_clock")
        alerts.fire(CLOCK + source, alerts.say(f"clock_{fault}", **words) + ours)

    def _watch_silence(self, source: str, sensors: list[Sensor], moved: set[str], now: int) -> None:
        """A whole source that is overdue is silent. A channel that is overdue while others still come has failed."""
        alerts, overdue, serviced = self._alerts, [], set()
        for sensor in sensors:
            if (quiet_ms := sensor.quiet_ms(now)) < sensor.limit_ms // 2:
                continue
            if self._in_maintenance(sensor.name):
                serviced.add(sensor)
                _await_next_reading(sensor, now)
            elif quiet_ms > sensor.limit_ms:
                overdue.append(sensor)
        heard = [
            sensor
            for sensor in sensors
            if sensor.name in moved or (sensor.clock.fault and sensor.clock.heard_ms == now)
        ]
        if any(sensor not in overdue for sensor in heard):
            self.any_heard = True
            if SILENT + source in alerts.firing:
                alerts.resolve(SILENT + source, alerts.say("heard", name=source))
                for sensor in overdue:
                    _await_next_reading(sensor, now)
            else:
                self._fail_absent(source, overdue, now)
        elif overdue and not heard and SILENT + source not in alerts.firing:  # `heard`: a backlog is coming in
            newest_ms = max((each.fresh_ms for each in sensors if _is_on_time(each, now)), default=-inf)
            self._fail_absent(source, [each for each in overdue if newest_ms - each.fresh_ms > each.limit_ms], now)
            quiet_ms = min(now - each.fresh_ms if each in serviced else each.quiet_ms(now) for each in sensors)
            # A failed probe has its alert, and sets the source's limit only if there is no other.
            any_works = any(not (each.failing or each in serviced) for each in sensors)
            due = [each for each in overdue if not ((each.failing and any_works) or self.is_starting(each.name))]
            if any(quiet_ms > sensor.limit_ms for sensor in due):
                problem = clause(self.problems.get(source, NOTHING))
                cause = Text(f" ({problem})", f"（{problem.zh}）") if problem else NOTHING
                message = alerts.say("silent", name=source, age=rough_age(quiet_ms), cause=cause)
                alerts.fire(SILENT + source, message, value=round(quiet_ms / 1000), unit="s")

    def _fail_absent(self, source: str, overdue: list[Sensor], now: int) -> None:
        for sensor in overdue:
            if not (sensor.failing or self.is_starting(sensor.name)):
                self._fail(sensor, "absent", age=rough_age(sensor.quiet_ms(now)), source=source)

    def _watch_inputs(self, sensor: Sensor, lacks: tuple[str, ...], now: int) -> None:
        """Say that a derived value has lacked these inputs for too long, unless an input's own alert does."""
        if sensor.lacking_since_ms is None:
            sensor.lacking_since_ms = now
        if now - sensor.lacking_since_ms > sensor.limit_ms and not self.explains(sensor.name):
            self._fail(sensor, "lacks_input", inputs=self._labels(lacks))

    def _fail(self, sensor: Sensor, key: str, **words: object) -> None:
        sensor.failing, self._good_needed[sensor.name] = True, 1
        self._alerts.fire(FAILED + sensor.name, self._alerts.say(key, name=sensor.subject.label, **words))

    def _labels(self, channels: Iterable[str]) -> str:
        return ", ".join(self._sensors[name].subject.label for name in channels)

    def _root(self, sensor: Sensor) -> Sensor:
        """The measured channel that sets this one's pace."""
        while sensor.inputs:
            sensor = self._sensors[sensor.inputs[0]]
        return sensor

    def _is_judged_on_arrival(self, sensor: Sensor) -> bool:
        return bool(self.wrong_clocks) and self._root(sensor).clock.fault is not None

    def is_measured(self, channel: str) -> bool:
        """Whether a source feeds it, directly or through its first input."""
        return self._root(self._sensors[channel]).source is not None


def _is_on_time(sensor: Sensor, now: int) -> bool:
    """Whether it has lately sent a reading of the present."""
    return sensor.clock.fault is None and now - sensor.fresh_ms <= sensor.limit_ms


def _await_next_reading(sensor: Sensor, now: int) -> None:
    """After maintenance or an outage, allow half the silence limit, which is a little over one interval."""
    sensor.excused_ms = now - round(sensor.limit_ms // 2)
