"""Calling an episode normal water, so that the model's next update takes it in."""

from typing import ClassVar

from station_agent.commands.request import Request
from station_agent.errors import InputError, suggestion
from station_agent.store.event_notes import MOST_NORMAL, NORMAL, NOTES, Notes
from station_agent.times import MINUTE_MS, now_ms, parse_instant
from station_agent.writer.station import Station


class CallNormal(Request, frozen=True):
    needs_disk: ClassVar[bool] = False

    rule: str
    at: str  # a time as typed: the episode is the last that had begun by then
    normal: bool = True  # False takes it back

    def run(self, station: Station) -> str:
        store, alerts = station.store, station.alerts
        rules = [name for name, rule in station.config.alerts.items() if rule.events]
        if self.rule not in rules:
            raise InputError(f"There is no rule on events named '{self.rule}'. {suggestion(self.rule, rules)}")
        # An alert gives its times to the minute.
        at_ms = parse_instant(self.at, station.zone) + MINUTE_MS - 1
        begun = [each for each in NOTES.read(store.db).get(self.rule, Notes()).episodes if each.first_ms <= at_ms]
        if not begun:
            raise InputError(f"Rule '{self.rule}' has had no episode by {alerts.when(at_ms)}.")
        episode = begun[-1]
        others = [each for each in NORMAL.read(store.db) if each[0] != episode.first_ms]
        what = f"The episode that began at {alerts.when(episode.first_ms)} ({', '.join(episode.channels)})"
        if not self.normal:
            store.put(NORMAL, others)
            return f"{what} is not marked as normal. If a model has already taken it in, roll that back."
        last_ms = max(episode.last_ms, now_ms()) if episode.is_open else episode.last_ms
        store.put(NORMAL, [*others, (episode.first_ms, last_ms)][-MOST_NORMAL:])
        if episode.is_open and self.rule in alerts.firing:
            alerts.acknowledge(self.rule)
        return f"{what} is marked as normal. The model's next update takes it in."
