"""A time of day, or a minute of each hour, in the station's zone."""

from datetime import datetime, time, timedelta, tzinfo

from station_agent.times import HOUR_MS, MINUTE_MS, from_ms, to_ms


class DailyTime:
    """APScheduler's trigger finds the times. Its scheduler is not used, because a clock step stalls or floods it."""

    def __init__(self, at: time, zone: tzinfo) -> None:
        from apscheduler.triggers.cron import CronTrigger

        self._zone = zone
        self._trigger = CronTrigger(hour=at.hour, minute=at.minute, timezone=zone)
        self._last_ms = self._next_ms = 0

    def last_ms(self, now_ms: int) -> int:
        """When it last came round. A time that the end of summer time repeats comes once."""
        if not self._last_ms <= now_ms < self._next_ms:
            today = datetime.combine(from_ms(now_ms, self._zone).date(), time(), self._zone)
            times = [to_ms(self._trigger.get_next_fire_time(None, today + timedelta(days))) for days in (-1, 0, 1)]
            self._last_ms = max(each for each in times if each <= now_ms)
            self._next_ms = min(each for each in times if each > now_ms)
        return self._last_ms


class HourlyTime:
    """A minute past each hour, on a clock that is `offset_ms` ahead of UTC."""

    def __init__(self, minute: int, offset_ms: int) -> None:
        self._phase_ms = minute * MINUTE_MS - offset_ms

    def last_ms(self, now_ms: int) -> int:
        """When it last came round."""
        return now_ms - (now_ms - self._phase_ms) % HOUR_MS
