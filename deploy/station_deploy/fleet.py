"""One look at the fleet: each station's retained status, brought up to date by its retained alerts."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

from msgspec import Struct, structs

from station_agent.languages import Text
from station_agent.mqtt.broker import Broker
from station_agent.mqtt.client import Message
from station_agent.terminal.app import note
from station_agent.uplink import topics
from station_deploy.connection import Office, decoded, parsed, station_and_topic
from station_deploy.health import OpenAlert, Report, read_report
from station_deploy.retained import NEARLY_FULL, station_filters

ALL_ALERTS = topics.ALERTS + "+"
TOO_MANY_STATIONS = (
    f"There are over {NEARLY_FULL} stations, so a broker with the usual max_queued_messages may have left some out. "
    "Raise that setting, or name the stations with --station."
)

NO_STATUS = Report(problems=[Text("It has no status on this broker.", "消息服务器上没有该站的状态。")])

_BEHIND = Text("Its status is behind its alerts.", "该站的状态消息落后于其告警。")
_MOST_RULES = 100  # of one station, that are asked for by name
_LONGEST_RULE = 200


class _AlertMessage(OpenAlert, kw_only=True):
    state: str
    late: bool = False
    unsaved: bool = False
    sent: str = ""


class Sighting(Struct, frozen=True):
    report: Report  # its `open_alerts` are those that are open now
    status: bytes  # as the station sent it; empty if it has none


def no_station(broker: Broker, *, can_name: bool = True) -> str:
    cure = "name each station with --station ID" if can_name else "a station is found by its next status"
    return (
        f"No station has a status on {broker.url}. Check the address and the access list. Some brokers, such as "
        f"AWS IoT Core, give retained messages to no wildcard: there, {cure}."
    )


def alert_topics(station: str, rules: Iterable[str]) -> list[str]:
    """The rules' own topics, for a broker that gives no retained message to a wildcard.

    The names come from a station, and a broker hangs up on a topic with a control character.
    """
    names = (rule for rule in rules if rule.isprintable() and len(rule) <= _LONGEST_RULE)
    return [topics.full(station, topics.named(topics.ALERTS, name)) for name in islice(names, _MOST_RULES)]


def read_statuses(office: Office, stations: list[str] | None) -> dict[str, bytes]:
    """By station: of those named, or with None of all."""
    found = _latest(office.look_up(station_filters(stations, topics.STATUS)))
    if "+" in office.partly_read:
        note(TOO_MANY_STATIONS)
    return {station: messages[topics.STATUS] for station, messages in found.items() if topics.STATUS in messages}


def read_fleet(office: Office, stations: list[str] | None) -> dict[str, Sighting]:
    """The stations that are named, or with None all that have a status."""
    statuses = read_statuses(office, stations)
    reports = dict.fromkeys(stations or (), NO_STATUS)
    reports |= {station: read_report(status) for station, status in statuses.items()}
    messages = office.look_up(station_filters(reports, ALL_ALERTS))
    fetched = {message.topic.decode(errors="replace") for message in messages}
    listed = (alert_topics(each, (alert.rule for alert in report.open_alerts)) for each, report in reports.items())
    messages += office.look_up([topic for own in listed for topic in own if topic not in fetched])
    alerts = _latest(messages)
    for station in office.partly_read & reports.keys():
        problems = [*reports[station].problems, "It retains more alerts than can be read."]
        reports[station] = structs.replace(reports[station], problems=problems)
    return {
        station: Sighting(with_alerts(report, alerts[station]), statuses.get(station, b""))
        for station, report in reports.items()
    }


def _latest(messages: Iterable[Message]) -> defaultdict[str, dict[str, bytes]]:
    """By station and topic, the last message that states how things are now."""
    found: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
    for message in messages:
        station, topic = station_and_topic(message)
        if not message.payload:
            found[station].pop(topic, None)
        elif is_state(message):
            found[station][topic] = message.payload
    return found


def is_state(message: Message) -> bool:
    """Whether it says how things are now. A late alert that is only passing does not."""
    return message.retained or not ((alert := decoded(message, _AlertMessage)) and alert.late)


def with_alerts(report: Report, messages: dict[str, bytes]) -> Report:
    """An alert's own message is believed over the status, which is made later and may wait behind it."""
    listed = {alert.rule: alert for alert in report.open_alerts}
    now_open = dict(listed)
    for topic, payload in messages.items():
        if not topic.startswith(topics.ALERTS):
            continue
        alert = parsed(payload, _AlertMessage)
        if alert is None:
            rule = topic.removeprefix(topics.ALERTS)
            now_open.setdefault(rule, OpenAlert(rule=rule, message="It sent an alert that cannot be read."))
        elif alert.unsaved and not report.abridged and report.started_after(alert.sent):
            continue  # it may have been lost with the agent's memory, and then no message will ever end it
        elif alert.state == "firing":
            now_open[alert.rule] = OpenAlert(**{key: getattr(alert, key) for key in OpenAlert.__struct_fields__})
        elif alert.rule in listed and (listed[alert.rule].episode == alert.episode or not report.online):
            now_open.pop(alert.rule, None)
    behind = report.online and now_open.keys() != listed.keys()
    problems = [*report.problems, _BEHIND] if behind else report.problems
    return structs.replace(report, open_alerts=list(now_open.values()), problems=problems)
