"""What the rules remember besides their messages. It is saved in the commit that changes it."""

from typing import Any, TypeVar

import msgspec

from station_agent.alerts.clocks import Fault
from station_agent.alerts.late import Quota
from station_agent.store.state import HOLDS, Entry
from station_agent.store.store import Store
from station_agent.store.verdicts import PREFIX
from station_agent.writer.doubts import Doubt
from station_agent.writer.misdated import Point

T = TypeVar("T")

Spans = dict[str, list[tuple[int, int]]]  # by channel: the first and last time of each stretch


class RuleMemory:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._kept: list[tuple[Entry[Any], Any]] = []
        self.holds = self._keep(HOLDS)
        self.raised = self._keep(Entry(f"{PREFIX}raised", dict[str, dict[str, int]], {}))
        self.quotas = self._keep(Entry(f"{PREFIX}quotas", dict[str, Quota], {}))
        self.wrong_clocks = self._keep(Entry(f"{PREFIX}clocks", dict[str, Fault], {}))
        # By channel, while its clock is wrong or in doubt: the time that has come with more than one value.
        self.stuck_at = self._keep(Entry(f"{PREFIX}stuck_at", dict[str, int], {}))
        self.doubts = self._keep(Entry(f"{PREFIX}doubts", dict[str, list[Doubt]], {}))
        self.misdated = self._keep(Entry(f"{PREFIX}misdated", dict[str, list[Point]], {}))
        self.misdated_holds = self._keep(Entry(f"{PREFIX}misdated_holds", dict[str, int], {}))
        self.late = self._keep(Entry(f"{PREFIX}late", Spans, {}))  # readings that no rule has judged yet
        self.under_review = self._keep(Entry(f"{PREFIX}under_review", Spans, {}))
        # By channel: the time after which its rate rules have judged with a window that was not whole.
        self.short_windows = self._keep(Entry(f"{PREFIX}short_windows", dict[str, int], {}))
        self._values = [value for _, value in self._kept]
        self._saved = msgspec.json.encode(self._values)

    def save(self) -> None:
        if (encoded := msgspec.json.encode(self._values)) != self._saved:
            self._saved = encoded
            for entry, value in self._kept:
                self._store.put(entry, value)

    def _keep(self, entry: Entry[T]) -> T:
        value = entry.read(self._store.db)
        self._kept.append((entry, value))
        return value
