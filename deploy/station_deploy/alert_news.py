"""Deciding which alert messages are news, and noticing those that the broker did not deliver.

A station repeats its messages: after a cut, at each connection, and after a late episode. The id tells a repeat. A
message that is first met as a retained one, although its station was being watched, shows that the broker dropped it.
"""

import hashlib

from msgspec import convert, structs

from station_agent.mqtt.client import Message
from station_agent.uplink import topics
from station_deploy.connection import decoded
from station_deploy.health import OpenAlert, Report, instant_ms
from station_deploy.journal import Journal, RuleState
from station_deploy.notices import Notice

_LONGEST_RULE, _LONGEST_ID = 200, 64
_FROM_STATUS = ""  # in place of a message's id


class AlertNews:
    def __init__(self, journal: Journal, since_ms: int) -> None:
        """`since_ms` is when the watch over these stations began."""
        self._journal = journal
        self._since_ms = since_ms
        self._missed: dict[tuple[str, str], str] = {}  # by thread and message id: the station
        self._listed: dict[str, tuple[dict[str, OpenAlert], bool]] = {}  # by station: its status's; and if retained

    def hear(self, station: str, topic: str, message: Message, now_ms: int) -> list[Notice]:
        notice = decoded(message, Notice) or Notice(state="firing", message="It sent an alert that cannot be read.")
        notice.station, notice.rule = station, (notice.rule or topic.removeprefix(topics.ALERTS))[:_LONGEST_RULE]
        message_id = notice.id[:_LONGEST_ID] or hashlib.sha256(message.payload).hexdigest()
        now = RuleState(message_id, notice.episode[:_LONGEST_ID], notice.state == "firing", notice.acknowledged)
        before = self._journal.rule_state(station, notice.rule) or RuleState(_FROM_STATUS, "", False, False)
        same_episode = before.episode == now.episode
        notice.still_open = notice.late and before.firing and not same_episode and not message.retained
        fires_in_open_episode = same_episode and before.firing and now.firing and not now.acknowledged
        notice.again = bool(now.episode) and fires_in_open_episode and (before.acknowledged or not notice.reminder)
        if now != before and not notice.still_open:
            self._journal.set_rule_state(station, notice.rule, now)

        # Late messages are remembered apart, so that many of them cannot push out the others.
        thread = f"{notice.thread}\nlate" if notice.late else notice.thread
        known = self._journal.knows(thread)
        first_of_episode = self._is_new_episode(notice.thread, now.episode) and not same_episode
        if not self._journal.is_new(thread, message_id) or before.id == message_id:
            if not message.retained:  # the retained copy had only overtaken it
                self._missed.pop((notice.thread, message_id), None)
            return []
        if now.episode and before == structs.replace(now, id=_FROM_STATUS):
            return []  # it has been told from the status
        under_watch = self._was_under_watch(notice, message.retained, now_ms)
        if not (now.firing or known or under_watch or (same_episode and before.firing)):
            return []  # it ended before anyone watched
        began_unheard = first_of_episode and not now.firing and self._journal.is_surveyed(station)
        if under_watch and (message.retained or began_unheard):
            self._missed[notice.thread, message_id] = station
        return [notice]

    def hear_status(self, station: str, report: Report, *, retained: bool) -> bool:
        """Keep the alerts that a status lists. Returns whether they differ from those that have been heard."""
        if not (report.online and report.time):  # a last will is as old as its connection
            self._listed.pop(station, None)
            return False
        listed = {alert.rule[:_LONGEST_RULE]: alert for alert in report.open_alerts}
        self._listed[station] = listed, retained
        heard = {rule: state.episode for rule, state in self._journal.open_rules(station).items()}
        return heard != {rule: alert.episode[:_LONGEST_ID] for rule, alert in listed.items()}

    def open_rules(self, station: str) -> list[str]:
        """The rules that are open by the station's status, or by their last message."""
        listed = self._listed[station][0] if station in self._listed else {}
        return sorted({*listed, *self._journal.open_rules(station)})

    def only_in_status(self, station: str) -> list[Notice]:
        """The beginning and end of alerts that a status lists, but whose own messages the broker does not have."""
        if station not in self._listed:
            return []
        (listed, retained), journal, notices = self._listed[station], self._journal, []
        for rule, state in journal.open_rules(station).items():
            if state.id == _FROM_STATUS and rule not in listed:
                journal.set_rule_state(station, rule, structs.replace(state, firing=False))
                message = "The station's status no longer lists it."
                notices.append(
                    Notice(station=station, rule=rule, episode=state.episode, state="resolved", message=message)
                )
        for rule, alert in listed.items():
            episode = alert.episode[:_LONGEST_ID]
            heard = journal.rule_state(station, rule)
            if heard and (retained or heard.episode == episode):  # a retained status may be older than what was heard
                continue
            if self._is_new_episode(f"{station}/{rule}", episode):
                journal.set_rule_state(station, rule, RuleState(_FROM_STATUS, episode, True, alert.acknowledged))
                message = f"{alert.message} (From the station's status: the broker does not have the alert itself.)"
                fields = structs.asdict(alert) | {
                    "station": station,
                    "rule": rule,
                    "state": "firing",
                    "message": message,
                }
                notices.append(convert(fields, Notice))
        return notices

    @property
    def has_missed(self) -> bool:
        return bool(self._missed)

    def take_missed(self) -> list[str]:
        """The stations of which the broker has dropped a message since this was last asked."""
        stations, self._missed = sorted(set(self._missed.values())), {}
        return stations

    def _is_new_episode(self, thread: str, episode: str) -> bool:
        return bool(episode) and self._journal.is_new(f"{thread}\nepisodes", episode)

    def _was_under_watch(self, notice: Notice, retained: bool, now_ms: int) -> bool:
        """Whether a message that has not been seen before was made after the watch over its station began."""
        sent_ms = instant_ms(notice.sent)
        if not retained:
            return sent_ms is None or sent_ms >= self._since_ms
        return self._journal.is_surveyed(notice.station) or (
            sent_ms is not None and self._since_ms <= sent_ms <= now_ms
        )
