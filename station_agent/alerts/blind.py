"""`blind.<rule>`: a rule that cannot see, for a reason that no other alert gives."""

from collections.abc import Iterable

from msgspec import Struct

from station_agent.alerts.builtin import BLIND
from station_agent.alerts.sensor import Sensor
from station_agent.alerts.sensors import SensorAlerts
from station_agent.alerts.state import AlertState, ms_of
from station_agent.alerts.watch import Watch
from station_agent.records import MAINTENANCE, QUALIFIER_BITS, TIME_GUESSED
from station_agent.times import BEGINNING_MS, HOUR_MS, monotonic_ms, now_ms, rough_age

_LONG_SERVICE_MS = 6 * HOUR_MS  # until then, an instrument that calibrates itself is only `info`


class _Sight(Struct):
    watch: Watch
    sensor: Sensor
    judged_ms: int  # the time of the last reading that it judged
    since_ms: int  # when that was, on the monotonic clock
    is_blind: bool  # a cause has been found since then


class Blindness:
    def __init__(self, alerts: AlertState, sensors: SensorAlerts, watches: Iterable[tuple[Watch, Sensor]]) -> None:
        self._alerts = alerts
        self._sensors = sensors
        self._sights: dict[str, list[_Sight]] = {}
        self._causes: dict[str, str] = {}  # by rule: the last that `cannot_see` was given
        wall_ms, now = now_ms(), monotonic_ms()
        for watch, sensor in watches:
            judged_ms, alert = watch.trigger.last_ms, alerts.open_alert(BLIND + watch.name)
            age_ms = wall_ms - judged_ms
            if judged_ms == BEGINNING_MS:  # none of the last few readings was judged; an open alert says since when
                age_ms = (wall_ms - ms_of(alert.time) if alert else 0) + round(sensor.limit_ms) + 1
            since_ms = max(sensor.excused_ms, now - max(0, age_ms))
            is_blind = alert is not None and age_ms > sensor.limit_ms and sensors.is_measured(sensor.name)
            self._sights.setdefault(watch.name, []).append(_Sight(watch, sensor, judged_ms, since_ms, is_blind))

    def tick(self) -> None:
        """Look at the rules on channels and grades."""
        now = monotonic_ms()
        for rule, sights in self._sights.items():
            blind, all_see = None, True
            for sight in sights:
                if sight.judged_ms != sight.watch.trigger.last_ms:
                    sight.judged_ms, sight.since_ms, sight.is_blind = sight.watch.trigger.last_ms, now, False
                if now - sight.since_ms > sight.sensor.limit_ms and (cause := self._cause(sight, now)):
                    all_see, sight.is_blind = False, self._sensors.is_measured(sight.sensor.name)
                    if not (self._sensors.explains(sight.sensor.name) or self._sensors.is_starting(sight.sensor.name)):
                        blind = blind or (sight, cause)
                elif sight.is_blind:
                    all_see = False
            if blind:
                self._tell(rule, *blind, now)
            elif all_see and BLIND + rule in self._alerts.firing:
                self.sees(rule)

    def cannot_see(self, rule: str, cause: str, **words: object) -> None:
        """`cause` is the key of a sentence. Another cause than before is told at once, as it has another cure."""
        alerts, is_other = self._alerts, self._causes.get(rule, cause) != cause
        self._causes[rule] = cause
        alerts.fire(BLIND + rule, alerts.say("blind", rule=rule, cause=alerts.say(cause, **words)), again=is_other)

    def sees(self, rule: str) -> None:
        self._alerts.resolve(BLIND + rule, self._alerts.say("sees", rule=rule))

    def _cause(self, sight: _Sight, now: int) -> str | None:
        """Why a watch has judged nothing for too long. None: its sensor is silent or has failed."""
        sensor = sight.sensor
        if not self._sensors.is_measured(sensor.name):
            if not sight.watch.trigger.rule.grade:
                return "no_source"
            # A grade takes up imported results, however seldom they come, unless it has been told their pace.
            return "no_import" if sensor.expected_ms and sensor.quiet_ms(now) > sensor.limit_ms else None
        if sensor.last_ms <= sight.judged_ms or sensor.last_status & TIME_GUESSED or sensor.lacks is not None:
            return None
        if sensor.last_status & MAINTENANCE:
            return "serviced"
        return "unsettled" if sensor.last_status & QUALIFIER_BITS else None

    def _tell(self, rule: str, sight: _Sight, cause: str, now: int) -> None:
        alerts, blind_ms = self._alerts, now - sight.since_ms
        routine = cause == "serviced" and blind_ms < _LONG_SERVICE_MS
        alert = alerts.open_alert(BLIND + rule)
        if alert is None or (alert.severity == "info" and not routine):
            why = alerts.say(cause, name=sight.sensor.subject.label, age=rough_age(blind_ms))
            message = alerts.say("blind", rule=rule, cause=why)
            alerts.fire(BLIND + rule, message, severity="info" if routine else "warning", again=True)
