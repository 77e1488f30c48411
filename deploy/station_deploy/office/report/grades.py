"""Which of a station's channels a month's grades rest on, and their targets."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress

from station_agent.config.convert import at
from station_agent.errors import InputError
from station_agent.grading.live import Binding, Feed
from station_agent.grading.standards import Standard
from station_agent.store import queries
from station_agent.store.queries import StoredChannel
from station_deploy.office.folder import Copy
from station_deploy.office.report import assessment, readings
from station_deploy.office.report.figures import Graded, IndicatorMonth, StationMonth
from station_deploy.office.report.months import Month
from station_deploy.office.report.settings import ReportSettings
from station_deploy.office.settings import FILE_NAME


class Grades:
    """Collects the indicators of a station's grades, as its channels are read."""

    def __init__(self, copy: Copy, stored: Sequence[StoredChannel], settings: ReportSettings) -> None:
        self._bindings, self._rules = copy.config.bindings, settings.rules
        self.targets = {name: _target(each.standard, copy.id, settings) for name, each in self._bindings.items()}
        dropped = [each for each in stored if each.name not in copy.config.channels]
        self._feeds = [(name, feed) for name, binding in self._bindings.items() for feed in _feeds(binding, dropped)]
        self.channels = [each for each in stored if any(feed.channel == each.name for _, feed in self._feeds)]
        self._tallies: list[tuple[str, assessment.IndicatorTally]] = []
        self._absent: set[str] = set()

    def tallies(self, series: readings.Series, *, in_detail: bool) -> list[assessment.IndicatorTally]:
        """Each of these must be given all the channel's readings."""
        if series.interval_is == "absent":
            self._absent.add(series.channel.name)
        new = [
            (
                name,
                assessment.IndicatorTally(
                    self._bindings[name].standard, feed, series, self.targets[name], self._rules, in_detail=in_detail
                ),
            )
            for name, feed in self._feeds
            if feed.channel == series.channel.name
        ]
        self._tallies += new
        return [tally for _, tally in new]

    def indicators(self) -> dict[str, list[IndicatorMonth]]:
        return {name: list(self._of(name)) for name in self._bindings}

    def _of(self, name: str) -> Iterator[IndicatorMonth]:
        found: dict[str, IndicatorMonth] = {}
        for each in (tally.result() for grade, tally in self._tallies if grade == name):
            # Of a probe and the one that replaced it, the one that measured more of the month.
            rival = found.get(each.key)
            if rival is None or rival.channel in self._absent or each.valid > rival.valid:
                found[each.key] = each
        feeds = [feed for grade, feed in self._feeds if grade == name]
        in_service = [feed for feed in feeds if feed.channel not in self._absent] or feeds
        wanted = {*self._rules.required, *(feed.indicator.key for feed in in_service)}
        for key, indicator in self._bindings[name].standard.indicators.items():
            if key in wanted and indicator.sides:
                yield found.get(key) or assessment.unmeasured(indicator, self.targets[name])


def grades_of(
    db: sqlite3.Connection, copy: Copy, month: Month, settings: ReportSettings, approved: StationMonth | None
) -> dict[str, Graded]:
    """The classes of another month, as they were approved if they were."""
    bindings = copy.config.bindings
    kept = {
        each.name: each.grade
        for each in (approved.assessments if approved else ())
        if each.name in bindings and each.title == bindings[each.name].standard.full_title
    }
    if kept.keys() == bindings.keys():
        return kept
    grades = Grades(copy, list(queries.channels(db).values()), settings)
    for series, parts in readings.read(db, copy.config, grades.channels, month, for_days=False):
        readings.add_up(parts, *grades.tallies(series, in_detail=False))
    return {
        name: assessment.grade_of(bindings[name].standard, indicators, grades.targets[name])
        for name, indicators in grades.indicators().items()
    } | kept


def _feeds(binding: Binding, dropped: Sequence[StoredChannel]) -> Iterator[Feed]:
    """Those that count now, and dropped channels named like an indicator: removing a probe cleans no past month."""
    yield from (feed for feed in binding.feeds if feed.counted)
    official = {each.key: each for each in binding.standard.official()}
    for channel in dropped:
        if indicator := official.get(channel.name.lower()):
            with suppress(InputError):
                factor, offset = indicator.conversion_from(channel.unit)
                yield Feed(indicator=indicator, channel=channel.name, factor=factor, offset=offset, counted=True)


def _target(standard: Standard, station: str, settings: ReportSettings) -> int:
    if (target := settings.targets.get(station, settings.target)) is None:
        return standard.acceptable
    with at(f"{FILE_NAME}: [report] the target of {station}:"):
        return standard.class_of(target)
