"""The office's own troubles as notices: each is told once when it begins and once when it ends, across restarts."""

import json
import re
import time
from datetime import UTC, datetime

from msgspec import structs

from station_agent.languages import Text
from station_agent.times import SECOND_MS, now_ms
from station_deploy.journal import Journal
from station_deploy.notices import Notice, own_notice
from station_deploy.office.network import CopyState, Network

OFFICE = "(office)"  # in place of a station; no id looks like it
COPY = "system.copy"
RESTORED = "system.restored"

_KEY = "problems"
_BEHIND = "pulls"
_OVER = {COPY: "Its copy is current again."}
_WARNINGS = re.compile(r"feeds\.[^.]+\.(behind|stale\..+)")  # such a feed still sends. All else is critical
_MOST_NAMED = 10
_SETTLING_S = 120  # after a start, a problem that has not come back in this time is over


class Problems:
    def __init__(self, network: Network, journal: Journal, grace_s: float) -> None:
        self._network = network
        self._journal = journal
        self._grace_s = grace_s
        self._zone = datetime.now().astimezone().tzinfo or UTC
        self._told: set[tuple[str, str]] = {tuple(each) for each in json.loads(journal.find(_KEY) or "[]")}
        self._from_before = set(self._told)
        self._started_s, self._started_ms = time.monotonic(), now_ms()
        self._behind_since_s: dict[str, float] = {}

    def notices(self) -> list[Notice]:
        self._note_backlog()
        found = self._present()
        self._from_before -= found.keys()
        begun, copies = found.keys() - self._told, self._network.copies()
        ended = {key for key in self._told - found.keys() if self._is_over(*key, copies.get(key[0]))}
        if begun or ended:
            self._told = (self._told | begun) - ended
            self._journal.put(_KEY, json.dumps(sorted(self._told)))
        return [
            *(self.notice(*key, "firing", found[key]) for key in sorted(begun)),
            *(
                self.notice(*key, "resolved", _OVER.get(key[1], "The office no longer has this problem."))
                for key in sorted(ended)
            ),
        ]

    def notice(self, station: str, rule: str, state: str, message: str) -> Notice:
        notice = own_notice(station, rule, state, message, now_ms(), self._zone)
        return structs.replace(notice, severity="warning") if _WARNINGS.fullmatch(rule) else notice

    def _present(self) -> dict[tuple[str, str], str]:
        """Of the broker and of silent stations, the watcher tells."""
        found = {(OFFICE, name): str(text) for name, text in self._network.problems().items() if name != "broker"}
        presence, long_ago_ms = self._network.presence(), now_ms() - self._grace_s * SECOND_MS
        for station, copy in self._network.copies().items():
            lasting = copy.refused or (copy.failing_since_ms or now_ms()) <= long_ago_ms
            if copy.problem and lasting and presence.get(station):
                found[station, COPY] = f"The office's copy is not current: {copy.problem}."
        return found

    def _is_over(self, station: str, rule: str, copy: CopyState | None) -> bool:
        if station != OFFICE:
            return bool(copy and not copy.problem and (copy.current_to_ms or 0) >= self._started_ms)
        return (station, rule) not in self._from_before or time.monotonic() > self._started_s + _SETTLING_S

    def _note_backlog(self) -> None:
        """Copies that fall behind although no pull of theirs fails: the service is overloaded, or stuck."""
        network, now_s = self._network, time.monotonic()
        presence = network.presence() if network.broker_connected and "disk" not in network.problems() else {}
        self._behind_since_s = {
            station: self._behind_since_s.get(station, now_s)
            for station, copy in network.copies().items()
            if presence.get(station) and not copy.problem and network.lag(copy)
        }
        limit_s = self._grace_s + _SETTLING_S
        late = sorted(station for station, since_s in self._behind_since_s.items() if now_s > since_s + limit_s)
        names = ", ".join(late[:_MOST_NAMED]) + (" ..." if len(late) > _MOST_NAMED else "")
        text = Text(
            f"The pulls are not keeping up. Copies that are behind: {len(late)} ({names}).",
            f"拉取进度落后，有 {len(late)} 个站点的副本不是最新的（{names}）。",
        )
        network.set_problem(_BEHIND, text if late else None)
