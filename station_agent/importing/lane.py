"""What an import keeps for each channel while it goes through the readings."""

from bisect import bisect_right
from collections.abc import Iterable

from station_agent.config.schema import Config
from station_agent.config.spans import possible_span
from station_agent.quality.flags import Flagger
from station_agent.store.maintenance import Period
from station_agent.writer.rules import conditions_of


class Lane:
    """One channel during the pass."""

    def __init__(self, name: str, number: int, config: Config, periods: Iterable[Period]) -> None:
        """`periods` are those of maintenance and rejections, oldest first."""
        self.name = name
        self.id = number
        self.channel = channel = config.channels[name]
        self.inputs = channel.derive.inputs if channel.derive else ()
        self.flagger = Flagger(channel, possible_span(config, name), self.in_maintenance)
        self.fresh = self.was_fresh = False  # whether its latest reading, and the one before, come from this import
        self.edges: list[int] = []  # maintenance starts, stops, starts ...
        for period in periods:
            if name in (period.channels or [name]):
                if self.edges and period.start_ms <= self.edges[-1]:
                    self.edges[-1] = max(self.edges[-1], period.stop_ms)
                else:
                    self.edges += (period.start_ms, period.stop_ms)
        rules = config.alerts.items()
        self.conditions = [
            (key, each) for key, rule in rules for watched, each in conditions_of(config, rule) if watched == name
        ]
        self.plain = not (self.edges or channel.held)  # then a reading without marks needs only the checker

    def in_maintenance(self, time_ms: int) -> bool:
        return bisect_right(self.edges, time_ms) % 2 == 1
