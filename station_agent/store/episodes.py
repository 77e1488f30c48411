"""The alert log, read as episodes: each from its first message, through its acknowledgement, to its end."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing

import msgspec
from msgspec import Struct

from station_agent.alerts.rules import Severity


class _Logged(Struct, kw_only=True):
    """What an episode needs of an alert's message. The log also holds messages from before `late` existed."""

    episode: str
    rule: str
    state: str
    severity: Severity
    time: str
    sent: str
    message: str
    acknowledged: bool
    reminder: int
    late: bool = False


class Said(Struct):
    time: str
    message: str


class Episode(Struct, kw_only=True):
    episode: str
    rule: str
    severity: Severity
    late: bool  # its readings arrived after newer ones
    told: str  # when its first message was sent
    start: Said
    worsened: list[Said] = []  # each time that it fired again
    reminders: int = 0
    acknowledged: str | None = None  # when it last was
    end: Said | None = None


def last_logged(db: sqlite3.Connection) -> int:
    """A number that grows with each message."""
    return int(db.execute("SELECT coalesce(max(id), 0) FROM alert_log").fetchone()[0])


def episodes(db: sqlite3.Connection, count: int, search: str, severity: str, only: list[str] | None) -> list[Episode]:
    """The episodes with the newest messages, the one that opened last first.

    `search` is looked for in the rule's name and the messages. An empty `severity` is any. `only` lists episodes' ids.
    """
    chosen = _choose(db, count, search, severity, only)
    found: dict[str, Episode] = {}
    previous: dict[str, _Logged] = {}
    for alert in reversed(list(_messages(db, chosen))):
        if alert.episode in found:
            _follow(found[alert.episode], previous[alert.episode], alert)
        else:
            found[alert.episode] = _open(alert)
        previous[alert.episode] = alert
    return list(reversed(found.values()))


def _choose(
    db: sqlite3.Connection, count: int, search: str, severity: str, only: list[str] | None
) -> dict[str, set[str]]:
    """Ids of episodes, by rule."""
    sql = """SELECT rule, json_extract(message, '$.episode') AS episode FROM alert_log
        WHERE (?1 = '' OR instr(lower(rule || ' ' || json_extract(message, '$.message')), lower(?1)))
            AND (?2 = '' OR json_extract(message, '$.severity') = ?2)
            AND (?3 IS NULL OR episode IN (SELECT value FROM json_each(?3)))
        ORDER BY id DESC"""
    most = count if only is None else min(count, len(only))
    rules: dict[str, str] = {}
    with closing(db.execute(sql, (search, severity, None if only is None else json.dumps(only)))) as rows:
        while len(rules) < most and (row := rows.fetchone()):
            rules[row[1]] = row[0]
    chosen = defaultdict(set)
    for episode, rule in rules.items():
        chosen[rule].add(episode)
    return chosen


def _messages(db: sqlite3.Connection, chosen: dict[str, set[str]]) -> Iterator[_Logged]:
    """All messages of these episodes, newest first, in one pass that goes back no further than it must.

    A rule has one episode open at a time, late ones apart. So once its chosen episodes have all been met, a message of
    any other is older than their starts.
    """
    sql = "SELECT id, message FROM alert_log WHERE id < ? AND rule IN (SELECT value FROM json_each(?)) ORDER BY id DESC"
    unmet = {rule: set(ids) for rule, ids in chosen.items()}
    before = last_logged(db) + 1
    while unmet:
        with closing(db.execute(sql, (before, json.dumps(list(unmet))))) as rows:
            for number, payload in rows:
                alert = msgspec.json.decode(payload, type=_Logged)
                if alert.episode in chosen[alert.rule]:
                    unmet[alert.rule].discard(alert.episode)
                    yield alert
                elif not (unmet[alert.rule] or alert.late):
                    del unmet[alert.rule]
                    before = number
                    break
            else:
                return


def _open(alert: _Logged) -> Episode:
    """From its oldest message, which is not its first if the log has dropped that."""
    said = Said(alert.time, alert.message)
    return Episode(
        episode=alert.episode,
        rule=alert.rule,
        severity=alert.severity,
        late=alert.late,
        told=alert.sent,
        start=said,
        reminders=alert.reminder,
        acknowledged=alert.sent if alert.acknowledged else None,
        end=said if alert.state == "resolved" else None,
    )


def _follow(episode: Episode, previous: _Logged, alert: _Logged) -> None:
    if alert.state == "resolved":
        episode.end = Said(alert.time, alert.message)
    elif alert.acknowledged and not previous.acknowledged:
        episode.acknowledged = alert.sent
    elif alert.reminder > previous.reminder:
        episode.reminders += 1
    elif alert.message != previous.message or alert.acknowledged != previous.acknowledged:
        episode.worsened.append(Said(alert.time, alert.message))
